"""Tiles that are so small that their copies' latency and their syncs take most of the time."""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from numbers import Number

from ascendsim.profile.changes.bench import Bench, Trial, simplest
from ascendsim.profile.changes.copies import small_copies
from ascendsim.profile.changes.frames import Call, Content, Pause
from ascendsim.profile.changes.lanewise import is_lanewise, lengthened
from ascendsim.profile.changes.loops import Loop, NewTile, Tile, Tiles, task_of, unchanged
from ascendsim.profile.changes.ordering import local_extents
from ascendsim.profile.changes.queues import buffers_in_queue, queue_address
from ascendsim.profile.changes.sides import joined, outline
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Job
from ascendsim_isa.instructions import Barrier, Kind, ScalarAccess, Sync, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.machine import S, V
from ascendsim_isa.places import Buffer
from ascendsim_isa.tape import NO_CAUSE
from ascendsim_isa.transfers import Copy

_SIZES_TRIED_BYTES = (4096, 16384, 32768)
_FEWEST_TRIPS = 4
_MOST_BURSTS = 4095


def larger_tiles(bench: Bench) -> Iterator[Trial]:
    """Each trip of the loop does the work of several."""
    small = small_copies(bench)
    if bench.result.cube_cores or not bench.could_gain(sum(small.values())):
        return
    tiles = Tiles(bench)
    if tiles.loop.trips < _FEWEST_TRIPS or not bench.flags_stay_in_their_block:
        return
    growth = _Growth(bench, tiles)
    sites = {work.site for work in growth.works}
    copies = [copy for copy, _ in small.most_common() if copy.site in sites]
    if not copies or not growth.is_possible():
        return
    size_bytes = max(work.moved_bytes for work in growth.works)
    factors = {growth.largest_up_to(wanted // size_bytes) for wanted in _SIZES_TRIED_BYTES}
    trials = []
    for factor in sorted(factors - {1}):
        jobs = growth.jobs(factor)
        if not jobs:
            break
        opening = (
            f"This copy is small, {copies[0].moved_bytes:,} bytes, and each tile pays for its "
            f"latency and syncs; with {growth.in_words(factor)},"
        )
        trials.append(Trial(Change.LARGER_COPIES, copies[0].site, opening, bench.cycles(jobs)))
        if not bench.gains(trials[0].cycles):
            break
    yield from simplest(trials)


class _Growth:
    """Joins neighbouring tiles. Their copies become one, and their vector calls too if they can.

    Otherwise the calls stay as they are and in their order, which gives the same values even where
    a tile needs the result of the one before.
    """

    def __init__(self, bench: Bench, tiles: Tiles) -> None:
        self._bench = bench
        self._tiles = tiles
        self._loop = tiles.loop
        self._recorded = self._loop.layout.tiles_of(tiles.longest)
        self.works = [call.work for call in self._recorded[0]]
        slots = range(len(self.works))
        self._copies = [slot for slot in slots if isinstance(self.works[slot], Copy)]
        # The slots of the work that lies between two copies of a tile.
        runs = groupby(slots, self._copies.__contains__)
        self._stretches = [list(run) for is_copy, run in runs if not is_copy]
        self._steps = self._usual_steps(self._recorded)
        self._is_lanewise = self._could_lengthen_the_calls()
        self._loop_of = cache(lambda plan: Loop(bench, plan))
        self._joined_copy = cache(_joined_copy)
        self._lengthened = cache(lengthened)

    def is_possible(self) -> bool:
        loop = self._loop
        if not self._steps or loop.passes_data_through_gm(self._bench.jobs):
            return False
        lines = Counter((self.works[x].site, self.works[x].destination) for x in self._copies)
        if max(lines.values()) > 1:
            return False  # An inner loop makes the copies, and a larger tile only makes more.
        for instruction in loop.instructions:
            if isinstance(instruction, Barrier) and instruction.pipe.is_scalar:
                return False  # Such as sync_all.
            is_read = isinstance(instruction, ScalarAccess) and not instruction.writes
            if is_read and self._bench.source.gives_an_index(instruction.site):
                return False
        if not loop.carried:
            return True
        # What one tile leaves for the next must stay out of the buffers that grow.
        copies = {tile[slot].work for tile in self._recorded for slot in self._copies}
        extents = [extent for copy in copies for extent in copy.extents]
        is_copied = any(loop.carried.meets(start, end) for start, end, _ in extents)
        return len(self._stretches) == 1 and not is_copied

    def _usual_steps(self, tiles: Sequence[Tile]) -> dict[int, int]:
        """By slot, how far a copy mostly moves on to the next tile. Empty if one has no rule."""
        steps = {}
        for slot in self._copies:
            seen = Counter(b[slot].operand - a[slot].operand for a, b in pairwise(tiles))
            ((steps[slot], count),) = seen.most_common(1)
            if 2 * count < len(tiles) - 1:
                return {}
        return steps

    def _could_lengthen_the_calls(self) -> bool:
        if self._loop.carried or any(call.reads for call in self._recorded[0]):
            return False
        own = Intervals()  # The bytes that differ from tile to tile.
        for slot, work in enumerate(self.works):
            if slot not in self._copies:
                if not is_lanewise(work, own):
                    return False
                if not all(_same_scalars(a[slot], b[slot]) for a, b in pairwise(self._recorded)):
                    return False
            for start, end, writes in local_extents(work):
                if writes and self._steps.get(slot) != 0:
                    own.add(start, end)
        return True

    def largest_up_to(self, wanted: int) -> int:
        """A power of two, by which the buffers can grow."""
        factor = 1
        while 2 * factor <= min(wanted, self._loop.trips) and self._fits(2 * factor):
            factor *= 2
        return factor

    def _fits(self, factor: int) -> bool:
        only_copies = not self._is_lanewise and len(self._stretches) == 1
        used: dict[Buffer, int] = {}
        for work in {call.work for tile in self._recorded for call in tile}:
            if isinstance(work, Copy) or not only_copies:
                for buffer, part, writes in work.touches:
                    if writes or isinstance(work, Copy):
                        used[buffer] = max(used.get(buffer, 0), part.end - buffer.address)
        added = {}
        for buffer, used_bytes in used.items():
            count = 1 if buffer.slot is None else buffers_in_queue(self._bench, buffer)
            # One that was placed by address may have been given no size.
            size_bytes = used_bytes if buffer.claim else buffer.size_bytes
            added[queue_address(buffer)] = count * max(0, factor * used_bytes - size_bytes)
        return sum(added.values()) <= self._bench.free_bytes(UB)

    def in_words(self, factor: int) -> str:
        if self._is_lanewise:
            return f"tiles and buffers {factor} times as large"
        text = (
            f"{factor} tiles to each copy, buffers to hold them, and an inner loop that makes the "
            "same calls as now on each tile"
        )
        return f"{text} (in order, since each needs the last)" if self._loop.carried else text

    def jobs(self, factor: int) -> list[Job]:
        tiles = self._tiles
        if tiles.all:
            in_turn = tiles.in_turn
            steps = self._usual_steps(in_turn)
            # If the tiles are dealt in turn, a tile's neighbour is another block's.
            if steps and 0 < sum(map(abs, steps.values())) < sum(map(abs, self._steps.values())):
                larger = self._grown(in_turn, steps, factor, self._loop)
                return tiles.dealt([*larger, *tiles.short], len(self._bench.jobs))
        jobs = []
        tasks = list(map(task_of, self.works))
        for job in self._bench.jobs:
            loop = self._loop if job.plan is self._loop.plan else self._loop_of(job.plan)
            own = loop.layout.tiles_of(job)
            if len(own) < 2 or [task_of(call.work) for call in own[0]] != tasks:
                jobs.append(job)
            elif loop is not self._loop and loop.passes_data_through_gm([job]):
                return []
            else:
                larger = self._grown(own, self._steps, factor, loop)
                jobs.append(loop.job([*larger, *loop.layout.short_tile_of(job)], job))
        return jobs

    def _grown(
        self, tiles: Sequence[Tile], steps: dict[int, int], factor: int, loop: Loop
    ) -> list[NewTile]:
        pauses = _pauses(loop)
        grown = []
        first = 0
        while first < len(tiles):
            end = first + 1
            while end < min(first + factor, len(tiles)) and _follows(tiles, end, steps):
                end += 1
            tile = self._as_one(tiles[first:end], steps, pauses)
            while tile is None:  # A ragged tile that does not fit on.
                end -= 1
                tile = self._as_one(tiles[first:end], steps, pauses)
            grown.append(tile)
            first = end
        return grown

    def _as_one(
        self, tiles: Sequence[Tile], steps: dict[int, int], pauses: list[list[Pause]]
    ) -> NewTile | None:
        contents: list[Content] = list(unchanged(tiles[0]))
        if len(tiles) == 1:
            return contents
        for slot, step_bytes in steps.items():
            copy = self._joined_copy(tuple([tile[slot].work for tile in tiles]), step_bytes)
            if copy is None:
                return None
            reads = tuple(read for tile in tiles for read in tile[slot].reads)
            contents[slot] = (Call(copy, tiles[0][slot].operand, reads),)
        for stretch in self._stretches:
            if self._is_lanewise:
                for slot in stretch:
                    call = self._lengthened(tuple([tile[slot].work for tile in tiles]))
                    if call is None:
                        return None
                    contents[slot] = (Call(call, tiles[0][slot].operand),)
            else:
                last = list(contents[stretch[-1]])
                for tile in tiles[1:]:
                    for slot in stretch:
                        last += [*pauses[slot], tile[slot]]
                contents[stretch[-1]] = last
        return contents


def _follows(tiles: Sequence[Tile], index: int, steps: dict[int, int]) -> bool:
    before = tiles[index - 1]
    return all(tiles[index][x].operand - before[x].operand == step for x, step in steps.items())


def _same_scalars(first: Call, second: Call) -> bool:
    if len(first.operand) != len(second.operand):
        return False
    for one, other in zip(first.operand, second.operand, strict=True):
        are_numbers = isinstance(one, Number) and isinstance(other, Number)
        if not (operator.eq if are_numbers else operator.is_)(one, other):
            return False
    return True


def _joined_copy(copies: tuple[Work, ...], step_bytes: int) -> Work | None:
    sides = [copy.gm for copy in copies if copy.gm]
    if step_bytes == 0 and not sides[0].writes and len(set(map(outline, sides))) == 1:
        return copies[0]  # Each tile loads the same.
    side = joined(sides, step_bytes)
    if side is None or (side.number > _MOST_BURSTS and not side.is_one_run):
        return None
    return replace(copies[0], gm=side)


def _pauses(loop: Loop) -> list[list[Pause]]:
    """By slot, the syncs between V and the scalar pipe before it, which an inner loop repeats."""
    tape = loop.plan.tape
    tile = loop.layout.tiles[len(loop.layout.tiles) // 2]
    has_scalars = any(work.kind is Kind.SCALAR for work in loop.instructions)
    found: list[list[Pause]] = [[] for _ in tile]
    computing = [x for x, number in enumerate(tile) if not isinstance(tape.works[number], Copy)]
    if not computing:
        return found
    # Those after the last call come before the next tile's first.
    gaps = [(slot, tile[slot]) for slot in computing] + [(computing[0], tile[computing[-1]] + 1)]
    edges = [-1, *tape.work_positions, len(tape.instructions)]
    for slot, number in gaps:
        for position in range(edges[number] + 1, edges[number + 1]):
            wait = tape.instructions[position]
            cause = loop.plan.causes[position]
            if not isinstance(wait, Sync) or cause == NO_CAUSE:
                continue
            signal = tape.instructions[cause]
            is_needed = has_scalars or wait.name != "pipe_barrier"
            if is_needed and {wait.pipe.unit, signal.pipe.unit} == {S, V}:
                if isinstance(signal, Sync):
                    found[slot].append(Pause(signal, None))
                found[slot].append(Pause(wait, signal.pipe))
    return found
