"""The checks that span cores: races in GM, and outputs that are left unwritten.

At each sync_all and at the end, one sort finds the few accesses that overlap a write, and only
those are examined one by one. Two cores that store equal bytes to one place get only a warning.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ascendsim.check.clocks import Clock, Stamp, Stamps, pooled
from ascendsim.check.equal_writes import EqualWrites, is_plain_store
from ascendsim.check.gm_log import GmAccess, GmLog, Table, clusters
from ascendsim.check.history import History
from ascendsim.check.messages import client_race, core_race, pipe_race, two_cores
from ascendsim.check.ordered_clusters import may_hold_a_race
from ascendsim.check.outputs import Outputs
from ascendsim.check.scalar_cache import ScalarCaches
from ascendsim.execute.values import Crew
from ascendsim_isa.errors import KernelError, Warn, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import ScalarAtomic
from ascendsim_isa.places import GmArray
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Place, Tape, Track

_MOST_RISES_KEPT = 64
_NOT_KNOWN_EQUAL = (
    "Equal bytes would get only a warning. These cannot be compared, since the launch has no "
    "values or has overwritten what they were computed from."
)
_ATOMICS_ORDER_NOTHING = (
    "A lock or a counter made of scalar atomics is not modelled as a sync, though it may work on a "
    "device. If the last core to arrive finishes the job, call asc.sync_all() and let core 0 do it."
)


class _Run(NamedTuple):
    part: Footprint
    access: GmAccess


class _Conflict(NamedTuple):
    """Two accesses that nothing orders, and bytes that both touch."""

    earlier: GmAccess
    later: GmAccess
    shared: Footprint

    @property
    def span(self) -> tuple[int, int]:
        base = self.later.array.address
        return self.shared.start - base, self.shared.end - base

    @property
    def is_between_stores(self) -> bool:
        """Of two cores. It is harmless if their bytes are equal."""
        are_stores = is_plain_store(self.earlier) and is_plain_store(self.later)
        are_two_cores = self.earlier.core != self.later.core
        return are_stores and (are_two_cores or self.earlier.is_for_another_client(self.later))


def _conflicts(runs: list[_Run], wipes: bool) -> Iterator[_Conflict]:
    """With `wipes`, a write stands for those that it covers. That holds until a conflict."""
    history: History[GmAccess] = History()
    for part, access in runs:
        actor = (access.place.block, access.instruction.pipe, access.atomic, access.client_seat)
        near = history.add(part, access.writes, actor, access, wipes and not access.atomic)
        for theirs, _, other in near:
            if access.follows(other) or access.commutes_with(other) or other.place == access.place:
                continue
            shared = part.shared(theirs)
            if shared:
                yield _Conflict(other, access, shared)


def _all_store_the_same(runs: list[_Run], equal: EqualWrites) -> bool:
    whole, first = runs[0]
    return all(
        is_plain_store(access)
        and (part.start, part.end) == (whole.start, whole.end)
        and equal.verdict(first, access, whole)
        for part, access in runs
    )


class GlobalChecker:
    def __init__(self, arrays: list[GmArray], warn: Warn) -> None:
        self.warn = warn
        self.caches = ScalarCaches()
        self.outputs = Outputs(arrays)
        self.blank_was_read = False
        self.tracks: dict[int, Track] = {}
        self.nd_regions: set[int] = set()  # Of GM, that N-D copies read.
        self._before_nd_reads = 0  # The stretches of the epochs before the first of those.
        self._log = GmLog()
        self._uses_flags = False
        self._warned_of: set[tuple[Site, GmArray]] = set()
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

    def end_epoch(self, crew: Crew | None, served_ids: Collection[int]) -> None:
        """All cores have met or ended: what they have done precedes all that follows.

        `crew` has computed their values, if the launch has any. `served_ids` are the cross-core ids
        by which vector cores ask their cube core for a Matmul.
        """
        log = self._log
        log.served_ids = served_ids
        log.catch_up_with_all()
        stretches = log.stretches
        log.earlier += stretches
        log.stretches = []
        self._folded = self._published = 0
        table = log.table(stretches, log.written_regions(stretches), only_writes=False)
        if table:
            if self.outputs.regions:
                self.outputs.note_written(table.runs)
            self._require_ordered(table, crew)
        if self.caches.regions:
            self.caches.end_epoch(log.writes(stretches, self.caches.regions))
        if not self.nd_regions:
            self._before_nd_reads = len(log.earlier)

    def require_fresh_nd_reads(self) -> None:
        """At the end of the launch."""
        if self.nd_regions:
            from ascendsim.check.nd_cache import require_fresh_reads

            stretches = self._log.earlier[self._before_nd_reads :]
            require_fresh_reads(self._log, stretches, self.nd_regions)

    def _require_ordered(self, table: Table, crew: Crew | None) -> None:
        starts, ends, access, writes, atomic = table.runs
        cluster = clusters(table.runs)
        if cluster[-1] == len(cluster) - 1:
            return  # Each run is a cluster of its own.
        # A cluster matters if it holds a write.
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

        @functools.cache
        def described(index: int) -> GmAccess:
            return self._log.access_in(table, index)

        @functools.cache
        def equal_writes() -> EqualWrites:
            indices = np.unique(access[chosen][writes[chosen] > 0]).tolist()
            suspects = [(table.tracks[index], table.numbers[index]) for index in indices]
            return EqualWrites(self._log, self.tracks, crew, suspects)

        for _, rows in groupby(zip(*columns, strict=True), key=itemgetter(0)):
            runs = [_Run(Footprint(start, end), described(index)) for _, start, end, index in rows]
            first = next(_conflicts(runs, wipes=True), None)
            if first is None:
                continue
            if not first.is_between_stores:
                raise self._race(first, runs)
            self._require_equal(runs, equal_writes())
            self._warn_of_equal_writes(first, runs)

    def _are_ordered(self, table: Table, earlier: int, later: int) -> bool:
        first = self._log.access_in(table, earlier)
        second = self._log.access_in(table, later)
        return earlier == later or first.commutes_with(second) or second.follows(first)

    def _require_equal(self, runs: list[_Run], equal: EqualWrites) -> None:
        """Each pair counts, as a write hides no earlier one that it is not ordered after."""
        conflicts = _conflicts(runs, wipes=False)
        if _all_store_the_same(runs, equal):  # Many cores may, so this spares all their pairs.
            by_core: defaultdict[tuple[int, int | None], list[_Run]] = defaultdict(list)
            for run in runs:
                by_core[run.access.core, run.access.client_seat].append(run)
            conflicts = chain.from_iterable(_conflicts(own, wipes=True) for own in by_core.values())
        for conflict in conflicts:
            if not conflict.is_between_stores:
                raise self._race(conflict, runs)
            verdict = equal.verdict(*conflict)
            if not verdict:
                error = self._race(conflict, runs)
                if verdict is None:
                    error.details.append(_NOT_KNOWN_EQUAL)
                raise error

    def _warn_of_equal_writes(self, conflict: _Conflict, runs: list[_Run]) -> None:
        earlier, later, _ = conflict
        site = later.instruction.site
        if (site, later.array) in self._warned_of:
            return
        self._warned_of.add((site, later.array))
        if earlier.place.block == later.place.block and self._left_out(later.array):
            raise self._race(conflict, runs)
        self.warn(
            f"{two_cores(earlier, later)} both write {byte_range(*conflict.span)} of "
            f"{later.array.name} with no order between them. The bytes are equal, so the result is "
            "right there; but the work is done twice, and another share may be left undone.",
            site,
        )

    def _race(self, conflict: _Conflict, runs: list[_Run]) -> KernelError:
        other, access, shared = conflict
        if access.is_for_another_client(other) and _involves_the_server(conflict):
            error = client_race(other, access, conflict.span)
            error.details += self._left_out(access.array)
            return error
        if other.core == access.core:
            sides = (other.place.position, other.writes), (access.place.position, access.writes)
            tape = self.tracks[access.place.block].tape
            error = pipe_race(tape, *sides, access.array, conflict.span)
            error.core = access.core
            return error
        first, second = other, access
        writes = [run.access for run in runs if run.access.writes]
        if _is_lapped(access, other, shared, writes):
            first, second = access, other
        error = core_race(first, second, access.array.name, conflict.span, self._uses_flags)
        if access.writes and other.writes and access.place.block == other.place.block:
            error.details += self._left_out(access.array)
        if self._uses_scalar_atomics(first) and self._uses_scalar_atomics(second):
            error.details.append(_ATOMICS_ORDER_NOTHING)
        return error

    def _uses_scalar_atomics(self, access: GmAccess) -> bool:
        works = self.tracks[access.place.block].tape.works
        return any(isinstance(work, ScalarAtomic) for work in works)

    def _left_out(self, array: GmArray) -> list[str]:
        """Where two cores take one share, another share is often left."""
        if not array.blank:
            return []
        for start, untouched in self.outputs.unwritten(array, 0, array.size_bytes):
            span = byte_range(start, start + len(untouched))
            return [f"And {span} of {array.name} are never written, up to this point."]
        return []


def _involves_the_server(conflict: _Conflict) -> bool:
    accesses = (conflict.earlier, conflict.later)
    return any(access.client_seat != access.instruction.pipe.seat for access in accesses)


def _is_lapped(read: GmAccess, write: GmAccess, shared: Footprint, earlier: list[GmAccess]) -> bool:
    """Whether the read is for an earlier write of that core, so that this write comes too soon."""
    if read.writes:
        return False
    for older in earlier:
        is_read = older.core == write.core and read.follows(older)
        if is_read and older.touches(shared.start, shared.end):
            return True
    return False
