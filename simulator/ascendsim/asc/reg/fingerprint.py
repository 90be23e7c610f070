"""Everything that a piece of Python can read, as a value that can be compared.

Equal fingerprints prove that the code will do the same again. The walk knows a fixed list of
kinds of object. When it meets any other, such as an iterator, a file or `os.environ`, it gives
up: there is then no proof, and the caller runs the code again.
"""

import abc
import collections
import enum
import hashlib
import logging
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ascendsim.asc.pipe import TPipe
from ascendsim.asc.queues import TQue, TQueBind
from ascendsim.asc.reg import contents, known_pure
from ascendsim.asc.reg.bytecode import Habit, names_in
from ascendsim.asc.reg.contents import Key, exact
from ascendsim.asc.reg.guards import ABSENT, Guards
from ascendsim.asc.reg.reach import (
    SPECIAL_NAMES_OF_A_HABIT,
    Holder,
    Reach,
    UnprovedError,
    is_closed_module,
    is_special,
)
from ascendsim.asc.reg.symbols import OpenLoop
from ascendsim.asc.scratch import TBuf
from ascendsim.asc.structs import KERNEL_INTEGERS
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.places import GmArray

_MOST_OBJECTS = 20_000
_ATOMS = frozenset({type(None), bool, int, *KERNEL_INTEGERS, str, bytes, DataType})
_SEQUENCES = (tuple, frozenset, list, set, collections.deque)
# All that a vector function can learn of a place in GM is its type and its size.
_GM_FIELDS: dict[type, tuple[str, ...]] = {
    GlobalAddress: ("dtype", "offset", "array"),
    GlobalTensor: ("dtype", "offset", "given_end"),
}
_NEVER_CALLED = (
    "__annotate__",
    "__annotate_func__",
    "__dict__",
    "__getnewargs__",
    "__orig_bases__",
    "__weakref__",
)
# With one of these, an object shows NumPy some memory, or another object.
_RAW_MEMORY = ("__array_interface__", "__array_struct__")


class Fingerprint:
    """`key` is None if there is no proof, and `obstacle` then says what stood in the way.

    While all guards hold, another walk would give the same key. The `launch_guards` are those on
    the simulator's own modules and on Python's builtins, which no kernel changes as it runs.
    """

    def __init__(self, values: Iterable[object] = (), frames: Iterable[types.FrameType] = ()):
        self.tensors: list[LocalTensor] = []
        self.variables: dict[str, Key] = {}  # Globals and locals, to say which of them changed.
        self.guards = Guards()
        self.launch_guards = Guards()
        self.reach = Reach()
        self.obstacle = ""
        self.key: Key | None = None
        self._numbers: dict[int, int] = {}
        self._met: list[object] = []  # Keeps every id in `_numbers` taken.
        self._integers: set[int] = set()
        self._holders: list[Holder] = []
        self._large_arrays: list[str] = []  # The attributes that hold them.
        self._last_name = "an argument"
        try:
            parts = [self._of(value) for value in values]
            parts += [self._of_frame(frame) for frame in frames]
            parts += self._of_attributes()
            self._require_enough_seen()
            self._guard_against_additions()
            self.key = (*parts, *self._of_process())
        except UnprovedError as error:
            self.obstacle = str(error) or self._last_name
        except RecursionError:
            self.obstacle = self._last_name

    def _of(self, value: Any) -> Key:
        kind = type(value)
        if kind in _ATOMS:
            if kind is int:
                self._integers.add(value)
            elif kind is str and "%" in value:
                self.reach.habits |= Habit.MAKES_TEXT
            return kind, value
        if kind is float:
            return exact(value)
        if value is ABSENT:
            return value
        if kind is tuple:
            return kind, *map(self._of, value)
        if known_pure.is_pure(value):
            if habit := known_pure.habit_of(value):
                self.reach.habits |= habit
            return kind, value
        if id(value) in self._numbers:
            return "met before", self._numbers[id(value)]
        if len(self._met) > _MOST_OBJECTS:
            raise UnprovedError
        self._numbers[id(value)] = len(self._met)
        self._met.append(value)
        return kind, self._of_new(value, kind)

    def _of_new(self, value: Any, kind: type) -> Key:
        is_numpy_scalar = issubclass(kind, np.generic) and known_pure.is_pure(kind)
        if is_numpy_scalar or kind is np.ndarray or issubclass(kind, np.dtype):
            return self._of_numpy_object(value)
        if kind is range or kind is complex:
            return repr(value)
        if kind is types.FunctionType:
            return self._of_function(value)
        if kind is types.ModuleType:
            if "__getattr__" in vars(value) and not is_closed_module(value):
                raise UnprovedError
            self._hold(value, vars(value))
            return value
        if issubclass(kind, type):
            return self._of_class(value)
        if known_pure.is_dsl_module(kind.__module__):
            return self._of_dsl_object(value, kind)
        if kind is logging.Logger or kind is logging.RootLogger:
            self._hold(value, vars(value))
            self._hold(logging.Logger, vars(logging.Logger))
            return value
        if kind is contents.MEMOISED_FUNCTION and contents.can_see_into_caches():
            self._hold(value, vars(value))
            return self._of(tuple(self.guards.listed(contents.remembered_by, value)))
        if kind is types.BuiltinMethodType and type(value.__self__) in (list, dict, tuple, str):
            self.reach.note_read([value.__name__])
            return self._of(value.__self__), value.__name__
        wrapped = contents.wrapped_by(value)
        if wrapped is not ABSENT:
            return self._of(wrapped)
        return self._of_instance(value, kind)

    def _of_numpy_object(self, value: Any) -> Key:
        self.reach.habits |= Habit.USES_NUMPY
        dtype = value if isinstance(value, np.dtype) else value.dtype
        if not contents.is_plain_dtype(dtype) or contents.is_large_array(value):
            raise UnprovedError
        if value is dtype:
            return repr(dtype)
        if isinstance(value, np.generic):
            return exact(value)
        self.guards.attribute(value, "dtype")
        layout = self.guards.equal_result(contents.layout_of, value)
        data = self.guards.equal_result(np.ndarray.tobytes, value)
        self._hold(value, {}, {"base": vars(np.ndarray)["base"]})
        return dtype.type, dtype.str, layout, hashlib.blake2b(data).digest()

    def _of_dsl_object(self, value: Any, kind: type) -> Key:
        if kind is LocalTensor:
            self.tensors.append(value)
            for field in ("dtype", "address", "given_end"):
                self.guards.attribute(value, field)
            return value.dtype, value.get_length()
        if kind is OpenLoop:
            return value.number
        if kind is GmArray:
            return int(value.size_bytes)
        if kind in _GM_FIELDS:
            fields = [self.guards.slot(vars(kind)[name], value) for name in _GM_FIELDS[kind]]
            return self._of(tuple(fields))
        if kind in (TBuf, TPipe, TQue, TQueBind):
            raise UnprovedError
        if hasattr(kind, "traced_as"):
            self._hold(value, vars(value))
            return self._of(self.guards.same_result(kind.traced_as, value))
        return self._of_instance(value, kind)

    def _of_instance(self, value: object, kind: type) -> Key:
        """An object written in Python. One written in C is given away by its class's methods."""
        if any(map(known_pure.hides_state, kind.__mro__)):
            raise UnprovedError
        if not (known_pure.is_dsl_module(kind.__module__) or kind in known_pure.TRANSPARENT_TYPES):
            self.guards.same_result(type, value)
        slots: dict[str, object] = {
            name: slot
            for base in reversed(kind.__mro__)
            for name, slot in vars(base).items()
            if type(slot) is types.MemberDescriptorType and not is_special(name)
        }
        attributes = {}
        if kind.__dictoffset__:
            attributes = self.guards.same_result(object.__getattribute__, value, "__dict__")
            self.guards.names(attributes)
        is_ours = any(known_pure.is_dsl_module(base.__module__) for base in kind.__mro__)
        self._hold(value, attributes, slots, whole=is_ours)
        return self._of(kind), self._of_contents(value, kind)

    def _of_contents(self, value: Any, kind: type) -> Key:
        for base in kind.__mro__:
            if base is dict:
                keys = self.guards.items(dict.keys(value))
                return self._of((keys, self.guards.items(dict.values(value))))
            if base in _SEQUENCES:
                if kind.__iter__ is not base.__iter__:  # type: ignore[attr-defined]
                    raise UnprovedError
                return self._of((self.guards.items(value), getattr(value, "maxlen", None)))
            if base in (int, float, complex, str, bytes):
                return self._of(base.__getnewargs__(value))  # type: ignore[union-attr]
        return None

    def _of_class(self, kind: type) -> Key:
        attributes = vars(kind)
        self._hold(kind, attributes)
        self.guards.names(attributes)
        self.reach.note_touched(attributes.get("__match_args__", ()))
        self.reach.note_touched(attributes.get("__dataclass_fields__", ()))
        if issubclass(kind, enum.Enum):
            self.reach.note_read(["_name_", "_value_", "_member_map_", "_missing_"])
        bases = self.guards.attribute(kind, "__bases__")
        if super in bases:
            raise UnprovedError
        # Python calls the special methods itself, so no code names them.
        special = [name for name in attributes if is_special(name)]
        methods = [self._of_special(name, attributes) for name in special]
        return kind, self._of((bases, type(kind))), *methods

    def _of_special(self, name: str, attributes: Mapping[str, object]) -> Key:
        found = attributes[name]
        if name in _NEVER_CALLED or name in SPECIAL_NAMES_OF_A_HABIT:
            return None
        if not (callable(found) or hasattr(type(found), "__get__")):
            return None
        return name, self._of_member(self.guards.entry(attributes, name))

    def _of_member(self, member: Any) -> Key:
        """An attribute of a class."""
        function = member.__func__ if type(member) in (staticmethod, classmethod) else member
        if type(function) is types.FunctionType:
            if known_pure.is_record_method(function):
                return function, self._of(vars(function).get("__wrapped__"))
            if known_pure.is_constructor_of_a_named_tuple(function):
                return function, self._of(self.guards.attribute(function, "__defaults__"))
        return self._of(member)

    def _of_function(self, function: types.FunctionType) -> Key:
        code = self.guards.attribute(function, "__code__")
        self._hold(function, vars(function))
        parts = [self._of_defaults(function)]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._last_name = name
            parts.append(self._of(self.guards.cell(cell)))
            self.variables.setdefault(name, parts[-1])
        builtins = known_pure.builtins_of(function)
        return self._of_code(code, function.__globals__, builtins), *parts

    def _of_defaults(self, function: types.FunctionType) -> Key:
        parts = []
        if function.__defaults__ is not None:
            parts.append(self._of(self.guards.attribute(function, "__defaults__")))
        if function.__kwdefaults__ is not None:
            by_name = self.guards.attribute(function, "__kwdefaults__")
            self.guards.size(by_name)
            parts += [(name, self._of(self.guards.entry(by_name, name))) for name in by_name]
        return tuple(parts)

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
        if known_pure.is_written_by_dataclass(code):
            self.reach.note_touched(names.attributes + names.assigned)
        else:
            self.reach.note_code(names)
        parts = []
        for name in names.globals:
            self._last_name = name
            value = self.guards.entry(module, name)
            if value is ABSENT:
                value = self.launch_guards.entry(builtins, name)
            if type(value) is types.ModuleType and name in names.dotted:
                parts.append(self._of_part_of_module(value, names.dotted[name]))
            else:
                parts.append(self._of(value))
            self.variables.setdefault(name, parts[-1])
        return code, code.co_filename, *parts

    def _of_part_of_module(self, module: types.ModuleType, names: tuple[str, ...]) -> Key:
        """Code that only writes `np.sqrt` has no way to the rest of NumPy."""
        guards = (
            self.launch_guards if known_pure.is_dsl_module(f"{module.__name__}.") else self.guards
        )
        parts = []
        for name in names:
            self._last_name = f"{module.__name__}.{name}"
            value = guards.entry(vars(module), name)
            if value is ABSENT:
                raise UnprovedError
            parts.append(self._of(value))
        return tuple(parts)

    def _hold(
        self,
        owner: object,
        attributes: Mapping[str, object],
        slots: dict[str, object] | None = None,
        whole: bool = False,
    ) -> None:
        if any(name in attributes for name in _RAW_MEMORY):
            raise UnprovedError
        self._holders.append(Holder(owner, attributes, slots or {}, set(), whole))

    def _of_attributes(self) -> list[Key]:
        """An attribute can be a method, whose code names more attributes: go on until none does."""
        parts: list[Key] = []
        while True:
            before = len(parts)
            for number, holder in enumerate(self._holders):
                for name in self.reach.wanted(holder):
                    holder.visited.add(name)
                    self._last_name = name
                    parts.append((number, name, self._of_attribute(holder, name)))
            if len(parts) == before:
                return parts

    def _of_attribute(self, holder: Holder, name: str) -> Key:
        if name in holder.slots:
            found = self.guards.slot(holder.slots[name], holder.owner)
        elif name in holder.attributes:
            found = self.guards.entry(holder.attributes, name)
        else:
            found = self.guards.equal_result(getattr, holder.owner, name)
        if contents.is_large_array(found):
            self._large_arrays.append(name)
            return np.ndarray, id(found)
        if issubclass(type(holder.owner), type):
            return self._of_member(found)
        return self._of(found)

    def _require_enough_seen(self) -> None:
        """Only now, with all the code met, is it known whether what was passed over matters."""
        for name in self._large_arrays:
            if self.reach.may_look_into(name):
                raise UnprovedError(name)
        if self.reach.has(Habit.TESTS_CLASSES):
            for holder in self._holders:
                # isinstance asks an object for every member of such a class.
                is_protocol = holder.attributes.get("_is_protocol")
                if is_protocol and getattr(holder.owner, "_is_runtime_protocol", False):
                    raise UnprovedError(getattr(holder.owner, "__name__", ""))

    def _guard_against_additions(self) -> None:
        """A new attribute or default of a function matters only to code that survives its lack."""
        survives = self.reach.has(Habit.CATCHES_ERRORS | Habit.READS_ANY_ATTRIBUTE)
        for holder in self._holders:
            if is_closed_module(holder.owner):
                self.guards.size(holder.attributes)
            elif survives or type(holder.owner) is logging.Logger:
                self.guards.names(holder.attributes)
                if type(holder.owner) is types.FunctionType:
                    self.guards.attribute(holder.owner, "__defaults__")
                    self.guards.attribute(holder.owner, "__kwdefaults__")

    def _of_process(self) -> list[Key]:
        """State that belongs to no object which the code names."""
        reach = self.reach
        parts: list[Key] = []
        has_abcs = any(issubclass(type(value), abc.ABCMeta) for value in self._met)
        if reach.has(Habit.TESTS_CLASSES) and (has_abcs or reach.has(Habit.READS_FIELDS)):
            parts.append(self.guards.equal_result(abc.get_cache_token))  # `register` changes it.
        if reach.has(Habit.USES_NUMPY) and reach.has(Habit.MAKES_TEXT):
            parts.append(self.guards.equal_result(contents.numpy_print_options))
            if parts[-1] is None:
                raise UnprovedError("NumPy's print options")
        if reach.has(Habit.USES_NUMPY) and reach.has(Habit.CATCHES_ERRORS):
            parts.append(tuple(self.guards.equal_result(np.geterr).items()))
        if reach.has(Habit.TAKES_IDS):
            # A table by id tells apart objects that are otherwise equal.
            parts += [item for item in self._numbers.items() if item[0] in self._integers]
        return parts
