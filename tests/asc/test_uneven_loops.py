"""Hardware loops whose numbers are not linear in the trip give what the builtin range gives."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import constant, stores_then_loads
from harness import assert_same, fault, in_ub

ROWS = 32
X = np.random.default_rng(0).integers(-99, 99, (ROWS, 64)).astype(np.float32)


def row_of(tensor, row):
    value = reg.RegTensor(asc.float32)
    reg.load_align(value, tensor[row * 64 :])
    return value


def put(tensor, row, value):
    reg.store_align(tensor[row * 64 :], value, reg.create_mask(asc.float32))


def add_to(total, value):
    reg.add(total, total, value, reg.create_mask(asc.float32))


def run(function):
    return in_ub(asc.vf(function), np.zeros_like(X), X)


def fold_round(x, half):
    for j in asc.range(half):
        total = row_of(x, j)
        add_to(total, row_of(x, half + j))
        put(x, j, total)


def fold_by_counter(_, x):
    for i in asc.range(5):
        fold_round(x, ROWS >> (i + 1))
        stores_then_loads()


def fold_by_variable(_, x):
    half = ROWS
    for _ in asc.range(5):
        half //= 2
        fold_round(x, half)
        stores_then_loads()


@pytest.mark.parametrize("fold", [fold_by_counter, fold_by_variable])
def test_a_fold_halves_each_round(fold):
    assert_same(run(fold)[1][0], X.sum(axis=0))


def test_a_fold_still_needs_its_barrier():
    def unordered(_, x):
        for i in asc.range(5):
            fold_round(x, ROWS >> (i + 1))

    fault("race", run, unordered)


def test_a_triangle_starts_with_no_trips():
    def sums_before(y, x):
        for i in asc.range(ROWS):
            total = constant(0.0)
            for j in asc.range(i):
                add_to(total, row_of(x, j))
            put(y, i, total)

    assert_same(run(sums_before)[0], X.cumsum(axis=0) - X)


ROW_FORMULAS = [
    lambda i, j: i // 2 + j,
    lambda i, j: j // 3 + i % 4,
    lambda i, j: (i * j) % ROWS,
    lambda i, j: i * j,
    lambda i, j: (i ^ 1) + (j & 2),
    lambda i, j: (1 << j) + (i >> 1),
    lambda i, j: min(i + j, 5) + (10 if i == 6 else 0),
    lambda i, j: 30 // (i + 1),
    lambda i, j: asc.ceildiv(i + j, 3),
    lambda i, j: (3, 1, 4, 1)[j] + i,
]


@pytest.mark.parametrize("formula", ROW_FORMULAS)
def test_any_arithmetic_may_give_an_address(formula):
    def picked(y, x):
        for i in asc.range(7):
            for j in asc.range(4):
                put(y, 4 * i + j, row_of(x, formula(i, j)))

    rows = [formula(i, j) for i in range(7) for j in range(4)]
    assert_same(run(picked)[0][:28], X[rows])


def test_counters_streams_and_scalars_go_on_from_trip_to_trip():
    def steps(y, x):
        left = reg.counter(64 * 6 + 5)
        for i in asc.range(7):
            mask = reg.update_mask(asc.float32, left)
            value = row_of(x, i // 2)
            reg.muls(value, value, i % 3, mask)
            reg.store_align(y, value, mask, post_update=64)

    trips = np.arange(7)
    wanted = (X[trips // 2] * (trips % 3)[:, None].astype(np.float32)).ravel()[: 64 * 6 + 5]
    assert_same(run(steps)[0].ravel(), np.pad(wanted, (0, X.size - wanted.size)))


def test_a_carried_offset_takes_the_time_of_a_computed_one():
    def computed(y, x):
        for i in asc.range(ROWS - 1, -1, -1):
            put(y, i, row_of(x, i))

    def carried(y, x):
        row = ROWS
        for _ in asc.range(ROWS):
            row -= 1
            put(y, row, row_of(x, row))

    with ascendsim.Simulator() as simulator:
        assert_same(run(carried)[0], X)
        run(computed)
    assert simulator.profiles[0].cycles == simulator.profiles[1].cycles


def test_a_late_trip_is_held_to_its_tensor():
    def squares(y, x):
        for i in asc.range(7):
            put(y, i, row_of(x, i * i))

    fault("bounds", run, squares)


def test_a_branch_is_still_refused():
    def every_other(y, x):
        for i in asc.range(4):
            if i % 2:
                put(y, i, row_of(x, i))

    fault("argument", run, every_other, match="the instructions change")
