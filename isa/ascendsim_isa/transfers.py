"""A copy between GM and a core's memory: what it touches, and what it does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascendsim_isa.footprint import strided
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.instructions import GmSide, Kind, Touch, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.places import Buffer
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


@dataclass(frozen=True, eq=False, slots=True)
class Copy(Work):
    """Bursts that start at `address` in the core, and lie `pitch` bytes apart there."""

    kind = Kind.COPY
    gm: GmSide
    buffer: Buffer
    address: int
    pitch: int
    padding: Padding | None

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

    def apply(self, local: Array, operands: Sequence[int], common: Intervals) -> None:
        gm = self.gm
        start = self.address + (self.padding.left_bytes if self.padding else 0)
        near = _rows(local, start, gm.number, gm.length, self.pitch)
        spacing = _even_spacing(operands)
        if spacing is None:
            for core, offset in enumerate(operands):
                self._move(near[core : core + 1], offset, 0)
        else:
            self._move(near, operands[0], spacing)
        if self.padding:
            self._pad(local, self.padding)
        if spacing == 0 and len(operands) > 1:
            for _, part, writes in self.touches:
                if writes and part.used is None:
                    common.add(part.start, part.end)

    def _move(self, near: Array, offset: int, spacing: int) -> None:
        gm = self.gm
        far: Array = np.ndarray(near.shape, np.uint8, gm.array.data, offset, (spacing, gm.pitch, 1))
        if not gm.writes:
            near[...] = far
        elif gm.atomic is None:
            far[...] = near
        else:
            operation, dtype, control_bits = gm.atomic
            combine = under_control(ELEMENTWISE[operation].function, dtype, control_bits)
            old = far.view(dtype.storage)
            old[...] = combine(old, near.view(dtype.storage))

    def _pad(self, local: Array, padding: Padding) -> None:
        element = f"u{padding.element_bytes}"
        before, data, after = self.padding_parts(local)
        value = data[..., : padding.element_bytes]
        if padding.value is not None:
            value = np.frombuffer(padding.value, np.uint8)
        for part in (before, after):
            part.view(element)[...] = value.view(element)


def _even_spacing(offsets: Sequence[int]) -> int | None:
    """The distance from each core's offset to the next, if that is always the same."""
    if len(offsets) == 1:
        return 0
    first = offsets[0]
    spacing = offsets[1] - first
    if spacing == 0:
        return 0 if offsets.count(first) == len(offsets) else None
    expected = range(first, first + len(offsets) * spacing, spacing)
    return spacing if spacing > 0 and list(expected) == list(offsets) else None
