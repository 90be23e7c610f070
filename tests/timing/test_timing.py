"""The laws of the timing model, and its accuracy on the published cases."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ascendsim
import ascendsim_kernels as kernels
import listings
import predict
import vector_add
from ascendsim import asc, placeholder
from ascendsim.timing.bound import lower_bound
from ascendsim.timing.vector.listing import parse
from ascendsim.timing.vector.machine_code import lower
from ascendsim.timing.vector.scheduler import Scheduler
from ascendsim_isa.instructions import VectorCall
from ascendsim_kernels.rms_norm_steps import rms_norm_quant_step
from harness import in_ub
from workloads import WORKLOADS

ROOT = Path(__file__).parents[2]
X, ROW, ONE = (
    placeholder((512, 4096), "float16"),
    placeholder(4096, "float16"),
    placeholder(1, "float16"),
)
SHIPPED = {
    "full_load": lambda: kernels.rms_norm_quant_v3(X, ROW, ROW),
    "recompute": lambda: kernels.rms_norm_quant_v3(X, ROW, ROW, tiling={"tile_length": 1024}),
    "pack": lambda: kernels.trans_quant_param(placeholder(10**6, "f4"), placeholder(10**6, "f4")),
    "softmax": lambda: kernels.softmax(X),
    "add_rms_norm": lambda: kernels.add_rms_norm(X, placeholder(X.shape, X.dtype), ROW),
    "dynamic_quant": lambda: kernels.dynamic_quant(X),
    "vector_add": vector_add.launch,
    **{
        f"step {k}": lambda k=k: rms_norm_quant_step(k, X, ROW, ONE, placeholder(1, "int8"))
        for k in range(2, 7)
    },
}


def timed(launch, warm=False, **overrides):
    with ascendsim.Simulator(ascendsim.device(**overrides), False, False, warm) as simulator:
        launch()
    return simulator.profiles[0]


@pytest.mark.parametrize("name", SHIPPED)
def test_laws(name):
    profile, device = timed(SHIPPED[name]), ascendsim.device()
    assert timed(SHIPPED[name]).cycles == profile.cycles
    assert timed(SHIPPED[name], hbm_tb_s=2 * device.hbm_tb_s).cycles <= profile.cycles
    assert timed(SHIPPED[name], warm=True).cycles < profile.cycles
    for (start, end), busy in zip(profile.core_spans, profile.busy_cycles, strict=True):
        assert max(busy) <= end - start
    plan = profile.recording.blocks[0].plan
    assert lower_bound(plan, device, profile.cores)[0] <= profile.cycles
    for program in {x.program for x in plan.tape.instructions if isinstance(x, VectorCall)}:
        short, full = (
            Scheduler(lower(program.body), (0,) * 12, device, x).cycles for x in (True, False)
        )
        assert short == pytest.approx(full, rel=0.01)
    assert sum(part.cycles for part in profile.explain().critical_path) == pytest.approx(
        profile.core_cycles
    )


@pytest.mark.parametrize("case", listings.CASES, ids=lambda case: case["id"])
def test_extrapolation_agrees_with_the_full_schedule(case):
    short, full = (
        Scheduler(*parse(case["program"]), ascendsim.device(), x).cycles for x in (True, False)
    )
    assert short == pytest.approx(full, rel=0.01)


def test_the_flagship_gains_from_buffers_and_cores_within_its_peaks():
    def run(**tiling):
        x, gamma, scales = (
            placeholder((4096, 8192), "float16"),
            placeholder(8192, "float16"),
            placeholder(8192, "float32"),
        )
        return timed(lambda: kernels.rms_norm_quant_v3(x, gamma, scales, tiling=tiling))

    best = run()
    assert best.cycles < run(buffers=1).cycles and best.cycles < run(cores=8).cycles / 4
    assert 1 < best.hbm_tb_s < best.device.hbm_tb_s and best.l2_tb_s < best.device.l2_tb_s


def test_fusion_saves_time_and_keeps_values():
    def chain(x):
        for _ in range(4):
            asc.adds(x, x, 0.1, 8192)

    with ascendsim.Simulator() as simulator:
        fused, apart = (in_ub(chain, np.ones(8192, "f4"), vf_fusion=on)[0] for on in (True, False))
    assert fused.tobytes() == apart.tobytes()
    assert simulator.profiles[0].pipe_cycles["V"] < 0.6 * simulator.profiles[1].pipe_cycles["V"]


def test_blocks_beyond_the_cores_run_in_waves():
    assert (
        timed(lambda: vector_add.launch(cores=8), vector_cores=2).cycles
        > 3 * timed(vector_add.launch).core_cycles
    )


def test_an_assumed_timing_is_named():
    with ascendsim.Simulator() as simulator:
        in_ub(lambda x: asc.div(x, x, x, 64), np.ones(64, np.int32))
    assert "not checked against a published timing: VDIV.s32" in str(simulator.profiles[0])


@pytest.mark.parametrize(
    "name", [name for name in WORKLOADS if not re.match(r"add/case[12]|rms.*/[01]|gelu/", name)]
)
def test_a_workload_is_marked_racy_just_if_it_is(name):
    if not WORKLOADS[name].racy:
        assert predict.run(name, ascendsim.device(), checks=True).cycles
    else:
        with pytest.raises(ascendsim.KernelError, match="race"):
            predict.run(name, ascendsim.device(), checks=True)


def test_predict_takes_the_documented_format(tmp_path):
    (tmp_path / "cases.json").write_text(
        re.search(r"```json(.*?)```", (ROOT / "docs" / "accuracy.md").read_text("utf-8"), re.S)[1]
    )
    command = [
        sys.executable,
        ROOT / "benchmarks" / "accuracy.py",
        "--predict",
        tmp_path / "cases.json",
    ]
    predicted = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert {"duration_us", "vec_us", "vec_cycles"} <= predicted["add/case3"].keys()
    assert 50 < predicted["my_loop"]["cycles"] < 90
