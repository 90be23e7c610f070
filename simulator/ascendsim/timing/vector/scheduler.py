"""The out-of-order vector unit. One pass gives each instruction the earliest cycle it can have."""

from collections.abc import Sequence
from heapq import heappop, heappush, heappushpop
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.banks import BANKS, Rounds
from ascendsim.timing.vector.compute_ports import ComputePorts
from ascendsim.timing.vector.instruction_table import KIND_NAMES, LOAD, STORE, Row, row_for
from ascendsim.timing.vector.machine_code import (
    END_OF_STORE_STREAM,
    MASK_FROM_COUNT,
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
from ascendsim.timing.vector.ub_ports import UbPorts, rounds_of
from ascendsim_isa.formats.dtypes import BLOCK_BYTES

_ARCHITECTURAL = {VECTOR: 32, PREDICATE: 8, STREAM: 4}
# A long loop is scheduled for about this many instructions, and extrapolated from the later ones.
_SAMPLE_INSTRUCTIONS = 1500
_FEWEST_SAMPLE_TRIPS = 6
_KINDS = len(KIND_NAMES)
_LONG_AGO = -(1 << 30)
_NO_BANKS: tuple[Rounds, ...] = ((),) * BANKS
# Making a mask counts a scalar down, as a post-update moves a pointer. One such mask is dispatched
# in a cycle, whichever counter it has (inferred).
_MASK_COUNTER = "mask counter"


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


class Op(NamedTuple):
    """An instruction, with all that can be looked up before it is scheduled."""

    item: Machine
    row: Row
    dsts: list[_Register]
    srcs: list[_Register]
    stream_forwards: tuple[int, ...]
    makes_mask: bool
    updates: int | str | None  # A scalar that it moves on at dispatch, which takes a cycle.
    address: int
    strides: Sequence[tuple[int, int]]  # The depth of a loop, and the bytes of one trip.
    rounds: tuple[Rounds, ...]


class _Loop(NamedTuple):
    trips: int
    body: "_Block"
    sampled_trips: int
    counters: int


_Block = list[Op | _Loop | Barrier]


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
        key = (file, number % _ARCHITECTURAL[file])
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
        self._ports = ComputePorts(device)
        self._ub = UbPorts(device)
        self._waiting: list[int] = []  # A heap of the cycles in which the window's entries issue.
        self._waiting_loads: list[int] = []  # Loads have a window of their own.
        self._dispatch = device.vf_start_cycles
        self._dispatched = 0  # The instructions so far in that cycle.
        self._held = [0] * _KINDS
        self._last_issue = [0] * _KINDS
        self._last_done = [0] * _KINDS
        self._next_barrier = 0
        self._last_entries: dict[int, int] = {}  # Of each inner loop, by its id.
        self._last_exit = _LONG_AGO
        self._loop_ended_in_trip = False  # In the current trip of the loop around it.
        self._open_loops = 0
        self._last_update: dict[int | str, int] = {}  # By scalar, the dispatch that last moved it.
        self._trips: list[int] = []
        self._skipped_cycles = 0.0
        block, _ = self._prepare(code)
        self._run(block)
        self._drain_stores()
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

    def _op(self, item: Machine) -> Op:
        row = row_for(item.mnemonic, item.dtype)
        dsts = [self._named[name] for name in item.dsts]
        srcs = [self._named[name] for name in item.srcs]
        stream_cycles = 1
        if item.mnemonic == END_OF_STORE_STREAM:
            stream_cycles = self._device.vf_stream_restart_cycles
        stream_forwards = (stream_cycles,) * _KINDS
        makes_mask = bool(item.dsts) and all(file == PREDICATE for file, _ in item.dsts)
        updates = _MASK_COUNTER if item.mnemonic == MASK_FROM_COUNT else item.moved_pointer
        address = 0
        strides = []
        rounds = _NO_BANKS
        if memory := item.memory:
            address = self._addresses[memory.pointer] + memory.offset_bytes.constant
            strides = [(depth, x) for depth, x in enumerate(memory.offset_bytes.strides) if x]
            rounds = rounds_of(row, memory.span_bytes, memory.block_stride)
        return Op(
            item, row, dsts, srcs, stream_forwards, makes_mask, updates, address, strides, rounds
        )

    def _run(self, block: _Block) -> None:
        for item in block:
            if type(item) is Op:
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
            self._loop_ended_in_trip = True
        self._trips.pop()

    def _enter(self, loop: _Loop) -> None:
        device = self._device
        if not self._open_loops:
            self._delay_dispatch(self._dispatch + device.vf_loop_entry_cycles)
            self._last_exit = _LONG_AGO
            return
        # The gap includes the outer loop's turn to its next trip. A loop that follows another
        # within a trip is entered as any loop is.
        if self._loop_ended_in_trip:
            gap_cycles = device.vf_loop_entry_cycles
        else:
            gap_cycles = device.vf_loop_gap_cycles
        gap_cycles += loop.counters * device.vf_counter_cycles
        self._delay_dispatch(self._last_exit + gap_cycles)
        last_entry = self._last_entries.get(id(loop), _LONG_AGO)
        self._delay_dispatch(last_entry + device.vf_loop_restart_cycles)
        self._last_entries[id(loop)] = self._dispatch

    def _run_trips(self, loop: _Loop) -> None:
        is_inner = self._open_loops > 1
        earlier_write_cycles = self._ub.write_cycles
        ends = []
        for trip in range(loop.sampled_trips):
            self._trips[-1] = trip
            self._loop_ended_in_trip = False
            if is_inner and trip and self._dispatched:  # Its trips share no cycle (inferred).
                self._delay_dispatch(self._dispatch + 1)
            began = self._dispatch
            self._run(loop.body)
            self._delay_dispatch(began + 1)
            ends.append(max(self._last_done) + self._skipped_cycles)
        if loop.sampled_trips < loop.trips:
            # Stores that fall behind slowly may not have filled their window within the sample.
            write_cycles = self._ub.write_cycles - earlier_write_cycles
            steady_cycles = _slope(ends[len(ends) // 3 :])
            cycles_per_trip = max(steady_cycles, write_cycles / loop.sampled_trips)
            self._skipped_cycles += cycles_per_trip * (loop.trips - loop.sampled_trips)

    def _drain_stores(self) -> None:
        ub = self._ub
        ub.drain()
        if ub.store_issues:
            self._last_issue[STORE] = ub.store_issues[-1]
            self._last_done[STORE] = ub.stores_done

    def _barrier(self, barrier: Barrier) -> None:
        device = self._device
        gaps = _BARRIER_GAPS[barrier.earlier]
        if barrier.earlier is Accesses.LOADS:
            length = device.vf_load_barrier_cycles
        else:
            length = device.vf_store_barrier_cycles
            self._drain_stores()
        issued = max(self._last_issue[kind] for kind in _KINDS_OF[barrier.earlier])
        done = max(self._last_done[kind] for kind in _KINDS_OF[barrier.earlier])
        arrival = self._dispatch + device.vf_load_delay_cycles
        start = max(arrival, self._next_barrier, issued + gaps.after_access_cycles)
        release = max(start + length, done)
        for kind in _KINDS_OF[barrier.later]:
            self._held[kind] = release + gaps.before_held_cycles
        self._next_barrier = release + gaps.before_next_cycles

    def _schedule(self, op: Op) -> None:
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
        if kind == STORE:
            dispatch = self._ub.room_for_a_store(dispatch)
        if op.updates is not None:
            if self._last_update.get(op.updates) == dispatch:
                dispatch += 1
            self._last_update[op.updates] = dispatch
        if dispatch == self._dispatch:
            self._dispatched += 1
        else:
            self._dispatch = dispatch
            self._dispatched = 1

        # Issue is out of order, and needs the operands and a port.
        if kind == LOAD:
            earliest = dispatch + device.vf_load_delay_cycles
        else:
            earliest = dispatch + device.vf_compute_delay_cycles
        ready = earliest
        for register in op.srcs:
            forwarded = register.issued + register.forwards[kind]
            if forwarded > ready:
                ready = forwarded
        cycle = self._issue(op, earliest, ready)
        done = cycle + row.latency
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
            register.issued = cycle
            register.last_read = done
        if cycle > self._last_issue[kind]:
            self._last_issue[kind] = cycle
        if done > self._last_done[kind]:
            self._last_done[kind] = done

    def _issue(self, op: Op, earliest: int, ready: int) -> int:
        """It could issue at `earliest`, and its operands are there at `ready`.

        A store's cycle is the one in which it joins UB's queue.
        """
        row = op.row
        kind = row.kind
        if kind < LOAD:
            return self._ports.issue(row, op.makes_mask, ready)
        address = op.address
        for depth, stride in op.strides:
            address += stride * self._trips[depth]
        rounds = op.rounds[address // BLOCK_BYTES % BANKS]
        held = self._held[kind]
        if kind == STORE:  # Stores issue in order, one a cycle.
            cycle = max(ready, held, self._last_issue[STORE] + 1)
            self._ub.store(row, rounds, cycle)
            return cycle
        if held >= ready:
            return self._ub.load(row, rounds, address, held)
        if ready > earliest:
            return self._ub.late_load(row, rounds, ready)
        return self._ub.load(row, rounds, address, ready)


def _slope(ends: list[float]) -> float:
    """Cycles per trip, by least squares."""
    middle = (len(ends) - 1) / 2
    spread = sum((k - middle) ** 2 for k in range(len(ends)))
    return sum((k - middle) * end for k, end in enumerate(ends)) / spread
