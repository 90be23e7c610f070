"""One copy to or from GM in the place of several."""

from collections.abc import Sequence
from dataclasses import replace

from ascendsim_isa.instructions import GmSide


def outline(side: GmSide) -> tuple[int, int, int, tuple[int, ...]]:
    return side.number, side.length, side.pitch, side.planes


def joined(sides: Sequence[GmSide], step_bytes: int) -> GmSide | None:
    """Each lies `step_bytes` after the one before. The last may be smaller, as a ragged tile is."""
    first = sides[0]
    last = sides[-1]
    if len(sides) == 1:
        return first
    if step_bytes <= 0 or any(outline(side) != outline(first) for side in sides[:-1]):
        return None
    if last.planes != first.planes:
        return None
    is_below = step_bytes == first.number * first.pitch and last.length == first.length
    if is_below and first.reshapes:
        return replace(first, number=sum(side.number for side in sides))
    if first.is_one_run and last.is_one_run and step_bytes <= first.size_bytes:
        if first.writes and step_bytes < first.size_bytes:
            return None  # Each would overwrite a part of the one before.
        length = (len(sides) - 1) * step_bytes + last.size_bytes
        return replace(first, number=1, length=length, pitch=length)
    if is_below:
        return replace(first, number=sum(side.number for side in sides))
    length = sum(side.length for side in sides)
    if step_bytes == first.length and last.number == first.number and length <= first.pitch:
        return replace(first, length=length)
    if outline(last) != outline(first):
        return None
    if first.is_one_run:
        return replace(first, number=len(sides), length=first.size_bytes, pitch=step_bytes)
    planes = sorted(plane + k * step_bytes for k in range(len(sides)) for plane in first.planes)
    return replace(first, planes=tuple(planes))
