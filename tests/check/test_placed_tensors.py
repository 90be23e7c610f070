"""Tensors that the kernel places itself may overlap, but not while both hold live data."""

import warnings

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import fault, scratch

F32 = asc.float32


def by_hand(length):
    work = asc.LocalTensor(F32, addr=0, tile_size=length)
    table = asc.LocalTensor(F32, addr=256, tile_size=16)
    return work, table


def beside_a_pipe(length):
    work = scratch(4 * length)
    table = asc.LocalTensor(F32, addr=256, tile_size=16)
    return work, table


def in_one_buffer(length):
    asc.get_tpipe_ptr().init_buffer(pool := asc.TBuf(), 1024)
    work = pool.get(F32, length)
    table = pool.get_with_offset(16, 256, F32)
    return work, table


def run(steps, place, length, values=True):
    @asc.jit
    def kernel(x):
        asc.TPipe()
        work, table = place(length)
        other = asc.LocalTensor(F32, addr=4096, tile_size=length)
        actions = {
            "load": lambda: asc.data_copy(work, asc.GlobalTensor(x), length),
            "clear": lambda: asc.duplicate(work, 0.0, length),
            "use": lambda: asc.adds(other, work, 1.0, length),
            "build": lambda: asc.create_vec_index(table, 0.0, 16),
            "change": lambda: asc.adds(table, table, 1.0, 16),
            "look": lambda: asc.adds(other, table, 1.0, 16),
        }
        for step in steps.split():
            actions[step]()
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    with ascendsim.Simulator(values=values), warnings.catch_warnings():
        warnings.simplefilter("error")
        return kernel[3](np.ones(length, np.float32))


PLACINGS = [by_hand, beside_a_pipe, in_one_buffer]


@pytest.mark.parametrize("place", PLACINGS)
@pytest.mark.parametrize("length", [72, 128])
@pytest.mark.parametrize(
    "steps", ["build load look", "build look load look", "load build look use"]
)
def test_data_that_is_lost_to_a_neighbour_is_reported(place, length, steps):
    for values in (True, False):
        assert "table" in fault("bounds", run, steps, place, length, values, match="overwrote")
    assert run(steps, place, 64).cycles > 0


@pytest.mark.parametrize("place", PLACINGS)
@pytest.mark.parametrize(
    "steps",
    [
        "build look load use build look load use",  # One is dead while the other lives.
        "load change use load change use",  # The table is a view of the tile.
        "clear build use",  # A part of a cleared tile is filled in.
    ],
)
def test_deliberate_overlap_is_silent(place, steps):
    assert run(steps, place, 128).cycles > 0


def test_a_part_that_is_only_written_may_be_a_view_and_gets_a_warning():
    with pytest.raises(ascendsim.KernelWarning, match="only if table is a view"):
        run("load build use", by_hand, 128)


def test_a_whole_buffer_and_its_parts_are_one():
    def whole_and_part(_):
        asc.get_tpipe_ptr().init_buffer(pool := asc.TBuf(), 512)
        return pool.get(F32), pool.get_with_offset(16, 256, F32)

    assert run("build load look build use", whole_and_part, 128).cycles > 0


def test_a_race_between_two_placed_tensors_says_that_they_overlap():
    @asc.jit
    def kernel(x):
        first = asc.LocalTensor(F32, addr=0, tile_size=64)
        second = asc.LocalTensor(F32, addr=128, tile_size=64)
        asc.data_copy(first, asc.GlobalTensor(x), 64)
        asc.data_copy(second, asc.GlobalTensor(x), 64)

    with pytest.raises(ascendsim.KernelError, match="is to first, which second overlaps"):
        kernel[1](np.zeros(64, np.float32))
