"""The worked examples of the vendor's API pages, run through the DSL."""

import re

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from harness import in_ub
from reference_data import one_test_per_record

OUR_NAMES = {
    **{name: f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
    "ReduceRepeat": "whole_reduce_sum",
    "Compares": "compare_scalar",
    "ReducePairElem": "pair_reduce_sum",
    "ReduceDataBlock": "block_reduce_sum",
    "Reg.Reduce": "reduce_sum",
    "Reg.ReduceDataBlock": "reduce_data_block",
    "MulAddRelu": "fused_mul_add_relu",
}
ROOM = 4096  # Elements in every tensor, so that whole registers and repeats fit.


def pytest_generate_tests(metafunc):
    one_test_per_record(
        metafunc, "record", "api_examples.json", "examples", lambda k, r: f"{k}-{r['api']}"
    )


class Example:
    def __init__(self, record):
        self.api = record["api"]
        self.args = record["args"]
        self.record = record
        bare = self.api.removeprefix("Reg.")
        spelled = OUR_NAMES.get(self.api) or (bare != "Compares" and OUR_NAMES.get(bare))
        self.name = spelled or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", bare).lower()
        self.inputs = dict(record["input"])
        if "src_fill" in self.inputs:
            fill = self.inputs.pop("src_fill")
            if not isinstance(fill, list):
                fill = [fill]
            self.inputs["src"] = fill * self.args.get("count", len(record["expected"]))
        self.count = len(next(iter(self.inputs.values()), record["expected"]))
        self.dst = self.type_of("dst")
        self.src = self.type_of("src")

    def type_of(self, name):
        types = self.record["dtype"]
        if not isinstance(types, str):
            types = types.get(name, types.get("src"))
        if name.endswith("offset"):
            return asc.uint32
        if name == "src1" and self.name in ("shift_left", "shift_right"):
            types = types.removeprefix("u")  # Amounts are signed, whatever is shifted.
        return getattr(asc, types)

    def stored(self, name, values=None):
        values = self.inputs[name] if values is None else values
        return encode(
            [*values, *[values[-1] if values else 0] * (ROOM - len(values))], self.type_of(name)
        )

    def mode(self, enum, key, prefix="", default=None):
        return enum[prefix + self.args.get(key, default).removeprefix("DIST_")]

    def run(self, body, names, result_type=None, values=None):
        """body(dst, *inputs), under the example's saturation mode; returns dst."""
        result_type = result_type or self.dst

        def configured(*tensors):
            if "saturate" in self.args:
                on = int(self.args["saturate"])
                for bit, value in ((48, 1 - on), (59, 1 - on), (53, on)):
                    asc.set_ctrl_spr(value, bit, bit)
            body(*tensors)

        before = (
            self.stored("dst_before")
            if "dst_before" in self.inputs
            else encode([0] * ROOM, result_type)
        )
        arrays = [self.stored(name, values and values[name]) for name in names]
        types = [result_type, *map(self.type_of, names)]
        return decode(in_ub(configured, before, *arrays, dtypes=types)[0], result_type)


def encode(values, dtype):
    if dtype is asc.int4:
        return ascendsim.pack_int4(np.array(values))
    if dtype.is_int():
        return np.array([int(value) for value in values], dtype.storage)
    numbers = np.array([float(value) for value in values])
    if dtype is asc.hifloat8:
        table = ascendsim.decode_hifloat8(np.arange(256, dtype=np.uint8))
        return np.array(
            [
                0x80
                if x != x
                else np.argmin(np.where(table == x, -1, np.nan_to_num(abs(table - x), nan=np.inf)))
                for x in numbers
            ],
            np.uint8,
        )
    with np.errstate(over="ignore"):
        return numbers.astype(dtype.storage)


def decode(array, dtype):
    if dtype is asc.int4:
        return ascendsim.unpack_int4(array).astype(np.int8)
    return ascendsim.decode_hifloat8(array) if dtype is asc.hifloat8 else array


def on_registers(e):
    """Each case in a register of its own, so that each can have its own scalar."""
    names = [name for name in e.inputs if name.startswith("src")]
    function = getattr(reg, f"reduce_{e.args['type'].lower()}" if e.api == "Reg.Reduce" else e.name)
    compares = e.name.startswith("compare")
    extra = [e.mode(reg.Precision, "algo")] if "algo" in e.args else []
    extra += [e.mode(asc.CMPMODE, "mode")] if compares else []
    extra += [e.mode(asc.RoundMode, "round_mode", "CAST_")] if "round_mode" in e.args else []

    @asc.vf
    def one_case(dst, *operands):
        every, result = (
            reg.create_mask(asc.uint8),
            reg.MaskReg() if compares else reg.RegTensor(e.dst),
        )
        loaded = [reg.RegTensor(e.type_of(name)) for name in names]
        for register, tensor in zip(loaded, operands, strict=False):
            reg.load_align(register, tensor)
        if "dst_before" in e.inputs:
            reg.load_align(result, dst)
        function(result, *loaded, *operands[len(names) :], every, *extra)
        reg.store_align(dst, result, every)

    results = []
    for k in range(e.count):
        scalar = (
            e.inputs["scalar"][k : k + 1]
            if "scalar" in e.inputs
            else [e.args["scalar"]]
            if "scalar" in e.args
            else []
        )
        scalar = [(float if e.src.is_float() else int)(encode([x], e.src)[0]) for x in scalar]
        values = {name: [e.inputs[name][k]] for name in names}
        first = e.run(
            lambda *tensors, scalar=scalar: one_case(*tensors, *scalar), names, values=values
        )[0]
        results.append(first & 1 if compares else first)
    return np.array(results)


def load_or_store(e):
    names = list(e.inputs)

    @asc.vf
    def move(dst, *sources):
        every, registers = reg.create_mask(asc.uint8), (reg.RegTensor(e.src), reg.RegTensor(e.src))
        if e.name == "load_align":
            dist = e.mode(reg.LoadDist, "dist")
            filled = registers[: 1 + dist.name.startswith("DINTLV")]
            reg.load_align(filled, sources[0], dist)
            for k, register in enumerate(filled):
                reg.store_align(dst[k * e.src.lanes :], register, every)
        else:
            for register, source in zip(registers, sources, strict=False):
                reg.load_align(register, source)
            reg.store_align(dst, registers[: len(sources)], every, e.mode(reg.StoreDist, "dist"))

    return e.run(move, names)


def copy_with_padding(e):
    a, source, result = e.args, e.stored("src"), np.zeros(ROOM, e.src.storage)
    bursts = asc.DataCopyExtParams(
        a["block_count"], a["block_len"], a["src_stride"], a["dst_stride"]
    )
    mode = asc.PaddingMode[a.get("mode", "Normal")]

    @asc.jit
    def kernel(dst, src):
        dst, src, local = (
            asc.GlobalTensor(dst),
            asc.GlobalTensor(src),
            asc.LocalTensor(e.src, tile_size=ROOM),
        )
        if a["dir"] == "GM->UB":
            padding = [
                a[key] for key in ("is_pad", "left_padding", "right_padding", "padding_value")
            ]
            asc.data_copy_pad(local, src, bursts, asc.DataCopyPadExtParams(e.src, *padding), mode)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(dst, local, ROOM)
        else:
            asc.data_copy(local, src, ROOM)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy_pad(dst, local, bursts, mode=mode)

    # The examples show what padding holds even where the kernel has not defined it.
    with ascendsim.Simulator(checks=False):
        kernel[1](result, source)
    return result


def with_two_results(e, function, names, count):
    """The one that the record names; or else the first, followed by the second."""
    middle = ROOM // 2
    both = e.run(lambda dst, *sources: function(dst, dst[middle:], *sources, count), names)
    if e.args.get("output") == "high":
        return both[middle:]
    each = count if len(names) == 2 else count // 2
    return np.concatenate([both[:each], both[middle:]])


def on_tensors(e):
    a, count, lanes = e.args, e.args.get("count", e.count), e.src.lanes
    names = [name for name in e.inputs if name.startswith("src")]
    whole, times = asc.align_up(count, lanes), asc.ceildiv(count, lanes)
    kind, function = a.get("type", "SUM").lower(), getattr(asc, e.name)
    extra = [a[key] for key in ("scalar", "first") if key in a]
    extra += [e.mode(asc.RoundMode, "round_mode", "CAST_")] if "round_mode" in a else []
    if e.name in ("shift_left", "shift_right") and not extra:
        function = getattr(asc, f"{e.name}_each")
    if e.name in ("compare", "compare_scalar"):
        return e.run(lambda *t: function(*t, *extra, e.mode(asc.CMPMODE, "mode"), whole), names)
    if e.name == "select":
        return e.run(
            lambda *t: function(*t, *extra, e.mode(asc.SelMode, "mode"), count),
            ["sel_mask", *names],
        )
    if e.name in ("gather", "scatter"):
        (offsets,) = (name for name in e.inputs if name.endswith("offset"))
        count = a.get("count", len(e.inputs[offsets]))
        return e.run(lambda *t: function(*t, a.get("base", 0), count), ["src", offsets])
    if e.name in ("reduce_sum", "reduce_max", "reduce_min"):
        index = [a.get("cal_index", len(e.record["expected"]) > 1)] * (e.name != "reduce_sum")
        return e.run(lambda *t: function(*t, count, *index), ["src", "src"])
    if e.name in ("block_reduce_sum", "pair_reduce_sum"):
        return e.run(
            lambda *t: getattr(asc, e.name.replace("sum", kind))(*t, times, lanes, 1, 1, 8), names
        )
    if e.name == "whole_reduce_sum":
        return e.run(
            lambda *t: getattr(asc, f"whole_reduce_{kind}")(
                *t, a.get("mask", min(count, lanes)), times, 1, 1, 8
            ),
            names,
        )
    if e.name == "transpose":
        return e.run(function, names)
    if e.name in ("mull", "interleave", "de_interleave"):
        return with_two_results(e, function, names, count)
    if e.name == "brcb":
        return e.run(lambda *t: function(*t, asc.ceildiv(count, 8), asc.BrcbRepeatParams()), names)
    if e.name == "cast" and (e.src, e.dst) == (asc.int32, asc.float16):
        return e.run(
            lambda *t: (asc.set_deq_scale(a.get("scale", 1.0)), function(*t, *extra, count)), names
        )
    return e.run(lambda *t: function(*t, *extra, count + count % 2), names)


def rms_norm_of_one_row(e):
    tiling = asc.adv.RmsNormTiling(b_length=1, s_length=1, reciprocal_of_h_length=1 / e.count)
    tiling.h_length = asc.align_up(e.count, 16)
    tiling.original_h_length = e.count
    return e.run(lambda *t: asc.adv.rmsnorm(*t, e.args["epsilon"], tiling), ["src", "gamma"])


def require_reproduced(record):
    e = Example(record)
    registers = e.api.startswith("Reg.")
    if e.api == "DataCopyPad":
        actual = copy_with_padding(e)
    elif e.api == "RmsNorm":
        actual = rms_norm_of_one_row(e)
    elif e.name in ("load_align", "store_align"):
        actual = load_or_store(e)
    else:
        actual = on_registers(e) if registers else on_tensors(e)

    stated = [k for k, value in enumerate(record["expected"]) if value is not None]
    wanted = [record["expected"][k] for k in stated]
    expected = decode(encode(wanted + [0] * (len(wanted) % 2), e.dst), e.dst)[: len(wanted)]
    actual = actual[stated]
    if record["rtol"]:
        tiny = float(ml_dtypes.finfo(actual.dtype).smallest_subnormal) / 4
        np.testing.assert_allclose(
            actual.astype(float), expected.astype(float), record["rtol"], tiny
        )
    else:
        result = ascendsim.compare(actual.astype(expected.dtype), expected)
        assert result, str(result)


# The examples show whole registers, with the lanes that a cast skips.
@pytest.mark.filterwarnings("ignore:.*UNPACK:ascendsim.KernelWarning")
def test_api_example(record):
    require_reproduced(record)


@pytest.mark.parametrize(
    ("api", "dtype", "args", "inputs", "expected"),
    [
        ("ReduceSum", "float16", {"count": 200}, {"src_fill": [2]}, [400]),
        ("ReduceSum", "float32", {"count": 70}, {"src_fill": 3}, [210]),
        ("Scatter", "float16", {"base": 2}, {"src": [5, 6], "byte_offset": [2, 0]}, [None, 6, 5]),
        ("ShiftRight", "uint16", {}, {"src0": [65535, 8], "src1": [15, 2]}, [1, 2]),
        ("Reg.ShiftLeft", "uint32", {}, {"src0": [3], "src1": [30]}, [3 << 30]),
    ],
)
def test_the_adapter_reads_each_shape_of_record(api, dtype, args, inputs, expected):
    made_up = {"api": api, "dtype": dtype, "args": args, "input": inputs, "rtol": 0}
    require_reproduced(made_up | {"expected": expected})
    with pytest.raises(AssertionError):
        require_reproduced(made_up | {"expected": [*expected[:-1], 99]})
