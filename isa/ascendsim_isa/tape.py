"""The instructions of one block's run. Blocks that issue the same ones share one tape."""

from array import array
from dataclasses import dataclass
from typing import NamedTuple

from ascendsim_isa.groups import Group
from ascendsim_isa.instructions import Instruction, Operand, Work

NO_CAUSE = -1
OWN_BLOCK = -1  # In a Place that a shared tape holds: whichever block is running it.


class Place(NamedTuple):
    """An instruction of a launch."""

    block: int
    position: int


class Tape:
    """An instruction is known by its position. Work also has a number, that of its operand.

    The cores of a block take turns to add to it.
    """

    def __init__(self, group: Group) -> None:
        self.group = group
        self.instructions: list[Instruction] = []
        # For each position, that of the instruction that it waits for, or NO_CAUSE.
        self.causes = array("i")
        # For each wait on a cross-core flag, the sets that it waits for.
        self.remote_causes: dict[int, tuple[Place, ...]] = {}
        self.works: list[Work] = []  # By number, as are their positions.
        self.work_positions = array("i")
        # The numbers of the work in the order in which it took effect. That is the order of issue,
        # unless a pipe was waiting for a signal that came later.
        self.effects = array("i")


@dataclass(eq=False, slots=True)
class Track:
    """What one block did: a tape, and its own operand for each piece of work on that."""

    block: int
    tape: Tape
    operands: list[Operand]

    @property
    def effects_so_far(self) -> int:
        """A shared tape may be further along than this block is."""
        return min(len(self.tape.effects), len(self.operands))
