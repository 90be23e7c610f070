"""Vector calls that treat all their elements alike, so that one can do the work of several."""

from collections.abc import Sequence
from dataclasses import replace

from ascendsim.execute.calls import RunnableCall
from ascendsim.profile.changes.ordering import exact_binding
from ascendsim_isa.instructions import Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Loop, Register, Step, walk


def _only_loop(work: Work) -> Loop | None:
    if not isinstance(work, RunnableCall):
        return None
    loops = [node for node in work.program.body if isinstance(node, Loop)]
    outside = [node for node in work.program.body if isinstance(node, Step)]
    stores_a_total = any(step.address and not step.dsts for step in outside)
    return loops[0] if len(loops) == 1 and not stores_a_total else None


def is_lanewise(work: Work, own: Intervals) -> bool:
    """Whether more trips of its loop would do a larger tile. `own` has the bytes of the tile.

    It must walk along those, and not along what all tiles share, such as a row of weights.
    """
    loop = _only_loop(work)
    binding = exact_binding(work)
    if loop is None or binding is None or _carries_a_register(loop):
        return False
    steps = [step for step, _ in walk(loop.body)]
    moving = {x.address.pointer for x in steps if x.address and x.address.offset_bytes.stride(0)}
    for pointer, part, writes in binding.touches:
        if not writes and (pointer in moving) != own.meets(part.start, part.end):
            return False
    return any(writes and pointer in moving for pointer, _, writes in binding.touches)


def _carries_a_register(loop: Loop) -> bool:
    """The count of the elements that are left is no such register."""
    steps = [step for step, _ in walk(loop.body) if step.op is not ops.UPDATE_MASK]
    stale: set[Register] = {register for step in steps for register in step.dsts}
    for step in steps:
        if not stale.isdisjoint(step.reads):
            return True
        stale.difference_update(step.dsts)
    return False


def lengthened(calls: Sequence[Work]) -> Work | None:
    """One call with the trips of them all, in buffers that have all grown as much."""
    first = calls[0]
    loops = [loop for loop in map(_only_loop, calls) if loop]
    if len(loops) < len(calls) or not isinstance(first, RunnableCall):
        return None
    longer = replace(loops[0], trips=sum(loop.trips for loop in loops))
    body = tuple(longer if node is loops[0] else node for node in first.program.body)
    program = replace(first.program, body=body, cache={})
    spans = tuple(address * len(calls) for address in first.spans)
    return replace(first, program=program, spans=spans)
