"""How a profile describes the cores that it ran on. Views know a pipe only by this description."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from ascendsim.profile.ranges import Count


class Role(StrEnum):
    """What a pipe is for. Saved profiles hold these values."""

    SCALAR = "scalar"  # Runs the program, and issues the instructions of the other pipes.
    LOAD = "load"  # Copies from global memory.
    VECTOR = "vector"
    STORE = "store"  # Copies to global memory.
    FEED = "feed"  # Copies operands from one memory of the core to those of the cube unit.
    CUBE = "cube"
    DRAIN = "drain"  # Takes the cube unit's results away.

    @property
    def computes(self) -> bool:
        return self in (Role.VECTOR, Role.CUBE)

    @property
    def reaches_gm(self) -> bool:
        return self in (Role.LOAD, Role.STORE, Role.DRAIN)


@dataclass(frozen=True)
class Pipe:
    name: str
    role: Role
    purpose: str  # A few words for the summary, such as "GM to UB".
    colour: Annotated[str, Field(pattern="^#[0-9a-f]{6}$")]


@dataclass(frozen=True)
class Memory:
    name: str
    size_bytes: Count


@dataclass(frozen=True)
class CoreKind:
    """The `pipe` of an event, and a core's busy cycles, index `pipes`."""

    name: str
    pipes: tuple[Pipe, ...]
    memories: tuple[Memory, ...]

    def has(self, role: Role) -> bool:
        return any(pipe.role is role for pipe in self.pipes)

    def index_of(self, role: Role) -> int:
        """The first pipe with that role."""
        return [pipe.role for pipe in self.pipes].index(role)
