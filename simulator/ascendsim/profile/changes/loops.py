"""Finds the outermost loop of a tape, and makes tapes with fewer trips of it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ascendsim.profile.changes.bench import Draft
from ascendsim.timing.plan import Plan
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.instructions import Instruction, Sync, UnitFlags, VectorCall, Wait, Work


class Loop(NamedTuple):
    """Counted in work: `trips` times `period` pieces, from number `first` on."""

    first: int
    period: int
    trips: int

    def numbers(self, trip: int) -> range:
        start = self.first + trip * self.period
        return range(start, start + self.period)

    @property
    def end(self) -> int:
        return self.first + self.trips * self.period


def shape_of(work: Work) -> Hashable:
    """What stays the same from trip to trip, while buffers take turns."""
    size: Hashable = work.moved_bytes
    if work.gm:
        size = (work.gm.array, work.gm.number, work.gm.length, work.gm.pitch)
    elif isinstance(work, VectorCall):
        size = work.program
    elif isinstance(work, Mmad):
        size = (work.m, work.n, work.k)
    return work.site, work.pipe, size


def loop_of(works: Sequence[Work]) -> Loop:
    """The loop around the stores, or else the loads. Without one, all the work is one trip."""
    labels: dict[Hashable, int] = {}
    label_of = {work: labels.setdefault(shape_of(work), len(labels)) for work in set(works)}
    shapes = np.fromiter(map(label_of.__getitem__, works), np.intp)
    copies = [work for work in dict.fromkeys(works) if work.gm]
    stores = [work for work in copies if work.gm and work.gm.writes]
    has_mmads = any(isinstance(work, Mmad) for work in label_of)
    for anchors in (stores,) if has_mmads else (stores, copies):
        found = [_around(shapes, label) for label in dict.fromkeys(label_of[x] for x in anchors)]
        loops = [loop for loop in found if loop is not None]
        if loops:
            return max(loops, key=lambda loop: (loop.trips * loop.period, loop.trips))
    return Loop(0, len(works), 1)


def _around(shapes: np.typing.NDArray[np.intp], label: int) -> Loop | None:
    anchors = np.flatnonzero(shapes == label)
    if len(anchors) < 2:
        return None
    period = int(np.diff(anchors).max())
    anchor = anchors[np.diff(anchors).argmax()]
    breaks = np.flatnonzero(shapes[:-period] != shapes[period:])
    first = int(breaks[breaks < anchor].max(initial=-1)) + 1
    end = int(breaks[breaks > anchor].min(initial=len(shapes) - period)) + period
    trips = (end - first) // period
    return Loop(first, period, trips) if trips > 1 else None


def _link(instruction: Instruction) -> Hashable:
    return instruction.channel if isinstance(instruction, Sync) else instruction.site


def shortened(
    plan: Plan, loop: Loop, trips: int, stand_ins: Callable[[Work, int], Sequence[Work]]
) -> Draft:
    """The first `trips`, in which `stand_ins(work, trip)` take the place of each piece of work."""
    tape = plan.tape
    last_kept = tape.work_positions[loop.first + trips * loop.period - 1]
    dropped = range(last_kept + 1, tape.work_positions[loop.end - 1] + 1)
    trip_at = {}
    for number in range(loop.first, loop.first + trips * loop.period):
        trip_at[tape.work_positions[number]] = (number - loop.first) // loop.period
    draft = Draft(plan)
    latest: dict[tuple[Hashable, object], int] = {}
    for position, instruction in enumerate(tape.instructions):
        if position in dropped:
            # What follows the loop waits for the same thing of the last trip that is kept.
            if (_link(instruction), instruction.kind) in latest:
                draft.replacements[position] = latest[_link(instruction), instruction.kind]
            continue
        latest[_link(instruction), instruction.kind] = position
        if position in trip_at:
            assert isinstance(instruction, Work)
            for work in stand_ins(instruction, trip_at[position]):
                draft.keep(position, work)
        else:
            draft.keep(position)
    _aim_unit_flags(draft)
    return draft


def _aim_unit_flags(draft: Draft) -> None:
    """A unit flag is a field of the work after its wait, or before its signal."""
    instructions = draft.instructions
    for position, sync in enumerate(instructions):
        if isinstance(sync, Sync) and isinstance(sync.subject, UnitFlags):
            work = instructions[position + 1 if isinstance(sync, Wait) else position - 1]
            if isinstance(work, Work) and work is not sync.subject.work:
                instructions[position] = _aimed(sync, sync.subject._replace(work=work))


@lru_cache(maxsize=64)
def _aimed(sync: Sync, flags: UnitFlags) -> Sync:
    return replace(sync, subject=flags)
