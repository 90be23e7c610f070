"""The header of a saved profile of format 2, and the checks that it and the events agree.

Views trust what they are given, so whatever they rely on is checked here.
"""

from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from ascendsim.profile.cores import CoreKind, Role
from ascendsim.profile.cube_work import CubeWork
from ascendsim.profile.ranges import MOST_BYTES, Cycles, WholeCycles
from ascendsim.profile.result import Advice, Buffer, Traffic
from ascendsim.profile.trace import NO_INDEX, Kind, Reason, Tables
from ascendsim_isa.formats.dtypes import Array

# Times are sums of floats, so two that should be equal may differ by rounding.
_SLACK_CYCLES = 1e-3
_SLACK_SHARE = 1e-9


class Header(BaseModel):
    """Fields that are not named here are ignored, so a later release may add some."""

    kernel: str
    device: dict[str, object]  # Not a Device: that gains fields from release to release.
    warm: bool
    cycles: WholeCycles
    launch_cycles: Cycles
    first_launch_cycles: Cycles
    core_kinds: list[CoreKind]
    group: list[str] = Field(min_length=1)  # The name of the kind of each core in a block.
    core_spans: list[tuple[Cycles, Cycles]] = Field(min_length=1)
    busy_cycles: list[list[FiniteFloat]]  # Rounding can leave one just under zero.
    traffic: Traffic
    notes: dict[str, str]
    warnings: list[str]
    memory_maps: dict[str, list[Buffer]]  # By the name of the memory.
    assumed_timings: list[str]
    caveats: list[str] | None = None  # The oldest files have none.
    advice: list[Advice]
    tables: Tables
    # The first files of format 2 lack these.
    cube_work: list[CubeWork] = []
    working_cycles: list[list[Cycles]] = []
    limits: list[Advice] = []

    def cores_of_a_block(self) -> tuple[CoreKind, ...]:
        by_name = {kind.name: kind for kind in self.core_kinds}
        return tuple(by_name[name] for name in self.group)


def require_consistent(header: Header, events: Array) -> None:
    _check_kinds(header)
    _check_cores(header)
    _check_indexes(header, events)
    _check_times(header, events)


def _require(holds: bool | np.bool_, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _distinct(names: Iterable[str]) -> bool:
    listed = list(names)
    return len(set(listed)) == len(listed)


def _check_kinds(header: Header) -> None:
    kinds = [kind.name for kind in header.core_kinds]
    memories = [memory.name for kind in header.core_kinds for memory in kind.memories]
    _require(_distinct(kinds), "two kinds of core have one name")
    _require(set(header.group) == set(kinds), "its group and its kinds of core differ")
    _require(_distinct(memories), "two memories have one name")
    _require(set(header.memory_maps) <= set(memories), "it maps a memory that no core has")
    for kind in header.core_kinds:
        _require(_distinct(pipe.name for pipe in kind.pipes), "two pipes of a core have one name")
        _require(kind.has(Role.SCALAR), "a kind of core has no scalar pipe")


def _check_cores(header: Header) -> None:
    blocks, spare_cores = divmod(len(header.core_spans), len(header.group))
    _require(spare_cores == 0, "its cores do not make whole blocks")
    pipes = [len(kind.pipes) for kind in header.cores_of_a_block()] * blocks
    counted = [len(busy) for busy in header.busy_cycles]
    _require(counted == pipes, "its busy times do not match its cores and pipes")
    if header.working_cycles:
        counted = [len(working) for working in header.working_cycles]
        _require(counted == pipes, "its working times do not match its cores and pipes")
    for (start, end), busy in zip(header.core_spans, header.busy_cycles, strict=True):
        _require(start <= end, "a core ends before it starts")
        _require(min(busy) >= -_slack(end), "a pipe is busy for less than no time")
        _require(max(busy) <= end - start + _slack(end), "a pipe is busy after its core has ended")
        # The duration is rounded to whole cycles.
        _require(end <= header.cycles + 1 + _slack(end), "a core ends after the launch")


def _slack(cycles: float) -> float:
    return _SLACK_CYCLES + _SLACK_SHARE * cycles


def _check_indexes(header: Header, events: Array) -> None:
    tables = header.tables
    ranges = {
        "core": range(len(header.core_spans)),
        "name": range(len(tables.names)),
        "line": range(len(tables.lines)),
        "subject": range(len(tables.subjects)),
        "function": range(NO_INDEX, len(tables.functions)),
        "cause": range(NO_INDEX, len(events)),
        "bytes": range(MOST_BYTES),
        "kind": range(len(Kind)),
        "reason": range(len(Reason)),
    }
    for column, allowed in ranges.items():
        inside = (events[column] >= allowed.start) & (events[column] < allowed.stop)
        _require(inside.all(), f"the {column} of an event is out of range")
    _require(np.all(np.diff(events["core"]) >= 0), "its events are not in the order of the cores")
    pipes_of_core = np.array([len(busy) for busy in header.busy_cycles])
    inside = (events["pipe"] >= 0) & (events["pipe"] < pipes_of_core[events["core"]])
    _require(inside.all(), "an event is on a pipe that its core does not have")
    caused = events["cause"] != NO_INDEX
    _require(np.all(events["kind"][caused] == Kind.WAIT), "an event that is no wait has a cause")


def _check_times(header: Header, events: Array) -> None:
    spans = np.array(header.core_spans)
    slack = _slack(spans.max())
    earliest = spans[events["core"], 0] - slack
    latest = spans[events["core"], 1] + slack
    for column in ("issue", "start", "end"):
        inside = (events[column] >= earliest) & (events[column] <= latest)  # No NaN passes.
        _require(inside.all(), "an event lies outside the time in which its core ran")
    _require(np.all(events["start"] <= events["end"] + slack), "an event ends before it starts")
