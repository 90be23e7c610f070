"""Vector kernels that each have one cause of slowness, and a switch that cures it.

The line that advice should name ends in a comment with the name of its case.
"""

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels import tiles

F32 = asc.float32
EVENT = asc.HardEvent


def run(kernel, blocks, shape, *arguments, warm=True):
    """With the checks, so that both twins are known to be free of races."""
    x = ascendsim.placeholder(shape, "float32")
    with ascendsim.Simulator(values=False, warm=warm):
        return kernel[blocks](ascendsim.placeholder(shape, "float32"), x, *arguments)  # launch


def thrice(y, x, count):
    asc.exp(y, x, count)
    asc.exp(y, y, count)
    asc.exp(y, y, count)


def once(y, x, count):
    asc.muls(y, x, 2.0, count)


@asc.jit
def stream(y, x, tile, compute, buffers=2, share=None, after=None, pitch=None):
    asc.TPipe()
    inputs = tiles.make_queue(tiles.IN, buffers, 4 * tile, "x")  # buffers
    outputs = tiles.make_queue(tiles.OUT, 2, 4 * tile, "y")
    pitch = pitch or tile
    own = range(asc.get_block_idx(), x.size // pitch, asc.get_block_num())
    for index in share(asc.get_block_idx()) if share else own:  # tiles
        start = index * pitch
        source = tiles.load_tile(inputs, asc.GlobalTensor(x)[start:], 1, tile)  # load
        result = outputs.alloc_tensor(F32)
        compute(result, source, tile)
        inputs.free_tensor(source)
        tiles.store_tile(outputs, asc.GlobalTensor(y)[start:], result, 1, tile)
        if after:
            after()


def barrier():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # barrier


def needless_flag():
    asc.set_flag(EVENT.MTE3_S, 0)
    asc.wait_flag(EVENT.MTE3_S, 0)  # flag


@asc.jit
def by_hand(y, x, with_barriers):
    """Two buffers that take turns, with no queue."""
    for slot in () if with_barriers else (0, 1):
        asc.set_flag(EVENT.MTE3_MTE2, slot)
    for index in range(32):
        slot = index % 2
        tile = asc.LocalTensor(F32, asc.TPosition.VECCALC, slot * 32768, 8192)
        if not with_barriers:
            asc.wait_flag(EVENT.MTE3_MTE2, slot)
        asc.data_copy(tile, asc.GlobalTensor(x)[index * 8192 :], 8192)
        hand_over(EVENT.MTE2_V, with_barriers)
        thrice(tile, tile, 8192)
        hand_over(EVENT.V_MTE3, with_barriers)
        asc.data_copy(asc.GlobalTensor(y)[index * 8192 :], tile, 8192)
        if with_barriers:
            barrier()
        else:
            asc.set_flag(EVENT.MTE3_MTE2, slot)
    for slot in () if with_barriers else (0, 1):
        asc.wait_flag(EVENT.MTE3_MTE2, slot)


def hand_over(event, with_barriers):
    if with_barriers:
        barrier()
    else:
        asc.set_flag(event, 0)
        asc.wait_flag(event, 0)


@asc.jit
def round_trips(y, x, with_barriers):
    """Each trip loads what the last one stored, into another buffer."""
    for index in range(16):
        tile = asc.LocalTensor(F32, asc.TPosition.VECCALC, index % 2 * 32768, 8192)
        asc.data_copy(tile, asc.GlobalTensor(y if index else x), 8192)
        hand_over(EVENT.MTE2_MTE3, with_barriers)
        asc.data_copy(asc.GlobalTensor(y), tile, 8192)
        hand_over(EVENT.MTE3_MTE2, with_barriers)


@asc.vf
def in_registers(y, x, count):
    for start, mask in tiles.chunks(count):
        tiles.store_float(y[start:], tiles.load_float(x[start:], mask), mask)


def by_get_value(y, x, count):
    thrice(y, x, count)
    scale = y.get_value(0)  # get_value
    asc.muls(x, x, scale, count)


def by_tensor(y, x, count):
    thrice(y, x, count)
    asc.muls(x, x, y, count)


@asc.jit
def scaled_rows(y, x, from_gm):
    asc.TPipe()
    inputs = tiles.make_queue(tiles.IN, 2, 16384, "x")
    scales = tiles.make_scratch(64 * 32, "scales")
    if not from_gm:
        asc.data_copy(scales, asc.GlobalTensor(x), 64 * 32)
    for row in range(64):
        tile = tiles.load_tile(inputs, asc.GlobalTensor(x)[row * 4096 :], 1, 4096)
        source = asc.GlobalTensor(x) if from_gm else scales
        scale = source.get_value(32 * row)  # from GM
        asc.muls(tile, tile, scale, 4096)
        inputs.free_tensor(tile)


def one_at_a_time(y, x, count):
    for index in range(count):
        y.set_value(index, x.get_value(index))  # scalar loop


@asc.jit
def rows_of_a_tile(y, x, at_once):
    asc.TPipe()
    inputs = tiles.make_queue(tiles.IN, 2, 65536, "x")
    for start in range(0, x.size, 16384):
        tile = inputs.alloc_tensor(F32)
        if at_once:
            asc.data_copy(tile, asc.GlobalTensor(x)[start:], 16384)
        for row in () if at_once else range(0, 16384, 128):
            asc.data_copy(tile[row:], asc.GlobalTensor(x)[start + row :], 128)  # rows
        inputs.enque(tile)
        inputs.free_tensor(inputs.deque(F32))


@asc.jit
def bursts(y, x, rows, length, pitch, step):
    asc.TPipe()
    queue = tiles.make_queue(tiles.IN, 2, 32768, "x")
    first = asc.get_block_idx() * (x.size // asc.get_block_num())
    for index in range(16):
        source = asc.GlobalTensor(x)[first + index * step :]
        queue.free_tensor(tiles.load_tile(queue, source, rows, length, pitch - length))  # bursts


def by_repeats(y, x, count):
    asc.muls(y, x, 2.0, 64, count // 64, asc.UnaryRepeatParams())  # repeats


@asc.jit
def in_ub(y, x, function, *arguments):
    asc.TPipe()
    source = tiles.make_scratch(32768, "source")
    result = tiles.make_scratch(16384, "result")
    for _ in range(20):
        function(result, source, *arguments)


@asc.jit(vf_fusion=False)
def two_operands(y, x, pad_bytes):
    asc.TPipe()
    left = tiles.make_scratch(8192 + pad_bytes // 4, "left")  # banks
    right = tiles.make_scratch(8192, "right")  # banks
    for _ in range(20):
        asc.muls(right, left, 2.0, 8192)


@asc.vf
def columns(y, x, stride):
    mask = reg.create_mask(F32)
    value = reg.RegTensor(F32)
    for trip in asc.range(200):
        reg.load_align(value, x[8 * trip :], block_stride=stride, mask=mask)  # stride
        reg.store_align(y[64 * trip :], value, mask)


@asc.vf
def many_values(y, x, early):
    mask = reg.create_mask(F32)
    for trip in asc.range(8):
        places = [x[64 * (40 * trip + k) :] for k in range(40)]
        loaded = [tiles.load_float(place, mask) for place in places if early]  # spills
        total = tiles.constant(0.0)
        for k, place in enumerate(places):
            reg.add(total, total, loaded[k] if early else tiles.load_float(place, mask), mask)
        reg.store_align(y[64 * trip :], total, mask)


@asc.vf
def summed(y, x, accumulators):
    mask = reg.create_mask(F32)
    sums = [tiles.constant(0.0) for _ in range(accumulators)]
    for trip in asc.range(512 // accumulators):
        for k, total in enumerate(sums):
            value = tiles.load_float(x[64 * (accumulators * trip + k) :], mask)
            reg.add(total, total, value, mask)  # chain
    for total in sums[1:]:
        reg.add(sums[0], sums[0], total, mask)
    reg.store_align(y, sums[0], mask)


@asc.vf
def long_chain(y, x, unroll):
    mask = reg.create_mask(F32)
    for trip in asc.range(64, unroll=unroll):  # unroll
        for source in [x]:  # A loop of Python's, which the advice must not name.
            value = tiles.load_float(source[64 * trip :], mask)
        for _ in range(48):
            reg.muls(value, value, 1.5, mask)
        reg.store_align(y[64 * trip :], value, mask)


def lopsided(block):
    return range(2 * block, 2 * block + 2) if block < 63 else range(126, 192)
