"""The element-wise half of the op table.

One row gives an instruction's register form, its two UB-tensor forms, the vendor's rules for each,
its footprint and its entry in the reference. `make generate` refreshes the reference and the
editor stubs after a change.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any

import numpy as np

from ascendsim_isa.formats import control
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector import arithmetic as lane
from ascendsim_isa.vector import rules
from ascendsim_isa.vector.arithmetic import Lanewise
from ascendsim_isa.vector.lanes import Lanes, Meaning
from ascendsim_isa.vector.program import Op, Step
from ascendsim_isa.vector.rules import (
    FB,
    I16_I32,
    I64,
    INT,
    SIGNED,
    Call,
    CallForm,
    F,
    Operand,
    Overlap,
    Types,
)


class Form(Enum):
    """The operands after dst. In the last two, dst is also the first input."""

    UNARY = auto()
    BINARY = auto()
    SCALAR = auto()
    ACCUMULATE = auto()
    ACCUMULATE_SCALAR = auto()


class Precision(IntEnum, metaclass=Listing):
    """How div, sqrt, exp and ln treat subnormals. All modes give the correctly rounded result."""

    INTRINSIC = 0
    PRECISION_1ULP_FTZ_TRUE = INTRINSIC
    PRECISION_0ULP_FTZ_TRUE = 1
    PRECISION_1ULP_FTZ_FALSE = 2
    PRECISION_0ULP_FTZ_FALSE = 3

    @property
    def flushes(self) -> bool:
        return self in (Precision.INTRINSIC, Precision.PRECISION_0ULP_FTZ_TRUE)


@dataclass(frozen=True)
class OnTensors:
    """How the tensor call differs from the register instruction."""

    name: str = ""
    without: Types = ()
    also: Types = ()
    not_modelled: Types = ()
    scalar_in_ub: bool = False  # The scalar may be one element of a tensor.
    running: bool = False  # src1 may carry a result from repeat to repeat.
    widens: bool = False  # float16 sources may go into a float32 dst.
    on_bits: bool = False  # Floats count as unsigned integers.


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Op):
    form: Form
    function: Lanewise
    formula: str
    then: Lanewise | None = None  # A second instruction, on the result of the first.
    on_registers: bool = True
    on_tensors: OnTensors | None = OnTensors()
    flushes: Types = ()  # The types whose subnormals it flushes by default.
    precisions: Mapping[DataType, tuple[Precision, ...]] = field(default_factory=dict)
    merges: bool = False  # It takes MaskMergeMode.MERGING.
    saturates: bool = False  # Control bit 53 makes its integer forms saturate.
    signed_src1: bool = False  # src1 has the signed type of the same width.

    @property
    def takes_scalar(self) -> bool:
        return self.form in (Form.SCALAR, Form.ACCUMULATE_SCALAR)

    @property
    def accumulates(self) -> bool:
        return self.form in (Form.ACCUMULATE, Form.ACCUMULATE_SCALAR)

    @cached_property
    def tensor(self) -> Call | None:
        """The rules of its tensor call. The mask/repeat form has 16- and 32-bit types alone."""
        how = self.on_tensors
        if how is None:
            return None
        kept = [dtype for dtype in self.dtypes if dtype not in (*how.without, t.MASK)]
        dtypes = (*kept, *how.also)
        count = CallForm(dtypes, self._operands(how, Overlap.WHOLE), how.not_modelled)
        operands = self._operands(how, Overlap.EACH_REPEAT)
        if how.running:
            operands = (*operands[:2], replace(operands[2], overlap=Overlap.RUNNING))
        binary = self.form in (Form.BINARY, Form.ACCUMULATE)
        fields = rules.BINARY_FIELDS if binary else rules.UNARY_FIELDS
        repeat = CallForm(rules.of_width(dtypes, 16, 32), operands, fields=fields)
        return Call(how.name or self.name, count, repeat, self.dtypes if self.on_registers else ())

    def _operands(self, how: OnTensors, overlap: Overlap) -> tuple[Operand, ...]:
        dst = Operand("dst", rules.same_or_float32 if how.widens else rules.same, overlap=overlap)
        if self.form in (Form.BINARY, Form.ACCUMULATE):
            second = rules.signed if self.signed_src1 else rules.same
            return dst, Operand("src0", overlap=overlap), Operand("src1", second, overlap=overlap)
        src = Operand("src", overlap=overlap)
        return (dst, src, rules.SCALAR_IN_UB) if how.scalar_in_ub else (dst, src)


def under_control(function: Lanewise, dtype: DataType, control_bits: int) -> Lanewise:
    """Half arithmetic saturates while control bit 48 is clear."""
    saturate = dtype is t.float16 and not control_bits & control.FLOAT_KEEPS_INF
    return lane.saturating_half(function) if saturate else function


def flushing(function: Lanewise) -> Lanewise:
    if function is lane.divide:
        return lane.flushing_divide
    if function is np.sqrt:  # No root is subnormal.
        return lambda x: np.sqrt(lane.flush(x))
    if function is lane.exp:  # The exp of a subnormal rounds to 1, which is the exp of zero.
        return lambda x: lane.flush(lane.exp(x))
    return lambda *operands: lane.flush(function(*map(lane.flush, operands)))


def _as_run(op: Elementwise, function: Lanewise, step: Step, control_bits: int) -> Lanewise:
    """One instruction of a row, under the step's precision and the control register."""
    dtype = step.dsts[0].dtype
    if dtype in op.flushes and (step.mode is None or step.mode.flushes):
        function = flushing(function)
    if op.saturates and dtype.is_int() and control_bits & control.INTEGER_SATURATES:
        function = lane.saturating_integer(function)
    return under_control(function, dtype, control_bits)


def _chained(first: Lanewise, second: Lanewise) -> Lanewise:
    return lambda *operands: second(first(*operands))


def _meanings(step: Step, control_bits: int) -> tuple[Meaning, ...]:
    op = step.op
    assert isinstance(op, Elementwise)
    function = _as_run(op, op.function, step, control_bits)
    if op.then:
        function = _chained(function, _as_run(op, op.then, step, control_bits))
    lanes = Lanes.of(step.dsts[0].dtype)
    inputs = [(position, lanes) for position in range(len(step.srcs))]
    return (Meaning(function, tuple(inputs), lanes, lanes.mask_bits),)


def _row(
    name: str,
    form: Form,
    mnemonics: str,
    dtypes: Types,
    function: Lanewise,
    formula: str,
    **traits: Any,
) -> Elementwise:
    timed_as = tuple(mnemonics.split())
    return Elementwise(
        name, timed_as, dtypes, _meanings, form=form, function=function, formula=formula, **traits
    )


def _reciprocal(x: Array) -> Array:
    return 1 / x


def _add_product(d: Array, a: Array, b: Array) -> Any:
    return lane.fused_multiply_add(a, b, d)


_I16_UP = (*I16_I32, *I64)
_LOGICAL = (*INT, t.MASK)
_U16_U32 = (t.uint16, t.uint32)

_ONE_ULP = (Precision.INTRINSIC, Precision.PRECISION_1ULP_FTZ_FALSE)
_MATH = {t.float16: _ONE_ULP, t.float32: _ONE_ULP}
_ROOT = _MATH | {t.float32: (*_ONE_ULP, Precision.PRECISION_0ULP_FTZ_FALSE)}
_QUOTIENT = _MATH | {t.float32: tuple(Precision)} | dict.fromkeys(_I16_UP, _ONE_ULP[:1])

_RUNNING = OnTensors(running=True)
_WITH_SCALAR = OnTensors(without=_U16_U32, scalar_in_ub=True)

# fmt: off
ELEMENTWISE = {row.name: row for row in (
    _row("add", Form.BINARY, "VADD", FB + INT, np.add, "src0 + src1",
         merges=True, saturates=True, on_tensors=_RUNNING),
    _row("sub", Form.BINARY, "VSUB", FB + INT, np.subtract, "src0 - src1",
         saturates=True, on_tensors=_RUNNING),
    _row("mul", Form.BINARY, "VMUL", FB + _I16_UP, np.multiply, "src0 * src1",
         saturates=True, on_tensors=_RUNNING),
    _row("div", Form.BINARY, "VDIV", F + _I16_UP, lane.divide, "src0 / src1",
         flushes=F, precisions=_QUOTIENT),
    _row("max", Form.BINARY, "VMAX", FB + INT, lane.maximum, "max(src0, src1)",
         merges=True, on_tensors=_RUNNING),
    _row("min", Form.BINARY, "VMIN", FB + INT, lane.minimum, "min(src0, src1)",
         merges=True, on_tensors=_RUNNING),
    _row("abs_sub", Form.BINARY, "VABSDIF", (*F, t.int64), lane.absolute_difference,
         "abs(src0 - src1)", saturates=True, on_tensors=OnTensors(without=(t.int64,))),
    _row("prelu", Form.BINARY, "VPRELU", F, lane.leaky_relu,
         "src0 if src0 >= +0, else src0 * src1"),
    _row("add_relu", Form.BINARY, "VADD VMAXS", (*F, t.int16, *I64), np.add, "max(src0 + src1, 0)",
         then=lane.relu, saturates=True, on_registers=False, on_tensors=_RUNNING),
    _row("sub_relu", Form.BINARY, "VSUB VMAXS", (*F, t.int16), np.subtract, "max(src0 - src1, 0)",
         then=lane.relu, saturates=True, on_registers=False,
         on_tensors=OnTensors(not_modelled=I64, running=True)),
    _row("bitwise_and", Form.BINARY, "VAND", _LOGICAL, np.bitwise_and, "src0 & src1"),
    _row("bitwise_or", Form.BINARY, "VOR", _LOGICAL, np.bitwise_or, "src0 | src1"),
    _row("bitwise_xor", Form.BINARY, "VXOR", _LOGICAL, np.bitwise_xor, "src0 ^ src1"),
    _row("shift_left", Form.BINARY, "VSHL", INT, lane.shift_left, "src0 << src1",
         signed_src1=True, on_tensors=OnTensors("shift_left_each")),
    _row("shift_right", Form.BINARY, "VSHR", INT, lane.shift_right, "src0 >> src1",
         signed_src1=True, on_tensors=OnTensors("shift_right_each")),
    _row("adds", Form.SCALAR, "VADDS", FB + INT, np.add, "src + scalar",
         saturates=True, on_tensors=_WITH_SCALAR),
    _row("subs", Form.SCALAR, "VADDS", (*FB, t.int16, t.int32, *I64), np.subtract, "src - scalar",
         saturates=True, on_registers=False, on_tensors=_WITH_SCALAR),
    _row("muls", Form.SCALAR, "VMULS", F + _I16_UP, np.multiply, "src * scalar",
         saturates=True, on_tensors=replace(_WITH_SCALAR, also=(t.bfloat16,))),
    _row("divs", Form.SCALAR, "VDIV", F + I64, lane.divide, "src / scalar",
         flushes=F, on_registers=False, on_tensors=_WITH_SCALAR),
    _row("maxs", Form.SCALAR, "VMAXS", FB + INT, lane.maximum, "max(src, scalar)",
         on_tensors=_WITH_SCALAR),
    _row("mins", Form.SCALAR, "VMINS", FB + INT, lane.minimum, "min(src, scalar)",
         on_tensors=_WITH_SCALAR),
    _row("leaky_relu", Form.SCALAR, "VLRELU", F, lane.leaky_relu,
         "src if src >= +0, else src * scalar"),
    _row("shift_lefts", Form.SCALAR, "VSHLS", INT, lane.shift_left, "src << scalar",
         on_tensors=OnTensors("shift_left")),
    _row("shift_rights", Form.SCALAR, "VSHRS", INT, lane.shift_right, "src >> scalar",
         on_tensors=OnTensors("shift_right")),
    _row("abs", Form.UNARY, "VABS", F + SIGNED, np.abs, "abs(src)"),
    _row("neg", Form.UNARY, "VNEG", F + SIGNED, np.negative, "-src"),
    _row("relu", Form.UNARY, "VRELU", (*F, t.int32, t.int64), lane.relu, "max(src, 0)"),
    _row("bitwise_not", Form.UNARY, "VNOT", _LOGICAL, np.invert, "~src",
         not_modelled=F, on_tensors=OnTensors(also=F, on_bits=True)),
    _row("sqrt", Form.UNARY, "VSQRT", F, np.sqrt, "sqrt(src)", flushes=F, precisions=_ROOT),
    _row("exp", Form.UNARY, "VEXP", F, lane.exp, "exp(src)",
         flushes=F, precisions=_MATH),
    _row("ln", Form.UNARY, "VLN", F, lane.in_float64(np.log), "ln(src)", flushes=F,
         precisions=_MATH),
    _row("log2", Form.UNARY, "VLN VMULS", F, lane.scaled_logarithm(1 / math.log(2)),
         "ln(src) * (1 / ln 2), in float32",
         flushes=(t.float32,), precisions=_MATH, on_tensors=None),
    _row("log10", Form.UNARY, "VLN VMULS", F, lane.scaled_logarithm(1 / math.log(10)),
         "ln(src) * (1 / ln 10), in float32",
         flushes=(t.float32,), precisions=_MATH, on_tensors=None),
    _row("rsqrt", Form.UNARY, "VSQRT VDIV", F, np.sqrt, "1 / sqrt(src), rounded twice",
         then=_reciprocal, flushes=F, on_registers=False),
    _row("reciprocal", Form.UNARY, "VDIV", F, _reciprocal, "1 / src",
         flushes=F, on_registers=False, on_tensors=OnTensors(not_modelled=I64)),
    _row("mul_add_dst", Form.ACCUMULATE, "VMULA", FB + _I16_UP, _add_product,
         "dst + src0 * src1, rounded once",
         saturates=True, on_tensors=OnTensors(without=(t.bfloat16, *I16_I32), widens=True)),
    _row("mul_dst_add", Form.ACCUMULATE, "VMADD", FB, lane.fused_multiply_add,
         "dst * src0 + src1, rounded once",
         not_modelled=I64, saturates=True, on_tensors=OnTensors("fused_mul_add", also=I64)),
    _row("fused_mul_add_relu", Form.ACCUMULATE, "VMADD VRELU", F, lane.fused_multiply_add,
         "max(dst * src0 + src1, 0)",
         then=lane.relu, on_registers=False, on_tensors=OnTensors(not_modelled=I64)),
    _row("axpy", Form.ACCUMULATE_SCALAR, "VAXPY", F, _add_product,
         "dst + src * scalar, rounded once",
         not_modelled=I64, saturates=True,
         on_tensors=OnTensors(also=(t.bfloat16, *I64), widens=True)),
)}
# fmt: on
