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
from workloads import WORKLOADS

PUBLISHED = sorted((Path(__file__).parent / "published").glob("*.json"))
Case = dict[str, Any]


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
    return [*(case for path in PUBLISHED for case in read_cases(path)), *listings.CASES]


def run(name: str, device: ascendsim.Device, checks: bool = False) -> ascendsim.Profile:
    workload = WORKLOADS[name]
    part = ascendsim.device(device, **workload.device)
    with ascendsim.Simulator(part, values=False, checks=checks, warm=workload.warm):
        return workload.launch()


def figures(name: str, profile: ascendsim.Profile) -> dict[str, float]:
    """Pipe times are those of core 0, which in every workload has the most work."""
    scale, mhz = WORKLOADS[name].shortened_by, profile.device.clock_mhz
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
    return round(Scheduler(*parse(json.loads(listing)), ascendsim.device(**dict(vector))).cycles)


def predict(case: Case, device: ascendsim.Device) -> dict[str, float] | None:
    """None for a kernel that is not among the workloads."""
    if "program" in case:
        vector = tuple((name, value) for name, value in device if name.startswith("vf_"))
        return {"cycles": _cycles(json.dumps(case["program"]), vector)}
    return figures(case["id"], run(case["id"], device)) if case["id"] in WORKLOADS else None


def points(case: Case, predicted: dict[str, float]) -> list[Point]:
    pipes, duration = case.get("pipes") or {}, case.get("duration_us")
    published = {
        "cycles": case.get("reference_cycles"),
        "duration_us": duration,
        "vec_cycles": pipes.get("vec_cycles"),
    }
    for pipe in ("vec", "mte2", "mte3"):
        # A ratio is a share of the core's own time; the duration stands in where that is not given.
        by_ratio = pipes.get(f"{pipe}_ratio", 0) * (case.get("core_time_us") or duration or 0)
        published[f"{pipe}_us"] = pipes.get(f"{pipe}_us") or by_ratio
    family, scored = case.get("family") or case["id"].partition("/")[0], case.get("scored", True)
    return [
        Point(case["id"], family, key, value, predicted[key], scored)
        for key, value in published.items()
        if value
    ]


MEASURES = {
    "Kernel duration": ("duration_us",),
    "Vector-pipe time": ("vec_us", "vec_cycles"),
    "Vector functions": ("cycles",),
    "DMA busy time": ("mte2_us", "mte3_us"),
}


def errors(found: Iterable[Point], measure: str) -> list[float]:
    return [abs(p.error) for p in found if p.scored and p.measure in MEASURES[measure]]


def pairs_to_order(found: list[Point]) -> list[tuple[Point, Point, bool]]:
    """Cases of a family whose headline figures differ by over 10%, and whether ours agree."""
    headline = [
        p for p in found if p.scored and p.measure in ("duration_us", "cycles", "vec_cycles")
    ]
    return [
        (a, b, (a.published - b.published) * (a.predicted - b.predicted) > 0)
        for a, b in combinations(headline, 2)
        if (a.family, a.measure) == (b.family, b.measure)
        and max(a.published, b.published) > 1.1 * min(a.published, b.published)
    ]
