"""The result of a search, and its views."""

import json
import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ascendsim.device import Device
from ascendsim.explore.candidate import (
    FAILED,
    MODEL_ERROR,
    PRUNED,
    SKIPPED,
    Candidate,
    Cost,
    Status,
    front_of,
    memory_use,
)
from ascendsim.explore.pruning import is_off_the_front
from ascendsim.report.text import table
from ascendsim.support.files import FilePath, csv_text, write_text
from ascendsim.toolkit.operators import Parameters
from ascendsim_isa.errors import printable

_CANDIDATES_IN_TEXT = 10
_BITS = {True: "same", False: "differ", None: "?"}
_CSV_FIGURES = ("cycles", "duration_us", "bottleneck", "ub_bytes", "l1_bytes", "same_bits")


def _json_text(content: object) -> str:
    def simpler(value: object) -> object:
        return value.item() if isinstance(value, np.number | np.bool_) else str(value)

    return json.dumps(content, indent=1, default=simpler)


def _fields(candidate: Candidate) -> dict[str, object]:
    """Not `asdict`, whose deep copy fails on some values that a grid may hold."""
    found = {one.name: getattr(candidate, one.name) for one in fields(candidate)}
    return found | {"tiling": dict(candidate.tiling), "tiling_text": candidate.tiling_text}


@dataclass(repr=False)
class Exploration:
    """`candidates` are those that were timed, best first, the default among them."""

    name: str
    device: Device
    default: Candidate
    candidates: list[Candidate]
    others: list[Candidate]
    spell: Callable[[Parameters], str] = field(compare=False)
    verification: str = "not run with values or checks"
    interrupted: bool = False
    doubts: list[str] = field(default_factory=list)  # Cautions that the candidates do not show.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Of the kernels. The notes list them too.
    is_of_an_operator: bool = False
    # The least costs of the pruned candidates that may be on the front.
    unsettled: list[Cost] = field(default_factory=list)

    @property
    def best(self) -> Candidate:
        """The candidate with the fewest cycles."""
        if not self.candidates:
            raise ValueError(f"every candidate failed; the fastest: {self.others[0].reason}")
        return self.candidates[0]

    @property
    def front(self) -> list[Candidate]:
        """The candidates that no other beats on cycles, UB, L1 and cores at once.

        Unless `front_is_whole`, these are the ones of which that is certain.
        """
        timed_front = front_of(self.candidates)
        return [one for one in timed_front if not is_off_the_front(one.cost, self.unsettled)]

    @property
    def front_is_whole(self) -> bool:
        """Whether no pruned candidate can be on the front. `front=True` sees to that."""
        return not self.unsettled

    def ties(self, candidate: Candidate) -> bool:
        """Whether it is closer to the best than the model can tell."""
        return candidate.cycles <= self.best.cycles * (1 + MODEL_ERROR)

    def _count(self, status: Status) -> int:
        return sum(candidate.status == status for candidate in self.others)

    @property
    def cautions(self) -> list[str]:
        """What to know before taking the winner. The title ends with these."""
        cautions = []
        if self.candidates and self.best.same_bits is False:
            cautions.append("the winner's bits differ from the default's")
        total = len(self.candidates) + len(self.others)
        if self._count(FAILED):
            cautions.append(f"{self._count(FAILED)} of {total} failed")
        if self.interrupted:
            cautions.append("interrupted")
        return cautions + self.doubts

    @property
    def title(self) -> str:
        return "; ".join([f"{self.name}, {self.outcome}", *self.cautions])

    @property
    def outcome(self) -> str:
        """The device, and what became of the tilings."""
        summary = f"{self.device.label}: {len(self.candidates)} tilings timed"
        for status in (PRUNED, SKIPPED):
            if self._count(status):
                summary += f", {self._count(status)} {status}"
        return summary

    @property
    def parameter_names(self) -> list[str]:
        everyone = (self.default, *self.candidates, *self.others)
        return list(dict.fromkeys(name for candidate in everyone for name in candidate.tiling))

    def _rows(self, shown: Sequence[Candidate]) -> list[list[object]]:
        names = self.parameter_names
        ranks = {id(candidate): rank for rank, candidate in enumerate(self.candidates, 1)}
        has_tie = len(self.candidates) > 1 and self.ties(self.candidates[1])
        memories = memory_use(self.candidates)
        rows: list[list[object]] = [
            ["rank", "µs", "speed-up", *memories, *names, "bottleneck", "bits", ""]
        ]
        for candidate in shown:
            rank = "=1" if has_tie and self.ties(candidate) else ranks[id(candidate)]
            speed_up = self.default.cycles / candidate.cycles
            sizes = [use[ranks[id(candidate)] - 1] for use in memories.values()]
            figures = [f"{candidate.duration_us:.2f}", f"{speed_up:.2f}x", *sizes]
            values = [candidate.tiling.get(name) for name in names]
            cells = ["-" if value is None else value for value in values]
            bits = _BITS[candidate.same_bits]
            mark = "default" if candidate is self.default else ""
            rows.append([rank, *figures, *cells, candidate.bottleneck, bits, mark])
        return rows

    def _remarks(self) -> list[str]:
        remarks = list(self.notes)
        if self.interrupted:
            remarks.append("Interrupted: these are the candidates that were done.")
        for status in (PRUNED, SKIPPED, FAILED):
            group = [candidate for candidate in self.others if candidate.status == status]
            if group:
                example = f"{self.spell(group[0].tiling)}: {group[0].reason}"
                remarks.append(f"{len(group)} {status}, such as {example}")
        if self.unsettled:
            remarks.append(
                f"{len(self.unsettled)} of the pruned may be on the front; --front or front=True "
                "times them."
            )
        if self.candidates:
            remarks.append(
                f"=1 marks a tie: within {MODEL_ERROR:.0%} of the best, which is the model's error."
            )
            verdict = self.verification
            if self.best.same_bits is False:
                verdict += "; its bits differ from the default's"
            lines = [f"Winner ({verdict}):"]
            if self.is_of_an_operator:
                lines.append(f"--tiling {shlex.quote(self.best.tiling_text)}")
            lines.append(self.spell(self.best.tiling))
            remarks.append("\n  ".join(lines))
        return remarks

    def __str__(self) -> str:
        top = [
            candidate
            for place, candidate in enumerate(self.candidates)
            if place < _CANDIDATES_IN_TEXT or candidate is self.default
        ]
        front = self.front
        step = max(1, math.ceil(len(front) / _CANDIDATES_IN_TEXT))
        some_of_front = front[::step]
        memories = memory_use(self.candidates)
        figure_columns = range(3 + len(memories))
        costs = f"{', '.join(memories)} and cores"
        extent = "The front" if self.front_is_whole else "The known part of the front"
        if step > 1:
            costs += f" ({len(some_of_front)} of its {len(front)} candidates)"
        lines = [
            self.title,
            table(self._rows(top), figure_columns, "  "),
            "",
            f"{extent} of cycles against {costs}",
            table(self._rows(some_of_front), figure_columns, "  "),
            "",
            *self._remarks(),
        ]
        return printable("\n".join(lines))

    __repr__ = __str__

    def as_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        front = set(map(id, self.front))
        return {
            "headline": self.title,
            "cautions": self.cautions,
            "name": self.name,
            "device": self.device.label,
            "default": _fields(self.default),
            "candidates": [
                _fields(one) | {"tie": self.ties(one), "on_front": id(one) in front}
                for one in self.candidates
            ],
            "others": [
                {"tiling": one.tiling, "status": one.status, "reason": one.reason}
                for one in self.others
            ],
            "front_is_whole": self.front_is_whole,
            "verification": self.verification,
            "interrupted": self.interrupted,
            "notes": self.notes,
        }

    def json(self) -> str:
        """`as_dict`, as text."""
        return _json_text(self.as_dict())

    def csv(self) -> str:
        """One row for each candidate, timed or not."""
        return Sweep([self]).csv()

    def html(self) -> str:
        """A self-contained page: a heat map, the front, and the ranking."""
        from ascendsim.explore.page import page

        return page(self, self._remarks())

    def save_html(self, path: FilePath) -> None:
        """Writes `html`."""
        write_text(path, self.html())

    def _repr_html_(self) -> str:
        from ascendsim.explore.page import cell

        return cell(self, self._remarks())


class Sweep(list[Exploration]):
    """One Exploration for each shape and device. `failures` names those that could not start."""

    def __init__(self, explorations: Sequence[Exploration] = ()) -> None:
        super().__init__(explorations)
        self.failures: list[str] = []
        self.interrupted = False

    def __str__(self) -> str:
        lines = [found.title for found in self if found.cautions]
        rows: list[Sequence[object]] = [
            ("case", "device", "default µs", "best µs", "bottleneck", "winner")
        ]
        for found in self:
            if found.candidates:
                best = found.best
                times = f"{found.default.duration_us:.2f}", f"{best.duration_us:.2f}"
                winner = found.spell(best.tiling)
                rows.append((found.name, found.device.label, *times, best.bottleneck, winner))
        lines.append(table(rows, (2, 3)))
        lines.extend(dict.fromkeys(note for found in self for note in found.notes))
        lines.extend(self.failures)
        if self.interrupted:
            lines.append(
                "Interrupted: later cases are missing, and the last may be unfinished and "
                "unchecked."
            )
        return printable("\n".join(lines))

    __repr__ = __str__

    def json(self) -> str:
        """{"sweep": [each Exploration], "failures": [...], "interrupted": false}."""
        cases = [found.as_dict() for found in self]
        return _json_text(
            {"sweep": cases, "failures": self.failures, "interrupted": self.interrupted}
        )

    def csv(self) -> str:
        """One row for each candidate of each Exploration. Parameters come last."""
        names = list(dict.fromkeys(name for found in self for name in found.parameter_names))
        rows: list[Sequence[object]] = [
            ("case", "device", "status", *_CSV_FIGURES, "is_default", "reason", *names)
        ]
        for found in self:
            case = found.name, found.device.label
            for one in (*found.candidates, *found.others):
                figures = [getattr(one, name) if one.cycles else "" for name in _CSV_FIGURES]
                is_default = one is found.default
                parameters = [one.tiling.get(name) for name in names]
                rows.append((*case, one.status, *figures, is_default, one.reason, *parameters))
        return csv_text(rows)
