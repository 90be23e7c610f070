"""swiglu_mx_quant, against the MX rule of the Open Compute Project in float64."""

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim_kernels import Refusal, quant_matmul, swiglu_mx_quant
from ascendsim_kernels.swiglu_mx import OPERATOR
from harness import assert_same

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
SLACK = 1e-6  # The five float32 roundings of SwiGLU, with room to spare.


def activation(x):
    gate, up = np.split(x.astype(np.float64), 2, axis=-1)
    return gate / (1 + np.exp(-gate)) * up


def quantised(values, dtype):
    """y, and the exponents of its scales."""
    length = values.shape[-1]
    padded = np.pad(values.reshape(-1, length), [(0, 0), (0, -length % 64)])
    groups = padded.reshape(len(padded), -1, 32)
    limits = ml_dtypes.finfo(dtype)
    with np.errstate(divide="ignore"):
        exponents = np.floor(np.log2(np.abs(groups).max(-1))) - (limits.maxexp - 1)
    exponents = np.maximum(exponents, -127)
    y = np.clip(groups / 2 ** exponents[..., None], float(limits.min), float(limits.max))
    y = y.reshape(len(padded), -1)[:, :length].reshape(values.shape)
    return y.astype(dtype).astype(np.float64), exponents.reshape(*values.shape[:-1], -1, 2)


def decoded(y, scale):
    scales = np.repeat(scale.astype(np.float64).reshape(*y.shape[:-1], -1), 32, axis=-1)
    return y.astype(np.float64) * scales[..., : y.shape[-1]]


@pytest.mark.parametrize(
    ("shape", "dtype", "out_dtype"),
    [
        ((2,), "float32", E4M3),
        ((7, 2 * 33), "float16", E5M2),
        ((2, 3, 2 * 95), "bfloat16", E4M3),
        ((300, 2 * 64), "float16", E4M3),
        ((1, 2 * 9001), "float32", E5M2),
    ],
)
def test_values(shape, dtype, out_dtype):
    x = ascendsim.sample(shape, dtype, -6, 6)
    result = swiglu_mx_quant(x, out_dtype)
    # Near a rounding boundary, either side is right.
    low, low_exponents = quantised(activation(x) * (1 - SLACK), out_dtype)
    high, high_exponents = quantised(activation(x) * (1 + SLACK), out_dtype)
    assert_same(result.scale, 2**low_exponents)
    assert (low_exponents == high_exponents).all()
    y = result.y.astype(np.float64)
    assert result.y.dtype == out_dtype and ((y == low) | (y == high)).all()


def test_groups_at_the_ends_of_the_range():
    gate = np.full((6, 32), 32.0)  # silu(32) is 32, to float32's precision.
    up = np.ones((6, 32)) * np.array([0, 2.0**-140, 2.0**120, 1.999, 1, 1])[:, None]
    up[4:, 5] = np.inf, np.nan
    result = swiglu_mx_quant(np.concatenate([gate.ravel(), up.ravel()]).astype(np.float32))
    assert result.scale.view(np.uint8).ravel().tolist() == [0, 0, 244, 124, 255, 255]
    expected = np.repeat([0, 2.0**-8, 256, 448, np.nan, np.nan], 32)
    np.testing.assert_array_equal(result.y.astype(np.float64), expected)


def test_every_tiling_gives_the_same_bits():
    x = ascendsim.sample((11, 2 * 2231), "bfloat16")
    default = swiglu_mx_quant(x)
    for cores, rows, length, buffers in [(1, 1, 4096, 1), (5, 4, 192, 2), (3, 11, 64, 3)]:
        tiling = {"cores": cores, "rows_per_tile": rows, "tile_length": length, "buffers": buffers}
        result = swiglu_mx_quant(x, tiling=tiling)
        assert_same(result.y, default.y)
        assert_same(result.scale, default.scale)


@pytest.mark.parametrize("shape", [(1, 8192), (256, 4096), (4096, 128)])
def test_all_cores_work_and_the_budget_is_exact(shape):
    with ascendsim.Simulator(values=False) as simulator:
        result = swiglu_mx_quant(ascendsim.placeholder(shape, "float16"))
        assert result.profile.cores == simulator.device.vector_cores
    x = ascendsim.placeholder(shape, "float16")
    needed_bytes = result.profile.ub_used_bytes
    with ascendsim.Simulator(ascendsim.device(ub_bytes=needed_bytes), values=False):
        swiglu_mx_quant(x, tiling=result.tiling)
    smaller = ascendsim.Simulator(ascendsim.device(ub_bytes=needed_bytes - 32), values=False)
    with smaller, pytest.raises(Refusal, match=f"needs {needed_bytes} bytes"):
        swiglu_mx_quant(x, tiling=result.tiling)


def test_quant_matmul_takes_the_outputs():
    """Each operand is (rows, k), so the second is passed as transposed."""
    a = swiglu_mx_quant(ascendsim.sample((20, 2 * 150), "float16"))
    b = swiglu_mx_quant(ascendsim.sample((24, 2 * 150), "float16", seed=1), "float8_e5m2")
    product = quant_matmul(
        a.y, b.y, b.scale, pertoken_scale=a.scale, transpose_x2=True, out_dtype="float32"
    )
    left = decoded(a.y, a.scale)
    right = decoded(b.y, b.scale).T
    bound = 150 * 2.0**-24 * (np.abs(left) @ np.abs(right))
    assert (np.abs(product.y - left @ right) <= bound).all()


@pytest.mark.parametrize(
    ("reason", "x", "options"),
    [
        ("shape", np.ones((2, 3), np.float16), {}),
        ("empty", np.ones((0, 4), np.float16), {}),
        ("dtype", np.ones((2, 4), np.int8), {}),
        ("dtype", np.ones((2, 4), np.float16), {"out_dtype": "int8"}),
        ("tiling", np.ones((2, 4), np.float16), {"tiling": {"tile_length": 96}}),
        ("tiling", np.ones((2, 4), np.float16), {"tiling": {"cores": 1000}}),
    ],
)
def test_refusals(reason, x, options):
    with pytest.raises(Refusal) as caught:
        swiglu_mx_quant(x, **options)
    assert caught.value.reason == reason


def test_a_search():
    found = ascendsim.explore(OPERATOR, {"tile_length": [64, 128]}, shape=(4, 256), workers=1)
    assert len(found.candidates) == 2 and found.best.cycles <= found.default.cycles
