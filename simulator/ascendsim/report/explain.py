"""Where the time went, read from the trace."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ascendsim.profile.result import Advice, Result
from ascendsim.profile.trace import Function, Line, is_work
from ascendsim.report.causes import Part, critical_parts, idle_time, memory_waits
from ascendsim.report.text import block_noun, table, waves_text
from ascendsim_isa.errors import printable
from ascendsim_isa.formats.dtypes import Array

NO_ADVICE = (
    "No change that was tried gains 3%. Another tiling, layout or algorithm still may: see the "
    "limits, and search the tilings with ascendsim.explore."
)
_SHOWN_ROWS = 8
_SMALLEST_SHOWN_SHARE = 0.005

Row = tuple[str, ...]


class HotLine(NamedTuple):
    """Calls and busy cycles are means over the cores that have the pipe."""

    line: Line
    pipe: str
    calls: float
    cycles: float


@dataclass(frozen=True)
class Explanation:
    """`core` ends last, after `cycles`. The critical path leads back from its end, through any
    core, and `idle` is of all the cores of its block, which `place` names.
    """

    core: int
    place: str
    cycles: float
    idle: list[Part]
    memory_waits: list[Part]
    critical_path: list[Part]
    hot_lines: list[HotLine]
    functions: list[Function]
    advice: list[Advice]
    limits: list[Advice]
    waves: str = ""  # A sentence, if blocks had to wait for a core.

    def tables(self) -> dict[str, list[Row]]:
        """By title. The first row of each holds the headings."""
        return {
            f"Idle time on {self.place}": [
                ("cycles", "share", "pipe", "waiting for"),
                *self._part_rows(self.idle),
            ],
            f"Busy, but waiting for memory on {self.place}": [
                ("cycles", "share", "pipe", "waiting for"),
                *self._part_rows(self.memory_waits),
            ],
            "Critical path": [
                ("cycles", "share", "where", "what"),
                *self._part_rows(self.critical_path)[:_SHOWN_ROWS],
            ],
            "Hot lines, per core": [
                ("cycles", "calls", "pipe", "line", "source"),
                *map(_hot_line_row, self.hot_lines[:_SHOWN_ROWS]),
            ],
            "Vector functions": [
                ("cycles", "calls", "IPC of 2", "function", "limited by"),
                *map(_function_row, self.functions[:_SHOWN_ROWS]),
            ],
        }

    def _part_rows(self, parts: list[Part]) -> list[Row]:
        return [
            (f"{part.cycles:,.0f}", f"{part.cycles / self.cycles:.0%}", part.where, part.what)
            for part in parts
            if part.cycles >= _SMALLEST_SHOWN_SHARE * self.cycles
        ]

    def __str__(self) -> str:
        sections = [self.waves] if self.waves else []
        for title, rows in self.tables().items():
            if len(rows) > 1:
                sections.append(f"{title}\n{table(rows, right=(0, 1), indent='  ')}")
        advice = [row for item in self.advice for row in _advice_rows(item)] or [NO_ADVICE]
        sections.append("\n  ".join(["Advice", *map(printable, advice)]))
        if self.limits:
            limits = [printable(row) for item in self.limits for row in _advice_rows(item)]
            sections.append("\n  ".join(["Limits: how far the launch is from each bound", *limits]))
        return "\n\n".join(sections)


def _advice_rows(item: Advice) -> list[str]:
    if item.line is None:
        return [item.text]
    return [f"{item.line.location}  {item.line.text.strip()[:70]}", f"  {item.text}"]


def _hot_line_row(hot: HotLine) -> Row:
    source = hot.line.text.strip()[:70]
    return f"{hot.cycles:,.0f}", f"{hot.calls:.4g}", hot.pipe, hot.line.location, source


def _function_row(function: Function) -> Row:
    figures = (f"{function.cycles:,.0f}", str(function.calls), f"{function.ipc:.2f}")
    return *figures, function.name[:60], function.limit


def explain(result: Result) -> Explanation:
    core = result.slowest_core
    block = result.block_of(core)
    start, end = result.block_span(block)
    functions = result.trace.tables.functions
    return Explanation(
        core=core,
        place=f"{block_noun(result)} {block}",
        cycles=max(1, end - start),
        idle=idle_time(result, block),
        memory_waits=memory_waits(result, block),
        critical_path=critical_parts(result),
        hot_lines=_hot_lines(result),
        functions=sorted(functions, key=lambda function: -function.total_cycles),
        advice=result.advice,
        limits=result.limits,
        waves=_waves(result, block),
    )


def _waves(result: Result, block: int) -> str:
    waves = waves_text(result)
    if not waves:
        return ""
    start, _ = result.block_span(block)
    return (
        f"The {waves}. The one that ends last waited {start:,.0f} cycles for a free core, which is "
        f"{start / result.cycles:.0%} of the duration. Idle time and the critical path are of what "
        "followed."
    )


def _hot_lines(result: Result) -> list[HotLine]:
    trace = result.trace
    work = trace.events[is_work(trace.events)]
    found = []
    for kind in result.core_kinds:
        cores = result.cores_of(kind)
        on_these_cores = np.isin(work["core"], cores)
        for pipe in range(len(kind.pipes)):
            events = work[on_these_cores & (work["pipe"] == pipe)]
            label = result.pipe_label(kind, pipe)
            calls = np.bincount(events["line"]) / len(cores)
            cycles = np.bincount(events["line"], _added_cycles(events)) / len(cores)
            for index in np.flatnonzero(calls):
                line = trace.tables.lines[index]
                found.append(HotLine(line, label, float(calls[index]), float(cycles[index])))
    return sorted(found, key=lambda hot: -hot.cycles)


def _added_cycles(events: Array) -> Array:
    """Copies overlap, so each event gets the time by which it extends its pipe's busy stretch."""
    follows_on_its_core = np.diff(events["core"], prepend=-1) == 0
    previous_end = np.where(follows_on_its_core, np.roll(events["end"], 1), 0)
    added: Array = events["end"] - np.maximum(events["start"], previous_end)
    return added
