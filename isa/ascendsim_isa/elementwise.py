"""The element-wise half of the op table.

One row gives an instruction's register form, its UB-tensor form, its footprint and its entry in
the reference. `make generate` refreshes the reference and the editor stubs after a change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

import numpy as np

from ascendsim_isa import arithmetic as lane
from ascendsim_isa import control
from ascendsim_isa import dtypes as t
from ascendsim_isa.arithmetic import Lanewise
from ascendsim_isa.dtypes import Array, DataType
from ascendsim_isa.lanes import Lanes, Meaning
from ascendsim_isa.program import Op, Step

F = (t.float16, t.float32)
FB = (*F, t.bfloat16)
I16 = (t.int16, t.uint16, t.int32, t.uint32, t.int64, t.uint64)
INT = (t.int8, t.uint8, *I16)
SIGNED = (t.int8, t.int16, t.int32, t.int64)
LOGICAL = (*INT, t.MASK)

# The operands after dst. In the last two, dst is also the first input.
Form = Literal["unary", "binary", "scalar", "accumulate", "accumulate_scalar"]


class Precision(Enum):
    """How div, sqrt, exp and ln treat subnormals. All modes give the correctly rounded result."""

    INTRINSIC = 0
    PRECISION_1ULP_FTZ_TRUE = INTRINSIC
    PRECISION_0ULP_FTZ_TRUE = 1
    PRECISION_1ULP_FTZ_FALSE = 2
    PRECISION_0ULP_FTZ_FALSE = 3

    @property
    def flushes(self) -> bool:
        return self in (Precision.INTRINSIC, Precision.PRECISION_0ULP_FTZ_TRUE)


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Op):
    form: Form
    function: Lanewise
    formula: str
    tensor_name: str | None  # None: there is no tensor call.
    tensor_dtypes: tuple[DataType, ...]
    on_registers: bool
    flushes: bool  # It takes a Precision, and by default flushes subnormals.
    merges: bool  # It takes MaskMergeMode.MERGING.
    saturates: bool  # Control bit 53 makes its integer forms saturate.


def under_control(function: Lanewise, dtype: DataType, control_bits: int) -> Lanewise:
    """Half arithmetic saturates while control bit 48 is clear."""
    saturate = dtype is t.float16 and not control_bits & control.FLOAT_KEEPS_INF
    return lane.saturating_half(function) if saturate else function


def flushing(function: Lanewise) -> Lanewise:
    if function is lane.divide:
        return lane.flushing_divide
    if function is np.sqrt:  # No root is subnormal.
        return lambda x: np.sqrt(lane.flush(x))
    return lambda *operands: lane.flush(function(*map(lane.flush, operands)))


def _meanings(step: Step, control_bits: int) -> tuple[Meaning, ...]:
    op, dtype = step.op, step.dsts[0].dtype
    assert isinstance(op, Elementwise)
    function = op.function
    if op.flushes and dtype.is_float() and (step.mode or Precision.INTRINSIC).flushes:
        function = flushing(function)
    if op.saturates and dtype.is_int() and control_bits & control.INTEGER_SATURATES:
        function = lane.saturating_integer(function)
    lanes = Lanes.of(dtype)
    inputs = tuple((position, lanes) for position in range(len(step.srcs)))
    return (Meaning(under_control(function, dtype, control_bits), inputs, lanes, lanes.mask_bits),)


def _row(
    name: str,
    form: Form,
    mnemonics: str,
    dtypes: tuple[DataType, ...],
    function: Callable[..., Any],
    formula: str,
    traits: str = "",
    tensor: str | None = "",
) -> Elementwise:
    return Elementwise(
        name,
        tuple(mnemonics.split()),
        dtypes,
        _meanings,
        form=form,
        function=function,
        formula=formula,
        tensor_name=name if tensor == "" else tensor,
        tensor_dtypes=(*dtypes, t.bfloat16) if "bf16-tensors" in traits else dtypes,
        on_registers="tensor-only" not in traits,
        flushes="flushes" in traits,
        merges="merges" in traits,
        saturates="saturates" in traits,
    )


def _rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


def _add_product(d: Array, a: Array, b: Array) -> Any:
    return lane.fused_multiply_add(a, b, d)


_fma, _wide = lane.fused_multiply_add, lane.in_float64

# fmt: off
ELEMENTWISE = {row.name: row for row in (
    _row("add", "binary", "VADD", FB + INT, np.add, "src0 + src1", "merges saturates"),
    _row("sub", "binary", "VSUB", FB + INT, np.subtract, "src0 - src1", "saturates"),
    _row("mul", "binary", "VMUL", FB + I16, np.multiply, "src0 * src1", "saturates"),
    _row("div", "binary", "VDIV", F + I16, lane.divide, "src0 / src1", "flushes"),
    _row("max", "binary", "VMAX", FB + INT, lane.maximum, "max(src0, src1)", "merges"),
    _row("min", "binary", "VMIN", FB + INT, lane.minimum, "min(src0, src1)", "merges"),
    _row("abs_sub", "binary", "VABSDIF", (*F, t.int64), lane.absolute_difference,
         "abs(src0 - src1)", "saturates"),
    _row("prelu", "binary", "VPRELU", F, lane.leaky_relu, "src0 if src0 >= +0, else src0 * src1"),
    _row("add_relu", "binary", "VADD VMAXS", (*F, t.int16), lambda a, b: lane.relu(a + b),
         "max(src0 + src1, 0)", "tensor-only"),
    _row("sub_relu", "binary", "VSUB VMAXS", (*F, t.int16), lambda a, b: lane.relu(a - b),
         "max(src0 - src1, 0)", "tensor-only"),
    _row("bitwise_and", "binary", "VAND", LOGICAL, np.bitwise_and, "src0 & src1"),
    _row("bitwise_or", "binary", "VOR", LOGICAL, np.bitwise_or, "src0 | src1"),
    _row("bitwise_xor", "binary", "VXOR", LOGICAL, np.bitwise_xor, "src0 ^ src1"),
    _row("shift_left", "binary", "VSHL", INT, lane.shift_left, "src0 << src1",
         tensor="shift_left_each"),
    _row("shift_right", "binary", "VSHR", INT, lane.shift_right, "src0 >> src1",
         tensor="shift_right_each"),
    _row("adds", "scalar", "VADDS", FB + INT, np.add, "src + scalar", "saturates"),
    _row("subs", "scalar", "VADDS", FB + INT, np.subtract, "src - scalar", "saturates tensor-only"),
    _row("muls", "scalar", "VMULS", F + I16, np.multiply, "src * scalar", "saturates bf16-tensors"),
    _row("divs", "scalar", "VDIV", F + I16, lane.divide, "src / scalar", "flushes tensor-only"),
    _row("maxs", "scalar", "VMAXS", FB + INT, lane.maximum, "max(src, scalar)"),
    _row("mins", "scalar", "VMINS", FB + INT, lane.minimum, "min(src, scalar)"),
    _row("leaky_relu", "scalar", "VLRELU", F, lane.leaky_relu,
         "src if src >= +0, else src * scalar"),
    _row("shift_lefts", "scalar", "VSHLS", INT, lane.shift_left, "src << scalar",
         tensor="shift_left"),
    _row("shift_rights", "scalar", "VSHRS", INT, lane.shift_right, "src >> scalar",
         tensor="shift_right"),
    _row("abs", "unary", "VABS", F + SIGNED, np.abs, "abs(src)"),
    _row("neg", "unary", "VNEG", F + SIGNED, np.negative, "-src"),
    _row("relu", "unary", "VRELU", (*F, t.int32, t.int64), lane.relu, "max(src, 0)"),
    _row("bitwise_not", "unary", "VNOT", LOGICAL, np.invert, "~src"),
    _row("sqrt", "unary", "VSQRT", F, np.sqrt, "sqrt(src)", "flushes"),
    _row("exp", "unary", "VEXP", F, _wide(np.exp), "exp(src)", "flushes"),
    _row("ln", "unary", "VLN", F, _wide(np.log), "ln(src)", "flushes"),
    _row("log2", "unary", "VLN VMULS", F, _wide(np.log2), "log2(src)", "flushes", tensor=None),
    _row("log10", "unary", "VLN VMULS", F, _wide(np.log10), "log10(src)", "flushes", tensor=None),
    _row("rsqrt", "unary", "VSQRT VDIV", F, _rsqrt, "1 / sqrt(src), rounded twice",
         "flushes tensor-only"),
    _row("reciprocal", "unary", "VDIV", F, lambda x: 1 / x, "1 / src", "flushes tensor-only"),
    _row("mul_add_dst", "accumulate", "VMULA", FB, _add_product, "dst + src0 * src1, rounded once"),
    _row("mul_dst_add", "accumulate", "VMADD", FB, _fma, "dst * src0 + src1, rounded once",
         tensor="fused_mul_add"),
    _row("fused_mul_add_relu", "accumulate", "VMADD VRELU", F, lambda *x: lane.relu(_fma(*x)),
         "max(dst * src0 + src1, 0)", "tensor-only"),
    _row("axpy", "accumulate_scalar", "VAXPY", F, _add_product, "dst + src * scalar, rounded once"),
)}
# fmt: on
