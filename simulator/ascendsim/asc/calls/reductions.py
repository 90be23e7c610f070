"""Reductions of UB tensors, in the vendor's order of operations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.calls.library import (
    Extent,
    Mask,
    Repeats,
    extent,
    repeats,
    require_own_mask,
    run,
    trips,
)
from ascendsim.asc.enums import ReduceOrder
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.execute.core import current
from ascendsim_isa import dtypes as t
from ascendsim_isa.instructions import S, V
from ascendsim_isa.ops import CMPMODE
from ascendsim_isa.source import here

_SUMMABLE = (t.float16, t.float32, t.int32, t.uint32)
_ORDERED = (*_SUMMABLE, t.int16, t.uint16)


def _span(count: Any, times: int | None, stride: int, mask: Any) -> Extent:
    if times is None:
        return whole(extent(count, None, None, mask), "count", low=1)
    return repeats(count if mask is None else mask, whole(times, "repeat_time", low=1), (1, stride))


def _sum_few_registers(count: int, dst: Pointer, src: Pointer) -> None:
    lanes, left = src.dtype.lanes, reg.counter(count)
    parts = []
    for start in range(0, count, lanes):
        parts.append((reg.RegTensor(src.dtype), reg.update_mask(src.dtype, left)))
        reg.load_align(parts[-1][0], src[start])
    for into, other in {1: [], 2: [(0, 1)], 3: [(0, 1), (0, 2)], 4: [(0, 1), (2, 3), (0, 2)]}[
        len(parts)
    ]:
        (total, _), (term, mask) = parts[into], parts[other]
        reg.add(total, total, term, mask, reg.MaskMergeMode.MERGING)
    total, mask = parts[0]
    reg.reduce_sum(total, total, mask)
    reg.store_align(dst, total, reg.create_mask(src.dtype, reg.MaskPattern.VL1))


def _sum(span: Extent, dst: Pointer, src: Pointer, work: Pointer) -> None:
    dtype, work = src.dtype, work.reinterpret_cast(src.dtype)
    require_same_dtype("reduce_sum", (dst.dtype, dtype))
    require_dtype("reduce_sum", dtype, _SUMMABLE)
    if isinstance(span, int) and span <= 4 * dtype.lanes:
        return _sum_few_registers(span, dst, src)
    while True:
        results = span.times if isinstance(span, Repeats) else -(-span // dtype.lanes)
        cursor, stream = (dst if results == 1 else work)[0], reg.UnalignReg()
        for trip in trips(span, dtype):
            reg.reduce_sum(part := trip.load(src, 0), part, trip.mask)
            reg.store_unalign(cursor, part, stream, 1)
        reg.store_unalign_post(cursor, stream)
        if results == 1:
            return None
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
        span, src = results, work


def reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    count: Mask | None = None,
    repeat_time: int | None = None,
    src_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """dst[0] = the sum. The scratch needs one element for each register of src.

    In the count form on floats, the scalar pipe then waits for the result, as on the device.
    """
    run(
        "reduce_sum",
        _sum,
        (_span(count, repeat_time, src_rep_stride, mask),),
        [dst, src, shared_tmp_buffer],
    )
    if repeat_time is None and src.dtype.is_float():
        current().order(V, S, "reduce_sum", here())


def _extreme(span: Extent, kind: str, with_index: bool, dst: Pointer, src: Pointer) -> None:
    dtype, largest = src.dtype, kind == "max"
    require_same_dtype(f"reduce_{kind}", (dst.dtype, dtype))
    require_dtype(f"reduce_{kind}", dtype, _ORDERED)
    best, candidate, every = reg.RegTensor(dtype), reg.RegTensor(dtype), reg.create_mask(dtype)
    reg.duplicate(
        best, (t.integer_range(dtype) if dtype.is_int() else (-np.inf, np.inf))[not largest]
    )
    for trip in trips(span, dtype):
        (reg.max if largest else reg.min)(candidate, best, trip.load(src, 0), trip.mask)
        reg.select(best, candidate, best, trip.mask)
    (reg.reduce_max if largest else reg.reduce_min)(best, best, every)
    if with_index:
        reg.duplicate(best, best, every)
        reg.store(dst[1], _first_index(span, src, best, every), 1)
    reg.store(dst, best, 1)  # Last, as dst may be src.


def _first_index(
    span: Extent, src: Pointer, wanted: reg.RegTensor, every: reg.MaskReg
) -> reg.RegTensor:
    bits, found, is_nan = src.dtype.bits, reg.MaskReg(), reg.MaskReg()
    first, index = reg.RegTensor(t.BY_NAME[f"uint{bits}"]), reg.RegTensor(t.BY_NAME[f"int{bits}"])
    reg.duplicate(first, (1 << bits) - 1)
    for trip in trips(span, src.dtype):
        value = trip.load(src, 0)
        reg.compare(is_nan, value, value, trip.mask, CMPMODE.NE)
        if src.dtype == t.float16:
            reg.max(value, value, value, trip.mask)  # Saturates where the result did.
        mine, best = (x.reinterpret_cast(first.dtype) for x in (value, wanted))
        reg.compare(found, mine, best, trip.mask, CMPMODE.EQ)  # As bits: the two zeros differ.
        reg.bitwise_or(found, found, is_nan, trip.mask)
        reg.arange(index, trip.index * src.dtype.lanes)
        reg.min(first, first, index.reinterpret_cast(first.dtype), found, reg.MaskMergeMode.MERGING)
    reg.reduce_min(first, first, every)
    return first


def _extreme_call(kind: str) -> Callable[..., None]:
    def reduce(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: Mask | None = None,
        repeat_time: int | None = None,
        src_rep_stride: int = 8,
        cal_index: bool = False,
        *,
        mask: Mask | None = None,
    ) -> None:
        by_position = isinstance(repeat_time, bool)  # The count form, followed by cal_index.
        span = _span(count, None if by_position else repeat_time, src_rep_stride, mask)
        cal_index = bool(repeat_time) if by_position else cal_index
        run(f"reduce_{kind}", _extreme, (span, kind, bool(cal_index)), [dst, src])

    reduce.__doc__ = (
        f"dst[0] = the {kind}imum; with cal_index, dst[1] = the bits of its first index."
    )
    return reduce


def _per_repeat(
    span: Repeats,
    reduce: Any,
    kind: str,
    lanes: tuple[int, ...],
    stride: int,
    dst: Pointer,
    src: Pointer,
) -> None:
    for trip in trips(span, src.dtype):
        result, place = reg.RegTensor(dst.dtype), dst[trip.index * stride * len(lanes)]
        reduce(result, trip.load(src, 0), trip.mask, *([kind] if kind else []))
        if lanes[0]:
            order = reg.RegTensor(t.BY_NAME[f"int{dst.dtype.bits}"])
            reg.arange(order, 1)
            reg.bitwise_and(order, order, _ones(order.dtype), reg.create_mask(order.dtype))
            reg.gather(result, result, order.reinterpret_cast(t.BY_NAME[f"uint{dst.dtype.bits}"]))
        reg.store(place, result, len(lanes))


def _ones(dtype: t.DataType) -> reg.RegTensor:
    reg.duplicate(ones := reg.RegTensor(dtype), 1)
    return ones


_LANES_IN_ORDER = dict(zip(ReduceOrder, [(0, 1), (1, 0), (0,), (1,)], strict=True))


def _whole_call(kind: str) -> Callable[..., None]:
    def reduce(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        *,
        is_set_mask: bool = True,
    ) -> None:
        require_own_mask(is_set_mask)
        lanes = (0,) if kind == "sum" else _LANES_IN_ORDER[of_type(order, ReduceOrder, "order")]
        span = repeats(mask, repeat_time, (src_blk_stride, src_rep_stride))
        fixed = (
            span,
            getattr(reg, f"reduce_{kind}"),
            "",
            lanes,
            whole(dst_rep_stride, "dst_rep_stride"),
        )
        run(f"whole_reduce_{kind}", _per_repeat, fixed, [dst, src])

    reduce.__doc__ = f"The {kind} of each repeat. dst_rep_stride counts results."
    return reduce


def _block_call(kind: str) -> Callable[..., None]:
    def reduce(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
    ) -> None:
        span = repeats(mask, repeat, (src_blk_stride, src_rep_stride))
        fixed = (
            span,
            reg.reduce_data_block,
            kind,
            tuple(range(8)),
            whole(dst_rep_stride, "dst_rep_stride"),
        )
        run(f"block_reduce_{kind}", _per_repeat, fixed, [dst, src])

    reduce.__doc__ = f"The {kind} of each 32-byte block. dst_rep_stride counts groups of 8 results."
    return reduce


def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    *,
    is_set_mask: bool = True,
) -> None:
    """The sum of each pair of neighbours. dst_rep_stride counts half registers."""
    require_own_mask(is_set_mask)
    span, lanes = (
        repeats(mask, repeat_time, (src_blk_stride, src_rep_stride)),
        tuple(range(src.dtype.lanes // 2)),
    )
    fixed = span, reg.pair_reduce_elem, "", lanes, whole(dst_rep_stride, "dst_rep_stride")
    run("pair_reduce_sum", _per_repeat, fixed, [dst, src])


reduce_max, reduce_min = _extreme_call("max"), _extreme_call("min")
whole_reduce_sum, whole_reduce_max, whole_reduce_min = map(_whole_call, ("sum", "max", "min"))
block_reduce_sum, block_reduce_max, block_reduce_min = map(_block_call, ("sum", "max", "min"))
