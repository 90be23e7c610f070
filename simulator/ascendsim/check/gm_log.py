"""The accesses of all cores to GM since they last met, in an order that their syncs allow.

Nothing is written down for each access. The log holds stretches of the cores' tracks, and makes a
table of them on demand, once for all the cores that share a tape.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ascendsim.check.clients import Client, Clients
from ascendsim.check.clocks import Stamp, Stamps, covers
from ascendsim.support.ragged import flattened
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.groups import Group, Pipe
from ascendsim_isa.instructions import Atomic, GmSide, Work
from ascendsim_isa.places import GmArray
from ascendsim_isa.tape import Place, Tape, Track

_ONE_PLANE = (0,)


class GmAccess(NamedTuple):
    start: int
    number: int
    length: int
    pitch: int
    writes: bool
    array: GmArray
    atomic: Atomic | None
    instruction: Work
    place: Place
    stamp: Stamp
    group: Group
    planes: tuple[int, ...]
    # In a block whose cube core is a server: whom the access is for, and all the block's clients.
    client: Client | None = None
    clients: Clients | None = None

    @property
    def core(self) -> int:
        return self.group.core_number(self.place.block, self.instruction.pipe.seat)

    @property
    def core_name(self) -> str:
        return self.group.core_name(self.core)

    @property
    def is_scalar(self) -> bool:
        """Whether it goes through the scalar cache."""
        return self.instruction.pipe.is_scalar and self.atomic is None

    def follows(self, other: "GmAccess") -> bool:
        """Whether `other`, of the same epoch, is known to end before this starts."""
        if not self.knows(other.place, other.instruction.pipe):
            return False
        if self.clients and self.client and other.client and self.is_for_another_client(other):
            return self.clients.may_be_ordered(other.client, self.client)
        return True

    @property
    def client_seat(self) -> int | None:
        return self.client.seat if self.client else None

    def is_for_another_client(self, other: "GmAccess") -> bool:
        """Of the same block."""
        if self.client is None or other.client is None:
            return False
        return self.place.block == other.place.block and self.client.seat != other.client.seat

    def commutes_with(self, other: "GmAccess") -> bool:
        """Atomics of one kind may come in any order."""
        return self.atomic is not None and self.atomic == other.atomic

    def knows(self, place: Place, pipe: Pipe) -> bool:
        return covers(self.stamp, self.place.block, place, pipe)

    @property
    def has_heard_of_others(self) -> bool:
        """Whether a cross-core flag may order it after anything."""
        _, others = self.stamp
        return bool(others) or self.group.size > 1

    def runs(self) -> Iterator[tuple[int, int]]:
        for plane in self.planes:
            for burst in range(self.number):
                start = self.start + plane + burst * self.pitch
                yield start, start + self.length

    def touches(self, start: int, end: int) -> bool:
        return any(low < end and start < high for low, high in self.runs())


def _distinct_runs(side: GmSide) -> tuple[int, int, int]:
    """(number, length, pitch), with runs that touch or repeat made one."""
    if side.pitch == side.length:
        return 1, side.number * side.length, side.pitch
    if side.pitch == 0:
        return 1, side.length, side.pitch
    return side.number, side.length, side.pitch


class Stretch(NamedTuple):
    """Some of a track's effects."""

    track: Track
    first: int
    last: int


class Runs(NamedTuple):
    """Runs of bytes, in the order of their addresses. `access` numbers the accesses in the log."""

    starts: Array
    ends: Array
    access: Array
    writes: Array
    atomic: Array  # 0, or a number for each kind of atomic.


def clusters(runs: Runs) -> Array:
    """A number for each run. Those that chain together by overlap have the same."""
    begins_one = np.zeros(len(runs.starts), bool)
    begins_one[1:] = runs.starts[1:] >= np.maximum.accumulate(runs.ends)[:-1]
    return begins_one.cumsum()


class Table(NamedTuple):
    runs: Runs
    tracks: list[Track]  # For each access, with the number of its work.
    numbers: list[int]


# For the chosen work: the numbers; the rows, one after another; and the planes.
_Rows = tuple[list[int], list[int], list[tuple[int, ...]]]


class GmLog:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.earlier: list[Stretch] = []  # Of the epochs that have ended.
        self.stamps: defaultdict[Tape, Stamps] = defaultdict(dict)
        self.served_ids: Collection[int] = ()  # The cross-core ids of Matmul calls.
        self._clients: dict[Tape, Clients] = {}
        self._logged: dict[Track, int] = {}
        self._atomics: dict[Atomic | None, int] = {None: 0}

    def add(self, track: Track) -> None:
        self._logged[track] = 0

    def catch_up(self, track: Track) -> None:
        first, last = self._logged[track], track.effects_so_far
        if first < last:
            self.stretches.append(Stretch(track, first, last))
            self._logged[track] = last

    def retire(self, track: Track) -> None:
        self.catch_up(track)
        del self._logged[track]

    def catch_up_with_all(self) -> None:
        """Only a cross-core set orders one block before another, and that logs its own first."""
        for track in self._logged:
            self.catch_up(track)

    def access(self, track: Track, number: int) -> GmAccess:
        position = track.tape.work_positions[number]
        work = track.tape.works[number]
        assert work.gm is not None
        side = work.gm
        start = side.array.address + track.operands[number]
        stamp = self.stamps[track.tape][position]
        bursts, length, pitch = _distinct_runs(side)
        place = Place(track.block, position)
        return GmAccess(
            start,
            bursts,
            length,
            pitch,
            side.writes,
            side.array,
            side.atomic,
            work,
            place,
            stamp,
            track.tape.group,
            side.planes,
        )

    def access_in(self, table: Table, index: int) -> GmAccess:
        """At the end of an epoch, which for a mixed kernel is the end of the launch."""
        track = table.tracks[index]
        access = self.access(track, table.numbers[index])
        if not self.served_ids:
            return access
        if track.tape not in self._clients:
            self._clients[track.tape] = Clients(track.tape, self.served_ids)
        clients = self._clients[track.tape]
        return access._replace(client=clients.client_at(access.place.position), clients=clients)

    def writes(self, stretches: Sequence[Stretch], regions: Container[int]) -> Iterator[GmAccess]:
        for track, first, last in stretches:
            for number, side in _sides(track.tape, first, last):
                if side.writes and side.array.region in regions:
                    yield self.access(track, number)

    def written_regions(self, stretches: Sequence[Stretch]) -> set[int]:
        parts = {(track.tape, first, last) for track, first, last in stretches}
        works: set[Work] = set()
        for tape, first, last in parts:
            works.update(map(tape.works.__getitem__, tape.effects[first:last]))
        return {work.gm.array.region for work in works if work.gm and work.gm.writes}

    def table(
        self, stretches: Sequence[Stretch], regions: Container[int], only_writes: bool
    ) -> Table | None:
        known: dict[tuple[Tape, int, int], _Rows] = {}
        rows: list[int] = []
        planes: list[tuple[int, ...]] = []
        offsets: list[int] = []
        tracks: list[Track] = []
        numbers: list[int] = []
        for track, first, last in stretches:
            part = (track.tape, first, last)
            if part not in known:
                known[part] = self._rows(part, regions, only_writes)
            chosen, flat_rows, their_planes = known[part]
            rows += flat_rows
            planes += their_planes
            offsets += map(track.operands.__getitem__, chosen)
            tracks += [track] * len(chosen)
            numbers += chosen
        if not offsets:
            return None
        runs = _runs(np.array(rows).reshape(len(offsets), -1), offsets, planes)
        return Table(runs, tracks, numbers)

    def _rows(
        self, part: tuple[Tape, int, int], regions: Container[int], only_writes: bool
    ) -> _Rows:
        chosen = []
        rows: list[int] = []
        planes = []
        for number, side in _sides(*part):
            if side.array.region in regions and (side.writes or not only_writes):
                atomic = self._atomics.setdefault(side.atomic, len(self._atomics))
                chosen.append(number)
                rows += (side.array.address, *_distinct_runs(side), side.writes, atomic)
                planes.append(side.planes)
        return chosen, rows, planes


def _sides(tape: Tape, first: int, last: int) -> list[tuple[int, GmSide]]:
    sides = [(number, tape.works[number].gm) for number in tape.effects[first:last]]
    return [(number, side) for number, side in sides if side]


def _runs(rows: Array, offsets: list[int], planes: list[tuple[int, ...]]) -> Runs:
    """An access has a run for each burst of each of its planes."""
    address, number, length, pitch, writes, atomic = rows.T
    access = np.arange(len(rows))
    starts = address + offsets
    if planes.count(_ONE_PLANE) < len(planes):
        access = access.repeat(list(map(len, planes)))
        starts = starts[access] + np.fromiter(chain.from_iterable(planes), np.int64)
        number = number[access]
    if np.count_nonzero(number - 1):
        plane, burst = flattened(number)
        access = access[plane]
        starts = starts[plane] + pitch[access] * burst
    order = starts.argsort(kind="stable")
    starts = starts[order]
    access = access[order]
    return Runs(starts, starts + length[access], access, writes[access], atomic[access])
