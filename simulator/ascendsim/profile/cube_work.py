"""What the cube units of a launch computed, and how fast they could have done it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from ascendsim.profile.ranges import MOST_CYCLES, Count


@dataclass(frozen=True)
class CubeWork:
    """All the Mmads of one type of operand. Each counts 2mnk operations, without its padding."""

    operands: str
    is_integer: bool
    operations: Count
    # Of one cube core.
    peak_operations_per_cycle: Annotated[float, Field(ge=1 / MOST_CYCLES, le=MOST_CYCLES)]


def peak_operations_per_cycle(works: list[CubeWork]) -> float:
    """The rate of one cube core that does this mix of work and never waits."""
    cycles = sum(work.operations / work.peak_operations_per_cycle for work in works)
    if not cycles:
        return 0.0
    return sum(work.operations for work in works) / cycles
