"""A timeline as a small static picture, for a document or a lesson."""

from collections.abc import Sequence
from html import escape

import numpy as np

from ascendsim.report.profile import Profile
from ascendsim.report.text import is_work
from ascendsim_isa.errors import printable
from ascendsim_isa.instructions import PIPE_NAMES, PIPES

COLOURS = ("#8a8f98", "#0072b2", "#d55e00", "#009e73")  # By pipe; distinct to colour-blind eyes.
_LEFT, _WIDTH, _LANE, _HEADING = 56, 680, 18, 26


def svg(runs: Sequence[tuple[str, Profile]], core: int | None = None) -> str:
    """The pipes of one core of each run (by default its slowest), on one time axis."""
    longest_us = max(max(1, run.core_cycles) / run.device.clock_mhz for _, run in runs)
    panel, shapes = _HEADING + len(PIPES) * _LANE + 6, []
    for number, (label, run) in enumerate(runs):
        shown, top = run.slowest_core if core is None else core, number * panel
        events, scale = (
            run.trace.events[run.trace.of_core(shown)],
            _WIDTH / longest_us / run.device.clock_mhz,
        )
        heading = f"{label}: {run.duration_us:.2f} µs with the launch; core {shown} of {run.cores}"
        shapes.append(
            f'<text x="{_LEFT}" y="{top + 18}" font-weight="bold">'
            f"{escape(printable(heading))}</text>"
        )
        for pipe in PIPES:
            work, y = (
                events[is_work(events) & (events["pipe"] == pipe)],
                top + _HEADING + pipe * _LANE,
            )
            starts, ends = (
                np.maximum(work["start"], np.append(0, work["end"][:-1])) * scale,
                work["end"] * scale,
            )
            # Instructions too narrow to tell apart become one bar.
            new = np.flatnonzero((starts - np.append(-9, ends[:-1]) > 0.7) | (ends - starts > 3))
            bars = zip(starts[new], ends[np.append(new[1:] - 1, -1)[: len(new)]], strict=True)
            outline = "".join(
                f"M{_LEFT + a:.1f} {y}h{max(0.6, b - a - 0.6):.1f}v{_LANE - 4}H{_LEFT + a:.1f}z"
                for a, b in bars
            )
            shapes += [
                f'<text x="{_LEFT - 6}" y="{y + 11}" text-anchor="end">{PIPE_NAMES[pipe]}</text>',
                f'<rect x="{_LEFT}" y="{y}" width="{_WIDTH}" height="{_LANE - 4}" fill="#f1f2f4"/>',
                f'<path d="{outline}" fill="{COLOURS[pipe]}"/>',
            ]
    height = len(runs) * panel + 20
    decade = 10 ** np.floor(np.log10(longest_us / 4))
    step = next(k * decade for k in (1, 2, 5, 10) if longest_us / (k * decade) <= 8)
    for time in np.arange(0, longest_us, step):
        x, text = _LEFT + time / longest_us * _WIDTH, f"{time:g} µs"
        shapes.append(
            f'<text x="{x:.0f}" y="{height - 8}" text-anchor="middle" fill="#555">{text}</text>'
        )
    size = f'width="{_LEFT + _WIDTH + 40}" height="{height}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
