"""What a kernel emits: one record per DSL call, on one of the core's four pipes."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ascendsim_isa.dtypes import Array, DataType
from ascendsim_isa.program import Program
from ascendsim_isa.source import Site, short_location, source_text

# Plain integers, because they index lists on the hottest paths.
S, MTE2, V, MTE3 = PIPES = range(4)
PIPE_NAMES = ("S", "MTE2", "V", "MTE3")
SIGNAL, WAIT, COPY, VECTOR, SCALAR, BARRIER, RENDEZVOUS = KINDS = range(7)

NOT_YET = -1.0

_NAME_IN_SOURCE = re.compile(
    r"init_buffer\((?:\w+=)?(?:self\.)?([\w.]+)\s*(?:,|:=)|^(?:self\.)?(\w+)\s*(?::[^=]+)?="
)


@dataclass(eq=False, slots=True)
class Buffer:
    """A stretch of UB. `lease` counts how often its queue has taken it back."""

    address: int
    size_bytes: int
    site: Site
    given_name: str | None = None
    slot: int | None = None
    lease: int = 0
    freed: "Signal | None" = None
    dropped_at: Site | None = None  # Where its TPipe took it back for good.

    @property
    def family(self) -> str:
        """Its name: the one given, or else the variable in the line that made it."""
        if self.given_name is not None:
            return self.given_name
        found = _NAME_IN_SOURCE.search(source_text(self.site))
        return found[1] or found[2] if found else f"buffer of {short_location(self.site)}"

    @property
    def name(self) -> str:
        return self.family if self.slot is None else f"{self.family}[{self.slot}]"


@dataclass(eq=False, slots=True)
class GmArray:
    """An array argument of a launch. Arrays that share memory have the same `region`."""

    name: str
    dtype: DataType
    shape: tuple[int, ...]
    size_bytes: int
    data: Array | None
    writable: bool
    blank: tuple[tuple[int, int], ...]  # The spans of an ascendsim.empty that no launch has filled.
    poison: bytes = b""  # The pattern that they were filled with, from the array's first byte.
    region: int = 0
    address: int = 0


@dataclass(eq=False, slots=True)
class Instruction:
    """The timing model fills in `issue`, `start` and `end`, in cycles."""

    kind: ClassVar[int]
    pipe: int
    name: str
    site: Site
    issue: float
    start: float
    end: float


class Signal(Instruction):
    """Fires when the earlier work of its pipe is done. `subject` is its flag or queue buffer."""

    __slots__ = ("clock", "subject")
    kind = SIGNAL
    clock: list[int]

    def __init__(self, pipe: int, name: str, site: Site, subject: Any) -> None:
        self.pipe, self.name, self.site, self.subject = pipe, name, site, subject
        self.issue = self.end = NOT_YET


class Wait(Instruction):
    """Holds its pipe until `signal` has fired. With none, it only claims a fresh buffer."""

    __slots__ = ("signal", "subject")
    kind = WAIT

    def __init__(
        self, pipe: int, name: str, site: Site, subject: Any, signal: Instruction | None
    ) -> None:
        self.pipe, self.name, self.site, self.subject = pipe, name, site, subject
        self.signal = signal
        self.issue = self.end = NOT_YET


class Bursts(NamedTuple):
    """`number` runs of `length` bytes, with the distance from start to start on each side."""

    number: int
    length: int
    gm_pitch: int
    ub_pitch: int


class Padding(NamedTuple):
    """What surrounds the data of each burst in UB. `value` None: the kernel supplied none."""

    left_bytes: int
    right_bytes: int
    element_bytes: int
    value: bytes | None
    compact: bool = False


class Atomic(NamedTuple):
    operation: str
    dtype: DataType
    control: int = 0  # The bits of the control register that govern it.


class Work(Instruction):
    """An instruction that touches memory. The checker notes its clock and its place on its pipe."""

    __slots__ = ("clock", "tick")
    clock: list[int]
    tick: int


class Copy(Work):
    """A DMA transfer: GM to UB on MTE2, UB to GM on MTE3."""

    __slots__ = ("address", "array", "atomic", "buffer", "bursts", "bypass_l2", "offset", "padding")
    kind = COPY

    def __init__(
        self,
        pipe: int,
        name: str,
        site: Site,
        array: GmArray,
        offset: int,
        buffer: Buffer,
        address: int,
        bursts: Bursts,
        padding: Padding | None,
        atomic: Atomic | None,
        bypass_l2: bool,
    ) -> None:
        self.pipe, self.name, self.site = pipe, name, site
        self.array, self.offset, self.buffer, self.address = array, offset, buffer, address
        self.bursts, self.padding, self.atomic, self.bypass_l2 = bursts, padding, atomic, bypass_l2
        self.issue = self.end = NOT_YET


class VectorCall(Work):
    """One vector function. `spans` holds the start and end in UB of each pointer, in turn."""

    __slots__ = ("buffers", "control", "program", "scalars", "spans", "timing")
    kind = VECTOR
    timing: Any

    def __init__(
        self,
        site: Site,
        program: Program,
        spans: tuple[int, ...],
        buffers: list[Buffer],
        scalars: list[Any],
        control: int,
    ) -> None:
        self.pipe, self.name, self.site, self.program = V, program.name, site, program
        self.spans, self.buffers, self.scalars, self.control = spans, buffers, scalars, control
        self.issue = self.end = NOT_YET


class ScalarAccess(Work):
    """The scalar unit reads or writes one element, at a byte of UB or of an array."""

    __slots__ = ("address", "dtype", "place", "value", "writes")
    kind = SCALAR

    def __init__(
        self, site: Site, place: Buffer | GmArray, address: int, dtype: DataType, value: Any = None
    ) -> None:
        self.writes = value is not None
        self.pipe, self.name, self.site = S, "set_value" if self.writes else "get_value", site
        self.place, self.address, self.dtype, self.value = place, address, dtype, value
        self.issue = self.end = NOT_YET


class Barrier(Instruction):
    """Later work on its pipe starts after the earlier work has ended."""

    __slots__ = ()
    kind = BARRIER

    def __init__(self, pipe: int, name: str, site: Site) -> None:
        self.pipe, self.name, self.site = pipe, name, site
        self.issue = self.end = NOT_YET


class Rendezvous(Barrier):
    """The scalar pipe waits until every core has come this far."""

    __slots__ = ()
    kind = RENDEZVOUS
