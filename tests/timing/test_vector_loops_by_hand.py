"""Vector loops whose cycles follow by hand, mostly as the cost of one more trip or row."""

import pytest

from ascendsim import asc
from ascendsim.asc import reg
from round_device import TILE, add_one, run, ub_tile

F32 = asc.float32
START = 50
DRAIN = 30
LOOPS = {"vf_loop_restart_cycles": 7, "vf_loop_gap_cycles": 3, "vf_counter_cycles": 2}


def cycles(function, *args, **changes):
    """The function is given two tiles that start in the same bank."""

    def body(y, x):
        function(ub_tile(8), ub_tile(0), *args)

    (timed,) = run(body, **(LOOPS | changes)).vector_functions
    return timed.cycles


def test_a_function_has_its_own_cycles_whatever_the_pipe_hides():
    def body(y, x):
        add_one(ub_tile(0))
        add_one(ub_tile(0))

    profile = run(body, vf_hidden_cycles=10)
    (function,) = profile.vector_functions
    # The add issues 6 after the load, the store 5 after the add, and the store takes 9.
    assert function.cycles == START + 6 + 5 + 9 + DRAIN
    assert (function.name, function.calls) == ("add_one", 2)
    assert profile.pipe_cycles["V"] == 2 * (function.cycles - 10)


@asc.vf
def fill_rows(y, x, rows, trips, counter):
    every = reg.create_mask(F32)
    ones = reg.RegTensor(F32)
    reg.duplicate(ones, 1.0)
    left = reg.counter(64 * rows * trips)
    for row in asc.range(rows):
        if counter == "restarts":
            left = reg.counter(64 * trips)
        for trip in asc.range(trips):
            mask = every if counter is None else reg.update_mask(F32, left)
            reg.store_align(y, ones, mask, offset=64 * (row * trips + trip))


@pytest.mark.parametrize(
    ("trips", "counter", "row_cycles"),
    [
        (1, "restarts", 1),  # There is no inner loop.
        (2, None, 7),  # An inner loop restarts after 7 at the earliest.
        (10, None, 10 + 3),
        (10, "runs on", 10 + 3),
        (10, "restarts", 10 + 3 + 2),
    ],
)
def test_a_row_takes_its_trips_and_the_gap_after_them(trips, counter, row_cycles):
    more = cycles(fill_rows, 9, trips, counter)
    fewer = cycles(fill_rows, 5, trips, counter)
    assert more - fewer == 4 * row_cycles


@asc.vf
def fill_rows_twice(y, x, rows, trips):
    for _ in asc.range(rows):
        for _ in range(2):
            for at in asc.range(0, 64 * trips, 64):
                reg.store_align(y, reg.RegTensor(F32), reg.MaskReg(), offset=at)


@pytest.mark.parametrize(
    ("trips", "restart_cycles", "row_cycles"),
    [
        (10, 7, 10 + 1 + 10 + 3),  # The second loop costs an entry, and the next row a gap.
        (2, 7, 2 + 1 + 2 + 3),  # Two different loops may start less than 7 apart.
        (2, 12, 12),
    ],
)
def test_a_loop_that_follows_another_in_a_row_is_no_restart(trips, restart_cycles, row_cycles):
    device = {"vf_loop_entry_cycles": 1, "vf_loop_restart_cycles": restart_cycles}
    more = cycles(fill_rows_twice, 9, trips, **device)
    fewer = cycles(fill_rows_twice, 5, trips, **device)
    assert more - fewer == 4 * row_cycles


def test_a_loop_of_one_trip_has_no_entry():
    assert cycles(fill_rows, 1, 1, None, vf_loop_entry_cycles=40) == cycles(fill_rows, 1, 1, None)


@asc.vf
def load_pairs(y, x, trips, moving):
    value = reg.RegTensor(F32)
    for trip in asc.range(trips):
        for half in range(2):
            if moving:
                reg.load_align(value, x, post_update=64)
            else:
                reg.load_align(value, x, offset=128 * trip + 64 * half)


def test_a_pointer_moves_once_a_cycle():
    # UB serves two neighbouring registers at once, and the last load takes 9.
    assert cycles(load_pairs, 10, False) == START + 9 + 9 + DRAIN
    assert cycles(load_pairs, 10, True) == START + 19 + 9 + DRAIN


@asc.vf
def two_results_then_masks(y, x):
    value = reg.RegTensor(F32)
    every = reg.MaskReg()  # Never written, so that nothing waits for it.
    for _ in range(2):
        reg.adds(reg.RegTensor(F32), value, 1.0, every)
    for _ in range(2):
        reg.create_mask(F32)


def test_a_mask_and_a_vector_complete_in_the_same_cycle():
    # The adds take both ports in cycle 0, and 7 cycles. The masks follow in cycle 1, and take 6.
    assert cycles(two_results_then_masks) == START + 7 + DRAIN


@asc.vf
def loads_then_exp(y, x):
    value = reg.RegTensor(F32)
    ones = reg.RegTensor(F32)
    reg.duplicate(ones, 1.0)
    for k in range(20):
        reg.load_align(value, x, offset=128 * k)  # All in the same banks: one a cycle.
    reg.exp(ones, ones, reg.MaskReg())


def test_a_full_window_of_loads_holds_up_what_follows():
    # With room for all, the last load ends the function.
    assert cycles(loads_then_exp, vf_load_window=20) == START + 19 + 9 + DRAIN
    # With room for 4, it is dispatched as the sixteenth issues, and the exp with it.
    assert cycles(loads_then_exp, vf_load_window=4) == START + 15 + 16 + DRAIN


@asc.vf
def spread_blocks(y, x, trips, stride):
    every = reg.create_mask(F32)
    ones = reg.RegTensor(F32)
    reg.duplicate(ones, 1.0)
    for trip in asc.range(trips):
        reg.store_align(y, ones, every, offset=8 * trip, block_stride=stride)


@pytest.mark.parametrize(("stride", "store_cycles"), [(33, 1), (34, 2), (36, 4), (32, 8)])
def test_a_strided_store_takes_a_cycle_for_each_block_in_one_bank_group(stride, store_cycles):
    more = cycles(spread_blocks, 20, stride)
    fewer = cycles(spread_blocks, 10, stride)
    assert more - fewer == 10 * store_cycles


def test_each_repeat_of_a_tensor_call_waits_for_the_one_before():
    def adds(y, x, times):
        asc.adds(y, x, 1.0, 64, times, asc.UnaryRepeatParams())

    def counted(y, x, times):
        asc.adds(y, x, 1.0, 64 * times)

    # The add issues 6 after the load, and the store 5 after that. The barrier starts 4 later, lasts
    # 7, and lets the next load go 1 later.
    assert cycles(adds, 20) - cycles(adds, 10) == 10 * (6 + 5 + 4 + 7 + 1)
    assert cycles(counted, 20) - cycles(counted, 10) == 10


@pytest.mark.parametrize(("second_at", "repeat_cycles"), [(1344, 23), (1280, 24)])
def test_a_repeat_waits_a_cycle_more_for_two_sources_in_one_bank(second_at, repeat_cycles):
    def add(y, x, times):
        asc.add(y, x, x[second_at:], 64, times, asc.BinaryRepeatParams())

    assert cycles(add, 20) - cycles(add, 10) == 10 * repeat_cycles


@asc.vf
def apply(y, x, trips, dtype, operation, mode):
    every = reg.create_mask(dtype)
    value = reg.RegTensor(dtype)
    for at in asc.range(0, trips * dtype.lanes, dtype.lanes):
        reg.load_align(value, x.reinterpret_cast(dtype), offset=at)
        if operation is reg.div:
            reg.div(value, value, value, every, mode)
        else:
            operation(value, value, every, mode)
        reg.store_align(y.reinterpret_cast(dtype), value, every, offset=at)


@pytest.mark.parametrize(
    ("dtype", "mode", "register_cycles"),
    [
        (F32, reg.Precision.INTRINSIC, 2),
        (F32, reg.Precision.PRECISION_0ULP_FTZ_FALSE, 346),
        (asc.float16, reg.Precision.PRECISION_1ULP_FTZ_FALSE, 169),
    ],
)
def test_a_divide_that_keeps_subnormals_is_a_long_routine(dtype, mode, register_cycles):
    more = cycles(apply, 8, dtype, reg.div, mode)
    fewer = cycles(apply, 4, dtype, reg.div, mode)
    assert more - fewer == 4 * register_cycles


@pytest.mark.parametrize("operation", [reg.exp, reg.ln, reg.sqrt])
def test_the_other_routines_are_short_and_said_to_be_assumed(operation):
    keeping = reg.Precision.PRECISION_1ULP_FTZ_FALSE
    trips = TILE // 64
    plain = cycles(apply, trips, F32, operation, reg.Precision.INTRINSIC)
    assert plain < cycles(apply, trips, F32, operation, keeping) < 3 * plain

    profile = run(lambda y, x: apply(ub_tile(1), ub_tile(0), 1, F32, operation, keeping))
    (assumed,) = profile.assumed_timings
    assert keeping.name in assumed
