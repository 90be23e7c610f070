"""bilinear_interpolation: weighted sums of blocks that are picked by their offsets."""

from typing import NamedTuple

from ascendsim.asc import reg
from ascendsim.asc.arguments import UINT16_MAX, flag, of_type, whole
from ascendsim.asc.calls.blocks import gather_blocks
from ascendsim.asc.calls.extents import Mask, Repeats, repeats
from ascendsim.asc.calls.library import run
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.registers import mask_of
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t


class _Shape(NamedTuple):
    terms: int
    weighs_blocks: bool
    row_elements: int


def _body(
    span: Repeats, shape: _Shape, dst: Pointer, src0: Pointer, offsets: Pointer, weights: Pointer
) -> None:
    lanes = span.lanes(t.float16)
    mask = mask_of(t.float16, lanes)
    pairs = zip(lanes[::2], lanes[1::2], strict=True)
    words = mask_of(t.uint32, tuple(low or high for low, high in pairs))
    block_stride, _ = span.strides[0]
    for row in hardware_range(span.times):
        total = reg.RegTensor(t.float16)
        reg.duplicate(total, 0)
        for term in hardware_range(shape.terms):
            number = row * shape.terms + term
            weight = reg.RegTensor(t.float16)
            value = gather_blocks(src0, offsets[number * t.BLOCKS_PER_REGISTER], words)
            if shape.weighs_blocks:
                reg.load_align(
                    weight, weights[number * t.BLOCKS_PER_REGISTER], reg.LoadDist.E2B_B16
                )
            else:
                reg.load_align(weight, weights[number], reg.LoadDist.BRC_B16)
            reg.mul(value, value, weight, mask)
            reg.add(total, total, value, mask)
        reg.store_align(dst[row * shape.row_elements], total, mask, block_stride=block_stride)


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
    span = repeats(mask, v_repeat, (dst_blk_stride, 0))
    if span.total is not None:
        raise KernelError("argument", "bilinear_interpolation has no counter mode")
    shape = _Shape(
        whole(h_repeat, "h_repeat", 255),
        flag(repeat_mode, "repeat_mode"),
        whole(v_r_offset, "v_r_offset", UINT16_MAX),
    )
    run("bilinear_interpolation", _body, (span, shape), [dst, src0, src0_offset, src1])
