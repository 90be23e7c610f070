"""Vector calls that treat all their elements alike, so that one can do the work of several."""

from collections.abc import Sequence
from dataclasses import replace

from ascendsim.execute.calls import RunnableCall
from ascendsim.profile.changes.ordering import exact_binding
from ascendsim_isa.instructions import Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Body, Loop, Step, walk


def _loops_of(work: Work) -> list[Loop]:
    """The outermost ones; or none, unless they have equal trips and no total is stored after."""
    if not isinstance(work, RunnableCall):
        return []
    loops = [node for node in work.program.body if isinstance(node, Loop)]
    outside = [node for node in work.program.body if isinstance(node, Step)]
    stores_a_total = any(step.address and not step.dsts for step in outside)
    return [] if stores_a_total or len({loop.trips for loop in loops}) > 1 else loops


def is_lanewise(work: Work, own: Intervals) -> bool:
    """Whether more trips of its loops would do a larger tile. `own` has the bytes of the tile.

    It must walk along those, and not along what all tiles share, such as a row of weights.
    """
    binding = exact_binding(work)
    if binding is None or not _loops_of(work):
        return False
    body = binding.checked.analysis.program.body
    if _passes_a_register_on(body):
        return False
    moving = set()
    staying = set()
    for step, trips in walk(body):
        if step.address and trips and step.address.offset_bytes.stride(0):
            moving.add(step.address.pointer)
        elif step.address:
            staying.add(step.address.pointer)
    for pointer, part, writes in binding.touches:
        if pointer in staying and (writes or own.meets(part.start, part.end)):
            return False
        if pointer in moving and not writes and not own.meets(part.start, part.end):
            return False
    return True


def _passes_a_register_on(body: Body) -> bool:
    """Whether a trip leaves one for a later trip, or for what follows its loop."""
    stale: set[int] = set()  # By number, since one register may be seen as several types.
    for node in body:
        steps = [step for step, _ in walk([node])]
        results = {register.number for step in steps for register in step.dsts}
        if isinstance(node, Loop):
            stale |= results
        for step in steps:
            # The count of the elements that are left is no such register.
            if step.op is not ops.UPDATE_MASK and not stale.isdisjoint(
                x.number for x in step.reads
            ):
                return True
            stale.difference_update(register.number for register in step.dsts)
        if isinstance(node, Loop):
            stale |= results
    return False


def trips_of(call: Work) -> int:
    return _loops_of(call)[0].trips


def with_trips(call: Work, trips: int, growth: int = 1) -> Work:
    """In buffers that have all grown by that factor."""
    assert isinstance(call, RunnableCall)
    body = [replace(x, trips=trips) if isinstance(x, Loop) else x for x in call.program.body]
    program = replace(call.program, body=tuple(body), cache={})
    return replace(call, program=program, spans=tuple(growth * x for x in call.spans))


def lengthened(calls: Sequence[Work]) -> Work | None:
    """One call with the trips of them all."""
    if not all(map(_loops_of, calls)):
        return None
    return with_trips(calls[0], sum(map(trips_of, calls)), len(calls))
