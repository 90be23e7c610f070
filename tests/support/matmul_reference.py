"""matmul and quant_matmul in NumPy, with no tiles and no layouts."""

import ml_dtypes
import numpy as np

import ascendsim


def packed_words(scales, offsets=0):
    bits = np.float32(scales).view(np.uint32).astype(np.uint64) >> 13 << 13
    field = (np.int64(offsets) % 512).astype(np.uint64)
    return bits + field * 2**37 + 2**46


def _as_numbers(x, transposed):
    numbers = ascendsim.decode_hifloat8(x) if x.dtype == np.uint8 else x
    numbers = numbers.astype(np.float64)
    return numbers.swapaxes(-1, -2) if transposed else numbers


def matmul_reference(a, b, bias=None, transpose_a=False, transpose_b=False):
    """In float64, which holds every sum of these tests exactly, or to far more bits than y."""
    sums = _as_numbers(a, transpose_a) @ _as_numbers(b, transpose_b)
    return sums if bias is None else sums + bias.astype(np.float64)


def _through_fixpipe(sums, words, out_dtype):
    words = words.view(np.uint64)
    scales = (words % 2**32 >> 13 << 13).astype(np.uint32).view(np.float32)
    products = sums.astype(np.float32) * scales
    if out_dtype != "int8":
        return products.astype(out_dtype)
    offsets = (words >> 37).astype(np.int64) % 512
    offsets = np.where(offsets > 255, offsets - 512, offsets)
    return np.clip(np.clip(np.rint(products), -256, 255) + offsets, -128, 127).astype(np.int8)


def _mx_scaled(x, scales, k_is_last):
    """The operand with k last, and each element multiplied by its scale."""
    numbers = _as_numbers(x, not k_is_last)
    factors = 2.0 ** (scales.view(np.uint8).astype(int) - 127)
    if not k_is_last:
        factors = factors.swapaxes(-2, -3)
    places = np.arange(numbers.shape[-1])
    return numbers * factors[..., places // 64, places // 32 % 2]


def quant_matmul_reference(
    path,
    x1,
    x2,
    scale,
    bias=None,
    pertoken_scale=None,
    transpose_x1=False,
    transpose_x2=False,
    out_dtype="float16",
):
    if path == "mx":
        assert scale.dtype == ml_dtypes.float8_e8m0fnu
        a = _mx_scaled(x1, pertoken_scale, not transpose_x1)
        b = _mx_scaled(x2, scale, transpose_x2)
        return matmul_reference(a, b, bias, transpose_b=True).astype(np.float32).astype(out_dtype)

    is_late_bias = path == "mix" and bias is not None and bias.dtype != np.int32
    sums = matmul_reference(x1, x2, None if is_late_bias else bias, transpose_x1, transpose_x2)
    if path == "raw":
        return sums.astype(np.int32)
    if path == "fixpipe":
        return _through_fixpipe(sums, scale, out_dtype)
    scale = scale.astype(np.float32)
    if path == "fixpipe_cut":
        product = scale if pertoken_scale is None else scale * pertoken_scale
        return _through_fixpipe(sums, packed_words(product), out_dtype)

    y = sums.astype(np.float32) * scale
    if pertoken_scale is not None:
        y = y * pertoken_scale[:, None]
    if is_late_bias:
        y = y + bias.astype(np.float32)
    return y.astype(out_dtype)
