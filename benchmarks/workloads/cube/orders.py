"""Which tiles of a product each core computes, and in which order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ascendsim import asc

BAND_TILES = 4


class Tile(NamedTuple):
    """A rectangle of the output. Where there are several matrices B, `group` chooses one."""

    row: int
    column: int
    rows: int
    columns: int
    group: int = 0


Grid = list[list[Tile]]


def cut(area: Tile, rows: int, columns: int) -> Grid:
    """The area's rows of tiles. Those at its edges may be smaller."""
    row_end = area.row + area.rows
    column_end = area.column + area.columns
    grid = []
    for row in range(area.row, row_end, rows):
        height = min(rows, row_end - row)
        line = []
        for column in range(area.column, column_end, columns):
            width = min(columns, column_end - column)
            line.append(Tile(row, column, height, width, area.group))
        grid.append(line)
    return grid


def by_rows(grid: Grid) -> list[Tile]:
    return [tile for line in grid for tile in line]


def by_columns(grid: Grid) -> list[Tile]:
    return [tile for column in zip(*grid, strict=True) for tile in column]


def by_bands(grid: Grid) -> list[Tile]:
    """By columns within bands of four rows, there and back. The last band takes what is left."""
    bands = max(1, len(grid) // BAND_TILES)
    tiles = []
    for number in range(bands):
        first = number * BAND_TILES
        end = len(grid) if number == bands - 1 else first + BAND_TILES
        band = grid[first:end]
        if number % 2:
            band = [line[::-1] for line in band]
        tiles += by_columns(band)
    return tiles


def my_core() -> int:
    """The cube core's index, which its vector cores share."""
    return asc.get_block_idx() // asc.get_task_ratio()


@dataclass(frozen=True)
class Dealt:
    """The tiles are numbered, and dealt round the cores like cards.

    With `halves_last_round`, a last round that would leave half of the cores idle has each of its
    tiles cut into a left and a right half.
    """

    numbering: Callable[[Grid], list[Tile]]
    halves_last_round: bool = False

    def my_tiles(self, output: Tile, rows: int, columns: int) -> list[Tile]:
        cores = asc.get_block_num()
        tiles = self.numbering(cut(output, rows, columns))
        left_over = len(tiles) % cores
        if self.halves_last_round and 0 < left_over <= cores // 2:
            last_round = tiles[-left_over:]
            tiles = tiles[:-left_over]
            for tile in last_round:
                tiles += by_rows(cut(tile, rows, columns // 2))
        return tiles[my_core() :: cores]


@dataclass(frozen=True)
class Blocks:
    """Blocks of many tiles are numbered by columns, and dealt. `walk` orders a block's tiles.

    With `storey_rows`, all blocks of the first so many rows come before any of the next.
    With `first_tiles`, only so many tiles of each block are computed, for a short run.
    """

    rows: int
    columns: int
    walk: Callable[[Grid], list[Tile]] = by_columns
    storey_rows: int | None = None
    first_tiles: int | None = None

    def my_tiles(self, output: Tile, rows: int, columns: int) -> list[Tile]:
        blocks = []
        for storey in by_rows(cut(output, self.storey_rows or output.rows, output.columns)):
            blocks += by_columns(cut(storey, self.rows, self.columns))
        tiles = []
        for block in blocks[my_core() :: asc.get_block_num()]:
            tiles += self.walk(cut(block, rows, columns))[: self.first_tiles]
        return tiles
