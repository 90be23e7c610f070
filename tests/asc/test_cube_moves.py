"""Random copies and loads between the cube's memories, against a model of each element."""

import random
import warnings

import numpy as np
import pytest

import ascendsim
import cube_model as model
from ascendsim import asc
from cube_bench import after, elements_of, far, random_bytes, silence, whole
from cube_model import up

T = asc.TPosition
WIDTHS = {4: asc.float4_e2m1, 8: asc.int8, 16: asc.bfloat16, 32: asc.float32}


def c0_of(dtype):
    return 256 // dtype.bits


def check(places, call, dtype, origin, target, seed, shown=0):
    """Both tensors start some fractals into their memories, and nothing else may be written."""
    rng = np.random.default_rng(seed)
    src_start, dst_start = (16 * c0_of(dtype) * int(x) for x in rng.integers(0, 3, 2))
    places = {
        dst_start + to: of if of == model.ZERO else src_start + of for to, of in places.items()
    }
    source = random_bytes(rng, max(places.values(), default=0) + 1024, dtype)
    before = random_bytes(rng, max(places, default=0) + 1024, dtype)

    def body(gm):
        src = far(gm, dtype) if origin is T.GM else whole(origin, dtype)
        call(whole(target, dtype)[dst_start:], src[src_start:])

    found = after(body, {origin: source, target: before}, target)
    if target is T.VECIN:
        np.testing.assert_array_equal(found[1 - shown], before)
        found = found[shown]
    expected = model.moved(places, elements_of(before, dtype), elements_of(source, dtype))
    np.testing.assert_array_equal(elements_of(found, dtype), expected)


def random_matrices(r, c0, is_column_major, count):
    rows, columns = r.randint(1, 24), r.randint(1, 3 * c0)
    lines, length = (columns, rows) if is_column_major else (rows, columns)
    pitch = length + r.randrange(5)
    row_step = r.randint(1, 2)
    strips = up(columns, c0) // c0
    strip_stride = rows * row_step + r.randrange(20)
    matrix_stride = (strips * strip_stride + r.randrange(3)) * c0
    if r.random() < 0.3:  # The matrices lie one below another, in the same strips.
        matrix_stride = strip_stride * c0
        strip_stride *= count
    elif r.random() < 0.3:  # The strips of a row lie side by side.
        strip_stride, row_step = 1, strips
        matrix_stride = rows * strips * c0
    source_stride = r.choice([0, lines * pitch + r.randrange(9)])
    record = asc.Dn2NzParams if is_column_major else asc.Nd2NzParams
    return record(count, rows, columns, source_stride, pitch, strip_stride, row_step, matrix_stride)


@pytest.mark.parametrize("is_column_major", [False, True], ids=["ND", "DN"])
@pytest.mark.parametrize("seed", range(24))
def test_matrices_become_fractals(seed, is_column_major):
    r = random.Random(seed)
    dtype = WIDTHS[(8, 16, 32)[seed % 3]]
    params = random_matrices(r, c0_of(dtype), is_column_major, r.choice([0, 1, 1, 2, 2, 3]))
    places = model.to_nz(params, c0_of(dtype), is_column_major)
    with silence():
        check(places, lambda dst, src: asc.data_copy(dst, src, params), dtype, T.GM, T.A1, seed)


def random_bursts(r):
    return asc.DataCopyParams(r.randint(1, 4), r.randint(1, 5), r.randrange(3), r.randrange(3))


@pytest.mark.parametrize("route", ["GM to L1", "UB to L1", "UB to fractals", "L1 to UB"])
@pytest.mark.parametrize("seed", range(6))
def test_copies_into_and_out_of_l1(seed, route):
    r = random.Random(seed)
    dtype = WIDTHS[(8, 16, 32)[seed % 3]]
    c0 = c0_of(dtype)
    params = random_bursts(r)
    places = model.bursts(params, c0)
    if route == "UB to fractals":
        params = random_matrices(r, c0, False, 1)
        places = model.to_nz(params, c0)
    elif seed < 2:
        params = c0 * r.randint(1, 9)
        places = {k: k for k in range(params)}
    vector_core = seed % 2

    def call(dst, src):
        if route == "L1 to UB":
            asc.data_copy_l1_to_ub(dst, src, params, vector_core)
        elif route == "GM to L1" or asc.get_sub_block_idx() == vector_core:
            asc.data_copy(dst, src, params)

    origin = {"GM": T.GM, "UB": T.VECIN, "L1": T.A1}[route[:2]]
    with silence():
        check(places, call, dtype, origin, T.VECIN if origin is T.A1 else T.A1, seed, vector_core)


def test_rows_of_any_length_reach_l1_with_their_padding():
    def call(dst, src):
        padding = asc.DataCopyPadExtParams(asc.float16, True, 0, 7, 0)
        asc.data_copy_pad(dst, src, asc.DataCopyExtParams(3, 18, 4, 1), padding)

    places = {32 * r + c: 11 * r + c if c < 9 else model.ZERO for r, c in model.grid(3, 16)}
    check(places, call, asc.float16, T.GM, T.A1, 0)


@pytest.mark.parametrize("dtype", [asc.float16, asc.bfloat16, asc.int16, asc.float32, asc.uint32])
@pytest.mark.parametrize("seed", range(3))
def test_fill(seed, dtype):
    r = random.Random(seed)
    params = asc.InitConstValueParams(r.randrange(5), r.randint(1, 5), r.randrange(4), 3 * seed)
    before = random_bytes(np.random.default_rng(seed), 2048, dtype)
    found = after(lambda _: asc.fill(whole(T.A1, dtype), params), {T.A1: before}, T.A1)
    expected = before.view(dtype.storage).copy()
    expected[model.filled(params, c0_of(dtype))] = params.init_value
    np.testing.assert_array_equal(found, expected.view(np.uint8))


def random_window(r, c0, transposes):
    m_step = r.randint(1, 2) * (max(1, c0 // 16) if transposes else 1)
    k_step = r.randint(1, 2) * (max(1, 16 // c0) if transposes else 1)
    first_row, first_strip = r.randrange(3), r.randrange(2)
    src_stride = first_row + m_step + r.randrange(2)
    dst_stride = (k_step * c0 // 16 if transposes else m_step) + r.randrange(2)
    fields = (first_row, first_strip, m_step, k_step, src_stride, dst_stride)
    return asc.LoadData2DParamsV2(*fields, transposes)


@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize("bits", WIDTHS)
@pytest.mark.parametrize("seed", range(6))
def test_load(seed, bits, transposes):
    dtype = WIDTHS[bits]
    params = random_window(random.Random(seed), c0_of(dtype), transposes)
    places = model.load_v2(params, c0_of(dtype))
    target = (T.A2, T.B2)[seed % 2]
    with silence():
        check(places, lambda dst, src: asc.load_data(dst, src, params), dtype, T.A1, target, seed)


@pytest.mark.parametrize("target", [T.A2, T.B2])
@pytest.mark.parametrize("seed", range(16))
def test_the_load_of_earlier_chips_warns_where_its_page_and_source_differ(seed, target):
    r = random.Random(seed)
    transposes = seed % 2 == 1
    dtype = asc.float16 if transposes else WIDTHS[r.choice([8, 16, 32])]
    start, repeats, stride, gap = r.randrange(3), r.randint(1, 4), r.randint(1, 3), r.randrange(2)
    params = asc.LoadData2DParams(start, repeats, stride, 0, gap, transposes)
    fractal = 16 * c0_of(dtype)
    places = model.load_old(params, c0_of(dtype), target is T.A2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ascendsim.KernelWarning)
        check(places, lambda dst, src: asc.load_data(dst, src, params), dtype, T.A1, target, seed)
    fractals = {(to // fractal, of // fractal) for to, of in places.items()}
    as_the_page_says = {(i, start + i * stride) for i in range(repeats)}
    if fractals != as_the_page_says:
        assert len(caught) == 1
    elif gap == 0:
        assert not caught


@pytest.mark.parametrize("is_v2", [False, True])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("seed", range(5))
def test_load_with_transpose(seed, bits, is_v2):
    r = random.Random(seed)
    dtype = WIDTHS[bits]
    repeats = r.randint(1, 4)
    gaps = r.choice([(r.randint(1, 2), 0), (0, repeats - 1 + r.randrange(2))])
    fields = (r.randrange(3), repeats, r.randint(1, 3), *gaps)
    params = asc.LoadData2dTransposeParams(*fields)
    if is_v2:
        params = asc.LoadData2dTransposeParamsV2(*fields, src_frac_gap=r.randrange(3))

    def call(dst, src):
        asc.load_data_with_transpose(dst, src, params)

    with silence():
        check(model.load_squares(params, c0_of(dtype)), call, dtype, T.A1, T.B2, seed)


def test_load_with_transpose_says_what_it_assumes_of_32_bit_data():
    def call(dst, src):
        asc.load_data_with_transpose(dst, src, asc.LoadData2dTransposeParamsV2(0, 1, 2))

    one_square = model.load_v2(asc.LoadData2DParamsV2(0, 0, 1, 2, 1, 1, True), 8)
    with pytest.warns(ascendsim.KernelWarning, match="two fractals side by side"):
        check(one_square, call, asc.float32, T.A1, T.B2, 0)
