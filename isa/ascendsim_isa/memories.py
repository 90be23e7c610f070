"""The contents of the local memories of some blocks, while work is applied to them."""

from dataclasses import dataclass, field
from typing import Protocol

from ascendsim_isa.errors import Warn
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.intervals import Intervals


class Held(Protocol):
    """A result that is kept in a handier form, until something needs its bytes."""

    @property
    def end(self) -> int: ...
    def write(self, local: Array) -> None: ...


@dataclass(eq=False)
class Memories:
    local: Array  # A row of bytes for each block.
    warn: Warn
    # Bytes that are the same in every row, such as a table that every block has loaded.
    common: Intervals = field(default_factory=Intervals)
    held: dict[int, Held] = field(default_factory=dict)  # By the address of the first byte.

    def write_held(self, start: int, end: int) -> None:
        """Whoever uses bytes that may be held calls this first."""
        for address, held in list(self.held.items()):
            if address < end and start < held.end:
                held.write(self.local)
                del self.held[address]
