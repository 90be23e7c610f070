"""Which core computes which block of the output.

The blocks are numbered, and dealt to the cores like cards. The blocks of one round are computed at
the same time. If they lie close together, they share rows of A and columns of B, and only the first
core to ask for those has to wait for HBM: the others find them in L2. So the numbers do not run
along the rows. They run down each column of a window, a band that is a few blocks high:

     0  4  8 12
     1  5  9 13     The first window goes to the right,
     2  6 10 14
     3  7 11 15
    28 24 20 16
    29 25 21 17     and the next comes back, so it starts with the columns of B that L2 has.
    30 26 22 18
    31 27 23 19
"""

from collections.abc import Iterator
from typing import NamedTuple

from ascendsim import asc
from ascendsim_kernels.matmuls.plan import Plan


class Block(NamedTuple):
    """A rectangle of one matrix of y. Those at the edges are smaller."""

    batch: int
    first_row: int
    first_column: int
    rows: int
    columns: int

    def start_in_y(self, plan: Plan) -> int:
        row = self.batch * plan.problem.m + self.first_row
        return row * plan.problem.n + self.first_column


def _place_in_windows(number: int, rows: int, columns: int, window: int) -> tuple[int, int]:
    """The row and the column of a block, counted in blocks."""
    window = min(window, rows)
    last_window = rows // window - 1
    which = min(number // (columns * window), last_window)
    height = window
    if which == last_window:
        height = rows - window * last_window  # It also takes the rows that are left over.

    column, row = divmod(number - which * window * columns, height)
    if which % 2:
        column = columns - 1 - column
    return which * window + row, column


def _blocks_in_a_matrix(plan: Plan) -> tuple[int, int]:
    rows = asc.ceildiv(plan.problem.m, plan.tiles.base_m)
    columns = asc.ceildiv(plan.problem.n, plan.tiles.base_n)
    return rows, columns


def _numbered_block(plan: Plan, number: int) -> Block:
    tiles = plan.tiles
    block_rows, block_columns = _blocks_in_a_matrix(plan)
    batch, number = divmod(number, block_rows * block_columns)
    row, column = _place_in_windows(number, block_rows, block_columns, tiles.window)
    first_row = row * tiles.base_m
    first_column = column * tiles.base_n
    rows = min(tiles.base_m, plan.problem.m - first_row)
    columns = min(tiles.base_n, plan.problem.n - first_column)
    return Block(batch, first_row, first_column, rows, columns)


def _tail_parts(plan: Plan, block: Block) -> Iterator[Block]:
    """The parts of a block of the last round. At an edge, some are empty."""
    for row in range(0, plan.tiles.base_m, plan.tail_m):
        for column in range(0, plan.tiles.base_n, plan.tail_n):
            rows = min(plan.tail_m, block.rows - row)
            columns = min(plan.tail_n, block.columns - column)
            yield Block(
                block.batch, block.first_row + row, block.first_column + column, rows, columns
            )


def blocks_of(plan: Plan, core: int) -> Iterator[Block]:
    """The blocks that a cube core computes, in order."""
    cores = plan.tiles.cores
    block_rows, block_columns = _blocks_in_a_matrix(plan)
    total = plan.problem.batches * block_rows * block_columns
    left_over = total % cores
    for number in range(core, total - left_over, cores):
        yield _numbered_block(plan, number)

    # The last round has fewer blocks than cores, so several cores may share each block.
    if left_over:
        part_number, number = divmod(core, left_over)
        shared = _numbered_block(plan, total - left_over + number)
        parts = list(_tail_parts(plan, shared))
        if part_number < len(parts):
            part = parts[part_number]
            if part.rows > 0 and part.columns > 0:
                yield part
