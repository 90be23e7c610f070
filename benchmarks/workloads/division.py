"""int64_div and floor_mod, which divide integers."""

from functools import partial

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.reg.registers import RegTrait
from ascendsim_kernels.tiles import constant
from workloads.add import Layout, in_tiles
from workloads.skeleton import Workload, loaded

INT64_COUNT = 10240
INT64_LANES = 32
SIGN_BIT = -(1 << 31)


@asc.vf
def _divide(
    z: asc.LocalTensor, x: asc.LocalTensor, y: asc.LocalTensor, count: int, trait: RegTrait
) -> None:
    """The sample moves on by one register, even where an operand has two."""
    dividend = reg.RegTensor(asc.int64, trait)
    divisor = reg.RegTensor(asc.int64, trait)
    every = reg.create_mask(asc.int64, trait=trait)
    for at in asc.range(0, count, INT64_LANES):
        reg.load_align(dividend, x, offset=at)
        reg.load_align(divisor, y, offset=at)
        reg.div(dividend, dividend, divisor, every)
        reg.store_align(z, dividend, every, offset=at)


@asc.vf
def _floor_mod(z: asc.LocalTensor, x: asc.LocalTensor, y: asc.LocalTensor, count: int) -> None:
    """The remainder, with the sign of the divisor; -1 where that is 0."""
    minus_one = constant(-1, asc.int32)
    sign_bit = constant(SIGN_BIT, asc.int32)
    rest = reg.RegTensor(asc.int32)
    moved = reg.RegTensor(asc.int32)
    rest_sign = reg.RegTensor(asc.int32)
    divisor_sign = reg.RegTensor(asc.int32)
    divides = reg.MaskReg()
    is_left = reg.MaskReg()
    must_move = reg.MaskReg()
    left = reg.counter(count)
    for at in asc.range(0, count, asc.int32.lanes):
        mask = reg.update_mask(asc.int32, left)
        dividend = loaded(x, at)
        divisor = loaded(y, at)
        reg.div(rest, dividend, divisor, mask)
        reg.mul(rest, divisor, rest, mask)
        reg.sub(rest, dividend, rest, mask)
        reg.compares(divides, divisor, 0, mask, asc.CMPMODE.NE)
        reg.select(rest, rest, minus_one, divides)
        reg.add(moved, rest, divisor, mask)
        reg.compares(is_left, rest, 0, mask, asc.CMPMODE.NE)
        reg.bitwise_and(rest_sign, rest, sign_bit, mask)
        reg.bitwise_and(divisor_sign, divisor, sign_bit, mask)
        reg.compare(must_move, rest_sign, divisor_sign, mask, asc.CMPMODE.NE)
        reg.bitwise_and(must_move, must_move, is_left, mask)
        reg.select(rest, moved, rest, must_move)
        reg.store_align(z, rest, mask, offset=at)


def _int64_div(trait: RegTrait, racy: str = "") -> Workload:
    slot_bytes = 8 * INT64_COUNT
    if trait is reg.RegTraitNumTwo:
        slot_bytes += 8 * INT64_LANES  # Room for the last trip's second register.
    layout = Layout(buffers=1, tile=INT64_COUNT, slot_bytes=slot_bytes)
    return in_tiles(partial(_divide, trait=trait), 1, layout, "int64", INT64_COUNT, racy=racy)


WORKLOADS = {
    "int64_div/case1": _int64_div(reg.RegTraitNumOne),
    "int64_div/case2": _int64_div(reg.RegTraitNumTwo, "its trips' stores overlap, with no barrier"),
    "floor_mod/simd": in_tiles(
        _floor_mod, 64, Layout(buffers=2, tile=8192, slot_bytes=32768), "int32", bypass=True
    ),
}
