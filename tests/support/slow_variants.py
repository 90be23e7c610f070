"""The causes of slow_kernels.py in kernels that are written another way, and their look-alikes."""

from contextlib import contextmanager

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels import tiles
from slow_kernels import EVENT, F32, barrier, hand_over, once, thrice


def queue_at(position, buffers, size_bytes):
    """A wrapper that is not marked as a helper."""
    queue = asc.TQue(position)
    asc.get_tpipe_ptr().init_buffer(queue, buffers, size_bytes)
    return queue


@asc.jit
def through_a_wrapper(y, x, buffers):
    asc.TPipe()
    inputs = queue_at(tiles.IN, buffers, 32768)  # wrapper
    outputs = queue_at(tiles.OUT, 2, 32768)
    for start in range(0, x.size, 8192):
        source = tiles.load_tile(inputs, asc.GlobalTensor(x)[start:], 1, 8192)
        result = outputs.alloc_tensor(F32)
        thrice(result, source, 8192)
        inputs.free_tensor(source)
        tiles.store_tile(outputs, asc.GlobalTensor(y)[start:], result, 1, 8192)


def in_place(y, x, buffers, guard, size=8192, own=None):
    """Buffers in no queue. `guard` is called before and after each pipe's work on one."""
    whole = asc.LocalTensor(F32, asc.TPosition.VECCALC, 0, buffers * size)  # ring
    for index, number in enumerate(own or range(x.size // size)):
        start = number * size
        slot = index % buffers
        tile = whole[slot * size :]
        with guard(slot, asc.PipeID.PIPE_MTE2):
            asc.data_copy(tile, asc.GlobalTensor(x)[start:], size)
        with guard(slot, asc.PipeID.PIPE_V):
            asc.exp(tile, tile, size)
        with guard(slot, asc.PipeID.PIPE_MTE3):
            asc.data_copy(asc.GlobalTensor(y)[start:], tile, size)


@contextmanager
def mutex(slot, pipe):
    asc.Mutex.lock(slot, pipe)
    yield
    asc.Mutex.unlock(slot, pipe)


@contextmanager
def then_a_barrier(slot, pipe):
    yield
    barrier()


@contextmanager
def no_guard(slot, pipe):
    yield


guarded_in_place = asc.jit(in_place)
in_place_with_inserted_syncs = asc.jit(in_place, insert_sync=True)


@asc.jit
def by_rows(y, x, width, rows, compute, share=None):
    """`compute` gets each row, and a row of scratch that starts as zeros. The end is ragged."""
    asc.TPipe()
    inputs = tiles.make_queue(tiles.IN, 2, 4 * width * rows, "x")
    outputs = tiles.make_queue(tiles.OUT, 2, 4 * width * rows, "y")
    scratch = tiles.make_scratch(2 * width, "scratch")
    asc.duplicate(scratch, 0.0, 2 * width)
    own = range(asc.get_block_idx(), -(-x.size // (width * rows)), asc.get_block_num())
    for index in share(asc.get_block_idx()) if share else own:  # rows of tiles
        start = index * width * rows
        count = min(width * rows, x.size - start)
        source = tiles.load_tile(inputs, asc.GlobalTensor(x)[start:], 1, count)  # row load
        result = outputs.alloc_tensor(F32)
        for at in range(0, count, width):
            compute(result[at:], source[at:], scratch, min(width, count - at))
        inputs.free_tensor(source)
        tiles.store_tile(outputs, asc.GlobalTensor(y)[start:], result, 1, count)


def running_sum(y, x, total, count):
    asc.add(total, total, x, count)
    asc.adds(y, total, 0.0, count)


def by_its_sum(y, x, scratch, count):
    asc.reduce_sum(scratch, x, scratch[count:], count)
    asc.muls(y, x, scratch.get_value(0), count)


def exponentials(y, x, scratch, count):
    thrice(y, x, count)


@asc.jit(insert_sync=True)
def from_the_last_tile(y, x, how):
    """Recurrences whose state lies in a buffer that a copy touches, or in GM."""
    slots = [asc.LocalTensor(F32, asc.TPosition.VECCALC, 256 * k, 64) for k in range(4)]
    for slot in slots:
        asc.duplicate(slot, 0.0, 64)
    for index, start in enumerate(range(64, x.size, 64)):
        tile = slots[index % 3]
        result = slots[3]
        source = asc.GlobalTensor(y)[start - 64 :] if how == "GM" else asc.GlobalTensor(x)[start:]
        asc.data_copy(tile, source, 64)
        others = {"GM": tile, "the result": result, "two tiles back": slots[(index - 2) % 3]}
        asc.add(result, tile, others[how], 64)
        asc.data_copy(asc.GlobalTensor(y)[start:], result, 64)


@asc.jit
def two_passes(y, x, width, tile):
    """Over each long row: one to load it, as a sum would, and one to scale it."""
    asc.TPipe()
    inputs = tiles.make_queue(tiles.IN, 2, 4 * tile, "x")
    outputs = tiles.make_queue(tiles.OUT, 2, 4 * tile, "y")
    for row in range(0, x.size, width):
        for start in range(row, row + width, tile):
            source = tiles.load_tile(inputs, asc.GlobalTensor(x)[start:], 1, tile)  # pass
            asc.abs(source, source, tile)
            inputs.free_tensor(source)
        for start in range(row, row + width, tile):
            source = tiles.load_tile(inputs, asc.GlobalTensor(x)[start:], 1, tile)  # pass
            result = outputs.alloc_tensor(F32)
            once(result, source, tile)
            inputs.free_tensor(source)
            tiles.store_tile(outputs, asc.GlobalTensor(y)[start:], result, 1, tile)


@asc.jit
def partial_totals(y, x, bounds, decay=None):
    asc.TPipe()
    inputs = tiles.make_queue(tiles.IN, 3, 32768, "x")
    total = tiles.make_scratch(8192, "total")
    block = asc.get_block_idx()
    asc.duplicate(total, 0.0, 8192)
    for index in range(bounds[block], bounds[block + 1]):  # totals
        tile = tiles.load_tile(inputs, asc.GlobalTensor(x)[index * 8192 :], 1, 8192)
        if decay:
            asc.muls(total, total, decay, 8192)
        asc.add(total, total, tile, 8192)
        inputs.free_tensor(tile)
    hand_over(EVENT.V_MTE3, with_barriers=False)
    asc.data_copy(asc.GlobalTensor(y)[block * 8192 :], total, 8192)


def by_short_calls(y, x, count):
    for at in range(0, count, 32):
        asc.muls(y[at:], x[at:], 2.0, 32)  # short calls


def summed_in_python(y, x, count):
    total = 0.0
    for index in range(count):
        total += x.get_value(index)  # scalar sum
    asc.duplicate(y, total, count)


def summed_by_a_call(y, x, count):
    asc.reduce_sum(y, x, y[64:], count)
    asc.duplicate(y, y.get_value(0), count)


def table_from_python(y, x, count):
    for index in range(count):
        y.set_value(index, float(index * index % 17))


def filtered_in_python(y, x, count):
    state = 0.0
    for index in range(count):
        state = 0.5 * state + x.get_value(index)
        y.set_value(index, state)


def filtered_in_ub(y, x, count):
    y.set_value(0, x.get_value(0))
    for index in range(1, count):
        y.set_value(index, x.get_value(index) + y.get_value(index - 1))


def value_as_a_scalar(y, x, count):
    thrice(y, x, count)
    asc.muls(y, x, y.get_value(0), count)


def value_as_a_count(y, x, count):
    thrice(y, x, count)
    asc.muls(y, x, 2.0, count - int(y.get_value(0) > 100))


def value_as_a_switch(y, x, count):
    thrice(y, x, count)
    asc.muls(y, x, 1.0 if y.get_value(0) > 10 else 0.0, count)


def by_repeats_of_one_row(y, x, count):
    steps = asc.BinaryRepeatParams(src1_rep_stride=0)
    asc.add(y, x, x, 64, count // 64, steps)  # one row


@asc.vf
def plus_one_row(y, x, count):
    for start, mask in tiles.chunks(count):
        value = tiles.load_float(x[start:], mask)
        reg.add(value, value, tiles.load_float(x, mask), mask)
        tiles.store_float(y[start:], value, mask)


@asc.vf
def fenced(y, x, has_barrier, reads_back=False):
    mask = reg.create_mask(F32)
    for trip in asc.range(200):
        value = tiles.load_float((y if reads_back else x)[64 * trip :], mask)
        reg.store_align(y[64 * trip + 64 :], value, mask)
        if has_barrier:
            reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)  # fence


@asc.jit
def columns_outside(y, x, tile):
    """A stretch of weights is loaded once, and then serves the same columns of four rows."""
    asc.TPipe()
    weights = tiles.make_queue(tiles.IN, 2, 4 * tile, "weights")
    inputs = tiles.make_queue(tiles.IN, 2, 4 * tile, "x")
    outputs = tiles.make_queue(tiles.OUT, 2, 4 * tile, "y")
    width = x.size // 4
    for column in range(0, width, tile):
        weight = tiles.load_tile(weights, asc.GlobalTensor(x)[column:], 1, tile)
        for start in range(column, x.size, width):
            source = tiles.load_tile(inputs, asc.GlobalTensor(x)[start:], 1, tile)  # columns
            result = outputs.alloc_tensor(F32)
            asc.mul(result, source, weight, tile)
            inputs.free_tensor(source)
            tiles.store_tile(outputs, asc.GlobalTensor(y)[start:], result, 1, tile)
        weights.free_tensor(weight)


@asc.jit
def a_tile_at_a_time(y, x):
    tile = asc.LocalTensor(F32, asc.TPosition.VECCALC, 0, 64)
    table = asc.LocalTensor(F32, asc.TPosition.VECCALC, 256, 8192)
    asc.data_copy(table, asc.GlobalTensor(x), 8192)
    for start in range(64 * asc.get_block_idx(), x.size, 64 * asc.get_block_num()):
        with mutex(0, asc.PipeID.PIPE_MTE2):
            asc.data_copy(tile, asc.GlobalTensor(x)[start:], 64)
        with mutex(0, asc.PipeID.PIPE_MTE3):
            asc.data_copy(asc.GlobalTensor(y)[start:], tile, 64)


def summed_by_a_builtin(y, x, count):
    y.set_value(0, sum(x.get_value(index) for index in range(count)))  # builtin


def reversed_in_python(y, x, count):
    for index in range(count):
        y.set_value(index, x.get_value(count - 1 - index))  # reversal
