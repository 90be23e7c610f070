"""Where the time went, read from the trace."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascendsim.report.advice import Advice
from ascendsim.report.profile import Profile
from ascendsim.report.text import is_work, table
from ascendsim.report.trace import Function, Line, Trace
from ascendsim_isa.errors import printable
from ascendsim_isa.instructions import (
    BARRIER,
    COPY,
    PIPE_NAMES,
    PIPES,
    RENDEZVOUS,
    SCALAR,
    VECTOR,
    WAIT,
    S,
)

_SHOWN_ROWS = 8
_SAME_CYCLE = 1e-6


class Part(NamedTuple):
    """Cycles that went to one cause. `where` is a pipe, or a place in the source."""

    where: str
    what: str
    cycles: float


class HotLine(NamedTuple):
    """Calls and busy cycles are means over the cores."""

    line: Line
    pipe: str
    calls: float
    cycles: float


@dataclass(frozen=True)
class Explanation:
    """`idle` and `critical_path` are of `core`, the one that ends last, which ran for `cycles`."""

    core: int
    cycles: float
    idle: list[Part]
    critical_path: list[Part]
    hot_lines: list[HotLine]
    functions: list[Function]
    advice: list[Advice]

    def tables(self) -> dict[str, list[tuple[str, ...]]]:
        def parts(found: list[Part]) -> list[tuple[str, ...]]:
            shown = [part for part in found if part.cycles >= 0.005 * self.cycles]
            return [
                (f"{x.cycles:,.0f}", f"{x.cycles / self.cycles:.0%}", x.where, x.what)
                for x in shown
            ]

        return {
            f"Idle time on core {self.core}": [
                ("cycles", "share", "pipe", "waiting for"),
                *parts(self.idle),
            ],
            "Critical path": [
                ("cycles", "share", "where", "what"),
                *parts(self.critical_path)[:_SHOWN_ROWS],
            ],
            "Hot lines, per core": [
                ("cycles", "calls", "pipe", "line", "source"),
                *(
                    (
                        f"{x.cycles:,.0f}",
                        f"{x.calls:.4g}",
                        x.pipe,
                        x.line.location,
                        x.line.text.strip()[:70],
                    )
                    for x in self.hot_lines[:_SHOWN_ROWS]
                ),
            ],
            "Vector functions": [
                ("cycles", "calls", "IPC of 2", "function", "limited by"),
                *(
                    (f"{x.cycles:,.0f}", str(x.calls), f"{x.ipc:.2f}", x.name[:60], x.limit)
                    for x in self.functions[:_SHOWN_ROWS]
                ),
            ],
        }

    def __str__(self) -> str:
        sections = [
            f"{title}\n{table(rows, (0, 1), '  ')}"
            for title, rows in self.tables().items()
            if rows[1:]
        ]
        advice = [printable(f"  {item.text}") for item in self.advice] or [
            "  No change that was tried gains 3%."
        ]
        return "\n\n".join([*sections, "\n".join(["Advice", *advice])])


def explain(profile: Profile) -> Explanation:
    trace, core = profile.trace, profile.slowest_core
    start, end = profile.core_spans[core]
    return Explanation(
        core,
        max(1, end - start),
        [part for pipe in PIPES for part in _idle(profile, core, pipe)],
        _critical_path(trace, core, start),
        _hot_lines(trace, profile.cores),
        sorted(trace.tables.functions, key=lambda function: -function.calls * function.cycles),
        profile.advice,
    )


def _ranked(totals: dict[tuple[str, str], float]) -> list[Part]:
    return sorted(
        (Part(*key, cycles) for key, cycles in totals.items() if cycles > 0),
        key=lambda x: -x.cycles,
    )


def _idle(profile: Profile, core: int, pipe: int) -> list[Part]:
    trace, (now, core_end) = profile.trace, profile.core_spans[core]
    events, tables = trace.events[trace.of_core(core)], trace.tables
    totals: dict[str, float] = defaultdict(float)
    columns = events[events["pipe"] == pipe][
        ["kind", "name", "subject", "cause", "start", "end", "bytes"]
    ]
    for kind, name, subject, cause, start, end, size in columns.tolist():
        if pipe != S:
            totals["the scalar pipe to issue its next instruction"] += max(0, start - now)
        spent, now = end - max(now, start), max(now, end)
        if spent <= 0:
            continue
        if kind == WAIT:
            reason = tables.subjects[subject] or "a barrier"
            totals[
                f"{reason} ({tables.names[name]}), from {PIPE_NAMES[trace.events['pipe'][cause]]}"
            ] += spent
        elif kind == COPY:
            totals["memory: latency, and the other cores' requests"] += max(
                0, spent - size / profile.device.dma_bytes_per_cycle
            )
        elif kind in (BARRIER, RENDEZVOUS):
            totals[tables.names[name]] += spent
    if pipe == S:
        now = max(now, events["issue"].max(initial=0))
    totals["nothing: it has finished"] += core_end - now
    return _ranked({(PIPE_NAMES[pipe], what): cycles for what, cycles in totals.items()})


def _critical_path(trace: Trace, core: int, core_start: float) -> list[Part]:
    """Walks back from the last instruction, always to whatever held the present one up."""
    rows, tables = trace.of_core(core), trace.tables
    events = trace.events[rows][
        ["kind", "pipe", "name", "line", "cause", "issue", "start", "end"]
    ].tolist()
    totals: dict[tuple[str, str], float] = defaultdict(float)
    row = max(range(len(events)), key=lambda k: events[k][-1], default=-1)
    now, pipe = (events[row][-1], events[row][1]) if events else (core_start, S)
    while row >= 0:
        kind, own_pipe, name, line, cause, issue, start, end = events[row]
        row -= 1
        if own_pipe != pipe:
            continue
        if pipe == S and end < now:
            totals["S", "issuing instructions"] += now - end
            now = end
        if kind == WAIT and end > start and end >= now - _SAME_CYCLE:
            row = cause - rows.start
            pipe, released = events[row][1], min(now, events[row][-1])
            totals["between pipes", "flag latency"] += now - released
            now = released
            continue
        if kind in (COPY, VECTOR, SCALAR, RENDEZVOUS) and start < now:
            totals[tables.lines[line].location, f"{tables.names[name]} on {PIPE_NAMES[pipe]}"] += (
                now - start
            )
            now = start
        if issue >= now - _SAME_CYCLE:
            pipe = S
    totals["S", "issuing instructions"] += now - core_start
    return _ranked(totals)


def _hot_lines(trace: Trace, cores: int) -> list[HotLine]:
    work, found = trace.events[is_work(trace.events)], []
    for pipe in PIPES:
        events = work[work["pipe"] == pipe]
        # Copies overlap; each gets the time by which it extends its pipe's busy stretch.
        before = np.where(np.diff(events["core"], prepend=-1) == 0, np.roll(events["end"], 1), 0)
        cycles = np.bincount(events["line"], events["end"] - np.maximum(events["start"], before))
        for line, calls in enumerate(np.bincount(events["line"])):
            if calls:
                found.append(
                    HotLine(
                        trace.tables.lines[line],
                        PIPE_NAMES[pipe],
                        float(calls / cores),
                        float(cycles[line] / cores),
                    )
                )
    return sorted(found, key=lambda hot: -hot.cycles)
