"""SwiGLU, the activation of most language models' feed-forward layers, quantised to MX.

In MX ("microscaling") the elements are fp8, and each group of 32 shares a scale that is a power of
two. The kernel shows the high-level library: `adv.swiglu`, `adv.reduce_max` and `adv.broadcast` do
most of the work, and two small vector functions do what the library has no call for.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import ml_dtypes
import numpy as np
from pydantic import Field

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.attributes import output_type_name
from ascendsim_kernels.common import (
    MOST_ROWS_PER_COPY,
    Budget,
    HostArray,
    Need,
    RowTiling,
    TensorLike,
    TilingFields,
    cores_for,
    my_tiles,
    note_call,
    read_tiling,
    require,
    require_float_rows,
    required_input,
    row_grid,
)
from ascendsim_kernels.tiles import (
    BLOCK_BYTES,
    FLOAT_BYTES,
    IN,
    LANES,
    OUT,
    chunks,
    constant,
    load_float,
    load_tile,
    make_queue,
    make_scratch,
    pitch,
    store_tile,
)

GROUP = 32  # Elements that share a scale.
PAIR = 2 * GROUP  # The cube core reads scales in pairs, so rows are padded to whole pairs.

_LARGEST = {"float8_e4m3fn": 448.0, "float8_e5m2": 57344.0}
_MANTISSA_BITS = 23  # Of a float32.
_BIAS = 127  # Of a float32's exponent, and of a scale.
_NOT_FINITE = 255  # The exponent field of inf and NaN, and the code of a scale that is NaN.
_LONGEST_DEFAULT_TILE = 4096


class SwigluMxTiling(RowTiling):
    """A tile is `tile_length` columns of some rows of y. A field left as None takes its default."""

    tile_length: Annotated[int, Field(ge=PAIR, multiple_of=PAIR)] | None = None


class Plan(NamedTuple):
    """What the host tells the kernel. `length` is that of a row of y."""

    rows: int
    length: int
    cores: int
    rows_per_tile: int
    tile_length: int
    buffers: int


@dataclass(frozen=True)
class SwigluMxResult:
    """`y` and `scale` are what quant_matmul takes as x1 and pertoken_scale."""

    y: HostArray
    scale: HostArray
    tiling: SwigluMxTiling
    profile: ascendsim.Profile


@asc.vf
def widen(wide: asc.LocalTensor, tile: asc.LocalTensor, rows: int, length: int) -> None:
    """Makes float32 rows of whole pairs. The padding is 0, which changes no group's scale."""
    every = reg.create_mask(asc.float32)
    zero = constant(0.0)
    for row in asc.range(rows):
        source = tile[row * pitch(length, tile.dtype) :]
        target = wide[row * asc.align_up(length, PAIR) :]
        for at, mask in chunks(length):
            value = load_float(source[at:], mask)
            reg.select(value, value, zero, mask)
            reg.store_align(target[at:], value, every)


@asc.vf
def choose_scales(
    scales: asc.LocalTensor,
    factors: asc.LocalTensor,
    maxima: asc.LocalTensor,
    rows: int,
    groups: int,
    top_exponent: int,
) -> None:
    """For each group: the code of its scale, and 1 / scale as a float32.

    The scale gives the group's largest magnitude the top exponent of the fp8 type. Its code is its
    exponent plus 127, just like the exponent field of a float32. So all this is work on bits.
    """
    field = reg.RegTensor(asc.int32)
    code = reg.RegTensor(asc.int32)
    factor = reg.RegTensor(asc.int32)
    is_not_finite = reg.MaskReg()
    field_bits = constant(_NOT_FINITE, asc.int32)
    twice_the_bias = constant(2 * _BIAS, asc.int32)
    nan = constant(math.nan).reinterpret_cast(asc.int32)
    maxima_bits = maxima.reinterpret_cast(asc.int32)
    factor_bits = factors.reinterpret_cast(asc.int32)

    for row in asc.range(rows):
        row_codes = scales[row * pitch(groups, asc.uint8) :]
        for at in range(0, groups, LANES):
            count = min(LANES, groups - at)
            mask = reg.update_mask(asc.int32, count)
            reg.load(field, maxima_bits[row * groups + at :])
            reg.shift_rights(field, field, _MANTISSA_BITS, mask)
            reg.bitwise_and(field, field, field_bits, mask)
            reg.compares(is_not_finite, field, _NOT_FINITE, mask, asc.CMPMODE.EQ)

            reg.adds(code, field, -top_exponent, mask)
            reg.maxs(code, code, 0, mask)
            reg.select(code, field, code, is_not_finite)
            low_bytes = code.reinterpret_cast(scales.dtype)
            reg.store_align(row_codes[at:], low_bytes, mask, reg.StoreDist.PACK4_B32)

            reg.sub(factor, twice_the_bias, code, mask)
            reg.shift_lefts(factor, factor, _MANTISSA_BITS, mask)
            reg.select(factor, nan, factor, is_not_finite)
            reg.store(factor_bits[row * groups + at :], factor, count)


class Scratch(NamedTuple):
    values: asc.LocalTensor  # A float32 for each element of a tile.
    others: asc.LocalTensor  # And a second one.
    maxima: asc.LocalTensor  # A float32 for each group.
    factors: asc.LocalTensor


def quantise(
    y: asc.LocalTensor, scales: asc.LocalTensor, scratch: Scratch, rows: int, padded: int
) -> None:
    """Turns `scratch.values`, which has rows of `padded` elements, into y and its scales."""
    values, others, maxima, factors = scratch
    count = rows * padded
    groups = count // GROUP
    largest = _LARGEST[y.dtype.name]
    top_exponent = math.floor(math.log2(largest))

    # Seen as a matrix with a group in each row, the tile needs one reduction and one broadcast.
    asc.abs(others, values, count)
    asc.adv.reduce_max(maxima, others, (groups, GROUP), asc.adv.ReducePattern.AR)
    choose_scales(scales, factors, maxima, rows, padded // GROUP, top_exponent)
    asc.adv.broadcast(others, factors, (groups, GROUP), (groups, 1))

    # A value with the top exponent can still be too large, and the cast would make it NaN or inf.
    asc.mul(values, values, others, count)
    asc.mins(values, values, largest, count)
    asc.maxs(values, values, -largest, count)
    asc.cast(y, values, asc.RoundMode.CAST_RINT, count)


def store_padded_rows(
    queue: asc.TQue,
    target: asc.GlobalTensor,
    tile: asc.LocalTensor,
    rows: int,
    length: int,
    gap: int,
) -> None:
    """As store_tile, for rows of bytes that are padded to whole pairs, not just to whole blocks."""
    spare_blocks = (asc.align_up(length, PAIR) - length) // BLOCK_BYTES
    bursts = asc.DataCopyExtParams(rows, length, src_stride=spare_blocks, dst_stride=gap)
    queue.enque(tile)
    tile = queue.deque(target.dtype)
    asc.data_copy_pad(target, tile, bursts)
    queue.free_tensor(tile)


@asc.jit(name="swiglu_mx_quant")
def swiglu_mx_kernel(
    y: asc.GlobalAddress, scale: asc.GlobalAddress, x: asc.GlobalAddress, plan: Plan
) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    scale_gm = asc.GlobalTensor(scale)

    asc.TPipe()
    elements = plan.rows_per_tile * plan.tile_length
    scale_bytes = plan.rows_per_tile * pitch(plan.tile_length // GROUP, asc.uint8)
    gate_queue = make_queue(IN, plan.buffers, elements * x.dtype.sizeof(), "gate")
    up_queue = make_queue(IN, plan.buffers, elements * x.dtype.sizeof(), "up")
    y_queue = make_queue(OUT, plan.buffers, elements, "y")
    scale_queue = make_queue(OUT, plan.buffers, scale_bytes, "scale")
    scratch = Scratch(
        values=make_scratch(elements, "values"),
        others=make_scratch(elements, "others"),
        maxima=make_scratch(elements // GROUP, "maxima"),
        factors=make_scratch(elements // GROUP, "factors"),
    )

    scales_per_row = asc.align_up(plan.length, PAIR) // GROUP
    tiles_per_row = asc.ceildiv(plan.length, plan.tile_length)
    tiles = asc.ceildiv(plan.rows, plan.rows_per_tile) * tiles_per_row
    for tile_number, _ in my_tiles(tiles, 1):
        tile_row, tile_column = divmod(tile_number, tiles_per_row)
        first_row = tile_row * plan.rows_per_tile
        first_column = tile_column * plan.tile_length
        rows = min(plan.rows_per_tile, plan.rows - first_row)
        length = min(plan.tile_length, plan.length - first_column)
        padded = asc.align_up(length, PAIR)

        gate_start = first_row * 2 * plan.length + first_column
        x_gap = 2 * plan.length - length
        gate = load_tile(gate_queue, x_gm[gate_start:], rows, length, x_gap)
        up = load_tile(up_queue, x_gm[gate_start + plan.length :], rows, length, x_gap)
        widen(scratch.others, gate, rows, length)
        gate_queue.free_tensor(gate)
        widen(scratch.values, up, rows, length)
        up_queue.free_tensor(up)

        asc.adv.swiglu(scratch.values, scratch.values, scratch.others, cal_count=rows * padded)
        y_tile = y_queue.alloc_tensor(y.dtype)
        scales = scale_queue.alloc_tensor(scale.dtype)
        quantise(y_tile, scales, scratch, rows, padded)

        y_start = first_row * plan.length + first_column
        store_padded_rows(y_queue, y_gm[y_start:], y_tile, rows, length, plan.length - length)
        groups = padded // GROUP
        scale_start = first_row * scales_per_row + first_column // GROUP
        store_tile(
            scale_queue, scale_gm[scale_start:], scales, rows, groups, scales_per_row - groups
        )


def _budget(x: HostArray, rows: int, tile_length: int, buffers: int) -> Budget:
    elements = rows * tile_length
    group_bytes = asc.align_up(elements // GROUP * FLOAT_BYTES, BLOCK_BYTES)
    needs = [
        Need("gate and up", elements * x.dtype.itemsize, 2 * buffers),
        Need("y", elements, buffers),
        Need("scale", rows * pitch(tile_length // GROUP, asc.uint8), buffers),
        Need("float32 values", elements * FLOAT_BYTES, 2),
        Need("maxima and factors", group_bytes, 2),
    ]
    return Budget("UB", ascendsim.active().device.ub_bytes, needs)


def _rows_that_fit(x: HostArray, tile_length: int, buffers: int) -> int:
    one_row = _budget(x, 1, tile_length, buffers)
    return one_row.capacity_bytes // one_row.needed_bytes


def _default_tile_length(x: HostArray, rows: int, length: int, asked: SwigluMxTiling) -> int:
    """Rows are cut into equal pieces: so many that a tile fits, and that every core has one."""
    fewest_rows = asked.rows_per_tile or 1
    longest = _LONGEST_DEFAULT_TILE
    while longest > PAIR and _rows_that_fit(x, longest, asked.buffers) < fewest_rows:
        longest //= 2
    cores = asked.cores or ascendsim.active().device.vector_cores
    pieces = max(asc.ceildiv(length, longest), cores // rows)
    return asc.align_up(asc.ceildiv(length, pieces), PAIR)


def _plan(x: HostArray, tiling: SwigluMxTiling | TilingFields | None) -> Plan:
    asked = read_tiling(SwigluMxTiling, tiling)
    length = x.shape[-1] // 2
    rows = x.size // x.shape[-1]
    tile_length = asked.tile_length or _default_tile_length(x, rows, length, asked)
    tile_length = min(tile_length, asc.align_up(length, PAIR))
    tiles_per_row = asc.ceildiv(length, tile_length)

    if asked.rows_per_tile is None:
        # A core can load one tile while it computes another only if it has several: aim for four.
        cores = cores_for(rows * tiles_per_row, asked.cores)
        quarter = asc.ceildiv(rows * tiles_per_row, 4 * cores)
        fitting = _rows_that_fit(x, tile_length, asked.buffers)
        rows_per_tile = max(1, min(quarter, fitting, rows, MOST_ROWS_PER_COPY))
    else:
        rows_per_tile = min(asked.rows_per_tile, rows)

    budget = _budget(x, rows_per_tile, tile_length, asked.buffers)
    require(budget.needed_bytes <= budget.capacity_bytes, "tiling", f"the tiling needs {budget}")
    tiles = asc.ceildiv(rows, rows_per_tile) * tiles_per_row
    cores = cores_for(tiles, asked.cores)
    return Plan(rows, length, cores, rows_per_tile, tile_length, asked.buffers)


def _fp8_type(out_dtype: object) -> np.dtype[np.generic]:
    name = output_type_name(out_dtype)
    require(name in _LARGEST, "dtype", f"out_dtype is {name}; allowed: {', '.join(_LARGEST)}")
    return np.dtype(name)


def swiglu_mx_quant(
    x: TensorLike,
    out_dtype: object = "float8_e4m3fn",
    tiling: SwigluMxTiling | TilingFields | None = None,
) -> SwigluMxResult:
    """silu(gate) * up as MX, where gate and up are the two halves of each row of x."""
    x = required_input(x, "x")
    require_float_rows(x, "x")
    require(x.shape[-1] % 2 == 0, "shape", f"a row of x has {x.shape[-1]} elements, an odd number")
    fp8_type = _fp8_type(out_dtype)
    plan = _plan(x, tiling)

    pairs = asc.ceildiv(plan.length, PAIR)
    y = ascendsim.empty((*x.shape[:-1], plan.length), fp8_type)
    scale = ascendsim.empty((*x.shape[:-1], pairs, 2), ml_dtypes.float8_e8m0fnu)
    profile = swiglu_mx_kernel[plan.cores](y, scale, x, plan)

    chosen = SwigluMxTiling(
        cores=plan.cores,
        rows_per_tile=plan.rows_per_tile,
        tile_length=plan.tile_length,
        buffers=plan.buffers,
    )
    note_call(profile, x, chosen)
    return SwigluMxResult(y, scale, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    return {"x": ascendsim.Input(shape, dtype)}


def _grid(default: SwigluMxTiling) -> dict[str, list[int]]:
    assert default.tile_length is not None
    lengths = {asc.align_up(default.tile_length // parts, PAIR) for parts in (1, 2, 4)}
    return {**row_grid(default), "tile_length": sorted(lengths)}


OPERATOR = ascendsim.Operator(
    name="swiglu_mx_quant",
    function=swiglu_mx_quant,
    inputs=_inputs,
    outputs=("y", "scale"),
    grid=_grid,
)
