"""RmsNormQuantV3: RMS normalisation, fused with one or two quantisations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import ascendsim
from ascendsim import Input, asc
from ascendsim_kernels.common import core_choices, size_choices
from ascendsim_kernels.rms_norm_quant.kernel import rms_norm_quant_kernel
from ascendsim_kernels.rms_norm_quant.problem import describe
from ascendsim_kernels.rms_norm_quant.tiling import RmsNormQuantTiling, complete

__all__ = ["OPERATOR", "RmsNormQuantResult", "RmsNormQuantTiling", "rms_norm_quant_v3"]


@dataclass(frozen=True)
class RmsNormQuantResult:
    """`y2` and `rstd` are None when they are not written. hifloat8 comes as uint8 codes."""

    y1: Any
    y2: Any
    rstd: Any
    tiling: RmsNormQuantTiling
    profile: ascendsim.Profile


def rms_norm_quant_v3(
    x: Any,
    gamma: Any,
    scales1: Any,
    scales2: Any = None,
    zero_points1: Any = None,
    zero_points2: Any = None,
    beta: Any = None,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dst_type: int | str = 2,
    output_rstd: bool = False,
    tiling: RmsNormQuantTiling | Mapping[str, Any] | None = None,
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
    tensors = {
        name: ascendsim.as_launchable(value) for name, value in given.items() if value is not None
    }
    problem = describe(tensors, epsilon, div_mode, dst_type, output_rstd)
    chosen, packed = complete(problem, tiling), problem.output is asc.int4
    shape, axes = tensors["x"].shape or (1,), max(1, tensors["gamma"].ndim)
    stored = (*shape[:-1], shape[-1] // 2) if packed else shape
    y1, y2 = (
        ascendsim.empty(stored, problem.output) if k < problem.outputs else None for k in range(2)
    )
    rstd = ascendsim.empty((*shape[:-axes], *(1,) * axes), np.float32) if output_rstd else None
    profile = rms_norm_quant_kernel[chosen.cores or 1](
        problem, chosen, **tensors, y1=y1, y2=y2, rstd=rstd
    )
    optional = (
        ", ".join(name for name in tensors if name not in ("x", "gamma", "scales1")) or "none"
    )
    profile.notes.update(
        call=f"{tensors['x'].dtype} {list(shape)} to {problem.output}, "
        f"div_mode={problem.div_mode}, optional inputs: {optional}",
        tiling=str(chosen),
    )
    y1, y2 = (ascendsim.unpack_int4(y) if packed and y is not None else y for y in (y1, y2))
    return RmsNormQuantResult(y1, y2, rstd, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, Input]:
    row = shape[-1:]
    return {
        "x": Input(shape, dtype),
        "gamma": Input(row, dtype, 0.5, 1.5),
        "scales1": Input(row, "float32", 0.02, 0.04),
        "scales2": Input(row, "float32", 0.04, 0.08, optional=True),
        "zero_points1": Input(row, "float32", -8, 8, optional=True),
        "zero_points2": Input(row, "float32", -8, 8, optional=True),
        "beta": Input(row, dtype, -0.5, 0.5, optional=True),
    }


def _grid(default: Any) -> list[dict[str, Any]]:
    rows = size_choices(default.rows_per_tile)
    shared = {"cores": core_choices(default.cores), "rows_per_tile": rows, "buffers": (1, 2, 3)}
    full_load = shared | {"strategy": ["full_load"]}
    recompute = shared | {"strategy": ["recompute"], "tile_length": (2048, 4096, 8192, 16384)}
    if default.strategy == "full_load":
        # Recompute reads x twice, so a few of its tilings are enough to show what that costs.
        recompute |= {"cores": [default.cores], "rows_per_tile": rows[-3:], "buffers": [2]}
    return [full_load, recompute]


OPERATOR = ascendsim.Operator(
    name="rms_norm_quant_v3",
    function=rms_norm_quant_v3,
    inputs=_inputs,
    outputs=("y1", "y2", "rstd"),
    grid=_grid,
    bits=lambda tiling: (tiling.strategy, tiling.tile_length),
)
