"""Every call, form and type, against what the vendor's pages and library say of the 950.

The expectations are written out here by hand, and import nothing from the table under test.
"""

import inspect
import itertools

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_isa.vector.elementwise import ELEMENTWISE
from ascendsim_isa.vector.tensor_calls import TENSOR_CALLS
from harness import in_ub, scratch

TYPES = {x.short_name: x for x in vars(asc).values() if isinstance(x, asc.DataType)}
MODE = asc.RoundMode

F = "f16 f32 "
B = "bf16 "
I8 = "s8 u8 "
I16 = "s16 u16 "
I32 = "s32 u32 "
I64 = "s64 u64 "
INTEGERS = I8 + I16 + I32 + I64
WORDS = F + B + I16 + I32
BYTES = I8 + "f8e4m3 f8e5m2 hif8 f8e8m0 "
WHOLE_BYTES = BYTES + WORDS + I64 + "f64"

# The types of the count form, and of the mask/repeat form. None: there is no such form.
ON_TENSORS = {
    "add sub max min": (F + B + INTEGERS, WORDS),
    "mul": (WORDS + I64, WORDS),
    "div": (F + I16 + I32 + I64, F + I16 + I32),
    "abs_sub prelu leaky_relu sqrt exp ln rsqrt reciprocal fused_mul_add_relu": (F, F),
    "add_relu": (F + "s16 " + I64, F + "s16"),
    "sub_relu": (F + "s16", F + "s16"),
    "bitwise_and bitwise_or bitwise_xor": (INTEGERS, I16 + I32),
    "shift_left shift_right shift_left_each shift_right_each": (INTEGERS, I16 + I32),
    "bitwise_not": (F + INTEGERS, F + I16 + I32),
    "adds maxs mins": (F + B + I8 + "s16 s32 " + I64, F + B + "s16 s32"),
    "subs muls": (F + B + "s16 s32 " + I64, F + B + "s16 s32"),
    "divs mul_add_dst": (F + I64, F),
    "fused_mul_add axpy": (F + B + I64, F + B),
    "abs neg": (F + "s8 s16 s32 s64", F + "s16 s32"),
    "relu": (F + "s32 s64", F + "s32"),
    "truncate": (F + B, None),
    "exp_sub": (F, None),
    "compare compare_scalar": (F + B + INTEGERS, F + B + INTEGERS),
    "select select_scalar duplicate": (WHOLE_BYTES, WHOLE_BYTES),
    "create_vec_index": (F + "s8 s16 s32 s64", None),
    "copy": (WHOLE_BYTES, WORDS),
    "interleave de_interleave": (WHOLE_BYTES, None),
    "mull": (I32, None),
    "mul_cast": ("f16 s64", "f16"),
    "add_relu_cast sub_relu_cast": (F + "s16 s64", F + "s16"),
    "muls_cast": ("f32", None),
    "bilinear_interpolation": (None, "f16"),
    "gatherb": (None, WHOLE_BYTES),
    "brcb": (None, WORDS),
    "gather scatter": (WHOLE_BYTES, WORDS + I64 + "f64"),
    "reduce_sum": (F + I64, F),
    "reduce_max reduce_min": (F + I16 + I32 + I64, F + I16 + I32),
    "whole_reduce_sum whole_reduce_max whole_reduce_min repeat_reduce_sum": (None, F + I16 + I32),
    "block_reduce_sum block_reduce_max block_reduce_min pair_reduce_sum": (None, F),
}

ON_REGISTERS = {
    "add sub max min adds maxs mins": F + B + INTEGERS,
    "mul mul_add_dst": WORDS + I64,
    "div muls": F + I16 + I32 + I64,
    "abs_sub": F + "s64",
    "prelu leaky_relu sqrt exp ln log2 log10 axpy pair_reduce_elem": F,
    "bitwise_and bitwise_or bitwise_xor bitwise_not": INTEGERS,
    "shift_left shift_right shift_lefts shift_rights": INTEGERS,
    "abs neg": F + "s8 s16 s32 s64",
    "relu": F + "s32 s64",
    "mul_dst_add truncate": F + B,
    "reduce_sum reduce_max reduce_min": F + I16 + I32 + I64,
    "reduce_data_block": F + I16 + I32,
}

FIVE = "RINT FLOOR CEIL ROUND TRUNC "
TENSOR_CASTS = {
    "f32>f16": FIVE + "NONE ODD",
    "f16>s8 f16>u8 f16>s4 s16>f16 s32>f32 s32>f16": FIVE + "NONE",
    "f32>f32 f32>bf16 f32>s16 f32>s32 f32>s64 f16>s16 f16>s32 f16>bf16 s64>f32": FIVE,
    "bf16>f16 bf16>s32 bf16>f4e2m1 bf16>f4e1m2": FIVE,
    "f32>f8e4m3 f32>f8e5m2": "RINT",
    "f32>hif8 f16>hif8": "ROUND HYBRID",
    "f16>f32 bf16>f32 hif8>f16 hif8>f32 f8e4m3>f32 f8e5m2>f32 f4e2m1>bf16 f4e1m2>bf16": "NONE",
    "s64>s32 s32>u8 s32>s16 s32>u16 s32>s64 u32>u8 u32>s16 u32>u16 u16>u8 u16>u32": "NONE",
    "s16>s4 s16>u8 s16>s32 s16>u32 s16>f32 s8>s16 s8>s32 s8>f16 u8>u16 u8>u32 u8>f16": "NONE",
    "s4>s16 s4>f16 s4>bf16": "NONE",
}


def spread(table):
    return {name: value for names, value in table.items() for name in names.split()}


def refusal(attempt, *arguments):
    """The text of the argument error, or "" if the call is taken."""
    try:
        attempt(*arguments)
    except ascendsim.KernelError as error:
        assert error.kind == "argument", str(error)
        return str(error)
    return ""


def in_a_kernel(body):
    """Runs body(y, a, b) on three tensors of zero bytes."""
    in_ub(body, *[np.zeros(1024, np.uint8)] * 3)


def signed(tensor):
    return tensor.reinterpret_cast(TYPES.get(f"s{tensor.dtype.bits}"))


def sum_type(dtype):
    return {asc.int16: asc.int32, asc.uint16: asc.uint32}.get(dtype, dtype)


def call_on_tensors(name, repeat, y, a, b):
    """One call that is legal but for its types, which are those of the three tensors."""
    lanes = a.dtype.lanes
    unary = (8, 1, asc.UnaryRepeatParams()) if repeat else (lanes,)
    binary = (8, 1, asc.BinaryRepeatParams()) if repeat else (lanes,)
    bits = b.reinterpret_cast(asc.uint8)
    function = getattr(asc, name.replace("select_scalar", "select"))
    parameters = inspect.signature(function).parameters
    if name.endswith("_cast"):
        narrow = {asc.float32: asc.float16, asc.int64: asc.int32}.get(y.dtype, asc.int8)
        y = y.reinterpret_cast(narrow)
    if name == "copy":
        function(y, a, *((8, 1, asc.CopyRepeatParams(1, 1, 8, 8)) if repeat else (8,)))
    elif name in ("interleave", "de_interleave", "mull"):
        function(y, y[2 * lanes], a, b, 8)
    elif name == "bilinear_interpolation":
        function(y, a, b.reinterpret_cast(asc.uint32), a, 8, 1, False, 1, 128, 1, b)
    elif name == "gatherb":
        function(y, a, b.reinterpret_cast(asc.uint32), 1, asc.GatherRepeatParams())
    elif name in ("gather", "scatter"):
        function(y, a, b.reinterpret_cast(asc.uint32), 0, *((1, 1, 8) if repeat else (1,)))
    elif name == "compare":
        function(bits, a, a, asc.CMPMODE.LT, *binary)
    elif name == "compare_scalar":
        function(bits, a, 0, asc.CMPMODE.LT, *unary)
    elif name == "select":
        function(y, bits, a, a, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, *binary)
    elif name == "select_scalar":
        function(y, bits, a, 0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, *binary)
    elif name in ("duplicate", "create_vec_index"):
        function(y, 0, *((8, 1, 1, 8, True) if repeat else (8,)))
    elif name == "truncate":
        function(y, a, MODE.CAST_RINT, 8)
    elif name == "exp_sub":
        function(y.reinterpret_cast(asc.float32), a, b, 8)
    elif name == "brcb":
        function(y, a, 1, asc.BrcbRepeatParams())
    elif name.startswith("reduce"):
        function(y, a, b, *((8, 1, 8) if repeat else (8,)))
    elif "reduce" in name:
        if name in ("whole_reduce_sum", "repeat_reduce_sum"):
            y = y.reinterpret_cast(sum_type(y.dtype))
        function(y, a, *[1] * (6 if name == "repeat_reduce_sum" else 5))
    elif "src1" in parameters:
        function(y, a, signed(b) if name.endswith("each") else b, *binary)
    elif "scalar" in parameters:
        function(y, a, 1, *unary)
    else:
        function(y, a, *unary)


def test_the_expectations_cover_every_row():
    assert {*spread(ON_TENSORS), "cast", "data_copy"} == set(TENSOR_CALLS)
    assert {op.name for op in ELEMENTWISE.values() if op.on_registers} <= set(spread(ON_REGISTERS))


@pytest.mark.parametrize(("name", "forms"), spread(ON_TENSORS).items(), ids=lambda x: str(x)[:20])
def test_each_form_of_a_tensor_call_takes_its_types_and_no_others(name, forms):
    def body(*tensors):
        for repeat, expected in enumerate(forms):
            if expected is None:
                continue
            taken = set()
            for short_name, dtype in TYPES.items():
                typed = [tensor.reinterpret_cast(dtype) for tensor in tensors]
                if not refusal(call_on_tensors, name, repeat, *typed):
                    taken.add(short_name)
            assert taken == set(expected.split()), f"repeat form: {bool(repeat)}"

    in_a_kernel(body)


@asc.vf
def call_on_registers(name, y, x):
    function = getattr(reg, name)
    parameters = inspect.signature(function).parameters
    value = reg.RegTensor(x.dtype)
    sums = name in ("reduce_sum", "reduce_data_block")
    result = reg.RegTensor(sum_type(x.dtype) if sums else x.dtype)
    every = reg.create_mask(asc.uint8)
    reg.load_align(value, x)
    reg.load_align(result, y.reinterpret_cast(result.dtype))
    if "src1" in parameters:
        function(result, value, signed(value) if "shift" in name else value, every)
    elif "scalar" in parameters:
        function(result, value, 1, every)
    else:
        function(result, value, every)
    reg.store_align(y.reinterpret_cast(result.dtype), result, every)


@pytest.mark.parametrize(("name", "expected"), spread(ON_REGISTERS).items(), ids=lambda x: x[:20])
def test_a_register_instruction_takes_its_types_and_no_others(name, expected):
    def body(y, x, _):
        taken = {
            short_name
            for short_name, dtype in TYPES.items()
            if not refusal(call_on_registers, name, y, x.reinterpret_cast(dtype))
        }
        assert taken == set(expected.split())

    in_a_kernel(body)


def casts_taken(cast):
    taken = {}

    def body(y, x, _):
        for source, target, mode in itertools.product(TYPES, TYPES, MODE):
            typed = y.reinterpret_cast(TYPES[target]), x.reinterpret_cast(TYPES[source])
            if not refusal(cast, *typed, mode):
                taken.setdefault(f"{source}>{target}", set()).add(mode.name.removeprefix("CAST_"))

    with ascendsim.Simulator(values=False, checks=False):
        in_a_kernel(body)
    return taken


def test_tensor_casts_take_their_modes_and_no_others():
    def cast(y, x, mode):
        asc.set_deq_scale(1.0)
        asc.cast(y, x, mode, 8)

    expected = {pair: set(modes.split()) for pair, modes in spread(TENSOR_CASTS).items()}
    assert casts_taken(cast) == expected


def test_register_casts_take_their_modes_and_no_others():
    @asc.vf
    def cast(y, x, mode):
        every = reg.create_mask(asc.uint8)
        reg.cast(reg.RegTensor(y.dtype), reg.RegTensor(x.dtype), every, mode)

    expected = {}
    for pair, modes in (
        spread(TENSOR_CASTS) | {"bf16>f8e8m0": "NONE", "f8e8m0>bf16": "NONE"}
    ).items():
        expected[pair] = set((FIVE + "NONE" if modes == "NONE" else modes).split())
        if "RINT" in modes and pair != "f32>bf16":
            expected[pair].add("NONE")
    del expected["f32>f32"], expected["s32>f16"]
    assert casts_taken(cast) == expected


def test_precision_modes():
    @asc.vf
    def call(name, dtype, mode):
        value = reg.RegTensor(dtype)
        sources = [value, value] if name in ("div", "add") else [value]
        getattr(reg, name)(value, *sources, reg.create_mask(dtype), mode)

    one_ulp = {"INTRINSIC", "PRECISION_1ULP_FTZ_FALSE"}
    expected = {
        ("div", "f32"): one_ulp | {"PRECISION_0ULP_FTZ_TRUE", "PRECISION_0ULP_FTZ_FALSE"},
        ("sqrt", "f32"): one_ulp | {"PRECISION_0ULP_FTZ_FALSE"},
        ("div", "f16"): one_ulp,
        ("sqrt", "f16"): one_ulp,
        ("div", "s32"): {"INTRINSIC"},
        ("add", "f32"): set(),
    }
    expected |= dict.fromkeys(itertools.product(["exp", "ln", "log2", "log10"], F.split()), one_ulp)

    def body(*_):
        for (name, dtype), modes in expected.items():
            taken = {x.name for x in reg.Precision if not refusal(call, name, TYPES[dtype], x)}
            assert taken == modes, (name, dtype)

    in_a_kernel(body)


def test_operands_of_another_type():
    def body(*tensors):
        def refused(call, types, *rest):
            typed = [x.reinterpret_cast(TYPES[to]) for x, to in zip(tensors, types.split())]  # noqa: B905
            return refusal(call, *typed, *rest)

        assert not refused(asc.mul_add_dst, "f32 f16 f16", 8)
        assert refused(asc.mul_add_dst, "f32 f16 f32", 8)
        assert refused(asc.mul_add_dst, "f16 f32 f32", 8)
        assert refused(asc.fused_mul_add, "f32 f16 f16", 8)
        assert refused(asc.axpy, "f32 bf16", 2.0, 8)
        assert "different types" in refused(asc.add, "f32 f32 s32", 8)
        assert "different types" in refused(asc.muls, "f32 f32 f16", 8)
        assert "as int32" in refused(asc.shift_right_each, "u32 u32 u32", 8)
        assert refused(asc.shift_right_each, "s32 s32 s16", 8)
        assert refused(asc.compare, "f32 f32 f32", asc.CMPMODE.LT, 64)
        assert refused(asc.whole_reduce_sum, "s16 s16", 8, 1, 1, 1, 8)

    in_a_kernel(body)


def test_what_the_950_has_and_we_lack_is_not_blamed_on_it():
    def body(y, x, bits):
        wide = x.reinterpret_cast(asc.int64)
        half = y.reinterpret_cast(asc.float16)
        params = asc.BinaryRepeatParams()
        relation = asc.CMPMODE.LT
        attempts = [
            lambda: asc.brcb(scratch(256, asc.int64), wide, 1, asc.BrcbRepeatParams()),
            lambda: asc.brcb(y, x, 1, asc.BrcbRepeatParams()),
            lambda: asc.cast(half, x.reinterpret_cast(asc.float64), MODE.CAST_RINT, 8),
            lambda: asc.subs(half, 1.0, half, 8),
            lambda: asc.set_deq_scale(1.0, 5, True),
            lambda: asc.compare(half, half, relation, 128, params),
            lambda: asc.compare(half, half, cmp_mode=relation, mask=128, repeat_params=params),
            lambda: asc.select(half, bits, half, 1, params),
            lambda: asc.select(half, bits, half, repeat_times=1, repeat_params=params),
        ]
        for attempt in attempts:
            assert "not modelled" in refusal(attempt)

    in_a_kernel(body)


def test_no_way_round_a_missing_cast_loses_values():
    def body(y, x, _):
        def advice(source, target):
            typed = y.reinterpret_cast(target), x.reinterpret_cast(source)
            return refusal(asc.cast, *typed, MODE.CAST_RINT, 8)

        assert "float16 first, with CAST_ODD" in advice(asc.float32, asc.int8)
        assert "int32 first" in advice(asc.float32, asc.uint16)
        assert "first" not in advice(asc.uint32, asc.float32)
        assert "first" not in advice(asc.int32, asc.uint32)

    in_a_kernel(body)


def test_a_mode_in_the_place_of_a_layout_is_refused():
    @asc.vf
    def cast(*_):
        wide = reg.RegTensor(asc.float32)
        every = reg.create_mask(asc.float32)
        reg.cast(reg.RegTensor(asc.float16), wide, every, MODE.CAST_RINT, reg.SatMode.SAT)

    assert "RegLayout" in refusal(in_a_kernel, cast)
