"""Softmax along the last axis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.common import RowTiling, my_tiles, noted, row_grid, rows_of, whole_row_tiling
from ascendsim_kernels.tiles import (
    IN,
    OUT,
    chunks,
    constant,
    load_float,
    load_tile,
    make_queue,
    make_scratch,
    pitch,
    row_bytes,
    store_float,
    store_tile,
    stores_then_loads,
)


@dataclass(frozen=True)
class SoftmaxResult:
    y: Any
    tiling: RowTiling
    profile: ascendsim.Profile


@asc.vf
def softmax_tile(y: Any, x: Any, exps: Any, sums: Any, rows: int, length: int) -> None:
    every, step = reg.create_mask(asc.float32), pitch(length, x.dtype)
    for row in asc.range(rows):
        largest, total = constant(float("-inf")), constant(0.0)
        for at, mask in chunks(length):
            reg.max(
                largest,
                largest,
                load_float(x[row * step + at :], mask),
                mask,
                reg.MaskMergeMode.MERGING,
            )
        reg.reduce_max(largest, largest, every)
        reg.duplicate(largest, largest)
        for at, mask in chunks(length):
            value = load_float(x[row * step + at :], mask)
            reg.exp_sub(value, value, largest, mask)  # Lanes past the end of the row become 0.
            reg.store_align(exps[row * step + at :], value, mask)
            reg.add(total, total, value, every)
        reg.reduce_sum(total, total, every)
        reg.store_align(sums[row:], total, dist=reg.StoreDist.FIRST_ELEMENT_B32)
    stores_then_loads()
    for row in asc.range(rows):
        total = load_float(sums[row:], every, broadcast=True)
        for at, mask in chunks(length):
            value = load_float(exps[row * step + at :], mask)
            reg.div(value, value, total, mask)
            store_float(y[row * step + at :], value, mask)


@asc.jit(name="softmax")
def softmax_kernel(
    y: asc.GlobalAddress, x: asc.GlobalAddress, rows: int, length: int, tiling: Any
) -> None:
    x_gm, y_gm, per_tile = asc.GlobalTensor(x), asc.GlobalTensor(y), tiling.rows_per_tile
    asc.TPipe()
    x_queue = make_queue(IN, tiling.buffers, per_tile * row_bytes(length, x.dtype), "x")
    y_queue = make_queue(OUT, tiling.buffers, per_tile * row_bytes(length, x.dtype), "y")
    exps, sums = (
        make_scratch(per_tile * pitch(length, x.dtype), "exps"),
        make_scratch(per_tile, "sums"),
    )
    for row, count in my_tiles(rows, per_tile):
        x_tile, y_tile = (
            load_tile(x_queue, x_gm[row * length :], count, length),
            y_queue.alloc_tensor(y.dtype),
        )
        softmax_tile(y_tile, x_tile, exps, sums, count, length)
        x_queue.free_tensor(x_tile)
        store_tile(y_queue, y_gm[row * length :], y_tile, count, length)


def softmax(x: Any, tiling: RowTiling | Mapping[str, Any] | None = None) -> SoftmaxResult:
    """Computed in float32, and returned in the type of x. A row must fit in UB."""
    x = ascendsim.as_launchable(x)
    rows, length = rows_of(x)
    size = asc.align_up(length * x.dtype.itemsize, 32)
    chosen = whole_row_tiling(tiling, rows, 2 * size, 4 * size // x.dtype.itemsize + 4, 32)
    y = ascendsim.empty(x.shape, x.dtype)
    return SoftmaxResult(
        y, chosen, noted(softmax_kernel[chosen.cores or 1](y, x, rows, length, chosen), x, chosen)
    )


OPERATOR = ascendsim.Operator(
    "softmax",
    softmax,
    lambda shape, dtype: {"x": ascendsim.Input(shape, dtype, -8, 8)},
    ("y",),
    row_grid,
)
