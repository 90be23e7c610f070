"""The model's errors on the published cases, the fit, and what the manual says of both."""

import collections
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import accuracy
import ascendsim
import fit
import fit_vector
import generate
import predict
from ascendsim.device import constants
from workloads.cube import epilogues
from workloads.cube.orders import Blocks
from workloads.skeleton import PHYSICAL_UB

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "accuracy.md").read_text("utf-8")
RECORDED = json.loads(accuracy.LEFT_OUT.read_bytes())
QUICK_CUBE_CASES = r"mxfp4_steps/4096x1024|matmul_features/|gm_to_l1/case[25]"


def sizes(points, measure):
    return [abs(point.error) for point in accuracy.scored(points, measure)]


@pytest.fixture(scope="module")
def left_out():
    found = []
    for case in accuracy.every_published_case():
        if case["id"] in RECORDED["predicted"]:
            ours = RECORDED["predicted"][case["id"]]
            every = collections.defaultdict(float, ours)
            every.setdefault("cycles", ours.get("loop_cycles"))
            found += [x for x in predict.points(case, every) if x.measure in ours]
    return found


def test_the_bars_hold_and_the_page_is_current():
    """The slow cube cases are left to tools/generate.py."""
    cube_cases = [x for x in predict.published_cube_cases() if re.match(QUICK_CUBE_CASES, x["id"])]
    found = accuracy.Accuracy(predict.published_cases() + cube_cases, ascendsim.device())
    for measure, mean, worst in (
        (predict.KERNEL_DURATION, 0.03, 0.08),
        (predict.VECTOR_PIPE_TIME, 0.08, 0.15),
        (predict.VECTOR_FUNCTIONS, 0.02, 0.1),
        (predict.VECTOR_LOOPS, 0.025, 0.18),
    ):
        errors = sizes(found.points, measure)
        assert np.mean(errors) <= mean and max(errors) <= worst, measure
    for point in accuracy.scored(found.points, predict.CUBE_DURATION):
        assert abs(point.error) <= (0.35 if point.id in fit.UNEXPLAINED else 0.15), point.id
    assert all(agree for _, _, agree in predict.pairs_to_order(found.points))
    of_kernels = (found.kernels(), found.ticks(), found.cube_kernels())
    for rows in (*of_kernels, found.functions(), found.loops()):
        for row in rows:
            assert generate.markdown_row(row) in PAGE


@pytest.mark.parametrize("name", ["relu/56_cores", "nd2nz/case1"])
def test_uneven_cores_give_the_vector_time_that_their_source_reports(name):
    """It gives the median core for one, and the busiest for the other."""
    (case,) = [case for case in predict.published_cases() if case["id"] == name]
    profile = predict.run(name, ascendsim.device())
    vector_cycles = sorted(core[2] for core in profile.busy_cycles)
    expected = vector_cycles[len(vector_cycles) // 2] if "relu" in name else vector_cycles[-1]
    assert predict.figures(name, profile)["vec_cycles"] == pytest.approx(expected)
    assert expected / 1650 == pytest.approx(case["pipes"]["vec_us"], rel=0.1)


def test_a_mixed_kernel_of_cv_datapath_gives_the_times_of_a_core_with_fewer_blocks():
    design = replace(epilogues.RELU_DESIGN, cores=3, m=512, k=256, n=512, order=Blocks(256, 256))
    with ascendsim.Simulator(ascendsim.device(**PHYSICAL_UB), values=False, checks=False):
        profile = epilogues.fused(design, epilogues.RELU).whole()
    found = predict.cube_figures_of_one("cv_datapath/gm", profile)
    # One core has two tiles, and two have one, of four Mmads of 1024 cycles.
    assert found["aic_mac_us"] * 1650 == pytest.approx(4 * 1024, rel=0.05)


def test_every_unscored_kernel_has_a_reason():
    for case in accuracy.every_published_case():
        if not case.get("scored", True) and not predict.vector_loop(case["id"]):
            assert case["reason"]


def test_every_constant_marked_fitted_is_as_the_last_fit_left_it():
    marked = {name: x["value"] for name, x in constants().items() if x["basis"] == "fitted"}
    assert marked.keys() == fit.FITTED.keys() | fit_vector.STARTS.keys()
    assert marked == RECORDED["constants"]


@pytest.mark.parametrize("measure", [predict.KERNEL_DURATION, predict.CUBE_DURATION])
def test_the_page_gives_the_errors_of_cases_left_out(left_out, measure):
    errors = sizes(left_out, measure)
    assert f"| {measure} | {len(errors)} | {np.mean(errors):.1%} | {max(errors):.1%} |" in PAGE


def test_cube_families_left_out_are_near_and_in_the_right_order(left_out):
    assert np.mean(sizes(left_out, predict.CUBE_DURATION)) <= 0.045
    assert np.mean(sizes(left_out, "Cube pipe M")) <= 0.03
    assert np.mean(sizes(left_out, "Cube pipe MTE1")) <= 0.06
    assert np.mean(sizes(left_out, "Cube pipe MTE2")) <= 0.1
    of_cube = accuracy.scored(left_out, predict.CUBE_DURATION)
    assert all(agree for _, _, agree in predict.pairs_to_order(of_cube))


def chip_fit(monkeypatch, cases):
    monkeypatch.setattr(fit, "every_published_case", lambda: cases)
    return fit.ChipFit({})


def short_cases(softmax_factor=1):
    cases = []
    for case in predict.published_cases():
        if case["id"].startswith("softmax_rows"):
            cases.append(case | {"duration_us": softmax_factor * case["duration_us"]})
        elif case["id"] == "gelu_one_core/vf":
            cases.append(case)
    return cases


def test_the_fit_finds_the_constants_that_made_the_figures(monkeypatch):
    made_with = ascendsim.device(cold_code_cycles=4500)
    cases = []
    for case in short_cases():
        cases.append({"id": case["id"], **predict.predict(case, made_with)})
    chip = chip_fit(monkeypatch, cases)
    fitted = chip.constants()
    points = [point for kernel in chip.kernels for point in kernel.points(fitted)]
    assert max(sizes(points, predict.KERNEL_DURATION)) < 0.02
    assert fitted["cold_code_cycles"] > 3500
    assert max(chip.interpolation_errors(fitted)) < 0.02


def test_a_fit_depends_neither_on_the_family_left_out_nor_on_the_shipped_constants(monkeypatch):
    first = chip_fit(monkeypatch, short_cases())
    slower = chip_fit(monkeypatch, short_cases(softmax_factor=1.2))
    assert slower.constants() != first.constants()
    assert slower.constants("softmax_rows") == first.constants("softmax_rows")

    device = ascendsim.device
    shipped = device(**{name: constant.most for name, constant in fit.FITTED.items()})
    monkeypatch.setattr(ascendsim, "device", lambda part=shipped, **new: device(part, **new))
    assert chip_fit(monkeypatch, short_cases()).constants() == first.constants()
