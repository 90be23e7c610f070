import random

import numpy as np
import pytest

import ascendsim
import rms_reference
from ascendsim.execute import values
from ascendsim_kernels import (
    add_rms_norm,
    dynamic_quant,
    rms_norm_quant_v3,
    softmax,
    trans_quant_param,
)
from ascendsim_kernels.rms_norm_quant.problem import describe
from ascendsim_kernels.rms_norm_quant.tiling import make_plan, ub_needed
from ascendsim_kernels.rms_norm_steps import rms_norm_quant_step
from harness import assert_same

TYPES = [("float32",) * 3] + [
    combination
    for half in ("float16", "bfloat16")
    for combination in (
        (half, "float32", "float32"),
        (half, "float32", "int32"),
        (half, half, half),
        (half, half, "int8"),
    )
]
OUTPUTS = ("int8", "int4", "hifloat8", "float8_e5m2", "float8_e4m3fn")


def random_inputs(r, types, row):
    data, per_tensor = np.random.default_rng(r.getrandbits(32)), r.random() < 0.3
    x = data.standard_normal((r.randint(1, 9), *row)) * 10 ** r.uniform(-2, 2)
    x.reshape(-1)[data.integers(0, x.size, 2)] = r.choice([0, 0, 0, 1e-7, np.inf, np.nan])
    tensors = {"x": x.astype(types[0]), "gamma": data.standard_normal(row).astype(types[0])}
    if r.random() < 0.5:
        tensors["beta"] = data.standard_normal(row).astype(types[0])
    for k in "12"[: r.randint(1, 2)]:
        shape = (1,) if per_tensor else row
        tensors[f"scales{k}"] = (10 ** data.uniform(-2, 1.5, shape)).astype(types[1])
        if r.random() < 0.5:
            tensors[f"zero_points{k}"] = data.uniform(-9, 9, shape).astype(types[2])
    return tensors


@pytest.mark.parametrize("seed", range(90))
def test_rms_norm_quant_on_random_shapes_and_tilings(seed):
    r, types, dst_type = random.Random(seed), TYPES[seed % 9], OUTPUTS[seed % 5]
    length = max(
        1, r.choice([2 ** r.randint(0, 14) + r.randint(-1, 2), int(2 ** r.uniform(0, 15.5))])
    )
    length += length % 2 * (dst_type == "int4")
    tensors = random_inputs(r, types, (2, length) if r.random() < 0.2 else (length,))
    tiling = {"cores": r.randint(1, 4), "buffers": r.randint(1, 2)}
    if r.random() < 0.4:
        tiling |= {
            "strategy": "recompute",
            "tile_length": 2 ** r.randint(6 + 3 * (length > 3000), 11),
            "rows_per_tile": r.randint(1, 3),
        }
    options = {
        "epsilon": r.choice([1e-6, 1e-2, 0.0]),
        "div_mode": r.random() < 0.5,
        "dst_type": dst_type,
    }
    before = {name: tensor.tobytes() for name, tensor in tensors.items()}

    result = rms_norm_quant_v3(**tensors, **options, output_rstd=True, tiling=tiling)

    for name, expected in rms_reference.rms_norm_quant(
        tensors, **options, tile_length=result.tiling.tile_length
    ).items():
        assert_same(getattr(result, name).reshape(expected.shape), expected)
    assert before == {name: tensor.tobytes() for name, tensor in tensors.items()}
    t = result.tiling
    problem = describe(tensors, **options, output_rstd=True)
    assert result.profile.ub_used_bytes == ub_needed(problem, make_plan(problem, t))
    with ascendsim.Simulator(values=False, checks=False):
        assert (
            rms_norm_quant_v3(**tensors, **options, output_rstd=True, tiling=t).profile.cycles
            == result.profile.cycles
        )


def test_the_vendors_strategy_always_fits_our_buffers():
    r = random.Random(0)
    with ascendsim.Simulator(values=False, checks=False):
        for dtype, length, strategy in (
            ("float32", 14080, "full_load"),
            ("float32", 14081, "recompute"),
            ("float16", 16384, "full_load"),
        ):
            x, row = (
                ascendsim.placeholder((r.randint(1, 200), length), dtype),
                ascendsim.placeholder(length, dtype),
            )
            assert (
                rms_norm_quant_v3(
                    x, row, ascendsim.placeholder(length, "float32"), output_rstd=True
                ).tiling.strategy
                == strategy
            )


@pytest.mark.parametrize("seed", range(16))
def test_pack_on_random_bits(seed):
    r, data = random.Random(seed), np.random.default_rng(seed)
    size = int(2 ** r.uniform(1, 13))
    bits = data.integers(0, 1 << 32, size if seed % 4 else 1, np.uint32) & r.choice(
        [0xFFFFFFFF, 0xFFFFF000, 0x80FFFFFF]
    )
    offset = (
        (data.integers(-600, 600, r.choice([1, size])) / 2).astype(np.float32) if seed % 3 else None
    )
    result = trans_quant_param(
        bits.view(np.float32),
        offset,
        seed % 2,
        {"cores": r.randint(1, 5), "tile_length": r.randint(1, 900)},
    )
    assert_same(result.out, rms_reference.pack(bits, offset, seed % 2))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_awkward_arrays_give_the_same_result(dtype):
    x, gamma, scales = (ascendsim.sample(shape, dtype, 0.01, 2) for shape in ((6, 100), 100, 100))
    expected, frozen = rms_norm_quant_v3(x, gamma, scales).y1, x.copy()
    frozen.flags.writeable = False
    awkward = [np.asfortranarray(x), np.repeat(x, 2, axis=1)[:, ::2], frozen, x[::-1].copy()[::-1]]
    if dtype != "bfloat16":
        awkward.append(x.astype(x.dtype.newbyteorder()))
    for layout in awkward:
        assert_same(rms_norm_quant_v3(layout, gamma[::-1].copy()[::-1], scales).y1, expected)


@pytest.mark.parametrize(
    ("tiling", "phrase"),
    [
        ({"rows_per_tile": 64, "cores": 1}, "bytes of UB, which has 253952"),
        ({"cores": 65}, "65 cores of 64"),
        ({"tile_length": 100}, "power of two"),
        ({"buffer": 1}, "did you mean buffers"),
        ({"buffers": 0}, "buffers is 0"),
    ],
)
def test_a_bad_tiling_is_refused(tiling, phrase):
    x = np.ones((64, 4096), np.float16)
    with pytest.raises(ValueError, match=phrase) as refusal:
        rms_norm_quant_v3(x, x[0], x[0], tiling=tiling)
    assert refusal.value.reason == "tiling"


ROW_CASES = [
    ((1, 1), "float32"),
    ((5, 3, 70), "float16"),
    ((130, 513), "bfloat16"),
    ((3, 5000), "float32"),
    ((300,), "float16"),
]
STEP = {"float32": 4e-6, "float16": 1e-3, "bfloat16": 8e-3}


@pytest.mark.parametrize(("shape", "dtype"), ROW_CASES)
def test_softmax(shape, dtype):
    x = ascendsim.sample(shape, dtype, -3, 3) + np.array(50, dtype)
    exps = np.exp(x.astype(float) - x.astype(float).max(-1, keepdims=True))
    y = softmax(x, {"cores": 2}).y
    assert y.dtype == x.dtype
    np.testing.assert_allclose(
        y.astype(float),
        exps / exps.sum(-1, keepdims=True),
        STEP[dtype],
        6e-8 * (dtype == "float16"),
    )


@pytest.mark.parametrize(("shape", "dtype"), ROW_CASES)
def test_add_rms_norm(shape, dtype):
    x1, x2, gamma = (
        ascendsim.sample(size, dtype, seed=k) for k, size in enumerate((shape, shape, shape[-1]))
    )
    result, x = add_rms_norm(x1, x2, gamma, 1e-3, {"cores": 2}), (x1 + x2).astype(float)
    rstd = ((x * x).mean(-1, keepdims=True) + 1e-3) ** -0.5
    assert_same(result.x, x1 + x2)
    np.testing.assert_allclose(result.rstd, rstd, 2e-6)
    np.testing.assert_allclose(
        result.y.astype(float), x * rstd * gamma.astype(float), STEP[dtype], 6e-8
    )


@pytest.mark.parametrize(("shape", "dtype"), ROW_CASES)
def test_dynamic_quant(shape, dtype):
    x = ascendsim.sample(shape, dtype)
    result, wide = dynamic_quant(x, {"cores": 2}), x.astype(np.float32)
    scale = abs(wide).max(-1) / np.float32(127)
    assert_same(result.scale, scale)
    assert_same(result.y, np.rint(wide / scale[..., None]))
    assert not dynamic_quant(np.zeros(shape, dtype)).y.any()


@pytest.mark.parametrize("step", range(7))
def test_the_seven_steps(step):
    x, gamma = ascendsim.sample((70, 1024), "float16"), ascendsim.sample(1024, "float16", seed=1)
    y = rms_norm_quant_step(step, x, gamma, np.float16([20]), np.int8([3])).y
    wide = x.astype(float)
    exact = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6) * gamma * 20 + 3
    assert abs(y - exact).max() < (0.54 if step < 3 else 1.001)


@pytest.mark.parametrize("tiling", [{"rows_per_tile": 1}, {"tile_length": 64}])
def test_cores_that_are_computed_together_give_the_same_bits(tiling, monkeypatch):
    tensors = random_inputs(random.Random(1), TYPES[1], (200,)) | {
        "x": ascendsim.sample((67, 200), "float16")
    }
    monkeypatch.setattr(values, "CALLS_BEFORE_LOCKSTEP", 0)
    result = rms_norm_quant_v3(**tensors, tiling=tiling | {"cores": 23})
    assert_same(
        result.y1,
        rms_reference.rms_norm_quant(tensors, 1e-6, True, "int8", result.tiling.tile_length)["y1"],
    )
