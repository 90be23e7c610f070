"""Advice that is computed: the launch is timed again with one thing changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ascendsim.profile import retime
from ascendsim.profile.cores import Role
from ascendsim.profile.result import Advice, Change, Result
from ascendsim.profile.retime import Queue, Recording
from ascendsim.profile.trace import Trace, busy_before

_WORTH_SAYING = 0.97
_LATENCIES = ("hbm_latency_cycles", "l2_latency_cycles", "dma_issue_cycles")


class _Trial(NamedTuple):
    change: Change
    opening: str  # The advice, up to the time that the change gives.
    cycles: int


def advise(result: Result, recording: Recording) -> list[Advice]:
    trace = result.trace  # It must be taken before any replay.
    trials = [
        *_more_buffers(result, recording),
        *_faster_vector_work(result, trace, recording),
        *_faster_memory(result, trace, recording),
        *_repeated_launch(result, recording),
    ]
    found = []
    for trial in trials:
        if trial.cycles < _WORTH_SAYING * result.cycles:
            after_us = trial.cycles / result.device.clock_mhz
            text = f"{trial.opening} this takes {after_us:.2f} µs, not {result.duration_us:.2f}."
            found.append(Advice(text, after_us, trial.change))
    return sorted(found, key=lambda advice: advice.duration_us)


def _more_buffers(result: Result, recording: Recording) -> Iterator[_Trial]:
    outcome = retime.with_one_more_buffer(recording, result.device, result.warm)
    if outcome is not None:
        opening = f"{_overlap(result)}; {_buffers_added(result, outcome.queues)}"
        yield _Trial(Change.MORE_BUFFERS, opening, outcome.cycles)


def _overlap(result: Result) -> str:
    """Says for how much of its time the slowest core both loads and computes."""
    core = result.slowest_core
    kind = result.kind_of(core)
    loading = kind.index_of(Role.LOAD)
    computing = kind.index_of(Role.CUBE if kind.has(Role.CUBE) else Role.VECTOR)
    loads = result.trace.work_on(core, loading)
    calls = result.trace.work_on(core, computing)
    both_cycles = np.sum(busy_before(loads, calls["end"]) - busy_before(loads, calls["start"]))
    start, end = result.core_spans[core]
    share = both_cycles / max(1, end - start)
    pipes = f"{result.pipe_label(kind, loading)} and {result.pipe_label(kind, computing)}"
    return f"{pipes} overlap {share:.0%} of the time"


def _buffers_added(result: Result, queues: list[Queue]) -> str:
    if not queues:
        return "with one more buffer behind each flag"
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


def _faster_vector_work(result: Result, trace: Trace, recording: Recording) -> Iterator[_Trial]:
    if not trace.tables.functions:
        return
    worst = max(trace.tables.functions, key=lambda function: function.total_cycles)
    opening = (
        f"{worst.name} leads the vector time, at an IPC of {worst.ipc:.2f}, limited by "
        f"{worst.limit}; with half the vector time"
    )
    cycles = retime.with_half_the_vector_time(recording, result.device, result.warm)
    yield _Trial(Change.HALF_VECTOR_TIME, opening, cycles)


def _faster_memory(result: Result, trace: Trace, recording: Recording) -> Iterator[_Trial]:
    copies = np.count_nonzero(trace.events["bytes"])
    if not copies:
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
    mean_bytes = trace.events["bytes"].sum() // copies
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
