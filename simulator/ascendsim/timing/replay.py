"""Times a whole launch: its start, what L2 holds before it, and the stalls of full queues."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascendsim.device import Device
from ascendsim.timing.chip import NOT_YET, Chip, Times
from ascendsim.timing.l2 import Held
from ascendsim.timing.memory import MemorySystem, Traffic
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.groups import Group


class Timing(NamedTuple):
    """Times are in cycles from when the first core starts."""

    blocks: list[Times]
    traffic: Traffic
    launch_cycles: float
    cold_code_cycles: float
    held: list[Held] | None  # What it leaves in L2, if that is kept.
    overfills_a_queue: bool = False  # If so it would hang, and is timed with endless queues.

    @property
    def spans(self) -> list[tuple[float, float]]:
        return [span for times in self.blocks for span in times.spans]

    @property
    def cycles(self) -> int:
        finish = max(max(times.finish) for times in self.blocks)
        return round(self.launch_cycles + self.cold_code_cycles + finish)


def launch_cycles(device: Device, group: Group, blocks: int) -> float:
    at_once = min(blocks, group.blocks_at_once(device.vector_cores))
    return device.launch_cycles + device.launch_cycles_per_core * at_once


def replay(
    jobs: Sequence[Job],
    device: Device,
    gm_bytes: int,
    warm: bool,
    held: Sequence[Held] | None = None,
) -> Timing:
    """Times a launch. `held` is what earlier launches left in L2, if that is kept.

    Queues are often full, but that seldom delays any work, and a wait for a place before every
    instruction makes the model several times slower. So a launch is timed without those waits, then
    with the ones that seem to matter, and then with all. The first times that no full queue would
    have changed are the answer.
    """
    timing = _timed(jobs, device, gm_bytes, warm, held)
    for stalls_of in (_telling_stalls, _all_stalls):
        if not any(map(_is_too_early, timing.blocks)):
            break
        plans = {plan: plan.stalling_at(stalls) for plan, stalls in stalls_of(timing).items()}
        stalling = [Job(plans.get(plan, plan), operands) for plan, operands in jobs]
        timing = _timed(stalling, device, gm_bytes, warm, held)
        if any(NOT_YET in times.end for times in timing.blocks):
            return _with_endless_queues(jobs, device, gm_bytes, warm, held)
        blocks = [times._replace(job=job) for times, job in zip(timing.blocks, jobs, strict=True)]
        timing = timing._replace(blocks=blocks)
    return timing


def _is_too_early(times: Times) -> bool:
    plan = times.job.plan
    if not plan.may_fill_a_queue:
        return False
    start = np.frombuffer(times.start)
    return plan.real_queues.would_delay(start, np.frombuffer(times.end), times.finish)


def _telling_stalls(timing: Timing) -> dict[Plan, Array | slice]:
    found: defaultdict[Plan, list[Array]] = defaultdict(list)
    for job, start, end, _, _ in timing.blocks:
        if job.plan.may_fill_a_queue:
            stalls = job.plan.real_queues.telling_stalls(np.frombuffer(start), np.frombuffer(end))
            found[job.plan].append(np.unique(stalls))
    return {plan: np.concatenate(stalls) for plan, stalls in found.items()}


def _all_stalls(timing: Timing) -> dict[Plan, Array | slice]:
    plans = [times.job.plan for times in timing.blocks]
    return {plan: slice(None) for plan in plans if plan.may_fill_a_queue}


def _with_endless_queues(
    jobs: Sequence[Job], device: Device, gm_bytes: int, warm: bool, held: Sequence[Held] | None
) -> Timing:
    """The true depth is not documented, so a launch that would hang at ours is still timed."""
    endless = device.model_copy(update={"pipe_queue_depth": sys.maxsize})
    plans = {x: Plan(x.tape, x.shares, x.causes, endless) for x in {job.plan for job in jobs}}
    unstalled = [Job(plans[plan], operands) for plan, operands in jobs]
    return _timed(unstalled, device, gm_bytes, warm, held)._replace(overfills_a_queue=True)


def _timed(
    jobs: Sequence[Job], device: Device, gm_bytes: int, warm: bool, held: Sequence[Held] | None
) -> Timing:
    memory = MemorySystem(device, gm_bytes, held)
    if warm and held is None:
        Chip(jobs, device, memory, warm)  # The launch before it only fills L2.
        memory.restart()
    chip = Chip(jobs, device, memory, warm)
    starting_cycles = launch_cycles(device, jobs[0].plan.tape.group, len(jobs))
    cold_code_cycles = 0 if warm else device.cold_code_cycles
    left = None if held is None else memory.l2.held()
    return Timing(chip.times, memory.traffic(), starting_cycles, cold_code_cycles, left)
