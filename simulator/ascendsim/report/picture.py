"""A timeline as a small static picture, for a document or a lesson."""

from collections.abc import Sequence
from html import escape

import numpy as np

from ascendsim.profile.result import Result
from ascendsim.report.text import chosen_core, core_label
from ascendsim_isa.errors import printable
from ascendsim_isa.formats.dtypes import Array

_LEFT_PX = 56
_WIDTH_PX = 680
_RIGHT_PX = 40
_HEADING_PX = 26
_LANE_PX = 18
_BAR_PX = 14
_PANEL_GAP_PX = 6
_AXIS_PX = 20
_BAR_GAP_PX = 0.6
# An instruction gets a bar of its own if it is this wide, or this far from the one before.
_OWN_BAR_WIDTH_PX = 3
_OWN_BAR_DISTANCE_PX = 0.7
_MOST_TICKS = 8


def svg(runs: Sequence[tuple[str, Result]], core: int | None = None) -> str:
    """The pipes of one core of each run (by default its slowest), on one time axis."""
    longest_us = max(max(1, run.core_cycles) / run.device.clock_mhz for _, run in runs)
    shapes = []
    top = 0
    for label, run in runs:
        shown = chosen_core(run, core)
        shapes += _panel(label, run, shown, top, longest_us)
        top += _HEADING_PX + len(run.kind_of(shown).pipes) * _LANE_PX + _PANEL_GAP_PX
    height = top + _AXIS_PX
    shapes += _ticks(longest_us, y=height - 8)
    size = f'width="{_LEFT_PX + _WIDTH_PX + _RIGHT_PX}" height="{height}"'
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _text(words: str, x: int, y: int, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(printable(words))}</text>'


def _panel(label: str, run: Result, core: int, top: int, longest_us: float) -> list[str]:
    px_per_cycle = _WIDTH_PX / longest_us / run.device.clock_mhz
    heading = (
        f"{label}: {run.duration_us:.2f} µs with the launch; "
        f"core {core_label(run, core)} of {run.cores}"
    )
    shapes = [_text(heading, _LEFT_PX, top + 18, 'font-weight="bold"')]
    for index, pipe in enumerate(run.kind_of(core).pipes):
        y = top + _HEADING_PX + index * _LANE_PX
        outline = _outline(run.trace.work_on(core, index), px_per_cycle, y)
        shapes += [
            _text(pipe.name, _LEFT_PX - 6, y + 11, 'text-anchor="end"'),
            f'<rect x="{_LEFT_PX}" y="{y}" width="{_WIDTH_PX}" height="{_BAR_PX}" fill="#f1f2f4"/>',
            f'<path d="{outline}" fill="{escape(pipe.colour)}"/>',
        ]
    return shapes


def _outline(work: Array, px_per_cycle: float, y: int) -> str:
    """The bars of one pipe, as an SVG path. Instructions too narrow to tell apart share a bar."""
    if not len(work):
        return ""
    starts = np.maximum(work["start"], np.append(0, work["end"][:-1])) * px_per_cycle
    ends = work["end"] * px_per_cycle
    apart = starts - np.append(-np.inf, ends[:-1]) > _OWN_BAR_DISTANCE_PX
    wide = ends - starts > _OWN_BAR_WIDTH_PX
    firsts = np.flatnonzero(apart | wide)
    lasts = np.append(firsts[1:], len(work)) - 1
    bars = []
    for start, end in zip(starts[firsts], ends[lasts], strict=True):
        left = _LEFT_PX + start
        width = max(_BAR_GAP_PX, end - start - _BAR_GAP_PX)
        bars.append(f"M{left:.1f} {y}h{width:.1f}v{_BAR_PX}H{left:.1f}z")
    return "".join(bars)


def _ticks(longest_us: float, y: int) -> list[str]:
    decade = 10 ** np.floor(np.log10(longest_us / 4))
    steps = [factor * decade for factor in (1, 2, 5, 10)]
    step_us = next(step for step in steps if longest_us / step <= _MOST_TICKS)
    ticks = []
    for time_us in np.arange(0, longest_us, step_us):
        x = round(_LEFT_PX + time_us / longest_us * _WIDTH_PX)
        ticks.append(_text(f"{time_us:g} µs", x, y, 'text-anchor="middle" fill="#555"'))
    return ticks
