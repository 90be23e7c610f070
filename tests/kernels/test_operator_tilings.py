"""Any shape and tiling, on any size of UB, gives the right bits or is refused by the host."""

import random

import numpy as np
import pytest

import ascendsim
import rms_reference
from ascendsim_kernels import (
    Refusal,
    add_rms_norm,
    dynamic_quant,
    rms_norm_quant_v3,
    softmax,
    trans_quant_param,
)
from harness import assert_same

TRIALS = 40
OUTPUTS = ("int8", "int4", "hifloat8", "float8_e5m2", "float8_e4m3fn")
FLOATS = ("float32", "float16", "bfloat16")


def random_length(r, most_bits):
    """Often next to a power of two, where tails and folds change."""
    if r.random() < 0.5:
        return max(1, 2 ** r.randint(0, most_bits) + r.randint(-1, 1))
    return int(2 ** r.uniform(0, most_bits))


def random_rows(r):
    length = random_length(r, 11)
    rows = r.choice([1, 2, 5, 131]) if length < 200 else r.randint(1, 4)
    return ascendsim.sample((rows, length), r.choice(FLOATS), seed=r.getrandbits(16))


def random_row_tiling(r):
    return {
        "cores": r.choice([1, 1, 2, 3]),
        "rows_per_tile": r.choice([None, None, 1, 3, 4095]),
        "buffers": r.randint(1, 4),
    }


def row_case(r, operator, inputs, outputs):
    """The tiling never changes the bits, so the default tiling on the full UB is the reference."""
    tiling = random_row_tiling(r)
    expected = operator(*inputs, tiling={"cores": 1})

    def check():
        result = operator(*inputs, tiling=tiling)
        for name in outputs:
            assert_same(getattr(result, name), getattr(expected, name))

    return check


def softmax_case(r):
    return row_case(r, softmax, [random_rows(r)], ["y"])


def dynamic_quant_case(r):
    return row_case(r, dynamic_quant, [random_rows(r)], ["y", "scale"])


def add_rms_norm_case(r):
    x = random_rows(r)
    return row_case(r, add_rms_norm, [x, x[::-1], x[0]], ["y", "x", "rstd"])


def pack_case(r):
    size = random_length(r, 11)
    scale = ascendsim.sample(r.choice([1, size]), "float32")
    offset = r.choice([None, np.float32([3]), ascendsim.sample(size, "float32", -300, 300)])
    round_mode = r.randint(0, 1)
    tiling = {
        "cores": r.choice([None, 1, 3]),
        "tile_length": r.choice([None, random_length(r, 12)]),
        "buffers": r.randint(1, 4),
    }

    def check():
        result = trans_quant_param(scale, offset, round_mode, tiling)
        assert_same(result.out, rms_reference.pack(scale, offset, round_mode))

    return check


def rms_norm_quant_case(r):
    x = random_rows(r)
    length = x.shape[1]
    scales = ascendsim.sample(r.choice([1, length]), "float32", 0.02, 0.5)
    tensors = {"x": x, "gamma": x[0], "scales1": scales}
    optional = {"beta": x[-1], "zero_points1": scales, "scales2": scales, "zero_points2": scales}
    for name in list(optional)[: r.choice([0, 1, 2, 3, 4, 4])]:
        tensors[name] = optional[name]
    dst_type = r.choice(OUTPUTS)
    if dst_type == "int4" and length % 2:
        dst_type = "int8"
    options = {"epsilon": 1e-6, "div_mode": r.random() < 0.5, "dst_type": dst_type}
    output_rstd = r.random() < 0.5
    tiling = random_row_tiling(r)
    tiling["strategy"] = r.choice([None, "full_load", "recompute"])
    if tiling["strategy"] != "full_load":
        tiling["tile_length"] = r.choice([None, 64, 128, 1024])

    def check():
        result = rms_norm_quant_v3(**tensors, **options, output_rstd=output_rstd, tiling=tiling)
        tile_length = result.tiling.tile_length
        reference = rms_reference.rms_norm_quant(tensors, **options, tile_length=tile_length)
        if not output_rstd:
            del reference["rstd"]
        for name, expected in reference.items():
            assert_same(getattr(result, name).reshape(expected.shape), expected)

    return check


@pytest.mark.parametrize(
    "make_case",
    [softmax_case, dynamic_quant_case, add_rms_norm_case, pack_case, rms_norm_quant_case],
)
def test_a_tiling_is_right_or_refused(make_case):
    r = random.Random(0)
    reasons = []
    for _ in range(TRIALS):
        check = make_case(r)
        # A small UB puts small inputs at the edge of what fits.
        ub_bytes = 32 * int(2 ** r.uniform(5, 12))
        with ascendsim.Simulator(ascendsim.device(ub_bytes=ub_bytes)):
            try:
                check()
            except Refusal as refusal:
                reasons.append(refusal.reason)
    assert set(reasons) == {"tiling"}
    assert len(reasons) < 0.6 * TRIALS


@pytest.mark.parametrize("buffers", [3, 4])
@pytest.mark.parametrize("output_rstd", [False, True])
def test_recompute_with_every_input_stays_within_the_queue_buffers(buffers, output_rstd):
    x = ascendsim.sample((2, 300), "float32", 0.1, 2)
    names = ("gamma", "beta", "scales1", "zero_points1", "scales2", "zero_points2")
    tensors = {"x": x} | dict.fromkeys(names, x[0])
    tiling = {"cores": 1, "rows_per_tile": 1, "tile_length": 64, "buffers": buffers}

    result = rms_norm_quant_v3(**tensors, output_rstd=output_rstd, tiling=tiling)

    assert_same(result.y2, rms_reference.rms_norm_quant(tensors, 1e-6, True, "int8", 64)["y2"])


def test_what_fits_a_huge_ub_but_not_one_copy_is_refused():
    device = ascendsim.device(ub_bytes=1 << 26)
    with ascendsim.Simulator(device, values=False, checks=False):
        row = ascendsim.placeholder(1 << 19, "float32")
        for call in (
            lambda: softmax(row),
            lambda: dynamic_quant(row),
            lambda: add_rms_norm(row, row, row),
            lambda: trans_quant_param(row, tiling={"cores": 1, "tile_length": 1 << 18}),
        ):
            with pytest.raises(Refusal, match="a copy moves at most"):
                call()

        scales = ascendsim.placeholder(1 << 21, "float32")
        default = trans_quant_param(scales, tiling={"cores": 1}).tiling
        assert default.tile_length * 8 < 1 << 21
