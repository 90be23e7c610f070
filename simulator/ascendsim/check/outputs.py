"""Which bytes of the arrays from `ascendsim.empty` nothing has written."""

from collections.abc import Iterator

import numpy as np

from ascendsim.check.gm_log import Runs
from ascendsim.host.blank import could_match_by_chance, holds_poison, in_long_runs
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.places import GmArray
from ascendsim_isa.sizes import ceil_div, round_up

# Data hardly ever equals the poison by chance in an element this long.
_LONG_ELEMENT_BYTES = 4


class Outputs:
    def __init__(self, arrays: list[GmArray]) -> None:
        self._blanks = [array for array in arrays if array.blank]
        self.regions = {array.region for array in self._blanks}
        self._written = Intervals()
        self._like_the_poison: dict[GmArray, bool] = {}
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
        size = array.dtype.sizeof()
        first = start - start % size
        last = round_up(end, size)
        untouched = holds_poison(array.data, array.poison, first, last)
        if size < _LONG_ELEMENT_BYTES and untouched.any() and self._is_like_the_poison(array):
            untouched = in_long_runs(array.data, array.poison, first, last)
        if (first, last) == (start, end):
            return np.asarray(untouched.reshape(-1, size).all(axis=1)).repeat(size)
        return untouched[start - first : end - first]

    def _is_like_the_poison(self, array: GmArray) -> bool:
        """Whether the host has put data into the array that may equal the poison by chance."""
        if array not in self._like_the_poison:
            assert array.data is not None
            written = []
            for low, high in self._written.gaps(array.address, array.address + array.size_bytes):
                start = low - array.address
                end = high - array.address
                intact = holds_poison(array.data, array.poison, start, end)
                written.append(array.data[start:end][~intact])
            host_bytes = np.concatenate(written)
            self._like_the_poison[array] = could_match_by_chance(host_bytes, array.poison)
        return self._like_the_poison[array]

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
