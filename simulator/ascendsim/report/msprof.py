"""The files of the vendor's profiler (Ascend/msopprof), for scripts that already read them."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ascendsim.profile.cores import Role
from ascendsim.profile.result import Result
from ascendsim.report.chrome_trace import Slice, write_trace
from ascendsim.report.msprof_core import CoreFiles, is_cube, sub_block, trace_heading
from ascendsim.support.files import csv_text, encoded

_NOT_MODELLED = "NA"

# The units of PipeUtilization.csv, in the order of its columns.
_CUBE_UNITS = {
    "cube": Role.CUBE,
    "scalar": Role.SCALAR,
    "mte1": Role.FEED,
    "mte2": Role.LOAD,
    "mte3": Role.STORE,
    "fixpipe": Role.DRAIN,
}
_VECTOR_UNITS = {"vec": Role.VECTOR, "scalar": Role.SCALAR, "mte2": Role.LOAD, "mte3": Role.STORE}
_COPYING_ROLES = (Role.FEED, Role.LOAD, Role.STORE, Role.DRAIN)

Record = dict[str, object]  # A row of a CSV file, by column.


def _columns(side: str, units: dict[str, Role]) -> list[str]:
    columns = ["time(us)", "total_cycles"]
    for unit, role in units.items():
        columns += [f"{unit}_time(us)", f"{unit}_ratio"]
        if role in _COPYING_ROLES:
            columns.append(f"{unit}_active_bw(GB/s)")
    columns.append("icache_miss_rate")
    return [f"{side}_{column}" for column in columns]


_UTILISATION_COLUMNS = [
    "block_id",
    "sub_block_id",
    *_columns("aic", _CUBE_UNITS),
    *_columns("aiv", _VECTOR_UNITS),
]


def _summary_csv(columns: Sequence[str], records: list[Record]) -> str:
    """Floats have six decimals, and every line ends with a comma."""
    rows: list[list[object]] = [[*columns, ""]]
    for record in records:
        values = [record.get(column, _NOT_MODELLED) for column in columns]
        cells = [f"{value:.6f}" if isinstance(value, float) else value for value in values]
        rows.append([*cells, ""])
    return csv_text(rows)


def _utilisation(result: Result, core: int, items: list[Slice]) -> Record:
    if is_cube(result, core):
        side = "aic"
        units = _CUBE_UNITS
        member = f"cube{sub_block(result, core)}"
    else:
        side = "aiv"
        units = _VECTOR_UNITS
        member = f"vector{sub_block(result, core)}"
    kind = result.kind_of(core)
    mhz = result.device.clock_mhz
    start, end = result.core_spans[core]
    record: Record = {
        "block_id": result.block_of(core),
        "sub_block_id": member,
        f"{side}_time(us)": (end - start) / mhz,
        f"{side}_total_cycles": round(end - start),
    }
    for unit, role in units.items():
        if not kind.has(role):
            continue
        pipe = kind.index_of(role)
        busy_cycles = result.busy_cycles[core][pipe]
        busy_seconds = busy_cycles / mhz / 1e6
        record[f"{side}_{unit}_time(us)"] = busy_cycles / mhz
        record[f"{side}_{unit}_ratio"] = busy_cycles / ((end - start) or 1)
        if role in _COPYING_ROLES and busy_seconds:
            # What the profiler calls GB/s is GiB/s.
            gib = sum(item.size_bytes for item in items if item.pipe == pipe) / 2**30
            record[f"{side}_{unit}_active_bw(GB/s)"] = gib / busy_seconds
    return record


def _basic_info(result: Result) -> Record:
    mixed_blocks: object = _NOT_MODELLED
    if not result.cube_cores:
        op_type = "vector"
    elif not result.vector_cores:
        op_type = "cube"
    else:
        op_type = "mix"
        mixed_blocks = result.vector_cores  # Assumed: that it counts the vector cores.
    mhz = f"{result.device.clock_mhz:g}"
    return {
        "Op Name": result.kernel,
        "Op Type": op_type,
        "Task Duration(us)": result.duration_us,
        "Block Dim": result.blocks,
        "Mix Block Dim": mixed_blocks,
        "Device Id": 0,
        "Pid": os.getpid(),
        "Current Freq": mhz,
        "Rated Freq": mhz,
    }


def _write(result: Result, folder: Path) -> None:
    traces = folder / "simulator"
    traces.mkdir(parents=True)
    utilisation = []

    def core_by_core() -> Iterator[str]:
        for core in range(result.cores):
            files = CoreFiles(result, core)
            files.write_own_files(traces)
            utilisation.append(_utilisation(result, core, files.items))
            yield files.shared_trace()

    with (traces / "trace.json").open("wb") as file:
        write_trace(file, trace_heading(2), core_by_core())
    basic = _basic_info(result)
    texts = {
        "OpBasicInfo.csv": _summary_csv(list(basic), [basic]),
        "PipeUtilization.csv": _summary_csv(_UTILISATION_COLUMNS, utilisation),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(encoded(text))


def save(result: Result, parent: Path) -> Path:
    name = f"OPPROF_{time.strftime('%Y%m%d%H%M%S')}_{secrets.token_hex(8).upper()}"
    draft = parent / f".{name}.part"
    try:
        _write(result, draft)
        return draft.rename(parent / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
