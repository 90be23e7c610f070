"""The round modes, and rounding to an integer or to a binary floating-point format."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.spelling import Listing


class RoundMode(IntEnum, metaclass=Listing):
    """How a cast rounds. Where CAST_NONE is legal and the result is inexact, it is CAST_RINT."""

    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6
    CAST_HYBRID = 7


class FloatFormat(NamedTuple):
    mantissa_bits: int
    min_exponent: int
    largest: float


_DIRECT = {
    RoundMode.CAST_NONE: np.rint,
    RoundMode.CAST_RINT: np.rint,
    RoundMode.CAST_FLOOR: np.floor,
    RoundMode.CAST_CEIL: np.ceil,
    RoundMode.CAST_TRUNC: np.trunc,
}


def round_to_integer(x: Array, mode: RoundMode) -> Array:
    """Whole numbers in the float type of x; infinities, NaN and the sign of zero are kept."""
    if mode in _DIRECT:
        rounded: Array = _DIRECT[mode](x)
        return rounded
    whole = np.trunc(x)
    dropped = np.abs(x - whole)
    # CAST_ROUND takes ties away from zero. CAST_ODD takes any inexact value to the odd neighbour.
    away = dropped >= 0.5 if mode is RoundMode.CAST_ROUND else (dropped > 0) & (whole % 2 == 0)
    return np.asarray(whole + np.copysign(away.astype(x.dtype), x))


def round_to_format(x: Array, target: FloatFormat, mode: RoundMode) -> Array:
    """Float64 values rounded to the precision of `target`. Overflow is left to the caller."""
    exponent = np.maximum(np.frexp(x)[1] - 1, target.min_exponent) - target.mantissa_bits
    rounded: Array = np.ldexp(round_to_integer(np.ldexp(x, -exponent), mode), exponent)
    return rounded
