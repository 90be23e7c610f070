"""Gather and scatter on UB tensors."""

from typing import Any

from ascendsim.asc import reg
from ascendsim.asc.arguments import require_dtype, require_same_dtype, whole
from ascendsim.asc.calls.library import Extent, Mask, extent, repeats, run, trips
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa import dtypes as t
from ascendsim_isa.errors import KernelError
from ascendsim_isa.ops import ANY

_WORD_TYPES = tuple(dtype for dtype in ANY if dtype.bits in (16, 32))


def _indexed(
    span: Extent, scatters: bool, base: int, plain: Pointer, table: Pointer, offsets: Pointer
) -> None:
    require_same_dtype("gather and scatter", (plain.dtype, table.dtype))
    require_dtype("gather or scatter", plain.dtype, _WORD_TYPES)
    require_dtype("byte offset", offsets.dtype, (t.uint32, t.int32))
    for trip in trips(span, t.uint32):
        index = trip.load(offsets.reinterpret_cast(t.uint32), 1)
        reg.adds(index, index, base, trip.mask)
        reg.shift_rights(index, index, plain.dtype.sizeof() // 2, trip.mask)
        if scatters:
            reg.scatter(table, trip.load(plain, 0), index, trip.mask)
        else:
            reg.gather(picked := reg.RegTensor(plain.dtype), table, index, trip.mask)
            trip.store(plain, picked)


def _offset_span(
    dtype: t.DataType, count: Any, times: int | None, stride: int, mask: Any
) -> Extent:
    if times is None:
        return extent(count, None, None, mask)
    if dtype.bits != 32:
        raise KernelError(
            "argument",
            f"the mask/repeat form of gather and scatter is not modelled for {dtype}",
            fix="use the count form.",
        )
    return repeats(count if mask is None else mask, times, (1, stride), (1, 8))


def gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """dst[i] is the element of src at byte src_base + src_offset[i], rounded down to one."""
    span = _offset_span(dst.dtype, count, repeat_times, dst_rep_stride, mask)
    run("gather", _indexed, (span, False, whole(src_base, "src_base")), [dst, src, src_offset])


def scatter(
    dst: LocalTensor,
    src: LocalTensor,
    dst_offset: LocalTensor,
    dst_base: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    src_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """src[i] goes to byte dst_base + dst_offset[i] of dst."""
    span = _offset_span(dst.dtype, count, repeat_times, src_rep_stride, mask)
    run("scatter", _indexed, (span, True, whole(dst_base, "dst_base")), [src, dst, dst_offset])
