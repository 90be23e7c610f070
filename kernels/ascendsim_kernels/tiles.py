"""What the operators share on the core: moving tiles, and loading any float as float32."""

from collections.abc import Callable, Iterator
from typing import Any

from ascendsim import asc
from ascendsim.asc import reg

IN, OUT = asc.TPosition.VECIN, asc.TPosition.VECOUT
LANES = 64  # Of float32, in a register.
BLOCK_BYTES = 32


def pitch(elements: int, dtype: asc.DataType) -> int:
    """Elements from one row to the next in UB, where every row starts on a 32-byte block."""
    return asc.align_up(elements, BLOCK_BYTES * 8 // dtype.bits)


def row_bytes(elements: int, dtype: asc.DataType) -> int:
    return pitch(elements, dtype) * dtype.bits // 8


def make_queue(position: asc.TPosition, buffers: int, size_bytes: int, name: str) -> asc.TQue:
    queue = asc.TQue(position)
    asc.get_tpipe_ptr().init_buffer(queue, buffers, size_bytes, name=name)
    return queue


def make_scratch(floats: int, name: str) -> asc.LocalTensor:
    buffer = asc.TBuf()
    asc.get_tpipe_ptr().init_buffer(buffer, 4 * floats, name=name)
    return buffer.get(asc.float32)


def load_tile(
    queue: asc.TQue, source: asc.GlobalTensor, rows: int, length: int, gap: int = 0
) -> asc.LocalTensor:
    """Starts the load of rows that lie `gap` elements apart; returns the tile for V to use."""
    dtype = source.dtype
    tile = queue.alloc_tensor(dtype)
    bursts = asc.DataCopyExtParams(rows, length * dtype.bits // 8, src_stride=gap * dtype.bits // 8)
    asc.data_copy_pad(tile, source, bursts)
    queue.enque(tile)
    return queue.deque(dtype)


def store_tile(
    queue: asc.TQue,
    target: asc.GlobalTensor,
    tile: asc.LocalTensor,
    rows: int,
    length: int,
    gap: int = 0,
) -> None:
    """Sends a tile that the vector unit has filled to GM, and frees it."""
    dtype = target.dtype
    queue.enque(tile)
    tile = queue.deque(dtype)
    bursts = asc.DataCopyExtParams(rows, length * dtype.bits // 8, dst_stride=gap * dtype.bits // 8)
    asc.data_copy_pad(target, tile, bursts)
    queue.free_tensor(tile)


def load_float(source: Any, mask: reg.MaskReg, *, broadcast: bool = False) -> reg.RegTensor:
    """64 elements as float32; or one element, in every lane."""
    dtype, loaded = source.dtype, reg.RegTensor(source.dtype)
    spread = {32: reg.LoadDist.NORM, 16: reg.LoadDist.UNPACK_B16, 8: reg.LoadDist.UNPACK4_B8}
    reg.load_align(
        loaded, source, reg.LoadDist[f"BRC_B{dtype.bits}"] if broadcast else spread[dtype.bits]
    )
    if dtype is asc.int8:  # There is no cast from int8 to float32.
        reg.cast(half := reg.RegTensor(asc.float16), loaded, mask)
        loaded = half
    if dtype is asc.float32:
        return loaded
    reg.cast(wide := reg.RegTensor(asc.float32), loaded, mask)
    return wide


def store_float(target: Any, value: reg.RegTensor, mask: reg.MaskReg) -> None:
    """Stores 64 float32 lanes in the type of `target`: to nearest, and saturating integers."""
    dtype, rounding = target.dtype, asc.RoundMode.CAST_RINT
    narrow = reg.RegTensor(dtype)
    if dtype is asc.float32:
        return reg.store_align(target, value, mask)
    if dtype is asc.int8:
        # float32 reaches int8 only through half. Round-to-odd keeps the two steps as good as one.
        reg.cast(half := reg.RegTensor(asc.float16), value, mask, asc.RoundMode.CAST_ODD)
        value = half
    elif dtype is asc.hifloat8:
        rounding = asc.RoundMode.CAST_ROUND
    reg.cast(narrow, value, mask, rounding, sat_mode=reg.SatMode.SAT)
    return reg.store_align(
        target, narrow, mask, reg.StoreDist.PACK4_B32 if dtype.bits == 8 else reg.StoreDist.PACK_B32
    )


def chunks(length: int) -> Iterator[tuple[Any, reg.MaskReg]]:
    """A hardware loop along a row: the offset of each 64 elements, and their mask."""
    left = reg.counter(length)
    for trip in asc.range(asc.ceildiv(length, LANES)):
        yield trip * LANES, reg.update_mask(asc.float32, left)


def constant(value: Any, dtype: asc.DataType = asc.float32) -> reg.RegTensor:
    reg.duplicate(register := reg.RegTensor(dtype), value)
    return register


def store_first(target: Any, value: reg.RegTensor) -> None:
    reg.store_align(target, value, dist=reg.StoreDist.FIRST_ELEMENT_B32)


def stores_then_loads() -> None:
    reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)


@asc.jit
def on_one_tile(y: Any, x: Any, compute: Callable[..., None]) -> None:
    """A whole kernel, for trying things: loads x, calls compute(y, x) in UB, and stores y."""
    x_gm, y_gm = asc.GlobalTensor(x), asc.GlobalTensor(y)
    size, results = x.size, y.size
    asc.TPipe()
    x_queue = make_queue(IN, 1, size * x.dtype.sizeof(), "x")
    y_queue = make_queue(OUT, 1, results * y.dtype.sizeof(), "y")
    source, result = load_tile(x_queue, x_gm, 1, size), y_queue.alloc_tensor(y.dtype)
    compute(result, source)
    x_queue.free_tensor(source)
    store_tile(y_queue, y_gm, result, 1, results)
