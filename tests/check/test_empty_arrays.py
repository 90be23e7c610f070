"""An `ascendsim.empty` array may be read once a launch or the host has filled it."""

import numpy as np

import ascendsim
from ascendsim import asc
from harness import assert_same, fault, on_gm, scratch
from mistakes import sync

X = np.arange(64, dtype=np.float32)
Event = asc.HardEvent


def test_blank_arrays():
    def copy(y, x):
        asc.data_copy(tile := scratch(256), x, 64)
        sync(Event.MTE2_MTE3)
        asc.data_copy(y, tile, 64)

    first, second = ascendsim.empty(64, "float32"), ascendsim.empty(64, "float32")
    assert "ascendsim.empty" in fault("undefined", on_gm, copy, second, first)
    on_gm(copy, first, X)
    on_gm(copy, second, first)
    assert_same(second, X)
    (by_host := ascendsim.empty(64, "float32"))[:] = 7
    on_gm(copy, ascendsim.empty(64, "float32"), by_host)


def copy_bytes(y, x):
    asc.data_copy(tile := scratch(128, asc.int8), x, 128)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y, tile, 128)


def test_what_one_launch_fills_the_next_may_read():
    x, middle = np.arange(-128, 0).astype(np.int8), ascendsim.empty(256, np.int8)
    on_gm(copy_bytes, middle[:128], x)
    on_gm(lambda both: copy_bytes(both[128:], both), middle)
    assert_same(middle, np.tile(x, 2))
    with ascendsim.Simulator(values=False):
        middle, last = ascendsim.empty(128, np.int8), ascendsim.empty(128, np.int8)
        assert on_gm(copy_bytes, middle, x).cycles == on_gm(copy_bytes, last, middle).cycles
