"""Builds the trace of a timed launch. What cores share is worked out once for each tape."""

import linecache
from collections import Counter
from collections.abc import Sequence
from types import CodeType

import numpy as np

from ascendsim.device import Device
from ascendsim.profile.cores import Role
from ascendsim.profile.paths import shareable_paths
from ascendsim.profile.trace import (
    EVENT,
    NO_INDEX,
    Function,
    Kind,
    Line,
    Reason,
    Slot,
    Tables,
    Trace,
)
from ascendsim.timing.chip import Times
from ascendsim.timing.plan import Plan
from ascendsim.timing.vector.first_trips import Issued, first_trips
from ascendsim.timing.vector.vector_time import VectorTiming
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.groups import Group
from ascendsim_isa.instructions import Instruction, Sync, UnitFlags, VectorCall, Work
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site, file_and_line
from ascendsim_isa.tape import OWN_BLOCK, Place

# The columns that depend on the instruction alone.
_FIXED = ("core", "name", "line", "subject", "bytes", "pipe", "kind", "reason", "flag")


def trace_of(blocks: Sequence[Times], device: Device) -> Trace:
    builder = _TraceBuilder()
    plans = Counter(times.job.plan for times in blocks)
    shared = {plan: builder.shared_events(plan, count) for plan, count in plans.items()}
    issues = {plan: _issues(plan) for plan in plans}
    # A tape holds the instructions of a block's cores mixed, and the trace core by core.
    rows = {plan: shared[plan]["core"].argsort(kind="stable").argsort() for plan in plans}
    sizes = [len(shared[times.job.plan]) for times in blocks]
    first_rows = np.cumsum([0, *sizes]).tolist()
    events = np.empty(first_rows[-1], EVENT)
    for block, times in enumerate(blocks):
        plan = times.job.plan
        own = shared[plan].copy()
        own["core"] += block * plan.tape.group.size
        row_at = first_rows[block] + rows[plan]
        is_caused = own["cause"] != NO_INDEX
        own["cause"][is_caused] = row_at[own["cause"][is_caused]]
        _fill_times(own, times, issues[plan], device)
        for position, sets in plan.tape.remote_causes.items():
            places = [Place(block, x.position) if x.block == OWN_BLOCK else x for x in sets]
            last = max(places, key=lambda place: blocks[place.block].end[place.position])
            their_rows = rows[blocks[last.block].job.plan]
            own["cause"][position] = first_rows[last.block] + their_rows[last.position]
        if plan.tape.group.size == 1:
            events[first_rows[block] : first_rows[block + 1]] = own
        else:
            events[row_at] = own
    return Trace(events, builder.tables(device))


def _issues(plan: Plan) -> tuple[Array, Array]:
    """For each position, the instruction after which it is issued, and how many cycles after."""
    after, cycles = plan.issues()
    return np.array(after, int), np.array(cycles)


def _fill_times(events: Array, times: Times, issues: tuple[Array, Array], device: Device) -> None:
    end = np.frombuffer(times.end)
    issued_after, issue_cycles = issues
    events["issue"] = end[issued_after] + issue_cycles
    events["start"] = np.frombuffer(times.start)[: len(events)]
    events["end"] = end[: len(events)]
    plan = times.job.plan
    if plan.may_fill_a_queue:
        # A stall that delays nothing but waits is left out of the times, and is put in here.
        with_a_place = plan.real_queues.earliest_issues(end)
        for column in ("issue", "start", "end"):
            events[column] = np.maximum(events[column], with_a_place)
    # The scalar unit does an access as it issues it.
    events["start"][events["kind"] == Kind.SCALAR] -= device.scalar_access_cycles


class _TraceBuilder:
    """Each table is a dict from an entry to its index, filled as entries are first seen."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, bool], int] = {}  # Each with whether it is a local copy.
        self._subjects: dict[str, int] = {}
        self._lines: dict[tuple[str, int], int] = {}
        self._functions: dict[VectorTiming, int] = {}
        self._callers: dict[int, Instruction] = {}  # By function, its first call.
        self._calls: Counter[int] = Counter()
        self._codes: dict[int, CodeType] = {}  # By id, since equal code can lie in two files.
        self._line_of_site: dict[Site, int] = {}
        self._fixed: dict[Instruction, tuple[int, ...]] = {}

    def shared_events(self, plan: Plan, blocks: int) -> Array:
        tape = plan.tape
        distinct = {x: row for row, x in enumerate(dict.fromkeys(tape.instructions))}
        table = np.array([self._fixed_columns(x, tape.group) for x in distinct], np.int64)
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
                self._calls[function] += blocks
                self._callers.setdefault(function, tape.instructions[position])
        events["function"] = functions
        return events

    def _fixed_columns(self, instruction: Instruction, group: Group) -> tuple[int, ...]:
        if instruction not in self._fixed:
            self._fixed[instruction] = self._describe(instruction, group)
        return self._fixed[instruction]

    def _describe(self, instruction: Instruction, group: Group) -> tuple[int, ...]:
        subject = ""
        size_bytes = 0
        reason = Reason.NONE
        flag = NO_INDEX
        if isinstance(instruction, Work) and instruction.destination is not None:
            subject = instruction.destination.name
            size_bytes = instruction.moved_bytes
        elif isinstance(instruction, Sync):
            reason = Reason[instruction.reason.name]
            if isinstance(instruction.subject, Buffer):
                family = instruction.subject.family
                subject = "the queue" if family == "queue" else f"queue {family}"
            elif isinstance(instruction.subject, UnitFlags):
                subject = instruction.subject.name
            elif instruction.subject is not None:
                subject = instruction.subject.name
                flag = instruction.subject.event_id
        pipe = instruction.pipe
        name = (instruction.name, _is_local_copy(instruction))
        return (
            pipe.seat,
            self._names.setdefault(name, len(self._names)),
            self._line(instruction.site),
            self._subjects.setdefault(subject, len(self._subjects)),
            size_bytes,
            list(group.seats[pipe.seat].pipes).index(pipe.unit),
            Kind[instruction.kind.name],
            reason,
            flag,
        )

    def _line(self, site: Site) -> int:
        if site not in self._line_of_site:
            self._line_of_site[site] = self._lines.setdefault(file_and_line(site), len(self._lines))
            self._codes[id(site.code)] = site.code
        return self._line_of_site[site]

    def tables(self, device: Device) -> Tables:
        listed = sorted({place for code in self._codes.values() for place in _source_of(code)})
        schedules = [self._schedule(timing, device) for timing in self._functions]
        inner_sites = dict.fromkeys(site for rows in schedules for _, site in rows if site)
        inner_lines = {site: file_and_line(site) for site in inner_sites}
        shared = shareable_paths(path for path, _ in [*self._lines, *inner_lines.values()])

        def line_at(path: str, number: int) -> Line:
            return Line(shared[path], number, linecache.getline(path, number).rstrip())

        def slot(issued: Issued, site: Site | None) -> Slot:
            line = line_at(*inner_lines[site]) if site else None
            return Slot(issued.item.mnemonic, line, *issued[1:])

        return Tables(
            names=[name for name, _ in self._names],
            subjects=list(self._subjects),
            lines=[line_at(path, number) for path, number in self._lines],
            functions=[_function(x, self._calls[index]) for x, index in self._functions.items()],
            listing=[line_at(path, number) for path, number in listed],
            local_copies=[index for (_, is_local), index in self._names.items() if is_local],
            schedules=[[slot(*row) for row in rows] for rows in schedules],
        )

    def _schedule(self, timing: VectorTiming, device: Device) -> list[tuple[Issued, Site | None]]:
        """The instructions of a tensor call have no lines, so they get that of the call."""
        if timing.source is None:
            return []
        issued = first_trips(timing.source.code, timing.source.addresses, device)
        call = self._callers[self._functions[timing]]
        is_users = isinstance(call, VectorCall) and not call.program.library
        if is_users and any(row.item.site for row in issued):
            return [(row, row.item.site) for row in issued]
        return [(row, call.site) for row in issued]


def _is_local_copy(instruction: Instruction) -> bool:
    if not isinstance(instruction, Work) or instruction.gm is not None:
        return False
    return Role(instruction.pipe.unit.role.value).reaches_gm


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
