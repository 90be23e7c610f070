"""Cores that make the same calls share a tape. Nothing but the speed may show it."""

import random

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.execute import values
from ascendsim.run.core import Core
from harness import assert_same

CORES, TILES, LENGTH = 8, 6, 64
QUIRKS = ("short", "extra", "zero", "scalar", "peek", "meet", "atomic", "blank", "early wait")
FAULTS = ("no sync", "unwritten", "neighbour", "leak", "undefined scalar")


@asc.jit
def varied(y, total, x, table, quirks):
    """Doubles x. `quirks` gives, for a core and a tile, what that core does differently there."""
    me = asc.get_block_idx()
    y_gm, x_gm = asc.GlobalTensor(y), asc.GlobalTensor(x)
    pipe, sources, results = asc.TPipe(), asc.TQue(), asc.TQue(asc.TPosition.VECOUT)
    pipe.init_buffer(sources, 2, 4 * LENGTH)
    pipe.init_buffer(results, 2, 4 * LENGTH)
    for tile in range(TILES):
        quirk = quirks.get((me, tile)) or quirks.get((None, tile))
        start = (me * TILES + tile) * LENGTH
        source = sources.alloc_tensor(asc.float32)
        asc.data_copy(source, x_gm[start:], LENGTH // 2 if quirk == "unwritten" else LENGTH)
        if quirk != "no sync":
            sources.enque(source)
            source = sources.deque(asc.float32)
        result = results.alloc_tensor(asc.float32)
        factor = 2.0
        if quirk == "zero":
            factor = -0.0 if me % 2 else 0.0
        elif quirk == "scalar":
            factor = source.get_value(3) + asc.GlobalTensor(table).get_value(me)
        elif quirk == "undefined scalar":
            factor = result.get_value(0)
        asc.muls(result, source, factor, LENGTH)
        if quirk in ("short", "extra"):
            asc.adds(result, result, float(me), 8 if quirk == "short" else LENGTH)
        if quirk == "peek":
            asc.dump_tensor(result, dump_size=1)
        if quirk == "early wait":
            asc.wait_flag(asc.HardEvent.V_MTE3, 1)
        sources.free_tensor(source)
        results.enque(result)
        result = results.deque(asc.float32)
        asc.data_copy(y_gm[0 if quirk == "neighbour" else start :], result, LENGTH)
        if quirk == "early wait":
            asc.set_flag(asc.HardEvent.V_MTE3, 1)
        if quirk == "atomic":
            asc.set_atomic_add(asc.float32)
            asc.data_copy(asc.GlobalTensor(total), result, LENGTH)
            asc.set_atomic_none()
        if quirk != "leak":
            results.free_tensor(result)
        if quirks.get((None, tile)) == "meet":
            asc.sync_all()
        if quirk == "blank":
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            spare = asc.LocalTensor(asc.float32, addr=8192, tile_size=LENGTH)
            asc.data_copy(spare, y_gm[start:], LENGTH)


def outcome(quirks, capsys):
    x = ascendsim.sample(CORES * TILES * LENGTH, "float32")
    y, total = ascendsim.empty(x.shape, x.dtype), np.zeros(LENGTH, np.float32)
    try:
        profile = varied[CORES](y, total, x, np.arange(CORES, dtype=np.float32), quirks)
    except ascendsim.KernelError as error:
        frames = [entry.name for entry in pytest.ExceptionInfo.from_current().traceback]
        return str(error), frames, capsys.readouterr().out
    return y.tobytes(), total.tobytes(), profile.trace.events.tobytes(), capsys.readouterr().out


@pytest.mark.parametrize("seed", range(120))
def test_shared_tapes_give_what_a_tape_for_each_core_gives(seed, monkeypatch, capsys):
    r = random.Random(seed)
    quirks = {(None, r.randrange(TILES)): r.choice(QUIRKS) for _ in range(r.randrange(3))}
    for _ in range(r.randrange(3)):
        tile, quirk = r.randrange(TILES), r.choice(QUIRKS)
        quirks |= {(core, tile): quirk for core in r.sample(range(CORES), r.randint(1, 4))}
    if seed % 3 == 0:
        quirks[r.randrange(1, CORES), r.randrange(TILES)] = r.choice(FAULTS)
    monkeypatch.setattr(values, "CALLS_BEFORE_LOCKSTEP", 0)
    shared = outcome(quirks, capsys)

    start = Core.__init__

    def start_alone(core, *arguments):
        start(core, *arguments)
        core.block.go_alone()

    monkeypatch.setattr(Core, "__init__", start_alone)
    assert shared == outcome(quirks, capsys)
    assert isinstance(shared[0], str) == (seed % 3 == 0)


def test_equal_cores_have_one_tape_and_each_runs_its_own_python():
    ran = []

    @asc.jit
    def kernel(y):
        me = asc.get_block_idx()
        ran.append(me)
        tile = asc.LocalTensor(asc.float32, tile_size=16)
        asc.duplicate(tile, float(me), 16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y)[16 * (5 * me % 8) :], tile, 8 if me % 2 else 16)

    y = np.full((8, 16), -1, np.float32)
    profile = kernel[8](y)
    assert ran == list(range(8))
    assert len(profile.recording.plans) == 2
    assert_same(y[5 * np.arange(8) % 8, 0], np.arange(8))
    assert_same(y[1::2, 8], np.full(4, -1))


def test_a_fault_on_a_late_core_is_raised_inside_the_call():
    @asc.jit
    def kernel(x):
        tile = asc.LocalTensor(asc.float32, tile_size=8)
        asc.data_copy(tile, asc.GlobalTensor(x), 8)
        if asc.get_block_idx() < 5:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.adds(tile, tile, 1.0, 8)

    with pytest.raises(ascendsim.KernelError, match="race on core 5") as caught:
        kernel[8](np.zeros(8, np.float32))
    assert "asc.adds" in str(caught.traceback[-1].statement)


@pytest.mark.parametrize("seed", range(60))
def test_a_table_is_read_from_one_core_only_while_all_have_the_same(seed, monkeypatch):
    monkeypatch.setattr(values, "CALLS_BEFORE_LOCKSTEP", 0)
    r = random.Random(seed)
    kinds = ("load mine", "load ours", "load ours", "add", "add")
    steps = [(r.choice(kinds), *(8 * r.randrange(5) for _ in range(3))) for _ in range(8)]
    x = np.random.default_rng(seed).integers(0, 1000, (CORES, 48)).astype(np.int32)

    @asc.jit
    def kernel(y, x):
        mine, near = 48 * asc.get_block_idx(), asc.LocalTensor(asc.int32, tile_size=48)
        asc.data_copy(near, asc.GlobalTensor(x)[mine * (seed % 2) :], 48)
        for kind, a, b, c in steps:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            if kind == "add":
                asc.add(near[a:], near[b:], near[c:], 8)
            else:
                asc.data_copy(near[a:], asc.GlobalTensor(x)[b + mine * (kind == "load mine") :], 16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y)[mine:], near, 48)

    expected = x.copy() if seed % 2 else np.tile(x[0], (CORES, 1))
    for kind, a, b, c in steps:
        if kind == "add":
            expected[:, a : a + 8] = expected[:, b : b + 8] + expected[:, c : c + 8]
        else:
            expected[:, a : a + 16] = x[:, b : b + 16] if kind == "load mine" else x[0, b : b + 16]
    y = ascendsim.empty(x.shape, x.dtype)
    kernel[CORES](y, x)
    assert_same(y, expected)
