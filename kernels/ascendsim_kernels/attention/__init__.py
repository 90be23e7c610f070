"""Flash attention: y = softmax(scale * q @ k.T) @ v, without ever storing all the scores.

It is a mixed kernel: the cube core computes the two products, and its two vector cores the softmax
between them. A good order to read it in:

    online_softmax.py   the arithmetic, as vector functions
    schedule.py         tasks and steps, and how they are dealt to the AI Cores
    kernel.py           the pipeline in which the cube and vector cores overlap
    handover.py         the flags between them
    cube_side.py, vector_side.py   what each does in a step
    plan.py, problem.py, tiling.py   the buffers, and the host's checks and choices
"""

from dataclasses import dataclass

import ascendsim
from ascendsim_kernels.attention.kernel import attention_kernel
from ascendsim_kernels.attention.problem import read_problem
from ascendsim_kernels.attention.tiling import FlashAttentionTiling, grid, plan_for, tiling_of
from ascendsim_kernels.common import (
    HostArray,
    TensorLike,
    TilingFields,
    note_call,
    read_tiling,
    required_input,
)

__all__ = ["OPERATOR", "FlashAttentionResult", "FlashAttentionTiling", "flash_attention"]


@dataclass(frozen=True)
class FlashAttentionResult:
    y: HostArray
    tiling: FlashAttentionTiling
    profile: ascendsim.Profile


def flash_attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    scale: float | None = None,
    causal: bool = False,
    tiling: FlashAttentionTiling | TilingFields | None = None,
) -> FlashAttentionResult:
    """q, k and v are (..., length, head size), in float16 or bfloat16. The other axes broadcast.

    `scale` is 1 / sqrt(head size) by default. If `causal`, query i uses keys 0 to i, whatever the
    two lengths are.
    """
    q = required_input(q, "q")
    k = required_input(k, "k")
    v = required_input(v, "v")
    problem = read_problem(q, k, v, scale, causal)
    plan = plan_for(problem, read_tiling(FlashAttentionTiling, tiling))

    y = ascendsim.empty(problem.y_shape, q.dtype)
    profile = attention_kernel[len(plan.shares)](y, q, k, v, plan)

    chosen = tiling_of(plan)
    note_call(profile, q, chosen)
    profile.notes["call"] += f", {problem.key_length} keys"
    if problem.causal:
        profile.notes["call"] += ", causal"
    return FlashAttentionResult(y, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    return {name: ascendsim.Input(shape, dtype) for name in ("q", "k", "v")}


def _blocks(tiling: FlashAttentionTiling) -> tuple[int | None, int | None]:
    return tiling.query_block, tiling.key_block


OPERATOR = ascendsim.Operator(
    name="flash_attention",
    function=flash_attention,
    inputs=_inputs,
    outputs=("y",),
    grid=grid,
    bits=_blocks,
    default_shape=(8, 512, 128),
)
