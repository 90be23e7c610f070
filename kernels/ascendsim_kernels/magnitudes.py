"""Register code that keeps very large and very small rows within the range of float32.

The square of 1e20 overflows. The vector unit's divide and square root take subnormal numbers, those
below 1.2e-38, for zero. A kernel avoids both by multiplying a row by a power of two first. That
changes only the exponents, so nothing is rounded, and ordinary rows give the same bits as without.
"""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import chunks, constant, load_float

SMALLEST_NORMAL = 2.0**-126
_EXPONENT_BITS = 0x7F800000


def largest_magnitude(row: asc.LocalTensor, length: int, every: reg.MaskReg) -> reg.RegTensor:
    """max(abs(row)), in every lane."""
    largest = constant(0.0)
    for at, mask in chunks(length):
        magnitude = load_float(row[at:], mask)
        reg.abs(magnitude, magnitude, mask)  # Lanes past the end of the row become 0.
        reg.max(largest, largest, magnitude, every)
    reg.reduce_max(largest, largest, every)  # From one maximum in each lane to one in lane 0.
    reg.duplicate(largest, largest)  # From lane 0 to all lanes.
    return largest


def factor_towards_one(magnitude: reg.RegTensor, every: reg.MaskReg) -> reg.RegTensor:
    """The power of two that brings `magnitude` to between 1 and 2, or as near as float32 allows."""
    # A float with its mantissa cleared is the power of two at or below it.
    exponent_bits = constant(_EXPONENT_BITS, asc.uint32)
    reg.bitwise_and(exponent_bits, exponent_bits, magnitude.reinterpret_cast(asc.uint32), every)
    power = exponent_bits.reinterpret_cast(asc.float32)

    # Within these limits, both the power and its inverse are normal numbers.
    reg.maxs(power, power, SMALLEST_NORMAL, every)
    reg.mins(power, power, 1 / SMALLEST_NORMAL, every)
    factor = constant(1.0)
    reg.div(factor, factor, power, every)
    return factor
