"""Makes the register form of each element-wise row of the op table."""

from collections.abc import Callable
from typing import Any

from ascendsim.asc.arguments import of_type
from ascendsim.asc.reg.compute import record, scalar_for
from ascendsim.asc.reg.registers import MaskMergeMode, MaskReg, RegTensor, either
from ascendsim_isa.elementwise import ELEMENTWISE, Elementwise, Precision
from ascendsim_isa.errors import KernelError

Mode = MaskMergeMode | Precision | None


def operands(op: Elementwise, dst: Any, sources: tuple[Any, ...]) -> list[Any]:
    registers = sources[:-1] if op.form.endswith("scalar") else sources
    srcs: list[Any] = [
        either(x) for x in ((dst, *registers) if op.form.startswith("acc") else registers)
    ]
    return [*srcs, scalar_for(dst, sources[-1])] if op.form.endswith("scalar") else srcs


def _emit(op: Elementwise, dst: Any, sources: tuple[Any, ...], mask: MaskReg, mode: Mode) -> None:
    merging, precision = (
        mode is MaskMergeMode.MERGING,
        mode if isinstance(mode, Precision) else None,
    )
    if (merging and not op.merges) or (precision and not op.flushes) or not isinstance(mode, Mode):
        fix = "compute into another register, then reg.move under the mask." if merging else ""
        raise KernelError("argument", f"the 950 has no {op.name} with {mode}", fix=fix)
    record(
        op,
        [either(dst)],
        operands(op, dst, sources),
        of_type(mask, MaskReg, "mask"),
        precision,
        merging,
    )


def _function(op: Elementwise) -> Callable[..., None]:
    def unary(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
        _emit(op, dst, (src,), mask, mode)

    def binary(
        dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
    ) -> None:
        _emit(op, dst, (src0, src1), mask, mode)

    def with_scalar(
        dst: RegTensor, src: RegTensor, scalar: Any, mask: MaskReg, mode: Mode = None
    ) -> None:
        _emit(op, dst, (src, scalar), mask, mode)

    function: Callable[..., None] = (
        with_scalar if op.form.endswith("scalar") else unary if op.form == "unary" else binary
    )
    function.__name__ = function.__qualname__ = op.name
    modes = (
        " `mode` may be MaskMergeMode.MERGING." * op.merges
        + " `mode` may be a Precision." * op.flushes
    )
    function.__doc__ = f"dst = {op.formula}. For {', '.join(map(str, op.dtypes))}.{modes}"
    return function


def register_forms() -> dict[str, Callable[..., None]]:
    return {op.name: _function(op) for op in ELEMENTWISE.values() if op.on_registers}
