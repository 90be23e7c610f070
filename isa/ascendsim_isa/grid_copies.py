"""A copy between GM and UB with any number of strides: an N-D copy, or one in loop mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.grids import Grid, evenly_spaced, footprint_of
from ascendsim_isa.instructions import Atomic, GmSide, Kind, ScalarStep, Touch, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.records import shared_record
from ascendsim_isa.transfers import store


def without_repeats(grid: Grid) -> Grid:
    """The same bytes, less the axes that stay in one place."""
    axes = [
        (count, stride) for count, stride in zip(grid.shape, grid.strides, strict=True) if stride
    ]
    shape = tuple(count for count, _ in axes)
    strides = tuple(stride for _, stride in axes)
    return Grid(grid.start, shape, strides, grid.cell_bytes)


def side_of(
    far: Grid, array: GmArray, writes: bool, atomic: Atomic | None, bypass_l2: bool
) -> GmSide:
    """The bytes of a grid as runs. Its longest axis numbers them, so that the planes are few."""
    runs = without_repeats(far).merged()
    axes = sorted(zip(runs.shape, runs.strides, strict=True))
    number, pitch = axes.pop() if axes else (1, runs.cell_bytes)
    shape = tuple(count for count, _ in axes)
    strides = tuple(stride for _, stride in axes)
    planes = np.unique(Grid(0, shape, strides, 1).cell_starts()).tolist()
    return GmSide(array, number, runs.cell_bytes, pitch, writes, atomic, bypass_l2, tuple(planes))


class Margin(NamedTuple):
    """Padding in UB. Unless the copy has a filler, it repeats `edge`, which lies in UB too."""

    cells: Grid
    edge: Grid


@shared_record
class GridCopy(Work):
    """Cell by cell between `near` in UB and `far` in GM; and then the margins, in their order."""

    kind = Kind.COPY
    gm: GmSide
    buffer: Buffer
    near: Grid
    far: Grid
    margins: tuple[Margin, ...]
    filler: bytes | None

    @property
    def margins_are_defined(self) -> bool:
        return self.filler is not None

    @property
    def destination(self) -> Buffer:
        return self.buffer

    @property
    def moved_bytes(self) -> int:
        return self.near.size_bytes

    @property
    def streamed_bytes(self) -> int:
        return self.near.size_bytes

    @property
    def assumed_timing(self) -> str:
        return "copies in loop mode"

    @property
    def touches(self) -> Sequence[Touch]:
        grids = [without_repeats(self.near), *(margin.cells for margin in self.margins)]
        return (Touch(self.buffer, footprint_of(grids), not self.gm.writes),)

    def apply(self, memories: Memories, operands: Sequence[int]) -> None:
        gm = self.gm
        assert gm.array.data is not None
        cells = self.near.view(memories.local)
        for rows, offset, spacing in evenly_spaced(operands):
            near = cells[rows]
            far = self.far.view_at(gm.array.data, offset, len(near), spacing)
            if not gm.writes:
                near[...] = far
            elif gm.atomic:
                store(_as_bytes(far), _as_bytes(near), gm.atomic)
            else:
                far[...] = near
        self.pad(memories.local, self.filler)

    def pad(self, local: Array, filler: bytes | None) -> None:
        for margin in self.margins:
            cells = margin.cells.view(local)
            if filler is None:
                cells[...] = margin.edge.view(local)
            else:
                cells[...] = np.frombuffer(filler, cells.dtype)


def _as_bytes(cells: Array) -> Array:
    return cells[..., None].view(np.uint8)


@shared_record
class NdCopy(GridCopy):
    """It reads through a cache of its own. It takes its pipe as long as `equal_bytes` would."""

    register_writes = 8
    equal_bytes: int

    @property
    def margins_are_defined(self) -> bool:
        return True

    @property
    def streamed_bytes(self) -> int:
        return self.equal_bytes

    @property
    def assumed_timing(self) -> str:
        return "N-D copies"


class NdCacheFlush(ScalarStep):
    """Empties the cache through which a core's N-D copies read."""

    __slots__ = ()
