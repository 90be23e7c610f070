"""Everything that a piece of Python can read, as a value that can be compared.

Equal fingerprints prove that the code will do the same again. The walk knows a fixed list of
kinds of object. When it meets any other, such as an iterator, a file or `os.environ`, it gives
up: there is then no proof, and the caller runs the code again.
"""

import collections
import enum
import functools
import hashlib
import operator
import struct
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ascendsim.asc.integers import Int32
from ascendsim.asc.pipe import TBuf, TPipe
from ascendsim.asc.queues import TQue, TQueBind
from ascendsim.asc.reg import known_pure
from ascendsim.asc.reg.bytecode import names_in
from ascendsim.asc.reg.symbols import OpenLoop
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from ascendsim_isa.dtypes import DataType
from ascendsim_isa.places import GmArray

Key = object  # Anything that can be hashed.

_MOST_OBJECTS = 20_000
_ABSENT = object()
_ATOMS = frozenset({type(None), bool, int, Int32, str, bytes, DataType})
_SEQUENCES = (tuple, frozenset, list, set, collections.deque)
_FIELD_OF_A_NAMED_TUPLE = type(vars(NamedTuple("Probe", [("field", int)]))["field"])
_BUILTIN_METHODS = (
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
)
# All that a vector function can learn of a place in GM is its type and its size.
_GM_FIELDS: dict[type, tuple[str, ...]] = {
    GlobalAddress: ("dtype", "offset", "array"),
    GlobalTensor: ("dtype", "offset", "given_end"),
}
# Naming one of these reads attributes that the code does not name.
_READS_ANY_ATTRIBUTE = frozenset({"__dict__", "format", "format_map"})
# Other special names, such as __globals__, lead to places that the walk does not visit.
_HARMLESS_SPECIAL_NAMES = frozenset(
    f"__{name}__"
    for name in ("call", "class", "delattr", "getitem", "init", "new", "post_init", "setattr")
)
_NEVER_CALLED = ("__annotate__", "__annotate_func__", "__dict__", "__orig_bases__", "__weakref__")
_NAMES_OF_A_DEFINITION = ("__name__", "__qualname__")
_WAYS_OUT = frozenset({"gi_frame", "mro"})


class _UnprovedError(Exception):
    """The walk met something that it cannot see into."""


def exact(number: object) -> Key:
    """A number as a key that tells 0.0 from -0.0, 1 from 1.0, and finds a NaN again."""
    if isinstance(number, np.generic):
        return type(number), number.dtype, number.tobytes()
    if isinstance(number, float):
        return float, struct.pack("d", number)
    return type(number), number


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _read_slot(slot: Any, owner: object) -> object:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return _ABSENT


def _read_cell(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _belongs_to_the_dsl(owner: object) -> bool:
    if isinstance(owner, types.ModuleType):
        return known_pure.is_dsl_module(f"{owner.__name__}.")
    return known_pure.is_dsl_module(type(owner).__module__)


class _Holder(NamedTuple):
    """An object, class, function or module. Only the attributes that some code names matter."""

    owner: object
    attributes: Mapping[str, object]
    slots: dict[str, object]
    visited: set[str]
    whole: bool  # Code that the walk does not read may use any attribute.


class Fingerprint:
    """`key` is None if there is no proof, and `obstacle` then says what stood in the way."""

    def __init__(self, values: Iterable[object] = (), frames: Iterable[types.FrameType] = ()):
        self.tensors: list[LocalTensor] = []
        self.variables: dict[str, Key] = {}  # Of the frames, to say which of them changed.
        self.makes_iterators = False
        self.obstacle = ""
        self.key: Key | None = None
        self._numbers: dict[int, int] = {}
        self._met: list[object] = []  # Keeps every id in `_numbers` taken.
        self._holders: list[_Holder] = []
        self._names: dict[str, None] = {}
        self._reads_any_attribute = False
        self._last_name = "an argument"
        # Each read of something that can change, so that `still_holds` can repeat it.
        self._readers: list[Callable[[], object]] = []
        self._results: list[object] = []
        self._containers: list[tuple[Collection[object], tuple[object, ...]]] = []
        self._repeatable = True
        try:
            parts = [self._of(value) for value in values]
            parts += [self._of_frame(frame) for frame in frames]
            self.key = (*parts, *self._of_attributes())
        except (_UnprovedError, RecursionError):
            self.obstacle = self._last_name

    def still_holds(self) -> bool:
        """Whether every place that the walk read holds the same object. Much faster than a walk."""
        if not all(map(operator.is_, map(operator.call, self._readers), self._results)):
            return False
        for container, items in self._containers:
            if len(container) != len(items) or not all(map(operator.is_, container, items)):
                return False
        return self._repeatable

    def _read(self, function: Callable[..., object], *arguments: object) -> object:
        reader = functools.partial(function, *arguments)
        self._readers.append(reader)
        self._results.append(reader())
        return self._results[-1]

    def _items(self, container: Collection[object]) -> tuple[object, ...]:
        items = tuple(container)
        self._containers.append((container, items))
        return items

    def _of(self, value: Any) -> Key:
        kind = type(value)
        if kind in _ATOMS:
            return kind, value
        if kind is float:
            return exact(value)
        if value is _ABSENT:
            return value
        if kind is tuple:
            return kind, *map(self._of, value)
        if known_pure.is_pure(value):
            self.makes_iterators |= any(value is x for x in known_pure.ITERATOR_MAKERS)
            self._reads_any_attribute |= any(value is x for x in known_pure.ATTRIBUTE_READERS)
            return kind, value
        if id(value) in self._numbers:
            return "met before", self._numbers[id(value)]
        if len(self._met) > _MOST_OBJECTS:
            raise _UnprovedError
        self._numbers[id(value)] = len(self._met)
        self._met.append(value)
        return kind, self._of_new(value, kind)

    def _of_new(self, value: Any, kind: type) -> Key:
        if known_pure.is_pure(kind) and issubclass(kind, np.generic) and kind is not np.void:
            return exact(value)
        if kind is range or kind is complex or issubclass(kind, np.dtype):
            return repr(value)
        if kind is slice:
            return self._of((value.start, value.stop, value.step))
        if kind is np.ndarray and not value.dtype.hasobject:
            self._repeatable = False
            return value.shape, value.dtype, hashlib.blake2b(value.tobytes()).digest()
        if kind is types.FunctionType:
            return self._of_function(value)
        if kind is types.ModuleType:
            self._hold(value, vars(value))
            return value
        if issubclass(kind, type):
            return self._of_class(value)
        if known_pure.is_dsl_module(kind.__module__):
            return self._of_dsl_object(value, kind)
        if (wrapped := self._wrapped_by(value, kind)) is not _ABSENT:
            return self._of(wrapped)
        return self._of_instance(value, kind)

    def _wrapped_by(self, value: Any, kind: type) -> object:
        """What one of Python's own wrappers stands for."""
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
        if kind in _BUILTIN_METHODS:
            if value.__objclass__ not in known_pure.TRANSPARENT_TYPES:
                raise _UnprovedError
            return value.__objclass__, value.__name__
        if kind is types.BuiltinMethodType and type(value.__self__) in (list, dict, tuple, str):
            self._note_names([value.__name__])
            return value.__self__, value.__name__
        return _ABSENT

    def _of_dsl_object(self, value: Any, kind: type) -> Key:
        if kind is LocalTensor:
            self.tensors.append(value)
            for field in ("dtype", "address", "given_end"):
                self._read(getattr, value, field)
            return value.dtype, value.get_length()
        if kind is OpenLoop:
            return value.number
        if kind is GmArray:
            return int(value.size_bytes)
        if kind in _GM_FIELDS:
            fields = [self._read(_read_slot, vars(kind)[name], value) for name in _GM_FIELDS[kind]]
            return self._of(tuple(fields))
        if kind in (TBuf, TPipe, TQue, TQueBind):
            raise _UnprovedError
        if hasattr(kind, "traced_as"):
            self._hold(value, vars(value))
            return self._of(self._read(value.traced_as))
        return self._of_instance(value, kind)

    def _of_instance(self, value: Any, kind: type) -> Key:
        """An object written in Python. One written in C is given away by its class's methods."""
        if not (known_pure.is_dsl_module(kind.__module__) or kind in known_pure.TRANSPARENT_TYPES):
            if known_pure.is_pure(kind):
                raise _UnprovedError  # Such as a `zip`.
            self._read(type, value)
        slots: dict[str, object] = {
            name: slot
            for base in reversed(kind.__mro__)
            for name, slot in vars(base).items()
            if type(slot) is types.MemberDescriptorType and not _is_special(name)
        }
        attributes: Any = {}
        if kind.__dictoffset__:
            attributes = self._read(object.__getattribute__, value, "__dict__")
        is_ours = any(known_pure.is_dsl_module(base.__module__) for base in kind.__mro__)
        self._hold(value, attributes, slots, whole=is_ours)
        return self._of(kind), self._of_contents(value, kind)

    def _of_contents(self, value: Any, kind: type) -> Key:
        for base in kind.__mro__:
            if base is dict:
                keys = self._items(dict.keys(value))
                return self._of((keys, self._items(dict.values(value))))
            if base in _SEQUENCES:
                if kind.__iter__ is not base.__iter__:  # type: ignore[attr-defined]
                    raise _UnprovedError
                return self._of((self._items(value), getattr(value, "maxlen", None)))
            if base in (int, float, complex, str, bytes):
                return self._of(base.__getnewargs__(value))  # type: ignore[union-attr]
            if issubclass(base, BaseException | np.generic | np.ndarray):
                raise _UnprovedError
        return None

    def _of_class(self, kind: type) -> Key:
        attributes = vars(kind)
        self._hold(kind, attributes)
        self._names.update(dict.fromkeys(attributes.get("__match_args__", ())))
        if issubclass(kind, enum.Enum):
            self._note_names(["_name_", "_value_", "_member_map_", "_missing_"])
        bases: Any = self._read(getattr, kind, "__bases__")
        if any(base in (*known_pure.ITERATOR_MAKERS, super) for base in bases):
            raise _UnprovedError
        # Python calls the special methods itself, so no code names them.
        special = [name for name in attributes if _is_special(name)]
        methods = [self._of_special(name, attributes) for name in special]
        return kind, self._of(bases), self._of(type(kind)), *methods

    def _of_special(self, name: str, attributes: Mapping[str, object]) -> Key:
        found = attributes[name]
        if name in _NEVER_CALLED:
            return None
        if not (callable(found) or hasattr(type(found), "__get__")):
            return None
        return name, self._of_member(self._read(attributes.get, name, _ABSENT))

    def _of_member(self, member: Any) -> Key:
        """An attribute of a class."""
        function = member.__func__ if type(member) in (staticmethod, classmethod) else member
        if type(function) is not types.FunctionType:
            return self._of(member)
        if function.__globals__.get("__name__") in known_pure.RECORD_MAKERS:
            return function, self._of(vars(function).get("__wrapped__"))
        return self._of(member)

    def _of_function(self, function: types.FunctionType) -> Key:
        code: Any = self._read(getattr, function, "__code__")
        held = [
            self._read(getattr, function, "__defaults__"),
            self._read(getattr, function, "__kwdefaults__"),
        ]
        self._hold(function, vars(function))
        parts = [self._of(tuple(held))]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._last_name = name
            parts.append(self._of(self._read(_read_cell, cell)))
        builtins = function.__builtins__  # type: ignore[attr-defined]
        return self._of_code(code, function.__globals__, builtins), *parts

    def _of_frame(self, frame: types.FrameType) -> Key:
        parts = []
        for name, value in frame.f_locals.items():
            self._last_name = name
            self.variables[name] = self._of(value)
            parts.append((name, self.variables[name]))
        return self._of_code(frame.f_code, frame.f_globals, frame.f_builtins), *parts

    def _of_code(
        self, code: types.CodeType, module: dict[str, object], builtins: dict[str, object]
    ) -> Key:
        names = names_in(code)
        if names.unknown:
            self._last_name = names.unknown[0]
            raise _UnprovedError
        self._note_names(names.attributes)
        parts = []
        for name in names.globals:
            self._last_name = name
            value = self._read(module.get, name, _ABSENT)
            if value is _ABSENT:
                value = self._read(builtins.get, name, _ABSENT)
            parts.append(self._of(value))
            self.variables.setdefault(name, parts[-1])
        return code, code.co_filename, *parts

    def _note_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name in _READS_ANY_ATTRIBUTE:
                self._reads_any_attribute = True
            elif name in _NAMES_OF_A_DEFINITION:
                self._names[name] = None
            elif name in _WAYS_OUT or (_is_special(name) and name not in _HARMLESS_SPECIAL_NAMES):
                self._last_name = name
                raise _UnprovedError
            elif not _is_special(name):
                self._names[name] = None

    def _hold(
        self,
        owner: object,
        attributes: Mapping[str, object],
        slots: dict[str, object] | None = None,
        whole: bool = False,
    ) -> None:
        is_module = type(owner) is types.ModuleType
        if not (is_module and attributes.get("__name__") in known_pure.CLOSED_MODULES):
            self._items(attributes.keys())  # So that a new attribute is noticed.
            if is_module and "__getattr__" in attributes:
                raise _UnprovedError
        self._holders.append(_Holder(owner, attributes, slots or {}, set(), whole))

    def _of_attributes(self) -> list[Key]:
        """An attribute can be a method, whose code names more attributes: go on until none does."""
        parts: list[Key] = []
        while True:
            before = len(parts)
            for number, holder in enumerate(self._holders):
                for name in self._wanted(holder):
                    holder.visited.add(name)
                    self._last_name = name
                    parts.append((number, name, self._of_attribute(holder, name)))
            if len(parts) == before:
                return parts

    def _wanted(self, holder: _Holder) -> list[str]:
        names = [*holder.attributes, *holder.slots]
        if holder.whole or self._reads_any_attribute:
            wanted = [name for name in names if self._is_worth_reading(holder, name)]
        else:
            wanted = [name for name in names if name in self._names]
        if isinstance(holder.owner, type | types.FunctionType):
            wanted += [name for name in _NAMES_OF_A_DEFINITION if name in self._names]
        return [name for name in dict.fromkeys(wanted) if name not in holder.visited]

    def _is_worth_reading(self, holder: _Holder, name: str) -> bool:
        if name in self._names:
            return True
        if holder.whole or not _belongs_to_the_dsl(holder.owner):
            return not _is_special(name)
        # The DSL's private attributes, submodules and imports are no part of the language.
        return not name.startswith("_") and type(holder.attributes[name]) is not types.ModuleType

    def _of_attribute(self, holder: _Holder, name: str) -> Key:
        if name in holder.slots:
            return self._of(self._read(_read_slot, holder.slots[name], holder.owner))
        if name not in holder.attributes:
            return self._of(self._read(getattr, holder.owner, name))
        found = self._read(holder.attributes.get, name, _ABSENT)
        return self._of_member(found) if isinstance(holder.owner, type) else self._of(found)
