"""Joins the neighbouring tiles of one loop into larger ones."""

import operator
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import groupby, pairwise
from numbers import Number

from ascendsim.profile.changes.bench import Bench
from ascendsim.profile.changes.frames import Call, Content, Pause
from ascendsim.profile.changes.lanewise import is_lanewise, lengthened
from ascendsim.profile.changes.ordering import local_extents
from ascendsim.profile.changes.sides import joined, outline
from ascendsim.profile.changes.trips import NewTile, Tile, Trips, unchanged
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Barrier, Kind, ScalarAccess, Sync, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.machine import S, V
from ascendsim_isa.places import Buffer
from ascendsim_isa.tape import NO_CAUSE
from ascendsim_isa.transfers import Copy

_MOST_BURSTS = 4095

Steps = dict[int, int]  # By slot, the bytes by which a copy moves on from a tile to the next.


class Joiner:
    """The tiles' copies become one, and their vector calls too if they can.

    Otherwise the calls stay as they are and in their order, which gives the same values even where
    a tile needs the result of the one before.
    """

    def __init__(self, bench: Bench, loop: Trips, recorded: list[Tile]) -> None:
        self._bench = bench
        self._loop = loop
        self.recorded = recorded
        self.works = [call.work for call in recorded[0]]
        slots = range(len(self.works))
        self._copies = [slot for slot in slots if isinstance(self.works[slot], Copy)]
        # The slots of the work that lies between two copies of a tile.
        runs = groupby(slots, self._copies.__contains__)
        self._stretches = [list(run) for is_copy, run in runs if not is_copy]
        self.steps = self.usual_steps(recorded)
        self.carries = bool(loop.carried)
        self._pauses = _pauses(loop)
        self._joined_copy = cache(_joined_copy)
        self._lengthened = cache(lengthened)

    @cached_property
    def is_possible(self) -> bool:
        """As far as the core goes. The trips must not pass data through GM either."""
        loop = self._loop
        if not self.steps or not any(isinstance(x, Sync) for x in loop.instructions):
            return False
        if not all(map(self._grows_wider, self._copies_of_inner_loops())):
            return False  # A larger tile would only make more of them.
        for instruction in loop.instructions:
            if isinstance(instruction, Barrier) and instruction.pipe.is_scalar:
                return False  # Such as sync_all.
            is_read = isinstance(instruction, ScalarAccess) and not instruction.writes
            if is_read and self._bench.source.gives_an_index(instruction.site):
                return False
        if not loop.carried:
            return True
        # What one tile leaves for the next must stay out of the buffers that grow.
        copies = {tile[slot].work for tile in self.recorded for slot in self._copies}
        extents = [extent for copy in copies for extent in copy.extents]
        is_copied = any(loop.carried.meets(start, end) for start, end, _ in extents)
        return len(self._stretches) == 1 and not is_copied

    def _copies_of_inner_loops(self) -> list[int]:
        lines = {x: (self.works[x].site, self.works[x].destination) for x in self._copies}
        counts = Counter(lines.values())
        return [slot for slot, line in lines.items() if counts[line] > 1]

    def _grows_wider(self, slot: int) -> bool:
        """Whether the next tile's copy goes on where this one's rows end."""
        side = self.works[slot].gm
        return side is not None and self.steps[slot] == side.length

    def usual_steps(self, tiles: Sequence[Tile]) -> Steps:
        """Empty if a copy follows no rule."""
        steps = {}
        for slot in self._copies:
            seen = Counter(b[slot].operand - a[slot].operand for a, b in pairwise(tiles))
            ((steps[slot], count),) = seen.most_common(1)
            if 2 * count < len(tiles) - 1:
                return {}
        return steps

    def runs(self, tiles: Sequence[Tile]) -> list[Sequence[Tile]]:
        """The tiles of each follow one another, as those of a row do."""
        breaks = [x for x in range(1, len(tiles)) if not _follows(tiles, x, self.steps)]
        return [tiles[start:end] for start, end in pairwise([0, *breaks, len(tiles)])]

    def most_joined(self, tiles: Sequence[Tile]) -> int:
        """The length of the longest run; or 0, if their lengths follow no rule."""
        lengths = list(map(len, self.runs(tiles)))
        return max(lengths) if len(set(lengths[1:-1])) < 2 else 0

    @property
    def strided(self) -> dict[Work, int]:
        """The copies whose tiles are no neighbours in GM, with the bytes from one to the next."""
        found = {}
        for slot, step_bytes in self.steps.items():
            side = self.works[slot].gm
            assert side is not None
            is_below = side.number > 1 and step_bytes == side.number * side.pitch
            if step_bytes > (side.size_bytes if side.is_one_run else side.length) and not is_below:
                found[self.works[slot]] = step_bytes
        return found

    @cached_property
    def lengthens_calls(self) -> bool:
        if self._loop.carried or any(call.lead_in for call in self.recorded[0]):
            return False
        own = Intervals()  # The bytes that differ from tile to tile.
        for slot, work in enumerate(self.works):
            if slot not in self._copies:
                if not is_lanewise(work, own):
                    return False
                if not all(_same_scalars(a[slot], b[slot]) for a, b in pairwise(self.recorded)):
                    return False
            for start, end, writes in local_extents(work):
                if writes and self.steps.get(slot) != 0:
                    own.add(start, end)
        return True

    @cached_property
    def used_bytes(self) -> dict[Buffer, int]:
        """Of each buffer that must grow with the tiles."""
        only_copies = not self.lengthens_calls and len(self._stretches) == 1
        used: dict[Buffer, int] = {}
        for work in {call.work for tile in self.recorded for call in tile}:
            if only_copies and not isinstance(work, Copy):
                continue
            with suppress(KernelError):  # A launch without checks may overrun its buffers.
                for buffer, part, writes in work.touches:
                    if writes or isinstance(work, Copy):
                        used[buffer] = max(used.get(buffer, 0), part.end - buffer.address)
        return used

    def joined(self, tiles: Sequence[Tile], factor: int) -> list[NewTile]:
        """So many to each new one, or fewer where a tile does not follow the one before."""
        grown = []
        first = 0
        while first < len(tiles):
            end = first + 1
            while end < min(first + factor, len(tiles)) and _follows(tiles, end, self.steps):
                end += 1
            tile = self._as_one(tiles[first:end])
            while tile is None:  # A ragged tile that does not fit on.
                end -= 1
                tile = self._as_one(tiles[first:end])
            grown.append(tile)
            first = end
        return grown

    def _as_one(self, tiles: Sequence[Tile]) -> NewTile | None:
        contents: list[Content] = list(unchanged(tiles[0]))
        if len(tiles) == 1:
            return contents
        for slot, step_bytes in self.steps.items():
            copy = self._joined_copy(tuple([tile[slot].work for tile in tiles]), step_bytes)
            if copy is None:
                return None
            before = tuple(call for tile in tiles for call in tile[slot].lead_in)
            contents[slot] = (Call(copy, tiles[0][slot].operand, before),)
        for stretch in self._stretches:
            if self.lengthens_calls:
                for slot in stretch:
                    call = self._lengthened(tuple([tile[slot].work for tile in tiles]))
                    if call is None:
                        return None
                    contents[slot] = (Call(call, tiles[0][slot].operand),)
            else:
                last = list(contents[stretch[-1]])
                for tile in tiles[1:]:
                    for slot in stretch:
                        last += [*self._pauses[slot], tile[slot]]
                contents[stretch[-1]] = last
        return contents


def _follows(tiles: Sequence[Tile], index: int, steps: Steps) -> bool:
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


def _pauses(loop: Trips) -> list[list[Pause]]:
    """By slot, the syncs between V and the scalar pipe before it, which an inner loop repeats."""
    tape = loop.plan.tape
    tile = loop.numbers[len(loop.numbers) // 2]
    has_scalars = any(work.kind is Kind.SCALAR for work in loop.instructions)
    found: list[list[Pause]] = [[] for _ in tile]
    computing = [x for x, number in enumerate(tile) if not isinstance(tape.works[number], Copy)]
    if not computing:
        return found
    # Those after the last call come before the next tile's first.
    gaps = [(slot, tile[slot]) for slot in computing] + [(computing[0], tile[computing[-1]] + 1)]
    for slot, number in gaps:
        start = tape.work_positions[number - 1] + 1 if number else 0
        is_last = number == len(tape.works)
        for position in range(
            start, len(tape.instructions) if is_last else tape.work_positions[number]
        ):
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
