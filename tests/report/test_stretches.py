from dataclasses import replace

import numpy as np
import pytest

from ascendsim.report.stretches import State, is_busy, stretches_of
from cube_launches import attention, product
from vector_launches import add, sum_with_a_barrier

LAUNCHES = {
    "waves": lambda: add(cores=70, size=400_000),
    "sync_all": sum_with_a_barrier,
    "cube": lambda: product(512, 512, 512),
    "mixed": attention,
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_stretches_fill_the_block_s_time_and_are_as_busy_as_the_model_says(name):
    profile = LAUNCHES[name]()
    for core, busy_cycles in enumerate(profile.busy_cycles):
        start, end = profile.block_span(profile.block_of(core))
        for pipe, expected in enumerate(busy_cycles):
            found = stretches_of(profile, core, pipe)
            assert np.allclose([start, *found["end"]], [*found["start"], end], rtol=0, atol=1e-4)
            lengths = found["end"] - found["start"]
            assert lengths[is_busy(found)].sum() == pytest.approx(expected, abs=1)


def test_time_between_issues_that_is_not_busy_is_a_stall():
    profile = add(cores=1, size=4096)
    issuing, *others = profile.busy_cycles[0]
    stalled = replace(profile, busy_cycles=[[issuing - 100, *others]])
    found = stretches_of(stalled, 0, 0)
    stalls = found[found["state"] == State.QUEUE_FULL]
    assert (stalls["end"] - stalls["start"]).sum() == pytest.approx(100)
