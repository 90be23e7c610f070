"""The chain of instructions that a core's end waited for, one after another."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.profile.cores import CoreKind, Role
from ascendsim.profile.trace import NO_INDEX, WORK_KINDS, Event, Kind, Trace

_SAME_CYCLE = 1e-6
_TAKES_TIME = (*WORK_KINDS, Kind.RENDEZVOUS)


class Leg(NamedTuple):
    """The instructions of one line on one pipe; or, without a name and a line, issuing."""

    seat: int  # The place of the core in its block.
    pipe: int
    name: int = NO_INDEX
    line: int = NO_INDEX


class Hop(Enum):
    """The latency from a signal to the end of its wait."""

    BETWEEN_PIPES = auto()
    BETWEEN_CORES = auto()


Path = dict[Leg | Hop, float]  # The cycles of each part.


def critical_path(
    trace: Trace,
    group: Sequence[CoreKind],
    spans: Sequence[tuple[float, float]],
    core: int,
    device: Device,
) -> Path:
    """Walks back from a core's last instruction, always to whatever held the present one up."""
    return _Walk(trace, group, spans, core, device).to_the_start()


class _Walk:
    """It stands on one pipe of one core at a time, and reads that core's events backwards."""

    def __init__(
        self,
        trace: Trace,
        group: Sequence[CoreKind],
        spans: Sequence[tuple[float, float]],
        core: int,
        device: Device,
    ) -> None:
        self._longest_issue_cycles = max(
            device.scalar_flag_cycles,
            device.scalar_queue_cycles,
            device.scalar_copy_cycles,
            device.scalar_vector_cycles,
            device.scalar_cube_cycles,
            device.scalar_access_cycles,
        )
        self._trace = trace
        self._scalar_pipes = [kind.index_of(Role.SCALAR) for kind in group]
        self._spans = spans
        self._totals: Path = defaultdict(float)
        self._known: dict[int, tuple[int, list[Event]]] = {}  # By core: its first row, its events.
        self._enter(core)
        self._now = spans[core][0]
        self._pipe = self._scalar_pipe
        self._position = -1
        if self._events:
            last = max(range(len(self._events)), key=lambda index: self._events[index].end)
            self._position = last
            self._now = self._events[last].end
            self._pipe = self._events[last].pipe

    def _enter(self, core: int) -> None:
        if core not in self._known:
            self._known[core] = (self._trace.of_core(core).start, self._trace.events_of(core))
        self._core = core
        self._first_row, self._events = self._known[core]
        self._seat = core % len(self._scalar_pipes)
        self._scalar_pipe = self._scalar_pipes[self._seat]

    def _charge(self, part: Leg | Hop, back_to: float) -> None:
        self._totals[part] += self._now - back_to
        self._now = back_to

    def _charge_issuing(self, back_to: float) -> None:
        self._charge(Leg(self._seat, self._scalar_pipe), back_to)

    def to_the_start(self) -> Path:
        followed: set[int] = set()  # In a file from elsewhere, the causes could form a ring.
        while self._position >= 0:
            row = self._first_row + self._position
            event = self._events[self._position]
            self._position -= 1
            if event.pipe != self._pipe:
                if self._pipe == self._scalar_pipe:
                    self._follow_a_full_queue(event)
                continue
            if self._pipe == self._scalar_pipe and event.end < self._now:
                self._charge_issuing(event.end)
            if self._held_up_by(event) and row not in followed:
                followed.add(row)
                self._follow(event)
                continue
            if event.kind in _TAKES_TIME and event.start < self._now:
                self._charge(Leg(self._seat, self._pipe, event.name, event.line), event.start)
            if event.issue >= self._now - _SAME_CYCLE:
                self._pipe = self._scalar_pipe
                self._follow_a_full_queue(event)
        self._charge_issuing(self._spans[self._core][0])
        return self._totals

    def _follow_a_full_queue(self, event: Event) -> None:
        """If the scalar pipe had to wait for a place for it, goes to what left that place."""
        if self._position < 0 or event.pipe == self._scalar_pipe or event.issue > self._now:
            return
        previous = self._events[self._position]
        ready = previous.end if previous.pipe == self._scalar_pipe else previous.issue
        earliest_end = event.issue - self._longest_issue_cycles - _SAME_CYCLE
        if earliest_end < ready:
            return
        for position in range(self._position, -1, -1):
            holder = self._events[position]
            if holder.pipe == event.pipe and holder.end <= event.issue:
                if holder.end >= earliest_end:
                    self._charge_issuing(holder.end)
                    self._pipe = holder.pipe
                    self._position = position
                return

    def _held_up_by(self, event: Event) -> bool:
        waited = event.cause != NO_INDEX and event.end > event.start
        return waited and event.end >= self._now - _SAME_CYCLE

    def _follow(self, wait: Event) -> None:
        source_core = int(self._trace.events["core"][wait.cause])
        hop = Hop.BETWEEN_PIPES
        if source_core != self._core:
            hop = Hop.BETWEEN_CORES
            self._enter(source_core)
        self._position = wait.cause - self._first_row
        cause = self._events[self._position]
        self._pipe = cause.pipe
        # Under unit flags the two instructions overlap, so the wait ends before its signal. Then
        # the earlier one counts only up to there.
        self._charge(hop, min(self._now, cause.end))
