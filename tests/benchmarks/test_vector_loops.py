"""The vector functions that were timed by themselves."""

import numpy as np
import pytest

import ascendsim
import predict
from loop_cycles import ROOMY_UB_BYTES, kernel, vector_loop

CASES = [case for case in predict.published_cases() if vector_loop(case["id"])]


def cycles(name, **fields):
    return predict.predict({"id": name, **fields}, ascendsim.device())["cycles"]


def test_the_published_loops_are_within_their_bars_and_in_order():
    found = []
    for case in CASES:
        found += predict.points(case, predict.predict(case, ascendsim.device()))
    errors = predict.errors(found, predict.VECTOR_LOOPS)
    assert len(errors) == 36
    assert np.mean(errors) <= 0.04
    assert max(errors) <= 0.18
    assert [(a.id, b.id) for a, b, agree in predict.pairs_to_order(found) if not agree] == []


def test_each_loop_knows_the_measure_of_its_source():
    for case in CASES:
        assert vector_loop(case["id"]).measure == case["measure"]


@pytest.mark.parametrize(
    "stem",
    [
        "tile_add/",
        "tile_mins/",
        "tile_exp/half_",
        "cast_half/to_float_",
        "cast_half/from_float_",
        "to_fp8/",
        "from_fp4/",
        "from_fp8/",
        "exact_div/half_",
    ],
)
def test_a_tile_instruction_takes_any_shape(stem):
    assert cycles(f"{stem}1x64") < cycles(f"{stem}1x1280") < cycles(f"{stem}7x1280")


def test_a_shape_that_is_larger_than_ub_is_timed():
    assert cycles("tile_add/20x1280") > 1.8 * cycles("tile_add/10x1280")


def test_each_loop_passes_the_checks():
    device = ascendsim.device(ub_bytes=ROOMY_UB_BYTES)
    with ascendsim.Simulator(device, values=False):
        for case in CASES:
            assert kernel[1](vector_loop(case["id"]), 1).vector_functions


def test_an_unknown_id_has_no_loop():
    assert vector_loop("tile_add/0x64") is None
    assert vector_loop("tile_nothing/1x64") is None
