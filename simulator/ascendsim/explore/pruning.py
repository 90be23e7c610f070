"""Decides, from a lower bound on what a candidate costs, whether it is worth timing."""

from collections.abc import Sequence
from typing import NamedTuple

from ascendsim.explore.candidate import MODEL_ERROR, Cost
from ascendsim.profile.result import used_bytes
from ascendsim.timing.plan import Plan
from ascendsim_isa.instructions import Rendezvous
from ascendsim_isa.machine import Memory
from ascendsim_isa.places import Buffer
from ascendsim_isa.tape import OWN_BLOCK

# A launch that is smaller than either of these costs less to finish than to start again.
_FEW_INSTRUCTIONS = 2000
_FEW_BLOCKS = 4


class Bound(NamedTuple):
    """What one block of a candidate's launch shows."""

    least: Cost
    limit: str  # What takes the time.
    instructions: int  # Roughly those of the whole launch, which is what timing it costs.

    @property
    def reason(self) -> str:
        return f"at least {self.least.cycles} cycles, most of all from its {self.limit}"


class Terms(NamedTuple):
    """On which a candidate is run. The rivals are the front of those that have been timed.

    whole_front: go on with one that cannot win or tie, if it may reach the front.
    may_pause: stop once there is a bound, since another candidate may have a better one.
    """

    rivals: Sequence[Cost] = ()
    whole_front: bool = False
    may_pause: bool = False

    def beat(self, least: Cost) -> bool:
        if not self.rivals or least.cycles <= (1 + MODEL_ERROR) * min(self.rivals).cycles:
            return False
        return not self.whole_front or is_off_the_front(least, self.rivals)


NO_PRUNING = Terms()


def is_off_the_front(least: Cost, rivals: Sequence[Cost]) -> bool:
    return any(rival.cycles < least.cycles and rival.needs_no_more_than(least) for rival in rivals)


def is_worth_a_pause(plan: Plan, blocks: int) -> bool:
    """Whether most of the launch is still to run, now that its first block has ended."""
    tape = plan.tape
    if blocks < _FEW_BLOCKS or blocks * len(tape.instructions) < _FEW_INSTRUCTIONS:
        return False
    if Rendezvous in map(type, tape.instructions):
        return False
    return all(place.block == OWN_BLOCK for sets in tape.remote_causes.values() for place in sets)


def bytes_in(memory: Memory, buffers: list[Buffer]) -> int:
    spans = [(buffer.address, buffer.size_bytes) for buffer in buffers if buffer.memory is memory]
    return used_bytes(memory.name, spans)
