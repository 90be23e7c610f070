"""How long each vector function takes, and what limits it. Worked out once, and cached."""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

from ascendsim.device import Device
from ascendsim.timing.banks import PERIOD_BYTES, banks_used
from ascendsim.timing.fusion import fuse
from ascendsim.timing.instruction_table import LOAD, STORE, row_for
from ascendsim.timing.machine_code import Code, flatten, lower
from ascendsim.timing.scheduler import ARCHITECTURAL, Scheduler
from ascendsim_isa.budget import PROGRAM_CACHES
from ascendsim_isa.dtypes import BLOCK_BYTES
from ascendsim_isa.instructions import VECTOR, Instruction, VectorCall
from ascendsim_isa.program import Program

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


class VectorUnit:
    """The vector constants of a device. Devices that agree on them share cached timings."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._key = tuple(value for name, value in device if name.startswith("vf_"))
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
    """Sets `timing` on the vector calls of a launch."""

    def __init__(self, device: Device, fusion: bool) -> None:
        self._unit, self._fusion = VectorUnit(device), fusion
        self._known: dict[Any, Any] = {}

    def annotate(self, stream: list[Instruction]) -> None:
        group: list[VectorCall] = []
        last = -2
        for position, call in [(k, x) for k, x in enumerate(stream) if x.kind == VECTOR]:
            assert isinstance(call, VectorCall)
            fusable = self._fusion and call.program.fusable
            if group and not (fusable and position == last + 1 and len(group) < _MOST_FUSED_CALLS):
                self._time(group)
                group = []
            if fusable:
                group.append(call)
                last = position
            else:
                call.timing = self._alone(call)
        self._time(group)

    def _alone(self, call: VectorCall) -> Share:
        share: Share | None = self._known.get((call.program, call.spans))
        if share is None:
            # Only the distances between pointers matter, and only within one period of the banks.
            blocks = [address - address % BLOCK_BYTES for address in call.spans[::2]]
            banks = tuple((address - blocks[0]) % PERIOD_BYTES for address in blocks)
            share = self._known[call.program, call.spans] = _alone(self._unit, call.program, banks)
        return share

    def _time(self, group: list[VectorCall]) -> None:
        if len(group) == 1:
            group[0].timing = self._alone(group[0])
        elif group:
            shares = _fused(self._unit, _closed_up(tuple([(x.program, x.spans) for x in group])))
            for call, share in zip(group, shares, strict=True):
                call.timing = share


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
