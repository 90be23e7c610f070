"""What the checks and the timing know of any rearrangement of UB."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.instructions import Extent, Kind, Operand, Touch, VectorCall, Work
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer
from ascendsim_isa.records import shared_record
from ascendsim_isa.source import Site


class Place(NamedTuple):
    """A tensor operand, under the name of its parameter."""

    name: str
    dtype: DataType
    buffer: Buffer
    address: int
    end: int

    def require_inside(self, call: str, site: Site, end: int, writes: bool) -> None:
        if end <= self.end:
            return
        base = self.buffer.address
        raise KernelError(
            "bounds",
            f"{call} {'writes' if writes else 'reads'} "
            f"{byte_range(self.address - base, end - base)} of {self.buffer.name}: it needs "
            f"{end - self.address} bytes, and {self.name} has {max(0, self.end - self.address)}",
            places=[("at", site)],
            rule="an operand stays inside its tensor. Buffer sizes are in bytes.",
            fix="enlarge the buffer, or lower the counts and the strides.",
        )

    def touch(self, call: str, site: Site, size_bytes: int, writes: bool) -> Touch:
        """Its first bytes."""
        end = self.address + size_bytes
        self.require_inside(call, site, end, writes)
        return Touch(self.buffer, Footprint(self.address, end), writes)


def overlap_error(call: str, site: Site, buffer: Buffer, rule: str = "") -> KernelError:
    return KernelError(
        "race",
        f"the destination of {call} overlaps another operand, in {buffer.name}",
        places=[("at", site)],
        rule=rule or f"{call} does not work in place.",
        fix="write to another buffer.",
    )


def require_apart(call: str, site: Site, written: Touch, *others: Touch) -> None:
    for other in others:
        if written.footprint.shared(other.footprint):
            raise overlap_error(call, site, written.buffer)


class Cost(NamedTuple):
    """Instructions outside any vector function, and `calls` of a function that is only timed."""

    mnemonic: str = ""
    instructions: int = 0
    beats: int = 0  # Intervals of the mnemonic's timing row, over all those instructions.
    function: VectorCall | None = None
    calls: int = 0


@shared_record
class Rearrangement(Work):
    """It moves bytes, and computes nothing. Of what it writes, `scratch` holds no result."""

    kind = Kind.VECTOR
    depends_on_values: ClassVar[bool] = False
    read: tuple[Touch, ...]
    written: tuple[Touch, ...]
    scratch: tuple[Touch, ...]
    cost: Cost

    @property
    def touches(self) -> Sequence[Touch]:
        return (*self.read, *self.written, *self.scratch)

    @property
    def widest_bytes(self) -> int:
        return sum(touch.footprint.size_bytes for touch in self.read)

    def move(self, target: Array, source: Array, values: Array) -> None:
        """Each has a row of bytes for each block, and all may be one. `values` decide the order."""
        raise NotImplementedError

    def carry(self, target: Array, source: Array, values: Array) -> None:
        """Moves a mark that belongs to each byte, and that is 0 where the byte is defined."""
        self.move(target, source, values)

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        self.move(memories.local, memories.local, memories.local)


@shared_record
class OpenEnded(Rearrangement):
    """The data decides how much of `dst` it fills. All that is in `written` is its counts."""

    depends_on_values = True
    dst: Place
    most_bytes: int

    @property
    def possible_write(self) -> Touch:
        end = max(self.dst.address, min(self.dst.end, self.dst.address + self.most_bytes))
        return Touch(self.dst.buffer, Footprint(self.dst.address, end), True)

    @property
    def extents(self) -> Sequence[Extent]:
        touches = (*self.touches, self.possible_write)
        return [Extent(part.start, part.end, writes) for _, part, writes in touches]

    def deciding_bits(self) -> tuple[Buffer, Array, Array]:
        """What the counts depend on: a buffer, addresses of bytes, and the bits of each."""
        raise NotImplementedError

    def counts(self, values: Array) -> tuple[int, Array]:
        """For one block: the bytes of dst that it fills, and the uint32 counts that it reports."""
        raise NotImplementedError

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        start = self.written[0].footprint.start
        for row in memories.local:
            _, counts = self.counts(row)
            self.move(row[None], row[None], row[None])
            row[start : start + counts.nbytes] = counts.view(row.dtype)
