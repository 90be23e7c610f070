"""Transposes: of whole axes, and of sixteen blocks that may lie anywhere."""

from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array, unsigned
from ascendsim_isa.grids import Grid
from ascendsim_isa.rearranging.work import Rearrangement
from ascendsim_isa.records import shared_record

BLOCKS = 16  # In a repeat of TransDataTo5HD.
HALF_BLOCK_BYTES = BLOCK_BYTES // 2


@shared_record
class AxisSwap(Rearrangement):
    """Two grids of one shape, whose strides differ."""

    target: Grid
    source: Grid

    def move(self, target: Array, source: Array, values: Array) -> None:
        self.target.view(target)[...] = self.source.view(source)


@shared_record
class BlockTranspose(Rearrangement):
    """`targets` and `sources` number cells of UB, by repeat and entry.

    A cell is a block; or for elements of one byte, the half of it that is used.
    """

    element_bytes: int
    targets: Array
    sources: Array

    def move(self, target: Array, source: Array, values: Array) -> None:
        cell_bytes = HALF_BLOCK_BYTES if self.element_bytes == 1 else BLOCK_BYTES
        rows = len(source)
        cells = source.reshape(rows, -1, cell_bytes).take(self.sources, axis=1)
        swapped = cells.view(unsigned(self.element_bytes)).swapaxes(-1, -2).copy()
        new_cells = swapped.view(source.dtype).reshape(cells.shape)
        target.reshape(rows, -1, cell_bytes)[:, self.targets] = new_cells
