"""Launch arguments that pyasc holds in 32 bits.

A kernel's arithmetic is Python's. Where pyasc's compiled code would give another result, an
integer of this kind warns, and so does every integer computed from it.
"""

import math
import operator
from collections.abc import Callable, Iterable

from ascendsim.run.core import RUNNING
from ascendsim_isa.source import here

INT32_LIMIT = 1 << 31
WIDER = "Pass an np.int64, or annotate the parameter as asc.ConstExpr."


def _warn(text: str) -> None:
    core = RUNNING.get()
    if core is not None:
        core.launch.warn(text, here())


def watched(value: int) -> "Int32":
    if not -INT32_LIMIT <= value < INT32_LIMIT:
        _warn(f"{value} does not fit the 32-bit int of pyasc, where it would wrap. {WIDER}")
    return Int32(value)


def could_overflow(values: Iterable[int]) -> bool:
    """Whether a product of two of them outgrows 32 bits. Watching them all would cost time."""
    largest = sorted(map(abs, values))[-2:]
    return math.prod(largest) >= INT32_LIMIT


def _operation(function: Callable[[int, int], int], reflected: bool = False) -> Callable[..., int]:
    def apply(self: int, other: object) -> int:
        if type(other) not in (int, bool, Int32):
            return NotImplemented  # type: ignore[no-any-return]
        left = int(self)
        right = int(other)  # type: ignore[call-overload]
        if reflected:
            left, right = right, left
        result = function(left, right)
        if function in (operator.floordiv, operator.mod):
            _compare_rounding(left, right)
        return watched(result)

    return apply


def _compare_rounding(dividend: int, divisor: int) -> None:
    core = RUNNING.get()
    signs_differ = (dividend < 0) != (divisor < 0)
    if signs_differ and dividend % divisor and core is not None and core.launch.options.from_pyasc:
        _warn(
            f"dividing {dividend} by {divisor} rounds down here, and toward zero in pyasc, so // "
            "and % give other results there. Keep the operands positive, or use asc.ceildiv."
        )


class Int32(int):
    __slots__ = ()

    __add__ = __radd__ = _operation(operator.add)
    __mul__ = __rmul__ = _operation(operator.mul)
    __sub__ = _operation(operator.sub)
    __rsub__ = _operation(operator.sub, reflected=True)
    __floordiv__ = _operation(operator.floordiv)
    __rfloordiv__ = _operation(operator.floordiv, reflected=True)
    __mod__ = _operation(operator.mod)
    __rmod__ = _operation(operator.mod, reflected=True)
    __lshift__ = _operation(operator.lshift)
    __rlshift__ = _operation(operator.lshift, reflected=True)
    __rshift__ = _operation(operator.rshift)

    def __neg__(self) -> int:
        return watched(-int(self))


def warn_of_offset(elements: int) -> None:
    """An offset into GM has outgrown 32 bits, perhaps through a loop's counter."""
    core = RUNNING.get()
    if core is not None and core.launch.options.has_int32_arguments:
        _warn(f"the offset {elements} does not fit the 32-bit int of pyasc. {WIDER}")
