"""Accounts for cycles by their cause: a pipe's idle time, and the critical path."""

from collections import defaultdict
from typing import NamedTuple

from ascendsim.profile.cores import Role
from ascendsim.profile.critical_path import Hop, Leg, critical_path
from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, Event, Kind, Reason
from ascendsim.report.text import block_noun

_HOPS = {Hop.BETWEEN_PIPES: "between pipes", Hop.BETWEEN_CORES: "between cores"}


class Part(NamedTuple):
    """Cycles that went to one cause. `where` is a pipe, or a place in the source."""

    where: str
    what: str
    cycles: float


def _ranked(totals: dict[tuple[str, str], float]) -> list[Part]:
    parts = [Part(where, what, cycles) for (where, what), cycles in totals.items() if cycles > 0]
    return sorted(parts, key=lambda part: -part.cycles)


def idle_time(result: Result, block: int) -> list[Part]:
    """Core by core and pipe by pipe, what each one waited for while it did no work."""
    parts = []
    for core in result.cores_in(block):
        events = result.trace.events_of(core)
        for pipe in range(len(result.kind_of(core).pipes)):
            parts += _idle_on(result, core, pipe, events)
    return parts


def _idle_on(result: Result, core: int, pipe: int, events: list[Event]) -> list[Part]:
    kind = result.kind_of(core)
    role = kind.pipes[pipe].role
    tables = result.trace.tables
    now, block_end = result.block_span(result.block_of(core))
    bytes_per_cycle = result.device.dma_bytes_per_cycle
    memory = "memory: latency, and the other cores' requests"
    if kind.has(Role.CUBE):
        bytes_per_cycle = result.device.cube_dma_bytes_per_cycle
        memory = "memory: latency, short rows, and the other cores' requests"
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
            if event.name not in tables.local_copies:
                totals[memory] += max(0, spent - event.bytes / bytes_per_cycle)
        elif event.kind in (Kind.BARRIER, Kind.RENDEZVOUS):
            totals[tables.names[event.name]] += spent
    if role is Role.SCALAR:  # It works until it has issued the last instruction of any pipe.
        now = max([now, *(event.issue for event in events)])
    totals["nothing: it has finished"] += block_end - now
    where = result.lane_label(core, pipe)
    return _ranked({(where, what): cycles for what, cycles in totals.items()})


def _awaited(result: Result, core: int, wait: Event) -> str:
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
    text += f", from {result.lane_label(source_core, int(cause['pipe']))}"
    source_block = result.block_of(source_core)
    if source_block != result.block_of(core):
        text += f" of {block_noun(result)} {source_block}"
    return text


def critical_parts(result: Result) -> list[Part]:
    """The critical path, with the cores of one kind taken together."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    path = critical_path(
        result.trace, result.group, result.core_spans, result.slowest_core, result.device
    )
    for part, cycles in path.items():
        totals[_where_and_what(result, part)] += cycles
    return _ranked(totals)


def _where_and_what(result: Result, part: Leg | Hop) -> tuple[str, str]:
    if isinstance(part, Hop):
        return _HOPS[part], "flag latency"
    pipe = result.pipe_label(result.group[part.seat], part.pipe)
    if part.name == NO_INDEX:
        return pipe, "issuing instructions"
    tables = result.trace.tables
    return tables.lines[part.line].location, f"{tables.names[part.name]} on {pipe}"
