"""Compares two arrays the way a kernel writer needs: how many differ, by how much, and where."""

from dataclasses import dataclass
from html import escape

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ascendsim.host.arrays import as_launchable, as_numpy
from ascendsim.host.formats import decode_hifloat8
from ascendsim_isa.formats import hifloat8
from ascendsim_isa.formats.dtypes import Array, unsigned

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
    actual: float | None = None
    expected: float | None = None

    def __bool__(self) -> bool:
        return not self.count

    def __str__(self) -> str:
        if self.first_index is None:
            return f"all {self.size} elements are equal"
        unit = self.unit.removesuffix("s") if self.max_difference == 1 else self.unit
        return (
            f"{self.count} of {self.size} elements differ, by at most {self.max_difference} "
            f"{unit}; the first is at {list(self.first_index)}: {self.actual}, expected "
            f"{self.expected}"
        )

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        verdict = "✓ Equal" if self else "✗ Different"
        colour = "#009e73" if self else "#d55e00"
        style = f"border-left:4px solid {colour};padding:6px 12px"
        return f'<div style="{style}"><b>{verdict}</b>: {escape(str(self))}.</div>'


def _is_float(array: Array) -> bool:
    return "float" in array.dtype.name  # NumPy gives no kind to the floats of ml_dtypes.


def _ranks(array: Array, coded: bool) -> Array:
    """Unsigned integers in the order of the values, with neighbouring values one apart."""
    if coded:
        return np.asarray(_HIFLOAT8_RANKS[array.view(np.uint8)])
    if array.dtype.kind in "ub":
        return array.astype(np.uint64)
    zero = np.uint64(1 << 63)
    if not _is_float(array):
        return array.astype(np.int64).view(np.uint64) ^ zero
    bits = array.view(unsigned(array.itemsize)).astype(np.uint64)
    limits = ml_dtypes.finfo(array.dtype)  # type: ignore[no-untyped-call]
    if limits.min > 0:  # It has no sign bit, as float8_e8m0fnu.
        return bits
    sign = np.uint64(1 << (limits.bits - 1))
    return np.where(bits & sign, zero - (bits ^ sign), zero + bits)


def _values(array: Array, coded: bool) -> Array:
    return decode_hifloat8(array) if coded else np.asarray(array)


def _is_nan(array: Array, coded: bool) -> Array:
    values = _values(array, coded)
    with np.errstate(invalid="ignore"):
        return np.asarray(values != values)


def _differences(got: Array, wanted: Array, coded: bool) -> tuple[Array, float]:
    """Where two flat arrays differ, and by how much at most."""
    if coded or _is_float(got):
        bits = unsigned(got.itemsize)
        places = np.flatnonzero(got.view(bits) != wanted.view(bits))
    else:
        places = np.flatnonzero(got != wanted)
    got_nan = _is_nan(got[places], coded)
    wanted_nan = _is_nan(wanted[places], coded)
    places = places[~(got_nan & wanted_nan)]
    if not places.size:
        return places, 0
    if (got_nan != wanted_nan).any():
        return places, np.inf
    low, high = np.sort([_ranks(got[places], coded), _ranks(wanted[places], coded)], axis=0)
    return places, int((high - low).max())


def _require_comparable(got: Array, wanted: Array, coded: bool) -> None:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        raise ValueError(
            f"cannot compare {got.dtype} {list(got.shape)} with the expected {wanted.dtype} "
            f"{list(wanted.shape)}: convert one of them first"
        )
    if coded and got.itemsize > 1:
        raise ValueError(f"cannot compare arrays of {got.dtype} as hifloat8")
    if got.dtype.kind not in "iubfV" or got.itemsize > 8:
        raise ValueError(f"cannot compare arrays of {got.dtype}")


def compare(actual: ArrayLike, expected: ArrayLike, dtype: str | None = None) -> Comparison:
    """Compares bit for bit. Give `dtype="hifloat8"` when the arrays hold its uint8 codes."""
    got = as_launchable(as_numpy(actual))
    wanted = as_launchable(as_numpy(expected))
    coded = str(dtype) == "hifloat8"
    _require_comparable(got, wanted, coded)
    count = 0
    largest: float = 0
    first = None
    for start in range(0, got.size, _CHUNK_ELEMENTS):
        chunk = slice(start, start + _CHUNK_ELEMENTS)
        places, distance = _differences(got.reshape(-1)[chunk], wanted.reshape(-1)[chunk], coded)
        count += places.size
        largest = max(largest, distance)
        if first is None and places.size:
            first = start + int(places[0])
    unit = "ulps" if coded or _is_float(got) else "steps"
    if first is None:
        return Comparison(got.size, 0, unit)
    index = tuple(map(int, np.unravel_index(first, got.shape)))
    got_value = _values(got[index], coded).item()
    wanted_value = _values(wanted[index], coded).item()
    return Comparison(got.size, count, unit, largest, index, got_value, wanted_value)
