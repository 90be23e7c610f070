"""Compile-time values and tiling structs, as pyasc spells them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_origin

from ascendsim.asc.integers import INT32_LIMIT, Int32, Wide, watched
from ascendsim.asc.run_time import INTEGER_TYPES, RunTime, as_the_kernel_sees, runs_pyasc
from ascendsim_isa.formats.dtypes import DataType, as_dtype, int32, integer_range, to_element
from ascendsim_isa.spelling import letters, no_such_name

T = TypeVar("T")


class _ConstantInt(int):
    __slots__ = ()


class _ConstantFloat(float):
    __slots__ = ()


_MARKED: dict[type, type] = {int: _ConstantInt, float: _ConstantFloat}
_PLAIN = {marked: plain for plain, marked in _MARKED.items()}
# The kinds of int that a kernel may hold. In a vector function, each is just its value.
KERNEL_INTEGERS = frozenset({Int32, Wide, _ConstantInt, *INTEGER_TYPES})


class ConstExpr(Generic[T]):
    """Marks a compile-time value, which has Python's arithmetic. A kernel sees the value itself."""

    def __new__(cls, value: T) -> T:  # type: ignore[misc]
        if type(value) in _MARKED:
            return _MARKED[type(value)](value)  # type: ignore[no-any-return]
        return value


def unmarked(value: object) -> object:
    """The plain number behind `ConstExpr(number)`. Anything else is returned as it is."""
    if type(value) in _PLAIN:
        return _PLAIN[type(value)](value)
    return value


def is_const_expr(annotation: object) -> bool:
    if isinstance(annotation, str):  # Under `from __future__ import annotations`.
        return ConstExpr.__name__ in annotation
    return ConstExpr in (annotation, get_origin(annotation))


class Field:
    """A scalar member of a Struct."""

    if TYPE_CHECKING:  # An instance of the Struct holds the number itself.

        def __get__(self, instance: object, owner: type) -> Any: ...

    def __init__(
        self, dtype: DataType, default: object = 0, name: str | None = None, enum: object = None
    ) -> None:
        self.dtype = as_dtype(dtype)
        self.default = default

    def convert(self, label: str, value: Any) -> Any:
        if self.dtype.is_float():
            return as_the_kernel_sees(float(to_element(value, self.dtype)), self.dtype)
        if isinstance(value, RunTime) and runs_pyasc():
            return value.cast(self.dtype)
        low, high = integer_range(self.dtype)
        value = getattr(value, "value", value)
        if value != int(value) or not low <= value <= high:
            raise ValueError(f"{label} is {value}, which does not fit {self.dtype}")
        if isinstance(value, Int32 | Wide):
            return self.watched(value)
        return as_the_kernel_sees(int(value), self.dtype)

    def watched(self, value: int) -> int:
        is_wide = integer_range(self.dtype)[1] >= INT32_LIMIT
        return Wide(value) if is_wide else watched(int(value))


class StructField(Field):
    """A member of a Struct that is itself a Struct."""

    def __init__(
        self, struct_cls: "type[Struct]", default: object = None, name: str | None = None
    ) -> None:
        self.default = default or struct_cls()

    def convert(self, label: str, value: Any) -> Any:
        return value.create_local()


class Struct:
    """A record of Fields to pass to a kernel. Each core gets a copy of its own."""

    _fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls, pack: int = 8) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        cls._fields = cls._fields | own

    def __init__(self, **values: object) -> None:
        defaults = {name: field.default for name, field in self._fields.items()}
        for name, value in (defaults | values).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self._fields:
            raise self._no_such_field(name)
        label = f"{type(self).__name__}.{name}"
        vars(self)[name] = self._fields[name].convert(label, value)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise self._no_such_field(name)

    def _no_such_field(self, name: str) -> AttributeError:
        meant = [field for field in self._fields if letters(field) == letters(name)]
        hint = f". Did you mean {meant[0]}?" if meant else ""
        return no_such_name(f"{type(self).__name__}.{name} is not a field{hint}")

    def create_local(self) -> "Struct":
        """A copy."""
        return type(self)(**vars(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


def _integer_fields(struct: Struct) -> Iterator[tuple[Struct, str, Field]]:
    """Each with its owner and its name, also those of the Structs inside."""
    for name, field in struct._fields.items():
        if isinstance(field, StructField):
            yield from _integer_fields(getattr(struct, name))
        elif not field.dtype.is_float():
            yield struct, name, field


def int32_values(struct: Struct) -> list[int]:
    fields = _integer_fields(struct)
    return [getattr(owner, name) for owner, name, field in fields if field.dtype is int32]


def watch_fields(struct: Struct) -> None:
    """From now on, what is computed from its narrow integers warns if it outgrows 32 bits."""
    for owner, name, field in _integer_fields(struct):
        vars(owner)[name] = field.watched(getattr(owner, name))
