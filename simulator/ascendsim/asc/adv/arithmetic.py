"""Logarithms, signs, whole numbers, and the fused multiply-add."""

import math
from functools import partial

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.lanewise import Lanewise, checked_count
from ascendsim.asc.adv.operands import FLOATS, Call, rounded
from ascendsim.asc.adv.registers import constant, load, load_as, registers, where


def _log(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.ln(x, x, mask)
    return x


def _log_to_base(base: int, x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.ln(x, x, mask)
    reg.muls(x, x, 1 / math.log(base), mask)
    return x


def _whole(mode: asc.RoundMode, x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.truncate(x, x, mask, mode)
    return x


def _frac(x: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    whole = reg.RegTensor(x.dtype)
    reg.truncate(whole, x, mask, asc.RoundMode.CAST_TRUNC)
    reg.sub(x, x, whole, mask)
    return x


def _fma(a: reg.RegTensor, b: reg.RegTensor, c: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.mul_dst_add(a, b, c, mask)
    return a


def _xor(a: reg.RegTensor, b: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    reg.bitwise_xor(a, a, b, mask)
    return a


@asc.vf
def axpy_of_each(dst: asc.LocalTensor, src: asc.LocalTensor, scalar: float, count: int) -> None:
    for at, mask in registers(count, dst.dtype):
        x = load_as(dst.dtype, src[at:], mask)
        reg.muls(x, x, scalar, mask)
        reg.add(x, x, load(dst[at:]), mask)
        reg.store_align(dst[at:], x, mask)


@asc.vf
def sign_of_each(dst: asc.LocalTensor, src: asc.LocalTensor, count: int) -> None:
    zero = constant(0, src.dtype)
    one = constant(1, src.dtype)
    minus_one = constant(-1, src.dtype)
    y = reg.RegTensor(src.dtype)
    for at, mask in registers(count, src.dtype):
        x = load(src[at:])
        is_negative = where(x, asc.CMPMODE.LT, 0, mask)
        is_positive = where(x, asc.CMPMODE.GT, 0, mask)
        reg.select(y, minus_one, zero, is_negative)
        reg.select(y, one, y, is_positive)
        reg.store_align(dst[at:], y, mask)


_LOG = Lanewise("log", _log, widens=False)
_LOG2 = Lanewise("log2", partial(_log_to_base, 2), widens=True)
_LOG10 = Lanewise("log10", partial(_log_to_base, 10), widens=True)
_FLOOR = Lanewise("floor", partial(_whole, asc.RoundMode.CAST_FLOOR), widens=False)
_CEIL = Lanewise("ceil", partial(_whole, asc.RoundMode.CAST_CEIL), widens=False)
_TRUNC = Lanewise("trunc", partial(_whole, asc.RoundMode.CAST_TRUNC), widens=False)
_FRAC = Lanewise("frac", _frac, widens=False)
_FMA = Lanewise("fma", _fma, widens=False)
_XOR = Lanewise("xor", _xor, widens=False, types=(asc.int16, asc.uint16))


def log(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The natural logarithm."""
    _LOG(dst, {"src": src}, count, temp_buffer)


def log2(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The logarithm to base 2. Halves are widened."""
    _LOG2(dst, {"src": src}, count, temp_buffer)


def log10(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The logarithm to base 10. Halves are widened."""
    _LOG10(dst, {"src": src}, count, temp_buffer)


def sign(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """1, -1, or 0 for a zero and for NaN. Also for int64."""
    types = (*FLOATS, asc.int64)
    count = checked_count(Call("sign"), types, dst, {"src": src}, count, temp_buffer)
    sign_of_each(dst, src, count)


def floor(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Rounds down to a whole number."""
    _FLOOR(dst, {"src": src}, count, temp_buffer)


def ceil(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Rounds up to a whole number. The steps are assumed to be like those of floor."""
    _CEIL(dst, {"src": src}, count, temp_buffer)


def trunc(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Rounds towards 0. The steps are assumed to be like those of floor."""
    _TRUNC(dst, {"src": src}, count, temp_buffer)


def frac(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """x - trunc(x). The steps are assumed."""
    _FRAC(dst, {"src": src}, count, temp_buffer)


def fma(
    dst: asc.LocalTensor,
    src0: asc.LocalTensor,
    src1: asc.LocalTensor,
    src2: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """src0 * src1 + src2, rounded once."""
    _FMA(dst, {"src0": src0, "src1": src1, "src2": src2}, count, temp_buffer)


def axpy(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    scalar: float,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst + src * scalar, as a multiply and an add. dst may be float32 for halves.

    The steps are assumed: both are done in the type of dst.
    """
    call = Call("axpy")
    dtype = call.dtype("src", src, FLOATS)
    count = call.count(count, src)
    call.tensor("src", src, (dtype,), count)
    call.tensor("dst", dst, (dtype, asc.float32), count)
    call.apart("dst", "src", may_be_same=True)
    axpy_of_each(dst, src, rounded(call.real("scalar", scalar), dtype), count)


def xor(
    dst: asc.LocalTensor,
    src0: asc.LocalTensor,
    src1: asc.LocalTensor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """src0 ^ src1, for int16 and uint16. It is assumed to be one instruction a register."""
    _XOR(dst, {"src0": src0, "src1": src1}, count, temp_buffer)
