"""Copies that are too small, too scattered, or off the grid of sectors."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from ascendsim.profile.changes.bench import Bench, Draft, Trial, places, simplest
from ascendsim.profile.changes.frames import shape_of
from ascendsim.profile.changes.sides import joined
from ascendsim.profile.result import Change
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.instructions import GmSide, Instruction
from ascendsim_isa.source import Site
from ascendsim_isa.transfers import Copy

SMALL_BYTES = 8192
_MOST_BURSTS = 4095
_WASTE_WORTH_TRYING = 1.15  # The bytes of the sectors that a copy touches, over its own.


def _step_bytes(jobs: Sequence[Job], numbers: Sequence[int]) -> int | None:
    """How far each of these copies lies after the one before, if that is always the same."""
    steps = {job.operands[b] - job.operands[a] for job in jobs for a, b in pairwise(numbers)}
    return steps.pop() if len(steps) == 1 and min(steps) >= 0 else None


def _jobs_by_plan(bench: Bench) -> dict[Plan, list[Job]]:
    found: dict[Plan, list[Job]] = {}
    for job in bench.jobs:
        found.setdefault(job.plan, []).append(job)
    return found


def small_copies(bench: Bench) -> Counter[Copy]:
    small = [x for x in bench.spent if isinstance(x, Copy) and x.moved_bytes <= SMALL_BYTES]
    return Counter({copy: bench.spent[copy] for copy in small})


def joined_copies(bench: Bench) -> Iterator[Trial]:
    """A loop that does nothing but copy the rows of a tile becomes one copy."""
    if not bench.could_gain(sum(small_copies(bench).values())):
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
        ends = {positions[-1]: (positions[0], copy) for positions, copy in runs[job.plan]}
        dropped = {position for positions, _ in runs[job.plan] for position in positions}
        draft = Draft(job.plan)
        for position in range(len(job.plan.tape.instructions)):
            if position in ends:
                draft.keep(*ends[position])
                draft.replacements[position] = ends[position][0]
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
            side = joined([copy.gm for copy in copies], step_bytes)
            if (
                side
                and len(local_steps) == 1
                and min(step_bytes, *local_steps) >= first.moved_bytes
            ):
                yield [tape.work_positions[number] for number in numbers], replace(first, gm=side)


def whole_sectors(bench: Bench) -> Iterator[Trial]:
    """Memory moves whole sectors, so short or misaligned bursts make it move bytes in vain."""
    if not bench.has_room:
        return
    sector_bytes = bench.device.sector_bytes
    moved: Counter[Site] = Counter()
    touched: Counter[Site] = Counter()
    shapes: dict[Site, Counter[GmSide]] = {}
    for work, offset in zip(bench.slowest.plan.tape.works, bench.slowest.operands, strict=True):
        if work.gm and work.moved_bytes:
            shapes.setdefault(work.site, Counter())[work.gm] += work.gm.size_bytes
            moved[work.site] += work.gm.size_bytes
            touched[work.site] += _touched_bytes(work.gm, offset, sector_bytes)
    sides = {site: seen.most_common(1)[0][0] for site, seen in shapes.items()}
    wasteful = [site for site in sides if touched[site] > _WASTE_WORTH_TRYING * moved[site]]
    waste = Counter({site: touched[site] - moved[site] for site in wasteful})
    if not bench.could_gain(waste.total() / (touched.total() or 1)):
        return
    ((site, _),) = waste.most_common(1)
    side = sides[site]
    sectors = f"memory moves {touched[site] / moved[site]:.1f} times the bytes that it asks for"
    can_be_dense = not side.is_one_run and not side.reshapes
    trials: list[Trial] = []
    if side.length >= sector_bytes or not can_be_dense:
        opening = (
            f"This copy's bursts are misaligned, so {sectors}; with each burst at "
            f"{places(wasteful)} starting on a multiple of {sector_bytes} bytes (pad the rows, or "
            "cut the tiles elsewhere),"
        )
        trials += _aligned(bench, wasteful, Trial(Change.ALIGNED_BURSTS, site, opening, 0))
    # A burst that is no whole number of sectors wastes a part of one, wherever it starts.
    if can_be_dense and side.length % sector_bytes:
        scattered = [at for at in wasteful if not sides[at].is_one_run and not sides[at].reshapes]
        opening = (
            f"This copy has short bursts, of {side.length} bytes, so {sectors}; with contiguous "
            f"tiles of the same size at {places(scattered)} (whole rows, or another layout),"
        )
        cycles = bench.cycles(_dense(bench, scattered))
        trials.append(Trial(Change.LONGER_BURSTS, site, opening, cycles))
    yield from simplest(trials)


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
    copies = [work for work in bench.calls if work.site in sites and work.gm]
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
    for work in bench.calls:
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
