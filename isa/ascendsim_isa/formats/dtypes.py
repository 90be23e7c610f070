"""The element types of the 950."""

import sys
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from ascendsim_isa.errors import KernelError

Array = npt.NDArray[Any]

REGISTER_BYTES = 256
BLOCK_BYTES = 32
BLOCKS_PER_REGISTER = REGISTER_BYTES // BLOCK_BYTES
SCALAR_LINE_BYTES = 64

BY_NAME: dict[str, "DataType"] = {}


class NumberKind(Enum):
    FLOAT = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    MASK = auto()


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class DataType:
    """An element type. `storage` is the NumPy type of its bytes: codes, where NumPy has none."""

    name: str
    short_name: str
    kind: NumberKind
    bits: int
    storage: np.dtype[Any]

    def sizeof(self) -> int:
        """Bytes per element; 1 for the 4-bit types, which hold two elements in it."""
        return self.storage.itemsize

    @property
    def lanes(self) -> int:
        """Lanes in a 256-byte register."""
        return REGISTER_BYTES // self.storage.itemsize

    @property
    def bitwidth(self) -> int:
        """pyasc's name for `bits`."""
        return self.bits

    def is_float(self) -> bool:
        return self.kind is NumberKind.FLOAT

    def is_int(self) -> bool:
        return self.kind in (NumberKind.SIGNED, NumberKind.UNSIGNED)

    def is_signed(self) -> bool:
        return self.kind is NumberKind.SIGNED

    def is_unsigned(self) -> bool:
        return self.kind is NumberKind.UNSIGNED

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


def _define(
    name: str, short_name: str, kind: NumberKind, storage: npt.DTypeLike, bits: int = 0
) -> DataType:
    held = np.dtype(storage)
    BY_NAME[name] = DataType(name, short_name, kind, bits or 8 * held.itemsize, held)
    return BY_NAME[name]


int4 = _define("int4", "s4", NumberKind.SIGNED, np.uint8, bits=4)
int8 = _define("int8", "s8", NumberKind.SIGNED, np.int8)
int16 = _define("int16", "s16", NumberKind.SIGNED, np.int16)
int32 = _define("int32", "s32", NumberKind.SIGNED, np.int32)
int64 = _define("int64", "s64", NumberKind.SIGNED, np.int64)
uint8 = _define("uint8", "u8", NumberKind.UNSIGNED, np.uint8)
uint16 = _define("uint16", "u16", NumberKind.UNSIGNED, np.uint16)
uint32 = _define("uint32", "u32", NumberKind.UNSIGNED, np.uint32)
uint64 = _define("uint64", "u64", NumberKind.UNSIGNED, np.uint64)
float16 = _define("float16", "f16", NumberKind.FLOAT, np.float16)
bfloat16 = _define("bfloat16", "bf16", NumberKind.FLOAT, ml_dtypes.bfloat16)
float32 = _define("float32", "f32", NumberKind.FLOAT, np.float32)
float64 = _define("float64", "f64", NumberKind.FLOAT, np.float64)
float8_e4m3fn = _define("float8_e4m3fn", "f8e4m3", NumberKind.FLOAT, ml_dtypes.float8_e4m3fn)
float8_e5m2 = _define("float8_e5m2", "f8e5m2", NumberKind.FLOAT, ml_dtypes.float8_e5m2)
hifloat8 = _define("hifloat8", "hif8", NumberKind.FLOAT, np.uint8)
float8_e8m0 = _define("float8_e8m0", "f8e8m0", NumberKind.FLOAT, np.uint8)
float4_e2m1 = _define("float4_e2m1", "f4e2m1", NumberKind.FLOAT, np.uint8, bits=4)
float4_e1m2 = _define("float4_e1m2", "f4e1m2", NumberKind.FLOAT, np.uint8, bits=4)

FP8_TYPES = (float8_e4m3fn, float8_e5m2)
FP4_TYPES = (float4_e2m1, float4_e1m2)

# A mask register holds one bit for each byte of a vector register.
MASK = DataType("mask", "mask", NumberKind.MASK, 8, np.dtype(np.bool_))

_BY_STORAGE = {t.storage: t for t in BY_NAME.values() if t.storage.name == t.name}
_BY_STORAGE[np.dtype(np.bool_)] = uint8
_BY_STORAGE[np.dtype(ml_dtypes.float8_e8m0fnu)] = float8_e8m0


def as_dtype(dtype: Any) -> DataType:
    """The DataType for one of ours, its name, or a NumPy type."""
    if type(dtype) is DataType:
        return dtype
    try:
        if isinstance(dtype, str):
            return BY_NAME[dtype]
        if dtype is not None:
            return _BY_STORAGE[np.dtype(dtype)]
    except (KeyError, TypeError):
        pass
    raise KernelError(
        "argument", f"{dtype!r} is not an element type", fix=f"use one of {', '.join(BY_NAME)}."
    )


def unsigned(size_bytes: int) -> np.dtype[Any]:
    return np.dtype(f"u{size_bytes}")


def unsigned_like(dtype: DataType) -> DataType:
    """The unsigned integer type whose elements take as many bytes."""
    return BY_NAME[f"uint{8 * dtype.sizeof()}"]


def signed_like(dtype: DataType) -> DataType:
    return BY_NAME[f"int{8 * dtype.sizeof()}"]


def integer_range(dtype: DataType) -> tuple[int, int]:
    if dtype.is_signed():
        half = 1 << (dtype.bits - 1)
        return -half, half - 1
    return 0, (1 << dtype.bits) - 1


def _require_zero(value: object, dtype: DataType) -> None:
    """Of a type that NumPy lacks, zero is the one number that is also its own code."""
    if value != 0 or dtype is float8_e8m0:
        raise KernelError(
            "argument",
            f"the number {value} is given as a scalar of {dtype}, which takes a code",
            rule=f"a scalar of {dtype} is an integer that holds the bits of the element.",
            fix=f"fill a wider float type with the number, and cast that to {dtype}.",
        )


def to_element(value: object, dtype: DataType) -> Any:
    """A scalar operand as a NumPy scalar of `dtype`. An integer may be given as its bit pattern."""
    if not isinstance(value, int | float | np.generic):
        raise KernelError("argument", f"a scalar operand must be a number, not {value!r}")
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise KernelError(
            "argument", f"a scalar of {value.bit_length()} bits is too large for {dtype}"
        )
    if dtype.is_float() and dtype.storage.kind != "u":
        return dtype.storage.type(value if type(value) is float else float(value))
    if dtype.is_float() and not isinstance(value, int | np.integer):
        _require_zero(value, dtype)
    bits = 8 * dtype.sizeof()
    if not float(value).is_integer() or not -(1 << (bits - 1)) <= int(value) < 1 << bits:
        raise KernelError(
            "argument",
            f"the scalar {value} does not fit {dtype}",
            rule="a scalar operand has the type of its tensor or register.",
        )
    return unsigned(dtype.sizeof()).type(int(value) % (1 << bits)).view(dtype.storage)
