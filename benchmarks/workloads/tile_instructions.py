"""The tile instructions of pto-isa, at any shape. An id ends in rows x columns: tile_add/3x640."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from workloads.skeleton import loaded
from workloads.vector_loops import VectorLoop

F32 = asc.float32
F16 = asc.float16
RINT = asc.RoundMode.CAST_RINT
# The addresses are not published. pto-isa's device tests start each tile on a multiple of this.
TILE_ALIGNMENT_BYTES = 512
ROW_PADDING_BYTES = 128
CAST_PADDING_ELEMENTS = 64


class Shape(NamedTuple):
    rows: int
    columns: int
    pitch: int


def _tiles(shape: Shape, *dtypes: asc.DataType) -> list[asc.LocalTensor]:
    tiles = []
    address = 0
    for dtype in dtypes:
        used_bytes = shape.rows * shape.pitch * dtype.bits // 8
        size_bytes = asc.align_up(used_bytes, TILE_ALIGNMENT_BYTES)
        tiles.append(asc.LocalTensor(dtype, addr=address, tile_size=8 * size_bytes // dtype.bits))
        address += size_bytes
    return tiles


def _row_starts(shape: Shape) -> Iterator[int]:
    """A tile of one row has no outer loop."""
    if shape.rows == 1:
        yield 0
    else:
        yield from asc.range(0, shape.rows * shape.pitch, shape.pitch)


# Element-wise instructions. Each takes a result, the values that were loaded, and a mask.


def _at_most_one(result: reg.RegTensor, value: reg.RegTensor, mask: reg.MaskReg) -> None:
    reg.mins(result, value, 1.0, mask)


@asc.vf
def _elementwise(
    operation: Callable[..., None], shape: Shape, y: asc.LocalTensor, *sources: asc.LocalTensor
) -> None:
    lanes = y.dtype.lanes
    step = lanes if shape.rows == 1 else 0  # One row moves its pointers; several use offsets.
    result = reg.RegTensor(y.dtype)
    for start in _row_starts(shape):
        left = reg.counter(shape.columns)
        for column in asc.range(0, shape.columns, lanes):
            at = 0 if step else start + column
            mask = reg.update_mask(y.dtype, left)
            values = [loaded(source, at, step) for source in sources]
            operation(result, *values, mask)
            reg.store_align(y, result, mask, offset=at, post_update=step)


def elementwise(
    operation: Callable[..., None], sources: int, dtype: asc.DataType, rows: int, columns: int
) -> None:
    shape = Shape(rows, columns, columns + ROW_PADDING_BYTES // dtype.sizeof())
    *inputs, y = _tiles(shape, *[dtype] * (sources + 1))
    _elementwise(operation, shape, y, *inputs)


@asc.vf
def _reciprocal(y: asc.LocalTensor, x: asc.LocalTensor, count: int, mode: reg.Precision) -> None:
    lanes = y.dtype.lanes
    ones = reg.RegTensor(y.dtype)
    reg.duplicate(ones, 1.0)
    left = reg.counter(count)
    for _ in asc.range(0, count, lanes):
        mask = reg.update_mask(y.dtype, left)
        value = loaded(x, post_update=lanes)
        reg.div(value, ones, value, mask, mode)
        reg.store_align(y, value, mask, post_update=lanes)


def reciprocal(dtype: asc.DataType, mode: reg.Precision, rows: int, columns: int) -> None:
    x, y = _tiles(Shape(rows, columns, columns), dtype, dtype)
    _reciprocal(y, x, rows * columns, mode)


# Casts


@asc.vf
def _half_to_float(y: asc.LocalTensor, x: asc.LocalTensor, shape: Shape) -> None:
    every = reg.create_mask(F16)
    narrow = reg.RegTensor(F16)
    wide = reg.RegTensor(F32)
    for start in _row_starts(shape):
        left = reg.counter(shape.columns)
        for column in asc.range(0, shape.columns, 64):
            mask = reg.update_mask(F32, left)
            reg.load_align(narrow, x, reg.LoadDist.UNPACK_B16, offset=start + column)
            reg.cast(wide, narrow, every)
            reg.store_align(y, wide, mask, offset=start + column)


@asc.vf
def _float_to_half_packing(y: asc.LocalTensor, x: asc.LocalTensor, shape: Shape) -> None:
    every = reg.create_mask(F32)
    narrow = reg.RegTensor(F16)
    left = reg.counter(shape.columns)
    for at in asc.range(0, shape.columns, 64):
        mask = reg.update_mask(F32, left)
        wide = loaded(x, at)
        reg.cast(narrow, wide, every, RINT)
        reg.store_align(y, narrow, mask, reg.StoreDist.PACK_B32, offset=at)


@asc.vf
def _float_to_half_in_pairs(y: asc.LocalTensor, x: asc.LocalTensor, shape: Shape) -> None:
    every = reg.create_mask(F32)
    even, odd = (reg.RegTensor(F32) for _ in range(2))
    low, high = (reg.RegTensor(F16) for _ in range(2))
    low_bits = low.reinterpret_cast(asc.uint16)
    high_bits = high.reinterpret_cast(asc.uint16)
    for start in _row_starts(shape):
        left = reg.counter(shape.columns)
        for column in asc.range(0, shape.columns, 128):
            mask = reg.update_mask(F16, left)
            reg.load_align((even, odd), x, reg.LoadDist.DINTLV_B32, offset=start + column)
            reg.cast(high, odd, every, RINT, reg.RegLayout.ONE)
            reg.cast(low, even, every, RINT, reg.RegLayout.ZERO)
            reg.bitwise_or(low_bits, low_bits, high_bits, mask)
            reg.store_align(y, low, mask, offset=start + column)


def _float_to_half(y: asc.LocalTensor, x: asc.LocalTensor, shape: Shape) -> None:
    if shape.rows == 1:
        _float_to_half_packing(y, x, shape)
    else:
        _float_to_half_in_pairs(y, x, shape)


@asc.vf
def _float_to_fp8(y: asc.LocalTensor, x: asc.LocalTensor, shape: Shape) -> None:
    every = reg.create_mask(asc.uint8)
    index = reg.RegTensor(asc.int8)
    pairs = index.reinterpret_cast(asc.int16)
    reg.arange(index, 0)
    reg.muls(pairs, pairs, 4, every)
    spread = reg.RegTensor(y.dtype)
    packed = reg.RegTensor(asc.uint8)
    y_bytes = y.reinterpret_cast(asc.uint8)
    for start in _row_starts(shape):
        left = reg.counter(shape.columns)
        for column in asc.range(0, shape.columns, 64):
            mask = reg.update_mask(F32, left)
            byte_mask = reg.update_mask(asc.uint8, shape.columns - column)
            wide = loaded(x, start + column)
            reg.cast(spread, wide, mask, RINT)
            spread_bytes = spread.reinterpret_cast(asc.uint8)
            reg.gather(packed, spread_bytes, index.reinterpret_cast(asc.uint8))
            # A store reaches into the places of the next ones, which must come after it.
            reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_STORE)
            reg.store_align(y_bytes, packed, byte_mask, offset=start + column)


@asc.vf
def _fp4_to_bfloat16(y: asc.LocalTensor, x: asc.LocalTensor, shape: Shape) -> None:
    every_byte = reg.create_mask(asc.uint8)
    every = reg.create_mask(asc.uint8)
    zeros, packed, low, high = (reg.RegTensor(asc.uint8) for _ in range(4))
    first, second = (reg.RegTensor(y.dtype) for _ in range(2))
    reg.duplicate(zeros, 0, every_byte)
    x_bytes = x.reinterpret_cast(asc.uint8)
    for row in asc.range(shape.rows):
        first_left = reg.counter(shape.columns)
        second_left = reg.counter(max(0, shape.columns - 128))
        for trip in asc.range(asc.ceildiv(shape.columns, 256)):
            at = row * shape.pitch + trip * 256
            at_bytes = row * (shape.pitch // 2) + trip * 128
            first_mask = reg.update_mask(y.dtype, first_left)
            second_mask = reg.update_mask(y.dtype, second_left)
            reg.load_align(packed, x_bytes, reg.LoadDist.UNPACK_B8, offset=at_bytes)
            reg.interleave(low, high, packed, zeros)
            reg.cast(first, low.reinterpret_cast(x.dtype), every)
            reg.cast(second, high.reinterpret_cast(x.dtype), every)
            reg.store_align(y, first, first_mask, offset=at)
            reg.store_align(y, second, second_mask, offset=at + 128)


@asc.vf
def _fp8_to_float(y: asc.LocalTensor, x: asc.LocalTensor, shape: Shape) -> None:
    """As from fp4, but each mask is made for 16-bit lanes and then unpacked."""
    every = reg.create_mask(asc.uint8)
    zeros, packed, low, high = (reg.RegTensor(asc.uint8) for _ in range(4))
    reg.duplicate(zeros, 0, every)
    x_bytes = x.reinterpret_cast(asc.uint8)
    for start in _row_starts(shape):
        counters = [reg.counter(max(0, shape.columns - skipped)) for skipped in (0, 64)]
        for column in asc.range(0, shape.columns, 128):
            masks = [reg.update_mask(F16, left) for left in counters]
            for mask in masks:
                reg.unpack(mask, mask)
            reg.load_align(packed, x_bytes, reg.LoadDist.UNPACK_B8, offset=start + column)
            reg.interleave(low, high, packed, zeros)
            for half, narrow in enumerate((low, high)):
                wide = reg.RegTensor(F32)
                reg.cast(wide, narrow.reinterpret_cast(x.dtype), every)
                reg.store_align(y, wide, masks[half], offset=start + column + 64 * half)


def cast(
    function: Callable[..., None],
    source: asc.DataType,
    target: asc.DataType,
    rows: int,
    columns: int,
) -> None:
    shape = Shape(rows, columns, columns + CAST_PADDING_ELEMENTS)
    x, y = _tiles(shape, source, target)
    function(y, x, shape)


# By what stands before the shape in an id. Each takes the rows and the columns.
Instructions = dict[str, Callable[[int, int], None]]


def _in_both_types(family: str, operation: Callable[..., None], sources: int) -> Instructions:
    return {
        f"{family}/": partial(elementwise, operation, sources, F32),
        f"{family}/half_": partial(elementwise, operation, sources, F16),
    }


INSTRUCTIONS: Instructions = {
    **_in_both_types("tile_add", reg.add, sources=2),
    **_in_both_types("tile_mins", _at_most_one, sources=1),
    **_in_both_types("tile_exp", reg.exp, sources=1),
    "cast_half/to_float_": partial(cast, _half_to_float, F16, F32),
    "cast_half/from_float_": partial(cast, _float_to_half, F32, F16),
    "to_fp8/": partial(cast, _float_to_fp8, F32, asc.float8_e4m3fn),
    "from_fp8/": partial(cast, _fp8_to_float, asc.float8_e4m3fn, F32),
    "from_fp4/": partial(cast, _fp4_to_bfloat16, asc.float4_e2m1, asc.bfloat16),
    "exact_div/float_": partial(reciprocal, F32, reg.Precision.PRECISION_0ULP_FTZ_FALSE),
    "exact_div/half_": partial(reciprocal, F16, reg.Precision.PRECISION_1ULP_FTZ_FALSE),
}


def tile_instruction(name: str) -> VectorLoop | None:
    match = re.fullmatch(r"(.*[/_])([1-9]\d*)x([1-9]\d*)", name)
    if match is None or match[1] not in INSTRUCTIONS:
        return None
    rows = int(match[2])
    columns = int(match[3])
    return VectorLoop(partial(INSTRUCTIONS[match[1]], rows, columns))
