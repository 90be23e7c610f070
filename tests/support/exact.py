"""Rounding in exact rational arithmetic, written apart from the code under test."""

import math
from fractions import Fraction

# Mantissa bits, least normal exponent, largest value.
FORMATS = {
    "float32": (23, -126, (2 - Fraction(2) ** -23) * 2**127),
    "float16": (10, -14, 65504),
    "bfloat16": (7, -126, (2 - Fraction(2) ** -7) * 2**127),
    "float8_e4m3fn": (3, -6, 448),
    "float8_e5m2": (2, -14, 57344),
    "float4_e2m1": (1, 0, 6),
    "float4_e1m2": (2, 0, Fraction(7, 4)),
}


def to_integer(x, mode):
    down = math.floor(x)
    up = math.ceil(x)
    if mode == "ROUND":
        return math.floor(abs(x) + Fraction(1, 2)) * (1 if x >= 0 else -1)
    odd = down if down % 2 or down == up else up
    return {"RINT": round(x), "FLOOR": down, "CEIL": up, "TRUNC": int(x), "ODD": odd}[mode]


def exponent_of(x):
    exponent = abs(x).numerator.bit_length() - abs(x).denominator.bit_length()
    return exponent if Fraction(2) ** exponent <= abs(x) else exponent - 1


def _hifloat8_mantissa_bits(exponent):
    if abs(exponent) <= 3:
        return 3
    if abs(exponent) <= 7:
        return 2
    return 1 if exponent >= -15 else 0


def to_float(x, name, mode="RINT", saturate=False):
    """A finite, non-zero Fraction, as a Python float that the format can hold."""
    exponent = exponent_of(x)
    if name == "hifloat8":
        largest = 32768
        step = Fraction(2) ** max(exponent - _hifloat8_mantissa_bits(exponent), -22)
    else:
        bits, least, largest = FORMATS[name]
        step = Fraction(2) ** (max(exponent, least) - bits)
    size = abs(to_integer(x / step, mode) * step)
    if size > largest:
        size = largest if saturate else math.inf
    if x > 0 or (name == "hifloat8" and size == 0):  # hifloat8 has no negative zero.
        return float(size)
    return -float(size)
