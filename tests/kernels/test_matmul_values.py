"""matmul and quant_matmul against NumPy, on random shapes, batches, transposes and tilings."""

import numpy as np
import pytest

import ascendsim
from ascendsim_kernels import matmul, quant_matmul, trans_quant_param
from matmul_cases import PATHS, matmul_call, pick, quant_call, random_tiling
from matmul_reference import matmul_reference, packed_words, quant_matmul_reference

# No correct call may draw a warning, let alone an error.
pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


@pytest.mark.parametrize("seed", range(30))
def test_matmul(seed):
    random = np.random.default_rng(seed)
    call = matmul_call(random)
    out_dtype = pick(random, [None, None, "float16", "bfloat16", "float32"])
    result = matmul(**call, out_dtype=out_dtype, tiling=random_tiling(random))
    assert_same(result.y, matmul_reference(**call).astype(out_dtype or call["a"].dtype))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", PATHS)
def test_quant_matmul(kind, seed):
    random = np.random.default_rng([seed, list(PATHS).index(kind)])
    call = quant_call(random, kind)
    result = quant_matmul(**call, tiling=random_tiling(random))
    assert result.profile.notes["path"] == PATHS[kind]
    assert_same(result.y, quant_matmul_reference(PATHS[kind], **call))


@pytest.mark.parametrize("kind", ["raw", "packed", "cut", "mix"])
def test_no_tiling_changes_a_bit_of_an_int8_product(kind):
    random = np.random.default_rng(1)
    call = quant_call(random, kind, (70, 300, 90), bias_chance=1)
    default = quant_matmul(**call).y
    for _ in range(4):
        assert quant_matmul(**call, tiling=random_tiling(random)).y.tobytes() == default.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_float_sums_are_rounded_to_float32_at_each_step(dtype):
    a = ascendsim.sample((20, 200), dtype, seed=1)
    b = ascendsim.sample((200, 24), dtype, seed=2)
    sums = np.zeros((20, 24), np.float32)
    for k in range(0, 200, 48):
        sums = np.float32(sums + matmul_reference(a[:, k : k + 48], b[k : k + 48]))
    for tiling in ({}, {"base_m": 32, "base_n": 32, "step_k": 2}):
        assert_same(matmul(a, b, out_dtype="float32", tiling=tiling | {"base_k": 48}).y, sums)


@pytest.mark.parametrize("bias_shape", [(5,), (1, 5), (3, 1, 5), (2, 1, 1, 5), (2, 3, 1, 5)])
def test_the_bias_of_matmul_broadcasts(bias_shape):
    a = np.ones((2, 3, 4, 8), np.float16)
    b = np.ones((8, 5), np.float16)
    bias = np.arange(np.prod(bias_shape), dtype=np.float16).reshape(bias_shape)
    assert_same(matmul(a, b, bias).y, a @ b + bias)


def test_the_words_of_pack_drive_the_product():
    random = np.random.default_rng(2)
    x1 = random.integers(-128, 128, (33, 100), np.int8)
    x2 = random.integers(-128, 128, (100, 50), np.int8)
    scales = random.uniform(1e-4, 1e-3, 50).astype(np.float32)
    offsets = random.integers(-60, 60, 50).astype(np.float32)
    words = trans_quant_param(scales, offsets).out
    expected = quant_matmul_reference(
        "fixpipe", x1, x2, packed_words(scales, offsets), out_dtype="int8"
    )
    assert_same(quant_matmul(x1, x2, words, offsets, out_dtype="int8").y, expected)


def test_operands_may_have_any_layout_and_are_left_alone():
    a = np.arange(60, dtype=np.float32).reshape(6, 10)
    a.flags.writeable = False
    assert_same(matmul(a[::2, ::-1], a.T).y, a[::2, ::-1] @ a.T)


@pytest.mark.parametrize("kind", PATHS)
def test_a_timing_only_run_takes_the_same_cycles(kind):
    call = quant_call(np.random.default_rng(3), kind, (40, 150, 50))
    stand_ins = {
        name: ascendsim.placeholder(value.shape, value.dtype)
        for name, value in call.items()
        if isinstance(value, np.ndarray)
    }
    with ascendsim.Simulator(values=False):
        timed = quant_matmul(**call | stand_ins)
    assert timed.profile.cycles == quant_matmul(**call).profile.cycles
