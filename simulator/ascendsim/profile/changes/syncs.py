"""Syncs that are stronger than the data needs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ascendsim.profile.changes.bench import Bench, Draft, Trial, places, simplest
from ascendsim.profile.changes.ordering import can_reorder, ordered
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Change
from ascendsim.timing.plan import Job
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.instructions import Instruction, Reason, Signal, Sync, UnitFlags, Wait, Work
from ascendsim_isa.machine import FIX, M
from ascendsim_isa.source import Site
from ascendsim_isa.tape import NO_CAUSE

_BARRIER_CALL = "pipe_barrier"
_FLAG_CALLS = ("set_flag", "wait_flag")


def weaker_syncs(bench: Bench) -> Iterator[Trial]:
    barriers: Counter[Site] = Counter()
    for instruction, share in bench.spent.items():
        if instruction.name == _BARRIER_CALL:
            barriers[instruction.site] += share
    trials = []
    if bench.could_gain(sum(barriers.values())) and can_reorder(bench):
        trials.append(_without(bench, barriers, set(barriers), "barrier"))
    flags, sites = _flags_awaited_at_once(bench)
    if bench.could_gain(sum(flags.values())) and can_reorder(bench):
        noun = "sync" if barriers else "flag"
        trials.append(_without(bench, barriers + flags, {*barriers, *sites}, noun))
    yield from simplest(trials)


def _flags_awaited_at_once(bench: Bench) -> tuple[Counter[Site], set[Site]]:
    """Such a flag waits for all the earlier work of its pipe, whichever buffer that was on.

    Returns the share of each line that waits, and those lines with the ones that set the flags.
    """
    setters: dict[Site, Site] = {}
    apart: set[Site] = set()
    for plan in bench.recording.plans:
        instructions = plan.tape.instructions
        for position, cause in enumerate(plan.causes):
            if cause != NO_CAUSE and instructions[position].name in _FLAG_CALLS:
                setters[instructions[position].site] = instructions[cause].site
                if cause != position - 1:
                    apart.update((instructions[position].site, instructions[cause].site))
    setters = {wait: at for wait, at in setters.items() if apart.isdisjoint((wait, at))}
    shares: Counter[Site] = Counter()
    for instruction, share in bench.spent.items():
        if instruction.site in setters:
            shares[instruction.site] += share
    return shares, {*setters, *setters.values()}


def _without(bench: Bench, shares: Counter[Site], sites: set[Site], noun: str) -> Trial:
    def edit(job: Job) -> Draft:
        draft = Draft(job.plan)
        for position, instruction in enumerate(job.plan.tape.instructions):
            is_sync = instruction.name == _BARRIER_CALL or instruction.name in _FLAG_CALLS
            if not (is_sync and instruction.site in sites):
                draft.keep(position)
        return draft

    jobs, needs = ordered(bench, bench.rewritten(edit))
    ((site, _),) = shares.most_common(1)
    which = "it" if len(shares) == 1 else f"the {noun}s at {places(shares)}"
    opening = f"This {noun} holds up more work than the data needs; without {which}"
    if needs:
        opening = f"{opening},{needs.replace(' and', ' and with', 1)}"
    return Trial(Change.WEAKER_SYNC, site, f"{opening},", bench.cycles(jobs))


def unit_flags(bench: Bench) -> Iterator[Trial]:
    """The cube and Fixpipe hand L0C over fractal by fractal, and not as a whole."""
    if not bench.result.cube_cores or not bench.could_gain(1 - bench.working_share(Role.CUBE)):
        return
    works = bench.recording.calls()
    drains = [work for work in works if isinstance(work, Fixpipe)]
    if not drains or not bench.could_gain(bench.working_share(Role.DRAIN)):
        return
    if any(isinstance(x, Sync) and x.reason is Reason.UNIT_FLAG for x in bench.spent):
        return
    if not all(_drains_each_sum_at_once(plan.tape.works) for plan in bench.recording.plans):
        return
    opening = (
        "The cube and Fixpipe wait for each other's whole tile; with unit flags in place of the "
        "syncs between them (unit_flag 2 on each Mmad, and 3 on the last of a sum and on fixpipe),"
    )
    # Fixpipe can follow close behind the cube only if both take the fractals in one order.
    row_major = drains[0].row_major
    mmads = [work for work in works if isinstance(work, Mmad) and work.row_major != row_major]
    if mmads:
        opening += f" and set_mm_layout_transform({row_major}) first,"
    in_order = bench.substituted({mmad: replace(mmad, row_major=row_major) for mmad in mmads})
    cycles = bench.cycles(bench.rewritten(_with_unit_flags, in_order))
    yield Trial(Change.UNIT_FLAGS, drains[0].site, opening, cycles)


def _drains_each_sum_at_once(works: list[Work]) -> bool:
    """Unit flags hang unless one Fixpipe reads all that the Mmads before it wrote."""
    in_l0c = [work for work in works if isinstance(work, Mmad | Fixpipe)]
    for earlier, later in dict.fromkeys(pairwise(in_l0c)):
        if isinstance(earlier, Mmad) and isinstance(later, Mmad):
            if earlier.address != later.address:
                return False
        elif isinstance(later, Fixpipe):
            if not isinstance(earlier, Mmad) or later.columns < earlier.n:
                return False
            if not any(x.start == earlier.address for x in later.extents):
                return False
            if later.moved_bytes < earlier.m * earlier.n * later.target_dtype.sizeof():
                return False
    return True


def _with_unit_flags(job: Job) -> Draft:
    """The Mmads start as soon as their own wait allows, so a flag's wait can stay where it is."""
    instructions = job.plan.tape.instructions
    last_work: dict[object, Work] = {}
    works_before: dict[int, Work | None] = {}  # By signal.
    waiting: dict[object, list[int]] = {M: [], FIX: []}
    changed: dict[int, Instruction] = {}
    for position, instruction in enumerate(instructions):
        unit = instruction.pipe.unit
        if unit not in waiting:
            continue
        if isinstance(instruction, Signal):
            works_before[position] = last_work.get(unit)
        elif isinstance(instruction, Wait):
            waiting[unit].append(position)
        elif isinstance(instruction, Work):
            last_work[unit] = instruction
            for at in waiting[unit]:
                cause = job.plan.causes[at]
                if cause in works_before and instructions[cause].pipe.unit is not unit:
                    changed[cause] = _as_unit_flag(instructions[cause], works_before[cause])
                    changed[at] = _as_unit_flag(instructions[at], instruction)
            waiting[unit].clear()
    draft = Draft(job.plan)
    for position in range(len(instructions)):
        draft.keep(position, changed.get(position))
    return draft


def _as_unit_flag(sync: Instruction, work: Work | None) -> Sync:
    assert isinstance(sync, Sync)
    return replace(sync, reason=Reason.UNIT_FLAG, subject=UnitFlags(0, True, work))
