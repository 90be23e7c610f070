"""Undefined bytes are followed through the cube's memories, and reported only if they reach GM."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from cube_bench import drain_pipes, meet, on_cube, silence, whole
from cube_model import up, word
from harness import assert_same, fault

T = asc.TPosition
Q = asc.QuantModes
MIXED = {"kernel_type": asc.KernelType.MIX_AIC_1_2}
TO_UB = asc.FixpipeConfig(asc.CO2Layout.ROW_MAJOR, True)
RIGHT = 65536  # Where the right operand lies in L1, in elements.
TABLE = 400 * 1024


def to_l1(start, gm, rows, columns, pitch):
    params = asc.Nd2NzParams(1, rows, columns, 0, columns, pitch, 1, 0)
    asc.data_copy(whole(T.A1, gm.dtype)[start:], gm, params)
    drain_pipes()


def to_l0(position, dtype, rows, depth):
    start = 0 if position is T.A2 else RIGHT
    fractals = up(rows, 16) // 16
    strips = up(depth * dtype.sizeof(), 32) // 32
    params = asc.LoadData2DParamsV2(0, 0, fractals, strips, fractals, fractals)
    asc.load_data(whole(position, dtype), whole(T.A1, dtype)[start:], params)
    drain_pipes()


def multiply(dtype, m, n, k, *bias, **options):
    to_l0(T.A2, dtype, m, k)
    to_l0(T.B2, dtype, n, k)
    result = whole(T.CO1, asc.int32 if dtype is asc.int8 else asc.float32)
    params = asc.MmadParams(m, n, k, disable_gemv=True, **options)
    asc.mmad(result, whole(T.A2, dtype), whole(T.B2, dtype), *bias, params)
    drain_pipes()
    return result


def small(rng, shape, dtype):
    return rng.integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("seed", range(60))
def test_a_result_is_undefined_just_where_its_row_its_column_or_k_was_not_loaded(seed):
    rng = np.random.default_rng(seed)
    dtype = (asc.int8, asc.float16, asc.float32)[seed % 3]
    rows, columns, depth = (int(size) for size in rng.integers(1, 50, 3))
    m, n, k = (size + int(rng.choice([0, 0, 1, 17])) for size in (rows, columns, depth))
    stored_m = int(rng.choice([rows, rows, rows, m, m + 1]))
    stored_n = int(rng.choice([columns, columns, columns, n, n + 1]))

    def body(c, a, b):
        to_l1(0, a, rows, depth, up(m, 16))
        to_l1(RIGHT, b, columns, depth, up(n, 16))
        result = multiply(dtype, m, n, k)
        asc.fixpipe(c, result, asc.FixpipeParamsArch3510(stored_n, stored_m, up(m, 16), stored_n))

    a = small(rng, (rows, depth), dtype.storage)
    b = small(rng, (columns, depth), dtype.storage)
    c = ascendsim.empty((stored_m, stored_n), np.int32 if dtype is asc.int8 else np.float32)
    # The copy fills its last strip up with zeros.
    if (stored_m, stored_n) == (rows, columns) and k <= up(depth, 32 // dtype.sizeof()):
        with silence():
            on_cube(body, c, a, b)
        assert_same(c, a.astype(int) @ b.astype(int).T)
    else:
        fault("undefined", on_cube, body, c, a, b, match="reaches .* in GM")


@pytest.mark.parametrize("cleared", [(), (0,), (RIGHT,), (0, RIGHT)])
@pytest.mark.parametrize("dtype", [asc.int8, asc.float16])
def test_zeros_cancel_integer_garbage_but_not_what_may_be_nan(dtype, cleared):
    def body(c, a):
        for start in cleared:
            tile = whole(T.A1, dtype)[start:].reinterpret_cast(asc.uint16)
            asc.fill(tile, asc.InitConstValueParams(1, 64, 0, 0))
        drain_pipes()
        to_l1(0, a, 16, 32, 16)
        to_l1(RIGHT, a, 16, 32, 16)
        asc.fixpipe(c, multiply(dtype, 16, 16, 64), asc.FixpipeParamsArch3510(16, 16, 16, 16))

    a = small(np.random.default_rng(0), (16, 32), dtype.storage)
    c = ascendsim.empty((16, 16), np.int32 if dtype is asc.int8 else np.float32)
    if len(cleared) >= (1 if dtype is asc.int8 else 2):
        with silence():
            on_cube(body, c, a)
        assert_same(c, a.astype(int) @ a.astype(int).T)
    else:
        fault("undefined", on_cube, body, c, a, match="K positions 32 to 63")


@pytest.mark.parametrize("k", [48, 64])
def test_an_int8_tail_that_is_padded_to_16_must_not_be_consumed_in_32s(k):
    """Both operands are stored with k down their rows, and 48 rows are loaded."""

    def body(c, a):
        to_l1(0, a, 48, 32, 64)
        transposing = asc.LoadData2DParamsV2(0, 0, 4, 1, 4, 2, True)
        asc.load_data(whole(T.A2), whole(T.A1), transposing)
        asc.load_data(whole(T.B2), whole(T.A1), transposing)
        drain_pipes()
        asc.mmad(whole(T.CO1, asc.int32), whole(T.A2), whole(T.B2), asc.MmadParams(32, 32, k))
        drain_pipes()
        asc.fixpipe(c, whole(T.CO1, asc.int32), asc.FixpipeParamsArch3510(32, 32, 32, 32))

    a = small(np.random.default_rng(0), (48, 32), np.int8)
    c = ascendsim.empty((32, 32), np.int32)
    if k == 48:
        on_cube(body, c, a)
        assert_same(c, a.astype(int).T @ a)
    else:
        fault("undefined", on_cube, body, c, a, match="K positions 48 to 63")


def half_defined(a, rows=16, columns=32):
    """A result of 32 by 32, of which only the first rows and columns come from data."""
    to_l1(0, a, rows, 32, 32)
    to_l1(RIGHT, a, columns, 32, 32)
    return multiply(a.dtype, 32, 32, 32)


def through_ub(c, a, rows):
    asc.fixpipe(
        whole(T.VECIN, asc.float32),
        half_defined(a),
        asc.FixpipeParamsArch3510(32, 32, 32, 32, sub_block_id=1),
        TO_UB,
    )
    meet()
    if asc.get_sub_block_idx() == 1:
        tile = whole(T.VECIN, asc.float32)
        asc.muls(tile, tile, 1.0, 32 * 32)
        drain_pipes()
        asc.data_copy(c, tile, rows * 32)


def through_l1(c, a, rows):
    params = asc.FixpipeParamsArch3510(32, 32, 32, 32 * 16, Q.F322F16)
    asc.fixpipe(whole(T.A1, asc.float16), half_defined(a), params, asc.FixpipeConfig.cfg_nz)
    drain_pipes()
    result = multiply(asc.float16, 32, 32, 32)
    asc.fixpipe(c, result, asc.FixpipeParamsArch3510(32, rows, 32, 32))


def from_ub(c, a, rows):
    tile = whole(T.VECIN, asc.float16)
    if asc.ascend_is_aiv() and asc.get_sub_block_idx() == 0:
        asc.data_copy(tile, a, 16 * 32)
        drain_pipes()
        asc.data_copy(whole(T.A1, asc.float16), tile, asc.Nd2NzParams(1, 32, 32, 0, 32, 32, 1, 0))
    meet()
    to_l1(RIGHT, a, 32, 32, 32)
    asc.fixpipe(c, multiply(asc.float16, 32, 32, 32), asc.FixpipeParamsArch3510(32, rows, 32, 32))


def l1_to_ub(c, a, rows):
    asc.data_copy(whole(T.A1, asc.float32), a.reinterpret_cast(asc.float32), 16 * 32)
    drain_pipes()
    asc.data_copy_l1_to_ub(whole(T.VECIN, asc.float32), whole(T.A1, asc.float32), 32 * 32)
    meet()
    if asc.get_sub_block_idx() == 0:
        asc.data_copy(c, whole(T.VECIN, asc.float32), rows * 32)


def with_bias(c, a, columns):
    table = whole(T.C1)[TABLE:].reinterpret_cast(asc.float16)
    asc.data_copy(table, a, 16)
    drain_pipes()
    asc.data_copy(whole(T.C2, asc.float32), table, 32)
    to_l1(0, a, 32, 32, 32)
    to_l1(RIGHT, a, 32, 32, 32)
    result = multiply(asc.float16, 32, 32, 32, whole(T.C2, asc.float32), cmatrix_init_val=False)
    asc.fixpipe(c, result, asc.FixpipeParamsArch3510(columns, 32, 32, columns))


def with_words(c, a, columns):
    table = whole(T.C1)[TABLE:].reinterpret_cast(asc.uint32)
    asc.fill(table, asc.InitConstValueParams(1, 4, 0, word(1.0, is_signed=False)))
    result = half_defined(a, rows=32)
    params = asc.FixpipeParamsArch3510(columns, 32, 32, columns, Q.VQF322F32_PRE)
    asc.fixpipe(c, result, table.reinterpret_cast(asc.uint64), params)


def with_scales(c, a, rows):
    fp8 = asc.float8_e4m3fn
    scales = whole(T.C1)[TABLE:].reinterpret_cast(asc.float8_e8m0)
    asc.fill(scales.reinterpret_cast(asc.uint16), asc.InitConstValueParams(1, 1, 0, 0x7F7F))
    asc.fill(whole(T.A1, asc.uint16), asc.InitConstValueParams(1, 64, 0, 0x3838))
    drain_pipes()
    for position, fractals in ((T.A2, 2), (T.B2, 1)):
        window = asc.LoadData2DParamsV2(0, 0, fractals, 2, fractals, fractals)
        scale_window = asc.LoadData2DMxParams(0, 0, fractals, 1, 1, 1)
        asc.load_data(whole(position, fp8), whole(T.A1, fp8), scales, window, scale_window)
    drain_pipes()
    result = whole(T.CO1, asc.float32)
    asc.mmad_mx(result, whole(T.A2, fp8), whole(T.B2, fp8), asc.MmadParams(32, 16, 64))
    drain_pipes()
    asc.fixpipe(c, result, asc.FixpipeParamsArch3510(16, rows, 32, 16))


@pytest.mark.parametrize(
    "route", [through_ub, through_l1, from_ub, l1_to_ub, with_bias, with_words, with_scales]
)
def test_the_defined_half_may_be_stored_and_no_more(route):
    a = small(np.random.default_rng(0), (32, 32), np.float16)
    c = np.zeros(32 * 32, np.float32)
    with silence():
        on_cube(lambda c, a: route(c, a, 16), c, a, **MIXED)
    assert c.any()
    text = fault("undefined", on_cube, lambda c, a: route(c, a, 17), c, a, **MIXED)
    assert "in GM" in text and "test_cube_undefined.py:" in text


def test_a_workspace_that_nothing_has_written_is_undefined_in_l1_too():
    def body(c, a):
        asc.fixpipe(c, half_defined(a, rows=32), asc.FixpipeParamsArch3510(32, 32, 32, 32))

    a = ascendsim.empty((32, 32), np.float16)
    fault("undefined", on_cube, body, np.zeros(1024, np.float32), a, match="ascendsim.empty")


def test_a_tile_may_be_put_together_from_several_copies():
    """Neither a later, smaller copy from another array nor a fill makes the rest stale."""

    def body(c, a, patch):
        to_l1(0, a, 32, 32, 32)
        to_l1(RIGHT, a, 32, 32, 32)
        to_l1_again = asc.Nd2NzParams(1, 16, 32, 0, 32, 32, 1, 0)
        asc.data_copy(whole(T.A1, asc.float16), patch, to_l1_again)
        ones = whole(T.A1, asc.float16)[RIGHT + 32 * 16 :]
        asc.fill(ones, asc.InitConstValueParams(1, 32, 0, 1.0))
        to_l1(RIGHT, patch, 32, 16, 32)
        result = multiply(asc.float16, 32, 32, 32)
        asc.fixpipe(c, result, asc.FixpipeParamsArch3510(32, 32, 32, 32))

    rng = np.random.default_rng(0)
    a = small(rng, (32, 32), np.float16)
    patch = small(rng, (16, 32), np.float16)
    c = ascendsim.empty((32, 32), np.float32)
    with silence():
        on_cube(body, c, a, patch)
    left = np.vstack([patch, a[16:]])
    right = np.hstack([patch.reshape(32, 16), np.ones((32, 16))])
    assert_same(c, left @ right.T)


@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize(("rows", "strips"), [(1, 3), (3, 1), (2, 2), (2, 3), (4, 2), (4, 4)])
@pytest.mark.parametrize("order", ["Nz", "Zz"])
def test_the_old_layout_is_named_where_it_differs(order, rows, strips, transposes, recwarn):
    m, k = 16 * rows, 16 * strips

    def body(c, a, identity):
        stored_rows, stored_columns = (k, m) if transposes else (m, k)
        to_l1(0, a, stored_rows, stored_columns, stored_rows)
        to_l1(RIGHT, identity, k, k, k)
        for row, strip in np.ndindex(rows, strips):
            place = strip * rows + row if order == "Nz" else row * strips + strip
            corner = (strip, row) if transposes else (row, strip)
            params = asc.LoadData2DParamsV2(*corner, 1, 1, stored_rows // 16, 1, transposes)
            asc.load_data(whole(T.A2, a.dtype)[256 * place :], whole(T.A1, a.dtype), params)
        to_l0(T.B2, a.dtype, k, k)
        result = whole(T.CO1, asc.float32)
        asc.mmad(result, whole(T.A2, a.dtype), whole(T.B2, a.dtype), asc.MmadParams(m, k, k))
        drain_pipes()
        asc.fixpipe(c, result, asc.FixpipeParamsArch3510(k, m, m, k))

    a = small(np.random.default_rng(0), (m, k), np.float16)
    c = ascendsim.empty((m, k), np.float32)
    on_cube(body, c, a.T.copy() if transposes else a, np.eye(k, dtype=np.float16))
    is_wrong = order == "Zz" and rows > 1 and strips > 1
    assert np.array_equal(c, a) != is_wrong
    assert ["(Zz)" in str(warning.message) for warning in recwarn] == [True] * is_wrong


def test_a_load_from_inside_a_fractal_gets_the_devices_values_and_a_warning():
    def body(c, a):
        to_l1(0, a, 32, 32, 32)
        one_fractal = asc.LoadData2DParamsV2(0, 0, 1, 1, 1, 1)
        asc.load_data(whole(T.A2), whole(T.A1)[16 * 16 :], one_fractal)
        asc.load_data(whole(T.B2), whole(T.A1), one_fractal)
        drain_pipes()
        asc.mmad(whole(T.CO1, asc.int32), whole(T.A2), whole(T.B2), asc.MmadParams(16, 16, 32))
        drain_pipes()
        asc.fixpipe(c, whole(T.CO1, asc.int32), asc.FixpipeParamsArch3510(16, 16, 16, 16))

    a = small(np.random.default_rng(0), (32, 32), np.int8)
    c = ascendsim.empty((16, 16), np.int32)
    with pytest.warns(ascendsim.KernelWarning, match="256 bytes into a fractal.*16 rows of 32"):
        on_cube(body, c, a)
    assert_same(c, a[8:24].astype(int) @ a[:16].T)


@pytest.mark.parametrize("stored_as", ["row of fractals", "strips in a row", "rows of one strip"])
def test_one_row_is_read_as_a_plain_vector(stored_as):
    """In a general kernel, this catches a last tile that has one row."""

    def body(c, a, b):
        if stored_as == "rows of one strip":
            to_l1(0, a, 4, 16, 16)
        else:
            to_l1(0, a, 1, 64, 16 if stored_as == "row of fractals" else 1)
        to_l1(RIGHT, b, 16, 64, 16)
        to_l0(T.A2, a.dtype, 1, 64)
        to_l0(T.B2, a.dtype, 16, 64)
        result = whole(T.CO1, asc.float32)
        asc.mmad(result, whole(T.A2, a.dtype), whole(T.B2, a.dtype), asc.MmadParams(1, 16, 64))
        drain_pipes()
        asc.fixpipe(c, result, asc.FixpipeParamsArch3510(16, 1, 16, 16))

    rng = np.random.default_rng(0)
    a = small(rng, 64, np.float16)
    b = small(rng, (16, 64), np.float16)
    c = ascendsim.empty(16, np.float32)
    if stored_as == "row of fractals":
        with pytest.warns(ascendsim.KernelWarning, match="disable_gemv=True"):
            fault("undefined", on_cube, body, c, a, b, match="disable_gemv=True")
    else:
        with silence():
            on_cube(body, c, a, b)
        assert_same(c, b @ a)
