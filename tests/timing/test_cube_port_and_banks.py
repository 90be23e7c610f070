"""How a cube core takes in its copies, and when they disturb its loads from L1."""

import pytest

import ascendsim
from ascendsim import asc

E = asc.HardEvent
KIB = 1024
UPPER = 256 * KIB
LOAD_CYCLES = 32
DEVICE = ascendsim.device(cold_translation_cycles=0)


def run(body):
    @asc.jit(kernel_type=asc.KernelType.AIC_ONLY, auto_sync=False)
    def kernel(x):
        body(asc.GlobalTensor(x))

    with ascendsim.Simulator(DEVICE, values=False, checks=False):
        return kernel[1](ascendsim.empty(1 << 20, "float16"))


def in_l1(address):
    return asc.LocalTensor(asc.float16, asc.TPosition.A1, address, 16 * KIB)


def fetch(gm, address, rows=64):
    asc.data_copy(in_l1(address), gm, asc.Nd2NzParams(1, rows, 64, 0, 64, rows, 1, 0))


def load(address):
    """8 KiB."""
    target = asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, 4 * KIB)
    asc.load_data(target, in_l1(address), asc.LoadData2DParamsV2(0, 0, 4, 4, 4, 4))


def flag(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


def slowdown(body):
    """Of the one load that `body` makes."""
    cycles = run(body).pipe_cycles["MTE1"] - DEVICE.l0_load_latency_cycles
    return cycles / LOAD_CYCLES - 1


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize(
    ("read", "filled", "is_slowed"),
    [(0, 32 * KIB, True), (0, UPPER, False), (UPPER, 0, False), (UPPER, UPPER - 4 * KIB, True)],
)
def test_a_copy_slows_a_load_from_its_half_of_l1(read, filled, is_slowed, is_plain):
    def body(gm):
        fetch(gm, read + 64 * KIB)
        flag(E.MTE2_MTE1)
        if is_plain:
            asc.data_copy(in_l1(filled), gm, 4 * KIB)
        else:
            fetch(gm, filled)
        load(read + 64 * KIB)

    assert slowdown(body) == pytest.approx(DEVICE.l1_conflict_share if is_slowed else 0)


@pytest.mark.parametrize(
    "events", [(E.MTE1_MTE2,), (E.MTE1_M, E.M_MTE2), (E.MTE1_M, E.M_FIX, E.FIX_S)]
)
def test_copies_that_flags_keep_apart_from_a_load_do_not_slow_it(events):
    def body(gm):
        fetch(gm, 0)
        fetch(gm, 32 * KIB)
        flag(E.MTE2_MTE1)
        load(0)
        for event in events:
            flag(event)
        fetch(gm, 64 * KIB)

    assert slowdown(body) == pytest.approx(0)


def test_a_hit_behind_a_miss_streams_in_after_it():
    def body(gm, has_hit):
        fetch(gm, 0, rows=100)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        fetch(gm[64 * KIB :], 32 * KIB, rows=100)
        if has_hit:
            fetch(gm, 64 * KIB, rows=100)

    alone = run(lambda gm: body(gm, False)).cycles
    with_hit = run(lambda gm: body(gm, True)).cycles
    assert with_hit - alone == pytest.approx(100 * DEVICE.cube_dma_row_cycles, abs=1)
