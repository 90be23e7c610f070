"""Integer arguments of a kernel that keeps Python's arithmetic.

On a device they have 32 bits. So they warn when they outgrow those, and so does every integer
computed from them. `run_time.py` has the numbers of pyasc programs, which wrap.
"""

import math
from collections.abc import Callable, Iterable

from ascendsim.run.core import NO_CORE, current
from ascendsim_isa.source import here

INT32_LIMIT = 1 << 31
_INT32_LOWEST = -INT32_LIMIT
WIDER = "Pass an np.int64, or annotate the parameter as asc.ConstExpr."

Method = Callable[[int, int], int]


def warn(text: str) -> None:
    core = current()
    if core is not NO_CORE:
        core.launch.warn(text, here())


def watched(value: int) -> "Int32":
    if not _INT32_LOWEST <= value < INT32_LIMIT:
        warn(f"{value} does not fit the 32-bit int of pyasc, where it would wrap. {WIDER}")
    return Int32(value)


def could_overflow(values: Iterable[int]) -> bool:
    """Whether a product of two of them outgrows 32 bits. Watching them all would cost time."""
    largest = sorted(map(abs, values))[-2:]
    return math.prod(largest) >= INT32_LIMIT


def could_be_the_larger_factor(value: int, cores: int) -> bool:
    """Of two integers whose product overflows, it is enough to watch one.

    The smaller is often a count that every call takes, and there a watched integer is slow.
    """
    return abs(value) * max(abs(value), cores) >= INT32_LIMIT


def _watching(of_int: Method) -> Method:
    def method(self: int, other: int) -> int:
        kind = type(other)
        if kind is not int and kind is not Int32 and kind is not bool:
            return NotImplemented  # type: ignore[no-any-return]
        result = of_int(self, other)
        if _INT32_LOWEST <= result < INT32_LIMIT:  # This is hot, so it spares a call.
            return Int32(result)
        return watched(result)

    return method


def _staying_wide(of_int: Method) -> Method:
    def method(self: int, other: int) -> int:
        if type(other) not in (int, bool, Int32, Wide):
            return NotImplemented  # type: ignore[no-any-return]
        return Wide(of_int(self, other))

    return method


class Int32(int):
    __slots__ = ()

    def __neg__(self) -> int:
        return watched(-int(self))


class Wide(int):
    """A field that is declared wider than int32. Nothing that is computed from it warns."""

    __slots__ = ()

    def __neg__(self) -> int:
        return Wide(-int(self))


for _operation in ("add", "sub", "mul", "floordiv", "mod", "lshift", "rshift"):
    for _name in (f"__{_operation}__", f"__r{_operation}__"):
        setattr(Int32, _name, _watching(getattr(int, _name)))
        setattr(Wide, _name, _staying_wide(getattr(int, _name)))


def warn_of_offset(elements: int) -> None:
    """An offset into GM has outgrown 32 bits, perhaps through a loop's counter."""
    core = current()
    if core is not NO_CORE and core.launch.options.has_int32_arguments:
        warn(f"the offset {elements} does not fit the 32-bit int of pyasc. {WIDER}")
