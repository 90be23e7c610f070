"""Races in GM, within a core and between cores, and outputs that are left unwritten.

Accesses are only logged as they happen. At each sync_all and at the end, one sort finds the few
that overlap a write, and only those are examined one by one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ascendsim.check.history import History
from ascendsim.check.messages import core_race, pipe_race
from ascendsim.execute.blank import holds_poison, in_long_runs
from ascendsim_isa.dtypes import Array
from ascendsim_isa.errors import KernelError
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.instructions import Atomic, GmArray, Instruction, Work
from ascendsim_isa.intervals import Intervals

# Data hardly ever equals the poison by chance in an element this long.
_LONG_ELEMENT_BYTES = 4


class GmAccess(NamedTuple):
    start: int
    number: int
    length: int
    pitch: int
    writes: bool
    core: int
    array: GmArray
    instruction: Work
    atomic: Atomic | None

    def follows(self, other: "GmAccess") -> bool:
        """Whether `other`, of the same epoch, is known to end before this starts."""
        earlier = other.instruction
        return other.core == self.core and self.instruction.clock[earlier.pipe] >= earlier.tick

    def runs(self) -> Iterator[tuple[int, int]]:
        for k in range(self.number if self.pitch else 1):
            yield self.start + k * self.pitch, self.start + k * self.pitch + self.length


def _runs(accesses: list[GmAccess]) -> tuple[Array, Array, Array]:
    """The start and end of every run, in address order, and the access that it belongs to."""
    start, number, length, pitch = np.array([x[:4] for x in accesses], int).reshape(-1, 4).T
    number = np.where(pitch, number, 1)
    owner = np.arange(len(accesses)).repeat(number)
    starts = start[owner] + pitch[owner] * (
        np.arange(len(owner)) - (number.cumsum() - number)[owner]
    )
    order = starts.argsort(kind="stable")
    return starts[order], (starts + length[owner])[order], owner[order]


class GlobalChecker:
    def __init__(self, arrays: list[GmArray]) -> None:
        self.log: list[GmAccess] = []
        self.streams: dict[int, list[Instruction]] = {}
        self._blanks = [array for array in arrays if array.blank]
        self._blank_regions = {array.region for array in self._blanks}
        self._written, self._folded = Intervals(), 0
        self.blank_was_read = False
        self._filled_by_host: dict[GmArray, bool] = {}
        for array in self._blanks:
            self._written.add(array.address, array.address + array.size_bytes)
        for array in self._blanks:
            for start, end in array.blank:
                self._written.remove(array.address + start, array.address + end)

    def _fold_writes(self) -> None:
        new, self._folded = self.log[self._folded :], len(self.log)
        writes = [x for x in new if x.writes and x.array.region in self._blank_regions]
        if len(writes) == 1 and writes[0].number == 1:
            self._written.add(*next(writes[0].runs()))
        elif writes:
            starts, ends, _ = _runs(writes)
            ends = np.maximum.accumulate(ends)
            apart = starts[1:] > ends[:-1]
            merged = starts[np.append(True, apart)].tolist(), ends[np.append(apart, True)].tolist()
            for start, end in zip(*merged, strict=True):
                self._written.add(start, end)

    def unwritten(self, array: GmArray, start: int, end: int) -> Iterator[tuple[int, Array]]:
        """Stretches of a blank array that nothing has written: their offset, and which bytes."""
        self._fold_writes()
        for low, high in self._written.gaps(array.address + start, array.address + end):
            untouched = self._left_by_the_host(array, low - array.address, high - array.address)
            if untouched.any():
                self.blank_was_read = True
                yield low - array.address, untouched

    def _left_by_the_host(self, array: GmArray, start: int, end: int) -> Array:
        """Of bytes that no launch has written, those that still hold the poison."""
        if array.data is None:
            return np.ones(end - start, bool)
        size = array.dtype.sizeof()
        first = start - start % size
        last = end + -end % size
        untouched = holds_poison(array.data, array.poison, first, last)
        if size < _LONG_ELEMENT_BYTES and untouched.any() and self._host_has_written(array):
            untouched = in_long_runs(array.data, array.poison, first, last)
        if (first, last) == (start, end):
            return np.asarray(untouched.reshape(-1, size).all(axis=1)).repeat(size)
        return untouched[start - first : end - first]

    def _host_has_written(self, array: GmArray) -> bool:
        if array not in self._filled_by_host:
            assert array.data is not None
            gaps = self._written.gaps(array.address, array.address + array.size_bytes)
            spans = [(low - array.address, high - array.address) for low, high in gaps]
            intact = all(holds_poison(array.data, array.poison, *span).all() for span in spans)
            self._filled_by_host[array] = not intact
        return self._filled_by_host[array]

    def require_filled(self) -> None:
        for array in self._blanks:
            size, gaps = array.dtype.sizeof(), list(self.unwritten(array, 0, array.size_bytes))
            if gaps:
                count = -(-sum(int(untouched.sum()) for _, untouched in gaps) // size)
                first = np.unravel_index((gaps[0][0] + gaps[0][1].argmax()) // size, array.shape)
                raise KernelError(
                    "undefined",
                    f"{count} of the {array.size_bytes // size} elements of the output "
                    f"{array.name} were never written; the first is at {list(map(int, first))}",
                    rule="a kernel fills every array that came from ascendsim.empty.",
                    fix="look at the last tile and the last core. For a workspace that is used "
                    "only in part, pass np.zeros.",
                )

    def end_epoch(self) -> list[GmAccess]:
        """All cores have met or ended: what is logged, and returned, precedes all that follows."""
        self._fold_writes()
        log, self.log, self._folded = self.log, [], 0
        written = {access.array.region for access in log if access.writes}
        if len(suspects := [access for access in log if access.array.region in written]) > 1:
            self._require_ordered(suspects)
        return log

    def _require_ordered(self, suspects: list[GmAccess]) -> None:
        starts, ends, owner = _runs(suspects)
        # Runs that chain together by overlap form a cluster; it matters if it holds a write.
        cluster = np.append(0, (starts[1:] >= np.maximum.accumulate(ends)[:-1]).cumsum())
        writes = np.array([access.writes for access in suspects])[owner]
        busy = (np.bincount(cluster) > 1) & (np.bincount(cluster, writes) > 0)
        if busy.any():
            # Atomics of one kind commute, so a cluster of nothing else is safe.
            kinds = {x.atomic: 0 if x.atomic is None else k for k, x in enumerate(suspects, 1)}
            kind = np.array([kinds[access.atomic] for access in suspects])[owner]
            plain_or_unlike = (kind == 0) | (kind != kind[cluster.searchsorted(cluster)])
            busy &= np.bincount(cluster, plain_or_unlike) > 0
        chosen = np.flatnonzero(busy[cluster])
        chosen = chosen[np.lexsort((owner[chosen], cluster[chosen]))]
        current, history = -1, History[GmAccess]()
        for group, start, end, index in zip(
            *(x[chosen].tolist() for x in (cluster, starts, ends, owner)), strict=True
        ):
            if group != current:
                current, history = group, History()
            self._examine(history, Footprint(start, end), suspects[index])

    def _examine(self, history: History[GmAccess], part: Footprint, access: GmAccess) -> None:
        later = access.instruction
        actor = (access.core, later.pipe, access.atomic)
        for theirs, _, other in history.add(
            part, access.writes, actor, access, wipes=not access.atomic
        ):
            earlier, shared = other.instruction, part.shared(theirs)
            commute = access.atomic is not None and access.atomic == other.atomic
            if access.follows(other) or commute or other is access or shared is None:
                continue
            name, base = access.array.name, access.array.address
            span = shared.start - base, shared.end - base
            if other.core != access.core:
                sides = (other.core, earlier, other.writes), (access.core, later, access.writes)
                raise core_race(*sides, name, span)
            stream = self.streams[access.core]
            error = pipe_race(earlier, other.writes, later, access.writes, name, span, stream)
            error.core = access.core
            raise error
