"""Advice that is computed: the launch is timed again with one thing changed."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ascendsim.profile import retime
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Advice, Change, Result
from ascendsim.profile.retime import Queue, Recording
from ascendsim.profile.trace import busy_before, busy_stretches
from ascendsim_isa import machine

_WORTH_SAYING = 0.97
_LATENCIES = (
    "hbm_latency_cycles",
    "l2_latency_cycles",
    "dma_issue_cycles",
    "fixpipe_store_latency_cycles",
)
# For each pipe that fills buffers of a cube core, the copies that more of them would let overlap
# with the cube unit.
_FREED_BY_MORE_BUFFERS = {Role.LOAD: Role.LOAD, Role.FEED: Role.FEED, Role.CUBE: Role.DRAIN}


class _Trial(NamedTuple):
    change: Change
    opening: str  # The advice, up to the time that the change gives.
    cycles: int


def advise(result: Result, recording: Recording) -> list[Advice]:
    # No trial makes an Mmad shorter, and only one a vector function. A large launch takes seconds
    # to time, so those that cannot gain enough are not made.
    trials: list[_Trial] = []
    if _leaves_room(result, Role.CUBE):
        vector_leaves_room = _leaves_room(result, Role.VECTOR)
        if vector_leaves_room:
            trials += _more_buffers(result, recording)
            trials += _more_cube_buffers(result, recording)
        trials += _faster_vector_work(result, recording)
        if vector_leaves_room:
            trials += _faster_memory(result, recording)
            trials += _repeated_launch(result, recording)
    found = []
    for trial in trials:
        if trial.cycles < _WORTH_SAYING * result.cycles:
            after_us = trial.cycles / result.device.clock_mhz
            text = f"{trial.opening} this takes {after_us:.2f} µs, not {result.duration_us:.2f}."
            found.append(Advice(text, after_us, trial.change))
    return sorted(found, key=lambda advice: advice.duration_us)


def _leaves_room(result: Result, role: Role) -> bool:
    """Whether the work of such a pipe, done without a break, would take notably less time."""
    most_cycles = 0.0
    for core in range(result.cores):
        kind = result.kind_of(core)
        if kind.has(role):
            most_cycles = max(most_cycles, result.working_cycles[core][kind.index_of(role)])
    return result.launch_cycles + most_cycles < _WORTH_SAYING * result.cycles


def _more_buffers(result: Result, recording: Recording) -> Iterator[_Trial]:
    if not result.vector_cores:
        return
    outcome = retime.with_one_more_buffer(recording, result.device, result.warm)
    if outcome is not None:
        overlap = _overlap(result, Role.LOAD, Role.VECTOR)
        opening = f"{overlap}; {_buffers_added(result, outcome.queues)}"
        yield _Trial(Change.MORE_BUFFERS, opening, outcome.cycles)


def _more_cube_buffers(result: Result, recording: Recording) -> Iterator[_Trial]:
    """Each level of buffers alone; and several together, if each of them adds to the gain."""
    if not result.cube_cores:
        return
    fillers = list(_FREED_BY_MORE_BUFFERS)
    together = _twice_the_buffers(result, recording, fillers)
    if together is None or together.cycles >= _WORTH_SAYING * result.cycles:
        return
    best_cycles = result.cycles
    for filler in fillers:
        trial = _twice_the_buffers(result, recording, [filler])
        if trial is not None:
            best_cycles = min(best_cycles, trial.cycles)
            yield trial
    if together.cycles >= _WORTH_SAYING * best_cycles:
        return
    for pair in combinations(fillers, 2):
        trial = _twice_the_buffers(result, recording, list(pair))
        if trial is not None and together.cycles >= _WORTH_SAYING * trial.cycles:
            yield trial
            return
    yield together


def _twice_the_buffers(result: Result, recording: Recording, fillers: list[Role]) -> _Trial | None:
    roles = {machine.Role(filler.value) for filler in fillers}
    outcome = retime.with_twice_the_buffers(recording, result.device, result.warm, roles)
    if outcome is None:
        return None
    memories = [memory for memory in result.memories if memory.name in outcome.memories]
    overlap = _overlap(result, _FREED_BY_MORE_BUFFERS[fillers[0]], Role.CUBE)
    opening = f"{overlap}; with twice the buffers in {_listed([x.name for x in memories])}"
    shortages = []
    for memory in memories:
        missing_bytes = 2 * result.used_bytes(memory.name) - memory.size_bytes
        if missing_bytes > 0:
            shortages.append(f"{memory.name} is {missing_bytes} bytes short")
    if shortages:
        opening += f" (for which {_listed(shortages)}: shrink the tiles)"
    return _Trial(Change.MORE_BUFFERS, opening, outcome.cycles)


def _listed(words: list[str]) -> str:
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def _overlap(result: Result, copying_role: Role, computing_role: Role) -> str:
    """Says for how much of its time the slowest core with such pipes keeps both busy."""
    cores = [core for core in range(result.cores) if result.kind_of(core).has(computing_role)]
    core = max(cores, key=lambda core: result.core_spans[core][1])
    kind = result.kind_of(core)
    copying = kind.index_of(copying_role)
    computing = kind.index_of(computing_role)
    copies = result.trace.work_on(core, copying)
    starts, ends = busy_stretches(result.trace.work_on(core, computing))
    both_cycles = np.sum(busy_before(copies, ends) - busy_before(copies, starts))
    start, end = result.core_spans[core]
    share = max(0, both_cycles) / max(1, end - start)
    pipes = f"{result.pipe_label(kind, copying)} and {result.pipe_label(kind, computing)}"
    return f"{pipes} overlap {share:.0%} of the time"


def _buffers_added(result: Result, queues: list[Queue]) -> str:
    if not queues:
        where = " of the vector cores" if result.cube_cores else ""
        return f"with one more buffer behind each flag{where}"
    names = ", ".join(dict.fromkeys(queue.name for queue in queues))
    counts = {queue.buffers for queue in queues}
    if len(counts) == 1:
        text = f"with {counts.pop() + 1} buffers in {names}"
    else:
        text = f"with one more buffer in {names}"
    needed_bytes = result.ub_used_bytes + sum(queue.buffer_bytes for queue in queues)
    missing_bytes = needed_bytes - result.device.ub_bytes
    if missing_bytes > 0:
        text += f" (for which UB is {missing_bytes} bytes short: shrink the tiles)"
    return text


def _faster_vector_work(result: Result, recording: Recording) -> Iterator[_Trial]:
    functions = result.trace.tables.functions
    if not functions:
        return
    worst = max(functions, key=lambda function: function.total_cycles)
    opening = (
        f"{worst.name} leads the vector time, at an IPC of {worst.ipc:.2f}, limited by "
        f"{worst.limit}; with half the vector time"
    )
    cycles = retime.with_half_the_vector_time(recording, result.device, result.warm)
    yield _Trial(Change.HALF_VECTOR_TIME, opening, cycles)


def _faster_memory(result: Result, recording: Recording) -> Iterator[_Trial]:
    mean_bytes = recording.mean_copy_bytes()
    if not mean_bytes:
        return
    device = result.device

    wider = device.model_copy(update={"hbm_tb_s": 2 * device.hbm_tb_s})
    opening = (
        f"HBM runs at {result.hbm_tb_s / device.hbm_tb_s:.0%} of its peak; with twice the "
        "bandwidth, or half the bytes,"
    )
    cycles = retime.cycles_on(recording, wider, result.warm)
    yield _Trial(Change.TWICE_THE_BANDWIDTH, opening, cycles)

    prompter = device.model_copy(update={name: getattr(device, name) / 2 for name in _LATENCIES})
    opening = (
        f"The mean copy is {mean_bytes} bytes; paying half the latency, as copies twice as long "
        "would,"
    )
    cycles = retime.cycles_on(recording, prompter, result.warm)
    yield _Trial(Change.HALF_THE_LATENCY, opening, cycles)


def _repeated_launch(result: Result, recording: Recording) -> Iterator[_Trial]:
    if not result.warm:
        opening = "This is a first launch; repeated, with the code and what fits in L2 at hand,"
        cycles = retime.cycles_on(recording._replace(held=None), result.device, warm=True)
        yield _Trial(Change.REPEATED_LAUNCH, opening, cycles)
