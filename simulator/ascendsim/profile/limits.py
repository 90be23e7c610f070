"""Names what bounds a launch, from the time that went to its pipes and to memory."""

from collections.abc import Iterator
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.profile.cores import CoreKind, Role
from ascendsim.profile.critical_path import Leg, critical_path
from ascendsim.profile.trace import Trace

# The values of `Result.bottleneck` that are not the role of a pipe.
LAUNCH_BOUND = "launch"
MEMORY_BOUND = "memory"
OVERLAP_BOUND = "overlap"

# A resource that is busy for more of the run than this is its bottleneck.
_SATURATED = 0.7
# A cube unit that takes turns with its much shorter loads is still over 70% busy.
_SATURATED_WITH_CUBES = 0.8
# Shares of the critical path.
_OFTEN_CRITICAL = 0.2
_MOSTLY_CRITICAL = 0.5
_UNBROKEN = 0.9


class Limit(NamedTuple):
    name: str  # A value of `Result.bottleneck`.
    pipe: str = ""  # Its label, if the limit is a pipe.
    runner_up: str = ""  # The label of another pipe that has little time to spare.


class Strain(NamedTuple):
    """A share of the time that went to one pipe."""

    label: str
    role: Role
    share: float

    @property
    def limit(self) -> Limit:
        return Limit(self.role.value, self.label)


def _greatest(strains: list[Strain]) -> Strain:
    return max(strains, key=lambda strain: strain.share)


def of_vector_cores(busy: list[Strain], memory_share: float) -> Limit:
    # A pipe that copies looks busy while it waits on memory, so a unit that computes comes first.
    saturated = [strain for strain in busy if strain.role.computes and strain.share > _SATURATED]
    if memory_share > max([_SATURATED, *(strain.share for strain in saturated)]):
        return Limit(MEMORY_BOUND)
    busiest = _greatest(saturated or busy)
    if busiest.share > _SATURATED:
        return busiest.limit
    return Limit(OVERLAP_BOUND)


class Block(NamedTuple):
    """The block that ends last. `cores` index the trace and its `spans`."""

    trace: Trace
    spans: list[tuple[float, float]]
    cores: range
    group: tuple[CoreKind, ...]
    labels: list[list[str]]  # This and the next are by seat, then by pipe.
    working_cycles: list[list[float]]  # Without latency, and without waits for memory.

    @property
    def span(self) -> tuple[float, float]:
        own = [self.spans[core] for core in self.cores]
        return min(start for start, _ in own), max(end for _, end in own)

    def pipes(self) -> Iterator[tuple[int, int, str, Role]]:
        """The seat, index, label and role of each."""
        for seat, kind in enumerate(self.group):
            for index, pipe in enumerate(kind.pipes):
                yield seat, index, self.labels[seat][index], pipe.role


class Path(NamedTuple):
    """The critical path by the label of the pipe, and apart from that its address translation."""

    cycles: dict[str, float]
    cold_cycles: float


def path_of(block: Block, translation_cycles: float, device: Device) -> Path:
    """A core's first copy waits for address translation, which is the fault of no pipe."""
    last_core = max(block.cores, key=lambda core: block.spans[core][1])
    cycles = {label: 0.0 for _, _, label, _ in block.pipes()}
    path = critical_path(block.trace, block.group, block.spans, last_core, device)
    for part, spent in path.items():
        if isinstance(part, Leg):
            cycles[block.labels[part.seat][part.pipe]] += spent
    have_paid: set[CoreKind] = set()
    for seat, _, label, role in block.pipes():
        kind = block.group[seat]
        if role.reaches_gm and kind not in have_paid and cycles[label] >= translation_cycles:
            cycles[label] -= translation_cycles
            have_paid.add(kind)
    return Path(cycles, len(have_paid) * translation_cycles)


def with_cube_cores(block: Block, path: Path, memory_share: float) -> Limit:
    """Busy shares would mislead here: latency keeps a pipe busy while it waits its turn."""
    start, end = block.span
    steady_cycles = max(1, end - start - path.cold_cycles)
    working = []
    limiting = []
    for seat, pipe, label, role in block.pipes():
        path_share = path.cycles[label] / steady_cycles
        working_share = block.working_cycles[seat][pipe] / steady_cycles
        working.append(Strain(label, role, working_share))
        # Two pipes that are both nearly saturated pass the critical path back and forth.
        shares_the_path = path_share > _OFTEN_CRITICAL and working_share > _SATURATED_WITH_CUBES
        # In a short launch, the first load and the last store take much of the time.
        runs_through = path_share > _MOSTLY_CRITICAL and _works_without_a_break(block, seat, pipe)
        if path_share > _SATURATED_WITH_CUBES or shares_the_path or runs_through:
            limiting.append(Strain(label, role, max(path_share, working_share)))

    if memory_share > _SATURATED_WITH_CUBES and all(x.role.reaches_gm for x in limiting):
        return Limit(MEMORY_BOUND)
    if not limiting:
        return Limit(OVERLAP_BOUND)
    leading = _greatest(limiting)
    close = [x for x in working if x.label != leading.label and x.share > _SATURATED_WITH_CUBES]
    if close:
        return Limit(leading.role.value, leading.label, _greatest(close).label)
    return leading.limit


def _works_without_a_break(block: Block, seat: int, pipe: int) -> bool:
    """From its first instruction to its last."""
    work = block.trace.work_on(block.cores[seat], pipe)
    if len(work) < 2:
        return False
    window_cycles = float(work["end"][-1] - work["start"][0])
    return block.working_cycles[seat][pipe] > _UNBROKEN * window_cycles
