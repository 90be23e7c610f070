"""Reductions of a whole UB tensor to one result, in the vendor's order of operations."""

from collections.abc import Callable

import numpy as np

from ascendsim.asc import reg
from ascendsim.asc.arguments import flag, of_type, whole
from ascendsim.asc.calls.extents import (
    DENSE_REPEATS,
    Extent,
    Mask,
    Repeats,
    extent,
    given_mask,
    repeats,
    unused_stride,
)
from ascendsim.asc.calls.library import run, trips
from ascendsim.asc.naming import named
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.machine import S, V
from ascendsim_isa.sizes import ceil_div
from ascendsim_isa.source import here
from ascendsim_isa.vector.ops import CMPMODE

# For each number of registers, the additions (into, from) that leave their sum in the first.
_ADDITIONS = {1: [], 2: [(0, 1)], 3: [(0, 1), (0, 2)], 4: [(0, 1), (2, 3), (0, 2)]}


def _span(count: Mask | None, times: int | None, stride: int, mask: Mask | None) -> Extent:
    if times is None:
        if stride != DENSE_REPEATS:
            raise unused_stride("src_rep_stride")
        return whole(extent(count, None, None, mask), "count", low=1)
    span = repeats(given_mask(count, mask), times, (1, stride))
    if span.total is None:
        whole(times, "repeat_time", low=1)
    else:
        whole(span.total, "in counter mode, the mask", low=1)
    return span


def _sum_few_registers(count: int, dst: Pointer, src: Pointer) -> None:
    left = reg.counter(count)
    parts = []
    masks = []
    for start in range(0, count, src.dtype.lanes):
        masks.append(reg.update_mask(src.dtype, left))
        parts.append(reg.RegTensor(src.dtype))
        reg.load_align(parts[-1], src[start])
    for into, other in _ADDITIONS[len(parts)]:
        reg.add(parts[into], parts[into], parts[other], masks[other], reg.MaskMergeMode.MERGING)
    total = parts[0]
    reg.reduce_sum(total, total, masks[0])
    if len(parts) == 1:
        reg.store(dst, total, 1)
    else:
        # The vendor's page lets dst start on any element, but here its library stores aligned.
        reg.store_align(dst, total, reg.create_mask(src.dtype, reg.MaskPattern.VL1))


def _sum(span: Extent, dst: Pointer, src: Pointer, work: Pointer) -> None:
    dtype = src.dtype
    if isinstance(span, int) and span <= len(_ADDITIONS) * dtype.lanes:
        _sum_few_registers(span, dst, src)
        return
    work = work.reinterpret_cast(dtype)
    while True:
        results = span.number(dtype) if isinstance(span, Repeats) else ceil_div(span, dtype.lanes)
        cursor = dst[0] if results == 1 else work[0]
        stream = reg.UnalignReg()
        for trip in trips(span, dtype):
            part = trip.load(src, 0)
            reg.reduce_sum(part, part, trip.mask)
            reg.store_unalign(cursor, part, stream, 1)
        reg.store_unalign_post(cursor, stream)
        if results == 1:
            return
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
        span = results
        src = work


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

    dst may start on any element, but on 32 bytes for a count of 257 to 1024 bytes. In the count
    form on floats, the scalar pipe then waits for the result, as on the device.
    """
    span = _span(count, repeat_time, src_rep_stride, mask)
    run("reduce_sum", _sum, (span,), [dst, src, shared_tmp_buffer])
    if repeat_time is None and src.dtype.is_float():
        current().order(V, S, "reduce_sum", here())


def _start(dtype: t.DataType, largest: bool) -> reg.RegTensor:
    """What the library starts from: the far end of the type's finite numbers."""
    low: float
    high: float
    if dtype.is_int():
        low, high = t.integer_range(dtype)
    else:
        high = float(np.finfo(dtype.storage).max)
        low = -high
    start = reg.RegTensor(dtype)
    reg.duplicate(start, low if largest else high)
    return start


def _extreme(span: Extent, largest: bool, with_index: bool, dst: Pointer, src: Pointer) -> None:
    better = reg.max if largest else reg.min
    best_lane = reg.reduce_max if largest else reg.reduce_min
    every = reg.create_mask(src.dtype)
    best = _start(src.dtype, largest)
    candidate = reg.RegTensor(src.dtype)
    for trip in trips(span, src.dtype):
        better(candidate, best, trip.load(src, 0), trip.mask)
        reg.select(best, candidate, best, trip.mask)
    best_lane(best, best, every)
    if with_index:
        reg.duplicate(best, best, every)
        reg.store(dst[1], _first_index(span, largest, src, best, every), 1)
    reg.store(dst, best, 1)  # Last, as dst may be src.


def _index_step(span: Extent, dtype: t.DataType) -> int:
    """The elements of src from one register to the next. Every index must fit the type's bits."""
    if isinstance(span, Repeats):
        _, repeat_stride = span.strides[0]
        step = repeat_stride * t.BLOCK_BYTES // dtype.sizeof()
        on = [lane for lane, active in enumerate(span.lanes(dtype)) if active]
        last = (span.number(dtype) - 1) * step + max(on, default=0)
    else:
        step = dtype.lanes
        last = span - 1
    if last >> dtype.bits:
        raise KernelError(
            "argument",
            f"cal_index may have to give the index {last}, which does not fit {dtype.bits} bits",
            rule="the index is stored in one element of dst.",
            fix="reduce the tensor in parts.",
        )
    return step


def _first_index(
    span: Extent, largest: bool, src: Pointer, best: reg.RegTensor, every: reg.MaskReg
) -> reg.RegTensor:
    dtype = src.dtype
    unsigned = t.unsigned_like(dtype)
    step = _index_step(span, dtype)
    better = reg.max if largest else reg.min
    start = _start(dtype, largest)
    found = reg.MaskReg()
    is_nan = reg.MaskReg()
    index = reg.RegTensor(t.signed_like(dtype))
    first = reg.RegTensor(unsigned)
    reg.duplicate(first, (1 << dtype.bits) - 1)
    for trip in trips(span, dtype):
        value = trip.load(src, 0)
        reg.compare(is_nan, value, value, trip.mask, CMPMODE.NE)
        if dtype.is_float():
            better(value, value, start, trip.mask)  # An infinity changes as it did in the result.
        # Compared as bits, the two zeros differ.
        value_bits = value.reinterpret_cast(unsigned)
        reg.compare(found, value_bits, best.reinterpret_cast(unsigned), trip.mask, CMPMODE.EQ)
        reg.bitwise_or(found, found, is_nan, trip.mask)
        reg.arange(index, trip.index * step)
        reg.min(first, first, index.reinterpret_cast(unsigned), found, reg.MaskMergeMode.MERGING)
    reg.reduce_min(first, first, every)
    return first


def _extreme_call(name: str, largest: bool) -> Callable[..., None]:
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
        of_type(shared_tmp_buffer, LocalTensor, "shared_tmp_buffer")
        if isinstance(repeat_time, bool):  # The count form, followed by cal_index.
            if cal_index:
                raise KernelError("argument", f"{name} is given cal_index twice")
            cal_index = repeat_time
            repeat_time = None
        span = _span(count, repeat_time, src_rep_stride, mask)
        run(name, _extreme, (span, largest, flag(cal_index, "cal_index")), [dst, src])

    description = (
        f"dst[0] = the {'maximum' if largest else 'minimum'}, which is never "
        f"{'below the least' if largest else 'above the greatest'} finite number. "
        "With cal_index, dst[1] = the bits of its first index in src."
    )
    return named(reduce, name, description)


reduce_max = _extreme_call("reduce_max", largest=True)
reduce_min = _extreme_call("reduce_min", largest=False)
