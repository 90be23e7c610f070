"""The functions and types whose results depend on their arguments alone.

A fingerprint need not look inside these. Whatever is missing here is merely traced again.
"""

import builtins
import collections
import enum
import math
import operator
import struct
import types
import typing
from abc import ABC, ABCMeta

import ml_dtypes
import numpy as np

# Types whose instances hold nothing but their contents and their attributes.
TRANSPARENT_TYPES = (
    *(object, type, bool, int, float, complex, str, bytes, tuple, list, dict, set, frozenset),
    *(collections.deque, types.SimpleNamespace),
)
# These keep their place in a sequence where no variable shows it.
ITERATOR_MAKERS = (zip, map, filter, enumerate, iter)
# With these, code can read an attribute that it does not name.
ATTRIBUTE_READERS = (getattr, hasattr, vars)

_BUILTINS = """abs all any bin bytearray callable chr divmod format hash hex id isinstance
issubclass len max min next oct ord pow print range repr reversed round slice sorted sum super
setattr"""
_NUMPY = """arange array asarray clip dtype finfo full iinfo max min ones prod round select shape
size squeeze sum where zeros ndarray"""
_OPERATORS = "add and_ floordiv index lshift mod mul neg or_ pow rshift sub truediv xor"
_BASES = (ABC, ABCMeta, typing.Generic, enum.Enum, enum.EnumType, enum.IntEnum, enum.ReprEnum)


def _is_error_type(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


_PURE = [
    *TRANSPARENT_TYPES,
    *ITERATOR_MAKERS,
    *ATTRIBUTE_READERS,
    *_BASES,
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(getattr(np, name) for name in _NUMPY.split()),
    *(getattr(operator, name) for name in _OPERATORS.split()),
    *filter(_is_error_type, vars(builtins).values()),
    *(value for value in vars(np).values() if type(value) is np.ufunc),
    *(value for name, value in vars(math).items() if callable(value) and name[0] != "_"),
    *(struct.pack, struct.unpack, ml_dtypes.finfo, ml_dtypes.iinfo),
    *(typing.Any, object.__new__, tuple.__new__, Ellipsis, NotImplemented),
]
_PURE_IDS = frozenset(map(id, _PURE))

_DSL_MODULES = ("ascendsim.asc.", "ascendsim_isa.")
# The methods that these write into a record or an enumeration only read its fields.
RECORD_MAKERS = frozenset({"collections", "dataclasses", "enum", "reprlib", "typing"})
# Modules in which a name does not appear later.
CLOSED_MODULES = frozenset({"ascendsim.asc", "ascendsim.asc.reg", "math", "ml_dtypes", "numpy"})


def is_dsl_module(name: object) -> bool:
    return isinstance(name, str) and name.startswith(_DSL_MODULES)


def is_pure(value: object) -> bool:
    if id(value) in _PURE_IDS:
        return True
    if type(value) is types.FunctionType:
        # While a function is traced no core is running, so the DSL has no state to read.
        return is_dsl_module(value.__globals__.get("__name__"))
    if issubclass(type(value), type):
        kind = typing.cast(type, value)
        is_scalar_type = issubclass(kind, np.generic) and kind.__module__ in CLOSED_MODULES
        return is_scalar_type or is_dsl_module(kind.__module__)
    return issubclass(type(value), enum.Enum) and is_dsl_module(type(value).__module__)
