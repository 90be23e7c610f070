"""Whether two cores that write one place write the same bytes. Then their order cannot matter.

Nothing is kept of a write when it happens. This is made only once two have met, and it answers yes
only with a proof. Each proof needs GM to hold still what the blocks have read from it. With values,
the blocks are then computed again. Without, they must have made the same calls with the same
operands, and have read no scalar.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ascendsim.check.gm_log import GmAccess, GmLog, clusters
from ascendsim.execute.replay import written_runs
from ascendsim.execute.values import Crew
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.tape import Track


def is_plain_store(access: GmAccess) -> bool:
    """A scalar store is none: its cache writes a whole line back."""
    return access.writes and access.atomic is None and not access.is_scalar


def _tracks_with_lost_input(log: GmLog) -> set[Track]:
    """Those that have copied bytes which a later write may have changed."""
    table = log.table(log.earlier, log.written_regions(log.earlier), only_writes=False)
    if table is None:
        return set()
    _, _, access, writes, _ = table.runs
    cluster = clusters(table.runs)
    last_write = np.full(cluster[-1] + 1, -1)
    np.maximum.at(last_write, cluster[writes > 0], access[writes > 0])
    lost = np.unique(access[(writes == 0) & (access < last_write[cluster])])
    reads = [(table.tracks[index], table.numbers[index]) for index in lost.tolist()]
    return {track for track, number in reads if not track.tape.works[number].pipe.is_scalar}


class EqualWrites:
    """For one epoch, whose values are all computed."""

    def __init__(
        self,
        log: GmLog,
        tracks: dict[int, Track],
        crew: Crew | None,
        suspects: Iterable[tuple[Track, int]],
    ) -> None:
        """`suspects` are the writes that it may be asked about, each with its number."""
        self._tracks = tracks
        self._crew = crew
        self._lost = _tracks_with_lost_input(log)
        self._suspects: defaultdict[Track, set[int]] = defaultdict(set)
        for track, number in suspects:
            work = track.tape.works[number]
            if work.gm and work.gm.atomic is None and not work.pipe.is_scalar:
                self._suspects[track].add(number)
        self._written: dict[Track, dict[int, list[Array]]] = {}
        self._twins: dict[Track, object] = {}
        self._first_of_its_kind: dict[object, Track] = {}

    def verdict(self, first: GmAccess, second: GmAccess, shared: Footprint) -> bool | None:
        """None if it cannot be known."""
        tracks = [self._tracks[access.place.block] for access in (first, second)]
        if not self._lost.isdisjoint(tracks):
            return None
        if self._crew is None:
            are_twins = self._twin(tracks[0]) is self._twin(tracks[1])
            return True if are_twins and first.place.position == second.place.position else None
        ours = self._bytes(first, shared, self._crew)
        theirs = self._bytes(second, shared, self._crew)
        if ours is None or theirs is None:
            return None
        return ours == theirs

    def _twin(self, track: Track) -> object:
        """The same object for the blocks that surely compute the same."""
        if track not in self._twins:
            works = track.tape.works[: len(track.operands)]
            self._twins[track] = track
            if not any(work.pipe.is_scalar for work in works):
                order = track.tape.effects[: track.effects_so_far]
                key = (tuple(works), order.tobytes(), repr(track.operands))
                self._twins[track] = self._first_of_its_kind.setdefault(key, track)
        return self._twins[track]

    def _bytes(self, access: GmAccess, part: Footprint, crew: Crew) -> bytes | None:
        """`part` lies within one run of the access."""
        track = self._tracks[access.place.block]
        if track not in self._written:
            self._written[track] = written_runs(track, self._suspects[track], crew)
        number = bisect_right(track.tape.work_positions, access.place.position) - 1
        planes = self._written[track].get(number)
        if planes is None:
            return None
        distance = part.start - access.start
        size_bytes = part.end - part.start
        for plane in reversed(range(bisect_right(access.planes, distance))):
            runs = planes[plane].reshape(-1, access.length)
            run, start = divmod(distance - access.planes[plane], access.pitch or access.length)
            if access.number == 1:
                run, start = 0, distance - access.planes[plane]
            if run < access.number and start + size_bytes <= access.length:
                return runs[run, start : start + size_bytes].tobytes()
        return None
