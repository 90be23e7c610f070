"""The checks that span cores: races in GM, and outputs that are left unwritten.

At each sync_all and at the end, one sort finds the few accesses that overlap a write, and only
those are examined one by one.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from ascendsim.check.clocks import Clock, Stamp, Stamps, pooled
from ascendsim.check.gm_log import GmAccess, GmLog, Stretch, Table
from ascendsim.check.history import History
from ascendsim.check.messages import core_race, pipe_race
from ascendsim.check.ordered_clusters import may_hold_a_race
from ascendsim.check.outputs import Outputs
from ascendsim.check.scalar_cache import ScalarCaches
from ascendsim_isa.errors import byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.places import GmArray
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Place, Tape, Track

_MOST_RISES_KEPT = 64


class GlobalChecker:
    def __init__(self, arrays: list[GmArray], warn: Callable[[str, Site], None]) -> None:
        self.warn = warn
        self.caches = ScalarCaches()
        self.outputs = Outputs(arrays)
        self.blank_was_read = False
        self.tracks: dict[int, Track] = {}
        self.nd_regions: set[int] = set()  # Of GM, that N-D copies read.
        self._since_nd_reads: list[Stretch] = []
        self._log = GmLog()
        self._uses_flags = False
        self._told: dict[tuple[Place, ...], dict[int, Clock]] = {}
        self._folded = 0  # The stretches whose writes `outputs` knows.
        self._published = 0  # The stretches whose writes `caches` knows.

    def add(self, track: Track) -> None:
        self.tracks[track.block] = track
        self._log.add(track)

    def retire(self, track: Track) -> None:
        """Its block has ended."""
        self._log.retire(track)

    def stamps_of(self, tape: Tape) -> Stamps:
        return self._log.stamps[tape]

    def stamp_at(self, place: Place) -> Stamp:
        return self.stamps_of(self.tracks[place.block].tape)[place.position]

    def told_by(self, sets: tuple[Place, ...]) -> dict[int, Clock]:
        """What one rise of a cross-core counter tells. Each core of its party asks for that."""
        if sets not in self._told:
            if len(self._told) >= _MOST_RISES_KEPT:
                self._told.clear()
            self._told[sets] = pooled((place.block, self.stamp_at(place)) for place in sets)
        return self._told[sets]

    def note(self, track: Track, number: int) -> None:
        """Only the scalar caches need to hear of an access when it happens."""
        work = track.tape.works[number]
        assert work.gm is not None
        if work.gm.array.region in self.caches.regions:
            access = self._log.access(track, number)
            if track.tape.group.size > 1:
                self._log.catch_up(track)  # Flags within a block publish nothing.
            if access.has_heard_of_others:
                self._show_writes_to_the_caches()
            self.caches.note(access)

    def publish(self, track: Track) -> None:
        """It sets a cross-core flag, so other blocks may come after what it has done."""
        self._uses_flags = True
        self._log.catch_up(track)

    def _show_writes_to_the_caches(self) -> None:
        new = self._log.stretches[self._published :]
        self._published = len(self._log.stretches)
        self.caches.hear_of(self._log.writes(new, self._log.written_regions(new)))

    def has_unwritten(self, array: GmArray, start: int, end: int) -> bool:
        """Whether `unwritten` could find anything there."""
        if self.outputs.has_gap(array, start, end):
            self._fold_writes()
        return self.outputs.has_gap(array, start, end)

    def unwritten(self, array: GmArray, start: int, end: int) -> Iterator[tuple[int, Array]]:
        """Stretches of a blank array that nothing has written: their offset, and which bytes."""
        if self.outputs.has_gap(array, start, end):
            self._fold_writes()
        for stretch in self.outputs.unwritten(array, start, end):
            self.blank_was_read = True
            yield stretch

    def _fold_writes(self) -> None:
        self._log.catch_up_with_all()
        new = self._log.stretches[self._folded :]
        self._folded = len(self._log.stretches)
        table = self._log.table(new, self.outputs.regions, only_writes=True)
        if table:
            self.outputs.note_written(table.runs)

    def end_epoch(self) -> None:
        """All cores have met or ended: what they have done precedes all that follows."""
        log = self._log
        log.catch_up_with_all()
        stretches = log.stretches
        log.stretches = []
        self._folded = self._published = 0
        table = log.table(stretches, log.written_regions(stretches), only_writes=False)
        if table:
            if self.outputs.regions:
                self.outputs.note_written(table.runs)
            self._require_ordered(table)
        if self.caches.regions:
            self.caches.end_epoch(log.writes(stretches, self.caches.regions))
        if self.nd_regions:
            self._since_nd_reads += stretches

    def require_fresh_nd_reads(self) -> None:
        """At the end of the launch."""
        if self.nd_regions:
            from ascendsim.check.nd_cache import require_fresh_reads

            require_fresh_reads(self._log, self._since_nd_reads, self.nd_regions)

    def _require_ordered(self, table: Table) -> None:
        starts, ends, access, writes, atomic = table.runs
        apart = starts[1:] >= np.maximum.accumulate(ends)[:-1]
        if apart.all():
            return
        # Runs that chain together by overlap form a cluster; it matters if it holds a write.
        cluster = np.append(0, apart.cumsum())
        busy = (np.bincount(cluster) > 1) & (np.bincount(cluster, writes) > 0)
        # Atomics of one kind commute, so a cluster of nothing else is safe.
        plain_or_unlike = (atomic == 0) | (atomic != atomic[cluster.searchsorted(cluster)])
        busy &= np.bincount(cluster, plain_or_unlike) > 0
        chosen = np.flatnonzero(busy[cluster])
        chosen = chosen[np.lexsort((access[chosen], cluster[chosen]))]
        are_ordered = functools.partial(self._are_ordered, table)
        doubtful = may_hold_a_race(cluster[chosen], access[chosen], writes[chosen], are_ordered)
        chosen = chosen[doubtful]
        columns = [column[chosen].tolist() for column in (cluster, starts, ends, access)]
        current = -1
        history: History[GmAccess] = History()
        writes_so_far: list[GmAccess] = []
        for group, start, end, index in zip(*columns, strict=True):
            if group != current:
                current = group
                history = History()
                writes_so_far = []
            described = self._log.access(table.tracks[index], table.numbers[index])
            self._examine(history, Footprint(start, end), described, writes_so_far)
            if described.writes:
                writes_so_far.append(described)

    def _are_ordered(self, table: Table, earlier: int, later: int) -> bool:
        first = self._log.access(table.tracks[earlier], table.numbers[earlier])
        second = self._log.access(table.tracks[later], table.numbers[later])
        commute = first.atomic is not None and first.atomic == second.atomic
        return earlier == later or commute or second.follows(first)

    def _examine(
        self,
        history: History[GmAccess],
        part: Footprint,
        access: GmAccess,
        writes_so_far: list[GmAccess],
    ) -> None:
        actor = (access.place.block, access.instruction.pipe, access.atomic)
        near = history.add(part, access.writes, actor, access, wipes=not access.atomic)
        for theirs, _, other in near:
            commute = access.atomic is not None and access.atomic == other.atomic
            if access.follows(other) or commute or other.place == access.place:
                continue
            shared = part.shared(theirs)
            if shared is None:
                continue
            name = access.array.name
            span = shared.start - access.array.address, shared.end - access.array.address
            if other.core != access.core:
                first, second = other, access
                if _is_lapped(access, other, shared, writes_so_far):
                    first, second = access, other
                error = core_race(first, second, name, span, self._uses_flags)
                if access.writes and other.writes and access.place.block == other.place.block:
                    error.details += self._left_out(access.array)
                raise error
            sides = (other.place.position, other.writes), (access.place.position, access.writes)
            error = pipe_race(self.tracks[access.place.block].tape, *sides, access.array, span)
            error.core = access.core
            raise error

    def _left_out(self, array: GmArray) -> list[str]:
        """Where two cores take one share, another share is often left."""
        if not array.blank:
            return []
        for start, untouched in self.outputs.unwritten(array, 0, array.size_bytes):
            span = byte_range(start, start + len(untouched))
            return [f"And {span} of {array.name} are never written, up to this point."]
        return []


def _is_lapped(read: GmAccess, write: GmAccess, shared: Footprint, earlier: list[GmAccess]) -> bool:
    """Whether the read is for an earlier write of that core, so that this write comes too soon."""
    if read.writes:
        return False
    for older in earlier:
        is_read = older.core == write.core and read.follows(older)
        if is_read and any(low < shared.end and shared.start < high for low, high in older.runs()):
            return True
    return False
