"""Computes a block again, to see what it wrote to GM, where a later write may have replaced it."""

from collections.abc import Collection

import numpy as np

from ascendsim.execute.calls import RunnableCall
from ascendsim.execute.opaque import Opaque
from ascendsim.execute.values import Crew
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import GmSide, Operand, ScalarAccess, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.tape import Track


def written_runs(track: Track, numbers: Collection[int], crew: Crew) -> dict[int, list[Array]]:
    """For each of these writes, its bytes: for each plane, a row for each run. GM stays as it is.

    All that the block has read from GM must still be there. Writes that come after a vector
    function which prints are left out, since it would print again.
    """
    memories = crew.fresh_memory()
    written: dict[int, list[Array]] = {}
    with np.errstate(all="ignore"):
        for number in track.tape.effects[: track.effects_so_far]:
            work = track.tape.works[number]
            operand = track.operands[number]
            if len(written) == len(numbers) or _prints(work):
                break
            if number in numbers:
                written[number] = _captured(work, operand, memories)
            elif isinstance(work, ScalarAccess):
                _store_again(work, operand, memories)
            elif not (work.gm and work.gm.writes):
                work.apply(memories, [operand])
    return written


def _prints(work: Work) -> bool:
    return isinstance(work, RunnableCall) and work.binding.executed.analysis.executed.printing


def _store_again(access: ScalarAccess, value: Operand, memories: Memories) -> None:
    if access.local and access.writes:
        part = access.local.footprint
        element = memories.local[0, part.start : part.end].view(access.dtype.storage)
        element[0] = 0 if isinstance(value, Opaque) else value


def _planes(side: GmSide, offset: int) -> list[Array]:
    shape = (side.number, side.length)
    return [
        np.ndarray(shape, np.uint8, side.array.data, offset + plane, (side.pitch, 1))
        for plane in side.planes
    ]


def _captured(work: Work, offset: int, memories: Memories) -> list[Array]:
    assert work.gm is not None
    planes = _planes(work.gm, offset)
    before = [plane.copy() for plane in planes]
    try:
        work.apply(memories, [offset])
        return [plane.copy() for plane in planes]
    finally:
        for plane, old in zip(planes, before, strict=True):
            plane[...] = old
