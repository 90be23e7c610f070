"""Predicted against published timings.

    python benchmarks/accuracy.py [FILE ...]       the table; FILEs add measurements of your own
    python benchmarks/accuracy.py --predict FILE   predictions for the cases in FILE, as JSON

docs/accuracy.md describes the two formats.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import ascendsim
from ascendsim.report.text import table
from predict import (
    CUBE_DURATION,
    CUBE_MEASURES,
    KERNEL_DURATION,
    MEASURES,
    VECTOR_FUNCTIONS,
    VECTOR_LOOPS,
    Case,
    Point,
    pairs_to_order,
    points,
    predict,
    published_cases,
    published_cube_cases,
    read_cases,
)
from workloads import WORKLOADS
from workloads.cube import CUBE_WORKLOADS

Rows = list[tuple[str, ...]]
LEFT_OUT = Path(__file__).parent / "left_out.json"  # fit.py writes it.
# The panels of the picture: the title, the measures drawn, and their unit.
PANELS = (
    ("Vector kernels", (KERNEL_DURATION,), "µs"),
    ("Cube and mixed kernels", (CUBE_DURATION,), "µs"),
    ("Vector functions and loops", (VECTOR_FUNCTIONS, VECTOR_LOOPS), "cycles"),
)
# By pipe time, the cases that a constant was read from, and those that repeat the very same steps.
# Serial steps show the latencies of M and MTE1, and the others the gap between two Mmads.
_SERIAL_STEPS = ("matmul_api/case0", "matmul_api/case1", "matmul_api/case2", "matmul_api/case3")
SOURCES_OF_CONSTANTS = {
    "aic_mac_us": ("matmul_api/", "matmul_basic/"),
    "aic_mte1_us": _SERIAL_STEPS,
}
PIPE_NAMES = {"aic_mac_us": "M", "aic_mte1_us": "MTE1"}
TICKS = "counter_ticks"
BLUE = "#0072b2"
GREY = "#b9bdc4"


def every_published_case() -> list[Case]:
    return published_cases() + published_cube_cases()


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


def _supplies_a_constant(point: Point) -> bool:
    return point.id.startswith(SOURCES_OF_CONSTANTS.get(point.measure, ()))


def scored(found: list[Point], measure: str) -> list[Point]:
    """The points that count towards a measure. Those of cube kernels are kept apart."""
    figures = (MEASURES | CUBE_MEASURES)[measure]
    of_cube = measure in CUBE_MEASURES
    counted = [point for point in found if point.scored and point.measure in figures]
    counted = [point for point in counted if not _supplies_a_constant(point)]
    return [point for point in counted if (point.id in CUBE_WORKLOADS) == of_cube]


def _mean_and_worst(found: list[Point]) -> tuple[str, str]:
    if not found:
        return "", ""
    sizes = [abs(point.error) for point in found]
    return f"{np.mean(sizes):.1%}", f"{max(sizes):.1%}"


def errors_table(left_out: list[Point], fitted: list[Point]) -> Rows:
    rows: Rows = [("measure", "cases", "left out: mean", "worst", "in the fit: mean", "worst")]
    for measure in MEASURES | CUBE_MEASURES:
        inside = scored(fitted, measure)
        outside = scored(left_out, measure)
        if inside or outside:
            count = str(len(inside or outside))
            rows.append((measure, count, *_mean_and_worst(outside), *_mean_and_worst(inside)))
    return rows


def notes_on(case: Case) -> str:
    name = case["id"]
    notes = []
    if name in WORKLOADS:
        workload = WORKLOADS[name]
        if workload.shortened_by > 1:
            notes.append(f"scaled from 1/{workload.shortened_by}")
        if workload.warm:
            notes.append("repeated launch")
        if workload.racy:
            notes.append("racy")
    if name in CUBE_WORKLOADS:
        if CUBE_WORKLOADS[name].scaled_from:
            notes.append(f"scaled from {CUBE_WORKLOADS[name].scaled_from}")
        if CUBE_WORKLOADS[name].racy:
            notes.append("racy")
    supplying = []
    for figure, sources in SOURCES_OF_CONSTANTS.items():
        if name.startswith(sources):
            supplying.append(PIPE_NAMES[figure])
    if supplying:
        notes.append(f"supplies constants, so not scored: {' and '.join(supplying)}")
    if not case.get("scored", True):
        notes.append(f"not scored: {case['reason']}" if "reason" in case else "not scored")
    return ", ".join(notes)


def _errors_by_figure(found: list[Point], name: str) -> defaultdict[str, str]:
    return defaultdict(str, {x.measure: f"{x.error:+.1%}" for x in found if x.id == name})


class Accuracy:
    """`left_out` has what was predicted without each family, which holds for the default part."""

    def __init__(self, cases: list[Case], device: ascendsim.Device) -> None:
        self.predicted = predictions(cases, device)
        self.cases = [case for case in cases if case["id"] in self.predicted]
        self.points: list[Point] = []
        for case in self.cases:
            self.points += points(case, self.predicted[case["id"]])
        self.left_out: list[Point] = []
        if device == ascendsim.device():
            recorded = json.loads(LEFT_OUT.read_bytes())["predicted"]
            for point in self.points:
                if point.measure in recorded.get(point.id, {}):
                    self.left_out.append(
                        point._replace(predicted=recorded[point.id][point.measure])
                    )

    def summary(self) -> Rows:
        return errors_table(self.left_out, self.points)

    def order(self) -> str:
        pairs = pairs_to_order(self.points)
        wrong = [f"; not {a.id} and {b.id}" for a, b, agree in pairs if not agree]
        right = f"{len(pairs) - len(wrong)} are in the right order{''.join(wrong)}"
        return f"Of {len(pairs)} pairs in a family that differ by over 10%, {right}."

    def _duration_cells(self, case: Case) -> tuple[str, ...]:
        name = case["id"]
        if not case.get("duration_us"):
            return name, "", "", "", ""
        return (
            name,
            f"{case['duration_us']:.1f}",
            f"{self.predicted[name]['duration_us']:.1f}",
            _errors_by_figure(self.points, name)["duration_us"],
            _errors_by_figure(self.left_out, name)["duration_us"],
        )

    def kernels(self) -> Rows:
        rows = []
        for case in self.cases:
            if case["id"] in WORKLOADS and TICKS not in case:
                off = _errors_by_figure(self.points, case["id"])
                pipes = (off["vec_us"] or off["vec_cycles"], off["mte2_us"], off["mte3_us"])
                rows.append((*self._duration_cells(case), *pipes, notes_on(case)))
        head = ("workload", "published µs", "ours", "error", "left out", "V", "MTE2", "MTE3")
        return [(*head, "notes"), *sorted(rows)]

    def ticks(self) -> Rows:
        """Cases that were timed in an unknown unit, so that only their ratios can be compared."""
        rows: Rows = [("workload", "published ticks", "our V cycles", "ticks a cycle")]
        for case in self.cases:
            if TICKS in case and case["id"] in WORKLOADS:
                cycles = self.predicted[case["id"]]["vec_cycles"]
                cells = (f"{case[TICKS]}", f"{cycles:.0f}", f"{case[TICKS] / cycles:.1f}")
                rows.append((case["id"], *cells))
        return rows

    def cube_kernels(self) -> Rows:
        rows = []
        for case in self.cases:
            if case["id"] in CUBE_WORKLOADS:
                off = _errors_by_figure(self.points, case["id"])
                pipes = (off["aic_mac_us"], off["aic_mte1_us"], off["aic_mte2_us"])
                rows.append((*self._duration_cells(case), *pipes, notes_on(case)))
        head = ("workload", "published µs", "ours", "error", "left out", "M", "MTE1", "MTE2")
        return [(*head, "notes"), *sorted(rows)]

    def functions(self, measure: str = VECTOR_FUNCTIONS) -> Rows:
        rows: Rows = [("function", "published cycles", "ours", "error", "left out")]
        for point in self.points:
            if point.measure in MEASURES[measure]:
                left_out = _errors_by_figure(self.left_out, point.id)[point.measure]
                cycles = (f"{point.published:.0f}", f"{point.predicted:.0f}")
                last = left_out if point.scored else "not scored"
                rows.append((point.id, *cycles, f"{point.error:+.1%}", last))
        return rows

    def loops(self) -> Rows:
        return self.functions(VECTOR_LOOPS)

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure((10, 5.4), layout="constrained")
        figure.suptitle("Each case as predicted with its family left out of the fit")
        axes = figure.subplots(2, len(PANELS), sharex="col", height_ratios=(3, 2))
        for (upper, lower), (title, measures, unit) in zip(axes.T, PANELS, strict=True):
            found = [point for name in measures for point in scored(self.left_out, name)]
            x = np.array([point.published for point in found])
            y = np.array([point.predicted for point in found])
            diagonal = [x.min(), x.max()]
            upper.plot(diagonal, diagonal, color=GREY, linewidth=1, zorder=0)
            upper.scatter(x, y, 16, BLUE)
            upper.set(title=title, xscale="log", yscale="log", ylabel=f"predicted, {unit}")
            lower.axhline(0, color=GREY, linewidth=1, zorder=0)
            lower.scatter(x, 100 * (y / x - 1), 16, BLUE)
            lower.set(xlabel=f"published, {unit}", ylabel="error, %", ylim=(-38, 38))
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
        cases = every_published_case()
        for path in arguments.files:
            cases += read_cases(path)
        found = Accuracy(cases, device)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    tables = (
        table(found.kernels(), range(1, 8)),
        table(found.ticks(), range(1, 4)),
        table(found.cube_kernels(), range(1, 8)),
        table(found.functions(), range(1, 5)),
        table(found.loops(), range(1, 5)),
        table(found.summary(), range(1, 6)),
    )
    print(*tables, found.order(), sep="\n\n")


if __name__ == "__main__":
    main()
