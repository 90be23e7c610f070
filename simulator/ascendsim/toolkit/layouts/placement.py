"""Which element of a matrix each place of a tensor holds."""

from dataclasses import dataclass

import numpy as np

from ascendsim_isa.cube.fractals import FRACTAL_ROWS
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array, DataType
from ascendsim_isa.machine import L0A, L0B, L0C, L1, Memory

# What `Placement.contents` has where there is no element of the matrix.
UNDEFINED = -1
PADDING = -2

LINES_PER_GROUP = FRACTAL_ROWS
_L0C_LINE_ELEMENTS = 16


@dataclass(frozen=True, eq=False)
class Placement:
    """A memory is shown in lines, and those in groups. In a cube core, a group is a fractal.

    `contents` gives for each offset the flat index of an element, or UNDEFINED or PADDING.
    """

    shape: tuple[int, int]
    memory: Memory
    dtype: DataType
    contents: Array

    @property
    def line_elements(self) -> int:
        if self.memory is L0C:
            return _L0C_LINE_ELEMENTS
        return BLOCK_BYTES // self.dtype.sizeof()

    @property
    def group_elements(self) -> int:
        return LINES_PER_GROUP * self.line_elements

    @property
    def group_starts(self) -> range:
        return range(0, len(self.contents), self.group_elements)

    def group_title(self, start: int) -> str:
        end = min(start + self.group_elements, len(self.contents))
        size_bytes = self.dtype.sizeof()
        extent = f"bytes {start * size_bytes} to {end * size_bytes - 1}"
        if self.memory in (L1, L0A, L0B, L0C):
            return f"fractal {start // self.group_elements}, {extent}"
        return extent

    def lines_of_group(self, start: int) -> dict[int, Array]:
        """The contents of each line, by its first offset."""
        end = min(start + self.group_elements, len(self.contents))
        width = self.line_elements
        return {first: self.contents[first : first + width] for first in range(start, end, width)}

    def offsets(self) -> Array:
        """The lowest offset of each element, or -1."""
        places = np.flatnonzero(self.contents >= 0)
        elements, firsts = np.unique(self.contents[places], return_index=True)
        offsets = np.full(self.shape, -1)
        offsets.flat[elements] = places[firsts]
        return offsets
