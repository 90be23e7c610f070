"""Fits the device constants marked `fitted`, and reports the error with each family left out.

    python benchmarks/fit.py [--write]

The two vector constants are whole cycles, and are found by trying each. The memory and launch
constants are found by Gauss-Newton on relative errors, from round starting values that also act
as a weak prior. --write puts the result into the device data.
"""

import argparse
import re
from itertools import product
from pathlib import Path

import numpy as np

import ascendsim
from ascendsim.profile.from_launch import result_of_launch
from ascendsim.report.text import table
from ascendsim.timing.plan import Job, Planner
from ascendsim.timing.replay import replay
from predict import (
    MEASURES,
    VECTOR_FUNCTIONS,
    VECTOR_PIPE_TIME,
    Case,
    Point,
    errors,
    family_of,
    figures,
    points,
    predict,
    published_cases,
    run,
)
from workloads import WORKLOADS

STARTS = {
    "flag_latency_cycles": 20,
    "dma_bytes_per_cycle": 128,
    "hbm_latency_cycles": 600,
    "l2_latency_cycles": 300,
    "burst_overhead_bytes": 8,
    "hbm_turnaround_cycles": 10,
    "cold_code_cycles": 2000,
    "cold_translation_cycles": 2000,
}
VECTOR_CHOICES = {"vf_release_lead_cycles": range(4), "vf_hidden_cycles": range(0, 22, 3)}
# DMA busy times count for less than durations: how the profiler defines them is inferred.
WEIGHTS = {"duration_us": 1.0, "mte2_us": 0.15, "mte3_us": 0.15}
PRIOR_WEIGHT = 0.04
STEP = 0.1
ROUNDS = 4
CONSTANTS = Path(ascendsim.__file__).parent / "device" / "data" / "constants.toml"


class Bench:
    """Runs each workload once, and from then on only times its instructions again."""

    def __init__(self) -> None:
        self.cases = [case for case in published_cases() if case.get("scored", True)]
        self._runs = {
            c["id"]: run(c["id"], ascendsim.device()) for c in self.cases if c["id"] in WORKLOADS
        }
        self._known: dict[object, list[Point]] = {}

    def points(
        self, constants: dict[str, float], family: str | None = None, cores: slice = slice(None)
    ) -> list[Point]:
        key = (*constants.items(), family, cores.stop)
        if key not in self._known:
            device = ascendsim.device(**constants)
            found = []
            for case in self.cases:
                if family is None or family == family_of(case):
                    predicted = self._predict(case, device, cores)
                    found += points(case, predicted)
            self._known[key] = found
        return self._known[key]

    def _predict(self, case: Case, device: ascendsim.Device, cores: slice) -> dict[str, float]:
        if case["id"] not in WORKLOADS:
            return predict(case, device)
        old = self._runs[case["id"]]
        recording = old.recording
        planner = Planner(device, recording.vf_fusion)
        blocks = [Job(planner.plan(x.plan.tape), x.operands) for x in recording.blocks[cores]]
        timing = replay(blocks, device, recording.gm_bytes, WORKLOADS[case["id"]].warm)
        result = result_of_launch(old.kernel, device, old.warm, timing, old.recording)
        return figures(case["id"], result)


def fit_vector(bench: Bench, without: str | None) -> dict[str, float]:
    def loss(constants: dict[str, float]) -> float:
        found = [p for p in bench.points(constants, cores=slice(1)) if p.family != without]
        return np.mean(errors(found, VECTOR_PIPE_TIME)) + np.mean(errors(found, VECTOR_FUNCTIONS))

    choices = []
    for values in product(*VECTOR_CHOICES.values()):
        choices.append(dict(zip(VECTOR_CHOICES, values, strict=True)))
    return min(choices, key=loss)


def _constants(logs: np.ndarray) -> dict[str, float]:
    return {
        name: float(f"{start * np.exp(x):.3g}")
        for (name, start), x in zip(STARTS.items(), logs, strict=True)
    }


def linearise(
    bench: Bench, vector: dict[str, float], logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weighted errors, their slopes by the log of each constant, and their families."""

    def weighted_points(at: np.ndarray) -> list[Point]:
        found = bench.points(vector | _constants(at))
        return [p for p in found if p.measure in WEIGHTS]

    def residuals(at: np.ndarray) -> np.ndarray:
        return np.array([WEIGHTS[p.measure] * p.error for p in weighted_points(at)])

    here = residuals(logs)
    families = np.array([p.family for p in weighted_points(logs)])
    slopes = []
    for axis in np.eye(len(logs)):
        moved = residuals(logs + STEP * axis)
        slopes.append((moved - here) / STEP)
    return here, np.array(slopes).T, families


def improved(logs: np.ndarray, residuals: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    matrix = np.vstack([slopes, PRIOR_WEIGHT * np.eye(len(logs))])
    targets = np.append(residuals, PRIOR_WEIGHT * logs)
    step, *_ = np.linalg.lstsq(matrix, targets)
    return logs - step


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="update the device data")
    write = parser.parse_args().write
    bench = Bench()
    vector = fit_vector(bench, None)
    logs = np.zeros(len(STARTS))
    for _ in range(ROUNDS):
        before = logs
        residuals, slopes, families = linearise(bench, vector, logs)
        logs = improved(logs, residuals, slopes)
    fitted = vector | _constants(logs)
    held_out = []
    everything = bench.points(fitted)
    for family in dict.fromkeys(p.family for p in everything):
        # The last step is taken again without the family, which is then simulated in full.
        kept = families != family
        other_logs = improved(before, residuals[kept], slopes[kept])
        other_vector = fit_vector(bench, family)
        held_out += bench.points(other_vector | _constants(other_logs), family)
    print(table((name, f"{value:g}") for name, value in fitted.items()), end="\n\n")
    rows = [("", "mean", "worst", "left out: mean", "worst")]
    for name in MEASURES:
        row = [name]
        for found in (errors(everything, name), errors(held_out, name)):
            row += [f"{np.mean(found):.1%}", f"{max(found):.1%}"]
        rows.append(tuple(row))
    print(table(rows, range(1, 5)))
    if write:
        text = CONSTANTS.read_text("utf-8")
        for name, value in fitted.items():
            text = re.sub(rf"(?m)^({name} = {{ value = )[\d.]+", rf"\g<1>{value:g}", text)
        CONSTANTS.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
