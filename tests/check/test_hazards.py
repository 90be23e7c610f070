"""Loads and stores within one vector function, which only a barrier orders."""

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub, loaded

X = np.arange(64, dtype=np.float32)
F32 = asc.float32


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
