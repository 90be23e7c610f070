"""Validation of the plain arguments of DSL calls."""

import operator
from collections.abc import Container, Iterable
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, bfloat16, float32

T = TypeVar("T")
UINT16_MAX = (1 << 16) - 1
# By the names of the class that is wanted and of the one given, since those lie above this module.
_WAYS_TO_GET = {
    ("LocalTensor", "GlobalTensor"): "a core computes only on its own memory: data_copy it first.",
    ("GlobalAddress", ""): "launch with a NumPy array; of an operator's result, with a field.",
}
UINT32_MAX = (1 << 32) - 1
DIVIDE_WHOLE = "divide with //: in Python, / gives a float."


def whole(value: Any, name: str, high: int = 1 << 62, low: int = 0, fix: str = "") -> int:
    """An integer field. A value out of range is refused, where a device would wrap it."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool | np.bool_):
        raise KernelError(
            "argument",
            f"{name} must be an integer, not {value}",
            fix="check the order of the arguments, or give the flag by its name.",
        )
    if type(value) is not int:
        try:
            value = operator.index(value)
        except TypeError:
            summary = f"{name} must be an integer, not {value!r}"
            advice = DIVIDE_WHOLE if isinstance(value, float) else ""
            raise KernelError("argument", summary, fix=advice) from None
    if not low <= value <= high:
        allowed = f"{low} to {high}" if high < 1 << 62 else f"{low} or more"
        raise KernelError(
            "argument",
            f"{name} is {value}; its legal range is {allowed}",
            rule="a field that overflows wraps on the device, and addresses the wrong place.",
            fix=fix,
        )
    return int(value)


def as_number(value: object) -> Any:
    """For the few integers that are often a truth value, such as the id of a ping-pong flag."""
    return int(value) if isinstance(value, bool | np.bool_) else value


def flag(value: object, name: str) -> bool:
    """True or False. A field of a Struct gives them as 1 and 0."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise KernelError("argument", f"{name} must be True or False, not {value!r}")
    return bool(value)


def of_type(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        found = type(value).__name__
        fix = _WAYS_TO_GET.get((kind.__name__, found)) or _WAYS_TO_GET.get((kind.__name__, ""), "")
        if issubclass(kind, Enum):
            fix = f"give a member, such as {kind.__name__}.{next(iter(kind)).name}."
            if issubclass(kind, int):
                fix += f" {kind.__name__}(number) makes one from the field of a Struct."
        summary = f"{name} must be of type {kind.__name__}, not {found}"
        raise KernelError("argument", summary, fix=fix)
    return value


def require_dtype(
    call: str,
    dtype: DataType,
    allowed: tuple[DataType, ...],
    not_modelled: Container[DataType] = (),
    fix: str = "",
) -> None:
    """The 950 has, or may have, the types in `not_modelled`; so their error makes no claim."""
    if dtype in allowed:
        return
    if dtype in not_modelled:
        summary = f"{call} is not modelled for {dtype}"
    else:
        summary = f"the 950 has no {call} for {dtype}"
    raise KernelError(
        "argument",
        summary,
        rule=f"{call} takes {', '.join(map(str, allowed))}.",
        fix=fix or _way_round(dtype, allowed),
    )


def _way_round(dtype: DataType, allowed: Container[DataType]) -> str:
    if float32 not in allowed and dtype.is_float():
        return "reinterpret the bits as an integer type of the same width."
    if dtype.is_float() and dtype.bits == 64:
        return "convert the array on the host, with array.astype(np.float32)."
    if dtype is bfloat16:
        return "cast to float32 first, and back afterwards."
    return "cast to one of those that holds every value exactly, and back afterwards."


def require_same_dtype(call: str, dtypes: Iterable[DataType]) -> None:
    distinct = list(dict.fromkeys(dtypes))
    if len(distinct) > 1:
        raise KernelError(
            "argument",
            f"the operands of {call} have different types: {' and '.join(map(str, distinct))}",
            fix="cast one of them, or use reinterpret_cast to keep the bits.",
        )


def require_operand_dtype(
    call: str, dtype: DataType, operand: str, found: DataType, allowed: tuple[DataType, ...]
) -> None:
    """An operand whose type follows from `dtype`, the type that the call works in."""
    if found in allowed:
        return
    if allowed == (dtype,):
        require_same_dtype(call, (dtype, found))
    raise KernelError(
        "argument",
        f"{operand} of {call} is {found}",
        rule=f"{call} of {dtype} takes {operand} as {' or '.join(map(str, allowed))}.",
        fix=f"make {operand} in that type.",
    )
