"""Makes new tapes from the syncs of an old one, with stretches of it left out or repeated."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Hashable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ascendsim.profile.changes.bench import Bench, Draft
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.cube.moves import Move
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import (
    Instruction,
    Operand,
    Sync,
    UnitFlags,
    VectorCall,
    Wait,
    Work,
)
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Place


class Call(NamedTuple):
    work: Work
    operand: Operand
    # The work just before it whose amount varies from tile to tile, such as reads of an index.
    lead_in: tuple["Call", ...] = ()


class Pause(NamedTuple):
    """A sync among calls. A wait is for the latest instruction on the pipe `source`."""

    sync: Sync
    source: Pipe | None


Content = Sequence[Call | Pause]  # What stands in the place of one piece of work.
_Steps = tuple[Work | Pause, ...]


def shape_of(work: Work) -> Hashable:
    """What stays the same from trip to trip, while buffers take turns."""
    size: Hashable = work.moved_bytes
    if work.gm:
        size = (work.gm.array, work.gm.number, work.gm.length, work.gm.pitch, work.gm.planes)
    elif isinstance(work, VectorCall):
        size = work.program
    elif isinstance(work, Mmad):
        size = (work.m, work.n, work.k)
    return work.site, work.pipe, size


def with_trips(start: int, marks: Sequence[int], trips: int) -> list[int]:
    """The positions from `start` to the last mark, as if the loop had that many trips.

    Each trip has a mark at the same place. One in the middle is repeated, since the first and the
    last often have syncs of their own.
    """
    if trips <= len(marks):
        return list(range(start, marks[trips - 1] + 1))
    middle = len(marks) // 2
    before = range(start, marks[middle] + 1)
    repeated = list(range(marks[middle - 1] + 1, marks[middle] + 1)) * (trips - len(marks))
    return [*before, *repeated, *range(marks[middle] + 1, marks[-1] + 1)]


def _family(instruction: Instruction) -> Hashable:
    reason = instruction.reason if isinstance(instruction, Sync) else None
    return instruction.pipe, isinstance(instruction, Work), isinstance(instruction, Wait), reason


class Frame:
    """Some positions of a tape, in a new order, with a place for calls where each work was.

    A wait is for the signal that lies as many of its kind back as the old one did. That keeps the
    number of buffers in a queue, or behind a flag. No wait is for those at `uncounted` positions.
    """

    def __init__(
        self, bench: Bench, plan: Plan, positions: list[int], uncounted: Container[int] = ()
    ) -> None:
        self._bench = bench
        self._plan = plan
        self._positions = positions
        instructions = plan.tape.instructions
        self.places = [at for at in positions if isinstance(instructions[at], Work)]
        self._plans: dict[tuple[_Steps, ...], Plan] = {}
        self._in_place_of = cache(self._moved_to)
        self._families = {instruction: _family(instruction) for instruction in set(instructions)}
        self._old = self._by_family(range(len(instructions)))
        self._new = self._by_family(positions, uncounted)

    def _by_family(
        self, positions: Sequence[int], uncounted: Container[int] = ()
    ) -> dict[Hashable, list[int]]:
        instructions = self._plan.tape.instructions
        found = defaultdict(list)
        for index, position in enumerate(positions):
            if position not in uncounted:
                found[self._families[instructions[position]]].append(index)
        return found

    def filled(self, contents: Sequence[Content]) -> Job:
        """`contents` has an entry for each of `places`."""
        instructions = self._plan.tape.instructions
        steps: list[_Steps] = []
        operands = []
        for position, content in zip(self.places, contents, strict=True):
            own: list[Work | Pause] = []
            for step in content:
                if isinstance(step, Pause):
                    own.append(step)
                    continue
                for call in step.lead_in:
                    own.append(call.work)
                    operands.append(call.operand)
                is_alone = len(content) == 1
                own.append(
                    self._in_place_of(instructions[position], step.work) if is_alone else step.work
                )
                operands.append(step.operand)
            steps.append(tuple(own))
        key = tuple(steps)
        if key not in self._plans:
            self._plans[key] = self._bench.planned(self._draft(steps).tape())
        return Job(self._plans[key], operands)

    def _moved_to(self, old: Work, work: Work) -> Work:
        """The work in the buffers that the old one used, where those matter to its time."""
        if shape_of(old) == shape_of(work) and not self._bench.has_given_cycles(work):
            return old
        if not isinstance(old, Move) or not isinstance(work, Move):
            return work
        moved = replace(work, pairs=old.pairs)
        if not work.gm:
            self._bench.give_cycles(moved, self._bench.cube_cycles(work))
        return moved

    def _draft(self, steps: list[_Steps]) -> Draft:
        tape = self._plan.tape
        draft = Draft(self._plan)
        remaining = iter(steps)
        latest: dict[Pipe | None, int] = {}
        made = []  # For each of our positions, the last on its pipe in the draft so far.
        for position in self._positions:
            old = tape.instructions[position]
            for step in next(remaining) if isinstance(old, Work) else (old,):
                instruction, source = step if isinstance(step, Pause) else (step, None)
                draft.add(instruction, latest.get(source, NO_CAUSE))
                latest[instruction.pipe] = len(draft.instructions) - 1
            made.append(latest.get(old.pipe, NO_CAUSE))

        for index, position in enumerate(self._positions):
            if self._plan.causes[position] != NO_CAUSE:
                for cause in self._counterpart(self._plan.causes[position], index):
                    draft.causes[made[index]] = made[cause]
            if position in tape.remote_causes:
                sets = [place.position for place in tape.remote_causes[position]]
                causes = [cause for at in sets for cause in self._counterpart(at, index)]
                draft.remote_causes[made[index]] = tuple(Place(OWN_BLOCK, made[x]) for x in causes)
        _aim_unit_flags(draft.instructions)
        return draft

    def _counterpart(self, cause: int, index: int) -> list[int]:
        """Among our positions, what stands for the cause of the wait at `index`, if anything."""
        family = self._families[self._plan.tape.instructions[cause]]
        old = self._old[family]
        new = self._new[family]
        lag = bisect_left(old, self._positions[index]) - bisect_left(old, cause)
        number = bisect_left(new, index) - lag
        return new[number : number + 1] if number >= 0 else []


def _aim_unit_flags(instructions: list[Instruction]) -> None:
    """A unit flag is a field of the work after its wait, or before its signal."""

    @cache
    def aimed(sync: Sync, flags: UnitFlags) -> Sync:
        return replace(sync, subject=flags)

    for position, sync in enumerate(instructions):
        if isinstance(sync, Sync) and isinstance(sync.subject, UnitFlags):
            work = instructions[position + 1 if isinstance(sync, Wait) else position - 1]
            if isinstance(work, Work) and work is not sync.subject.work:
                instructions[position] = aimed(sync, sync.subject._replace(work=work))
