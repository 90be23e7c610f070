"""Comparisons of UB tensors, and selection by the bits that they give."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type
from ascendsim.asc.calls.extents import Extent, Mask, RepeatParams, extent
from ascendsim.asc.calls.legality import check_scalar
from ascendsim.asc.calls.library import Trip, in_every_lane, run, trips
from ascendsim.asc.enums import SelMode
from ascendsim.asc.params import BinaryRepeatParams
from ascendsim.asc.reg.memory import transfer
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.errors import KernelError
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.lanes import Lanes
from ascendsim_isa.vector.ops import CMPMODE
from ascendsim_isa.vector.patterns import mask_transfer
from ascendsim_isa.vector.program import Op

Arguments = ParamSpec("Arguments")


def _hidden_mask(name: str) -> KernelError:
    return KernelError(
        "argument",
        f"the forms of {name} that keep their bits in a hidden register are not modelled",
        fix="give compare a dst for the bits, and pass that to select as sel_mask.",
    )


def _with_explicit_bits(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """pyasc has shorter forms of the call, whose arguments do not fit: this says why."""
    signature = inspect.signature(function)
    required = {name for name, x in signature.parameters.items() if x.default is x.empty}

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            function(*args, **kwargs)
        except TypeError:
            given = signature.bind_partial(*args, **kwargs).arguments
            if "repeat_params" in given and not required <= given.keys():
                raise _hidden_mask(function.__name__) from None
            raise

    return checked


def _move_bits(op: Op, bits: reg.MaskReg, pointer: Pointer, trip: Trip, index: int) -> None:
    """One bit for each element of the trip, to or from a packed tensor."""
    how = mask_transfer(Lanes.of(trip.widest).mask_bits, store=op is ops.STORE)
    transfer(op, bits, pointer.plus_bytes(index * how.span_bytes), how)


def _compare(span: Extent, mode: CMPMODE, dst: Pointer, src0: Pointer, src1: Pointer) -> None:
    for trip in trips(span, src0.dtype):
        holds = reg.MaskReg()
        reg.compare(holds, trip.load(src0, 1), trip.load(src1, 2), trip.mask, mode)
        _move_bits(ops.STORE, holds, dst, trip, trip.index)


def _compare_scalar(
    span: Extent, mode: CMPMODE, dst: Pointer, src0: Pointer, scalar: Pointer | Symbol
) -> None:
    for trip in trips(span, src0.dtype):
        holds = reg.MaskReg()
        left = trip.load(src0, 1)
        if isinstance(scalar, Pointer):
            reg.compare(holds, left, in_every_lane(scalar, src0.dtype), trip.mask, mode)
        else:
            reg.compares(holds, left, scalar, trip.mask, mode)
        _move_bits(ops.STORE, holds, dst, trip, trip.index)


@_with_explicit_bits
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
    """Bit i % 8 of byte i // 8 of dst says whether the relation holds for element i.

    The count is that of whole 256-byte registers.
    """
    if isinstance(src1, CMPMODE):
        raise _hidden_mask("compare")
    span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
    fixed = span, of_type(cmp_mode, CMPMODE, "cmp_mode")
    run("compare", _compare, fixed, [dst, src0, src1])


def compare_scalar(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: object,
    cmp_mode: CMPMODE,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """As compare, against a scalar, or against the first element of a tensor."""
    span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
    fixed = span, of_type(cmp_mode, CMPMODE, "cmp_mode")
    if isinstance(src1_scalar, LocalTensor):
        run("compare_scalar", _compare_scalar, fixed, [dst, src0, src1_scalar])
    else:
        if type(src0) is LocalTensor and not src0.dtype.is_float():
            check_scalar("compare_scalar", ops.COMPARE, cmp_mode, src1_scalar, src0.dtype)
        run("compare_scalar", _compare_scalar, fixed, [dst, src0], [src1_scalar])


def _select(
    span: Extent, mode: SelMode, dst: Pointer, bits: Pointer, src0: Pointer, src1: Pointer | Symbol
) -> None:
    for trip in trips(span, dst.dtype):
        chosen = reg.MaskReg()
        result = reg.RegTensor(dst.dtype)
        bits_index = 0 if mode is SelMode.VSEL_CMPMASK_SPR else trip.index
        _move_bits(ops.LOAD, chosen, bits, trip, bits_index)
        if mode is SelMode.VSEL_TENSOR_SCALAR_MODE:
            other = in_every_lane(src1, dst.dtype)
        else:
            assert isinstance(src1, Pointer)
            other = trip.load(src1, 2)
        reg.select(result, trip.load(src0, 1), other, chosen)
        trip.store(dst, result)


@_with_explicit_bits
def select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: object,
    sel_mode: SelMode,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: RepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """src0 where the bit of sel_mask is 1, and src1, a tensor or a scalar, where it is 0.

    In VSEL_TENSOR_SCALAR_MODE, a tensor as src1 stands for its first element.
    """
    if isinstance(sel_mode, BinaryRepeatParams):
        raise _hidden_mask("select")
    span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
    fixed = span, of_type(sel_mode, SelMode, "sel_mode")
    if sel_mode is not SelMode.VSEL_TENSOR_SCALAR_MODE:
        run("select", _select, fixed, [dst, sel_mask, src0, src1])
    elif isinstance(src1, LocalTensor):
        run("select_scalar", _select, fixed, [dst, sel_mask, src0, src1])
    else:
        run("select_scalar", _select, fixed, [dst, sel_mask, src0], [src1])
