"""The accesses to a memory that a later access could still race with."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array

T = TypeVar("T")
Entry = tuple[Footprint, bool, T]  # The bytes, whether they were written, and the caller's item.

_LEAST_CROWD = 32


class History(Generic[T]):
    """Cuts the address range into segments, each with its last write and the reads since.

    A write wipes the bytes that it covers: whatever raced with an older access there races with
    the write too. An access also replaces an earlier one of the same actor and shape. So the
    history stays as small as the set of buffers in use, however long the kernel runs.
    """

    def __init__(self) -> None:
        self._starts: list[int] = [-(1 << 62), 1 << 62]
        self._segments: list[dict[Hashable, Entry[T]]] = [{}, {}]  # Oldest entry first.
        self._crowd = _LEAST_CROWD

    def _cut(self, address: int) -> int:
        starts = self._starts
        at = bisect_left(starts, address)
        if starts[at] != address:
            starts.insert(at, address)
            self._segments.insert(at, self._segments[at - 1].copy())
        return at

    def near(self, footprint: Footprint, writes: bool) -> list[Entry[T]]:
        """What `add` would return."""
        first = bisect_right(self._starts, footprint.start) - 1
        last = bisect_left(self._starts, footprint.end)
        entries = [entry for held in self._segments[first:last] for entry in held.values()]
        return [(part, wrote, item) for part, wrote, item in entries if writes or wrote]

    def add(
        self, footprint: Footprint, writes: bool, actor: Hashable, item: T, wipes: bool = True
    ) -> list[Entry[T]]:
        """Records an access; returns the earlier ones near it, of which one side is a write.

        An atomic write does not wipe, as it need not be ordered after what it covers.
        """
        start = footprint.start
        end = footprint.end
        entry = (footprint, writes, item)
        starts = self._starts
        first = bisect_left(starts, start)
        if starts[first] == start and starts[first + 1] == end:
            last = first + 1
        else:
            first = self._cut(start)
            last = self._cut(end)
        near: list[Entry[T]] = []
        if writes and wipes and footprint.used is None:
            for held in self._segments[first:last]:
                near += held.values()
            self._segments[first:last] = [{None: entry}]
            del starts[first + 1 : last]
            return near
        # A read without gaps covers its segments, so it replaces any such read of its actor.
        key = actor
        if writes or footprint.used is not None:
            key = (actor, writes, start, id(footprint.used))
        for held in self._segments[first:last]:
            for old in held.values():
                _, wrote, _ = old
                if writes or wrote:
                    near.append(old)
            held.pop(key, None)
            held[key] = entry
        if footprint.used is not None:
            for at in range(first, last):
                if len(self._segments[at]) > self._crowd:
                    self._thin_out(at)
        return near

    def _thin_out(self, at: int) -> None:
        """Accesses with gaps pile up. Drops those that later ones have covered between them."""
        start = self._starts[at]
        end = self._starts[at + 1]
        held = self._segments[at]
        written = np.zeros(end - start, bool)
        read: dict[Hashable, Array] = defaultdict(lambda: np.zeros(end - start, bool))
        for key, (footprint, writes, _) in reversed(list(held.items())):
            actor = key[0] if isinstance(key, tuple) else key
            covered = written if writes else read[actor]
            mine = footprint.within(start, end)
            if (mine & ~written & ~covered).any():
                covered |= mine
            else:
                del held[key]
        self._crowd = max(_LEAST_CROWD, 2 * len(held))
