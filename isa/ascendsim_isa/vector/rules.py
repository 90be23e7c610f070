"""The shape of the vendor's rules for a call on UB tensors.

A call has a count form, a mask/repeat form, or both. Each form says which types it takes, where
its operands may start, how they may overlap the destination, and how wide its fields are. The
rows are in `elementwise` and `tensor_calls`; casts have their own table in `cast_rules`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType

Types = tuple[DataType, ...]

F = (t.float16, t.float32)
FB = (*F, t.bfloat16)
I8 = (t.int8, t.uint8)
I16_I32 = (t.int16, t.uint16, t.int32, t.uint32)
I64 = (t.int64, t.uint64)
INT = (*I8, *I16_I32, *I64)
SIGNED = (t.int8, t.int16, t.int32, t.int64)
ANY = tuple(t.BY_NAME.values())


def of_width(dtypes: Types, *bits: int) -> Types:
    return tuple(dtype for dtype in dtypes if dtype.bits in bits)


# How the type of an operand follows from the type that the call works in.


def same(dtype: DataType) -> Types:
    return (dtype,)


def signed(dtype: DataType) -> Types:
    return of_width(SIGNED, dtype.bits)


def same_or_float32(dtype: DataType) -> Types:
    return F if dtype is t.float16 else (dtype,)


def summed(dtype: DataType) -> Types:
    """Sums of 16-bit integers have 32 bits."""
    return ({t.int16: t.int32, t.uint16: t.uint32}.get(dtype, dtype),)


def one_of(*dtypes: DataType) -> Callable[[DataType], Types]:
    return lambda _: dtypes


class Grid(Enum):
    """What the address of an operand is a multiple of."""

    BLOCK = auto()
    ELEMENT = auto()
    EIGHT_ELEMENTS = auto()

    def size_bytes(self, dtype: DataType) -> int:
        if self is Grid.BLOCK:
            return BLOCK_BYTES
        return dtype.sizeof() if self is Grid.ELEMENT else 8 * dtype.sizeof()


class Overlap(Enum):
    """How the bytes that a call writes may meet those that it reads from one source."""

    NONE = auto()  # They share no byte.
    WHOLE = auto()  # They start together, and dst is no longer than the source.
    UNREAD = auto()  # Nothing is overwritten that a later register of the call reads.
    # WHOLE within each repeat and UNREAD between repeats, but for a dst that stays on its source.
    EACH_REPEAT = auto()
    # As EACH_REPEAT; and with a repeat stride of 0 on either side, repeats may feed later ones.
    RUNNING = auto()


@dataclass(frozen=True)
class Operand:
    name: str
    dtypes: Callable[[DataType], Types] = same
    grid: Grid = Grid.BLOCK
    overlap: Overlap = Overlap.NONE  # It has no meaning for a tensor that is only written.


# A scalar that the vector unit reads from one element of a tensor.
SCALAR_IN_UB = Operand("scalar", grid=Grid.ELEMENT, overlap=Overlap.UNREAD)


@dataclass(frozen=True, eq=False)
class Fields:
    """The largest value of each field of a mask/repeat form."""

    repeats: int
    block_stride: int
    repeat_stride: int


BINARY_FIELDS = Fields(repeats=0xFF, block_stride=0xFF, repeat_stride=0xFF)
UNARY_FIELDS = Fields(repeats=0xFF, block_stride=0xFFFF, repeat_stride=0xFF)


@dataclass(frozen=True, eq=False)
class CallForm:
    """`operands` are the tensors, dst first. The first that is typed `same` sets the call's type.

    The 950 has, or may have, the types in `not_modelled`; it lacks all that are in neither list.
    """

    dtypes: Types
    operands: tuple[Operand, ...]
    not_modelled: Types = ()
    fields: Fields | None = None
    whole_registers: bool = False  # The count fills every register.


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    count: CallForm | None
    repeat: CallForm | None = None
    register_dtypes: Types = ()  # What the instruction takes in a vector function.
