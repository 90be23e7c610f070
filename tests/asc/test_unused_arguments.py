"""Every argument is obeyed or refused, and so is every scalar."""

import warnings

import numpy as np
import pytest

from ascendsim import KernelWarning, asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub, scratch

F = asc.float32
X = np.arange(256, dtype=np.float32)
ONE_BLOCK = asc.DataCopyParams(1, 1)


def offsets():
    return scratch(1024, asc.uint32)


REFUSED_CALLS = {
    "no strides": [
        lambda y, x: asc.duplicate(y, 1.0, 64, dst_block_stride=2),
        lambda y, x: asc.duplicate(y, 1.0, 64, dst_repeat_stride=4),
        lambda y, x: asc.reduce_sum(y, x, scratch(64), 128, src_rep_stride=16),
        lambda y, x: asc.reduce_min(y, x, scratch(64), 128, True, 16),
        lambda y, x: asc.gather(y, x, offsets(), 0, 64, dst_rep_stride=4),
        lambda y, x: asc.scatter(y, x, offsets(), 0, 64, src_rep_stride=4),
    ],
    "and no count": [
        lambda y, x: asc.duplicate(y, 1.0, 128, 2, mask=64),
        lambda y, x: asc.reduce_max(y, x, scratch(64), 128, 2, mask=64),
        lambda y, x: asc.gather(y, x, offsets(), 0, 128, 2, mask=64),
    ],
    "just one of": [
        lambda y, x: asc.data_copy(y, x, 64, repeat_params=ONE_BLOCK),
        lambda y, x: asc.data_copy(y, x, ONE_BLOCK, intri_params=ONE_BLOCK),
        lambda y, x: asc.data_copy(y, x, repeat_params=ONE_BLOCK, intri_params=ONE_BLOCK),
    ],
    "an integer, not True": [
        lambda y, x: asc.reduce_max(y, x, scratch(64), 64, 2, True),
        lambda y, x: asc.reduce_sum(y, x, scratch(64), 64, True),
        lambda y, x: asc.abs(y, x, True),
        lambda y, x: asc.whole_reduce_sum(y, x, 64, 1, 1, 1, np.True_),
        lambda y, x: asc.repeat_reduce_sum(y, x, 1, 64, True, 1, 1, 8),
    ],
    "True or False": [
        lambda y, x: asc.reduce_max(y, x, scratch(64), 64, 2, 8, 16),
        lambda y, x: asc.whole_reduce_sum(y, x, 64, 1, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE),
    ],
    "twice": [lambda y, x: asc.reduce_max(y, x, scratch(64), 64, False, cal_index=True)],
    "VECIN or VECOUT": [lambda y, x: asc.set_pad_value(0, asc.TPosition.GM)],
    "member": [
        lambda y, x: asc.compare(y, x, x, 2, 64),
        lambda y, x: asc.truncate(y, x, 1, 64),
        lambda y, x: asc.whole_reduce_max(y, x, 64, 1, 1, 1, 8, 2),
    ],
    "too large": [
        lambda y, x: asc.adds(y, x, 10**400, 64),
        lambda y, x: asc.duplicate(y.reinterpret_cast(asc.int32), -(10**5000), 64),
        lambda y, x: asc.mins(*[y.reinterpret_cast(asc.int32)] * 2, 10**400, 64),
        lambda y, x: y.set_value(0, 10**400),
    ],
}
REFUSED_STEPS = {
    "takes no mask": [
        lambda y, v, m: reg.gather(v, v, v.reinterpret_cast(asc.uint32), m),
    ],
    "has no mask": [lambda y, v, m: reg.duplicate(v, 0.0, None, reg.MaskMergeMode.MERGING)],
    "type MaskReg": [lambda y, v, m: reg.store_align(y, v, 1, reg.StoreDist.FIRST_ELEMENT_B32)],
    "member": [
        lambda y, v, m: reg.add(v, v, v, m, 1),
        lambda y, v, m: reg.duplicate(v, 0.0, m, 1),
        lambda y, v, m: reg.truncate(v, v, m, 2),
        lambda y, v, m: reg.cast(reg.RegTensor(asc.float16), v, m, 1),
        lambda y, v, m: reg.load_align(v, y, 0),
    ],
    "an integer, not True": [
        lambda y, v, m: reg.load_align(v, y, post_update=True),
        lambda y, v, m: reg.store(y, v, True),
    ],
    "too large": [lambda y, v, m: reg.muls(v, v, 10**400, m)],
}


def cases(table):
    return [(words, call) for words, calls in table.items() for call in calls]


def on_a_register(step, array):
    @asc.vf
    def body(y):
        value = reg.RegTensor(y.dtype)
        every = reg.create_mask(y.dtype)
        reg.load_align(value, y)
        step(y, value, every)
        reg.store_align(y, value, every)

    return in_ub(body, array)[0]


@pytest.mark.parametrize(("words", "call"), cases(REFUSED_CALLS))
def test_a_call_refuses_what_it_would_not_obey(words, call):
    fault("argument", in_ub, call, X, X, match=words)


@pytest.mark.parametrize(("words", "step"), cases(REFUSED_STEPS))
def test_an_instruction_refuses_what_it_would_not_obey(words, step):
    fault("argument", on_a_register, step, X, match=words)


def test_a_truth_value_may_count_trips_and_name_a_flag():
    def once(y, value, every):
        for _ in asc.range(True):
            reg.adds(value, value, 1.0, every, reg.MaskMergeMode(0))

    def ping(x):
        asc.set_flag(asc.HardEvent.V_S, True)
        asc.wait_flag(asc.HardEvent.V_S, 1)

    assert_same(on_a_register(once, X[:64]), X[:64] + 1)
    in_ub(ping, X)


@pytest.mark.parametrize(("stride", "left"), [(1, 0), (0, 2)])
def test_compact_copies_warn_of_what_the_device_ignores(stride, left):
    @asc.jit
    def kernel(x):
        bursts = asc.DataCopyExtParams(2, 32, 0, stride)
        padding = asc.DataCopyPadExtParams(left_padding=left)
        near = asc.LocalTensor(F, tile_size=64)
        asc.data_copy_pad(near, asc.GlobalTensor(x), bursts, padding, asc.PaddingMode.Compact)

    with pytest.warns(KernelWarning, match="Compact the 950 ignores") as seen:
        kernel[1](X)
    assert seen[0].filename == __file__


@pytest.mark.parametrize(("dtype", "scalar"), [("i1", 200), ("i2", 40000.0), ("u1", np.int8(-1))])
def test_a_scalar_does_not_wrap_where_order_matters(dtype, scalar):
    x = np.full(256, 5, dtype)
    for call in (
        lambda y: asc.mins(y, y, scalar, 32),
        lambda y: asc.compare_scalar(scratch(32, asc.uint8), y, scalar, asc.CMPMODE.LT, 256),
    ):
        fault("argument", in_ub, call, x, match="does not fit")
    for step in (
        lambda y, v, m: reg.maxs(v, v, scalar, m),
        lambda y, v, m: reg.compares(reg.MaskReg(), v, scalar, m, asc.CMPMODE.GE),
    ):
        fault("argument", on_a_register, step, x, match="does not fit")


def test_a_loop_counter_does_not_wrap_where_order_matters():
    def clamp(y, value, every):
        for i in asc.range(3):
            reg.mins(value, value, 100 * i, every)

    fault("argument", on_a_register, clamp, np.ones(256, "i1"), match="scalar 200")


def with_a_float_argument(step, x, *scalars):
    """Calls one traced function once for each of the scalars."""

    @asc.vf
    def function(y, scalar):
        every = reg.create_mask(y.dtype)
        value = reg.RegTensor(y.dtype)
        reg.load_align(value, y)
        step(value, value, 2 * scalar, every)
        reg.store_align(y, value, every)

    def body(y):
        for scalar in scalars:
            function(y, scalar)

    return in_ub(body, x)[0]


def test_a_float_argument_is_judged_at_every_call():
    x = np.full(256, 5, np.int8)
    assert_same(with_a_float_argument(reg.mins, x, 50.0, 1.0), x - 3)
    fault("argument", with_a_float_argument, reg.mins, x, 50.0, 100.0, match="does not fit")
    with pytest.warns(KernelWarning, match="counts as -56"):
        assert_same(with_a_float_argument(reg.adds, x, 1.0, 100.0), x + 2 - 56)


def test_a_bit_pattern_warns_in_a_sum_and_is_silent_in_a_fill():
    x = np.full(256, 5, np.uint8)
    for _ in range(2):
        with pytest.warns(KernelWarning, match="counts as 255"):
            assert_same(on_a_register(lambda y, v, m: reg.adds(v, v, -1, m), x), x - 1)
    with pytest.warns(KernelWarning, match="counts as 255"):
        assert_same(in_ub(lambda y: asc.adds(y, y, -1, 256), x)[0], x - 1)
    with warnings.catch_warnings(action="error"):
        assert_same(in_ub(lambda y: asc.duplicate(y, -1, 256), x)[0], x + 250)
        assert_same(on_a_register(lambda y, v, m: reg.duplicate(v, -1), x), x + 250)


@pytest.mark.parametrize("dtype", ["i2", "u4"])
def test_a_negative_scalar_shift_is_refused(dtype):
    x = np.ones(128, dtype)
    fault("argument", in_ub, lambda y: asc.shift_right(y, y, -1, 8), x, match="negative")
    shift = lambda y, v, m: reg.shift_lefts(v, v, -3, m)  # noqa: E731
    fault("argument", on_a_register, shift, x, match="negative")


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_only_the_lane_with_a_negative_amount_is_undefined(bits):
    x = np.full(300, 3, f"uint{bits}")
    amounts = np.full(300, 2, f"int{bits}")
    amounts[290] = -1

    def shift(y, x, amounts, kept):
        shifted = scratch(2400, x.dtype)
        asc.shift_left_each(shifted, x, amounts, 300)
        asc.bitwise_or(y, shifted, shifted, kept)

    y, *_ = in_ub(lambda *tensors: shift(*tensors, 290), x, x, amounts)
    assert_same(y, [12] * 290 + [3] * 10)
    fault(
        "undefined", in_ub, lambda *tensors: shift(*tensors, 291), x, x, amounts, match="negative"
    )
