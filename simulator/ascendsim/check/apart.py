"""A quick proof that a short epoch has no race in GM: no two of its accesses share a byte.

For a few accesses, the log's table costs far more than the looking does.
"""

from collections.abc import Container, Sequence

from ascendsim.check.gm_log import Stretch

_MOST_EFFECTS = 500


def written_apart(
    stretches: Sequence[Stretch], regions: Container[int]
) -> list[tuple[int, int]] | None:
    """The stretches of `regions` that were written; or None, if there is no such proof."""
    runs = []
    effects = 0
    for track, first, last in stretches:
        effects += last - first
        if effects > _MOST_EFFECTS:
            return None
        tape = track.tape
        for number in tape.effects[first:last]:
            side = tape.works[number].gm
            if side is None or side.array.region not in regions:
                continue
            if not side.is_one_run:
                return None
            start = side.array.address + track.operands[number] + side.planes[0]
            runs.append((start, start + side.size_bytes, side.writes))
    runs.sort()
    written: list[tuple[int, int]] = []
    reached = 0
    for start, end, writes in runs:
        if start < reached:
            return None
        reached = end
        if not writes:
            continue
        if written and written[-1][1] == start:
            start, _ = written.pop()
        written.append((start, end))
    return written
