"""How a workload of millions of calls is timed from short launches of the same kernel.

Each core of such a kernel repeats one round of work. So the kernel is launched with a few rounds
and with some more, and each time is continued along the straight line through the two. What
happens once, as the launch and the filling of the pipes do, is in both runs and is counted once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import ascendsim


class Run(NamedTuple):
    """A launch, and what its times are multiplied by. A workload's weights add up to 1.

    Its pipe times are multiplied by `busy_share` too, where the cores have on average less to do
    than the one that ends last.
    """

    launch: Callable[[], ascendsim.Profile]
    weight: float = 1.0
    busy_share: float = 1.0


class Rounds(NamedTuple):
    """The rounds of the two short launches, and of the published one."""

    few: int
    more: int
    whole: int

    def weights(self) -> dict[int, float]:
        reach = (self.whole - self.few) / (self.more - self.few)
        return {self.few: 1 - reach, self.more: reach}


@dataclass(frozen=True)
class CubeWorkload:
    """`whole` is the launch as published. `short_runs`, if there are any, stand in for it.

    `scaled_from` describes them. `racy` says why the published kernel does not pass the checks.
    With `keeps_l2`, `whole` makes several launches, and returns the profile of the last.
    """

    whole: Callable[[], ascendsim.Profile]
    short_runs: tuple[Run, ...] = ()
    scaled_from: str = ""
    racy: str = ""
    keeps_l2: bool = False
    device: dict[str, int] = field(default_factory=dict)

    @property
    def runs(self) -> tuple[Run, ...]:
        return self.short_runs or (Run(self.whole),)


def scaled_by_tiles(launch: Callable[[int], ascendsim.Profile], tiles: Rounds) -> CubeWorkload:
    """`launch` is told how many tiles of each block of the output to compute."""
    runs = [Run(partial(launch, count), weight) for count, weight in tiles.weights().items()]
    return CubeWorkload(
        whole=partial(launch, tiles.whole),
        short_runs=tuple(runs),
        scaled_from=f"{tiles.few} and {tiles.more} of {tiles.whole} tiles",
    )
