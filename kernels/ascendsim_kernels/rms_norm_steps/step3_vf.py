"""Step 3: one vector function replaces the thirteen tensor calls (lesson 8).

Intermediates stay in registers, so the two scratch rows are gone. The scalar pipe no longer waits
for a reduce_sum either.
"""

import numpy as np

from ascendsim import asc
from ascendsim_kernels.rms_norm_steps.registers import normalise_rows
from ascendsim_kernels.tiles import IN, OUT, load_tile, make_queue, make_scratch, store_tile

BUFFERS = 1


@asc.jit
def vector_function(
    y: asc.GlobalAddress,
    x: asc.GlobalAddress,
    gamma: asc.GlobalAddress,
    scales: asc.GlobalAddress,
    offsets: asc.GlobalAddress,
    rows: int,
    n: int,
    epsilon: float,
) -> None:
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    gamma_gm = asc.GlobalTensor(gamma)
    scale = asc.GlobalTensor(scales).get_value(0).astype(np.float32)
    offset = asc.GlobalTensor(offsets).get_value(0).astype(np.float32)

    # Queues are sized in bytes, and scratch in float32 elements.
    asc.TPipe()
    x_queue = make_queue(IN, BUFFERS, n * x.dtype.sizeof(), "x")
    gamma_queue = make_queue(IN, 1, n * gamma.dtype.sizeof(), "gamma")
    y_queue = make_queue(OUT, BUFFERS, n * y.dtype.sizeof(), "y")
    gamma_wide = make_scratch(n, "gamma_wide")
    rms = make_scratch(1, "rms")

    gamma_tile = load_tile(gamma_queue, gamma_gm, 1, n)
    asc.cast(gamma_wide, gamma_tile, asc.RoundMode.CAST_NONE, n)

    rows_per_core = asc.ceildiv(rows, asc.get_block_num())
    first_row = asc.get_block_idx() * rows_per_core
    end_row = min(first_row + rows_per_core, rows)

    for row in range(first_row, end_row):
        x_tile = load_tile(x_queue, x_gm[row * n :], 1, n)
        y_tile = y_queue.alloc_tensor(asc.int8)
        normalise_rows(y_tile, x_tile, gamma_wide, rms, 1, n, scale, offset, epsilon)
        if row == first_row:  # Freed before the loop, it would delay the first load of x.
            gamma_queue.free_tensor(gamma_tile)
        x_queue.free_tensor(x_tile)
        store_tile(y_queue, y_gm[row * n :], y_tile, 1, n)
