"""Predicted against published timings.

    python benchmarks/accuracy.py [FILE ...]       the table; FILEs add measurements of your own
    python benchmarks/accuracy.py --predict FILE   predictions for the cases in FILE, as JSON

docs/accuracy.md describes the two formats.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

import ascendsim
from ascendsim.report.text import table
from predict import (
    KERNEL_DURATION,
    MEASURES,
    VECTOR_FUNCTIONS,
    VECTOR_PIPE_TIME,
    Case,
    Point,
    errors,
    pairs_to_order,
    points,
    predict,
    published_cases,
    read_cases,
)
from workloads import WORKLOADS

Rows = list[tuple[str, ...]]
BARS = {KERNEL_DURATION: "4%, 12%", VECTOR_PIPE_TIME: "8%", VECTOR_FUNCTIONS: "3%, 10%"}
BLUE = "#0072b2"
GREY = "#b9bdc4"


def predictions(cases: list[Case], device: ascendsim.Device) -> dict[str, dict[str, float]]:
    found = {}
    for case in cases:
        try:
            predicted = predict(case, device)
        except (KeyError, TypeError, IndexError, ValueError) as error:
            raise ValueError(f"the program of {case['id']} is malformed: {error}") from None
        if predicted is None:
            print(f"{case['id']} is not among the workloads; it is left out", file=sys.stderr)
        else:
            found[case["id"]] = predicted
    return found


def notes_on(case: Case) -> list[str]:
    workload = WORKLOADS[case["id"]]
    notes = []
    if workload.shortened_by > 1:
        notes.append(f"scaled from 1/{workload.shortened_by}")
    if workload.warm:
        notes.append("repeated launch")
    if workload.racy:
        notes.append("racy")
    if not case.get("scored", True):
        notes.append("not scored")
    return notes


class Accuracy:
    def __init__(self, cases: list[Case], device: ascendsim.Device) -> None:
        timed = {case["id"] for case in cases}
        self.cases = cases + [{"id": name} for name in WORKLOADS if name not in timed]
        self.predicted = predictions(self.cases, device)
        self.points: list[Point] = []
        for case in cases:
            if case["id"] in self.predicted:
                self.points += points(case, self.predicted[case["id"]])

    def summary(self) -> Rows:
        rows: Rows = [("measure", "cases", "mean error", "worst", "bar")]
        for name in MEASURES:
            found = errors(self.points, name)
            bar = BARS.get(name, "none")
            rows.append((name, str(len(found)), f"{np.mean(found):.1%}", f"{max(found):.1%}", bar))
        return rows

    def order(self) -> str:
        pairs = pairs_to_order(self.points)
        wrong = [f"; not {a.id} and {b.id}" for a, b, agree in pairs if not agree]
        right = f"{len(pairs) - len(wrong)} are in the right order{''.join(wrong)}"
        return f"Of {len(pairs)} pairs in a family that differ by over 10%, {right}."

    def kernels(self) -> Rows:
        head = (
            "workload",
            "µs",
            "published",
            "error",
            "vector µs",
            "error",
            "MTE2",
            "MTE3",
            "notes",
        )
        rows = [self._kernel_row(case) for case in self.cases if case["id"] in WORKLOADS]
        return [head, *sorted(rows)]

    def _kernel_row(self, case: Case) -> tuple[str, ...]:
        ours = self.predicted[case["id"]]
        off = {point.measure: f"{point.error:+.1%}" for point in points(case, ours)}
        published = f"{case['duration_us']:.1f}" if case.get("duration_us") else ""
        return (
            case["id"],
            f"{ours['duration_us']:.1f}",
            published,
            off.get("duration_us", ""),
            f"{ours['vec_us']:.1f}",
            off.get("vec_us") or off.get("vec_cycles", ""),
            off.get("mte2_us", ""),
            off.get("mte3_us", ""),
            ", ".join(notes_on(case)),
        )

    def functions(self) -> Rows:
        rows: Rows = [("vector function", "cycles", "published", "error")]
        for p in self.points:
            if p.measure in MEASURES[VECTOR_FUNCTIONS]:
                rows.append((p.id, str(p.predicted), str(p.published), f"{p.error:+.1%}"))
        return rows

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure((10, 5.4), layout="constrained")
        axes = figure.subplots(2, 3, sharex="col", height_ratios=(2, 1))
        for (upper, lower), name in zip(axes.T, BARS, strict=True):
            found = [p for p in self.points if p.measure in MEASURES[name]]
            # A pipe's time that was published in cycles is drawn in µs, at 1650 MHz.
            scale = np.array([1 / 1650 if p.measure == "vec_cycles" else 1 for p in found])
            x = scale * [p.published for p in found]
            y = scale * [p.predicted for p in found]
            colours = [BLUE if p.scored else GREY for p in found]
            diagonal = [x.min(), x.max()]
            upper.plot(diagonal, diagonal, color=GREY, linewidth=1, zorder=0)
            upper.scatter(x, y, 16, colours)
            upper.set(title=name, xscale="log", yscale="log", ylabel="predicted")
            lower.axhline(0, color=GREY, linewidth=1, zorder=0)
            lower.scatter(x, 100 * (y / x - 1), 16, colours)
            unit = "cycles" if name == VECTOR_FUNCTIONS else "µs"
            lower.set(xlabel=f"published, {unit}", ylabel="error, %", ylim=(-22, 22))
        figure.savefig(path, dpi=90, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--predict", type=Path, metavar="FILE")
    parser.add_argument("--device", help="a part or a device file")
    arguments = parser.parse_args()
    try:
        device = ascendsim.device(arguments.device)
        if arguments.predict:
            predicted = predictions(read_cases(arguments.predict), device)
            print(json.dumps(predicted, indent=1))
            return
        cases = published_cases()
        for path in arguments.files:
            cases += read_cases(path)
        found = Accuracy(cases, device)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    tables = (
        table(found.kernels(), range(1, 8)),
        table(found.functions(), range(1, 4)),
        table(found.summary(), range(1, 4)),
    )
    print(*tables, found.order(), sep="\n\n")


if __name__ == "__main__":
    main()
