"""The order in which layer_norm and welford_finalize add up a long row.

Each term is first scaled by a power of two, so that the sum cannot overflow. The terms past the
largest power of two are folded onto the first ones. One or two registers at a time are then summed
and stored; and after a barrier, those partial sums are summed.
"""

from collections.abc import Callable

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.registers import LANES, halved, load, power_of_two_up_to, store_first

# Gives the register of terms that starts at an element, under a mask.
Terms = Callable[[int, reg.MaskReg], reg.RegTensor]


def scaled(terms: Terms, at: int, scale: float, mask: reg.MaskReg) -> reg.RegTensor:
    """The inactive lanes are zero."""
    value = terms(at, mask)
    reg.muls(value, value, scale, mask)
    return value


def partial_sums_of(length: int, together: int) -> int:
    return power_of_two_up_to(length) // (together * LANES)


def store_partial_sums(
    sums: asc.LocalTensor, terms: Terms, length: int, scale: float, together: int
) -> None:
    """Stores a sum for every `together` registers of the folded row."""
    every = reg.create_mask(asc.float32)
    folded = power_of_two_up_to(length)
    width = together * LANES

    def store_one(number: int, extra: int) -> None:
        """`extra` terms are folded onto these registers."""
        values = []
        for offset in range(0, width, LANES):
            at = number * width + offset
            value = scaled(terms, at, scale, every)
            if extra >= offset + LANES:
                reg.axpy(value, terms(folded + at, every), scale, every)
            elif extra > offset:
                mask = reg.update_mask(asc.float32, extra - offset)
                reg.add(value, value, scaled(terms, folded + at, scale, mask), every)
            values.append(value)
        total = halved(reg.add, values, every)
        reg.reduce_sum(total, total, every)
        store_first(sums[number:], total)

    done, rest = divmod(length - folded, width)
    for number in asc.range(done):
        store_one(number, width)
    if rest:
        store_one(done, rest)
        done += 1
    for number in asc.range(done, folded // width):
        store_one(number, 0)


def total_of(sums: asc.LocalTensor, count: int) -> reg.RegTensor:
    """The sum of the partial sums, in lane 0."""
    mask = reg.update_mask(asc.float32, count)
    values = [load(sums[at:]) for at in range(0, count, LANES)]
    total = halved(reg.add, values, mask)
    reg.reduce_sum(total, total, mask)
    return total
