"""Compile-time values and tiling structs, as pyasc spells them."""

from typing import Any, ClassVar, Generic, TypeVar, get_origin

from ascendsim.asc.integers import Int32
from ascendsim_isa.dtypes import DataType, as_dtype, int32, integer_range, to_element

T = TypeVar("T")


class ConstExpr(Generic[T]):
    """Marks a compile-time value. Here every value is one, so a kernel sees the value itself."""

    def __new__(cls, value: T) -> T:  # type: ignore[misc]
        return value


def is_const_expr(annotation: object) -> bool:
    if isinstance(annotation, str):  # Under `from __future__ import annotations`.
        return ConstExpr.__name__ in annotation
    return ConstExpr in (annotation, get_origin(annotation))


def constant(prop: int) -> int:
    """The value of a compile-time constant, such as ONE_BLK_SIZE: here, the constant itself."""
    return prop


class Field:
    """A scalar member of a Struct."""

    def __init__(
        self, dtype: DataType, default: Any = 0, name: str | None = None, enum: Any = None
    ) -> None:
        self.dtype, self.default = as_dtype(dtype), default

    def convert(self, label: str, value: Any) -> Any:
        if self.dtype.is_float():
            return float(to_element(value, self.dtype))
        low, high = integer_range(self.dtype)
        value = getattr(value, "value", value)
        if value != int(value) or not low <= value <= high:
            raise ValueError(f"{label} is {value}, which does not fit {self.dtype}")
        return value if isinstance(value, Int32) else int(value)


class StructField(Field):
    """A member of a Struct that is itself a Struct."""

    def __init__(
        self, struct_cls: "type[Struct]", default: Any = None, name: str | None = None
    ) -> None:
        self.default = default or struct_cls()

    def convert(self, label: str, value: Any) -> Any:
        return value.create_local()


class Struct:
    """A record of Fields to pass to a kernel. Each core gets a copy of its own."""

    _fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls, pack: int = 8) -> None:
        cls._fields = cls._fields | {k: v for k, v in vars(cls).items() if isinstance(v, Field)}

    def __init__(self, **values: Any) -> None:
        for name, value in (
            {k: field.default for k, field in self._fields.items()} | values
        ).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        label = f"{type(self).__name__}.{name}"
        if name not in self._fields:
            raise AttributeError(f"{label} is not a field")
        vars(self)[name] = self._fields[name].convert(label, value)

    def create_local(self) -> "Struct":
        """A copy."""
        return type(self)(**vars(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def int32_fields(struct: Struct) -> dict[str, int]:
    return {
        name: vars(struct)[name]
        for name, field in struct._fields.items()
        if not isinstance(field, StructField) and field.dtype is int32
    }
