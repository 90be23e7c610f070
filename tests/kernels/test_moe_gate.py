"""The gate of a mixture of experts, against NumPy in float64."""

import numpy as np
import pytest

import ascendsim
from ascendsim_kernels import Refusal, moe_top_k_gate
from harness import assert_same


def reference(x, k, scoring, renormalise):
    logits = x.astype(np.float64)
    if scoring == "softmax":
        scores = np.exp(logits - logits.max(axis=-1, keepdims=True))
        scores /= scores.sum(axis=-1, keepdims=True)
    else:
        scores = 1 / (1 + np.exp(-logits))
    experts = np.argsort(-scores, axis=-1, kind="stable")[..., :k]
    weights = np.take_along_axis(scores, experts, axis=-1)
    if renormalise:
        weights /= weights.sum(axis=-1, keepdims=True)
    return weights, experts


@pytest.mark.parametrize(
    ("shape", "dtype", "k", "scoring", "renormalise", "tiling"),
    [
        ((300, 8), "float16", 2, "softmax", True, {"cores": 1, "rows_per_tile": 290}),
        ((2, 67, 60), "bfloat16", 4, "softmax", False, None),
        ((7, 257), "float32", 9, "sigmoid", True, {"cores": 2, "rows_per_tile": 3, "buffers": 1}),
        ((3, 100), "float16", 100, "sigmoid", False, None),
        ((1,), "float32", 1, "softmax", False, None),
        ((2, 4096), "float32", 70, "softmax", True, None),
    ],
)
def test_against_numpy(shape, dtype, k, scoring, renormalise, tiling):
    # On a grid of sixteenths, logits tie often, and otherwise differ by more than any rounding.
    x = (np.random.default_rng(0).integers(-96, 96, shape) / 16).astype(dtype)
    result = moe_top_k_gate(x, k, scoring, renormalise, tiling)
    weights, experts = reference(x, k, scoring, renormalise)
    assert_same(result.experts, experts)
    assert result.weights.dtype == x.dtype
    tolerance = {"float32": 1e-6, "float16": 1e-3, "bfloat16": 8e-3}[dtype]
    np.testing.assert_allclose(result.weights.astype(float), weights, tolerance)


@pytest.mark.parametrize("scoring", ["softmax", "sigmoid"])
def test_padding_is_never_chosen(scoring):
    x = np.float32([[-np.inf] * 3, [np.nan] * 3, [-np.inf, 5, -200]])
    assert moe_top_k_gate(x, 3, scoring).experts.tolist() == [[0, 1, 2], [0, 1, 2], [1, 0, 2]]


@pytest.mark.parametrize("experts", [20, 1000])
def test_the_largest_tile_that_is_accepted_fits(experts):
    x = ascendsim.Placeholder((1 << 13, experts), np.dtype("float32"))
    with ascendsim.Simulator(values=False, checks=False):
        rows = moe_top_k_gate(x, tiling={"cores": 1 if experts == 20 else 32}).tiling.rows_per_tile
        with pytest.raises(Refusal, match="bytes of UB"):
            moe_top_k_gate(x, tiling={"cores": 1, "rows_per_tile": rows + 1})


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0},
        {"k": 9},
        {"k": 1.5},
        {"k": True},
        {"k": np.True_},
        {"scoring": "relu"},
        {"renormalise": "no"},
        {"renormalise": np.ones(2)},
    ],
)
def test_refusals(options):
    with pytest.raises(Refusal) as refused:
        moe_top_k_gate(np.ones((2, 8), np.float32), **options)
    assert refused.value.reason == "attribute"
