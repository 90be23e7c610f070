"""Figures that follow from the instructions of a launch, without their times."""

from collections import Counter
from collections.abc import Iterator

from ascendsim.device import Device
from ascendsim.profile.cube_work import CubeWork
from ascendsim.profile.result import Buffer
from ascendsim.profile.retime import Recording
from ascendsim.timing.cube import peak_macs_per_cycle
from ascendsim.timing.plan import Action, Plan
from ascendsim_isa import places
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.mmad import Hf32, Mmad
from ascendsim_isa.cube.moves import Fill, Move
from ascendsim_isa.formats.dtypes import float32
from ascendsim_isa.instructions import Kind, Work
from ascendsim_isa.machine import AIC, L1, UB, Memory
from ascendsim_isa.source import Site

_FEWEST_PUBLISHED_ROWS = 64
_OCCUPYING = (Action.WORK, Action.COPY_WITH_GM)


def cube_work(recording: Recording, device: Device) -> list[CubeWork]:
    """The most work comes first."""
    if not recording.group.seats_of(AIC):
        return []
    operations: Counter[tuple[str, bool, float]] = Counter()
    for mmad, calls in recording.calls().items():
        if isinstance(mmad, Mmad):
            peak = 2 * peak_macs_per_cycle(mmad, device)
            key = (_operands(mmad), mmad.left.dtype.is_int(), peak)
            operations[key] += calls * 2 * mmad.m * mmad.n * mmad.k
    return [
        CubeWork(operands, is_integer, count, peak)
        for (operands, is_integer, peak), count in operations.most_common()
    ]


def _operands(mmad: Mmad) -> str:
    names = dict.fromkeys([mmad.left.dtype.name, mmad.right.dtype.name])
    text = " by ".join(names)
    if mmad.left.scales is not None:
        return f"MX {text}"
    if mmad.left.dtype is float32 and mmad.hf32 is not Hf32.OFF:
        return "HF32"
    return text


def working_cycles(recording: Recording) -> list[list[float]]:
    """For each pipe of each core, the least time that its work takes, with no latency."""
    by_plan = {plan: _working_cycles_of_a_block(plan) for plan in recording.plans}
    return [core for block in recording.blocks for core in by_plan[block.plan]]


def _working_cycles_of_a_block(plan: Plan) -> list[list[float]]:
    cores = []
    for seat in plan.tape.group.seats:
        pipes: list[float] = []
        for pipe in seat.pipes.values():
            steps = plan.queues[pipe]
            pipes.append(
                sum(cycles for action, _, _, _, cycles, _ in steps if action in _OCCUPYING)
            )
        cores.append(pipes)
    return cores


def assumed_timings(recording: Recording) -> list[str]:
    assumed: set[str] = set()
    for plan in recording.plans:
        for share in plan.shares.values():
            assumed.update(share.function.assumed)
        for instruction in set(plan.tape.instructions):
            if instruction.assumed_timing:
                assumed.add(instruction.assumed_timing)
            if instruction.kind is Kind.RENDEZVOUS:
                assumed.add("sync_all")
        if plan.tape.remote_causes:
            assumed.add("cross-core flags")
    if recording.group.seats_of(AIC):
        for work in recording.calls():
            assumed.update(_unpublished(work))
    return sorted(assumed)


def _unpublished(work: Work) -> Iterator[str]:
    """For these Mmads a formula is published, but no kernel that would put it to the test."""
    if isinstance(work, Fill):
        yield "fill"
    elif isinstance(work, Move):
        source = work.pairs[0].source_buffer
        if source is not None and work.destination.memory in (L1, UB):
            yield f"copies from {source.memory.name} to {work.destination.memory.name}"
    elif isinstance(work, Mmad):
        if work.left.dtype is float32:
            yield f"kernels that multiply {_operands(work)}"
        if work.bias is not None:
            yield "kernels with a bias"
        if work.m < _FEWEST_PUBLISHED_ROWS:
            yield f"kernels with m under {_FEWEST_PUBLISHED_ROWS}"


def memory_maps(recording: Recording, device: Device) -> dict[str, list[Buffer]]:
    """The buffers that the cores allocated, and any other that the cube's instructions touch.

    Those are MX scales, tensors without a size, and what a core made in the memory of another.
    """
    group = recording.group
    sized = {(x.memory, x.address, x.site) for x in recording.buffers if x.size_bytes}
    found: dict[tuple[Memory, int, Site], Buffer] = {}
    ranges = group.address_space(device).ranges
    for buffer, end in _reach_of_cube_work(recording).items():
        starts = [own[buffer.memory].start for own in ranges]
        address = buffer.address - max(start for start in starts if start <= buffer.address)
        place = (buffer.memory, address, buffer.site)
        if place not in sized:
            found[place] = Buffer(buffer.name, address, buffer.size_bytes or end - buffer.address)

    maps: dict[str, list[Buffer]] = {x.name: [] for seat in group.seats for x in seat.kind.memories}
    for buffer in recording.buffers:
        if (buffer.memory, buffer.address, buffer.site) not in found:
            maps[buffer.memory.name].append(Buffer(buffer.name, buffer.address, buffer.size_bytes))
    for (memory, _, _), mapped in found.items():
        maps[memory.name].append(mapped)
    return maps


def _reach_of_cube_work(recording: Recording) -> dict[places.Buffer, int]:
    """For each buffer that it touches, the end of the highest byte."""
    ends: dict[places.Buffer, int] = {}
    if not recording.group.seats_of(AIC):
        return ends
    for work in recording.calls():
        if isinstance(work, Move | Fill | Mmad | Fixpipe):
            for buffer, footprint, _ in work.touches:
                ends[buffer] = max(ends.get(buffer, 0), footprint.end)
    return ends
