"""The run-time numbers of a pyasc program: an int or a float that computes as the device's does.

An operation has the type of its first run-time operand, and the other is converted to that type.
An operation that pyasc lacks, such as `**`, is left to Python.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from ascendsim.asc.integers import warn
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import NO_CORE, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes
from ascendsim_isa.formats.dtypes import DataType, as_dtype, integer_range

T = TypeVar("T")
Operation = Callable[[Any, Any], Any]
_NUMBERS = (int, float, np.integer, np.floating)


class RunTime:
    """What integers and floats share. Each type of the device has a subclass of its own."""

    __slots__ = ()
    dtype: ClassVar[DataType]

    @classmethod
    def convert(cls, value: object) -> Any:
        """`value` in this type, as a plain Python number."""
        raise NotImplementedError

    def cast(self, dtype: DataType) -> Any:
        return number(self, dtype)

    astype = cast  # NumPy's name for it, which errors about scalars recommend.

    def max(self, other: object) -> Any:
        return self._pick(np.maximum, other)

    def min(self, other: object) -> Any:
        return self._pick(np.minimum, other)

    def _pick(self, choose: Operation, other: object) -> Any:
        if isinstance(other, Opaque):
            return other
        held = self.dtype.storage.type
        return number(choose(held(self.convert(self)), held(self.convert(other))), self.dtype)

    def __pos__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return number, (self.convert(self), self.dtype)


class DeviceLoop:
    """The trips of a loop that the device runs."""


def _is_number(value: object) -> bool:
    # Not isinstance, which the symbols of a vector function answer as if they were floats.
    return issubclass(type(value), _NUMBERS)


def _quotient(dividend: int, divisor: int) -> int:
    if divisor == 0:
        raise KernelError("argument", f"the run-time integer {dividend} is divided by 0")
    size = abs(dividend) // abs(divisor)
    return size if (dividend < 0) == (divisor < 0) else -size


def _remainder(dividend: int, divisor: int) -> int:
    return dividend - divisor * _quotient(dividend, divisor)


def _integer_method(
    in_python: Operation, on_device: Operation | None = None, reflected: bool = False
) -> Operation:
    on_device = on_device or in_python
    is_shift = in_python in (operator.lshift, operator.rshift)

    def method(self: "RunTimeInt", other: object) -> Any:
        if type(other) is not int and not _is_number(other):
            return NotImplemented
        left = int(self)
        if current() is NO_CORE:
            # A vector function shares its traces between equal integers, whatever their kind.
            return in_python(other, left) if reflected else in_python(left, other)
        kind = _INTEGERS[self.dtype]
        right = kind.convert(other)
        if reflected:
            left, right = right, left
        if is_shift and not 0 <= right < kind.dtype.bits:
            raise KernelError("argument", f"a shift of {kind.dtype} by {right} bits is undefined")
        return kind(kind.convert(on_device(left, right)))

    return method


def _comparison(compare: Operation) -> Operation:
    def method(self: RunTime, other: object) -> Any:
        if not _is_number(other):
            return NotImplemented
        left = self.convert(self)
        if type(left) is int and (type(other) is int or current() is NO_CORE):
            return RunTimeBool(compare(left, other))
        return RunTimeBool(compare(left, self.convert(other)))

    return method


class RunTimeInt(RunTime, int):
    __slots__ = ()
    legal: ClassVar[range]

    @classmethod
    def convert(cls, value: Any) -> int:
        if type(value) is not int:
            value = cls._whole_part(value)
        if value in cls.legal:
            return value  # type: ignore[no-any-return]
        wrapped: int = (value - cls.legal.start) % (1 << cls.dtype.bits) + cls.legal.start
        warn(
            f"{value} does not fit the {cls.dtype.bits}-bit int of pyasc, and wraps to {wrapped}. "
            "An operation has the type of its first run-time operand: make that one wider."
        )
        return wrapped

    @classmethod
    def _whole_part(cls, value: Any) -> int:
        if isinstance(value, int | np.integer):
            return int(value)
        exact = float(value)
        if not math.isfinite(exact):
            raise KernelError("argument", f"{exact} has no value as {cls.dtype}")
        if not exact.is_integer():
            warn(
                f"{exact} becomes {int(exact)}, since pyasc converts it to the {cls.dtype} that it "
                "meets. For a fraction, cast the integer first: n.cast(asc.float32)."
            )
        return int(exact)

    def ceildiv(self, other: object) -> Any:
        if isinstance(other, Opaque):
            return other
        divisor = self.convert(other)
        quotient = _quotient(int(self), divisor)
        is_rounded_down = _remainder(int(self), divisor) * divisor > 0
        if is_rounded_down:
            quotient += 1
        return number(quotient, self.dtype)

    def __neg__(self) -> Any:
        return 0 - self

    __add__ = __radd__ = _integer_method(operator.add)
    __mul__ = __rmul__ = _integer_method(operator.mul)
    __and__ = __rand__ = _integer_method(operator.and_)
    __or__ = __ror__ = _integer_method(operator.or_)
    __xor__ = __rxor__ = _integer_method(operator.xor)
    __sub__ = _integer_method(operator.sub)
    __rsub__ = _integer_method(operator.sub, reflected=True)
    __truediv__ = _integer_method(operator.truediv, _quotient)
    __rtruediv__ = _integer_method(operator.truediv, _quotient, reflected=True)
    __floordiv__ = _integer_method(operator.floordiv, _quotient)
    __rfloordiv__ = _integer_method(operator.floordiv, _quotient, reflected=True)
    __mod__ = _integer_method(operator.mod, _remainder)
    __rmod__ = _integer_method(operator.mod, _remainder, reflected=True)
    __lshift__ = _integer_method(operator.lshift)
    __rlshift__ = _integer_method(operator.lshift, reflected=True)
    __rshift__ = _integer_method(operator.rshift)
    __rrshift__ = _integer_method(operator.rshift, reflected=True)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = int.__hash__


def _float_method(operation: Operation, reflected: bool = False) -> Operation:
    def method(self: "RunTimeFloat", other: object) -> Any:
        if not _is_number(other):
            return NotImplemented
        left = np.float64(float(self))
        right = np.float64(self.convert(other))
        if reflected:
            left, right = right, left
        with np.errstate(all="ignore"):
            # float64 has over twice the digits of the others, so rounding twice changes nothing.
            return number(operation(left, right), self.dtype)

    return method


class RunTimeFloat(RunTime, float):
    __slots__ = ()

    @classmethod
    def convert(cls, value: Any) -> float:
        if type(value) is cls:
            return float(value)
        with np.errstate(all="ignore"):
            return float(cls.dtype.storage.type(float(value)))

    def __neg__(self) -> Self:
        return type(self)(-float(self))

    __add__ = __radd__ = _float_method(operator.add)
    __mul__ = __rmul__ = _float_method(operator.mul)
    __sub__ = _float_method(operator.sub)
    __rsub__ = _float_method(operator.sub, reflected=True)
    # In pyasc `//` on floats is `/`.
    __truediv__ = __floordiv__ = _float_method(operator.truediv)
    __rtruediv__ = __rfloordiv__ = _float_method(operator.truediv, reflected=True)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = float.__hash__


def _integer_type(dtype: DataType) -> type[RunTimeInt]:
    low, high = integer_range(dtype)
    members = {"__slots__": (), "dtype": dtype, "legal": range(low, high + 1)}
    return type(str(dtype), (RunTimeInt,), members)


def _float_type(dtype: DataType) -> type[RunTimeFloat]:
    return type(str(dtype), (RunTimeFloat,), {"__slots__": (), "dtype": dtype})


_SIGNED = (dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64)
_UNSIGNED = (dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64)
_FLOATS = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)
_INTEGERS = {dtype: _integer_type(dtype) for dtype in (*_SIGNED, *_UNSIGNED)}
_TYPES: dict[DataType, Any] = {**_INTEGERS, **{dtype: _float_type(dtype) for dtype in _FLOATS}}
_DTYPE_OF: dict[type, DataType] = {
    **{dtype.storage.type: dtype for dtype in _TYPES},
    int: dtypes.int32,
    float: dtypes.float32,
    np.float64: dtypes.float32,  # It is a Python float, and pyasc takes it for one.
}


class RunTimeBool(RunTimeInt):
    """The result of a comparison. What a branch on it assigns is known only at run time."""

    __slots__ = ()
    dtype = dtypes.int32
    legal = _INTEGERS[dtypes.int32].legal

    def __repr__(self) -> str:
        return repr(bool(self))


INTEGER_TYPES = frozenset({*_INTEGERS.values(), RunTimeBool})


def number(value: object, dtype: DataType) -> Any:
    """`value` as a run-time number of type `dtype`. An integer drops the fraction of a float."""
    kind = _TYPES.get(as_dtype(dtype))
    if kind is None:
        raise KernelError("argument", f"the scalar unit does not compute in {dtype}")
    if not _is_number(value) and not isinstance(value, np.generic):
        return value  # Such as the unknown scalar of a timing-only run.
    if issubclass(kind, int) and isinstance(value, float) and math.isfinite(value):
        value = math.trunc(value)
    return kind(kind.convert(value))


def at_run_time(value: object) -> Any:
    """A number as the device holds it: int32, float32, or a NumPy scalar's own type.

    Anything else is returned as it is.
    """
    kind = type(value)
    if kind is bool or kind is np.bool_:
        return RunTimeBool(bool(value))
    if kind in _DTYPE_OF:
        return number(value, _DTYPE_OF[kind])
    return value


def runs_pyasc() -> bool:
    """Whether the running kernel was written against `import asc`."""
    core = current()
    return core is not NO_CORE and core.launch.options.from_pyasc


def as_the_kernel_sees(value: T, dtype: DataType) -> T:
    """A number that the device provides: run-time in a pyasc program, and plain in any other."""
    if runs_pyasc() and dtype in _TYPES:
        return number(value, dtype)  # type: ignore[no-any-return]
    return value
