"""What the cores of one launch have in common."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ascendsim.check.global_memory import GlobalChecker
from ascendsim.execute.known import KnownGm
from ascendsim.execute.values import Crew
from ascendsim.run.cross_core import Counters
from ascendsim.run.interning import Interned
from ascendsim.run.parties import Tally
from ascendsim.run.turns import Turns
from ascendsim_isa.errors import KernelError, KernelWarning
from ascendsim_isa.groups import VECTOR_ONLY, AddressSpace, Group
from ascendsim_isa.instructions import Instruction
from ascendsim_isa.source import Site, file_and_line, short_location
from ascendsim_isa.tape import Tape


class KernelOptions(NamedTuple):
    name: str
    auto_sync: bool
    vf_fusion: bool
    group: Group = VECTOR_ONLY
    names_its_type: bool = False
    cores_are_alone: bool = False  # Its kernel_type has no cross-core flags.
    from_pyasc: bool = False  # The kernel was written against `import asc`.
    has_int32_arguments: bool = False
    insert_sync: bool = False
    matmul_cube_only: bool = False


class Warnings:
    """A launch gives one KernelWarning for each source line."""

    def __init__(self) -> None:
        self.by_line: dict[tuple[str, int], str] = {}

    def warn(self, text: str, site: Site) -> None:
        path, line = file_and_line(site)
        if (path, line) not in self.by_line:
            self.by_line[path, line] = f"{short_location(site)}: {text}"
            warnings.warn_explicit(text, KernelWarning, path, line)


@dataclass(eq=False)
class Path:
    """The calls that made a tape, as far as another block that makes them would get the same.

    Such a block needs no local checks of its own. It may come to make another call than this path
    has; `branches` leads to the path of the first block that did so at that point.
    """

    tape: Tape
    calls: list[Instruction | None] = field(default_factory=list)  # None is the kernel's end.
    branches: dict[tuple[int, Instruction | None], "Path"] = field(default_factory=dict)


@dataclass(eq=False)
class Context:
    options: KernelOptions
    group: Group
    blocks: int
    blocks_at_once: int
    space: AddressSpace
    crew: Crew | None  # None without values.
    gm_checker: GlobalChecker | None  # None without checks.
    turns: Turns
    counters: Counters
    max_instructions: int
    show_progress: Callable[[], None]
    warn: Callable[[str, Site], None]
    root: Path
    interned: list[Interned]  # By seat.
    known_gm: KnownGm | None = None  # None with values.
    tally: Tally = field(default_factory=Tally)
    asked_for_cube_at: Site | None = None  # A call of ascend_is_aic, in a kernel of no type.
    sync_all_site: Site | None = None
    barrier_id_use: tuple[int, Site] | None = None  # Of an id of sync_all's, by the kernel itself.
    # Cross-core ids, each with the first place that uses it.
    kernels_ids: dict[int, Site] = field(default_factory=dict)
    matmuls_ids: dict[int, Site] = field(default_factory=dict)
    written_regions: set[int] = field(default_factory=set)  # Of GM, by any core so far.
    instructions: int = 0

    def count_instructions(self, added: int) -> int:
        """Returns how many more are allowed."""
        self.instructions += added
        self.show_progress()
        if self.instructions > self.max_instructions:
            raise KernelError(
                "capacity",
                f"the launch has emitted more than {self.max_instructions:,} instructions",
                fix="look for a loop that never ends; or raise the limit with "
                "Simulator(max_instructions=...), or --max-instructions.",
            )
        return self.max_instructions - self.instructions
