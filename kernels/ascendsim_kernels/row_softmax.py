"""Softmax along the last axis: y = exp(x - max(x)) / sum(exp(x - max(x))).

This is the simplest of the operators, and the one to read first. Like the others it has three
parts: a vector function that computes a tile, a kernel that moves tiles, and the host's function.
"""

import math
from dataclasses import dataclass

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
    make_scratch,
    pitch,
    row_bytes,
    store_first,
    store_float,
    store_tile,
    stores_then_loads,
)


@dataclass(frozen=True)
class SoftmaxResult:
    y: HostArray
    tiling: RowTiling
    profile: ascendsim.Profile


@asc.vf
def softmax_tile(
    y: asc.LocalTensor,
    x: asc.LocalTensor,
    exps: asc.LocalTensor,
    sums: asc.LocalTensor,
    rows: int,
    length: int,
) -> None:
    """`exps` and `sums` are float32 scratch: one for each element, and one for each row."""
    every = reg.create_mask(asc.float32)
    row_pitch = pitch(length, x.dtype)

    for row in asc.range(rows):
        start = row * row_pitch
        largest = constant(-math.inf)
        total = constant(0.0)

        # With the row's maximum taken away, no exp is above 1, and so none overflows.
        for at, mask in chunks(length):
            value = load_float(x[start + at :], mask)
            # MERGING keeps the lanes past the end of the row as they are. They would become 0
            # otherwise, and 0 would win in a row of negative numbers.
            reg.max(largest, largest, value, mask, reg.MaskMergeMode.MERGING)
        reg.reduce_max(largest, largest, every)  # From one maximum in each lane to one in lane 0.
        reg.duplicate(largest, largest)  # From lane 0 to all lanes.

        for at, mask in chunks(length):
            value = load_float(x[start + at :], mask)
            reg.exp_sub(value, value, largest, mask)  # Lanes past the end of the row become 0.
            reg.store_align(exps[start + at :], value, mask)
            reg.add(total, total, value, every)
        reg.reduce_sum(total, total, every)
        store_first(sums[row:], total)

    # The division reads what was just stored. As a loop of its own, it waits once for all rows.
    stores_then_loads()
    for row in asc.range(rows):
        start = row * row_pitch
        total = load_float(sums[row:], every, broadcast=True)
        for at, mask in chunks(length):
            value = load_float(exps[start + at :], mask)
            reg.div(value, value, total, mask)
            store_float(y[start + at :], value, mask)


@asc.jit(name="softmax")
def softmax_kernel(y: asc.GlobalAddress, x: asc.GlobalAddress, plan: RowPlan) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    length = plan.length
    tile_bytes = plan.rows_per_tile * row_bytes(length, x.dtype)

    asc.TPipe()
    x_queue = make_queue(IN, plan.buffers, tile_bytes, "x")
    y_queue = make_queue(OUT, plan.buffers, tile_bytes, "y")
    exps = make_scratch(plan.rows_per_tile * pitch(length, x.dtype), "exps")
    sums = make_scratch(plan.rows_per_tile, "sums")

    for first_row, rows in my_tiles(plan.rows, plan.rows_per_tile):
        start = first_row * length
        x_tile = load_tile(x_queue, x_gm[start:], rows, length)
        y_tile = y_queue.alloc_tensor(y.dtype)
        softmax_tile(y_tile, x_tile, exps, sums, rows, length)
        x_queue.free_tensor(x_tile)
        store_tile(y_queue, y_gm[start:], y_tile, rows, length)


def _ub_use(x: HostArray) -> UbUse:
    x_row_bytes = asc.align_up(x.shape[-1] * x.dtype.itemsize, BLOCK_BYTES)
    exps_row_bytes = x_row_bytes // x.dtype.itemsize * FLOAT_BYTES
    return UbUse(
        queued_bytes=2 * x_row_bytes,  # x and y.
        scratch_bytes=exps_row_bytes + FLOAT_BYTES,  # exps and sums.
        fixed_bytes=BLOCK_BYTES,  # sums is rounded up to a block.
    )


def softmax(x: TensorLike, tiling: RowTiling | TilingFields | None = None) -> SoftmaxResult:
    """Computed in float32, and returned in the type of x. A row must fit in UB."""
    x = required_input(x, "x")
    require_float_rows(x, "x")
    plan = plan_whole_rows(x, tiling, _ub_use(x))

    y = ascendsim.empty(x.shape, x.dtype)
    profile = softmax_kernel[plan.cores](y, x, plan)

    chosen = plan.tiling()
    note_call(profile, x, chosen)
    return SoftmaxResult(y, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    return {"x": ascendsim.Input(shape, dtype, low=-8, high=8)}


OPERATOR = ascendsim.Operator(
    name="softmax", function=softmax, inputs=_inputs, outputs=("y",), grid=row_grid
)
