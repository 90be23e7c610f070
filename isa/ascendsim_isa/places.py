"""Where data lies: a buffer in one of a core's memories, or an array in GM."""

import re
from dataclasses import dataclass

from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.machine import Memory
from ascendsim_isa.records import shared_record
from ascendsim_isa.source import Site, short_location, source_text

# The first that matches gives the name: `init_buffer(self.queue, ...)`, or else `tensor = ...`.
_NAMES_IN_SOURCE = (
    re.compile(r"init_buffer\((?:\w+=)?(?:self\.)?([\w.]+)\s*(?:,|:=)"),
    re.compile(r"^(?:self\.)?(\w+)\s*(?::[^=]+)?="),
)


def variable_at(site: Site) -> str:
    """The variable that the line of `site` makes a buffer or a tensor for."""
    line = source_text(site)
    for pattern in _NAMES_IN_SOURCE:
        found = pattern.search(line)
        if found:
            return found[1]
    return f"buffer of {short_location(site)}"


@shared_record
class Claim:
    """Bytes whose place the kernel chose itself, so that they may overlap those of others."""

    start: int
    end: int
    site: Site
    whole: "Buffer | None"  # The TBuf that they are a part of.


@shared_record
class Buffer:
    """A stretch of a core's memory. Cores that allocate alike share these records."""

    memory: Memory
    address: int
    size_bytes: int
    site: Site
    given_name: str | None = None
    slot: int | None = None  # Its place in its queue.
    mutex: int | None = None  # The hardware lock that guards a queue's buffer.
    claim: Claim | None = None
    position: int | None = None  # The TPosition that it was made for.

    @property
    def family(self) -> str:
        """Its name: the one given, or else the variable in the line that made it."""
        return variable_at(self.site) if self.given_name is None else self.given_name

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
    host_address: int = 0
    region: int = 0
    address: int = 0

    def require_writable(self) -> None:
        if not self.writable:
            raise KernelError("argument", f"the array {self.name} is read-only", fix="pass a copy.")
