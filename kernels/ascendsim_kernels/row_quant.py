"""DynamicQuant: each row is quantised to int8 with a scale of its own.

The scale takes the row's largest magnitude to 127, so that y * scale is close to x.
"""

from dataclasses import dataclass

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.common import (
    HostArray,
    RowPlan,
    RowTiling,
    TensorLike,
    TilingFields,
    UbUse,
    my_tiles,
    note_call,
    plan_whole_rows,
    require_float_rows,
    required_input,
    row_grid,
)
from ascendsim_kernels.magnitudes import factor_towards_one, largest_magnitude
from ascendsim_kernels.tiles import (
    BLOCK_BYTES,
    FLOAT_BYTES,
    IN,
    OUT,
    chunks,
    constant,
    load_float,
    load_tile,
    make_queue,
    pitch,
    row_bytes,
    store_first,
    store_float,
    store_tile,
)

_LARGEST_INT8 = 127.0


@dataclass(frozen=True)
class DynamicQuantResult:
    """`scale` has the shape of x without its last axis."""

    y: HostArray
    scale: HostArray
    tiling: RowTiling
    profile: ascendsim.Profile


@asc.vf
def quantise_rows(
    y: asc.LocalTensor, scales: asc.LocalTensor, x: asc.LocalTensor, rows: int, length: int
) -> None:
    """For float16, whose smallest number is far from being subnormal as a float32."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        x_row = x[row * pitch(length, x.dtype) :]
        y_row = y[row * pitch(length, y.dtype) :]

        scale = largest_magnitude(x_row, length, every)
        steps = constant(_LARGEST_INT8)
        reg.div(scale, scale, steps, every)
        store_first(scales[row:], scale)

        for at, mask in chunks(length):
            value = load_float(x_row[at:], mask)
            reg.div(value, value, scale, mask)  # A row of zeros gives NaN, which is stored as 0.
            store_float(y_row[at:], value, mask)


@asc.vf
def quantise_rows_of_any_size(
    y: asc.LocalTensor, scales: asc.LocalTensor, x: asc.LocalTensor, rows: int, length: int
) -> None:
    """For float32 and bfloat16, where x or the scale may be too small for the plain divide."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        x_row = x[row * pitch(length, x.dtype) :]
        y_row = y[row * pitch(length, y.dtype) :]

        # This divide keeps subnormals. It is slow, so it is used only once for each row.
        scale = largest_magnitude(x_row, length, every)
        steps = constant(_LARGEST_INT8)
        reg.div(scale, scale, steps, every, reg.Precision.PRECISION_0ULP_FTZ_FALSE)
        store_first(scales[row:], scale)

        # x / scale is (x * factor) / (scale * factor), and that divisor is a normal number.
        factor = factor_towards_one(scale, every)
        divisor = reg.RegTensor(asc.float32)
        reg.mul(divisor, scale, factor, every)

        # If even the scale has rounded to 0, a factor of 0 makes the row a row of zeros.
        vanished = reg.MaskReg()
        reg.compares(vanished, divisor, 0.0, every, asc.CMPMODE.EQ)
        zero = constant(0.0)
        reg.select(factor, zero, factor, vanished)

        for at, mask in chunks(length):
            value = load_float(x_row[at:], mask)
            reg.mul(value, value, factor, mask)
            reg.div(value, value, divisor, mask)  # A row of zeros gives NaN, which is stored as 0.
            store_float(y_row[at:], value, mask)


@asc.jit(name="dynamic_quant")
def dynamic_quant_kernel(
    y: asc.GlobalAddress, scale: asc.GlobalAddress, x: asc.GlobalAddress, plan: RowPlan
) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    scale_gm = asc.GlobalTensor(scale)
    length = plan.length

    asc.TPipe()
    x_queue = make_queue(IN, plan.buffers, plan.rows_per_tile * row_bytes(length, x.dtype), "x")
    y_queue = make_queue(OUT, plan.buffers, plan.rows_per_tile * row_bytes(length, y.dtype), "y")
    scale_queue = make_queue(OUT, plan.buffers, plan.rows_per_tile * FLOAT_BYTES, "scale")

    for first_row, rows in my_tiles(plan.rows, plan.rows_per_tile):
        start = first_row * length
        x_tile = load_tile(x_queue, x_gm[start:], rows, length)
        y_tile = y_queue.alloc_tensor(y.dtype)
        scales = scale_queue.alloc_tensor(asc.float32)
        if x.dtype is asc.float16:
            quantise_rows(y_tile, scales, x_tile, rows, length)
        else:
            quantise_rows_of_any_size(y_tile, scales, x_tile, rows, length)
        x_queue.free_tensor(x_tile)
        store_tile(y_queue, y_gm[start:], y_tile, rows, length)
        store_tile(scale_queue, scale_gm[first_row:], scales, 1, rows)


def _ub_use(x: HostArray) -> UbUse:
    length = x.shape[-1]
    x_row_bytes = asc.align_up(length * x.dtype.itemsize, BLOCK_BYTES)
    y_row_bytes = asc.align_up(length, BLOCK_BYTES)
    return UbUse(
        queued_bytes=x_row_bytes + y_row_bytes + FLOAT_BYTES,  # x, y and the scale.
        fixed_bytes=4 * BLOCK_BYTES,  # Up to four buffers of scales are rounded up to a block.
    )


def dynamic_quant(
    x: TensorLike, tiling: RowTiling | TilingFields | None = None
) -> DynamicQuantResult:
    """scale = max(abs(row)) / 127; y = rint(x / scale), or 0 if that is 0. A row must fit in UB."""
    x = required_input(x, "x")
    require_float_rows(x, "x")
    plan = plan_whole_rows(x, tiling, _ub_use(x))

    y = ascendsim.empty(x.shape, np.int8)
    scale = ascendsim.empty(x.shape[:-1], np.float32)
    profile = dynamic_quant_kernel[plan.cores](y, scale, x, plan)

    chosen = plan.tiling()
    note_call(profile, x, chosen)
    return DynamicQuantResult(y, scale, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    return {"x": ascendsim.Input(shape, dtype)}


OPERATOR = ascendsim.Operator(
    name="dynamic_quant",
    function=dynamic_quant,
    inputs=_inputs,
    outputs=("y", "scale"),
    grid=row_grid,
)
