"""Bytes that lie at regular strides, as a NumPy view or as a footprint."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array


@cache
def _cell(size_bytes: int) -> np.dtype[np.generic]:
    """NumPy copies a cell of any size as one item, which is much quicker than byte by byte."""
    if size_bytes in (1, 2, 4, 8):
        return np.dtype(f"u{size_bytes}")
    return np.dtype(f"V{size_bytes}")


class Grid(NamedTuple):
    """Cells of `cell_bytes`. Cell (i, j, ...) starts at start + i * strides[0] + j * strides[1]."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    cell_bytes: int

    @property
    def end(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        return self.start + sum((count - 1) * stride for count, stride in steps) + self.cell_bytes

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.cell_bytes

    def shifted(self, distance: int) -> "Grid":
        return self._replace(start=self.start + distance)

    def view(self, local: Array) -> Array:
        """The cells in each row of `local`."""
        rows, row_bytes = local.shape
        return self.view_at(local, 0, rows, row_bytes)

    def view_at(self, memory: Array, offset: int, rows: int, spacing: int) -> Array:
        """The cells, `rows` times: counted from `offset`, and then every `spacing` bytes."""
        shape = (rows, *self.shape)
        strides = (spacing, *self.strides)
        return np.ndarray(shape, _cell(self.cell_bytes), memory, self.start + offset, strides)

    def merged(self) -> "Grid":
        """The same bytes in as few and as large cells as can be, with the largest stride first."""
        cell_bytes = self.cell_bytes
        axes: list[tuple[int, int]] = []
        for stride, count in sorted(zip(self.strides, self.shape, strict=True)):
            if stride == cell_bytes:
                cell_bytes *= count
            elif count > 1:
                axes.insert(0, (count, stride))
        shape = tuple(count for count, _ in axes)
        strides = tuple(stride for _, stride in axes)
        return Grid(self.start, shape, strides, cell_bytes)

    def cell_starts(self) -> Array:
        starts = np.array([self.start])
        for count, stride in zip(self.shape, self.strides, strict=True):
            starts = np.add.outer(starts, stride * np.arange(count)).reshape(-1)
        return starts


def footprint_of(grids: Sequence[Grid]) -> Footprint:
    merged = [grid.merged() for grid in grids]
    start = min(grid.start for grid in merged)
    end = max(grid.end for grid in merged)
    if len(merged) == 1 and not merged[0].shape:
        return Footprint(start, end)
    used = np.zeros(end - start, bool)
    for grid in merged:
        shape = (*grid.shape, grid.cell_bytes)
        np.ndarray(shape, bool, used, grid.start - start, (*grid.strides, 1))[...] = True
    return Footprint(start, end, None if used.all() else used)


def any_overlap(grids: Sequence[Grid]) -> bool:
    """Whether some byte belongs to two cells."""
    merged = [grid.merged() for grid in grids]
    span_bytes = max(grid.end for grid in merged) - min(grid.start for grid in merged)
    if sum(grid.size_bytes for grid in merged) > span_bytes:
        return True
    if len(merged) == 1 and is_nested(merged[0]):
        return False
    starts = np.concatenate([grid.cell_starts() for grid in merged])
    ends = np.concatenate([grid.cell_starts() + grid.cell_bytes for grid in merged])
    order = starts.argsort()
    return bool((starts[order][1:] < ends[order][:-1]).any())


def is_nested(grid: Grid) -> bool:
    """Whether each stride steps over all that the smaller ones reach."""
    reach_bytes = grid.cell_bytes
    for count, stride in zip(grid.shape[::-1], grid.strides[::-1], strict=True):
        if count > 1 and stride < reach_bytes:
            return False
        reach_bytes += (count - 1) * stride
    return True


def evenly_spaced(offsets: Sequence[int]) -> list[tuple[slice, int, int]]:
    """The blocks that one view of GM can serve: their rows, the first offset, and the spacing."""
    first = offsets[0]
    count = len(offsets)
    if offsets.count(first) == count:
        return [(slice(0, count), first, 0)]
    spacing = offsets[1] - first
    if spacing > 0 and list(offsets) == list(range(first, first + count * spacing, spacing)):
        return [(slice(0, count), first, spacing)]
    return [(slice(row, row + 1), offset, 0) for row, offset in enumerate(offsets)]
