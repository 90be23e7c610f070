"""Flash attention: y = softmax(scale * q @ k.T) @ v, without ever storing all the scores.

It is a mixed kernel: the cube core computes the two products, and its two vector cores the softmax
between them. A good order to read it in:

    online_softmax.py   the arithmetic, as vector functions
    schedule.py         tasks and steps, and how they are dealt to the AI Cores
    kernel.py           the pipeline in which the cube and vector cores overlap
    handover.py         the flags between them
    cube_side.py        what the cube core does in a step
    vector_side.py      what a vector core does in a step
    plan.py             the buffers
    problem.py          the host's checks
    tiling.py           the host's choices
"""

from dataclasses import dataclass

import ascendsim
from ascendsim_kernels.attention.commands import blocks_of, derive, grid
from ascendsim_kernels.attention.kernel import attention_kernel
from ascendsim_kernels.attention.problem import read_problem
from ascendsim_kernels.attention.tiling import FlashAttentionTiling, plan_for, tiling_of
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


OPERATOR = ascendsim.Operator(
    name="flash_attention",
    function=flash_attention,
    inputs=ascendsim.FromRequest(derive),
    outputs=("y",),
    grid=grid,
    bits=blocks_of,
)
