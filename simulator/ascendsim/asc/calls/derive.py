"""Makes the UB-tensor form of each element-wise row of the op table."""

from collections.abc import Callable
from functools import partial

from ascendsim.asc import reg
from ascendsim.asc.calls.extents import Extent, Mask, RepeatParams, extent
from ascendsim.asc.calls.legality import check_scalar
from ascendsim.asc.calls.library import Trip, in_every_lane, ordered_trips, run
from ascendsim.asc.naming import named
from ascendsim.asc.reg.registers import RegTensor, predicate, vector
from ascendsim.asc.reg.symbols import Symbol
from ascendsim.asc.reg.tracer import Pointer, tracing
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.vector.elementwise import ELEMENTWISE, Elementwise, Form, OnTensors
from ascendsim_isa.vector.program import Register, Scalar
from ascendsim_isa.vector.rules import Call
from ascendsim_isa.vector.tensor_calls import TENSOR_CALLS

_AXPY = ELEMENTWISE["axpy"]


def _in_type_of(result: RegTensor, source: RegTensor, trip: Trip) -> RegTensor:
    """Half sources widen for a float32 dst. The signed amounts of a shift keep their bits."""
    if source.dtype.bits == result.dtype.bits:
        return source.reinterpret_cast(result.dtype)
    wide = RegTensor(result.dtype)
    reg.cast(wide, source, trip.mask)
    return wide


def _body(
    op: Elementwise, span: Extent, dst: Pointer, src: Pointer, *last: Pointer | Symbol
) -> None:
    """`last` holds the second source or the scalar, if the op has one."""
    if op.on_tensors and op.on_tensors.on_bits:
        bits = t.unsigned_like(dst.dtype)
        dst = dst.reinterpret_cast(bits)
        src = src.reinterpret_cast(bits)
    # The library has no one instruction for these: it multiplies, rounds, and then adds.
    in_two_steps = op is _AXPY and (dst.dtype is not src.dtype or dst.dtype is t.bfloat16)
    for trip in ordered_trips(span, dst.dtype):
        result = trip.load(dst, 0) if op.accumulates else RegTensor(dst.dtype)
        first = _in_type_of(result, trip.load(src, 1), trip)
        if in_two_steps:
            factor = _in_type_of(result, in_every_lane(last[0], src.dtype), trip)
            reg.mul(first, first, factor, trip.mask)
            reg.add(result, result, first, trip.mask)
        else:
            srcs: list[Register | Scalar] = [vector(result)] if op.accumulates else []
            srcs.append(vector(first))
            srcs += [_last_operand(op, operand, result, trip) for operand in last]
            tracing().step(op, [vector(result)], srcs, predicate(trip.mask))
        trip.store(dst, result)


def _last_operand(
    op: Elementwise, operand: Pointer | Symbol, result: RegTensor, trip: Trip
) -> Register | Scalar:
    if not isinstance(operand, Pointer):
        return tracing().scalar(operand, result.dtype)
    if op.takes_scalar:
        return vector(in_every_lane(operand, result.dtype))
    return vector(_in_type_of(result, trip.load(operand, 2), trip))


def _require_scalar_in_ub(name: str, how: OnTensors, src: object) -> None:
    if not how.scalar_in_ub:
        each = f"{name}_each"
        if each in TENSOR_CALLS:
            fix = f"for an amount for each element, call asc.{each}."
        else:
            fix = "read the element with get_value."
        raise KernelError("argument", f"the scalar of {name} must be a number", fix=fix)
    if not isinstance(src, LocalTensor):
        raise KernelError(
            "argument",
            f"{name} with the scalar before the tensor is not modelled",
            fix="fill a tensor with asc.duplicate, and use the call that takes two tensors.",
        )


def _function(op: Elementwise, rules: Call, how: OnTensors) -> Callable[..., None]:
    name = rules.name
    body = partial(_body, op)

    def issue(span: Extent, tensors: list[LocalTensor], *scalars: object) -> None:
        run(name, body, (span,), tensors, scalars, type(span) is int)

    def unary(
        dst: LocalTensor,
        src: LocalTensor,
        count: Mask | None = None,
        repeat_times: int | None = None,
        repeat_params: RepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> None:
        issue(extent(count, repeat_times, repeat_params, mask, is_set_mask), [dst, src])

    def binary(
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
        issue(extent(count, repeat_times, repeat_params, mask, is_set_mask), [dst, src0, src1])

    def with_scalar(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: object,
        count: Mask | None = None,
        repeat_times: int | None = None,
        repeat_params: RepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> None:
        span = extent(count, repeat_times, repeat_params, mask, is_set_mask)
        if type(scalar) is LocalTensor:
            _require_scalar_in_ub(name, how, src)
            issue(span, [dst, src, scalar])
        else:
            if type(src) is LocalTensor and not src.dtype.is_float():
                check_scalar(name, op, None, scalar, src.dtype)
            issue(span, [dst, src], scalar)

    function: Callable[..., None] = binary
    if op.takes_scalar:
        function = with_scalar
    elif op.form is Form.UNARY:
        function = unary
    return named(function, name, _description(op, rules, how))


def _description(op: Elementwise, rules: Call, how: OnTensors) -> str:
    assert rules.count is not None
    sentences = [f"dst = {op.formula}.", f"For {', '.join(map(str, rules.count.dtypes))}."]
    if op.signed_src1:
        sentences.append("src1 is signed.")
    if how.scalar_in_ub:
        sentences.append("The scalar may be a tensor, whose first element is read.")
    if how.widens:
        sentences.append("Sources of float16 may have a float32 dst.")
    if op is _AXPY:
        sentences.append("Then, and for bfloat16, the product is rounded too.")
    return " ".join(sentences)


def tensor_forms() -> dict[str, Callable[..., None]]:
    return {
        op.tensor.name: _function(op, op.tensor, op.on_tensors)
        for op in ELEMENTWISE.values()
        if op.tensor and op.on_tensors
    }
