"""The kernel of attention. The cube core and both vector cores of an AI Core all run it.

A step has four stages, each of which needs the one before it:

    cube start      scores = q @ k.T             L0C to UB
    vector start    weights from the scores      UB to L1
    cube finish     block sums = weights @ v     L0C to UB
    vector finish   add them to the running sums

Done in that order, the cube would rest while the vector cores work, and they while it does. So
each side starts `lookahead` more steps before it finishes one. With a lookahead of 2, where S is a
start and F a finish, and time runs to the right:

    cube      S0  S1  S2  F0  S3  F1  S4  F2 ...
    vector        S0  S1  S2  F0  S3  F1  S4 ...

The steps of one task follow those of the last without a pause.
"""

from ascendsim import asc
from ascendsim_kernels.attention.cube_side import CubeSide
from ascendsim_kernels.attention.plan import Plan, buffers_of
from ascendsim_kernels.attention.schedule import pipelined, steps_of
from ascendsim_kernels.attention.vector_side import VectorSide


def run_my_steps(side: CubeSide | VectorSide, plan: Plan) -> None:
    # Vector cores are numbered through the whole launch, two to an AI Core.
    ai_core = asc.get_block_idx() // asc.get_task_ratio()
    steps = steps_of(plan.shares[ai_core], plan.key_block)
    for to_start, to_finish in pipelined(steps, plan.lookahead):
        if to_start is not None:
            side.start(to_start)
        if to_finish is not None:
            side.finish(to_finish)


@asc.jit(name="flash_attention", kernel_type=asc.KernelType.MIX_AIC_1_2)
def attention_kernel(
    y: asc.GlobalAddress,
    q: asc.GlobalAddress,
    k: asc.GlobalAddress,
    v: asc.GlobalAddress,
    plan: Plan,
) -> None:
    asc.TPipe()
    buffers = buffers_of(plan)
    if asc.ascend_is_aic():
        cube_side = CubeSide(q, k, v, plan, buffers)
        run_my_steps(cube_side, plan)
        cube_side.close()
    else:
        vector_side = VectorSide(y, plan, buffers)
        run_my_steps(vector_side, plan)
