"""Races in GM: between cores, through shared memory, and through the scalar cache."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault, on_gm, scratch
from mistakes import sync

X = np.arange(64, dtype=np.float32)
F32 = asc.float32
Event = asc.HardEvent


def test_sync_all_orders_the_cores_and_needs_all_of_them():
    def neighbours(y, x, barrier):
        core, tile = asc.get_block_idx(), scratch(32)
        asc.duplicate(tile, core, 8)
        sync(Event.V_MTE3)
        asc.data_copy(x[8 * core :], tile, 8)
        asc.sync_all() if barrier else asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(tile, x[8 * ((core + 1) % 8) :], 8)
        sync(Event.MTE2_MTE3)
        asc.data_copy(y[8 * core :], tile, 8)

    on_gm(lambda y, x: neighbours(y, x, True), y := X.copy(), X.copy(), cores=8)
    assert_same(y, np.roll(X // 8, -8))
    fault("race", on_gm, lambda y, x: neighbours(y, x, False), X.copy(), X.copy(), cores=8)
    fault("deadlock", on_gm, lambda: asc.get_block_idx() and asc.sync_all(), cores=3)
    fault("deadlock", on_gm, asc.sync_all, cores=65)


def test_atomics_commute_only_with_their_own_kind():
    def body(y, pick):
        asc.duplicate(tile := scratch(256), asc.get_block_idx() + 1, 64)
        sync(Event.V_MTE3)
        pick(asc.get_block_idx())
        asc.data_copy(y, tile, 64)

    for operation, expected in (
        (asc.set_atomic_add, X + 10),
        (asc.set_atomic_max, np.maximum(X, 4)),
        (asc.set_atomic_min, np.minimum(X, 1)),
    ):
        on_gm(
            lambda y, operation=operation: body(y, lambda _: operation(F32)), y := X.copy(), cores=4
        )
        assert_same(y, expected)
    fault(
        "race",
        on_gm,
        lambda y: body(y, lambda core: core and asc.set_atomic_add(F32)),
        X.copy(),
        cores=3,
    )
    fault(
        "undefined",
        on_gm,
        lambda y: body(y, lambda _: asc.set_atomic_add(F32)),
        ascendsim.empty(64, "float32"),
    )


def test_arguments_that_share_memory_share_addresses():
    def body(y, x):
        asc.duplicate(ones := scratch(256), 1.0, 64)
        sync(Event.V_MTE3)
        asc.data_copy(y, ones, 32)
        asc.data_copy(scratch(256), x, 32)

    whole = X.copy()
    on_gm(body, whole[:32], whole[32:])
    fault("race", on_gm, body, whole[:40], whole[24:])


@pytest.mark.parametrize("flush", [True, False])
def test_the_scalar_cache_is_not_coherent(flush):
    def body(y):
        y.set_value(3, 5.0)
        if flush:
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, y)
        asc.data_copy(scratch(256), y, 64)

    if flush:
        assert on_gm(body, X.copy()).cycles
    else:
        assert "scalar cache" in fault("race", on_gm, body, X.copy())


def flush():
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE)


def fill(y, count):
    asc.duplicate(tile := scratch(4 * count), 2.0, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y, tile, count)


STEPS = {
    "read 0": lambda y: y.get_value(0),
    "read 1": lambda y: y.get_value(1),
    "store 0": lambda y: y.set_value(0, 1.0),
    "store 1": lambda y: y.set_value(1, 1.0),
    "copy 0": lambda y: fill(y, 8),
    "copy 8": lambda y: fill(y[8:], 8),
    "copy 16": lambda y: fill(y[16:], 8),
    "flush": lambda y: flush(),
    "meet": lambda y: asc.sync_all(),
    "drain": lambda y: asc.pipe_barrier(asc.PipeID.PIPE_ALL),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("one", "other", "safe"),
    [
        ("store 0, flush, meet", "read 1, meet, read 0", False),
        ("store 0, flush, meet", "read 1, meet, flush, read 0", True),
        ("store 0, flush", "copy 8", False),
        ("store 0, flush", "copy 16", True),
        ("store 0, meet, flush", "meet, copy 8", False),
        ("store 0, flush, meet", "meet, copy 8", True),
        ("meet, store 0, flush, meet", "read 1, meet, meet, store 1", False),
        ("meet, store 0, flush, meet", "read 1, meet, meet, flush, store 1", True),
        ("store 0, copy 8", "flush", False),
        ("store 0, flush, copy 8", "flush", True),
        ("store 0, meet, flush, copy 8", "meet", True),
        ("copy 8, store 0", "flush", False),
        ("copy 8, drain, store 0", "flush", True),
    ],
)
def test_scalar_cache_lines_whichever_core_runs_first(one, other, safe, order):
    def body(y):
        for step in (one, other)[::order][asc.get_block_idx()].split(", "):
            STEPS[step](y)

    if safe:
        assert on_gm(body, X.copy(), cores=2).cycles
    else:
        fault("race", on_gm, body, X.copy(), cores=2, auto_sync=False)


@pytest.mark.parametrize("reader", [0, 1])
def test_a_missing_sync_all_is_a_race_in_an_empty_workspace_too(reader):
    def body(y, workspace):
        if asc.get_block_idx() != reader:
            return fill(workspace, 64)
        asc.data_copy(tile := scratch(256), workspace, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        return asc.data_copy(y, tile, 64)

    fault("race", on_gm, body, X.copy(), ascendsim.empty(64, np.float32), cores=2, match="sync_all")
