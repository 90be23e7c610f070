"""The HTML report: one file, with its plotting library and data inside."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from ascendsim.profile.result import Result
from ascendsim.profile.trace import NO_INDEX, Kind, Line, is_work
from ascendsim.report.explain import NO_ADVICE, Explanation, explain
from ascendsim.report.text import block_noun, facts, rate_unit, title

_ASSETS = Path(__file__).parent / "page"
_NOTHING_FROM_OUTSIDE = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)
_COMPUTE_PORTS = 2  # Of a vector core.


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def document(heading: str, body: str, script: str, data: object) -> str:
    """A page whose `script`, a file of ours, draws `data`."""
    from plotly.offline import get_plotlyjs  # It is slow to import, and only pages need it.

    # With < escaped, no text can end the element that holds it.
    held = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="{_NOTHING_FROM_OUTSIDE}">
<link rel="icon" href="data:,"><title>{escape(heading)}</title>
<style>{_asset("style.css")}</style></head>
<body>{body}
<footer>Estimated by ascendsim. Nothing here was measured on a device.</footer>
<script type="application/json" id="data">{held}</script>
<script>{get_plotlyjs()}</script>
<script>{_asset("shared.js")}{_asset(script)}</script>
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
        tag = "th" if header and number == 0 else "td"
        cells = "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    return f'<table class="{style}">{"".join(lines)}</table>'


def page(results: Sequence[Result]) -> str:
    columns = []
    runs = []
    for result in results:
        explanation = explain(result)
        columns.append(_column(result, explanation))
        runs.append(_data(result, explanation))
    heading = " and ".join(result.kernel for result in results)
    return document(heading, f"<main>{''.join(columns)}</main>", "profile.js", {"runs": runs})


def _column(result: Result, explanation: Explanation) -> str:
    sentences = [item.text for item in explanation.advice] or [NO_ADVICE]
    advice = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
    tables = "".join(
        f"<h2>{escape(name)}</h2>{html_table(rows)}"
        for name, rows in explanation.tables().items()
        if len(rows) > 1
    )
    maps = "".join(
        f'<h2>{escape(memory.name)} map</h2><div class="memory"></div>'
        for memory in result.memories
    )
    noun = block_noun(result)
    return f"""<section class="run"><h1>{escape(title(result))}</h1>
<div class="head">{html_table(facts(result), header=False, style="facts")}
<h2>Advice</h2><ul>{advice}</ul></div>
<div><h2>Timeline of {noun} <select class="core" aria-label="{noun}"></select></h2>
<p class="hint">Drag to zoom, double-click to reset, click an instruction for its line.
Pale bars are waits.</p>
<div class="timeline"></div><div class="source"></div></div>
<div><h2>All cores: <select class="pipe" aria-label="pipe"></select> busy</h2>
<p class="hint">Click a {noun} to show it above.</p>
<div class="cores"></div></div><div>{tables}</div>
<div>{maps}
<h2>Roofline</h2><div class="roofline"></div></div></section>"""


def _data(result: Result, explanation: Explanation) -> dict[str, object]:
    """What profile.js draws one run from."""
    tables = result.trace.tables
    return {
        "events": _event_columns(result),
        "names": tables.names,
        "subjects": tables.subjects,
        "lines": [line.location for line in tables.lines],
        "listing": _listing(result, explanation),
        "pipes": _pipes(result),
        "lanes": _lanes(result),
        "blocks": result.blocks,
        "coresPerBlock": len(result.group),
        "thinsBars": result.cube_cores > 0,  # Their thousands of steps would look like one bar.
        "noun": block_noun(result),
        "slowest": result.block_of(result.slowest_core),
        "endUs": max(1, result.core_cycles) / result.device.clock_mhz,
        "memories": [
            {"sizeBytes": memory.size_bytes, "buffers": result.memory_maps.get(memory.name, [])}
            for memory in result.memories
        ],
        "roofline": _cube_roofline(result) if result.operations else _vector_roofline(result),
    }


def _event_columns(result: Result) -> dict[str, object]:
    events = result.trace.events
    waited = (events["kind"] == Kind.WAIT) & (events["end"] > events["start"])
    shown = events[is_work(events) | waited]
    columns: dict[str, object] = {}
    for name in ("core", "pipe", "name", "line", "subject"):
        columns[name] = shown[name].tolist()
    for name in ("start", "end"):
        columns[name] = (shown[name] / result.device.clock_mhz).round(4).tolist()
    columns["waits"] = (shown["kind"] == Kind.WAIT).astype(int).tolist()
    return columns


def _pipes(result: Result) -> list[dict[str, object]]:
    """Every pipe of every kind of core, with the places in a block of the cores that have it."""
    pipes: list[dict[str, object]] = []
    for kind in result.core_kinds:
        seats = [seat for seat, member in enumerate(result.group) if member == kind]
        for index, pipe in enumerate(kind.pipes):
            described = {
                "seats": seats,
                "index": index,
                "label": result.pipe_label(kind, index),
                "colour": pipe.colour,
                "computes": pipe.role.computes,
            }
            pipes.append(described)
    return pipes


def _lanes(result: Result) -> list[dict[str, object]]:
    """Every pipe of every core of a block."""
    lanes: list[dict[str, object]] = []
    for seat, kind in enumerate(result.group):
        for index, pipe in enumerate(kind.pipes):
            label = result.lane_label(seat, index)
            lanes.append({"seat": seat, "index": index, "label": label, "colour": pipe.colour})
    return lanes


def _listing(result: Result, explanation: Explanation) -> list[tuple[str, str, int, int]]:
    """For each line of source: its place, its text, its busy cycles, and its index in `lines`."""
    tables = result.trace.tables
    busy_cycles: dict[Line, float] = defaultdict(float)
    for hot in explanation.hot_lines:
        busy_cycles[hot.line] += hot.cycles
    index_of = {line: index for index, line in enumerate(tables.lines)}
    return [
        (line.location, line.text, round(busy_cycles[line]), index_of.get(line, NO_INDEX))
        for line in tables.listing
    ]


def _vector_roofline(result: Result) -> dict[str, object]:
    device = result.device
    functions = result.trace.tables.functions
    return {
        "instructions": sum(x.calls * x.ipc * x.cycles for x in functions),
        "bytes": result.traffic.read_bytes + result.traffic.written_bytes,
        "cycles": result.cycles,
        "peak": _COMPUTE_PORTS * min(result.vector_cores, device.vector_cores),
        "slopes": {
            "HBM": device.bytes_per_cycle(device.hbm_tb_s),
            "L2": device.bytes_per_cycle(device.l2_tb_s),
        },
    }


def _cube_roofline(result: Result) -> dict[str, object]:
    """Operands are read again from L2, so each memory has its own operations per byte."""
    device = result.device
    traffic = result.traffic
    hbm_bytes = traffic.hbm_read_bytes + traffic.hbm_written_bytes
    l2_bytes = traffic.read_bytes + traffic.written_bytes
    cores = min(result.cube_cores, device.cube_cores)
    return {
        "operations": result.operations,
        "rate": result.tops,
        "unit": rate_unit(result),
        "cores": cores,
        "peak": result.peak_tops * cores / (device.cube_cores or 1),
        "levels": [
            {"name": "HBM", "bytes": hbm_bytes, "slope": device.hbm_tb_s},
            {"name": "L2", "bytes": l2_bytes, "slope": device.l2_tb_s},
        ],
    }
