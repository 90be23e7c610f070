"""Tensor calls that fill or rearrange."""

from typing import Any

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type, require_dtype, require_same_dtype
from ascendsim.asc.calls.library import Extent, Mask, Repeats, extent, run, trips
from ascendsim.asc.params import BrcbRepeatParams
from ascendsim.asc.reg.tracer import Pointer, hardware_range
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa import dtypes as t
from ascendsim_isa.errors import KernelError
from ascendsim_isa.ops import ANY
from ascendsim_isa.rounding import RoundMode

_WORD_TYPES = tuple(dtype for dtype in ANY if dtype.bits in (16, 32))


def _duplicate(span: Extent, dst: Pointer, source: Any) -> None:
    value = reg.RegTensor(dst.dtype)
    if isinstance(source, Pointer):
        reg.load_align(value, source)
        source = value
    reg.duplicate(value, source)
    for trip in trips(span, dst.dtype):
        trip.store(dst, value)


def duplicate(
    dst: LocalTensor,
    scalar: Any,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_block_stride: int = 1,
    dst_repeat_stride: int = 8,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    """Fills dst with a scalar, or with the first element of a tensor."""
    params = None if repeat_times is None else BrcbRepeatParams(dst_block_stride, dst_repeat_stride)
    span = extent(count, repeat_times, params, mask, is_set_mask)
    if isinstance(scalar, LocalTensor):
        run("duplicate", _duplicate, (span,), [dst, scalar])
    else:
        run("duplicate", _duplicate, (span,), [dst], [scalar])


def _count_up(span: Extent, dst: Pointer, first: Any) -> None:
    wide = t.float32 if dst.dtype == t.float16 else dst.dtype  # Half cannot count past 2048.
    index, first_lane = reg.RegTensor(wide), reg.RegTensor(wide)
    result = index if wide == dst.dtype else reg.RegTensor(dst.dtype)
    reg.duplicate(first_lane, first)
    for trip in trips(span, wide):
        reg.arange(index, trip.index * wide.lanes)
        reg.add(index, index, first_lane, trip.mask)
        if result is not index:
            reg.cast(result, index, trip.mask, RoundMode.CAST_RINT)
        trip.store(dst, result)


def create_vec_index(dst: LocalTensor, first_value: Any, count: int) -> None:
    """dst[i] = first_value + i."""
    run("create_vec_index", _count_up, (extent(count, None, None, None),), [dst], [first_value])


def _copy(
    number: int, length: int, dst_pitch: int, src_pitch: int, dst: Pointer, src: Pointer
) -> None:
    dst, src = dst.reinterpret_cast(t.uint8), src.reinterpret_cast(t.uint8)
    for burst in hardware_range(number):
        for trip in trips(length, t.uint8):
            trip.store(dst[burst * dst_pitch], trip.load(src[burst * src_pitch], 1))


def copy_blocks(
    dst: LocalTensor, src: LocalTensor, number: int, length: int, dst_pitch: int, src_pitch: int
) -> None:
    if number == 1 and 0 < abs(dst.address - src.address) < length:
        raise KernelError(
            "race",
            f"the destination of data_copy overlaps its source in part, in {dst.buffer.name}",
            rule="dst may be the same as a source, but may not overlap it in part.",
            fix="write to another buffer.",
        )
    run("data_copy", _copy, (number, length, dst_pitch, src_pitch), [dst, src])


def _brcb(span: Repeats, dst: Pointer, src: Pointer) -> None:
    require_same_dtype("brcb", (dst.dtype, src.dtype))
    require_dtype("brcb", dst.dtype, _WORD_TYPES)
    for trip in trips(span._replace(mask=dst.dtype.lanes), dst.dtype):
        blocks = reg.RegTensor(dst.dtype)
        reg.load_align(blocks, src[trip.index * 8], reg.LoadDist[f"E2B_B{dst.dtype.bits}"])
        trip.store(dst, blocks)


def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams
) -> None:
    """Each repeat takes 8 elements, and fills a 32-byte block with each."""
    params = of_type(repeat_params, BrcbRepeatParams, "repeat_params")
    run("brcb", _brcb, (extent(0, repeat_times, params, None),), [dst, src0])
