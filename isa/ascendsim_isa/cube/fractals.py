"""The one layout of the cube's memories: a matrix cut into strips of columns, one after another.

A row of a strip has 32 bytes; in L0C, 16 elements. A *fractal* is 16 rows of a strip.
"""

from typing import NamedTuple

import numpy as np

from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array, DataType
from ascendsim_isa.grids import Grid, footprint_of
from ascendsim_isa.sizes import ceil_div

FRACTAL_ROWS = 16
FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES
RESULT_COLUMNS = 16
RESULT_ELEMENT_BYTES = 4
RESULT_ROW_BYTES = RESULT_COLUMNS * RESULT_ELEMENT_BYTES
UNIT_BYTES = 512  # Of L0C, for one unit flag.


def strip_columns(dtype: DataType) -> int:
    """The vendor's C0."""
    return 8 * BLOCK_BYTES // dtype.bits


def fractal_shape(dtype: DataType) -> str:
    return f"a fractal of {dtype} is {FRACTAL_ROWS} rows of {strip_columns(dtype)} elements"


class Strips(NamedTuple):
    """A matrix of `rows` by `row_bytes`, cut into strips that are `width_bytes` wide."""

    start: int
    rows: int
    row_bytes: int
    strip_pitch_bytes: int
    width_bytes: int = BLOCK_BYTES
    row_step: int = 1  # From one of its rows to the next, in rows of a strip.

    @property
    def grid(self) -> Grid:
        """Row by strip, with the whole width of the last strip."""
        strips = ceil_div(self.row_bytes, self.width_bytes)
        strides = (self.row_step * self.width_bytes, self.strip_pitch_bytes)
        return Grid(self.start, (self.rows, strips), strides, self.width_bytes)

    @property
    def exact_grids(self) -> list[Grid]:
        """Only the bytes of the matrix."""
        whole = self.grid
        full_strips, rest_bytes = divmod(self.row_bytes, self.width_bytes)
        grids = []
        if full_strips:
            grids.append(whole._replace(shape=(self.rows, full_strips)))
        if rest_bytes:
            start = self.start + full_strips * self.strip_pitch_bytes
            grids.append(Grid(start, (self.rows, 1), whole.strides, rest_bytes))
        return grids

    @property
    def footprint(self) -> Footprint:
        return footprint_of(self.exact_grids)

    def read(self, local: Array) -> Array:
        """A copy of its bytes: block by row by byte."""
        rows = self.grid.view(local).copy().view(np.uint8)
        return rows[..., : self.row_bytes]

    def write(self, local: Array, matrix: Array) -> None:
        """`matrix` is block by row by element. The rest of the last strip becomes zero."""
        cells = self.grid.view(local)
        rows = np.zeros(cells.shape, cells.dtype)
        rows.view(matrix.dtype)[..., : matrix.shape[-1]] = matrix
        cells[...] = rows


def result_strips(address: int, rows: int, columns: int, pitch_rows: int) -> Strips:
    """A matrix in L0C."""
    row_bytes = columns * RESULT_ELEMENT_BYTES
    return Strips(address, rows, row_bytes, pitch_rows * RESULT_ROW_BYTES, RESULT_ROW_BYTES)


def unpack_nibbles(packed: Array) -> Array:
    """4-bit elements, one to a byte. The first of a pair is in the low bits."""
    pairs = np.stack([packed & 15, packed >> 4], axis=-1)
    return pairs.reshape(*packed.shape[:-1], -1)
