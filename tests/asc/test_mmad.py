"""Multiplies of random bytes in L0A and L0B, against a model of each element."""

import random

import ml_dtypes
import numpy as np
import pytest

import ascendsim
import cube_model as model
from ascendsim import asc
from cube_bench import after, drain_pipes, elements_of, far, silence, whole
from cube_model import up

T = asc.TPosition
FP8 = (asc.float8_e4m3fn, asc.float8_e5m2)
FP4 = (asc.float4_e2m1, asc.float4_e1m2)
PAIRS = [(x, x) for x in (asc.int8, asc.float16, asc.bfloat16, asc.float32, asc.hifloat8)]
PAIRS += [(x, y) for x in FP8 for y in FP8]
MX_PAIRS = [(x, y) for family in (FP8, FP4) for x in family for y in family]


def numbers_of(raw, dtype):
    if dtype is asc.hifloat8:
        return ascendsim.decode_hifloat8(raw).tolist()
    if dtype is asc.float4_e2m1:
        return elements_of(raw, dtype).view(ml_dtypes.float4_e2m1fn).astype(float).tolist()
    if dtype is asc.float4_e1m2:
        return [(code % 8) / 4 * (-1) ** (code // 8) for code in elements_of(raw, dtype).tolist()]
    return raw.view(dtype.storage).astype(float).tolist()


def operand(rng, dtype, rows, k):
    """Whole fractals of finite numbers, so near in size that float64 holds each sum well."""
    count = up(rows, 16) * up(k, 256 // dtype.bits)
    if dtype.bits == 4 or dtype is asc.int8:
        return rng.integers(0, 256, count * dtype.bits // 8, dtype=np.uint8)
    if dtype is asc.hifloat8:
        return (rng.integers(8, 96, count) + 128 * rng.integers(0, 2, count)).astype(np.uint8)
    return rng.normal(size=count).astype(dtype.storage).view(np.uint8)


def sums_type(dtype):
    return asc.int32 if dtype is asc.int8 else asc.float32


def result_of(body, left, right, m, n, dtype, in_l1=None):
    """The (m, n) that `body(c0, a2, b2)` leaves in L0C."""
    sums = sums_type(dtype[0])

    def whole_body(gm):
        body(whole(T.CO1, sums), whole(T.A2, dtype[0]), whole(T.B2, dtype[1]))
        drain_pipes()
        params = asc.FixpipeParamsArch3510(n, m, up(m, 16), n)
        asc.fixpipe(far(gm, sums), whole(T.CO1, sums), params)

    memories = {T.A2: left, T.B2: right, T.GM: np.zeros(m * n, np.int32)}
    if in_l1 is not None:
        memories[T.A1] = in_l1
    return after(whole_body, memories, T.GM).view(sums.storage).reshape(m, n)


def assert_equal(found, exact):
    np.testing.assert_array_equal(found, exact.astype(found.dtype))


@pytest.mark.parametrize("start", ["zero", "bias", "address 0", "L0C", "is_bias"])
@pytest.mark.parametrize("pair", PAIRS, ids=str)
def test_every_pair_of_types_from_every_start(pair, start):
    r = random.Random(f"{pair}{start}")
    rng = np.random.default_rng(r.getrandbits(32))
    m, n, k = r.choice([1, 1, 2, 17, 20]), r.randint(1, 35), r.randint(1, 70)
    is_gemv = m == 1 and r.random() < 0.6
    left, right = operand(rng, pair[0], m, k), operand(rng, pair[1], n, k)
    sums = sums_type(pair[0])
    bias_type = sums if sums is asc.int32 else r.choice([asc.float32, asc.float16, asc.bfloat16])
    bias = (100 * rng.normal(size=48)).astype(bias_type.storage)
    options = {"disable_gemv": not is_gemv, "cmatrix_source": start == "address 0"}
    options |= {"is_bias": True} if start == "is_bias" else {"cmatrix_init_val": start == "zero"}

    def body(c0, a2, b2):
        table = whole(T.C2, sums)[32 if start == "bias" else 0 :]
        asc.data_copy(table, whole(T.C1, bias_type), 48)
        if start in ("L0C", "is_bias"):
            asc.mmad(c0, a2, b2, asc.MmadParams(m, n, k, disable_gemv=not is_gemv))
        drain_pipes()
        asc.mmad(c0, a2, b2, table if start == "bias" else None, asc.MmadParams(m, n, k, **options))

    with silence():
        found = result_of(body, left, right, m, n, pair, bias)
    given = (numbers_of(left, pair[0]), numbers_of(right, pair[1]), m, n, k, 256 // pair[0].bits)
    before = np.zeros((m, n))
    if start in ("bias", "address 0"):
        before += bias[:n].astype(float)
    elif start != "zero":
        before += model.multiply(*given, is_gemv=is_gemv).astype(sums.storage)
    assert_equal(found, model.multiply(*given, lambda i, j: before[i, j], is_gemv))


def test_a_bias_is_ignored_until_cmatrix_init_val_is_off():
    def body(c0, a2, b2):
        asc.data_copy(whole(T.C2, asc.int32), whole(T.C1, asc.int32), asc.DataCopyParams(1, 2))
        drain_pipes()
        asc.mmad(c0, a2, b2, whole(T.C2, asc.int32), asc.MmadParams(16, 16, 32))

    ones = np.ones(512, np.int8)
    with pytest.warns(ascendsim.KernelWarning, match="the bias is ignored"):
        found = result_of(body, ones, ones, 16, 16, [asc.int8] * 2, np.full(16, 7, np.int32))
    assert (found == 32).all()


@pytest.mark.parametrize("pair", MX_PAIRS, ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_mx_scales_follow_their_window_and_their_operands_address(seed, pair):
    r = random.Random(f"{pair}{seed}")
    rng = np.random.default_rng(r.getrandbits(32))
    m, n, k = r.randint(2, 20), r.randint(1, 20), 64 * r.randint(1, 2)
    c0 = 256 // pair[0].bits
    raws = [operand(rng, dtype, rows, k) for dtype, rows in zip(pair, (m, n), strict=True)]
    scales = rng.integers(124, 131, 2048, dtype=np.uint8)
    windows = [
        asc.LoadData2DMxParams(
            r.randrange(3), r.randrange(2), up(rows, 16) // 16, k // 64, 4, k // 64
        )
        for rows in (m, n)
    ]
    in_l1 = np.concatenate([scales, *raws])
    starts = [scales.size, scales.size + raws[0].size]
    offset = seed * 64 * c0

    def body(result, *operands):
        for l0, start, rows, window in zip(operands, starts, (m, n), windows, strict=True):
            fractals = up(rows, 16) // 16
            params = asc.LoadData2DParamsV2(0, 0, fractals, k // c0, fractals, fractals)
            source = whole(T.A1)[start:].reinterpret_cast(l0.dtype)
            asc.load_data(l0[offset:], source, whole(T.A1, asc.float8_e8m0), params, window)
        drain_pipes()
        asc.mmad_mx(result, *(l0[offset:] for l0 in operands), asc.MmadParams(m, n, k))

    with silence():
        found = result_of(body, np.zeros(512, np.int8), np.zeros(512, np.int8), m, n, pair, in_l1)
    scaled = []
    for raw, dtype, rows, window in zip(raws, pair, (m, n), windows, strict=True):
        codes = model.moved(model.load_scales(window), np.zeros(4096, np.uint8), scales)
        numbers = numbers_of(raw, dtype)
        for row, p in model.grid(rows, k):
            code = int(codes[model.scale_place(row, p // 32, k)])
            numbers[model.nz(row, p, up(rows, 16), c0)] *= 2.0 ** (code - 127)
        scaled.append(numbers)
    assert_equal(found, model.multiply(*scaled, m, n, k, c0))


def test_int8_sums_are_exact_far_beyond_float32_and_saturate():
    left = np.full(16 * 2048, 127, np.int8)
    right = np.tile(np.repeat(np.int8([127, -127] * 8), 32), 64)
    bias = np.int32([2**31 - 1000, -(2**31) + 1000, 1, 2] * 4)

    def body(c0, a2, b2):
        asc.data_copy(whole(T.C2, asc.int32), whole(T.C1, asc.int32), 16)
        for step in range(3):
            drain_pipes()
            table = None if step else whole(T.C2, asc.int32)
            asc.mmad(c0, a2, b2, table, asc.MmadParams(16, 16, 2047, cmatrix_init_val=False))

    found = result_of(body, left, right, 16, 16, [asc.int8] * 2, bias)
    total = 3 * 2047 * 127 * 127
    assert (found == [2**31 - 1, -(2**31), total + 1, 2 - total] * 4).all()


@pytest.mark.filterwarnings("ignore:after set_hf32_trans_mode")
@pytest.mark.parametrize("ties_away", [False, True])
def test_hf32_rounds_the_operands_to_ten_bits(ties_away):
    rng = np.random.default_rng(0)
    left, right = (operand(rng, asc.float32, 16, 16) for _ in range(2))
    for raw in (left, right):
        ties = raw.view(np.uint32)[::3]
        ties[...] = ties >> 13 << 13 | 1 << 12

    def body(c0, a2, b2):
        asc.set_hf32_mode(True)
        asc.set_hf32_trans_mode(ties_away)
        asc.mmad(c0, a2, b2, asc.MmadParams(16, 16, 16))

    found = result_of(body, left, right, 16, 16, [asc.float32] * 2)
    cut = [
        [model.hf32(x, ties_away) for x in numbers_of(raw, asc.float32)] for raw in (left, right)
    ]
    assert_equal(found, model.multiply(*cut, 16, 16, 16, 8))


@pytest.mark.parametrize("keeps_inf", [0, 1])
def test_control_bit_48_decides_on_inf_and_nan(keeps_inf):
    left = np.zeros((16, 8), np.float32)
    left[:4, 0] = 3e38, -3e38, np.nan, 1
    left[:4, 1:] = np.nan  # Beyond k.
    right = np.full((16, 8), 2, np.float32)

    def body(c0, a2, b2):
        asc.set_ctrl_spr(keeps_inf, 48, 48)
        asc.mmad(c0, a2, b2, asc.MmadParams(4, 1, 1))

    found = result_of(body, left, right, 4, 1, [asc.float32] * 2)
    largest = np.finfo(np.float32).max
    expected = [np.inf, -np.inf, np.nan, 2] if keeps_inf else [largest, -largest, 0, 2]
    assert_equal(found[:, 0], np.array(expected))


@pytest.mark.parametrize(
    "switch",
    [asc.set_mm_row_major, asc.set_mm_column_major, lambda: asc.set_mm_layout_transform(True)],
)
def test_neither_the_order_of_fractals_nor_an_empty_multiply_changes_a_value(switch):
    rng = np.random.default_rng(0)
    left, right = (operand(rng, asc.int8, 32, 8) for _ in range(2))

    def body(c0, a2, b2):
        switch()
        for sizes in ((20, 20, 8), (0, 20, 8), (20, 0, 8), (20, 20, 0)):
            asc.mmad(c0, a2, b2, asc.MmadParams(*sizes))

    with silence():
        found = result_of(body, left, right, 20, 20, [asc.int8] * 2)
    numbers = [numbers_of(raw, asc.int8) for raw in (left, right)]
    assert_equal(found, model.multiply(*numbers, 20, 20, 8, 32))


@pytest.mark.parametrize("seed", range(12))
def test_multiplies_of_other_shapes_and_places_see_each_others_bytes(seed):
    """L0C is bytes: a sum that goes on with another m or at another address finds what is there."""
    r = random.Random(seed)
    rng = np.random.default_rng(seed)
    left, right = (operand(rng, asc.int8, 64, 4) for _ in range(2))
    steps = [(0, 64, 64, True)]
    for _ in range(4):
        steps.append((256 * r.randrange(4), *r.choices([16, 32, 48], k=2), r.random() < 0.3))

    def body(c0, a2, b2):
        for start, m, n, is_first in steps:
            asc.mmad(c0[start:], a2, b2, asc.MmadParams(m, n, 2, cmatrix_init_val=is_first))
            drain_pipes()

    with ascendsim.Simulator(checks=False):
        found = result_of(body, left, right, 64, 64, [asc.int8] * 2)
    a, b = (raw.view(np.int8).reshape(64, 32)[:, :2].astype(int) for raw in (left, right))
    l0c = np.zeros(64 * 64, int)
    for start, m, n, is_first in steps:
        places = start + model.nz(*np.indices((m, n)), m, 16)
        l0c[places] = a[:m] @ b[:n].T + (0 if is_first else l0c[places])
    assert_equal(found, l0c[model.nz(*np.indices((64, 64)), 64, 16)])
