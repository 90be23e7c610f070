"""bilinear_interpolation: weighted sums of blocks that are picked by their offsets."""

from typing import NamedTuple

from ascendsim.asc import reg
from ascendsim.asc.arguments import UINT16_MAX, flag, of_type, whole
from ascendsim.asc.calls.extents import Mask, Repeats, repeats
from ascendsim.asc.calls.library import run
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.registers import mask_of
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t

_BLOCKS = 8
_PER_BLOCK = 16


class _Shape(NamedTuple):
    terms: int
    weighs_blocks: bool
    row_elements: int


def _elements_at(offsets: Pointer, within: reg.RegTensor, every: reg.MaskReg) -> reg.RegTensor:
    """The 16-bit index of each element of the eight blocks that start at those byte offsets."""
    starts = reg.RegTensor(t.uint32)
    words = reg.create_mask(t.uint32)
    reg.load_align(starts, offsets, reg.LoadDist.E2B_B32)
    reg.shift_rights(starts, starts, 1, words)
    reg.muls(starts, starts, 0x10001, words)  # Into both halves of each word.
    index = starts.reinterpret_cast(t.uint16)
    reg.add(index, index, within, every)
    return index


def _body(
    span: Repeats, shape: _Shape, dst: Pointer, src0: Pointer, offsets: Pointer, weights: Pointer
) -> None:
    mask = mask_of(t.float16, span.lanes(t.float16))
    every = reg.create_mask(t.float16)
    within = reg.RegTensor(t.int16)
    low_bits = reg.RegTensor(t.int16)
    reg.arange(within, 0)
    reg.duplicate(low_bits, _PER_BLOCK - 1)
    reg.bitwise_and(within, within, low_bits, every)
    for row in hardware_range(span.times):
        total = reg.RegTensor(t.float16)
        reg.duplicate(total, 0)
        for term in hardware_range(shape.terms):
            number = row * shape.terms + term
            value = reg.RegTensor(t.float16)
            weight = reg.RegTensor(t.float16)
            at = offsets.reinterpret_cast(t.uint32)[number * _BLOCKS]
            reg.gather(
                value, src0, _elements_at(at, within.reinterpret_cast(t.uint16), every), mask
            )
            if shape.weighs_blocks:
                reg.load_align(weight, weights[number * _BLOCKS], reg.LoadDist.E2B_B16)
            else:
                reg.load_align(weight, weights[number], reg.LoadDist.BRC_B16)
            reg.mul(value, value, weight, mask)
            reg.add(total, total, value, mask)
        reg.store_align(dst[row * shape.row_elements], total, mask, block_stride=span.strides[0][0])


def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: LocalTensor,
) -> None:
    """Each of v_repeat rows of float16, v_r_offset elements apart, is a sum of h_repeat terms.

    A term is eight blocks of src0, from the next eight byte offsets, times the next weight of src1;
    or with repeat_mode, times the next eight, one for each block.
    """
    of_type(shared_tmp_buffer, LocalTensor, "shared_tmp_buffer")
    if of_type(src0, LocalTensor, "src0").elements_within_reach() > UINT16_MAX + 1:
        raise KernelError(
            "argument",
            "bilinear_interpolation is not modelled for a src0 of more than 128 KiB",
            fix="hold src0 to the part that is used, with set_size.",
        )
    span = repeats(mask, v_repeat, (dst_blk_stride, 0))
    if span.total is not None:
        raise KernelError("argument", "bilinear_interpolation has no counter mode")
    shape = _Shape(
        whole(h_repeat, "h_repeat", 255),
        flag(repeat_mode, "repeat_mode"),
        whole(v_r_offset, "v_r_offset", UINT16_MAX),
    )
    run("bilinear_interpolation", _body, (span, shape), [dst, src0, src0_offset, src1])
