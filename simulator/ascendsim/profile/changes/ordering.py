"""Puts into a changed tape the syncs that its data needs, so that no trial is of a race."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from ascendsim.execute.calls import RunnableCall
from ascendsim.execute.vector.binding import Binding
from ascendsim.profile.changes.bench import Bench, Draft, listed
from ascendsim.profile.changes.source import line_of
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import (
    Barrier,
    Extent,
    GmSide,
    Reason,
    Rendezvous,
    ScalarAtomic,
    Wait,
    Work,
)
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Place

# Past this many accesses that nothing has waited for, the next is taken to collide unseen.
_MOST_COMPARED = 64
_MOST_NAMED = 6
INSERTED = "insert_sync"  # The name of the syncs which that option puts in.
_APART = 1 << 40  # More than any address in GM.
_Clock = tuple[int, ...]  # For each pipe, the position up to which it is known to be done.
Extents = dict[int, Sequence[Extent]]  # By the position of each piece of work.


class Ordered(NamedTuple):
    jobs: list[Job]
    needs: str  # The syncs that were put in, in words; or nothing.


def can_reorder(bench: Bench) -> bool:
    """Not where a sync may serve another block or the scalar cache, which a tape does not show."""
    for instruction in bench.instructions:
        is_scalar_step = isinstance(instruction, Barrier) and instruction.pipe.is_scalar
        is_known = isinstance(instruction, Rendezvous) or instruction.name == INSERTED
        if is_scalar_step and not is_known:
            return False
        if isinstance(instruction, ScalarAtomic):
            return False
    return bool(bench.interleaved)


def exact_binding(work: Work) -> Binding | None:
    """That of a vector function, if it says which bytes the call may touch."""
    if isinstance(work, RunnableCall):
        with suppress(KernelError):  # A launch without checks has not been refused for this.
            return None if work.binding.observable else work.binding
    return None


def local_extents(work: Work) -> Sequence[Extent]:
    """What it may touch: its whole operands, unless its exact bytes are sure."""
    if not isinstance(work, RunnableCall):
        return work.extents
    binding = exact_binding(work)
    if binding:
        touches = [*binding.touches, *binding.possible_stores]
        return [Extent(part.start, part.end, writes) for _, part, writes in touches]
    spans = work.spans
    reads = [Extent(spans[2 * x], spans[2 * x + 1], writes=False) for x in work.program.reads]
    return [*reads, *(extent for extent in work.extents if extent.writes)]


def gm_extents(plan: Plan, jobs: Sequence[Job]) -> dict[int, Extent]:
    """By position, a made-up extent that two accesses share if they overlap in any block."""
    tape = plan.tape
    sides = {number: work.gm for number, work in enumerate(tape.works) if work.gm}
    written = {side.array.region for side in sides.values() if side.writes}
    sides = {number: side for number, side in sides.items() if side.array.region in written}
    if not sides:
        return {}
    regions = np.array([side.array.region for side in sides.values()])
    bases = np.array([side.array.address for side in sides.values()])
    reaches = np.array([side.reach_bytes for side in sides.values()])
    pitches, widths = _rows_of(sides.values())
    labels = None
    for operands in (job.operands for job in jobs if job.plan is plan):
        offsets = np.array([operands[number] for number in sides])
        # Tiles that lie side by side reach over the same rows, and share no byte.
        columns = offsets % pitches
        wraps = np.isin(regions, regions[columns + widths > pitches])
        strips = _clusters(np.where(wraps, 0, columns) + regions * _APART, widths)
        own = _clusters(bases + offsets + strips * _APART, reaches)
        if labels is not None and not np.array_equal(own, labels):
            labels = regions
            break
        labels = own
    assert labels is not None
    sharers = np.bincount(labels)
    found = {}
    for (number, side), label in zip(sides.items(), labels.tolist(), strict=True):
        if sharers[label] > 1:  # No local address is negative.
            found[tape.work_positions[number]] = Extent(-label - 1, -label, side.writes)
    return found


def _rows_of(sides: Collection[GmSide]) -> tuple[Array, Array]:
    """For each, the bytes of a row of its array and of its part of that; or else 1 and 1."""
    grids = defaultdict(set)
    for side in set(sides):
        if side.number > 1 or len(side.planes) > 1:
            grids[side.array.region].add(side.pitch if len(side.planes) == 1 else 0)
    arrays = Counter(array.region for array in {side.array for side in sides})
    pitches = {x: max(found) for x, found in grids.items() if len(found) == arrays[x] == 1}
    rows = [(pitches.get(side.array.region), side.length) for side in sides]
    table = np.array([(pitch, length) if pitch else (1, 1) for pitch, length in rows])
    return table[:, 0], table[:, 1]


def _clusters(starts: Array, lengths: Array) -> Array:
    """A label for each stretch, the same for those that a chain of overlaps connects."""
    order = starts.argsort(kind="stable")
    reached = np.maximum.accumulate((starts + lengths)[order])
    labels = np.empty(len(order), int)
    labels[order] = np.cumsum(np.append(0, starts[order][1:] >= reached[:-1]))
    return labels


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

    def __init__(self, plan: Plan, extents: Extents, needs: list[tuple[Work, Work]]) -> None:
        self.draft = Draft(plan)
        self._instructions = plan.tape.instructions
        self._seats = plan.tape.group.seats
        pipes = len(plan.tape.group.pipes)
        self._needs = needs
        self._new_wait = cache(Wait)
        self._clocks: list[_Clock] = [(NO_CAUSE,) * pipes] * pipes
        self._stamps: list[_Clock] = []  # By position, what its pipe knew.
        self._histories: defaultdict[Pipe, dict[Extent, int]] = defaultdict(dict)
        for position, instruction in enumerate(self._instructions):
            if isinstance(instruction, Work):
                self._order(instruction, position, extents[position])
            elif plan.causes[position] != NO_CAUSE:
                self._hear(instruction.pipe, plan.causes[position])
            for place in plan.tape.remote_causes.get(position, ()):
                self._hear(instruction.pipe, place.position)
            self._stamps.append(self._clocks[instruction.pipe.index])
            if isinstance(instruction, Barrier):
                self._hear(instruction.pipe, position)
            self.draft.keep(position)

    def _hear(self, pipe: Pipe, cause: int) -> None:
        heard = list(self._stamps[cause])
        heard[self._instructions[cause].pipe.index] = cause
        # What the scalar pipe has waited for precedes all that it issues afterwards.
        hearers = self._seats[pipe.seat].pipes.values() if pipe.is_scalar else (pipe,)
        for hearer in hearers:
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
                self._wait_for(earlier, self.draft.moved[cause], work)
                self._hear(pipe, cause)
                self._needs.append((earlier, work))
        history = self._histories[pipe]
        for extent in mine:
            history.pop(extent, None)  # The latest comes last.
            history[extent] = position

    def _wait_for(self, earlier: Work, position: int, work: Work) -> None:
        draft = self.draft
        if earlier.pipe.seat == work.pipe.seat:
            draft.add(
                self._new_wait(work.pipe, "wait_flag", work.site, Reason.FLAG, None), position
            )
            return
        draft.remote_causes[len(draft.instructions)] = (Place(OWN_BLOCK, position),)
        reason = Reason.CROSS_CORE_FLAG
        draft.add(self._new_wait(work.pipe, "cross_core_wait_flag", work.site, reason, None))


def extents_by_position(plan: Plan) -> Extents:
    tape = plan.tape
    extents_of = cache(local_extents)
    return dict(zip(tape.work_positions, map(extents_of, tape.works), strict=True))


def ordered(
    bench: Bench, jobs: list[Job], in_core: Callable[[Plan], Extents] = extents_by_position
) -> Ordered:
    """The jobs are interleaved ones. `in_core` gives their extents, if a change has moved those."""
    needs: list[tuple[Work, Work]] = []

    def edit(job: Job) -> Draft:
        extents = in_core(job.plan)
        for position, extent in gm_extents(job.plan, jobs).items():
            extents[position] = [*extents[position], extent]
        return _Walk(job.plan, extents, needs).draft

    safe = bench.rewritten(edit, jobs)
    if any(instruction.name == INSERTED for instruction in bench.instructions):
        return Ordered(safe, "")  # The kernel will get them unasked.
    return Ordered(safe, _in_words(list(dict.fromkeys(needs))))


def _sync_between(earlier: Work, later: Work) -> str:
    if earlier.pipe is later.pipe:
        return f"a barrier on {later.pipe.name}"
    if earlier.pipe.seat != later.pipe.seat:
        return "a cross-core flag"
    return f"{earlier.pipe.name}_{later.pipe.name}"


def _in_words(needs: list[tuple[Work, Work]]) -> str:
    if not needs:
        return ""
    lines = {work: line_of(work.site) for need in needs for work in need}
    names_of = {work: line.location for work, line in lines.items()}
    if len({line.path for line in lines.values()}) == 1:
        names_of = {work: f"line {line.number}" for work, line in lines.items()}
    syncs: dict[str, None] = {}
    for earlier, later in needs:
        ends = f"{names_of[earlier]} to {names_of[later]}"
        if lines[earlier] == lines[later]:
            ends = f"the {earlier.name} to the next {later.name} at {names_of[later]}"
        syncs[f"{_sync_between(earlier, later)} from {ends}"] = None
    names = listed(syncs)
    if len(syncs) > _MOST_NAMED:
        names = listed(_sync_between(*need) for need in needs)
    return f" and only the flags that each buffer needs ({names})"
