"""Brings profiles that earlier releases saved up to the present format.

What is said here of an old format is frozen. It describes files that exist, so it uses nothing that
can change: neither the Device, nor the pipes and instruction kinds of the simulator.
"""

import re
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from ascendsim.profile.paths import shareable_paths
from ascendsim.profile.result import Change
from ascendsim.profile.trace import EVENT, NO_INDEX, Reason
from ascendsim.support.validation import validated
from ascendsim_isa.formats.dtypes import Array

EVENT_1 = np.dtype(
    [
        ("core", "<i4"),
        ("name", "<i4"),
        ("line", "<i4"),
        ("subject", "<i4"),
        ("function", "<i4"),
        ("cause", "<i4"),
        ("issue", "<f8"),
        ("start", "<f8"),
        ("end", "<f8"),
        ("bytes", "<i8"),
        ("pipe", "i1"),
        ("kind", "i1"),  # Format 2 keeps the numbers of the seven kinds.
    ]
)
_KINDS_1 = 7
_SIGNAL_AND_WAIT_1 = (0, 1)

# Format 1 has one kind of core, and does not describe it.
_PIPES_1 = [
    {"name": "S", "role": "scalar", "purpose": "scalar", "colour": "#8a8f98"},
    {"name": "MTE2", "role": "load", "purpose": "GM to UB", "colour": "#0072b2"},
    {"name": "V", "role": "vector", "purpose": "vector", "colour": "#d55e00"},
    {"name": "MTE3", "role": "store", "purpose": "UB to GM", "colour": "#009e73"},
]

# Format 1 holds reasons, flag ids and the kinds of advice only in its wording.
_REASONS_1 = {
    "alloc_tensor": Reason.FREE_BUFFER,
    "free_tensor": Reason.FREE_BUFFER,
    "enque": Reason.FILLED_BUFFER,
    "deque": Reason.FILLED_BUFFER,
    "set_flag": Reason.FLAG,
    "wait_flag": Reason.FLAG,
    "auto_sync": Reason.AUTO_SYNC,
}
_FLAG_1 = re.compile(r"\w+ id ([0-9]{1,2})")
_ADVICE_OPENINGS_1 = {
    "MTE2 and V overlap ": Change.MORE_BUFFERS,
    "HBM runs at ": Change.TWICE_THE_BANDWIDTH,
    "The mean copy is ": Change.HALF_THE_LATENCY,
    "This is a first launch; ": Change.REPEATED_LAUNCH,
}

_Line1 = tuple[str, int, str]  # Its path, number and text.


class _Tables1(BaseModel):
    names: list[str]
    subjects: list[str]
    lines: list[_Line1]
    functions: list[tuple[str, int, float, int, float, str, list[str]]]
    listing: list[_Line1]


class _Header1(BaseModel):
    kernel: str
    device: dict[str, object]
    warm: bool
    cycles: int
    launch_cycles: float
    first_launch_cycles: float
    core_spans: list[tuple[float, float]]
    busy_cycles: list[tuple[float, float, float, float]]
    traffic: dict[str, int | float]
    notes: dict[str, str]
    buffers: list[tuple[str, int, int]]
    assumed_timings: list[str]
    advice: list[tuple[str, float]]
    tables: _Tables1


def from_format_1(fields: Mapping[str, object], events: Array) -> tuple[dict[str, object], Array]:
    """The header and the events of format 2. Whoever calls this checks them as such."""
    old = validated(_Header1, fields, "its header")
    header = old.model_dump()
    ub = {"name": "UB", "size_bytes": old.device.get("ub_bytes")}
    header["core_kinds"] = [{"name": "AIV", "pipes": _PIPES_1, "memories": [ub]}]
    header["group"] = ["AIV"]
    header["memory_maps"] = {"UB": header.pop("buffers")}
    header["warnings"] = []
    header["advice"] = [(text, time_us, _change_1(text)) for text, time_us in old.advice]

    # Format 1 holds absolute paths, which no view may pass on.
    shared = shareable_paths(path for path, _, _ in old.tables.lines + old.tables.listing)
    for table in ("lines", "listing"):
        lines = header["tables"][table]
        header["tables"][table] = [(shared[path], number, text) for path, number, text in lines]
    return header, _events_2(events, old.tables)


def _change_1(text: str) -> Change:
    for opening, change in _ADVICE_OPENINGS_1.items():
        if text.startswith(opening):
            return change
    return Change.HALF_VECTOR_TIME  # That advice opens with the name of the user's function.


def _events_2(old: Array, tables: _Tables1) -> Array:
    limits = {"name": len(tables.names), "subject": len(tables.subjects), "kind": _KINDS_1}
    for column, limit in limits.items():
        if np.any((old[column] < 0) | (old[column] >= limit)):
            raise ValueError(f"the {column} of an event is out of range")
    events = np.zeros(len(old), EVENT)
    for column in EVENT_1.names or ():
        events[column] = old[column]

    reason_of_name = np.array([_REASONS_1.get(name, Reason.BARRIER) for name in tables.names])
    synchronises = np.isin(old["kind"], _SIGNAL_AND_WAIT_1)
    events["reason"] = np.where(synchronises, reason_of_name[old["name"]], Reason.NONE)

    flag_of_subject = np.array([_flag_id_1(subject) for subject in tables.subjects])
    on_a_flag = events["reason"] == Reason.FLAG
    events["flag"] = np.where(on_a_flag, flag_of_subject[old["subject"]], NO_INDEX)
    return events


def _flag_id_1(subject: str) -> int:
    found = _FLAG_1.fullmatch(subject)
    return int(found[1]) if found else NO_INDEX
