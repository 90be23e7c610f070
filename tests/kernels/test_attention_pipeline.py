"""The pipeline of flash_attention: overlap, balance, skipped blocks, and the need of its syncs."""

import numpy as np
import pytest

import ascendsim
from ascendsim.profile.trace import Kind, busy_before
from ascendsim_kernels import flash_attention
from ascendsim_kernels.attention import online_softmax
from wait_removal import delete_each_line, remove_each_wait

pytestmark = pytest.mark.filterwarnings("error")

BLOCKS_OF_128 = {"query_block": 128, "key_block": 128}


def timed(shape, causal=False, **tiling):
    x = ascendsim.placeholder(shape, "float16")
    with ascendsim.Simulator(values=False, checks=False):
        return flash_attention(x, x, x, causal=causal, tiling=tiling)


def work(profile, core, kind):
    events = profile.trace.events[profile.trace.of_core(core)]
    return events[events["kind"] == kind]


def share_of_cube_time_beside(profile, vector_core):
    multiplies = work(profile, 0, Kind.CUBE)
    vector_calls = work(profile, vector_core, Kind.VECTOR)
    before = busy_before(vector_calls, multiplies["start"])
    after = busy_before(vector_calls, multiplies["end"])
    return (after - before).sum() / (multiplies["end"] - multiplies["start"]).sum()


def test_the_cube_and_both_vector_cores_work_at_the_same_time():
    pipelined = timed((1024, 128), cores=1, **BLOCKS_OF_128).profile
    serial = timed((1024, 128), cores=1, lookahead=0, **BLOCKS_OF_128).profile
    for vector_core in (1, 2):
        assert share_of_cube_time_beside(pipelined, vector_core) > 0.85
        assert share_of_cube_time_beside(serial, vector_core) < 0.2
    assert serial.cycles > 2 * pipelined.cycles


def test_the_cube_hardly_rests_even_between_tasks():
    multiplies = work(timed((1024, 128), cores=1).profile, 0, Kind.CUBE)
    ideal_cycles = 2 * 1024 * 1024 * 128 / 4096  # The cube does 4096 multiply-adds in a cycle.
    assert ideal_cycles / (multiplies["end"][-1] - multiplies["start"][0]) > 0.78


def test_blocks_above_the_diagonal_are_skipped():
    profile = timed((1024, 64), causal=True, cores=1, **BLOCKS_OF_128).profile
    blocks = 8 + 7 + 6 + 5 + 4 + 3 + 2 + 1
    assert len(work(profile, 0, Kind.CUBE)) == 2 * blocks


@pytest.mark.parametrize(("shape", "cores"), [((1024, 64), 4), ((5, 1000, 64), 3)])
def test_causal_work_is_balanced(shape, cores):
    profile = timed(shape, causal=True, cores=cores).profile
    steps = [len(work(profile, 3 * block, Kind.CUBE)) for block in range(cores)]
    assert max(steps) <= 1.05 * np.mean(steps)


@pytest.mark.parametrize("causal", [False, True])
def test_one_short_head_still_uses_every_ai_core(causal):
    result = timed((512, 64), causal)
    assert result.tiling.cores == result.profile.blocks == 32


def small_launch(queries, causal, **tiling):
    """Several tasks, and enough steps that every slot is used again."""
    q = np.ones((*queries, 64), np.float16)
    k = np.ones((32, 64), np.float16)
    tiling |= {"cores": 1, "query_block": 16, "key_block": 16}
    return lambda: flash_attention(q, k, k, causal=causal, tiling=tiling)


LAUNCHES = {
    "default": small_launch((2, 16), causal=False),
    "one slot, one row": small_launch((17,), causal=True, buffers=1, lookahead=1),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_removing_any_one_wait_is_reported_or_redundant(name, monkeypatch):
    verdicts = remove_each_wait(LAUNCHES[name], monkeypatch)
    assert [x for x in verdicts if x.is_reported != x.is_needed] == []
    assert sum(x.is_needed for x in verdicts) > len(verdicts) / 2


def test_deleting_any_line_that_syncs_is_reported(monkeypatch):
    is_reported = delete_each_line(LAUNCHES["default"], monkeypatch)
    assert len(is_reported) > 30
    assert [line for line in is_reported if not is_reported[line]] == []


def test_removing_the_barrier_inside_the_softmax_is_reported(monkeypatch):
    monkeypatch.setattr(online_softmax, "stores_then_loads", lambda: None)
    with pytest.raises(ascendsim.KernelError) as error:
        LAUNCHES["default"]()
    assert error.value.kind == "race"


@pytest.mark.parametrize(("length", "causal"), [(1024, True), (512, True), (640, False)])
def test_the_default_block_of_queries_is_near_the_best(length, causal):
    cycles = {}
    for block in (None, 64, 80, 128):
        cycles[block] = timed((length, 128), causal, cores=4, query_block=block).profile.cycles
    assert cycles[None] <= 1.03 * min(cycles.values())
