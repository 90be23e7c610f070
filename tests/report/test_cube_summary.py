"""The figures, the bottleneck and the advice of launches with cube cores."""

import json

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim.profile.result import Change
from ascendsim_kernels import quant_matmul, softmax
from cube_launches import (
    attention,
    handed_over,
    launched,
    product,
    timed,
    with_flags,
    with_queues,
    with_unit_flags,
)

PEAK_HALF_TFLOPS = 32 * 2 * 4096 * 1650e6 / 1e12


def rows_of(profile):
    return dict(line.split(maxsplit=1) for line in str(profile).splitlines()[1:])


def quantised(dtype, scale, **options):
    x = ascendsim.empty((256, 256), dtype)
    with timed():
        return quant_matmul(x, x, scale, **options).profile


def mx_product():
    scales = np.ones((256, 4, 2), ml_dtypes.float8_e8m0fnu)
    return quantised(ml_dtypes.float8_e4m3fn, scales, pertoken_scale=scales, transpose_x2=True)


def test_operations_leave_out_padding_and_the_peak_is_the_whole_parts():
    profile = product(300, 1000, 200, cores=3)
    assert profile.operations == 2 * 300 * 1000 * 200
    assert profile.tops == pytest.approx(profile.operations / profile.duration_us / 1e6)
    assert profile.peak_tops == pytest.approx(PEAK_HALF_TFLOPS)
    assert profile.peak_share == pytest.approx(profile.tops / PEAK_HALF_TFLOPS)
    assert f"TFLOPS, {profile.peak_share:.0%} of the peak of 433 for float16" in str(profile)
    assert json.loads(json.dumps(profile.summary()))["peak_share"] == profile.peak_share


def test_the_peak_follows_the_operand_type():
    integers = quantised("int8", np.ones(256, np.float32), pertoken_scale=np.ones(256, np.float32))
    assert integers.peak_tops == pytest.approx(2 * PEAK_HALF_TFLOPS)
    assert " TOPS" in rows_of(integers)["rate"]
    assert mx_product().peak_tops == pytest.approx(2 * PEAK_HALF_TFLOPS)
    assert product(64, 64, 64, "float32").peak_tops == pytest.approx(PEAK_HALF_TFLOPS / 16)


def test_a_vector_only_launch_has_no_cube_figures():
    profile = softmax(ascendsim.sample((8, 64), "float32")).profile
    assert (profile.operations, profile.tops, profile.peak_share) == (0, 0, 0)
    assert list(profile.pipe_cycles) == ["S", "MTE2", "V", "MTE3"]
    assert "rate" not in rows_of(profile)


def test_cores_and_memories_are_counted_by_kind():
    cube = launched(with_queues, 2, 1)
    assert (cube.cores, cube.blocks, cube.cube_cores, cube.vector_cores) == (1, 1, 1, 0)
    assert cube.ub_used_bytes == 0
    used = {"L1": 16384, "L0A": 8192, "L0B": 8192, "L0C": 16384}
    assert cube.summary()["used_bytes"] == used
    assert rows_of(cube)["L1"] == "16,384 of 524,288 bytes"
    assert not {"UB", "BT", "FB", "L0A_MX"} & rows_of(cube).keys()

    mixed = launched(handed_over, blocks=2)
    assert (mixed.cores, mixed.blocks, mixed.cube_cores, mixed.vector_cores) == (6, 2, 2, 4)
    assert mixed.memory_maps["UB"] == [("result", 1024, 8192)]
    assert mixed.memory_maps["L0C"] == [("sums", 0, 16384)]


def test_the_gap_between_the_banks_of_l1_is_not_used():
    profile = product(128, 512, 128, base_m=128, base_n=128, base_k=64, step_k=1, l1_buffers=2)
    assert max(buffer.address for buffer in profile.memory_maps["L1"]) >= 256 * 1024
    assert profile.used_bytes("L1") == 4 * 128 * 64 * 2


def test_mx_scales_have_maps():
    profile = mx_product()
    for side in ("L0A", "L0B"):
        assert 0 < profile.used_bytes(f"{side}_MX") <= profile.used_bytes(side) / 16


def test_the_summary_says_what_is_not_known():
    short = product(16, 64, 64, "float32", bias=np.zeros(64, np.float32))
    assert short.assumed_timings == [
        "kernels that multiply float32",
        "kernels with a bias",
        "kernels with m under 64",
    ]
    assert rows_of(short)["accuracy"].startswith("not calibrated for launches under 25 µs")
    long = product(512, 2048, 512, cores=1)
    assert long.assumed_timings == []
    assert rows_of(long)["accuracy"] == "not calibrated for repeated launches"
    assert attention().assumed_timings == ["copies from UB to L1", "cross-core flags"]


LARGE = {"cores": 2, "base_m": 256, "base_n": 256, "base_k": 64}
SMALL = {"base_m": 64, "base_n": 128, "base_k": 128}
BOUND = {
    "cube": (lambda: product(512, 2048, 512, **LARGE), "cube", "the cube unit"),
    "cold cube": (lambda: product(512, 512, 512, warm=False, **LARGE), "cube", "the cube unit"),
    "HBM": (lambda: product(16, 4096, 8192, warm=False), "memory", "of HBM"),
    "L2": (lambda: product(1024, 1024, 1024, **SMALL), "memory", "of L2"),
    "port": (lambda: product(256, 1024, 512, cores=2, **SMALL), "load", "MTE2"),
    "MTE1": (lambda: launched(with_flags, 2, 4), "feed", "MTE1"),
    "Fixpipe": (lambda: product(1024, 32, 1024, cores=2), "drain", "FIX"),
    "one L1 buffer": (lambda: product(512, 2048, 512, l1_buffers=1, **LARGE), "overlap", "turns"),
    "one L0 buffer": (lambda: product(512, 2048, 512, l0_buffers=1, **LARGE), "overlap", "turns"),
    "one slot": (lambda: attention(1024, buffers=1), "overlap", "turns"),
    "launch": (lambda: product(256, 256, 256, warm=False), "launch", "starting"),
}


@pytest.mark.parametrize("case", BOUND)
def test_the_bottleneck(case):
    launch, name, words = BOUND[case]
    profile = launch()
    assert profile.bottleneck == name
    assert words in rows_of(profile)["bottleneck"]


def tiled(k, **changes):
    tiling = {"cores": 2, "base_m": 256, "base_n": 128, "base_k": 64, "step_k": 2}
    return product(1024, k, 512, **(tiling | {"l0c_buffers": 2} | changes))


DOUBLED = {
    "L1 by mutex": ("L1", lambda n: tiled(1024, l1_buffers=n)),
    "L0 by mutex": ("L0A and L0B", lambda n: tiled(1024, l0_buffers=n)),
    "both by mutex": ("L1, L0A and L0B", lambda n: tiled(1024, l1_buffers=n, l0_buffers=n)),
    "L0C by mutex": ("L0C", lambda n: tiled(192, l0c_buffers=n, unit_flag=False)),
    "L0C by unit flags": ("L0C", lambda n: launched(with_unit_flags, n)),
    "L1 by queue": ("L1", lambda n: launched(with_queues, n, 2)),
    "L0 by flag": ("L0A and L0B", lambda n: launched(with_flags, n)),
}


@pytest.mark.parametrize("case", DOUBLED)
def test_advice_on_buffers_comes_true(case):
    memories, launch = DOUBLED[case]
    (advice,) = [x for x in launch(1).advice if f"twice the buffers in {memories} this" in x.text]
    assert advice.change is Change.MORE_BUFFERS
    assert advice.duration_us == pytest.approx(launch(2).duration_us, rel=0.02)


def test_advice_names_the_memory_that_is_too_small():
    profile = product(512, 256, 1024, unit_flag=False, **LARGE)
    assert any("in L0C (for which L0C is 262144 bytes short" in x.text for x in profile.limits)
    assert profile.advice[0].change is Change.UNIT_FLAGS
