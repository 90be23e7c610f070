"""Accounts for cycles by their cause: a pipe's idle time, and the critical path."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ascendsim.profile.cores import Role
from ascendsim.profile.critical_path import Hop, Leg, critical_path
from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, Kind, Reason
from ascendsim.report.stretches import State, is_busy, kinds_of, memory_wait_cycles, stretches_of
from ascendsim.report.text import block_noun, shown

_HOPS = {Hop.BETWEEN_PIPES: "between pipes", Hop.BETWEEN_CORES: "between cores"}
_WORDS = {
    State.ISSUING: "issuing instructions",
    State.QUEUE_FULL: "a place in a pipe's full queue",
    State.STARVED: "the scalar pipe to issue its next instruction",
    State.FINISHED: "nothing: it has finished",
}


class Part(NamedTuple):
    """Cycles that went to one cause. `where` is a pipe, or a place in the source."""

    where: str
    what: str
    cycles: float


def _ranked(totals: dict[tuple[str, str], float]) -> list[Part]:
    parts = [Part(where, what, cycles) for (where, what), cycles in totals.items() if cycles > 0]
    return sorted(parts, key=lambda part: -part.cycles)


def idle_time(result: Result, block: int) -> list[Part]:
    """Core by core and pipe by pipe, what each one waited for while it was not busy."""
    parts = []
    for label, core, pipe in shown(result, None, block).lanes:
        stretches = stretches_of(result, core, pipe)
        idle = stretches[~is_busy(stretches)]
        examples, groups = kinds_of(result, idle)
        cycles = np.bincount(groups, idle["end"] - idle["start"])
        totals: dict[tuple[str, str], float] = defaultdict(float)
        for example, spent in zip(examples, cycles, strict=True):
            totals[label, describe(result, example)] += float(spent)
        parts += _ranked(totals)
    return parts


def memory_waits(result: Result, block: int) -> list[Part]:
    """The part of each pipe's busy time in which its copies waited for memory."""
    parts = []
    for label, core, pipe in shown(result, None, block).lanes:
        cycles = memory_wait_cycles(result, core, pipe, stretches_of(result, core, pipe)).sum()
        what = "memory: latency, and the other cores' requests"
        if result.kind_of(core).has(Role.CUBE):
            what = "memory: latency, short rows, and the other cores' requests"
        parts += _ranked({(label, what): float(cycles)})
    return parts


def describe(result: Result, stretch: np.void) -> str:
    """What the pipe is busy with, or what it waits for."""
    if stretch["row"] == NO_INDEX:
        return _WORDS[State(int(stretch["state"]))]
    tables = result.trace.tables
    event = result.trace.events[stretch["row"]]
    name: str = tables.names[event["name"]]
    if event["kind"] != Kind.WAIT:
        return name
    if event["reason"] in (Reason.BARRIER, Reason.AUTO_SYNC):
        text = f"a barrier ({name})"
    else:
        text = f"{tables.subjects[event['subject']]} ({name})"
    if event["cause"] == NO_INDEX:
        return text
    cause = result.trace.events[event["cause"]]
    source_core = int(cause["core"])
    text += f", from {result.lane_label(source_core, int(cause['pipe']))}"
    source_block = result.block_of(source_core)
    if source_block != result.block_of(int(event["core"])):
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
