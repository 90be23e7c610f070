"""The matrix multiply: L0A times L0B, added to L0C."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import numpy as np

from ascendsim_isa.cube.fractals import (
    FRACTAL_ROWS,
    RESULT_COLUMNS,
    RESULT_ELEMENT_BYTES,
    Strips,
    result_strips,
    unpack_nibbles,
)
from ascendsim_isa.cube.sums import FloatSum, IntegerSum
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.casts import decode
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array, DataType, unsigned
from ascendsim_isa.grids import Grid, footprint_of
from ascendsim_isa.instructions import Kind, Operand, Touch, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer
from ascendsim_isa.records import shared_record
from ascendsim_isa.sizes import round_up

ELEMENTS_PER_SCALE = 32
ELEMENTS_PER_SCALE_PAIR = 64

# The operands of one multiply come from one of these families.
FAMILIES = ((t.int8,), (t.float16,), (t.bfloat16,), (t.float32,), (t.hifloat8,), t.FP8_TYPES)
MX_FAMILIES = (t.FP8_TYPES, t.FP4_TYPES)

_HF32_DROPPED_BITS = 13


class Hf32(Enum):
    """How float32 operands are cut to 10 bits of mantissa."""

    OFF = auto()
    TIES_TO_EVEN = auto()
    TIES_AWAY = auto()


class Factor(NamedTuple):
    """An operand: its rows are those of the left matrix, or the columns of the right one."""

    buffer: Buffer
    dtype: DataType
    place: Strips
    scales: tuple[Buffer, Grid] | None  # The grid is fractal by row by pair of scales.

    def scale_codes(self, local: Array) -> Array:
        """Block by row by scale."""
        assert self.scales is not None
        _, grid = self.scales
        codes = grid.view(local).copy().view(np.uint8)
        return codes.reshape(len(local), -1, codes.shape[-1])[:, : self.place.rows]

    @property
    def touches(self) -> list[Touch]:
        touches = [Touch(self.buffer, self.place.footprint, False)]
        if self.scales is not None:
            buffer, grid = self.scales
            touches.append(Touch(buffer, footprint_of([grid]), False))
        return touches


@shared_record
class Mmad(Work):
    """Starts from the bias if it has one, else from L0C if it `accumulates`, else from zero."""

    kind = Kind.CUBE
    m: int
    n: int
    k: int
    left: Factor
    right: Factor
    buffer: Buffer
    address: int
    accumulates: bool
    bias: tuple[Buffer, int] | None
    hf32: Hf32
    keeps_inf: bool
    row_major: bool  # The order in which it produces its fractals.

    @property
    def destination(self) -> Buffer:
        return self.buffer

    @property
    def is_gemv(self) -> bool:
        """Whether it reads its left operand as a plain vector."""
        return self.left.place.strip_pitch_bytes == BLOCK_BYTES

    @property
    def result(self) -> Strips:
        return result_strips(self.address, self.m, self.n, round_up(self.m, FRACTAL_ROWS))

    @property
    def written(self) -> Footprint:
        """Whole fractals."""
        elements = round_up(self.m, FRACTAL_ROWS) * round_up(self.n, RESULT_COLUMNS)
        return Footprint(self.address, self.address + elements * RESULT_ELEMENT_BYTES)

    @property
    def widest_bytes(self) -> int:
        return 8 * (self.m * self.n + (self.m + self.n) * self.k)

    @property
    def touches(self) -> Sequence[Touch]:
        touches = self.left.touches + self.right.touches
        if self.bias is not None:
            buffer, address = self.bias
            part = Footprint(address, address + self.n * RESULT_ELEMENT_BYTES)
            touches.append(Touch(buffer, part, False))
        if self.accumulates:
            touches.append(Touch(self.buffer, self.result.footprint, False))
        touches.append(Touch(self.buffer, self.written, True))
        return touches

    def start_bytes(self, local: Array) -> Array | None:
        """What it adds to: block by row by byte, where a bias has one row."""
        if self.bias is not None:
            _, address = self.bias
            return local[:, None, address : address + self.n * RESULT_ELEMENT_BYTES].copy()
        return self.result.read(local) if self.accumulates else None

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        total = self._open_sum(memories)
        left = self._numbers(self.left, memories.local)
        right = self._numbers(self.right, memories.local)
        total.add(left, right)
        if isinstance(total, FloatSum) and not self.keeps_inf:
            total.saturate()

    def _open_sum(self, memories: Memories) -> FloatSum | IntegerSum:
        place = self.result
        is_integer = self.left.dtype.is_int()
        kind = IntegerSum if is_integer else FloatSum
        held = memories.held.get(self.address)
        if self.accumulates and isinstance(held, kind) and held.place == place:
            return held
        memories.write_held(self.address, self.written.end)
        start = self.start_bytes(memories.local)
        if start is not None:
            start = start.view(np.int32 if is_integer else np.float32)
        total = kind(place, start)
        memories.held[self.address] = total
        return total

    def _numbers(self, factor: Factor, local: Array) -> Array:
        """Block by row by k, in a float type that holds them exactly."""
        dtype = factor.dtype
        stored = factor.place.read(local)
        if dtype is t.int8:
            return stored.view(np.int8).astype(np.float32)
        if dtype is t.float32:
            return _as_hf32(stored.view(np.float32), self.hf32).astype(np.float64)
        if dtype.bits == 4:
            stored = unpack_nibbles(stored)
        numbers: Array = _values(dtype).take(stored.view(unsigned(dtype.sizeof())), mode="wrap")
        if factor.scales is not None:
            scales = _values(t.float8_e8m0).take(factor.scale_codes(local))
            groups = numbers.reshape(*scales.shape, ELEMENTS_PER_SCALE)
            groups *= scales[..., None]
        return numbers


@cache
def _values(dtype: DataType) -> Array:
    """The float64 for each code."""
    codes = np.arange(1 << dtype.bits).astype(unsigned(dtype.sizeof()))
    return decode(codes.view(dtype.storage), dtype)


def _as_hf32(x: Array, mode: Hf32) -> Array:
    if mode is Hf32.OFF:
        return x
    bits: Array = x.view(np.uint32)
    half = 1 << (_HF32_DROPPED_BITS - 1)
    if mode is Hf32.TIES_AWAY:
        rounded = bits + half
    else:
        is_odd = (bits >> _HF32_DROPPED_BITS) & 1
        rounded = bits + (half - 1) + is_odd
    rounded = (rounded >> _HF32_DROPPED_BITS) << _HF32_DROPPED_BITS
    return np.where(np.isnan(x), x, rounded.view(np.float32))
