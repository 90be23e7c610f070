"""What the 950's cube core lacks, and the ranges and alignments of what it has."""

import dataclasses

import numpy as np
import pytest

from ascendsim import asc
from cube_bench import on_cube, whole
from cube_model import word
from harness import fault

T = asc.TPosition
Q = asc.QuantModes
ROWS = asc.FixpipeConfig.cfg_row_major
COLUMNS = asc.FixpipeConfig.cfg_column_major
NZ = asc.FixpipeConfig.cfg_nz
V2 = asc.LoadData2DParamsV2(0, 0, 2, 2, 2, 2)
SQUARES = asc.LoadData2dTransposeParamsV2(0, 1, 2, 1)
FRACTALS = asc.Nd2NzParams(1, 16, 32, 0, 32, 16, 1, 0)
BY_COLUMN = asc.Nz2DnParams(1, 0, 0, 1)
FILL = asc.InitConstValueParams(1, 1, 0, 0)


def at(gm, position, dtype=asc.float16, start=0):
    tensor = gm.reinterpret_cast(dtype) if position is T.GM else whole(position, dtype)
    return tensor[start:]


def copy(target, origin, sizes=256, dtype=asc.float16, start=0, source_type=None):
    return lambda gm: asc.data_copy(
        at(gm, target, dtype, start), at(gm, origin, source_type or dtype), sizes
    )


def to_fractals(start=0, **changes):
    return copy(T.A1, T.GM, dataclasses.replace(FRACTALS, **changes), start=start)


def fill(position=T.A1, dtype=asc.float16, **changes):
    return lambda gm: asc.fill(at(gm, position, dtype), dataclasses.replace(FILL, **changes))


def load(target=T.A2, origin=T.A1, dtype=asc.float16, starts=(0, 0), params=V2, **changes):
    call = asc.load_data_with_transpose if params is SQUARES else asc.load_data
    return lambda gm: call(
        at(gm, target, dtype, starts[0]),
        at(gm, origin, dtype, starts[1]),
        dataclasses.replace(params, **changes),
    )


def load_scaled(dtype=asc.float8_e5m2, start=0, x_step=1):
    scales = asc.LoadData2DMxParams(0, 0, x_step, 1, 1, 1)
    return lambda gm: asc.load_data(
        at(gm, T.A2, dtype, start), at(gm, T.A1, dtype), at(gm, T.A1, asc.float8_e8m0), V2, scales
    )


def mmad(left=asc.float16, right=None, sums=asc.float32, starts=(0, 0), call=asc.mmad, **fields):
    params = asc.MmadParams(**{"m": 16, "n": 16, "k": 64} | fields)
    return lambda gm: call(
        at(gm, T.CO1, sums, starts[0]),
        at(gm, T.A2, left, starts[1]),
        at(gm, T.B2, right or left),
        params,
    )


def fixpipe(target=T.GM, dtype=asc.float32, config=ROWS, sums=asc.float32, starts=(0, 0), **fields):
    has_table = fields.pop("has_table", False)
    sizes = {"n_size": 32, "m_size": 16, "src_stride": 16, "dst_stride": 1024}
    params = asc.FixpipeParamsArch3510(**sizes | fields, deq_scalar=word(1.0))
    config = asc.FixpipeConfig(config.layout, fields.get("sub_block_id") is not None)
    return lambda gm: asc.fixpipe(
        at(gm, target, dtype, starts[0]),
        at(gm, T.CO1, sums, starts[1]),
        at(gm, T.A1, asc.uint64) if has_table else None,
        params,
        config,
    )


def to_ub(**fields):
    return fixpipe(T.VECIN, **{"sub_block_id": 0} | fields)


# Each call, with a phrase from its refusal.
ARGUMENTS = [
    (copy(T.A2, T.GM), "L0A"),
    (copy(T.GM, T.A1), "L1"),
    (copy(T.CO1, T.A1, dtype=asc.float32), "L0C"),
    (copy(T.A2, T.A1), "load_data"),
    (copy(T.A1, T.A1), "L1"),
    (copy(T.A2, T.GM, FRACTALS), "must lie in L1"),
    (copy(T.A1, T.VECIN, asc.Nd2NzParams(2, 16, 16, 256, 16, 16, 1, 256)), "nd_num = 1"),
    (copy(T.A1, T.GM, FRACTALS, source_type=asc.int8), "int8"),
    (copy(T.C2, T.C1, dtype=asc.int8), "int8"),
    (copy(T.C2, T.C1, dtype=asc.float16), "held as float32"),
    (copy(T.C2, T.C1, asc.DataCopyParams(2, 2, 1, 1), asc.float32), "gaps"),
    (copy(T.C2PIPE2GM, T.C1, 32, asc.float32), "trans_quant_param"),
    (to_fractals(nd_num=4096), "4095"),
    (to_fractals(n_value=16385), "16384"),
    (to_fractals(d_value=2**21), "d_value"),
    (to_fractals(src_d_value=2**40), "src_d_value"),
    (to_fractals(dst_nz_c0_stride=0), "dst_nz_c0_stride"),
    (to_fractals(dst_nz_n_stride=16385), "dst_nz_n_stride"),
    (to_fractals(dst_nz_matrix_stride=16400), "dst_nz_matrix_stride"),
    (to_fractals(dst_nz_c0_stride=8), "twice"),
    (to_fractals(n_value=-1), "n_value"),
    (fill(T.A2), "must lie in L1"),
    (fill(T.B2), "must lie in L1"),
    (fill(dtype=asc.int8), "reinterpret"),
    (fill(repeat_times=32768), "32767"),
    (fill(block_num=32768), "32767"),
    (fill(dst_gap=32768), "32767"),
    (load(origin=T.GM), "cannot read GM"),
    (load(target=T.CO1), "L0A"),
    (load(origin=T.VECIN), "must lie in L1"),
    (load(dtype=asc.int4), "int4"),
    (load(m_step=256), "255"),
    (load(k_step=256), "255"),
    (load(dst_stride=1), "twice"),
    (load(dtype=asc.int8, m_step=1, if_transpose=True), "multiple of 2"),
    (load(dtype=asc.float4_e2m1, if_transpose=True), "multiple of 4"),
    (load(dtype=asc.float32, k_step=1, if_transpose=True), "multiple of 2"),
    (load(dtype=asc.int8, params=asc.LoadData2DParams(), if_transpose=True), "16-bit"),
    (load(params=asc.LoadData2DParams(), repeat_times=256), "255"),
    (load(params=SQUARES), "must lie in L0B"),
    (load_scaled(asc.int8), "int8"),
    (load_scaled(x_step=256), "255"),
    (mmad(asc.int4, sums=asc.int32), "no mmad of int4"),
    (mmad(asc.uint8, sums=asc.int32), "no mmad of uint8"),
    (mmad(asc.float16, asc.bfloat16), "float16 by bfloat16"),
    (mmad(asc.hifloat8, asc.float8_e5m2), "hifloat8 by"),
    (mmad(asc.float4_e2m1), "no mmad of float4"),
    (mmad(asc.int8), "sums in int32"),
    (mmad(sums=asc.float16), "sums in float32"),
    (mmad(m=4096), "4095"),
    (mmad(n=4096), "4095"),
    (mmad(k=4096), "4095"),
    (mmad(unit_flag=1), "0, 2 or 3"),
    (mmad(asc.float8_e5m2, call=asc.mmad_mx, k=96), "multiple of 64"),
    (mmad(asc.hifloat8, call=asc.mmad_mx), "no mmad_mx of hifloat8"),
    (mmad(asc.float8_e5m2, asc.float4_e2m1, call=asc.mmad_mx), "no mmad_mx"),
    (fixpipe(T.A2), "must lie in L1"),
    (fixpipe(T.VECIN), "is_to_ub"),
    (fixpipe(dtype=asc.float16), "use F322F16"),
    (fixpipe(sums=asc.int32), "no mode does that"),
    (fixpipe(dtype=asc.float16, quant_pre=Q.DEQF16), "never deduced"),
    (fixpipe(dtype=asc.hifloat8, quant_pre=Q.QF322HIF8_PRE_HYBRID), "at random"),
    (fixpipe(quant_pre=Q.VQF322F32_PRE), "needs a table"),
    (fixpipe(has_table=True), "takes no table"),
    (fixpipe(n_size=4096), "4095"),
    (fixpipe(m_size=65536), "65535"),
    (fixpipe(config=COLUMNS, params=BY_COLUMN, m_size=32768), "32767"),
    (fixpipe(config=COLUMNS, params=asc.Nz2DnParams()), "src_nz_c0_stride"),
    (fixpipe(config=COLUMNS), "Nz2DnParams"),
    (fixpipe(src_stride=65536), "65535"),
    (fixpipe(dst_stride=0), "dst_stride"),
    (fixpipe(dst_stride=16), "twice"),
    (fixpipe(unit_flag=1), "0, 2 or 3"),
    (fixpipe(is_channel_split=True), "channel split"),
    (fixpipe(T.A1, config=NZ, is_channel_split=True), "channel split"),
    (fixpipe(config=NZ, is_channel_split=True, unit_flag=3), "unit flags"),
    (fixpipe(config=COLUMNS, params=asc.Nz2DnParams(1, 0, 0, 2), unit_flag=3), "unit flags"),
    (fixpipe(dual_dst_ctl=1), "destination in UB"),
    (to_ub(dual_dst_ctl=3), "dual_dst_ctl"),
    (to_ub(sub_block_id=2), "sub_block_id"),
    (to_ub(dual_dst_ctl=1, relu_en=True), "no ReLU"),
    (to_ub(dual_dst_ctl=1, dtype=asc.float16, quant_pre=Q.F322F16), "no conversion"),
    (to_ub(dual_dst_ctl=2, config=COLUMNS, params=BY_COLUMN), "no COLUMN_MAJOR"),
    (copy(T.GM, T.CO1, asc.DataCopyCO12DstParams(16, 16, 256, 16, relu_pre=2)), "plain ReLU"),
]
ALIGNMENTS = [
    (to_fractals(start=8), "multiple of 32"),
    (to_fractals(nd_num=2, dst_nz_matrix_stride=520), "multiple of 32"),
    (copy(T.C2, T.C1, asc.DataCopyParams(1, 1), asc.float32), "even"),
    (copy(T.C2, T.C1, 16, asc.float32, start=8), "multiple of 64"),
    (copy(T.C2PIPE2GM, T.C1, 16, asc.uint64, start=8), "multiple of 128"),
    (load(starts=(128, 0)), "multiple of 512"),
    (load(starts=(0, 8)), "multiple of 32"),
    (load_scaled(start=512), "multiple of 1024"),
    (mmad(starts=(128, 0)), "multiple of 1024"),
    (mmad(starts=(0, 128)), "multiple of 512"),
    (mmad(asc.float8_e5m2, call=asc.mmad_mx, starts=(0, 512)), "multiple of 1024"),
    (fixpipe(starts=(0, 8)), "multiple of 64"),
    (fixpipe(config=NZ, starts=(4, 0)), "multiple of 32"),
    (fixpipe(config=COLUMNS, params=BY_COLUMN, starts=(4, 0)), "multiple of 32"),
    (fixpipe(config=NZ, n_size=24), "multiple of 16"),
    (fixpipe(config=NZ, n_size=12, is_channel_split=True), "multiple of 8"),
    (fixpipe(T.A1, n_size=12), "multiple of 8"),
    (to_ub(config=COLUMNS, params=BY_COLUMN, m_size=12), "multiple of 8"),
]
BOUNDS = [
    (to_fractals(src_d_value=100_000), "GM"),
    (to_fractals(dst_nz_c0_stride=16384), "L1"),
    (copy(T.C2, T.C1, 2048, asc.float32), "BT"),
    (load(dst_stride=127), "L0A"),
    (load(k_start_position=512), "L1"),
    (mmad(m=256, k=256), "L0A"),
    (mmad(n=256, k=256), "L0B"),
    (mmad(m=272, n=256), "L0C"),
    (fixpipe(src_stride=4096), "L0C"),
    (fixpipe(m_size=100), "GM"),
    (to_ub(m_size=64), "UB"),
]
OTHERS = [
    ("capacity", fixpipe(quant_pre=Q.VQF322F32_PRE, has_table=True, n_size=528), "512"),
    (
        "undefined",
        copy(T.GM, T.CO1, asc.DataCopyCO12DstParams(16, 16, 16, 16, nz2nd_en=True), asc.int32),
        "set_fixpipe_nz2nd_flag",
    ),
]
BY_KIND = {"argument": ARGUMENTS, "alignment": ALIGNMENTS, "bounds": BOUNDS}
REFUSALS = [(kind, *case) for kind, cases in BY_KIND.items() for case in cases] + OTHERS


def launch(call, kernel_type=asc.KernelType.MIX_AIC_1_2):
    return on_cube(call, np.zeros(32768, np.float32), kernel_type=kernel_type)


@pytest.mark.parametrize(("kind", "call", "phrase"), REFUSALS)
def test_refusal(kind, call, phrase):
    assert "test_cube_refusals.py:" in fault(kind, launch, call, match=phrase)


@pytest.mark.parametrize(
    "call", [to_fractals(), fill(), load(), load(T.B2, params=SQUARES), load_scaled(), mmad()]
)
def test_the_calls_that_the_refusals_start_from_are_legal(call):
    assert launch(call).cycles > 0


def test_a_result_behind_a_buffer_of_ragged_size():
    def call(gm):
        pipe = asc.TPipe()
        second = asc.TBuf(T.CO1)
        pipe.init_buffer(asc.TBuf(T.CO1), 40 * 50 * 4)
        pipe.init_buffer(second, 1024)
        asc.mmad(second.get(asc.float32), at(gm, T.A2), at(gm, T.B2), asc.MmadParams(16, 16, 16))

    fault("alignment", launch, call, match="the sizes of the buffers before it")


def l1_to_ub(gm):
    asc.data_copy_l1_to_ub(whole(T.VECIN), whole(T.A1), 32)


@pytest.mark.parametrize(
    ("call", "kernel_type"),
    [
        (to_ub(), "AIC_ONLY"),
        (to_ub(sub_block_id=1), "MIX_AIC_1_1"),
        (to_ub(dual_dst_ctl=1), "MIX_AIC_1_1"),
        (l1_to_ub, "MIX_AIC_1_1"),
    ],
)
def test_a_ub_that_the_kernel_type_lacks(call, kernel_type):
    launch(call)
    fault("argument", launch, call, asc.KernelType[kernel_type], match="MIX_AIC_1_2")


@pytest.mark.parametrize("call", [mmad(), load(), to_fractals(), fixpipe()])
def test_a_kernel_of_cube_calls_must_name_its_type(call):
    fault("argument", launch, call, asc.KernelType.AIV_ONLY, match="kernel_type")
