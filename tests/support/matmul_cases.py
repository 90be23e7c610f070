"""Seeded random calls of matmul and quant_matmul. Floats are small integers, so sums are exact."""

import ml_dtypes
import numpy as np

import ascendsim
from matmul_reference import packed_words

BATCHES = [((), ())] * 5 + [((2,), ()), ((), (3,)), ((2,), (2,)), ((2, 1), (3,)), ((1,), (2, 2))]
FP8 = ["float8_e4m3fn", "float8_e5m2"]

# Each kind of quant_matmul call, and the path that it must take.
PATHS = {
    "raw": "raw",
    "packed": "fixpipe",
    "cut": "fixpipe_cut",
    "mix": "mix",
    "fp8_packed": "fixpipe",
    "fp8_cut": "fixpipe_cut",
    "fp8_mix": "mix",
    "mx": "mx",
}


def pick(random, choices):
    return choices[random.integers(len(choices))]


def random_size(random, largest):
    return int(pick(random, [1, 16, 32, 64, *random.integers(2, largest, 8)]))


def random_tiling(random):
    tiling = {
        "cores": pick(random, [1, 2, 3, 5, 7]),
        "base_m": pick(random, [16, 32, 48, 64, 96]),
        "base_n": pick(random, [16, 32, 48, 64, 96]),
        "base_k": pick(random, [32, 48, 64, 128]),
        "step_k": pick(random, [1, 2, 3]),
        "l1_buffers": pick(random, [1, 2, 3]),
        "l0_buffers": 1,
        "l0c_buffers": pick(random, [1, 2, 3]),
        "a_resident": pick(random, [False, True]),
        "unit_flag": pick(random, [False, True]),
        "window": pick(random, [1, 2, 3]),
        "split_tail": pick(random, [False, True]),
    }
    kept = {name: value for name, value in tiling.items() if random.random() < 0.7}
    if kept.get("base_k") == 128:
        kept["l0_buffers"] = 1  # Two slices of 96 x 128 floats are more than L0A holds.
    return kept


def small_numbers(random, shape, dtype):
    if dtype == "int8":
        return random.integers(-128, 128, shape, np.int8)
    numbers = random.integers(-4, 5, shape)
    if dtype != "hifloat8":
        return numbers.astype(dtype)
    values = ascendsim.decode_hifloat8(np.arange(256, dtype=np.uint8)).tolist()
    codes = np.uint8([values.index(number) for number in range(-4, 5)])
    return codes[numbers + 4]


class Shapes:
    def __init__(self, random, sizes=None):
        self.a_batch, self.b_batch = pick(random, BATCHES)
        self.m = random_size(random, 110)
        self.k = random_size(random, 260)
        self.n = random_size(random, 110)
        if sizes:
            self.m, self.k, self.n = sizes
            self.a_batch = ()
            self.b_batch = ()
        self.batch = np.broadcast_shapes(self.a_batch, self.b_batch)
        self.transpose_a = pick(random, [False, True])
        self.transpose_b = pick(random, [False, True])
        self.a = self.a_batch + ((self.k, self.m) if self.transpose_a else (self.m, self.k))
        self.b = self.b_batch + ((self.n, self.k) if self.transpose_b else (self.k, self.n))
        self.bias = (self.n,)
        if len(self.batch) == 1 and random.random() < 0.6:
            self.bias = (*self.batch, 1, self.n)


def matmul_call(random):
    shapes = Shapes(random)
    dtype = pick(random, ["float16", "bfloat16", "float32"])
    call = {
        "a": small_numbers(random, shapes.a, dtype),
        "b": small_numbers(random, shapes.b, dtype),
        "transpose_a": shapes.transpose_a,
        "transpose_b": shapes.transpose_b,
    }
    if random.random() < 0.6:
        call["bias"] = small_numbers(random, shapes.bias, pick(random, [dtype, "float32"]))
    return call


def _mx_scales(random, batch, side, k, k_is_last):
    groups = -(-k // 64)
    shape = (*batch, side, groups, 2) if k_is_last else (*batch, groups, side, 2)
    return random.integers(126, 129, shape, np.uint8).view(ml_dtypes.float8_e8m0fnu)


def _int8_inputs(random, kind, shapes):
    scales = random.uniform(-2e-3, 2e-3, pick(random, [1, shapes.n, shapes.n])).astype(np.float32)
    float_type = pick(random, ["float32", "bfloat16"])
    bias = random.integers(-50_000, 50_000, shapes.bias, np.int32)
    if kind == "raw":
        return {"scale": scales.astype(float_type), "out_dtype": "int32"}, bias
    if kind == "packed":
        words = packed_words(scales, random.integers(-100, 100, scales.shape))
        out_dtype = pick(random, ["int8", "float16", "bfloat16"])
        return {"scale": words.view(pick(random, ["u8", "i8"])), "out_dtype": out_dtype}, bias
    if kind == "cut":
        return {"scale": scales[:1].astype(float_type), "out_dtype": "bfloat16"}, bias

    call = {"scale": scales.astype(float_type), "out_dtype": "bfloat16"}
    if scales.size == 1 or random.random() < 0.6:
        call["pertoken_scale"] = random.uniform(0.5, 2, shapes.m).astype(np.float32)
        if float_type == "float32":
            call["out_dtype"] = pick(random, ["float16", "bfloat16"])
    float_bias = random.normal(size=shapes.bias)
    return call, pick(random, [bias, np.float32(float_bias), float_bias.astype(call["out_dtype"])])


def _float8_inputs(random, kind, shapes):
    scales = random.uniform(0.1, 2, pick(random, [1, shapes.n, shapes.n])).astype(np.float32)
    row_scales = random.uniform(0.1, 2, pick(random, [1, shapes.m])).astype(np.float32)
    call = {"out_dtype": pick(random, ["float16", "bfloat16", "float32"])}
    bias = small_numbers(random, shapes.bias, "float32")
    if kind == "fp8_packed":
        return call | {"scale": packed_words(scales)}, bias
    if kind == "fp8_cut":
        return call | {"scale": scales[:1], "pertoken_scale": row_scales[:1]}, None
    if kind == "fp8_mix":
        call |= {"scale": scales, "pertoken_scale": row_scales}
        if scales.size == row_scales.size == 1:
            call["bias"] = bias  # Without one, these scales would be cut.
        return call, bias
    call["scale"] = _mx_scales(random, shapes.b_batch, shapes.n, shapes.k, shapes.transpose_b)
    call["pertoken_scale"] = _mx_scales(
        random, shapes.a_batch, shapes.m, shapes.k, not shapes.transpose_a
    )
    return call, bias


def quant_call(random, kind, sizes=None, bias_chance=0.6):
    shapes = Shapes(random, sizes)
    if kind == "mx" or kind.startswith("fp8"):
        call, bias = _float8_inputs(random, kind, shapes)
        types = [pick(random, FP8), pick(random, FP8)]
        if kind != "mx" and random.random() < 0.4:
            types = ["hifloat8", "hifloat8"]
    else:
        call, bias = _int8_inputs(random, kind, shapes)
        types = ["int8", "int8"]
    if bias is not None and random.random() < bias_chance:
        call["bias"] = bias
    return call | {
        "x1": small_numbers(random, shapes.a, types[0]),
        "x2": small_numbers(random, shapes.b, types[1]),
        "transpose_x1": shapes.transpose_a,
        "transpose_x2": shapes.transpose_b,
    }
