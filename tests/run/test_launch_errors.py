"""A launch that cannot run is refused, with the frames of the user's kernel."""

import pickle
import traceback

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault, in_ub, on_gm
from mistakes import sync

X = np.arange(64, dtype=np.float32)
Event = asc.HardEvent


@pytest.mark.parametrize(
    "array",
    [
        X[::2],
        X.astype(">f4"),
        np.zeros(8, "int4"),
        np.zeros(8, complex),
        ascendsim.placeholder(8, "f4"),
    ],
)
def test_arrays_that_a_launch_cannot_take(array):
    fault("argument", on_gm, lambda x: None, array)


def test_bad_arguments():
    frozen = X.copy()
    frozen.flags.writeable = False
    assert "read-only" in fault("argument", on_gm, lambda x: x.set_value(0, 1.0), frozen)
    assert "//" in fault("argument", in_ub, lambda x: asc.abs(x, x, 128 / 2), X)
    assert "outside" in fault(
        "bounds",
        in_ub,
        lambda y, x, i: asc.gather(y, x, i, 0, 64),
        X,
        X,
        np.full(64, 256, np.uint32),
    )
    with ascendsim.Simulator(values=False):
        empty = ascendsim.placeholder(8, "float32")
        assert "timing-only" in fault("argument", on_gm, lambda x: bool(x.get_value(0)), empty)


def test_a_runaway_kernel_is_stopped():
    def forever():
        while True:
            sync(Event.V_S)

    with ascendsim.Simulator(max_instructions=5000):
        assert "5,000 instructions" in fault("capacity", on_gm, forever)


def test_errors_show_the_users_frames_and_leave_the_simulator_usable():
    def faulty(x):
        asc.abs(x, x, 65)

    with ascendsim.Simulator() as simulator:
        with pytest.raises(ascendsim.KernelError) as caught:
            in_ub(faulty, X)
        with pytest.raises(ZeroDivisionError):
            in_ub(asc.vf(lambda x: [1 / 0 for _ in asc.range(2)]), X)
        assert_same(in_ub(lambda x: asc.abs(x, x, 64), -X)[0], X)
    assert len(simulator.profiles) == 1
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "faulty"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
