"""What a core remembers between calls: its TPipe, its registers, and the sizes of its tensors."""

import dataclasses
import warnings

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc.params import Record
from harness import assert_same, fault, in_ub, scratch

ALL = asc.PipeID.PIPE_ALL
F32 = asc.float32


def on_one_core(body, *arrays, **options):
    return asc.jit(body, **options)[1](*arrays)


def restarts():
    """Each of the ways in which the vendor's InitSocState comes to run."""

    def by_a_new_pipe(pipe):
        pipe.destroy()
        asc.TPipe()

    def by_init(pipe):
        pipe.destroy()
        pipe.init()

    return [by_a_new_pipe, by_init, asc.TPipe.reset, lambda _: asc.init_soc_state()]


@pytest.mark.filterwarnings("ignore:making a TPipe")
@pytest.mark.parametrize("restart", restarts())
def test_a_restart_resets_all_but_bit_48(restart):
    seen = []

    def kernel(y):
        pipe = asc.TPipe()
        for bit, value in {48: 0, 50: 1, 53: 1, 59: 1, 60: 0}.items():
            asc.set_ctrl_spr(value, bit, bit)
        asc.set_atomic_add(asc.float16)
        asc.set_deq_scale(4.0)
        restart(pipe)
        seen.extend(asc.get_ctrl_spr(bit, bit) for bit in (48, 50, 53, 59, 60))
        wide = scratch(64, asc.int32)
        narrow = scratch(32, asc.float16)
        asc.duplicate(wide, 3, 16)
        asc.cast(narrow, wide, asc.RoundMode.CAST_NONE, 16)
        asc.pipe_barrier(ALL)
        asc.data_copy(asc.GlobalTensor(y), narrow, 16)

    y = np.full(16, 100, np.float16)
    on_one_core(kernel, y)
    assert seen == [0, 0, 0, 0, 1]
    assert_same(y, np.full(16, 3))


def stale_uses():
    def with_queue(queue):
        queue.alloc_tensor(F32)

    return {
        "a tensor call": lambda tensor, *_: asc.duplicate(tensor, 0.0, 8),
        "a view": lambda tensor, *_: asc.duplicate(tensor[8:], 0.0, 8),
        "a scalar": lambda tensor, *_: tensor.set_value(0, 1.0),
        "a copy": lambda tensor, _, __, x: asc.data_copy(tensor, x, 8),
        "a TBuf": lambda _, buffer, *__: buffer.get(F32),
        "a queue": lambda _, __, queue, ___: with_queue(queue),
    }


@pytest.mark.parametrize("drop", ["reset", "destroy", "init"])
@pytest.mark.parametrize("use", stale_uses())
def test_nothing_outlives_its_pipe(drop, use):
    def kernel(x):
        pipe, buffer, queue = asc.TPipe(), asc.TBuf(), asc.TQue()
        pipe.init_buffer(buffer, 64)
        pipe.init_buffer(queue, 1, 64)
        tensor = buffer.get(F32)
        getattr(pipe, drop)()
        stale_uses()[use](tensor, buffer, queue, asc.GlobalTensor(x))

    fault("queue", on_one_core, kernel, np.zeros(8, np.float32), match="took back all of UB")


def pass_through(pipe, queue, y, x):
    pipe.init_buffer(queue, 1, 32)
    tile = queue.alloc_tensor(F32)
    asc.data_copy(tile, asc.GlobalTensor(x), 8)
    queue.enque(tile)
    tile = queue.deque(F32)
    asc.data_copy(asc.GlobalTensor(y), tile, 8)
    queue.free_tensor(tile)


@pytest.mark.parametrize("restart", restarts()[1:3])
def test_a_queue_serves_again_after_a_restart_and_keeps_its_mutex(restart):
    def kernel(y, x):
        pipe = asc.TPipe()
        queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT)
        pass_through(pipe, queue, y, x)
        restart(pipe)
        pass_through(pipe, queue, y + 8, x + 8)

    x, y = np.arange(16, dtype=np.float32), ascendsim.empty(16, np.float32)
    on_one_core(kernel, y, x)
    assert_same(y, x)


@pytest.mark.parametrize(("restart", "races"), [(restarts()[1], False), (asc.TPipe.reset, True)])
def test_only_destroy_waits_for_all_pipes(restart, races):
    def kernel(x):
        pipe = asc.TPipe()
        asc.data_copy(scratch(32), asc.GlobalTensor(x), 8)
        restart(pipe)
        asc.duplicate(scratch(32), 0.0, 8)

    if races:
        fault("race", on_one_core, kernel, np.zeros(8, np.float32), match="MTE2 to V")
    else:
        assert on_one_core(kernel, np.zeros(8, np.float32)).cycles > 0


@pytest.mark.parametrize("use", [asc.TPipe.reset, lambda pipe: pipe.init_buffer(asc.TBuf(), 32)])
def test_a_destroyed_pipe_needs_init(use):
    def kernel():
        pipe = asc.TPipe()
        pipe.destroy()
        use(pipe)

    fault("argument", on_one_core, kernel, match="call init")


@pytest.mark.parametrize("ordered", [False, True])
def test_a_load_of_filled_memory_needs_a_flag(ordered):
    def kernel(x):
        asc.init_global_memory(asc.GlobalTensor(x), 8, 5.0)
        if ordered:
            asc.set_flag(asc.HardEvent.MTE3_MTE2)
            asc.wait_flag(asc.HardEvent.MTE3_MTE2)
        asc.data_copy(asc.LocalTensor(F32, tile_size=8), asc.GlobalTensor(x), 8)

    x = np.zeros(8, np.float32)
    if ordered:
        on_one_core(kernel, x)
        assert_same(x, np.full(8, 5))
    else:
        fault("race", on_one_core, kernel, x, match="MTE3 to MTE2")


def test_get_size_is_the_size_that_was_given():
    sizes = []

    def kernel(x):
        asc.TPipe().init_buffer(buffer := asc.TBuf(), 250)
        asc.get_tpipe_ptr().init_buffer(queue := asc.TQue(), 1, 64)
        queued = queue.alloc_tensor(F32)
        queued.set_size(3)
        queue.enque(queued)
        queued = queue.deque(F32)
        tensors = [
            buffer.get(F32),
            buffer.get(F32, 5),
            buffer.get_with_offset(11, 32, F32)[8:],
            asc.LocalTensor(asc.float16, addr=1024, tile_size=7).reinterpret_cast(asc.uint8),
            queued,
            asc.GlobalTensor(x, 200)[50:],
        ]
        sizes.extend(tensor.get_size() for tensor in tensors)
        queue.free_tensor(queued)
        asc.GlobalTensor(x)[1:].get_size()

    fault("argument", on_one_core, kernel, np.zeros(100, np.float32), match="given no size")
    assert sizes == [64, 5, 3, 14, 3, 150]


def padded_twice(first, second_dtype=F32):
    """The last element of a copy with is_pad off, after `first(tile, x)`."""

    def kernel(y, x):
        tile = asc.LocalTensor(F32, tile_size=16)
        source = asc.GlobalTensor(x)
        first(tile[8:], source)
        padding = asc.DataCopyPadExtParams(second_dtype, False, 0, 4)
        asc.data_copy_pad(tile, source, asc.DataCopyExtParams(1, 16), padding)
        asc.pipe_barrier(ALL)
        asc.data_copy(asc.GlobalTensor(y), tile, 8)

    y = np.zeros(8, np.float32)
    on_one_core(kernel, y, np.zeros(8, np.float32))
    return y[-1]


def padding_copy(dtype, value, size_bytes):
    def copy(tile, x):
        asc.set_pad_value(1.0)
        whole, padding = asc.DataCopyExtParams(1, size_bytes), asc.DataCopyPadExtParams(dtype, True)
        padding.padding_value = value
        asc.data_copy_pad(tile.reinterpret_cast(dtype), x.reinterpret_cast(dtype), whole, padding)

    return copy


def test_there_is_one_padding_register():
    assert padded_twice(lambda *_: asc.set_pad_value(2.0)) == 2
    assert padded_twice(padding_copy(F32, 7.0, 16)) == 7
    assert padded_twice(padding_copy(F32, 7.0, 32)) == 7  # That copy had no room to pad.
    assert padded_twice(padding_copy(asc.int32, 0x40400000, 32)) == 3  # It holds bits.
    fault("undefined", padded_twice, padding_copy(asc.float16, 7.0, 32))
    fault("undefined", padded_twice, lambda tile, _: asc.set_pad_value(tile.get_value(0)))
    fault("argument", padded_twice, lambda *_: None, asc.float16, match="are for float16")


@pytest.mark.parametrize(("keeps_inf", "expected"), [(0, 65504), (1, np.inf)])
def test_half_atomics_follow_the_saturation_bit(keeps_inf, expected):
    def kernel(y):
        tile = asc.LocalTensor(asc.float16, tile_size=16)
        asc.duplicate(tile, 40000.0, 16)
        asc.pipe_barrier(ALL)
        asc.set_ctrl_spr(keeps_inf, 48, 48)
        asc.set_atomic_add(F32)
        asc.set_atomic_type(asc.float16)
        asc.data_copy(asc.GlobalTensor(y), tile, 16)
        asc.disable_dma_atomic()

    y = np.full(16, 40000, np.float16)
    on_one_core(kernel, y)
    assert_same(y, np.full(16, expected))


def test_only_a_padded_copy_may_split_an_element_of_gm():
    def odd(x):
        return asc.GlobalTensor(x.reinterpret_cast(asc.uint8) + 2).reinterpret_cast(F32)

    def tile():
        return asc.LocalTensor(F32, tile_size=8)

    x = np.zeros(16, np.float32)
    fault("alignment", on_one_core, lambda x: asc.data_copy(tile(), odd(x), 8), x)
    fault("alignment", on_one_core, lambda x: odd(x).get_value(0), x)
    odd_bytes = lambda: tile().reinterpret_cast(asc.uint8)[1:]  # noqa: E731
    fault("alignment", on_one_core, lambda: odd_bytes().reinterpret_cast(F32).set_value(0, 1.0))
    on_one_core(lambda x: asc.data_copy_pad(tile(), odd(x), asc.DataCopyExtParams(1, 32)), x)


@pytest.mark.parametrize("entire", asc.CacheLine)
@pytest.mark.parametrize("target", asc.DcciDst)
def test_only_a_flush_for_gm_writes_a_line_back(entire, target):
    def kernel(x):
        x = asc.GlobalTensor(x)
        x.set_value(0, 1.0)
        asc.data_cache_clean_and_invalid(entire, x, target)
        asc.data_copy(asc.LocalTensor(F32, tile_size=8), x, 8)

    if target.name in ("CACHELINE_ALL", "CACHELINE_OUT"):
        on_one_core(kernel, np.zeros(16, np.float32))
    else:
        fault("race", on_one_core, kernel, np.zeros(16, np.float32), match="scalar cache")


def warnings_of(launch, *arguments):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        profile = launch(*arguments)
    assert all(warning.category is ascendsim.KernelWarning for warning in seen)
    assert all(str(warning.message) in " ".join(str(profile).split()) for warning in seen)
    return [str(warning.message) for warning in seen]


def test_the_compilers_event_ids_get_one_warning_for_each_line():
    def kernel(event_id):
        for _ in range(3):
            asc.set_flag(asc.HardEvent.V_S, event_id)
            asc.wait_flag(asc.HardEvent.V_S, event_id)

    assert len(warnings_of(asc.jit(kernel)[2], 6)) == 1
    assert not warnings_of(asc.jit(kernel)[2], 5)
    assert not warnings_of(asc.jit(kernel, auto_sync=False)[2], 7)


@pytest.mark.parametrize(
    ("setting", "is_lost"),
    [
        (lambda: asc.set_ctrl_spr(0, 60, 60), True),
        (lambda: asc.set_ctrl_spr(0, 48, 48), False),
        (asc.set_atomic_max, True),
        (lambda: asc.set_deq_scale(0.0), True),
        (asc.init_soc_state, False),
    ],
)
def test_a_setting_that_a_new_pipe_undoes_is_warned_of(setting, is_lost):
    assert bool(warnings_of(asc.jit(lambda: (setting(), asc.TPipe()))[1])) == is_lost


def test_event_ids_are_reserved_until_they_are_released():
    def kernel():
        pipe, event = asc.TPipe(), asc.HardEvent.MTE2_V
        assert [pipe.alloc_event_id(event) for _ in range(3)] == [0, 1, 2]
        pipe.release_event_id(1, event)
        assert [pipe.fetch_event_id(event) for _ in range(2)] == [1, 1]
        assert pipe.fetch_event_id(asc.HardEvent.V_MTE2) == 0
        pipe.release_event_id(1, event)

    fault("sync", on_one_core, kernel, match="was not reserved")


def test_a_queue_tells_its_state():
    def kernel():
        asc.TPipe().init_buffer(queue := asc.TQue(asc.TPosition.VECIN, 1), 2, 32)

        def state():
            counts = queue.has_tensor_in_que(), queue.get_tensor_count_in_que()
            return *counts, queue.has_idle_buffer(), queue.vacant_in_que()

        first = queue.alloc_tensor(F32)
        assert state() == (False, 0, True, True)
        queue.alloc_tensor(tensor=(second := asc.LocalTensor(F32)))
        queue.enque(second)
        assert state() == (True, 1, False, False)
        assert queue.deque(tensor=second) is second
        queue.free_tensor(first)
        queue.free_tensor(second)
        queue.free_all_event()
        assert state() == (False, 0, True, True)

    on_one_core(kernel)


class Sizes(asc.Struct):
    rows = asc.Field(asc.int32)


def test_integers_that_outgrow_32_bits_are_warned_of():
    def share(total: int):
        return total * (asc.get_block_idx() + 1) // asc.get_block_num()

    def constant_share(total: asc.ConstExpr[int]):
        return share(total)

    def walk(x, rows):
        for row in range(rows):
            asc.GlobalTensor(x)[row << 30 :]

    assert "2400000000 does not fit" in warnings_of(asc.jit(share)[8], 400_000_000)[0]
    assert not warnings_of(asc.jit(share)[8], 200_000_000)
    assert not warnings_of(asc.jit(share)[8], np.int64(400_000_000))
    assert not warnings_of(asc.jit(constant_share)[8], 400_000_000)
    assert warnings_of(asc.jit(lambda sizes: share(sizes.rows))[8], Sizes(rows=400_000_000))
    assert warnings_of(asc.jit(lambda size: None)[1], 1 << 31)
    assert warnings_of(asc.jit(walk)[1], np.zeros(8, np.int8), 3)
    assert not warnings_of(asc.jit(walk)[1], np.zeros(8, np.int8), 2)


RECORDS = [x for x in vars(asc).values() if isinstance(x, type) and issubclass(x, Record)]
NUMBER_FIELDS = ("padding_value", "init_value", "deq_scalar")


@pytest.mark.parametrize("kind", RECORDS)
def test_a_record_refuses_wrong_types_and_unknown_fields(kind):
    for field in dataclasses.fields(kind):
        first, *others = field.name.split("_")
        as_in_cpp = first + "".join(word.title() for word in others)
        wrong = "32" if field.name in NUMBER_FIELDS else 2.5
        fault("argument", kind, **{field.name: wrong}, match=field.name)
        fault("argument", setattr, kind(), field.name, wrong, match=field.name)
        if others:
            fault("argument", setattr, kind(), as_in_cpp, 0, match=f"write {field.name}")
            fault("argument", kind, **{as_in_cpp: 0}, match=f"write {field.name}")
    fault("argument", kind, *range(20), match="at most")
    assert dataclasses.replace(kind()) == kind()


def test_padding_in_the_order_of_cpp_is_refused():
    fault("argument", asc.DataCopyPadExtParams, True, 0, 3, 0, match="a dtype for dtype")
    fault("argument", asc.DataCopyPadParams, F32, True, 0, 3, match="True or False for is_pad")
    fault("argument", asc.DataCopyExtParams, True, 0, 3, 0, match="an integer for block_count")
    assert asc.DataCopyExtParams(np.int16(2), block_len=64) == asc.DataCopyExtParams(2, 64, 0, 0)


BYTE_TYPES = [np.uint8, np.int16, np.float16, np.float32, np.int64, ml_dtypes.float8_e4m3fn]


@pytest.mark.parametrize("dtype", BYTE_TYPES)
def test_whatever_the_host_puts_in_an_empty_array_counts_as_written(dtype):
    def copy_out(y, x):
        tile = asc.LocalTensor(x.dtype, tile_size=x.size)
        asc.data_copy(tile, asc.GlobalTensor(x), x.size)
        asc.pipe_barrier(ALL)
        asc.data_copy(asc.GlobalTensor(y), tile, x.size)

    noise = np.random.default_rng(0).integers(0, 256, 1 << 16)
    for filling in (0xA5, 0xFF, noise, np.arange(1 << 15, dtype=np.uint16).view(np.uint8)):
        x, y = (ascendsim.empty((1 << 16) // np.dtype(dtype).itemsize, dtype) for _ in "xy")
        x.view(np.uint8)[:] = filling
        on_one_core(copy_out, y, x)
        assert y.tobytes() == x.tobytes()
    for written in (slice(0, -1), slice(1, None), np.arange(64) % 4 > 0):
        x = ascendsim.empty(64, dtype)
        x[written] = 1
        fault("undefined", on_one_core, copy_out, np.zeros(64, dtype), x)


def test_the_small_calls_of_pyasc():
    def body(x):
        assert asc.ascend_is_aiv() and not asc.ascend_is_aic()
        assert (asc.get_sub_block_idx(), asc.get_sub_block_num(), asc.get_task_ratio()) == (0, 1, 1)
        assert asc.property(asc.ONE_BLK_SIZE) == asc.get_data_block_size_in_bytes() == 32
        modes = ("CAST_RINT", "CAST_ROUND", "CAST_FLOOR", "CAST_CEIL")
        rounded = [asc.scalar_cast(x.get_value(0), asc.int32, asc.RoundMode[m]) for m in modes]
        assert rounded == [-2, -3, -3, -2]
        assert asc.scalar_cast(1.0001, asc.half, asc.RoundMode.CAST_ODD) == 1 + 2**-10
        asc.static_assert(asc.double.bits == 64)
        asc.trap()

    fault("argument", in_ub, body, np.full(8, -2.5, np.float32), match="calls trap")
    fault("argument", asc.static_assert, False, "too wide", match="too wide")
