"""Builds the trace of a timed launch. What cores share is worked out once for each tape."""

import linecache
from collections import Counter
from collections.abc import Sequence
from types import CodeType

import numpy as np

from ascendsim.device import Device
from ascendsim.profile.paths import shareable_paths
from ascendsim.profile.trace import EVENT, NO_INDEX, Function, Kind, Line, Reason, Tables, Trace
from ascendsim.timing.chip import Times
from ascendsim.timing.plan import Plan
from ascendsim.timing.vector.vector_time import VectorTiming
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import Instruction, Sync
from ascendsim_isa.machine import CoreKind
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site, file_and_line
from ascendsim_isa.transfers import Copy

# The columns that depend on the instruction alone.
_FIXED = ("name", "line", "subject", "bytes", "pipe", "kind", "reason", "flag")


def trace_of(blocks: Sequence[Times], device: Device) -> Trace:
    builder = _TraceBuilder()
    plans = Counter(times.block.plan for times in blocks)
    shared = {plan: builder.shared_events(plan, cores) for plan, cores in plans.items()}
    issues = {plan: _issues(plan) for plan in plans}
    sizes = [len(shared[times.block.plan]) for times in blocks]
    first_rows = np.cumsum([0, *sizes]).tolist()
    events = np.empty(first_rows[-1], EVENT)
    for core, times in enumerate(blocks):
        own = events[first_rows[core] : first_rows[core + 1]]
        own[...] = shared[times.block.plan]
        own["core"] = core
        own["cause"][own["cause"] != NO_INDEX] += first_rows[core]
        _fill_times(own, times, issues[times.block.plan], device)
        for position, sets in times.block.plan.tape.remote_causes.items():
            last = max(sets, key=lambda place: blocks[place.core].end[place.position])
            own["cause"][position] = first_rows[last.core] + last.position
    return Trace(events, builder.tables())


def _issues(plan: Plan) -> tuple[Array, Array]:
    """For each position, the instruction after which it is issued, and how many cycles after."""
    size = len(plan.tape.instructions)
    after = np.zeros(size, int)
    cycles = np.zeros(size)
    for queue in filter(None, plan.queues.values()):
        _, positions, issued_after, issue_cycles, *_ = zip(*queue, strict=True)
        after[list(positions)] = issued_after
        cycles[list(positions)] = issue_cycles
    return after, cycles


def _fill_times(events: Array, times: Times, issues: tuple[Array, Array], device: Device) -> None:
    end = np.frombuffer(times.end)
    issued_after, issue_cycles = issues
    events["issue"] = end[issued_after] + issue_cycles
    events["start"] = np.frombuffer(times.start)[: len(events)]
    events["end"] = end[: len(events)]
    # The scalar unit does an access as it issues it.
    events["start"][events["kind"] == Kind.SCALAR] -= device.scalar_access_cycles


class _TraceBuilder:
    """Each table is a dict from an entry to its index, filled as entries are first seen."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._subjects: dict[str, int] = {}
        self._lines: dict[tuple[str, int], int] = {}
        self._functions: dict[VectorTiming, int] = {}
        self._calls: Counter[int] = Counter()
        self._codes: dict[int, CodeType] = {}  # By id, since equal code can lie in two files.
        self._line_of_site: dict[Site, int] = {}
        self._fixed: dict[Instruction, tuple[int, ...]] = {}

    def shared_events(self, plan: Plan, cores: int) -> Array:
        tape = plan.tape
        distinct = {x: row for row, x in enumerate(dict.fromkeys(tape.instructions))}
        table = np.array([self._fixed_columns(x, tape.kind) for x in distinct], np.int64)
        rows = [distinct[instruction] for instruction in tape.instructions]
        events = np.zeros(len(rows), EVENT)
        for name, column in zip(_FIXED, table.reshape(-1, len(_FIXED))[rows].T, strict=True):
            events[name] = column
        events["cause"] = tape.causes
        functions = np.full(len(rows), NO_INDEX)
        for position, share in plan.shares.items():
            function = self._functions.setdefault(share.function, len(self._functions))
            functions[position] = function
            if share.leads:
                self._calls[function] += cores
        events["function"] = functions
        return events

    def _fixed_columns(self, instruction: Instruction, core: CoreKind) -> tuple[int, ...]:
        if instruction not in self._fixed:
            self._fixed[instruction] = self._describe(instruction, core)
        return self._fixed[instruction]

    def _describe(self, instruction: Instruction, core: CoreKind) -> tuple[int, ...]:
        subject = ""
        size_bytes = 0
        reason = Reason.NONE
        flag = NO_INDEX
        if isinstance(instruction, Copy):
            subject = instruction.buffer.name
            size_bytes = instruction.gm.number * instruction.gm.length
        elif isinstance(instruction, Sync):
            reason = Reason[instruction.reason.name]
            if isinstance(instruction.subject, Buffer):
                subject = f"queue {instruction.subject.family}"
            elif instruction.subject is not None:
                subject = instruction.subject.name
                flag = instruction.subject.event_id
        return (
            self._names.setdefault(instruction.name, len(self._names)),
            self._line(instruction.site),
            self._subjects.setdefault(subject, len(self._subjects)),
            size_bytes,
            core.pipes.index(instruction.pipe),
            Kind[instruction.kind.name],
            reason,
            flag,
        )

    def _line(self, site: Site) -> int:
        if site not in self._line_of_site:
            self._line_of_site[site] = self._lines.setdefault(file_and_line(site), len(self._lines))
            self._codes[id(site.code)] = site.code
        return self._line_of_site[site]

    def tables(self) -> Tables:
        listed = sorted({place for code in self._codes.values() for place in _source_of(code)})
        shared = shareable_paths(path for path, _ in self._lines)

        def line_at(path: str, number: int) -> Line:
            return Line(shared[path], number, linecache.getline(path, number).rstrip())

        return Tables(
            names=list(self._names),
            subjects=list(self._subjects),
            lines=[line_at(path, number) for path, number in self._lines],
            functions=[_function(x, self._calls[index]) for x, index in self._functions.items()],
            listing=[line_at(path, number) for path, number in listed],
        )


def _source_of(code: CodeType) -> list[tuple[str, int]]:
    last = max(number or 0 for _, _, number in code.co_lines())
    return [(code.co_filename, number) for number in range(code.co_firstlineno, last + 1)]


def _function(timing: VectorTiming, calls: int) -> Function:
    return Function(
        name=timing.name,
        calls=calls,
        cycles=timing.cycles,
        instructions=timing.instructions,
        ipc=timing.compute_instructions / (timing.cycles or 1),
        limit=timing.limit,
        assumed=timing.assumed,
    )
