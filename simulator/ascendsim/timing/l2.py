"""What L2 holds: which sectors are in it, which of those are dirty, and which leave next.

Addresses are taken to be hashed onto sets of `l2_ways` lines, each of which drops the line that it
has used least recently. So an idle line leaves when that many others have come into its set: after
as many fills as L2 has room for on average, but sooner for some lines and later for others. The
sets are not simulated. Each fill draws its lifetime from that distribution.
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
_MOMENT_SHARE = 1 / 64  # Of L2's size. Uses that are fewer fills apart count as one.
_MOST_TILES_REMEMBERED = 2048

Sectors = slice | Array  # They are counted from a first sector, which goes with them.


class Fill(NamedTuple):
    """Sectors that came in together, and leave together. L2's clock counts the sectors filled."""

    due: float  # When it leaves, unless it is used again.
    filled_at: int
    used_at: int
    first: int
    sectors: Sectors


class Held(NamedTuple):
    """A fill that one launch leaves to the next, and the state of each of its sectors."""

    fill: Fill
    states: bytes


@lru_cache(maxsize=4)
def _lifetimes(ways: int) -> list[float]:
    """As multiples of L2's size. Each is the sum of the waits for `ways` fills of one set."""
    draw = random.Random(0).random
    return [sum(-math.log(1 - draw()) for _ in range(ways)) / ways for _ in range(_LIFETIMES)]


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
        self._ways = device.l2_ways
        self._capacity = int(device.l2_mib * 2**20) // device.sector_bytes
        self.room = self._capacity  # In sectors. Where it is negative, `evict` is due.
        self._state_bytes = bytearray(gm_bytes // device.sector_bytes + 2)
        self._states = np.frombuffer(self._state_bytes, np.uint8)
        self._may_evict = held is not None or len(self._states) > self._capacity
        self._hit_at = np.zeros(len(self._states) if self._may_evict else 0, np.int64)
        self._fills: list[Fill] = []  # A heap: the first is due first.
        self._lifetimes_drawn = 0
        self._clock = 0
        self._last_hit_at = 0
        # Cores often read the same tile at about the same time. For each that has been read in
        # this moment and is still in L2, this has how often it touches a sector.
        self._tiles_just_read: dict[object, int] = {}
        self._moment_began = 0
        for fill, states in held or ():
            self._states[fill.first :][fill.sectors] = np.frombuffer(states, np.uint8)
            heapq.heappush(self._fills, fill)
            self.room -= len(states)
            self._clock = max(self._clock, fill.used_at + len(states))
        self._began_at = self._clock
        # The sectors that an earlier launch left, and that this one has not yet used.
        self._inherited = self._states != ABSENT if held else None

    def use(self, side: GmSide, address: int, state: int) -> tuple[int, int]:
        """How often a copy touches a sector, and how many sectors were absent.

        Those are brought in, in the given state, unless the copy bypasses L2.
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
                    self._begin_a_moment()
                self._tiles_just_read[tile] = touched
        if side.bypass_l2:
            return touched, touched
        states = self._states[first:]
        if absent == count:
            states[sectors] = state
            if self._may_evict:
                self._add_fill(first, sectors, absent)
            return touched, absent
        if self._may_evict:
            self._hit_at[first:][sectors] = self._clock
            self._last_hit_at = self._clock
        if self._inherited is not None:
            self._age_by_first_uses(self._inherited[first:], sectors)
        if absent:
            new = _absent_among(sectors, states)
            states[new] = CLEAN
            if self._may_evict:
                self._add_fill(first, new, absent)
        if state == DIRTY:
            states[sectors] = DIRTY
        return touched, absent

    def _age_by_first_uses(self, inherited: Array, sectors: Sectors) -> None:
        """An old line that is used again pushes the others of its set down, as a fill does."""
        self._clock += int(np.count_nonzero(inherited[sectors]))
        inherited[sectors] = False

    def _next_lifetime(self) -> float:
        multiple = _lifetimes(self._ways)[self._lifetimes_drawn % _LIFETIMES]
        self._lifetimes_drawn += 1
        return self._capacity * multiple

    def _add_fill(self, first: int, sectors: Sectors, count: int) -> None:
        clock = self._clock
        due = clock + self._next_lifetime()
        heapq.heappush(self._fills, Fill(due, clock, clock, first, sectors))
        self._clock += count
        self.room -= count
        if self._clock - self._moment_began > _MOMENT_SHARE * self._capacity:
            self._begin_a_moment()

    def _begin_a_moment(self) -> None:
        self._tiles_just_read.clear()
        self._moment_began = self._clock

    def _renewed(self, fill: Fill) -> Fill:
        """A hit on any of its sectors starts its lifetime again."""
        if self._last_hit_at <= fill.used_at:
            return fill
        hit_at = int(self._hit_at[fill.first :][fill.sectors].max())
        if hit_at <= fill.used_at:
            return fill
        due = fill.due + (hit_at - fill.used_at)
        return Fill(due, fill.filled_at, hit_at, fill.first, fill.sectors)

    def evict(self) -> list[int]:
        """Drops fills until the rest fit. Returns the dirty bytes of each one that had any."""
        written_back = []
        while self.room < 0:
            fill = heapq.heappop(self._fills)
            renewed = self._renewed(fill)
            if renewed is not fill:
                heapq.heappush(self._fills, renewed)
                continue
            if fill.used_at >= self._moment_began:  # It may be a part of a tile just read.
                self._begin_a_moment()
            states = self._states[fill.first :]
            dropped = states[fill.sectors].tobytes()
            states[fill.sectors] = ABSENT
            if self._inherited is not None:
                self._inherited[fill.first :][fill.sectors] = False
            self.room += len(dropped)
            if DIRTY in dropped:
                written_back.append(dropped.count(DIRTY) * self._sector_bytes)
        return written_back

    def held(self) -> list[Held]:
        found = []
        for fill in self._fills:
            states = self._states[fill.first :][fill.sectors].tobytes()
            kept = self._renewed(fill)
            if kept.filled_at < self._began_at <= kept.used_at:
                # Were it to keep its lifetime, a chain of launches would collect the long ones.
                kept = kept._replace(due=kept.used_at + self._next_lifetime())
            found.append(Held(kept, states))
        return found


def _absent_among(sectors: Sectors, states: Array) -> Array:
    places = np.flatnonzero(states[sectors] == ABSENT)
    if isinstance(sectors, slice):
        return places
    return np.asarray(sectors[places])
