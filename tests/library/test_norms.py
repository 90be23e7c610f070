"""Softmax, the norms, Welford's method and quantisation, against float64 NumPy.

A result in 16 bits is rounded once, from float32. So each tolerance is half a unit of the result's
type, and the float32 error: a unit for every two roundings on an element's way.
"""

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import adv
from harness import assert_same
from library_bench import BFLOAT16, assert_close, eps, exact, like, run, uniform

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")

F32 = np.float32
E32 = eps(F32)


def padded_rows(rows, length, dtype, low=-4.0, high=4.0):
    """The padding is NaN, so that it spoils whatever reads it."""
    pitch = asc.align_up(length, 32 // np.dtype(dtype).itemsize)
    x = np.full((rows, pitch), np.nan, dtype)
    x[:, :length] = uniform((rows, length), dtype, low, high)
    return x


@pytest.mark.parametrize("types", [(F32, F32), (np.float16, np.float16), (np.float16, F32)])
@pytest.mark.parametrize("length", [1, 8, 13, 21, 64, 65, 300])
def test_softmax(length, types):
    dtype, statistics_type = types
    x = padded_rows(11, length, dtype)
    x[1, :length] -= 1000
    x[2, 1:length:2] = -np.inf

    def body(y, sums, maxima, source):
        source.set_shape_info(asc.ShapeInfo(x.shape, (11, length)))
        adv.softmax(y, sums, maxima, source, adv.SoftmaxTiling())

    blocks = ((11, 32 // np.dtype(statistics_type).itemsize), statistics_type)
    y, sums, maxima = run(body, [like(x), blocks, blocks], x)
    real = exact(x[:, :length])
    largest = real.max(1, keepdims=True)
    total = np.exp(real - largest).sum(1, keepdims=True)
    assert_close(y[:, :length], np.exp(real - largest) / total, eps(dtype) / 2 + 12 * E32, 3e-8)
    assert_close(sums, np.broadcast_to(total, sums.shape), eps(statistics_type) / 2 + 12 * E32)
    assert_same(maxima, np.broadcast_to(largest, maxima.shape))


@pytest.mark.parametrize("shape", [(5, 128), (1, 192), (3, 72), (9, 8), (2, 64)])
def test_softmax_in_place_without_statistics(shape):
    x = uniform(shape, F32)

    def body(y, source):
        asc.adds(y, source, 0.0, x.size)
        adv.softmax(y, None, None, y, adv.SoftmaxTiling(src_m=shape[0], src_k=shape[1]))

    (y,) = run(body, [like(x)], x)
    assert_close(y, np.exp(exact(x)) / np.exp(exact(x)).sum(1, keepdims=True), 10 * E32)


@pytest.mark.parametrize("dtype", [F32, np.float16])
@pytest.mark.parametrize("length", [1, 64, 203])
def test_rmsnorm(length, dtype):
    x = padded_rows(6, length, dtype)
    x[1, :length] = 0
    gamma = uniform(length, dtype, seed=1)
    tiling = adv.RmsNormTiling(b_length=2, s_length=3, h_length=x.shape[1])
    tiling.original_h_length = length
    tiling.reciprocal_of_h_length = 1 / length

    def body(y, *inputs):
        asc.duplicate(y, 0.0, x.size)
        adv.rmsnorm(y, *inputs, 2**-10, tiling)

    (y,) = run(body, [like(x)], x, gamma)
    real = exact(x[:, :length])
    expected = real / np.sqrt((real**2).mean(1, keepdims=True) + 2**-10) * exact(gamma)
    assert_close(y[:, :length], expected, eps(dtype) / 2 + 8 * E32, 3e-8)


@pytest.mark.parametrize(
    ("rows", "length", "dtype", "weight_type"),
    [
        (70, 5, F32, F32),
        (3, 64, np.float16, np.float16),
        (3, 100, BFLOAT16, F32),
        (2, 128, F32, F32),
        (3, 129, np.float16, F32),
        (3, 256, F32, F32),
        (3, 333, BFLOAT16, BFLOAT16),
        (2, 1000, F32, F32),
        (1, 16500, np.float16, np.float16),
    ],
)
def test_layer_norm(rows, length, dtype, weight_type):
    x = padded_rows(rows, length, dtype, -2, 6)
    gamma = uniform(length, weight_type, seed=1)
    beta = uniform(length, weight_type, seed=2)
    para = adv.LayerNormPara(rows, length, x.shape[1])

    def body(y, means, rstds, variances, *inputs):
        asc.duplicate(y, 0.0, x.size)
        adv.layer_norm(y, means, variances, *inputs, 1e-5, para, is_output_rstd=False)
        adv.layer_norm(y, means, rstds, *inputs, 1e-5, para)

    y, means, rstds, variances = run(body, [like(x), *[(rows, F32)] * 3], x, gamma, beta)
    real = exact(x[:, :length])
    rstd = 1 / np.sqrt(real.var(1) + 1e-5)
    assert_close(means, real.mean(1), atol=8 * E32 * np.abs(real).mean(1))
    assert_close(variances, real.var(1), 10 * E32)
    assert_close(rstds, rstd, 6 * E32)
    expected = (real - real.mean(1, keepdims=True)) * rstd[:, None] * exact(gamma) + exact(beta)
    assert_close(y[:, :length], expected, eps(dtype) / 2, 40 * E32)


@pytest.mark.parametrize("has_gamma", [False, True])
@pytest.mark.parametrize("has_beta", [False, True])
def test_normalize_without_weights_and_at_the_ends_of_the_range(has_gamma, has_beta):
    x = uniform((3, 72), F32)
    gamma = uniform(72, F32, seed=1)
    beta = uniform(72, F32, seed=2)
    means = np.array([0.5, 3, 1], F32)
    variances = np.array([4, 0, np.inf], F32)

    def body(y, rstds, *inputs):
        weights = inputs[3] if has_gamma else None, inputs[4] if has_beta else None
        adv.normalize(y, rstds, *inputs[:3], *weights, 0, adv.NormalizePara(3, 72, 72))

    y, rstds = run(body, [like(x), (3, F32)], means, variances, x, gamma, beta)
    assert rstds.tolist() == [0.5, np.inf, 0]
    expected = (exact(x) - means[:, None]) * rstds[:, None]
    expected = expected * (gamma if has_gamma else 1) + (beta if has_beta else 0)
    assert_close(y, expected, atol=4 * E32)


@pytest.mark.parametrize("uses_counts", [False, True])
@pytest.mark.parametrize(
    ("length", "columns", "dtype"),
    [(40, 8, F32), (250, 64, np.float16), (1001, 208, BFLOAT16), (8400, 8200, F32)],
)
def test_welford(length, columns, dtype, uses_counts):
    x = uniform(length, dtype, 3, 5)
    pieces, head = divmod(length, columns)
    counts = np.bincount(np.arange(length) % columns).astype(np.int32)
    para = adv.WelfordFinalizePara(
        pieces, columns, pieces + 1, head, pieces, columns - head, 1 / columns, 1 / length,
        1 / (length - 1),
    )  # fmt: skip
    if head == 0:
        para = para._replace(head_count_length=columns, tail_count_length=0)

    def body(mean, variance, corrected, source, means, m2s, seen):
        for number, start in enumerate(range(0, length, columns), 1):
            step = adv.WelfordUpdateParam(1, columns, min(columns, length - start), 1 / number)
            adv.welford_update(means, m2s, means, m2s, source[start:], step)
        seen = seen if uses_counts else None
        adv.welford_finalize(mean, variance, means, m2s, para, seen)
        adv.welford_finalize(mean, corrected, means, m2s, para, seen, is_correction=True)

    zeros = np.zeros(columns, F32)
    mean, variance, corrected = run(body, [(1, F32)] * 3, x, zeros, zeros, counts)
    assert_close(mean, exact(x).mean(keepdims=True), 12 * E32)
    # The distances are a quarter of the values, whose errors they inherit.
    assert_close(variance, exact(x).var(keepdims=True), 48 * E32)
    assert_close(corrected, exact(x).var(keepdims=True, ddof=1), 48 * E32)


def test_welford_update_copies_the_other_columns_if_asked():
    means, m2s, x = (uniform(200, F32, seed=seed) for seed in range(3))
    para = adv.WelfordUpdateParam(1, 200, 35, 0.5)
    outputs = [like(means)] * 2
    new_means, new_m2s = run(lambda *t: adv.welford_update(*t, para, True), outputs, means, m2s, x)
    assert_close(new_means[:35], (exact(means) + x)[:35] / 2, atol=2 * E32)
    assert_same(new_means[35:], means[35:])
    assert_same(new_m2s[35:], m2s[35:])


@pytest.mark.parametrize("dtype", [F32, np.float16, BFLOAT16])
@pytest.mark.parametrize("tensors", [0, 1, 2])
def test_quant(dtype, tensors):
    x = uniform((3, 160), dtype, -90, 90)
    scale = uniform(160, dtype, seed=1) if tensors > 0 else np.full(160, 1.7, F32)
    offset = uniform(160, dtype, seed=2) if tensors > 1 else np.full(160, 0.3, F32)

    def body(as_int8, as_hifloat8, as_e4m3, as_e5m2, source, *given):
        factors = [*given[:tensors], *(1.7, 0.3)[tensors:]]
        for y in (as_int8, as_hifloat8.reinterpret_cast(asc.hifloat8), as_e4m3, as_e5m2):
            adv.quant(y, source, *factors)

    types = [np.int8, np.uint8, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    as_int8, codes, *as_fp8 = run(body, [(x.shape, kind) for kind in types], x, scale, offset)
    in_half = x.astype(np.float16) * scale.astype(np.float16) + offset.astype(np.float16)
    assert_same(as_int8, np.clip(np.rint(in_half), -128, 127))
    # hifloat8 has one bit of mantissa or more down to 2**-15, and two from 2**-7 to 2**8.
    assert_close(ascendsim.decode_hifloat8(codes), exact(in_half), 1 / 8, 2**-9)
    for y in as_fp8:
        assert_same(y, x.astype(F32) * scale.astype(F32) + offset.astype(F32))


def test_quant_saturates_and_takes_its_count_from_the_config():
    x = np.array([np.inf, -np.inf, np.nan, 1e9, 2.5, 3.5, 9, 9], F32)
    config = adv.QuantConfig(calc_count=6)
    (y,) = run(lambda *t: adv.quant(*t, 1, 0, count=2, config=config), [(6, np.int8)], x)
    assert y.tolist() == [127, -128, 0, 127, 2, 4]


@pytest.mark.parametrize("dtype", [F32, np.float16, BFLOAT16])
@pytest.mark.parametrize("scale_type", [None, F32, BFLOAT16, np.uint64])
def test_dequant(scale_type, dtype):
    x = uniform((3, 136), np.int32, -20000, 20000)
    x[0, 0] = 2**24 + 1  # A tie, which goes away from zero.
    scale = uniform(131, BFLOAT16, 2**-11, 2**-10).astype(F32)
    if scale_type is None:
        scale[:] = scale[0]
    given = scale.astype(scale_type)
    if scale_type is np.uint64:
        given = scale.view(np.uint32).astype(np.uint64) | np.uint64(1 << 46)
    pitch = 136 if dtype is F32 else 144

    def body(y, source, scales):
        asc.duplicate(y, 0.0, 3 * pitch)
        adv.dequant(y, source, scales if scale_type else scale[0], adv.DequantParams(3, 136, 131))

    (y,) = run(body, [((3, pitch), dtype)], x, given)
    x[0, 0] += 1
    assert_same(y[:, :131], x[:, :131].astype(F32) * scale)
    assert not y[:, 131:].any()
