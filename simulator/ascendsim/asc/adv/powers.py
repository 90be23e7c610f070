"""power, and its steps for floats: by exp and ln, plainly or with twice the digits."""

import math
from enum import Enum

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.integer_powers import raise_integers
from ascendsim.asc.adv.lanewise import checked_count
from ascendsim.asc.adv.operands import (
    FLOATS,
    FLOATS_AND_BFLOAT16,
    INTEGERS_TO_32_BITS,
    Call,
    integer_range,
    rounded,
)
from ascendsim.asc.adv.registers import (
    Operand,
    constant,
    converted,
    load,
    load_operand,
    registers,
    where,
)

_SIGN_BIT = 0x80000000
_BITS_OF_INFINITY = 0x7F800000
_BITS_OF_ROOT_OF_HALF = 0x3F3504F3
_SIGN_AND_EXPONENT = 0xFF800000
_LN_2_HIGH = 0.693147182
_LN_2_LOW = -1.90465421e-9
_WORK_ARRAYS = 3
_LEAST_ROUND = 16  # Elements. With a multiple of this, every round starts on a block.


class PowerAlgo(Enum):
    """DOUBLE_FLOAT_TECH carries ln(x) in two floats, so that a large result keeps its digits."""

    INTRINSIC = 0
    DOUBLE_FLOAT_TECH = 1


def _store_float(target: asc.LocalTensor, value: reg.RegTensor, mask: reg.MaskReg) -> None:
    """Narrow results are packed in the register, and not by the store."""
    if target.dtype is asc.float32:
        reg.store_align(target, value, mask)
        return
    narrow = converted(value, target.dtype, mask)
    packed = reg.RegTensor(asc.uint16)
    packed_mask = reg.MaskReg()
    reg.pack(packed, narrow.reinterpret_cast(asc.uint32))
    reg.pack(packed_mask, mask)
    reg.store_align(target, packed.reinterpret_cast(target.dtype), packed_mask)


def _is_odd(y: reg.RegTensor, mask: reg.MaskReg) -> reg.MaskReg:
    rest = reg.RegTensor(asc.float32)
    reg.muls(rest, y, 0.5, mask)
    reg.truncate(rest, rest, mask, asc.RoundMode.CAST_FLOOR)
    reg.mul_dst_add(rest, constant(-2.0), y, mask)
    # For a tiny negative y, the rest is nearly 2. It is exactly 1 only for an odd number.
    return where(rest, asc.CMPMODE.EQ, 1.0, mask)


def _mend_special_cases(
    z: reg.RegTensor, x: reg.RegTensor, y: reg.RegTensor, mask: reg.MaskReg
) -> None:
    """Turns z, which is abs(x) ** y, into C's pow(x, y). A later rule overrides an earlier one."""
    eq = asc.CMPMODE.EQ
    z_bits = z.reinterpret_cast(asc.uint32)
    magnitude = reg.RegTensor(asc.float32)
    reg.abs(magnitude, x, mask)

    # 0 and infinity give themselves, or each other if y is negative.
    is_extreme = where(magnitude, eq, 0.0, mask)
    reg.bitwise_or(is_extreme, is_extreme, where(magnitude, eq, math.inf, mask), mask)
    other = constant(_BITS_OF_INFINITY, asc.uint32)
    reg.bitwise_xor(other, other, magnitude.reinterpret_cast(asc.uint32), mask)
    swaps = where(y, asc.CMPMODE.LT, 0.0, is_extreme)
    reg.select(z, magnitude, z, is_extreme)
    reg.select(z_bits, other, z_bits, swaps)

    # An odd power keeps the sign of x.
    sign = constant(_SIGN_BIT, asc.uint32)
    reg.bitwise_and(sign, sign, x.reinterpret_cast(asc.uint32), _is_odd(y, mask))
    reg.bitwise_or(z_bits, z_bits, sign, mask)

    # A finite negative x has only whole powers, and a NaN stays one.
    is_finite = reg.MaskReg()
    reg.bitwise_not(is_finite, is_extreme, mask)
    is_negative = where(x, asc.CMPMODE.LT, 0.0, is_finite)
    whole = reg.RegTensor(asc.float32)
    reg.truncate(whole, y, mask, asc.RoundMode.CAST_TRUNC)
    is_nan = reg.MaskReg()
    reg.compare(is_nan, whole, y, is_negative, asc.CMPMODE.NE)
    for operand in (x, y):
        was_nan = reg.MaskReg()
        reg.compare(was_nan, operand, operand, mask, asc.CMPMODE.NE)
        reg.bitwise_or(is_nan, is_nan, was_nan, mask)
    reg.select(z, constant(math.nan), z, is_nan)

    # y = 0, x = 1, and -1 to an infinite power all give 1.
    reg.abs(whole, y, mask)
    is_one = where(magnitude, eq, 1.0, where(whole, eq, math.inf, mask))
    reg.bitwise_or(is_one, is_one, where(y, eq, 0.0, mask), mask)
    reg.bitwise_or(is_one, is_one, where(x, eq, 1.0, mask), mask)
    reg.select(z, constant(1.0), z, is_one)


@asc.vf
def power_of_floats(dst: asc.LocalTensor, base: Operand, exponent: Operand, count: int) -> None:
    z = reg.RegTensor(asc.float32)
    for at, mask in registers(count):
        x = load_operand(base, at, asc.float32, mask)
        y = load_operand(exponent, at, asc.float32, mask)
        reg.abs(z, x, mask)
        reg.ln(z, z, mask)
        reg.mul(z, y, z, mask)
        reg.exp(z, z, mask)
        _mend_special_cases(z, x, y, mask)
        _store_float(dst[at:], z, mask)


@asc.vf
def power_split_base(
    twos: asc.LocalTensor,
    inverses: asc.LocalTensor,
    mantissas: asc.LocalTensor,
    base: Operand,
    count: int,
) -> None:
    """Writes abs(x) as m * 2**i, with m near 1. Stores i, 1 / (m + 1) and m - 1."""
    zero = constant(0.0)
    one = constant(1.0)
    lift = constant(-23.0)
    exponent_field = constant(_SIGN_AND_EXPONENT, asc.int32)
    i = reg.RegTensor(asc.float32)
    lifted = reg.RegTensor(asc.float32)
    inverse = reg.RegTensor(asc.float32)
    shift = reg.RegTensor(asc.int32)
    for at, mask in registers(count):
        m = load_operand(base, at, asc.float32, mask)
        reg.abs(m, m, mask)
        is_subnormal = where(m, asc.CMPMODE.LT, 2.0**-126, mask)
        reg.muls(lifted, m, 2.0**23, mask)
        reg.select(m, lifted, m, is_subnormal)
        reg.select(i, lift, zero, is_subnormal)

        m_bits = m.reinterpret_cast(asc.int32)
        reg.adds(shift, m_bits, -_BITS_OF_ROOT_OF_HALF, mask)
        reg.bitwise_and(shift, shift, exponent_field, mask)
        reg.sub(m_bits, m_bits, shift, mask)
        reg.axpy(i, converted(shift, asc.float32, mask), 2.0**-23, mask)

        reg.adds(inverse, m, 1.0, mask)
        reg.div(inverse, one, inverse, mask)
        reg.adds(m, m, -1.0, mask)
        reg.store_align(twos[at:], i, mask)
        reg.store_align(inverses[at:], inverse, mask)
        reg.store_align(mantissas[at:], m, mask)


@asc.vf
def power_logarithm(
    twos: asc.LocalTensor, inverses: asc.LocalTensor, mantissas: asc.LocalTensor, count: int
) -> None:
    """ln(abs(x)) = i * ln(2) + 2 * atanh((m - 1) / (m + 1)), as a high and a low part.

    The two take the places of the first two arrays.
    """
    high = reg.RegTensor(asc.float32)
    low = reg.RegTensor(asc.float32)
    square = reg.RegTensor(asc.float32)
    coarse = reg.RegTensor(asc.float32)
    term = reg.RegTensor(asc.float32)
    for at, mask in registers(count):
        i = load(twos[at:])
        inverse = load(inverses[at:])
        m = load(mantissas[at:])

        # The quotient, and what its rounding lost.
        reg.mul(high, m, inverse, mask)
        reg.muls(low, high, -2.0, mask)
        reg.add(low, low, m, mask)
        reg.neg(m, m, mask)
        reg.mul_add_dst(low, m, high, mask)
        reg.mul(low, inverse, low, mask)

        # atanh(q) / q - 1.
        reg.mul(square, high, high, mask)
        series = constant(0.129394531)
        for coefficient in (0.141957462, 0.200015724, 0.333333254):
            reg.mul_dst_add(series, square, constant(coefficient), mask)
        reg.mul(series, series, square, mask)
        reg.add(high, high, high, mask)
        reg.add(low, low, low, mask)

        # A coarse sum, and then all that it lacks.
        reg.muls(coarse, i, _LN_2_HIGH, mask)
        reg.add(coarse, coarse, high, mask)
        reg.move(term, coarse)
        reg.axpy(term, i, -_LN_2_HIGH, mask)
        reg.sub(term, high, term, mask)
        reg.mul_dst_add(high, series, term, mask)
        reg.muls(term, low, 3.0, mask)
        reg.mul_add_dst(low, term, series, mask)
        reg.axpy(low, i, _LN_2_LOW, mask)
        reg.add(low, low, high, mask)

        reg.add(high, coarse, low, mask)
        reg.sub(coarse, coarse, high, mask)
        reg.add(low, coarse, low, mask)
        reg.store_align(twos[at:], high, mask)
        reg.store_align(inverses[at:], low, mask)


@asc.vf
def power_exponential(
    highs: asc.LocalTensor, lows: asc.LocalTensor, exponent: Operand, count: int
) -> None:
    """exp((high + low) * y), in the place of high."""
    zero = constant(0.0)
    infinity = constant(math.inf)
    product = reg.RegTensor(asc.float32)
    lost = reg.RegTensor(asc.float32)
    z = reg.RegTensor(asc.float32)
    for at, mask in registers(count):
        high = load(highs[at:])
        low = load(lows[at:])
        y = load_operand(exponent, at, asc.float32, mask)
        reg.mul(product, high, y, mask)
        reg.neg(lost, product, mask)
        reg.mul_add_dst(lost, high, y, mask)
        reg.mul_add_dst(lost, low, y, mask)
        reg.exp(z, product, mask)
        reg.mul_add_dst(z, lost, z, mask)
        reg.select(z, infinity, z, where(product, asc.CMPMODE.GE, 88.7228390, mask))
        reg.select(z, zero, z, where(product, asc.CMPMODE.LT, -104.0, mask))
        reg.store_align(highs[at:], z, mask)


@asc.vf
def power_special_cases(
    dst: asc.LocalTensor, results: asc.LocalTensor, base: Operand, exponent: Operand, count: int
) -> None:
    for at, mask in registers(count):
        z = load(results[at:])
        x = load_operand(base, at, asc.float32, mask)
        y = load_operand(exponent, at, asc.float32, mask)
        _mend_special_cases(z, x, y, mask)
        _store_float(dst[at:], z, mask)


def _from(operand: Operand, start: int) -> Operand:
    return operand[start:] if isinstance(operand, asc.LocalTensor) else operand


def _power_with_double_floats(
    call: Call,
    dst: asc.LocalTensor,
    base: Operand,
    exponent: Operand,
    count: int,
    temp_buffer: asc.LocalTensor | None,
) -> None:
    room = call.scratch(temp_buffer, asc.float32, _WORK_ARRAYS * _LEAST_ROUND)
    fitting = room.elements_within_reach() // _WORK_ARRAYS // _LEAST_ROUND * _LEAST_ROUND
    per_round = min(max(fitting, _LEAST_ROUND), asc.align_up(count, _LEAST_ROUND))
    first = call.scratch(temp_buffer, asc.float32, _WORK_ARRAYS * per_round)
    second = first[per_round:]
    third = first[2 * per_round :]
    for start in range(0, count, per_round):
        size = min(per_round, count - start)
        x = _from(base, start)
        y = _from(exponent, start)
        power_split_base(first, second, third, x, size)
        power_logarithm(first, second, third, size)
        power_exponential(first, second, y, size)
        power_special_cases(dst[start:], first, x, y, size)


def _checked(call: Call, name: str, operand: Operand, dtype: asc.DataType) -> Operand:
    """A scalar takes the type of the tensors."""
    if isinstance(operand, asc.LocalTensor):
        return operand
    if dtype.is_float():
        return rounded(call.real(name, operand), dtype)
    values = integer_range(dtype)
    number = call.whole(name, operand, least=values.start)
    if number not in values:
        raise call.refusal(f"{name} is {number}, which does not fit {dtype}")
    return number


def power(
    dst: asc.LocalTensor,
    src0: Operand,
    src1: Operand,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    algo: PowerAlgo = PowerAlgo.INTRINSIC,
) -> None:
    """src0 ** src1, where one of the two may be a scalar. Halves are widened.

    The special cases are those of C, by instructions whose order is assumed. DOUBLE_FLOAT_TECH also
    takes bfloat16, and needs 12 bytes of scratch for each element; with less, it works in several
    rounds. Integers of up to 32 bits wrap. Their time depends on the largest exponent, so a tensor
    of them needs values.
    """
    call = Call("power")
    is_double = call.of_type("algo", algo, PowerAlgo) is PowerAlgo.DOUBLE_FLOAT_TECH
    operands = {"src0": src0, "src1": src1}
    tensors = {name: x for name, x in operands.items() if isinstance(x, asc.LocalTensor)}
    if not tensors:
        raise call.refusal("neither src0 nor src1 is a LocalTensor")
    types = FLOATS_AND_BFLOAT16 if is_double else (*FLOATS, *INTEGERS_TO_32_BITS)
    count = checked_count(call, types, dst, tensors, count, temp_buffer)
    base = _checked(call, "src0", src0, dst.dtype)
    exponent = _checked(call, "src1", src1, dst.dtype)
    if count == 0 or not asc.ascend_is_aiv():
        return

    if is_double:
        _power_with_double_floats(call, dst, base, exponent, count, temp_buffer)
    elif dst.dtype.is_float():
        power_of_floats(dst, base, exponent, count)
    else:
        raise_integers(call, dst, base, exponent, count, temp_buffer)
