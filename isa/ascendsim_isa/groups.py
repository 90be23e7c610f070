"""The cores of one block. They share a tape, a clock and one address space."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from ascendsim_isa.machine import AIC, AIV, CORE_KINDS, CoreKind, Memory, S, Unit

# Every memory starts on such a grid, so an address is aligned if its offset is.
_MEMORY_ALIGNMENT_BYTES = 1024
_MEMORIES = [memory for kind in CORE_KINDS for memory in kind.memories]
_sizes_on = attrgetter(*(memory.size_field for memory in _MEMORIES))


@dataclass(frozen=True, eq=False, slots=True)
class Pipe:
    """A unit of one core of a group."""

    index: int  # Its place in a clock, or in any other list with an entry for each pipe.
    seat: int  # The place of its core in the group.
    unit: Unit
    is_scalar: bool

    @property
    def name(self) -> str:
        return self.unit.name


@dataclass(frozen=True, eq=False, slots=True)
class Seat:
    """One core of a group."""

    index: int
    kind: CoreKind
    sub_block: int  # Its place among the cores of its kind.
    siblings: int  # How many those are, itself included.
    pipes: dict[Unit, Pipe]


class AddressSpace(NamedTuple):
    """For each seat, the addresses that kernels may allocate. A reserved part follows them.

    A core also has addresses for the memories of the other kind, since all cores run one function.
    They are those of the first core of that kind; or, if the group has none, lie past its bytes.
    """

    ranges: tuple[Mapping[Memory, range], ...]
    size_bytes: int


class Group:
    def __init__(self, name: str, *kinds: CoreKind) -> None:
        self._name = name
        seats = []
        pipes: list[Pipe] = []
        for index, kind in enumerate(kinds):
            own = {}
            for unit in kind.units:
                own[unit] = Pipe(len(pipes), index, unit, is_scalar=unit is S)
                pipes.append(own[unit])
            seats.append(Seat(index, kind, kinds[:index].count(kind), kinds.count(kind), own))
        self.seats = tuple(seats)
        self._seats_by_kind = {
            kind: tuple(seat for seat in seats if seat.kind is kind) for kind in CORE_KINDS
        }
        self.pipes = tuple(pipes)
        self.size = len(seats)
        self.blocks_per_ai_core = min(kind.per_ai_core // kinds.count(kind) for kind in kinds)

    def __reduce__(self) -> str:
        """There is one of each, also in the worker of a search that is sent a kernel."""
        return self._name

    def seats_of(self, kind: CoreKind) -> tuple[Seat, ...]:
        return self._seats_by_kind[kind]

    def blocks_at_once(self, vector_cores: int) -> int:
        return vector_cores * self.blocks_per_ai_core // AIV.per_ai_core

    def core_number(self, block: int, seat: int) -> int:
        """The cores of a launch are numbered block by block."""
        return block * self.size + seat

    def seat_name(self, seat: int) -> str:
        kind = self.seats[seat].kind
        if len(self.seats_of(kind)) == 1:
            return f"the {kind.title}"
        return f"{kind.title} {self.seats[seat].sub_block}"

    def core_name(self, core: int) -> str:
        if self is VECTOR_ONLY:
            return f"core {core}"
        block, seat = divmod(core, self.size)
        return f"{self.seat_name(seat)} of block {block}"

    def pipe_name(self, pipe: Pipe) -> str:
        if self.size == 1:
            return pipe.name
        return f"{pipe.name} of {self.seat_name(pipe.seat)}"

    def address_space(self, device: object) -> AddressSpace:
        return _address_space(self, _sizes_on(device))


@lru_cache(maxsize=16)
def _address_space(group: Group, sizes_bytes: tuple[int, ...]) -> AddressSpace:
    size_of = dict(zip(_MEMORIES, sizes_bytes, strict=True))
    own_ranges = []
    end = 0
    for seat in group.seats:
        ranges, end = _lay_out(seat.kind, size_of, end)
        own_ranges.append(ranges)
    size_bytes = end
    common: dict[Memory, range] = {}
    for kind in CORE_KINDS:
        seats = group.seats_of(kind)
        if seats:
            common.update(own_ranges[seats[0].index])
        else:
            ranges, end = _lay_out(kind, size_of, end)
            common.update(ranges)
    return AddressSpace(tuple(common | ranges for ranges in own_ranges), size_bytes)


def _lay_out(
    kind: CoreKind, size_of: dict[Memory, int], start: int
) -> tuple[dict[Memory, range], int]:
    """The memories of one core from `start` on, and where they end."""
    ranges = {}
    for memory in kind.memories:
        start += -start % _MEMORY_ALIGNMENT_BYTES
        ranges[memory] = range(start, start + size_of[memory])
        start = ranges[memory].stop + memory.reserved_bytes
    return ranges, start


VECTOR_ONLY = Group("VECTOR_ONLY", AIV)
CUBE_ONLY = Group("CUBE_ONLY", AIC)
CUBE_AND_ONE_VECTOR = Group("CUBE_AND_ONE_VECTOR", AIC, AIV)
CUBE_AND_TWO_VECTORS = Group("CUBE_AND_TWO_VECTORS", AIC, AIV, AIV)
