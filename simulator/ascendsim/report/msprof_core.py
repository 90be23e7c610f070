"""The timeline and the hot spots of one core, as the vendor's profiler writes them."""

import json
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from ascendsim.profile.cores import Role
from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, Kind, Reason
from ascendsim.report.chrome_trace import (
    Event,
    Slice,
    batch_of,
    duration_us,
    metadata,
    slices,
    write_trace,
)
from ascendsim.support.files import csv_text, encoded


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
    Role.DRAIN: _Thread("FIXP", "rail_animation", 5, 80),
}
_FLAG_LOOKS: dict[int, tuple[str, str]] = {
    Kind.SIGNAL: ("SET_FLAG", "black"),
    Kind.WAIT: ("WAIT_FLAG", "yellow"),
}
_VECTOR_CORES_PER_CORE = 2  # The profiler's "core" is a cube core with its two vector cores.
_NANOSECOND_US = 0.001
_TOTALS = ("call_count", "cycles", "running_time(us)")


class _Arrow(NamedTuple):
    """From what a wait waited for, to the wait."""

    number: int  # No other in the launch has it.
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


def trace_heading(version: int) -> Event:
    return {"displayTimeUnit": "ns", "profilingType": "op", "schemaVersion": version}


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


def _instructions(result: Result, core: int) -> Iterator[Slice]:
    """A unit flag is only a field of its instruction, and a fixpipe call begins with a barrier."""
    has_cube = is_cube(result, core)
    for item in slices(result, core):
        if has_cube and item.kind == Kind.BARRIER:
            yield item._replace(name="pipe_barrier")
        elif item.reason != Reason.UNIT_FLAG:
            yield item


def _start_that_nests(start_us: float, end_us: float, earlier_ends_us: list[float]) -> float:
    """Perfetto cuts a wait short, and drops its arrow, if something under it ends before it."""
    ended = bisect_right(earlier_ends_us, end_us)
    return max(start_us, earlier_ends_us[ended - 1]) if ended else start_us


class CoreFiles:
    """A core can have millions of events, so their JSON is put together from cached pieces."""

    def __init__(self, result: Result, core: int) -> None:
        self.items = list(_instructions(result, core))
        self.name, self._order = _name_and_order(result, core)
        self._mhz = result.device.clock_mhz
        self._threads = [_THREADS[pipe.role] for pipe in result.kind_of(core).pipes]
        lines = result.trace.tables.lines
        self._addresses = {line: f"{4 * index:#010x}" for index, line in enumerate(lines)}
        self._arrows_at: dict[int, list[_Arrow]] = defaultdict(list)  # By the row of either end.
        self._arrow_of_row: dict[int, _Arrow] = {}
        by_row = {item.row: item for item in self.items}
        for wait in self.items:
            if wait.cause in by_row:
                arrow = _Arrow(wait.row, by_row[wait.cause], wait)
                self._arrows_at[wait.cause].append(arrow)
                self._arrows_at[wait.row].append(arrow)
                self._arrow_of_row[wait.row] = arrow
                if arrow.source.kind in _FLAG_LOOKS:
                    self._arrow_of_row[arrow.source.row] = arrow
        self._known_looks: dict[Hashable, str] = {}
        self._looks = [self._look(item) for item in self.items]
        self._durations_us = [self._duration_us(item) for item in self.items]

    def _detail(self, item: Slice) -> str:
        arrow = self._arrow_of_row.get(item.row)
        if arrow is None:
            return item.subject
        source = self._threads[arrow.source.pipe].name
        target = self._threads[arrow.wait.pipe].name
        flag = 0 if item.flag == NO_INDEX else item.flag
        return f"PIPE:{source},TRIGGERPIPE:{target},FLAGID:{flag},"

    def _duration_us(self, item: Slice) -> float:
        if item.kind == Kind.SIGNAL:
            return 1 / self._mhz  # The profiler gives a set one cycle.
        return duration_us(item)

    def _look(self, item: Slice) -> str:
        """The fields of its event that depend on neither its time nor the file, without braces."""
        detail = self._detail(item)
        key = (item.pipe, item.kind, item.name, item.line, item.size_bytes, detail)
        if key not in self._known_looks:
            name, colour = _FLAG_LOOKS.get(item.kind, (item.name, self._threads[item.pipe].colour))
            args = {"pc_addr": self._addresses[item.line], "code": _code(item), "detail": detail}
            if item.size_bytes:
                args["process_bytes"] = str(item.size_bytes)
            fields = {"name": name, "cname": colour, "args": args}
            self._known_looks[key] = json.dumps(fields, separators=(",", ":"))[1:-1]
        return self._known_looks[key]

    def shared_trace(self) -> str:
        """This core's part of the file of all cores."""
        order = [metadata("process_sort_index", self.name, sort_index=self._order)]
        for x in self._threads:
            order.append(metadata("thread_sort_index", self.name, x.name, sort_index=x.place))
        events = [batch_of(order)]
        ends_us: list[list[float]] = [[] for _ in self._threads]  # By pipe, and sorted.
        for item, look, lasts_us in zip(self.items, self._looks, self._durations_us, strict=True):
            common = f"{look},{self._place(item)}"
            start_us = item.start_us
            end_us = round(start_us + lasts_us, 3)
            is_end_of_arrow = item.row in self._arrow_of_row
            if item.kind == Kind.WAIT and is_end_of_arrow:
                start_us = _start_that_nests(start_us, end_us, ends_us[item.pipe])
            if is_end_of_arrow:
                common += f',"id":{self._arrow_of_row[item.row].number}'
                events.append(f'{{"ph":"B",{common},"ts":{start_us}}}')
                events += self._ends_of_arrows(item)
                events.append(f'{{"ph":"E",{common},"ts":{end_us}}}')
            elif item.kind not in _FLAG_LOOKS or item.reason == Reason.CROSS_CORE_FLAG:
                events.append(f'{{"ph":"X",{common},"ts":{start_us},"dur":{lasts_us}}}')
                events += self._ends_of_arrows(item)
            insort(ends_us[item.pipe], end_us)
        return ",".join(events)

    def _place(self, item: Slice) -> str:
        return f'"pid":"{self.name}","tid":"{self._threads[item.pipe].name}"'

    def _ends_of_arrows(self, item: Slice) -> Iterator[str]:
        """Perfetto needs a number for an id, and binds each end to the slice that is open then."""
        for number, source, wait in self._arrows_at.get(item.row, ()):
            category = f"{self._threads[source.pipe].name}To{self._threads[wait.pipe].name}"
            common = f'"name":"flow","id":{number},"cat":"{category}",{self._place(item)}'
            if item is wait:
                yield f'{{"ph":"t",{common},"ts":{wait.end_us}}}'
            else:
                inside_us = max(source.start_us, round(source.end_us - _NANOSECOND_US, 3))
                yield f'{{"ph":"s",{common},"ts":{inside_us}}}'

    def write_own_files(self, parent: Path) -> None:
        home = parent / self.name
        home.mkdir()
        with (home / "trace.json").open("wb") as file:
            write_trace(file, trace_heading(1), [batch_of(self._own_names()), self._own_trace()])
        tables = {"code": self._line_rows(), "instr": self._instruction_rows()}
        for name, rows in tables.items():
            (home / f"{self.name}_{name}_exe.csv").write_bytes(encoded(csv_text(rows)))

    def _own_names(self) -> Iterator[Event]:
        for thread in self._threads:
            yield metadata("process_name", thread.pid, name=thread.name)
        for pipe, tid in sorted({(item.pipe, item.lane + 1) for item in self.items}):
            thread = self._threads[pipe]
            yield metadata("thread_name", thread.pid, tid, name=f"{thread.name}_{tid}")

    def _own_trace(self) -> str:
        events = []
        for item, look, lasts_us in zip(self.items, self._looks, self._durations_us, strict=True):
            place = f'"pid":{self._threads[item.pipe].pid},"tid":{item.lane + 1}'
            events.append(f'{{"ph":"X",{look},{place},"ts":{item.start_us},"dur":{lasts_us}}}')
        return ",".join(events)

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
