"""The memory behind `ascendsim.empty`, and how to tell whether the host has written to it."""

from typing import Any

import numpy as np

from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.sizes import round_up

POISON_PERIOD_BYTES = 8
# Patterns that nobody fills an array with. The second is NaN in each float of 16 bits or more.
_POISON = bytes.fromhex("a5 c3 5a 96 b4 e1 4b d2")
_NAN_POISON = bytes.fromhex("e5 ff da ff c3 ff fb ff")
_REPEATS = 4  # Data is repetitive if its bytes each come this often, on average.


class Blank(np.ndarray[Any, Any]):
    """Owns the memory behind an `ascendsim.empty` array."""

    filled: Intervals  # The addresses that launches have filled.
    poison: bytes

    def poison_at(self, address: int) -> bytes:
        """One period of the pattern, as it starts at a host address."""
        phase = (address - self.ctypes.data) % POISON_PERIOD_BYTES
        return self.poison[phase:] + self.poison[:phase]


def poisoned(size_bytes: int, dtype: DataType) -> Blank:
    owner = Blank(round_up(size_bytes, POISON_PERIOD_BYTES), np.uint8)
    owner.filled = Intervals()
    owner.poison = _NAN_POISON if dtype.is_float() and dtype.bits >= 16 else _POISON
    owner.view(np.uint64).fill(np.frombuffer(owner.poison, np.uint64)[0])
    return owner


def blank_owner(array: object) -> Blank | None:
    while array is not None and not isinstance(array, Blank):
        array = getattr(array, "base", None)
    return array


def holds_poison(data: Array, poison: bytes, start: int, end: int) -> Array:
    """Which of the bytes from `start` to `end` are as `ascendsim.empty` left them."""
    phase = start % POISON_PERIOD_BYTES
    periods = (end - start) // POISON_PERIOD_BYTES + 2
    expected = np.frombuffer(poison * periods, np.uint8)[phase : phase + end - start]
    return np.asarray(data[start:end] == expected)


def could_match_by_chance(host_bytes: Array, poison: bytes) -> bool:
    """Whether the host's data is likely to equal the poison here and there.

    It is not, if it repeats a few values that the poison does not have.
    """
    counts = np.bincount(host_bytes, minlength=256)
    is_repetitive = len(host_bytes) >= _REPEATS * np.count_nonzero(counts)
    return bool(counts[list(poison)].any()) or not is_repetitive


def in_long_runs(data: Array, poison: bytes, start: int, end: int) -> Array:
    """As `holds_poison`, without the short runs that data from the host has by chance."""
    low = max(0, start - POISON_PERIOD_BYTES)
    high = min(len(data), end + POISON_PERIOD_BYTES)
    matches = holds_poison(data, poison, low, high)
    edges = np.flatnonzero(np.diff(matches, prepend=False, append=False))
    firsts = edges[::2]
    lasts = edges[1::2]
    # A forgotten head or tail is the usual slip, and there are only two such places to match.
    at_an_end = (low + firsts == 0) | (low + lasts == len(data))
    shortest = np.where(at_an_end, 2, POISON_PERIOD_BYTES)
    lengths = lasts - firsts
    matches[matches] = np.repeat(lengths >= shortest, lengths)
    return matches[start - low : end - low]
