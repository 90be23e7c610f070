"""The Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, Kind, Line
from ascendsim.report.text import core_name
from ascendsim.support.files import FilePath, encoded, replacing

Event = dict[str, object]
_NANOSECONDS_PER_US = 1000
_THREAD_IDS_PER_PIPE = 1000
_FIRST_MARKER_LANE = 500
_MARKER_US = 0.002  # The end of an arrow lies in its middle, so that viewers bind it there.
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


def duration_us(item: Slice) -> float:
    return round(item.end_us - item.start_us, 3)


def write_trace(file: BinaryIO, heading: Event, batches: Iterable[str]) -> None:
    """Each batch is the JSON of some events, with commas between. A trace can take gigabytes."""
    opening = json.dumps(heading | {"traceEvents": []}).removesuffix("]}")
    file.write(encoded(opening))
    separator = ""
    for batch in filter(None, batches):
        file.write(encoded(separator + batch))
        separator = ","
    file.write(b"]}")


def batch_of(events: Iterable[Event]) -> str:
    return json.dumps(list(events))[1:-1]


def save_perfetto(result: Result, path: FilePath) -> None:
    about = {"kernel": result.kernel, "device": result.device.name, "origin": "ascendsim estimate"}
    arrows = _arrows_between_cores(result)
    processes = (_Process(result, core, arrows) for core in range(result.cores))
    batches = (batch_of(process.events()) for process in processes)
    with replacing(path) as file:
        write_trace(file, {"displayTimeUnit": "ns", "otherData": about}, batches)


def _arrows_between_cores(result: Result) -> dict[int, list[int]]:
    """For each row at either end of some, their ids. An arrow's id is the row of its wait."""
    events = result.trace.events
    waits = np.flatnonzero(events["cause"] != NO_INDEX)
    signals = events["cause"][waits]
    crosses = events["core"][waits] != events["core"][signals]
    arrows = defaultdict(list)
    for wait, signal in zip(waits[crosses].tolist(), signals[crosses].tolist(), strict=True):
        arrows[wait].append(wait)
        arrows[signal].append(wait)
    return dict(arrows)


class _Process:
    """One core in Perfetto."""

    def __init__(self, result: Result, core: int, arrows: dict[int, list[int]]) -> None:
        self._result = result
        self._core = core
        self._arrows = arrows
        self._pid = core + 1
        self._pipes = result.kind_of(core).pipes
        self._most_pipes = max(len(kind.pipes) for kind in result.group)
        self._threads: dict[int, str] = {}
        self._marker_lanes: list[list[float]] = [[] for _ in self._pipes]

    def _thread(self, pipe: int, lane: int) -> int:
        # Perfetto takes thread ids to be unique across processes.
        tid = (self._pid * self._most_pipes + pipe) * _THREAD_IDS_PER_PIPE + lane
        if tid not in self._threads:
            name = self._pipes[pipe].name
            if lane >= _FIRST_MARKER_LANE:
                name += " flags"
            if lane % _FIRST_MARKER_LANE:
                name += f" +{lane % _FIRST_MARKER_LANE}"
            self._threads[tid] = name
        return tid

    def events(self) -> Iterator[Event]:
        name = core_name(self._result, self._core)
        yield metadata("process_name", self._pid, name=name)
        yield metadata("process_sort_index", self._pid, sort_index=self._core)
        if self._result.cube_cores:
            for pipe in range(len(self._pipes)):
                self._thread(pipe, 0)
        for item in slices(self._result, self._core):
            if item.end_us > item.start_us or item.kind not in (Kind.SIGNAL, Kind.WAIT):
                category = "wait" if item.kind == Kind.WAIT else "work"
                yield self._slice(item, category)
            if item.row in self._arrows:
                yield from self._ends_of_arrows(item)
        for tid, name in self._threads.items():
            yield metadata("thread_name", self._pid, tid, name=name)

    def _slice(self, item: Slice, category: str) -> Event:
        args: Event = {
            "code": item.line.location,
            "source": item.line.text.strip(),
            "on": item.subject,
            "bytes": item.size_bytes,
        }
        return {
            "ph": "X",
            "name": item.name,
            "cat": category,
            "pid": self._pid,
            "tid": self._thread(item.pipe, item.lane),
            "ts": item.start_us,
            "dur": duration_us(item),
            "args": args,
        }

    def _ends_of_arrows(self, item: Slice) -> Iterator[Event]:
        """Arrows join slices, and a set takes no time. So each end gets a marker of its own."""
        end_us = round(item.end_us + _MARKER_US, 3)
        lane = _FIRST_MARKER_LANE + _take_lane(self._marker_lanes[item.pipe], item.end_us, end_us)
        yield self._slice(item._replace(lane=lane, start_us=item.end_us, end_us=end_us), "flag")
        for arrow in self._arrows[item.row]:
            flow: Event = {
                "ph": "s",
                "name": "cross-core flag",
                "cat": "flag",
                "id": arrow,
                "pid": self._pid,
                "tid": self._thread(item.pipe, lane),
                "ts": round(item.end_us + _MARKER_US / 2, 3),
            }
            if arrow == item.row:
                flow |= {"ph": "f", "bp": "e"}
            yield flow
