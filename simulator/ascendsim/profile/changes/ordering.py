"""Puts into a changed tape the syncs that its data needs, so that no trial is of a race."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ascendsim.execute.calls import RunnableCall
from ascendsim.profile.changes.bench import Bench, Draft, listed
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.errors import KernelError
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import (
    Barrier,
    Extent,
    Reason,
    Rendezvous,
    ScalarAtomic,
    Wait,
    Work,
)
from ascendsim_isa.source import short_location
from ascendsim_isa.tape import NO_CAUSE

# Past this many accesses that nothing has waited for, the next is taken to collide unseen.
_MOST_COMPARED = 64
_MOST_NAMED = 6
_Clock = tuple[int, ...]  # For each pipe, the position up to which it is known to be done.


class Ordered(NamedTuple):
    jobs: list[Job]
    needs: str  # The syncs that were put in, in words; or nothing.


def can_reorder(bench: Bench) -> bool:
    """Not where a sync may serve another core or the scalar cache, which a tape does not show."""
    for plan in bench.recording.plans:
        if plan.tape.remote_causes or plan.tape.group.size > 1:
            return False
        if np.any(np.asarray(plan.causes) > np.arange(len(plan.causes))):
            return False
        for instruction in set(plan.tape.instructions):
            is_scalar_step = isinstance(instruction, Barrier) and instruction.pipe.is_scalar
            if is_scalar_step and not isinstance(instruction, Rendezvous):
                return False
            if isinstance(instruction, ScalarAtomic):
                return False
    return True


def local_extents(work: Work) -> Sequence[Extent]:
    """What it may touch: its whole operands, unless its exact bytes are sure."""
    if isinstance(work, RunnableCall):
        with suppress(KernelError):  # A launch without checks has not been refused for this.
            if not work.binding.observable:
                return [Extent(part.start, part.end, writes) for _, part, writes in work.touches]
    return work.extents


def gm_extents(plan: Plan, jobs: Sequence[Job]) -> dict[int, Extent]:
    """By position, a made-up extent that two accesses share if they overlap in any block."""
    tape = plan.tape
    sides = {number: work.gm for number, work in enumerate(tape.works) if work.gm}
    written = {side.array.region for side in sides.values() if side.writes}
    sides = {number: side for number, side in sides.items() if side.array.region in written}
    if not sides:
        return {}
    bases = np.array([side.array.address for side in sides.values()])
    reaches = np.array([side.reach_bytes for side in sides.values()])
    labels = None
    for operands in (job.operands for job in jobs if job.plan is plan):
        starts = bases + [operands[number] for number in sides]
        order = starts.argsort(kind="stable")
        reached = np.maximum.accumulate((starts + reaches)[order])
        own = np.empty(len(order), int)
        own[order] = np.cumsum(np.append(0, starts[order][1:] >= reached[:-1]))
        if labels is not None and not np.array_equal(own, labels):
            labels = np.array([side.array.region for side in sides.values()])
            break
        labels = own
    assert labels is not None
    sharers = np.bincount(labels)
    found = {}
    for (number, side), label in zip(sides.items(), labels.tolist(), strict=True):
        if sharers[label] > 1:  # No local address is negative.
            found[tape.work_positions[number]] = Extent(-label - 1, -label, side.writes)
    return found


def _last_collision(history: dict[Extent, int], mine: Sequence[Extent], known: int) -> int:
    for compared, (theirs, position) in enumerate(reversed(history.items())):
        if position <= known:
            break
        if compared == _MOST_COMPARED:
            return position
        for start, end, writes in mine:
            if (writes or theirs.writes) and start < theirs.end and theirs.start < end:
                return position
    return NO_CAUSE


class _Walk:
    """Follows one tape with a vector clock for each pipe."""

    def __init__(self, plan: Plan, in_gm: dict[int, Extent], needs: list[tuple[Work, Work]]):
        self.draft = Draft(plan)
        self._instructions = plan.tape.instructions
        self._pipes = plan.tape.group.pipes
        self._needs = needs
        self._clocks: list[_Clock] = [(NO_CAUSE,) * len(self._pipes)] * len(self._pipes)
        self._stamps: list[_Clock] = []  # By position, what its pipe knew.
        self._histories: defaultdict[Pipe, dict[Extent, int]] = defaultdict(dict)
        extents = {work: local_extents(work) for work in set(plan.tape.works)}
        for position, instruction in enumerate(self._instructions):
            if isinstance(instruction, Work):
                mine = extents[instruction]
                if position in in_gm:
                    mine = [*mine, in_gm[position]]
                self._order(instruction, position, mine)
            elif plan.causes[position] != NO_CAUSE:
                self._hear(instruction.pipe, plan.causes[position])
            self._stamps.append(self._clocks[instruction.pipe.index])
            if isinstance(instruction, Barrier):
                self._hear(instruction.pipe, position)
            self.draft.keep(position)

    def _hear(self, pipe: Pipe, cause: int) -> None:
        heard = list(self._stamps[cause])
        heard[self._instructions[cause].pipe.index] = cause
        # What the scalar pipe has waited for precedes all that it issues afterwards.
        for hearer in self._pipes if pipe.is_scalar else (pipe,):
            self._clocks[hearer.index] = tuple(map(max, self._clocks[hearer.index], heard))

    def _order(self, work: Work, position: int, mine: Sequence[Extent]) -> None:
        pipe = work.pipe
        causes = []
        for other, history in self._histories.items():
            if other is not pipe or work.overlaps:
                causes.append(_last_collision(history, mine, self._clocks[pipe.index][other.index]))
        for cause in sorted(causes, reverse=True):
            earlier = self._instructions[cause]
            if cause > self._clocks[pipe.index][earlier.pipe.index]:
                assert isinstance(earlier, Work)
                wait = Wait(pipe, "wait_flag", work.site, Reason.FLAG, None)
                self.draft.add(wait, self.draft.moved[cause])
                self._hear(pipe, cause)
                self._needs.append((earlier, work))
        history = self._histories[pipe]
        for extent in mine:
            history.pop(extent, None)  # The latest comes last.
            history[extent] = position


def ordered(bench: Bench, jobs: list[Job]) -> Ordered:
    needs: list[tuple[Work, Work]] = []

    def edit(job: Job) -> Draft:
        return _Walk(job.plan, gm_extents(job.plan, jobs), needs).draft

    safe = bench.rewritten(edit, jobs)
    return Ordered(safe, _in_words(list(dict.fromkeys(needs))))


def _sync_between(earlier: Work, later: Work) -> str:
    if earlier.pipe is later.pipe:
        return f"a barrier on {later.pipe.name}"
    return f"{earlier.pipe.name}_{later.pipe.name}"


def _in_words(needs: list[tuple[Work, Work]]) -> str:
    if not needs:
        return ""
    syncs = {
        f"{_sync_between(a, b)} from {short_location(a.site)} to {short_location(b.site)}": None
        for a, b in needs
    }
    names = listed(syncs)
    if len(syncs) > _MOST_NAMED:
        names = listed(_sync_between(*need) for need in needs)
    return f" and only the flags that each buffer needs ({names})"
