"""Makes the UB-tensor form of each element-wise row of the op table."""

from collections.abc import Callable
from typing import Any

from ascendsim.asc.arguments import require_dtype, require_same_dtype
from ascendsim.asc.calls.library import Extent, Mask, RepeatParams, extent, run, trips
from ascendsim.asc.reg.derive import operands
from ascendsim.asc.reg.registers import RegTensor, predicate, vector
from ascendsim.asc.reg.tracer import Pointer, tracing
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.elementwise import ELEMENTWISE, Elementwise


def _body(op: Elementwise, span: Extent, dst: Pointer, *sources: Any) -> None:
    name = op.tensor_name or op.name
    require_same_dtype(name, (x.dtype for x in (dst, *sources) if isinstance(x, Pointer)))
    require_dtype(name, dst.dtype, op.tensor_dtypes)
    for trip in trips(span, dst.dtype):
        result = trip.load(dst, 0) if op.form.startswith("acc") else RegTensor(dst.dtype)
        loaded = tuple(
            trip.load(x, k) if isinstance(x, Pointer) else x for k, x in enumerate(sources, 1)
        )
        tracing().step(op, [vector(result)], operands(op, result, loaded), predicate(trip.mask))
        trip.store(dst, result)


def _function(op: Elementwise, name: str) -> Callable[..., None]:
    def issue(span: Extent, tensors: list[LocalTensor], *scalars: Any) -> None:
        run(name, _body, (op, span), tensors, scalars, type(span) is int)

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
        scalar: Any,
        count: Mask | None = None,
        repeat_times: int | None = None,
        repeat_params: RepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Mask | None = None,
    ) -> None:
        issue(extent(count, repeat_times, repeat_params, mask, is_set_mask), [dst, src], scalar)

    function: Callable[..., None] = (
        with_scalar if op.form.endswith("scalar") else unary if op.form == "unary" else binary
    )
    function.__name__ = function.__qualname__ = name
    dtypes = ", ".join(dtype.name for dtype in op.tensor_dtypes if dtype.kind != "mask")
    function.__doc__ = f"dst = {op.formula}. For {dtypes}."
    return function


def tensor_forms() -> dict[str, Callable[..., None]]:
    return {
        op.tensor_name: _function(op, op.tensor_name)
        for op in ELEMENTWISE.values()
        if op.tensor_name
    }
