"""The functions and types whose results depend on their arguments alone.

A fingerprint need not look inside these. Whatever is missing here is merely traced again.
"""

import builtins
import collections
import dataclasses
import enum
import functools
import itertools
import logging
import math
import operator
import struct
import types
import typing
from abc import ABC, ABCMeta

import ml_dtypes
import numpy as np

from ascendsim.asc.reg.bytecode import Habit

# Types whose instances hold nothing but their contents and their attributes.
TRANSPARENT_TYPES = (
    object,
    type,
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    tuple,
    list,
    dict,
    set,
    frozenset,
    collections.deque,
    types.SimpleNamespace,
)
# Base classes that add no hidden state to an instance.
PLAIN_BASES = (
    ABC,
    ABCMeta,
    typing.Generic,
    typing.Protocol,
    type(typing.Protocol),
    enum.Enum,
    enum.EnumType,
    enum.IntEnum,
    enum.ReprEnum,
)

_BUILTINS = """abs all any bin bytearray callable divmod hash hex len max min next oct ord pow
print range reversed round slice sorted sum super"""
_ITERTOOLS = """accumulate chain combinations combinations_with_replacement compress count cycle
dropwhile filterfalse groupby islice pairwise permutations product repeat starmap takewhile
zip_longest"""
_NUMPY = """all allclose amax amin any append arange argmax argmin argsort around array array_equal
asarray ascontiguousarray broadcast_to can_cast clip concatenate count_nonzero cumprod cumsum diff
dot dtype eye finfo flatnonzero flip frombuffer full full_like geomspace hstack iinfo interp isclose
isscalar issubdtype linspace logspace max mean min ndarray ndim nonzero ones ones_like outer polyval
prod promote_types ravel repeat reshape result_type roll round searchsorted select shape size sort
squeeze stack std sum take tile transpose tril triu var vstack where zeros zeros_like"""
_OPERATORS = """abs add and_ floordiv getitem index invert itemgetter lshift mul neg not_ or_ pos
pow rshift sub truediv xor"""
# Like `print`, these return nothing, and speak only while a function is traced.
_LOGGING = "critical debug error exception info log warning"


def _named(owner: object, names: str) -> list[object]:
    return [getattr(owner, name) for name in names.split()]


def _is_error_type(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


_UFUNCS = [value for value in vars(np).values() if type(value) is np.ufunc]
# Each under what it may read of its arguments, or of the process, without naming it.
_PURE: dict[Habit, list[object]] = {
    Habit.NONE: [
        *(kind for kind in TRANSPARENT_TYPES if kind is not str),
        *PLAIN_BASES,
        *_named(builtins, _BUILTINS),
        *_named(operator, _OPERATORS),
        *_named(logging, _LOGGING),
        *_named(logging.Logger, _LOGGING),
        *filter(_is_error_type, vars(builtins).values()),
        *(value for name, value in vars(math).items() if callable(value) and name[0] != "_"),
        struct.pack,
        struct.unpack,
        struct.calcsize,
        functools.partial,
        functools.reduce,
        typing.Any,
        typing.cast,
        object.__new__,
        tuple.__new__,
        Ellipsis,
        NotImplemented,
    ],
    # These keep their place in a sequence where no variable shows it.
    Habit.MAKES_ITERATORS: [zip, map, filter, enumerate, iter, *_named(itertools, _ITERTOOLS)],
    Habit.MAKES_TEXT: [str, repr, ascii, format, chr, operator.mod],
    Habit.READS_ANY_ATTRIBUTE: [getattr, hasattr, setattr, vars],
    Habit.READS_FIELDS: [dataclasses.replace],
    Habit.TAKES_IDS: [id],
    Habit.TESTS_CLASSES: [isinstance, issubclass],
    Habit.USES_NUMPY: [*_named(np, _NUMPY), *_UFUNCS, ml_dtypes.finfo, ml_dtypes.iinfo],
}
_HABITS = {id(value): habit for habit, values in _PURE.items() for value in values}

# Given an object that is no array, NumPy looks for a method or an attribute of the same name.
NAMES_THAT_NUMPY_TRIES = frozenset(
    {
        *_NUMPY.split(),
        *(ufunc.__name__ for ufunc in _UFUNCS),
        *(name for name, x in vars(np.ndarray).items() if callable(x) and name[0] != "_"),
        "bit_count",
        "imag",
        "real",
        "type",
        "_type_",
        "_fields_",
        "__array__",
        "__array_priority__",
        "__array_wrap__",
        "__numpy_dtype__",
    }
)

_DSL_MODULES = ("ascendsim.asc.", "ascendsim_isa.")
# Modules in which no name is taken away, and none appears later but a submodule.
CLOSED_MODULES = frozenset({"ascendsim.asc", "ascendsim.asc.reg", "math", "ml_dtypes", "numpy"})


def habit_of(pure: object) -> Habit | None:
    if isinstance(pure, type) and issubclass(pure, np.generic):
        return Habit.USES_NUMPY
    return _HABITS.get(id(pure))


def is_record_method(function: types.FunctionType) -> bool:
    """Whether Python wrote this into a record or an enumeration, to read only its fields."""
    module = function.__globals__.get("__name__")
    name = function.__code__.co_qualname
    if module == "collections":
        return name.startswith("namedtuple.")
    if module == "typing":
        return name == "_no_init_or_replace_init"
    return module in ("dataclasses", "enum", "reprlib")


def builtins_of(function: types.FunctionType) -> dict[str, object]:
    # mypy knows this attribute on a first run, but loses it in its cache.
    names: dict[str, object] = function.__builtins__  # type: ignore[attr-defined, unused-ignore]
    return names


def is_constructor_of_a_named_tuple(function: types.FunctionType) -> bool:
    return function.__code__.co_names == ("_tuple_new",) and not builtins_of(function)


def is_written_by_dataclass(code: types.CodeType) -> bool:
    return code.co_qualname.startswith("__create_fn__.")


def hides_state(kind: type) -> bool:
    """Whether an instance holds more than the walk can see, as a `zip` does."""
    if kind in TRANSPARENT_TYPES or kind in PLAIN_BASES or is_dsl_module(kind.__module__):
        return False
    return is_pure(kind)


def is_dsl_module(name: object) -> bool:
    return isinstance(name, str) and name.startswith(_DSL_MODULES)


def is_pure(value: object) -> bool:
    if id(value) in _HABITS:
        return True
    if type(value) is types.FunctionType:
        # While a function is traced no core is running, so the DSL has no state to read.
        return is_dsl_module(value.__globals__.get("__name__"))
    if issubclass(type(value), type):
        kind = typing.cast(type, value)
        is_scalar_type = issubclass(kind, np.generic) and kind.__module__ in CLOSED_MODULES
        return is_scalar_type or is_dsl_module(kind.__module__)
    return issubclass(type(value), enum.Enum) and is_dsl_module(type(value).__module__)
