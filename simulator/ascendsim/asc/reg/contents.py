"""What is inside the objects of Python and NumPy that keep their state out of their attributes."""

import enum
import functools
import gc
import struct
import types
from typing import Any, NamedTuple

import numpy as np

from ascendsim.asc.reg import known_pure
from ascendsim.asc.reg.guards import ABSENT
from ascendsim.asc.reg.reach import UnprovedError

Key = object  # Anything that can be hashed.

# To compare a larger array on every call would take longer than to trace the function again.
LARGEST_ARRAY_BYTES = 1 << 20
MEMOISED_FUNCTION = type(functools.cache(abs))

_FIELD_OF_A_NAMED_TUPLE = type(vars(NamedTuple("Probe", [("field", int)]))["field"])
_BUILTIN_METHODS = (
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
)


def exact(number: object) -> Key:
    """A number as a key that tells 0.0 from -0.0, 1 from 1.0, and finds a NaN again."""
    if isinstance(number, np.generic):
        return type(number), number.dtype, number.tobytes()
    if isinstance(number, float):
        return float, struct.pack("d", number)
    return type(number), number


def is_plain_dtype(dtype: np.dtype[Any]) -> bool:
    """Equality of dtypes overlooks their metadata, and the names of fields can be changed."""
    is_compound = dtype.fields is not None or dtype.subdtype is not None
    return dtype.metadata is None and not is_compound and not dtype.hasobject


def is_large_array(value: object) -> bool:
    return type(value) is np.ndarray and value.nbytes > LARGEST_ARRAY_BYTES


def layout_of(array: np.ndarray[Any, Any]) -> Key:
    return array.shape, array.strides, array.flags.num


def numpy_print_options() -> str | None:
    """None if they hold a function, which could print anything."""
    options = np.get_printoptions()
    if options.get("formatter") or options.get("override_repr"):
        return None
    return repr(options)


def wrapped_by(value: Any) -> object:
    """What one of Python's own wrappers stands for; ABSENT for any other object."""
    kind = type(value)
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is functools.partial:
        return value.func, value.args, value.keywords, vars(value)
    if kind is property:
        return value.fget, value.fset
    if kind is enum.property:
        return value.fget
    if kind is staticmethod or kind is classmethod:
        return value.__func__
    if kind is types.MemberDescriptorType:
        return value.__name__
    if kind is _FIELD_OF_A_NAMED_TUPLE:
        return value.__reduce__()[1]
    if kind is slice:
        return value.start, value.stop, value.step
    if kind in _BUILTIN_METHODS:
        if value.__objclass__ not in known_pure.TRANSPARENT_TYPES:
            raise UnprovedError
        return value.__objclass__.__name__, value.__name__
    return ABSENT


def remembered_by(memoised: object) -> list[object]:
    """The function behind an lru_cache, and the arguments and results that it holds now.

    Only the garbage collector can list them. A cache without a limit shows them in a dict; one
    with a limit shows them one by one, beside a dict of links that adds nothing.
    """
    remembered = []
    for part in gc.get_referents(memoised):
        is_links = type(part) is dict and type(next(iter(part.values()), None)) is _LINK
        if not (is_links or part is vars(memoised) or id(part) in _MACHINERY):
            remembered.append(part)
    return remembered


def _probe(maxsize: int | None) -> Any:
    memoised = functools.lru_cache(maxsize)(str.upper)
    memoised("argument")
    return memoised


_PARTS = gc.get_referents(_probe(1))
_MACHINERY = {id(part): part for part in _PARTS if type(part) in (type, object)}
_LINK = next((x for x in _MACHINERY.values() if "_lru_list_elem" in repr(x)), None)


@functools.cache
def can_see_into_caches() -> bool:
    """Whether `remembered_by` works on this version of Python."""
    limited = remembered_by(_probe(1))
    unlimited = remembered_by(_probe(None))
    return "ARGUMENT" in limited and any(
        type(part) is dict and "ARGUMENT" in part.values() for part in unlimited
    )
