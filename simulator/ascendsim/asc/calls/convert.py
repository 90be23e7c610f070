"""Calls on UB tensors that change or round the type of their elements."""

from typing import Any

import numpy as np

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type
from ascendsim.asc.calls.extents import Extent, Mask, RepeatParams, element_count, extent
from ascendsim.asc.calls.library import ordered_trips, run, trips
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.cast_rules import TENSOR_CASTS, require_cast
from ascendsim_isa.formats.rounding import RoundMode


def _truncate(span: Extent, mode: RoundMode, dst: Pointer, src: Pointer) -> None:
    for trip in trips(span, dst.dtype):
        result = reg.RegTensor(dst.dtype)
        reg.truncate(result, trip.load(src, 1), trip.mask, mode)
        trip.store(dst, result)


def _cast(span: Extent, mode: RoundMode, dst: Pointer, src: Pointer) -> None:
    require_cast(TENSOR_CASTS, src.dtype, dst.dtype, mode)
    if dst.dtype is src.dtype:
        _truncate(span, mode, dst, src)
        return
    if 4 in (dst.dtype.bits, src.dtype.bits) and isinstance(span, int) and span % 2:
        raise KernelError("argument", f"count is {span}; 4-bit elements are cast in pairs")
    for trip in ordered_trips(span, dst.dtype, src.dtype):
        value = trip.load(src, 1)
        result = reg.RegTensor(dst.dtype)
        reg.cast(result, value, trip.mask, mode, sat_mode=reg.SatMode.SAT)
        trip.store(dst, result)


def _dequantise(span: Extent, mode: RoundMode, dst: Pointer, src: Pointer, scale: Symbol) -> None:
    """The library rounds to nearest whatever the mode, and asks for no saturation."""
    require_cast(TENSOR_CASTS, src.dtype, dst.dtype, mode)
    for trip in trips(span, src.dtype):
        wide = reg.RegTensor(t.float32)
        result = reg.RegTensor(t.float16)
        reg.cast(wide, trip.load(src, 1), trip.mask, RoundMode.CAST_RINT)
        reg.muls(wide, wide, scale, trip.mask)
        reg.cast(result, wide, trip.mask, RoundMode.CAST_RINT, sat_mode=reg.SatMode.NO_SAT)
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
    """Converts elements. A cast from float32 to float32 rounds to a whole number.

    int32 to float16 multiplies by the scale of set_deq_scale, and always rounds to nearest.
    """
    span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
    fixed = span, of_type(round_mode, RoundMode, "round_mode")
    fusable = type(span) is int
    if getattr(src, "dtype", None) is t.int32 and getattr(dst, "dtype", None) is t.float16:
        run("cast", _dequantise, fixed, [dst, src], [_deq_scale()], fusable)
    else:
        run("cast", _cast, fixed, [dst, src], (), fusable)


def _deq_scale() -> Any:
    scale = current().deq_scale
    if scale is None:
        raise KernelError(
            "argument",
            "a cast from int32 to float16 needs a scale",
            rule="a TPipe sets the scale to 1; until then it holds what an earlier kernel left.",
            fix="call asc.set_deq_scale(1.0).",
        )
    return scale


def set_deq_scale(scale: object, offset: int | None = None, sign_mode: bool | None = None) -> None:
    """The factor that later casts from int32 to float16 apply. It is held as a float16.

    `offset` and `sign_mode` serve cast_deq, which is not modelled.
    """
    if offset is not None or sign_mode is not None or isinstance(scale, LocalTensor):
        raise KernelError(
            "argument",
            "set_deq_scale with more than one number serves cast_deq, which is not modelled",
            fix="cast to float32, then use asc.muls and asc.adds, then cast again.",
        )
    if not isinstance(scale, Opaque):
        with np.errstate(over="ignore"):
            scale = float(t.to_element(scale, t.float16))
    current().deq_scale = scale


def truncate(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: int) -> None:
    """Rounds floats to whole numbers, in the same type."""
    fixed = element_count(count), of_type(round_mode, RoundMode, "round_mode")
    run("truncate", _truncate, fixed, [dst, src], fusable=True)


def _exp_sub(span: Extent, dst: Pointer, src0: Pointer, src1: Pointer) -> None:
    for trip in trips(span, dst.dtype, src0.dtype):
        result = reg.RegTensor(dst.dtype)
        reg.exp_sub(result, trip.load(src0, 1), trip.load(src1, 2), trip.mask)
        trip.store(dst, result)


def exp_sub(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int) -> None:
    """dst = exp(src0 - src1), in float32. For float16 and float32 sources."""
    run("exp_sub", _exp_sub, (element_count(count),), [dst, src0, src1], fusable=True)
