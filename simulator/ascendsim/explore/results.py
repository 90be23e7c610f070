"""The result of a search, and its views."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any, Literal

from ascendsim.device import Device
from ascendsim.files import csv_text, write_text
from ascendsim.report.profile import FilePath
from ascendsim.report.text import table
from ascendsim_isa.errors import printable

# Durations closer than this are ties: the bar that docs/accuracy.md holds the mean error to.
MODEL_ERROR = 0.04
_SHOWN_CANDIDATES = 10


@dataclass
class Candidate:
    """`reason` says why one was not timed. `same_bits` is None where it is not known."""

    tiling: dict[str, Any]
    status: Literal["timed", "pruned", "skipped", "failed"]
    reason: str = ""
    cycles: int = 0
    duration_us: float = 0.0
    bottleneck: str = ""
    ub_bytes: int = 0
    cores: int = 0
    same_bits: bool | None = None

    def dominates(self, other: "Candidate") -> bool:
        mine, theirs = ((x.cycles, x.ub_bytes, x.cores) for x in (self, other))
        return mine != theirs and all(a <= b for a, b in zip(mine, theirs, strict=True))


def front_of(candidates: Sequence[Candidate]) -> list[Candidate]:
    front: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda x: (x.cycles, x.ub_bytes, x.cores)):
        if not any(better.dominates(candidate) for better in front):
            front.append(candidate)
    return front


@dataclass(repr=False)
class Exploration:
    """`candidates` are those that were timed, best first, the default among them."""

    name: str
    device: Device
    default: Candidate
    candidates: list[Candidate]
    others: list[Candidate]
    spell: Callable[[dict[str, Any]], str] = field(compare=False)
    verification: str = "not run with values or checks"
    interrupted: bool = False

    @staticmethod
    def ranking(
        name: str, device: Device, tried: list[Candidate], spell: Callable[..., str]
    ) -> "Exploration":
        """The first one tried is the default. Points that came to the same tiling count once."""
        default = tried[0]
        distinct = {repr(x.tiling): x for x in reversed(tried) if x.status == "timed"}
        timed = sorted(
            distinct.values(),
            key=lambda x: (x.cycles, x is not default, x.ub_bytes, x.cores, repr(x.tiling)),
        )
        return Exploration(
            name, device, default, timed, [x for x in tried if x.status != "timed"], spell
        )

    @property
    def best(self) -> Candidate:
        """The candidate with the fewest cycles."""
        if not self.candidates:
            raise ValueError(
                f"every candidate failed its checks; the last: {self.others[0].reason}"
            )
        return self.candidates[0]

    @property
    def front(self) -> list[Candidate]:
        """The candidates that no other beats on cycles, UB and cores at once."""
        return front_of(self.candidates)

    def ties(self, candidate: Candidate) -> bool:
        """Whether it is closer to the best than the model can tell."""
        return candidate.cycles <= self.best.cycles * (1 + MODEL_ERROR)

    def _rows(self, shown: Sequence[Candidate]) -> list[list[object]]:
        names, ranks = (
            list(self.default.tiling),
            {id(x): k + 1 for k, x in enumerate(self.candidates)},
        )
        tied = len(self.candidates) > 1 and self.ties(self.candidates[1])
        rows: list[list[object]] = [
            ["rank", "µs", "speed-up", "UB", *names, "bottleneck", "bits", ""]
        ]
        for x in shown:
            rank = "=1" if tied and self.ties(x) else ranks[id(x)]
            figures = [f"{x.duration_us:.2f}", f"{self.default.cycles / x.cycles:.2f}x", x.ub_bytes]
            values = ["-" if x.tiling.get(name) is None else x.tiling[name] for name in names]
            bits = {True: "same", False: "differ", None: "?"}[x.same_bits]
            rows.append(
                [rank, *figures, *values, x.bottleneck, bits, "default" * (x is self.default)]
            )
        return rows

    def _remarks(self) -> list[str]:
        remarks = ["Interrupted: these are the candidates that were done."] * self.interrupted
        for status in ("pruned", "skipped", "failed"):
            if group := [x for x in self.others if x.status == status]:
                remarks.append(
                    f"{len(group)} {status}, such as {self.spell(group[0].tiling)}: "
                    f"{group[0].reason}"
                )
        if self.candidates:
            remarks.append(
                f"=1 marks a tie: within {MODEL_ERROR:.0%} of the best, which is the model's error."
            )
            remarks.append(f"Winner ({self.verification}):\n  {self.spell(self.best.tiling)}")
        return remarks

    @property
    def title(self) -> str:
        return f"{self.name}, {self.device.label}: {len(self.candidates)} tilings timed"

    def __str__(self) -> str:
        top = self.candidates[:_SHOWN_CANDIDATES]
        top += [x for x in self.candidates[_SHOWN_CANDIDATES:] if x is self.default]
        front = self.front
        lean = front[:: -(-len(front) // _SHOWN_CANDIDATES) or 1]
        tables = [table(self._rows(shown), range(4), "  ") for shown in (top, lean)]
        between = f"\nThe front of cycles against UB and cores ({len(lean)} of {len(front)})"
        return printable(
            "\n".join([self.title, tables[0], between, tables[1], "", *self._remarks()])
        )

    __repr__ = __str__

    def as_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        front = set(map(id, self.front))
        return {
            "name": self.name,
            "device": self.device.label,
            "default": asdict(self.default),
            "candidates": [
                asdict(x) | {"tie": self.ties(x), "on_front": id(x) in front}
                for x in self.candidates
            ],
            "others": [
                {"tiling": x.tiling, "status": x.status, "reason": x.reason} for x in self.others
            ],
            "verification": self.verification,
            "interrupted": self.interrupted,
        }

    def json(self) -> str:
        """`as_dict`, as text."""
        return json.dumps(self.as_dict(), indent=1, default=str)

    def csv(self) -> str:
        """One row for each candidate, timed or not."""
        return Sweep([self]).csv()

    def html(self) -> str:
        """A self-contained page: a heat map, the front, and the ranking."""
        from ascendsim.report.html import document, html_table

        values = {
            name: list(dict.fromkeys(str(x.tiling.get(name)) for x in self._in_order(name)))
            for name in self.default.tiling
        }
        across, down = [*sorted(values, key=lambda name: -len(values[name])), "", ""][:2]
        cells: dict[tuple[str, str], float] = {}
        for x in self.candidates:
            cells.setdefault((str(x.tiling.get(across)), str(x.tiling.get(down))), x.duration_us)
        columns, rows, front = (
            values.get(across, ["None"]),
            values.get(down, ["None"]),
            set(map(id, self.front)),
        )
        data = {
            "axes": [
                {"name": across, "values": columns},
                {"name": down, "values": rows if down else [""]},
            ],
            "cells": [[cells.get((column, row)) for column in columns] for row in rows],
            "points": [
                {
                    "us": x.duration_us,
                    "ubBytes": x.ub_bytes,
                    "cores": x.cores,
                    "front": id(x) in front,
                    "label": self.spell(x.tiling),
                }
                for x in self.candidates
            ],
        }
        remarks = "".join(f"<li>{escape(x)}</li>" for x in self._remarks())
        body = f"""<article><h1>{escape(self.title)}</h1><ul>{remarks}</ul>
<h2>Best time in µs</h2>
<p class="hint">Over the other parameters. Blank cells were not tried, or do not fit.</p>
<div class="heat"></div>
<h2>Time against UB</h2><p class="hint">Larger dots use more cores.</p><div class="front"></div>
<h2>Ranking</h2>{html_table(self._rows(self.candidates[:500]))}</article>"""
        return document(self.title, body, "search.js", data)

    def _in_order(self, name: str) -> list[Candidate]:
        def key(candidate: Candidate) -> tuple[float, str]:
            value = candidate.tiling.get(name)
            return (value, "") if isinstance(value, int | float) else (0, str(value))

        return sorted(self.candidates, key=key)

    def save_html(self, path: FilePath) -> None:
        """Writes `html`."""
        write_text(path, self.html())

    def _repr_html_(self) -> str:
        from ascendsim.report.html import framed

        return framed(self.html(), 900)


class Sweep(list[Exploration]):
    """One Exploration for each shape and device. `failures` names those that could not start."""

    def __init__(self, explorations: Sequence[Exploration] = ()) -> None:
        super().__init__(explorations)
        self.failures: list[str] = []
        self.interrupted = False

    def __str__(self) -> str:
        rows: list[Sequence[object]] = [
            ("case", "device", "default µs", "best µs", "bottleneck", "winner")
        ]
        for found in (x for x in self if x.candidates):
            times = (f"{x.duration_us:.2f}" for x in (found.default, found.best))
            rows.append(
                (
                    found.name,
                    found.device.label,
                    *times,
                    found.best.bottleneck,
                    found.spell(found.best.tiling),
                )
            )
        cut = [
            "Interrupted: later cases are missing, and the last may be unfinished and unchecked."
        ]
        return "\n".join(
            [table(rows, (2, 3)), *map(printable, self.failures), *cut * self.interrupted]
        )

    __repr__ = __str__

    def json(self) -> str:
        """{"sweep": [each Exploration], "failures": [...], "interrupted": false}."""
        return json.dumps(
            {
                "sweep": [x.as_dict() for x in self],
                "failures": self.failures,
                "interrupted": self.interrupted,
            },
            indent=1,
            default=str,
        )

    def csv(self) -> str:
        """One row for each candidate of each Exploration. Parameters come last."""
        names = list(dict.fromkeys(name for found in self for name in found.default.tiling))
        figures = ("cycles", "duration_us", "bottleneck", "ub_bytes", "same_bits")
        rows: list[Sequence[object]] = [
            ("case", "device", "status", *figures, "is_default", "reason", *names)
        ]
        for found in self:
            for x in (*found.candidates, *found.others):
                measured = (getattr(x, name) if x.cycles else "" for name in figures)
                parameters = (x.tiling.get(name) for name in names)
                rows.append(
                    (
                        found.name,
                        found.device.label,
                        x.status,
                        *measured,
                        x is found.default,
                        x.reason,
                        *parameters,
                    )
                )
        return csv_text(rows)
