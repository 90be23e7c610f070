"""Reductions and broadcast, against NumPy."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import adv
from ascendsim_kernels.tiles import make_scratch, on_one_tile
from harness import assert_same
from library_bench import BFLOAT16, assert_close, eps, exact, like, run, uniform

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")

AR, RA = adv.ReducePattern.AR, adv.ReducePattern.RA
ROWS = [(9, 1), (11, 8), (3, 24), (9, 32), (5, 7), (3, 64), (3, 72), (3, 128), (2, 131), (3, 200)]
ROWS += [(2, 1024), (2, 2504), (2, 2501)]
COLUMNS = [(1, 70), (2, 8), (3, 8), (37, 24), (64, 32), (70, 40), (16, 64), (9, 5), (70, 3)]
COLUMNS += [(40, 136), (35, 131), (600, 40)]
SHAPES = [(shape, AR) for shape in ROWS] + [(shape, RA) for shape in COLUMNS]


def reduced(name, x, pattern, reuse=False):
    kept = x.shape[0] if pattern is AR else x.shape[1]

    def body(y, source):
        getattr(adv, name)(y, source, x.shape, pattern, is_reuse_source=reuse)

    (y,) = run(body, [(kept, x.dtype)], x)
    return y


def tree(x):
    x = np.concatenate([x, np.zeros(64 - len(x), x.dtype)])
    while len(x) > 1:
        x = x[0::2] + x[1::2]
    return x[0]


def halve(items):
    while len(items) > 1:
        items = items[: len(items) // 2] + items[len(items) // 2 :]
    return items[0]


def by_sixteens(items):
    while len(items) >= 16:
        items = np.array([halve(items[at : at + 16]) for at in range(0, len(items), 16)])
    return halve(items)


def fold(items, always):
    left = 2 ** int(np.log2(len(items)))
    if always and left == len(items) > 1:
        left //= 2
    folded = items[:left].copy()
    folded[: len(items) - left] += items[left:]
    return folded


def row_sum(row, reuse):
    if len(row) in (8, 16, 24):
        return tree(sum(row.reshape(-1, 8)))
    if len(row) <= 64:
        return tree(row)
    if len(row) % 8:
        return tree(halve(fold(row, False).reshape(-1, 64)))
    if reuse:
        return tree(by_sixteens(fold(row, False).reshape(-1, 64)))
    whole = len(row) // 64 * 64
    folded = fold(row[:whole], whole == len(row))
    folded[: len(row) - whole] += row[whole:]
    return tree(by_sixteens(folded.reshape(-1, 64)))


def column_sums(x, reuse):
    is_whole = x.shape[1] % 8 == 0
    folded = fold(x, is_whole and not reuse)
    return by_sixteens(folded) if is_whole and 32 < x.shape[1] <= 64 else halve(folded)


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize(("shape", "pattern"), SHAPES)
def test_sums_have_the_vendors_order(shape, pattern, reuse):
    x = uniform(shape, np.float32)
    y = reduced("reduce_sum", x, pattern, reuse)
    axis = 1 if pattern is AR else 0
    # No element goes through more than 13 additions.
    assert_close(y, exact(x).sum(axis), atol=7 * eps(np.float32) * np.abs(x).sum(axis))
    assert_same(y, [row_sum(row, reuse) for row in x] if pattern is AR else column_sums(x, reuse))


INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


@pytest.mark.parametrize("dtype", [*INTEGERS, np.float16, BFLOAT16, np.float32])
def test_every_type_on_random_shapes(dtype):
    rng = np.random.default_rng(np.dtype(dtype).num)
    block = 32 // np.dtype(dtype).itemsize
    calls = {"reduce_max": np.max, "reduce_min": np.min}
    if dtype in INTEGERS[4:]:
        calls["reduce_sum"] = np.sum
    for length in (block * 2, block * 4 + 1, block * 9, block * 17 + 3):
        for pattern, axis in ((AR, 1), (RA, 0)):
            shape = (int(rng.integers(1, 12)), length)
            name = rng.choice(list(calls))
            if dtype in INTEGERS:
                x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
            else:  # Of one sign, so that a stray zero would win.
                x = (rng.uniform(1, 9, shape) * (-1 if name == "reduce_max" else 1)).astype(dtype)
            y = reduced(name, x, pattern, reuse=bool(rng.integers(2)))
            assert_same(y, calls[name](x, axis).astype(dtype))


@pytest.mark.parametrize(("shape", "pattern"), [*SHAPES[1:10:4], *SHAPES[16:21:2]])
def test_the_other_reductions(shape, pattern):
    axis = 1 if pattern is AR else 0
    x = uniform(shape, np.float32, 0.8, 1.25)
    rtol = shape[axis] * eps(np.float32)
    assert_close(reduced("reduce_mean", x, pattern), exact(x).mean(axis), rtol)
    assert_close(reduced("reduce_prod", x, pattern), exact(x).prod(axis), rtol)
    rare = uniform(shape, np.float32, 0, shape[axis]) < 0.7
    assert_same(reduced("reduce_any", rare.astype(np.uint8), pattern), rare.any(axis))
    assert_same(reduced("reduce_all", (~rare).astype(np.float32), pattern), ~rare.any(axis))


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_nan_and_infinity(dtype):
    x = np.full((3, 208), -np.inf, dtype)
    x[1, 207] = np.nan
    x[2, 200] = np.inf
    assert_close(reduced("reduce_max", x, AR), np.array([-np.inf, np.nan, np.inf]))


@pytest.mark.parametrize(
    ("length", "reuse", "survives"), [(200, False, True), (200, True, False), (201, False, False)]
)
def test_when_the_source_is_overwritten(length, reuse, survives):
    x = uniform((2, length), np.float32)

    def body(y, after, source):
        adv.reduce_sum(y, source, x.shape, AR, is_reuse_source=reuse)
        asc.adds(after, source, 0.0, x.size)

    with ascendsim.Simulator(checks=False):
        _, after = run(body, [(2, np.float32), like(x)], x)
    assert (after == x).all() == survives


def broadcast(x, shape):
    (y,) = run(lambda *t: adv.broadcast(*t, shape, x.shape), [(shape, x.dtype)], x)
    return y


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_broadcast_of_matrices(dtype):
    block = 32 // np.dtype(dtype).itemsize
    for length in (3, block, 5 * block + 1, 9 * block, 16 * block, 17 * block + 1):
        for source_shape in ((19, 1), (1, length)):
            x = uniform(source_shape, dtype, -100, 100)
            assert_same(broadcast(x, (19, length)), np.broadcast_to(x, (19, length)))


@pytest.mark.parametrize("seed", range(16))
def test_broadcast_at_any_rank(seed):
    rng = np.random.default_rng(seed)
    rank = seed % 9 + 1
    shape = rng.integers(1, 4 if rank < 7 else 3, rank)
    shape[-1] = rng.choice([1, 2, 8, 37, 70])
    source_shape = np.where(rng.random(rank) < 0.5, 1, shape)
    x = uniform(source_shape, [np.uint8, BFLOAT16, np.int32, np.uint64][seed % 4], 0, 200)
    assert_same(broadcast(x, tuple(shape)), np.broadcast_to(x, shape))


def test_broadcast_on_every_other_axis():
    x = uniform((2, 1, 2, 1, 3, 1, 2, 1, 3), np.float32)
    shape = (2, 2, 2, 3, 3, 2, 2, 2, 3)
    assert_same(broadcast(x, shape), np.broadcast_to(x, shape))


def source_after_a_sum(x, pattern, reuses):
    shape = x.shape

    def sum_then_read_again(y, x):
        sums = make_scratch(256, "sums")
        asc.adv.reduce_sum(sums, x, shape, asc.adv.ReducePattern[pattern], is_reuse_source=reuses)
        asc.adds(y, x, 0.0, shape[0] * shape[1])

    y = ascendsim.empty(shape, np.float32)
    on_one_tile[1](y, x, sum_then_read_again)
    return y


@pytest.mark.parametrize(("shape", "pattern"), [((8, 201), "AR"), ((9, 201), "RA")])
def test_a_source_that_was_overwritten_unasked_may_not_reach_gm(shape, pattern):
    x = ascendsim.sample(shape, np.float32)
    with pytest.raises(ascendsim.KernelError, match="overwritten them with its partial"):
        source_after_a_sum(x, pattern, reuses=False)


# Rows of 33 are ragged too, but they fit in a register, so nothing is stored.
@pytest.mark.parametrize(
    ("shape", "pattern"), [((8, 200), "AR"), ((8, 33), "AR"), ((9, 200), "RA")]
)
def test_other_sources_last(shape, pattern):
    x = ascendsim.sample(shape, np.float32)
    assert np.array_equal(source_after_a_sum(x, pattern, reuses=False), x)


@pytest.mark.parametrize("columns", [200, 201])
def test_a_source_whose_reuse_was_allowed_holds_the_partial_sums(columns):
    x = ascendsim.sample((9, columns), np.float32)
    expected = x.copy()
    expected[0] += x[8]  # The fold leaves eight rows, which are summed in registers.
    assert np.array_equal(source_after_a_sum(x, "RA", reuses=True), expected)


def test_a_users_own_function_can_declare_its_scratch():
    @asc.vf
    def fill(y, x):
        asc.reg.use_as_scratch(y)
        ones = asc.reg.RegTensor(asc.float32)
        asc.reg.duplicate(ones, 1.0)
        asc.reg.store_align(y, ones, asc.reg.create_mask(asc.float32))

    x = np.zeros(64, np.float32)
    with pytest.raises(ascendsim.KernelError, match=r"bytes \[0, 256\) of y"):
        on_one_tile[1](x.copy(), x, fill)
