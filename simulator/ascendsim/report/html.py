"""The HTML report: one file, with its plotting library and data inside."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from ascendsim.report.explain import Explanation
from ascendsim.report.picture import COLOURS
from ascendsim.report.profile import Profile
from ascendsim.report.text import facts, is_work, title
from ascendsim.report.trace import Line
from ascendsim_isa.instructions import PIPE_NAMES, WAIT

_ASSETS = Path(__file__).parent / "page"
_NOTHING_FROM_OUTSIDE = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)


def document(heading: str, body: str, script: str, data: Any) -> str:
    """A page whose `script`, a file of ours, draws `data`."""
    # With < escaped, no text can end the element that holds it.
    held = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="{_NOTHING_FROM_OUTSIDE}">
<link rel="icon" href="data:,"><title>{escape(heading)}</title>
<style>{(_ASSETS / "style.css").read_text("utf-8")}</style></head>
<body>{body}
<footer>Estimated by ascendsim. Nothing here was measured on a device.</footer>
<script type="application/json" id="data">{held}</script>
<script>{get_plotlyjs()}</script>
<script>{"".join((_ASSETS / name).read_text("utf-8") for name in ("shared.js", script))}</script>
</body></html>
"""


def framed(text: str, height_px: int) -> str:
    """A page inside a notebook, where it can touch nothing else."""
    style = f"width:100%;height:{height_px}px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(text)}"></iframe>'


def html_table(
    rows: Iterable[Sequence[object]], header: bool = True, style: str = "figures"
) -> str:
    lines = []
    for number, row in enumerate(rows):
        tag = "th" if header and not number else "td"
        lines.append(f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in row)}</tr>")
    return f'<table class="{style}">{"".join(lines)}</table>'


def _column(profile: Profile, explanation: Explanation) -> str:
    advice = "".join(f"<li>{escape(item.text)}</li>" for item in explanation.advice)
    tables = "".join(
        f"<h2>{escape(name)}</h2>{html_table(rows)}"
        for name, rows in explanation.tables().items()
        if rows[1:]
    )
    return f"""<section class="run"><h1>{escape(title(profile))}</h1>
<div class="head">{html_table(facts(profile), header=False, style="facts")}
<h2>Advice</h2><ul>{advice or "<li>No change that was tried gains 3%.</li>"}</ul></div>
<div><h2>Timeline of core <select class="core" aria-label="core"></select></h2>
<p class="hint">Drag to zoom, double-click to reset, click an instruction for its line.
Pale bars are waits.</p>
<div class="timeline"></div><div class="source"></div></div>
<div><h2>All cores: <select class="pipe" aria-label="pipe"></select> busy</h2>
<p class="hint">Click a core to show it above.</p>
<div class="cores"></div></div><div>{tables}</div>
<div><h2>UB map</h2><div class="ub"></div>
<h2>Roofline</h2><div class="roofline"></div></div></section>"""


def _data(profile: Profile, explanation: Explanation) -> dict[str, Any]:
    events, tables, device = profile.trace.events, profile.trace.tables, profile.device
    shown = events[is_work(events) | ((events["kind"] == WAIT) & (events["end"] > events["start"]))]
    columns = {name: shown[name].tolist() for name in ("core", "pipe", "name", "line", "subject")}
    columns |= {
        name: (shown[name] / device.clock_mhz).round(4).tolist() for name in ("start", "end")
    }
    busy: dict[Line, float] = defaultdict(float)
    for hot in explanation.hot_lines:
        busy[hot.line] += hot.cycles
    return {
        "events": columns | {"waits": (shown["kind"] == WAIT).astype(int).tolist()},
        "names": tables.names,
        "subjects": tables.subjects,
        "lines": [line.location for line in tables.lines],
        "listing": [
            (
                line.location,
                line.text,
                round(busy.get(line, 0)),
                tables.lines.index(line) if line in tables.lines else -1,
            )
            for line in tables.listing
        ],
        "cores": profile.cores,
        "slowest": profile.slowest_core,
        "endUs": max(1, profile.core_cycles) / device.clock_mhz,
        "buffers": profile.buffers,
        "ubBytes": device.ub_bytes,
        "roofline": {
            "instructions": sum(f.calls * f.ipc * f.cycles for f in tables.functions),
            "bytes": profile.traffic.read_bytes + profile.traffic.written_bytes,
            "cycles": profile.cycles,
            "peak": 2 * min(profile.cores, device.vector_cores),
            "slopes": {
                "HBM": device.bytes_per_cycle(device.hbm_tb_s),
                "L2": device.bytes_per_cycle(device.l2_tb_s),
            },
        },
    }


def page(profiles: Sequence[Profile]) -> str:
    explanations = [profile.explain() for profile in profiles]
    body = f"<main>{''.join(map(_column, profiles, explanations))}</main>"
    data = {
        "pipes": PIPE_NAMES,
        "colours": COLOURS,
        "runs": list(map(_data, profiles, explanations)),
    }
    return document(" and ".join(profile.kernel for profile in profiles), body, "profile.js", data)


def inline(profile: Profile) -> str:
    return framed(page([profile]), 900)
