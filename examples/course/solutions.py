"""An answer to each exercise of lessons 1 to 12. Try your own first."""

from functools import partial

import numpy as np

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels import rms_norm_quant_v3
from ascendsim_kernels.tiles import IN, OUT, load_tile, make_queue, on_one_tile, store_tile


@asc.jit
def negate(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 1."""
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    tile = asc.LocalTensor(asc.float32, addr=0, tile_size=2048)

    asc.data_copy(tile, x_gm, 2048)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # V waits for the load.
    asc.neg(tile, tile, 2048)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # The store waits for V.
    asc.data_copy(y_gm, tile, 2048)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # Only a kernel that uses the tile again needs this.


@asc.jit
def double(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 2. This is the largest tile that fits in UB and divides the size."""
    size = 262144
    tile_size = 32768
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    pipe = asc.TPipe()
    buffer = asc.TBuf()
    pipe.init_buffer(buffer, 4 * tile_size)
    tile = buffer.get(asc.float32)

    for start in range(0, size, tile_size):
        asc.data_copy(tile, x_gm[start:], tile_size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.muls(tile, tile, 2.0, tile_size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm[start:], tile, tile_size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # The next load waits for this store.


@asc.jit
def absolute(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 3."""
    size = 100_003
    tile_size = 16384
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    tile = asc.LocalTensor(asc.float32, addr=0, tile_size=tile_size)

    for start in range(0, size, tile_size):
        count = min(tile_size, size - start)
        burst = asc.DataCopyExtParams(block_count=1, block_len=4 * count)
        asc.data_copy_pad(tile, x_gm[start:], burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.abs(tile, tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[start:], tile, burst)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def square(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 4. The two tiles nearly fill UB."""
    size = 262144
    tile_size = 30720
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    pipe = asc.TPipe()
    x_queue = asc.TQue(asc.TPosition.VECIN)
    y_queue = asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(x_queue, 1, 4 * tile_size)
    pipe.init_buffer(y_queue, 1, 4 * tile_size)

    for start in range(0, size, tile_size):
        count = min(tile_size, size - start)  # The tail is whole blocks, so data_copy will do.
        source = x_queue.alloc_tensor(asc.float32)
        asc.data_copy(source, x_gm[start:], count)
        x_queue.enque(source)

        source = x_queue.deque(asc.float32)
        result = y_queue.alloc_tensor(asc.float32)
        asc.mul(result, source, source, count)
        x_queue.free_tensor(source)
        y_queue.enque(result)

        result = y_queue.deque(asc.float32)
        asc.data_copy(y_gm[start:], result, count)
        y_queue.free_tensor(result)


def sync(event: asc.HardEvent) -> None:
    asc.set_flag(event)
    asc.wait_flag(event)


@asc.jit
def relu(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 5."""
    size = 262144
    tile_size = 16384
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    source = asc.LocalTensor(asc.float32, addr=0, tile_size=tile_size)
    result = asc.LocalTensor(asc.float32, addr=4 * tile_size, tile_size=tile_size)

    for start in range(0, size, tile_size):
        asc.data_copy(source, x_gm[start:], tile_size)
        sync(asc.HardEvent.MTE2_V)
        asc.relu(result, source, tile_size)
        sync(asc.HardEvent.V_MTE2)  # The next load waits until source has been read.
        sync(asc.HardEvent.V_MTE3)
        asc.data_copy(y_gm[start:], result, tile_size)
        sync(asc.HardEvent.MTE3_V)  # The next relu waits until result has left.


@asc.jit
def reciprocal(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 6. Two buffers in each queue beat one of twice the size."""
    size = 262144
    tile_size = 15360
    buffers = 2
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    asc.TPipe()
    x_queue = make_queue(IN, buffers, size_bytes=4 * tile_size, name="x")
    y_queue = make_queue(OUT, buffers, size_bytes=4 * tile_size, name="y")

    for start in range(0, size, tile_size):
        count = min(tile_size, size - start)
        source = load_tile(x_queue, x_gm[start:], rows=1, length=count)
        result = y_queue.alloc_tensor(asc.float32)
        asc.reciprocal(result, source, count)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[start:], result, rows=1, length=count)


@asc.jit
def add_three(y: asc.GlobalAddress, x: asc.GlobalAddress) -> None:
    """Lesson 7. On 32 cores it is at the bandwidth wall."""
    size = 2_000_003
    tile_size = 8192
    y_gm = asc.GlobalTensor(y)
    x_gm = asc.GlobalTensor(x)
    asc.TPipe()
    x_queue = make_queue(IN, buffers=2, size_bytes=4 * tile_size, name="x")
    y_queue = make_queue(OUT, buffers=2, size_bytes=4 * tile_size, name="y")

    first = asc.get_block_idx() * tile_size
    stride = asc.get_block_num() * tile_size
    for start in range(first, size, stride):
        count = min(tile_size, size - start)
        source = load_tile(x_queue, x_gm[start:], rows=1, length=count)
        result = y_queue.alloc_tensor(asc.float32)
        asc.adds(result, source, 3.0, count)
        x_queue.free_tensor(source)
        store_tile(y_queue, y_gm[start:], result, rows=1, length=count)


@asc.vf
def polynomial(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    """Lesson 8."""
    value = reg.RegTensor(asc.float32)
    total = reg.RegTensor(asc.float32)
    left = reg.counter(16384)
    for start in asc.range(0, 16384, 64):
        mask = reg.update_mask(asc.float32, left)  # Takes 64 from the counter, or what is left.
        reg.load_align(value, x[start:])
        reg.adds(total, value, 1.0, mask)
        reg.mul(total, total, value, mask)
        reg.adds(total, total, 2.0, mask)
        reg.mul(total, total, value, mask)
        reg.adds(total, total, 3.0, mask)
        reg.store_align(y[start:], total, mask)


@asc.vf
def row_maxima(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    """Lesson 9. A row is four registers. Each row starts afresh, from its own first register."""
    parts = [reg.RegTensor(asc.float32) for _ in range(4)]
    largest = reg.RegTensor(asc.float32)
    every = reg.create_mask(asc.float32)
    for row in asc.range(128):
        for k in range(4):
            reg.load_align(parts[k], x[256 * row + 64 * k :])
        reg.max(largest, parts[0], parts[1], every)
        reg.max(largest, largest, parts[2], every)
        reg.max(largest, largest, parts[3], every)
        reg.reduce_max(largest, largest, every)
        reg.store_align(y[row:], largest, dist=reg.StoreDist.FIRST_ELEMENT_B32)


@asc.vf
def quantise(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    """Lesson 10."""
    value = reg.RegTensor(asc.float32)
    divisor = reg.RegTensor(asc.float32)
    half = reg.RegTensor(asc.float16)
    small = reg.RegTensor(asc.int8)
    reg.duplicate(divisor, 0.7)
    left = reg.counter(16384)
    for start in asc.range(0, 16384, 64):
        mask = reg.update_mask(asc.float32, left)
        reg.load_align(value, x[start:])
        reg.div(value, value, divisor, mask)
        reg.adds(value, value, 5.0, mask)
        reg.cast(half, value, mask, asc.RoundMode.CAST_ODD)
        reg.cast(small, half, mask, asc.RoundMode.CAST_RINT)
        reg.store_align(y[start:], small, mask, reg.StoreDist.PACK4_B32)


@asc.vf
def pack(y: asc.LocalTensor, x: asc.LocalTensor) -> None:
    """Lesson 11. Each 64-bit result is two 32-bit words, of which the low one comes first."""
    words = y.reinterpret_cast(asc.uint32)
    bits = x.reinterpret_cast(asc.uint32)
    top_19_bits = reg.RegTensor(asc.uint32)
    low = reg.RegTensor(asc.uint32)
    high = reg.RegTensor(asc.uint32)
    reg.duplicate(top_19_bits, 0xFFFFE000)
    reg.duplicate(high, 1 << 14)  # Bit 46 of the result is bit 14 of its high word.
    left = reg.counter(1024)
    for start in asc.range(0, 1024, 64):
        mask = reg.update_mask(asc.uint32, left)
        reg.load_align(low, bits[start:])
        reg.bitwise_and(low, low, top_19_bits, mask)
        reg.store_align(words[2 * start :], (low, high), dist=reg.StoreDist.INTLV_B32)


def tuned(y: np.ndarray, x: np.ndarray, gamma: np.ndarray, scales: np.ndarray) -> None:
    """Lesson 12."""
    tiling = {"cores": 8, "rows_per_tile": 8, "buffers": 2}
    result = rms_norm_quant_v3(x, gamma, scales, tiling=tiling)
    y[...] = result.y1


# What each lesson's `exercise.check` is given.
ANSWERS = {
    1: negate[1],
    2: double[1],
    3: absolute[1],
    4: square[1],
    5: relu[1],
    6: reciprocal[1],
    7: add_three[32],
    8: partial(on_one_tile[1], compute=polynomial),
    9: partial(on_one_tile[1], compute=row_maxima),
    10: partial(on_one_tile[1], compute=quantise),
    11: partial(on_one_tile[1], compute=pack),
    12: tuned,
}
