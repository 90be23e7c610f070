"""The order of a search, its front, its inputs, and what its result gives."""

import json
import os
import pickle
import sys

import numpy as np
import pytest

import ascendsim
import vector_add
from ascendsim import asc
from ascendsim.cli import options
from ascendsim.explore import Candidate, search
from command import ascendsim_command

GRID = {"cores": [4, 8, 32], "tile": [512, 2048], "buffers": [1, 2]}
HERE = {"options": {"size": 1 << 18}, "workers": 1}


def figures(candidates):
    return [(candidate.tiling, candidate.cycles) for candidate in candidates]


@pytest.fixture(scope="module")
def exhaustive():
    return ascendsim.explore(vector_add.launch, GRID, **HERE, prune=False, verify=False)


@pytest.fixture
def no_front_unasked(monkeypatch):
    monkeypatch.setattr(search, "_INSTRUCTIONS_FOR_THE_FRONT", 0)


def test_the_winner_and_its_ties_are_found_without_timing_the_rest(exhaustive, no_front_unasked):
    found = ascendsim.explore(vector_add.launch, GRID, **HERE, verify=False)
    ties = list(filter(exhaustive.ties, exhaustive.candidates))
    assert figures(filter(found.ties, found.candidates)) == figures(ties)
    # The grid begins with its slowest tilings, which are pruned only if they are timed last.
    assert {"cores": 4, "tile": 2048, "buffers": 2} in [other.tiling for other in found.others]
    assert len(found.candidates) + len(found.others) == len(exhaustive.candidates)
    assert not found.front_is_whole and "--front" in str(found)
    assert found.best in found.front
    assert all(one in figures(exhaustive.front) for one in figures(found.front))


def test_the_whole_front_can_be_asked_for(exhaustive, no_front_unasked):
    found = ascendsim.explore(vector_add.launch, GRID, **HERE, front=True, verify=False)
    assert found.front_is_whole and figures(found.front) == figures(exhaustive.front)


@pytest.mark.parametrize("verify", [False, True])
def test_the_best_and_the_default_have_their_profiles(verify):
    found = ascendsim.explore(vector_add.launch, {"cores": [1, 32]}, **HERE, verify=verify)
    assert found.best.profile.cycles == found.best.cycles < found.default.profile.cycles
    assert found.best.profile.cores == 32
    with pytest.raises(ValueError, match="cores=1"):
        _ = found.candidates[-1].profile
    assert pickle.loads(pickle.dumps(found)).best == found.best


def test_a_tiling_as_text_reads_back_the_same():
    tiling = {"a": np.int64(3), "b": None, "c": "full_load", "d": (1, 2), "e": "none", "f": "16"}
    tiling |= {"g": False, "h": 0.5}
    assert options.values([Candidate(tiling, "timed").tiling_text], "--tiling") == tiling


def test_an_operator_is_searched_on_a_file_and_its_winner_runs(tmp_path):
    np.save(tmp_path / "x.npy", ascendsim.sample((24, 320), "float32"))
    job = ["softmax", "--input", "x.npy", "--json"]
    output = ascendsim_command("explore", *job, "--grid", "cores=1,8", cwd=tmp_path).stdout
    found = json.loads(output)
    assert "float32 [24, 320]" in found["name"]
    best = found["candidates"][0]
    ran = ascendsim_command("run", *job, "--tiling", best["tiling_text"], cwd=tmp_path).stdout
    assert json.loads(ran)["cycles"] == best["cycles"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"inputs": {"z": np.ones(4)}}, "z is no input"),
        ({"inputs": {"x": np.ones((4, 8), "f2")}, "shape": (8, 8)}, "x has the shape"),
    ],
)
def test_inputs_that_do_not_suit_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        ascendsim.explore("softmax", **arguments)


@asc.jit
def repeat(counts, adds_one):
    buffer = asc.TBuf()
    asc.TPipe().init_buffer(buffer, 32)
    local = buffer.get(asc.int32)
    asc.data_copy(local, asc.GlobalTensor(counts), 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if adds_one:
        asc.adds(local, local, 1, count=8)
    for _ in range(int(local.get_value(asc.get_block_idx()))):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def launch(counts, cores=2, adds_one=False):
    return repeat[cores](counts, adds_one)


COUNTS = np.array([1, 200, 0, 0, 0, 0, 0, 0], np.int32)


def test_a_function_is_searched_on_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    COUNTS.tofile(tmp_path / "counts.bin")
    command = ["explore", f"{__file__}:launch", "--grid", "cores=1,2", "--json"]
    command += ["--input", "counts=counts.bin", "--type", "counts=int32", "--dims", "counts=8"]
    found = json.loads(ascendsim_command(*command, cwd=tmp_path).stdout)
    assert found["default"]["cycles"] == launch(COUNTS).cycles
    assert found["candidates"][0]["cycles"] == launch(COUNTS, 1).cycles


def test_the_remedy_for_a_computed_scalar_works():
    arguments = {"inputs": {"counts": COUNTS}, "options": {"adds_one": True}}
    with pytest.raises(ascendsim.KernelError, match=r"explore\(..., values=True\)"):
        ascendsim.explore(launch, {"cores": [1, 2]}, **arguments)
    found = ascendsim.explore(launch, {"cores": [1, 2]}, **arguments, values=True)
    assert found.best.cycles == launch(COUNTS, 1, True).cycles
