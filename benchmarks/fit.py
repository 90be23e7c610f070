"""Fits every device constant marked `fitted`, and reports the error with each family left out.

    python benchmarks/fit.py [--write]

fit_vector.py finds the vector unit's constants. The others are fitted here, to vector, cube and
mixed kernels together, by Gauss-Newton on the logarithms of times and constants. Large errors count
in proportion and not squared, and round starting guesses act as a weak prior. --write puts the
result into the device data, and the left-out predictions into left_out.json.
"""

import argparse
import json
import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ascendsim
from accuracy import LEFT_OUT, errors_table, every_published_case
from ascendsim.profile.from_launch import result_of_launch
from ascendsim.profile.result import Result
from ascendsim.report.text import table
from ascendsim.timing.plan import Plan, Planner
from ascendsim.timing.replay import replay
from ascendsim_isa.instructions import Reason, Sync
from fit_vector import VectorFit
from predict import Case, Point, cube_figures, family_of, figures, points, run, run_cube
from workloads import WORKLOADS
from workloads.cube import CUBE_WORKLOADS

Constants = dict[str, float]
CONSTANTS_FILE = Path(ascendsim.__file__).parent / "device" / "data" / "constants.toml"
SHORT_US = 400  # In a longer launch, the costs of a first launch are under 1%.


class Kernel:
    """A published case. It runs once, and from then on its instructions are only timed again."""

    def __init__(self, case: Case, device: ascendsim.Device) -> None:
        self.case = case
        self.name = case["id"]
        self.family = family_of(case)
        self.has_cube = self.name in CUBE_WORKLOADS
        self.profiles = run_cube(self.name, device) if self.has_cube else [run(self.name, device)]
        instructions = set(self.profiles[0].recording.plans[0].tape.instructions)
        self.has_unit_flags = any(
            isinstance(x, Sync) and x.reason is Reason.UNIT_FLAG for x in instructions
        )

    def _timed(self, profile: ascendsim.Profile, constants: Constants) -> Result:
        device = ascendsim.device(profile.device, **constants)
        recording = profile.recording
        planner = Planner(device, recording.vf_fusion)
        changed = [
            name for name, value in constants.items() if getattr(profile.device, name) != value
        ]
        same_vector_unit = all(name in FITTED for name in changed)

        def replanned(plan: Plan) -> Plan:
            if same_vector_unit:
                return Plan(plan.tape, plan.shares, plan.causes, device)
            return planner.plan(plan.tape)

        timing = replay(recording.replanned(replanned), device, recording.gm_bytes, profile.warm)
        return result_of_launch(profile.kernel, device, profile.warm, timing, recording)

    def points(self, constants: Constants) -> list[Point]:
        """Without any constants, as it ran."""
        results = self.profiles
        if constants:
            results = [self._timed(profile, constants) for profile in self.profiles]
        if self.has_cube:
            return points(self.case, cube_figures(CUBE_WORKLOADS[self.name].runs, results))
        return points(self.case, figures(self.name, results[0]))


def _always(_: Kernel) -> bool:
    return True


def _is_short(kernel: Kernel) -> bool:
    return len(kernel.profiles) == 1 and kernel.profiles[0].duration_us < SHORT_US


def _has_cube(kernel: Kernel) -> bool:
    return kernel.has_cube


def _is_mixed(kernel: Kernel) -> bool:
    return len(kernel.profiles[0].group) > 1


def _hits_l2(kernel: Kernel) -> bool:
    return any(profile.traffic.l2_hit_bytes for profile in kernel.profiles)


def _stores(kernel: Kernel) -> bool:
    return any(profile.traffic.written_bytes for profile in kernel.profiles)


def _writes_back(kernel: Kernel) -> bool:
    return any(profile.traffic.hbm_written_bytes for profile in kernel.profiles)


def _keeps_hbm_busy(kernel: Kernel) -> bool:
    return any(profile.hbm_tb_s > profile.device.hbm_tb_s / 3 for profile in kernel.profiles)


class Fitted(NamedTuple):
    guess: float
    bears_on: Callable[[Kernel], bool]  # No slope is taken for the other kernels.
    step: float = 0.15  # In its logarithm, for the slope.
    most: float = math.inf


FITTED = {
    "cold_code_cycles": Fitted(2000, _is_short),
    "cold_translation_cycles": Fitted(2000, _is_short),
    "flag_latency_cycles": Fitted(20, _always, step=0.4),
    "cross_core_flag_cycles": Fitted(300, _is_mixed),
    "hbm_latency_cycles": Fitted(600, _always),
    "l2_latency_cycles": Fitted(300, _hits_l2),
    "store_latency_cycles": Fitted(300, _stores),
    "miss_blocking_share": Fitted(1, _keeps_hbm_busy, step=-0.04, most=1),
    "burst_overhead_bytes": Fitted(8, _keeps_hbm_busy, step=0.4),
    "hbm_turnaround_cycles": Fitted(10, _writes_back),
    "hbm_write_overhead_share": Fitted(0.1, _writes_back, step=0.4),
    "cube_dma_row_cycles": Fitted(1.5, _has_cube, step=0.08),
    "fixpipe_store_latency_cycles": Fitted(600, _has_cube, step=0.25),
}
GUESSES = np.log([constant.guess for constant in FITTED.values()])
LIMITS = np.log([constant.most for constant in FITTED.values()])
FIXPIPE = "aic_fixpipe_us"
# DMA busy times count for less than durations: how the profiler defines them is inferred.
WEIGHTS = {"duration_us": 1.0, "mte2_us": 0.2, "mte3_us": 0.2, "aic_mte2_us": 0.3, FIXPIPE: 0.15}
# These are scored but not fitted to. They are slow for a cause that the model lacks, and would
# bend the latencies to make up for it.
UNEXPLAINED = ("matmul_features/small_n_buffer", "flash_attn_lite/v0", "flash_attn_lite/v0_short")
PRIOR_WEIGHT = 0.04
LARGE_ERROR = 0.03
REWEIGHINGS = 20


def _constants(logs: np.ndarray) -> Constants:
    return {name: float(f"{math.exp(x):.3g}") for name, x in zip(FITTED, logs, strict=True)}


def _counted(kernel: Kernel, constants: Constants) -> list[Point]:
    found = [point for point in kernel.points(constants) if point.measure in WEIGHTS]
    if kernel.has_unit_flags:  # Then the vendor's Fixpipe time is mostly waiting.
        return [point for point in found if point.measure != FIXPIPE]
    return found


class ChipFit:
    """It starts from the device's present constants, and takes the slopes only there."""

    def __init__(self, device: ascendsim.Device) -> None:
        self.kernels = []
        for case in every_published_case():
            is_a_workload = case["id"] in WORKLOADS or case["id"] in CUBE_WORKLOADS
            if is_a_workload and case.get("duration_us") and case.get("scored", True):
                self.kernels.append(Kernel(case, device))
        self._fitted_to = [kernel for kernel in self.kernels if kernel.name not in UNEXPLAINED]
        self._logs = np.log([getattr(device, name) for name in FITTED])
        self._points = self._measure({})
        self._slopes = np.vstack([self._slopes_of(kernel) for kernel in self._fitted_to])

    def _measure(self, constants: Constants) -> list[Point]:
        return [point for kernel in self._fitted_to for point in _counted(kernel, constants)]

    def _slopes_of(self, kernel: Kernel) -> np.ndarray:
        """A row for each of its figures, and a column for each constant."""
        here = [point.predicted for point in self._points if point.id == kernel.name]
        slopes = np.zeros((len(here), len(FITTED)))
        for column, (name, constant) in enumerate(FITTED.items()):
            if constant.bears_on(kernel):
                moved = {name: math.exp(self._logs[column] + constant.step)}
                there = [point.predicted for point in _counted(kernel, moved)]
                slopes[:, column] = np.log(np.divide(there, here)) / constant.step
        return slopes

    def _weights(self, without: str | None) -> np.ndarray:
        """A family of many like cases counts for less than as many different ones."""
        sizes = Counter(kernel.family for kernel in self.kernels)
        weights = []
        for point in self._points:
            weight = WEIGHTS[point.measure] / sizes[point.family] ** 0.25
            weights.append(0 if point.family == without else weight)
        return np.array(weights)

    def _best_logs(self, without: str | None) -> np.ndarray:
        errors_here = np.log([point.predicted / point.published for point in self._points])
        weights = self._weights(without)
        move = np.zeros(len(FITTED))
        for _ in range(REWEIGHINGS):
            errors_there = errors_here + self._slopes @ move
            scales = weights * np.sqrt(LARGE_ERROR / np.maximum(abs(errors_there), LARGE_ERROR))
            matrix = np.vstack([scales[:, None] * self._slopes, PRIOR_WEIGHT * np.eye(len(move))])
            targets = np.append(-scales * errors_here, PRIOR_WEIGHT * (GUESSES - self._logs))
            move, *_ = np.linalg.lstsq(matrix, targets)
        return np.minimum(self._logs + move, LIMITS)

    def improve(self) -> None:
        """Takes one step, and times every kernel there."""
        self._logs = self._best_logs(None)
        self._points = self._measure(_constants(self._logs))

    def constants(self, without: str | None = None) -> Constants:
        """One more step, on all cases but those of one family."""
        return _constants(self._best_logs(without))


def left_out_points(chip: ChipFit, vector: VectorFit) -> list[Point]:
    """Each figure, as predicted by constants that were fitted without its family."""
    found = {(point.id, point.measure): point for point in vector.held_out()}
    for kernel in chip.kernels:
        constants = vector.constants(kernel.family) | chip.constants(kernel.family)
        for point in kernel.points(constants):
            found[point.id, point.measure] = point
    return list(found.values())


def write(constants: Constants, left_out: list[Point]) -> None:
    text = CONSTANTS_FILE.read_text("utf-8")
    for name, value in constants.items():
        text = re.sub(rf"(?m)^({name} = {{ value = )[\d.]+", rf"\g<1>{value:g}", text)
    CONSTANTS_FILE.write_text(text, "utf-8")
    predicted: dict[str, dict[str, float]] = {}
    for point in left_out:
        predicted.setdefault(point.id, {})[point.measure] = float(f"{point.predicted:.6g}")
    lines = [f"{json.dumps(name)}: {json.dumps(own)}" for name, own in predicted.items()]
    body = ",\n".join(lines)
    content = f'{{"constants": {json.dumps(constants)},\n"predicted": {{\n{body}\n}}}}\n'
    LEFT_OUT.write_text(content, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="update the device data")
    arguments = parser.parse_args()
    vector = VectorFit()
    vector_constants = vector.constants()
    chip = ChipFit(ascendsim.device(**vector_constants))
    chip.improve()
    constants = vector_constants | chip.constants()
    left_out = left_out_points(chip, vector)
    print(table((name, f"{value:g}") for name, value in constants.items()), end="\n\n")
    print(table([row[:4] for row in errors_table(left_out, [])], range(1, 4)))
    if arguments.write:
        write(constants, left_out)


if __name__ == "__main__":
    main()
