"""TBufPool, LocalMemAllocator, the rarer methods of tensors, ShapeInfo and asc.array."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import fault

IN = asc.TPosition.VECIN
OUT = asc.TPosition.VECOUT
CALC = asc.TPosition.VECCALC


def run(body, *arrays, **options):
    return asc.jit(**options)(body)[1](*arrays)


def shared_pools(size_bytes=1024):
    pipe = asc.TPipe()
    first = asc.TBufPool(CALC)
    second = asc.TBufPool(CALC)
    pipe.init_buf_pool(first, size_bytes)
    pipe.init_buf_pool(second, size_bytes, first)
    return first, second


def scratch_in(pool, size_bytes=256):
    buffer = asc.TBuf()
    pool.init_buffer(buffer, size_bytes)
    return buffer


def queues_in(pool, order=(IN, OUT)):
    queues = {position: asc.TQue(position) for position in order}
    for queue in queues.values():
        pool.init_buffer(queue, 1, 256)
    return queues[IN], queues[OUT]


def add_one(y, x, inputs, outputs):
    source = inputs.alloc_tensor(asc.float32)
    asc.data_copy(source, asc.GlobalTensor(x), 64)
    inputs.enque(source)
    source = inputs.deque(asc.float32)
    result = outputs.alloc_tensor(asc.float32)
    asc.adds(result, source, 1.0, 64)
    inputs.free_tensor(source)
    outputs.enque(result)
    result = outputs.deque(asc.float32)
    asc.data_copy(asc.GlobalTensor(y), result, 64)
    outputs.free_tensor(result)


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("kernel_type", [asc.KernelType.AIV_ONLY, asc.KernelType.MIX_AIC_1_1])
def test_shared_mutexes_order_the_queues_of_two_phases(early, kernel_type):
    def kernel(y, x):
        first, second = shared_pools()
        queues = queues_in(first)
        if early:
            later = queues_in(second, (OUT, IN))
        add_one(y, x, *queues)
        first.reset()
        if not early:
            later = queues_in(second, (OUT, IN))
        add_one(y + 64, x + 64, *later)

    x = np.arange(128, dtype=np.float32)
    y = ascendsim.empty(128, np.float32)
    run(kernel, y, x, kernel_type=kernel_type)
    assert (y == x + 1).all()


def test_a_reset_orders_no_pipe_after_another():
    def kernel(y, x):
        first, second = shared_pools()
        add_one(y, x, *queues_in(first))
        first.reset()
        asc.data_copy(scratch_in(second).get(asc.float32), asc.GlobalTensor(x), 64)

    fault("race", run, kernel, np.zeros(64, np.float32), np.zeros(64, np.float32))


def test_a_shared_pool_waits_for_the_reset_of_the_other():
    def kernel(y, x):
        first, second = shared_pools()
        add_one(y, x, *queues_in(first))
        inner = asc.TBufPool(CALC)
        second.init_buf_pool(inner, 512)
        add_one(y, x, *queues_in(inner))

    arrays = np.zeros((2, 64), np.float32)
    fault("queue", run, kernel, *arrays, match="another pool has buffers")


def test_a_reset_loses_the_contents():
    def kernel(y):
        pool, _ = shared_pools()
        asc.duplicate(scratch_in(pool).get(asc.float32), 1.0, 64)
        pool.reset()
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y), scratch_in(pool).get(asc.float32), 64)

    fault("undefined", run, kernel, np.zeros(64, np.float32))


@pytest.mark.parametrize("who", ["itself", "parent", "pipe"])
def test_a_reset_drops_the_buffers(who):
    def kernel():
        parent, _ = shared_pools()
        pool = asc.TBufPool(CALC)
        parent.init_buf_pool(pool, 512)
        tensor = scratch_in(pool).get(asc.float32)
        {"itself": pool, "parent": parent, "pipe": asc.get_tpipe_ptr()}[who].reset()
        asc.duplicate(tensor, 1.0, 64)

    fault("queue", run, kernel, match="after its pool was reset")


def test_pools_divide_their_own_bytes():
    def kernel():
        outer, _ = shared_pools(1000)
        beyond = scratch_in(asc.get_tpipe_ptr(), 32)
        inner = asc.TBufPool(CALC)
        first = scratch_in(outer, 40)
        outer.init_buf_pool(inner, 100)
        buffers = [beyond, first, scratch_in(outer, 32), scratch_in(inner, 128)]
        assert [x.get(asc.uint8).address for x in buffers] == [1024, 0, 192, 64]

    run(kernel)


@pytest.mark.parametrize(
    ("kind", "slip"),
    [
        ("capacity", lambda pool: scratch_in(pool, 1025)),
        ("capacity", lambda pool: pool.init_buffer(asc.TQue(IN), 5, 32)),
        ("capacity", lambda pool: [pool.init_buf_pool(asc.TBufPool(CALC, 16), 32) for _ in "ab"]),
        ("argument", lambda pool: asc.TBufPool(CALC, 17)),
        ("argument", lambda pool: scratch_in(asc.TBufPool(CALC))),
        ("argument", lambda pool: pool.init_buffer(asc.TBuf(asc.TPosition.A1), 32)),
        ("argument", lambda pool: pool.init_buf_pool(asc.TBufPool(CALC), 2048, pool)),
        ("argument", lambda pool: pool.init_buf_pool(asc.TBufPool(CALC, 5), 32, pool)),
    ],
)
def test_the_limits_of_a_pool(kind, slip):
    fault(kind, run, lambda: slip(shared_pools()[0]))


def test_the_allocator_rounds_nothing():
    def kernel(use):
        allocator = asc.LocalMemAllocator(asc.Hardware.UB)
        first = allocator.alloc(IN, asc.float16, 20)
        second = allocator.alloc(OUT, asc.float32, 16)
        assert (first.address, second.address, allocator.get_cur_addr()) == (0, 40, 104)
        assert (second.get_size(), second.get_position()) == (16, 10)
        use(second)

    with pytest.warns(ascendsim.KernelWarning, match="starts at byte 40"):
        run(kernel, lambda tensor: tensor.set_value(0, 1.0))
        fault("alignment", run, kernel, lambda tensor: asc.duplicate(tensor, 1.0, 8))
    fault("capacity", run, lambda: asc.LocalMemAllocator().alloc(IN, asc.float32, 1 << 20))
    fault("argument", run, lambda: asc.LocalMemAllocator().alloc(asc.TPosition.A1, asc.int8, 32))


def test_two_allocators_overwrite_each_other():
    def kernel():
        first = asc.LocalMemAllocator().alloc(CALC, asc.float32, 64)
        second = asc.LocalMemAllocator().alloc(CALC, asc.float32, 64)
        asc.duplicate(first, 1.0, 64)
        asc.duplicate(second, 2.0, 64)
        asc.add(second, second, second, 64)
        asc.add(first, first, first, 64)

    fault("bounds", run, kernel, match="second overlaps first")


def test_a_tag_stays_with_its_buffer():
    def kernel():
        queue = asc.TQue(IN, 2)
        asc.TPipe().init_buffer(queue, 2, 64)
        for tag in (7, None):
            tensor = queue.alloc_tensor(asc.float32)
            if tag:
                tensor[8:].set_user_tag(tag)
            queue.enque(tensor)
        tensors = [queue.deque(asc.int32), queue.deque(asc.int32)]
        assert [tensor.get_user_tag() for tensor in tensors] == [7, -1]
        assert tensors[0].get_position() == IN == 9
        for tensor in tensors:
            queue.free_tensor(tensor)

    run(kernel)


def test_lengths_change_and_the_bounds_stay():
    def kernel(index):
        buffer = scratch_in(asc.TPipe(), 128)
        whole = buffer.alloc_tensor(asc.int32)
        whole.set_value(8, 0x00020001)
        halves = asc.LocalTensor(asc.int16)
        halves.set_addr_with_offset(whole, 8)
        assert (halves.get_value(1), halves.get_length(), halves.get_position()) == (2, 128, CALC)
        halves.set_buffer_len(1024)
        assert (halves.get_length(), halves.get_size()) == (1024, 512)
        buffer.enque(whole)
        buffer.free_tensor(whole)
        halves.set_value(index, 0)

    run(kernel, 47)
    fault("bounds", run, kernel, 48)


def test_a_shape_is_a_label():
    def kernel(x):
        sizes = asc.array(asc.uint32, [4, 8])
        for tensor in (asc.GlobalTensor(x), asc.LocalTensor(asc.float32, tile_size=32)):
            assert asc.get_shape_size(tensor.get_shape_info()) == 0
            tensor.set_shape_info(asc.ShapeInfo(sizes, (4, 5), asc.DataFormat.ND))
            label = tensor.get_shape_info()
            assert (label.shape(1), label.original_shape(1)) == (8, 5)
            assert asc.get_shape_size(label) == 32
        label.shape(2)

    fault("bounds", run, kernel, np.zeros(32, np.float32), match="no axis 2")


def test_an_array_keeps_its_type_and_its_bounds():
    def kernel():
        numbers = asc.array(asc.float16, 3, 0.1)
        numbers[1] = 2049
        assert list(numbers) == [float(np.float16(0.1)), 2048, float(np.float16(0.1))]

    run(kernel)
    fault("bounds", run, lambda: asc.array(asc.int32, 2, 0)[2])
    fault("bounds", run, lambda: asc.array(asc.int32, 2, 0)[-1])
    fault("undefined", run, lambda: bool(asc.array(asc.int32, 2)[0]))
