"""Tensor calls that fill or rearrange."""

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.calls.extents import (
    DENSE_BLOCKS,
    DENSE_REPEATS,
    Extent,
    Mask,
    Repeats,
    element_count,
    extent,
    given_mask,
    repeats,
    unused_stride,
)
from ascendsim.asc.calls.legality import check_scalar
from ascendsim.asc.calls.library import run, trips
from ascendsim.asc.params import BrcbRepeatParams
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.vector import ops


def _duplicate(span: Extent, dst: Pointer, source: Pointer | Symbol) -> None:
    value = reg.RegTensor(dst.dtype)
    if isinstance(source, Pointer):
        reg.load_align(value, source)
        reg.duplicate(value, value)
    else:
        reg.duplicate(value, source)
    for trip in trips(span, dst.dtype):
        trip.store(dst, value)


def duplicate(
    dst: LocalTensor,
    scalar: object,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_block_stride: int = 1,
    dst_repeat_stride: int = 8,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """Fills dst with a scalar, or with the first element of a tensor."""
    if repeat_times is None:
        if dst_block_stride != DENSE_BLOCKS:
            raise unused_stride("dst_block_stride")
        if dst_repeat_stride != DENSE_REPEATS:
            raise unused_stride("dst_repeat_stride")
        span = extent(count, None, None, mask, is_set_mask)
    else:
        strides = dst_block_stride, dst_repeat_stride
        span = repeats(given_mask(count, mask), repeat_times, strides, is_set_mask=is_set_mask)
    if isinstance(scalar, LocalTensor):
        run("duplicate", _duplicate, (span,), [dst, scalar])
    else:
        run("duplicate", _duplicate, (span,), [dst], [scalar])


def _count_up(span: Extent, dst: Pointer, first: Symbol) -> None:
    """As the library does it: so in a float type, the roundings add up."""
    index = reg.RegTensor(dst.dtype)
    every = reg.create_mask(dst.dtype)
    step = dst.dtype.lanes % (1 << dst.dtype.bits)  # In int8, 256 lanes wrap round to 0.
    reg.arange(index, first)
    for trip in trips(span, dst.dtype):
        trip.store(dst, index)
        reg.adds(index, index, step, every)


def create_vec_index(dst: LocalTensor, first_value: object, count: int) -> None:
    """dst[i] = first_value + i, counted in the type of dst one register after another."""
    if type(dst) is LocalTensor and not dst.dtype.is_float():
        check_scalar("create_vec_index", ops.ARANGE, None, first_value, dst.dtype)
    run("create_vec_index", _count_up, (element_count(count),), [dst], [first_value])


def _copy(
    number: int, length: int, dst_pitch: int, src_pitch: int, dst: Pointer, src: Pointer
) -> None:
    dst = dst.reinterpret_cast(t.uint8)
    src = src.reinterpret_cast(t.uint8)
    for burst in hardware_range(number):
        for trip in trips(length, t.uint8):
            trip.store(dst[burst * dst_pitch], trip.load(src[burst * src_pitch], 1))


def copy_blocks(
    dst: LocalTensor, src: LocalTensor, number: int, length: int, dst_pitch: int, src_pitch: int
) -> None:
    run("data_copy", _copy, (number, length, dst_pitch, src_pitch), [dst, src])


def _brcb(span: Repeats, dst: Pointer, src: Pointer) -> None:
    for trip in trips(span._replace(mask=dst.dtype.lanes), dst.dtype):
        blocks = reg.RegTensor(dst.dtype)
        reg.load_align(
            blocks, src[trip.index * t.BLOCKS_PER_REGISTER], reg.LoadDist[f"E2B_B{dst.dtype.bits}"]
        )
        trip.store(dst, blocks)


def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams
) -> None:
    """Each repeat takes 8 elements, and fills a 32-byte block with each."""
    params = of_type(repeat_params, BrcbRepeatParams, "repeat_params")
    block_stride = whole(params.dst_blk_stride, "a block stride")
    repeat_stride = whole(params.dst_rep_stride, "a repeat stride")
    span = Repeats(whole(repeat_times, "repeat_times"), 0, ((block_stride, repeat_stride),))
    run("brcb", _brcb, (span,), [dst, src0])
