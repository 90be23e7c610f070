"""A timeline as a small static picture, for a document or a lesson."""

from collections.abc import Sequence
from html import escape

import numpy as np

from ascendsim.profile.result import Result
from ascendsim.profile.trace import busy_before
from ascendsim.report.stretches import busy_parts
from ascendsim.report.text import Lane, Shown, shown
from ascendsim_isa.errors import printable
from ascendsim_isa.formats.dtypes import Array

_LEAST_LEFT_PX = 56
_LETTER_PX = 9  # Room for a capital in a label.
_WIDTH_PX = 680
_RIGHT_PX = 40
_HEADING_PX = 26
_LANE_PX = 18
_CORE_GAP_PX = 8
_BAR_PX = 14
_PANEL_GAP_PX = 6
_AXIS_PX = 20
_BAR_GAP_PX = 0.6
# An instruction gets a bar of its own if it is this wide, or this far from the one before.
_OWN_BAR_WIDTH_PX = 3
_OWN_BAR_DISTANCE_PX = 0.7
_MOST_TICKS = 8
_MOST_BARS = 400
_MOST_HIDDEN_SHARE = 0.1
_COLUMN_PX = 4


def svg(
    runs: Sequence[tuple[str, Result]], core: int | None = None, block: int | None = None
) -> str:
    """The pipes of one core or block of each run (by default its slowest), on one time axis."""
    longest_us = max(max(1, run.core_cycles) / run.device.clock_mhz for _, run in runs)
    panels = [shown(run, core, block) for _, run in runs]
    letters = max(len(lane.label) for panel in panels for lane in panel.lanes)
    left_px = max(_LEAST_LEFT_PX, _LETTER_PX * letters)
    shapes = []
    top = 0
    for (label, run), panel in zip(runs, panels, strict=True):
        heading = (
            f"{label}: {run.duration_us:.2f} µs with the launch; {panel.caption} of {panel.among}"
        )
        shapes.append(_text(heading, left_px, top + 18, 'font-weight="bold"'))
        tops = _lane_tops(panel, top + _HEADING_PX)
        px_per_cycle = _WIDTH_PX / longest_us / run.device.clock_mhz
        for lane, y in zip(panel.lanes, tops, strict=True):
            shapes += _lane(run, lane, left_px, y, px_per_cycle)
        top = tops[-1] + _LANE_PX + _PANEL_GAP_PX
    height = top + _AXIS_PX
    shapes += _ticks(longest_us, left_px, y=height - 8)
    size = f'width="{left_px + _WIDTH_PX + _RIGHT_PX}" height="{height}"'
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _text(words: str, x: int, y: int, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(printable(words))}</text>'


def _lane_tops(panel: Shown, top: int) -> list[int]:
    """A gap sets the lanes of each core apart."""
    first_core = panel.lanes[0].core
    return [
        top + number * _LANE_PX + (lane.core - first_core) * _CORE_GAP_PX
        for number, lane in enumerate(panel.lanes)
    ]


def _lane(run: Result, lane: Lane, left_px: int, y: int, px_per_cycle: float) -> list[str]:
    colour = run.kind_of(lane.core).pipes[lane.pipe].colour
    work = busy_parts(run, lane.core, lane.pipe)
    if run.cube_cores and (len(work) > _MOST_BARS or _would_hide_idle_time(work, px_per_cycle)):
        outline = _density(work, px_per_cycle, left_px, y)
    else:
        outline = _outline(work, px_per_cycle, left_px, y)
    return [
        _text(lane.label, left_px - 6, y + 11, 'text-anchor="end"'),
        f'<rect x="{left_px}" y="{y}" width="{_WIDTH_PX}" height="{_BAR_PX}" fill="#f1f2f4"/>',
        f'<path d="{outline}" fill="{escape(colour)}"/>',
    ]


def _would_hide_idle_time(work: Array, px_per_cycle: float) -> bool:
    """Whether gaps that are too narrow to draw add up to much of the pipe's busy time."""
    gaps = np.maximum(0, work["start"][1:] - work["end"][:-1])
    hidden_cycles = gaps[gaps * px_per_cycle <= _OWN_BAR_DISTANCE_PX].sum()
    return bool(hidden_cycles > _MOST_HIDDEN_SHARE * (work["end"] - work["start"]).sum())


def _outline(work: Array, px_per_cycle: float, left_px: int, y: int) -> str:
    """The bars of one pipe, as an SVG path. Instructions too narrow to tell apart share a bar."""
    if not len(work):
        return ""
    starts = work["start"] * px_per_cycle
    ends = work["end"] * px_per_cycle
    apart = starts - np.append(-np.inf, ends[:-1]) > _OWN_BAR_DISTANCE_PX
    wide = ends - starts > _OWN_BAR_WIDTH_PX
    firsts = np.flatnonzero(apart | wide)
    lasts = np.append(firsts[1:], len(work)) - 1
    bars = []
    for start, end in zip(starts[firsts], ends[lasts], strict=True):
        left = left_px + start
        width = max(_BAR_GAP_PX, end - start - _BAR_GAP_PX)
        bars.append(f"M{left:.1f} {y}h{width:.1f}v{_BAR_PX}H{left:.1f}z")
    return "".join(bars)


def _density(work: Array, px_per_cycle: float, left_px: int, y: int) -> str:
    """Columns as high as the pipe is busy. Thousands of short steps would look like one bar."""
    edges_px = np.arange(0, _WIDTH_PX + 1, _COLUMN_PX)
    shares = np.diff(busy_before(work, edges_px / px_per_cycle)) * px_per_cycle / _COLUMN_PX
    columns = []
    for x, share in zip(left_px + edges_px[:-1], shares, strict=True):
        height = round(share * _BAR_PX, 1)
        if height > 0:
            columns.append(f"M{x} {y + _BAR_PX}v-{height}h{_COLUMN_PX}v{height}z")
    return "".join(columns)


def _ticks(longest_us: float, left_px: int, y: int) -> list[str]:
    decade = 10 ** np.floor(np.log10(longest_us / 4))
    steps = [factor * decade for factor in (1, 2, 5, 10)]
    step_us = next(step for step in steps if longest_us / step <= _MOST_TICKS)
    ticks = []
    for time_us in np.arange(0, longest_us, step_us):
        x = round(left_px + time_us / longest_us * _WIDTH_PX)
        ticks.append(_text(f"{time_us:g} µs", x, y, 'text-anchor="middle" fill="#555"'))
    return ticks
