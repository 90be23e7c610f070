"""Gathering whole blocks of 32 bytes by their offsets."""

from ascendsim.asc import reg
from ascendsim.asc.arguments import UINT32_MAX, of_type, whole
from ascendsim.asc.calls.extents import Repeats
from ascendsim.asc.calls.library import run
from ascendsim.asc.params import Record
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.registers import predicate, vector
from ascendsim.asc.reg.tracer import Pointer, tracing
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.patterns import ByteOffsets

_BY_BLOCK = ByteOffsets(0, UINT32_MAX + 1, whole_blocks=True)


class GatherRepeatParams(Record):
    """Where gatherb puts its blocks. Both strides count blocks of 32 bytes."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


def gather_blocks(src: Pointer, offsets: Pointer, words: reg.MaskReg) -> reg.RegTensor:
    """The blocks of src at the next eight byte offsets. The mask is that of 32-bit lanes."""
    starts = reg.RegTensor(t.uint32)
    blocks = reg.RegTensor(t.uint32)
    reg.load_align(starts, offsets.reinterpret_cast(t.uint32), reg.LoadDist.E2B_B32)
    at = src.reinterpret_cast(t.uint32)
    tracing().step(
        ops.GATHER, [vector(blocks)], [vector(starts)], predicate(words), _BY_BLOCK, at=at
    )
    return blocks.reinterpret_cast(src.dtype)


def _gatherb(span: Repeats, dst: Pointer, src: Pointer, offsets: Pointer) -> None:
    block_stride, repeat_stride = span.strides[0]
    every = reg.create_mask(t.uint32)
    for repeat in hardware_range(span.times):
        blocks = gather_blocks(
            src.reinterpret_cast(t.uint32), offsets[repeat * t.BLOCKS_PER_REGISTER], every
        )
        at = dst.reinterpret_cast(t.uint32).plus_bytes(repeat * repeat_stride * t.BLOCK_BYTES)
        reg.store_align(at, blocks, every, block_stride=block_stride)


def gatherb(
    dst: LocalTensor,
    src0: LocalTensor,
    offset: LocalTensor,
    repeat_times: int,
    repeat_params: GatherRepeatParams,
) -> None:
    """Each repeat copies the eight blocks of src0 that start at the next eight byte offsets.

    Each offset is a multiple of 32. The steps are assumed: a load, a block gather and a store.
    """
    params = of_type(repeat_params, GatherRepeatParams, "repeat_params")
    block_stride = whole(params.dst_blk_stride, "dst_blk_stride")
    repeat_stride = whole(params.dst_rep_stride, "dst_rep_stride")
    times = whole(repeat_times, "repeat_times")
    span = Repeats(times, t.uint32.lanes, ((block_stride, repeat_stride),))
    run("gatherb", _gatherb, (span,), [dst, src0, offset])
