"""Finds the outermost loop of a tape, and makes blocks in which it goes through other tiles.

A *tile* is the work of one trip. Tiles may differ in size, as ragged ones do. Their work may also
interleave, as where a trip loads for the next: the k-th load still belongs with the k-th store.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from ascendsim.profile.changes.bench import Bench
from ascendsim.profile.changes.frames import Call, Content, Frame, with_trips
from ascendsim.profile.changes.ordering import gm_extents
from ascendsim.profile.changes.trips import NewTile, Tile, Trips, task_of, unchanged
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.instructions import ScalarAccess, VectorCall, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.source import Site


class _Repeats(NamedTuple):
    """`trips` times the same `period` tasks, from number `first` on."""

    first: int
    period: int
    trips: int


def _repeats_of(works: Sequence[Work]) -> _Repeats:
    """Those around the stores, or else the loads. Without any, all the work is one trip."""
    labels: dict[Hashable, int] = {}
    label_of = {x: labels.setdefault(task_of(x), len(labels)) for x in dict.fromkeys(works)}
    tasks = np.fromiter(map(label_of.__getitem__, works), np.intp)
    copies = [work for work in label_of if work.gm]
    stores = [work for work in copies if work.gm and work.gm.writes]
    has_mmads = any(isinstance(work, Mmad) for work in label_of)
    for anchors in (stores,) if has_mmads else (stores, copies):
        found = []
        for label in dict.fromkeys(label_of[work] for work in anchors):
            found += _repeats_around(tasks, label)
        if found:
            return max(found, key=lambda x: (x.trips * x.period, x.trips))
    return _Repeats(0, len(works), 1)


def _repeats_around(tasks: np.typing.NDArray[np.intp], label: int) -> list[_Repeats]:
    """A trip may have this task once, or in a burst, after which comes the longest gap."""
    anchors = np.flatnonzero(tasks == label)
    if len(anchors) < 2:
        return []
    gaps = np.diff(anchors)
    before_gaps = anchors[:-1][gaps == gaps.max()]
    anchor = before_gaps[0]
    burst = anchor - anchors[0]
    found = []
    for period in {int(gaps.max()), int(gaps.max() + burst)}:
        breaks = np.flatnonzero(tasks[:-period] != tasks[period:])
        first = int(breaks[breaks < anchor].max(initial=-1)) + 1
        end = int(breaks[breaks > anchor].min(initial=len(tasks) - period)) + period
        found.append(_Repeats(first, period, (end - first) // period))
    return [repeats for repeats in found if repeats.trips > 1]


class Layout(NamedTuple):
    """Where the tiles lie among the work of a tape."""

    slots: int
    tiles: list[list[int]]  # For each, the number of the work in each slot.
    lead_in: dict[int, list[int]]  # For such a number, those of its call's lead-in.
    others: list[int]
    short: dict[int, int]  # By slot, the work of a last tile whose inner loops are shorter.

    def tiles_of(self, job: Job) -> list[Tile]:
        works = job.plan.tape.works
        calls = list(map(Call, works, job.operands))
        for number, before in self.lead_in.items():
            calls[number] = calls[number]._replace(lead_in=tuple(calls[x] for x in before))
        return [[calls[number] for number in tile] for tile in self.tiles]

    def new_tiles_of(self, job: Job) -> list[NewTile]:
        """As they are, with the short one."""
        return [*map(unchanged, self.tiles_of(job)), *self.short_tile_of(job)]

    def short_tile_of(self, job: Job) -> list[NewTile]:
        """One, or none."""
        if not self.short:
            return []
        works = job.plan.tape.works
        tile: list[Content] = [()] * self.slots
        for slot, number in self.short.items():
            before = tuple(Call(works[x], job.operands[x]) for x in self.lead_in.get(number, ()))
            tile[slot] = (Call(works[number], job.operands[number], before),)
        return [tile]


class Loop(Trips):
    """That of the whole block, or of the core in one `seat`."""

    def __init__(self, bench: Bench, plan: Plan, seat: int | None = None) -> None:
        self._bench = bench
        self._seat = seat
        self._task_of = cache(task_of)
        self._frame = cache(self._frame_for)
        tape = plan.tape
        lead_ins = self._lead_ins(plan)
        numbers = [number for number in self._own_numbers(plan) if number not in lead_ins]
        works = [tape.works[number] for number in numbers]
        first, period, trips = _repeats_of(works)
        ends = numbers[first + period - 1 :: period][:trips] if period else []
        self._marks = [tape.work_positions[number] for number in ends]

        tasks = list(map(self._task_of, works))
        self._per_trip = Counter(tasks[first : first + period])
        totals = Counter(tasks)
        before = Counter(tasks[:first])
        self.trips = min((totals[x] // count for x, count in self._per_trip.items()), default=0)
        # How often a task of the loop is done before it, for no tile.
        self._leading = {
            task: min(before[task], totals[task] - self.trips * count)
            for task, count in self._per_trip.items()
        }
        self._slots: dict[tuple[Hashable, int], int] = {}
        self.layout = self.layout_of(plan, self.trips)
        positions = [tape.work_positions[number] for number in self.layout.others]
        if any(self._marks[0] < position < self._marks[-1] for position in positions):
            self.trips = 0  # Some trips do more than others, so none stands for them all.
            self.layout = Layout(0, [], {}, list(range(len(tape.works))), {})
        super().__init__(plan, self.layout.tiles)

    def tiles_of(self, job: Job) -> list[Tile]:
        return self.layout.tiles_of(job)

    def all_work_of(self, tile: list[int]) -> list[int]:
        before = [x for number in tile for x in self.layout.lead_in.get(number, ())]
        return sorted([*before, *tile])

    def _own_numbers(self, plan: Plan) -> list[int]:
        works = enumerate(plan.tape.works)
        return [number for number, work in works if self._seat in (None, work.pipe.seat)]

    def _lead_ins(self, plan: Plan) -> set[int]:
        """In a mixed block, a vector core often makes calls for each row of a ragged tile."""
        tape = plan.tape
        steering = self._steering_reads(plan)
        found = {number for number, work in enumerate(tape.works) if work in steering}
        if tape.group.size > 1:
            for number, (work, following) in enumerate(pairwise(tape.works)):
                is_next = tape.work_positions[number + 1] == tape.work_positions[number] + 1
                are_calls = isinstance(work, VectorCall) and isinstance(following, VectorCall)
                if is_next and are_calls and work.pipe is following.pipe:
                    found.add(number)
        return found

    def _steering_reads(self, plan: Plan) -> set[Work]:
        """Scalar reads of what the loop does not change. They come and go with the data."""
        calls = Counter(plan.tape.works)
        reads = [work for work in calls if isinstance(work, ScalarAccess) and not work.writes]
        if not reads:
            return set()
        rewritten = Intervals()
        for work, count in calls.items():
            for start, end, writes in work.extents:
                if writes and (count > 1 or not work.gm):
                    rewritten.add(start, end)
        stored = self._bench.stored_regions
        found: set[Work] = set()
        for read in reads:
            is_stored = read.gm is not None and read.gm.array.region in stored
            if not is_stored and not any(rewritten.meets(x.start, x.end) for x in read.extents):
                found.add(read)
        return found

    def layout_of(self, plan: Plan, trips: int | None = None) -> Layout:
        """The tiles of this loop on any tape."""
        lead_ins = self._lead_ins(plan)
        tasks = {x: self._task_of(plan.tape.works[x]) for x in self._own_numbers(plan)}
        totals = Counter(task for number, task in tasks.items() if number not in lead_ins)
        totals.subtract(self._leading)
        if trips is None:
            trips = max(0, min(totals[task] // count for task, count in self._per_trip.items()))
        slots = self._per_trip.total()
        layout = Layout(slots, [[0] * slots for _ in range(trips)], {}, [], {})
        has_short = all(
            0 < totals[x] - trips * count <= count for x, count in self._per_trip.items()
        )
        seen = Counter({task: -count for task, count in self._leading.items()})
        before: list[int] = []
        for number, task in tasks.items():
            if number in lead_ins:
                before.append(number)
                continue
            trip, slot = self._next_place(task, seen) if task in self._per_trip else (-1, 0)
            if 0 <= trip < trips:
                layout.tiles[trip][slot] = number
            elif trip == trips and has_short:
                layout.short[slot] = number
            else:
                layout.others.extend([*before, number])
                before = []
            if before:
                layout.lead_in[number] = before
                before = []
        layout.others.extend(before)
        return layout

    def _next_place(self, task: Hashable, seen: Counter[Hashable]) -> tuple[int, int]:
        """The trip and the slot. Slots are numbered in the order of the first tile's work."""
        trip, turn = divmod(seen[task], self._per_trip[task])
        seen[task] += 1
        if trip < 0:
            return trip, 0
        return trip, self._slots.setdefault((task, turn), len(self._slots))

    def job(self, tiles: Sequence[NewTile], like: Job) -> Job:
        """A block that goes through these. Its other work is that of `like`, which has our plan."""
        frame, others, places = self._frame(len(tiles))
        works = self.plan.tape.works
        contents: list[Content] = [()] * len(frame.places)
        for index, number in others:
            contents[index] = (Call(works[number], like.operands[number]),)
        for index, trip, slot in places:
            contents[index] = tiles[trip][slot]
        return frame.filled(contents)

    def _frame_for(
        self, trips: int
    ) -> tuple[Frame, list[tuple[int, int]], list[tuple[int, int, int]]]:
        """Also what goes in its places: other work by number, and tiles' by trip and slot."""
        tape = self.plan.tape
        repeats = max(1, len(self._marks) + trips - self.trips)
        positions = with_trips(0, self._marks, repeats)
        short = [tape.work_positions[number] for number in self.layout.short.values()]
        positions += range(max([self._marks[-1], *short]) + 1, len(tape.instructions))
        frame = Frame(self._bench, self.plan, positions)
        number_at = {tape.work_positions[number]: number for number in self.layout.others}
        in_tiles = {tape.work_positions[x]: x for tile in self.layout.tiles for x in tile}
        others = []
        places = []
        seen: Counter[Hashable] = Counter()
        for index, position in enumerate(frame.places):
            if position in number_at:
                others.append((index, number_at[position]))
            elif position in in_tiles:
                trip, slot = self._next_place(self._task_of(tape.works[in_tiles[position]]), seen)
                if trip < trips:
                    places.append((index, trip, slot))
        return frame, others, places


class Tiles:
    """A launch as independent trips of one loop, which any block could do in any order."""

    def __init__(self, bench: Bench) -> None:
        jobs = bench.interleaved or bench.jobs
        self._jobs = jobs
        self.longest = max(jobs, key=lambda job: len(job.operands))
        self.loop = Loop(bench, self.longest.plan)
        self.by_block: list[list[Tile]] = []  # Empty if the launch is not of this kind.
        self.short: list[NewTile] = []  # The last ones of blocks, where those have less work.
        if self.loop.trips and bench.blocks_are_apart and self._are_independent():
            self.by_block = self._split()
        self.all = [tile for tiles in self.by_block for tile in tiles]
        if self._overwrite_each_other():
            self.by_block = []
            self.all = []

    def _are_independent(self) -> bool:
        loop = self.loop
        works = loop.plan.tape.works
        first_tile = loop.layout.tiles[0]
        sides = [works[number].gm for number in first_tile]
        if not any(side and side.writes for side in sides):
            return False
        if any(works[number].gm and not works[number].moved_bytes for number in first_tile):
            return False  # What a scalar reads may be another trip's result.
        for number in loop.layout.others:
            side = works[number].gm
            own = [x for x in first_tile if works[x].pipe.seat == works[number].pipe.seat]
            is_late = number > min(own or first_tile) and not isinstance(
                works[number], ScalarAccess
            )
            if is_late or (side and side.writes):
                return False
        return not loop.carried and not loop.pass_data_through_gm(gm_extents(loop.plan, self._jobs))

    def _split(self) -> list[list[Tile]]:
        layouts = {plan: self.loop.layout_of(plan) for plan in {job.plan for job in self._jobs}}
        expected = _preparations(self.longest, self.loop.layout)
        found = []
        for job in self._jobs:
            own = _preparations(job, layouts[job.plan])
            tiles = layouts[job.plan].tiles_of(job)
            short = layouts[job.plan].short_tile_of(job)
            self.short += short
            if own != (expected if tiles or short else expected[: len(own)]):
                return []  # What it does outside the loop is for its own tiles alone.
            found.append(tiles)
        return found

    def _overwrite_each_other(self) -> bool:
        places = []
        for tile in self.all:
            for work, offset, _ in tile:
                if work.gm and work.gm.writes and not work.gm.atomic:
                    places.append(work.gm.array.address + offset)
        return len(set(places)) < len(places)

    @property
    def in_turn(self) -> list[Tile]:
        """The first of each block, then the second of each, and so on."""
        return [tile for tiles in zip_longest(*self.by_block) for tile in tiles if tile]

    @property
    def store_site(self) -> Site:
        return next(x.work.site for x in self.all[0] if x.work.gm and x.work.gm.writes)

    def job(self, tiles: Sequence[NewTile]) -> Job:
        return self.loop.job(tiles, self.longest)

    def dealt(self, tiles: Sequence[NewTile], blocks: int) -> list[Job]:
        """In turn, to that many blocks."""
        return [self.job(tiles[block::blocks]) for block in range(min(blocks, len(tiles)))]


def _preparations(job: Job, layout: Layout) -> list[Hashable]:
    works = job.plan.tape.works
    numbers = [number for number in layout.others if not isinstance(works[number], ScalarAccess)]
    return [(task_of(works[x]), job.operands[x] if works[x].gm else None) for x in numbers]
