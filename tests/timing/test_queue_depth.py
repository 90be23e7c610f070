"""A full queue stalls the scalar pipe, and so holds back the other pipes too."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc

X = ascendsim.placeholder(4096, np.float32)
DEPTH = ascendsim.device().pipe_queue_depth


def tile(number):
    return asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 16384 * number, 4096)


@asc.jit(vf_fusion=False)
def load_behind_a_long_run(x, calls):
    for _ in range(calls):
        asc.duplicate(tile(0), 1.0, 4096)
    for _ in range(40):
        asc.data_copy(tile(1), asc.GlobalTensor(x), 4096)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def timed(kernel, *arguments, **overrides):
    device = ascendsim.device(**overrides)
    with ascendsim.Simulator(device, values=False, checks=False, warm=True):
        return kernel[1](X, *arguments)


def test_a_load_is_issued_when_the_last_call_before_it_has_a_place():
    profile = timed(load_behind_a_long_run, 100)
    events = profile.trace.events
    device = profile.device
    place_is_free = events["end"][99 - DEPTH]
    issued = place_is_free + device.scalar_vector_cycles + device.scalar_copy_cycles
    assert events["start"][100] == pytest.approx(issued)
    assert profile.cycles > timed(load_behind_a_long_run, 100, pipe_queue_depth=200).cycles


def test_the_critical_path_blames_the_queues_work_and_not_the_scalar_pipe():
    profile = timed(load_behind_a_long_run, 100)
    path = {part.what: part.cycles for part in profile.explain().critical_path}
    assert sum(path.values()) == pytest.approx(profile.core_cycles)
    assert path["duplicate on V"] > 20 * path["issuing instructions"]


@asc.jit(vf_fusion=False)
def signal_comes_last(x, calls):
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    for _ in range(calls):
        asc.adds(tile(0), tile(0), 1.0, 64)
    asc.data_copy(tile(0), asc.GlobalTensor(x), 64)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)


def test_a_kernel_that_overfills_a_queue_is_timed_and_told_so(tmp_path):
    assert timed(signal_comes_last, DEPTH - 1).warnings == []
    profile = timed(signal_comes_last, DEPTH)
    (warning,) = profile.warnings
    assert "the core hangs" in warning
    assert profile.cycles == timed(signal_comes_last, DEPTH, pipe_queue_depth=99).cycles
    profile.save(tmp_path / "saved.profile")
    assert ascendsim.load_profile(tmp_path / "saved.profile").warnings == [warning]
