"""Makes the register form of each element-wise row of the op table."""

from collections.abc import Callable
from typing import Any

from ascendsim.asc.arguments import of_type, require_dtype, require_operand_dtype
from ascendsim.asc.enums import MaskMergeMode
from ascendsim.asc.naming import named
from ascendsim.asc.reg.compute import record, scalar_for
from ascendsim.asc.reg.counting import with_carry
from ascendsim.asc.reg.registers import MaskReg, RegTensor, either, vector
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.vector.counting import ADD_CARRY, SUB_CARRY
from ascendsim_isa.vector.elementwise import ELEMENTWISE, Elementwise, Form, Precision
from ascendsim_isa.vector.program import Register, Scalar
from ascendsim_isa.vector.rules import signed

Mode = MaskMergeMode | Precision | None

_WITH_CARRY = {"add": ADD_CARRY, "sub": SUB_CARRY}


def _signed_amounts(op: Elementwise, values: RegTensor, amounts: RegTensor) -> RegTensor:
    """The amounts of a shift, checked, and then seen in the type of the values."""
    dtype = vector(values).dtype
    require_dtype(op.name, dtype, op.dtypes)
    require_operand_dtype(op.name, dtype, "src1", vector(amounts).dtype, signed(dtype))
    return amounts.reinterpret_cast(dtype)


def _require_mode(op: Elementwise, dtype: DataType, mode: Mode) -> None:
    if mode is None or mode is MaskMergeMode.ZEROING:
        return
    if mode is MaskMergeMode.MERGING:
        if not op.merges:
            raise KernelError(
                "argument",
                f"the 950 has no {op.name} with MaskMergeMode.MERGING",
                fix="compute into another register, then reg.move under the mask.",
            )
        return
    if not isinstance(mode, Precision):
        raise KernelError(
            "argument",
            f"mode must be a MaskMergeMode or a Precision, not {type(mode).__name__}",
            fix="give a member. MaskMergeMode(number) makes one from the field of a Struct.",
        )
    require_dtype(op.name, dtype, op.dtypes, op.not_modelled)
    legal = op.precisions.get(dtype, ())
    if mode not in legal:
        names = " or ".join(f"Precision.{precision.name}" for precision in legal)
        raise KernelError(
            "argument",
            f"the 950 has no {op.name} of {dtype} with Precision.{mode.name}",
            fix=f"use {names}." if legal else "leave the mode out.",
        )


def _emit(op: Elementwise, dst: Any, sources: tuple[Any, ...], mask: MaskReg, mode: Mode) -> None:
    target = either(dst)
    _require_mode(op, target.dtype, mode)
    if op.signed_src1:
        sources = sources[0], _signed_amounts(op, *sources)
    srcs: list[Register | Scalar] = [target] if op.accumulates else []
    if op.takes_scalar:
        srcs += [either(sources[0]), scalar_for(dst, sources[1])]
    else:
        srcs += map(either, sources)
    precision = mode if isinstance(mode, Precision) else None
    merging = mode is MaskMergeMode.MERGING
    record(op, [target], srcs, of_type(mask, MaskReg, "mask"), precision, merging)


def _function(op: Elementwise) -> Callable[..., None]:
    def unary(dst: RegTensor, src: RegTensor, mask: MaskReg, mode: Mode = None) -> None:
        _emit(op, dst, (src,), mask, mode)

    def binary(
        dst: RegTensor, src0: RegTensor, src1: RegTensor, mask: MaskReg, mode: Mode = None
    ) -> None:
        _emit(op, dst, (src0, src1), mask, mode)

    def carrying(
        dst: RegTensor,
        src0: RegTensor,
        src1: RegTensor,
        mask: MaskReg,
        mode: Mode = None,
        *,
        carry: MaskReg | None = None,
    ) -> None:
        if carry is None:
            _emit(op, dst, (src0, src1), mask, mode)
        elif mode in (None, MaskMergeMode.ZEROING):
            with_carry(_WITH_CARRY[op.name], carry, dst, (src0, src1), mask)
        else:
            raise KernelError("argument", f"{op.name} with a carry takes no mode")

    def with_scalar(
        dst: RegTensor, src: RegTensor, scalar: object, mask: MaskReg, mode: Mode = None
    ) -> None:
        _emit(op, dst, (src, scalar), mask, mode)

    function: Callable[..., None] = binary
    if op.takes_scalar:
        function = with_scalar
    elif op.form is Form.UNARY:
        function = unary
    elif op.name in _WITH_CARRY:
        function = carrying
    return named(function, op.name, _description(op))


def _description(op: Elementwise) -> str:
    sentences = [f"dst = {op.formula}.", f"For {', '.join(map(str, op.dtypes))}."]
    if op.signed_src1:
        sentences.append("src1 is signed.")
    if op.merges:
        sentences.append("`mode` may be MaskMergeMode.MERGING.")
    if op.precisions:
        sentences.append("`mode` may be a Precision.")
    if op.name in _WITH_CARRY:
        sentences.append(f"`carry` starts a chain of {op.name}_c.")
    return " ".join(sentences)


def register_forms() -> dict[str, Callable[..., None]]:
    return {op.name: _function(op) for op in ELEMENTWISE.values() if op.on_registers}
