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
    down, up = math.floor(x), math.ceil(x)
    if mode == "ROUND":
        return math.floor(abs(x) + Fraction(1, 2)) * (1 if x >= 0 else -1)
    odd = down if down % 2 or down == up else up
    return {"RINT": round(x), "FLOOR": down, "CEIL": up, "TRUNC": int(x), "ODD": odd}[mode]


def exponent_of(x):
    exponent = abs(x).numerator.bit_length() - abs(x).denominator.bit_length()
    return exponent if Fraction(2) ** exponent <= abs(x) else exponent - 1


def to_float(x, name, mode="RINT", saturate=False):
    """A finite, non-zero Fraction, as a Python float that the format can hold."""
    if name == "hifloat8":
        e, largest = exponent_of(x), 32768
        width = 3 if abs(e) <= 3 else 2 if abs(e) <= 7 else 1 if e >= -15 else 0
        step = Fraction(2) ** max(e - width, -22)
    else:
        bits, least, largest = FORMATS[name]
        step = Fraction(2) ** (max(exponent_of(x), least) - bits)
    rounded = abs(to_integer(x / step, mode) * step)
    size = float(rounded if rounded <= largest else largest if saturate else math.inf)
    return size if x > 0 or (name == "hifloat8" and not size) else -size
