"""A search inside Simulator(keep_l2=True) times each candidate's launches as a chain."""

import pytest

import ascendsim
from ascendsim_kernels import dynamic_quant, softmax


def chain(cores=2):
    x = ascendsim.sample((32, 1024), "float16")
    return dynamic_quant(softmax(x, {"cores": cores}).y).y


@pytest.mark.parametrize("warm", [False, True])
def test_each_candidate_takes_as_long_as_its_chain_does_alone(warm):
    with ascendsim.Simulator(keep_l2=True, warm=warm):
        found = ascendsim.explore(chain, {"cores": [2, 8]}, prune=False, workers=1)
    assert not found.cautions
    for candidate in (found.best, found.default):
        with ascendsim.Simulator(keep_l2=True, warm=warm) as alone:
            chain(**candidate.tiling)
        assert candidate.cycles == sum(profile.cycles for profile in alone.profiles)
        assert candidate.profiles[1].traffic.hbm_read_bytes == 0
