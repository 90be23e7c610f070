"""Accesses whose bytes depend on data: gathers, scatters, tables in registers, computed masks."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub, loaded, scratch

F32 = asc.float32
X = np.arange(1, 257, dtype=np.float32)
WIDTHS = ["int8", "float16", "float32", "int64"]


def table_and_offsets(dtype, count=256):
    table = (np.arange(count) % 127).astype(dtype)
    order = np.random.default_rng(1).permutation(count)
    return table, order, (order * table.itemsize).astype(np.uint32)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_the_count_form(dtype):
    x, order, offsets = table_and_offsets(dtype, 150)
    padded = np.concatenate([x[:3], x])
    base = 3 * x.itemsize
    gathered = in_ub(lambda y, x, at: asc.gather(y, x, at, base, 150), x, padded, offsets)[0]
    assert_same(gathered, x[order])
    spread = in_ub(lambda y, x, at: asc.scatter(y, x, at, base, 150), padded, x, offsets)[0]
    assert_same(spread[3:][order], x)


@pytest.mark.parametrize("dtype", WIDTHS[1:])
def test_the_mask_and_repeat_form(dtype):
    lanes = 256 // np.dtype(dtype).itemsize
    x, order, offsets = table_and_offsets(dtype, 4 * lanes)
    on = lanes - 5
    blank = np.full_like(x, -1)
    by_repeat = order[: 2 * lanes].reshape(2, lanes)[:, :on]

    gathered = in_ub(lambda y, x, at: asc.gather(y, x, at, 0, on, 2, 16), blank, x, offsets)[0]
    expected = blank.copy()
    expected.reshape(2, -1)[:, :on] = x[by_repeat]
    assert_same(gathered, expected)

    spread = in_ub(lambda y, x, at: asc.scatter(y, x, at, 0, on, 2, 16), blank, x, offsets)[0]
    expected = blank.copy()
    expected[by_repeat] = x.reshape(2, -1)[:, :on]
    assert_same(spread, expected)


@pytest.mark.parametrize("call", [asc.gather, asc.scatter])
@pytest.mark.parametrize("dtype", WIDTHS[1:])
@pytest.mark.parametrize("extent", [(20,), (20, 1, 8)])
def test_offsets_lie_on_the_grid_of_elements(call, dtype, extent):
    x, _, offsets = table_and_offsets(dtype)
    fault("alignment", in_ub, lambda y, x, at: call(y, x, at, 1, *extent), x, x, offsets)
    offsets[20] += 1  # No active lane uses it.
    in_ub(lambda y, x, at: call(y, x, at, 0, *extent), x, x, offsets)
    offsets[19] += x.itemsize // 2
    text = fault("alignment", in_ub, lambda y, x, at: call(y, x, at, 0, *extent), x, x, offsets)
    assert f"byte offset {offsets[19]} " in text


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_narrow_data_is_reached_by_16_bit_indices(dtype):
    table = (np.arange(65600) % 101).astype(dtype)
    size = table.itemsize

    def pick(offset, base):
        at = np.full(8, offset, np.uint32)
        return in_ub(lambda y, x, at: asc.gather(y, x, at, base, 1), table[:32], table, at)[0][0]

    assert pick(65535 * size, 7 * size) == table[65542]
    fault("bounds", pick, 65536 * size, 0, match="too large")
    at = np.full(8, 65536 * size, np.uint32)
    fault("bounds", in_ub, lambda y, x, at: asc.scatter(y, x, at, 0, 1), table, table[:32], at)


def test_an_offset_or_an_index_does_not_wrap():
    at = np.full(8, -4, np.int32)
    fault("bounds", in_ub, lambda y, x, at: asc.gather(y, x, at, 8, 1), X, X, at)

    @asc.vf
    def far(y, x):
        value, index = reg.RegTensor(asc.int64), reg.RegTensor(asc.uint64)
        every = reg.create_mask(asc.int64)
        reg.duplicate(index, 1 << 61)
        reg.gather(value, x, index, every)
        reg.store_align(y, value, every)

    fault("bounds", in_ub, far, np.zeros(32, np.int64), np.zeros(32, np.int64))


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("twins", [(3, 9), (3, 200), (3, 9, 200)])
def test_scattering_to_one_place(dtype, twins):
    x, order, offsets = table_and_offsets(dtype)
    offsets[list(twins)] = offsets[3]

    def scatter(y, x, at):
        asc.scatter(y, x, at, 0, 256)

    x[200] = x[9]
    fault("undefined", in_ub, scatter, x, x, offsets, match="different values")
    x[list(twins)] = 77
    assert in_ub(scatter, x, x, offsets)[0][order[3]] == 77


def test_unwanted_lanes_may_share_a_place_that_nobody_reads():
    def body(y, x, at):
        spare = scratch(256)
        asc.scatter(spare, x, at, 0, 64)
        asc.adds(y, spare, 0.0, 8)

    offsets = 4 * np.minimum(np.arange(64, dtype=np.uint32), 8)
    assert_same(in_ub(body, X[:8] * 0, X, offsets)[0], X[:8])


@asc.vf
def look_up(table, y, at):
    value = reg.RegTensor(F32)
    reg.gather(value, loaded(table), loaded(at))
    reg.store_align(y, value, reg.create_mask(F32))


def test_a_short_table_in_a_register():
    indices = np.arange(64, dtype=np.uint32) % 8
    assert_same(in_ub(look_up, X[:8], X[:64], indices)[1], X[indices])
    indices[40] = 8
    fault("bounds", in_ub, look_up, X[:8], X[:64], indices, match="outside the tensor")


def below(limit, value):
    mask = reg.MaskReg()
    reg.compares(mask, value, limit, reg.create_mask(F32), asc.CMPMODE.LT)
    return mask


@asc.vf
def copy_below(y, x, keys, limit):
    reg.store_align(y, loaded(x), below(limit, loaded(keys)))


def test_only_the_lanes_that_a_computed_mask_lets_through_count_for_bounds():
    def run(y, x, limit):
        return in_ub(lambda *tensors: copy_below(*tensors, limit), y, x, X)[0]

    assert_same(run(X[:24] * 0, X[:24], 25.0), X[:24])
    fault("bounds", run, X[:24], X, 26.0, match="writes")
    fault("bounds", run, X, X[:24], 26.0, match="outside the tensor")
    with ascendsim.Simulator(checks=False):
        fault("bounds", run, X[:24], X, 26.0)
    with ascendsim.Simulator(values=False):
        run(X[:24], X[:24], 25.0)


def test_a_load_that_surely_overruns_is_found_without_values():
    @asc.vf
    def body(y, x):
        value = loaded(x)
        reg.store_align(y, value, reg.create_mask(F32))
        reg.store_align(y[64:], value, below(9.0, value))

    with ascendsim.Simulator(values=False):
        fault("bounds", in_ub, body, X, X[:8])


@pytest.mark.parametrize("prints", [False, True])
def test_stores_under_computed_masks_race_only_where_both_write(prints):
    @asc.vf
    def either(y, x, limit):
        value, negated, rest = loaded(x), reg.RegTensor(F32), reg.MaskReg()
        every = reg.create_mask(F32)
        reg.neg(negated, value, every)
        if prints:
            reg.print_register(negated)
        reg.bitwise_not(rest, below(30.0, value), every)
        reg.store_align(y, value, below(limit, value))
        reg.store_align(y, negated, rest)

    result = in_ub(lambda y, x: either(y, x, 30.0), X[:64], X)[0]
    assert_same(result, np.where(X < 30, X, -X)[:64])
    fault("race", in_ub, lambda y, x: either(y, x, 31.0), X[:64], X, match=r"\[116, 120\)")


def test_a_computed_mask_keeps_a_store_clear_of_a_copy():
    @asc.jit
    def kernel(x, limit):
        asc.TPipe()
        keys, tile = scratch(256), scratch(256)
        asc.create_vec_index(keys, 0.0, 64)
        asc.data_copy(tile[32:], asc.GlobalTensor(x), 32)
        copy_below(tile, keys, keys, limit)

    assert kernel[1](X, 32.0).cycles
    fault("race", kernel[1], X, 33.0)
