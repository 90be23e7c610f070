"""How far a launch is from what the chip allows, which no line of the kernel changes."""

from collections.abc import Iterator

from ascendsim.profile.changes.bench import Bench, Trial
from ascendsim.profile.result import Change
from ascendsim.timing.plan import Plan
from ascendsim.timing.replay import replay

_BUSY_ENOUGH = 0.25  # A resource that works for less of the time than this is no bound.


def of_the_chip(bench: Bench) -> Iterator[Trial]:
    result = bench.result
    recording = bench.recording
    device = bench.device
    peak_share = result.hbm_tb_s / device.hbm_tb_s
    if bench.has_room and peak_share * result.cycles > _BUSY_ENOUGH * result.core_cycles:
        wider = device.model_copy(update={"hbm_tb_s": 2 * device.hbm_tb_s})
        jobs = recording.replanned(lambda plan: Plan(plan.tape, plan.shares, plan.causes, wider))
        cycles = replay(jobs, wider, recording.gm_bytes, result.warm, recording.held).cycles
        opening = f"HBM runs at {peak_share:.0%} of its peak; with twice the bandwidth"
        yield Trial(Change.TWICE_THE_BANDWIDTH, None, opening, cycles, is_limit=True)
    could_hit = bench.has_room and result.traffic.hbm_read_bytes > 0
    if not result.warm and (could_hit or bench.gains(result.cycles - result.first_launch_cycles)):
        opening = "This is a first launch; repeated, with the code and what fits in L2 at hand,"
        cycles = replay(bench.jobs, device, recording.gm_bytes, warm=True).cycles
        yield Trial(Change.REPEATED_LAUNCH, None, opening, cycles, is_limit=True)
