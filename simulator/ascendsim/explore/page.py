"""The HTML page of a search: a heat map, the front, and the ranking."""

from collections.abc import Callable, Sequence
from html import escape

from ascendsim.explore.candidate import Candidate, front_of, memory_use
from ascendsim.report.html import document, html_table
from ascendsim.toolkit.operators import Parameters


def _axis_values(candidates: Sequence[Candidate], name: str) -> list[str]:
    """The values that a parameter took, as text: numbers by size, and the rest by spelling."""

    def order(value: object) -> tuple[float, str]:
        if isinstance(value, int | float):
            return value, ""
        return 0, str(value)

    values = sorted((candidate.tiling.get(name) for candidate in candidates), key=order)
    return list(dict.fromkeys(map(str, values)))


def plots(
    candidates: Sequence[Candidate], names: Sequence[str], spell: Callable[[Parameters], str]
) -> dict[str, object]:
    """What search.js draws. The heat map has the two parameters with the most values."""
    richest = sorted(names, key=lambda name: -len(_axis_values(candidates, name)))
    across = richest[0] if richest else ""
    down = richest[1] if len(richest) > 1 else ""
    columns = _axis_values(candidates, across)
    rows = _axis_values(candidates, down)
    best_us: dict[tuple[str, str], float] = {}
    for candidate in candidates:  # They come best first.
        cell = str(candidate.tiling.get(across)), str(candidate.tiling.get(down))
        best_us.setdefault(cell, candidate.duration_us)
    front = set(map(id, front_of(candidates)))
    use = memory_use(candidates)
    total_bytes = [sum(sizes) for sizes in zip(*use.values(), strict=True)]
    return {
        "memories": " and ".join(use),
        "axes": [
            {"name": across, "values": columns},
            {"name": down, "values": rows if down else [""]},
        ],
        "cells": [[best_us.get((column, row)) for column in columns] for row in rows],
        "points": [
            {
                "us": candidate.duration_us,
                "bytes": size_bytes,
                "cores": candidate.cores,
                "front": id(candidate) in front,
                "label": spell(candidate.tiling),
            }
            for candidate, size_bytes in zip(candidates, total_bytes, strict=True)
        ],
    }


def page(
    headline: str,
    remarks: Sequence[str],
    ranking: Sequence[Sequence[object]],
    data: dict[str, object],
) -> str:
    items = "".join(f"<li>{escape(remark)}</li>" for remark in remarks)
    body = f"""<article><h1>{escape(headline)}</h1><ul>{items}</ul>
<h2>Best time in µs</h2>
<p class="hint">Over the other parameters. Blank cells were not tried, or do not fit.</p>
<div class="heat"></div>
<h2>Time against {data["memories"]}</h2>
<p class="hint">Larger dots use more cores.</p><div class="front"></div>
<h2>Ranking</h2>{html_table(ranking)}</article>"""
    return document(headline, body, "search.js", data)
