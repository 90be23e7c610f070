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
from ascendsim.timing.chip import replay
from ascendsim.timing.plan import Block, Planner
from predict import MEASURES, Point, errors, figures, points, predict, published_cases, run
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
PRIOR_WEIGHT, STEP, ROUNDS = 0.04, 0.1, 4
CONSTANTS = Path(ascendsim.__file__).parent / "device" / "data" / "constants.toml"


class Bench:
    """Runs each workload once, and from then on only times its instructions again."""

    def __init__(self) -> None:
        self.cases = [case for case in published_cases() if case.get("scored", True)]
        self._runs = {
            c["id"]: run(c["id"], ascendsim.device()) for c in self.cases if "program" not in c
        }
        self._known: dict[object, list[Point]] = {}

    def points(
        self, constants: dict[str, float], family: str | None = None, cores: slice = slice(None)
    ) -> list[Point]:
        key = (*constants.items(), family, cores.stop)
        if key not in self._known:
            cases = [
                c
                for c in self.cases
                if family in (None, c.get("family") or c["id"].partition("/")[0])
            ]
            device = ascendsim.device(**constants)
            self._known[key] = [
                p for case in cases for p in points(case, self._predict(case, device, cores))
            ]
        return self._known[key]

    def _predict(self, case: dict, device: ascendsim.Device, cores: slice) -> dict[str, float]:
        if "program" in case:
            return predict(case, device)
        old = self._runs[case["id"]]
        recording = old.recording
        planner = Planner(device, recording.vf_fusion)
        blocks = [Block(planner.plan(x.plan.tape), x.operands) for x in recording.blocks[cores]]
        timing = replay(blocks, device, recording.gm_bytes, WORKLOADS[case["id"]].warm)
        return figures(
            case["id"], result_of_launch(old.kernel, device, old.warm, timing, old.recording)
        )


def fit_vector(bench: Bench, without: str | None) -> dict[str, float]:
    def loss(constants: dict[str, float]) -> float:
        found = [p for p in bench.points(constants, cores=slice(1)) if p.family != without]
        return sum(
            np.mean(errors(found, measure)) for measure in ("Vector-pipe time", "Vector functions")
        )

    return min(
        (dict(zip(VECTOR_CHOICES, x, strict=True)) for x in product(*VECTOR_CHOICES.values())),
        key=loss,
    )


def _constants(logs: np.ndarray) -> dict[str, float]:
    return {
        name: float(f"{start * np.exp(x):.3g}")
        for (name, start), x in zip(STARTS.items(), logs, strict=True)
    }


def linearise(
    bench: Bench, vector: dict[str, float], logs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weighted errors, their slopes by the log of each constant, and their families."""

    def residuals(at: np.ndarray) -> list[tuple[float, str]]:
        found = bench.points(vector | _constants(at))
        return [(WEIGHTS[p.measure] * p.error, p.family) for p in found if p.measure in WEIGHTS]

    here, families = map(np.array, zip(*residuals(logs), strict=True))
    slopes = [
        (np.array([x for x, _ in residuals(logs + STEP * axis)]) - here) / STEP
        for axis in np.eye(len(logs))
    ]
    return here, np.array(slopes).T, families


def improved(logs: np.ndarray, residuals: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    matrix = np.vstack([slopes, PRIOR_WEIGHT * np.eye(len(logs))])
    return logs - np.linalg.lstsq(matrix, np.append(residuals, PRIOR_WEIGHT * logs))[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="update the device data")
    write, bench = parser.parse_args().write, Bench()
    vector, logs = fit_vector(bench, None), np.zeros(len(STARTS))
    for _ in range(ROUNDS):
        before, (residuals, slopes, families) = logs, linearise(bench, vector, logs)
        logs = improved(logs, residuals, slopes)
    fitted, held_out = vector | _constants(logs), []
    everything = bench.points(fitted)
    for family in dict.fromkeys(p.family for p in everything):
        # The last step is taken again without the family, which is then simulated in full.
        others = improved(before, residuals[families != family], slopes[families != family])
        held_out += bench.points(fit_vector(bench, family) | _constants(others), family)
    print(table((name, f"{value:g}") for name, value in fitted.items()), end="\n\n")
    rows = [("", "mean", "worst", "left out: mean", "worst")]
    for name in MEASURES:
        both = errors(everything, name), errors(held_out, name)
        rows.append(
            (name, *(f"{summary(found):.1%}" for found in both for summary in (np.mean, max)))
        )
    print(table(rows, range(1, 5)))
    if write:
        text = CONSTANTS.read_text("utf-8")
        for name, value in fitted.items():
            text = re.sub(rf"(?m)^({name} = {{ value = )[\d.]+", rf"\g<1>{value:g}", text)
        CONSTANTS.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
