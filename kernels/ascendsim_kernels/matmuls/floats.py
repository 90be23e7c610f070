"""Matmul: y = a @ b + bias, for float16, bfloat16 and float32. The sums are float32."""

import ascendsim
from ascendsim import asc
from ascendsim_kernels.attributes import as_switch, output_type_name
from ascendsim_kernels.common import (
    FLOAT_TYPES,
    HostArray,
    TensorLike,
    TilingFields,
    require,
    required_input,
)
from ascendsim_kernels.matmuls.blocks import blocks_of
from ascendsim_kernels.matmuls.main_loop import MainLoop
from ascendsim_kernels.matmuls.operands import Operand, role_of_a, role_of_b
from ascendsim_kernels.matmuls.plan import Plan
from ascendsim_kernels.matmuls.problem import Extras, Problem, read_problem
from ascendsim_kernels.matmuls.result import MatmulResult, result_of
from ascendsim_kernels.matmuls.tiling import MatmulTiling, make_plan

# How the Fixpipe converts unscaled sums, by the type of y.
PLAIN_CONVERSIONS = {
    asc.int32: asc.QuantModes.NoQuant,
    asc.float32: asc.QuantModes.NoQuant,
    asc.float16: asc.QuantModes.F322F16,
    asc.bfloat16: asc.QuantModes.F322BF16,
}


def store_products(y: asc.GlobalAddress, loop: MainLoop, plan: Plan) -> None:
    """Computes this core's blocks, and stores each in y."""
    y_gm = asc.GlobalTensor(y)
    for block in blocks_of(plan, asc.get_block_idx()):
        sums = loop.multiply(block)
        params = loop.drain_params(block, PLAIN_CONVERSIONS[y.dtype])
        asc.fixpipe(y_gm[block.start_in_y(plan) :], sums, params)
        loop.release()


@asc.jit(name="matmul", kernel_type=asc.KernelType.AIC_ONLY)
def matmul_kernel(
    y: asc.GlobalAddress,
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    bias: asc.GlobalAddress | None,
    plan: Plan,
) -> None:
    left = Operand(a, role_of_a(plan), plan)
    right = Operand(b, role_of_b(plan), plan)
    loop = MainLoop(left, right, bias, plan)
    store_products(y, loop, plan)


def _require_types(a: HostArray, b: HostArray, bias: HostArray | None, y_type: str) -> None:
    allowed = ", ".join(FLOAT_TYPES)
    require(
        a.dtype.name in FLOAT_TYPES,
        "dtype",
        f"a is {a.dtype}; allowed: {allowed}. For 8-bit operands there is quant_matmul",
    )
    require(b.dtype == a.dtype, "dtype", f"a is {a.dtype} and b is {b.dtype}; they must be alike")
    require(y_type in FLOAT_TYPES, "dtype", f"out_dtype is {y_type}; allowed: {allowed}")
    if bias is not None:
        require(
            bias.dtype.name in (a.dtype.name, "float32"),
            "dtype",
            f"bias is {bias.dtype}; it must be float32, or have the type of the operands",
        )


def _bias_extras(bias: HostArray | None, problem: Problem) -> Extras:
    """A bias is one row; or one row for each matrix, with batch axes that broadcast to y's."""
    if bias is None:
        return Extras()
    batch_shape = bias.shape[:-2]
    is_a_row = bias.shape[-2:] in ((problem.n,), (1, problem.n))
    axes = zip(reversed(batch_shape), reversed(problem.batch_shape), strict=False)
    broadcasts = all(own_size in (1, size) for own_size, size in axes)
    require(
        is_a_row and broadcasts and len(batch_shape) <= len(problem.batch_shape),
        "bias_shape",
        f"bias has the shape {bias.shape}; for y {problem.y_shape} it must be ({problem.n},), or "
        f"(..., 1, {problem.n}) with batch axes that broadcast to those of y",
    )
    return Extras(bias.dtype.itemsize, batch_shape)


def matmul(
    a: TensorLike,
    b: TensorLike,
    bias: TensorLike | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: object = None,
    tiling: MatmulTiling | TilingFields | None = None,
) -> MatmulResult:
    """a is (..., m, k) and b is (..., k, n), or the transposes. Batch axes broadcast.

    `out_dtype` is a name or a type; None stands for the type of the operands.
    """
    a = required_input(a, "a")
    b = required_input(b, "b")
    if bias is not None:
        bias = required_input(bias, "bias")
    y_type = output_type_name(a.dtype if out_dtype is None else out_dtype)
    _require_types(a, b, bias, y_type)
    transpose_a = as_switch(transpose_a, "transpose_a")
    transpose_b = as_switch(transpose_b, "transpose_b")
    problem = read_problem(a, b, ("a", "b"), transpose_a, transpose_b)
    plan = make_plan(problem, _bias_extras(bias, problem), tiling)

    y = ascendsim.empty(problem.y_shape, y_type)
    profile = matmul_kernel[plan.tiles.cores](y, a, b, bias, plan)
    return result_of(y, plan, profile, f"{a.dtype} to {y_type}")
