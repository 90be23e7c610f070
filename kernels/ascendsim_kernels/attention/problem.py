"""Checks a call of flash_attention, and says what is to be computed."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ascendsim_kernels.attention.online_softmax import LARGEST_FLOAT32
from ascendsim_kernels.attention.schedule import Head
from ascendsim_kernels.attributes import as_switch
from ascendsim_kernels.common import HostArray, Refusal, require

OPERAND_TYPES = ("float16", "bfloat16")
HEAD_SIZES = (64, 128)


class Problem(NamedTuple):
    q: HostArray
    k: HostArray
    v: HostArray
    batch_shape: tuple[int, ...]  # The axes before the last two, broadcast.
    scale: float
    causal: bool

    @property
    def query_length(self) -> int:
        return self.q.shape[-2]

    @property
    def key_length(self) -> int:
        return self.k.shape[-2]

    @property
    def head_size(self) -> int:
        return self.q.shape[-1]

    @property
    def head_count(self) -> int:
        return math.prod(self.batch_shape)

    @property
    def y_shape(self) -> tuple[int, ...]:
        return (*self.batch_shape, self.query_length, self.head_size)

    def heads(self) -> Iterator[Head]:
        q_starts = self._starts(self.q.shape)
        k_starts = self._starts(self.k.shape)
        v_starts = self._starts(self.v.shape)
        y_starts = self._starts(self.y_shape)
        return map(Head, q_starts, k_starts, v_starts, y_starts)

    def _starts(self, shape: tuple[int, ...]) -> list[int]:
        """Where each head's matrix starts. Heads along a broadcast axis share one."""
        *own_batch, length, head_size = shape
        matrices = np.arange(math.prod(own_batch)).reshape(own_batch)
        for_each_head = np.broadcast_to(matrices, self.batch_shape).ravel()
        return [int(matrix) * length * head_size for matrix in for_each_head]


def _read_scale(scale: object, head_size: int) -> float:
    if scale is None:
        return 1 / math.sqrt(head_size)
    if isinstance(scale, np.generic | np.ndarray) and scale.size == 1:
        scale = scale.item()
    # A bool is most likely `causal` in the wrong place.
    if not isinstance(scale, int | float) or isinstance(scale, bool):
        raise Refusal("attribute", f"scale is {scale!r}; it must be a number or None")
    is_finite = abs(scale) <= LARGEST_FLOAT32
    require(is_finite, "attribute", f"scale is {scale!r}; it must be finite in float32")
    return float(scale)


def _broadcast(q: HostArray, k: HostArray, v: HostArray) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    except ValueError:
        raise Refusal(
            "batch_mismatch",
            f"the axes before the last two do not broadcast: q is {q.shape}, k is {k.shape} and "
            f"v is {v.shape}",
        ) from None


def read_problem(
    q: HostArray, k: HostArray, v: HostArray, scale: object, causal: object
) -> Problem:
    for name, x in {"q": q, "k": k, "v": v}.items():
        allowed = ", ".join(OPERAND_TYPES)
        require(x.dtype.name in OPERAND_TYPES, "dtype", f"{name} is {x.dtype}; allowed: {allowed}")
        require(x.dtype == q.dtype, "dtype", f"{name} is {x.dtype}, but q is {q.dtype}")
        require(
            x.ndim >= 2,
            "rank",
            f"{name} has the shape {x.shape}; it must be (..., length, head size)",
        )
        require(x.size > 0, "empty", f"{name} has the shape {x.shape}, and so no elements")
        require(
            x.shape[-1] in HEAD_SIZES,
            "head_size",
            f"the last axis of {name} is its head size, and is {x.shape[-1]}; allowed: 64, 128",
        )
        require(
            x.shape[-1] == q.shape[-1],
            "head_size",
            f"{name} has the head size {x.shape[-1]}, but q has {q.shape[-1]}",
        )
    require(
        k.shape[-2] == v.shape[-2],
        "length_mismatch",
        f"there must be a value for each key, but k has {k.shape[-2]} rows and v {v.shape[-2]}",
    )
    batch_shape = _broadcast(q, k, v)
    scale = _read_scale(scale, q.shape[-1])
    causal = as_switch(causal, "causal")
    return Problem(q, k, v, batch_shape, scale, causal)
