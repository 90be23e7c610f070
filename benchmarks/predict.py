"""Predictions for cases in the two formats of docs/accuracy.md, and their errors."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import ascendsim
import listings
from ascendsim.timing.vector.listing import parse
from ascendsim.timing.vector.scheduler import Scheduler
from ascendsim.timing.vector.vector_time import VECTOR_CONSTANTS
from loop_cycles import loop_cycles, vector_loop
from pipe_times import pipe_cycles
from workloads import WORKLOADS
from workloads.cube import CUBE_WORKLOADS
from workloads.cube.scaling import Run

PUBLISHED_FOLDER = Path(__file__).parent / "published"
PUBLISHED_FOR_CUBE = PUBLISHED_FOLDER / "cube_kernels.json"
PUBLISHED = sorted(set(PUBLISHED_FOLDER.glob("*.json")) - {PUBLISHED_FOR_CUBE})
Case = dict[str, Any]  # As JSON gives it.

# The measures that are reported, each with the figures that count towards it.
KERNEL_DURATION = "Vector kernel duration"
VECTOR_PIPE_TIME = "Vector-pipe time"
VECTOR_FUNCTIONS = "Vector functions"
VECTOR_LOOPS = "Vector loops"
MEASURES = {
    KERNEL_DURATION: ("duration_us",),
    VECTOR_PIPE_TIME: ("vec_us", "vec_cycles"),
    VECTOR_FUNCTIONS: ("cycles",),
    VECTOR_LOOPS: ("loop_cycles",),
    "DMA busy time": ("mte2_us", "mte3_us"),
}
CUBE_DURATION = "Cube and mixed duration"
CUBE_MEASURES = {
    CUBE_DURATION: ("duration_us",),
    "Cube pipe M": ("aic_mac_us",),
    "Cube pipe MTE1": ("aic_mte1_us",),
    "Cube pipe MTE2": ("aic_mte2_us",),
}
# What the vendor's profiler calls the time of each pipe, by the kind of core and the pipe.
PIPE_FIGURES = {
    ("AIC", "S"): "aic_scalar_us",
    ("AIC", "MTE2"): "aic_mte2_us",
    ("AIC", "MTE1"): "aic_mte1_us",
    ("AIC", "M"): "aic_mac_us",
    ("AIC", "FIX"): "aic_fixpipe_us",
    ("AIV", "S"): "aiv_scalar_us",
    ("AIV", "MTE2"): "aiv_mte2_us",
    ("AIV", "V"): "aiv_vec_us",
    ("AIV", "MTE3"): "aiv_mte3_us",
}


class Point(NamedTuple):
    """One published figure, and ours."""

    id: str
    family: str
    measure: str
    published: float
    predicted: float
    scored: bool

    @property
    def error(self) -> float:
        return self.predicted / self.published - 1


def read_cases(path: Path) -> list[Case]:
    content = json.loads(path.read_bytes())
    cases = content.get("cases") if isinstance(content, dict) else content
    if not isinstance(cases, list) or not all(isinstance(x, dict) and "id" in x for x in cases):
        raise ValueError(f"{path} must hold a list of cases, each with an id")
    return cases


def published_cases() -> list[Case]:
    cases = []
    for path in PUBLISHED:
        cases += read_cases(path)
    return cases + listings.CASES


def published_cube_cases() -> list[Case]:
    return read_cases(PUBLISHED_FOR_CUBE)


def family_of(case: Case) -> str:
    """Unless the case names one, it is the part of its id before the slash."""
    return case.get("family") or case["id"].partition("/")[0]


def run(name: str, device: ascendsim.Device, checks: bool = False) -> ascendsim.Profile:
    workload = WORKLOADS[name]
    part = ascendsim.device(device, **workload.device)
    with ascendsim.Simulator(part, values=False, checks=checks, warm=workload.warm):
        return workload.launch()


def figures(name: str, profile: ascendsim.Profile) -> dict[str, float]:
    scale = WORKLOADS[name].shortened_by
    mhz = profile.device.clock_mhz
    scalar, load, vector, store = (scale * x for x in pipe_cycles(name, profile).values())
    return {
        "duration_us": profile.duration_us + (scale - 1) * profile.core_cycles / mhz,
        "vec_us": vector / mhz,
        "vec_cycles": vector,
        "scalar_us": scalar / mhz,
        "mte2_us": load / mhz,
        "mte3_us": store / mhz,
    }


def run_cube(name: str, device: ascendsim.Device) -> list[ascendsim.Profile]:
    """A profile for each of the workload's runs."""
    workload = CUBE_WORKLOADS[name]
    part = ascendsim.device(device, **workload.device)
    with ascendsim.Simulator(part, values=False, checks=False, keep_l2=workload.keeps_l2):
        return [short.launch() for short in workload.runs]


def cube_figures_of_one(name: str, profile: ascendsim.Profile) -> dict[str, float]:
    mhz = profile.device.clock_mhz
    found = dict.fromkeys(PIPE_FIGURES.values(), 0.0)
    for pipe, cycles in pipe_cycles(name, profile).items():
        found[PIPE_FIGURES[pipe]] = cycles / mhz
    return {
        "duration_us": profile.duration_us,
        "vec_us": found["aiv_vec_us"],
        "vec_cycles": found["aiv_vec_us"] * mhz,
        **found,
    }


def cube_figures(
    name: str, runs: Sequence[Run], profiles: Sequence[ascendsim.Profile]
) -> dict[str, float]:
    """The figures of the whole launch, from the profiles of the runs that stand in for it."""
    totals: defaultdict[str, float] = defaultdict(float)
    for short, profile in zip(runs, profiles, strict=True):
        for key, value in cube_figures_of_one(name, profile).items():
            share = 1.0 if key == "duration_us" else short.busy_share
            totals[key] += short.weight * share * value
    return dict(totals)


@cache
def _cycles(listing: str, vector: tuple[tuple[str, int], ...]) -> int:
    code, addresses = parse(json.loads(listing))
    device = ascendsim.device(**dict(vector))
    return round(Scheduler(code, addresses, device).cycles)


def predict(case: Case, device: ascendsim.Device) -> dict[str, float] | None:
    """None for a kernel that is not among the workloads."""
    if "program" in case:
        vector = tuple((name, value) for name, value in device if name in VECTOR_CONSTANTS)
        return {"cycles": _cycles(json.dumps(case["program"]), vector)}
    if loop := vector_loop(case["id"]):
        return {"cycles": loop_cycles(loop, device, case.get("measure"))}
    if case["id"] in CUBE_WORKLOADS:
        runs = CUBE_WORKLOADS[case["id"]].runs
        return cube_figures(case["id"], runs, run_cube(case["id"], device))
    if case["id"] not in WORKLOADS:
        return None
    profile = run(case["id"], device)
    return figures(case["id"], profile)


def points(case: Case, predicted: dict[str, float]) -> list[Point]:
    pipes = case.get("pipes") or {}
    duration = case.get("duration_us")
    published = {
        "cycles": case.get("reference_cycles"),
        "duration_us": duration,
        "vec_cycles": pipes.get("vec_cycles"),
    }
    for key in ("vec_us", "mte2_us", "mte3_us", *PIPE_FIGURES.values()):
        # A ratio is a share of the core's own time; the duration stands in where that is not given.
        ratio = pipes.get(key.replace("_us", "_ratio"), 0)
        published[key] = pipes.get(key) or ratio * (case.get("core_time_us") or duration or 0)
    if vector_loop(case["id"]):  # Written in the DSL, and so reported apart from the listings.
        published["loop_cycles"] = published.pop("cycles")
        predicted = {"loop_cycles": predicted["cycles"]}
    family = family_of(case)
    scored = case.get("scored", True)
    return [
        Point(case["id"], family, key, value, predicted[key], scored)
        for key, value in published.items()
        if value
    ]


def errors(found: Iterable[Point], measure: str) -> list[float]:
    """`found` holds the points of vector cases, or those of cube cases, as `measure` needs."""
    figures_counted = (MEASURES | CUBE_MEASURES)[measure]
    return [abs(p.error) for p in found if p.scored and p.measure in figures_counted]


def pairs_to_order(found: list[Point]) -> list[tuple[Point, Point, bool]]:
    """Cases of a family whose headline figures differ by over 10%, and whether ours agree."""
    measures = ("duration_us", "cycles", "loop_cycles", "vec_cycles")
    headline = [p for p in found if p.scored and p.measure in measures]
    pairs = []
    for a, b in combinations(headline, 2):
        comparable = a.family == b.family and a.measure == b.measure
        differ = max(a.published, b.published) > 1.1 * min(a.published, b.published)
        if comparable and differ:
            agree = (a.published - b.published) * (a.predicted - b.predicted) > 0
            pairs.append((a, b, agree))
    return pairs
