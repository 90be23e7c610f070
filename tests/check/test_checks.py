"""What the checks must catch beyond the twenty mistakes, and where they must keep quiet."""

import pickle
import traceback

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.check.history import History
from ascendsim_isa.footprint import Footprint
from harness import assert_same, fault, in_ub, scratch
from mistakes import sync

X = np.arange(64, dtype=np.float32)
F32, Event, IN = asc.float32, asc.HardEvent, asc.TPosition.VECIN


def loaded(source):
    reg.load_align(value := reg.RegTensor(F32), source)
    return value


def on_gm(body, *arrays, cores=1, **options):
    kernel = asc.jit(**options)(
        lambda *addresses: (asc.TPipe(), body(*map(asc.GlobalTensor, addresses)))
    )
    return kernel[cores](*arrays)


@asc.vf
def sum_of_first(out, x, count):
    mask = reg.update_mask(F32, count)
    reg.reduce_sum(total := loaded(x), total, mask)
    reg.store_align(out, total, dist=reg.StoreDist.FIRST_ELEMENT_B32)


def test_a_load_may_run_past_its_tensor_while_the_extra_lanes_are_unused():
    assert in_ub(lambda out, x: sum_of_first(out, x, 8), X, X[:8])[0][0] == 28
    fault("bounds", in_ub, lambda out, x: sum_of_first(out, x, 9), X, X[:8])


def test_undefined_lanes_are_followed_one_by_one():
    def body(out, kept):
        half = scratch(256)
        asc.duplicate(half, 2.0, 40)
        asc.mul(half, half, half, 64)
        asc.adds(out, half, 1.0, kept)

    assert_same(in_ub(lambda out: body(out, 40), X)[0][:40], [5] * 40)
    text = fault("undefined", in_ub, lambda out: body(out, 41), X)
    assert (
        "bytes [160, 164) of t0" in text
        and "bytes [160, 256) of fresh" in text
        and "asc.mul(half" in text
    )


@pytest.mark.parametrize(("limit", "silent"), [(40.0, True), (41.0, False)])
def test_a_select_discards_undefined_lanes_by_the_data(limit, silent):
    @asc.vf
    def blend(x, half, limit):
        every, low = reg.create_mask(F32), reg.MaskReg()
        reg.compares(low, value := loaded(x), limit, every, asc.CMPMODE.LT)
        reg.select(value, loaded(half), value, low)
        reg.store_align(x, value, every)

    def body(x):
        asc.duplicate(half := scratch(256), -1.0, 40)
        blend(x, half, limit)

    if silent:
        assert_same(in_ub(body, X)[0], np.where(X < 40, -1, X))
    else:
        fault("undefined", in_ub, body, X)


def test_undefined_data_in_a_register_a_branch_or_an_address():
    @asc.vf
    def never_cleared(x):
        total, every = reg.RegTensor(F32), reg.create_mask(F32)
        for _ in asc.range(2):
            reg.add(total, total, loaded(x), every)
        reg.store_align(x, total, every)

    assert "a register" in fault("undefined", in_ub, never_cleared, X)
    assert "a branch" in fault(
        "undefined", in_ub, lambda x: 1 if scratch(32).get_value(0) > 0 else 2, X
    )
    fault("undefined", in_ub, lambda x: x[scratch(32, asc.int32).get_value(0) :], X)
    fault("undefined", in_ub, lambda x: asc.muls(x, x, scratch(32).get_value(0) * 2, 64), X)
    fault("undefined", in_ub, lambda x: x.set_value(0, scratch(32).get_value(0)), X)
    assert "index" in fault(
        "undefined", in_ub, lambda y, x: asc.gather(y, x, scratch(256, asc.uint32), 0, 64), X, X
    )
    assert_same(in_ub(lambda x: scratch(32).get_value(0) + 1, X)[0], X)


def test_a_reallocated_tensor_is_undefined_again():
    def body(y):
        asc.get_tpipe_ptr().init_buffer(queue := asc.TQue(asc.TPosition.VECOUT), 1, 256)
        for filled in (64, 56):
            asc.duplicate(tile := queue.alloc_tensor(F32), 1.0, filled)
            queue.enque(tile)
            asc.data_copy(y, queue.deque(F32), 64)
            queue.free_tensor(tile)

    fault("undefined", on_gm, body, X.copy())


def test_blank_arrays():
    def copy(y, x):
        asc.data_copy(tile := scratch(256), x, 64)
        sync(Event.MTE2_MTE3)
        asc.data_copy(y, tile, 64)

    first, second = ascendsim.empty(64, "float32"), ascendsim.empty(64, "float32")
    assert "ascendsim.empty" in fault("undefined", on_gm, copy, second, first)
    on_gm(copy, first, X)
    on_gm(copy, second, first)
    assert_same(second, X)
    (by_host := ascendsim.empty(64, "float32"))[:] = 7
    on_gm(copy, ascendsim.empty(64, "float32"), by_host)


@pytest.mark.parametrize(
    ("misuse", "phrase"),
    [
        (lambda q, t: q.deque(F32), "empty"),
        (lambda q, t: (q.free_tensor(t), q.free_tensor(t)), "already freed"),
        (lambda q, t: (q.free_tensor(t), asc.duplicate(t[8:], 0.0, 8)), "used after free_tensor"),
        (lambda q, t: (q.enque(t), q.enque(q.alloc_tensor(F32))), "its depth"),
        (lambda q, t: (q.enque(t), q.free_tensor(t)), "still in the queue"),
        (lambda q, t: q.enque(scratch(32)), "another queue"),
        (lambda q, t: None, "never went back"),
        (lambda q, t: [q.alloc_tensor(F32) for _ in range(8)], "8 tensors are already held"),
    ],
)
def test_queue_misuse(misuse, phrase):
    def body():
        asc.get_tpipe_ptr().init_buffer(queue := asc.TQue(IN), 10, 256)
        misuse(queue, queue.alloc_tensor(F32))

    assert phrase in fault("queue", on_gm, body)


def test_a_flag_set_twice():
    assert "set twice" in fault("sync", on_gm, lambda: [asc.set_flag(Event.V_S) for _ in range(2)])


def test_a_wait_may_be_issued_before_its_set():
    def body(x):
        tile = scratch(256)
        asc.wait_flag(Event.V_MTE3)
        asc.data_copy(x, tile, 64)
        asc.wait_flag(Event.MTE2_V)
        asc.adds(tile, tile, 1.0, 64)
        asc.set_flag(Event.V_MTE3)
        asc.data_copy(tile, x, 64)
        asc.set_flag(Event.MTE2_V)

    on_gm(body, x := X.copy())
    assert_same(x, X + 1)


def test_a_scalar_wait_that_cannot_pass_is_a_deadlock_at_once():
    assert "S waits for flag V_S" in fault(
        "deadlock", on_gm, lambda: (asc.wait_flag(Event.V_S), pytest.fail("ran on"))
    )


def test_sync_all_orders_the_cores_and_needs_all_of_them():
    def neighbours(y, x, barrier):
        core, tile = asc.get_block_idx(), scratch(32)
        asc.duplicate(tile, core, 8)
        sync(Event.V_MTE3)
        asc.data_copy(x[8 * core :], tile, 8)
        asc.sync_all() if barrier else asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(tile, x[8 * ((core + 1) % 8) :], 8)
        sync(Event.MTE2_MTE3)
        asc.data_copy(y[8 * core :], tile, 8)

    on_gm(lambda y, x: neighbours(y, x, True), y := X.copy(), X.copy(), cores=8)
    assert_same(y, np.roll(X // 8, -8))
    fault("race", on_gm, lambda y, x: neighbours(y, x, False), X.copy(), X.copy(), cores=8)
    fault("deadlock", on_gm, lambda: asc.get_block_idx() and asc.sync_all(), cores=3)
    fault("deadlock", on_gm, asc.sync_all, cores=65)


def test_atomics_commute_only_with_their_own_kind():
    def body(y, pick):
        asc.duplicate(tile := scratch(256), asc.get_block_idx() + 1, 64)
        sync(Event.V_MTE3)
        pick(asc.get_block_idx())
        asc.data_copy(y, tile, 64)

    for operation, expected in (
        (asc.set_atomic_add, X + 10),
        (asc.set_atomic_max, np.maximum(X, 4)),
        (asc.set_atomic_min, np.minimum(X, 1)),
    ):
        on_gm(
            lambda y, operation=operation: body(y, lambda _: operation(F32)), y := X.copy(), cores=4
        )
        assert_same(y, expected)
    fault(
        "race",
        on_gm,
        lambda y: body(y, lambda core: core and asc.set_atomic_add(F32)),
        X.copy(),
        cores=3,
    )
    fault(
        "undefined",
        on_gm,
        lambda y: body(y, lambda _: asc.set_atomic_add(F32)),
        ascendsim.empty(64, "float32"),
    )


def test_arguments_that_share_memory_share_addresses():
    def body(y, x):
        asc.duplicate(ones := scratch(256), 1.0, 64)
        sync(Event.V_MTE3)
        asc.data_copy(y, ones, 32)
        asc.data_copy(scratch(256), x, 32)

    whole = X.copy()
    on_gm(body, whole[:32], whole[32:])
    fault("race", on_gm, body, whole[:40], whole[24:])


@pytest.mark.parametrize("flush", [True, False])
def test_the_scalar_cache_is_not_coherent(flush):
    def body(y):
        y.set_value(3, 5.0)
        if flush:
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, y)
        asc.data_copy(scratch(256), y, 64)

    if flush:
        assert on_gm(body, X.copy()).cycles
    else:
        assert "scalar cache" in fault("race", on_gm, body, X.copy())


def test_auto_sync_orders_the_scalar_pipe_both_ways_and_takes_time():
    def body(y, x):
        asc.data_copy(tile := scratch(256), x, 64)
        tile.set_value(0, tile.get_value(5) * 2)
        asc.data_copy(y, tile, 64)

    profile = on_gm(body, y := np.zeros(64, np.float32), X)
    assert_same(y, [10, *X[1:]])
    fault("race", on_gm, body, y, X, auto_sync=False)
    with ascendsim.Simulator(checks=False, values=False):
        assert (
            on_gm(body, y, X).cycles == profile.cycles > on_gm(body, y, X, auto_sync=False).cycles
        )


@pytest.mark.parametrize(
    ("bar", "phrase"),
    [(None, "store-to-store"), ("STORE STORE", "load-to-store"), ("ALL ALL", None)],
)
def test_each_hazard_inside_a_function_needs_its_own_barrier(bar, phrase):
    @asc.vf
    def reuse(y, x, spare):
        every, value = reg.create_mask(F32), loaded(x)
        reg.store_align(spare, value, every)
        if bar:
            reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
            reg.store_align(y, loaded(spare), every)
            reg.local_mem_bar(*(reg.MemType[f"VEC_{side}"] for side in bar.split()))
        reg.store_align(spare, loaded(x), every)

    if phrase == "load-to-store":
        # The load feeds a store that the barrier waits for, so it is ordered too.
        assert_same(in_ub(reuse, X * 0, X, X)[0], X)
    elif phrase:
        assert phrase in fault("race", in_ub, reuse, X, X, X)
    else:
        assert_same(in_ub(reuse, X * 0, X, X)[0], X)


def test_a_store_may_not_overtake_an_unrelated_load():
    @asc.vf
    def swap(a, b):
        every, first, second = reg.create_mask(F32), loaded(a), loaded(b)
        reg.store_align(a, second, every)
        reg.store_align(b, first, every)

    assert "load-to-store" in fault("race", in_ub, swap, X, X)
    assert "in part" in fault("race", in_ub, lambda x: asc.adds(x[8:], x, 1.0, 32), X)


@pytest.mark.parametrize(
    "array",
    [
        X[::2],
        X.astype(">f4"),
        np.zeros(8, "int4"),
        np.zeros(8, complex),
        ascendsim.placeholder(8, "f4"),
    ],
)
def test_arrays_that_a_launch_cannot_take(array):
    fault("argument", on_gm, lambda x: None, array)


def test_bad_arguments():
    frozen = X.copy()
    frozen.flags.writeable = False
    assert "read-only" in fault("argument", on_gm, lambda x: x.set_value(0, 1.0), frozen)
    assert "//" in fault("argument", in_ub, lambda x: asc.abs(x, x, 128 / 2), X)
    assert "outside" in fault(
        "bounds",
        in_ub,
        lambda y, x, i: asc.gather(y, x, i, 0, 64),
        X,
        X,
        np.full(64, 256, np.uint32),
    )
    with ascendsim.Simulator(values=False):
        empty = ascendsim.placeholder(8, "float32")
        assert "timing-only" in fault("argument", on_gm, lambda x: bool(x.get_value(0)), empty)


def test_a_runaway_kernel_is_stopped():
    def forever():
        while True:
            sync(Event.V_S)

    with ascendsim.Simulator(max_instructions=5000):
        assert "5,000 instructions" in fault("capacity", on_gm, forever)


def test_errors_show_the_users_frames_and_leave_the_simulator_usable():
    def faulty(x):
        asc.abs(x, x, 65)

    with ascendsim.Simulator() as simulator:
        with pytest.raises(ascendsim.KernelError) as caught:
            in_ub(faulty, X)
        with pytest.raises(ZeroDivisionError):
            in_ub(asc.vf(lambda x: [1 / 0 for _ in asc.range(2)]), X)
        assert_same(in_ub(lambda x: asc.abs(x, x, 64), -X)[0], X)
    assert len(simulator.profiles) == 1
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "faulty"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "dtype",
    [
        "int4",
        "int8",
        "uint64",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "float8_e5m2",
        "float8_e4m3fn",
    ],
)
def test_compare(dtype):
    expected = np.ones((2, 3), dtype)
    actual = expected.copy()
    actual.view(f"u{actual.itemsize}")[1, 1:] += np.uint8([2, 3])
    result = ascendsim.compare(actual, expected)
    assert (bool(result), result.count, result.max_difference, result.first_index) == (
        False,
        2,
        3,
        (1, 1),
    )
    assert (result.expected, result.unit) == (1, "ulps" if "float" in dtype else "steps")
    assert ascendsim.compare(expected, expected.copy())


def test_compare_at_the_edges():
    tiny = np.float32([1e-45])
    assert ascendsim.compare(tiny, -tiny).max_difference == 2
    assert ascendsim.compare(np.float32([np.nan]), -np.float32([np.nan]))
    assert ascendsim.compare(np.float32([np.nan]), tiny).max_difference == np.inf
    assert (
        ascendsim.compare(np.int64([-(2**63)]), np.int64([2**63 - 1])).max_difference == 2**64 - 1
    )
    assert ascendsim.compare(np.uint8([0x0F]), np.uint8([0x10]), "hifloat8").max_difference == 1


def flush():
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE)


def fill(y, count):
    asc.duplicate(tile := scratch(4 * count), 2.0, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y, tile, count)


STEPS = {
    "read 0": lambda y: y.get_value(0),
    "read 1": lambda y: y.get_value(1),
    "store 0": lambda y: y.set_value(0, 1.0),
    "store 1": lambda y: y.set_value(1, 1.0),
    "copy 0": lambda y: fill(y, 8),
    "copy 8": lambda y: fill(y[8:], 8),
    "copy 16": lambda y: fill(y[16:], 8),
    "flush": lambda y: flush(),
    "meet": lambda y: asc.sync_all(),
    "drain": lambda y: asc.pipe_barrier(asc.PipeID.PIPE_ALL),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("one", "other", "safe"),
    [
        ("store 0, flush, meet", "read 1, meet, read 0", False),
        ("store 0, flush, meet", "read 1, meet, flush, read 0", True),
        ("store 0, flush", "copy 8", False),
        ("store 0, flush", "copy 16", True),
        ("store 0, meet, flush", "meet, copy 8", False),
        ("store 0, flush, meet", "meet, copy 8", True),
        ("meet, store 0, flush, meet", "read 1, meet, meet, store 1", False),
        ("meet, store 0, flush, meet", "read 1, meet, meet, flush, store 1", True),
        ("store 0, copy 8", "flush", False),
        ("store 0, flush, copy 8", "flush", True),
        ("store 0, meet, flush, copy 8", "meet", True),
        ("copy 8, store 0", "flush", False),
        ("copy 8, drain, store 0", "flush", True),
    ],
)
def test_scalar_cache_lines_whichever_core_runs_first(one, other, safe, order):
    def body(y):
        for step in (one, other)[::order][asc.get_block_idx()].split(", "):
            STEPS[step](y)

    if safe:
        assert on_gm(body, X.copy(), cores=2).cycles
    else:
        fault("race", on_gm, body, X.copy(), cores=2, auto_sync=False)


@pytest.mark.parametrize("reader", [0, 1])
def test_a_missing_sync_all_is_a_race_in_an_empty_workspace_too(reader):
    def body(y, workspace):
        if asc.get_block_idx() != reader:
            return fill(workspace, 64)
        asc.data_copy(tile := scratch(256), workspace, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        return asc.data_copy(y, tile, 64)

    fault("race", on_gm, body, X.copy(), ascendsim.empty(64, np.float32), cores=2, match="sync_all")


def copy_bytes(y, x):
    asc.data_copy(tile := scratch(128, asc.int8), x, 128)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y, tile, 128)


def test_what_one_launch_fills_the_next_may_read():
    x, middle = np.arange(-128, 0).astype(np.int8), ascendsim.empty(256, np.int8)
    on_gm(copy_bytes, middle[:128], x)
    on_gm(lambda both: copy_bytes(both[128:], both), middle)
    assert_same(middle, np.tile(x, 2))
    with ascendsim.Simulator(values=False):
        middle, last = ascendsim.empty(128, np.int8), ascendsim.empty(128, np.int8)
        assert on_gm(copy_bytes, middle, x).cycles == on_gm(copy_bytes, last, middle).cycles


@pytest.mark.parametrize("seed", range(5))
def test_a_history_of_accesses_with_gaps_stays_small_and_forgets_no_byte(seed):
    rng, history, last = np.random.default_rng(seed), History(), {}
    for tick in range(600):
        part = Footprint.of_elements(np.append(rng.choice(24, 4), [0, 23]), 1)
        touched, writes, actor = np.flatnonzero(part.used), rng.random() < 0.3, rng.integers(2)
        near = {item for _, _, item in history.add(part, writes, actor, tick)}
        rivals = ["write", 0, 1] if writes else ["write"]
        assert {last[x, who] for x in touched for who in rivals if (x, who) in last} <= near
        assert len(near) < 150
        last = {key: old for key, old in last.items() if not (writes and key[0] in touched)}
        last |= {(x, "write" if writes else actor): tick for x in touched}


def test_a_load_through_an_output_queue_names_the_pipes_that_it_joins():
    @asc.jit
    def kernel(x):
        queue = asc.TQue(asc.TPosition.VECOUT)
        asc.TPipe().init_buffer(queue, 1, 256)
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy(tile, asc.GlobalTensor(x), 64)
        queue.enque(tile)
        tile = queue.deque(asc.float32)
        asc.adds(tile, tile, 1.0, count=64)

    with pytest.raises(ascendsim.KernelError) as raised:
        kernel[1](np.zeros(64, np.float32))
    assert "its queue orders only V before MTE3" in str(raised.value)
    assert "give the queue the position that leads from MTE2 to V" in str(raised.value)
