"""What a kernel issues: syncs, and work that states what it touches.

An instruction never changes, and stands for every call that its line makes with those arguments,
on any core. What differs from call to call, such as an offset into GM, is the call's *operand*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.groups import Pipe
from ascendsim_isa.machine import Unit
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.records import shared_record
from ascendsim_isa.source import Site
from ascendsim_isa.vector.program import Program

# An offset in GM, the scalars of a vector function, or a value to store.
Operand = Any


class _Key(Enum):
    """Its members are keys of hot tables. Enum's own hash is written in Python, and slow."""

    __hash__ = object.__hash__


class Kind(_Key):
    SIGNAL = auto()
    WAIT = auto()
    COPY = auto()
    VECTOR = auto()
    SCALAR = auto()
    BARRIER = auto()
    RENDEZVOUS = auto()
    CUBE = auto()


class Reason(_Key):
    """What a signal or a wait is for."""

    FREE_BUFFER = auto()
    FILLED_BUFFER = auto()
    FLAG = auto()
    CROSS_CORE_FLAG = auto()
    BARRIER = auto()  # One that the kernel asked for, or that is part of a call.
    AUTO_SYNC = auto()  # One that the compiler puts around a scalar access.
    MUTEX = auto()
    UNIT_FLAG = auto()


class Flag(NamedTuple):
    source: Unit
    target: Unit
    event_id: int

    @property
    def name(self) -> str:
        return f"{self.source.name}_{self.target.name} id {self.event_id}"


class CrossCoreFlag(NamedTuple):
    event_id: int
    mode: int

    @property
    def name(self) -> str:
        return f"cross-core id {self.event_id}"


class MutexId(NamedTuple):
    event_id: int

    @property
    def name(self) -> str:
        return f"mutex {self.event_id}"


class UnitFlags(NamedTuple):
    """Each 512 bytes of L0C are full or empty. A wait needs that state, and a signal gives it."""

    units: int  # A bit for each, from the start of L0C.
    full: bool
    work: "Work | None"  # The Mmad or Fixpipe that it is a part of.

    @property
    def name(self) -> str:
        return "unit flags"


@shared_record
class Instruction:
    kind: ClassVar[Kind]
    pipe: Pipe
    name: str
    site: Site

    @property
    def assumed_timing(self) -> str | None:
        """If no time is published for it: its name in a profile's list of assumed timings."""
        return None


@shared_record
class Sync(Instruction):
    """The k-th wait on a channel is for the k-th signal on it."""

    reason: Reason
    channel: object
    subject: Buffer | Flag | CrossCoreFlag | MutexId | UnitFlags | None = None


@shared_record
class Signal(Sync):
    """Fires when the earlier work of its pipe is done."""

    kind = Kind.SIGNAL


@shared_record
class Wait(Sync):
    """Holds its pipe until its signal has fired."""

    kind = Kind.WAIT


@shared_record
class Barrier(Instruction):
    """Later work on its pipe starts after the earlier work has ended."""

    kind = Kind.BARRIER


@shared_record
class Rendezvous(Barrier):
    """The scalar pipe waits until every core has come this far."""

    kind = Kind.RENDEZVOUS


class ScalarStep(Barrier):
    """A step of the scalar unit that touches no memory, and whose time is not published."""

    __slots__ = ()

    @property
    def assumed_timing(self) -> str:
        return self.name


@shared_record
class Discard(Barrier):
    """A step of the scalar unit, after which `buffer` holds nothing."""

    buffer: Buffer


class Touch(NamedTuple):
    buffer: Buffer
    footprint: Footprint
    writes: bool


class Extent(NamedTuple):
    """A whole operand in the core's own memories, as a compiler sees it."""

    start: int
    end: int
    writes: bool


class Atomic(NamedTuple):
    operation: str
    dtype: DataType
    control: int = 0  # The bits of the control register that govern it.


@dataclass(eq=False, slots=True)
class GmSide:
    """`number` runs of `length` bytes, `pitch` apart, in each plane.

    `planes` holds their distances from the offset that is the operand, in rising order.
    """

    array: GmArray
    number: int
    length: int
    pitch: int
    writes: bool
    atomic: Atomic | None = None
    bypass_l2: bool = False
    planes: tuple[int, ...] = (0,)
    reshapes: bool = False  # Whether its rows become fractals on the way.

    size_bytes: int = field(init=False)
    reach_bytes: int = field(init=False)
    is_one_run: bool = field(init=False)

    def __post_init__(self) -> None:
        self.size_bytes = len(self.planes) * self.number * self.length
        self.reach_bytes = self.planes[-1] + (self.number - 1) * self.pitch + self.length
        is_dense = self.number == 1 or self.pitch == self.length
        self.is_one_run = is_dense and len(self.planes) == 1


@shared_record
class Work(Instruction):
    """An instruction that touches memory. The checks, the syncs and the views read only this."""

    register_writes: ClassVar[int] = 0  # Those of its issue, beyond what is usual for its kind.
    gm: GmSide | None

    @property
    def touches(self) -> Sequence[Touch]:
        """The bytes of the block's own memories that it surely touches, the reads first."""
        raise NotImplementedError

    @property
    def extents(self) -> Sequence[Extent]:
        return [Extent(part.start, part.end, writes) for _, part, writes in self.touches]

    @property
    def overlaps(self) -> bool:
        """Whether it may touch memory before the earlier work of its pipe has done so."""
        return self.pipe.unit.overlaps

    @property
    def destination(self) -> Buffer | None:
        """The buffer by which views know it."""
        return None

    @property
    def moved_bytes(self) -> int:
        return 0

    @property
    def streamed_bytes(self) -> int:
        """What the pipe of a copy with GM must carry."""
        return self.gm.size_bytes if self.gm else 0

    @property
    def widest_bytes(self) -> int:
        """Roughly the largest array that `apply` makes for each block."""
        return 0

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        """Computes its effect for several blocks, each with a row of memory and an operand.

        None of the bytes that it writes count as common. It may add those that it makes the same.
        """
        raise NotImplementedError


@shared_record
class VectorCall(Work):
    """One vector function. `spans` holds the start and end in UB of each pointer, in turn."""

    kind = Kind.VECTOR
    program: Program
    spans: tuple[int, ...]
    buffers: tuple[Buffer, ...]
    control: int

    @property
    def extents(self) -> Sequence[Extent]:
        program = self.program
        return [
            Extent(self.spans[2 * pointer], self.spans[2 * pointer + 1], pointer in program.writes)
            for pointer in program.reads | program.writes
        ]


@shared_record
class ScalarAccess(Work):
    """The scalar unit reads or writes one element: of GM, or else the one in `local`."""

    kind = Kind.SCALAR
    dtype: DataType
    writes: bool
    local: Touch | None

    @property
    def touches(self) -> Sequence[Touch]:
        return () if self.local is None else (self.local,)

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        """Nothing is left to do: the kernel's Python needs the value, so it was moved at once."""


@shared_record
class ScalarAtomic(Work):
    """The scalar unit updates one element of GM, past its cache and unseen by auto_sync."""

    kind = Kind.SCALAR

    @property
    def touches(self) -> Sequence[Touch]:
        return ()

    @property
    def assumed_timing(self) -> str:
        return "scalar atomics"

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        """As for a ScalarAccess, nothing is left to do."""
