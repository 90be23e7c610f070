"""The machine as tables: pipes, memories, the routes between them, and the kinds of core."""

from dataclasses import dataclass
from enum import Enum


class Role(Enum):
    SCALAR = "scalar"  # Runs the program, and issues the instructions of the other pipes.
    LOAD = "load"
    VECTOR = "vector"
    STORE = "store"


@dataclass(frozen=True, eq=False, slots=True)
class Pipe:
    """A unit that takes its instructions in order, and runs beside the others."""

    index: int  # Its place in a clock, or in any other list with an entry for each pipe.
    name: str
    role: Role
    purpose: str
    overlaps: bool  # Whether it starts the next instruction before the last one has ended.


S = Pipe(0, "S", Role.SCALAR, "scalar", overlaps=False)
MTE2 = Pipe(1, "MTE2", Role.LOAD, "GM to UB", overlaps=True)
V = Pipe(2, "V", Role.VECTOR, "vector", overlaps=False)
MTE3 = Pipe(3, "MTE3", Role.STORE, "UB to GM", overlaps=True)
PIPES = (S, MTE2, V, MTE3)


@dataclass(frozen=True, eq=False, slots=True)
class Memory:
    name: str
    size_field: str  # The field of a Device that gives its size.
    alignment_bytes: int
    reserved_bytes: int = 0  # Beyond that size, where kernels cannot allocate.


GM = Memory("GM", "hbm_gib", 1)
# The device keeps spills and the library's scratch in the reserved part.
UB = Memory("UB", "ub_bytes", 32, reserved_bytes=8192)

# The pipe that copies from the first memory to the second.
ROUTES = {(GM, UB): MTE2, (UB, GM): MTE3, (UB, UB): V}
# The pipe that computes on what a memory holds.
COMPUTES_ON = {UB: V}


def _handovers() -> frozenset[tuple[Pipe, Pipe]]:
    pairs = set()
    for (source, target), pipe in ROUTES.items():
        if source is not target and target in COMPUTES_ON:
            pairs.add((pipe, COMPUTES_ON[target]))
        if source is not target and source in COMPUTES_ON:
            pairs.add((COMPUTES_ON[source], pipe))
    return frozenset(pairs)


# The first pipe fills a buffer for the second. A queue links such a pair.
HANDOVERS = _handovers()


@dataclass(frozen=True, eq=False)
class CoreKind:
    """Its first pipe is the scalar one. Its memories lie one after another in one address space."""

    name: str
    pipes: tuple[Pipe, ...]
    memories: tuple[Memory, ...]
    per_ai_core: int


AIV = CoreKind("AIV", (S, MTE2, V, MTE3), (UB,), per_ai_core=2)


def pipe_named(name: str) -> Pipe:
    return next(pipe for pipe in PIPES if pipe.name == name)


def address_space(kind: CoreKind, device: object) -> dict[Memory, range]:
    """The addresses that kernels may allocate in each memory. Its reserved part follows them."""
    ranges = {}
    start = 0
    for memory in kind.memories:
        start += -start % memory.alignment_bytes
        ranges[memory] = range(start, start + getattr(device, memory.size_field))
        start = ranges[memory].stop + memory.reserved_bytes
    return ranges
