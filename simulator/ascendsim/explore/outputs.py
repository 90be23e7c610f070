"""Takes apart what a job returned, so that no part of it escapes the comparison of bits."""

import dataclasses
from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np

from ascendsim.host.arrays import Placeholder, as_numpy, is_array
from ascendsim.host.comparison import compare
from ascendsim.report.profile import Profile
from ascendsim_isa.formats.dtypes import Array

_PLAIN = (bool, int, float, complex, str)
_COMPARED_AT_ONCE = 1 << 15  # Elements.


class Outputs:
    """Each part goes by its place, such as `result[1].y`.

    `arrays` are the job's own, which its next run may write again; `copies` stay as they were.
    `plain` has numbers and text. `opaque` has the type of each part that cannot be compared.
    """

    def __init__(self, returned: object) -> None:
        self.arrays: dict[str, Array] = {}
        self.plain: dict[str, str] = {}
        self.opaque: dict[str, str] = {}
        self._add("result", returned, ())
        self.copies = {place: array.copy() for place, array in self.arrays.items()}

    def __bool__(self) -> bool:
        return bool(self.arrays or self.plain or self.opaque)

    def _add(self, place: str, value: object, holders: tuple[int, ...]) -> None:
        if value is None or isinstance(value, Profile) or id(value) in holders:
            return
        if _has_bits(value):
            self.arrays[place] = as_numpy(value)
        elif isinstance(value, bytes | bytearray):
            self.arrays[place] = np.frombuffer(bytes(value), np.uint8)
        elif type(value) in _PLAIN:
            self.plain[place] = repr(value)
        elif (parts := _parts_of(value)) is not None:
            for step, part in parts:
                self._add(place + step, part, (*holders, id(value)))
        else:
            self.opaque[place] = type(value).__name__

    def same_arrays(self, other: "Outputs") -> bool:
        if self.copies.keys() != other.copies.keys():
            return False
        return all(_identical(array, other.copies[place]) for place, array in self.copies.items())

    def difference_from(self, other: "Outputs") -> str:
        """How far the first array that differs is from the other's."""
        for place, array in self.copies.items():
            expected = other.copies.get(place)
            if expected is None or (array.shape, array.dtype) != (expected.shape, expected.dtype):
                return f"{place} has another shape or type"
            if not _identical(array, expected):
                return f"in {place}, {compare(array, expected)}{_largest_gap(array, expected)}"
        return "it has other arrays"

    def doubt_beside(self, other: "Outputs") -> str | None:
        """Why equal arrays would not show that the two results are the same."""
        for place, kind in (self.opaque | other.opaque).items():
            return f"{place} is of the type {kind}; return arrays, or lists or dicts of them"
        for place in self.plain | other.plain:
            if self.plain.get(place) != other.plain.get(place):
                return f"{place} differs from the default's, and is no array"
        return None


def _has_bits(value: object) -> bool:
    if isinstance(value, Placeholder):
        return False
    if is_array(value) or isinstance(value, np.generic):
        return not as_numpy(value).dtype.hasobject
    return False


def _parts_of(value: object) -> list[tuple[str, object]] | None:
    """What a container holds, each with the step that leads to it. None for any other object."""
    attributes = dict(getattr(value, "__dict__", {}))
    parts: list[tuple[str, object]] = []
    if isinstance(value, tuple | list):
        parts = [(f"[{index}]", item) for index, item in enumerate(value)]
    elif isinstance(value, Mapping):
        parts = [(f"[{key!r}]", item) for key, item in value.items()]
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Placeholder):
        for field in dataclasses.fields(value):
            attributes[field.name] = getattr(value, field.name, None)
    elif not isinstance(value, SimpleNamespace):
        return None
    if isinstance(attributes.get("profile"), Profile):
        attributes.pop("tiling", None)  # An operator's result names its tiling, which is no output.
    return parts + [(f".{name}", item) for name, item in attributes.items()]


def _largest_gap(first: Array, second: Array) -> str:
    """Near zero, a tiny difference is thousands of ulps, so it is also given as it is."""
    if first.dtype.kind not in "fiu":
        return ""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(np.subtract(first, second, dtype=np.float64))
    largest = np.max(gaps, initial=0, where=np.isfinite(gaps))
    return f". The largest finite difference is {largest:.3g}"


def _identical(first: Array, second: Array) -> bool:
    """In parts, which is several times quicker than making a copy of each whole array."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    first = first.reshape(-1)
    second = second.reshape(-1)
    parts = (slice(at, at + _COMPARED_AT_ONCE) for at in range(0, first.size, _COMPARED_AT_ONCE))
    return all(first[part].tobytes() == second[part].tobytes() for part in parts)
