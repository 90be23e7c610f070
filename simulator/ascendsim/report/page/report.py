"""The page of one run, or of two that are compared."""

from collections.abc import Sequence

from ascendsim.profile.result import Result
from ascendsim.report.page.differences import default_names, differences
from ascendsim.report.page.lanes import timeline_data
from ascendsim.report.page.markup import document, render
from ascendsim.report.page.sections import SECTIONS, headline, place

_SCRIPTS = ("trace.js", "timeline.js", "tables.js", "profile.js")


def _verdict(first: Result, second: Result) -> str:
    shorter_us, longer_us = sorted([first.duration_us, second.duration_us])
    if shorter_us == longer_us:
        return "A and B take the same time"
    order = "B is {}faster than A" if second.duration_us == shorter_us else "A is {}faster than B"
    if not shorter_us:
        return order.format("")
    speed_up = longer_us / shorter_us
    if speed_up < 1.005:
        return "A and B take the same time, to within 0.5%"
    return order.format(f"{speed_up:.2f}× ")


def page(results: Sequence[Result], names: Sequence[str] | None = None) -> str:
    if names is None:
        names = default_names(results)
    if isinstance(names, str) or len(names) != len(results):
        raise ValueError(f"names must be a list of {len(results)}, one for each run, not {names!r}")
    is_pair = len(results) == 2
    body = render(
        "report.html",
        results=results,
        names=names,
        places=[place(result) for result in results],
        verdict=_verdict(*results) if is_pair else "",
        differences=differences(*results) if is_pair else [],
        headlines=[headline(result) for result in results],
        sections=[(x, [x.body(result) for result in results]) for x in SECTIONS],
    )
    data = {"runs": [timeline_data(result) for result in results]}
    return document(" against ".join(map(str, names)), body, _SCRIPTS, data)
