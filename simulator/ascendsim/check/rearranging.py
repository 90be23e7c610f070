"""Follows undefined bytes through transposes, compactions and sorts."""

from collections.abc import Callable

import numpy as np

from ascendsim.check.flow import Flow
from ascendsim.check.undefined import Origin, Shadow
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import Touch
from ascendsim_isa.rearranging.work import OpenEnded, Rearrangement

# Gives the block's memories as they are before the work.
Settled = Callable[[], Array]


def filled_by(work: OpenEnded, flow: Flow, settled: Settled) -> Touch | None:
    """The part of dst that it is about to write."""
    flow.has_seen_values = True
    _require_decided(work, flow.shadow)
    with np.errstate(all="ignore"):
        filled_bytes, _ = work.counts(settled())
    if not filled_bytes:
        return None
    return work.dst.touch(work.name, work.site, filled_bytes, True)


def _require_decided(work: OpenEnded, shadow: Shadow) -> None:
    if not any(shadow.holds_undefined(touch.footprint) for touch in work.read):
        return
    buffer, addresses, bits = work.deciding_bits()
    is_open = (bits & ~shadow.known_bits(shadow.codes[addresses])) != 0
    if is_open.any():
        address = int(addresses[is_open].min())
        for touch in work.read:
            if touch.footprint.start <= address < touch.footprint.end:
                buffer = touch.buffer
        sink = f"the count of {work.name}"
        raise shadow.error(Footprint(address, address + 1), buffer, work, sink)


def follow(work: Rearrangement, filled: Touch | None, flow: Flow, settled: Settled) -> None:
    """`filled` is what an open-ended one writes besides its counts."""
    shadow = flow.shadow
    doubtful = [touch for touch in work.read if shadow.holds_undefined(touch.footprint)]
    before = _marks_as_read(work, doubtful, shadow) if doubtful else None
    results = work.written if filled is None else (*work.written, filled)
    for touch in results:
        shadow.define(touch.footprint)
    if before is not None:
        values = before
        if work.depends_on_values:
            flow.has_seen_values = True
            values = settled()
        with np.errstate(all="ignore"):
            work.carry(shadow.codes[None], before[None], values[None])
        for touch in results:
            shadow.doubt(touch.footprint.start, touch.footprint.end)
    for touch in work.scratch:
        cause = f"{work.name} has used them as scratch"
        origin = Origin(cause, "give it a buffer of its own.", (("clobbered", work.site),))
        shadow.fill(touch.footprint.start, touch.footprint.end, shadow.code_of(origin))


def _marks_as_read(work: Rearrangement, doubtful: list[Touch], shadow: Shadow) -> Array:
    """A copy of the codes, in which bytes that nothing has written say where they were read."""
    marks = shadow.codes.copy()
    for touch in doubtful:
        part = touch.footprint
        shadow.note_first_read(marks[part.start : part.end], touch, work.site)
    return marks
