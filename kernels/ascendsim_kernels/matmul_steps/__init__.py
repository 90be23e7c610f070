"""A matrix multiply in six steps, from a naive kernel to one that keeps the cube busy.

    c = a @ b.T, in float16, with sums in float32

Each step is a whole kernel in a file of its own, and changes one thing in the step before. Open
two neighbours side by side, or `diff` them. moves.py has the copies that they share.

The steps follow those of the vendor's sample (cannmirror/asc-devkit, matmul_high_performance), so
their times can be set beside the published ones. These are teaching kernels, which take only whole
tiles; `ascendsim_kernels.matmul` takes any shape.
"""

from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_kernels.common import HostArray, TensorLike, require, required_input
from ascendsim_kernels.matmul_steps.step0_naive import naive
from ascendsim_kernels.matmul_steps.step1_large_tiles import large_tiles
from ascendsim_kernels.matmul_steps.step2_many_cores import many_cores
from ascendsim_kernels.matmul_steps.step3_chunks_in_l1 import chunks_in_l1
from ascendsim_kernels.matmul_steps.step4_two_in_l0 import two_in_l0
from ascendsim_kernels.matmul_steps.step5_unit_flags import unit_flags

K_MULTIPLE = 256


class Step(NamedTuple):
    """A kernel with the parameters of the six, the side of its tiles, and its most cores."""

    name: str
    kernel: asc.Kernel
    tile: int = 256
    cores: int | None = None  # None: all of them.


STEPS = (
    Step("0_naive", naive, tile=64, cores=1),
    Step("1_large_tiles", large_tiles, cores=1),
    Step("2_many_cores", many_cores),
    Step("3_chunks_in_l1", chunks_in_l1),
    Step("4_two_in_l0", two_in_l0),
    Step("5_unit_flags", unit_flags),
)


class StepResult(NamedTuple):
    c: HostArray
    profile: ascendsim.Profile


def matmul_step(step: int | Step, a: TensorLike, b: TensorLike) -> StepResult:
    """a is float16 [m, k], and b float16 [n, k]. `step` is 0 to 5, or a Step of your own.

    m and n are multiples of the step's tile, and k is a multiple of 256.
    """
    if not isinstance(step, Step):
        last = len(STEPS) - 1
        require(step in range(len(STEPS)), "step", f"step is {step!r}; there are 0 to {last}")
        step = STEPS[step]
    left = required_input(a, "a")
    right = required_input(b, "b")
    require(left.dtype == right.dtype == np.float16, "dtype", "a and b must be float16")
    shapes = f"a is {left.shape} and b is {right.shape}"
    require(
        left.ndim == right.ndim == 2 and left.shape[1] == right.shape[1],
        "shape",
        f"{shapes}; they must be [m, k] and [n, k]",
    )
    m, k = left.shape
    n = len(right)
    require(
        min(m, n, k) > 0 and m % step.tile == n % step.tile == k % K_MULTIPLE == 0,
        "shape",
        f"{shapes}; m and n must be multiples of {step.tile}, and k of {K_MULTIPLE}",
    )

    tiles = (m // step.tile) * (n // step.tile)
    cores = min(tiles, step.cores or ascendsim.active().device.cube_cores)
    c = ascendsim.empty((m, n), np.float16)
    profile = step.kernel[cores](c, left, right, m, n, k)
    profile.kernel = f"matmul/{step.name}"
    return StepResult(c, profile)
