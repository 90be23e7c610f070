"""tanh and erf, each by two algorithms."""

from enum import Enum

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.lanewise import Lanewise
from ascendsim.asc.adv.operands import Call
from ascendsim.asc.adv.registers import constant, float_with_bits, horner, where

_ERF_NUMERATOR = (
    0.053443748819,
    7.5517016694,
    101.62808918,
    1393.8061484,
    5063.7915060,
    29639.384698,
)
_ERF_DENOMINATOR = (1.0, 31.212858877, 398.56963806, 3023.1248150, 13243.365831, 26267.224157)
_ERF_SEAM = 1.0029599666595459  # The float32 with the bits 3F8060FE.
# The bits of each coefficient: from the seam on, and below it.
_ERF_COEFFICIENTS = (
    (0x38EB4C3A, 0x38B1E96A),
    (0xBAAE005B, 0xBA574D20),
    (0x3C09919F, 0x3BAAD5EA),
    (0xBD24D99A, 0xBCDC1BE7),
    (0x3E235519, 0x3DE718AF),
    (0x3F69B4F9, 0xBEC093AC),
    (0x3F210A14, 0x3E0375D3),
)
_SIGN_BIT = 0x80000000


class TanhAlgo(Enum):
    """SUBSECTION_COMPENSATION uses a polynomial near 0, where the default loses digits."""

    INTRINSIC = 0
    SUBSECTION_COMPENSATION = 1


class ErfAlgo(Enum):
    """The default is a quotient of polynomials. The other is slower, and more exact."""

    PADE_APPROXIMATION = 0
    SUBSECTION_POLYNOMIAL_APPROXIMATION = 1


def _tanh_by_exp(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """(exp(2x) - 1) / (exp(2x) + 1)."""
    grown = reg.RegTensor(asc.float32)
    y = reg.RegTensor(asc.float32)
    reg.muls(grown, x, 2.0, mask)
    reg.exp(grown, grown, mask)
    reg.adds(y, grown, -1.0, mask)
    reg.adds(grown, grown, 1.0, mask)
    reg.div(y, y, grown, mask)
    return y


def _tanh(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.mins(x, x, 8.8, mask)
    reg.maxs(x, x, -8.8, mask)
    return _tanh_by_exp(x, mask)


def _compensated_tanh(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    square = reg.RegTensor(asc.float32)
    reg.mul(square, x, x, mask)
    near = horner(square, (0.0157296831, -0.0523029624), mask)
    for coefficient in (0.133152977, -0.333327681):
        reg.mul_dst_add(near, square, constant(coefficient), mask)
    reg.mul(near, near, square, mask)
    reg.mul_dst_add(near, x, x, mask)

    magnitude = reg.RegTensor(asc.float32)
    reg.abs(magnitude, x, mask)
    reg.mins(x, x, 20.0, mask)
    y = _tanh_by_exp(x, mask)
    is_near = where(magnitude, asc.CMPMODE.LT, 0.55, mask)
    reg.select(y, near, y, is_near)
    return y


def _erf(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.mins(x, x, 3.92, mask)
    reg.maxs(x, x, -3.92, mask)

    square = reg.RegTensor(asc.float32)
    reg.mul(square, x, x, mask)
    y = horner(square, _ERF_NUMERATOR, mask)
    reg.mul(y, y, x, mask)

    reg.mul(square, x, x, mask)  # The vendor's code works this out twice.
    denominator = horner(square, _ERF_DENOMINATOR, mask)
    reg.div(y, y, denominator, mask)
    return y


def _coefficient(bits: tuple[int, int], is_large: reg.MaskReg) -> reg.RegTensor:
    chosen = float_with_bits(bits[0])
    for_small = float_with_bits(bits[1])
    reg.select(chosen, chosen, for_small, is_large)
    return chosen


def _piecewise_erf(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """Below the seam the polynomial is erf itself. From there on it is log2(1 - erf)."""
    magnitude = reg.RegTensor(asc.float32)
    reg.abs(magnitude, x, mask)
    is_large = where(magnitude, asc.CMPMODE.GE, _ERF_SEAM, mask)

    variable = reg.RegTensor(asc.float32)
    reg.mul(variable, x, x, mask)
    reg.select(variable, magnitude, variable, is_large)
    polynomial = _coefficient(_ERF_COEFFICIENTS[0], is_large)
    for bits in _ERF_COEFFICIENTS[1:]:
        reg.mul_dst_add(polynomial, variable, _coefficient(bits, is_large), mask)

    factor = reg.RegTensor(asc.float32)
    reg.neg(factor, magnitude, mask)
    reg.select(factor, factor, x, is_large)
    reg.mul_dst_add(polynomial, factor, factor, mask)

    y = constant(2.0)
    reg.ln(y, y, mask)
    reg.mul(y, polynomial, y, mask)
    reg.exp(y, y, mask)
    reg.sub(y, constant(1.0), y, mask)

    sign = constant(_SIGN_BIT, asc.uint32)
    reg.bitwise_and(sign, sign, x.reinterpret_cast(asc.uint32), mask)
    y_bits = y.reinterpret_cast(asc.uint32)
    reg.bitwise_or(y_bits, y_bits, sign, mask)

    is_small = where(magnitude, asc.CMPMODE.LT, _ERF_SEAM, mask)
    reg.select(y, polynomial, y, is_small)
    return y


_TANH = {
    TanhAlgo.INTRINSIC: Lanewise("tanh", _tanh, widens=True),
    TanhAlgo.SUBSECTION_COMPENSATION: Lanewise("tanh", _compensated_tanh, widens=True),
}
_ERF = {
    ErfAlgo.PADE_APPROXIMATION: Lanewise("erf", _erf, widens=True),
    ErfAlgo.SUBSECTION_POLYNOMIAL_APPROXIMATION: Lanewise("erf", _piecewise_erf, widens=True),
}


def tanh(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    algo: TanhAlgo = TanhAlgo.INTRINSIC,
) -> None:
    """The hyperbolic tangent. Halves are widened."""
    Call("tanh").of_type("algo", algo, TanhAlgo)
    _TANH[algo](dst, {"src": src}, count, temp_buffer)


def erf(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    algo: ErfAlgo = ErfAlgo.PADE_APPROXIMATION,
) -> None:
    """The error function. Halves are widened."""
    Call("erf").of_type("algo", algo, ErfAlgo)
    _ERF[algo](dst, {"src": src}, count, temp_buffer)
