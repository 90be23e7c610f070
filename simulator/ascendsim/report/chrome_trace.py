"""The Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from ascendsim.profile.result import Result
from ascendsim.profile.trace import Kind, Line
from ascendsim.report.text import core_label

Event = dict[str, object]
_NANOSECONDS_PER_US = 1000
_THREAD_IDS_PER_PIPE = 1000
_COLUMNS = [
    "pipe",
    "kind",
    "name",
    "line",
    "subject",
    "reason",
    "flag",
    "cause",
    "bytes",
    "start",
    "end",
]


class Slice(NamedTuple):
    """An instruction, in microseconds. `lane` keeps apart those of one pipe that overlap."""

    row: int
    pipe: int
    lane: int
    kind: int
    name: str
    line: Line
    subject: str
    reason: int
    flag: int
    cause: int
    size_bytes: int
    start_us: float
    end_us: float


def slices(result: Result, core: int) -> Iterator[Slice]:
    rows = result.trace.of_core(core)
    tables = result.trace.tables
    mhz = result.device.clock_mhz
    lanes: list[list[float]] = [[] for _ in result.kind_of(core).pipes]
    for row, event in enumerate(result.trace.events[rows][_COLUMNS].tolist(), rows.start):
        pipe, kind, name, line, subject, reason, flag, cause, size_bytes, start, end = event
        start_us = _microseconds(start, mhz)
        end_us = _microseconds(end, mhz)
        lane = _take_lane(lanes[pipe], start_us, end_us)
        yield Slice(
            row,
            pipe,
            lane,
            kind,
            tables.names[name],
            tables.lines[line],
            tables.subjects[subject],
            reason,
            flag,
            cause,
            size_bytes,
            start_us,
            end_us,
        )


def _microseconds(cycles: float, mhz: float) -> float:
    """Rounded to nanoseconds, as viewers hold times, so that a slice ends where the next starts."""
    return round(cycles * _NANOSECONDS_PER_US / mhz) / _NANOSECONDS_PER_US


def _take_lane(busy_until_us: list[float], start_us: float, end_us: float) -> int:
    """Books the first lane that is free, or else a new one."""
    for lane, until_us in enumerate(busy_until_us):
        if until_us <= start_us:
            busy_until_us[lane] = end_us
            return lane
    busy_until_us.append(end_us)
    return len(busy_until_us) - 1


def metadata(name: str, pid: object, tid: object = 0, /, **args: object) -> Event:
    return {"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args}


def complete(item: Slice, pid: object, tid: object, name: str, args: Event) -> Event:
    return {
        "ph": "X",
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": item.start_us,
        "dur": duration_us(item),
        "args": args,
    }


def duration_us(item: Slice) -> float:
    return round(item.end_us - item.start_us, 3)


def perfetto_json(result: Result) -> str:
    events = [event for core in range(result.cores) for event in _perfetto_events(result, core)]
    about = {"kernel": result.kernel, "device": result.device.name, "origin": "ascendsim estimate"}
    return json.dumps({"displayTimeUnit": "ns", "otherData": about, "traceEvents": events})


def _perfetto_events(result: Result, core: int) -> Iterator[Event]:
    pid = core + 1
    pipes = result.kind_of(core).pipes
    most_pipes = max(len(kind.pipes) for kind in result.group)
    yield metadata("process_name", pid, name=f"core {core_label(result, core)}")
    yield metadata("process_sort_index", pid, sort_index=core)
    threads: dict[int, str] = {}
    for item in slices(result, core):
        if item.end_us == item.start_us and item.kind in (Kind.SIGNAL, Kind.WAIT):
            continue
        # Perfetto takes thread ids to be unique across processes.
        tid = (pid * most_pipes + item.pipe) * _THREAD_IDS_PER_PIPE + item.lane
        threads[tid] = pipes[item.pipe].name
        if item.lane:
            threads[tid] += f" +{item.lane}"
        args: Event = {
            "code": item.line.location,
            "source": item.line.text.strip(),
            "on": item.subject,
            "bytes": item.size_bytes,
        }
        event = complete(item, pid, tid, item.name, args)
        event["cat"] = "wait" if item.kind == Kind.WAIT else "work"
        yield event
    for tid, name in threads.items():
        yield metadata("thread_name", pid, tid, name=name)
