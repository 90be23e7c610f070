"""The out-of-order vector unit. One pass gives each instruction the earliest cycle it can have."""

from collections import Counter
from heapq import heappop, heappush, heappushpop
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.banks import BANKS, banks_used
from ascendsim.timing.vector.instruction_table import ALU, LOAD, MATH, STORE, Row, row_for
from ascendsim.timing.vector.machine_code import (
    PREDICATE,
    STREAM,
    VECTOR,
    Code,
    Machine,
    Name,
    Repeat,
    allocate,
    unrolled,
)
from ascendsim_isa.formats.dtypes import BLOCK_BYTES

ARCHITECTURAL = {VECTOR: 32, PREDICATE: 8, STREAM: 4}
# A long loop is scheduled for about this many instructions, and extrapolated from the later ones.
_SAMPLE_INSTRUCTIONS = 1500
_FEWEST_SAMPLE_TRIPS = 6
# The gaps around a barrier, from VfSimulator's docs/membar_timing_model.md, by its first side:
# from the last such access to its start; from its release to held work; and to the next barrier.
# A barrier on all accesses is assumed to behave as one on stores.
_BARRIER_GAPS = {"store": (4, 1, 4), "load": (3, 4, 3), "all": (4, 1, 4)}
_SIDES = {"load": (LOAD,), "store": (STORE,), "all": (LOAD, STORE)}


class _Register:
    """The latest value under a name: when each kind of reader may issue, and when the last ends."""

    __slots__ = ("forwards", "free", "issued", "last_read")

    def __init__(self, free: list[int] | None) -> None:
        self.free, self.issued, self.last_read = free, -1, 0
        self.forwards: tuple[int, ...] = (0,) * 5


class _Unit(NamedTuple):
    """The cycles in which a unit is taken, and then those in which its port is."""

    taken: set[int]
    issues: set[int]
    completions: set[int]
    in_flight: Counter[int]


class _Op(NamedTuple):
    row: Row
    dsts: list[_Register]
    srcs: list[_Register]
    units: list[_Unit]  # On each port that it may use; shared by all that use the same unit.
    address: int
    strides: list[tuple[int, int]]
    banks: tuple[int, ...]
    bank_cycles: int
    stream_forwards: tuple[int, ...]


class _Loop(NamedTuple):
    trips: int
    body: list["_Op | _Loop | str"]
    sampled_trips: int


class Scheduler:
    def __init__(
        self, code: Code, addresses: tuple[int, ...], device: Device, extrapolate: bool = True
    ) -> None:
        self._device, self._addresses, self._extrapolate = device, addresses, extrapolate
        code = unrolled(code)
        numbers = allocate(code)
        self.registers = {
            file: len({n for name, n in numbers.items() if name[0] == file})
            for file in ARCHITECTURAL
        }
        physical = {VECTOR: device.vf_physical_registers, PREDICATE: device.vf_physical_masks}
        free = {file: [0] * size for file, size in physical.items()}
        shared: dict[Name, _Register] = {}
        self._named = {
            name: shared.setdefault(
                (name[0], n % ARCHITECTURAL[name[0]]), _Register(free.get(name[0]))
            )
            for name, n in numbers.items()
        }
        self._ports = [(set[int](), set[int](), Counter[int]()) for _ in range(2)]
        self._units: dict[str, list[_Unit]] = {}
        self._ub: dict[int, tuple[int, int, int]] = {}  # By cycle: ports taken, banks, address.
        self._waiting: list[int] = []
        self._dispatch, self._dispatched = device.vf_start_cycles, 0
        self._held, self._last_issue, self._last_done = [0] * 5, [0] * 5, [0] * 5
        self._next_barrier, self._last_entry = 0, -(1 << 30)
        self._trips: list[int] = []
        self._skipped_cycles = 0.0
        self._run(self._prepare(code)[0])
        self.cycles = (
            max(self._dispatch, *self._last_done) + device.vf_drain_cycles + self._skipped_cycles
        )

    def _prepare(self, code: Code) -> tuple[list["_Op | _Loop | str"], int]:
        prepared: list[_Op | _Loop | str] = []
        size = 0
        for item in code:
            if isinstance(item, Repeat):
                body, each = self._prepare(item.body)
                sample = max(_FEWEST_SAMPLE_TRIPS, _SAMPLE_INSTRUCTIONS // max(1, each))
                sample += (item.trips - sample) % 2  # Bank patterns repeat every other trip.
                sample = min(item.trips, sample) if self._extrapolate else item.trips
                prepared.append(_Loop(item.trips, body, sample))
                size += each * sample
            else:
                prepared.append(item.dtype if item.mnemonic == "MEMBAR" else self._op(item))
                size += 1
        return prepared, size

    def _op(self, item: Machine) -> _Op:
        row, memory = row_for(item.mnemonic, item.dtype), item.memory
        if row.unit not in self._units:
            self._units[row.unit] = [_Unit(set(), *port) for port in self._ports[: row.ports]]
        units = self._units[row.unit]
        dsts, srcs = [self._named[x] for x in item.dsts], [self._named[x] for x in item.srcs]
        streams = (self._device.vf_stream_restart_cycles if item.mnemonic == "VSTAS" else 1,) * 5
        if memory is None:
            return _Op(row, dsts, srcs, units, 0, [], (0,) * BANKS, 1, streams)
        address = self._addresses[memory.pointer] + memory.offset_bytes.constant
        strides = [(depth, x) for depth, x in enumerate(memory.offset_bytes.strides) if x]
        banks = banks_used(memory.span_bytes, memory.block_stride, row.kind == STORE)
        return _Op(row, dsts, srcs, units, address, strides, *banks, streams)

    def _run(self, block: list["_Op | _Loop | str"]) -> None:
        for item in block:
            if type(item) is _Op:
                self._schedule(item)
            elif isinstance(item, _Loop):
                self._loop(item)
            elif isinstance(item, str):
                self._barrier(*item.split("_"))

    def _delay_dispatch(self, cycle: int) -> None:
        if cycle > self._dispatch:
            self._dispatch, self._dispatched = cycle, 0

    def _loop(self, loop: _Loop) -> None:
        device = self._device
        if self._trips:
            self._delay_dispatch(self._last_entry + device.vf_loop_restart_cycles)
        else:
            self._delay_dispatch(self._dispatch + device.vf_loop_entry_cycles)
        self._last_entry = self._dispatch if self._trips else -(1 << 30)
        self._trips.append(0)
        ends = []
        for trip in range(loop.sampled_trips):
            self._trips[-1], began = trip, self._dispatch
            self._run(loop.body)
            self._delay_dispatch(began + 1)
            ends.append(max(self._last_done) + self._skipped_cycles)
        self._trips.pop()
        if loop.sampled_trips < loop.trips:
            self._skipped_cycles += _slope(ends[len(ends) // 3 :]) * (
                loop.trips - loop.sampled_trips
            )

    def _barrier(self, earlier: str, later: str) -> None:
        device, (before, after, spacing) = self._device, _BARRIER_GAPS[earlier]
        length = (
            device.vf_load_barrier_cycles if earlier == "load" else device.vf_store_barrier_cycles
        )
        issued = max(self._last_issue[kind] for kind in _SIDES[earlier])
        start = max(
            self._dispatch + device.vf_load_delay_cycles, self._next_barrier, issued + before
        )
        release = max(start + length, *(self._last_done[kind] for kind in _SIDES[earlier]))
        for kind in _SIDES[later]:
            self._held[kind] = release + after
        self._next_barrier = release + spacing

    def _schedule(self, op: _Op) -> None:
        device, row, kind = self._device, op.row, op.row.kind
        cycle = self._dispatch + (self._dispatched == device.vf_dispatch_width)
        for register in op.dsts:
            if register.free is not None and (free := heappop(register.free)) > cycle:
                cycle = free
        waiting = self._waiting
        full = kind != LOAD and len(waiting) == device.vf_window
        if full and waiting[0] > cycle:
            cycle = waiting[0]
        self._dispatched = self._dispatched + 1 if cycle == self._dispatch else 1
        dispatch = self._dispatch = cycle
        cycle += device.vf_load_delay_cycles if kind == LOAD else device.vf_compute_delay_cycles
        for register in op.srcs:
            if (ready := register.issued + register.forwards[kind]) > cycle:
                cycle = ready
        if kind >= LOAD:
            cycle, done = self._issue_memory(op, max(cycle, self._held[kind]))
        else:
            cycle, done = self._issue_compute(op, cycle)
        if kind != LOAD:
            (heappushpop if full else heappush)(waiting, cycle)
        for register in op.srcs:
            if done > register.last_read:
                register.last_read = done
        for register in op.dsts:
            if register.free is not None and register.issued >= 0:
                heappush(
                    register.free,
                    max(dispatch + 1, register.last_read - device.vf_release_lead_cycles),
                )
            register.forwards = op.stream_forwards if register.free is None else row.forwards
            register.issued, register.last_read = done - row.latency, done
        if cycle > self._last_issue[kind]:
            self._last_issue[kind] = cycle
        if done > self._last_done[kind]:
            self._last_done[kind] = done

    def _issue_compute(self, op: _Op, cycle: int) -> tuple[int, int]:
        """A unit's instructions go to its ports in turn. The math unit writes back by itself."""
        row, units = op.row, op.units
        units.reverse()
        unit, issues, completions, in_flight = units[0]
        latency, interval, limit = row.latency, row.interval, self._device.vf_in_flight
        shares_result_bus = row.kind != MATH
        while (
            cycle in issues
            or (shares_result_bus and cycle + latency in completions)
            or in_flight.get(cycle, 0) >= limit
            or (interval > 1 and not unit.isdisjoint(range(cycle, cycle + interval)))
            or cycle in unit
        ):
            cycle += 1
        issues.add(cycle)
        unit.update(range(cycle, cycle + interval))
        if shares_result_bus:
            completions.add(cycle + latency)
        if row.kind == ALU:  # The longer pipelines have documented rates that the cap would deny.
            in_flight.update(range(cycle, cycle + row.forwards[STORE]))
        return cycle, cycle + latency

    def _issue_memory(self, op: _Op, cycle: int) -> tuple[int, int]:
        """UB has two ports: two loads, or a load and a store, if they use different banks."""
        row, ub, address = op.row, self._ub, op.address
        for depth, stride in op.strides:
            address += stride * self._trips[depth]
        banks, length = op.banks[address // BLOCK_BYTES % BANKS], max(row.interval, op.bank_cycles)
        # A store counts 5 and a load 2, so that a cycle is full above 7; single-issue loads count
        # 6.
        weight, address = (5, -1) if row.kind == STORE else (2 if row.ports == 2 else 6, address)
        free = 0
        while free < length:
            taken, used, read = ub.get(cycle + free, (0, 0, -1))
            clash = used & banks and not read == address >= 0
            if clash or taken + weight > 7 or (taken == 4 and weight == 2):
                cycle, free = cycle + free + 1, 0
            else:
                free += 1
        for busy in range(cycle, cycle + length):
            taken, used, _ = ub.get(busy, (0, 0, -1))
            ub[busy] = taken + weight, used | banks, address
        return cycle, cycle + row.latency + length - row.interval


def _slope(ends: list[float]) -> float:
    """Cycles per trip, by least squares."""
    middle = (len(ends) - 1) / 2
    spread = sum((k - middle) ** 2 for k in range(len(ends)))
    return sum((k - middle) * end for k, end in enumerate(ends)) / spread
