"""Where single buffers fill UB, tiles of half the size make room for a second of each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from ascendsim.profile.changes.bench import Bench, Trial
from ascendsim.profile.changes.buffers import more_buffers_in_queues
from ascendsim.profile.changes.frames import Call
from ascendsim.profile.changes.joining import Joiner
from ascendsim.profile.changes.lanewise import trips_of, with_trips
from ascendsim.profile.changes.rings import larger_rings, larger_rings_without_barriers
from ascendsim.profile.changes.tiles import OuterLoop
from ascendsim.profile.changes.trips import NewTile, Tile
from ascendsim.profile.result import UB
from ascendsim.timing.replay import replay
from ascendsim_isa.instructions import Work


class _WithRoom(Bench):
    """Its tiles are at most half as large as its buffers, so each of those can become two."""

    def free_bytes(self, memory_name: str) -> int:
        freed_bytes = self.result.used_bytes(UB) if memory_name == UB else 0
        return super().free_bytes(memory_name) + freed_bytes


def two_buffers_of_half_the_size(bench: Bench) -> Iterator[Trial]:
    loop = OuterLoop(bench)
    if not loop.joiners or not _streams_through_single_buffers(loop.joiners[0]):
        return
    (joiner,) = loop.joiners
    # A trip of a call may be a row, which cannot be cut.
    parts = math.gcd(*(trips_of(work) for work in joiner.works if not work.gm))
    if parts < 2 or any(work.moved_bytes % parts for work in joiner.works if work.gm):
        return
    share = Fraction(parts // 2, parts)
    jobs = loop.with_tiles(_Cutter(joiner, share).cut)
    recording = bench.recording._replace(blocks=jobs)
    timing = replay(jobs, bench.device, recording.gm_bytes, bench.result.warm, recording.held)
    halved = _WithRoom(bench.result, recording, timing)
    size = "half" if parts % 2 == 0 else str(share)
    for make in (more_buffers_in_queues, larger_rings, larger_rings_without_barriers):
        for trial in make(halved):
            cause, _, cure = trial.opening.partition("; with ")
            opening = (
                f"{cause}, and UB is full; with tiles and buffers of {size} the size, and {cure}"
            )
            if not trial.is_limit:
                yield trial._replace(opening=opening, postscript="")


def _streams_through_single_buffers(joiner: Joiner) -> bool:
    """Whether the tiles lie end to end in GM, and calls on a part of one do just that part."""
    for slot, step_bytes in joiner.steps.items():
        side = joiner.works[slot].gm
        if side is None or not side.is_one_run or step_bytes != side.size_bytes:
            return False
        if len({tile[slot].work.extents[0].start for tile in joiner.recorded}) > 1:
            return False
    return joiner.lengthens_calls


class _Cutter:
    def __init__(self, joiner: Joiner, share: Fraction) -> None:
        self._joiner = joiner
        self._share = share
        self._part = cache(_part_of)

    def cut(self, tiles: Sequence[Tile]) -> list[NewTile]:
        return [tile for run in self._joiner.runs(tiles) for tile in self._cut_run(run)]

    def _cut_run(self, run: Sequence[Tile]) -> Iterator[NewTile]:
        """Places and lengths are counted in whole tiles of the old size."""
        steps = self._joiner.steps
        slot, tile_bytes = next(iter(steps.items()))
        length = Fraction(sum(tile[slot].work.moved_bytes for tile in run), tile_bytes)
        start = Fraction(0)
        while start < length:
            share = min(self._share, length - start)
            tile = []
            for slot, work in enumerate(self._joiner.works):
                operand = run[0][slot].operand
                if slot in steps:
                    operand += int(start * steps[slot])
                tile.append((Call(self._part(work, share), operand),))
            yield tile
            start += share


def _part_of(work: Work, share: Fraction) -> Work:
    side = work.gm
    if side is None:
        return with_trips(work, math.ceil(share * trips_of(work)))
    rows = share * side.number
    if rows.denominator == 1:
        return replace(work, gm=replace(side, number=int(rows)))
    length = math.ceil(share * side.size_bytes)
    return replace(work, gm=replace(side, number=1, length=length, pitch=length))
