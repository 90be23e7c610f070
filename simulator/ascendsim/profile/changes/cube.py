"""The tiles of a matrix product: their shape, their order, and the last round of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache
from itertools import product

from ascendsim.profile.changes.bench import Bench, Trial, simplest
from ascendsim.profile.changes.blocks import Tile, Tiles
from ascendsim.profile.changes.copies import several
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Change
from ascendsim.timing import cube
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.fractals import FRACTAL_ROWS
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.instructions import Work
from ascendsim_isa.machine import L0A, L0A_MX, L0B, L0C, L1
from ascendsim_isa.source import Site

_GROWTHS = ((2, 1), (1, 2), (2, 2), (4, 2), (2, 4), (4, 4))
_BAND_ROWS = (4, 8, 16)
_SPLITS = (2, 4, 8)
_REREAD_WORTH_TRYING = 1.3  # The bytes read from HBM, over those of the arrays.


class _Side(Enum):
    LEFT = auto()
    RIGHT = auto()
    RESULT = auto()


class _Product:
    """The tiles on a grid: those of a row load the same of A, and those of a column of B."""

    def __init__(self, bench: Bench, tiles: Tiles, mmad: Mmad) -> None:
        self.bench = bench
        self.tiles = tiles
        self.mmad = mmad
        works = set(tiles.longest.plan.tape.works)
        to_left = {x for x in works if x.destination and x.destination.memory in (L0A, L0A_MX)}
        self._to_left = to_left
        self.sides = self._sides(tiles.works)
        lefts = self._addresses(_Side.LEFT)
        rights = self._addresses(_Side.RIGHT)
        rows = {key: row for row, key in enumerate(sorted(set(lefts)))}
        columns = {key: column for column, key in enumerate(sorted(set(rights)))}
        self.rows = len(rows)
        self.columns = len(columns)
        self.grid: dict[tuple[int, int], Tile] = {}
        for left, right, tile in zip(lefts, rights, tiles.all, strict=True):
            self.grid[rows[left], columns[right]] = tile
        self.is_whole = len(self.grid) == len(tiles.all) == self.rows * self.columns
        self._side_by_site = {
            _key(x): side for x, side in zip(tiles.works, self.sides, strict=True)
        }

    def _sides(self, works: Sequence[Work]) -> list[_Side]:
        read = {x for work in self._to_left for x in work.extents if not x.writes}
        sides = []
        for work in works:
            written = [x for x in work.extents if x.writes]
            feeds_left = any(a.start < b.end and b.start < a.end for a, b in product(written, read))
            if isinstance(work, Mmad | Fixpipe):
                sides.append(_Side.RESULT)
            elif work in self._to_left or feeds_left:
                sides.append(_Side.LEFT)
            else:
                sides.append(_Side.RIGHT)
        return sides

    def side_of(self, work: Work) -> _Side:
        return self._side_by_site[_key(work)]

    def _addresses(self, side: _Side) -> list[tuple[int, ...]]:
        works = self.tiles.works
        numbers = [n for n, work in enumerate(works) if work.gm and self.sides[n] is side]
        return [tuple(tile[n] for n in numbers) for tile in self.tiles.all]

    def is_regular(self) -> bool:
        """Whether each copy moves on by the same distance from one tile to its neighbour."""
        numbers = [number for number, work in enumerate(self.tiles.works) if work.gm]
        corner = self.grid[0, 0]
        below = self.grid.get((1, 0), corner)
        beside = self.grid.get((0, 1), corner)
        for (row, column), tile in self.grid.items():
            for n in numbers:
                down_bytes = below[n] - corner[n]
                across_bytes = beside[n] - corner[n]
                expected = corner[n] + row * down_bytes + column * across_bytes
                if tile[n] != expected or min(down_bytes, across_bytes) < 0:
                    return False
        return True

    @property
    def load_site(self) -> Site:
        return next(work.site for work in self.tiles.works if work.gm)


def _key(work: Work) -> object:
    memory = work.destination.memory if work.destination else None
    return work.site, memory, work.gm and work.gm.array


def other_tiles(bench: Bench) -> Iterator[Trial]:
    result = bench.result
    if not result.cube_cores or result.vector_cores or len(bench.jobs) > bench.at_once:
        return
    is_even = len({len(job.operands) for job in bench.jobs}) == 1
    if not bench.has_room and is_even:
        return
    tiles = Tiles(bench)
    mmads = [work for work in tiles.works if isinstance(work, Mmad)]
    if not tiles.all or len({(mmad.m, mmad.n, mmad.address) for mmad in mmads}) != 1:
        return
    grid = _Product(bench, tiles, mmads[0])
    yield from _split_last_round(grid)
    if grid.is_whole and grid.is_regular() and bench.could_gain(1 - bench.working_share(Role.CUBE)):
        yield from _larger_tiles(grid)
        yield from _other_order(grid)


def _larger_tiles(grid: _Product) -> Iterator[Trial]:
    bench = grid.bench
    possible = [growth for growth in _GROWTHS if _fits(grid, *growth)]
    # The one that loads least; and the best that leaves no core idle, if that is another.
    possible.sort(key=lambda x: 1 / (x[0] * grid.mmad.m) + 1 / (x[1] * grid.mmad.n))
    spread = [(m, n) for m, n in possible if len(grid.grid) // (m * n) >= len(bench.jobs)]
    tried = dict.fromkeys([*spread[:1], *possible[:1]])
    yield from simplest(_grown(grid, taller, wider) for taller, wider in tried)


def _fits(grid: _Product, taller: int, wider: int) -> bool:
    if grid.rows % taller or grid.columns % wider:
        return False
    bench = grid.bench
    factors = {L0A: taller, L0B: wider, L0C: taller * wider, L1: max(taller, wider)}
    for memory, factor in factors.items():
        if bench.result.used_bytes(memory.name) * (factor - 1) > bench.free_bytes(memory.name):
            return False
    return True


def _grown(grid: _Product, taller: int, wider: int) -> Trial:
    bench = grid.bench
    counts = {_Side.LEFT: (taller, 1), _Side.RIGHT: (1, wider), _Side.RESULT: (taller, wider)}
    numbers = {_key(work): number for number, work in enumerate(grid.tiles.works)}

    @cache
    def grown(work: Work) -> Work:
        down, across = counts[grid.side_of(work)]
        if isinstance(work, Mmad):
            return replace(work, m=down * work.m, n=across * work.n)
        side = work.gm
        number = numbers[_key(work)]
        for times, neighbour in ((across, (0, 1)), (down, (1, 0))):
            if side and times > 1:
                step_bytes = grid.grid[neighbour][number] - grid.grid[0, 0][number]
                side = several(side, times, step_bytes)
        if isinstance(work, Fixpipe):
            count = down * across
            return replace(
                work, gm=side, matrices=work.matrices * count, pieces=work.pieces * count
            )
        large = replace(work, gm=side)
        if side is None:
            bench.give_cycles(large, down * across * cube.work_cycles(work, bench.device)[0])
        return large

    corners = product(range(0, grid.rows, taller), range(0, grid.columns, wider))
    job_of = grid.tiles.job_maker(lambda work, _: [grown(work)])
    jobs = grid.tiles.dealt([grid.grid[corner] for corner in corners], job_of, len(bench.jobs))
    cycles = bench.cycles(jobs)
    mmad = grid.mmad
    opening = (
        f"Tiles of {mmad.m} by {mmad.n} load too many bytes for what they multiply, so bandwidth "
        f"starves the cube; with tiles of {taller * mmad.m} by {wider * mmad.n},"
    )
    return Trial(Change.LARGER_CUBE_TILES, mmad.site, opening, cycles)


def _other_order(grid: _Product) -> Iterator[Trial]:
    bench = grid.bench
    arrays = {work.gm.array for work in grid.tiles.works if work.gm and not work.gm.writes}
    rereads = bench.result.traffic.hbm_read_bytes / (sum(x.size_bytes for x in arrays) or 1)
    blocks = len(bench.jobs)
    if rereads < _REREAD_WORTH_TRYING or len(grid.grid) > blocks * grid.tiles.loop.trips:
        return
    job_of = grid.tiles.job_maker()
    trials = []
    for band in dict.fromkeys(min(rows, grid.rows) for rows in _BAND_ROWS):
        order = sorted(grid.grid, key=lambda place: (place[0] // band, place[1], place[0]))
        jobs = grid.tiles.dealt([grid.grid[place] for place in order], job_of, blocks)
        opening = (
            f"L2 loses the operands before their reuse, so HBM sends them {rereads:.1f} times; "
            f"with the tiles dealt in turn, column by column in bands of {band} rows of tiles,"
        )
        trials.append(Trial(Change.TILE_ORDER, grid.load_site, opening, bench.cycles(jobs)))
    yield from simplest(trials)


def _split_last_round(grid: _Product) -> Iterator[Trial]:
    """The tiles of a last round that leaves cores idle are cut into strips of rows."""
    bench = grid.bench
    tiles = grid.tiles
    rounds = tiles.loop.trips
    last = [own[-1] for own in tiles.by_block if len(own) == rounds]
    if rounds > 1 and any(len(own) < rounds - 1 for own in tiles.by_block):
        return
    blocks = len(bench.jobs)
    rows = grid.mmad.m
    splits = [x for x in _SPLITS if x * len(last) <= blocks and rows % (x * FRACTAL_ROWS) == 0]
    cut = [x.gm for x in tiles.works if x.gm and grid.side_of(x) is not _Side.RIGHT]
    if not splits or not bench.could_gain(1 / rounds) or any(x.number != rows for x in cut):
        return
    strips = splits[-1]

    @cache
    def strip_of(work: Work) -> Work:
        if grid.side_of(work) is _Side.RIGHT:
            return work
        if isinstance(work, Mmad):
            return replace(work, m=rows // strips)
        side = work.gm and replace(work.gm, number=rows // strips)
        strip = replace(work, gm=side)
        if isinstance(work, Fixpipe) or side is None:
            bench.give_cycles(strip, cube.work_cycles(work, bench.device)[0] / strips)
        return strip

    pieces = []
    for tile, strip in product(last, range(strips)):
        operands = list(tile)
        for number, work in enumerate(tiles.works):
            if work.gm and grid.sides[number] is not _Side.RIGHT:
                operands[number] += strip * rows // strips * work.gm.pitch
        pieces.append(operands)
    job_of = tiles.job_maker(lambda work, trip: [strip_of(work) if trip == rounds - 1 else work])
    jobs = []
    for block in range(blocks):
        whole = tiles.by_block[block][: rounds - 1] if rounds > 1 else []
        own = [*whole, *pieces[block : block + 1]]
        if own:
            jobs.append(job_of(own))
    opening = (
        f"The last round has {len(last)} tiles for {blocks} cores; with each of those cut into "
        f"{strips} strips of {rows // strips} rows, one to a core,"
    )
    yield Trial(Change.SPLIT_LAST_ROUND, grid.mmad.site, opening, bench.cycles(jobs))
