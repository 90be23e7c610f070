"""The timeline and the hot spots of one core, as the vendor's profiler writes them."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from ascendsim.profile.cores import Role
from ascendsim.profile.result import Result
from ascendsim.profile.trace import Kind, Reason
from ascendsim.report.chrome_trace import Event, Slice, complete, duration_us, metadata, slices
from ascendsim.support.files import csv_text


class _Thread(NamedTuple):
    """How the profiler shows a pipe."""

    name: str
    colour: str
    place: int  # Among the threads of a core, in the file of all cores.
    pid: int  # In the file of one core.


_THREADS = {
    Role.SCALAR: _Thread("SCALAR", "startup", 1, 10),
    Role.LOAD: _Thread("MTE2", "thread_state_iowait", 6, 60),
    Role.VECTOR: _Thread("VECTOR", "cq_build_failed", 7, 30),
    Role.STORE: _Thread("MTE3", "rail_response", 8, 70),
    # These three are assumed: we have seen no trace of a cube core.
    Role.FEED: _Thread("MTE1", "thread_state_runnable", 3, 50),
    Role.CUBE: _Thread("CUBE", "cq_build_passed", 4, 40),
    Role.DRAIN: _Thread("FIXPIPE", "rail_animation", 5, 80),
}
_FLAG_LOOKS: dict[int, tuple[str, str]] = {
    Kind.SIGNAL: ("SET_FLAG", "black"),
    Kind.WAIT: ("WAIT_FLAG", "yellow"),
}
_VECTOR_CORES_PER_CORE = 2  # The profiler's "core" is a cube core with its two vector cores.
_TOTALS = ("call_count", "cycles", "running_time(us)")


class _Arrow(NamedTuple):
    """From what a wait waited for, to the wait."""

    number: int
    source: Slice
    wait: Slice


class _HotSpot(NamedTuple):
    example: Slice
    calls: int
    cycles: int  # The sum of the durations.
    running_us: str  # The union of the intervals.

    @property
    def totals(self) -> tuple[object, ...]:
        return self.calls, self.cycles, self.running_us


def trace_json(version: int, events: list[Event]) -> str:
    heading = {"displayTimeUnit": "ns", "profilingType": "op", "schemaVersion": version}
    return json.dumps(heading | {"traceEvents": events})


def is_cube(result: Result, core: int) -> bool:
    return result.kind_of(core).has(Role.CUBE)


def sub_block(result: Result, core: int) -> int:
    """Its number among the cube cores of its block, or among the vector cores."""
    first = result.block_of(core) * len(result.group)
    return sum(is_cube(result, other) == is_cube(result, core) for other in range(first, core))


def _name_and_order(result: Result, core: int) -> tuple[str, int]:
    if any(kind.has(Role.CUBE) for kind in result.group):
        number = result.block_of(core)
        member = sub_block(result, core)
    else:
        number, member = divmod(core, _VECTOR_CORES_PER_CORE)
    if is_cube(result, core):
        return f"core{number}.cubecore{member}", 3 * number + 1
    return f"core{number}.veccore{member}", 3 * number + 2 + member


def _code(item: Slice) -> str:
    return f"{item.line.path}:{item.line.number}"


class CoreFiles:
    def __init__(self, result: Result, core: int) -> None:
        self.items = list(slices(result, core))
        self.name, self._order = _name_and_order(result, core)
        self._mhz = result.device.clock_mhz
        self._threads = [_THREADS[pipe.role] for pipe in result.kind_of(core).pipes]
        lines = result.trace.tables.lines
        self._addresses = {line: f"{4 * index:#010x}" for index, line in enumerate(lines)}
        self._arrows: list[_Arrow] = []
        self._arrow_of_row: dict[int, _Arrow] = {}
        by_row = {item.row: item for item in self.items}
        for wait in self.items:
            if wait.cause in by_row:
                arrow = _Arrow(len(self._arrows), by_row[wait.cause], wait)
                self._arrows.append(arrow)
                self._arrow_of_row[wait.row] = arrow
                if arrow.source.kind in _FLAG_LOOKS:
                    self._arrow_of_row[arrow.source.row] = arrow

    def _detail(self, item: Slice) -> str:
        arrow = self._arrow_of_row.get(item.row)
        if arrow is None:
            return item.subject
        source = self._threads[arrow.source.pipe].name
        target = self._threads[arrow.wait.pipe].name
        flag = item.flag if item.reason == Reason.FLAG else 0
        return f"PIPE:{source},TRIGGERPIPE:{target},FLAGID:{flag},"

    def _duration_us(self, item: Slice) -> float:
        if item.kind == Kind.SIGNAL:
            return 1 / self._mhz  # The profiler gives a set one cycle.
        return duration_us(item)

    def _event(self, item: Slice, pid: object, tid: object) -> Event:
        name, colour = _FLAG_LOOKS.get(item.kind, (item.name, self._threads[item.pipe].colour))
        args: Event = {
            "pc_addr": self._addresses[item.line],
            "code": _code(item),
            "detail": self._detail(item),
        }
        if item.size_bytes:
            args["process_bytes"] = str(item.size_bytes)
        event = complete(item, pid, tid, name, args)
        event["dur"] = self._duration_us(item)
        event["cname"] = colour
        return event

    def shared_trace(self) -> Iterator[Event]:
        """This core's part of the file of all cores."""
        yield metadata("process_sort_index", self.name, sort_index=self._order)
        for thread in self._threads:
            yield metadata("thread_sort_index", self.name, thread.name, sort_index=thread.place)
        for item in self.items:
            event = self._event(item, self.name, self._threads[item.pipe].name)
            if item.row in self._arrow_of_row:
                del event["dur"]
                event["id"] = f"{self.name}_{self._arrow_of_row[item.row].number}"
                yield event | {"ph": "B"}
                yield event | {"ph": "E", "ts": item.start_us + self._duration_us(item)}
            elif item.kind not in _FLAG_LOOKS or item.reason == Reason.CROSS_CORE_FLAG:
                yield event
        for arrow in self._arrows:
            yield from self._flow(arrow)

    def _flow(self, arrow: _Arrow) -> Iterator[Event]:
        source = self._threads[arrow.source.pipe].name
        target = self._threads[arrow.wait.pipe].name
        flow: Event = {
            "name": "flow",
            "id": f"{self.name}_{arrow.number}",
            "cat": f"{source}To{target}",
            "pid": self.name,
        }
        yield flow | {"ph": "s", "tid": source, "ts": arrow.source.end_us + 1 / self._mhz}
        yield flow | {"ph": "t", "tid": target, "ts": arrow.wait.end_us}

    def files(self) -> dict[str, str]:
        """The text of each file in this core's own folder, by name."""
        return {
            "trace.json": trace_json(1, list(self._own_trace())),
            f"{self.name}_code_exe.csv": csv_text(self._line_rows()),
            f"{self.name}_instr_exe.csv": csv_text(self._instruction_rows()),
        }

    def _own_trace(self) -> Iterator[Event]:
        for thread in self._threads:
            yield metadata("process_name", thread.pid, name=thread.name)
        for pipe, tid in sorted({(item.pipe, item.lane + 1) for item in self.items}):
            thread = self._threads[pipe]
            yield metadata("thread_name", thread.pid, tid, name=f"{thread.name}_{tid}")
        for item in self.items:
            yield self._event(item, self._threads[item.pipe].pid, item.lane + 1)

    def _line_rows(self) -> Iterator[tuple[object, ...]]:
        yield "code", *_TOTALS
        for spot in self._hot_spots(_code):
            yield _code(spot.example), *spot.totals

    def _instruction_rows(self) -> Iterator[tuple[object, ...]]:
        yield "instr", "addr", "pipe", *_TOTALS, "detail"
        for spot in self._hot_spots(lambda item: (item.name, item.line, item.pipe)):
            item = spot.example
            pipe = self._threads[item.pipe].name
            yield item.name, self._addresses[item.line], pipe, *spot.totals, self._detail(item)

    def _hot_spots(self, key: Callable[[Slice], Hashable]) -> list[_HotSpot]:
        groups = defaultdict(list)
        for item in self.items:
            groups[key(item)].append(item)
        spots = []
        for group in groups.values():
            cycles = round(self._mhz * sum(item.end_us - item.start_us for item in group))
            spots.append(_HotSpot(group[0], len(group), cycles, f"{_covered_us(group):.2f}"))
        return sorted(spots, key=lambda spot: -spot.cycles)


def _covered_us(items: list[Slice]) -> float:
    covered_us = 0.0
    reached_us = 0.0
    for item in sorted(items, key=lambda item: item.start_us):
        covered_us += max(0, item.end_us - max(reached_us, item.start_us))
        reached_us = max(reached_us, item.end_us)
    return covered_us
