"""A skipped store is remembered for as long as its memory lives, whoever owns that."""

import mmap

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import fault


@asc.jit
def overwrite(words):
    tile = asc.LocalTensor(asc.int32, tile_size=8)
    asc.duplicate(tile, 2, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(asc.GlobalTensor(words), tile, 8)


@asc.jit
def read_first(words):
    int(asc.GlobalTensor(words).get_value(0))


@pytest.mark.parametrize("memory", [bytearray(32), mmap.mmap(-1, 32)], ids=["bytearray", "mmap"])
def test_a_store_through_one_array_is_known_to_the_next_on_the_same_memory(memory):
    with ascendsim.Simulator(values=False):
        read_first[1](np.frombuffer(memory, np.int32))
        overwrite[1](np.frombuffer(memory, np.int32))
        words = np.frombuffer(memory, np.int32)
        assert "an earlier launch" in fault("argument", read_first[1], words)
