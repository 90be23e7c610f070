"""The trips of a loop on a tape, and what passes from one of them to the next."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property

from ascendsim.profile.changes.frames import Call, Content
from ascendsim.profile.changes.ordering import local_extents
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.instructions import Extent, Instruction, VectorCall, Work
from ascendsim_isa.intervals import Intervals

Tile = Sequence[Call]  # The work of one trip. Each call has its *slot*, the same in all tiles.
NewTile = Sequence[Content]  # For each slot, what stands in it.

FEWEST_TRIPS = 4  # Of a loop whose trips are worth joining.
_TRIPS_FOLLOWED = 16  # No kernel keeps a tile in the core for longer.
_LONGEST_INNER_TRIP = 64  # In pieces of work.


def task_of(work: Work) -> Hashable:
    """What it does, whatever its line, its size and its buffer."""
    name = work.name if isinstance(work, VectorCall) else work.kind
    memory = work.destination.memory if work.destination else None
    return work.pipe, name, memory, work.gm.array if work.gm else None


def unchanged(tile: Tile) -> NewTile:
    return [(call,) for call in tile]


class Trips:
    """`numbers` has, for each trip, the number of the work in each slot."""

    def __init__(self, plan: Plan, numbers: list[list[int]]) -> None:
        self.plan = plan
        self.numbers = numbers

    def tiles_of(self, job: Job) -> list[Tile]:
        works = self.plan.tape.works
        return [[Call(works[x], job.operands[x]) for x in tile] for tile in self.numbers]

    def all_work_of(self, tile: list[int]) -> list[int]:
        """The numbers in their order, with those of any lead-in."""
        return sorted(tile)

    def end_of(self, trip: int) -> int:
        """The position after its last work."""
        return self.plan.tape.work_positions[max(self.numbers[trip])] + 1

    @cached_property
    def instructions(self) -> Sequence[Instruction]:
        """Those of a trip in the middle, with its syncs."""
        if len(self.numbers) < 2:
            return self.plan.tape.instructions
        middle = len(self.numbers) // 2
        return self.plan.tape.instructions[self.end_of(middle - 1) : self.end_of(middle)]

    def pass_data_through_gm(self, extents: dict[int, Extent]) -> bool:
        """Whether one may load what another stores. `extents` are the tape's gm_extents."""
        trips: defaultdict[int, set[int]] = defaultdict(set)
        directions: defaultdict[int, set[bool]] = defaultdict(set)
        for trip, tile in enumerate(self.numbers):
            for number in tile:
                extent = extents.get(self.plan.tape.work_positions[number])
                if extent:
                    trips[extent.start].add(trip)
                    directions[extent.start].add(extent.writes)
        return any(len(trips[place]) > 1 and len(directions[place]) > 1 for place in trips)

    @cached_property
    def carried(self) -> Intervals:
        """The bytes in the core that a trip reads as an earlier trip has left them."""
        works = self.plan.tape.works
        extents_of = cache(local_extents)
        carried = Intervals()
        left = Intervals()
        tiles = self.numbers[:_TRIPS_FOLLOWED]
        sizes = [sum(works[number].moved_bytes for number in tile) for tile in tiles]
        for tile, size_bytes in zip(tiles, sizes, strict=True):
            written = Intervals()
            extents = [x for number in self.all_work_of(tile) for x in extents_of(works[number])]
            for start, end, writes in extents:
                if writes:
                    written.add(start, end)
                    continue
                for gap in written.gaps(start, end):
                    # A ragged tile may read on past its data, up to a whole block or fractal.
                    is_padding = size_bytes < max(sizes) and gap[0] > start
                    if left.meets(*gap) and not is_padding:
                        carried.add(*gap)
            for start, end, writes in extents:
                if writes:
                    left.add(start, end)
        return carried


def innermost_loops(plan: Plan, can_begin: Callable[[Work], bool]) -> Iterator[Trips]:
    """Each run of trips that begin with such work, and do the same tasks in the same order."""
    works = plan.tape.works
    tasks = list(map(cache(task_of), works))
    first = 0
    while first < len(works):
        period = _period_at(tasks, first) if can_begin(works[first]) else 0
        if not period:
            first += 1
            continue
        end = first + period
        while tasks[end : end + period] == tasks[first : first + period]:
            end += period
        yield Trips(plan, [list(range(at, at + period)) for at in range(first, end, period)])
        first = end


def _period_at(tasks: list[Hashable], first: int) -> int:
    """The shortest with which the tasks from here on repeat often enough, or 0."""
    for period in range(1, min(_LONGEST_INNER_TRIP, (len(tasks) - first) // FEWEST_TRIPS) + 1):
        if tasks[first + period] == tasks[first]:
            end = first + FEWEST_TRIPS * period
            if tasks[first : end - period] == tasks[first + period : end]:
                return period
    return 0
