"""A traced vector function: hardware loops and register instructions."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.source import Site
from ascendsim_isa.vector.lanes import Meaning
from ascendsim_isa.vector.rules import CallForm


@dataclass(frozen=True, slots=True)
class Affine:
    """constant + the sum of strides[d] * (the trip of the enclosing loop at depth d)."""

    constant: int = 0
    strides: tuple[int, ...] = ()

    def __add__(self, other: "Affine") -> "Affine":
        strides = zip_longest(self.strides, other.strides, fillvalue=0)
        return Affine(self.constant + other.constant, tuple(a + b for a, b in strides))

    def stride(self, depth: int) -> int:
        return self.strides[depth] if depth < len(self.strides) else 0

    def extremes(self, trips: Sequence[int]) -> tuple[int, int]:
        reaches = [stride * (n - 1) for stride, n in zip(self.strides, trips, strict=False)]
        below = sum(reach for reach in reaches if reach < 0)
        above = sum(reach for reach in reaches if reach > 0)
        return self.constant + below, self.constant + above

    def values(self, trips: Sequence[int], rank: int) -> Array:
        """Its value on every trip: one axis per loop, of length 1 where it does not vary."""
        values = np.full((1,) * rank, self.constant)
        for depth, (stride, n) in enumerate(zip(self.strides, trips, strict=False)):
            if stride:
                values = values + stride * np.arange(n).reshape(-1, *(1,) * (rank - depth - 1))
        return values


class Register(NamedTuple):
    number: int
    dtype: DataType


class Formula(NamedTuple):
    """A scalar known only at run time: argument number `operands[0]`, or a function of others."""

    function: Callable[..., Any] | None
    operands: tuple[Any, ...]

    def evaluate(self, arguments: Sequence[Any]) -> Any:
        if self.function is None:
            return arguments[self.operands[0]]
        values = (x.evaluate(arguments) if isinstance(x, Formula) else x for x in self.operands)
        return self.function(*values)


class Scalar(NamedTuple):
    value: Any  # A number, an Affine or a Formula.
    dtype: DataType


class Address(NamedTuple):
    pointer: int  # Which of the function's UB arguments.
    offset_bytes: Affine


@dataclass(frozen=True, eq=False)
class Op:
    """A row of the op table. `mnemonics` are the machine instructions that it is timed as.

    On registers it takes `dtypes`. The 950 has, or may have, those in `not_modelled` too.
    """

    name: str
    mnemonics: tuple[str, ...]
    dtypes: tuple[DataType, ...]
    meanings: Callable[["Step", int], tuple[Meaning, ...]] | None = None
    not_modelled: tuple[DataType, ...] = ()


@dataclass(frozen=True)
class Step:
    """One register instruction. `mode` holds what AscendC passes as template arguments."""

    op: Op
    dsts: tuple[Register, ...]
    srcs: tuple[Register | Scalar, ...]
    mask: Register | None = None
    mode: Any = None
    merging: bool = False
    address: Address | None = None
    stream: int | None = None  # The unaligned-access register that it goes through.
    site: Site | None = field(default=None, compare=False)
    moved_pointer: int | None = None  # The variable that it post-updates. Only time depends on it.

    @property
    def reads(self) -> list[Register]:
        operands = (*self.srcs, self.mask)
        if self.merging:  # The lanes that are off keep what the destination held.
            operands += self.dsts
        return [operand for operand in operands if isinstance(operand, Register)]

    @property
    def pointer(self) -> int:
        """For a load or a store: which of the function's UB arguments it goes to."""
        assert self.address is not None
        return self.address.pointer


@dataclass(frozen=True)
class Loop:
    trips: int
    body: tuple["Step | Loop", ...]
    unroll: int = 1


Body = Sequence[Step | Loop]


def walk(body: Body, trips: tuple[int, ...] = ()) -> Iterator[tuple[Step, tuple[int, ...]]]:
    """Every step in source order, with the trip counts of the loops around it."""
    for node in body:
        if isinstance(node, Loop):
            yield from walk(node.body, (*trips, node.trips))
        else:
            yield node, trips


def inside_a_loop(
    body: Body, stride_bytes: int, staying: Container[int] = ()
) -> tuple[Step | Loop, ...]:
    """The body inside a new outermost loop, which moves every pointer but those `staying`."""

    def deeper(value: Affine, stride: int) -> Affine:
        return Affine(value.constant, (stride, *value.strides))

    def moved_source(source: Register | Scalar) -> Register | Scalar:
        if isinstance(source, Scalar) and isinstance(source.value, Affine):
            return Scalar(deeper(source.value, 0), source.dtype)
        return source

    def moved(node: Step | Loop) -> Step | Loop:
        if isinstance(node, Loop):
            return replace(node, body=inside_a_loop(node.body, stride_bytes, staying))
        address = node.address
        if address:
            stride = 0 if address.pointer in staying else stride_bytes
            address = Address(address.pointer, deeper(address.offset_bytes, stride))
        return replace(node, srcs=tuple(map(moved_source, node.srcs)), address=address)

    return tuple(map(moved, body))


@dataclass(eq=False)
class Program:
    """A vector function, specialised to its integer arguments and dtypes.

    `library` marks the functions behind tensor calls, and `fusable` those of them that the
    compiler may merge with a neighbour. `cache` holds whatever later stages derive from it.
    """

    name: str
    body: Body
    reads: frozenset[int]
    writes: frozenset[int]
    library: bool = False
    fusable: bool = False
    special_pointer: int | None = None  # The pointer that stands for the AR register.
    moves_mask: bool = False  # It reads the hidden mask.
    scratch_pointers: frozenset[int] = frozenset()  # What it stores through these is no result.
    rules: CallForm | None = None  # Those of the tensor call that it stands for.
    cache: dict[Any, Any] = field(default_factory=dict, repr=False)
