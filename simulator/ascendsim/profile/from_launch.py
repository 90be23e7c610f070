"""Turns a timed launch into a Result. The trace is built only when a view asks for it."""

import linecache
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

import numpy as np

from ascendsim.device import Device
from ascendsim.execute.core import Flag
from ascendsim.profile.advice import advise
from ascendsim.profile.cores import CoreKind, Memory, Pipe, Role
from ascendsim.profile.paths import shareable_paths
from ascendsim.profile.result import UB, Advice, Buffer, Result, Traffic
from ascendsim.profile.retime import Recording
from ascendsim.profile.trace import EVENT, NO_INDEX, Function, Kind, Line, Reason, Tables, Trace
from ascendsim.timing.replay import Timing
from ascendsim.timing.vector_time import VectorTiming
from ascendsim_isa import instructions as records
from ascendsim_isa.source import Site, file_and_line

# In the order in which the records number them. The colours are distinct to colour-blind eyes.
_VECTOR_PIPES = (
    Pipe("S", Role.SCALAR, "scalar", "#8a8f98"),
    Pipe("MTE2", Role.LOAD, "GM to UB", "#0072b2"),
    Pipe("V", Role.VECTOR, "vector", "#d55e00"),
    Pipe("MTE3", Role.STORE, "UB to GM", "#009e73"),
)
_KINDS = {
    records.SIGNAL: Kind.SIGNAL,
    records.WAIT: Kind.WAIT,
    records.COPY: Kind.COPY,
    records.VECTOR: Kind.VECTOR,
    records.SCALAR: Kind.SCALAR,
    records.BARRIER: Kind.BARRIER,
    records.RENDEZVOUS: Kind.RENDEZVOUS,
}
# By the call that issued a signal or a wait. Those of any other call are barriers.
_REASONS = {
    "alloc_tensor": Reason.FREE_BUFFER,
    "free_tensor": Reason.FREE_BUFFER,
    "enque": Reason.FILLED_BUFFER,
    "deque": Reason.FILLED_BUFFER,
    "set_flag": Reason.FLAG,
    "wait_flag": Reason.FLAG,
    "auto_sync": Reason.AUTO_SYNC,
}


def result_of_launch(
    kernel: str, device: Device, warm: bool, timing: Timing, recording: Recording
) -> Result:
    traffic = Traffic(**vars(timing.traffic))
    first_launch_cycles = timing.cold_code_cycles
    if not warm and traffic != Traffic():
        first_launch_cycles += device.cold_translation_cycles
    return Result(
        kernel=kernel,
        device=device,
        warm=warm,
        cycles=timing.cycles,
        launch_cycles=timing.launch_cycles,
        first_launch_cycles=first_launch_cycles,
        group=(_vector_core(device.ub_bytes),),
        core_spans=timing.spans,
        busy_cycles=timing.busy,
        traffic=traffic,
        notes={},
        warnings=list(recording.warnings),
        details=LaunchDetails(recording),
    )


@lru_cache(maxsize=16)
def _vector_core(ub_bytes: int) -> CoreKind:
    return CoreKind("AIV", _VECTOR_PIPES, (Memory(UB, ub_bytes),))


@dataclass(frozen=True)
class LaunchDetails:
    recording: Recording

    def trace(self) -> Trace:
        builder = _TraceBuilder()
        for core, stream in enumerate(self.recording.streams):
            builder.add_core(core, stream)
        return builder.finish()

    def memory_maps(self) -> dict[str, list[Buffer]]:
        return {UB: [Buffer(x.name, x.address, x.size_bytes) for x in self.recording.buffers]}

    def assumed_timings(self) -> list[str]:
        assumed: set[str] = set()
        for stream in self.recording.streams:
            for call in stream:
                if isinstance(call, records.VectorCall):
                    assumed.update(call.timing.function.assumed)
        return sorted(assumed)

    def advice(self, result: Result) -> list[Advice]:
        return advise(result, self.recording)


class _TraceBuilder:
    """Each table is a dict from an entry to its index, filled as entries are first seen."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, ...]] = []
        self._names: dict[str, int] = {}
        self._subjects: dict[str, int] = {}
        self._lines: dict[tuple[str, int], int] = {}
        self._functions: dict[VectorTiming, int] = {}
        self._calls: Counter[int] = Counter()
        self._codes: dict[int, CodeType] = {}  # By id, since equal code can lie in two files.
        self._line_of_site: dict[tuple[int, int], int] = {}
        self._described: dict[tuple[bool, object], tuple[int, int]] = {}

    def add_core(self, core: int, stream: list[records.Instruction]) -> None:
        row_of = {item: row for row, item in enumerate(stream, len(self._rows))}
        for item in stream:
            function = NO_INDEX
            cause = NO_INDEX
            size_bytes = 0
            reason = Reason.NONE
            about: object = None
            if isinstance(item, (records.Signal, records.Wait)):
                reason = _REASONS.get(item.name, Reason.BARRIER)
                about = item.subject
                if isinstance(item, records.Wait) and item.signal is not None:
                    cause = row_of.get(item.signal, NO_INDEX)
            elif isinstance(item, records.Copy):
                size_bytes = item.bursts.number * item.bursts.length
                about = item.buffer
            elif isinstance(item, records.VectorCall):
                function = self._functions.setdefault(item.timing.function, len(self._functions))
                self._calls[function] += item.timing.leads
            name = self._names.setdefault(item.name, len(self._names))
            line = self._line(item.site)
            subject, flag = self._subject(about, is_copy=item.kind == records.COPY)
            indexes = (core, name, line, subject, function, cause)
            times = (item.issue, item.start, item.end)
            traits = (size_bytes, item.pipe, _KINDS[item.kind], reason, flag)
            self._rows.append(indexes + times + traits)

    def _line(self, site: Site) -> int:
        code, offset = site
        key = (id(code), offset)
        if key not in self._line_of_site:
            self._line_of_site[key] = self._lines.setdefault(file_and_line(site), len(self._lines))
            self._codes[id(code)] = code
        return self._line_of_site[key]

    def _subject(self, about: object, is_copy: bool) -> tuple[int, int]:
        """The index of the words for a buffer or a flag, and the flag's id."""
        key = (is_copy, about)
        if key not in self._described:
            text = ""
            flag = NO_INDEX
            if isinstance(about, Flag):
                text = about.name
                flag = about.event_id
            elif isinstance(about, records.Buffer):
                text = about.name if is_copy else f"queue {about.family}"
            self._described[key] = (self._subjects.setdefault(text, len(self._subjects)), flag)
        return self._described[key]

    def finish(self) -> Trace:
        listed = sorted({place for code in self._codes.values() for place in _source_of(code)})
        shared = shareable_paths(path for path, _ in self._lines)

        def line_at(path: str, number: int) -> Line:
            return Line(shared[path], number, linecache.getline(path, number).rstrip())

        tables = Tables(
            names=list(self._names),
            subjects=list(self._subjects),
            lines=[line_at(path, number) for path, number in self._lines],
            functions=[_function(x, self._calls[index]) for x, index in self._functions.items()],
            listing=[line_at(path, number) for path, number in listed],
        )
        return Trace(np.array(self._rows, EVENT), tables)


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
