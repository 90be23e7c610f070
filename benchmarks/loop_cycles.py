"""Runs a vector function that was timed by itself, and measures it as its source did."""

import ascendsim
from ascendsim import asc
from workloads.tile_instructions import tile_instruction
from workloads.vector_loops import LOOPS, Measure, VectorLoop

REPEATS = 5
# No time depends on the size of UB, and so a shape is timed even where its tiles would not fit.
ROOMY_UB_BYTES = 1 << 22


def vector_loop(name: str) -> VectorLoop | None:
    return LOOPS.get(name) or tile_instruction(name)


@asc.jit
def kernel(loop: VectorLoop, times: int) -> None:
    for _ in range(times):
        loop.calls()


def run_loop(loop: VectorLoop, device: ascendsim.Device, times: int = 1) -> ascendsim.Profile:
    part = ascendsim.device(device, ub_bytes=ROOMY_UB_BYTES)
    with ascendsim.Simulator(part, values=False, checks=False):
        return kernel[1](loop, times)


def loop_cycles(loop: VectorLoop, device: ascendsim.Device, measure: str | None = None) -> int:
    """By the loop's own measure, unless another is given."""
    measure = Measure(measure or loop.measure)
    times = REPEATS if measure is Measure.REPEAT else 1
    profile = run_loop(loop, device, times)
    if measure is Measure.LONE:
        return round(sum(function.total_cycles for function in profile.vector_functions))
    return round(profile.pipe_cycles["V"] / times)
