"""Tensor calls that compute in the type of their sources, and then narrow the result."""

from collections.abc import Callable

from ascendsim.asc import reg
from ascendsim.asc.calls.extents import Extent, Mask, RepeatParams, element_count, extent
from ascendsim.asc.calls.library import ordered_trips, run, trips
from ascendsim.asc.naming import named
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.rounding import RoundMode

_Binary = Callable[[reg.RegTensor, reg.RegTensor, reg.RegTensor, reg.MaskReg], None]


def _narrowed(value: reg.RegTensor, dtype: t.DataType, mask: reg.MaskReg) -> reg.RegTensor:
    if value.dtype is t.int16:  # No cast leads from it to int8.
        half = reg.RegTensor(t.float16)
        reg.cast(half, value, mask, RoundMode.CAST_RINT)
        value = half
    is_exact = value.dtype.is_int() and dtype.is_int()
    mode = RoundMode.CAST_NONE if is_exact else RoundMode.CAST_RINT
    result = reg.RegTensor(dtype)
    reg.cast(result, value, mask, mode, sat_mode=reg.SatMode.SAT)
    return result


def _body(
    span: Extent, combine: _Binary, rectifies: bool, dst: Pointer, src0: Pointer, src1: Pointer
) -> None:
    for trip in ordered_trips(span, src0.dtype):
        value = trip.load(src0, 1)
        combine(value, value, trip.load(src1, 2), trip.mask)
        if rectifies:
            reg.maxs(value, value, 0, trip.mask)
        trip.store(dst, _narrowed(value, dst.dtype, trip.mask))


def _call(name: str, combine: _Binary, rectifies: bool, formula: str) -> Callable[..., None]:
    def fused(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: Mask | None = None,
        repeat_times: int | None = None,
        repeat_params: RepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> None:
        span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
        run(name, _body, (span, combine, rectifies), [dst, src0, src1])

    description = (
        f"dst = {formula}, computed in the type of the sources, then rounded to nearest and "
        "saturated. The mask counts source elements, so a dense dst has a repeat stride of 4."
    )
    return named(fused, name, description)


mul_cast = _call("mul_cast", reg.mul, False, "src0 * src1")
add_relu_cast = _call("add_relu_cast", reg.add, True, "max(src0 + src1, 0)")
sub_relu_cast = _call("sub_relu_cast", reg.sub, True, "max(src0 - src1, 0)")


def _muls_cast(span: Extent, dst: Pointer, src: Pointer, scalar: Symbol) -> None:
    for trip in trips(span, src.dtype):
        result = reg.RegTensor(dst.dtype)
        reg.muls_cast(result, trip.load(src, 1), scalar, trip.mask)
        trip.store(dst, result)


def muls_cast(dst: LocalTensor, src: LocalTensor, scalar: object, count: int) -> None:
    """float32 src * scalar, narrowed to float16 with ties away from zero."""
    run("muls_cast", _muls_cast, (element_count(count),), [dst, src], [scalar])
