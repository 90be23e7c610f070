"""Which attributes some code can read: those that it names, and those that are read for it."""

import types
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ascendsim.asc.reg import known_pure
from ascendsim.asc.reg.bytecode import Habit, Names

NAMES_OF_A_DEFINITION = ("__name__", "__qualname__")

# Python reads these itself: for `**options` and dict(options), and for isinstance.
_ALWAYS_READ = ("keys", "__bases__")
_HABITS_OF_NAMES = {
    "__dict__": Habit.READS_ANY_ATTRIBUTE,
    "format": Habit.READS_ANY_ATTRIBUTE | Habit.MAKES_TEXT,
    "format_map": Habit.READS_ANY_ATTRIBUTE | Habit.MAKES_TEXT,
    "file": Habit.MAKES_TEXT,  # As in print(x, file=collector).
    "print_register": Habit.MAKES_TEXT,  # From its label.
    "storage": Habit.USES_NUMPY,  # Of a DataType.
}
# Python uses most special attributes of a class at any time, but these only for one purpose.
SPECIAL_NAMES_OF_A_HABIT = {"__repr__": Habit.MAKES_TEXT, "__match_args__": Habit.READS_FIELDS}
_IMPLIED_NAMES = {"file": ("write", "flush"), "_asdict": ("_fields",)}
# Other special names, such as __globals__, lead to places that the walk does not visit.
_HARMLESS_SPECIAL_NAMES = frozenset(
    {
        "__call__",
        "__class__",
        "__delattr__",
        "__dict__",
        "__getitem__",
        "__init__",
        "__name__",
        "__new__",
        "__post_init__",
        "__qualname__",
        "__setattr__",
    }
)
_WAYS_OUT = frozenset({"ag_frame", "cache_info", "cr_frame", "ctypes", "gi_frame", "mro"})


class UnprovedError(Exception):
    """The walk met something that it cannot see into. The argument, if any, names it."""


class Holder(NamedTuple):
    """An object, class, function or module. Only the attributes within reach matter."""

    owner: object
    attributes: Mapping[str, object]
    slots: dict[str, object]
    visited: set[str]
    whole: bool  # Code that the walk does not read may use any attribute.


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_closed_module(owner: object) -> bool:
    return type(owner) is types.ModuleType and owner.__name__ in known_pure.CLOSED_MODULES


def _belongs_to_the_dsl(owner: object) -> bool:
    if type(owner) is types.ModuleType:
        return known_pure.is_dsl_module(f"{owner.__name__}.")
    return known_pure.is_dsl_module(type(owner).__module__)


class Reach:
    """It grows as the walk meets more code."""

    def __init__(self) -> None:
        self.habits = Habit.NONE
        self._read = set(_ALWAYS_READ)
        # Fields of records, and attributes that are assigned to. Their values may go unread.
        self._touched: set[str] = set()

    def has(self, habits: Habit) -> bool:
        """Whether the code has any of these habits."""
        return bool(self.habits & habits)

    def note_code(self, names: Names) -> None:
        if names.unknown:
            raise UnprovedError(names.unknown[0])
        self.habits |= names.habits
        self.note_read(names.attributes)
        self.note_touched(names.assigned)

    def note_read(self, names: Iterable[str]) -> None:
        for name in names:
            _require_harmless(name)
            if name in _HABITS_OF_NAMES:
                self.habits |= _HABITS_OF_NAMES[name]
            if name in _IMPLIED_NAMES:
                self._read.update(_IMPLIED_NAMES[name])
            if name in NAMES_OF_A_DEFINITION or not is_special(name):
                self._read.add(name)

    def note_touched(self, names: Iterable[str]) -> None:
        for name in names:
            _require_harmless(name)
            if name == "__dict__":
                self.habits |= Habit.READS_ANY_ATTRIBUTE
            elif name in NAMES_OF_A_DEFINITION or not is_special(name):
                self._touched.add(name)

    def may_look_into(self, name: str) -> bool:
        """Whether the code can get hold of an attribute's value, or of text that shows it."""
        unnamed = Habit.READS_ANY_ATTRIBUTE | Habit.READS_FIELDS | Habit.MAKES_TEXT
        is_for_numpy = self.has(Habit.USES_NUMPY) and name in known_pure.NAMES_THAT_NUMPY_TRIES
        return name in self._read or self.has(unnamed) or is_for_numpy

    def wanted(self, holder: Holder) -> list[str]:
        """The attributes of `holder` that are within reach, and not yet visited."""
        names = [*holder.attributes, *holder.slots]
        wanted = [name for name in names if name in self._read or name in self._touched]
        if holder.whole or Habit.READS_ANY_ATTRIBUTE in self.habits:
            wanted += [name for name in names if _is_for_any_reader(holder, name)]
        if Habit.USES_NUMPY in self.habits and not is_closed_module(holder.owner):
            wanted += [name for name in names if name in known_pure.NAMES_THAT_NUMPY_TRIES]
        for name, habit in SPECIAL_NAMES_OF_A_HABIT.items():
            if name in holder.attributes and habit in self.habits:
                wanted.append(name)
        if issubclass(type(holder.owner), type | types.FunctionType):
            makes_text = Habit.MAKES_TEXT in self.habits
            for name in NAMES_OF_A_DEFINITION:
                if makes_text or name in self._read or name in self._touched:
                    wanted.append(name)
        return [name for name in dict.fromkeys(wanted) if name not in holder.visited]


def _require_harmless(name: str) -> None:
    if name in _WAYS_OUT or (is_special(name) and name not in _HARMLESS_SPECIAL_NAMES):
        raise UnprovedError(name)


def _is_for_any_reader(holder: Holder, name: str) -> bool:
    if holder.whole or not _belongs_to_the_dsl(holder.owner):
        return not is_special(name) and name != "_abc_impl"  # ABCs have a version number.
    # The DSL's private attributes, submodules and imports are no part of the language.
    return not name.startswith("_") and type(holder.attributes[name]) is not types.ModuleType
