"""rms_norm_quant: the seven steps, which live in the kernels package."""

from functools import partial

import ascendsim
from ascendsim import placeholder
from ascendsim_kernels.rms_norm_steps import STEPS, rms_norm_quant_step
from workloads.skeleton import Workload


def _launch(step: int) -> ascendsim.Profile:
    x = placeholder((4096, 8192), "float16")
    gamma = placeholder(8192, "float16")
    scale = placeholder(1, "float16")
    offset = placeholder(1, "int8")
    return rms_norm_quant_step(step, x, gamma, scale, offset).profile


WORKLOADS = {
    f"rms_norm_quant/{step.name}": Workload(partial(_launch, k)) for k, step in enumerate(STEPS)
}
