"""Numbers that a vector function does not know while it is traced."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ascendsim_isa.errors import KernelError
from ascendsim_isa.source import Site
from ascendsim_isa.vector.program import Formula


@dataclass(eq=False)
class OpenLoop:
    """One traced trip of a hardware loop. The next trip gets another, with the same number."""

    number: int
    trips: int
    site: Site
    trip: int = 0
    is_read: bool = False  # The counter's value was used, so this trip may be like no other.


def _on_this_trip(function: Callable[..., Any], swap: bool = False) -> Callable[..., Any]:
    """An operation that is not linear. It gives a plain number, which holds for one trip."""

    def apply(*operands: object) -> Any:
        numbers = [x.value() if type(x) is Index else x for x in operands]
        if swap:
            numbers.reverse()
        return function(*numbers)

    return apply


class Index:
    """A loop counter, or a sum of multiples of counters."""

    __array_ufunc__ = None

    def __init__(self, constant: int, strides: dict[OpenLoop, int]) -> None:
        self.constant = constant
        self.strides = strides

    def traced_as(self) -> tuple[object, ...]:
        return self.constant, *[(loop.number, stride) for loop, stride in self.strides.items()]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(counter, int)` holds."""
        return int

    def value(self) -> int:
        """What it is on the trips that are being traced. All their loops' trips then are."""
        value = self.constant
        for loop, stride in self.strides.items():
            loop.is_read = True
            value += loop.trip * stride
        return value

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, int | np.integer):
            return self.value() + other
        other = other if isinstance(other, Index) else Index(int(other), {})
        loops = self.strides | other.strides
        strides = {k: self.strides.get(k, 0) + other.strides.get(k, 0) for k in loops}
        return Index(self.constant + other.constant, strides)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int | np.integer):
            return self.value() * other
        if isinstance(other, Index) and other._innermost() > self._innermost():
            return other * self.value()  # An outer loop has fewer trips to trace.
        factor = int(other)
        return Index(self.constant * factor, {k: v * factor for k, v in self.strides.items()})

    def _innermost(self) -> int:
        return max((loop.number for loop in self.strides), default=0)

    def __floordiv__(self, other: Any) -> Any:
        if not isinstance(other, int | np.integer):
            return self.value() // other
        divisor = int(other)
        if any(stride % divisor for stride in self.strides.values()):
            return self.value() // divisor
        return Index(self.constant // divisor, {k: v // divisor for k, v in self.strides.items()})

    def __mod__(self, other: Any) -> Any:
        divisor = other.value() if isinstance(other, Index) else other
        if any(stride % divisor for stride in self.strides.values()):
            return self.value() % divisor
        return self.constant % divisor

    def __divmod__(self, other: object) -> tuple[Any, Any]:
        return self // other, self % other

    def __lshift__(self, bits: int) -> Any:
        return self * (1 << operator.index(bits))

    def __rshift__(self, bits: int) -> Any:
        return self // (1 << operator.index(bits))

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self.__add__(-other)

    def __rsub__(self, other: object) -> Any:
        return (-self).__add__(other)

    def __hash__(self) -> NoReturn:
        raise KernelError(
            "argument",
            "the counter of an asc.range loop is used as a key",
            fix="use int(counter), which is its value on this trip.",
        )

    __radd__ = __add__
    __rmul__ = __mul__
    __index__ = __int__ = value
    __float__ = _on_this_trip(float)
    __abs__ = _on_this_trip(abs)
    __invert__ = _on_this_trip(operator.invert)
    __and__ = __rand__ = _on_this_trip(operator.and_)
    __or__ = __ror__ = _on_this_trip(operator.or_)
    __xor__ = __rxor__ = _on_this_trip(operator.xor)
    __pow__ = _on_this_trip(operator.pow)
    __truediv__ = _on_this_trip(operator.truediv)
    __rpow__ = _on_this_trip(operator.pow, swap=True)
    __rtruediv__ = _on_this_trip(operator.truediv, swap=True)
    __rfloordiv__ = _on_this_trip(operator.floordiv, swap=True)
    __rmod__ = _on_this_trip(operator.mod, swap=True)
    __rdivmod__ = _on_this_trip(divmod, swap=True)
    __rlshift__ = _on_this_trip(operator.lshift, swap=True)
    __rrshift__ = _on_this_trip(operator.rshift, swap=True)
    __bool__ = _on_this_trip(bool)
    __lt__ = _on_this_trip(operator.lt)
    __le__ = _on_this_trip(operator.le)
    __gt__ = _on_this_trip(operator.gt)
    __ge__ = _on_this_trip(operator.ge)
    __eq__ = _on_this_trip(operator.eq)
    __ne__ = _on_this_trip(operator.ne)

    def __format__(self, specification: str) -> str:
        return format(self.value(), specification)

    def __repr__(self) -> str:
        return repr(self.value())


@dataclass
class RunTimeScalars:
    """The float arguments of the call that is being traced."""

    values: list[object]
    are_shown: bool = False  # Text was made from one, so the trace holds for this call alone.


def _lifted(function: Callable[..., Any], swap: bool = False) -> Callable[..., "Symbol"]:
    def apply(*operands: object) -> "Symbol":
        formulas = [x.formula if isinstance(x, Symbol) else x for x in operands]
        symbol = next(x for x in operands if isinstance(x, Symbol))
        if not all(issubclass(type(x), Formula | int | float | np.generic) for x in formulas):
            symbol._refuse()
        if swap:
            formulas.reverse()
        return Symbol(Formula(function, tuple(formulas)), scalars=symbol._scalars)

    return apply


def _flattened(value: object) -> object:
    if isinstance(value, Formula):
        return value.function, *map(_flattened, value.operands)
    return value


class Symbol:
    """A float argument. The trace serves every value of it, so only arithmetic is allowed."""

    def __init__(
        self, formula: Formula, kind: type = float, scalars: RunTimeScalars | None = None
    ) -> None:
        self._scalars = scalars
        self.formula = formula
        self._kind = kind

    def traced_as(self) -> tuple[object, ...]:
        return self._kind, _flattened(self.formula)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(argument, float)` takes the branch that it would with the number."""
        return self._kind

    def _refuse(self, *_: object) -> NoReturn:
        raise KernelError(
            "argument",
            "a run-time scalar decides a branch, a count or an address inside a vector function",
            rule="floats are run-time arguments; only integers, dtypes and flags shape the trace.",
            fix="work it out in the kernel, and pass an int or a bool.",
        )

    def __array_ufunc__(self, ufunc: np.ufunc, _method: str, *operands: object) -> "Symbol":
        return _lifted(ufunc)(*operands)

    __add__ = _lifted(operator.add)
    __radd__ = _lifted(operator.add, swap=True)
    __sub__ = _lifted(operator.sub)
    __rsub__ = _lifted(operator.sub, swap=True)
    __mul__ = _lifted(operator.mul)
    __rmul__ = _lifted(operator.mul, swap=True)
    __truediv__ = _lifted(operator.truediv)
    __rtruediv__ = _lifted(operator.truediv, swap=True)
    __neg__ = _lifted(operator.neg)
    __abs__ = _lifted(abs)
    __pow__ = _lifted(operator.pow)
    __bool__ = __index__ = __int__ = __float__ = __hash__ = __floordiv__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse

    def _shown(self) -> object:
        if self._scalars is None:
            return "<a run-time scalar>"
        self._scalars.are_shown = True
        return self.formula.evaluate(self._scalars.values)

    def __format__(self, specification: str) -> str:
        return format(self._shown(), specification)

    def __str__(self) -> str:
        return str(self._shown())

    def __repr__(self) -> str:
        return repr(self._shown())
