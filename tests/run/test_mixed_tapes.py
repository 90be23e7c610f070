"""Mixed blocks that make the same calls share a tape. Nothing but the speed may show it."""

import random

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.execute import values
from ascendsim.run.core import Core
from cube_bench import drain_pipes
from cube_model import word
from cube_steps import SIDE, TILE, multiply, slot, stage, sync
from harness import assert_same

P = asc.PipeID
E = asc.HardEvent
BLOCKS, ROUNDS = 5, 3
HALF = TILE // 2
READY, FREE = 0, 1
TO_UB = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, True)
# These keep the result what it is.
HARMLESS = ("mode 4", "through GM", "early wait", "wait on S", "peek", "late ring", "atomic")
QUIRKS = (*HARMLESS, "scalar from UB", "scalar from GM", "word from GM", "twice", "one adds")
FAULTS = ("no wait", "no set", "neighbour", "accumulates", "stays full", "wrong pipe")


def cube_round(x, round_number, quirk):
    block = asc.get_block_idx()
    tiles = slot(asc.float16)
    if quirk == "early wait":
        asc.wait_flag(E.M_FIX, 1)
    stage(tiles, x["a"][(block * ROUNDS + round_number) * TILE :], x["b"])
    if quirk == "twice":
        multiply(tiles, unit_flag=2)
    if quirk == "accumulates":
        tiles = tiles._replace(c0=slot(number=1).c0)
    multiply(tiles, is_first=quirk not in ("twice", "accumulates"), unit_flag=3)

    asc.cross_core_wait_flag(FREE, 2, P.PIPE_FIX)
    params = asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, SIDE, unit_flag=3)
    if quirk in ("atomic", "stays full"):
        asc.set_atomic_add(asc.float32)
        asc.fixpipe(x["total"], tiles.c0, asc.FixpipeParamsArch3510(16, 16, SIDE, 16, unit_flag=2))
        asc.set_atomic_none()
    if quirk == "stays full":
        params.unit_flag = 2
    if quirk == "word from GM":
        params.quant_pre = asc.QuantModes.QF322F32_PRE
        params.deq_scalar = x["words"].get_value(block)
    if quirk in ("through GM", "word from GM"):
        asc.fixpipe(x["workspace"][block * TILE :], tiles.c0, params)
    else:
        params.dual_dst_ctl = 1
        asc.fixpipe(asc.LocalTensor(asc.float32, tile_size=HALF), tiles.c0, params, TO_UB)
    if quirk == "early wait":
        asc.set_flag(E.M_FIX, 1)

    if quirk == "mode 4":
        asc.cross_core_set_flag(READY, 4, P.PIPE_FIX)
        asc.cross_core_set_flag(READY + 16, 4, P.PIPE_FIX)
    elif quirk != "no set":
        asc.cross_core_set_flag(READY, 2, P.PIPE_M if quirk == "wrong pipe" else P.PIPE_FIX)


def vector_round(x, round_number, quirk):
    block, half = divmod(asc.get_block_idx(), 2)
    rows = asc.LocalTensor(asc.float32, tile_size=HALF)
    asc.cross_core_set_flag(FREE, 2, P.PIPE_MTE3)
    if quirk in ("through GM", "word from GM"):
        asc.cross_core_wait_flag(READY, 2, P.PIPE_MTE2)
        asc.data_copy(rows, x["workspace"][block * TILE + half * HALF :], HALF)
        sync(E.MTE2_V)
    elif quirk != "no wait":
        on_s = quirk in ("wait on S", "scalar from UB", "peek")
        asc.cross_core_wait_flag(
            READY, 4 if quirk == "mode 4" else 2, P.PIPE_S if on_s else P.PIPE_V
        )

    addend = 1.0
    if quirk == "scalar from UB":
        addend = rows.get_value(5)
    elif quirk == "scalar from GM":
        addend = x["table"].get_value(asc.get_block_idx())
    elif quirk == "peek":
        asc.dump_tensor(rows, dump_size=2)
    asc.adds(rows, rows, addend, HALF)
    if quirk == "one adds" and half == 1:
        asc.adds(rows, rows, float(block), 8)
    sync(E.V_MTE3)
    tile = 0 if quirk == "neighbour" else block * ROUNDS + round_number
    asc.data_copy(x["c"][tile * TILE + half * HALF :], rows, HALF)
    drain_pipes()


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def varied(c, total, workspace, a, b, table, words, quirks):
    """c = a @ b.T + 1. `quirks` gives, for a block and a round, what is done differently there."""
    addresses = {"c": c, "total": total, "workspace": workspace, "a": a, "b": b}
    addresses |= {"table": table, "words": words}
    x = {name: asc.GlobalTensor(address) for name, address in addresses.items()}
    block = asc.get_block_idx() // asc.get_task_ratio()
    for round_number in range(ROUNDS):
        common = quirks.get((None, round_number))
        quirk = quirks.get((block, round_number), common)
        if common == "late ring":
            asc.cross_core_wait_flag(5, 0, P.PIPE_MTE2)
            asc.cross_core_set_flag(5, 0, P.PIPE_FIX)
            asc.cross_core_set_flag(5, 0, P.PIPE_MTE3)
        if asc.ascend_is_aic():
            cube_round(x, round_number, quirk)
        else:
            vector_round(x, round_number, quirk)
        if common == "meet":
            asc.sync_all(is_aiv_only=round_number % 2 == 0)


RNG = np.random.default_rng(0)
A = RNG.integers(-3, 4, (BLOCKS * ROUNDS * SIDE, SIDE)).astype(np.float16)
B = RNG.integers(-3, 4, (SIDE, SIDE)).astype(np.float16)


def outcome(quirks, capsys):
    c = ascendsim.empty(A.shape, np.float32)
    total = np.zeros(256, np.float32)
    workspace = np.zeros(BLOCKS * TILE, np.float32)
    table = np.arange(2 * BLOCKS, dtype=np.float32)
    words = np.uint64([word(1.0 + block // 2) for block in range(BLOCKS)])
    try:
        profile = varied[BLOCKS](c, total, workspace, A, B, table, words, quirks)
    except ascendsim.KernelError as error:
        frames = [entry.name for entry in pytest.ExceptionInfo.from_current().traceback]
        return str(error), frames, capsys.readouterr().out
    if set(quirks.values()) <= {*HARMLESS, "meet"}:
        assert_same(c, A.astype(np.float32) @ B.T.astype(np.float32) + 1)
    return c.tobytes(), total.tobytes(), profile.trace.events.tobytes(), capsys.readouterr().out


@pytest.mark.parametrize("seed", range(72))
def test_shared_tapes_give_what_a_tape_for_each_block_gives(seed, monkeypatch, capsys):
    r = random.Random(seed)
    everywhere = (*QUIRKS, "meet", "meet")
    quirks = {(None, r.randrange(ROUNDS)): r.choice(everywhere) for _ in range(r.randrange(3))}
    for _ in range(r.randrange(3)):
        round_number, quirk = r.randrange(ROUNDS), r.choice(QUIRKS)
        blocks = r.sample(range(BLOCKS), r.randint(1, 3))
        quirks |= {(block, round_number): quirk for block in blocks}
    if seed % 3 == 0:
        quirks[r.randrange(1, BLOCKS), r.randrange(ROUNDS)] = FAULTS[seed // 3 % len(FAULTS)]
    monkeypatch.setattr(values, "CALLS_BEFORE_LOCKSTEP", 0)
    shared = outcome(quirks, capsys)

    start = Core.__init__

    def start_alone(core, *arguments):
        start(core, *arguments)
        core.block.go_alone()

    monkeypatch.setattr(Core, "__init__", start_alone)
    assert shared == outcome(quirks, capsys)
    assert isinstance(shared[0], str) == (seed % 3 == 0), shared[0][:2000]


def test_equal_blocks_have_one_tape():
    c = ascendsim.empty(A.shape, np.float32)
    unused = np.zeros(8, np.float32)
    profile = varied[BLOCKS](c, unused, unused, A, B, unused, unused, {})
    assert len(profile.recording.plans) == 1
