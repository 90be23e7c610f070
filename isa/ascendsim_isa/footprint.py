"""The exact set of bytes that an access touches."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ascendsim_isa.formats.dtypes import Array


@dataclass(eq=False, slots=True)
class Footprint:
    """Bytes [start, end): all of them, or those where `used` is True."""

    start: int
    end: int
    used: Array | None = None

    @staticmethod
    def of_bytes(start: int, used: Array) -> "Footprint | None":
        if not used.any():
            return None
        first = int(used.argmax())
        last = len(used) - int(used[::-1].argmax())
        used = used[first:last]
        return Footprint(start + first, start + last, None if used.all() else used)

    @staticmethod
    def of_elements(starts: Array, size_bytes: int) -> "Footprint | None":
        if not starts.size:
            return None
        low = int(starts.min())
        used = np.zeros(int(starts.max()) - low + size_bytes, bool)
        offsets = starts - low
        for byte in range(size_bytes):
            used[byte:][offsets] = True
        return Footprint.of_bytes(low, used)

    @staticmethod
    def union(parts: "list[Footprint]") -> "Footprint":
        start = min(part.start for part in parts)
        end = max(part.end for part in parts)
        used = np.logical_or.reduce([part.within(start, end) for part in parts])
        return Footprint(start, end, None if used.all() else used)

    @property
    def size_bytes(self) -> int:
        return self.end - self.start if self.used is None else int(np.count_nonzero(self.used))

    def shifted(self, distance: int) -> "Footprint":
        return Footprint(self.start + distance, self.end + distance, self.used)

    def within(self, start: int, end: int) -> Array:
        """For each byte of [start, end), whether it belongs."""
        used = np.zeros(end - start, bool)
        low = max(start, self.start)
        high = min(end, self.end)
        if low < high:
            mine = True if self.used is None else self.used[low - self.start : high - self.start]
            used[low - start : high - start] = mine
        return used

    def without(self, other: "Footprint") -> "Footprint | None":
        left = self.within(self.start, self.end) & ~other.within(self.start, self.end)
        return Footprint.of_bytes(self.start, left)

    def shared(self, other: "Footprint") -> "Footprint | None":
        start = max(self.start, other.start)
        end = min(self.end, other.end)
        if start >= end:
            return None
        if self.used is None and other.used is None:
            return Footprint(start, end)
        both = self.within(start, end) & other.within(start, end)
        return Footprint.of_bytes(start, both)


def strided(start: int, number: int, length: int, pitch: int) -> Footprint:
    """`number` runs of `length` bytes, `pitch` apart."""
    end = start + (number - 1) * pitch + length
    if number == 1 or pitch <= length:
        return Footprint(start, end)
    return Footprint(start, end, _runs(number, length, pitch))


@lru_cache(maxsize=128)
def _runs(number: int, length: int, pitch: int) -> Array:
    one_pitch = np.arange(pitch) < length
    span_bytes = (number - 1) * pitch + length
    return np.tile(one_pitch, number)[:span_bytes]
