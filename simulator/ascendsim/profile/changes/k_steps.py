"""Steps along K that are so short that their loads and syncs starve the cube."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

from ascendsim.profile.changes.bench import Bench, Trial, crosses_cores, listed, simplest
from ascendsim.profile.changes.frames import Call
from ascendsim.profile.changes.inner_loops import InnerLoops
from ascendsim.profile.changes.sides import joined
from ascendsim.profile.changes.source import inner_loop
from ascendsim.profile.changes.trips import NewTile, Tile, Trips, innermost_loops, unchanged
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Change
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.cube.moves import Move
from ascendsim_isa.instructions import GmSide, Work
from ascendsim_isa.machine import L0A, L0B, L1

_FACTORS = (2, 4, 8, 16)
_GROWING = (L1, L0A, L0B)


def longer_k_steps(bench: Bench) -> Iterator[Trial]:
    if not bench.result.cube_cores or not bench.flags_stay_in_their_block:
        return
    factors = [factor for factor in _FACTORS if _fits(bench, factor)]
    if not factors or not bench.could_gain(1 - bench.working_share(Role.CUBE)):
        return
    loops = InnerLoops(bench)
    joiner = _StepJoiner(bench)
    steps: dict[Work, int] = {}  # By the first Mmad of a sum, how many it has.
    for plan, job in {job.plan: job for job in bench.jobs}.items():
        for loop in innermost_loops(plan, _is_a_load):
            tiles = loop.tiles_of(job)
            if _is_one_sum(loop, tiles):
                loops.add(loop, joiner)
                steps[tiles[0][-1].work] = len(tiles)
    if not steps:
        return
    mmad = max(steps, key=steps.__getitem__)
    assert isinstance(mmad, Mmad)
    trials = []
    for factor in [factor for factor in factors if factor <= steps[mmad]][-2:]:
        opening = (
            f"Steps of {mmad.k} along K load little at a time, and each pays for its issue and "
            f"syncs; with steps of {factor * mmad.k}, and buffers {factor} times as large in "
            f"{listed(memory.name for memory in _GROWING)},"
        )
        cycles = bench.cycles(loops.jobs(factor))
        trials.append(Trial(Change.LARGER_CUBE_TILES, inner_loop(mmad.site), opening, cycles))
    yield from simplest(trials)


def _fits(bench: Bench, factor: int) -> bool:
    names = [memory.name for memory in _GROWING]
    return all((factor - 1) * bench.result.used_bytes(x) <= bench.free_bytes(x) for x in names)


def _is_a_load(work: Work) -> bool:
    return isinstance(work, Move) and work.gm is not None


def _is_one_sum(loop: Trips, tiles: list[Tile]) -> bool:
    """Whether each trip takes the next slice of both operands through L1 and L0, and adds it."""
    *moves, first = [call.work for call in tiles[0]]
    targets = sorted(move.destination.memory.name for move in moves if isinstance(move, Move))
    if len(moves) != len(targets) or targets != [L0A.name, L0B.name, L1.name, L1.name]:
        return False
    if not isinstance(first, Mmad) or any(map(crosses_cores, loop.instructions)):
        return False
    for later in (tile[-1].work for tile in tiles[1:]):
        if not isinstance(later, Mmad) or not later.accumulates or later.address != first.address:
            return False
    loads = [(slot, move.gm) for slot, move in enumerate(moves) if move.gm]
    for slot, side in loads:
        seen = {b[slot].operand - a[slot].operand for a, b in pairwise(tiles)}
        if seen != {_step_along_k(side, first)}:
            return False
    extents = [extent for tile in tiles[:2] for call in tile[:-1] for extent in call.work.extents]
    loads_ahead = any(loop.carried.meets(start, end) for start, end, _ in extents)
    return len(loads) == 2 and not loads_ahead


def _step_along_k(side: GmSide, mmad: Mmad) -> int | None:
    """In bytes. K runs either along the bursts, or from one to the next."""
    bits = mmad.left.dtype.bits
    if 8 * side.length == bits * mmad.k and side.pitch > side.length:
        return side.length
    return side.number * side.pitch if side.number == mmad.k else None


class _StepJoiner:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._as_one = cache(self._work_for)

    def joined(self, tiles: Sequence[Tile], factor: int) -> list[NewTile]:
        """Steps whose loads do not fit together stay as they are."""
        longer: list[NewTile] = []
        for first in range(0, len(tiles), factor):
            steps = tiles[first : first + factor]
            tile = []
            for calls in zip(*steps, strict=True):
                step_bytes = (
                    calls[1].operand - calls[0].operand if calls[1:] and calls[0].work.gm else 0
                )
                work = self._as_one(tuple([call.work for call in calls]), step_bytes)
                if work:
                    tile.append((Call(work, calls[0].operand),))
            longer += [tile] if len(tile) == len(steps[0]) else map(unchanged, steps)
        return longer

    def _work_for(self, works: tuple[Work, ...], step_bytes: int) -> Work | None:
        first = works[0]
        if isinstance(first, Mmad):
            return replace(first, k=sum(work.k for work in works if isinstance(work, Mmad)))
        if first.gm:
            side = joined([work.gm for work in works if work.gm], step_bytes)
            return replace(first, gm=side) if side else None
        feed = replace(first)
        self._bench.give_cycles(feed, sum(map(self._bench.cube_cycles, works)))
        return feed
