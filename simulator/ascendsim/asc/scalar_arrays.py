"""asc.array: a few numbers on the scalar unit's stack."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ascendsim.asc.arguments import whole
from ascendsim.asc.run_time import as_the_kernel_sees
from ascendsim.check.undefined import Origin, UndefinedScalar
from ascendsim.execute.opaque import Opaque
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, as_dtype, to_element
from ascendsim_isa.source import here

_MOST_ELEMENTS = 1 << 16  # Far more than the stack of a core holds.


class ScalarArray:
    """What asc.array gives. Its elements take the array's type as they are stored."""

    def __init__(self, dtype: DataType, length: int) -> None:
        self.dtype = dtype
        origin = Origin(
            "nothing has written that element of an asc.array",
            "give the array a fill_value, or write the element first.",
            (("made", here()),),
        )
        self._elements: list[Any] = [UndefinedScalar(origin)] * length

    def __len__(self) -> int:
        return len(self._elements)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Any:
        element = self._elements[self._checked(index)]
        if isinstance(element, Opaque):
            return element
        return as_the_kernel_sees(element, self.dtype)

    def __setitem__(self, index: int, value: object) -> None:
        self._elements[self._checked(index)] = self._converted(value)

    def _converted(self, value: object) -> Any:
        if isinstance(value, Opaque):
            return value
        if self.dtype.is_int() and isinstance(value, float) and np.isfinite(value):
            value = int(value)  # As an assignment in C does.
        with np.errstate(all="ignore"):
            element = to_element(value, self.dtype)
        return int(element) if self.dtype.is_int() else float(element)

    def _checked(self, index: int) -> int:
        position = whole(index, "the index", low=-(1 << 62))
        if not 0 <= position < len(self):
            raise KernelError("bounds", f"element {position} is outside an array of {len(self)}")
        return position


def array(
    dtype: DataType, length_or_values: int | Iterable[Any], fill_value: object = None
) -> ScalarArray:
    """Scalars of one type: the given values, or a number of them, undefined unless filled."""
    if isinstance(length_or_values, Iterable):
        if fill_value is not None:
            raise KernelError("argument", "asc.array takes values or a fill_value, but not both")
        values = list(length_or_values)
        length = len(values)
    else:
        length = whole(length_or_values, "the length of an array", _MOST_ELEMENTS, 1)
        values = [] if fill_value is None else [fill_value] * length
    made = ScalarArray(as_dtype(dtype), length)
    for index, value in enumerate(values):
        made[index] = value
    return made
