"""The stretches of every pipe of every core, packed for the page's scripts."""

import base64
import zlib

import numpy as np

from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, Kind
from ascendsim.report.causes import describe
from ascendsim.report.page import words
from ascendsim.report.stretches import (
    State,
    kinds_of,
    memory_wait_cycles,
    stretches_of,
)
from ascendsim.report.text import block_noun, one_line, shown
from ascendsim_isa.formats.dtypes import Array

_QUICK_COMPRESSION = 3


def launch_cycles(result: Result) -> float:
    """The part of the duration in which no core runs. Timelines draw it first."""
    return max(0, result.cycles - result.core_cycles)


def timeline_data(result: Result) -> dict[str, object]:
    """What trace.js reads. Times are cycles from the start of the first core."""
    tables = result.trace.tables
    index_of = {line: index for index, line in enumerate(tables.lines)}
    return {
        "mhz": result.device.clock_mhz,
        "launchCycles": launch_cycles(result),
        "durationUs": result.duration_us,
        "noun": block_noun(result),
        "slowest": result.block_of(result.slowest_core),
        "spans": [result.block_span(block) for block in range(result.blocks)],
        "lanes": _lanes(result),
        "lines": [(x.location, one_line(x.text.strip())) for x in tables.lines],
        "listing": [(x.location, x.text, index_of.get(x, NO_INDEX)) for x in tables.listing],
        **_stretches(result),
    }


def _lanes(result: Result) -> list[dict[str, object]]:
    """Every pipe of every core of a block."""
    lanes: list[dict[str, object]] = []
    for label, seat, index in shown(result, None, 0).lanes:
        kind = result.group[seat]
        pipe = kind.pipes[index]
        described = {
            "label": label,
            "seat": seat,
            "pipe": result.pipe_label(kind, index),
            "colour": pipe.colour,
            "purpose": words.PIPES[pipe.role],
            "computes": pipe.role.computes,
        }
        lanes.append(described)
    return lanes


def _stretches(result: Result) -> dict[str, object]:
    """Block by block and lane by lane. Lengths, unlike times, repeat, and so they pack well."""
    by_lane = []
    memory_waits = []
    for core in range(result.cores):
        for pipe in range(len(result.kind_of(core).pipes)):
            own = stretches_of(result, core, pipe)
            by_lane.append(own)
            memory_waits.append(memory_wait_cycles(result, core, pipe, own))
    stretches = np.concatenate(by_lane)
    examples, groups = kinds_of(result, stretches)
    works = stretches["state"] == State.WORKING
    overlaps = np.zeros(len(stretches))
    true_starts = result.trace.events["start"][stretches["row"][works]]
    overlaps[works] = stretches["start"][works] - true_starts
    return {
        "kinds": [_kind(result, example) for example in examples],
        "counts": _packed(np.array([len(own) for own in by_lane], "<u4")),
        "kindOf": _packed(groups.astype("<u4")),
        "lengths": _packed((stretches["end"] - stretches["start"]).astype("<f4")),
        "overlaps": _packed(overlaps.astype("<f4")),
        "memoryWaits": _packed(np.concatenate(memory_waits).astype("<f4")),
    }


def _kind(result: Result, stretch: np.void) -> dict[str, object]:
    kind: dict[str, object] = {
        "state": State(int(stretch["state"])).name.lower(),
        "text": one_line(describe(result, stretch)),
        "line": NO_INDEX,
    }
    if stretch["row"] != NO_INDEX:
        event = result.trace.events[stretch["row"]]
        kind["line"] = int(event["line"])
        kind["subject"] = one_line(result.trace.tables.subjects[event["subject"]])
        kind["isMeeting"] = bool(event["kind"] == Kind.RENDEZVOUS)
        kind["bytes"] = int(event["bytes"])
    return kind


def _packed(numbers: Array) -> str:
    return base64.b64encode(zlib.compress(numbers.tobytes(), _QUICK_COMPRESSION)).decode()
