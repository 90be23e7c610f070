"""Which bytes of the arrays from `ascendsim.empty` nothing has written."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ascendsim.check.gm_log import Runs
from ascendsim.host.poison import PoisonFinder
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.places import GmArray
from ascendsim_isa.sizes import ceil_div


class Outputs:
    def __init__(self, arrays: list[GmArray]) -> None:
        self._blanks = [array for array in arrays if array.blank]
        self.regions = {array.region for array in self._blanks}
        self._written = Intervals()
        self._finders: dict[GmArray, PoisonFinder] = {}
        for array in self._blanks:
            self._written.add(array.address, array.address + array.size_bytes)
        for array in self._blanks:
            for start, end in array.blank:
                self._written.remove(array.address + start, array.address + end)

    def note_written(self, runs: Runs) -> None:
        writes = runs.writes != 0
        starts = runs.starts[writes]
        if not starts.size:
            return
        ends = np.maximum.accumulate(runs.ends[writes])
        (breaks,) = (starts[1:] > ends[:-1]).nonzero()
        firsts = [int(starts[0]), *starts[breaks + 1].tolist()]
        lasts = [*ends[breaks].tolist(), int(ends[-1])]
        for start, end in zip(firsts, lasts, strict=True):
            self._written.add(start, end)

    def has_gap(self, array: GmArray, start: int, end: int) -> bool:
        return not self._written.covers(array.address + start, array.address + end)

    def unwritten(self, array: GmArray, start: int, end: int) -> Iterator[tuple[int, Array]]:
        """Stretches of a blank array that nothing has written: their offset, and which bytes."""
        for low, high in self._written.gaps(array.address + start, array.address + end):
            untouched = self._left_by_the_host(array, low - array.address, high - array.address)
            if untouched.any():
                yield low - array.address, untouched

    def _left_by_the_host(self, array: GmArray, start: int, end: int) -> Array:
        """Of bytes that no launch has written, those that still hold the poison."""
        if array.data is None:
            return np.ones(end - start, bool)
        if array not in self._finders:
            self._finders[array] = PoisonFinder(array, partial(self._hosts_stretches, array))
        return self._finders[array].untouched(start, end)

    def _hosts_stretches(self, array: GmArray) -> Iterator[tuple[int, int]]:
        for low, high in self._written.gaps(array.address, array.address + array.size_bytes):
            yield low - array.address, high - array.address

    def require_filled(self) -> None:
        for array in self._blanks:
            size = array.dtype.sizeof()
            gaps = list(self.unwritten(array, 0, array.size_bytes))
            if gaps:
                count = ceil_div(sum(int(untouched.sum()) for _, untouched in gaps), size)
                offset, untouched = gaps[0]
                first = np.unravel_index((offset + untouched.argmax()) // size, array.shape)
                raise KernelError(
                    "undefined",
                    f"{count} of the {array.size_bytes // size} elements of the output "
                    f"{array.name} were never written; the first is at {list(map(int, first))}",
                    rule="a kernel fills every array that came from ascendsim.empty.",
                    fix="look at the last tile and the last core. For a workspace that is used "
                    "only in part, pass np.zeros.",
                )
