"""Tells the bytes that are still as `ascendsim.empty` left them from those that the host wrote.

The host's writes cannot be watched, and its data may equal the poison here and there. So a match
counts only if it is too long to have come by chance from data like the rest.
"""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from ascendsim.host.blank import POISON_PERIOD_BYTES
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.places import GmArray
from ascendsim_isa.sizes import round_up

Stretches = Iterable[tuple[int, int]]  # The start and the end of each, in bytes.

_LONG_ELEMENT_BYTES = 4  # Data hardly ever equals the poison by chance in an element this long.
_REPEATS = 4  # Data is repetitive if its bytes each come this often, on average.
_TOLERATED_CHANCE = 1e-5  # Of a false alarm, in a whole array.
_BYTE_VALUES = 256


class PoisonFinder:
    """For one array with data. `hosts_stretches` gives those that no launch has written."""

    def __init__(self, array: GmArray, hosts_stretches: Callable[[], Stretches]) -> None:
        assert array.data is not None
        self._data = array.data
        self._poison = array.poison
        self._element_bytes = array.dtype.sizeof()
        self._hosts_stretches = hosts_stretches

    def untouched(self, start: int, end: int) -> Array:
        """Of bytes that no launch has written, those that the host has not written either."""
        size = self._element_bytes
        first = start - start % size
        last = round_up(end, size)
        matches = self._matches(first, last)
        if size < _LONG_ELEMENT_BYTES and matches.any():
            matches = self._long_matches(first, last)
        if (first, last) == (start, end):
            return np.asarray(matches.reshape(-1, size).all(axis=1)).repeat(size)
        return matches[start - first : end - first]

    def _matches(self, start: int, end: int) -> Array:
        phase = start % POISON_PERIOD_BYTES
        periods = (end - start) // POISON_PERIOD_BYTES + 2
        expected = np.frombuffer(self._poison * periods, np.uint8)[phase : phase + end - start]
        return np.asarray(self._data[start:end] == expected)

    def _long_matches(self, start: int, end: int) -> Array:
        low = max(0, start - POISON_PERIOD_BYTES)
        high = min(len(self._data), end + POISON_PERIOD_BYTES)
        matches = self._matches(low, high)
        edges = np.flatnonzero(np.diff(matches, prepend=False, append=False))
        firsts = edges[::2]
        lasts = edges[1::2]
        # A forgotten head or tail is the usual slip, and there are only two such places to match.
        at_an_end = (low + firsts == 0) | (low + lasts == len(self._data))
        shortest = np.where(at_an_end, min(2, self._telling_bytes), self._telling_bytes)
        lengths = lasts - firsts
        matches[matches] = np.repeat(lengths >= shortest, lengths)
        return matches[start - low : end - low]

    @functools.cached_property
    def _telling_bytes(self) -> int:
        """The length of the shortest match that the host's data is unlikely to hold anywhere."""
        counts = self._counts_of_the_hosts_bytes()
        periods = counts.sum() / POISON_PERIOD_BYTES
        shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        lowest = counts[0]
        if lowest.sum() < _REPEATS * np.count_nonzero(lowest):
            # The lowest byte of varied data may well have a value that it has nowhere else.
            shares[0] = np.maximum(shares[0], 1 / _BYTE_VALUES)
        places = np.arange(POISON_PERIOD_BYTES) % self._element_bytes
        chance_of_each_byte = shares[places, list(self._poison)]

        chance_from_each_byte = np.ones(POISON_PERIOD_BYTES)
        for length in range(1, POISON_PERIOD_BYTES):
            chance_from_each_byte *= np.roll(chance_of_each_byte, 1 - length)
            if periods * chance_from_each_byte.sum() <= _TOLERATED_CHANCE:
                return length
        return POISON_PERIOD_BYTES

    def _counts_of_the_hosts_bytes(self) -> Array:
        """By the place in an element, and the value. Bytes that equal the poison are left out."""
        size = self._element_bytes
        counts = np.zeros((size, _BYTE_VALUES), np.int64)
        for start, end in self._hosts_stretches():
            values = self._data[start:end]
            is_hosts = ~self._matches(start, end)
            for place in range(size):
                at_that_place = slice((place - start) % size, None, size)
                written = values[at_that_place][is_hosts[at_that_place]]
                counts[place] += np.bincount(written, minlength=_BYTE_VALUES)
        return counts
