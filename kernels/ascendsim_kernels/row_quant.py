"""DynamicQuant: each row is quantised to int8 with a scale of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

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
    pitch,
    row_bytes,
    store_first,
    store_float,
    store_tile,
)


@dataclass(frozen=True)
class DynamicQuantResult:
    """`scale` has the shape of x without its last axis."""

    y: Any
    scale: Any
    tiling: RowTiling
    profile: ascendsim.Profile


@asc.vf
def quantise_rows(y: Any, scales: Any, x: Any, rows: int, length: int) -> None:
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        line, scale = x[row * pitch(length, x.dtype) :], constant(0.0)
        for at, mask in chunks(length):
            reg.abs(size := load_float(line[at:], mask), size, mask)
            reg.max(scale, scale, size, every)
        reg.reduce_max(scale, scale, every)
        reg.duplicate(scale, scale)
        reg.div(scale, scale, constant(127.0), every)
        store_first(scales[row:], scale)
        for at, mask in chunks(length):
            reg.div(value := load_float(line[at:], mask), value, scale, mask)
            store_float(y[row * pitch(length, y.dtype) + at :], value, mask)


@asc.jit(name="dynamic_quant")
def dynamic_quant_kernel(
    y: asc.GlobalAddress,
    scale: asc.GlobalAddress,
    x: asc.GlobalAddress,
    rows: int,
    length: int,
    tiling: Any,
) -> None:
    x_gm, y_gm, scale_gm = asc.GlobalTensor(x), asc.GlobalTensor(y), asc.GlobalTensor(scale)
    per_tile, buffers = tiling.rows_per_tile, tiling.buffers
    asc.TPipe()
    x_queue = make_queue(IN, buffers, per_tile * row_bytes(length, x.dtype), "x")
    y_queue = make_queue(OUT, buffers, per_tile * row_bytes(length, y.dtype), "y")
    scale_queue = make_queue(OUT, buffers, 4 * per_tile, "scale")
    for row, count in my_tiles(rows, per_tile):
        x_tile = load_tile(x_queue, x_gm[row * length :], count, length)
        y_tile, scales = y_queue.alloc_tensor(y.dtype), scale_queue.alloc_tensor(asc.float32)
        quantise_rows(y_tile, scales, x_tile, count, length)
        x_queue.free_tensor(x_tile)
        store_tile(y_queue, y_gm[row * length :], y_tile, count, length)
        store_tile(scale_queue, scale_gm[row:], scales, 1, count)


def dynamic_quant(
    x: Any, tiling: RowTiling | Mapping[str, Any] | None = None
) -> DynamicQuantResult:
    """scale = max(abs(row)) / 127; y = rint(x / scale), or 0 if all are 0. A row must fit in UB."""
    x = ascendsim.as_launchable(x)
    rows, length = rows_of(x)
    chosen = whole_row_tiling(
        tiling,
        rows,
        asc.align_up(length * x.dtype.itemsize, 32) + asc.align_up(length, 32) + 4,
        fixed_bytes=128,
    )
    y, scale = ascendsim.empty(x.shape, np.int8), ascendsim.empty(x.shape[:-1], np.float32)
    profile = dynamic_quant_kernel[chosen.cores or 1](y, scale, x, rows, length, chosen)
    return DynamicQuantResult(y, scale, chosen, noted(profile, x, chosen))


OPERATOR = ascendsim.Operator(
    "dynamic_quant",
    dynamic_quant,
    lambda shape, dtype: {"x": ascendsim.Input(shape, dtype)},
    ("y", "scale"),
    row_grid,
)
