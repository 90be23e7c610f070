"""sin and cos, and their inverses."""

import math

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.lanewise import Lanewise
from ascendsim.asc.adv.registers import converted, horner

_ONE_OVER_PI = 0.3183098733425140380859375
# These add up to pi. The first have so few bits that their multiples are exact.
_PARTS_OF_PI = (
    3.140625,
    0.0009670257568359375,
    6.2771141529083251953125e-7,
    1.21644916362129151821e-10,
    -1.0290623200529979163e-13,
)
_HALF_PI_HIGH = 1.57079637050628662109375
_HALF_PI_LOW = -4.371139000189375e-8
# sin(x) / x and asin(x) / x, as polynomials in x * x.
_SINE = (2.604926501e-6, -0.0001980894471, 0.008333049340, -0.1666665792, 1.0)
_ARCSINE = (
    0.01396484375,
    0.017352764423076923,
    0.022372159090909091,
    0.030381944444444444,
    0.044642857142857143,
    0.075,
    1 / 6,
    1.0,
)


def _take_away(
    x: reg.RegTensor, turns: reg.RegTensor, parts: tuple[float, ...], mask: reg.MaskReg
) -> None:
    product = reg.RegTensor(asc.float32)
    for part in parts:
        reg.muls(product, turns, part, mask)
        reg.sub(x, x, product, mask)


def _sine_of_rest(rest: reg.RegTensor, turns: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """sin(rest + turns * pi), for a whole number of turns and a rest within pi / 2."""
    square = reg.RegTensor(asc.float32)
    reg.mul(square, rest, rest, mask)

    sign = reg.RegTensor(asc.float32)  # 1 for even turns, and -1 for odd ones.
    reg.muls(sign, turns, 0.5, mask)
    reg.truncate(sign, sign, mask, asc.RoundMode.CAST_FLOOR)
    reg.muls(sign, sign, 4.0, mask)
    reg.muls(turns, turns, -2.0, mask)
    reg.add(sign, sign, turns, mask)
    reg.adds(sign, sign, 1.0, mask)

    y = horner(square, _SINE, mask)
    reg.mul(y, y, rest, mask)
    reg.mul(y, y, sign, mask)
    return y


def _sin(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    turns = reg.RegTensor(asc.float32)
    reg.muls(turns, x, _ONE_OVER_PI, mask)
    reg.truncate(turns, turns, mask, asc.RoundMode.CAST_RINT)
    _take_away(x, turns, _PARTS_OF_PI[:4], mask)
    return _sine_of_rest(x, turns, mask)


def _cos(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """sin(x + pi / 2)."""
    turns = reg.RegTensor(asc.float32)
    reg.muls(turns, x, _ONE_OVER_PI, mask)
    reg.adds(turns, turns, 0.5, mask)
    reg.truncate(turns, turns, mask, asc.RoundMode.CAST_RINT)

    _take_away(x, turns, _PARTS_OF_PI[:2], mask)
    reg.adds(x, x, _HALF_PI_HIGH, mask)
    _take_away(x, turns, _PARTS_OF_PI[2:], mask)
    reg.adds(x, x, _HALF_PI_LOW, mask)

    y = _sine_of_rest(x, turns, mask)
    reg.mins(y, y, 1.0, mask)
    reg.maxs(y, y, -1.0, mask)
    return y


def _arcsine_near_one(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """pi / 2 - asin(sqrt(1 - x * x))."""
    cosine = reg.RegTensor(asc.float32)
    reg.mul(cosine, x, x, mask)
    reg.muls(cosine, cosine, -1.0, mask)
    reg.adds(cosine, cosine, 1.0, mask)
    reg.sqrt(cosine, cosine, mask)

    square = reg.RegTensor(asc.float32)
    reg.mul(square, cosine, cosine, mask)
    y = horner(square, _ARCSINE, mask)
    reg.mul(y, y, cosine, mask)
    reg.muls(y, y, -1.0, mask)
    reg.adds(y, y, math.pi / 2, mask)
    return y


def _one_if_below(x: reg.RegTensor, limit: float, mask: reg.MaskReg) -> reg.RegTensor:
    """1 or 0, for an x that is at most 1 below the limit."""
    gap = reg.RegTensor(asc.float32)
    reg.mins(gap, x, limit, mask)
    reg.adds(gap, gap, -limit, mask)
    whole = converted(gap, asc.int32, mask, asc.RoundMode.CAST_FLOOR)
    result = converted(whole, asc.float32, mask)
    reg.muls(result, result, -1.0, mask)
    return result


def _sign_by_division(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    sign = reg.RegTensor(asc.float32)
    magnitude = reg.RegTensor(asc.float32)
    reg.muls(sign, x, 2.0**62, mask)
    reg.abs(magnitude, sign, mask)
    reg.adds(magnitude, magnitude, 2.0**-62, mask)
    reg.div(sign, sign, magnitude, mask)
    return sign


def _asin(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    far = _arcsine_near_one(x, mask)

    magnitude = reg.RegTensor(asc.float32)
    square = reg.RegTensor(asc.float32)
    reg.mul(magnitude, x, x, mask)
    reg.sqrt(magnitude, magnitude, mask)
    reg.mul(square, x, x, mask)
    reg.muls(square, square, 1.0, mask)  # It changes nothing, but the vendor's code has it.
    y = horner(square, _ARCSINE, mask)
    reg.mul(y, y, magnitude, mask)

    weight = _one_if_below(magnitude, math.sqrt(0.5), mask)
    reg.mul(y, y, weight, mask)
    reg.muls(weight, weight, -1.0, mask)
    reg.adds(weight, weight, 1.0, mask)
    reg.mul(far, far, weight, mask)
    reg.add(y, y, far, mask)

    sign = _sign_by_division(x, mask)
    reg.mul(y, y, sign, mask)
    return y


def _acos(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    y = _asin(x, mask)
    reg.adds(y, y, -math.pi / 2, mask)
    reg.muls(y, y, -1.0, mask)
    return y


_SIN = Lanewise("sin", _sin, widens=True)
_COS = Lanewise("cos", _cos, widens=True)
_ASIN = Lanewise("asin", _asin, widens=True)
_ACOS = Lanewise("acos", _acos, widens=True)


def sin(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The sine.

    Halves are widened. The error grows with x: the vendor's RADIAN_REDUCTION
    algorithm, which is for large x, is not modelled.
    """
    _SIN(dst, {"src": src}, count, temp_buffer)


def cos(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The cosine.

    Halves are widened. The error grows with x: the vendor's RADIAN_REDUCTION
    algorithm, which is for large x, is not modelled.
    """
    _COS(dst, {"src": src}, count, temp_buffer)


def asin(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The inverse of the sine.

    For halves the steps are assumed: they are widened, where the vendor has a sequence of
    mixed precision.
    """
    _ASIN(dst, {"src": src}, count, temp_buffer)


def acos(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The inverse of the cosine.

    For halves the steps are assumed: they are widened, where the vendor has a sequence of
    mixed precision.
    """
    _ACOS(dst, {"src": src}, count, temp_buffer)
