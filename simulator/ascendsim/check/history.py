"""The accesses to a memory that a later access could still race with."""

from bisect import bisect_left
from collections.abc import Hashable
from typing import Generic, TypeVar

from ascendsim_isa.footprint import Footprint

T = TypeVar("T")
Entry = tuple[Footprint, bool, T]


class History(Generic[T]):
    """Cuts the address range into segments, each with its last write and the reads since.

    A write wipes the bytes that it covers: whatever raced with an older access there races with
    the write too. An access also replaces an earlier one of the same actor and shape. So the
    history stays as small as the set of buffers in use, however long the kernel runs.
    """

    def __init__(self) -> None:
        self._starts: list[int] = [-(1 << 62), 1 << 62]
        self._segments: list[dict[Hashable, Entry[T]]] = [{}, {}]

    def _cut(self, address: int) -> int:
        starts = self._starts
        at = bisect_left(starts, address)
        if starts[at] != address:
            starts.insert(at, address)
            self._segments.insert(at, self._segments[at - 1].copy())
        return at

    def add(
        self, footprint: Footprint, writes: bool, actor: Hashable, item: T, wipes: bool = True
    ) -> list[Entry[T]]:
        """Records an access; returns the earlier ones near it, of which one side is a write.

        An atomic write does not wipe, as it need not be ordered after what it covers.
        """
        start, end, entry = footprint.start, footprint.end, (footprint, writes, item)
        first = bisect_left(starts := self._starts, start)
        if starts[first] == start and starts[first + 1] == end:
            last = first + 1
        else:
            first, last = self._cut(start), self._cut(end)
        near: list[Entry[T]] = []
        if writes and wipes and footprint.used is None:
            for held in self._segments[first:last]:
                near += held.values()
            self._segments[first:last] = [{None: entry}]
            del starts[first + 1 : last]
            return near
        key = (
            actor
            if footprint.used is None and not writes
            else (actor, writes, start, id(footprint.used))
        )
        for held in self._segments[first:last]:
            for old in held.values():
                if writes or old[1]:
                    near.append(old)
            held[key] = entry
        return near
