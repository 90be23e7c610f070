"""What the library asks of its operands, and where it keeps what it works on."""

import operator
from collections.abc import Sequence
from enum import Enum
from typing import SupportsIndex, TypeVar

import numpy as np

from ascendsim import KernelError, asc

BLOCK_BYTES = 32
FLOATS = (asc.float16, asc.float32)
FLOATS_AND_BFLOAT16 = (asc.float16, asc.bfloat16, asc.float32)
INTEGERS_TO_32_BITS = (asc.int8, asc.uint8, asc.int16, asc.uint16, asc.int32, asc.uint32)

T = TypeVar("T")
Types = tuple[asc.DataType, ...]


def per_block(dtype: asc.DataType) -> int:
    """Elements in a 32-byte block."""
    return BLOCK_BYTES // dtype.sizeof()


def integer_range(dtype: asc.DataType) -> range:
    """All the values of an integer type."""
    lowest = -(1 << (dtype.bits - 1)) if dtype.is_signed() else 0
    return range(lowest, lowest + (1 << dtype.bits))


def rounded(value: float, dtype: asc.DataType) -> float:
    """A scalar, as a parameter of that C++ type would hold it."""
    if not isinstance(value, float | np.generic):
        return value  # It was read from memory in a run without values.
    with np.errstate(over="ignore"):
        return float(dtype.storage.type(value))


def _bytes_of(tensor: asc.LocalTensor, count: int) -> range:
    return range(tensor.address, tensor.address + count * tensor.dtype.sizeof())


class Call:
    """The checks of one call's arguments. Each returns the argument in its plain form."""

    def __init__(self, name: str) -> None:
        self.name = f"adv.{name}"
        self._spans: dict[str, range] = {}  # The bytes that the call uses of each tensor.

    def refusal(self, summary: str, *, rule: str = "", fix: str = "") -> KernelError:
        return KernelError("argument", f"{self.name}: {summary}", rule=rule, fix=fix)

    def of_type(self, name: str, value: object, kind: type[T]) -> T:
        if isinstance(value, kind):
            return value
        fix = ""
        if issubclass(kind, Enum):
            fix = f"give one of {', '.join(str(member) for member in kind)}."
        found = type(value).__name__
        raise self.refusal(f"{name} must be of type {kind.__name__}, not {found}", fix=fix)

    def whole(self, name: str, value: object, least: int = 0) -> int:
        if isinstance(value, bool) or not isinstance(value, SupportsIndex):
            raise self.refusal(f"{name} must be an integer, not {value!r}")
        number = int(operator.index(value))
        if number < least:
            raise self.refusal(f"{name} is {number}; it must be {least} or more")
        return number

    def flag(self, name: str, value: object) -> bool:
        if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
            raise self.refusal(f"{name} must be True or False, not {value!r}")
        return bool(value)

    def real(self, name: str, value: float) -> float:
        """Always a float, since an integer would have the vector function traced anew."""
        if not hasattr(type(value), "__float__") or isinstance(value, np.ndarray):
            raise self.refusal(f"{name} must be a number, not {value!r}")
        if isinstance(value, int | float | np.generic):
            return float(value)
        return value  # It was read from memory in a run without values.

    def shape(self, name: str, value: Sequence[int]) -> tuple[int, ...]:
        if isinstance(value, str) or not hasattr(value, "__len__"):
            raise self.refusal(f"{name} must be a sequence of integers, not {value!r}")
        return tuple(self.whole(f"{name}[{axis}]", value[axis]) for axis in range(len(value)))

    def dtype(self, name: str, tensor: object, allowed: Types) -> asc.DataType:
        dtype = self.of_type(name, tensor, asc.LocalTensor).dtype
        if dtype not in allowed:
            names = " or ".join(map(str, dict.fromkeys(allowed)))
            raise self.refusal(
                f"{name} is {dtype}; here it must be {names}", fix="convert it with asc.cast."
            )
        return dtype

    def count(self, count: int | None, src: asc.LocalTensor) -> int:
        """By default, all of the source."""
        if count is not None:
            return self.whole("count", count)
        if src.get_size() == 0:
            raise self.refusal("the source has no size, and no count is given", fix="give count.")
        return src.get_size()

    def tensor(self, name: str, tensor: object, allowed: Types, count: int) -> None:
        """A tensor of which the call uses the first `count` elements."""
        dtype = self.dtype(name, tensor, allowed)
        assert isinstance(tensor, asc.LocalTensor)
        if tensor.address % BLOCK_BYTES:
            raise KernelError(
                "alignment",
                f"{self.name}: {name} starts {tensor.address % BLOCK_BYTES} bytes into a block",
                rule=f"every UB operand starts on a multiple of {BLOCK_BYTES} bytes.",
                fix=f"take views at multiples of {per_block(dtype)} elements.",
            )
        size = tensor.elements_within_reach()
        if count > asc.align_up(size, per_block(dtype)):
            raise KernelError(
                "bounds",
                f"{self.name} needs {count} elements of {name}, which has {size}",
                rule="buffer sizes are in bytes, and counts in elements.",
            )
        self._spans[name] = _bytes_of(tensor, count)

    def pitch(self, name: str, pitch: int, length: int, dtype: asc.DataType) -> None:
        """The distance from one row to the next, in elements."""
        if length > pitch:
            raise self.refusal(f"a row has {length} elements, and {name} is only {pitch}")
        if pitch % per_block(dtype):
            raise KernelError(
                "alignment",
                f"{self.name}: {name} is {pitch}, which is no multiple of {per_block(dtype)}",
                rule=f"every row starts on a multiple of {BLOCK_BYTES} bytes.",
                fix="pad the rows, as data_copy_pad does, and give their real length too.",
            )

    def apart(self, output: str, *others: str, may_be_same: bool = False) -> None:
        """Refuses an output that overlaps others. The names are those given to `tensor`."""
        span = self._spans.get(output, range(0))
        for name in others:
            other = self._spans.get(name, range(0))
            overlap = max(span.start, other.start) < min(span.stop, other.stop)
            if not overlap or (may_be_same and span == other):
                continue
            rule = "these two may share no byte."
            if may_be_same:
                rule = "these two are either the same elements, or share no byte."
            raise self.refusal(f"{output} overlaps {name}", rule=rule, fix="give each its own UB.")

    def scratch(
        self, given: asc.LocalTensor | None, dtype: asc.DataType, count: int
    ) -> asc.LocalTensor:
        """temp_buffer, or else the free UB, with room for `count` elements at least.

        Call this after `tensor` has seen all other operands.
        """
        if given is None:
            tensor = asc.pop_stack_buffer(dtype)
            place = "the UB above the last buffer"
        else:
            tensor = self.of_type("temp_buffer", given, asc.LocalTensor).reinterpret_cast(dtype)
            place = "temp_buffer"
        room = asc.align_up(tensor.elements_within_reach(), per_block(dtype))
        if room < count:
            raise KernelError(
                "capacity",
                f"{self.name} needs {count * dtype.sizeof()} bytes to work in, and {place} has "
                f"{room * dtype.sizeof()}",
                fix="give a temp_buffer of that size, or work on fewer elements at a time.",
            )
        operands = [name for name in self._spans if name != "temp_buffer"]
        self.tensor("temp_buffer", tensor, (dtype,), count)
        self.apart("temp_buffer", *operands)
        return tensor
