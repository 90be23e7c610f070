"""How long each vector function takes, and what limits it. Worked out once, and cached."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.banks import PERIOD_BYTES, banks_used
from ascendsim.timing.vector.fusion import fuse
from ascendsim.timing.vector.instruction_table import LOAD, STORE, row_for
from ascendsim.timing.vector.machine_code import Code, flatten, lower
from ascendsim.timing.vector.scheduler import ARCHITECTURAL, Scheduler
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.tape import Tape
from ascendsim_isa.vector.budget import PROGRAM_CACHES
from ascendsim_isa.vector.program import Program

_MOST_FUSED_CALLS = 16
# A resource that is busy for less of the time than this is not what limits a function.
_LIMITING_SHARE = 0.75
# Roughly what an instruction takes in memory, with the step that it came from; and a timing.
_INSTRUCTION_BYTES = 1000
_TIMING_BYTES = 600


class VectorTiming(NamedTuple):
    name: str
    cycles: float
    instructions: int
    compute_instructions: int
    limit: str
    assumed: tuple[str, ...]  # What in it has no published timing.


class Share(NamedTuple):
    """A call's part in a function: all of it, unless the call was fused with others."""

    cycles: float
    function: VectorTiming
    leads: bool = True


def time_code(name: str, code: Code, addresses: tuple[int, ...], device: Device) -> VectorTiming:
    schedule = Scheduler(code, addresses, device)
    busy: Counter[str] = Counter()
    counts: Counter[bool] = Counter()
    assumed = {
        f"spills of {count - ARCHITECTURAL[file]} registers, which are not timed"
        for file, count in schedule.registers.items()
        if count > ARCHITECTURAL[file]
    }
    for item, times in flatten(code):
        if item.mnemonic == "MEMBAR":
            busy["memory barriers"] += times * (
                device.vf_load_barrier_cycles + device.vf_store_barrier_cycles
            )
            continue
        row = row_for(item.mnemonic, item.dtype)
        counts[row.kind < LOAD] += times
        assumed |= {f"{item.mnemonic}.{item.dtype}"} if row.assumed else set()
        if row.kind < LOAD:
            busy["the two compute ports"] += times / 2  # type: ignore[assignment]
            busy[f"the {row.unit} unit"] += times * row.interval / row.ports  # type: ignore[assignment]
        elif item.memory:
            conflicts = banks_used(
                item.memory.span_bytes, item.memory.block_stride, row.kind == STORE
            )[1]
            busy["UB bank conflicts"] += times * conflicts * (conflicts > row.interval)
            busy["the UB ports"] += times * row.interval / 2  # type: ignore[assignment]
            busy["the store port"] += times * row.interval * (row.kind == STORE)
    overhead = 2 * (device.vf_start_cycles + device.vf_drain_cycles)
    limit, needed = max(busy.items(), key=lambda use: use[1], default=("", 0))
    if schedule.cycles < 2 * overhead:
        limit = "start and drain"
    elif needed < _LIMITING_SHARE * (schedule.cycles - overhead):
        limit = "waits for operands, registers or banks"
    return VectorTiming(
        name, schedule.cycles, counts.total(), counts[True], limit, tuple(sorted(assumed))
    )


def _code(program: Program) -> Code:
    code: Code | None = program.cache.get("machine code")
    if code is None:
        code = lower(program.body)
        program.cache["machine code"] = code
        PROGRAM_CACHES.charge(program.cache, _INSTRUCTION_BYTES * len(list(flatten(code))))
    return code


_vector_constants = attrgetter(*[name for name in Device.model_fields if name.startswith("vf_")])


class VectorUnit:
    """The vector constants of a device. Devices that agree on them share cached timings."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._key = _vector_constants(device)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VectorUnit) and self._key == other._key

    def share(self, timing: VectorTiming) -> float:
        return max(1, timing.cycles - self.device.vf_hidden_cycles)


def _alone(unit: VectorUnit, program: Program, banks: tuple[int, ...]) -> Share:
    share: Share | None = program.cache.get((unit, banks))
    if share is None:
        timing = time_code(program.name, _code(program), banks, unit.device)
        share = Share(unit.share(timing), timing)
        program.cache[unit, banks] = share
        PROGRAM_CACHES.charge(program.cache, _TIMING_BYTES)
    return share


@lru_cache(maxsize=2048)
def _fused(unit: VectorUnit, calls: tuple[tuple[Program, tuple[int, ...]], ...]) -> list[Share]:
    name = " + ".join(program.name for program, _ in calls)
    timing = time_code(
        name, fuse([(_code(program), at) for program, at in calls]), (0,), unit.device
    )
    return [Share(unit.share(timing) / len(calls), timing, leads=not k) for k in range(len(calls))]


class VectorTimer:
    """Times the vector calls of a launch's tapes."""

    def __init__(self, device: Device, fusion: bool) -> None:
        self._unit = VectorUnit(device)
        self._fusion = fusion
        self._known: dict[tuple[Program, tuple[int, ...]], Share] = {}

    def shares(self, tape: Tape) -> dict[int, Share]:
        """By position."""
        shares: dict[int, Share] = {}
        for first, group in self._groups(tape):
            if len(group) == 1:
                shares[first] = self._alone(group[0])
            else:
                calls = tuple([(call.program, call.spans) for call in group])
                shares.update(enumerate(_fused(self._unit, _closed_up(calls)), first))
        return shares

    def _groups(self, tape: Tape) -> Iterator[tuple[int, list[VectorCall]]]:
        """The calls that run as one function, with the position of the first."""
        first = 0
        group: list[VectorCall] = []
        for position in tape.work_positions:
            call = tape.instructions[position]
            if not isinstance(call, VectorCall):
                continue
            is_next = position == first + len(group) and 0 < len(group) < _MOST_FUSED_CALLS
            if is_next and self._fusion and call.program.fusable and group[0].program.fusable:
                group.append(call)
                continue
            if group:
                yield first, group
            first = position
            group = [call]
        if group:
            yield first, group

    def _alone(self, call: VectorCall) -> Share:
        share: Share | None = self._known.get((call.program, call.spans))
        if share is None:
            # Only the distances between pointers matter, and only within one period of the banks.
            blocks = [address - address % BLOCK_BYTES for address in call.spans[::2]]
            banks = tuple((address - blocks[0]) % PERIOD_BYTES for address in blocks)
            share = self._known[call.program, call.spans] = _alone(self._unit, call.program, banks)
        return share


@lru_cache(maxsize=2048)
def _closed_up(
    calls: tuple[tuple[Program, tuple[int, ...]], ...],
) -> tuple[tuple[Program, tuple[int, ...]], ...]:
    """The pointers of a group at canonical addresses, so that slices of one buffer share a timing.

    Operands that overlap keep their distance; all keep their banks.
    """
    longest = max(_reach_bytes(program) for program, _ in calls)
    starts = sorted({address for _, spans in calls for address in spans[::2]})
    moved, previous = {starts[0]: 0}, starts[0]
    for address in starts[1:]:
        gap = address - previous
        moved[address] = moved[previous] + min(gap, longest + (gap - longest) % PERIOD_BYTES)
        previous = address
    return tuple(
        (program, tuple(moved[address] for address in spans[::2])) for program, spans in calls
    )


def _reach_bytes(program: Program) -> int:
    return max(
        (times * item.memory.span_bytes for item, times in flatten(_code(program)) if item.memory),
        default=0,
    )
