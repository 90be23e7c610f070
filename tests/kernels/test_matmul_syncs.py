"""Removing any one sync from the matrix kernels is reported, or provably changes nothing."""

import numpy as np
import pytest

from ascendsim_kernels import matmul, quant_matmul
from matmul_cases import quant_call
from wait_removal import delete_each_line, remove_each_wait

# Three blocks of two chunks, so that every buffer is used again.
TILING = {"cores": 1, "base_m": 16, "base_n": 16, "base_k": 32, "step_k": 2}
HALVES = np.ones((16, 80), "f2"), np.ones((80, 48), "f2"), np.ones(48, "f2")


def quantised(kind, seed=0, sizes=(16, 80, 48), **tiling):
    call = quant_call(np.random.default_rng(seed), kind, sizes, bias_chance=1)
    return lambda: quant_matmul(**call, tiling=TILING | tiling)


def per_column():
    words = np.full(48, 0x40003C000000, np.uint64)
    x2 = np.ones((32, 48), np.int8)
    return quant_matmul(np.ones((16, 32), np.int8), x2, words, tiling=TILING)


def mixed():
    x1 = np.ones((16, 32), np.int8)
    x2 = np.ones((32, 48), np.int8)
    floats = np.ones(48, np.float32)
    return quant_matmul(x1, x2, floats, None, floats, floats[:16], tiling=TILING)


LAUNCHES = {
    "matmul": lambda: matmul(*HALVES, tiling=TILING | {"a_resident": False}),
    "no unit flags": lambda: matmul(*HALVES[:2], tiling=TILING | {"unit_flag": False}),
    "single buffers": quantised(
        "cut", sizes=(32, 80, 16), l1_buffers=1, l0_buffers=1, l0c_buffers=1
    ),
    "resident": quantised("raw", sizes=(32, 40, 32), a_resident=True),
    "per column": per_column,
    "mx": quantised("mx", step_k=1, sizes=(16, 80, 32), a_resident=False),
    "mixed": mixed,
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_removing_any_one_wait_is_reported_or_redundant(name, monkeypatch):
    verdicts = remove_each_wait(LAUNCHES[name], monkeypatch)
    assert [x for x in verdicts if x.is_reported != x.is_needed] == []
    assert sum(x.is_needed for x in verdicts) > len(verdicts) / 2


@pytest.mark.parametrize("name", ["matmul", "no unit flags", "per column", "mixed"])
def test_deleting_any_line_that_syncs_is_reported(name, monkeypatch):
    is_reported = delete_each_line(LAUNCHES[name], monkeypatch)
    assert len(is_reported) > 10
    assert [line for line in is_reported if not is_reported[line]] == []
