"""Step 0: one core works through the rows, one at a time, and loads gamma again for each.

Each queue has one buffer, so a row is loaded only when the one before has been computed.
`load_tile` and `store_tile` stand for the queue calls of lesson 4.
"""

import numpy as np

from ascendsim import asc
from ascendsim_kernels.rms_norm_steps.tensor_calls import Scratch, normalise_row
from ascendsim_kernels.tiles import IN, OUT, load_tile, make_queue, make_scratch, store_tile

BUFFERS = 1


@asc.jit
def naive(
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
    x_wide = make_scratch(n, "x_wide")
    gamma_wide = make_scratch(n, "gamma_wide")
    work = make_scratch(n, "work")
    total = make_scratch(1, "total")
    scratch = Scratch(x_wide, work, total)

    for row in range(rows):
        gamma_tile = load_tile(gamma_queue, gamma_gm, 1, n)
        x_tile = load_tile(x_queue, x_gm[row * n :], 1, n)
        y_tile = y_queue.alloc_tensor(asc.int8)
        asc.cast(gamma_wide, gamma_tile, asc.RoundMode.CAST_NONE, n)
        normalise_row(y_tile, x_tile, gamma_wide, scratch, n, scale, offset, epsilon)
        gamma_queue.free_tensor(gamma_tile)
        x_queue.free_tensor(x_tile)
        store_tile(y_queue, y_gm[row * n :], y_tile, 1, n)
