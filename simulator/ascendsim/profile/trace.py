"""The one record of a launch from which every view is drawn."""

import posixpath
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ascendsim.profile.ranges import Amount, Count, Cycles
from ascendsim_isa.formats.dtypes import Array

NO_INDEX = -1

# One row for each instruction, core by core in program order. Times are cycles from the start of
# the first core. Saved profiles hold these rows as they are, so a change here is a new format.
EVENT = np.dtype(
    [
        ("core", "<i4"),
        ("name", "<i4"),  # This and the next three index the Tables.
        ("line", "<i4"),
        ("subject", "<i4"),
        ("function", "<i4"),  # NO_INDEX unless it is a vector call.
        ("cause", "<i4"),  # The row that a wait waited for, on any core; or NO_INDEX.
        ("issue", "<f8"),
        ("start", "<f8"),
        ("end", "<f8"),
        ("bytes", "<i8"),
        ("pipe", "i1"),  # Indexes the pipes of the core's kind.
        ("kind", "i1"),
        ("reason", "i1"),
        ("flag", "i1"),  # The id of the flag that is set or waited for; or NO_INDEX.
    ]
)


class Kind(IntEnum):
    """What an event is. Saved profiles hold these numbers."""

    SIGNAL = 0
    WAIT = 1
    COPY = 2
    VECTOR = 3
    SCALAR = 4
    BARRIER = 5
    RENDEZVOUS = 6
    CUBE = 7


WORK_KINDS = (Kind.COPY, Kind.VECTOR, Kind.SCALAR, Kind.CUBE)


class Reason(IntEnum):
    """What a wait, or the signal that ends it, is for. Saved profiles hold these numbers."""

    NONE = 0  # The event is neither a wait nor a signal.
    FREE_BUFFER = 1
    FILLED_BUFFER = 2
    FLAG = 3
    CROSS_CORE_FLAG = 4
    BARRIER = 5  # One that the kernel asked for, or that is part of a call.
    AUTO_SYNC = 6  # One that the compiler puts around a scalar access.
    MUTEX = 7
    UNIT_FLAG = 8


class Line(NamedTuple):
    """`path` is relative to the folder in which the launch ran, or is a bare name."""

    path: str
    number: Count
    text: str

    @property
    def location(self) -> str:
        return f"{posixpath.basename(self.path)}:{self.number}"


class Function(NamedTuple):
    """A vector function. `ipc` counts compute instructions, of which a cycle can take two."""

    name: str
    calls: Count
    cycles: Cycles
    instructions: Count
    ipc: Amount
    limit: str
    assumed: tuple[str, ...]

    @property
    def total_cycles(self) -> float:
        return self.calls * self.cycles


class Slot(NamedTuple):
    """One instruction inside a vector function. Cycles count from the function's start."""

    name: str
    line: Line | None  # None for what the compiler adds, such as a spill.
    trip: Count | None  # Of the innermost loop around it.
    port: str
    dispatch: Count
    issue: Count
    done: Count
    wait_cycles: Count  # How much later it issues than its dispatch allows.
    waits_for: str


class Tables(BaseModel):
    names: list[str]
    subjects: list[str]
    lines: list[Line]
    functions: list[Function]
    listing: list[Line]  # The source of every function that issued something.
    # The entries of `names` that stand for copies inside a block, on a pipe that also reaches GM.
    local_copies: list[int] = []
    schedules: list[list[Slot]] = []  # For each of `functions`, the first trips of its loops.


class Event(NamedTuple):
    """A row of the trace as Python numbers, which a loop reads faster than NumPy's."""

    kind: int
    pipe: int
    name: int
    line: int
    subject: int
    reason: int
    cause: int
    issue: float
    start: float
    end: float
    bytes: int


@dataclass(frozen=True, eq=False)
class Trace:
    events: Array
    tables: Tables

    def of_core(self, core: int) -> slice:
        start, end = np.searchsorted(self.events["core"], (core, core + 1))
        return slice(int(start), int(end))

    def events_of(self, core: int) -> list[Event]:
        rows = self.events[self.of_core(core)][list(Event._fields)].tolist()
        return [Event._make(row) for row in rows]

    def work_on(self, core: int, pipe: int) -> Array:
        """The events that keep one pipe of one core busy."""
        events = self.events[self.of_core(core)]
        work: Array = events[is_work(events) & (events["pipe"] == pipe)]
        return work


def is_work(events: Array) -> Array:
    return np.isin(events["kind"], WORK_KINDS)


def busy_stretches(events: Array) -> tuple[Array, Array]:
    """The starts and ends of one pipe's events, each cut to the part that no earlier one covers."""
    ends = np.maximum.accumulate(events["end"])
    starts = np.maximum(events["start"], np.append(0, ends)[:-1])
    return starts, ends


def busy_before(events: Array, times: Array) -> Array:
    """The time before each of `times` that lies inside some event of one pipe of one core."""
    if not len(events):
        return np.zeros(len(times))
    starts, ends = busy_stretches(events)
    lengths = ends - starts
    busy_at_end = np.cumsum(lengths)
    edges = np.column_stack([starts, ends])
    levels = np.column_stack([busy_at_end - lengths, busy_at_end])
    return np.asarray(np.interp(times, edges.ravel(), levels.ravel()))
