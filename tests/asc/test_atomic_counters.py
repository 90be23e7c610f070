"""A counter of arrivals orders nothing here, and the error says so."""

import numpy as np

from ascendsim import asc
from harness import fault

CORES = 3


@asc.jit
def gather_parts(result, parts, arrivals, is_finisher):
    tile = asc.LocalTensor(asc.float32, tile_size=8 * CORES)
    asc.duplicate(tile, asc.get_block_idx() + 1.0, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(asc.GlobalTensor(parts + 8 * asc.get_block_idx()), tile, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if is_finisher(arrivals):
        asc.data_copy(tile, asc.GlobalTensor(parts), 8 * CORES)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(result), tile, 8 * CORES)


def gathered(is_finisher):
    result, parts = np.zeros((2, 8 * CORES), np.float32)
    gather_parts[CORES](result, parts, np.zeros(1, np.int32), is_finisher)
    return result


def test_the_race_names_the_limit_only_where_atomics_are_used():
    by_counter = fault("race", gathered, lambda at: asc.atomic_add(at, 1) == CORES - 1)
    by_number = fault("race", gathered, lambda _: asc.get_block_idx() == CORES - 1)
    assert "scalar atomics" in by_counter
    assert "scalar atomics" not in by_number


def test_the_advice_works():
    def core_0_after_all(_):
        asc.sync_all()
        return asc.get_block_idx() == 0

    assert (gathered(core_0_after_all) == np.repeat([1, 2, 3], 8)).all()
