"""The syncs within a core: how they can be misused, and what must pass."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault, on_gm, scratch

X = np.arange(64, dtype=np.float32)
F32 = asc.float32
Event = asc.HardEvent
IN = asc.TPosition.VECIN


@pytest.mark.parametrize(
    ("misuse", "phrase"),
    [
        (lambda q, t: q.deque(F32), "empty"),
        (lambda q, t: (q.free_tensor(t), q.free_tensor(t)), "already freed"),
        (lambda q, t: (q.free_tensor(t), asc.duplicate(t[8:], 0.0, 8)), "used after free_tensor"),
        (lambda q, t: (q.enque(t), q.enque(q.alloc_tensor(F32))), "its depth"),
        (lambda q, t: (q.enque(t), q.free_tensor(t)), "still in the queue"),
        (lambda q, t: q.enque(scratch(32)), "another queue"),
        (lambda q, t: None, "never went back"),
        (lambda q, t: [q.alloc_tensor(F32) for _ in range(8)], "8 tensors are already held"),
    ],
)
def test_queue_misuse(misuse, phrase):
    def body():
        asc.get_tpipe_ptr().init_buffer(queue := asc.TQue(IN), 10, 256)
        misuse(queue, queue.alloc_tensor(F32))

    assert phrase in fault("queue", on_gm, body)


def test_a_flag_set_twice():
    assert "set twice" in fault("sync", on_gm, lambda: [asc.set_flag(Event.V_S) for _ in range(2)])


def test_a_wait_may_be_issued_before_its_set():
    def body(x):
        tile = scratch(256)
        asc.wait_flag(Event.V_MTE3)
        asc.data_copy(x, tile, 64)
        asc.wait_flag(Event.MTE2_V)
        asc.adds(tile, tile, 1.0, 64)
        asc.set_flag(Event.V_MTE3)
        asc.data_copy(tile, x, 64)
        asc.set_flag(Event.MTE2_V)

    on_gm(body, x := X.copy())
    assert_same(x, X + 1)


def test_a_scalar_wait_that_cannot_pass_is_a_deadlock_at_once():
    assert "S waits for flag V_S" in fault(
        "deadlock", on_gm, lambda: (asc.wait_flag(Event.V_S), pytest.fail("ran on"))
    )


def test_auto_sync_orders_the_scalar_pipe_both_ways_and_takes_time():
    def body(y, x):
        asc.data_copy(tile := scratch(256), x, 64)
        tile.set_value(0, tile.get_value(5) * 2)
        asc.data_copy(y, tile, 64)

    profile = on_gm(body, y := np.zeros(64, np.float32), X)
    assert_same(y, [10, *X[1:]])
    fault("race", on_gm, body, y, X, auto_sync=False)
    with ascendsim.Simulator(checks=False, values=False):
        assert (
            on_gm(body, y, X).cycles == profile.cycles > on_gm(body, y, X, auto_sync=False).cycles
        )


def test_a_load_through_an_output_queue_names_the_pipes_that_it_joins():
    @asc.jit
    def kernel(x):
        queue = asc.TQue(asc.TPosition.VECOUT)
        asc.TPipe().init_buffer(queue, 1, 256)
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy(tile, asc.GlobalTensor(x), 64)
        queue.enque(tile)
        tile = queue.deque(asc.float32)
        asc.adds(tile, tile, 1.0, count=64)

    with pytest.raises(ascendsim.KernelError) as raised:
        kernel[1](np.zeros(64, np.float32))
    assert "its queue orders only V before MTE3" in str(raised.value)
    assert "give the queue the position that leads from MTE2 to V" in str(raised.value)
