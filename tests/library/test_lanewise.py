"""The element-wise calls, against float64 NumPy."""

import itertools
import math

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import adv
from harness import assert_same
from library_bench import BFLOAT16, assert_close, eps, exact, like, run, uniform

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")

FLOATS = [np.float32, np.float16]
E32 = eps(np.float32)
INF, NAN = np.inf, np.nan
COMPENSATED = {"algo": adv.TanhAlgo.SUBSECTION_COMPENSATION}
PIECEWISE = {"algo": adv.ErfAlgo.SUBSECTION_POLYNOMIAL_APPROXIMATION}
DOUBLE = adv.PowerAlgo.DOUBLE_FLOAT_TECH


def swish(x, beta=1.0):
    return x / (1 + np.exp(-beta * x))


def gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


erf = np.vectorize(math.erf)

# Name, options, reference, range, relative error in units of the type's epsilon, absolute error.
# Each step rounds by half a unit, and exp turns an absolute error of its argument into a relative
# one: so an argument of up to 4 beta, or for GELU of up to 7 after six roundings, costs that much.
# An absolute error is for results that come of a difference of numbers near 1. That of asin is its
# series' first missing term at sqrt(1 / 2), 0.0116 * 2**-8.5, times 2 for the rest of the series.
CASES = [
    ("sigmoid", {}, lambda x: 1 / (1 + np.exp(-x)), (-8, 8), 2, 0),
    ("silu", {}, swish, (-8, 8), 2, 0),
    ("swish", {"beta": 1.25}, lambda x: swish(x, 1.25), (-4, 4), 5, 0),
    ("faster_gelu", {}, lambda x: swish(x, 1.702), (-4, 4), 9, 0),
    ("faster_gelu", {"high_precision": True}, lambda x: swish(x, 1.702), (-4, 4), 9, 0),
    ("gelu", {}, gelu, (-3, 6), 24, 0),
    ("gelu", {"high_precision": True}, gelu, (-3, 6), 24, 0),
    ("tanh", {}, np.tanh, (-10, 10), 2, E32),
    ("tanh", COMPENSATED, np.tanh, (-2, 2), 2, 0),
    ("erf", {}, erf, (-5, 5), 6, 0),
    ("erf", PIECEWISE, erf, (-5, 5), 2, 0),
    ("sin", {}, np.sin, (-100, 100), 1, 2 * E32),
    ("cos", {}, np.cos, (-100, 100), 1, 2 * E32),
    ("asin", {}, np.arcsin, (-1, 1), 1, 7e-5),
    ("acos", {}, np.arccos, (-1, 1), 1, 7e-5),
    ("log", {}, np.log, (0.01, 100), 1, 0),
    ("log2", {}, np.log2, (0.01, 100), 2, 0),
    ("log10", {}, np.log10, (0.01, 100), 2, 0),
    ("sign", {}, np.sign, (-1, 1), 0, 0),
    ("floor", {}, np.floor, (-9, 9), 0, 0),
    ("ceil", {}, np.ceil, (-9, 9), 0, 0),
    ("trunc", {}, np.trunc, (-9, 9), 0, 0),
    ("frac", {}, lambda x: np.modf(x)[0], (-9, 9), 0, 0),
]


def applied(name, *sources, **options):
    (y,) = run(lambda *t: getattr(adv, name)(*t, **options), [like(sources[0])], *sources)
    return y


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "options", "reference", "span", "units", "atol"), CASES)
def test_values(name, options, reference, span, units, atol, dtype):
    x = uniform(777, dtype, *span)
    smallest = float(np.finfo(dtype).smallest_subnormal)
    y = applied(name, x, **options)
    assert_close(y, reference(exact(x)), units * eps(dtype), atol + smallest)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("sigmoid", {}, [0, 0, 0.5, 1, 1, NAN]),
        ("silu", {}, [NAN, 0, 0, 1000, INF, NAN]),
        ("gelu", {}, [NAN, 0, 0, 1000, INF, NAN]),
        ("tanh", {}, [-1, -1, 0, 1, 1, NAN]),
        ("tanh", COMPENSATED, [-1, -1, 0, 1, 1, NAN]),
        ("erf", {}, [-1, -1, 0, 1, 1, NAN]),
        ("erf", PIECEWISE, [-1, -1, 0, 1, 1, NAN]),
        ("asin", {}, [NAN, NAN, 0, NAN, NAN, NAN]),
        ("log", {}, [NAN, NAN, -INF, math.log(1000), INF, NAN]),
        ("sign", {}, [-1, -1, 0, 1, 1, 0]),
        ("floor", {}, [-INF, -1000, 0, 1000, INF, NAN]),
    ],
)
def test_special_values(name, options, expected, dtype):
    x = np.array([-INF, -1000, 0, 1000, INF, NAN], dtype)
    assert_close(applied(name, x, **options), np.array(expected, float), 4 * eps(dtype))


@pytest.mark.parametrize("count", [0, 1, 64, 65, 129])
def test_in_place_and_only_count_elements(count):
    x = uniform(200, np.float16)

    def body(y, source):
        asc.adds(y, source, 0.0, 200)
        adv.tanh(y, y, count)

    (y,) = run(body, [like(x)], x)
    assert_close(y[:count], np.tanh(exact(x[:count])), eps(np.float16))
    assert_same(y[count:], x[count:])


@pytest.mark.parametrize("dtype", FLOATS)
def test_several_sources(dtype):
    a, b, c = (uniform(150, dtype, seed=seed) for seed in range(3))
    assert_same(applied("fma", a, b, c), exact(a) * exact(b) + exact(c))
    y = applied("swiglu", a, b, scalar_value=2)
    assert_close(y, exact(a) * swish(exact(b), 2), 3 * eps(dtype), 1e-7)


@pytest.mark.parametrize(("src", "dst"), [FLOATS[::-1], *zip(FLOATS, FLOATS, strict=True)])
def test_axpy_rounds_twice(src, dst):
    x = uniform(150, src)
    before = uniform(150, dst, seed=1)

    def body(y, source, start):
        asc.adds(y, start, 0.0, 150)
        adv.axpy(y, source, 0.3)

    (y,) = run(body, [like(before)], x, before)
    assert_same(y, before + x.astype(dst) * dst(src(0.3)))


def test_integers():
    x = np.array([-(2**63), -1, 0, 1, 2**40] * 9, np.int64)
    assert_same(applied("sign", x), np.sign(x))
    a, b = (uniform(130, np.int16, -30000, 30000, seed) for seed in range(2))
    assert_same(applied("xor", a, b), a ^ b)


POWERS = [(dtype, adv.PowerAlgo.INTRINSIC) for dtype in FLOATS]
POWERS += [(dtype, DOUBLE) for dtype in (*FLOATS, BFLOAT16)]


@pytest.mark.parametrize(("dtype", "algo"), POWERS)
def test_power_has_the_special_cases_of_c(dtype, algo):
    numbers = [0, 0.5, 1, 2, 2.5, 3, INF]
    numbers += [-number for number in numbers] + [NAN]
    x, y = np.array(list(itertools.product(numbers, numbers)), dtype).T
    with np.errstate(all="ignore"):
        expected = np.array([np.float64(a) ** np.float64(b) for a, b in zip(x, y, strict=True)])
    z = applied("power", x, y, algo=algo)
    assert_close(z, expected, 4 * eps(dtype))
    signed = ~np.isnan(expected)
    assert (np.signbit(exact(z)) == np.signbit(expected))[signed].all()


def test_double_floats_keep_the_digits_of_large_powers_also_in_rounds():
    x = uniform(333, np.float32, 0.1, 20)
    y = uniform(333, np.float32, -25, 25, seed=1)
    x[0], y[0] = 1e-40, 0.5
    expected = exact(x) ** exact(y)

    def in_rounds(z, *tensors):
        adv.power(z, *tensors[:2], temp_buffer=tensors[2], algo=DOUBLE)

    (z,) = run(in_rounds, [like(x)], x, y, np.zeros(1000, np.uint8))
    assert_close(z, expected, 2 * E32)
    assert_same(applied("power", x, y, algo=DOUBLE), z)
    # By default, the roundings of ln(x) and of its product are magnified by the product.
    plain = applied("power", x[1:], y[1:])
    assert_close(plain, expected[1:], (1 + np.abs(np.log(expected[1:]))) * E32)


@pytest.mark.parametrize("algo", adv.PowerAlgo)
def test_power_with_a_scalar(algo):
    x = uniform(70, np.float16, 0.5, 3)

    def body(squares, exponentials, source):
        adv.power(squares, source, 2, algo=algo)
        adv.power(exponentials, 2.5, source, algo=algo)

    squares, exponentials = run(body, [like(x), like(x)], x)
    assert_close(squares, exact(x) ** 2, eps(np.float16))
    assert_close(exponentials, 2.5 ** exact(x), eps(np.float16))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_powers_of_integers_wrap(dtype):
    def wrapped(base, exponent):
        if exponent < 0:
            return base ** (exponent % 2) if abs(base) == 1 else 0
        return pow(base, exponent, 2**32)

    limits = np.iinfo(dtype)
    bases = np.array([0, 1, -1, 2, -3, 7, limits.max]).astype(dtype)
    exponents = np.array([0, 1, 2, 5, 20, -1, -2, limits.max] * 3).astype(dtype)
    x, y = np.array(list(itertools.product(bases, exponents)), dtype).T
    expected = np.array(list(map(wrapped, x.tolist(), y.tolist()))).astype(dtype)

    def body(z, cubes, *sources):
        adv.power(z, *sources)
        adv.power(cubes, sources[0], 3)

    z, cubes = run(body, [like(x), like(x)], x, y, auto_sync=False)
    assert_same(z, expected)
    assert_same(cubes, x * x * x)
