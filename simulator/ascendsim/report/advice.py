"""Advice that is computed: the launch is timed again with one thing changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ascendsim.device import Device
from ascendsim.execute.core import Flag
from ascendsim.report.profile import Profile, Recording
from ascendsim.report.text import busy_before, is_work
from ascendsim.timing.replay import replay
from ascendsim_isa.instructions import MTE2, MTE3, VECTOR, WAIT, V

_WORTH_SAYING = 0.97
_FREEING_FLAGS = {(V, MTE2), (MTE3, V), (MTE3, MTE2)}

Changes = dict[tuple[Any, str], Any]  # New values for attributes of instructions.


class Advice(NamedTuple):
    text: str
    duration_us: float


@contextmanager
def _changed(changes: Changes) -> Iterator[None]:
    before = {key: getattr(*key) for key in changes}
    try:
        for (instruction, name), value in changes.items():
            setattr(instruction, name, value)
        yield
    finally:
        for (instruction, name), value in before.items():
            setattr(instruction, name, value)


def _one_more_buffer(recording: Recording) -> tuple[Changes, list[Any]]:
    """With one more buffer, each wait for a free one is for what the previous wait was for."""
    changes: Changes = {}
    reused: dict[object, Any] = {}
    for stream in recording.streams:
        previous: dict[object, Any] = {}
        waits: list[Any] = [x for x in stream if x.kind == WAIT]
        for wait in waits:
            subject, key = wait.subject, None
            if wait.name == "alloc_tensor":
                key = subject.address - subject.slot * subject.size_bytes
            elif isinstance(subject, Flag) and subject[:2] in _FREEING_FLAGS:
                key = subject[:2]
            if key is not None:
                changes[wait, "signal"], previous[key] = previous.get(key), wait.signal
                if wait.signal:
                    reused[key] = subject
    return changes, list(reused.values())


def _overlap(profile: Profile) -> float:
    """The share of the slowest core's time in which MTE2 and V are both busy."""
    core = profile.slowest_core
    events, (start, end) = (
        profile.trace.events[profile.trace.of_core(core)],
        profile.core_spans[core],
    )
    loads, calls = (events[is_work(events) & (events["pipe"] == pipe)] for pipe in (MTE2, V))
    both = busy_before(loads, calls["end"]) - busy_before(loads, calls["start"])
    return float(np.sum(both)) / max(1, end - start)


def _more_buffers(profile: Profile, recording: Recording, reused: list[Any]) -> str:
    queues = [subject for subject in reused if not isinstance(subject, Flag)]
    if not queues:
        return "with one more buffer behind each flag"
    counts = {
        sum(b.site == queue.site and b.family == queue.family for b in recording.buffers)
        for queue in queues
    }
    change = f"with {min(counts) + 1} buffers" if len(counts) == 1 else "with one more buffer"
    missing = (
        profile.ub_used_bytes + sum(queue.size_bytes for queue in queues) - profile.device.ub_bytes
    )
    room = f" (for which UB is {missing} bytes short: shrink the tiles)" * (missing > 0)
    return f"{change} in {', '.join(dict.fromkeys(queue.family for queue in queues))}{room}"


def advise(profile: Profile, recording: Recording) -> list[Advice]:
    device, overlap = profile.device, _overlap(profile)  # The trace is taken before any replay.
    found: list[Advice] = []

    def attempt(
        text: str, changes: Changes, part: Device = device, warm: bool = profile.warm
    ) -> None:
        with _changed(changes):
            cycles = replay(recording.streams, part, recording.gm_bytes, warm, again=True).cycles
        if cycles < _WORTH_SAYING * profile.cycles:
            after = cycles / device.clock_mhz
            found.append(
                Advice(f"{text} this takes {after:.2f} µs, not {profile.duration_us:.2f}.", after)
            )

    changes, reused = _one_more_buffer(recording)
    if reused:
        attempt(
            f"MTE2 and V overlap {overlap:.0%} of the time; "
            f"{_more_buffers(profile, recording, reused)}",
            changes,
        )
    calls: list[Any] = [x for stream in recording.streams for x in stream if x.kind == VECTOR]
    if calls:
        worst = max(
            profile.trace.tables.functions, key=lambda function: function.calls * function.cycles
        )
        halved: Changes = {
            (x, "timing"): x.timing._replace(cycles=x.timing.cycles / 2) for x in calls
        }
        attempt(
            f"{worst.name} leads the vector time, at an IPC of {worst.ipc:.2f}, limited by "
            f"{worst.limit}; with half the vector time",
            halved,
        )
    if copies := np.count_nonzero(profile.trace.events["bytes"]):
        faster = device.model_copy(update={"hbm_tb_s": 2 * device.hbm_tb_s})
        attempt(
            f"HBM runs at {profile.hbm_tb_s / device.hbm_tb_s:.0%} of its peak; with twice the "
            "bandwidth, or half the bytes,",
            {},
            faster,
        )
        prompt = device.model_copy(
            update={
                name: getattr(device, name) / 2
                for name in ("hbm_latency_cycles", "l2_latency_cycles", "dma_issue_cycles")
            }
        )
        size = profile.trace.events["bytes"].sum() // copies
        attempt(
            f"The mean copy is {size} bytes; paying half the latency, as copies twice as long "
            "would,",
            {},
            prompt,
        )
    if not profile.warm:
        attempt(
            "This is a first launch; repeated, with the code and what fits in L2 at hand,",
            {},
            warm=True,
        )
    return sorted(found, key=lambda advice: advice.duration_us)
