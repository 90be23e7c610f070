"""Tiles that are so small that their copies' latency and their syncs take much of the time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ascendsim.profile.changes.bench import Bench, Trial, crosses_cores, listed, places, simplest
from ascendsim.profile.changes.copies import SMALL_BYTES, small_copies
from ascendsim.profile.changes.inner_loops import InnerLoops
from ascendsim.profile.changes.joining import Joiner
from ascendsim.profile.changes.loops import Loop, Tiles
from ascendsim.profile.changes.ordering import gm_extents
from ascendsim.profile.changes.queues import buffers_in_queue, queue_address
from ascendsim.profile.changes.trips import (
    FEWEST_TRIPS,
    NewTile,
    Tile,
    Trips,
    innermost_loops,
    task_of,
)
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Job
from ascendsim_isa.instructions import Work
from ascendsim_isa.transfers import Copy

_SIZES_TRIED_BYTES = (4096, 16384, 32768, 131072)
_FACTORS = (2, 3, *(1 << power for power in range(2, 16)))
# With more pieces of work than these, or a fifth, outside it, a loop may be one of several.
_FEW = 8


class _Growth(Protocol):
    """The loops whose tiles grow, each with its joiner. There are none if no tile can."""

    joiners: list[Joiner]
    most_trips: int

    def jobs(self, factor: int) -> list[Job]: ...


def larger_tiles(bench: Bench) -> Iterator[Trial]:
    """Each trip of a loop does the work of several."""
    shares = _copies_worth_growing(bench)
    if not bench.could_gain(sum(shares.values())) or not bench.flags_stay_in_their_block:
        return
    growth: _Growth = OuterLoop(bench)
    where = ""
    if not growth.joiners:
        growth = _Passes(bench)
        where = f"in the loop of each copy at {places(x.works[0].site for x in growth.joiners)}, "
    works = [work for joiner in growth.joiners for work in joiner.works]
    sites = {work.site for work in works}
    copies = [copy for copy, _ in shares.most_common() if copy.site in sites]
    if not copies:
        return
    size_bytes = max(work.moved_bytes for work in works)
    factors = {_largest(bench, growth, wanted // size_bytes) for wanted in _SIZES_TRIED_BYTES}
    trials: list[Trial] = []
    postscript = _what_stays(bench, growth, shares)
    for factor in sorted(factors - {1}):
        opening = f"{_cost_of(copies[0])}; {where}with {_in_words(growth.joiners, factor)},"
        cycles = bench.cycles(growth.jobs(factor))
        site = copies[0].site
        trials.append(Trial(Change.LARGER_COPIES, site, opening, cycles, postscript=postscript))
        if not bench.gains(trials[0].cycles):
            break
    yield from simplest(trials)


def _copies_worth_growing(bench: Bench) -> Counter[Copy]:
    """Large ones gain only where UB has room, and neither memory nor computing is the limit."""
    shares = small_copies(bench)
    memory_share = bench.result.traffic.busy_cycles / (bench.result.core_cycles or 1)
    if bench.has_room and bench.could_gain(1 - memory_share):
        for copy in filter(bench.is_on_a_vector_core, bench.spent):
            if isinstance(copy, Copy) and copy.moved_bytes <= bench.free_bytes(UB):
                shares[copy] = bench.spent[copy]
    return shares


def _cost_of(copy: Copy) -> str:
    size = f"{copy.moved_bytes:,} bytes"
    if copy.moved_bytes <= SMALL_BYTES:
        return f"This copy is small, {size}, and each tile pays for its latency and syncs"
    return f"This copy moves {size}, and each tile pays anew for its latency and syncs"


def _what_stays(bench: Bench, growth: _Growth, shares: Counter[Copy]) -> str:
    """A tiling of one's own may change more than the recording shows to be possible."""
    grown = {work.site for joiner in growth.joiners for work in joiner.works}
    others = Counter({copy: share for copy, share in shares.items() if copy.site not in grown})
    parts = []
    if not all(joiner.lengthens_calls for joiner in growth.joiners):
        parts.append("longer calls in place of an inner loop")
    if bench.could_gain(sum(others.values())):
        parts.append(f"larger copies at {places(copy.site for copy in others)}")
    return f" Not tried, and perhaps faster still: {listed(parts)}." if parts else ""


def _largest(bench: Bench, growth: _Growth, wanted: int) -> int:
    """A factor by which the buffers can grow."""
    factors = [factor for factor in _FACTORS if factor <= min(wanted, growth.most_trips)]
    return max((factor for factor in factors if _fits(bench, growth, factor)), default=1)


def _fits(bench: Bench, growth: _Growth, factor: int) -> bool:
    added: dict[int, Counter[int]] = {}  # By seat, and then by queue.
    for joiner in growth.joiners:
        own = added.setdefault(joiner.works[0].pipe.seat, Counter())
        for buffer, used_bytes in joiner.used_bytes.items():
            count = 1 if buffer.slot is None else buffers_in_queue(bench, buffer)
            # One that was placed by address may have been given no size.
            size_bytes = used_bytes if buffer.claim else buffer.size_bytes
            queue = queue_address(buffer)
            own[queue] = max(own[queue], count * (factor * used_bytes - size_bytes))
    return all(own.total() <= bench.free_bytes(UB) for own in added.values())


def _in_words(joiners: list[Joiner], factor: int) -> str:
    repeating = [joiner for joiner in joiners if not joiner.lengthens_calls]
    if not repeating:
        text = f"tiles and buffers {factor} times as large"
    else:
        text = f"{factor} tiles to each copy, buffers to hold them, and an inner loop that makes "
        text += "the same calls as now on each tile"
    if any(joiner.carries for joiner in repeating):
        text += " (in order, since each needs the last)"
    longer = [joiner for joiner in joiners if joiner.lengthens_calls]
    if repeating and longer:
        text += f", but longer calls after the copy at {places(x.works[0].site for x in longer)}"
    strided = {copy: step for joiner in joiners for copy, step in joiner.strided.items()}
    if strided:
        steps = listed(f"{step_bytes:,}" for step_bytes in strided.values())
        text += f" (the copy at {places(x.site for x in strided)} then has a burst for each of its "
        text += f"old tiles, {steps} bytes from start to start in GM)"
    return text


class OuterLoop:
    """One loop with nearly all of a block's work. It may load ahead, or share tiles with others."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.joiners: list[Joiner] = []
        self.most_trips = 0
        if bench.result.cube_cores:
            return
        self._tiles = Tiles(bench)
        loop = self._tiles.loop
        works = len(loop.plan.tape.works)
        if loop.trips < FEWEST_TRIPS or len(loop.layout.others) > max(_FEW, works // 5):
            return
        own_tiles = loop.tiles_of(self._tiles.longest)
        joiner = Joiner(bench, loop, own_tiles)
        in_turn = self._tiles.in_turn
        steps = joiner.usual_steps(in_turn) if in_turn else {}
        # If the tiles are dealt in turn, a tile's neighbour is another block's.
        self._are_in_turn = 0 < sum(map(abs, steps.values())) < sum(map(abs, joiner.steps.values()))
        if self._are_in_turn:
            joiner.steps = steps
        most_joined = joiner.most_joined(in_turn if self._are_in_turn else own_tiles)
        self.most_trips = min(loop.trips, most_joined)
        if self.most_trips < 2 or not joiner.is_possible:
            return
        self._loops = {plan: Loop(bench, plan) for plan in bench.recording.plans}
        for plan, own in self._loops.items():
            if own.pass_data_through_gm(gm_extents(plan, bench.jobs)):
                return
        self.joiners.append(joiner)

    def jobs(self, factor: int) -> list[Job]:
        return self.with_tiles(lambda tiles: self.joiners[0].joined(tiles, factor))

    def with_tiles(self, change: Callable[[Sequence[Tile]], list[NewTile]]) -> list[Job]:
        """`change` is given tiles in the order in which they are neighbours."""
        (joiner,) = self.joiners
        tiles = self._tiles
        if self._are_in_turn:
            return tiles.dealt([*change(tiles.in_turn), *tiles.short], len(self._bench.jobs))
        jobs = []
        tasks = list(map(task_of, joiner.works))
        for job in self._bench.jobs:
            loop = self._loops[job.plan]
            own = loop.tiles_of(job)
            if len(own) > 1 and [task_of(call.work) for call in own[0]] == tasks:
                jobs.append(loop.job([*change(own), *loop.layout.short_tile_of(job)], job))
            else:
                jobs.append(job)
        return jobs


class _Passes(InnerLoops):
    """Inner loops, such as the passes over a row that is too long for UB."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.joiners: list[Joiner] = []
        self.most_trips = 0
        alike: dict[tuple[Work, ...], Joiner] = {}  # By the work of a loop's first trips.
        for plan, job in {job.plan: job for job in bench.jobs}.items():
            in_gm = gm_extents(plan, bench.jobs)
            for loop in innermost_loops(plan, lambda work: isinstance(work, Copy)):
                key = tuple(plan.tape.works[x] for tile in loop.numbers[:2] for x in tile)
                is_on_one_core = len({work.pipe.seat for work in key}) == 1
                if not is_on_one_core or not bench.is_on_a_vector_core(key[0]):
                    continue
                if key not in alike:
                    alike[key] = Joiner(bench, loop, loop.tiles_of(job))
                is_alone = not any(map(crosses_cores, loop.instructions))
                if alike[key].is_possible and is_alone and not loop.pass_data_through_gm(in_gm):
                    self._add_if_regular(loop, alike[key], job)

    def _add_if_regular(self, loop: Trips, joiner: Joiner, job: Job) -> None:
        most_joined = joiner.most_joined(loop.tiles_of(job))
        if most_joined > 1:
            self.add(loop, joiner)
            self.most_trips = max(self.most_trips, most_joined)
            if joiner not in self.joiners:
                self.joiners.append(joiner)
