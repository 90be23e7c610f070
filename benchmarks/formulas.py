"""The plain whole-array NumPy formulas that the simulator's speed is measured against."""

import numpy as np


def rms_norm_quant(x, gamma, scales):
    """Widen, mean of squares, scale by rstd and gamma, divide, rint, clip, narrow."""
    wide = x.astype(np.float32)
    rstd = 1 / np.sqrt((wide * wide).mean(axis=-1, keepdims=True) + np.float32(1e-6))
    scaled = wide * rstd * gamma.astype(np.float32) / scales
    return np.clip(np.rint(scaled), -128, 127).astype(np.int8)


def pack(scale, offset):
    field = np.clip(np.rint(offset), -256, 255).astype(np.int64) & 0x1FF
    low = (scale.view(np.uint32) & 0xFFFFE000).astype(np.uint64)
    high = (field << 37 | 1 << 46).view(np.uint64)
    return low | high


def softmax(x):
    wide = x.astype(np.float32)
    exps = np.exp(wide - wide.max(axis=-1, keepdims=True))
    return (exps / exps.sum(axis=-1, keepdims=True)).astype(x.dtype)


def add_rms_norm(x1, x2, gamma):
    wide = (x1.astype(np.float32) + x2.astype(np.float32)).astype(x1.dtype).astype(np.float32)
    rstd = 1 / np.sqrt((wide * wide).mean(axis=-1, keepdims=True) + np.float32(1e-6))
    return (wide * rstd * gamma.astype(np.float32)).astype(x1.dtype)


def dynamic_quant(x):
    wide = x.astype(np.float32)
    return np.rint(wide / (abs(wide).max(axis=-1, keepdims=True) / 127)).astype(np.int8)


def attention(q, k, v, causal):
    keys = k.astype(np.float32).swapaxes(-1, -2)
    scores = q.astype(np.float32) @ keys / np.float32(np.sqrt(q.shape[-1]))
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (exps @ v.astype(np.float32) / exps.sum(axis=-1, keepdims=True)).astype(q.dtype)
