"""Each quick way to a value gives the bits of its plain definition, on hostile values."""

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.casts import Cast, convert
from ascendsim_isa.formats.fast_casts import converter
from ascendsim_isa.vector import arithmetic
from ascendsim_isa.vector.elementwise import flushing
from harness import in_ub

FLOATS = (np.float16, np.float32)
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=["short", "long"])
def either_scan(request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(arithmetic, "_WORTH_SCANNING_ELEMENTS", 0)


def hostile(dtype):
    info = np.finfo(dtype)
    near_tiny = [factor * float(info.tiny) for factor in (0.5, 0.75, 1, 1.5, 2, 3, 4, 5)]
    below_tiny = np.nextafter(info.tiny, dtype(0))
    sizes = [0, info.smallest_subnormal, below_tiny, *near_tiny, 0.3, 1, 2.5, 7, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def flushed(x):
    return np.where(abs(x) < np.finfo(x.dtype).tiny, np.copysign(x.dtype.type(0), x), x)


def same_bits(actual, expected):
    """But for the payloads of NaNs, which are not modelled."""
    settled = [np.where(x != x, x.dtype.type(np.nan), x) for x in (actual, expected)]
    return actual.dtype == expected.dtype and settled[0].tobytes() == settled[1].tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_flush_finds_a_subnormal_beside_any_other_value(dtype, either_scan):
    for first in hostile(dtype):
        for second in hostile(dtype):
            for rest in (first, 1, -1, np.nan, -np.nan):
                x = np.array([[first, second], [rest, rest]], dtype).T
                assert same_bits(arithmetic.flush(x), flushed(x)), x


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("neighbour", [0, 1])
def test_a_quotient_is_flushed_before_and_after(dtype, neighbour, either_scan):
    for dividend in hostile(dtype):
        for divisor in hostile(dtype):
            a = np.array([neighbour, dividend], dtype)
            b = np.array([1, divisor], dtype)
            expected = flushed(flushed(a) / flushed(b))
            assert same_bits(arithmetic.flushing_divide(a, b), expected), (a, b)


@pytest.mark.parametrize("mode", ["RINT", "ROUND", "TRUNC", "FLOOR", "CEIL"])
def test_a_quotient_that_is_rounded_to_an_integer_counts_as_flushed(mode, either_scan):
    mode = asc.RoundMode[f"CAST_{mode}"]
    divisors = hostile(np.float32)
    dividends = np.resize(divisors, 64)

    @asc.vf
    def rounded_quotient(whole, a, b):
        every = reg.create_mask(asc.float32)
        top = reg.RegTensor(asc.float32)
        bottom = reg.RegTensor(asc.float32)
        result = reg.RegTensor(asc.int32)
        reg.load_align(top, a)
        reg.load_align(bottom, b)
        reg.div(top, top, bottom, every)
        reg.cast(result, top, every, mode, sat_mode=reg.SatMode.SAT)
        reg.store_align(whole, result, every)

    def body(whole, a, b):
        # One call for each divisor, since the least of a call's divisors picks the way.
        for row in range(len(divisors)):
            rounded_quotient(whole[64 * row :], a, b[64 * row :])

    b = divisors.repeat(64)
    whole, _, _ = in_ub(body, np.zeros(b.size, np.int32), dividends, b)
    quotients = flushed(flushed(np.tile(dividends, len(divisors))) / flushed(b))
    expected = convert(Cast(t.float32, t.int32, mode, saturate=True), quotients)
    np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("x", [EVERY_HALF, np.append(hostile(np.float32), np.float32([-88, -100]))])
def test_exp_needs_no_flush_of_its_operand(x):
    expected = flushed(np.exp(flushed(x).astype(np.float64)).astype(x.dtype))
    assert same_bits(flushing(arithmetic.exp)(x), expected)


def test_narrowing_to_half_rounds_at_and_beside_every_tie():
    halves = EVERY_HALF[:0x7C00].astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    small = hostile(np.float32)[:11]
    sizes = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e6), small])
    x = np.append(sizes, -sizes)
    narrow = converter(Cast(t.float32, t.float16))
    for last in (65519.996, 65520, np.inf, np.nan):
        x[-1] = last
        assert same_bits(narrow(x), convert(Cast(t.float32, t.float16), x))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("combine", "pick"), [(arithmetic.maximum, max), (arithmetic.minimum, min)]
)
def test_reduced_extremes_order_zeros_and_keep_nan(dtype, combine, pick):
    random = np.random.default_rng(0)
    for _ in range(300):
        x = random.choice(np.array([0.0, -0.0, random.choice(hostile(dtype))], dtype), 8)
        expected = pick(x, key=lambda value: (value, not np.signbit(value)))
        expected = np.array([np.nan if np.isnan(x).any() else expected], dtype)
        assert same_bits(arithmetic.tree(combine, x), expected), x
        assert same_bits(arithmetic.fold(combine, x[:, None]), expected), x


@pytest.mark.parametrize("count", [8192, 8191, 8129])
def test_long_calls_in_place_write_their_count_and_no_more(count):
    def body(x, y, z):
        asc.mul(x, x, y, count)
        asc.sub(y, x, y, count)
        asc.duplicate(z, 3.0, count)

    x, y, z = np.random.default_rng(0).choice(hostile(np.float32), (3, 8192))
    actual = in_ub(body, x.copy(), y.copy(), z.copy())
    x[:count] *= y[:count]
    y[:count] = x[:count] - y[:count]
    z[:count] = 3
    assert all(map(same_bits, actual, (x, y, z)))


def test_a_result_is_not_overwritten_while_another_type_still_views_it():
    @asc.vf
    def two_uses(bits, y, x):
        every = reg.create_mask(asc.float32)
        double = reg.RegTensor(asc.float32)
        square = reg.RegTensor(asc.float32)
        raw = reg.RegTensor(asc.int32)
        for trip in asc.range(64):
            reg.load_align(double, x[64 * trip :])
            reg.add(double, double, double, every)
            # The raw bits are first used here, and stored only after the last use as a float.
            reg.move(raw, double.reinterpret_cast(asc.int32), every)
            reg.mul(square, double, double, every)
            reg.store_align(bits[64 * trip :], raw, every)
            reg.store_align(y[64 * trip :], square, every)

    x = np.arange(4096, dtype=np.float32)
    bits, y, _ = in_ub(two_uses, np.zeros(4096, np.int32), x, x)
    assert same_bits(bits.view(np.float32), 2 * x)
    assert same_bits(y, 4 * x * x)
