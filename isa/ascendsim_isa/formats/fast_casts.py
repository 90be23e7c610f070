"""Quick forms of the casts. Tables are built from `casts.convert`; tests hold the rest to it."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.casts import Cast, convert
from ascendsim_isa.formats.dtypes import Array, integer_range, unsigned
from ascendsim_isa.formats.rounding import RoundMode, round_to_integer

Converter = Callable[[Array], Array]

_DIRECTED = (RoundMode.CAST_TRUNC, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL)
_WORTH_MORE_PASSES = 8192  # Elements.
_highest = np.maximum.reduce
# Arrays, which NumPy takes as operands faster than it does scalars.
_HALF_WORD = np.array(16, np.uint32)
_LOW_HALF = np.array(0xFFFF, np.uint32)
_HALF_SIGN_PLACE = np.array(15, np.uint16)
_EXTRA_MANTISSA_BITS = np.array(13, np.int32)
_MANTISSA_BITS = np.array(23, np.int32)
_SIGN_AND_FIELDS = np.array(~0x70000000, np.int32)
_BIAS_GAP = np.array(2.0**112, np.float32)
# The exponent fields, in float32, of the least and the greatest normal half.
_LEAST_EXPONENT = np.array(127 - 14, np.int32)
_GREATEST_EXPONENT = np.array(127 + 15, np.int32)
_IN_BOTH_EXPONENT_FIELDS = np.array((1 << 23) + (1 << 10), np.int32)
_EXPONENT_SHIFTS = np.array((13 << 23) - ((127 - 14) << 10), np.int32)


@cache
def converter(cast: Cast) -> Converter:
    source, target = cast.source, cast.target
    if (source, target) == (t.bfloat16, t.float32):
        return _widen_bfloat16
    if (source, target) == (t.float16, t.float32):
        return partial(_widen_half, _by_table(cast))
    if source.is_int() and target.is_int() and cast.saturate and source.bits > target.bits:
        return partial(_clamp_integer, cast)
    if source.bits <= 16:
        return _by_table(cast)
    if source is t.float32 and target.is_int() and target.bits <= 32 and cast.saturate:
        return _float_to_integer(cast)
    if source is t.float32 and target.bits == 8 and cast.mode is not RoundMode.CAST_HYBRID:
        return _by_upper_half(cast)
    if cast == Cast(t.float32, t.float16):
        return _narrow_to_half
    native = source in (t.float32, t.int32) and target in (t.float32, t.float16, t.bfloat16)
    if native and cast.mode is RoundMode.CAST_RINT and not cast.saturate:
        return lambda x: x.astype(target.storage)
    return partial(convert, cast)


def merged(first: Cast, second: Cast) -> Cast | None:
    """One cast with the bits of `second` after `first`, where there is one.

    Rounding float32 to half by round-to-odd, or in the direction of the next step, cannot move
    a value across a boundary of an 8-bit integer.
    """
    through_half = (first.source, first.target, second.source) == (t.float32, t.float16, t.float16)
    harmless = first.mode is RoundMode.CAST_ODD or (
        first.mode is second.mode and first.mode in _DIRECTED
    )
    if through_half and harmless and second.saturate and second.target in (t.int8, t.uint8):
        return Cast(t.float32, second.target, second.mode, saturate=True)
    return None


def drops_a_quarter(cast: Cast) -> bool:
    """Whether every value of at most a quarter in magnitude gives the bits that zero does."""
    modes = (RoundMode.CAST_RINT, RoundMode.CAST_ROUND, RoundMode.CAST_TRUNC)
    return cast.target.is_int() and cast.mode in modes


def _widen_bfloat16(x: Array) -> Array:
    bits = x.view(np.uint16).astype(np.uint32)
    bits <<= _HALF_WORD
    return bits.view(np.float32)


def _widen_half(by_table: Converter, x: Array) -> Array:
    """Moves the fields into place and rescales, which is exact for all but inf and NaN."""
    if x.size < _WORTH_MORE_PASSES:
        return by_table(x)
    # Read as signed integers, the highest codes are +inf and NaN; as unsigned ones, -inf and NaN.
    codes = x.view(np.int16)
    if _highest(codes, None) >= 0x7C00 or _highest(x.view(np.uint16), None) >= 0xFC00:
        return by_table(x)
    bits = codes.astype(np.int32)
    bits <<= _EXTRA_MANTISSA_BITS
    bits &= _SIGN_AND_FIELDS
    wide = bits.view(np.float32)
    wide *= _BIAS_GAP
    return wide


def _narrow_to_half(x: Array) -> Array:
    """Adding 2^13 times a value's power of two makes the host round it as a half would be.

    The sum then has the half's significand, leading one and all, in its lowest bits. The addend
    brings the half's exponent field in its own lowest bits, so the sum's are the whole code.
    """
    if x.size < _WORTH_MORE_PASSES:
        return x.astype(np.float16)
    size = np.abs(x)
    if not size.item(size.argmax()) < 65520:
        return x.astype(np.float16)
    addend = size.view(np.int32) >> _MANTISSA_BITS
    addend.clip(_LEAST_EXPONENT, _GREATEST_EXPONENT, out=addend)
    addend *= _IN_BOTH_EXPONENT_FIELDS
    addend += _EXPONENT_SHIFTS
    size += addend.view(np.float32)
    code = size.view(np.int32).astype(np.uint16)
    sign = np.signbit(x).view(np.uint8).astype(np.uint16)
    sign <<= _HALF_SIGN_PLACE
    code |= sign
    half: Array = code.view(np.float16)
    return half


def _clamp_integer(cast: Cast, x: Array) -> Array:
    low, high = integer_range(cast.target)
    scalar = x.dtype.type
    bounded = x.clip(scalar(low if cast.source.is_signed() else 0), scalar(high))
    narrow: Array = bounded.astype(cast.target.storage)
    return narrow & 15 if cast.target is t.int4 else narrow


def _by_table(cast: Cast) -> Converter:
    codes = unsigned(cast.source.sizeof())
    with np.errstate(all="ignore"):
        every = np.arange(1 << cast.source.bits).astype(codes).view(cast.source.storage)
        table = convert(cast, every)
    return lambda x: table.take(x.view(codes), mode="wrap")


def _by_upper_half(cast: Cast) -> Converter:
    """An 8-bit float depends on the top 16 bits, and on whether any lower bit is set."""
    with np.errstate(all="ignore"):
        table = convert(cast, (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32))

    def narrow(x: Array) -> Array:
        bits = x.view(np.uint32)
        index = bits & _LOW_HALF
        index += _LOW_HALF
        index |= bits
        index >>= _HALF_WORD
        narrowed: Array = table.take(index, mode="wrap")
        return narrowed

    return narrow


def _float_to_integer(cast: Cast) -> Converter:
    # float32 cannot hold the largest int32.
    wide = np.float64 if cast.target.bits == 32 else np.float32
    least, most = integer_range(cast.target)
    low = np.array(least, wide)
    high = np.array(most, wide)
    storage, mode = cast.target.storage, cast.mode

    def narrow(x: Array) -> Array:
        whole = round_to_integer(x, mode)
        peak = whole.item(whole.argmax())  # NaN, if there is one.
        if not (peak <= most and whole.item(whole.argmin()) >= least):
            whole = whole.clip(low, high, out=whole if low.dtype == whole.dtype else None)
            if peak != peak:
                whole[np.isnan(whole)] = 0
        narrowed: Array = whole.astype(storage)
        return narrowed

    return narrow
