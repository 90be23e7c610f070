"""A timeline that needs no script and has a bounded size, for a notebook."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from ascendsim.profile.result import Result
from ascendsim.profile.trace import busy_before
from ascendsim.report.causes import describe
from ascendsim.report.page import words
from ascendsim.report.page.lanes import launch_cycles
from ascendsim.report.page.markup import render
from ascendsim.report.page.scales import Scale
from ascendsim.report.stretches import State, is_busy, stretches_of
from ascendsim.report.text import Lane, Shown
from ascendsim_isa.formats.dtypes import Array

_LEFT_PX = 124
_RIGHT_PX = 884
_COLUMN_PX = 2
_BAR_PX = 18
_LETTER_PX = 6.5
_NARROWEST_NAMED_PX = 50


class Row(NamedTuple):
    label: str
    purpose: str
    colour: str
    share: float
    busy: str  # This and the next are SVG paths, which stand on y = 0.
    waiting: str
    captions: list[tuple[float, str]]  # Where long waits begin, and what they are for.


def _skyline(stretches: Array, edges_cycles: Array) -> str:
    """Columns that are as high as these stretches fill them."""
    shares = np.diff(busy_before(stretches, edges_cycles)) / np.diff(edges_cycles).clip(1e-9)
    heights_px = np.ceil(shares * _BAR_PX - 1e-3).clip(0, _BAR_PX).astype(int)
    changes = np.flatnonzero(np.diff(heights_px, prepend=0))
    steps = "".join(f"H{_LEFT_PX + _COLUMN_PX * x}V{-heights_px[x]}" for x in changes)
    return f"M{_LEFT_PX} 0{steps}H{_RIGHT_PX}V0z"


def _row(result: Result, lane: Lane, scale: Scale) -> Row:
    mhz = result.device.clock_mhz
    launch = launch_cycles(result)
    stretches = stretches_of(result, lane.core, lane.pipe)
    busy = stretches[is_busy(stretches)]
    waits = stretches[np.isin(stretches["state"], (State.WAITING, State.QUEUE_FULL))]
    columns = (_RIGHT_PX - _LEFT_PX) // _COLUMN_PX
    edges_cycles = np.linspace(0, scale.high * mhz, columns + 1) - launch
    px_per_cycle = (_RIGHT_PX - _LEFT_PX) / (scale.high * mhz)
    captions = []
    for wait in waits[(waits["end"] - waits["start"]) * px_per_cycle > _NARROWEST_NAMED_PX]:
        letters = int((wait["end"] - wait["start"]) * px_per_cycle / _LETTER_PX) - 1
        left_px = scale.px((launch + wait["start"]) / mhz)
        caption = describe(result, wait)
        if len(caption) > letters:
            caption = f"{caption[: letters - 1]}…"
        captions.append((left_px, caption))
    start, end = result.block_span(result.block_of(lane.core))
    pipe = result.kind_of(lane.core).pipes[lane.pipe]
    return Row(
        label=lane.label,
        purpose=words.PIPES[pipe.role],
        colour=pipe.colour,
        share=(busy["end"] - busy["start"]).sum() / max(1, end - start),
        busy=_skyline(busy, edges_cycles),
        waiting=_skyline(waits, edges_cycles),
        captions=captions,
    )


def sketch(result: Result, shown: Shown) -> Markup:
    mhz = result.device.clock_mhz
    scale = Scale(0, max(1, result.cycles) / mhz, _LEFT_PX, _RIGHT_PX)
    return render(
        "sketch.html",
        shown=shown,
        duration_us=result.duration_us,
        scale=scale,
        launch_px=scale.px(launch_cycles(result) / mhz),
        rows=[_row(result, lane, scale) for lane in shown.lanes],
    )
