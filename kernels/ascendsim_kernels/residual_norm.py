"""AddRmsNorm: a residual add, then RMS normalisation along the last axis.

x = x1 + x2;  rstd = 1 / sqrt(mean(x * x) + epsilon);  y = x * rstd * gamma.
"""

import math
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
    as_epsilon,
    my_tiles,
    note_call,
    plan_whole_rows,
    require,
    require_float_rows,
    required_input,
    row_grid,
)
from ascendsim_kernels.magnitudes import SMALLEST_NORMAL, factor_towards_one, largest_magnitude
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


@dataclass(frozen=True)
class AddRmsNormResult:
    """`x` is x1 + x2, the next layer's residual. `rstd` has a last axis of 1."""

    y: HostArray
    rstd: HostArray
    x: HostArray
    tiling: RowTiling
    profile: ascendsim.Profile


@asc.vf
def add_rows(
    x: asc.LocalTensor, x1: asc.LocalTensor, x2: asc.LocalTensor, rows: int, length: int
) -> None:
    row_pitch = pitch(length, x.dtype)
    for row in asc.range(rows):
        start = row * row_pitch
        for at, mask in chunks(length):
            total = load_float(x1[start + at :], mask)
            addend = load_float(x2[start + at :], mask)
            reg.add(total, total, addend, mask)
            store_float(x[start + at :], total, mask)


def _mean_square(
    row: asc.LocalTensor, length: int, factor: reg.RegTensor | None, every: reg.MaskReg
) -> reg.RegTensor:
    """The mean of the squares of the row, or of the row times `factor`, in every lane."""
    total = constant(0.0)
    for at, mask in chunks(length):
        value = load_float(row[at:], mask)
        if factor is not None:
            reg.mul(value, value, factor, mask)
        reg.mul(value, value, value, mask)  # Lanes past the end of the row become 0.
        reg.add(total, total, value, every)
    reg.reduce_sum(total, total, every)  # From one sum in each lane to one in lane 0.
    reg.duplicate(total, total)  # From lane 0 to all lanes.
    reg.muls(total, total, 1 / length, every)
    return total


def _invert_root(value: reg.RegTensor, every: reg.MaskReg) -> None:
    """In place: 1 / sqrt(value)."""
    reg.sqrt(value, value, every)
    one = constant(1.0)
    reg.div(value, one, value, every)


@asc.vf
def normalise(
    y: asc.LocalTensor,
    rstds: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor,
    rows: int,
    length: int,
    epsilon: float,
) -> None:
    """For float16, whose squares all lie well within the range of float32."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        x_row = x[row * pitch(length, x.dtype) :]
        y_row = y[row * pitch(length, y.dtype) :]

        rstd = _mean_square(x_row, length, None, every)
        reg.adds(rstd, rstd, epsilon, every)
        _invert_root(rstd, every)
        store_first(rstds[row:], rstd)

        for at, mask in chunks(length):
            value = load_float(x_row[at:], mask)
            reg.mul(value, value, rstd, mask)
            weight = load_float(gamma[at:], mask)
            reg.mul(value, value, weight, mask)
            store_float(y_row[at:], value, mask)


@asc.vf
def normalise_rows_of_any_size(
    y: asc.LocalTensor,
    rstds: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor,
    rows: int,
    length: int,
    epsilon: float,
    root_of_epsilon: float,
) -> None:
    """For rows whose squares could overflow or vanish. It normalises x * factor in place of x."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        x_row = x[row * pitch(length, x.dtype) :]
        y_row = y[row * pitch(length, y.dtype) :]

        # Epsilon is added to the squares, so it must stay within range just as they do.
        largest = largest_magnitude(x_row, length, every)
        reg.maxs(largest, largest, root_of_epsilon, every)
        factor = factor_towards_one(largest, every)
        scaled_epsilon = reg.RegTensor(asc.float32)
        reg.muls(scaled_epsilon, factor, epsilon, every)
        reg.mul(scaled_epsilon, scaled_epsilon, factor, every)

        scaled_rstd = _mean_square(x_row, length, factor, every)
        reg.add(scaled_rstd, scaled_rstd, scaled_epsilon, every)
        _invert_root(scaled_rstd, every)
        rstd = reg.RegTensor(asc.float32)
        reg.mul(rstd, scaled_rstd, factor, every)
        store_first(rstds[row:], rstd)

        for at, mask in chunks(length):
            value = load_float(x_row[at:], mask)
            reg.mul(value, value, factor, mask)
            reg.mul(value, value, scaled_rstd, mask)
            weight = load_float(gamma[at:], mask)
            reg.mul(value, value, weight, mask)
            store_float(y_row[at:], value, mask)


@asc.jit(name="add_rms_norm")
def add_rms_norm_kernel(
    x1: asc.GlobalAddress,
    x2: asc.GlobalAddress,
    gamma: asc.GlobalAddress,
    y: asc.GlobalAddress,
    rstd: asc.GlobalAddress,
    x: asc.GlobalAddress,
    epsilon: float,
    plan: RowPlan,
) -> None:
    x1_gm = asc.GlobalTensor(x1)
    x2_gm = asc.GlobalTensor(x2)
    gamma_gm = asc.GlobalTensor(gamma)
    y_gm = asc.GlobalTensor(y)
    rstd_gm = asc.GlobalTensor(rstd)
    x_gm = asc.GlobalTensor(x)
    length = plan.length
    tile_bytes = plan.rows_per_tile * row_bytes(length, x.dtype)
    root_of_epsilon = math.sqrt(abs(epsilon))
    epsilon_is_subnormal = 0 < epsilon < SMALLEST_NORMAL
    stays_in_range = x.dtype is asc.float16 and not epsilon_is_subnormal

    asc.TPipe()
    x1_queue = make_queue(IN, plan.buffers, tile_bytes, "x1")
    x2_queue = make_queue(IN, plan.buffers, tile_bytes, "x2")
    x_queue = make_queue(OUT, plan.buffers, tile_bytes, "x")
    y_queue = make_queue(OUT, plan.buffers, tile_bytes, "y")
    rstd_queue = make_queue(OUT, plan.buffers, plan.rows_per_tile * FLOAT_BYTES, "rstd")
    gamma_queue = make_queue(IN, 1, row_bytes(length, x.dtype), "gamma")

    weights = load_tile(gamma_queue, gamma_gm, 1, length)  # Once: it serves every row.
    for first_row, rows in my_tiles(plan.rows, plan.rows_per_tile):
        start = first_row * length
        x1_tile = load_tile(x1_queue, x1_gm[start:], rows, length)
        x2_tile = load_tile(x2_queue, x2_gm[start:], rows, length)
        x_tile = x_queue.alloc_tensor(x.dtype)
        y_tile = y_queue.alloc_tensor(y.dtype)
        rstds = rstd_queue.alloc_tensor(asc.float32)

        add_rows(x_tile, x1_tile, x2_tile, rows, length)
        # Freed now, these two buffers can be filled again while V normalises.
        x1_queue.free_tensor(x1_tile)
        x2_queue.free_tensor(x2_tile)
        if stays_in_range:
            normalise(y_tile, rstds, x_tile, weights, rows, length, epsilon)
        else:
            normalise_rows_of_any_size(
                y_tile, rstds, x_tile, weights, rows, length, epsilon, root_of_epsilon
            )

        store_tile(x_queue, x_gm[start:], x_tile, rows, length)
        store_tile(y_queue, y_gm[start:], y_tile, rows, length)
        store_tile(rstd_queue, rstd_gm[first_row:], rstds, 1, rows)
    gamma_queue.free_tensor(weights)


def _matching_input(
    tensor: TensorLike, name: str, shape: tuple[int, ...], x1: HostArray
) -> HostArray:
    array = required_input(tensor, name)
    require(
        array.shape == shape,
        "shape_mismatch",
        f"{name} has the shape {array.shape}, and must have {shape}",
    )
    require(
        array.dtype == x1.dtype,
        "dtype",
        f"{name} is {array.dtype}, and must be {x1.dtype}, like x1",
    )
    return array


def _ub_use(x1: HostArray) -> UbUse:
    x_row_bytes = asc.align_up(x1.shape[-1] * x1.dtype.itemsize, BLOCK_BYTES)
    return UbUse(
        queued_bytes=4 * x_row_bytes + FLOAT_BYTES,  # x1, x2, x, y and rstd.
        # gamma, and the rounding of up to four buffers of rstd to a block.
        fixed_bytes=x_row_bytes + 4 * BLOCK_BYTES,
    )


def add_rms_norm(
    x1: TensorLike,
    x2: TensorLike,
    gamma: TensorLike,
    epsilon: float = 1e-6,
    tiling: RowTiling | TilingFields | None = None,
) -> AddRmsNormResult:
    """x = x1 + x2, rounded to their type; y = x * rstd * gamma. A row must fit in UB."""
    x1 = required_input(x1, "x1")
    require_float_rows(x1, "x1")
    x2 = _matching_input(x2, "x2", x1.shape, x1)
    gamma = _matching_input(gamma, "gamma", x1.shape[-1:], x1)
    plan = plan_whole_rows(x1, tiling, _ub_use(x1))
    epsilon = as_epsilon(epsilon)

    y = ascendsim.empty(x1.shape, x1.dtype)
    x = ascendsim.empty(x1.shape, x1.dtype)
    rstd = ascendsim.empty((*x1.shape[:-1], 1), np.float32)
    profile = add_rms_norm_kernel[plan.cores](x1, x2, gamma, y, rstd, x, epsilon, plan)

    chosen = plan.tiling()
    note_call(profile, x1, chosen)
    return AddRmsNormResult(y, rstd, x, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    return {
        "x1": ascendsim.Input(shape, dtype),
        "x2": ascendsim.Input(shape, dtype),
        "gamma": ascendsim.Input(shape[-1:], dtype, low=0.5, high=1.5),
    }


OPERATOR = ascendsim.Operator(
    name="add_rms_norm",
    function=add_rms_norm,
    inputs=_inputs,
    outputs=("y", "rstd", "x"),
    grid=row_grid,
)
