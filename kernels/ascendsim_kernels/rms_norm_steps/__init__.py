"""RmsNormQuant in seven steps, from a naive kernel to a tuned one.

    y = int8(x / sqrt(mean(x * x) + epsilon) * gamma * scale + offset), for each row of x

Each step is a whole kernel in a file of its own, and changes one thing in the step before. Open
two neighbours side by side, or `diff` them. The arithmetic comes in three versions, which the steps
import: tensor_calls.py, registers.py and tree.py.

The steps are those of the vendor's tutorial (hicann/cann-samples,
Samples/2_Performance/rms_norm_quant_story), so their times can be set beside the published ones.
This is a teaching kernel, not RmsNormQuantV3: steps 0 to 2 round to nearest, and the later ones
truncate, as the tutorial's do.
"""

from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.common import (
    HostArray,
    TensorLike,
    as_epsilon,
    cores_for,
    require,
    required_input,
)
from ascendsim_kernels.rms_norm_steps.step0_naive import naive
from ascendsim_kernels.rms_norm_steps.step1_preload_gamma import preload_gamma
from ascendsim_kernels.rms_norm_steps.step2_multi_core import multi_core
from ascendsim_kernels.rms_norm_steps.step3_vf import vector_function
from ascendsim_kernels.rms_norm_steps.step4_double_buffer import double_buffer
from ascendsim_kernels.rms_norm_steps.step5_ub_utilization import ub_utilization
from ascendsim_kernels.rms_norm_steps.step6_binary_sum import binary_sum


class Step(NamedTuple):
    """A kernel with the parameters of the seven, and the most cores that it may run on."""

    name: str
    kernel: asc.Kernel
    cores: int | None = None  # None: all of them.


STEPS = (
    Step("0_naive", naive, cores=1),
    Step("1_preload_gamma", preload_gamma, cores=1),
    Step("2_multi_core", multi_core),
    Step("3_vf", vector_function),
    Step("4_double_buffer", double_buffer),
    Step("5_ub_utilization", ub_utilization),
    Step("6_binary_sum", binary_sum),
)


class StepResult(NamedTuple):
    y: HostArray
    profile: ascendsim.Profile


def rms_norm_quant_step(
    step: int | Step,
    x: TensorLike,
    gamma: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    epsilon: float = 1e-6,
) -> StepResult:
    """x is float16 [rows, n], with n a multiple of 128 up to 8192; gamma float16 [n].

    scale is one float16, and offset one int8. `step` is 0 to 6, or a Step of your own.
    """
    if not isinstance(step, Step):
        step = _numbered_step(step)
    x = required_input(x, "x")
    gamma = required_input(gamma, "gamma")
    scale = required_input(scale, "scale")
    offset = required_input(offset, "offset")
    _check_inputs(x, gamma, scale, offset)

    rows, n = x.shape
    cores = cores_for(rows, step.cores)
    y = ascendsim.empty(x.shape, np.int8)
    profile = step.kernel[cores](y, x, gamma, scale, offset, rows, n, as_epsilon(epsilon))
    profile.kernel = f"rms_norm_quant/{step.name}"
    return StepResult(y, profile)


def _numbered_step(number: int) -> Step:
    is_known = not isinstance(number, bool) and number in range(len(STEPS))
    require(is_known, "step", f"step is {number!r}; there are 0 to {len(STEPS) - 1}")
    return STEPS[int(number)]


def _check_inputs(x: HostArray, gamma: HostArray, scale: HostArray, offset: HostArray) -> None:
    require(
        x.dtype == gamma.dtype == scale.dtype == np.float16 and offset.dtype == np.int8,
        "dtype",
        "x, gamma and scale must be float16, and offset int8",
    )
    require(
        x.ndim == 2 and x.size and x.shape[1] in range(128, 8193, 128),
        "shape",
        f"x is {x.shape}; rows must be a multiple of 128 long, up to 8192",
    )
    require(
        gamma.shape == x.shape[1:] and scale.size == offset.size == 1,
        "shape",
        "gamma has one value for each column; scale and offset have one",
    )
