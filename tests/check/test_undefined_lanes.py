"""Undefined data is followed lane by lane, and is reported only where it is used."""

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub, loaded, on_gm, scratch

X = np.arange(64, dtype=np.float32)
F32 = asc.float32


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
