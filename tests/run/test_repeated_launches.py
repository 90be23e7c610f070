"""A launch leaves nothing behind that a later one could see, and keeps nothing alive."""

import contextvars
import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from greenlet import greenlet

import ascendsim
from ascendsim import asc

LABEL = contextvars.ContextVar("label", default=None)


@asc.jit
def labelled(seen, meets):
    if meets:
        asc.sync_all()
    seen[asc.get_block_idx()] = LABEL.get()


def labels_seen(label, meets):
    seen = {}
    token = LABEL.set(label)
    labelled[3](seen, meets)
    LABEL.reset(token)
    return seen


@pytest.mark.parametrize("meets", [False, True])
def test_a_kernel_sees_the_context_of_its_own_launch(meets):
    for label in ("first", "second", None):
        assert labels_seen(label, meets) == dict.fromkeys(range(3), label)


def test_launches_from_other_threads_and_greenlets():
    labels_seen("here", meets=False)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(labels_seen, range(40), [False, True] * 20))
    assert results == [dict.fromkeys(range(3), label) for label in range(40)]
    assert greenlet(labels_seen).switch("there", True) == dict.fromkeys(range(3), "there")
    assert labels_seen("back", meets=True) == dict.fromkeys(range(3), "back")


def test_a_launch_after_one_that_left_cores_paused():
    @asc.jit
    def failing():
        if asc.get_block_idx() == 2:
            raise KeyError
        asc.sync_all()

    for label in range(3):
        with pytest.raises(KeyError):
            failing[4]()
        assert labels_seen(label, meets=True) == dict.fromkeys(range(3), label)


@pytest.mark.parametrize("meets", [False, True])
def test_nothing_of_a_launch_stays_alive(meets):
    @asc.jit
    def kernel(x):
        if meets:
            asc.sync_all()

    x = np.zeros(8, np.float32)
    with ascendsim.Simulator() as simulator:
        profile = kernel[3](x)
    references = [weakref.ref(item) for item in (x, simulator, profile, kernel)]
    del x, simulator, profile, kernel
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def wait_for_a_flag():
    asc.cross_core_set_flag(0, mode_id=0, pipe=asc.PipeID.PIPE_MTE3)
    asc.cross_core_wait_flag(0, mode_id=0, pipe=asc.PipeID.PIPE_S)


@pytest.mark.parametrize("wait", [asc.sync_all, wait_for_a_flag])
@pytest.mark.parametrize("fault", [KeyError, KeyboardInterrupt, None])
@pytest.mark.parametrize("waits_before_the_fault", [0, 1])
def test_a_failed_launch_unwinds_its_waiting_cores(wait, fault, waits_before_the_fault):
    started = set()
    ended = set()

    @asc.jit
    def kernel(x):
        core = asc.get_block_idx()
        started.add(core)
        try:
            for _ in range(waits_before_the_fault):
                wait()
            if core != 1:
                wait()
            elif fault:
                raise fault
        finally:
            ended.add(core)

    x = np.zeros(8, np.float32)
    with pytest.raises(fault or ascendsim.KernelError):
        kernel[3](x)
    assert ended == started
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_a_core_that_fails_while_it_is_unwound_does_not_hide_the_fault():
    @asc.jit
    def kernel():
        if asc.get_block_idx() == 1:
            raise KeyError("the first fault")
        try:
            asc.sync_all()
        finally:
            asc.sync_all()

    with pytest.raises(KeyError, match="the first fault"):
        kernel[2]()


def test_a_launch_from_deep_in_the_stack_takes_no_room_from_the_next():
    def after(frames, then):
        return after(frames - 1, then) if frames else then()

    @asc.jit
    def kernel(frames):
        after(frames, asc.get_block_idx)

    most_frames = sys.getrecursionlimit() * 6 // 10
    with ThreadPoolExecutor(1) as new_thread:
        new_thread.submit(after, most_frames, lambda: kernel[1](0)).result()
        assert new_thread.submit(kernel[1], most_frames).result().cores == 1


def test_each_form_of_call_finds_its_own_parameters():
    seen = []

    @asc.jit
    def kernel(a, b=20, c=30, *rest, d=40, **more):
        seen.append((a, b, c, rest, d, more))

    for _ in range(2):
        seen.clear()
        kernel[1](1, 2, 3, 4)
        kernel[1](1, c=3, b=2)
        kernel[1](1, b=3, c=2)
        kernel[1](1, c=3)
        kernel[1](e=5, d=4, a=None)
        assert seen == [
            (1, 2, 3, (4,), 40, {}),
            (1, 2, 3, (), 40, {}),
            (1, 3, 2, (), 40, {}),
            (1, 20, 3, (), 40, {}),
            (None, 20, 30, (), 4, {"e": 5}),
        ]
        with pytest.raises(ascendsim.KernelError, match="multiple values for argument 'a'"):
            kernel[1](1, a=2)
