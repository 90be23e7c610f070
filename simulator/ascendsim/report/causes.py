"""Accounts for cycles by their cause: a pipe's idle time, and the critical path."""

from collections import defaultdict
from typing import NamedTuple

from ascendsim.profile.cores import Role
from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, WORK_KINDS, Kind, Reason

_SAME_CYCLE = 1e-6
_TAKES_TIME = (*WORK_KINDS, Kind.RENDEZVOUS)


class Part(NamedTuple):
    """Cycles that went to one cause. `where` is a pipe, or a place in the source."""

    where: str
    what: str
    cycles: float


class _Event(NamedTuple):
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


def _events_of(result: Result, core: int) -> list[_Event]:
    events = result.trace.events[result.trace.of_core(core)]
    return [_Event._make(row) for row in events[list(_Event._fields)].tolist()]


def _ranked(totals: dict[tuple[str, str], float]) -> list[Part]:
    parts = [Part(where, what, cycles) for (where, what), cycles in totals.items() if cycles > 0]
    return sorted(parts, key=lambda part: -part.cycles)


def idle_time(result: Result, core: int) -> list[Part]:
    """Pipe by pipe, what each one waited for while it did no work."""
    events = _events_of(result, core)
    parts = []
    for pipe in range(len(result.kind_of(core).pipes)):
        parts += _idle_on(result, core, pipe, events)
    return parts


def _idle_on(result: Result, core: int, pipe: int, events: list[_Event]) -> list[Part]:
    kind = result.kind_of(core)
    role = kind.pipes[pipe].role
    now, core_end = result.core_spans[core]
    totals: dict[str, float] = defaultdict(float)
    for event in events:
        if event.pipe != pipe:
            continue
        if role is not Role.SCALAR:
            totals["the scalar pipe to issue its next instruction"] += max(0, event.start - now)
        spent = event.end - max(now, event.start)
        now = max(now, event.end)
        if spent <= 0:
            continue
        if event.kind == Kind.WAIT:
            totals[_awaited(result, core, event)] += spent
        elif event.kind == Kind.COPY and role in (Role.LOAD, Role.STORE):
            streaming = event.bytes / result.device.dma_bytes_per_cycle
            totals["memory: latency, and the other cores' requests"] += max(0, spent - streaming)
        elif event.kind in (Kind.BARRIER, Kind.RENDEZVOUS):
            totals[result.trace.tables.names[event.name]] += spent
    if role is Role.SCALAR:  # It works until it has issued the last instruction of any pipe.
        now = max([now, *(event.issue for event in events)])
    totals["nothing: it has finished"] += core_end - now
    where = result.pipe_label(kind, pipe)
    return _ranked({(where, what): cycles for what, cycles in totals.items()})


def _awaited(result: Result, core: int, wait: _Event) -> str:
    tables = result.trace.tables
    if wait.reason in (Reason.BARRIER, Reason.AUTO_SYNC):
        subject = "a barrier"
    else:
        subject = tables.subjects[wait.subject]
    text = f"{subject} ({tables.names[wait.name]})"
    if wait.cause == NO_INDEX:
        return text
    cause = result.trace.events[wait.cause]
    source_core = int(cause["core"])
    text += f", from {result.pipe_label(result.kind_of(source_core), int(cause['pipe']))}"
    if source_core != core:
        text += f" of core {source_core}"
    return text


def critical_path(result: Result, core: int) -> list[Part]:
    """Walks back from a core's last instruction, always to whatever held the present one up."""
    return _Walk(result, core).to_the_start()


class _Walk:
    """It stands on one pipe of one core at a time, and reads that core's events backwards."""

    def __init__(self, result: Result, core: int) -> None:
        self._result = result
        self._totals: dict[tuple[str, str], float] = defaultdict(float)
        self._known: dict[int, tuple[int, list[_Event]]] = {}  # By core: its first row, its events.
        self._enter(core)
        self._now = result.core_spans[core][0]
        self._pipe = self._scalar_pipe
        self._position = -1
        if self._events:
            last = max(range(len(self._events)), key=lambda index: self._events[index].end)
            self._position = last
            self._now = self._events[last].end
            self._pipe = self._events[last].pipe

    def _enter(self, core: int) -> None:
        if core not in self._known:
            first_row = self._result.trace.of_core(core).start
            self._known[core] = (first_row, _events_of(self._result, core))
        self._core = core
        self._first_row, self._events = self._known[core]
        self._kind = self._result.kind_of(core)
        self._scalar_pipe = self._kind.index_of(Role.SCALAR)

    def _charge(self, where: str, what: str, back_to: float) -> None:
        self._totals[where, what] += self._now - back_to
        self._now = back_to

    def _charge_issuing(self, back_to: float) -> None:
        where = self._result.pipe_label(self._kind, self._scalar_pipe)
        self._charge(where, "issuing instructions", back_to)

    def to_the_start(self) -> list[Part]:
        tables = self._result.trace.tables
        followed: set[int] = set()  # In a file from elsewhere, the causes could form a ring.
        while self._position >= 0:
            row = self._first_row + self._position
            event = self._events[self._position]
            self._position -= 1
            if event.pipe != self._pipe:
                continue
            if self._pipe == self._scalar_pipe and event.end < self._now:
                self._charge_issuing(event.end)
            if self._held_up_by(event) and row not in followed:
                followed.add(row)
                self._follow(event)
                continue
            if event.kind in _TAKES_TIME and event.start < self._now:
                pipe = self._result.pipe_label(self._kind, self._pipe)
                what = f"{tables.names[event.name]} on {pipe}"
                self._charge(tables.lines[event.line].location, what, event.start)
            if event.issue >= self._now - _SAME_CYCLE:
                self._pipe = self._scalar_pipe
        self._charge_issuing(self._result.core_spans[self._core][0])
        return _ranked(self._totals)

    def _held_up_by(self, event: _Event) -> bool:
        waited = event.cause != NO_INDEX and event.end > event.start
        return waited and event.end >= self._now - _SAME_CYCLE

    def _follow(self, wait: _Event) -> None:
        source_core = int(self._result.trace.events["core"][wait.cause])
        where = "between pipes"
        if source_core != self._core:
            where = "between cores"
            self._enter(source_core)
        self._position = wait.cause - self._first_row
        cause = self._events[self._position]
        self._pipe = cause.pipe
        self._charge(where, "flag latency", min(self._now, cause.end))
