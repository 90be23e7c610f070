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


def multiply(cycles):
    left = asc.LocalTensor(asc.float16, asc.TPosition.A2, 32 * KIB, 16 * KIB)
    right = asc.LocalTensor(asc.float16, asc.TPosition.B2, 0, 16 * KIB)
    sums = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 64 * KIB)
    asc.mmad(sums, left, right, asc.MmadParams(256, 256, 16 * cycles // 256))


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize("product_cycles", [256, 1024])
@pytest.mark.parametrize(
    ("read", "filled", "share_in_its_half"),
    [(0, 32 * KIB, 1), (0, UPPER, 0), (UPPER, 0, 0), (UPPER + 64 * KIB, UPPER - 4 * KIB, 0.5)],
)
def test_a_load_is_slowed_for_as_long_as_copies_write_its_half_of_l1(
    read, filled, share_in_its_half, product_cycles, is_plain
):
    def body(gm):
        if is_plain:
            asc.data_copy(in_l1(filled), gm, 4 * KIB)
        else:
            fetch(gm, filled)
        load(read)
        multiply(product_cycles)

    writing_cycles = share_in_its_half * 8 * KIB / 100
    chance = writing_cycles / (product_cycles + DEVICE.cube_issue_cycles)
    assert slowdown(body) == pytest.approx(chance * DEVICE.l1_conflict_share)


def test_scales_meet_the_copies_of_their_own_half():
    def body(gm):
        fetch(gm, UPPER + 32 * KIB)
        target = asc.LocalTensor(asc.float8_e5m2, asc.TPosition.A2, 0, 8 * KIB)
        data = in_l1(0).reinterpret_cast(asc.float8_e5m2)
        scales = in_l1(UPPER).reinterpret_cast(asc.float8_e8m0)
        window = asc.LoadData2DParamsV2(0, 0, 4, 4, 4, 4)
        asc.load_data(target, data, scales, window, asc.LoadData2DMxParams(0, 0, 4, 2, 2, 2))
        multiply(256)

    scale_cycles = 8  # For 256 bytes.
    chance = 8 * KIB / 100 / (256 + DEVICE.cube_issue_cycles)
    extra_cycles = scale_cycles * (1 + chance * DEVICE.l1_conflict_share)
    assert slowdown(body) == pytest.approx(extra_cycles / LOAD_CYCLES)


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
