"""Each element-wise row, in both its forms, against plain Python arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

import exact
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.timing.vector.instruction_table import row_for
from ascendsim_isa.formats.cast_rules import REGISTER_CASTS
from ascendsim_isa.formats.dtypes import MASK
from ascendsim_isa.vector.elementwise import ELEMENTWISE, Form
from harness import assert_same, fault, in_ub


def single(value):
    return Fraction(exact.to_float(Fraction(value), "float32"))


# Of (dst, first source, second source), exactly; `fit` rounds to the type.
REFERENCE = {
    "add adds": lambda d, a, b, fit: a + b,
    "sub subs": lambda d, a, b, fit: a - b,
    "mul muls": lambda d, a, b, fit: a * b,
    "div divs": lambda d, a, b, fit: Fraction(a) / b,
    "max maxs": lambda d, a, b, fit: max(a, b),
    "min mins": lambda d, a, b, fit: min(a, b),
    "abs_sub": lambda d, a, b, fit: abs(a - b),
    "prelu leaky_relu": lambda d, a, b, fit: a if a > 0 else a * b,
    "add_relu": lambda d, a, b, fit: max(a + b, 0),
    "sub_relu": lambda d, a, b, fit: max(a - b, 0),
    "bitwise_and": lambda d, a, b, fit: a & b,
    "bitwise_or": lambda d, a, b, fit: a | b,
    "bitwise_xor": lambda d, a, b, fit: a ^ b,
    "bitwise_not": lambda d, a, b, fit: ~a,
    "shift_left shift_lefts": lambda d, a, b, fit: a << b,
    "shift_right shift_rights": lambda d, a, b, fit: a >> b,
    "abs": lambda d, a, b, fit: abs(a),
    "neg": lambda d, a, b, fit: -a,
    "relu": lambda d, a, b, fit: max(a, 0),
    "sqrt": lambda d, a, b, fit: math.sqrt(a),
    "exp": lambda d, a, b, fit: math.exp(a),
    "ln": lambda d, a, b, fit: math.log(a),
    "log2": lambda d, a, b, fit: single(single(math.log(a)) * single(1.4426950408889634)),
    "log10": lambda d, a, b, fit: single(single(math.log(a)) * single(0.43429448190325176)),
    "rsqrt": lambda d, a, b, fit: 1 / Fraction(fit(math.sqrt(a))),
    "reciprocal": lambda d, a, b, fit: 1 / a,
    "mul_add_dst axpy": lambda d, a, b, fit: d + a * b,
    "axpy_in_two_steps": lambda d, a, b, fit: d + Fraction(fit(a * b)),
    "mul_dst_add": lambda d, a, b, fit: d * a + b,
    "fused_mul_add_relu": lambda d, a, b, fit: max(d * a + b, 0),
}
BY_NAME = {name: function for names, function in REFERENCE.items() for name in names.split()}


def tensor_types(op):
    return op.tensor.count.dtypes if op.tensor else ()


CASES = [
    (op, dtype)
    for op in ELEMENTWISE.values()
    for dtype in dict.fromkeys(op.dtypes + tensor_types(op))
    if dtype is not MASK and not (op.name == "bitwise_not" and dtype.is_float())
]
ROOM = 512


def count_for(dtype):
    """A whole register, and a tail that ends inside a block."""
    return dtype.lanes + dtype.lanes // 8 + 3


def operands(op, dtype):
    random = np.random.default_rng(len(op.name))
    if dtype.is_float():
        signs = (
            1
            if op.form is Form.UNARY and op.flushes and op.name != "exp"
            else random.choice([-1, 1], (3, ROOM))
        )
        d, a, b = (signs * random.uniform(0.1, 6, (3, ROOM))).astype(dtype.storage)
    else:
        d, a, b = random.integers(-120 * dtype.is_signed(), 120, (3, ROOM)).astype(dtype.storage)
        b = random.integers(1, 70, ROOM).astype(dtype.storage)
    return d, a, np.full_like(b, b[0]) if op.takes_scalar else b


def expected(op, dtype, d, a, b):
    def fit(value):
        if dtype.is_float():
            return exact.to_float(Fraction(value), dtype.name) if value else 0.0
        half = 1 << dtype.bits - 1 if dtype.is_signed() else 0
        return (int(value) + half) % (1 << dtype.bits) - half

    name = "axpy_in_two_steps" if (op.name, dtype) == ("axpy", asc.bfloat16) else op.name
    number = (lambda x: Fraction(float(x))) if dtype.is_float() else int
    return [
        fit(BY_NAME[name](*map(number, row), fit))
        for row in zip(d[: count_for(dtype)], a, b, strict=False)
    ]


@pytest.mark.parametrize(("op", "dtype"), CASES, ids=lambda x: x.name)
def test_both_forms(op, dtype):
    count = count_for(dtype)
    d, a, b = operands(op, dtype)
    wanted = np.array(expected(op, dtype, d, a, b), dtype.storage)
    scalar = float(b[0]) if dtype.is_float() else int(b[0])

    def sources(first, second):
        if op.form is Form.UNARY:
            return (first,)
        if op.signed_src1:
            second = second.reinterpret_cast(getattr(asc, f"int{dtype.bits}"))
        return first, scalar if op.takes_scalar else second

    @asc.vf
    def on_registers(*tensors):
        left, registers = reg.counter(count), [reg.RegTensor(dtype) for _ in tensors]
        for at in asc.range(0, count, dtype.lanes):
            for register, tensor in zip(registers, tensors, strict=True):
                reg.load_align(register, tensor[at:])
            getattr(reg, op.name)(
                registers[0], *sources(*registers[1:]), reg.update_mask(dtype, left)
            )
            reg.store_align(tensors[0][at:], registers[0], reg.create_mask(dtype))

    if dtype in tensor_types(op):
        result = in_ub(
            lambda z, x, y: getattr(asc, op.tensor.name)(z, *sources(x, y), count), d, a, b
        )[0]
        assert_same(result, np.concatenate([wanted, d[count:]]))
    if op.on_registers and dtype in op.dtypes:
        end = asc.align_up(count, dtype.lanes)
        assert_same(
            in_ub(on_registers, d, a, b)[0][:end],
            np.append(wanted, np.zeros(end - count, wanted.dtype)),
        )


def test_every_legal_cast_has_a_timing():
    assert all(row_for("VCVT", f"{a.short_name}>{b.short_name}").latency for a, b in REGISTER_CASTS)


def test_a_type_or_mode_that_the_950_lacks_is_refused_with_the_way_round():
    bf16, f32, i8 = (np.ones(128, name) for name in ("bfloat16", "float32", "int8"))
    assert "cast to float32" in fault("argument", in_ub, lambda x: asc.exp(x, x, 64), bf16)
    assert "cast to float16 first" in fault(
        "argument", in_ub, lambda y, x: asc.cast(y, x, asc.RoundMode.CAST_RINT, 64), i8, f32
    )
    assert "CAST_RINT" in fault(
        "argument", in_ub, lambda y, x: asc.cast(y, x, asc.RoundMode.CAST_ODD, 64), bf16, f32
    )


def test_a_name_that_we_lack_says_so():
    with pytest.raises(AttributeError, match="the 950 does not have"):
        _ = asc.mmad_with_sparse
    with pytest.raises(AttributeError, match=r"Did you mean asc\.data_copy_pad"):
        _ = asc.DataCopyPad
    with pytest.raises(AttributeError, match=r"reg\.load_unalign_pre"):
        _ = reg.LoadUnAlignPre
    with pytest.raises(AttributeError, match="it has GM, A1"):
        _ = asc.TPosition.L1
