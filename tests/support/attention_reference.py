"""Attention in float64, on whole arrays, with a bound on the error of the operator's formats."""

import ml_dtypes
import numpy as np

FLOAT32_ROUNDING = 2.0**-24


def attention(q, k, v, scale=None, causal=False):
    """The exact result, and for each element how far a right kernel may lie from it.

    With p as a row's exact softmax and u as the largest relative rounding error of the operands'
    type, the bound is the sum of:

    - u * (p @ |v|), since each weight is rounded to that type for the second product. A weight
      too small to be normal is off by up to half the least subnormal instead, of a total that is
      at least 1.
    - u * |y|, or half the least subnormal, since y is rounded once.
    - e * (p @ |v| + |y|), where e is the relative error of a weight in float32. It acts on the sums
      and on their total. A logit is rounded as a score, as a difference from the top, and on being
      scaled; and the scale is rounded. Each exp and each running sum adds a rounding of its own,
      and there is a step for at most every 16 keys.
    """
    limits = ml_dtypes.finfo(q.dtype)
    rounding = float(limits.eps) / 2
    underflow = max(float(limits.smallest_subnormal) / 2, 2.0**-126)
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    if scale is None:
        scale = q.shape[-1] ** -0.5

    logits = scale * (q @ k.mT)
    used = np.ones(logits.shape[-2:], bool)
    if causal:
        used = np.tril(used)
    logits = np.where(used, logits, -np.inf)
    top = logits.max(-1, keepdims=True)
    p = np.exp(logits - top)
    total = p.sum(-1, keepdims=True)
    p /= total
    y = p @ v

    # Keys more than 100 below the top have no weight to speak of.
    logit_roundings = 2 * np.abs(top) + 4 * np.minimum(top - logits, 100)
    other_roundings = 16 + 4 * np.ceil(k.shape[-2] / 16)
    weight_error = p * FLOAT32_ROUNDING * (logit_roundings + other_roundings)
    bound = (rounding * p + weight_error) @ np.abs(v)
    bound += weight_error.sum(-1, keepdims=True) * np.abs(y)
    bound += underflow * (used @ np.abs(v)) / total
    return y, bound + rounding * (np.abs(y) + bound) + underflow
