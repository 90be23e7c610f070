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
    MEASURES,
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
BARS = {"Kernel duration": "4%, 12%", "Vector-pipe time": "8%", "Vector functions": "3%, 10%"}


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


class Accuracy:
    def __init__(self, cases: list[Case], device: ascendsim.Device) -> None:
        timed = {case["id"] for case in cases}
        self.cases = cases + [{"id": name} for name in WORKLOADS if name not in timed]
        self.predicted = predictions(self.cases, device)
        self.points = [
            p
            for c in cases
            if c["id"] in self.predicted
            for p in points(c, self.predicted[c["id"]])
        ]

    def summary(self) -> Rows:
        rows: Rows = [("measure", "cases", "mean error", "worst", "bar")]
        for name in MEASURES:
            found = errors(self.points, name)
            rows.append(
                (
                    name,
                    str(len(found)),
                    f"{np.mean(found):.1%}",
                    f"{max(found):.1%}",
                    BARS.get(name, "none"),
                )
            )
        return rows

    def order(self) -> str:
        pairs = pairs_to_order(self.points)
        wrong = "".join(f"; not {a.id} and {b.id}" for a, b, agree in pairs if not agree)
        right = f"{sum(agree for _, _, agree in pairs)} are in the right order{wrong}"
        return f"Of {len(pairs)} pairs in a family that differ by over 10%, {right}."

    def kernels(self) -> Rows:
        rows: Rows = [
            ("workload", "µs", "published", "error", "vector µs", "error", "MTE2", "MTE3", "notes")
        ]
        for case in (c for c in self.cases if c["id"] in WORKLOADS):
            name, workload, ours = case["id"], WORKLOADS[case["id"]], self.predicted[case["id"]]
            theirs = {p.measure.replace("cycles", "us"): p for p in points(case, ours)}
            off = [
                f"{theirs[key].error:+.1%}" if key in theirs else ""
                for key in ("duration_us", "vec_us", "mte2_us", "mte3_us")
            ]
            notes = [
                f"scaled from 1/{workload.shortened_by}" * (workload.shortened_by > 1),
                "repeated launch" * workload.warm,
                "racy" * bool(workload.racy),
                "not scored" * (not case.get("scored", True)),
            ]
            published = f"{case['duration_us']:.1f}" if case.get("duration_us") else ""
            rows.append(
                (
                    name,
                    f"{ours['duration_us']:.1f}",
                    published,
                    off[0],
                    f"{ours['vec_us']:.1f}",
                    *off[1:],
                    ", ".join(filter(None, notes)),
                )
            )
        return [rows[0], *sorted(rows[1:])]

    def functions(self) -> Rows:
        found: list[Point] = [p for p in self.points if p.measure == "cycles"]
        return [
            ("vector function", "cycles", "published", "error"),
            *((p.id, str(p.predicted), str(p.published), f"{p.error:+.1%}") for p in found),
        ]

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure((10, 5.4), layout="constrained")
        for (upper, lower), name in zip(
            figure.subplots(2, 3, sharex="col", height_ratios=(2, 1)).T, BARS, strict=True
        ):
            found = [p for p in self.points if p.measure in MEASURES[name]]
            scale = np.array([1 / 1650 if p.measure == "vec_cycles" else 1 for p in found])
            x, y = (
                scale * [getattr(p, side) for p in found] for side in ("published", "predicted")
            )
            colours = ["#0072b2" if p.scored else "#b9bdc4" for p in found]
            upper.plot(*[[x.min(), x.max()]] * 2, color="#b9bdc4", linewidth=1, zorder=0)
            upper.scatter(x, y, 16, colours)
            upper.set(title=name, xscale="log", yscale="log", ylabel="predicted")
            lower.axhline(0, color="#b9bdc4", linewidth=1, zorder=0)
            lower.scatter(x, 100 * (y / x - 1), 16, colours)
            lower.set(
                xlabel=f"published, {'cycles' if 'functions' in name else 'µs'}",
                ylabel="error, %",
                ylim=(-22, 22),
            )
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
            return print(json.dumps(predictions(read_cases(arguments.predict), device), indent=1))
        found = Accuracy(
            published_cases() + [case for path in arguments.files for case in read_cases(path)],
            device,
        )
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    tables = (
        table(found.kernels(), range(1, 8)),
        table(found.functions(), range(1, 4)),
        table(found.summary(), range(1, 4)),
    )
    return print(*tables, found.order(), sep="\n\n")


if __name__ == "__main__":
    main()
