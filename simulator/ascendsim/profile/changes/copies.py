"""Copies that are too small, too scattered, or off the grid of sectors."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise

from ascendsim.profile.changes.bench import Bench, Draft, Trial, places, simplest
from ascendsim.profile.changes.loops import Loop, loop_of, shape_of, shortened
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.instructions import GmSide, Instruction, Reason, Sync, VectorCall, Work
from ascendsim_isa.source import Site
from ascendsim_isa.transfers import Copy
from ascendsim_isa.vector import program

_SMALL_BYTES = 8192
_SIZES_TRIED_BYTES = (4096, 16384, 32768)
_MOST_BURSTS = 4095
_WASTE_WORTH_TRYING = 1.15  # The bytes of the sectors that a copy touches, over its own.


def several(side: GmSide, times: int, step_bytes: int) -> GmSide:
    """One copy for several, each `step_bytes` after the one before."""
    if side.reshapes and step_bytes == side.number * side.pitch:
        return replace(side, number=times * side.number)
    if side.is_one_run and step_bytes == side.size_bytes:
        return replace(side, number=1, length=times * step_bytes, pitch=times * step_bytes)
    if side.is_one_run:
        return replace(side, number=times, length=side.size_bytes, pitch=step_bytes)
    if step_bytes == side.length and times * side.length <= side.pitch:
        return replace(side, length=times * side.length)
    if step_bytes == side.number * side.pitch:
        return replace(side, number=times * side.number)
    planes = sorted(plane + k * step_bytes for k in range(times) for plane in side.planes)
    return replace(side, planes=tuple(planes))


def _step_bytes(jobs: Sequence[Job], numbers: Sequence[int]) -> int | None:
    """How far each of these copies lies after the one before, if that is always the same."""
    steps = {job.operands[b] - job.operands[a] for job in jobs for a, b in pairwise(numbers)}
    return steps.pop() if len(steps) == 1 and min(steps) >= 0 else None


def _jobs_by_plan(bench: Bench) -> dict[Plan, list[Job]]:
    found: dict[Plan, list[Job]] = {}
    for job in bench.jobs:
        found.setdefault(job.plan, []).append(job)
    return found


def _small_copies(bench: Bench) -> Counter[Copy]:
    small = [x for x in bench.spent if isinstance(x, Copy) and x.moved_bytes <= _SMALL_BYTES]
    return Counter({copy: bench.spent[copy] for copy in small})


def joined_copies(bench: Bench) -> Iterator[Trial]:
    """A loop that does nothing but copy the rows of a tile becomes one copy."""
    if not bench.could_gain(sum(_small_copies(bench).values())):
        return
    by_plan = _jobs_by_plan(bench)
    runs = {plan: list(_runs_of_copies(jobs)) for plan, jobs in by_plan.items()}
    counts: Counter[Site] = Counter()
    for plan, found in runs.items():
        for positions, _ in found:
            counts[plan.tape.instructions[positions[0]].site] += len(positions)
    if not counts:
        return

    def edit(job: Job) -> Draft:
        joined = {positions[-1]: (positions[0], copy) for positions, copy in runs[job.plan]}
        dropped = {position for positions, _ in runs[job.plan] for position in positions}
        draft = Draft(job.plan)
        for position in range(len(job.plan.tape.instructions)):
            if position in joined:
                draft.keep(*joined[position])
                draft.replacements[position] = joined[position][0]
            elif position not in dropped:
                draft.keep(position)
        return draft

    ((site, _),) = counts.most_common(1)
    opening = (
        f"A loop issues one small copy after another; with one copy of many bursts for each loop "
        f"at {places(counts)} (block_count and strides),"
    )
    yield Trial(Change.LARGER_COPIES, site, opening, bench.cycles(bench.rewritten(edit)))


def _runs_of_copies(jobs: list[Job]) -> Iterator[tuple[list[int], Copy]]:
    """The positions of copies with no sync or other work between them, and one for them all."""
    tape = jobs[0].plan.tape

    def stretch(number: int) -> int:
        return tape.work_positions[number] - number if type(tape.works[number]) is Copy else -1

    for key, together in groupby(range(len(tape.works)), stretch):
        if key < 0:
            continue
        by_shape: dict[object, list[int]] = {}
        for number in together:
            by_shape.setdefault(shape_of(tape.works[number]), []).append(number)
        for numbers in by_shape.values():
            copies = [x for x in map(tape.works.__getitem__, numbers) if isinstance(x, Copy)]
            first = copies[0]
            if not 1 < len(copies) <= _MOST_BURSTS or not first.gm.is_one_run:
                continue
            step_bytes = _step_bytes(jobs, numbers) or 0
            local_steps = {b.address - a.address for a, b in pairwise(copies)}
            if len(local_steps) == 1 and min(step_bytes, *local_steps) >= first.moved_bytes:
                side = several(first.gm, len(copies), step_bytes)
                yield [tape.work_positions[number] for number in numbers], replace(first, gm=side)


def larger_tiles(bench: Bench) -> Iterator[Trial]:
    """Each trip of the loop does the work of several."""
    small = _small_copies(bench)
    if bench.result.cube_cores or not bench.could_gain(sum(small.values())):
        return
    tape = bench.slowest.plan.tape
    loop = loop_of(tape.works)
    in_loop = set(tape.works[loop.first : loop.end])
    copies = [copy for copy, _ in small.most_common() if copy in in_loop]
    if loop.trips < 4 or not copies:
        return
    size_bytes = max(work.moved_bytes for work in in_loop)
    buffers = {x.buffer for x in in_loop if isinstance(x, Copy)}
    buffers.update(x for call in in_loop if isinstance(call, VectorCall) for x in call.buffers)
    most = min(1 + bench.free_bytes(UB) // (sum(x.size_bytes for x in buffers) or 1), loop.trips)
    most = 1 << (most.bit_length() - 1)
    factors = {min(most, 1 << (x // size_bytes).bit_length() >> 1) for x in _SIZES_TRIED_BYTES}
    trials = []
    for factor in sorted(factor for factor in factors if factor > 1):
        jobs = _with_larger_tiles(bench, factor)
        if jobs is None:
            break
        opening = (
            f"This copy is small, {copies[0].moved_bytes:,} bytes, and each tile pays for its "
            f"latency and syncs; with tiles and buffers {factor} times as large,"
        )
        trials.append(Trial(Change.LARGER_COPIES, copies[0].site, opening, bench.cycles(jobs)))
        if len(trials) == 1 and not bench.gains(trials[0].cycles):
            break
    yield from simplest(trials)


def _with_larger_tiles(bench: Bench, factor: int) -> list[Job] | None:
    changed = {}
    for plan, jobs in _jobs_by_plan(bench).items():
        loop = loop_of(plan.tape.works)
        draft = _merged_trips(jobs, loop, factor)
        if draft is None:
            return None
        changed[plan] = (loop, draft, bench.planned(draft.tape()))
    found = []
    for plan, operands in bench.jobs:
        loop, draft, new_plan = changed[plan]
        moved = list(operands)
        for trip in range(-(-loop.trips // factor)):
            source = loop.numbers(trip * factor)
            target = loop.numbers(trip)
            moved[target.start : target.stop] = operands[source.start : source.stop]
        found.append(Job(new_plan, draft.operands(moved)))
    return found


def _merged_trips(jobs: list[Job], loop: Loop, factor: int) -> Draft | None:
    plan = jobs[0].plan
    tape = plan.tape
    if loop.trips == 1:
        draft = Draft(plan)
        for position in range(len(tape.instructions)):
            draft.keep(position)
        return draft
    start = tape.work_positions[loop.first]
    one_trip = tape.instructions[start : tape.work_positions[loop.first + loop.period]]
    if tape.remote_causes or not all(map(_grows_with_its_tile, one_trip)):
        return None
    steps = {}
    for number in loop.numbers(0):
        if tape.works[number].gm:
            step_bytes = _step_bytes(jobs, range(number, loop.end, loop.period))
            if step_bytes is None:
                return None
            steps[shape_of(tape.works[number])] = step_bytes

    @cache
    def grown(work: Work, times: int) -> list[Work]:
        if isinstance(work, Copy):
            step_bytes = steps[shape_of(work)]
            if step_bytes == 0:
                return [work]
            return [replace(work, gm=several(work.gm, times, step_bytes))]
        assert isinstance(work, VectorCall)
        if not _is_one_loop(work.program):
            return [work] * times  # It is a function of one row, such as a reduction.
        spans = tuple(address * factor for address in work.spans)
        return [replace(work, program=_longer(work.program, times), spans=spans)]

    def stand_ins(work: Work, trip: int) -> list[Work]:
        return grown(work, min(factor, loop.trips - trip * factor))

    return shortened(plan, loop, -(-loop.trips // factor), stand_ins)


def _grows_with_its_tile(instruction: Instruction) -> bool:
    """A scalar access, or a sync that is a part of a call, would be needed for each row still."""
    if isinstance(instruction, Sync):
        return instruction.reason is not Reason.BARRIER or instruction.name == "pipe_barrier"
    return isinstance(instruction, Copy | VectorCall) or instruction.name == "pipe_barrier"


def _is_one_loop(function: program.Program) -> bool:
    loops = [node for node in function.body if isinstance(node, program.Loop)]
    outside = [node for node in function.body if isinstance(node, program.Step)]
    return len(loops) == 1 and not any(step.address and not step.dsts for step in outside)


def _longer(original: program.Program, times: int) -> program.Program:
    body: list[program.Step | program.Loop] = []
    for node in original.body:
        if isinstance(node, program.Loop):
            body.append(replace(node, trips=node.trips * times))
        else:
            body.append(node)
    return replace(original, body=tuple(body), cache={})


def whole_sectors(bench: Bench) -> Iterator[Trial]:
    """Memory moves whole sectors, so short or misaligned bursts make it move bytes in vain."""
    if not bench.has_room:
        return
    sector_bytes = bench.device.sector_bytes
    moved: Counter[Site] = Counter()
    touched: Counter[Site] = Counter()
    sides: dict[Site, GmSide] = {}
    for work, offset in zip(bench.slowest.plan.tape.works, bench.slowest.operands, strict=True):
        if work.gm and work.moved_bytes:
            sides[work.site] = work.gm
            moved[work.site] += work.gm.size_bytes
            touched[work.site] += _touched_bytes(work.gm, offset, sector_bytes)
    wasteful = [site for site in sides if touched[site] > _WASTE_WORTH_TRYING * moved[site]]
    waste = Counter({site: touched[site] - moved[site] for site in wasteful})
    if not bench.could_gain(waste.total() / (touched.total() or 1)):
        return
    ((site, _),) = waste.most_common(1)
    side = sides[site]
    sectors = f"memory moves {touched[site] / moved[site]:.1f} times the bytes that it asks for"
    if side.length < sector_bytes and not side.is_one_run and not side.reshapes:
        scattered = [at for at in wasteful if not sides[at].is_one_run and not sides[at].reshapes]
        opening = (
            f"This copy has short bursts, of {side.length} bytes, so {sectors}; with contiguous "
            f"tiles of the same size at {places(scattered)} (whole rows, or another layout),"
        )
        yield Trial(Change.LONGER_BURSTS, site, opening, bench.cycles(_dense(bench, scattered)))
    else:
        opening = (
            f"This copy's bursts are misaligned, so {sectors}; with each burst at "
            f"{places(wasteful)} starting on a multiple of {sector_bytes} bytes (pad the rows, or "
            "cut the tiles elsewhere),"
        )
        yield from _aligned(bench, wasteful, Trial(Change.ALIGNED_BURSTS, site, opening, 0))


def _touched_bytes(side: GmSide, offset: int, sector_bytes: int) -> int:
    start = side.array.address + offset
    if side.is_one_run:
        return ((start % sector_bytes + side.size_bytes - 1) // sector_bytes + 1) * sector_bytes
    sampled = min(side.number, 8)
    starts = [(start + burst * side.pitch) % sector_bytes for burst in range(sampled)]
    sectors = sum((x + side.length - 1) // sector_bytes + 1 for x in starts)
    return sectors * sector_bytes * side.number * len(side.planes) // sampled


def _dense(bench: Bench, sites: list[Site]) -> list[Job]:
    """The distinct tiles of each array lie one after another, in the order of their addresses."""
    copies = [work for work in bench.recording.calls() if work.site in sites and work.gm]
    substitutes: dict[Instruction, Instruction] = {}
    for work in copies:
        assert work.gm is not None
        side = replace(work.gm, number=1, length=work.gm.size_bytes, planes=(0,))
        substitutes[work] = replace(work, gm=side)
    sizes: dict[tuple[int, int], int] = {}  # By the address of the array and the offset.
    for plan, operands in bench.jobs:
        for work, offset in zip(plan.tape.works, operands, strict=True):
            if work in substitutes and work.gm:
                sizes[work.gm.array.address, offset] = work.gm.size_bytes
    filled: Counter[int] = Counter()
    offsets = {}
    for (address, offset), size_bytes in sorted(sizes.items()):
        offsets[address, offset] = filled[address]
        filled[address] += size_bytes
    jobs = []
    for old, new in zip(bench.jobs, bench.substituted(substitutes), strict=True):
        operands = list(old.operands)
        for number, work in enumerate(old.plan.tape.works):
            if work in substitutes and work.gm:
                room_bytes = max(0, work.gm.array.size_bytes - work.gm.size_bytes)
                operands[number] = min(offsets[work.gm.array.address, operands[number]], room_bytes)
        jobs.append(Job(new.plan, operands))
    return jobs


def _aligned(bench: Bench, sites: list[Site], trial: Trial) -> Iterator[Trial]:
    """Padded arrays are larger, so they lie past all the others."""
    sector_bytes = bench.device.sector_bytes
    gm_bytes = bench.recording.gm_bytes
    substitutes: dict[Instruction, Instruction] = {}
    padded = {}
    for work in bench.recording.calls():
        if work.site not in sites or work.gm is None or len(work.gm.planes) > 1:
            continue
        side = work.gm
        row_bytes = side.size_bytes if side.number == 1 else side.pitch
        if len(side.array.shape) > 1 and side.number == 1:
            row_bytes = side.array.size_bytes * side.array.shape[-1] // _elements(side)
        if row_bytes <= 0:
            continue
        if side.array not in padded:
            wide_bytes = row_bytes + -row_bytes % sector_bytes
            gm_bytes += -gm_bytes % sector_bytes
            array = side.array
            if wide_bytes > row_bytes:
                array = replace(side.array, address=gm_bytes)
                gm_bytes += (side.array.size_bytes // row_bytes + 2) * wide_bytes
            padded[side.array] = (array, row_bytes, wide_bytes)
        array, array_row_bytes, wide_bytes = padded[side.array]
        if row_bytes == array_row_bytes:
            substitutes[work] = replace(work, gm=replace(side, array=array, pitch=wide_bytes))
    if not substitutes:
        return
    jobs = []
    for old, new in zip(bench.jobs, bench.substituted(substitutes), strict=True):
        operands = list(old.operands)
        for number, work in enumerate(old.plan.tape.works):
            if work in substitutes and work.gm:
                _, row_bytes, wide_bytes = padded[work.gm.array]
                row, column = divmod(operands[number], row_bytes)
                # A tile that is narrower than a sector keeps its place among its neighbours.
                grid_bytes = min(sector_bytes, 1 << (work.gm.length.bit_length() - 1))
                operands[number] = row * wide_bytes + column - column % grid_bytes
        jobs.append(Job(new.plan, operands))
    yield trial._replace(cycles=bench.cycles(jobs, gm_bytes))


def _elements(side: GmSide) -> int:
    return math.prod(side.array.shape)
