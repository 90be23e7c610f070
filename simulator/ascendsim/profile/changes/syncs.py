"""Syncs that are stronger than the data needs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ascendsim.profile.changes.bench import Bench, Draft, Trial, places, simplest
from ascendsim.profile.changes.ordering import can_reorder, ordered
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Change
from ascendsim.timing.plan import Job
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.instructions import (
    Flag,
    Instruction,
    Reason,
    Signal,
    Sync,
    UnitFlags,
    Wait,
    Work,
)
from ascendsim_isa.machine import FIX, M
from ascendsim_isa.source import Site
from ascendsim_isa.tape import NO_CAUSE

BARRIER_CALL = "pipe_barrier"
FLAG_CALLS = ("set_flag", "wait_flag")


class _Suspect(NamedTuple):
    """A sync that may be too strong. One line of a wrapper can set flags of several events."""

    site: Site
    event: str


def _as_suspect(instruction: Instruction) -> _Suspect | None:
    if instruction.name == BARRIER_CALL:
        return _Suspect(instruction.site, "")
    if isinstance(instruction, Sync) and instruction.name in FLAG_CALLS:
        flag = instruction.subject
        assert isinstance(flag, Flag)
        return _Suspect(instruction.site, f"{flag.source.name}_{flag.target.name}")
    return None


def written_by_the_user(bench: Bench, site: Site) -> bool:
    """A line that also issues work calls a library, unless it calls a marked helper."""
    return site not in bench.work_sites or bench.source.calls_own_code(site)


def weaker_syncs(bench: Bench) -> Iterator[Trial]:
    shares: Counter[_Suspect] = Counter()
    for instruction, share in bench.spent.items():
        suspect = _as_suspect(instruction)
        if suspect and written_by_the_user(bench, suspect.site):
            shares[suspect] += share
    if not bench.could_gain(sum(shares.values())) or not can_reorder(bench):
        return
    barriers = Counter({x: share for x, share in shares.items() if not x.event})
    trials = []
    if bench.could_gain(sum(barriers.values())):
        trials.append(_without(bench, barriers, set(barriers), "barrier"))
    setters = {wait: at for wait, at in _flags_awaited_at_once(bench).items() if wait in shares}
    flags = Counter({wait: shares[wait] for wait in setters})
    if bench.could_gain(sum(flags.values())):
        dropped = {*barriers, *setters, *setters.values()}
        trials.append(_without(bench, barriers + flags, dropped, "sync" if barriers else "flag"))
    yield from simplest(trials)


def _flags_awaited_at_once(bench: Bench) -> dict[_Suspect, _Suspect]:
    """Such a flag waits for all the earlier work of its pipe, whichever buffer that was on.

    Returns the set for each wait.
    """
    suspects = {instruction: _as_suspect(instruction) for instruction in bench.instructions}
    setters: dict[_Suspect, _Suspect] = {}
    apart: set[_Suspect] = set()
    for plan in bench.recording.plans:
        instructions = plan.tape.instructions
        for position, cause in enumerate(plan.causes):
            wait = suspects[instructions[position]] if cause != NO_CAUSE else None
            signal = suspects[instructions[cause]] if wait and wait.event else None
            if wait and signal:
                setters[wait] = signal
                if cause != position - 1:
                    apart.update((wait, signal))
    return {wait: signal for wait, signal in setters.items() if apart.isdisjoint((wait, signal))}


def _without(bench: Bench, shares: Counter[_Suspect], dropped: set[_Suspect], noun: str) -> Trial:
    gone = {x for x in bench.instructions if _as_suspect(x) in dropped}
    jobs, needs = ordered(bench, bench.without(gone))
    lines = [bench.source.line_that_says(x.event, x.site) for x, _ in shares.most_common()]
    which = "it" if len(set(lines)) == 1 else f"the {noun}s at {places(sorted(lines))}"
    opening = f"This {noun} holds up more work than the data needs; without {which}"
    if needs:
        opening = f"{opening},{needs.replace(' and', ' and with', 1)}"
    return Trial(Change.WEAKER_SYNC, lines[0], f"{opening},", bench.cycles(jobs))


def unit_flags(bench: Bench) -> Iterator[Trial]:
    """The cube and Fixpipe hand L0C over fractal by fractal, and not as a whole."""
    if not bench.result.cube_cores or not bench.could_gain(1 - bench.working_share(Role.CUBE)):
        return
    works = bench.calls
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
        opening += f" and set_mm_{'row' if row_major else 'column'}_major() first,"
    in_order = bench.substituted({mmad: replace(mmad, row_major=row_major) for mmad in mmads})
    cycles = bench.cycles(bench.rewritten(_with_unit_flags, in_order))
    site = drains[0].site
    multiplies_too = any(isinstance(work, Mmad) and work.site is site for work in works)
    is_in_a_library = multiplies_too and not bench.source.calls_own_code(site)
    yield Trial(Change.UNIT_FLAGS, site, opening, cycles, is_limit=is_in_a_library)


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
