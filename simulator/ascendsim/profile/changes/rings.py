"""More buffers in UB where no queue holds them: flags, mutexes or inserted syncs guard them.

The buffers that one copy of a loop uses in turn are a *ring*. With a larger ring, each trip's
bytes move to a made-up place, and the syncs are worked out anew for those places.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ascendsim.profile.changes.bench import WORTH_SAYING, Bench, Trial, listed, places
from ascendsim.profile.changes.buffers import fewest_additions, overlap_in_ub
from ascendsim.profile.changes.loops import Loop
from ascendsim.profile.changes.ordering import (
    INSERTED,
    Extents,
    can_reorder,
    extents_by_position,
    ordered,
)
from ascendsim.profile.changes.queues import origin_of
from ascendsim.profile.changes.syncs import BARRIER_CALL, FLAG_CALLS, written_by_the_user
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Plan
from ascendsim_isa.instructions import Extent, Instruction, Reason, Sync
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.source import Site
from ascendsim_isa.transfers import Copy

_FAR_BYTES = 1 << 32  # From one made-up buffer to the next.
_NEXT_CORE_BYTES = 1 << 52
_MOST_BUFFERS = 64


class _Stretch(NamedTuple):
    """What the copies of one trip touch of a buffer."""

    start: int
    end: int
    copy: Copy  # The first of them.


class _Ring(NamedTuple):
    """The vector cores of a block each have their own, which grow together."""

    number: int  # Its place among the stretches of a trip.
    copy: Copy
    buffers: int
    size_bytes: int


def _stretches(loop: Loop, tile: list[int]) -> list[_Stretch]:
    found: list[_Stretch] = []
    for copy in map(loop.plan.tape.works.__getitem__, tile):
        if not isinstance(copy, Copy) or copy.buffer.slot is not None:
            continue
        ((start, end, _),) = copy.extents
        for index, (low, high, first) in enumerate(found):
            if (start < high and low < end) or (start == high and first.buffer is copy.buffer):
                found[index] = _Stretch(min(low, start), max(high, end), first)
                break
        else:
            found.append(_Stretch(start, end, copy))
    return found


def _rings(bench: Bench, loop: Loop) -> list[_Ring]:
    """Not the buffers that the cube core fills, since flags between the cores guard those."""
    fixed = Intervals()
    for work in bench.calls:
        for start, end, _ in () if bench.is_on_a_vector_core(work) else work.extents:
            fixed.add(start, end)
    trips = [_stretches(loop, tile) for tile in loop.layout.tiles]
    rings = []
    for number, turns in enumerate(zip(*trips, strict=False)):
        count = len({turn.start for turn in turns})
        stays = any(part.meets(x.start, x.end) for x in turns for part in (fixed, loop.carried))
        if count < len(turns) and not stays:
            size_bytes = max(turn.end - turn.start for turn in turns)
            rings.append(_Ring(number, turns[0].copy, count, size_bytes))
    return rings


def _outline(rings: list[_Ring]) -> list[tuple[int, Site, int]]:
    return [(ring.number, ring.copy.site, ring.buffers) for ring in rings]


def _moved_extents(loops: list[Loop], counts: dict[int, int]) -> Extents:
    """`counts` has the buffers of each ring that grows, by its number. Each core has a loop."""
    extents = extents_by_position(loops[0].plan)
    for core, loop in enumerate(loops):
        _move(extents, loop, counts, core * _NEXT_CORE_BYTES)
    return extents


def _move(extents: Extents, loop: Loop, counts: dict[int, int], base_address: int) -> None:
    for trip, tile in enumerate(loop.layout.tiles):
        shifts = {}
        for number, stretch in enumerate(_stretches(loop, tile)):
            if number in counts:
                place = 1 + number * _MOST_BUFFERS + trip % counts[number]
                shifts[stretch] = base_address + place * _FAR_BYTES - stretch.start
        for position in map(loop.plan.tape.work_positions.__getitem__, loop.all_work_of(tile)):
            moved = []
            for start, end, writes in extents[position]:
                own = [by for x, by in shifts.items() if start < x.end and x.start < end]
                moved += [Extent(start + by, end + by, writes) for by in own or [0]]
            extents[position] = moved


def _guards(bench: Bench, with_barriers: bool) -> set[Instruction]:
    """The syncs with which the kernel may keep a vector core's pipes off each other's bytes."""
    calls = (*FLAG_CALLS, BARRIER_CALL) if with_barriers else FLAG_CALLS
    guards = set()
    for instruction in bench.instructions:
        reason = instruction.reason if isinstance(instruction, Sync) else None
        is_inserted = instruction.name == INSERTED and reason is Reason.AUTO_SYNC
        is_written = instruction.name in calls or reason is Reason.MUTEX
        if is_inserted or (is_written and written_by_the_user(bench, instruction.site)):
            guards.add(instruction)
    return {guard for guard in guards if bench.is_on_a_vector_core(guard)}


def larger_rings(bench: Bench) -> Iterator[Trial]:
    if not any(instruction.name == BARRIER_CALL for instruction in bench.spent):
        yield from _trials(bench, with_barriers=False)


def larger_rings_without_barriers(bench: Bench) -> Iterator[Trial]:
    """With one buffer under barriers, neither change gains much without the other."""
    if any(instruction.name == BARRIER_CALL for instruction in bench.spent):
        yield from _trials(bench, with_barriers=True)


def _trials(bench: Bench, with_barriers: bool) -> Iterator[Trial]:
    guards = _guards(bench, with_barriers)
    if not bench.could_gain(sum(bench.spent[guard] for guard in guards)) or not bench.has_room:
        return
    if not guards or not can_reorder(bench):
        return
    seats = sorted({guard.pipe.seat for guard in guards})

    @cache
    def loops_of(plan: Plan) -> list[Loop]:
        return [Loop(bench, plan, seat) for seat in seats]

    unguarded = bench.without(guards)
    longest = max(unguarded, key=lambda job: len(job.operands))
    rings, *others = (_rings(bench, loop) for loop in loops_of(longest.plan))
    if any(_outline(theirs) != _outline(rings) for theirs in others):
        return  # The vector cores run different code.

    def words_of(chosen: list[_Ring], added: int) -> str:
        names = [origin_of(bench, ring.copy.buffer).name for ring in chosen]
        if len(set(names)) < len(names):
            names = [f"{ring.copy.gm.array.name} at {places([ring.copy.site])}" for ring in chosen]
        pairs = zip(chosen, names, strict=True)
        return listed(f"{ring.buffers + added} buffers for {name}" for ring, name in pairs)

    def trial_of(chosen: list[_Ring], added: int) -> Trial:
        counts = {ring.number: ring.buffers + added for ring in chosen}
        jobs, needs = ordered(bench, unguarded, lambda plan: _moved_extents(loops_of(plan), counts))
        opening = f"{overlap_in_ub(bench)}; with {words_of(chosen, added)}"
        missing_bytes = added * sum(ring.size_bytes for ring in chosen) - bench.free_bytes(UB)
        if missing_bytes > 0:
            opening += f" (for which UB is {missing_bytes} bytes short)"
        opening += ", used in turn,"
        if with_barriers:
            opening += f" no barriers{needs},"
        elif needs:
            opening += " each with flags or a mutex of its own,"
        line = origin_of(bench, chosen[0].copy.buffer).line
        return Trial(Change.MORE_BUFFERS, line, opening, bench.cycles(jobs), missing_bytes > 0)

    if rings:
        trials = list(fewest_additions(bench, rings, trial_of, words_of))
        if with_barriers or not trials:
            yield from trials
            return
        # What the new syncs gain by themselves is other advice.
        with_the_same = trial_of(rings, 0).cycles
        yield from (trial for trial in trials if trial.cycles < WORTH_SAYING * with_the_same)
