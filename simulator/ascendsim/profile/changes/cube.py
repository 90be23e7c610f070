"""The tiles of a matrix product: their shape, their order, and the last round of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from itertools import product

from ascendsim.profile.changes.bench import Bench, Trial, counted, listed, places, simplest
from ascendsim.profile.changes.frames import Call, Content
from ascendsim.profile.changes.handovers import (
    can_hand_over_in_pieces,
    handed_over_in_pieces,
    is_for_a_piece,
)
from ascendsim.profile.changes.loops import Tiles
from ascendsim.profile.changes.sides import joined
from ascendsim.profile.changes.trips import NewTile, Tile, unchanged
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Change
from ascendsim_isa.cube.fixpipe import Fixpipe
from ascendsim_isa.cube.fractals import FRACTAL_ROWS
from ascendsim_isa.cube.mmad import Mmad
from ascendsim_isa.instructions import GmSide, Kind, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.machine import AIC, L0A, L0A_MX, L0C, L1, Memory
from ascendsim_isa.sizes import round_up

_FACTORS = (1, 2, 4, 8, 16)
_BAND_ROWS = (4, 8, 16)
_SPLITS = (2, 4, 8)
_PIECES_TRIED = (2, 4, 8)
_NOT_TRIED_IN_MIXED = " Not tried, and perhaps faster still: vector calls on the whole tile."
_BUSY_CORES = 0.8  # The share of them that must have a tile, as a mean over the rounds.
_REREAD_WORTH_TRYING = 1.3  # The bytes read from HBM, over those of the arrays.

_Grid = list[list[int]]  # By row and column, the index of a tile.
_Works = tuple[tuple[Work, ...], ...]  # By row and column, the work of one slot.


class _Side(Enum):
    LEFT = auto()
    RIGHT = auto()
    RESULT = auto()


def _sides(works: Sequence[Work]) -> list[_Side]:
    """Going backwards, a copy is of the left operand if it fills what a load into L0A reads."""
    wanted = Intervals()
    sides = []
    for work in reversed(works):
        written = [(start, end) for start, end, writes in work.extents if writes]
        to_l0a = work.destination is not None and work.destination.memory in (L0A, L0A_MX)
        if isinstance(work, Mmad | Fixpipe) or work.pipe.seat:
            sides.append(_Side.RESULT)
        elif to_l0a or any(wanted.meets(*part) for part in written):
            sides.append(_Side.LEFT)
            for part in written:
                wanted.remove(*part)
            for start, end, writes in work.extents:
                if not writes:
                    wanted.add(start, end)
        else:
            sides.append(_Side.RIGHT)
    return sides[::-1]


class _Product:
    """The tiles on a grid for each matrix: those of a row load the same of A, of a column of B."""

    def __init__(self, bench: Bench, tiles: Tiles) -> None:
        self.bench = bench
        self.tiles = tiles
        self.is_mixed = bool(bench.result.vector_cores)
        self.ordered = tiles.in_turn
        self.works = [call.work for call in tiles.loop.layout.tiles_of(tiles.longest)[0]]
        self.sides = _sides(self.works)
        self._first_mmad = next(x for x, work in enumerate(self.works) if isinstance(work, Mmad))
        self.mmad = max(map(self.mmad_of, self.ordered), key=lambda mmad: mmad.m * mmad.n)
        self.grids = self._grids()
        self.loop_line = bench.source.outer_loop(tiles.store_site)

    def mmad_of(self, tile: Tile) -> Mmad:
        mmad = tile[self._first_mmad].work
        assert isinstance(mmad, Mmad)
        return mmad

    def _grids(self) -> list[_Grid]:
        """None of them, unless each is full."""
        left, right = (self._loads(side) for side in (_Side.LEFT, _Side.RIGHT))
        rows: defaultdict[tuple[int, ...], dict[tuple[int, ...], int]] = defaultdict(dict)
        for index, tile in enumerate(self.ordered):
            row = rows[tuple(tile[slot].operand for slot in left)]
            row[tuple(tile[slot].operand for slot in right)] = index
        if sum(map(len, rows.values())) < len(self.ordered):
            return []
        grids: defaultdict[frozenset[tuple[int, ...]], _Grid] = defaultdict(list)
        for _, row in sorted(rows.items()):
            grids[frozenset(row)].append([index for _, index in sorted(row.items())])
        columns = [column for grid in grids for column in grid]
        return list(grids.values()) if len(set(columns)) == len(columns) else []

    def _loads(self, side: _Side) -> list[int]:
        """The slot of the first copy from each array."""
        slots = {}
        for slot, work in reversed(list(enumerate(self.works))):
            if work.gm and self.sides[slot] is side:
                slots[work.gm.array] = slot
        return sorted(slots.values())

    def dealt(self, tiles: Sequence[NewTile]) -> int:
        """The cycles of a launch whose blocks take these in turn."""
        return self.bench.cycles(self.tiles.dealt(tiles, len(self.bench.jobs)))


def other_tiles(bench: Bench) -> Iterator[Trial]:
    if not bench.result.cube_cores or len(bench.jobs) > bench.at_once:
        return
    is_even = len({len(job.operands) for job in bench.jobs}) == 1
    if not bench.has_room and is_even:
        return
    tiles = Tiles(bench)
    mmads = [call.work for tile in tiles.all[:1] for call in tile if isinstance(call.work, Mmad)]
    if len({(mmad.m, mmad.n, mmad.address) for mmad in mmads}) != 1 or tiles.short:
        return
    matrix = _Product(bench, tiles)
    calls = [x for call in tiles.all[0] for x in (*call.lead_in, call)]
    can_reshape = all(call.work.kind is not Kind.SCALAR for call in calls)
    if can_reshape and matrix.is_mixed:
        is_of_fractals = matrix.mmad.m % FRACTAL_ROWS == matrix.mmad.n % FRACTAL_ROWS == 0
        can_reshape = is_of_fractals and can_hand_over_in_pieces(bench, tiles)
    elif can_reshape:
        yield from _split_last_round(matrix)
    if matrix.grids and bench.could_gain(1 - bench.working_share(Role.CUBE)):
        if can_reshape:
            yield from _larger_tiles(matrix)
        yield from _other_order(matrix)


def _larger_tiles(matrix: _Product) -> Iterator[Trial]:
    mmad = matrix.mmad
    rows = max(map(len, matrix.grids))
    columns = max(len(grid[0]) for grid in matrix.grids)
    growths = [x for x in product(_FACTORS, _FACTORS) if x[0] < 2 * rows and x[1] < 2 * columns]
    growths.remove((1, 1))
    growths.sort(key=lambda x: 1 / (x[0] * mmad.m) + 1 / (x[1] * mmad.n))
    possible = [growth for growth in growths if not _too_small(matrix, *growth)]
    blocks = len(matrix.bench.jobs)

    def use_of_cores(growth: tuple[int, int]) -> float:
        count = len(_groups(matrix, *growth))
        return count / round_up(count, blocks)

    # The one that loads least; and the best that leaves few cores idle, if that is another.
    spread = [growth for growth in possible if use_of_cores(growth) > _BUSY_CORES]
    tried = dict.fromkeys([*spread[:1], *possible[:1]])
    if matrix.is_mixed:  # The cube may have to wait until the last of many pieces is taken.
        by_pieces = {taller * wider: (taller, wider) for taller, wider in reversed(spread)}
        tried = dict.fromkeys(by_pieces[x] for x in _PIECES_TRIED if x in by_pieces) | tried
    if not tried:  # Shorter steps along K would make room anywhere but in L0C.
        spread = [
            x
            for x in growths
            if L0C not in _too_small(matrix, *x) and use_of_cores(x) > _BUSY_CORES
        ]
        tried = dict.fromkeys(spread[:1])
    yield from simplest(trial for growth in tried for trial in _grown(matrix, *growth))


def _too_small(matrix: _Product, taller: int, wider: int) -> list[Memory]:
    """The memories that could not hold tiles so much larger."""
    in_l1 = dict.fromkeys(_Side, 0)
    for work, side in zip(matrix.works, matrix.sides, strict=True):
        if work.gm and work.destination and work.destination.memory is L1:
            in_l1[side] += work.moved_bytes
    left_share = in_l1[_Side.LEFT] / (sum(in_l1.values()) or 1)
    in_l1_factor = left_share * taller + (1 - left_share) * wider
    factors: dict[Memory, float] = dict.fromkeys(AIC.memories, wider)  # Most hold columns.
    factors |= {L0A: taller, L0A_MX: taller, L0C: taller * wider, L1: in_l1_factor}
    bench = matrix.bench
    added = {x: bench.result.used_bytes(x.name) * (factor - 1) for x, factor in factors.items()}
    return [memory for memory in added if added[memory] > bench.free_bytes(memory.name)]


def _bands(grid: _Grid, rows: int) -> list[_Grid]:
    return [grid[top : top + rows] for top in range(0, len(grid), rows)]


def _groups(matrix: _Product, taller: int, wider: int) -> list[_Grid]:
    """The tiles that make up each larger one, in the order in which the kernel reaches those."""
    groups = []
    for grid in matrix.grids:
        for rows in _bands(grid, taller):
            for left in range(0, len(grid[0]), wider):
                groups.append([row[left : left + wider] for row in rows])
    return sorted(groups, key=lambda group: group[0][0])


def _as_one(bench: Bench, works: _Works, down: int, across: int) -> Work | None:
    """In GM, each lies that many bytes from the one above it, and from the one to its left."""
    first = works[0][0]
    parts = [work for row in works for work in row]
    if isinstance(first, Mmad):
        m = sum(row[0].m for row in works if isinstance(row[0], Mmad))
        n = sum(work.n for work in works[0] if isinstance(work, Mmad))
        return replace(first, m=m, n=n)
    if first.gm is None:
        large = replace(first)
        bench.give_cycles(large, sum(map(bench.cube_cycles, parts)))
        return large
    side = _joined_in_gm(works, down, across)
    if side is None:
        return None
    if isinstance(first, Fixpipe):
        pieces = [piece for part in parts if isinstance(part, Fixpipe) for piece in part.pieces]
        return replace(first, gm=side, pieces=tuple(pieces))
    return replace(first, gm=side)


def _joined_tiles(matrix: _Product, taller: int, wider: int) -> list[list[NewTile]]:
    """The trips of each: one, or one for each piece. None of them, if a copy cannot be joined."""
    as_one = cache(partial(_as_one, matrix.bench))
    larger: list[list[NewTile]] = []
    slots = range(len(matrix.works))
    in_pieces = {
        x for x in slots if matrix.is_mixed and is_for_a_piece(matrix.bench, matrix.works[x])
    }
    for group in _groups(matrix, taller, wider):
        whole = [[matrix.ordered[index] for index in row] for row in group]
        first_column = [row[:1] for row in whole]
        parts = {_Side.LEFT: first_column, _Side.RIGHT: whole[:1], _Side.RESULT: whole}
        pieces = [small for row in whole for small in row] if in_pieces else whole[0][:1]
        trips: list[list[Content]] = []
        for piece in pieces:
            trips.append([(piece[slot],) if slot in in_pieces else () for slot in slots])
        for slot, side in enumerate(matrix.sides):
            if slot in in_pieces:
                continue
            calls = [[small[slot] for small in row] for row in parts[side]]
            corner = calls[0][0]
            steps = _steps(calls) if corner.work.gm else (0, 0)
            if steps is None:
                return []
            work = as_one(tuple(tuple([call.work for call in row]) for row in calls), *steps)
            if work is None:
                return []
            trips[0][slot] = (Call(work, corner.operand),)
        larger.append(list(trips))
    return larger


def _grown(matrix: _Product, taller: int, wider: int) -> Iterator[Trial]:
    larger = _joined_tiles(matrix, taller, wider)
    if not larger:
        return
    mmad = matrix.mmad
    opening = (
        f"Tiles of {mmad.m} by {mmad.n} load too many bytes for what they multiply, so bandwidth "
        f"or the issue of so many loads starves the cube; with tiles of {taller * mmad.m} by "
        f"{wider * mmad.n} (the Mmad is at {places([mmad.site])}),"
    )
    bench = matrix.bench
    blocks = len(bench.jobs)
    shares = [[trip for trips in larger[at::blocks] for trip in trips] for at in range(blocks)]
    jobs = [matrix.tiles.job(share) for share in shares if share]
    if matrix.is_mixed:
        jobs, words = handed_over_in_pieces(bench, jobs, matrix.works, taller * wider)
        opening += f" {words},"
    full = [memory.name for memory in _too_small(matrix, taller, wider)]
    if full:
        opening += f" for which only shorter steps along K would make room in {listed(full)},"
    cycles = bench.cycles(jobs)
    postscript = _NOT_TRIED_IN_MIXED if matrix.is_mixed else ""
    yield Trial(Change.LARGER_CUBE_TILES, matrix.loop_line, opening, cycles, bool(full), postscript)


def _steps(calls: list[list[Call]]) -> tuple[int, int] | None:
    """The bytes from a copy to the one below and to the one beside it, if those never vary."""
    corner = calls[0][0].operand
    down = calls[1][0].operand - corner if len(calls) > 1 else 0
    across = calls[0][1].operand - corner if len(calls[0]) > 1 else 0
    for row, own in enumerate(calls):
        for column, call in enumerate(own):
            if call.operand != corner + row * down + column * across:
                return None
    return down, across


def _joined_in_gm(works: _Works, down: int, across: int) -> GmSide | None:
    rows = [joined([work.gm for work in row if work.gm], across) for row in works]
    return joined([row for row in rows if row], down) if all(rows) else None


def _other_order(matrix: _Product) -> Iterator[Trial]:
    bench = matrix.bench
    arrays = {work.gm.array for work in matrix.works if work.gm and not work.gm.writes}
    rereads = bench.result.traffic.hbm_read_bytes / (sum(x.size_bytes for x in arrays) or 1)
    if rereads < _REREAD_WORTH_TRYING:
        return
    trials = []
    most_rows = max(map(len, matrix.grids))
    for band in dict.fromkeys(min(rows, most_rows) for rows in _BAND_ROWS):
        order: list[int] = []
        for grid in matrix.grids:
            for rows in _bands(grid, band):
                order += [index for column in zip(*rows, strict=True) for index in column]
        cycles = matrix.dealt([unchanged(matrix.ordered[index]) for index in order])
        opening = (
            f"L2 loses the operands before their reuse, so HBM sends them {rereads:.1f} times; "
            "with the tiles dealt in turn, column by column in bands of "
            f"{counted(band, 'row')} of tiles,"
        )
        trials.append(Trial(Change.TILE_ORDER, matrix.loop_line, opening, cycles))
    yield from simplest(trials)


def _split_last_round(matrix: _Product) -> Iterator[Trial]:
    """The tiles of a last round that leaves cores idle are cut into strips of rows."""
    bench = matrix.bench
    tiles = matrix.tiles
    rounds = tiles.loop.trips
    last = [own[-1] for own in tiles.by_block if len(own) == rounds]
    if any(len(own) < rounds - 1 for own in tiles.by_block) or not bench.could_gain(1 / rounds):
        return
    blocks = len(bench.jobs)
    heights = [round_up(-(-matrix.mmad.m // strips), FRACTAL_ROWS) for strips in _SPLITS]
    tile_rows = [matrix.mmad_of(tile).m for tile in last]
    heights = [x for x in heights if len(last) < sum(-(-m // x) for m in tile_rows) <= blocks]
    if not heights or not all(_has_rows_in_gm(matrix, tile) for tile in last):
        return
    height = heights[-1]

    @cache
    def strip_of(work: Work, rows: int, whole_rows: int) -> Work:
        if isinstance(work, Mmad):
            return replace(work, m=rows)
        strip = replace(work, gm=work.gm and replace(work.gm, number=rows))
        if isinstance(work, Fixpipe) or not work.gm:
            bench.give_cycles(strip, bench.cube_cycles(work) * rows / whole_rows)
        return strip

    strips = []
    for tile, whole_rows in zip(last, tile_rows, strict=True):
        for top in range(0, whole_rows, height):
            calls = list(tile)
            for slot, (work, operand, _) in enumerate(tile):
                if matrix.sides[slot] is not _Side.RIGHT:
                    strip = strip_of(work, min(height, whole_rows - top), whole_rows)
                    calls[slot] = Call(strip, operand + top * work.gm.pitch if work.gm else operand)
            strips.append(calls)
    shares = [[*own[: rounds - 1], *strips[at : at + 1]] for at, own in enumerate(tiles.by_block)]
    jobs = [tiles.job(list(map(unchanged, share))) for share in shares if share]
    opening = (
        f"The last round has {counted(len(last), 'tile')} for {blocks} cores; with that round cut "
        f"into {len(strips)} strips of {height} rows, one to a core,"
    )
    yield Trial(Change.SPLIT_LAST_ROUND, matrix.loop_line, opening, bench.cycles(jobs))


def _has_rows_in_gm(matrix: _Product, tile: Tile) -> bool:
    """Whether each burst of A and of the result is one row of the tile."""
    pairs = zip(tile, matrix.sides, strict=True)
    cut = [call.work.gm for call, side in pairs if side is not _Side.RIGHT]
    return all(side.number == matrix.mmad_of(tile).m for side in cut if side)
