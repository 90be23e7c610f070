"""Tensor lists, scalar atomics and data_sync_barrier."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from copy_bench import ALL, floats, launch, sync, tile
from harness import fault

MIXED = asc.KernelType.MIX_AIC_1_2


def copy_each(ys, xs):
    outputs = asc.ListTensorDesc(ys)
    inputs = asc.ListTensorDesc()
    inputs.init(xs)
    desc = asc.TensorDesc(asc.float32)
    desc.set_shape_addr(asc.array(asc.uint64, 2))
    local = tile()
    for index in range(asc.get_block_idx(), inputs.get_size(), 2):
        inputs.get_desc(desc, index)
        assert (desc.get_dim(), desc.get_index()) == (2, index)
        source = desc.get_data_obj()
        assert source.get_size() == desc.get_shape(0) * desc.get_shape(1)
        params = asc.DataCopyExtParams(1, 4 * source.get_size())
        asc.data_copy_pad(local, source, params)
        asc.pipe_barrier(ALL)
        asc.data_copy_pad(asc.GlobalTensor(outputs.get_data_ptr(index, asc.float32)), local, params)
        asc.pipe_barrier(ALL)


@pytest.mark.parametrize(("cores", "kernel_type"), [(2, None), (1, MIXED)])
def test_each_tensor_of_a_list_is_copied(cores, kernel_type):
    rng = np.random.default_rng(cores)
    shapes = rng.integers(1, 30, (7, 2)).tolist()

    def run():
        xs = tuple(ascendsim.sample(shape, np.float32) for shape in shapes)
        ys = [ascendsim.empty(shape, np.float32) for shape in shapes]
        return xs, ys, launch(copy_each, ys, xs, cores=cores, kernel_type=kernel_type)

    xs, ys, profile = run()
    assert all(map(np.array_equal, xs, ys))
    assert "tensor lists" in profile.assumed_timings
    with ascendsim.Simulator(values=False):
        assert run()[2].cycles == profile.cycles


def test_the_table_of_a_list_can_be_read_by_hand():
    def kernel(data):
        words = [int(asc.GlobalTensor(data).get_value(k)) for k in range(9)]
        assert words[:7] == [56, 2 << 32 | 2, 2, 3, 1 << 32 | 2, 4, 5]
        assert words[8] - words[7] >= 24

    launch(kernel, [np.zeros((2, 3), np.int32), np.zeros((4, 5), np.int32)])


def test_the_entries_of_a_list_have_bounds_and_races():
    x = np.ones((2, 8), np.float32)
    y = np.ones((2, 8), np.float32)
    fault("bounds", launch, copy_each, [y[:1], y[1:]], [x, x], cores=2, match=r"ys\[0\]")
    fault("race", launch, copy_each, [y, y], [x, x + 1], cores=2)
    fault("bounds", launch, copy_each, [y], [x, x], cores=2, match="list of 1")
    fault("argument", launch, copy_each, [y, y], [x, x[0]], cores=2, match="misread")
    fault("argument", launch, copy_each, y, [x], match="not a tensor list")
    fault("argument", launch, copy_each, [y, None], [x], match="other things")


@pytest.mark.parametrize("dtype", ["int32", "uint32", "float32", "int64", "uint64"])
def test_atomics_of_any_kind_agree_with_python_and_do_not_race(dtype):
    rng = np.random.default_rng(5)
    models = {asc.atomic_add: lambda old, x: old + x, asc.atomic_max: max, asc.atomic_min: min}
    if dtype.startswith("u"):
        models[asc.atomic_exch] = lambda old, x: x
        models[asc.atomic_cas] = lambda old, x, new: new if old == x else old
    expected = [3, 3]

    def kernel(counters):
        for _ in range(20):
            update = list(models)[rng.integers(len(models))]
            index = int(rng.integers(2))
            values = rng.integers(0, 5, 2 if update is asc.atomic_cas else 1).tolist()
            assert update(counters + index, *values) == expected[index]
            expected[index] = models[update](expected[index], *values)

    counters = np.array(expected, dtype)
    profile = launch(kernel, counters, cores=2, kernel_type=MIXED)
    assert counters.tolist() == expected
    assert "scalar atomics" in profile.assumed_timings


def test_an_atomic_wraps_and_takes_a_trip_to_gm_each_time():
    def kernel(counter, times):
        for _ in range(times):
            asc.atomic_add(counter, 1)

    counter = np.array([2**31 - 1], np.int32)
    once = launch(kernel, counter, 1).cycles
    assert counter[0] == -(2**31)
    with ascendsim.Simulator(values=False):
        thrice = launch(kernel, counter, 3).cycles
    assert thrice - once > 2 * ascendsim.active().device.hbm_latency_cycles


def test_only_flags_order_an_atomic_against_a_copy():
    def kernel(y, x, first_flag, second_flag):
        local = tile()
        local.set_value(512, 0.0)  # So auto_sync is at work.
        asc.duplicate(local, 2.0, 8)
        sync(asc.HardEvent.V_MTE3)
        asc.data_copy(asc.GlobalTensor(x), local, 8)
        if first_flag:
            sync(asc.HardEvent.MTE3_S)
        asc.atomic_add(x, 0.5)
        if second_flag:
            sync(asc.HardEvent.S_MTE2)
        asc.data_copy(local[8:], asc.GlobalTensor(x), 8)
        sync(asc.HardEvent.MTE2_MTE3)
        asc.data_copy(asc.GlobalTensor(y), local[8:], 8)

    y = floats(8)
    launch(kernel, y, ascendsim.empty(8, np.float32), True, True)
    assert y.tolist() == [2.5, *[2] * 7]
    fault("race", launch, kernel, y, floats(8), False, True, match="auto_sync does not")
    fault("race", launch, kernel, y, floats(8), True, False, match="S_MTE2")


def test_an_atomic_goes_past_the_scalar_cache():
    def reads_around(x, flushes):
        x_gm = asc.GlobalTensor(x)
        x_gm.get_value(0)
        asc.atomic_add(x, 4.0)
        if flushes:
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, x_gm)
        assert x_gm.get_value(0) == 4

    def stores_before(x):
        asc.GlobalTensor(x).set_value(0, 1.0)
        asc.atomic_add(x, 4.0)

    launch(reads_around, floats(), True)
    fault("race", launch, reads_around, floats(), False, match="cache")
    fault("race", launch, stores_before, floats(), match="cache")


def test_the_sum_of_all_cores_is_read_after_sync_all():
    def kernel(x, meets):
        asc.atomic_add(x, 1.0)
        if meets:
            asc.sync_all()
        total = asc.GlobalTensor(x).get_value(0) if asc.get_block_idx() == 2 else 3
        assert total == 3

    launch(kernel, floats(), True, cores=3)
    fault("race", launch, kernel, floats(), False, cores=3)


def test_refused_atomics():
    fault("bounds", launch, lambda x: asc.atomic_add(x + 8, 1.0), floats(8))
    fault("argument", launch, lambda x: asc.atomic_exch(x, 1.0), floats(8))
    fault("argument", launch, lambda x: asc.atomic_add(asc.GlobalTensor(x), 1.0), floats(8))
    fault("undefined", launch, lambda x: asc.atomic_add(x, tile().get_value(0)), floats(8))
    blank = ascendsim.empty(1, np.float32)
    fault("undefined", launch, lambda x: asc.atomic_add(x, 1.0), blank, match="an atomic")


@pytest.mark.parametrize("kind", list(asc.MemDsbT))
def test_the_scalar_barrier_orders_the_scalar_pipes_own_accesses(kind):
    def writes_ub():
        local = tile()
        local.set_value(0, 1.0)
        asc.data_sync_barrier(kind)
        asc.adds(local, local, 1.0, 1)

    def writes_gm(x):
        asc.atomic_add(x, 1.0)
        asc.data_sync_barrier(asc.MemDsbT.DDR)
        asc.data_copy(tile(), asc.GlobalTensor(x), 8)

    def waits_for_a_copy(x):
        local = tile()
        asc.data_copy(local, asc.GlobalTensor(x), 8)
        asc.data_sync_barrier(kind)
        local.get_value(0)

    if kind.name in ("ALL", "UB"):
        assert "data_sync_barrier" in launch(writes_ub, auto_sync=False).assumed_timings
    else:
        fault("race", launch, writes_ub, auto_sync=False)
    launch(writes_gm, floats())
    fault("race", launch, waits_for_a_copy, floats(), auto_sync=False)


def test_a_profile_with_these_calls_can_be_shown_and_saved(tmp_path):
    def kernel(counter, tensors):
        x_gm = asc.GlobalTensor(asc.ListTensorDesc(tensors).get_data_ptr(0))
        pool = asc.TBufPool()
        asc.TPipe().init_buf_pool(pool, 256)
        scratch = asc.TBuf()
        pool.init_buffer(scratch, 256)
        local = scratch.get(asc.float32)
        asc.nd_dma_dci()
        asc.data_copy(local, x_gm, asc.MultiCopyParams(asc.MultiCopyLoopInfo([2], [1], [8])))
        asc.set_loop_mode_para(asc.LoopModeParams(2, 1, 0, 32), asc.DataCopyMVType.OUT_TO_UB)
        asc.data_copy(local[8:], x_gm, 8)
        asc.reset_loop_mode_para(asc.DataCopyMVType.OUT_TO_UB)
        asc.atomic_max(counter, 1.0)
        asc.data_sync_barrier(asc.MemDsbT.ALL)
        pool.reset()

    profile = launch(kernel, floats(), [floats()], cores=2)
    assert "atomic_max" in profile.html()
    assert "N-D copies" in str(profile)
    profile.save(tmp_path / "run.profile")
    assert (
        ascendsim.load_profile(tmp_path / "run.profile").assumed_timings == profile.assumed_timings
    )
    for switches in ({"checks": False}, {"values": False}):
        with ascendsim.Simulator(**switches):
            assert launch(kernel, floats(), [floats()], cores=2).cycles == profile.cycles
