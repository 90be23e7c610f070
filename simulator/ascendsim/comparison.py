"""Compares two arrays the way a kernel writer needs: how many differ, by how much, and where."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ascendsim.execute.arrays import as_launchable, as_numpy
from ascendsim.formats import decode_hifloat8
from ascendsim_isa import hifloat8
from ascendsim_isa.dtypes import Array, unsigned

_CHUNK_ELEMENTS = 1 << 20
_HIFLOAT8_RANKS = np.argsort(np.argsort(hifloat8.VALUES)).astype(np.uint64)


@dataclass(frozen=True)
class Comparison:
    """True when the arrays are equal. `max_difference` is in `unit`: steps, or ulps for floats.

    Any NaN equals any NaN, and is infinitely far from a number. The two zeros differ, by 0 ulps.
    """

    size: int
    count: int
    unit: str
    max_difference: float = 0
    first_index: tuple[int, ...] | None = None
    actual: Any = None
    expected: Any = None

    def __bool__(self) -> bool:
        return not self.count

    def __str__(self) -> str:
        if self.first_index is None:
            return f"all {self.size} elements are equal"
        return (
            f"{self.count} of {self.size} elements differ, by at most {self.max_difference} "
            f"{self.unit.removesuffix('s') if self.max_difference == 1 else self.unit}; the first "
            "is at "
            f"{list(self.first_index)}: {self.actual}, expected {self.expected}"
        )


def _is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def _ranks(x: Array, coded: bool) -> Array:
    """Unsigned integers in the order of the values, with neighbouring values one apart."""
    if coded:
        return np.asarray(_HIFLOAT8_RANKS[x.view(np.uint8)])
    middle = np.uint64(1 << 63)
    if not _is_float(x.dtype):
        return (
            x.astype(np.uint64)
            if x.dtype.kind in "ub"
            else x.astype(np.int64).view(np.uint64) ^ middle
        )
    bits = x.view(unsigned(x.itemsize)).astype(np.uint64)
    limits = ml_dtypes.finfo(x.dtype)  # type: ignore[no-untyped-call]
    sign = np.uint64(1 << limits.bits - int(limits.min < 0))
    return np.where(bits & sign, middle - (bits ^ sign), middle + bits)


def compare(actual: Any, expected: Any, dtype: str | None = None) -> Comparison:
    """Compares bit for bit. Give `dtype="hifloat8"` when the arrays hold its uint8 codes."""
    got, wanted, coded = (
        as_launchable(as_numpy(actual)),
        as_launchable(as_numpy(expected)),
        str(dtype) == "hifloat8",
    )
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        raise ValueError(
            f"cannot compare {got.dtype} {list(got.shape)} with the expected {wanted.dtype} "
            f"{list(wanted.shape)}: convert one of them first"
        )
    if got.dtype.kind not in "iubfV" or got.itemsize > 8 or (coded and got.itemsize > 1):
        raise ValueError(f"cannot compare arrays of {got.dtype}{' as hifloat8' * coded}")
    floats, bits = coded or _is_float(got.dtype), unsigned(got.itemsize)
    shown = decode_hifloat8 if coded else np.asarray
    count, largest, first = 0, 0.0, None
    for start in range(0, got.size, _CHUNK_ELEMENTS):
        a, b = (x.reshape(-1)[start : start + _CHUNK_ELEMENTS] for x in (got, wanted))
        at = np.flatnonzero(a.view(bits) != b.view(bits) if floats else a != b)
        with np.errstate(invalid="ignore"):
            nan_a, nan_b = (shown(x[at]) != shown(x[at]) for x in (a, b))
        at = at[~(nan_a & nan_b)]
        if at.size:
            low, high = np.sort([_ranks(a[at], coded), _ranks(b[at], coded)], axis=0)
            largest = max(int((high - low).max()), np.inf if (nan_a != nan_b).any() else largest)
            count, first = count + at.size, start + int(at[0]) if first is None else first
    unit = "ulps" if floats else "steps"
    if first is None:
        return Comparison(got.size, 0, unit)
    index = tuple(map(int, np.unravel_index(first, got.shape)))
    values = (shown(x[index]).item() for x in (got, wanted))
    return Comparison(got.size, count, unit, largest, index, *values)
