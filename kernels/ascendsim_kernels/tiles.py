"""What the operators share on the core: moving tiles, and loading any float as float32.

A core computes only on data in its own Unified Buffer (UB). Three pipes work side by side: MTE2
copies from global memory (GM) to UB, V computes, and MTE3 copies from UB to GM. A queue owns a few
buffers in UB, and hands them from one pipe to the next, so that none starts too early.

V computes in registers. A register holds 64 float32 values, one in each of its lanes, and a mask
says which lanes an instruction works on.
"""

from collections.abc import Callable, Iterator

from ascendsim import asc
from ascendsim.asc import reg

IN = asc.TPosition.VECIN  # A queue from MTE2 to V.
OUT = asc.TPosition.VECOUT  # A queue from V to MTE3.
LANES = 64  # Of float32, in a register.
BLOCK_BYTES = 32
FLOAT_BYTES = 4


def pitch(elements: int, dtype: asc.DataType) -> int:
    """Elements from one row to the next in UB, where every row starts on a 32-byte block."""
    elements_per_block = BLOCK_BYTES * 8 // dtype.bits
    return asc.align_up(elements, elements_per_block)


def row_bytes(elements: int, dtype: asc.DataType) -> int:
    """The bytes that a row takes in UB, with its padding."""
    return pitch(elements, dtype) * dtype.bits // 8


@asc.helper
def make_queue(position: asc.TPosition, buffers: int, size_bytes: int, name: str) -> asc.TQue:
    """A queue with `buffers` buffers in UB, each of `size_bytes`."""
    queue = asc.TQue(position)
    pipe = asc.get_tpipe_ptr()
    pipe.init_buffer(queue, buffers, size_bytes, name=name)
    return queue


@asc.helper
def make_scratch(floats: int, name: str) -> asc.LocalTensor:
    """Room in UB for float32 values that only V uses, and that therefore need no queue."""
    buffer = asc.TBuf()
    pipe = asc.get_tpipe_ptr()
    pipe.init_buffer(buffer, floats * FLOAT_BYTES, name=name)
    return buffer.get(asc.float32)


@asc.helper
def load_tile(
    queue: asc.TQue, source: asc.GlobalTensor, rows: int, length: int, gap: int = 0
) -> asc.LocalTensor:
    """Starts the load of rows that lie `gap` elements apart; returns the tile for V to use."""
    dtype = source.dtype
    length_bytes = length * dtype.bits // 8
    gap_bytes = gap * dtype.bits // 8
    bursts = asc.DataCopyExtParams(rows, length_bytes, src_stride=gap_bytes)

    tile = queue.alloc_tensor(dtype)  # MTE2 waits until V is done with this buffer.
    asc.data_copy_pad(tile, source, bursts)
    queue.enque(tile)
    return queue.deque(dtype)  # V waits until the copy has landed.


@asc.helper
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
    length_bytes = length * dtype.bits // 8
    gap_bytes = gap * dtype.bits // 8
    bursts = asc.DataCopyExtParams(rows, length_bytes, dst_stride=gap_bytes)

    queue.enque(tile)
    tile = queue.deque(dtype)  # MTE3 waits until V has filled the tile.
    asc.data_copy_pad(target, tile, bursts)
    queue.free_tensor(tile)


def _one_to_a_lane(dtype: asc.DataType) -> reg.LoadDist:
    """The load that puts 64 neighbouring elements into the 64 lanes, however narrow they are."""
    if dtype.bits == 8:
        return reg.LoadDist.UNPACK4_B8
    if dtype.bits == 16:
        return reg.LoadDist.UNPACK_B16
    return reg.LoadDist.NORM


def _one_to_all_lanes(dtype: asc.DataType) -> reg.LoadDist:
    """The load that repeats one element throughout a register."""
    if dtype.bits == 8:
        return reg.LoadDist.BRC_B8
    if dtype.bits == 16:
        return reg.LoadDist.BRC_B16
    return reg.LoadDist.BRC_B32


@asc.helper
def load_float(
    source: asc.LocalTensor, mask: reg.MaskReg, *, broadcast: bool = False
) -> reg.RegTensor:
    """64 elements as float32; or one element, in every lane.

    A load never converts. Narrow elements are loaded one to a lane, and then cast.
    """
    dtype = source.dtype
    loaded = reg.RegTensor(dtype)
    if broadcast:
        reg.load_align(loaded, source, _one_to_all_lanes(dtype))
    else:
        reg.load_align(loaded, source, _one_to_a_lane(dtype))
    if dtype is asc.float32:
        return loaded

    if dtype is asc.int8:
        # There is no cast from int8 to float32, so the values go by way of float16.
        half = reg.RegTensor(asc.float16)
        reg.cast(half, loaded, mask)
        loaded = half
    wide = reg.RegTensor(asc.float32)
    reg.cast(wide, loaded, mask)
    return wide


@asc.helper
def store_float(target: asc.LocalTensor, value: reg.RegTensor, mask: reg.MaskReg) -> None:
    """Stores 64 float32 lanes in the type of `target`: to nearest, and saturating integers.

    A cast leaves each narrow result in its own wide lane. A PACK store closes the gaps.
    """
    dtype = target.dtype
    if dtype is asc.float32:
        reg.store_align(target, value, mask)
        return

    narrow = reg.RegTensor(dtype)
    if dtype is asc.int8:
        # float32 reaches int8 only by way of float16. Rounding to nearest twice could move a value
        # onto a tie, and then past it. Rounding to odd first gives the result of a single rounding.
        half = reg.RegTensor(asc.float16)
        reg.cast(half, value, mask, asc.RoundMode.CAST_ODD)
        reg.cast(narrow, half, mask, asc.RoundMode.CAST_RINT, sat_mode=reg.SatMode.SAT)
    elif dtype is asc.hifloat8:
        # The cast to hifloat8 has no nearest-even mode. Its ties go away from zero.
        reg.cast(narrow, value, mask, asc.RoundMode.CAST_ROUND, sat_mode=reg.SatMode.SAT)
    else:
        reg.cast(narrow, value, mask, asc.RoundMode.CAST_RINT, sat_mode=reg.SatMode.SAT)

    if dtype.bits == 8:
        reg.store_align(target, narrow, mask, reg.StoreDist.PACK4_B32)
    else:
        reg.store_align(target, narrow, mask, reg.StoreDist.PACK_B32)


@asc.helper
def chunks(length: int) -> Iterator[tuple[int, reg.MaskReg]]:
    """A hardware loop along a row: the offset of each 64 elements, and their mask.

    The mask has all lanes on, but for the last trip, where it ends with the row.
    """
    left = reg.counter(length)
    for trip in asc.range(asc.ceildiv(length, LANES)):
        mask = reg.update_mask(asc.float32, left)
        yield trip * LANES, mask


@asc.helper
def constant(value: float, dtype: asc.DataType = asc.float32) -> reg.RegTensor:
    """A new register, with `value` in every lane."""
    register = reg.RegTensor(dtype)
    reg.duplicate(register, value)
    return register


@asc.helper
def store_first(target: asc.LocalTensor, value: reg.RegTensor) -> None:
    """Stores lane 0 alone, which is where a reduction leaves its result."""
    reg.store_align(target, value, dist=reg.StoreDist.FIRST_ELEMENT_B32)


@asc.helper
def stores_then_loads() -> None:
    """Makes later loads wait for earlier stores. V does not do that by itself."""
    reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)


@asc.jit
def on_one_tile(
    y: asc.GlobalAddress,
    x: asc.GlobalAddress,
    compute: Callable[[asc.LocalTensor, asc.LocalTensor], None],
) -> None:
    """A whole kernel, for trying things: loads x, calls compute(y, x) in UB, and stores y."""
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)
    asc.TPipe()
    x_queue = make_queue(IN, 1, x.size * x.dtype.sizeof(), "x")
    y_queue = make_queue(OUT, 1, y.size * y.dtype.sizeof(), "y")

    x_tile = load_tile(x_queue, x_gm, 1, x.size)
    y_tile = y_queue.alloc_tensor(y.dtype)
    compute(y_tile, x_tile)
    x_queue.free_tensor(x_tile)
    store_tile(y_queue, y_gm, y_tile, 1, y.size)
