"""The parameter records of copies and of the mask/repeat form.

A record checks the type of each field as it is set. The call that takes it checks the ranges.
"""

import copy
import dataclasses
import difflib
import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, dataclass_transform, get_args

import numpy as np

from ascendsim.asc.arguments import DIVIDE_WHOLE
from ascendsim.asc.missing import snake_case
from ascendsim.execute.opaque import Opaque
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, as_dtype

Number = int | float | np.generic | Opaque
_BOOLEANS = (bool, np.bool_)


def _integer(value: Any) -> int:
    if isinstance(value, _BOOLEANS):
        raise TypeError
    return operator.index(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, _BOOLEANS) and operator.index(value) not in (0, 1):
        raise TypeError
    return bool(value)


def _number(value: object) -> object:
    if not isinstance(value, Number):
        raise TypeError
    return value


def _optional_dtype(value: object) -> DataType | None:
    if isinstance(value, Number):
        raise TypeError
    return None if value is None else as_dtype(value)


# By a field's annotation: what converts a value for it, and how to say what it takes.
_FIELD_KINDS: dict[object, tuple[Callable[[Any], object], str]] = {
    int: (_integer, "an integer"),
    bool: (_flag, "True or False"),
    Number: (_number, "a number"),
    DataType | None: (_optional_dtype, "a dtype"),
}


def _plain_twin(fields: tuple[dataclasses.Field[Any], ...]) -> Callable[..., object]:
    """A class with those fields that checks nothing. Kernels make records in their inner loops."""
    described = [(field.name, field.type, copy.copy(field)) for field in fields]
    return dataclasses.make_dataclass("Twin", described, repr=False, eq=False)


@dataclass_transform(field_specifiers=(dataclasses.field,))
class Record:
    """A dataclass that refuses a value of the wrong type, and a field that it does not have."""

    _kinds: ClassVar[dict[str, object]]
    __match_args__: ClassVar[tuple[str, ...]]  # The fields that may be given by their place.

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(cls))  # type: ignore[arg-type]
        cls._kinds = {field.name: field.type for field in fields}
        twin = _plain_twin(fields)
        usual_types = list(map(type, vars(twin()).values()))

        @functools.wraps(cls.__init__)
        def set_or_refuse(self: Record, *values: object, **named: object) -> None:
            try:
                given = vars(twin(*values, **named))
            except TypeError:
                self._refuse_arguments(len(values), list(named))
            object.__setattr__(self, "__dict__", given)
            # Values of the same types as the defaults need no check and no conversion.
            if list(map(type, given.values())) != usual_types:
                for name, value in given.items():
                    setattr(self, name, value)

        cls.__init__ = set_or_refuse  # type: ignore[method-assign, assignment]

    def __setattr__(self, name: str, value: object) -> None:
        kind = self._kinds.get(name)
        if type(value) is not kind:
            value = self._converted(name, value)
        self.__dict__[name] = value

    def _converted(self, name: str, value: object) -> object:
        self._require_field(name)
        kind: Any = self._kinds[name]
        if kind not in _FIELD_KINDS:  # An enumeration, or other records.
            if not isinstance(value, kind):
                names = [x.__name__ for x in get_args(kind) or [kind]]
                self._refuse(f"takes a {' or '.join(names)} for {name}, not {value!r}")
            return value
        convert, wanted = _FIELD_KINDS[kind]
        try:
            return convert(value)
        except TypeError:
            is_quotient = convert is _integer and isinstance(value, float)
            fix = DIVIDE_WHOLE if is_quotient else ""
            self._refuse(f"takes {wanted} for {name}, not {value!r}", fix)

    def _require_field(self, name: str) -> None:
        if name not in self._kinds:
            self._refuse(f"has no field {name}", self._right_spelling(name))

    def _refuse_arguments(self, positional: int, names: list[str]) -> NoReturn:
        for name in names:
            self._require_field(name)
        most = len(self.__match_args__)
        if positional > most:
            self._refuse(f"takes at most {most} values by their place, and is given {positional}")
        self._refuse("is given a field both by its place and by its name")

    def _right_spelling(self, name: str) -> str:
        close = difflib.get_close_matches(snake_case(name), self._kinds, 1)
        return f"write {close[0]}." if close else ""

    def _refuse(self, problem: str, fix: str = "") -> NoReturn:
        raise KernelError(
            "argument",
            f"{type(self).__name__} {problem}",
            rule=f"its fields are, in order: {', '.join(self._kinds)}.",
            fix=fix or "give each value by its field's name.",
        ) from None


class DataCopyParams(Record):
    """Bursts, with 16-bit fields. Strides are the gaps between bursts.

    For data_copy all count 32-byte blocks; for data_copy_pad they are as in DataCopyExtParams.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


class DataCopyExtParams(Record):
    """Bursts of `block_len` bytes. The gap in GM counts bytes, and that in UB 32-byte blocks."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


class DataCopyPadParams(Record):
    """Elements to put before and after each burst. `padding_value` holds the bits of one."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: Number = 0


class DataCopyPadExtParams(Record):
    """Elements to put before and after each burst; with `is_pad` they hold `padding_value`."""

    dtype: DataType | None = None
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: Number = 0


class BinaryRepeatParams(Record):
    """Distances in 32-byte blocks, start to start: between blocks, and between repeats."""

    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


class UnaryRepeatParams(Record):
    """As BinaryRepeatParams, for one source."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


class BrcbRepeatParams(Record):
    """As BinaryRepeatParams, for the destination of brcb."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8
