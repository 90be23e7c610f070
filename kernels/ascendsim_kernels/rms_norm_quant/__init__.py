"""RmsNormQuantV3: RMS normalisation, fused with one or two quantisations.

On the host, `problem` checks the call and `tiling` divides the work. On the core, `kernel` moves
the tiles, `statistics` finds each row's rstd, and `quantise` computes the outputs.
"""

from dataclasses import dataclass

import numpy as np

import ascendsim
from ascendsim import Input, asc
from ascendsim_kernels.common import HostArray, TensorLike, TilingFields, row_grid, type_name
from ascendsim_kernels.rms_norm_quant.kernel import rms_norm_quant_kernel
from ascendsim_kernels.rms_norm_quant.problem import Problem, describe
from ascendsim_kernels.rms_norm_quant.tiling import RmsNormQuantTiling, buffer_sizes, make_plan

__all__ = ["OPERATOR", "RmsNormQuantResult", "RmsNormQuantTiling", "rms_norm_quant_v3"]


@dataclass(frozen=True)
class RmsNormQuantResult:
    """`y2` and `rstd` are None when they are not written. hifloat8 comes as uint8 codes."""

    y1: HostArray
    y2: HostArray | None
    rstd: HostArray | None
    tiling: RmsNormQuantTiling
    profile: ascendsim.Profile


def rms_norm_quant_v3(
    x: TensorLike,
    gamma: TensorLike,
    scales1: TensorLike,
    scales2: TensorLike | None = None,
    zero_points1: TensorLike | None = None,
    zero_points2: TensorLike | None = None,
    beta: TensorLike | None = None,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dst_type: int | str = 2,
    output_rstd: bool = False,
    tiling: RmsNormQuantTiling | TilingFields | None = None,
) -> RmsNormQuantResult:
    """y = cast((x * rstd * gamma + beta) / scales + zero_points), over the axes of gamma.

    With div_mode false the scales multiply. dst_type is 2 or "int8", 29 or "int4", 34 or
    "hifloat8", 35 or "float8_e5m2", 36 or "float8_e4m3fn". A refused call raises ValueError.
    """
    given = {
        "x": x,
        "gamma": gamma,
        "beta": beta,
        "scales1": scales1,
        "zero_points1": zero_points1,
        "scales2": scales2,
        "zero_points2": zero_points2,
    }
    tensors: dict[str, HostArray] = {}
    for name, tensor in given.items():
        if tensor is not None:
            tensors[name] = ascendsim.as_launchable(tensor)
    problem = describe(tensors, epsilon, div_mode, dst_type, output_rstd)
    plan = make_plan(problem, tiling)

    shape = tensors["x"].shape or (1,)
    outputs = {"y1": _empty_output(shape, problem.output)}
    if problem.outputs == 2:
        outputs["y2"] = _empty_output(shape, problem.output)
    if problem.output_rstd:
        outputs["rstd"] = _empty_rstd(shape, max(1, tensors["gamma"].ndim))

    sizes = buffer_sizes(problem, plan)
    launch = rms_norm_quant_kernel[plan.cores]
    profile = launch(problem, plan, sizes, **tensors, **outputs)

    y1 = outputs["y1"]
    y2 = outputs.get("y2")
    if problem.output is asc.int4:
        y1 = ascendsim.unpack_int4(y1)
        if y2 is not None:
            y2 = ascendsim.unpack_int4(y2)
    chosen = plan.tiling()
    profile.notes["call"] = _summary(tensors, shape, problem)
    profile.notes["tiling"] = str(chosen)
    return RmsNormQuantResult(y1, y2, outputs.get("rstd"), chosen, profile)


def _empty_output(shape: tuple[int, ...], dtype: asc.DataType) -> HostArray:
    if dtype is asc.int4:
        shape = (*shape[:-1], shape[-1] // 2)  # The kernel writes bytes, with two values in each.
    output: HostArray = ascendsim.empty(shape, dtype)
    return output


def _empty_rstd(shape: tuple[int, ...], row_axes: int) -> HostArray:
    """One value for each row: the shape of x, with 1 for each axis that is normalised."""
    rstd: HostArray = ascendsim.empty(shape[:-row_axes] + (1,) * row_axes, np.float32)
    return rstd


def _summary(tensors: dict[str, HostArray], shape: tuple[int, ...], problem: Problem) -> str:
    optional = [name for name in tensors if name not in ("x", "gamma", "scales1")]
    listed = ", ".join(optional) or "none"
    return (
        f"{type_name(tensors['x'].dtype)} {list(shape)} to {problem.output}, "
        f"div_mode={problem.div_mode}, optional inputs: {listed}"
    )


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, Input]:
    row = shape[-1:]
    return {
        "x": Input(shape, dtype),
        "gamma": Input(row, dtype, low=0.5, high=1.5),
        "scales1": Input(row, "float32", low=0.02, high=0.04),
        "scales2": Input(row, "float32", low=0.04, high=0.08, optional=True),
        "zero_points1": Input(row, "float32", low=-8, high=8, optional=True),
        "zero_points2": Input(row, "float32", low=-8, high=8, optional=True),
        "beta": Input(row, dtype, low=-0.5, high=0.5, optional=True),
    }


def _grid(default: RmsNormQuantTiling) -> list[dict[str, list[int] | list[str]]]:
    """One grid for each strategy."""
    shared = row_grid(default)
    full_load: dict[str, list[int] | list[str]] = {**shared, "strategy": ["full_load"]}
    recompute: dict[str, list[int] | list[str]] = {
        **shared,
        "strategy": ["recompute"],
        "tile_length": [2048, 4096, 8192, 16384],
    }
    if default.strategy == "full_load":
        # Recompute reads x twice, so a few of its tilings are enough to show what that costs.
        recompute["cores"] = [max(shared["cores"])]
        recompute["rows_per_tile"] = shared["rows_per_tile"][-3:]
        recompute["buffers"] = [2]
        if default.rows_per_tile and default.rows_per_tile > 1:
            # Whole rows fit with room to spare, so recompute can only save memory.
            recompute["rows_per_tile"] = [default.rows_per_tile]
    return [full_load, recompute]


def _order_of_the_sum(tiling: RmsNormQuantTiling) -> tuple[str | None, int | None]:
    """The fields of a tiling that can change the bits."""
    return tiling.strategy, tiling.tile_length


OPERATOR = ascendsim.Operator(
    name="rms_norm_quant_v3",
    function=rms_norm_quant_v3,
    inputs=_inputs,
    outputs=("y1", "y2", "rstd"),
    grid=_grid,
    bits=_order_of_the_sum,
    hifloat8_outputs=("y1", "y2"),
)
