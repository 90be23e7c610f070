"""The operators on zeros, subnormals, huge values, inf and NaN, against references in NumPy."""

import ml_dtypes
import numpy as np
import pytest

import rms_reference
from ascendsim_kernels import (
    add_rms_norm,
    dynamic_quant,
    rms_norm_quant_v3,
    softmax,
    trans_quant_param,
)
from harness import assert_same

FLOATS = ("float32", "float16", "bfloat16")
RELATIVE_STEP = {"float32": 4e-6, "float16": 1e-3, "bfloat16": 8e-3}
SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def extreme_rows(dtype, length):
    """Rows at every power of two of the type, rows that mix them all, and rows with specials."""
    data = np.random.default_rng(length)
    limits = ml_dtypes.finfo(dtype)
    largest = float(limits.max)
    smallest = float(limits.smallest_subnormal)
    powers = 2.0 ** np.arange(np.log2(smallest), np.log2(largest))

    rows = [power * data.uniform(-1, 1, length) for power in powers]
    for _ in range(8):
        rows.append(data.choice(powers, length) * data.uniform(-1, 1, length))
    for special in (0.0, -0.0, smallest, largest, -largest, np.inf, -np.inf, np.nan):
        rows.append(np.full(length, special))
        for place in (0, -1):
            row = data.uniform(-1, 1, length)
            row[place] = special
            rows.append(row)
    return np.array(rows).astype(dtype)


def assert_close(actual, exact, least_error):
    """Within the rounding of the output's type; inf and NaN where rounding `exact` has them."""
    rounded = exact.astype(actual.dtype).astype(float)
    expected = np.where(np.isfinite(rounded), exact, rounded)
    step = float(ml_dtypes.finfo(actual.dtype).smallest_subnormal)
    np.testing.assert_allclose(
        actual.astype(float), expected, RELATIVE_STEP[actual.dtype.name], max(step, least_error)
    )


@pytest.mark.parametrize("length", [1, 70])
@pytest.mark.parametrize("dtype", FLOATS)
def test_dynamic_quant(dtype, length):
    x = extreme_rows(dtype, length)
    wide = x.astype(np.float32)
    scale = abs(wide).max(-1, keepdims=True) / np.float32(127)
    quotient = np.where(scale == 0, 0, wide / scale)
    y = np.clip(np.rint(np.nan_to_num(quotient)), -128, 127).astype(np.int8)

    result = dynamic_quant(x, {"cores": 2})

    assert_same(result.scale, scale[:, 0])
    assert_same(result.y, y)


@pytest.mark.parametrize("epsilon", [1e-6, 0.0, 2.0**-140, 1e30])
@pytest.mark.parametrize("length", [1, 70])
@pytest.mark.parametrize("dtype", FLOATS)
def test_add_rms_norm(dtype, length, epsilon):
    x1 = extreme_rows(dtype, length)
    x2 = x1[:, ::-1]
    gamma = np.linspace(0.5, 1.5, length).astype(dtype)
    x = (x1 + x2).astype(float)
    rstd = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)

    result = add_rms_norm(x1, x2, gamma, epsilon, {"cores": 2})

    assert_same(result.x, x1 + x2)
    assert_close(result.rstd, rstd, least_error=0)
    assert_close(result.y, x * rstd * gamma.astype(float), least_error=1e-43)


@pytest.mark.parametrize("length", [1, 70])
@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax(dtype, length):
    x = extreme_rows(dtype, length)
    wide = x.astype(np.float32)
    exps = np.exp((wide - wide.max(-1, keepdims=True)).astype(float))

    result = softmax(x, {"cores": 2})

    assert_close(result.y, exps / exps.sum(-1, keepdims=True), least_error=SMALLEST_NORMAL)


@pytest.mark.parametrize(
    ("dtype", "dst_type", "epsilon", "tile_length"),
    [
        ("float32", "int8", 0.0, None),
        ("float32", "float8_e4m3fn", 1e-6, 64),
        ("bfloat16", "hifloat8", 1e-6, None),
        ("bfloat16", "int4", 0.0, 64),
        ("float16", "float8_e5m2", 0.0, None),
    ],
)
@pytest.mark.parametrize("div_mode", [True, False])
def test_rms_norm_quant_keeps_the_vendors_bits(dtype, dst_type, epsilon, tile_length, div_mode):
    specials = [0.0, -0.0, 1e-42, 3e38, np.inf, -np.inf, np.nan]
    scales = np.float32(specials + [0.02] * 123)
    tensors = {
        "x": extreme_rows(dtype, 130),
        "gamma": np.ones(130, dtype),
        "scales1": scales,
        "scales2": np.full(130, 0.5, np.float32),
        "zero_points2": scales,
    }
    options = {"epsilon": epsilon, "div_mode": div_mode, "dst_type": dst_type}

    result = rms_norm_quant_v3(
        **tensors, **options, output_rstd=True, tiling={"cores": 2, "tile_length": tile_length}
    )

    reference = rms_reference.rms_norm_quant(tensors, **options, tile_length=tile_length)
    for name, expected in reference.items():
        assert_same(getattr(result, name).reshape(expected.shape), expected)


@pytest.mark.parametrize("round_mode", [0, 1])
def test_pack(round_mode):
    values = extreme_rows("float32", 3).reshape(-1)
    offsets = values[::-1]
    result = trans_quant_param(values, offsets, round_mode)
    assert_same(result.out, rms_reference.pack(values, offsets, round_mode))
