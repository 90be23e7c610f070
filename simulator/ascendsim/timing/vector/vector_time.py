"""How long each vector function takes, and what limits it. Worked out once, and cached."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.banks import FAR_APART_BYTES, PERIOD_BYTES, banks_used
from ascendsim.timing.vector.fusion import fuse
from ascendsim.timing.vector.instruction_table import LOAD, STORE, row_for
from ascendsim.timing.vector.machine_code import Code, flatten, lower
from ascendsim.timing.vector.scheduler import Scheduler
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.tape import Tape
from ascendsim_isa.vector.budget import PROGRAM_CACHES
from ascendsim_isa.vector.program import Program

_MOST_FUSED_CALLS = 16
# A resource that is busy for less of the time than this is not what limits a function.
_LIMITING_SHARE = 0.75
_BARRIERS = "memory barriers"
# Roughly what an instruction takes in memory, with the step that it came from; and a timing.
_INSTRUCTION_BYTES = 1000
_TIMING_BYTES = 600

# The fields of a device that the time of a vector function can depend on.
VECTOR_CONSTANTS = tuple(name for name in Device.model_fields if name.startswith("vf_"))

# Calls that run as one function: each program, with the addresses of its operands.
_Calls = tuple[tuple[Program, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Source:
    """What was scheduled. It has no part in comparing two timings."""

    code: Code = field(compare=False)
    addresses: tuple[int, ...] = field(compare=False)


class VectorTiming(NamedTuple):
    name: str
    cycles: float
    instructions: int
    compute_instructions: int
    limit: str
    assumed: tuple[str, ...]  # What in it has no published timing.
    source: Source | None = None


class Share(NamedTuple):
    """A call's part in a function: all of it, unless the call was fused with others."""

    cycles: float
    function: VectorTiming
    leads: bool = True


def _busy_cycles(code: Code, device: Device) -> dict[str, float]:
    """For each resource, under the name by which reports call it."""
    busy: dict[str, float] = defaultdict(float)
    for item, times in flatten(code):
        if item.barrier:
            barrier_cycles = device.vf_load_barrier_cycles + device.vf_store_barrier_cycles
            busy[_BARRIERS] += times * barrier_cycles
            continue
        row = row_for(item.mnemonic, item.dtype)
        if row.kind < LOAD:
            busy["the two compute ports"] += times / 2
            busy[f"the {row.unit} unit"] += times * row.interval / row.ports
        elif item.memory:
            is_store = row.kind == STORE
            use = banks_used(item.memory.span_bytes, item.memory.block_stride, is_store)
            if use.cycles > row.interval:
                busy["UB bank conflicts"] += times * use.cycles
            busy["the UB ports"] += times * row.interval / 2
            if is_store:
                busy["the store port"] += times * row.interval
    return busy


def _limit(code: Code, cycles: float, device: Device) -> str:
    """What keeps the function from being faster, in words."""
    overhead = 2 * (device.vf_start_cycles + device.vf_drain_cycles)
    if cycles < 2 * overhead:
        return "start and drain"
    busy = _busy_cycles(code, device)
    busiest, needed = max(busy.items(), key=lambda use: use[1], default=("", 0))
    if needed < _LIMITING_SHARE * (cycles - overhead):
        return "waits for operands, registers or banks"
    return busiest


def time_code(name: str, code: Code, addresses: tuple[int, ...], device: Device) -> VectorTiming:
    source = Source(code, addresses)
    schedule = Scheduler(code, addresses, device)
    assumed = set()
    if schedule.spilled:
        assumed.add("register spills")
    code = schedule.code
    instructions = 0
    compute_instructions = 0
    for item, times in flatten(code):
        if item.barrier:
            continue
        row = row_for(item.mnemonic, item.dtype)
        instructions += times
        if row.kind < LOAD:
            compute_instructions += times
        if item.assumption:
            assumed.add(item.assumption)
        elif row.assumed:
            assumed.add(f"{item.mnemonic}.{item.dtype}")
    limit = _limit(code, schedule.cycles, device)
    if schedule.spilled and limit == _BARRIERS:
        limit = "register spills to UB"
    return VectorTiming(
        name=name,
        cycles=schedule.cycles,
        instructions=instructions,
        compute_instructions=compute_instructions,
        limit=limit,
        assumed=tuple(sorted(assumed)),
        source=source,
    )


def _code(program: Program) -> Code:
    """The machine code, which the program keeps under the function that made it."""
    code: Code | None = program.cache.get(lower)
    if code is None:
        code = lower(program.body)
        program.cache[lower] = code
        PROGRAM_CACHES.charge(program.cache, _INSTRUCTION_BYTES * len(list(flatten(code))))
    return code


_vector_constants = attrgetter(*VECTOR_CONSTANTS)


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
def _fused(unit: VectorUnit, calls: _Calls) -> list[Share]:
    name = " + ".join(program.name for program, _ in calls)
    code = fuse([(_code(program), addresses) for program, addresses in calls])
    timing = time_code(name, code, (0,), unit.device)
    cycles = unit.share(timing) / len(calls)
    return [Share(cycles, timing, leads=position == 0) for position in range(len(calls))]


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
                shares[first] = self.alone(group[0])
            else:
                calls = tuple([(call.program, call.spans) for call in group])
                fused = _fused(self._unit, _closed_up(calls))
                shares.update(enumerate(fused, first))
        return shares

    def _groups(self, tape: Tape) -> Iterator[tuple[int, list[VectorCall]]]:
        """The calls that run as one function, with the position of the first."""
        first = 0
        group: list[VectorCall] = []
        for position, call in zip(tape.work_positions, tape.works, strict=True):
            if not isinstance(call, VectorCall):
                continue
            if group:
                is_next = position == first + len(group)
                if is_next and self._fusion and _can_join(group, call):
                    group.append(call)
                    continue
                yield first, group
            first = position
            group = [call]
        if group:
            yield first, group

    def alone(self, call: VectorCall) -> Share:
        share: Share | None = self._known.get((call.program, call.spans))
        if share is None:
            share = _alone(self._unit, call.program, _canonical_addresses(call.spans[::2]))
            self._known[call.program, call.spans] = share
        return share


def _can_join(group: list[VectorCall], call: VectorCall) -> bool:
    leader = group[0]
    both_fuse = call.program.fusable and leader.program.fusable
    return both_fuse and call.pipe is leader.pipe and len(group) < _MOST_FUSED_CALLS


def _canonical_addresses(addresses: Sequence[int]) -> tuple[int, ...]:
    """Only two things matter: the banks of pointers against one another, and which are equal."""
    blocks = [address - address % BLOCK_BYTES for address in addresses]
    canonical = []
    for block in blocks:
        bank_bytes = (block - blocks[0]) % PERIOD_BYTES
        canonical.append(blocks.index(block) * FAR_APART_BYTES + bank_bytes)
    return tuple(canonical)


@lru_cache(maxsize=2048)
def _closed_up(calls: _Calls) -> _Calls:
    """The pointers of a group at canonical addresses, so that slices of one buffer share a timing.

    Operands that overlap keep their distance; all keep their banks.
    """
    longest = max(_reach_bytes(program) for program, _ in calls)
    starts = sorted({address for _, spans in calls for address in spans[::2]})
    moved = {starts[0]: 0}
    for previous, address in pairwise(starts):
        gap = address - previous
        shortest_gap = longest + (gap - longest) % PERIOD_BYTES
        moved[address] = moved[previous] + min(gap, shortest_gap)
    closed_up = []
    for program, spans in calls:
        addresses = tuple(moved[address] for address in spans[::2])
        closed_up.append((program, addresses))
    return tuple(closed_up)


def _reach_bytes(program: Program) -> int:
    reach_bytes = 0
    for item, times in flatten(_code(program)):
        if item.memory:
            reach_bytes = max(reach_bytes, times * item.memory.span_bytes)
    return reach_bytes
