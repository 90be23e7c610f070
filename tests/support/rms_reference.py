"""RmsNormQuantV3 and pack in whole-array NumPy, written from the rules in docs/operators.md."""

from fractions import Fraction

import ml_dtypes
import numpy as np

import ascendsim
import exact

f32 = np.float32


def tree(v):
    while v.shape[-1] > 1:
        v = v[..., 0::2] + v[..., 1::2]
    return v[..., 0]


def padded(v, n):
    return np.concatenate([v, np.zeros((*v.shape[:-1], n - v.shape[-1]), f32)], axis=-1)


def fold(v, h):
    v = padded(v, 2 * h)
    return v[..., :h] + v[..., h:]


def below(n):
    return 2 ** int(np.ceil(np.log2(n)) - 1) if n > 1 else 1


def total(v):
    n = v.shape[-1]
    if n <= 64:
        return tree(padded(v, 64))
    if n <= 8192:
        return tree(fold(v, below(n)))
    return tree(fold(tree(fold(v, 8192).reshape(*v.shape[:-1], 128, 64)), 64))


def fma(a, b, c):
    def one(x, y, z):
        if not np.isfinite([x, y, z]).all():
            return x * y + z
        result = Fraction(x) * Fraction(y) + Fraction(z)
        return exact.to_float(result, "float32") if result else x * y + z

    return np.array([one(*map(float, row)) for row in np.broadcast(a, b, c)], f32)


def flushed(x):
    return np.where(abs(x) < np.finfo(f32).tiny, np.copysign(f32(0), x), x)


def rstd_of(x, epsilon, tile_length):
    squares = x * x
    n = x.shape[-1]
    if tile_length:
        tiles = below(-(-n // tile_length))
        s = tree(total(fold(squares, tiles * tile_length).reshape(len(x), tiles, tile_length)))
    else:
        s = total(squares)
    v = s * (f32(1) / f32(n)) + f32(epsilon)
    r = flushed(f32(1) / flushed(v))
    y = np.sqrt(r)
    w = y * fma(f32(-0.5) * v * y, y, 1.5)
    g = fma(v, fma(-w, w, r), fma(-v, r, 1))
    return np.where(v == np.inf, f32(0), np.where(v == 0, f32(np.inf), fma(g * w, 0.5, w)))


def narrowed(u, name):
    u = np.where(np.isnan(u), f32(0), u)
    if name in ("int8", "int4"):
        limits = ml_dtypes.iinfo(name)
        return np.clip(np.rint(u), limits.min, limits.max).astype(np.int8).astype(name)
    if name != "hifloat8":
        largest = f32(ml_dtypes.finfo(name).max)
        return np.clip(u, -largest, largest).astype(name)
    values = ascendsim.decode_hifloat8(np.arange(128, dtype=np.uint8)).astype(float)
    order = np.argsort(values)[:-1]
    midpoints = (values[order][1:] + values[order][:-1]) / 2
    code = order[np.searchsorted(midpoints, abs(u), side="right")]
    return np.where((u < 0) & (code > 0), code + 128, code).astype(np.uint8)


def rms_norm_quant(tensors, epsilon, div_mode, dst_type, tile_length):
    wide = {name: np.asarray(t).astype(f32).reshape(-1) for name, t in tensors.items()}
    x = wide["x"].reshape(-1, wide["gamma"].size)
    shape = tensors["x"].shape
    with np.errstate(all="ignore"):
        outputs = {"rstd": rstd_of(x, epsilon, tile_length)}
        normal = x * outputs["rstd"][:, None] * wide["gamma"]
        if "beta" in wide:
            normal = normal + wide["beta"]
        for k in "12":
            if f"scales{k}" not in wide:
                continue
            scales = wide[f"scales{k}"]
            u = flushed(flushed(normal) / flushed(scales)) if div_mode else normal * scales
            if f"zero_points{k}" in wide:
                u = u + wide[f"zero_points{k}"]
            outputs[f"y{k}"] = narrowed(u, dst_type).reshape(shape)
    return outputs


def pack(scale, offset, round_mode):
    words = []
    offsets = 0 if offset is None else offset.reshape(-1)
    for bits, zero in np.broadcast(scale.reshape(-1).view(np.uint32), offsets):
        low = int(bits)
        exponent = int(bits) >> 23 & 0xFF
        if round_mode and exponent < 255:
            low = round(Fraction(low, 1 << 13)) << 13 if exponent else low & 1 << 31
        field = 0 if np.isnan(zero) else round(min(max(float(zero), -256), 255)) % 512
        words.append(1 << 46 | field << 37 | low >> 13 << 13)
    return np.array(words, np.uint64)
