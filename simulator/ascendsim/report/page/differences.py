"""What sets two runs apart."""

import re
from collections.abc import Sequence

from ascendsim.profile.result import Result
from ascendsim.report.page.memory_map import families_of
from ascendsim.report.text import launched, size_text
from ascendsim.report.tiling_text import restated_tiling

_ABSENT = "–"
_MOST_SOURCE_LINES = 8
_PARAMETER = re.compile(r"\b\w+=[^\s,()]+")

Row = tuple[str, str, str]  # What differs, and its value in each run.


def _settings(result: Result) -> dict[str, str]:
    settings = {
        "kernel": result.kernel,
        "device": result.device.label,
        "cores": launched(result),
        "launch": "repeated" if result.warm else "first",
        **{str(name): str(note) for name, note in result.notes.items()},
        "read": size_text(result.traffic.read_bytes),
        "written": size_text(result.traffic.written_bytes),
        "instructions": f"{len(result.trace.events):,}",
    }
    if "tiling" in settings:
        settings["tiling"] = restated_tiling(settings["tiling"])
    for memory in result.memories:
        for family in families_of(result.memory_maps.get(memory.name, [])):
            name = f"{family.name} in {memory.name}"
            size = f"{len(family.addresses)} × {family.size_bytes:,} bytes"
            settings[name] = f"{settings[name]}, {size}" if name in settings else size
    return settings


def _lines_only_in(result: Result, other: Result) -> str:
    theirs = {line.text.strip() for line in other.trace.tables.lines}
    own = [line for line in result.trace.tables.lines if line.text.strip() not in theirs]
    texts = [f"{line.location}  {line.text.strip()}" for line in sorted(own)]
    if len(texts) > _MOST_SOURCE_LINES:
        texts[_MOST_SOURCE_LINES:] = [f"and {len(texts) - _MOST_SOURCE_LINES} more"]
    return "\n".join(texts) or _ABSENT


def differences(first: Result, second: Result) -> list[Row]:
    ours = _settings(first)
    theirs = _settings(second)
    rows = [(name, ours.get(name, _ABSENT), theirs.get(name, _ABSENT)) for name in ours | theirs]
    only_here = (_lines_only_in(first, second), _lines_only_in(second, first))
    rows.append(("lines that only it ran", *only_here))
    return [row for row in rows if row[1] != row[2]]


def default_names(results: Sequence[Result]) -> list[str]:
    """Each run's kernel; for two runs of one kernel, with the first thing that differs."""
    if len(results) == 1 or results[0].kernel != results[1].kernel:
        return [result.kernel for result in results]
    kernel = results[0].kernel
    ours, theirs = map(_settings, results)
    for name in ours:
        if name in theirs and ours[name] != theirs[name]:
            first = _phrase(name, ours[name], theirs[name])
            second = _phrase(name, theirs[name], ours[name])
            if first != second:
                return [f"{kernel} ({first})", f"{kernel} ({second})"]
    return [f"{kernel} (first run)", f"{kernel} (second run)"]


def _phrase(name: str, value: str, other: str) -> str:
    """Of a list of parameters, such as a tiling, it has only those that differ."""
    theirs = _PARAMETER.findall(other)
    own = [parameter for parameter in _PARAMETER.findall(value) if parameter not in theirs]
    return " ".join(own) or f"{name}: {value}"
