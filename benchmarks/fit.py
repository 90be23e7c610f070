"""Fits every device constant marked `fitted`, and reports the error with each family left out.

    python benchmarks/fit.py [--write]

fit_vector.py finds the vector unit's constants. The others are fitted here, to vector, cube and
mixed kernels together. Each kernel is timed at points spread over the constants' ranges, and its
times are interpolated between them. Every fit then starts from the same round guesses, and runs to
convergence on those interpolations. So none depends on the constants in the device data, nor on
another fit. --write puts the result into the device data, and the left-out predictions into
left_out.json.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.optimize import least_squares
from scipy.special import huber
from scipy.stats import qmc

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
        results = [self._timed(profile, constants) for profile in self.profiles]
        if self.has_cube:
            runs = CUBE_WORKLOADS[self.name].runs
            return points(self.case, cube_figures(self.name, runs, results))
        return points(self.case, figures(self.name, results[0]))


def _always(_: Kernel) -> bool:
    return True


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
    least: float
    guess: float
    most: float
    bears_on: Callable[[Kernel], bool]  # For the other kernels it stays at its guess.


FITTED = {
    "cold_code_cycles": Fitted(1000, 2000, 5000, _always),
    "cold_translation_cycles": Fitted(1000, 2000, 5000, _always),
    "flag_latency_cycles": Fitted(5, 20, 50, _always),
    "cross_core_flag_cycles": Fitted(100, 300, 500, _is_mixed),
    "hbm_latency_cycles": Fitted(400, 600, 800, _always),
    "l2_latency_cycles": Fitted(200, 300, 600, _hits_l2),
    "store_latency_cycles": Fitted(200, 300, 600, _stores),
    "miss_blocking_share": Fitted(0.8, 1, 1, _keeps_hbm_busy),
    "burst_overhead_bytes": Fitted(2, 8, 20, _keeps_hbm_busy),
    "hbm_turnaround_cycles": Fitted(2, 10, 20, _writes_back),
    "hbm_write_overhead_share": Fitted(0.02, 0.1, 0.2, _writes_back),
    "cube_dma_row_cycles": Fitted(1, 1.5, 2, _has_cube),
    "fixpipe_store_latency_cycles": Fitted(300, 600, 1000, _has_cube),
}
LEAST = np.array([constant.least for constant in FITTED.values()])
GUESSES = np.array([constant.guess for constant in FITTED.values()])
MOST = np.array([constant.most for constant in FITTED.values()])
FIXPIPE = "aic_fixpipe_us"
# DMA busy times count for less than durations: how the profiler defines them is inferred.
WEIGHTS = {"duration_us": 1.0, "mte2_us": 0.2, "mte3_us": 0.2, "aic_mte2_us": 0.3, FIXPIPE: 0.15}
# These are scored but not fitted to. They are slow for a cause that the model lacks, and would
# bend the latencies to make up for it.
UNEXPLAINED = ("matmul_features/small_n_buffer", "flash_attn_lite/v0", "flash_attn_lite/v0_short")
# Each of its figures is from one cold run, and like kernels differ by a quarter and more.
FAMILY_WEIGHTS = {"matmul_features": 1 / 3}
PRIOR_WEIGHT = 0.04  # Of the logarithm of a constant over its guess.
LARGE_ERROR = 0.03  # Beyond it, an error counts in proportion and not squared.
# A row for each point at which kernels are timed, with 0 for a constant's least and 1 for its most.
PLACES = qmc.Sobol(len(FITTED), rng=0).random(32)
# A kernel needs no more points once so many in a row were foreseen to within that share.
FORESEEN_POINTS = 3
FORESEEN_SHARE = 0.003


def _named(values: np.ndarray) -> Constants:
    return {name: float(f"{value:.3g}") for name, value in zip(FITTED, values, strict=True)}


def _place_of(values: np.ndarray) -> np.ndarray:
    return (values - LEAST) / (MOST - LEAST)


def _values_at(place: np.ndarray) -> np.ndarray:
    return LEAST + place * (MOST - LEAST)


def _counted(kernel: Kernel, constants: Constants) -> list[Point]:
    found = [point for point in kernel.points(constants) if point.measure in WEIGHTS]
    if kernel.has_unit_flags:  # Then the vendor's Fixpipe time is mostly waiting.
        return [point for point in found if point.measure != FIXPIPE]
    return found


class Response:
    """How a kernel's times depend on the constants. No published figure has a part in it."""

    def __init__(self, kernel: Kernel) -> None:
        self._bears = np.array([constant.bears_on(kernel) for constant in FITTED.values()])
        self._places: list[np.ndarray] = []
        self._times: list[np.ndarray] = []
        self._interpolator: RBFInterpolator | None = None
        foreseen = 0
        for place in PLACES:
            constants = _named(np.where(self._bears, _values_at(place), GUESSES))
            values = np.array(list(constants.values()))
            self.points = _counted(kernel, constants)
            times = np.array([point.predicted for point in self.points])
            foreseen = foreseen + 1 if self._foresees(values, times) else 0
            self._add(values, times)
            if foreseen == FORESEEN_POINTS:
                break

    def _foresees(self, values: np.ndarray, times: np.ndarray) -> bool:
        if self._interpolator is None:
            return False
        weights = np.array([WEIGHTS[point.measure] for point in self.points])
        return bool(max(weights * abs(self.times(values) / times - 1)) < FORESEEN_SHARE)

    def _add(self, values: np.ndarray, times: np.ndarray) -> None:
        self._places.append(_place_of(values)[self._bears])
        self._times.append(times)
        if len(self._places) > self._bears.sum() + 1:  # Fewer would not fix even a plane.
            self._interpolator = RBFInterpolator(self._places, self._times, kernel="cubic")

    def times(self, values: np.ndarray) -> np.ndarray:
        """One for each of `points`."""
        assert self._interpolator is not None
        return self._interpolator([_place_of(values)[self._bears]])[0]


class ChipFit:
    def __init__(self, vector_constants: Constants) -> None:
        device = ascendsim.device(**vector_constants, **_named(GUESSES))
        self.kernels = []
        for case in every_published_case():
            is_a_workload = case["id"] in WORKLOADS or case["id"] in CUBE_WORKLOADS
            if is_a_workload and case.get("duration_us") and case.get("scored", True):
                self.kernels.append(Kernel(case, device))
        self._family_sizes = Counter(kernel.family for kernel in self.kernels)
        self._responses = {x: Response(x) for x in self.kernels if x.name not in UNEXPLAINED}

    def _weight(self, point: Point) -> float:
        """A family of many like cases counts for less than as many different ones."""
        weight = WEIGHTS[point.measure] * FAMILY_WEIGHTS.get(point.family, 1)
        return weight / self._family_sizes[point.family] ** 0.25

    def constants(self, without: str | None = None) -> Constants:
        """Fitted to all cases but those of one family."""
        responses = [x for kernel, x in self._responses.items() if kernel.family != without]
        counted = [point for response in responses for point in response.points]
        published = np.array([point.published for point in counted])
        weights = np.array([self._weight(point) for point in counted])

        def residuals(place: np.ndarray) -> np.ndarray:
            values = _values_at(place)
            times = np.concatenate([response.times(values) for response in responses])
            errors = np.log(times / published)
            softened = np.sign(errors) * np.sqrt(2 * huber(LARGE_ERROR, errors))
            return np.append(weights * softened, PRIOR_WEIGHT * np.log(values / GUESSES))

        # The default method stalls where it starts on a bound, as one guess does.
        solved = least_squares(
            residuals, _place_of(GUESSES), bounds=(0, 1), method="dogbox", ftol=1e-12, xtol=1e-10
        )
        if not solved.success:
            raise RuntimeError(f"the fit without {without} did not converge: {solved.message}")
        return _named(_values_at(solved.x))

    def interpolation_errors(self, constants: Constants) -> list[float]:
        """For each kernel, how far its interpolated duration lies from the simulated one."""
        values = np.array([constants[name] for name in FITTED])
        errors = []
        for kernel, response in self._responses.items():
            simulated = _counted(kernel, constants)
            for point, time in zip(simulated, response.times(values), strict=True):
                if point.measure == "duration_us":
                    errors.append(abs(time / point.predicted - 1))
        return errors


def left_out_points(chip: ChipFit, vector: VectorFit) -> list[Point]:
    """Each figure, as predicted by constants that were fitted without its family."""
    found = {(point.id, point.measure): point for point in vector.held_out()}
    families = dict.fromkeys(kernel.family for kernel in chip.kernels)
    fits = {family: vector.constants(family) | chip.constants(family) for family in families}
    for kernel in chip.kernels:
        for point in kernel.points(fits[kernel.family]):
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
    chip = ChipFit(vector_constants)
    constants = vector_constants | chip.constants()
    left_out = left_out_points(chip, vector)
    print(table((name, f"{value:g}") for name, value in constants.items()), end="\n\n")
    print(table([row[:4] for row in errors_table(left_out, [])], range(1, 4)))
    gaps = chip.interpolation_errors(constants)
    print(f"\nInterpolated durations are off by {np.mean(gaps):.1%}, and {max(gaps):.1%} at most.")
    if arguments.write:
        write(constants, left_out)


if __name__ == "__main__":
    main()
