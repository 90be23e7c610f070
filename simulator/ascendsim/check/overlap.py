"""A tensor call whose destination overlaps a source in a way that its row forbids."""

import itertools

import numpy as np

from ascendsim.execute.vector.binding import Layout
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.reach import Reach
from ascendsim.execute.vector.tasks import Visits
from ascendsim_isa.errors import KernelError, Warn
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.vector.rules import Overlap

_IN_PART = "dst may be the same as a source, but may not overlap it in part."
_TOO_EARLY = "a call may not write over what a later repeat of it has still to read."


def require_legal_overlap(
    call: VectorCall,
    layout: Layout,
    visits: dict[Access, Visits],
    warn: Warn,
) -> bool:
    """Returns whether the verdict holds for every call of this layout, whatever the data.

    `visits` holds the bytes that gathers and scatters used, where values are computed.
    """
    assert call.program.rules is not None
    reaches = {reach.node: reach for reach in layout.analysis.reaches}
    settled = True
    for first, second in layout.collisions.pairs:
        load, store = sorted((reaches[first], reaches[second]), key=lambda reach: reach.writes)
        # What a call reads back from where it wrote is its own partial result.
        if load.writes or load.pointer == store.pointer:
            continue
        source = call.program.rules.operands[load.pointer]
        distance = layout.distances[load.pointer, store.pointer]
        if load.indexed or store.indexed:
            settled = False
            broken = _indexed_fault(call, load, store, distance, visits)
        else:
            broken = _fault(call, source.overlap, load, store, distance)
        if broken:
            buffer = call.buffers[store.pointer].name
            raise KernelError(
                "race",
                f"the destination of {call.name} overlaps a source, in {buffer}",
                places=[("at", call.site)],
                rule=broken,
                fix="write to another buffer.",
            )
        if source.overlap is Overlap.RUNNING and _feeds_later_repeats(load, store, distance):
            settled = False  # A layout outlives its launch, and each launch gives the warning.
            warn(
                f"{call.name} overwrites a part of {source.name} that its later repeats read, so "
                "they get its result and not the old values. If they need the old values, copy "
                "those to another buffer first.",
                call.site,
            )
    return settled


def _feeds_later_repeats(load: Reach, store: Reach, distance: int) -> bool:
    """The vendor allows this. But unless dst stays on its source, it is seldom what was meant."""
    accumulates = load.offset.stride(0) == 0 and store.offset.stride(0) == 0
    return not accumulates and _written_before_read(load, store, distance)


def _apart(call: VectorCall) -> str:
    return f"{call.name} does not work in place."


def _fault(call: VectorCall, legal: Overlap, load: Reach, store: Reach, distance: int) -> str:
    """The rule that two accesses break, if any. They share bytes; the store is `distance` on."""
    if legal is Overlap.NONE:
        return _apart(call)
    if legal is Overlap.WHOLE:
        return _IN_PART if distance or store.extent[1] > load.extent[1] else ""
    if legal is not Overlap.UNREAD:
        if _meet_in_part(load, store, distance):
            return _IN_PART
        stays = load.offset.stride(0) == 0, store.offset.stride(0) == 0
        if all(stays) or (legal is Overlap.RUNNING and any(stays)):
            return ""
    return _TOO_EARLY if _written_before_read(load, store, distance) else ""


def _first_repeat(reach: Reach) -> Footprint:
    # A copy has a loop inside each burst; every other call has one trip to a repeat.
    inner = itertools.product(*map(range, reach.node.trips[1:]))
    offsets = np.concatenate([reach.offsets_on((0, *trip)) for trip in inner])
    footprint = Footprint.of_elements(offsets, reach.element_bytes)
    assert footprint is not None
    return footprint


def _meet_in_part(load: Reach, store: Reach, distance: int) -> bool:
    """Whether some repeat writes a part of its own source. All repeats have the same shape."""
    read = _first_repeat(load)
    written = _first_repeat(store)
    narrows = written.size_bytes < read.size_bytes
    fits = narrows or written.without(read) is None
    drift = store.offset.stride(0) - load.offset.stride(0)
    shifts = {distance + repeat * drift for repeat in range(load.node.trips[0])}
    if fits:
        shifts.discard(0)
    return any(read.shared(written.shifted(shift)) for shift in shifts)


def _written_before_read(load: Reach, store: Reach, distance: int) -> bool:
    if not load.node.loops or load.node.loops[:1] != store.node.loops[:1]:
        return False
    shared = load.footprint.shared(store.footprint.shifted(distance))
    assert shared is not None
    _, last_read = load.trips_at(0, shared)
    first_written, _ = store.trips_at(0, shared.shifted(-distance))
    return bool(np.any(first_written < last_read))


def _indexed_fault(
    call: VectorCall, load: Reach, store: Reach, distance: int, visits: dict[Access, Visits]
) -> str:
    """A table may share a buffer with another operand, as long as no index leads into it."""
    if distance == 0:
        return _apart(call)
    read = _touched(call, load, visits)
    written = _touched(call, store, visits)
    return _apart(call) if read and written and read.shared(written) else ""


def _touched(call: VectorCall, reach: Reach, visits: dict[Access, Visits]) -> Footprint | None:
    if not reach.indexed:
        address, _ = reach.span_in(call)
        return reach.footprint.shifted(address)
    return visits[reach.node].footprint(call) if reach.node in visits else None
