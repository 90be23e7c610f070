"""A copy between GM and a core's memory: what it touches, and what it does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascendsim_isa.footprint import strided
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.grids import evenly_spaced
from ascendsim_isa.instructions import Atomic, GmSide, Kind, Touch, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer
from ascendsim_isa.records import shared_record
from ascendsim_isa.vector.elementwise import ELEMENTWISE, under_control


class Padding(NamedTuple):
    """What surrounds the data of each burst in UB. `value` None: the kernel supplied none."""

    left_bytes: int
    right_bytes: int
    element_bytes: int
    value: bytes | None
    compact: bool = False


def _rows(memory: Array, start: int, number: int, length: int, pitch: int) -> Array:
    """A view of `number` runs in each row of `memory`: core by run by byte."""
    cores, size_bytes = memory.shape
    return np.ndarray((cores, number, length), np.uint8, memory, start, (size_bytes, pitch, 1))


@shared_record
class Copy(Work):
    """Bursts that start at `address` in the core, and lie `pitch` bytes apart there."""

    kind = Kind.COPY
    gm: GmSide
    buffer: Buffer
    address: int
    pitch: int
    padding: Padding | None

    @property
    def destination(self) -> Buffer:
        return self.buffer

    @property
    def moved_bytes(self) -> int:
        return self.gm.size_bytes

    @property
    def padded_rows(self) -> tuple[int, int, int]:
        """The runs that it covers in the core, padding included: (number, length, pitch)."""
        number, length = self.gm.number, self.gm.length
        if self.padding is None:
            return number, length, self.pitch
        if self.padding.compact:
            length *= number
            number = 1
        length += self.padding.left_bytes + self.padding.right_bytes
        return number, length + -length % BLOCK_BYTES, self.pitch

    @property
    def touches(self) -> Sequence[Touch]:
        part = strided(self.address, *self.padded_rows)
        return (Touch(self.buffer, part, not self.gm.writes),)

    def padding_parts(self, memory: Array) -> tuple[Array, Array, Array]:
        """Views of the padding before the data, the data, and the padding after it."""
        assert self.padding is not None
        whole = _rows(memory, self.address, *self.padded_rows)
        left = self.padding.left_bytes
        right = left + self.gm.length * (self.gm.number if self.padding.compact else 1)
        return whole[..., :left], whole[..., left:right], whole[..., right:]

    def apply(self, memories: Memories, operands: Sequence[int]) -> None:
        gm = self.gm
        if len(operands) == 1 and gm.number == 1 and self.padding is None:
            # For a block that is computed alone, slices are quicker to make than strided views.
            assert gm.array.data is not None
            (offset,) = operands
            near = memories.local[0, self.address : self.address + gm.length]
            self._move(near, gm.array.data[offset : offset + gm.length])
            return
        start = self.address + (self.padding.left_bytes if self.padding else 0)
        bursts = _rows(memories.local, start, gm.number, gm.length, self.pitch)
        for rows, offset, spacing in evenly_spaced(operands):
            near = bursts[rows]
            strides = (spacing, gm.pitch, 1)
            far: Array = np.ndarray(near.shape, np.uint8, gm.array.data, offset, strides)
            self._move(near, far)
        if self.padding:
            self._pad(memories.local, self.padding)
        if len(near) > 1 and spacing == 0:  # Every block has used the same bytes of GM.
            for _, part, writes in self.touches:
                if writes and part.used is None:
                    memories.common.add(part.start, part.end)

    def _move(self, near: Array, far: Array) -> None:
        if self.gm.writes:
            store(far, near, self.gm.atomic)
        else:
            near[...] = far

    def _pad(self, local: Array, padding: Padding) -> None:
        element = f"u{padding.element_bytes}"
        before, data, after = self.padding_parts(local)
        value = data[..., : padding.element_bytes]
        if padding.value is not None:
            value = np.frombuffer(padding.value, np.uint8)
        for part in (before, after):
            part.view(element)[...] = value.view(element)


def store(far: Array, near: Array, atomic: Atomic | None) -> None:
    """Writes to GM, or combines with what is there."""
    if atomic is None:
        far[...] = near
        return
    operation, dtype, control_bits = atomic
    combine = under_control(ELEMENTWISE[operation].function, dtype, control_bits)
    old = far.view(dtype.storage)
    old[...] = combine(old, near.view(dtype.storage))
