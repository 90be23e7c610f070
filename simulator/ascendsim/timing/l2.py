"""What L2 holds: which sectors are in it, which of those are dirty, and which leave next.

Addresses are taken to be hashed onto sets of `l2_ways` lines, each of which drops the line that it
has used least recently. So an idle line leaves when that many other lines of its set have been
used. On average that takes as many different lines as L2 has room for, but fewer for some and more
for others. The sets are not simulated. A clock counts the different lines that are used, and each
use draws a lifetime from that distribution. Nothing leaves until L2 is full.
"""

import heapq
import math
import random
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ascendsim.device import Device
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import GmSide

ABSENT = 0
CLEAN = 1
DIRTY = 2
_LIFETIMES = 1021  # A prime, so that no loop of a kernel keeps step with them.
_MOMENTS = 64  # In a mean lifetime. Uses within one moment count as one.
_STAMPS = 1 << 16  # A sector's stamp is the moment of its last use, modulo this.
_MOST_TILES_REMEMBERED = 2048

Sectors = slice | Array  # They are counted from a first sector, which goes with them.


class Fill(NamedTuple):
    """Sectors that came in together, and leave together."""

    due: float  # The moment at which it leaves, unless it is used again.
    serial: int  # It breaks ties, since sectors cannot be compared.
    used_at: int  # The moment from which `due` was reckoned.
    first: int
    sectors: Sectors


class Held(NamedTuple):
    """A fill that one launch leaves to the next, and the state of each of its sectors."""

    fill: Fill
    states: bytes


@lru_cache(maxsize=4)
def _lifetimes(ways: int) -> list[float]:
    """In moments. Each is the sum of the waits for `ways` other lines of one set."""
    draw = random.Random(0).random
    lifetimes = []
    for _ in range(_LIFETIMES):
        waits = sum(-math.log(1 - draw()) for _ in range(ways))
        lifetimes.append(_MOMENTS * waits / ways)
    return lifetimes


@lru_cache(maxsize=512)
def _scattered(
    start: int, number: int, length: int, pitch: int, planes: tuple[int, ...], sector_bytes: int
) -> tuple[Array, int]:
    """The distinct sectors of some bursts, and how often the bursts touch one."""
    starts = np.add.outer(planes, start + pitch * np.arange(number)).reshape(-1, 1)
    lasts = (starts + (length - 1)) // sector_bytes
    most_in_a_burst = (length + 2 * sector_bytes - 2) // sector_bytes
    sectors = starts // sector_bytes + np.arange(most_in_a_burst)
    touched = sectors[sectors <= lasts]
    if len(planes) == 1 and pitch - length >= sector_bytes:
        return touched, len(touched)  # No two bursts share a sector.
    return np.unique(touched), len(touched)


class L2:
    """`held` is what earlier launches left, or None if nothing is kept between launches."""

    def __init__(self, device: Device, gm_bytes: int, held: Sequence[Held] | None) -> None:
        self._sector_bytes = device.sector_bytes
        self._lifetimes = _lifetimes(device.l2_ways)
        capacity = int(device.l2_mib * 2**20) // device.sector_bytes
        self.room = capacity  # In sectors. Where it is negative, `evict` is due.
        self._moments_per_sector = _MOMENTS / max(capacity, 1)
        self._state_bytes = bytearray(gm_bytes // device.sector_bytes + 2)
        self._states = np.frombuffer(self._state_bytes, np.uint8)
        self._may_evict = held is not None or len(self._states) > capacity
        self._stamps = np.zeros(len(self._states) if self._may_evict else 0, np.uint16)
        self._fills: list[Fill] = []  # A heap: the first is due first.
        self._serial = 0
        # For each sector, the serial of the last fill made before a store past L2 dropped it. Most
        # launches have no such store.
        self._dropped_after: Array | None = None
        self._moment = 0
        self._last_hit_at = 0
        # Cores often read the same tile at about the same time. For each that has been read in
        # this moment and is still in L2, this has how often it touches a sector.
        self._tiles_just_read: dict[object, int] = {}
        for fill, states in held or ():
            self._states[fill.first :][fill.sectors] = np.frombuffer(states, np.uint8)
            self._stamps[fill.first :][fill.sectors] = fill.used_at % _STAMPS
            heapq.heappush(self._fills, fill)
            self.room -= len(states)
            self._serial = max(self._serial, fill.serial)
            self._moment = max(self._moment, fill.used_at)
        self._clock = float(self._moment)

    def use(self, side: GmSide, address: int, state: int) -> tuple[int, int]:
        """How often a copy touches a sector, and how many sectors were absent.

        Those are brought in, in the given state, unless the copy bypasses L2. A store that does
        so outdates what L2 has of its sectors.
        """
        sector_bytes = self._sector_bytes
        first, start = divmod(address, sector_bytes)
        sectors: Sectors
        if side.is_one_run:
            count = (start + side.size_bytes - 1) // sector_bytes + 1
            touched = count
            sectors = slice(count)
            absent = self._state_bytes.count(ABSENT, first, first + count)
        else:
            bursts = (start, side.number, side.length, side.pitch, side.planes)
            tile = (first, bursts)
            is_cached_read = state == CLEAN and not side.bypass_l2
            if is_cached_read and tile in self._tiles_just_read:
                return self._tiles_just_read[tile], 0
            sectors, touched = _scattered(*bursts, sector_bytes)
            count = len(sectors)
            absent = count - int(np.count_nonzero(self._states[first:].take(sectors)))
            if is_cached_read:
                if len(self._tiles_just_read) == _MOST_TILES_REMEMBERED:
                    self._tiles_just_read.clear()
                self._tiles_just_read[tile] = touched
        if side.bypass_l2:
            if state == DIRTY and absent < count:
                self._drop(first, sectors, count - absent)
            return touched, touched
        if absent == count:
            self._states[first:][sectors] = state
            if self._may_evict:
                self._add_fill(first, sectors, absent)
            return touched, absent
        if absent:
            states = self._states[first:]
            new = _chosen(sectors, states[sectors] == ABSENT)
            states[new] = CLEAN
            if self._may_evict:
                self._add_fill(first, new, absent)
        if self._may_evict:
            self._note_hits(first, sectors)
        if state == DIRTY:
            self._states[first:][sectors] = DIRTY
        return touched, absent

    def _drop(self, first: int, sectors: Sectors, present: int) -> None:
        """Their fills learn of it when they are next looked at."""
        self._states[first:][sectors] = ABSENT
        self.room += present
        self._tiles_just_read.clear()
        if self._may_evict:
            if self._dropped_after is None:
                self._dropped_after = np.zeros(len(self._states), np.uint32)
            self._dropped_after[first:][sectors] = self._serial

    def _remainder(self, fill: Fill) -> Fill | None:
        """Without the sectors that were dropped, which may be in a later fill by now."""
        if self._dropped_after is None:
            return fill
        is_left = self._dropped_after[fill.first :][fill.sectors] < fill.serial
        if is_left.all():
            return fill
        if not is_left.any():
            return None
        return fill._replace(sectors=_chosen(fill.sectors, is_left))

    def _add_fill(self, first: int, sectors: Sectors, count: int) -> None:
        self._stamps[first:][sectors] = self._moment % _STAMPS
        heapq.heappush(self._fills, self._with_a_new_lifetime(first, sectors, self._moment))
        self.room -= count
        self._advance(count)

    def _note_hits(self, first: int, sectors: Sectors) -> None:
        """A hit ages the other lines as a fill does, but only once in each of their lifetimes.

        So a sector that was last used a tenth of a lifetime ago counts for a tenth.
        """
        idle_moments = self._idle_moments(first, sectors)
        self._stamps[first:][sectors] = self._moment % _STAMPS
        self._last_hit_at = self._moment
        counted_moments = int(np.minimum(idle_moments, _MOMENTS).sum())
        self._advance(counted_moments / _MOMENTS)

    def _idle_moments(self, first: int, sectors: Sectors) -> Array:
        """The stamps are unsigned, so the difference is right even where they have wrapped."""
        return self._moment % _STAMPS - self._stamps[first:][sectors]

    def _advance(self, sectors: float) -> None:
        self._clock += sectors * self._moments_per_sector
        if self._clock >= self._moment + 1:
            self._moment = int(self._clock)
            self._tiles_just_read.clear()

    def _with_a_new_lifetime(self, first: int, sectors: Sectors, used_at: int) -> Fill:
        self._serial += 1
        due = used_at + self._lifetimes[self._serial % _LIFETIMES]
        return Fill(due, self._serial, used_at, first, sectors)

    def _renewed(self, fill: Fill) -> Fill:
        """A hit on any of its sectors gives it a new lifetime.

        Were it to keep the old one, L2 would in time collect the long ones, and miss too little.
        """
        if self._last_hit_at <= fill.used_at:
            return fill
        hit_at = self._moment - int(self._idle_moments(fill.first, fill.sectors).min())
        if hit_at <= fill.used_at:
            return fill
        return self._with_a_new_lifetime(fill.first, fill.sectors, hit_at)

    def evict(self) -> list[int]:
        """Drops fills until the rest fit. Returns the dirty bytes of each one that had any."""
        written_back = []
        while self.room < 0:
            fill = self._remainder(heapq.heappop(self._fills))
            if fill is None:
                continue
            renewed = self._renewed(fill)
            if renewed is not fill:
                heapq.heappush(self._fills, renewed)
                continue
            if fill.used_at == self._moment:  # It may be a part of a tile just read.
                self._tiles_just_read.clear()
            states = self._states[fill.first :]
            dropped = states[fill.sectors].tobytes()
            states[fill.sectors] = ABSENT
            self.room += len(dropped)
            if DIRTY in dropped:
                written_back.append(dropped.count(DIRTY) * self._sector_bytes)
        return written_back

    def held(self) -> list[Held]:
        found = []
        for fill in filter(None, map(self._remainder, self._fills)):
            states = self._states[fill.first :][fill.sectors].tobytes()
            found.append(Held(self._renewed(fill), states))
        return found


def _chosen(sectors: Sectors, is_chosen: Array) -> Array:
    places = np.flatnonzero(is_chosen)
    if isinstance(sectors, slice):
        return places
    return np.asarray(sectors[places])
