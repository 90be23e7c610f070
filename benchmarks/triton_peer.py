"""The same formula on Triton's interpreter, which gives values only. Needs triton and torch."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl


@triton.jit
def _one_row(y, x, gamma, scales, length: tl.constexpr):
    columns = tl.arange(0, length)
    at = tl.program_id(0) * length + columns
    wide = tl.load(x + at).to(tl.float32)
    rstd = 1 / tl.sqrt(tl.sum(wide * wide, axis=0) / length + 1e-6)
    scaled = wide * rstd * tl.load(gamma + columns).to(tl.float32) / tl.load(scales + columns)
    rounded = tl.floor(scaled + 0.5)
    clipped = tl.minimum(tl.maximum(rounded, -128), 127)
    tl.store(y + at, clipped.to(tl.int8))


def rms_norm_quant(x, gamma, scales):
    y = torch.empty(x.shape, dtype=torch.int8)
    _one_row[(len(x),)](y, *map(torch.from_numpy, (x, gamma, scales)), x.shape[1])
    return y.numpy()
