"""Casts, comparisons and selection on UB tensors."""

from typing import Any

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type, require_same_dtype
from ascendsim.asc.calls.library import Extent, Mask, RepeatParams, Trip, extent, run, trips
from ascendsim.asc.enums import SelMode
from ascendsim.asc.reg.memory import transfer
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.execute.core import current
from ascendsim_isa import dtypes as t
from ascendsim_isa import ops
from ascendsim_isa.errors import KernelError
from ascendsim_isa.lanes import Lanes
from ascendsim_isa.ops import CMPMODE
from ascendsim_isa.patterns import mask_transfer
from ascendsim_isa.rounding import RoundMode


def _cast(span: Extent, mode: RoundMode, dst: Pointer, src: Pointer, *scale: Any) -> None:
    if 4 in (dst.dtype.bits, src.dtype.bits) and isinstance(span, int) and span % 2:
        raise KernelError("argument", f"count is {span}; 4-bit elements are cast in pairs")
    for trip in trips(span, dst.dtype, src.dtype):
        value, result = trip.load(src, 1), reg.RegTensor(dst.dtype)
        if scale:
            wide = reg.RegTensor(t.float32)
            reg.cast(wide, value, trip.mask)
            reg.muls(value := wide, wide, scale[0], trip.mask)
        if dst.dtype is src.dtype and dst.dtype.is_float():
            reg.truncate(result, value, trip.mask, mode)
        else:
            reg.cast(result, value, trip.mask, mode, sat_mode=reg.SatMode.SAT)
        trip.store(dst, result)


def cast(
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """Converts elements. A float cast to its own type rounds to a whole number.

    int32 to float16 multiplies by the scale of set_deq_scale.
    """
    span, scale = extent(count, repeat_times, repeat_params, mask, is_set_mask), []
    if getattr(src, "dtype", None) is t.int32 and getattr(dst, "dtype", None) is t.float16:
        if current().deq_scale is None:
            raise KernelError(
                "argument",
                "a cast from int32 to float16 needs a scale",
                fix="call asc.set_deq_scale(1.0).",
            )
        scale = [current().deq_scale]
    run("cast", _cast, (span, round_mode), [dst, src], scale, type(span) is int)


def set_deq_scale(scale: Any) -> None:
    """The factor that later casts from int32 to float16 apply."""
    current().deq_scale = scale


def truncate(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: int) -> None:
    """Rounds floats to whole numbers, in the same type."""
    require_same_dtype("truncate", (dst.dtype, src.dtype))
    cast(dst, src, round_mode, count)


def _exp_sub(span: Extent, dst: Pointer, src0: Pointer, src1: Pointer) -> None:
    for trip in trips(span, dst.dtype, src0.dtype):
        result = reg.RegTensor(dst.dtype)
        reg.exp_sub(result, trip.load(src0, 1), trip.load(src1, 2), trip.mask)
        trip.store(dst, result)


def exp_sub(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int) -> None:
    """dst = exp(src0 - src1), in float32. For float16 and float32 sources."""
    run("exp_sub", _exp_sub, (extent(count, None, None, None),), [dst, src0, src1], fusable=True)


def _move_bits(op: Any, bits: reg.MaskReg, pointer: Pointer, trip: Trip, index: Any) -> None:
    """One bit for each element of the trip, to or from a packed tensor."""
    how = mask_transfer(Lanes.of(trip.widest).mask_bits, store=op is ops.STORE)
    transfer(op, bits, pointer.plus_bytes(index * how.span_bytes), how)


def _compare(span: Extent, mode: CMPMODE, dst: Pointer, src0: Pointer, src1: Any) -> None:
    if isinstance(src1, Pointer) and isinstance(span, int) and span % src0.dtype.lanes:
        raise KernelError(
            "alignment",
            f"count is {span}; compare takes whole registers of {src0.dtype.lanes} elements",
            fix="round the count up. The surplus bits are harmless while nothing uses them.",
        )
    for trip in trips(span, src0.dtype):
        holds, left = reg.MaskReg(), trip.load(src0, 1)
        if isinstance(src1, Pointer):
            reg.compare(holds, left, trip.load(src1, 2), trip.mask, mode)
        else:
            reg.compares(holds, left, src1, trip.mask, mode)
        _move_bits(ops.STORE, holds, dst, trip, trip.index)


def compare(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """Bit i % 8 of byte i // 8 of dst says whether the relation holds for element i."""
    span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
    run("compare", _compare, (span, cmp_mode), [dst, src0, src1])


def compare_scalar(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: Any,
    cmp_mode: CMPMODE,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """As compare, against a scalar."""
    span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
    run("compare_scalar", _compare, (span, cmp_mode), [dst, src0], [src1_scalar])


def _select(
    span: Extent, reuse: bool, dst: Pointer, bits: Pointer, src0: Pointer, src1: Any
) -> None:
    for trip in trips(span, dst.dtype):
        chosen, result = reg.MaskReg(), reg.RegTensor(dst.dtype)
        _move_bits(ops.LOAD, chosen, bits, trip, 0 if reuse else trip.index)
        if isinstance(src1, Pointer):
            other = trip.load(src1, 2)
        else:
            reg.duplicate(other := reg.RegTensor(dst.dtype), src1)
        reg.select(result, trip.load(src0, 1), other, chosen)
        trip.store(dst, result)


def select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: Any,
    sel_mode: SelMode,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """src0 where the bit of sel_mask is 1, and src1, a tensor or a scalar, where it is 0."""
    span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
    fixed = span, of_type(sel_mode, SelMode, "sel_mode") is SelMode.VSEL_CMPMASK_SPR
    if sel_mode is SelMode.VSEL_TENSOR_SCALAR_MODE:
        run("select", _select, fixed, [dst, sel_mask, src0], [src1])
    else:
        run("select", _select, fixed, [dst, sel_mask, src0, src1])
