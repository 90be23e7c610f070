"""Times one candidate. This is what runs in the workers."""

import pickle
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ascendsim.device import Device
from ascendsim.execute.core import Core
from ascendsim.explore.jobs import Job, Parameters
from ascendsim.explore.results import MODEL_ERROR, Candidate
from ascendsim.simulator import Simulator
from ascendsim.timing.bound import lower_bound
from ascendsim_isa.errors import KernelError

Rival = tuple[int, int, int]  # Cycles, UB bytes, cores.


class _Beaten(BaseException):
    """Not an Exception, so that a user's handler does not take it for a fault."""


class _Pruning(Simulator):
    """Gives up after the first core of a launch that cannot win, tie, or reach the front."""

    def __init__(self, setting: "Setting", rivals: Sequence[Rival]) -> None:
        super().__init__(
            setting.device,
            False,
            False,
            setting.warm,
            setting.max_instructions,
            progress=lambda *_: None,
        )
        self._rivals = rivals

    def core_finished(self, core: Core) -> None:
        if core.index or not self._rivals:
            return
        cycles, limit = lower_bound(core.stream, self.device, core.launch.cores)
        cycles += sum(profile.cycles for profile in self.profiles)
        ub_bytes = max(
            (b.address + b.size_bytes for b in core.allocator.history.values()), default=0
        )
        dominated = any(
            theirs < cycles and ub <= ub_bytes and cores <= core.launch.cores
            for theirs, ub, cores in self._rivals
        )
        if dominated and cycles > (1 + MODEL_ERROR) * min(self._rivals)[0]:
            raise _Beaten(
                f"at least {cycles:.0f} cycles from its {limit}, and a faster tiling needs no "
                "more UB or cores"
            )


def reason(error: Exception) -> str:
    if isinstance(error, KernelError):
        return f"{error.kind}: {error.summary}"
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"


def _cannot_fit(error: Exception) -> bool:
    return getattr(error, "kind", "") == "capacity" or getattr(error, "reason", "") == "tiling"


@dataclass(frozen=True)
class Setting:
    job: Job
    device: Device
    warm: bool
    max_instructions: int

    def time(
        self, parameters: Parameters, rivals: Sequence[Rival] = ()
    ) -> tuple[Candidate, Hashable]:
        with _Pruning(self, rivals) as simulator:
            parameters, bits, _ = self.job.run(parameters)
        if not (profiles := simulator.profiles):
            raise ValueError(f"{self.job.name} launched no kernel")
        cycles, longest = sum(p.cycles for p in profiles), max(profiles, key=lambda p: p.cycles)
        needs = max(p.ub_used_bytes for p in profiles), max(p.cores for p in profiles)
        return Candidate(
            parameters,
            "timed",
            "",
            cycles,
            cycles / self.device.clock_mhz,
            longest.bottleneck,
            *needs,
        ), bits

    def attempt(
        self, parameters: Parameters, rivals: Sequence[Rival]
    ) -> tuple[Candidate, Hashable]:
        try:
            return self.time(parameters, rivals)
        except _Beaten as beaten:
            return Candidate(parameters, "pruned", str(beaten)), None
        except Exception as error:
            return Candidate(
                parameters, "skipped" if _cannot_fit(error) else "failed", reason(error)
            ), None


@lru_cache(maxsize=4)
def _unpacked(packed: bytes) -> Any:
    return pickle.loads(packed)  # Made by this package a moment ago, never read from a file.


def attempt_packed(
    packed: bytes, parameters: Parameters, rivals: Sequence[Rival]
) -> tuple[Candidate, Hashable]:
    """A Setting travels as bytes, so that any executor can carry a notebook's functions."""
    setting: Setting = _unpacked(packed)
    return setting.attempt(parameters, rivals)
