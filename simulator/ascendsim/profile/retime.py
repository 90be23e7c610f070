"""The record of a launch, from which advice times it again."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ascendsim.timing.l2 import Held
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.groups import Group
from ascendsim_isa.instructions import Work
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site


class Recording(NamedTuple):
    """The instructions of a launch: what it takes to time it again."""

    blocks: list[Job]
    gm_bytes: int
    buffers: list[Buffer]  # Each with its offset in its memory for an address.
    warnings: tuple[str, ...]  # Each with its file name and line.
    vf_fusion: bool
    site: Site  # Where it was launched.
    held: list[Held] | None = None  # What earlier launches left in L2, if that is kept.

    @property
    def plans(self) -> list[Plan]:
        return list(dict.fromkeys(block.plan for block in self.blocks))

    @property
    def group(self) -> Group:
        return self.blocks[0].plan.tape.group

    def calls(self) -> Counter[Work]:
        """How often each piece of work was issued, by all blocks together."""
        total: Counter[Work] = Counter()
        for plan, blocks in Counter(block.plan for block in self.blocks).items():
            for work, count in Counter(plan.tape.works).items():
                total[work] += blocks * count
        return total

    def replanned(self, change: Callable[[Plan], Plan]) -> list[Job]:
        changed = {plan: change(plan) for plan in self.plans}
        return [Job(changed[plan], operands) for plan, operands in self.blocks]
