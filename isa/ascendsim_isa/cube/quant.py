"""How Fixpipe converts a result, and the 64-bit word that holds a scale and an offset.

The steps are those of the vendor's page on Fixpipe's quantisation and of its golden scripts.
"""

from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np

from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.casts import Cast
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.formats.fast_casts import converter
from ascendsim_isa.formats.rounding import RoundMode
from ascendsim_isa.spelling import Listing

_SCALE_BITS = 0xFFFFE000
_OFFSET_SHIFT = 37
_OFFSET_BITS = 9
_SIGNED_SHIFT = 46
_NINE_BIT_RANGE = (-256, 255)


class QuantModes(IntEnum, metaclass=Listing):
    """What Fixpipe converts, and how. Those that begin with V take a word for each column."""

    NoQuant = 0
    F322F16 = 1
    F322BF16 = 2
    DEQF16 = 3
    VDEQF16 = 4
    QF322B8_PRE = 5
    VQF322B8_PRE = 6
    REQ8 = 7
    VREQ8 = 8
    QS322BF16_PRE = 9
    VQS322BF16_PRE = 10
    QF322F16_PRE = 11
    VQF322F16_PRE = 12
    QF322BF16_PRE = 13
    VQF322BF16_PRE = 14
    QF322F32_PRE = 15
    VQF322F32_PRE = 16
    QF322FP8_PRE = 17
    VQF322FP8_PRE = 18
    QF322HIF8_PRE = 19
    VQF322HIF8_PRE = 20
    QF322HIF8_PRE_HYBRID = 21
    VQF322HIF8_PRE_HYBRID = 22


class Scaling(Enum):
    NONE = auto()
    PER_TENSOR = auto()
    PER_CHANNEL = auto()


class Conversion(NamedTuple):
    scaling: Scaling
    pairs: tuple[tuple[DataType, DataType], ...]  # From, and to.


def _conversions() -> dict[QuantModes, Conversion]:
    q = QuantModes
    table = {
        q.NoQuant: Conversion(Scaling.NONE, ((t.int32, t.int32), (t.float32, t.float32))),
        q.F322F16: Conversion(Scaling.NONE, ((t.float32, t.float16),)),
        q.F322BF16: Conversion(Scaling.NONE, ((t.float32, t.bfloat16),)),
    }
    scaled = (
        (q.DEQF16, q.VDEQF16, t.int32, (t.float16,)),
        (q.QS322BF16_PRE, q.VQS322BF16_PRE, t.int32, (t.bfloat16,)),
        (q.REQ8, q.VREQ8, t.int32, (t.int8, t.uint8)),
        (q.QF322B8_PRE, q.VQF322B8_PRE, t.float32, (t.int8, t.uint8)),
        (q.QF322F16_PRE, q.VQF322F16_PRE, t.float32, (t.float16,)),
        (q.QF322BF16_PRE, q.VQF322BF16_PRE, t.float32, (t.bfloat16,)),
        (q.QF322F32_PRE, q.VQF322F32_PRE, t.float32, (t.float32,)),
        (q.QF322FP8_PRE, q.VQF322FP8_PRE, t.float32, (t.float8_e4m3fn,)),
        (q.QF322HIF8_PRE, q.VQF322HIF8_PRE, t.float32, (t.hifloat8,)),
    )
    for per_tensor, per_channel, source, targets in scaled:
        pairs = tuple((source, target) for target in targets)
        table[per_tensor] = Conversion(Scaling.PER_TENSOR, pairs)
        table[per_channel] = Conversion(Scaling.PER_CHANNEL, pairs)
    return table


# The hybrid modes are left out: they round partly at random.
CONVERSIONS = _conversions()


def _scales(words: Array) -> Array:
    return np.asarray(words & np.uint64(_SCALE_BITS)).astype(np.uint32).view(np.float32)


def _offsets(words: Array) -> Array:
    field = (words >> np.uint64(_OFFSET_SHIFT)).astype(np.int64) % (1 << _OFFSET_BITS)
    sign = field >> (_OFFSET_BITS - 1)
    return np.asarray(field - (sign << _OFFSET_BITS), np.float32)


def _are_signed(words: Array) -> Array:
    return np.asarray((words >> np.uint64(_SIGNED_SHIFT)) & np.uint64(1), bool)


def convert(sums: Array, words: Array | None, relu: bool, target: DataType, control: int) -> Array:
    """`sums` is int32 or float32, and `words` broadcasts against it."""
    result = sums
    if words is not None:
        result = sums.astype(np.float32, copy=False) * _scales(words)
    if relu:
        result = np.where(sums < 0, result.dtype.type(0), result)
    if target.bits == 32:
        return result
    if target.is_int():
        assert words is not None
        return _to_8_bits(result, words).view(target.storage)
    mode = RoundMode.CAST_ROUND if target is t.hifloat8 else RoundMode.CAST_RINT
    return converter(Cast.under(control, t.float32, target, mode, saturate=True))(result)


def _to_8_bits(scaled: Array, words: Array) -> Array:
    """Rounding and a clamp to 9 bits both come before the offset."""
    whole = np.rint(scaled)
    whole.clip(*_NINE_BIT_RANGE, out=whole)
    whole[np.isnan(whole)] = 0
    whole += _offsets(words)
    least = np.where(_are_signed(words), np.float32(-128), np.float32(0))
    whole.clip(least, least + 255, out=whole)
    return np.asarray(whole.astype(np.int16).astype(np.uint8))


def doubt_about(words: Array, target: DataType) -> str:
    """What is probably wrong with these words, or nothing."""
    sizes = np.abs(_scales(words))
    is_usable = np.isfinite(sizes) & (sizes >= np.finfo(np.float32).smallest_normal)
    if not is_usable.all():
        word = int(words[~is_usable][0])
        return (
            f"the scale in the word {word:#x} is {sizes[~is_usable][0]:g}. Bits 31 to 13 hold the "
            "top of a float32, which must be finite, and neither zero nor subnormal. Make the "
            "word with trans_quant_param; converting a number to uint64 does not pack it."
        )
    if target.is_int() and (_are_signed(words) != target.is_signed()).any():
        given = "uint8, so negative results become 0" if target.is_signed() else "int8"
        return (
            f"the result is {target}, but bit 46 of the word asks for the range of {given}. "
            "trans_quant_param sets that bit, for int8."
        )
    return ""
