"""The one record of a launch from which every view is drawn."""

import linecache
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ascendsim_isa.dtypes import Array
from ascendsim_isa.instructions import COPY, VECTOR, WAIT, Buffer, Instruction
from ascendsim_isa.source import file_and_line

# One row for each instruction, core by core in program order. Times are cycles from the start of
# the first core. name, line, subject and function index the Tables; cause is the row that a wait
# waited for; -1 stands for none.
EVENT = np.dtype(
    [
        *((name, "<i4") for name in ("core", "name", "line", "subject", "function", "cause")),
        *((name, "<f8") for name in ("issue", "start", "end")),
        *(("bytes", "<i8"), ("pipe", "i1"), ("kind", "i1")),
    ]
)


class Line(NamedTuple):
    path: str
    number: int
    text: str

    @property
    def location(self) -> str:
        return f"{os.path.basename(self.path)}:{self.number}"


class Function(NamedTuple):
    """A vector function. `ipc` counts compute instructions, of which a cycle can take two."""

    name: str
    calls: int
    cycles: float
    instructions: int
    ipc: float
    limit: str
    assumed: tuple[str, ...]


class Tables(BaseModel):
    names: list[str]
    subjects: list[str]
    lines: list[Line]
    functions: list[Function]
    listing: list[Line]  # The source of every function that issued something.


@dataclass(frozen=True, eq=False)
class Trace:
    events: Array
    tables: Tables

    def of_core(self, core: int) -> slice:
        start, end = np.searchsorted(self.events["core"], (core, core + 1))
        return slice(int(start), int(end))


def _subject(item: Any) -> str:
    subject = getattr(item, "subject", None) or getattr(item, "buffer", None)
    if subject is None:
        return ""
    return (
        f"queue {subject.family}"
        if isinstance(subject, Buffer) and item.kind != COPY
        else str(subject.name)
    )


def _line(path: str, number: int) -> Line:
    return Line(path, number, linecache.getline(path, number).rstrip())


def record(streams: list[list[Instruction]]) -> Trace:
    names: dict[str, int] = {}
    subjects: dict[str, int] = {}
    lines: dict[tuple[str, int], int] = {}
    functions: dict[Any, list[int]] = {}  # Its number, and its calls.
    by_site: dict[tuple[int, int], int] = {}
    codes, rows = set(), list[tuple[Any, ...]]()
    for core, stream in enumerate(streams):
        row_of = {item: row for row, item in enumerate(stream, len(rows))}
        by_subject: dict[object, int] = {}
        item: Any
        for item in stream:
            kind, site = item.kind, (id(item.site[0]), item.site[1])
            if site not in by_site:
                by_site[site] = lines.setdefault(file_and_line(item.site), len(lines))
                codes.add(item.site[0])
            about = (kind == COPY, item.buffer if kind == COPY else getattr(item, "subject", None))
            if about not in by_subject:
                by_subject[about] = subjects.setdefault(_subject(item), len(subjects))
            function = -1
            if kind == VECTOR:
                entry = functions.setdefault(item.timing.function, [len(functions), 0])
                function, entry[1] = entry[0], entry[1] + item.timing.leads
            name = names.setdefault(item.name, len(names))
            cause = row_of.get(item.signal, -1) if kind == WAIT else -1
            moved = item.bursts.number * item.bursts.length if kind == COPY else 0
            rows.append(
                (
                    core,
                    name,
                    by_site[site],
                    by_subject[about],
                    function,
                    cause,
                    item.issue,
                    item.start,
                    item.end,
                    moved,
                    item.pipe,
                    kind,
                )
            )
    listed = {
        (code.co_filename, number)
        for code in codes
        for number in range(code.co_firstlineno, max(n or 0 for _, _, n in code.co_lines()) + 1)
    }
    tables = Tables(
        names=list(names),
        subjects=list(subjects),
        lines=[_line(*line) for line in lines],
        functions=[
            Function(
                f.name,
                calls,
                f.cycles,
                f.instructions,
                f.compute_instructions / f.cycles,
                f.limit,
                f.assumed,
            )
            for f, (_, calls) in functions.items()
        ],
        listing=[_line(*line) for line in sorted(listed)],
    )
    return Trace(np.array(rows, EVENT), tables)
