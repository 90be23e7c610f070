"""QuantBatchMatmulV3 on the host: checks the call, and launches the kernel of its path."""

import warnings

import numpy as np

import ascendsim
from ascendsim_kernels.attributes import as_switch, output_type_name
from ascendsim_kernels.common import HostArray, TensorLike, TilingFields, required_input
from ascendsim_kernels.matmuls import quantised
from ascendsim_kernels.matmuls.plan import Plan
from ascendsim_kernels.matmuls.problem import Extras, read_problem
from ascendsim_kernels.matmuls.quant_rules import (
    HIFLOAT8_CODES,
    Call,
    Path,
    choose_path,
    require_shapes,
)
from ascendsim_kernels.matmuls.result import MatmulResult, result_of
from ascendsim_kernels.matmuls.tiling import MatmulTiling, make_plan

# The offset in a packed word: 9 bits, in two's complement.
_LOWEST_OFFSET_BIT = 37
_OFFSET_VALUES = 512


def _extras(call: Call, path: Path) -> Extras:
    bias_element_bytes = 0
    bias_batch_shape: tuple[int, ...] = ()
    if call.bias is not None:
        bias_batch_shape = call.bias.shape[:-2]
        if path is not Path.MIX or call.bias.dtype == np.int32:
            bias_element_bytes = call.bias.dtype.itemsize
    return Extras(
        bias_element_bytes=bias_element_bytes,
        bias_batch_shape=bias_batch_shape,
        has_column_words=path is Path.FIXPIPE and call.scale.size > 1,
        has_mx_scales=path is Path.MX,
        vector_output_bytes=np.dtype(call.y_type).itemsize if path is Path.MIX else 0,
    )


def _launch(y: HostArray, call: Call, path: Path, plan: Plan) -> ascendsim.Profile:
    cores = plan.tiles.cores
    if path is Path.RAW:
        return quantised.raw_kernel[cores](y, call.x1, call.x2, call.bias, plan)
    if plan.extras.has_column_words:
        return quantised.per_column_kernel[cores](y, call.x1, call.x2, call.scale, call.bias, plan)

    if path is Path.MX:
        kernel = quantised.mx_kernel
    elif path is Path.MIX:
        kernel = quantised.mixed_kernel
    else:
        kernel = quantised.per_tensor_kernel
    return kernel[cores](y, call.x1, call.x2, call.scale, call.pertoken_scale, call.bias, plan)


def _offset_warning(call: Call) -> str | None:
    """No kernel reads `offset`, so one that was not also packed into the scale has no effect."""
    if not (isinstance(call.offset, np.ndarray) and isinstance(call.scale, np.ndarray)):
        return None
    half = _OFFSET_VALUES // 2
    field = call.scale.view(np.int64) >> _LOWEST_OFFSET_BIT
    packed = (field + half) % _OFFSET_VALUES - half  # The low 9 bits, as a signed number.
    as_it_would_pack = np.clip(np.rint(np.nan_to_num(call.offset)), -half, half - 1)
    differing = np.flatnonzero(packed != as_it_would_pack)
    if not differing.size:
        return None
    column = differing[0]
    return (
        f"offset differs from the offset that is packed into scale, and only that one acts: for "
        f"column {column} they are {call.offset[column % call.offset.size]:g} and "
        f"{packed[column % packed.size]}. Make scale with trans_quant_param(scale, offset)."
    )


def _type_text(operand: HostArray) -> str:
    return "hifloat8" if operand.dtype.name == HIFLOAT8_CODES else operand.dtype.name


def quant_matmul(
    x1: TensorLike,
    x2: TensorLike,
    scale: TensorLike,
    offset: TensorLike | None = None,
    bias: TensorLike | None = None,
    pertoken_scale: TensorLike | None = None,
    transpose_x1: bool = False,
    transpose_x2: bool = False,
    out_dtype: object = "float16",
    tiling: MatmulTiling | TilingFields | None = None,
) -> MatmulResult:
    """The product of 8-bit operands, scaled. x1 is (..., m, k) and x2 is (..., k, n).

    `scale` is for the columns, as floats or as the packed words of `trans_quant_param`, and
    `pertoken_scale` is for the rows. `offset` is only checked: the one that acts is packed into
    `scale`. uint8 operands are codes of hifloat8.
    """
    x1 = required_input(x1, "x1")
    call = Call(
        x1=x1,
        x2=required_input(x2, "x2"),
        scale=required_input(scale, "scale"),
        offset=ascendsim.as_launchable(offset),
        bias=ascendsim.as_launchable(bias),
        pertoken_scale=ascendsim.as_launchable(pertoken_scale),
        y_type=output_type_name(x1.dtype if out_dtype is None else out_dtype),
    )
    path = choose_path(call)
    transpose_x1 = as_switch(transpose_x1, "transpose_x1")
    transpose_x2 = as_switch(transpose_x2, "transpose_x2")
    problem = read_problem(call.x1, call.x2, ("x1", "x2"), transpose_x1, transpose_x2)
    require_shapes(call, path, problem)
    plan = make_plan(problem, _extras(call, path), tiling)

    y = ascendsim.empty(problem.y_shape, call.y_type)
    profile = _launch(y, call, path, plan)

    warning = _offset_warning(call)
    if warning is not None:
        profile.warnings.append(warning)
        warnings.warn(warning, ascendsim.KernelWarning, stacklevel=2)
    result = result_of(y, plan, profile, f"{_type_text(x1)} to {call.y_type}")
    profile.notes["path"] = path.value
    return result
