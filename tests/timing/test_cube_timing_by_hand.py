"""Cube and mixed kernels whose cycles follow by hand, on a device of round numbers.

Those of the cube's own constants that are published stay as they are.
"""

import pytest

import ascendsim
from ascendsim import asc
from cube_bench import whole
from round_device import FLAG, FREE, HBM_LATENCY, ROUND_NUMBERS, flag

T = asc.TPosition
E = asc.HardEvent
P = asc.PipeID
MMAD_GAP = 2
MMAD_LATENCY = 90
LOAD_LATENCY = 27
DRAIN_LATENCY = 26
STORE_LATENCY = 660
CROSS_CORE = 250
ROW = 2
ROUND_CUBE = {
    "fixpipe_store_latency_cycles": STORE_LATENCY,
    "cross_core_flag_cycles": CROSS_CORE,
    "cube_dma_row_cycles": ROW,
}


def run(body, kernel_type=asc.KernelType.MIX_AIC_1_2, **changes):
    """Times `body(gm)`, where gm is a GlobalTensor of halves."""

    @asc.jit(kernel_type=kernel_type)
    def kernel(gm):
        body(asc.GlobalTensor(gm))

    free = dict.fromkeys((*FREE, "scalar_cube_cycles"), 0)
    device = ascendsim.device(**ROUND_NUMBERS | ROUND_CUBE | free | changes)
    with ascendsim.Simulator(device, values=False, checks=False):
        return kernel[1](ascendsim.empty(1 << 18, "float16"))


def mmad(m=128, n=128, k=64, dtype=asc.float16, **options):
    result = whole(T.CO1, asc.int32 if dtype is asc.int8 else asc.float32)
    call = asc.mmad_mx if dtype.bits == 4 else asc.mmad
    call(result, whole(T.A2, dtype), whole(T.B2, dtype), asc.MmadParams(m, n, k, **options))


def load(position=T.A2, dtype=asc.float16, start_bytes=0, transposes=False):
    """8 KiB."""
    source = whole(T.A1)[start_bytes:].reinterpret_cast(dtype)
    stride = 4 * max(1, 256 // dtype.bits // 16) if transposes else 4
    params = asc.LoadData2DParamsV2(0, 0, 4, 4, 4, stride, transposes)
    asc.load_data(whole(position, dtype), source, params)


def drain(dst, layout="ROW_MAJOR", **fields):
    """128 by 128."""
    mode = asc.QuantModes.NoQuant
    if dst.dtype is not asc.float32:
        mode = asc.QuantModes.F322F16 if dst.dtype is asc.float16 else asc.QuantModes.QF322B8_PRE
    stride = 128 * 16 if layout == "NZ" else 128
    params = asc.FixpipeParamsArch3510(128, 128, 128, stride, mode, 0x40003F800000, **fields)
    config = asc.FixpipeConfig(asc.CO2Layout[layout], "sub_block_id" in fields)
    asc.fixpipe(dst, whole(T.CO1, asc.float32), params, config)


@pytest.mark.parametrize(
    ("dtype", "hf32", "k", "k_cycles"),
    [
        (asc.float16, False, 100, 112 / 16),
        (asc.bfloat16, True, 100, 112 / 16),
        (asc.int8, False, 100, 128 / 32),
        (asc.float8_e5m2, False, 33, 64 / 32),
        (asc.hifloat8, False, 32, 1),
        (asc.float4_e2m1, False, 128, 128 / 64),
        (asc.float32, True, 100, 104 / 8),
        (asc.float32, False, 100, 104),
    ],
)
def test_an_mmad_takes_a_step_for_each_pair_of_fractals(dtype, hf32, k, k_cycles):
    def body(_):
        asc.set_hf32_mode(hf32)
        mmad(40, 50, k, dtype)

    assert run(body).cycles == 3 * 4 * k_cycles + MMAD_GAP + MMAD_LATENCY


def test_queued_mmads_pay_the_latency_once_and_a_barrier_makes_each_pay():
    def body(has_barriers):
        for _ in range(3):
            mmad(256, 256, 64)
            if has_barriers:
                asc.pipe_barrier(P.PIPE_M)

    assert run(lambda _: body(False)).cycles == 3 * 1026 + MMAD_LATENCY
    assert run(lambda _: body(True)).cycles == 3 * (1026 + MMAD_LATENCY)


def test_the_loads_of_both_operands_share_one_pipe_and_one_latency():
    def body(_):
        load(T.A2)
        load(T.B2)

    assert run(body).cycles == 2 * 8192 / 256 + LOAD_LATENCY == 91


@pytest.mark.parametrize(
    ("dtype", "rate"), [(asc.float16, 256), (asc.int8, 256), (asc.float4_e2m1, 128)]
)
def test_only_4_bit_data_is_slower_to_transpose(dtype, rate):
    assert run(lambda _: load(dtype=dtype, transposes=True)).cycles == 8192 / rate + LOAD_LATENCY


def test_the_separate_transposing_load_runs_at_half_the_rate():
    def body(_):
        params = asc.LoadData2dTransposeParamsV2(0, 8, 2, 1)
        asc.load_data_with_transpose(whole(T.B2), whole(T.A1), params)

    assert run(body).cycles == 8192 / 128 + LOAD_LATENCY


def test_scales_and_a_bias_move_32_bytes_a_cycle():
    def body(_):
        fp8 = asc.float8_e5m2
        windows = asc.LoadData2DParamsV2(0, 0, 4, 4, 4, 4), asc.LoadData2DMxParams(0, 0, 4, 2, 2, 2)
        asc.load_data(whole(T.A2, fp8), whole(T.A1, fp8), whole(T.A1, asc.float8_e8m0), *windows)
        asc.data_copy(whole(T.C2, asc.float32), whole(T.C1, asc.float32), 256)

    assert run(body).cycles == 8192 / 256 + 256 / 32 + 1024 / 32 + LOAD_LATENCY


def test_a_serial_step_adds_its_parts_and_its_flags():
    def body(_):
        load(T.A2)
        load(T.B2)
        flag(E.MTE1_M)
        mmad(64, 64, 64)

    assert run(body).cycles == 91 + FLAG + 64 + MMAD_GAP + MMAD_LATENCY


def fetch(gm, start_bytes=0, rows=100, columns=64):
    target = whole(T.A1)[start_bytes:].reinterpret_cast(asc.float16)
    asc.data_copy(target, gm, asc.Nd2NzParams(1, rows, columns, 0, columns, 112, 1, 0))


@pytest.mark.parametrize(("columns", "streaming"), [(64, 100 * ROW), (512, 100 * 1024 / 100)])
def test_a_copy_into_fractals_is_held_to_its_rows_or_to_100_bytes_a_cycle(columns, streaming):
    assert run(lambda gm: fetch(gm, columns=columns)).cycles == round(streaming + HBM_LATENCY)


def test_a_copy_into_fractals_waits_for_the_one_two_before_it():
    def body(gm):
        for number in range(3):
            fetch(gm[number * 6400 :], number * 16384)

    assert run(body).cycles == 2 * (100 * ROW + HBM_LATENCY)


@pytest.mark.parametrize(("second_slot", "is_slowed"), [(16384, True), (256 * 1024, False)])
def test_two_slots_in_one_bank_of_l1_slow_the_loads(second_slot, is_slowed):
    def body(gm):
        fetch(gm)
        flag(E.MTE2_MTE1)
        fetch(gm, second_slot)
        for _ in range(10):
            load()

    busy = run(body, asc.KernelType.AIC_ONLY).pipe_cycles
    # The copies keep their pipe for 200 rows, and write L1 for 256 cycles of that.
    meeting_cycles = 10 * 32 * 256 / (200 * ROW) if is_slowed else 0
    assert busy["MTE1"] == pytest.approx(10 * 32 + 0.64 * meeting_cycles + LOAD_LATENCY)


@pytest.mark.parametrize(
    ("position", "dtype", "fields", "cycles"),
    [
        (T.A1, asc.float32, {}, 65536 / 128),
        (T.A1, asc.float16, {}, 32768 / 128),
        (T.A1, asc.int8, {}, 16384 / 64),
        (T.VECIN, asc.float32, {"sub_block_id": 1}, 65536 / 128),
        (T.VECIN, asc.float32, {"sub_block_id": 0, "dual_dst_ctl": 1}, 65536 / 256),
        (T.A1, asc.float32, {"layout": "COLUMN_MAJOR", "params": asc.Nz2DnParams(1, 0, 0, 1)}, 512),
        (
            T.A1,
            asc.float32,
            {"layout": "COLUMN_MAJOR", "params": asc.Nz2DnParams(1, 0, 0, 2)},
            2048,
        ),
    ],
)
def test_fixpipe_moves_64_elements_or_128_bytes_a_cycle(position, dtype, fields, cycles):
    assert run(lambda _: drain(whole(position, dtype), **fields)).cycles == cycles + DRAIN_LATENCY


def test_a_result_takes_long_to_land_in_gm():
    assert run(drain).cycles == 32768 / 128 + STORE_LATENCY


MULTIPLY = 256 + MMAD_GAP
DRAIN = 512


def tiles(count, unit_flag, is_in_order=True):
    def body(_):
        asc.set_mm_layout_transform(is_in_order)
        for tile in range(count):
            if tile and not unit_flag:
                flag(E.FIX_M)
            mmad(unit_flag=unit_flag)
            if not unit_flag:
                flag(E.M_FIX)
            drain(whole(T.A1, asc.float32), unit_flag=unit_flag)

    return run(body).cycles


def test_with_flags_the_multiply_and_the_drain_take_turns():
    one = MULTIPLY + MMAD_LATENCY + FLAG + DRAIN + DRAIN_LATENCY
    assert tiles(1, unit_flag=0) == one
    assert tiles(2, unit_flag=0) == one + FLAG + one


def test_unit_flags_in_the_wrong_order_hide_only_the_latencies():
    assert tiles(1, unit_flag=3, is_in_order=False) == MULTIPLY + DRAIN + DRAIN_LATENCY
    assert tiles(2, unit_flag=3, is_in_order=False) == 2 * (MULTIPLY + DRAIN) + DRAIN_LATENCY


def test_unit_flags_in_order_let_the_drain_follow_the_first_fractals():
    assert tiles(1, unit_flag=3) == MMAD_LATENCY + DRAIN + DRAIN_LATENCY
    # The second multiply hides behind the first drain, which is the longer.
    assert tiles(2, unit_flag=3) == MMAD_LATENCY + 2 * (DRAIN + DRAIN_LATENCY)


@pytest.mark.parametrize("mode", [2, 4])
def test_a_round_trip_between_the_cores_costs_two_cross_core_flags(mode):
    def body(_):
        if asc.ascend_is_aic():
            drain(whole(T.VECIN, asc.float32), sub_block_id=0)
            asc.cross_core_set_flag(0, mode, P.PIPE_FIX)
            asc.cross_core_wait_flag(1, mode, P.PIPE_MTE1)
            load()
        elif mode == 2 or asc.get_sub_block_idx() == 0:
            asc.cross_core_wait_flag(0, mode, P.PIPE_MTE3)
            if asc.get_sub_block_idx() == 0:
                asc.data_copy(whole(T.A1), whole(T.VECIN), 12800)
            asc.cross_core_set_flag(1, mode, P.PIPE_MTE3)

    there = DRAIN + DRAIN_LATENCY + CROSS_CORE
    back = 12800 / 128 + 100 + CROSS_CORE
    assert run(body).cycles == there + back + 32 + LOAD_LATENCY


@pytest.mark.parametrize(("pipe", "delay"), [(P.PIPE_FIX, 0), (P.PIPE_S, CROSS_CORE)])
def test_a_cross_core_wait_holds_only_its_pipe(pipe, delay):
    def body(_):
        if asc.ascend_is_aiv():
            asc.cross_core_set_flag(0, 2, P.PIPE_V)
        else:
            asc.cross_core_wait_flag(0, 2, pipe)
            mmad()

    assert run(body).cycles == delay + MULTIPLY + MMAD_LATENCY
