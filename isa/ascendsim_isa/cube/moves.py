"""Copies into and between the cube's memories. Each pairs a source's cells with a target's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascendsim_isa.cube.fractals import unpack_nibbles
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.grids import Grid, evenly_spaced, footprint_of
from ascendsim_isa.instructions import GmSide, Kind, Operand, Touch, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer
from ascendsim_isa.records import shared_record


class Pair(NamedTuple):
    """Two grids of one shape. The source is in `source_buffer`; or, without one, in GM."""

    target_buffer: Buffer
    target: Grid
    source_buffer: Buffer | None
    source: Grid


@shared_record
class Move(Work):
    """`zeros` lie in the first pair's target buffer, and are written first."""

    kind = Kind.COPY
    dtype: DataType
    pairs: tuple[Pair, ...]
    zeros: tuple[Grid, ...] = ()

    @property
    def destination(self) -> Buffer:
        return self.pairs[0].target_buffer

    @property
    def moved_bytes(self) -> int:
        return sum(pair.source.size_bytes for pair in self.pairs)

    @property
    def widest_bytes(self) -> int:
        return self.moved_bytes

    @property
    def touches(self) -> Sequence[Touch]:
        grids: dict[tuple[Buffer, bool], list[Grid]] = {}
        for pair in self.pairs:
            if pair.source_buffer is not None:
                grids.setdefault((pair.source_buffer, False), []).append(pair.source)
        for pair in self.pairs:
            grids.setdefault((pair.target_buffer, True), []).append(pair.target)
        grids[self.destination, True] += self.zeros
        return [Touch(buffer, footprint_of(x), writes) for (buffer, writes), x in grids.items()]

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        local = memories.local
        for grid in self.zeros:
            cells = grid.view(local)
            cells[...] = np.zeros((), cells.dtype)
        for pair in self.pairs:
            if pair.source_buffer is None:
                assert self.gm is not None
                _load(pair, local, self.gm, operands)
            else:
                self.move(pair.target.view(local), pair.source.view(local))

    def move(self, target: Array, source: Array) -> None:
        target[...] = source

    def carry(self, target: Array, source: Array) -> None:
        """Moves a mark that belongs to each byte, as `move` moves the bytes."""
        target[...] = source


def _load(pair: Pair, local: Array, gm: GmSide, offsets: Sequence[int]) -> None:
    assert gm.array.data is not None
    target = pair.target.view(local)
    for rows, offset, spacing in evenly_spaced(offsets):
        count = rows.stop - rows.start
        target[rows] = pair.source.view_at(gm.array.data, offset, count, spacing)


@shared_record
class OrderedMove(Move):
    """One that its pipe starts only after the earlier ones, though others may overlap there."""

    @property
    def overlaps(self) -> bool:
        return False


@shared_record
class OverlappingMove(Move):
    """One that may overlap the earlier ones on its pipe, though others keep their order there."""

    @property
    def overlaps(self) -> bool:
        return True


@shared_record
class WideningMove(Move):
    """Each cell of the source is a 16-bit float, and becomes a float32."""

    def move(self, target: Array, source: Array) -> None:
        target.view(np.float32)[...] = source.view(self.dtype.storage)

    def carry(self, target: Array, source: Array) -> None:
        worse = np.maximum(source & 0xFF, source >> 8)
        target[...] = worse * np.uint32(0x01010101)


@shared_record
class SquareTransposingMove(Move):
    """The separate instruction that transposes, which is slower than the plain load."""


@shared_record
class NibbleTransposingMove(Move):
    """For 4-bit elements. The last two axes of their grids are a square's rows and bytes."""

    def move(self, target: Array, source: Array) -> None:
        if source.dtype != np.uint8:  # The MX scales, which are never transposed.
            target[...] = source
            return
        swapped = unpack_nibbles(source).swapaxes(-1, -2)
        target[...] = swapped[..., ::2] | swapped[..., 1::2] << 4

    def carry(self, target: Array, source: Array) -> None:
        if source.dtype != np.uint8:
            target[...] = source
            return
        swapped = source.repeat(2, axis=-1).swapaxes(-1, -2)
        target[...] = np.maximum(swapped[..., ::2], swapped[..., 1::2])


@shared_record
class Fill(Work):
    """Each cell of `target` is an element, and gets the bits `pattern`."""

    kind = Kind.COPY
    buffer: Buffer
    target: Grid
    pattern: int

    @property
    def destination(self) -> Buffer:
        return self.buffer

    @property
    def moved_bytes(self) -> int:
        return self.target.size_bytes

    @property
    def touches(self) -> Sequence[Touch]:
        return (Touch(self.buffer, footprint_of([self.target]), True),)

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        self.target.view(memories.local)[...] = self.pattern
