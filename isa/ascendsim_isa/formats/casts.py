"""The one definition of each cast. 4-bit elements are codes, one to a byte."""

from dataclasses import dataclass

import numpy as np

from ascendsim_isa.formats import control, hifloat8
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import Array, DataType, integer_range
from ascendsim_isa.formats.rounding import FloatFormat, RoundMode, round_to_format, round_to_integer

FORMATS = {
    t.float32: FloatFormat(23, -126, float(np.finfo(np.float32).max)),
    t.float16: FloatFormat(10, -14, 65504.0),
    t.bfloat16: FloatFormat(7, -126, 2.0**127 * (2 - 2.0**-7)),
    t.float8_e4m3fn: FloatFormat(3, -6, 448.0),
    t.float8_e5m2: FloatFormat(2, -14, 57344.0),
    t.float4_e2m1: FloatFormat(1, 0, 6.0),
    t.float4_e1m2: FloatFormat(2, 0, 1.75),
}

_FP4_LADDERS = {
    t.float4_e2m1: np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]),
    t.float4_e1m2: np.arange(8) / 4,
}
_CODE_VALUES: dict[DataType, Array] = {
    t.int4: np.array([*range(8), *range(-8, 0)]),
    t.hifloat8: hifloat8.VALUES,
    t.float8_e8m0: np.append(2.0 ** np.arange(-127, 128), np.nan),
    **{fp4: np.concatenate([ladder, -ladder]) for fp4, ladder in _FP4_LADDERS.items()},
}


@dataclass(frozen=True)
class Cast:
    source: DataType
    target: DataType
    mode: RoundMode = RoundMode.CAST_RINT
    saturate: bool = False
    keep_nan: bool = True

    @staticmethod
    def under(
        control_bits: int, source: DataType, target: DataType, mode: RoundMode, saturate: bool
    ) -> "Cast":
        """The cast that an instruction performs, once the control register has had its say."""
        if control_bits & control.GLOBAL_SATURATION:
            off = control.INTEGER_CAST_WRAPS if target.is_int() else control.FLOAT_KEEPS_INF
            saturate = not control_bits & off
        if target.is_float() and target.bits >= source.bits and target is not t.float16:
            saturate = False
        if (source, target) == (t.int16, t.uint32) or target in _FP4_LADDERS:
            saturate = True
        spared = target in (*t.FP8_TYPES, t.float8_e8m0) and control_bits & control.FP8_KEEPS_NAN
        mode = RoundMode.CAST_RINT if mode is RoundMode.CAST_NONE else mode
        saturate = saturate and target is not t.float32
        return Cast(source, target, mode, saturate, keep_nan=not saturate or bool(spared))


def decode(x: Array, dtype: DataType) -> Array:
    """The exact values of stored elements: integers as they are, floats as float64."""
    if dtype in _CODE_VALUES:
        values: Array = _CODE_VALUES[dtype].take(x, mode="wrap")
        return values
    return x if dtype.is_int() else x.astype(np.float64)


def convert(cast: Cast, x: Array) -> Array:
    """The definition of every cast. `fast_casts` builds quicker forms from it."""
    if cast.target is t.hifloat8:
        hybrid = cast.mode is RoundMode.CAST_HYBRID
        return hifloat8.encode(x, hybrid=hybrid, saturate=cast.saturate, keep_nan=cast.keep_nan)
    if cast.target is t.float8_e8m0:
        return (x.view(np.uint16) >> 7).astype(np.uint8)
    values = decode(x, cast.source)
    if cast.source is t.float8_e8m0:
        # The code is shifted into the exponent field, so code 0 gives +0 and not 2 ** -127.
        values = np.where(x == 0, 0.0, values)
    if cast.target.is_float():
        if cast.source.is_int():
            values = _sticky_float64(values)
        return _to_float(cast, values)
    whole = _to_integer(cast, values) if cast.source.is_float() else values.astype(np.int64)
    if cast.saturate:
        whole = whole.clip(*integer_range(cast.target))
    if cast.target is t.int4:
        whole = whole & 0xF
    return whole.astype(cast.target.storage)


def _sticky_float64(whole: Array) -> Array:
    """Integers as float64, with the bits that it cannot hold folded into one sticky bit."""
    whole = whole.astype(np.int64)
    # Without its lowest 11 bits, any int64 fits the 53 bits of a float64.
    sticky = (whole & ~0x7FF) | np.where(whole & 0x7FF, 0x800, 0)
    is_too_long = np.abs(whole >> 52) > 1
    return np.where(is_too_long, sticky, whole).astype(np.float64)


def _to_integer(cast: Cast, values: Array) -> Array:
    low, high = integer_range(cast.target)
    whole = round_to_integer(values, cast.mode)
    wrapped = np.fmod(np.where(np.isfinite(whole), whole, 0), 2.0**64)
    magnitude = np.abs(wrapped).astype(np.uint64).view(np.int64)
    low_bits = np.where(wrapped < 0, -magnitude, magnitude)
    clamped = cast.saturate | np.isinf(whole)
    low_bits = np.where(clamped & (whole >= high), high, low_bits)
    return np.where(clamped & (whole <= low), low, low_bits)


def _to_float(cast: Cast, values: Array) -> Array:
    target = FORMATS[cast.target]
    rounded = round_to_format(values, target, cast.mode)
    overflow = np.copysign(target.largest if cast.saturate else np.inf, rounded)
    rounded = np.where(np.abs(rounded) > target.largest, overflow, rounded)
    if not cast.keep_nan:
        rounded = np.where(np.isnan(rounded), 0.0, rounded)
    if cast.target in _FP4_LADDERS:
        code = np.searchsorted(_FP4_LADDERS[cast.target], np.abs(rounded))
        return np.asarray(code + 8 * np.signbit(rounded), np.uint8)
    return rounded.astype(cast.target.storage)
