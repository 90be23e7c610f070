"""One point of a search, and how points compare."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal, NamedTuple

from ascendsim.report.profile import Profile
from ascendsim.report.tiling_text import tiling_text
from ascendsim.toolkit.operators import Parameters

# Durations closer than this are ties: the bar that docs/accuracy.md holds the mean error to.
MODEL_ERROR = 0.04

Status = Literal["timed", "pruned", "skipped", "failed"]
# Users read these values in results, JSON and CSV.
TIMED: Final = "timed"
PRUNED: Final = "pruned"
SKIPPED: Final = "skipped"
FAILED: Final = "failed"


class Cost(NamedTuple):
    cycles: int
    ub_bytes: int
    l1_bytes: int
    cores: int

    def needs_no_more_than(self, other: "Cost") -> bool:
        """Whether it takes no more memory and no more cores, whatever its time."""
        return (
            self.ub_bytes <= other.ub_bytes
            and self.l1_bytes <= other.l1_bytes
            and self.cores <= other.cores
        )


@dataclass
class Candidate:
    """`reason` says why one was not timed. `same_bits` is None where it is not known."""

    tiling: Parameters
    status: Status
    reason: str = ""
    cycles: int = 0
    duration_us: float = 0.0
    bottleneck: str = ""
    ub_bytes: int = 0
    cores: int = 0
    same_bits: bool | None = None
    l1_bytes: int = 0

    def __post_init__(self) -> None:
        self.profiles: list[Profile] = []  # One for each launch, of the best and the default.

    def __getstate__(self) -> dict[str, object]:
        """A profile refers to its kernel's code, which cannot be pickled."""
        return vars(self) | {"profiles": []}

    @property
    def profile(self) -> Profile:
        """That of its longest launch. A search keeps it for the best candidate and the default."""
        if not self.profiles:
            raise ValueError(
                "a search keeps the profiles of its best candidate and its default alone; launch "
                f"this one yourself, with {self.tiling_text}"
            )
        return max(self.profiles, key=lambda profile: profile.cycles)

    @property
    def tiling_text(self) -> str:
        """Its tiling as `--tiling` takes it, such as cores=8,buffers=1."""
        return tiling_text(self.tiling)

    @property
    def cost(self) -> Cost:
        return Cost(self.cycles, self.ub_bytes, self.l1_bytes, self.cores)

    def dominates(self, other: "Candidate") -> bool:
        no_worse = self.cycles <= other.cycles and self.cost.needs_no_more_than(other.cost)
        return no_worse and self.cost != other.cost


def memory_use(candidates: Sequence[Candidate]) -> dict[str, list[int]]:
    """The bytes of each candidate, in each of the memories that any of them uses."""
    use = {
        "UB": [candidate.ub_bytes for candidate in candidates],
        "L1": [candidate.l1_bytes for candidate in candidates],
    }
    used = {memory: sizes for memory, sizes in use.items() if any(sizes)}
    return used or {"UB": use["UB"]}


def front_of(candidates: Iterable[Candidate]) -> list[Candidate]:
    front: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: candidate.cost):
        if not any(better.dominates(candidate) for better in front):
            front.append(candidate)
    return front
