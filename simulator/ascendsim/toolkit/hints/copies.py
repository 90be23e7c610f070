"""Plain copies to and from GM that go the wrong way, or to the wrong place."""

import math
from collections.abc import Sequence

from ascendsim import asc
from ascendsim.run.core import current
from ascendsim.toolkit.hints.arrays import Arrays, first_element
from ascendsim_isa.intervals import Intervals

_DESTINATION_FIRST = "In a copy, the destination comes first, and the source second."


class Copies:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._has_copied = False
        self._stored = Intervals()  # In elements of the output.
        self._stored_by_core: dict[int, Intervals] = {}

    def judge(self, name: str, arguments: Sequence[object], is_refused: bool) -> str | None:
        """What is wrong with a call, if it is such a copy."""
        if name not in ("data_copy", "data_copy_pad"):
            return None
        match arguments:
            case [asc.LocalTensor(), asc.GlobalTensor() as gm, size, *_]:
                finding = self._of_a_load(gm)
            case [asc.GlobalTensor() as gm, asc.LocalTensor(), size, *_]:
                finding = self._of_a_store(gm, _count(size, gm))
            case _:
                return None
        self._has_copied = True
        if is_refused and _count(size, gm):
            return _past_the_end(gm) or finding
        return finding

    def _of_a_load(self, gm: asc.GlobalTensor) -> str | None:
        if self._stored or not self._arrays.is_output(gm):
            return None
        return f"you copy from the output {gm.array.name}, which is empty. {_DESTINATION_FIRST}"

    def _of_a_store(self, gm: asc.GlobalTensor, count: int | None) -> str | None:
        name = gm.array.name
        if not self._has_copied and self._arrays.input_of(gm) is not None:
            return f"you copy to the input {name}, before any load. {_DESTINATION_FIRST}"
        if not count or not self._arrays.is_output(gm):
            return None

        start = first_element(gm)
        end = start + count
        stored_here = self._stored_by_core.setdefault(current().index, Intervals())
        what = f"you store elements {start} to {end} of {name}"
        if stored_here.meets(start, end):
            return (
                f"{what}, over an earlier store. The offset into {name} counts elements, and must "
                "move on by a whole tile each time."
            )
        if self._stored.meets(start, end):
            return (
                f"{what}, over a store of another core. Each core must begin at a tile of its "
                "own, which is its index times the elements of a tile. The index is "
                "get_block_idx(), or get_sub_block_idx() for the two vector cores of an AI Core."
            )
        stored_here.add(start, end)
        self._stored.add(start, end)
        return None


def _count(size: object, gm: asc.GlobalTensor) -> int | None:
    """The elements of a copy, if they lie in one piece."""
    if isinstance(size, int):
        return int(size)
    if isinstance(size, asc.DataCopyExtParams) and size.block_count == 1:
        return int(size.block_len) * 8 // gm.dtype.bits
    return None


def _past_the_end(gm: asc.GlobalTensor) -> str | None:
    start = first_element(gm)
    size = math.prod(gm.array.shape)
    if gm.offset < gm.array.size_bytes:
        return None
    return (
        f"the copy begins at element {start} of {gm.array.name}, which has only {size}. An offset "
        f"counts elements and not bytes, and a loop over them must end at {size}."
    )
