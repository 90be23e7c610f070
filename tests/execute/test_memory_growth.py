"""Memory stays in proportion: across many different calls, and within one long loop nest."""

import tracemalloc

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_isa.vector.budget import PROGRAM_CACHES, Budget
from harness import assert_same, fault, in_ub

F32 = asc.float32
MB = 1 << 20


@pytest.fixture
def traced_memory():
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


def test_a_budget_empties_the_caches_that_grew_longest_ago():
    budget = Budget(100)
    caches = [{"kept": k} for k in range(4)]
    for k in (0, 1, 2, 0):
        budget.charge(caches[k], 25)
    budget.charge(caches[3], 25)
    assert [bool(cache) for cache in caches] == [True, False, False, True]
    budget.charge(caches[3], 500)
    assert [bool(cache) for cache in caches] == [False, False, False, True]


def test_calls_with_ever_new_counts_stay_within_the_budget(monkeypatch, traced_memory):
    monkeypatch.setattr(PROGRAM_CACHES, "limit_bytes", 6 * MB)
    x = np.ones(50_000, np.float32)
    for count in range(49_001, 49_019):  # Each leaves about 0.8 MB.
        result = in_ub(lambda x, count=count: asc.adds(x, x, 1.0, count), x)[0]
        assert result.sum() == len(x) + count
    kept_bytes, _ = traced_memory()
    assert kept_bytes < 9 * MB


@asc.vf
def add_up(y, x, outer, inner):
    value, total = reg.RegTensor(F32), reg.RegTensor(F32)
    every = reg.create_mask(F32)
    reg.duplicate(total, 0.0)
    for i in asc.range(outer):
        for j in asc.range(inner):
            reg.load_align(value, x[8 * i + 8 * j :])
            reg.add(total, total, value, every)
    reg.store_align(y, total, every)


def test_a_long_nest_takes_little_memory(traced_memory):
    x = (np.arange(8 * 998 + 64) % 3).astype(np.float32)
    y = in_ub(lambda y, x: add_up(y, x, 600, 400), x[:64], x)[0]
    _, peak_bytes = traced_memory()
    visits = np.convolve(np.ones(600), np.ones(400))
    assert_same(y, [visits @ x[lane::8][:999] for lane in range(64)])
    assert peak_bytes < 40 * MB
    fault("bounds", in_ub, lambda y, x: add_up(y, x, 600, 400), x[:64], x[:-8])


def test_a_long_nest_that_keeps_only_its_last_load_takes_little_memory(traced_memory):
    @asc.vf
    def last_load(y, x):
        value = reg.RegTensor(F32)
        for i in asc.range(512):
            for j in asc.range(512):
                reg.load_align(value, x[8 * i + 8 * j :])
        reg.store_align(y, value, reg.create_mask(F32))

    x = np.arange(8 * 1022 + 64, dtype=np.float32)
    assert_same(in_ub(last_load, x[:64], x)[0], x[-64:])
    _, peak_bytes = traced_memory()
    assert peak_bytes < 50 * MB


def test_a_long_nest_still_tells_its_last_trips_apart():
    @asc.vf
    def last_but_one(y, x):
        value, previous = reg.RegTensor(F32), reg.RegTensor(F32)
        reg.duplicate(value, 0.0)
        for _ in asc.range(100):
            for j in asc.range(100):
                reg.move(previous, value)
                reg.load_align(value, x[64 * j :])
        reg.store_align(y, previous, reg.create_mask(F32))

    x = np.arange(64 * 99, dtype=np.float32)  # The last load is past the end, and unused.
    assert_same(in_ub(last_but_one, x[:64], x)[0], x[-64:])
