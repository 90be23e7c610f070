"""The model's errors on the published cases, the fit, and what the manual says of both."""

import collections
import json
import re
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
    for rows in (found.kernels(), found.cube_kernels(), found.functions(), found.loops()):
        for row in rows:
            assert generate.markdown_row(row) in PAGE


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


def test_the_fit_mends_a_wrong_constant_but_not_from_a_family_left_out(monkeypatch):
    cases = [case for case in predict.published_cases() if case["id"].startswith("softmax_rows")]
    monkeypatch.setattr(fit, "every_published_case", lambda: cases)
    chip = fit.ChipFit(ascendsim.device(cold_code_cycles=5500))

    def mean_error(fitted):
        points = [point for kernel in chip.kernels for point in kernel.points(fitted)]
        return np.mean(sizes(points, predict.KERNEL_DURATION))

    assert mean_error({}) > 0.12
    chip.improve()
    assert mean_error(chip.constants()) < 0.04
    guesses = {name: constant.guess for name, constant in fit.FITTED.items()}
    assert chip.constants(without="softmax_rows") == pytest.approx(guesses)
