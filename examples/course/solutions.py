"""An answer to each exercise. Try your own first."""

from functools import partial

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels import rms_norm_quant_v3
from ascendsim_kernels.tiles import (
    IN,
    OUT,
    chunks,
    constant,
    load_float,
    load_tile,
    make_queue,
    on_one_tile,
    store_first,
    store_float,
    store_tile,
)


@asc.jit
def with_barriers(y, x, compute, tile_size):
    """Lessons 1 to 3."""
    x_gm, y_gm, tile = (
        asc.GlobalTensor(x),
        asc.GlobalTensor(y),
        asc.LocalTensor(asc.float32, tile_size=tile_size),
    )
    for start in range(0, x.size, tile_size):
        count = min(tile_size, x.size - start)
        asc.data_copy_pad(tile, x_gm[start:], asc.DataCopyExtParams(1, 4 * count))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        compute(tile, tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[start:], tile, asc.DataCopyExtParams(1, 4 * count))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def with_queues(y, x, compute, tile_size, buffers):
    """Lessons 4, 6 and 7."""
    x_gm, y_gm = asc.GlobalTensor(x), asc.GlobalTensor(y)
    asc.TPipe()
    x_queue, y_queue = (
        make_queue(IN, buffers, 4 * tile_size, "x"),
        make_queue(OUT, buffers, 4 * tile_size, "y"),
    )
    for start in range(asc.get_block_idx() * tile_size, x.size, asc.get_block_num() * tile_size):
        count = min(tile_size, x.size - start)
        source, result = (
            load_tile(x_queue, x_gm[start:], 1, count),
            y_queue.alloc_tensor(asc.float32),
        )
        compute(result, source, count)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[start:], result, 1, count)


def sync(event):
    asc.set_flag(event)
    asc.wait_flag(event)


@asc.jit
def with_flags(y, x, tile_size=16384):
    """Lesson 5."""
    x_gm, y_gm = asc.GlobalTensor(x), asc.GlobalTensor(y)
    source, result = (
        asc.LocalTensor(asc.float32, addr=at, tile_size=tile_size) for at in (0, 4 * tile_size)
    )
    for start in range(0, x.size, tile_size):
        asc.data_copy(source, x_gm[start:], tile_size)
        sync(asc.HardEvent.MTE2_V)
        asc.relu(result, source, tile_size)
        sync(asc.HardEvent.V_MTE2)  # The next load waits until source has been read.
        sync(asc.HardEvent.V_MTE3)
        asc.data_copy(y_gm[start:], result, tile_size)
        sync(asc.HardEvent.MTE3_V)  # The next relu waits until result has left.


def double(y, x, count):
    asc.muls(y, x, 2.0, count)


def square(y, x, count):
    asc.mul(y, x, x, count)


def add_three(y, x, count):
    asc.adds(y, x, 3.0, count)


@asc.vf
def polynomial(y, x):
    for at, mask in chunks(16384):
        value, total = load_float(x[at:], mask), reg.RegTensor(asc.float32)
        reg.adds(total, value, 1.0, mask)
        for term in (2.0, 3.0):
            reg.mul(total, total, value, mask)
            reg.adds(total, total, term, mask)
        reg.store_align(y[at:], total, mask)


@asc.vf
def row_maxima(y, x):
    every = reg.create_mask(asc.float32)
    for row in asc.range(128):
        largest, *others = (load_float(x[256 * row + at :], every) for at in range(0, 256, 64))
        for other in others:
            reg.max(largest, largest, other, every)
        reg.reduce_max(largest, largest, every)
        store_first(y[row:], largest)


@asc.vf
def quantise(y, x):
    for at, mask in chunks(16384):
        reg.div(value := load_float(x[at:], mask), value, constant(0.7), mask)
        reg.adds(value, value, 5.0, mask)
        store_float(y[at:], value, mask)  # Through half, by round-to-odd.


@asc.vf
def pack(y, x):
    low, words = reg.RegTensor(asc.uint32), y.reinterpret_cast(asc.uint32)
    for at, mask in chunks(1024):
        reg.load_align(low, x.reinterpret_cast(asc.uint32)[at:])
        reg.bitwise_and(low, low, constant(0xFFFFE000, asc.uint32), mask)
        reg.store_align(
            words[2 * at :], (low, constant(1 << 14, asc.uint32)), dist=reg.StoreDist.INTLV_B32
        )


def tuned(y, x, gamma, scales, rows_per_tile=16):
    y[...] = rms_norm_quant_v3(
        x, gamma, scales, tiling={"cores": 8, "rows_per_tile": rows_per_tile}
    ).y1


ANSWERS = {
    1: partial(with_barriers[1], compute=asc.neg, tile_size=2048),
    2: partial(with_barriers[1], compute=double, tile_size=32768),
    3: partial(with_barriers[1], compute=asc.abs, tile_size=16384),
    4: partial(with_queues[1], compute=square, tile_size=30720, buffers=1),
    5: with_flags[1],
    6: partial(with_queues[1], compute=asc.reciprocal, tile_size=15360, buffers=2),
    7: partial(with_queues[32], compute=add_three, tile_size=8192, buffers=2),
    8: partial(on_one_tile[1], compute=polynomial),
    9: partial(on_one_tile[1], compute=row_maxima),
    10: partial(on_one_tile[1], compute=quantise),
    11: partial(on_one_tile[1], compute=pack),
    12: tuned,
}
