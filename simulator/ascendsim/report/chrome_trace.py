"""The Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ascendsim.files import write_text
from ascendsim.report.profile import FilePath, Profile
from ascendsim.report.trace import Line
from ascendsim_isa.instructions import PIPE_NAMES, SIGNAL, WAIT

Event = dict[str, Any]
# Times are rounded to nanoseconds, as viewers hold them, so that one slice ends exactly where the
# next starts.
_NANOSECONDS_PER_US = 1000


class Slice(NamedTuple):
    """An instruction, in microseconds. `lane` keeps apart those of one pipe that overlap."""

    row: int
    pipe: int
    lane: int
    kind: int
    name: str
    line: Line
    subject: str
    cause: int
    size_bytes: int
    start_us: float
    end_us: float


def slices(profile: Profile, core: int) -> Iterator[Slice]:
    rows, tables, mhz = profile.trace.of_core(core), profile.trace.tables, profile.device.clock_mhz
    lanes: list[list[float]] = [[] for _ in PIPE_NAMES]
    columns = ["pipe", "kind", "name", "line", "subject", "cause", "bytes", "start", "end"]
    for row, event in enumerate(profile.trace.events[rows][columns].tolist(), rows.start):
        pipe, kind, name, line, subject, cause, size, start, end = event
        start, end = (
            round(time * _NANOSECONDS_PER_US / mhz) / _NANOSECONDS_PER_US for time in (start, end)
        )
        lane = next(
            (k for k, busy_until in enumerate(lanes[pipe]) if busy_until <= start), len(lanes[pipe])
        )
        lanes[pipe][lane : lane + 1] = [end]
        yield Slice(
            row,
            pipe,
            lane,
            kind,
            tables.names[name],
            tables.lines[line],
            tables.subjects[subject],
            cause,
            size,
            start,
            end,
        )


def metadata(name: str, pid: object, tid: object = 0, /, **args: object) -> Event:
    return {"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args}


def complete(item: Slice, pid: object, tid: object, name: str, args: Event) -> Event:
    duration = round(item.end_us - item.start_us, 3)
    return {
        "ph": "X",
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": item.start_us,
        "dur": duration,
        "args": args,
    }


def save_perfetto(profile: Profile, path: FilePath) -> None:
    events: list[Event] = []
    for core in range(profile.cores):
        pid, threads = core + 1, {}
        events += [
            metadata("process_name", pid, name=f"core {core}"),
            metadata("process_sort_index", pid, sort_index=core),
        ]
        for item in slices(profile, core):
            if item.kind in (SIGNAL, WAIT) and item.end_us == item.start_us:
                continue
            # Perfetto takes thread ids to be unique across processes.
            tid = (pid * len(PIPE_NAMES) + item.pipe) * 1000 + item.lane
            threads[tid] = PIPE_NAMES[item.pipe] + f" +{item.lane}" * bool(item.lane)
            args = {
                "code": item.line.location,
                "source": item.line.text.strip(),
                "on": item.subject,
                "bytes": item.size_bytes,
            }
            events.append(
                complete(item, pid, tid, item.name, args)
                | {"cat": "wait" if item.kind == WAIT else "work"}
            )
        events += [metadata("thread_name", pid, tid, name=name) for tid, name in threads.items()]
    about = {
        "kernel": profile.kernel,
        "device": profile.device.name,
        "origin": "ascendsim estimate",
    }
    write_text(
        path, json.dumps({"displayTimeUnit": "ns", "otherData": about, "traceEvents": events})
    )
