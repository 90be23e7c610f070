"""Fits the vector unit's constants, and reports the error with each family left out.

    python benchmarks/fit_vector.py

`fit.py` calls this, and writes the result. The constants are whole numbers. From round starting
values, each in turn takes the choice with the least squared error, until none changes.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim.report.text import table
from ascendsim.timing.vector.vector_time import VectorTimer
from ascendsim_isa.tape import Tape
from loop_cycles import run_loop, vector_loop
from predict import (
    MEASURES,
    VECTOR_FUNCTIONS,
    VECTOR_LOOPS,
    VECTOR_PIPE_TIME,
    Case,
    Point,
    errors,
    points,
    predict,
    published_cases,
    run,
)
from workloads import WORKLOADS
from workloads.vector_loops import Measure

Constants = dict[str, int]

HIDDEN = "vf_hidden_cycles"
# A constant that no case depends on stays at its start.
STARTS = {
    HIDDEN: 12,  # The drain.
    "vf_stream_restart_cycles": 9,  # A store's latency.
    "vf_loop_gap_cycles": 1,
    "vf_counter_cycles": 0,
    "vf_store_window": 24,
    "vf_write_delay_cycles": 0,
    "vf_release_lead_cycles": 0,
}
FITTED_TO = (VECTOR_FUNCTIONS, VECTOR_LOOPS, VECTOR_PIPE_TIME)
# These were timed with no copy in flight. In a kernel, copies compete for UB, which the model lacks
# and which the constants of its loops and its UB ports should not make up for.
TIMED_ALONE = (VECTOR_FUNCTIONS, VECTOR_LOOPS)


class _Step(NamedTuple):
    """Constants that can stand in for one another are tried together."""

    choices: dict[str, range]
    measures: tuple[str, ...]


STEPS = (
    _Step({"vf_release_lead_cycles": range(5)}, FITTED_TO),
    _Step({"vf_loop_gap_cycles": range(1, 6), "vf_counter_cycles": range(3)}, TIMED_ALONE),
    _Step({"vf_write_delay_cycles": range(7)}, TIMED_ALONE),
    _Step({"vf_store_window": range(16, 33, 4)}, TIMED_ALONE),
    _Step({"vf_stream_restart_cycles": range(3, 19, 3)}, (VECTOR_PIPE_TIME,)),
    _Step({HIDDEN: range(25)}, FITTED_TO),
)
# On silicon a function's first call may wait some 480 cycles for its code, which the model does not
# charge to the V pipe. A pipe time of which that would be over 5% is reported, but not fitted to.
SHORTEST_FITTED_PIPE_CYCLES = 20 * 480


class _Sample(NamedTuple):
    """A published figure, and the first core's instructions; a listing has none."""

    case: Case
    point: Point
    tape: Tape | None = None
    fusion: bool = False
    overlaps: bool = False  # Whether the figure leaves out what the V pipe hides of each call.
    per_cycle: float = 1.0  # In the figure's unit.

    @property
    def is_fitted_to(self) -> bool:
        if self.point.measure not in MEASURES[VECTOR_PIPE_TIME]:
            return True
        return self.point.published / self.per_cycle >= SHORTEST_FITTED_PIPE_CYCLES


def _samples(case: Case, device: ascendsim.Device) -> list[_Sample]:
    figures = {figure for measure in FITTED_TO for figure in MEASURES[measure]}
    if "program" in case:
        return [_Sample(case, point) for point in points(case, predict(case, device))]
    if loop := vector_loop(case["id"]):
        (point,) = points(case, predict(case, device))
        recording = run_loop(loop, device).recording
        tape = recording.blocks[0].plan.tape
        return [_Sample(case, point, tape, overlaps=case["measure"] != Measure.LONE)]
    pipes = case.get("pipes") or {}
    if not any(key.startswith("vec_") for key in pipes):
        return []
    profile = run(case["id"], device)
    if len(profile.group) > 1:  # The vector time of a mixed kernel is not fitted.
        return []
    recording = profile.recording
    tape = recording.blocks[0].plan.tape
    samples = []
    for point in points(case, predict(case, device)):
        if point.measure in figures:
            per_cycle = WORKLOADS[case["id"]].shortened_by
            if point.measure == "vec_us":
                per_cycle /= device.clock_mhz
            samples.append(_Sample(case, point, tape, recording.vf_fusion, True, per_cycle))
    return samples


def _cycles_and_calls(sample: _Sample, device: ascendsim.Device) -> tuple[float, int]:
    """The sum of its functions' own cycles, and how many of them are partly hidden."""
    if sample.tape is None:
        return predict(sample.case, device)["cycles"], 0
    shares = VectorTimer(device, sample.fusion).shares(sample.tape).values()
    cycles = [share.function.cycles for share in shares if share.leads]
    return sum(cycles), len(cycles) if sample.overlaps else 0


class VectorFit:
    """Runs each case once, and from then on only schedules its vector functions again."""

    def __init__(self) -> None:
        device = ascendsim.device()
        samples = []
        for case in published_cases():
            if case.get("scored", True):
                samples += _samples(case, device)
        self._samples = {
            measure: [x for x in samples if x.point.measure in MEASURES[measure]]
            for measure in FITTED_TO
        }
        self._families = list(dict.fromkeys(sample.point.family for sample in samples))
        self._scheduled: dict[tuple[str | int, ...], list[tuple[float, int]]] = {}

    def points(self, constants: Constants) -> list[Point]:
        return [point for measure in FITTED_TO for point in self._points(constants, measure)]

    def _points(self, constants: Constants, measure: str) -> list[Point]:
        samples = self._samples[measure]
        # What the pipe hides changes no schedule, so it is taken off afterwards.
        scheduling = constants | {HIDDEN: 0}
        key = (measure, *scheduling.values())
        if key not in self._scheduled:
            device = ascendsim.device(**scheduling)
            self._scheduled[key] = [_cycles_and_calls(sample, device) for sample in samples]
        found = []
        for sample, (cycles, calls) in zip(samples, self._scheduled[key], strict=True):
            predicted = (cycles - calls * constants[HIDDEN]) * sample.per_cycle
            found.append(sample.point._replace(predicted=predicted))
        return found

    def _loss(self, constants: Constants, measures: tuple[str, ...], without: str | None) -> float:
        loss = 0.0
        for measure in measures:
            pairs = zip(self._samples[measure], self._points(constants, measure), strict=True)
            found = [x for sample, x in pairs if sample.is_fitted_to and x.family != without]
            loss += np.mean(np.square(errors(found, measure)))
        return loss

    def constants(self, without: str | None = None) -> Constants:
        """Fitted to all cases but those of one family."""
        best = STARTS
        before = None
        while best != before:
            before = best
            for choices, measures in STEPS:
                candidates = [best]  # It comes first, and so wins a tie.
                for values in product(*choices.values()):
                    candidates.append(best | dict(zip(choices, values, strict=True)))
                best = min(candidates, key=partial(self._loss, measures=measures, without=without))
        return best

    def held_out(self) -> list[Point]:
        """Each figure, as predicted by constants that were fitted without its family."""
        found = []
        for family in self._families:
            predicted = self.points(self.constants(family))
            found += [point for point in predicted if point.family == family]
        return found


def main() -> None:
    fit = VectorFit()
    constants = fit.constants()
    print(table((name, str(value)) for name, value in constants.items()), end="\n\n")
    fitted = fit.points(constants)
    held_out = fit.held_out()
    rows = [("", "mean", "worst", "left out: mean", "worst")]
    for name in FITTED_TO:
        row = [name]
        for found in (errors(fitted, name), errors(held_out, name)):
            row += [f"{np.mean(found):.1%}", f"{max(found):.1%}"]
        rows.append(tuple(row))
    print(table(rows, range(1, 5)))


if __name__ == "__main__":
    main()
