"""The memory behind `ascendsim.empty`, which is filled with a pattern, the *poison*."""

from typing import Any

import numpy as np

from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.sizes import round_up

POISON_PERIOD_BYTES = 8
# Patterns that nobody fills an array with. The second is NaN in each float of 16 bits or more.
_POISON = bytes.fromhex("a5 c3 5a 96 b4 e1 4b d2")
_NAN_POISON = bytes.fromhex("e5 ff da ff c3 ff fb ff")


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
