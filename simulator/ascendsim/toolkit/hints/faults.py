"""The error of an unsafe answer, as a student gets it."""

import re
from collections.abc import Mapping

from ascendsim_isa.errors import KernelError
from ascendsim_isa.source import Site, is_a_place, short_location

_QUEUES_BUFFER = re.compile(r"\bof (\w+)\[(\d+)\]")
_STORES_COLLIDE = re.compile("both write|write-after-write, (MTE3 to MTE3|FIX to FIX)")


def make_plain(error: KernelError) -> None:
    """Spells out `y[0]`, which reads as an element, and adds the lines that led to the fault."""
    spelled_out = r"of buffer \2 of the queue \1"
    error.summary = _QUEUES_BUFFER.sub(spelled_out, error.summary)
    error.details = [_QUEUES_BUFFER.sub(spelled_out, detail) for detail in error.details]

    sites = []
    entry = error.__traceback__
    while entry:
        if is_a_place(entry.tb_frame):
            sites.append(Site(entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    # A fault that was found later than its own line has nothing to do with the running calls.
    if sites and [at for _, at, _ in error.places] == [short_location(sites[-1])]:
        for site in reversed(sites[:-1]):
            error.add_place("called from", site)


def is_a_refusal(error: KernelError) -> bool:
    """Whether a call was refused for where its data would go."""
    return error.kind == "bounds" or error.summary.endswith("writes some bytes twice")


def may_come_from_a_wrong_place(error: KernelError) -> bool:
    """Whether a wrong offset, size or pitch can explain an error. None explains a missing flag."""
    if is_a_refusal(error) or error.kind == "undefined":
        return True
    return _STORES_COLLIDE.search(error.summary) is not None


def first_that_matches(error: KernelError, faults: Mapping[str, str]) -> str | None:
    text = str(error)
    for hint, pattern in faults.items():
        if re.search(pattern, text):
            return hint
    return None
