"""The files of the vendor's profiler (Ascend/msopprof), for scripts that already read them."""

import json
import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from ascendsim.files import csv_text
from ascendsim.report.chrome_trace import Event, Slice, complete, metadata, slices
from ascendsim.report.profile import Profile
from ascendsim_isa.instructions import MTE2, MTE3, SIGNAL, WAIT, S, V

# By pipe: its name, its colour, its place among the threads, and its pid in a per-core file.
_PIPES = {
    S: ("SCALAR", "startup", 1, 10),
    MTE2: ("MTE2", "thread_state_iowait", 6, 60),
    V: ("VECTOR", "cq_build_failed", 7, 30),
    MTE3: ("MTE3", "rail_response", 8, 70),
}
_FLAGS = {SIGNAL: ("SET_FLAG", "black"), WAIT: ("WAIT_FLAG", "yellow")}
_BASIC = (
    "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,"
    "Device Id,Pid,Current Freq,Rated Freq"
)


def _columns(side: str, units: str) -> list[str]:
    columns = ["time(us)", "total_cycles"]
    for unit in units.split():
        moves = unit.startswith(("mte", "fixpipe"))
        columns += [f"{unit}_time(us)", f"{unit}_ratio", *[f"{unit}_active_bw(GB/s)"] * moves]
    return [f"{side}_{column}" for column in (*columns, "icache_miss_rate")]


_CUBE_COLUMNS = _columns("aic", "cube scalar mte1 mte2 mte3 fixpipe")
_VECTOR_COLUMNS = _columns("aiv", "vec scalar mte2 mte3")


def _summary_csv(rows: Iterable[Sequence[object]]) -> str:
    """Floats have six decimals, and every line ends with a comma."""
    return csv_text([*(f"{x:.6f}" if isinstance(x, float) else x for x in row), ""] for row in rows)


def _utilisation(profile: Profile, core: int, items: list[Slice]) -> list[object]:
    (start, end), mhz = profile.core_spans[core], profile.device.clock_mhz
    row: list[object] = [
        core,
        "vector0",
        *["NA"] * len(_CUBE_COLUMNS),
        (end - start) / mhz,
        round(end - start),
    ]
    for pipe in (V, S, MTE2, MTE3):
        busy = profile.busy_cycles[core][pipe]
        row += [busy / mhz, busy / ((end - start) or 1)]
        if pipe in (MTE2, MTE3):
            gib = sum(item.size_bytes for item in items if item.pipe == pipe) / 2**30
            row.append(gib / (busy / mhz / 1e6) if busy else "NA")
    return [*row, "NA"]


def _code(item: Slice) -> str:
    return f"{item.line.path}:{item.line.number}"


def _hot_spots(
    items: list[Slice], key: Callable[[Slice], Hashable], mhz: float
) -> list[tuple[Slice, int, int, str]]:
    """By key: an example, the calls, the sum of their cycles, and the union of their times."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    rows = []
    for group in groups.values():
        covered = reached = 0.0
        for item in sorted(group, key=lambda x: x.start_us):
            covered, reached = (
                covered + max(0, item.end_us - max(reached, item.start_us)),
                max(reached, item.end_us),
            )
        rows.append(
            (
                group[0],
                len(group),
                round(mhz * sum(x.end_us - x.start_us for x in group)),
                f"{covered:.2f}",
            )
        )
    return sorted(rows, key=lambda row: -row[2])


class _CoreFiles:
    def __init__(self, profile: Profile, core: int) -> None:
        self.items, self._mhz = list(slices(profile, core)), profile.device.clock_mhz
        self.name, self._order = (
            f"core{core // 2}.veccore{core % 2}",
            3 * (core // 2) + 2 + core % 2,
        )
        by_row = {item.row: item for item in self.items}
        self._arrows = [(by_row[wait.cause], wait) for wait in self.items if wait.cause in by_row]
        self._pairs = {
            item.row: (n, *pair)
            for n, pair in enumerate(self._arrows)
            for item in pair
            if item.kind in _FLAGS
        }
        self._addresses = {
            line: f"{4 * k:#010x}" for k, line in enumerate(profile.trace.tables.lines)
        }

    def _detail(self, item: Slice) -> str:
        if item.row not in self._pairs:
            return item.subject
        _, source, wait = self._pairs[item.row]
        flag = item.subject.rpartition(" id ")[2] if item.name.endswith("_flag") else "0"
        return f"PIPE:{_PIPES[source.pipe][0]},TRIGGERPIPE:{_PIPES[wait.pipe][0]},FLAGID:{flag},"

    def _event(self, item: Slice, pid: object, tid: object) -> Event:
        name, colour = _FLAGS.get(item.kind, (item.name, _PIPES[item.pipe][1]))
        args = {
            "pc_addr": self._addresses[item.line],
            "code": _code(item),
            "detail": self._detail(item),
        }
        args |= {"process_bytes": str(item.size_bytes)} if item.size_bytes else {}
        lasting = {"dur": 1 / self._mhz} if item.kind == SIGNAL else {}
        return complete(item, pid, tid, name, args) | {"cname": colour} | lasting

    def shared_trace(self) -> list[Event]:
        events = [metadata("process_sort_index", self.name, sort_index=self._order)]
        events += [
            metadata("thread_sort_index", self.name, name, sort_index=place)
            for name, _, place, _ in _PIPES.values()
        ]
        for item in self.items:
            event = self._event(item, self.name, _PIPES[item.pipe][0])
            if item.kind not in _FLAGS:
                events.append(event)
            elif item.row in self._pairs:
                event["id"], end = (
                    f"{self.name}_{self._pairs[item.row][0]}",
                    event["ts"] + event.pop("dur"),
                )
                events += [event | {"ph": "B"}, event | {"ph": "E", "ts": end}]
        for number, (source, wait) in enumerate(self._arrows):
            ends = _PIPES[source.pipe][0], _PIPES[wait.pipe][0]
            arrow = {
                "name": "flow",
                "id": f"{self.name}_{number}",
                "cat": "To".join(ends),
                "pid": self.name,
            }
            events.append(arrow | {"ph": "s", "tid": ends[0], "ts": source.end_us + 1 / self._mhz})
            events.append(arrow | {"ph": "t", "tid": ends[1], "ts": wait.end_us})
        return events

    def files(self) -> dict[str, str]:
        events = [metadata("process_name", pid, name=name) for name, _, _, pid in _PIPES.values()]
        for pipe, tid in sorted({(item.pipe, item.lane + 1) for item in self.items}):
            events.append(
                metadata("thread_name", _PIPES[pipe][3], tid, name=f"{_PIPES[pipe][0]}_{tid}")
            )
        events += [self._event(item, _PIPES[item.pipe][3], item.lane + 1) for item in self.items]
        totals = ["call_count", "cycles", "running_time(us)"]
        lines = [[_code(x), *rest] for x, *rest in _hot_spots(self.items, _code, self._mhz)]
        instructions = [
            [x.name, self._addresses[x.line], _PIPES[x.pipe][0], *rest, self._detail(x)]
            for x, *rest in _hot_spots(self.items, lambda x: (x.name, x.line, x.pipe), self._mhz)
        ]
        return {
            "trace.json": _trace(1, events),
            f"{self.name}_code_exe.csv": csv_text([["code", *totals], *lines]),
            f"{self.name}_instr_exe.csv": csv_text(
                [["instr", "addr", "pipe", *totals, "detail"], *instructions]
            ),
        }


def _trace(version: int, events: list[Event]) -> str:
    return json.dumps(
        {
            "displayTimeUnit": "ns",
            "profilingType": "op",
            "schemaVersion": version,
            "traceEvents": events,
        }
    )


def _write(profile: Profile, folder: Path) -> None:
    mhz, shared = f"{profile.device.clock_mhz:g}", []
    utilisation: list[Sequence[object]] = [
        ["block_id", "sub_block_id", *_CUBE_COLUMNS, *_VECTOR_COLUMNS]
    ]
    for index in range(profile.cores):
        core = _CoreFiles(profile, index)
        (home := folder / "simulator" / core.name).mkdir(parents=True)
        for name, text in core.files().items():
            (home / name).write_text(text, "utf-8")
        shared += core.shared_trace()
        utilisation.append(_utilisation(profile, index, core.items))
    basic = [
        profile.kernel,
        "vector",
        profile.duration_us,
        profile.cores,
        "NA",
        0,
        os.getpid(),
        mhz,
        mhz,
    ]
    (folder / "simulator" / "trace.json").write_text(_trace(2, shared), "utf-8")
    (folder / "OpBasicInfo.csv").write_text(_summary_csv([_BASIC.split(","), basic]), "utf-8")
    (folder / "PipeUtilization.csv").write_text(_summary_csv(utilisation), "utf-8")


def save(profile: Profile, parent: Path) -> Path:
    name = f"OPPROF_{time.strftime('%Y%m%d%H%M%S')}_{secrets.token_hex(8).upper()}"
    draft = parent / f".{name}.part"
    try:
        _write(profile, draft)
        return draft.rename(parent / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
