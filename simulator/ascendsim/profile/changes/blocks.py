"""How the work is dealt to the cores: waves of blocks, uneven shares, and the order of tiles."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ascendsim.profile.changes.bench import Bench, Draft, Trial
from ascendsim.profile.changes.buffers import buffers_in_queue, queue_address
from ascendsim.profile.changes.loops import loop_of, shape_of, shortened
from ascendsim.profile.changes.ordering import can_reorder, gm_extents, local_extents, ordered
from ascendsim.profile.result import Change
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.instructions import Operand, Reason, Rendezvous, Signal, Sync, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Tape

Tile = Sequence[Operand]  # The operands of one trip.


def first_site(job: Job) -> Site | None:
    """The first copy, whose address comes from the block's index; or else the first work."""
    works = job.plan.tape.works
    return next((work.site for work in [*(x for x in works if x.gm), *works]), None)


def one_wave(bench: Bench) -> Iterator[Trial]:
    at_once = bench.at_once
    if len(bench.jobs) <= at_once or not can_reorder(bench):
        return

    guarded: list[bool] = []

    @cache
    def joined(plans: tuple[Plan, ...]) -> Plan:
        tape, is_guarded = _one_after_another(bench, plans)
        guarded.append(is_guarded)
        return bench.planned(tape)

    jobs = []
    for core in range(at_once):
        own = bench.jobs[core::at_once]
        operands = [operand for job in own for operand in job.operands]
        jobs.append(Job(joined(tuple(job.plan for job in own)), operands))
    needs = ""
    if not all(guarded):
        jobs, needs = ordered(bench, jobs)
    waves = -(-len(bench.jobs) // at_once)
    opening = (
        f"The {len(bench.jobs):,} blocks run in {waves:,} waves, and none overlaps the next on its "
        f"core; with {at_once} blocks that each loop over the work of several{needs},"
    )
    yield Trial(Change.ONE_WAVE, first_site(bench.slowest), opening, bench.cycles(jobs))


def _one_after_another(bench: Bench, plans: Sequence[Plan]) -> tuple[Tape, bool]:
    """The queues live on, so their buffers take turns from one block's work to the next's.

    Also returns whether queues guard every buffer that a copy touches.
    """
    draft = Draft(plans[0])
    freed: dict[int, deque[int]] = {}  # By queue, the signals that free its buffers, oldest first.
    for plan in plans:
        start = len(draft.instructions)
        for instruction, cause in zip(plan.tape.instructions, plan.causes, strict=True):
            new_cause = NO_CAUSE if cause == NO_CAUSE else start + cause
            if isinstance(instruction, Sync) and instruction.reason is Reason.FREE_BUFFER:
                assert isinstance(instruction.subject, Buffer)
                queue = queue_address(instruction.subject)
                if queue not in freed:
                    buffers = buffers_in_queue(bench, instruction.subject)
                    freed[queue] = deque([NO_CAUSE] * buffers)
                if isinstance(instruction, Signal):
                    freed[queue].append(len(draft.instructions))
                elif freed[queue]:
                    new_cause = freed[queue].popleft()
            draft.add(instruction, new_cause)
    tape = draft.tape()
    copied = [touch.buffer for work in set(tape.works) if work.gm for touch in work.touches]
    is_guarded = all(x.slot is not None and queue_address(x) in freed for x in copied)
    return tape, is_guarded


class Tiles:
    """A launch as independent trips of one loop, which any block could do in any order."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.longest = max(bench.jobs, key=lambda job: len(job.operands))
        works = self.longest.plan.tape.works
        self.loop = loop_of(works)
        self.works = works[self.loop.first : self.loop.first + self.loop.period]
        self.by_block: list[list[Tile]] = []  # Empty if the launch is not of this kind.
        if self.works and self._are_independent():
            self.by_block = self._split()
        self.all = [tile for tiles in self.by_block for tile in tiles]

    def _are_independent(self) -> bool:
        plan = self.longest.plan
        loop = self.loop
        works = plan.tape.works
        if any(
            place.block != OWN_BLOCK for sets in plan.tape.remote_causes.values() for place in sets
        ):
            return False
        if any(isinstance(x, Rendezvous) for x in set(plan.tape.instructions)):
            return False
        stores = [n for n, work in enumerate(works) if work.gm and work.gm.writes]
        if not stores or stores[0] < loop.first or loop.end < len(works):
            return False
        if any(work.gm and not work.moved_bytes for work in self.works):
            return False  # What a scalar reads may steer the trip.
        trips_by_extent: dict[int, set[int]] = {}
        extents = gm_extents(plan, self._bench.jobs)
        for number, position in enumerate(plan.tape.work_positions):
            if position in extents and not isinstance(works[number], Fixpipe):
                trip = (number - loop.first) // loop.period
                trips_by_extent.setdefault(extents[position].start, set()).add(trip)
        if any(len(trips) > 1 for trips in trips_by_extent.values()):
            return False
        return not self._carries_data()

    def _carries_data(self) -> bool:
        """Whether the second trip reads bytes that the first wrote, before it writes them."""
        if self.loop.trips == 1:
            return False
        works = self.longest.plan.tape.works
        left: set[tuple[int, int]] = set()
        for number in self.loop.numbers(0):
            left.update((x.start, x.end) for x in local_extents(works[number]) if x.writes)
        written = Intervals()
        for number in self.loop.numbers(1):
            extents = local_extents(works[number])
            for start, end, writes in extents:
                is_old = not writes and not written.covers(start, start + 1)
                if is_old and any(start < high and low < end for low, high in left):
                    return True
            for start, end, writes in extents:
                if writes:
                    written.add(start, end)
        return False

    def _split(self) -> list[list[Tile]]:
        first, period, _ = self.loop
        shapes = list(map(shape_of, self.longest.plan.tape.works))
        for plan in self._bench.recording.plans:
            own = list(map(shape_of, plan.tape.works))
            if own != shapes[: len(own)] or (len(own) > first and (len(own) - first) % period):
                return []
        copies = [n for n, work in enumerate(self.longest.plan.tape.works[:first]) if work.gm]
        found = []
        for _, operands in self._bench.jobs:
            if operands and any(operands[n] != self.longest.operands[n] for n in copies):
                return []  # What it loads before the loop is for its own tiles alone.
            found.append([operands[at : at + period] for at in range(first, len(operands), period)])
        return found

    def job_maker(
        self, stand_ins: Callable[[Work, int], Sequence[Work]] = lambda work, _: (work,)
    ) -> Callable[[Sequence[Tile]], Job]:
        """Makes a block of these tiles, each with an operand for each stand-in of a trip."""

        @cache
        def plan_for(trips: int) -> Plan:
            draft = shortened(self.longest.plan, self.loop, trips, stand_ins)
            return self._bench.planned(draft.tape())

        def job_of(tiles: Sequence[Tile]) -> Job:
            before = self.longest.operands[: self.loop.first]
            return Job(plan_for(len(tiles)), [*before, *(x for tile in tiles for x in tile)])

        return job_of

    def dealt(
        self, tiles: Sequence[Tile], job_of: Callable[[Sequence[Tile]], Job], blocks: int
    ) -> list[Job]:
        """In turn, to that many blocks."""
        return [job_of(tiles[block::blocks]) for block in range(min(blocks, len(tiles)))]


def even_shares(bench: Bench) -> Iterator[Trial]:
    """Among the blocks that were launched; and, as a limit, among all that the chip could run."""
    sizes = [len(job.operands) for job in bench.jobs]
    idle_share = 1 - sum(sizes) / (max(sizes) * bench.at_once or 1)
    if len(sizes) > bench.at_once or not bench.could_gain(idle_share):
        return
    tiles = Tiles(bench)
    if not tiles.all:
        return
    site = next(work.site for work in tiles.works if work.gm)
    job_of = tiles.job_maker()
    count = len(tiles.all)
    most = -(-count // len(sizes))
    if most < tiles.loop.trips:
        opening = (
            f"The cores have uneven shares, and the busiest has {tiles.loop.trips} of the {count} "
            f"tiles; with the tiles dealt to the blocks in turn, at most {most} each,"
        )
        cycles = bench.cycles(tiles.dealt(tiles.all, job_of, len(sizes)))
        yield Trial(Change.EVEN_SHARES, site, opening, cycles)
    if -(-count // bench.at_once) < most:
        blocks = min(count, bench.at_once)
        opening = (
            f"The launch uses {len(sizes)} of the {bench.at_once} places for a block; with its "
            f"{count} tiles dealt to {blocks} blocks,"
        )
        cycles = bench.cycles(tiles.dealt(tiles.all, job_of, blocks))
        yield Trial(Change.MORE_CORES, None, opening, cycles, is_limit=True)
