"""The out-of-order vector unit. One pass gives each instruction the earliest cycle it can have."""

from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush, heappushpop
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.banks import BANKS, banks_used
from ascendsim.timing.vector.instruction_table import (
    CROSS_LANE,
    KIND_NAMES,
    LOAD,
    MATH,
    STORE,
    Row,
    row_for,
)
from ascendsim.timing.vector.machine_code import (
    END_OF_STORE_STREAM,
    PREDICATE,
    STREAM,
    VECTOR,
    Accesses,
    Barrier,
    Code,
    Machine,
    Name,
    Repeat,
)
from ascendsim.timing.vector.spills import compiled
from ascendsim_isa.formats.dtypes import BLOCK_BYTES

ARCHITECTURAL = {VECTOR: 32, PREDICATE: 8, STREAM: 4}
# A long loop is scheduled for about this many instructions, and extrapolated from the later ones.
_SAMPLE_INSTRUCTIONS = 1500
_FEWEST_SAMPLE_TRIPS = 6
_KINDS = len(KIND_NAMES)
_COMPUTE_PORTS = 2
_LONG_AGO = -(1 << 30)
_NO_LIMIT = 1 << 30

# What an access counts towards a cycle of UB. A cycle has room for two loads, for a load and a
# store, or for one load that issues alone.
_LOAD_WEIGHT = 2
_STORE_WEIGHT = 5
_LONE_LOAD_WEIGHT = 6
_FULL_WEIGHT = 7
_TWO_LOADS_WEIGHT = 2 * _LOAD_WEIGHT
_NO_READ = -1
_IDLE_UB = (0, 0, _NO_READ)


class _BarrierGaps(NamedTuple):
    after_access_cycles: int  # From the last access that it waits for to its start.
    before_held_cycles: int  # From its release to the work that it held.
    before_next_cycles: int  # From its release to the next barrier.


# From VfSimulator's docs/membar_timing_model.md, by the barrier's earlier side. A barrier on all
# accesses is assumed to behave as one on stores.
_BARRIER_GAPS = {
    Accesses.STORES: _BarrierGaps(4, 1, 4),
    Accesses.LOADS: _BarrierGaps(3, 4, 3),
    Accesses.ALL: _BarrierGaps(4, 1, 4),
}
_KINDS_OF = {Accesses.LOADS: (LOAD,), Accesses.STORES: (STORE,), Accesses.ALL: (LOAD, STORE)}


class _Register:
    """The latest value under a name: when each kind of reader may issue, and when the last ends."""

    __slots__ = ("forwards", "free", "issued", "last_read")

    def __init__(self, free: list[int] | None) -> None:
        self.free = free  # A heap of the cycles from which its file's physical registers are free.
        self.issued = -1
        self.last_read = 0
        self.forwards: tuple[int, ...] = (0,) * _KINDS


class _Port(NamedTuple):
    issues: set[int]
    completions: set[int]
    mask_completions: set[int]  # Masks have a result bus of their own.
    in_flight: Counter[int]


class _Unit(NamedTuple):
    """The cycles in which a unit is taken, and then those in which its port is."""

    taken: set[int]
    issues: set[int]
    completions: set[int]
    mask_completions: set[int]
    in_flight: Counter[int]


class _Op(NamedTuple):
    row: Row
    dsts: list[_Register]
    srcs: list[_Register]
    units: list[_Unit]  # On each port that it may use; shared by all that use the same unit.
    stream_forwards: tuple[int, ...]
    makes_mask: bool
    moved_pointer: int | None
    address: int = 0
    strides: Sequence[tuple[int, int]] = ()
    banks: tuple[int, ...] = (0,) * BANKS
    bank_cycles: int = 1


class _Loop(NamedTuple):
    trips: int
    body: "_Block"
    sampled_trips: int
    counters: int


_Block = list[_Op | _Loop | Barrier]


def _registers_by_name(numbers: dict[Name, int], device: Device) -> dict[Name, _Register]:
    """Names with the same number share a register. Streams have no pool of physical ones."""
    free = {
        VECTOR: [0] * device.vf_physical_registers,
        PREDICATE: [0] * device.vf_physical_masks,
    }
    by_number: dict[tuple[str, int], _Register] = {}
    by_name = {}
    for name, number in numbers.items():
        file, _ = name
        key = (file, number % ARCHITECTURAL[file])
        if key not in by_number:
            by_number[key] = _Register(free.get(file))
        by_name[name] = by_number[key]
    return by_name


class Scheduler:
    def __init__(
        self, code: Code, addresses: tuple[int, ...], device: Device, extrapolate: bool = True
    ) -> None:
        self._device = device
        self._addresses = (*addresses, 0)  # The last is the stack's.
        self._extrapolate = extrapolate
        code, numbers, self.spilled = compiled(code)
        self.code = code  # As it runs: unrolled, and with its spills.
        self._named = _registers_by_name(numbers, device)
        self._ports = [_Port(set(), set(), set(), Counter()) for _ in range(_COMPUTE_PORTS)]
        self._units: dict[str, list[_Unit]] = {}
        self._ub: dict[int, tuple[int, int, int]] = {}  # By cycle: weight, banks, address read.
        self._waiting: list[int] = []  # A heap of the cycles in which the window's entries issue.
        self._waiting_loads: list[int] = []  # Loads have a window of their own.
        self._dispatch = device.vf_start_cycles
        self._dispatched = 0  # The instructions so far in that cycle.
        self._held = [0] * _KINDS
        self._last_issue = [0] * _KINDS
        self._last_done = [0] * _KINDS
        self._next_barrier = 0
        self._last_entry = _LONG_AGO  # Of an inner loop.
        self._last_exit = _LONG_AGO
        self._open_loops = 0
        self._last_move: dict[int, int] = {}  # By pointer, the dispatch of its last post-update.
        self._routine_end = 0
        self._trips: list[int] = []
        self._skipped_cycles = 0.0
        block, _ = self._prepare(code)
        self._run(block)
        end = max(self._dispatch, *self._last_done)
        self.cycles = end + device.vf_drain_cycles + self._skipped_cycles

    def _prepare(self, code: Code) -> tuple[_Block, int]:
        """The code as it is scheduled, and how many instructions that will take."""
        block: _Block = []
        size = 0
        for item in code:
            if isinstance(item, Repeat):
                body, body_size = self._prepare(item.body)
                sampled_trips = self._sampled_trips(item.trips, body_size)
                block.append(_Loop(item.trips, body, sampled_trips, item.counters))
                size += body_size * sampled_trips
            elif item.barrier:
                block.append(item.barrier)
                size += 1
            else:
                block.append(self._op(item))
                size += 1
        return block, size

    def _sampled_trips(self, trips: int, body_size: int) -> int:
        if not self._extrapolate:
            return trips
        sample = max(_FEWEST_SAMPLE_TRIPS, _SAMPLE_INSTRUCTIONS // max(1, body_size))
        sample += (trips - sample) % 2  # Bank patterns repeat every other trip.
        return min(trips, sample)

    def _op(self, item: Machine) -> _Op:
        row = row_for(item.mnemonic, item.dtype)
        if row.unit not in self._units:
            self._units[row.unit] = [_Unit(set(), *port) for port in self._ports[: row.ports]]
        units = self._units[row.unit]
        dsts = [self._named[name] for name in item.dsts]
        srcs = [self._named[name] for name in item.srcs]
        stream_cycles = 1
        if item.mnemonic == END_OF_STORE_STREAM:
            stream_cycles = self._device.vf_stream_restart_cycles
        stream_forwards = (stream_cycles,) * _KINDS
        makes_mask = bool(item.dsts) and all(file == PREDICATE for file, _ in item.dsts)
        op = _Op(row, dsts, srcs, units, stream_forwards, makes_mask, item.moved_pointer)
        memory = item.memory
        if memory is None:
            return op
        address = self._addresses[memory.pointer] + memory.offset_bytes.constant
        strides = [(depth, x) for depth, x in enumerate(memory.offset_bytes.strides) if x]
        use = banks_used(memory.span_bytes, memory.block_stride, row.kind == STORE)
        return op._replace(
            address=address, strides=strides, banks=use.masks, bank_cycles=use.cycles
        )

    def _run(self, block: _Block) -> None:
        for item in block:
            if type(item) is _Op:
                self._schedule(item)
            elif isinstance(item, _Loop):
                self._loop(item)
            elif isinstance(item, Barrier):
                self._barrier(item)

    def _delay_dispatch(self, cycle: int) -> None:
        if cycle > self._dispatch:
            self._dispatch = cycle
            self._dispatched = 0

    def _loop(self, loop: _Loop) -> None:
        self._trips.append(0)
        if loop.trips == 1:  # The compiler removes such a loop.
            self._run(loop.body)
        else:
            self._enter(loop)
            self._open_loops += 1
            self._run_trips(loop)
            self._open_loops -= 1
            self._last_exit = self._dispatch
        self._trips.pop()

    def _enter(self, loop: _Loop) -> None:
        device = self._device
        if self._open_loops:
            gap_cycles = device.vf_loop_gap_cycles + loop.counters * device.vf_counter_cycles
            self._delay_dispatch(self._last_exit + gap_cycles)
            self._delay_dispatch(self._last_entry + device.vf_loop_restart_cycles)
            self._last_entry = self._dispatch
        else:
            self._delay_dispatch(self._dispatch + device.vf_loop_entry_cycles)
            self._last_entry = _LONG_AGO
            self._last_exit = _LONG_AGO

    def _run_trips(self, loop: _Loop) -> None:
        ends = []
        for trip in range(loop.sampled_trips):
            self._trips[-1] = trip
            began = self._dispatch
            self._run(loop.body)
            self._delay_dispatch(began + 1)
            ends.append(max(self._last_done) + self._skipped_cycles)
        if loop.sampled_trips < loop.trips:
            cycles_per_trip = _slope(ends[len(ends) // 3 :])
            self._skipped_cycles += cycles_per_trip * (loop.trips - loop.sampled_trips)

    def _barrier(self, barrier: Barrier) -> None:
        device = self._device
        gaps = _BARRIER_GAPS[barrier.earlier]
        if barrier.earlier is Accesses.LOADS:
            length = device.vf_load_barrier_cycles
        else:
            length = device.vf_store_barrier_cycles
        issued = max(self._last_issue[kind] for kind in _KINDS_OF[barrier.earlier])
        done = max(self._last_done[kind] for kind in _KINDS_OF[barrier.earlier])
        arrival = self._dispatch + device.vf_load_delay_cycles
        start = max(arrival, self._next_barrier, issued + gaps.after_access_cycles)
        release = max(start + length, done)
        for kind in _KINDS_OF[barrier.later]:
            self._held[kind] = release + gaps.before_held_cycles
        self._next_barrier = release + gaps.before_next_cycles

    def _schedule(self, op: _Op) -> None:
        """This runs for each instruction, so it compares where a call of `max` would do."""
        device = self._device
        row = op.row
        kind = row.kind

        # Dispatch is in order, and needs a physical register and a place in the window.
        dispatch = self._dispatch
        if self._dispatched == device.vf_dispatch_width:
            dispatch += 1
        for register in op.dsts:
            if register.free is not None:
                free = heappop(register.free)
                if free > dispatch:
                    dispatch = free
        if kind == LOAD:
            waiting = self._waiting_loads
            window_is_full = len(waiting) == device.vf_load_window
        else:
            waiting = self._waiting
            window_is_full = len(waiting) == device.vf_window
        if window_is_full and waiting[0] > dispatch:
            dispatch = waiting[0]
        if op.moved_pointer is not None:  # A pointer moves once a cycle.
            dispatch = max(dispatch, self._last_move.get(op.moved_pointer, _LONG_AGO) + 1)
            self._last_move[op.moved_pointer] = dispatch
        if dispatch == self._dispatch:
            self._dispatched += 1
        else:
            self._dispatch = dispatch
            self._dispatched = 1

        # Issue is out of order, and needs the operands and a port.
        if kind == LOAD:
            cycle = dispatch + device.vf_load_delay_cycles
        else:
            cycle = dispatch + device.vf_compute_delay_cycles
        for register in op.srcs:
            ready = register.issued + register.forwards[kind]
            if ready > cycle:
                cycle = ready
        if kind >= LOAD:
            cycle, done = self._issue_memory(op, max(cycle, self._held[kind]))
        else:
            cycle, done = self._issue_compute(op, cycle)
        if window_is_full:
            heappushpop(waiting, cycle)
        else:
            heappush(waiting, cycle)

        # The value that it replaces gives up its physical register after its last reader.
        for register in op.srcs:
            if done > register.last_read:
                register.last_read = done
        for register in op.dsts:
            if register.free is None:
                register.forwards = op.stream_forwards
            else:
                register.forwards = row.forwards
                if register.issued >= 0:
                    release = register.last_read - device.vf_release_lead_cycles
                    heappush(register.free, max(dispatch + 1, release))
            register.issued = done - row.latency
            register.last_read = done
        if cycle > self._last_issue[kind]:
            self._last_issue[kind] = cycle
        if done > self._last_done[kind]:
            self._last_done[kind] = done

    def _issue_compute(self, op: _Op, cycle: int) -> tuple[int, int]:
        """A unit's instructions go to its ports in turn. The math unit writes back by itself."""
        row = op.row
        units = op.units
        units.reverse()
        unit, issues, completions, mask_completions, in_flight = units[0]
        if op.makes_mask:
            completions = mask_completions
        latency = row.latency
        interval = row.interval
        if interval > self._device.vf_window:
            # A software routine that is longer than the window cannot pass an earlier one.
            cycle = max(cycle, self._routine_end)
            self._routine_end = cycle + interval
        # The cross-lane unit has documented rates that the cap on a port would deny.
        limit = _NO_LIMIT if row.kind == CROSS_LANE else self._device.vf_in_flight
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
        in_flight.update(range(cycle, cycle + row.forwards[STORE]))
        return cycle, cycle + latency

    def _issue_memory(self, op: _Op, cycle: int) -> tuple[int, int]:
        """UB has two ports: two loads, or a load and a store, if they use different banks."""
        row = op.row
        ub = self._ub
        address = op.address
        for depth, stride in op.strides:
            address += stride * self._trips[depth]
        banks = op.banks[address // BLOCK_BYTES % BANKS]
        length = max(row.interval, op.bank_cycles)
        if row.kind == STORE:
            weight = _STORE_WEIGHT
            address = _NO_READ
            cycle = max(cycle, self._last_issue[STORE])  # A store does not pass an earlier one.
        elif row.ports == 2:
            weight = _LOAD_WEIGHT
        else:
            weight = _LONE_LOAD_WEIGHT
        free = 0
        while free < length:
            taken, used, read = ub.get(cycle + free, _IDLE_UB)
            # Two loads of one address share their banks.
            clash = used & banks and (read != address or address < 0)
            is_third_load = taken == _TWO_LOADS_WEIGHT and weight == _LOAD_WEIGHT
            if clash or is_third_load or taken + weight > _FULL_WEIGHT:
                cycle += free + 1
                free = 0
            else:
                free += 1
        for busy in range(cycle, cycle + length):
            taken, used, _ = ub.get(busy, _IDLE_UB)
            ub[busy] = (taken + weight, used | banks, address)
        return cycle, cycle + row.latency + length - row.interval


def _slope(ends: list[float]) -> float:
    """Cycles per trip, by least squares."""
    middle = (len(ends) - 1) / 2
    spread = sum((k - middle) ** 2 for k in range(len(ends)))
    return sum((k - middle) * end for k, end in enumerate(ends)) / spread
