"""Predictions for cases in the two formats of docs/accuracy.md, and their errors."""

import json
from collections.abc import Iterable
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
from workloads import WORKLOADS

PUBLISHED = sorted((Path(__file__).parent / "published").glob("*.json"))
Case = dict[str, Any]  # As JSON gives it.

# The measures that are reported, each with the figures that count towards it.
KERNEL_DURATION = "Kernel duration"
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


def family_of(case: Case) -> str:
    """Unless the case names one, it is the part of its id before the slash."""
    return case.get("family") or case["id"].partition("/")[0]


def run(name: str, device: ascendsim.Device, checks: bool = False) -> ascendsim.Profile:
    workload = WORKLOADS[name]
    part = ascendsim.device(device, **workload.device)
    with ascendsim.Simulator(part, values=False, checks=checks, warm=workload.warm):
        return workload.launch()


def figures(name: str, profile: ascendsim.Profile) -> dict[str, float]:
    """Pipe times are those of core 0, which in every workload has the most work."""
    scale = WORKLOADS[name].shortened_by
    mhz = profile.device.clock_mhz
    scalar, load, vector, store = (scale * cycles for cycles in profile.busy_cycles[0])
    return {
        "duration_us": profile.duration_us + (scale - 1) * profile.core_cycles / mhz,
        "vec_us": vector / mhz,
        "vec_cycles": vector,
        "scalar_us": scalar / mhz,
        "mte2_us": load / mhz,
        "mte3_us": store / mhz,
    }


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
    for pipe in ("vec", "mte2", "mte3"):
        # A ratio is a share of the core's own time; the duration stands in where that is not given.
        by_ratio = pipes.get(f"{pipe}_ratio", 0) * (case.get("core_time_us") or duration or 0)
        published[f"{pipe}_us"] = pipes.get(f"{pipe}_us") or by_ratio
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
    return [abs(p.error) for p in found if p.scored and p.measure in MEASURES[measure]]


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
