"""Runs one candidate, and counts every launch that it makes. This is what workers do."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.explore import kernel_warnings
from ascendsim.explore.candidate import (
    FAILED,
    MODEL_ERROR,
    PRUNED,
    SKIPPED,
    TIMED,
    Candidate,
    Cost,
    Status,
)
from ascendsim.explore.jobs import FunctionJob, Job
from ascendsim.profile.paths import shareable_paths
from ascendsim.profile.result import used_bytes
from ascendsim.report.profile import Profile
from ascendsim.run.simulator import (
    MAX_INSTRUCTIONS,
    PROCESS,
    Simulator,
    Supervisor,
    active,
    supervised_by,
)
from ascendsim.timing.bound import lower_bound
from ascendsim.timing.plan import Plan
from ascendsim.toolkit.operators import Parameters
from ascendsim_isa.errors import ARGUMENT, CAPACITY, KernelError
from ascendsim_isa.machine import L1, UB, Memory
from ascendsim_isa.places import Buffer


@dataclass(frozen=True)
class Setting:
    """What all the candidates of a search share."""

    job: Job
    device: Device
    warm: bool
    max_instructions: int


class Outcome(NamedTuple):
    """What a worker sends back. Its tiling is empty unless an operator completed it.

    So the values of a grid never have to travel, and the result holds the caller's own objects.
    """

    candidate: Candidate
    bits: Hashable = None
    cautions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    needed_values: bool = False

    def at(self, point: Parameters) -> "Outcome":
        tiling = self.candidate.tiling or point
        return self._replace(candidate=replace(self.candidate, tiling=tiling))


class _Beaten(BaseException):
    """Not an Exception, so that a user's handler does not take it for a fault."""


class Trial(Supervisor):
    """Holds a candidate to the search's device, also in Simulators that it makes for itself."""

    def __init__(self, setting: Setting, values: bool = False, checks: bool = False) -> None:
        self._setting = setting
        self._values = values
        self._checks = checks
        self.profiles: list[Profile] = []
        self.cautions: set[str] = set()
        # A Simulator that was made before the trial has escaped `adjust`.
        self.all_computed = True
        self.all_checked = True

    @property
    def cycles(self) -> int:
        return sum(profile.cycles for profile in self.profiles)

    @property
    def written_bytes(self) -> int:
        return sum(profile.traffic.written_bytes for profile in self.profiles)

    @property
    def warnings(self) -> list[str]:
        texts = (text for profile in self.profiles for text in profile.warnings)
        return kernel_warnings.one_for_each_line(texts)

    def adjust(self, simulator: Simulator, names_device: bool) -> None:
        if not names_device:
            simulator.device = self._setting.device
        if simulator.max_instructions == MAX_INSTRUCTIONS:
            simulator.max_instructions = self._setting.max_instructions
        simulator.warm |= self._setting.warm
        simulator.values |= self._values
        simulator.checks |= self._checks

    def platform(self, asked: Device) -> Device:
        if asked.name != self._setting.device.name:
            self.cautions.add(f"set_platform({asked.name}) was overruled by the search's device")
        return self._setting.device

    def launch_finished(self, profile: Profile) -> None:
        self.profiles.append(profile)
        self.all_computed &= active().values
        self.all_checked &= active().checks

    @contextmanager
    def running(self, rivals: Sequence[Cost] = ()) -> Iterator[None]:
        strays = PROCESS.launches_outside_a_simulator
        with kernel_warnings.held_back(), supervised_by(self), _Pruning(self, rivals):
            yield
        if PROCESS.launches_outside_a_simulator != strays:
            self.cautions.add("launches on other threads are not counted")
        name = self._setting.job.name
        if not self.profiles:
            raise ValueError(f"{name} launched no kernel in the thread that called it")
        for profile in self.profiles:
            if profile.device != self._setting.device:
                raise ValueError(
                    f"{name} launched on {profile.device.label}, and the search is on "
                    f"{self._setting.device.label}; give the device to the search instead"
                )


def _used_bytes(buffers: list[Buffer], memory: Memory) -> int:
    return used_bytes(
        memory.name, [(x.address, x.size_bytes) for x in buffers if x.memory is memory]
    )


class _Pruning(Simulator):
    """Gives up after the first block of a launch that cannot win, tie, or reach the front."""

    def __init__(self, trial: Trial, rivals: Sequence[Cost]) -> None:
        # The trial adjusts these settings to its own. The search draws the only progress bar.
        super().__init__(values=False, checks=False, progress=lambda done, total: None)
        self._trial = trial
        self._rivals = rivals

    def core_finished(self, index: int, cores: int, plan: Plan, buffers: list[Buffer]) -> None:
        if index or not self._rivals:
            return
        cycles, limit = lower_bound(plan, self.device, cores)
        cycles += self._trial.cycles
        least = Cost(
            cycles=int(cycles),
            ub_bytes=_used_bytes(buffers, UB),
            l1_bytes=_used_bytes(buffers, L1),
            cores=cores * len(plan.tape.group.seats),
        )
        dominated = any(
            rival.cycles < cycles and rival.needs_no_more_than(least) for rival in self._rivals
        )
        if dominated and cycles > (1 + MODEL_ERROR) * min(self._rivals).cycles:
            raise _Beaten(
                f"at least {cycles:.0f} cycles from its {limit}, and a faster tiling needs no "
                "more memory or cores"
            )


def reason(error: BaseException) -> str:
    if isinstance(error, KernelError):
        return f"{error.kind}: {error.summary}"
    if isinstance(error, ValueError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        path = str(error.filename)  # People share results, which must not show their folders.
        return f"{type(error).__name__}: {error.strerror}: {shareable_paths([path])[path]}"
    return f"{type(error).__name__}: {error}"


_REFUSED_TILING = "tiling"  # The `reason` with which an operator refuses a tiling.


def _status_after(error: BaseException) -> Status:
    """A tiling that does not fit is skipped."""
    if isinstance(error, KernelError) and error.kind == CAPACITY:
        return SKIPPED
    if getattr(error, "reason", None) == _REFUSED_TILING:
        return SKIPPED
    return FAILED


def refuses_an_argument(error: KernelError) -> bool:
    """Whether a launch failed before any core ran, as one with values does for a placeholder."""
    return error.kind == ARGUMENT and error.core is None


def measure(setting: Setting, point: Parameters, rivals: Sequence[Cost] = ()) -> Outcome:
    """Times a point without checks, and raises what it raises.

    It runs without values too, unless a Simulator of the function's own asks for them. That one
    keeps its values, since the next launch may depend on them, so it needs real arrays.
    """
    try:
        return _measure(setting, point, rivals, values=False)
    except KernelError as error:
        if not (isinstance(setting.job, FunctionJob) and refuses_an_argument(error)):
            raise
    return _measure(setting, point, rivals, values=True)


def _measure(setting: Setting, point: Parameters, rivals: Sequence[Cost], values: bool) -> Outcome:
    trial = Trial(setting, values)
    with trial.running(rivals):
        returned = setting.job.run(point)
    longest = max(trial.profiles, key=lambda profile: profile.cycles)
    candidate = Candidate(
        returned.tiling or {},
        TIMED,
        cycles=trial.cycles,
        duration_us=trial.cycles / setting.device.clock_mhz,
        bottleneck=longest.bottleneck,
        ub_bytes=max(profile.ub_used_bytes for profile in trial.profiles),
        l1_bytes=max(profile.used_bytes(L1.name) for profile in trial.profiles),
        cores=max(profile.cores for profile in trial.profiles),
    )
    cautions = tuple(sorted(trial.cautions))
    return Outcome(candidate, returned.bits, cautions, tuple(trial.warnings), values)


def attempt(setting: Setting, point: Parameters, rivals: Sequence[Cost] = ()) -> Outcome:
    """As `measure`, but whatever goes wrong concerns this point alone."""
    try:
        return measure(setting, point, rivals)
    except _Beaten as beaten:
        return Outcome(Candidate({}, PRUNED, str(beaten)))
    except (Exception, SystemExit) as error:
        return Outcome(Candidate({}, _status_after(error), reason(error)))
