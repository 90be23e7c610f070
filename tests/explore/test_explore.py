import csv
import io
import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

import ascendsim
import vector_add
from ascendsim_kernels import softmax
from command import ascendsim_command
from mistakes import compute_before_the_load_lands

GRID = {"cores": [1, 4, 32], "tile": [256, 4096, 65536], "buffers": [1, 2]}
SMALL = {"options": {"size": 1 << 17}}


def figures(candidates):
    return [(x.tiling, x.cycles) for x in candidates]


@pytest.fixture(scope="module")
def exhaustive():
    return ascendsim.explore(vector_add.launch, GRID, **SMALL, workers=1, prune=False)


def test_pruning_keeps_the_winner_and_the_front(exhaustive):
    found = ascendsim.explore(
        vector_add.launch,
        GRID | {"cores": [4, 1, 32], "tile": [256, 4096, 65536], "buffers": [2, 1]},
        **SMALL,
        workers=1,
    )
    assert figures(found.front) == figures(exhaustive.front)
    assert found.best.cycles == min(x.cycles for x in exhaustive.candidates) <= found.default.cycles
    assert found.default.tiling == {"cores": 8, "tile": 4096, "buffers": 2}
    assert found.best.same_bits and found.verification == "passed the checks, with values"
    assert all("bytes of UB" in x.reason for x in found.others if x.tiling["tile"] == 65536)


def test_a_hopeless_candidate_is_pruned():
    def padded(copies=1):
        vector_add.launch(1, 256, 2, 256 * copies)

    found = ascendsim.explore(padded, {"copies": [1, 1000]}, workers=1)
    assert [(x.status, "instruction count" in x.reason) for x in found.others] == [("pruned", True)]


def test_an_operator_says_which_tilings_keep_the_bits():
    grid = [{"buffers": [1, 2]}, {"tile_length": [256]}]
    found = ascendsim.explore(
        "rms_norm_quant_v3", grid, shape=(64, 1024), optional=["beta"], options={"dst_type": "int4"}
    )
    assert {x.tiling["strategy"]: x.same_bits for x in found.candidates} == {
        "full_load": True,
        "recompute": False,
    }
    assert len(found.candidates) == 3
    assert (
        eval(f"dict({str(found).splitlines()[-1]})")["tiling"].items() <= found.best.tiling.items()
    )


def test_a_failing_or_racy_candidate_does_not_win():
    def launch(how="fine"):
        if how == "racy":
            return compute_before_the_load_lands(False)
        return vector_add.launch(size=8192 // (how != "broken"))

    found = ascendsim.explore(launch, {"how": ["broken", "racy", "fine"]}, workers=1)
    assert found.best.tiling == {"how": "fine"}
    assert sorted(x.reason.split(":")[0] for x in found.others) == ["ZeroDivisionError", "race"]


def test_ctrl_c_keeps_what_is_done():
    def launch(tile=1024):
        if tile == 64:
            raise KeyboardInterrupt
        vector_add.launch(tile=tile, size=8192)

    found = ascendsim.explore(launch, {"tile": [512, 64, 2048]}, workers=1, prune=False)
    assert found.interrupted and {x.tiling["tile"] for x in found.candidates} == {512, 1024}


@pytest.mark.parametrize(
    "make", [ThreadPoolExecutor, lambda: ProcessPoolExecutor(1, get_context("spawn"))]
)
def test_standard_executors(exhaustive, make):
    with make() as executor:
        found = ascendsim.explore(vector_add.launch, GRID, **SMALL, executor=executor, prune=False)
    assert not found.notes
    assert figures(found.candidates) == figures(exhaustive.candidates)


def test_a_real_local_dask_cluster():
    from dask.distributed import Client, LocalCluster

    search = {"grid": {"cores": [2, 8], "buffers": [1, 2]}, "shape": (32, 256), "prune": False}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        found = ascendsim.explore("softmax", **search, executor=client.get_executor())
    assert not found.notes  # It would say so if it had left the cluster.
    assert not found.others and figures(found.candidates) == figures(
        ascendsim.explore("softmax", **search).candidates
    )


def test_local_processes_need_no_main_guard(tmp_path):
    script = tmp_path / "search.py"
    script.write_text(
        "import os, time, ascendsim\n"
        "from ascendsim import asc\n"
        "kernel, parent = asc.jit(lambda: asc.pipe_barrier(asc.PipeID.PIPE_ALL)), os.getpid()\n"
        "def launch(k=0):\n"
        "    time.sleep(0.6 * (k == 1))\n"
        "    kernel[1 + (os.getpid() != parent)]()\n"
        "found = ascendsim.explore(launch, {'k': [1, 2, 3]}, workers=2, prune=False)\n"
        "print(sorted(x.cores for x in found.candidates))\n"
    )
    assert (
        subprocess.run([sys.executable, script], capture_output=True, text=True).stdout
        == "[1, 1, 2, 2]\n"
    )


def test_the_command_sweeps_shapes_and_devices(tmp_path):
    line = "explore softmax --grid buffers=1,2 --json --shape 64x512"
    found = json.loads(ascendsim_command(*line.split()).stdout)
    assert (
        found["candidates"][0]["cycles"] <= found["default"]["cycles"]
        and "tiling" in found["default"]
    )
    ascendsim_command(
        *f"{line} --shape 8x64 --device PR_9589 --device DT_9581 --csv".split(),
        tmp_path / "all.csv",
    )
    rows = list(csv.DictReader(io.StringIO((tmp_path / "all.csv").read_text())))
    assert len({(row["case"], row["device"]) for row in rows}) == 4


def test_a_sweep_says_that_it_was_interrupted_between_cases():
    def launch(shape, cores=1):
        if shape == (16, 64):
            raise KeyboardInterrupt
        softmax(ascendsim.sample(shape, "float16"), tiling={"cores": cores})

    found = ascendsim.sweep(launch, {"cores": [1, 2]}, shapes=[(8, 64), (16, 64), (4, 64)])
    assert len(found) == 1 and found.interrupted and "Interrupted" in str(found)
