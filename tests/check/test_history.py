"""The history of accesses, against a record of each byte."""

import numpy as np
import pytest

from ascendsim.check.history import History
from ascendsim_isa.footprint import Footprint


@pytest.mark.parametrize("seed", range(5))
def test_a_history_of_accesses_with_gaps_stays_small_and_forgets_no_byte(seed):
    rng, history, last = np.random.default_rng(seed), History(), {}
    for tick in range(600):
        part = Footprint.of_elements(np.append(rng.choice(24, 4), [0, 23]), 1)
        touched, writes, actor = np.flatnonzero(part.used), rng.random() < 0.3, rng.integers(2)
        near = {item for _, _, item in history.add(part, writes, actor, tick)}
        rivals = ["write", 0, 1] if writes else ["write"]
        assert {last[x, who] for x in touched for who in rivals if (x, who) in last} <= near
        assert len(near) < 150
        last = {key: old for key, old in last.items() if not (writes and key[0] in touched)}
        last |= {(x, "write" if writes else actor): tick for x in touched}
