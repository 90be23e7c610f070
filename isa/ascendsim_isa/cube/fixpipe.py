"""Fixpipe: takes a result out of L0C, converts it, and stores it in GM, L1 or UB."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ascendsim_isa.cube import quant
from ascendsim_isa.cube.fractals import Strips
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.grids import Grid, evenly_spaced, footprint_of
from ascendsim_isa.instructions import Kind, Operand, Touch, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer
from ascendsim_isa.records import shared_record
from ascendsim_isa.transfers import store

WORD_BYTES = 8


class Piece(NamedTuple):
    """Where some rows and columns go: to `buffer`; or, without one, to GM.

    The cells of `target` are elements: matrix by row by strip by column.
    """

    rows: slice
    columns: slice
    buffer: Buffer | None
    target: Grid


@shared_record
class Fixpipe(Work):
    """It scales by `word`, or by a word for each column from `table`, or not at all."""

    kind = Kind.COPY
    buffer: Buffer
    matrices: tuple[Strips, ...]
    source_dtype: DataType
    target_dtype: DataType
    pieces: tuple[Piece, ...]
    word: int | None
    table: tuple[Buffer, int] | None
    relu: bool
    control: int
    row_major: bool  # The order in which it reads the fractals.

    @property
    def destination(self) -> Buffer:
        return self.pieces[0].buffer or self.buffer

    @property
    def columns(self) -> int:
        return self.matrices[0].row_bytes // self.source_dtype.sizeof()

    @property
    def moved_bytes(self) -> int:
        return sum(piece.target.size_bytes for piece in self.pieces)

    @property
    def widest_bytes(self) -> int:
        return sum(matrix.grid.size_bytes for matrix in self.matrices)

    @property
    def read(self) -> Footprint:
        return footprint_of([grid for matrix in self.matrices for grid in matrix.exact_grids])

    @property
    def touches(self) -> Sequence[Touch]:
        touches = [Touch(self.buffer, self.read, False)]
        if self.table is not None:
            buffer, address = self.table
            part = Footprint(address, address + self.columns * WORD_BYTES)
            touches.append(Touch(buffer, part, False))
        targets: dict[Buffer, list[Grid]] = {}
        for piece in self.pieces:
            if piece.buffer is not None:
                targets.setdefault(piece.buffer, []).append(piece.target)
        for buffer, grids in targets.items():
            touches.append(Touch(buffer, footprint_of(grids), True))
        return touches

    def source_bytes(self, local: Array) -> Array:
        """Block by matrix by row by byte."""
        return np.stack([matrix.read(local) for matrix in self.matrices], axis=1)

    def table_bytes(self, local: Array) -> Array:
        """The words of the columns, in a shape that broadcasts against `source_bytes`."""
        assert self.table is not None
        _, address = self.table
        return local[:, None, None, address : address + self.columns * WORD_BYTES]

    def split(self, result: Array) -> Iterator[tuple[Piece, Array]]:
        """The cells for each piece, from an array of block by matrix by row by column."""
        for piece in self.pieces:
            part = result[..., piece.rows, piece.columns]
            yield piece, part.reshape(len(result), *piece.target.shape)

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        local = memories.local
        memories.write_held(self.matrices[0].start, self.matrices[-1].grid.end)
        sums = self.source_bytes(local).view(self.source_dtype.storage)
        words = self._words(memories)
        result = quant.convert(sums, words, self.relu, self.target_dtype, self.control)
        for piece, cells in self.split(result):
            if piece.buffer is None:
                self._store(piece.target, cells, operands)
            else:
                target = piece.target.view(local)
                target[...] = cells.view(target.dtype)

    def _words(self, memories: Memories) -> Array | None:
        if self.word is not None:
            return np.array([self.word], np.uint64)
        if self.table is None:
            return None
        words = self.table_bytes(memories.local).view(np.uint64)
        doubt = quant.doubt_about(words, self.target_dtype)
        if doubt:
            memories.warn(doubt, self.site)
        return words

    def _store(self, target: Grid, cells: Array, offsets: Sequence[int]) -> None:
        gm = self.gm
        assert gm is not None and gm.array.data is not None
        for rows, offset, spacing in evenly_spaced(offsets):
            far = target.view_at(gm.array.data, offset, rows.stop - rows.start, spacing)
            store(far, cells[rows].view(far.dtype), gm.atomic)
