"""AddRmsNorm: a residual add, then RMS normalisation along the last axis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import ascendsim
from ascendsim import Input, asc
from ascendsim.asc import reg
from ascendsim_kernels.common import (
    RowTiling,
    as_epsilon,
    my_tiles,
    noted,
    require,
    row_grid,
    rows_of,
    whole_row_tiling,
)
from ascendsim_kernels.tiles import (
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

    y: Any
    rstd: Any
    x: Any
    tiling: RowTiling
    profile: ascendsim.Profile


@asc.vf
def normalise(
    y: Any, rstd: Any, x: Any, gamma: Any, rows: int, length: int, epsilon: float
) -> None:
    every, step = reg.create_mask(asc.float32), pitch(length, x.dtype)
    for row in asc.range(rows):
        total = constant(0.0)
        for at, mask in chunks(length):
            value = load_float(x[row * step + at :], mask)
            reg.mul(value, value, value, mask)
            reg.add(total, total, value, every)
        reg.reduce_sum(total, total, every)
        reg.duplicate(total, total)
        reg.muls(total, total, 1 / length, every)
        reg.adds(total, total, epsilon, every)
        reg.sqrt(total, total, every)
        reg.div(total, constant(1.0), total, every)
        store_first(rstd[row:], total)
        for at, mask in chunks(length):
            value = load_float(x[row * step + at :], mask)
            reg.mul(value, value, total, mask)
            reg.mul(value, value, load_float(gamma[at:], mask), mask)
            store_float(y[row * step + at :], value, mask)


@asc.vf
def add_rows(x: Any, x1: Any, x2: Any, rows: int, length: int) -> None:
    for row in asc.range(rows):
        for at, mask in chunks(length):
            start = row * pitch(length, x.dtype) + at
            reg.add(
                total := load_float(x1[start:], mask), total, load_float(x2[start:], mask), mask
            )
            store_float(x[start:], total, mask)


@asc.jit(name="add_rms_norm")
def add_rms_norm_kernel(
    rows: int, length: int, epsilon: float, tiling: Any, **addresses: asc.GlobalAddress
) -> None:
    gm = {name: asc.GlobalTensor(address) for name, address in addresses.items()}
    dtype, per_tile, buffers = gm["x"].dtype, tiling.rows_per_tile, tiling.buffers
    asc.TPipe()
    sides = {"x1": IN, "x2": IN, "x": OUT, "y": OUT}
    queue = {
        name: make_queue(side, buffers, per_tile * row_bytes(length, dtype), name)
        for name, side in sides.items()
    }
    rstd_queue, gamma_queue = (
        make_queue(OUT, buffers, 4 * per_tile, "rstd"),
        make_queue(IN, 1, row_bytes(length, dtype), "gamma"),
    )
    gamma = load_tile(gamma_queue, gm["gamma"], 1, length)
    for row, count in my_tiles(rows, per_tile):
        x1, x2 = (
            load_tile(queue[name], gm[name][row * length :], count, length) for name in ("x1", "x2")
        )
        x, y, rstd = (
            queue["x"].alloc_tensor(dtype),
            queue["y"].alloc_tensor(dtype),
            rstd_queue.alloc_tensor(asc.float32),
        )
        add_rows(x, x1, x2, count, length)
        queue["x1"].free_tensor(x1)
        queue["x2"].free_tensor(x2)
        normalise(y, rstd, x, gamma, count, length, epsilon)
        store_tile(queue["x"], gm["x"][row * length :], x, count, length)
        store_tile(queue["y"], gm["y"][row * length :], y, count, length)
        store_tile(rstd_queue, gm["rstd"][row:], rstd, 1, count)
    gamma_queue.free_tensor(gamma)


def add_rms_norm(
    x1: Any,
    x2: Any,
    gamma: Any,
    epsilon: float = 1e-6,
    tiling: RowTiling | Mapping[str, Any] | None = None,
) -> AddRmsNormResult:
    """x = x1 + x2, rounded to their type; y = x * rstd * gamma. A row must fit in UB."""
    x1, x2, gamma = map(ascendsim.as_launchable, (x1, x2, gamma))
    rows, length = rows_of(x1, "x1")
    for name, tensor, shape in (("x2", x2, x1.shape), ("gamma", gamma, (length,))):
        require(tensor is not None, "missing_input", f"{name} is required")
        require(
            tensor.shape == shape,
            "shape_mismatch",
            f"{name} has the shape {tensor.shape}, and must have {shape}",
        )
        require(
            tensor.dtype == x1.dtype,
            "dtype",
            f"{name} is {tensor.dtype}, and must be {x1.dtype}, like x1",
        )
    size = asc.align_up(length * x1.dtype.itemsize, 32)
    chosen = whole_row_tiling(tiling, rows, 4 * size + 4, fixed_bytes=size + 128)
    y, x, rstd = (
        ascendsim.empty(x1.shape, x1.dtype),
        ascendsim.empty(x1.shape, x1.dtype),
        ascendsim.empty((*x1.shape[:-1], 1), np.float32),
    )
    profile = add_rms_norm_kernel[chosen.cores or 1](
        rows, length, as_epsilon(epsilon), chosen, x1=x1, x2=x2, gamma=gamma, y=y, rstd=rstd, x=x
    )
    return AddRmsNormResult(y, rstd, x, chosen, noted(profile, x1, chosen))


OPERATOR = ascendsim.Operator(
    "add_rms_norm",
    add_rms_norm,
    lambda shape, dtype: {
        "x1": Input(shape, dtype),
        "x2": Input(shape, dtype),
        "gamma": Input(shape[-1:], dtype, 0.5, 1.5),
    },
    ("y", "rstd", "x"),
    row_grid,
)
