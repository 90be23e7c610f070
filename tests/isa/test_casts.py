import functools
import math
from fractions import Fraction

import numpy as np
import pytest

import exact
from ascendsim_isa.formats import control, hifloat8
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.cast_rules import REGISTER_CASTS
from ascendsim_isa.formats.casts import Cast, convert, decode
from ascendsim_isa.formats.fast_casts import converter, merged
from ascendsim_isa.formats.rounding import RoundMode
from ascendsim_isa.vector.arithmetic import fold, fused_multiply_add

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(dtype, count):
    """Random bits, and for wide types values on and beside ties."""
    random = np.random.default_rng(dtype.bits)
    bits = random.integers(0, 1 << dtype.bits, count, np.uint64).astype(t.unsigned(dtype.sizeof()))
    if dtype.bits < 32:
        return bits.view(dtype.storage)
    if dtype.is_int():
        ties = (random.integers(1 << 24, 1 << 25, count) | 1) << random.integers(
            0, dtype.bits - 25, count
        )
        small = random.integers(-70000, 70000, count)
        near = np.concatenate([ties + random.integers(-1, 2, count), -ties, small]).astype(
            dtype.storage
        )
    else:
        ties = random.integers(-4096, 4096, count) * 2.0 ** random.integers(-34, 8, count)
        near = (
            ties.astype(np.float32).view(np.int32) + random.integers(-1, 2, count, np.int32)
        ).view(np.float32)
        near = np.append(
            near,
            np.float32([np.inf, -np.inf, np.nan, 0, -0.0, 2.0**31, 2.0**63, -(2.0**63), 40960]),
        )
    return np.concatenate([bits.view(dtype.storage), near])


def expected(value, cast):
    source, target, mode = cast.source, cast.target, cast.mode.name.removeprefix("CAST_")
    if target.is_int():
        low, high = t.integer_range(target)
        if value != value or math.isinf(value):
            return 0 if value != value else high if value > 0 else low
        whole = exact.to_integer(Fraction(value), mode)
        return (
            min(max(whole, low), high) if cast.saturate else (whole - low) % (high - low + 1) + low
        )
    if value != value:
        return 0.0 if cast.saturate else value
    if source is t.float8_e8m0 and value == 2.0**-127:
        return 0.0  # Code 0 lands in the exponent field of a zero.
    if value == 0:
        return 0.0 if target is t.hifloat8 or source.is_int() else value
    finite = Fraction(value if math.isfinite(value) else math.copysign(1e300, value))
    result = exact.to_float(finite, target.name, mode, cast.saturate)
    return math.nan if math.isinf(result) and target is t.float8_e4m3fn else result


def casts(source, target):
    modes = set(REGISTER_CASTS[source, target]) - {RoundMode.CAST_NONE}
    return {
        Cast.under(0, source, target, mode, saturate)
        for mode in modes
        for saturate in (False, True)
    }


@pytest.mark.parametrize(("source", "target"), REGISTER_CASTS, ids=str)
def test_every_cast_matches_exact_arithmetic_and_its_fast_form(source, target):
    few, many = samples(source, 150), samples(source, 9000)
    for cast in casts(source, target):
        np.testing.assert_array_equal(
            decode(converter(cast)(many), target), decode(convert(cast, many), target)
        )
        if cast.mode is not RoundMode.CAST_HYBRID and target is not t.float8_e8m0:
            wanted = [repr(expected(value, cast)) for value in decode(few, source).tolist()]
            assert list(map(repr, decode(converter(cast)(few), target).tolist())) == wanted, cast


def test_widening_halves_without_specials_is_exact():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    finite = every[np.isfinite(every)]
    assert (
        converter(Cast(t.float16, t.float32))(finite).tobytes()
        == finite.astype(np.float32).tobytes()
    )


def test_narrowing_to_half_in_range_is_exact():
    x = samples(t.float32, 200000)
    x = x[abs(x) < 65520]
    assert converter(Cast(t.float32, t.float16))(x).tobytes() == x.astype(np.float16).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("lanes", [1, 2, 64])
def test_a_folded_accumulator_adds_in_order(dtype, lanes):
    stack = np.random.default_rng(0).standard_normal((999, 1, lanes)).astype(dtype)
    assert fold(np.add, stack).tobytes() == functools.reduce(np.add, stack).tobytes()
    assert np.signbit(fold(np.add, -abs(stack) * stack.dtype.type(0))).all()


def test_merged_casts_keep_the_bits_of_the_chain():
    x, found = samples(t.float32, 50000), 0
    for first in casts(t.float32, t.float16):
        for second in casts(t.float16, t.int8) | casts(t.float16, t.uint8):
            if both := merged(first, second):
                np.testing.assert_array_equal(
                    converter(both)(x), convert(second, convert(first, x))
                )
                found += 1
    assert found == 32


def test_hifloat8_codes_named_in_the_format_description():
    codes = [0x08, 0x2E, 0x7E, 0x6E, 0x01, 0x6F, 0xEF, 0x00]
    assert hifloat8.VALUES[codes].tolist() == [
        1,
        14,
        2.0**-15,
        32768,
        2.0**-22,
        math.inf,
        -math.inf,
        0,
    ]
    assert len(set(hifloat8.VALUES[:128])) == 128


def test_hybrid_rounding_takes_its_threshold_from_the_low_bits():
    # 18 lies halfway from 16 to 20, which is 0x2000 in 14 bits; near 1, ties simply go away from 0.
    x = (np.float32([18, 18, 1.0625]).view(np.uint32) + np.uint32([0x1000, 0x3000, 0x3000])).view(
        np.float32
    )
    codes = convert(Cast(t.float32, t.hifloat8, RoundMode.CAST_HYBRID), x)
    assert hifloat8.VALUES[codes].tolist() == [20, 16, 1.125]


def test_the_control_register_overrides_a_casts_own_flag():
    def saturates(bits, target, flag):
        return Cast.under(bits, t.float32, target, RoundMode.CAST_RINT, flag).saturate

    assert saturates(control.AT_LAUNCH, t.int16, False)
    assert not saturates(control.AT_LAUNCH, t.float8_e5m2, True)
    assert saturates(control.AT_LAUNCH & ~control.GLOBAL_SATURATION, t.float8_e5m2, True)


@pytest.mark.parametrize("dtype", [t.float32, t.float16, t.bfloat16], ids=str)
def test_fused_multiply_add_rounds_once(dtype):
    random, bits = np.random.default_rng(1), exact.FORMATS[dtype.name][0]
    a, b = (random.integers(1, 1 << bits // 2 + 2, (2, 3000)) | 1).astype(dtype.storage)
    # Products that are often ties, and addends far too small for float64 to keep.
    c = (
        random.choice([-1, 1], 3000) * 2.0 ** random.integers(-24 if bits == 10 else -90, 6, 3000)
    ).astype(dtype.storage)
    sums = [
        Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        for x, y, z in zip(a, b, c, strict=True)
    ]
    wanted = [exact.to_float(total, dtype.name) if total else 0.0 for total in sums]
    assert fused_multiply_add(a, b, c).astype(float).tolist() == wanted
    assert [
        float(fused_multiply_add(a[k : k + 1], b[k : k + 1], c[k : k + 1])[0]) for k in range(300)
    ] == wanted[:300]
