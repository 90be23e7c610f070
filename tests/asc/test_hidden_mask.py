"""The mask and the mode that a core keeps between calls."""

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub, scratch

X = np.arange(256, dtype=np.float32)
DENSE = asc.UnaryRepeatParams()


def add_one(x, mask=asc.MASK_PLACEHOLDER, **named):
    asc.adds(x, x, 1, mask, 1, DENSE, **named)


def touched(body):
    return np.flatnonzero(in_ub(body, X)[0] != X).tolist()


def test_words_are_left_in_the_hidden_mask_and_a_count_is_not():
    def after(mask):
        def body(x):
            add_one(scratch(256), mask)
            add_one(x, is_set_mask=False)

        return touched(body)

    assert after([0b101, 0]) == [0, 2]
    assert after(3) == list(range(64))


def test_the_mode_argument_does_not_switch_the_mode():
    def body(x):
        asc.set_vector_mask(5, dtype=asc.float32, mode=asc.MaskMode.COUNTER)
        add_one(x, is_set_mask=False)

    assert touched(body) == [0, 2]


@pytest.mark.parametrize("undo", [asc.set_mask_norm, asc.init_soc_state])
def test_the_mode_is_bit_56(undo):
    def body(x):
        asc.set_mask_count()
        assert asc.get_ctrl_spr(56, 56) == 1
        add_one(x, 130)
        undo()
        add_one(x[192:], 2)

    assert touched(body) == [*range(130), 192, 193]


def test_reductions_and_gathers_count_too():
    def body(y, x, offsets):
        asc.set_mask_count()
        asc.set_vector_mask(0, 130)
        asc.whole_reduce_sum(y, x, 0, 1, 1, 1, 8, is_set_mask=False)
        asc.reduce_sum(y[8:], x, scratch(256), mask=70, repeat_time=1)
        asc.gather(
            y[16:].reinterpret_cast(asc.int16), x.reinterpret_cast(asc.int16), offsets, 0, 6, 9
        )

    y = in_ub(body, np.zeros(24, np.float32), X, np.uint32([4, 6, 8, 10, 12, 14, 0, 0]))[0]
    assert y[:4].tolist() == [X[:64].sum(), X[64:128].sum(), 128 + 129, 0]
    assert y[8] == X[:70].sum()
    assert y[16:20].tolist() == [1, 2, 3, 0]


def test_move_mask_follows_each_setting():
    @asc.vf
    def fill(x):
        ones = reg.RegTensor(asc.float32)
        reg.duplicate(ones, -1)
        reg.store_align(x, ones, reg.move_mask(asc.float32))

    def body(x):
        asc.set_vector_mask(2, asc.float32, asc.MaskMode.NORMAL)
        fill(x)
        asc.set_vector_mask(0, 1 << 63)
        fill(x[64:])
        asc.reset_mask()
        fill(x[192:])

    assert touched(body) == [0, 1, 127, *range(192, 256)]


def test_gather_mask_overwrites_it():
    def body(x, pattern):
        asc.gather_mask(scratch(256), x, pattern, False, 0, asc.GatherMaskParams())
        add_one(x, is_set_mask=False)

    assert_same(in_ub(lambda x: body(x, 7), X)[0][:64], X[:64] + 1)
    fault("undefined", in_ub, lambda x: body(x, 1), X, match="overwritten")


def test_a_forgotten_counter_mode_is_named():
    def body(x):
        asc.set_mask_count()
        add_one(x, is_set_mask=False)

    assert "set_mask_norm" in fault("argument", in_ub, body, X)
