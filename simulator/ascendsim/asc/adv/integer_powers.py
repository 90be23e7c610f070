"""power for integers: a square for each bit of the exponent, and a multiply where it is set."""

from ascendsim import KernelError, asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import Call
from ascendsim.asc.adv.registers import Operand, constant, load_as, load_operand, registers, where

# No multiply takes 8-bit lanes.
_WIDER = {asc.int8: asc.int16, asc.uint8: asc.uint16}


@asc.vf
def power_largest_exponent(
    largest: asc.LocalTensor, exponents: asc.LocalTensor, count: int
) -> None:
    dtype = largest.dtype
    every = reg.create_mask(dtype)
    so_far = constant(0, dtype)
    for at, mask in registers(count, dtype):
        y = load_as(dtype, exponents[at:], mask)
        reg.max(y, y, so_far, mask)
        reg.max(so_far, so_far, y, every)
    reg.reduce_max(so_far, so_far, every)
    reg.store_align(largest, so_far, reg.create_mask(dtype, reg.MaskPattern.VL1))


@asc.vf
def power_of_integers(
    dst: asc.LocalTensor, base: Operand, exponent: Operand, count: int, bits: int
) -> None:
    dtype = _WIDER.get(dst.dtype, dst.dtype)
    zero = constant(0, dtype)
    one = constant(1, dtype)
    bit = reg.RegTensor(dtype)
    product = reg.RegTensor(dtype)
    for at, mask in registers(count, dtype):
        x = load_operand(base, at, dtype, mask)
        y = load_operand(exponent, at, dtype, mask)
        z = constant(1, dtype)
        if dtype.is_signed():
            # A negative power is a fraction, and so 0, unless x is 1 or -1.
            vanishes = where(y, asc.CMPMODE.LT, 0, mask)
            vanishes = where(x, asc.CMPMODE.NE, 1, vanishes)
            vanishes = where(x, asc.CMPMODE.NE, -1, vanishes)
            reg.select(z, zero, z, vanishes)
        for _ in asc.range(bits):
            reg.bitwise_and(bit, y, one, mask)
            is_set = where(bit, asc.CMPMODE.EQ, 1, mask)
            reg.mul(product, z, x, mask)
            reg.select(z, product, z, is_set)
            reg.mul(x, x, x, mask)
            reg.shift_rights(y, y, 1, mask)
        if dtype is dst.dtype:
            reg.store_align(dst[at:], z, mask)
        else:
            reg.store_align(dst[at:], z.reinterpret_cast(dst.dtype), mask, reg.StoreDist.PACK_B16)


def _wait_for_vector_unit() -> None:
    try:
        event_id = asc.get_tpipe_ptr().fetch_event_id(asc.HardEvent.V_S)
    except KernelError:  # The kernel has no TPipe, and so no list of the ids that are in use.
        event_id = 0
    asc.set_flag(asc.HardEvent.V_S, event_id)
    asc.wait_flag(asc.HardEvent.V_S, event_id)


def _largest_exponent(
    call: Call, exponent: Operand, count: int, temp_buffer: asc.LocalTensor | None
) -> int:
    if not isinstance(exponent, asc.LocalTensor):
        return int(exponent)
    largest = call.scratch(temp_buffer, _WIDER.get(exponent.dtype, exponent.dtype), 1)
    power_largest_exponent(largest, exponent, count)
    _wait_for_vector_unit()
    return int(largest.get_value(0))


def raise_integers(
    call: Call,
    dst: asc.LocalTensor,
    base: Operand,
    exponent: Operand,
    count: int,
    temp_buffer: asc.LocalTensor | None,
) -> None:
    # The lowest bit always counts: it decides the sign of -1 to a negative power.
    largest = max(1, _largest_exponent(call, exponent, count, temp_buffer))
    power_of_integers(dst, base, exponent, count, largest.bit_length())
