"""Runs one candidate, and counts every launch that it makes. This is what workers do."""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.explore import kernel_warnings
from ascendsim.explore.candidate import (
    FAILED,
    PRUNED,
    SKIPPED,
    TIMED,
    Candidate,
    Cost,
    Status,
)
from ascendsim.explore.jobs import FunctionJob, Job
from ascendsim.explore.pruning import NO_PRUNING, Bound, Terms, bytes_in, is_worth_a_pause
from ascendsim.profile.paths import shareable_paths
from ascendsim.report.profile import Profile
from ascendsim.run.kept_l2 import KeptL2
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
from ascendsim.toolkit.operators import Parameters, Tiling
from ascendsim_isa.errors import ARGUMENT, CAPACITY, KernelError
from ascendsim_isa.machine import L1, UB
from ascendsim_isa.places import Buffer


@dataclass(frozen=True)
class Setting:
    """What all the candidates of a search share."""

    job: Job
    device: Device
    warm: bool
    max_instructions: int
    values: bool = False
    keep_l2: bool = False


class Outcome(NamedTuple):
    """What a worker sends back. Its tiling is empty unless an operator completed it.

    So the values of a grid never have to travel, and the result holds the caller's own objects.
    """

    candidate: Candidate
    bits: Hashable = None
    cautions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    needed_values: bool = False
    profiles: Sequence[Profile] = ()
    completed: Tiling | None = None  # The operator's own object, from which it makes its grid.
    seconds: float = 0.0  # That it took this machine to time.
    bound: Bound | None = None  # Of one that was stopped.

    def at(self, point: Parameters) -> "Outcome":
        tiling = self.candidate.tiling or point
        return self._replace(candidate=replace(self.candidate, tiling=tiling))


class _Stopped(BaseException):
    """Not an Exception, so that a user's handler does not take it for a fault."""

    def __init__(self, bound: Bound) -> None:
        self.bound = bound


class Trial(Supervisor):
    """Holds a candidate to the search's device, also in Simulators that it makes for itself."""

    def __init__(self, setting: Setting, values: bool = False, checks: bool = False) -> None:
        self._setting = setting
        self._values = values
        self._checks = checks
        # Each run starts with L2 empty, so that no candidate profits from the one before.
        self._kept_l2 = KeptL2() if setting.keep_l2 else None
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
        if simulator.kept_l2 is None:
            simulator.kept_l2 = self._kept_l2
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
    def running(self, terms: Terms = NO_PRUNING) -> Iterator[None]:
        strays = PROCESS.launches_outside_a_simulator
        with kernel_warnings.held_back(), supervised_by(self), _Pruning(self, terms):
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


class _Pruning(Simulator):
    """Stops a candidate after the first block of a launch, if the terms say so."""

    def __init__(self, trial: Trial, terms: Terms) -> None:
        # The trial adjusts these settings to its own. The search draws the only progress bar.
        super().__init__(values=False, checks=False, progress=lambda done, total: None)
        self._trial = trial
        self._terms = terms

    def core_finished(self, index: int, cores: int, plan: Plan, buffers: list[Buffer]) -> None:
        if index or not self._terms.rivals:
            return
        cycles, limit = lower_bound(plan, self.device, cores)
        if not self.warm:
            cycles += self.device.cold_code_cycles
        least = Cost(
            cycles=self._trial.cycles + int(cycles),
            ub_bytes=bytes_in(UB, buffers),
            l1_bytes=bytes_in(L1, buffers),
            cores=cores * len(plan.tape.group.seats),
        )
        pauses = self._terms.may_pause and is_worth_a_pause(plan, cores)
        if pauses or self._terms.beat(least):
            raise _Stopped(Bound(least, limit, cores * len(plan.tape.instructions)))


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


def measure(setting: Setting, point: Parameters, terms: Terms = NO_PRUNING) -> Outcome:
    """Times a point without checks, and raises what it raises.

    It runs without values too, unless the search or a Simulator of the function's own asks for
    them. That one keeps its values, since the next launch may depend on them, so it needs real
    arrays.
    """
    try:
        return _measure(setting, point, terms, setting.values)
    except KernelError as error:
        if not (isinstance(setting.job, FunctionJob) and refuses_an_argument(error)):
            raise
    return _measure(setting, point, terms, values=True)


def _measure(setting: Setting, point: Parameters, terms: Terms, values: bool) -> Outcome:
    started = time.monotonic()
    trial = Trial(setting, values)
    with trial.running(terms):
        returned = setting.job.run(point)
    longest = max(trial.profiles, key=lambda profile: profile.cycles)
    candidate = Candidate(
        dict(returned.tiling or {}),
        TIMED,
        cycles=trial.cycles,
        duration_us=trial.cycles / setting.device.clock_mhz,
        bottleneck=longest.bottleneck,
        ub_bytes=max(profile.ub_used_bytes for profile in trial.profiles),
        l1_bytes=max(profile.used_bytes(L1.name) for profile in trial.profiles),
        cores=max(profile.cores for profile in trial.profiles),
    )
    return Outcome(
        candidate,
        returned.bits,
        cautions=tuple(sorted(trial.cautions)),
        warnings=tuple(trial.warnings),
        needed_values=values and not setting.values,
        profiles=trial.profiles,
        completed=returned.tiling,
        seconds=time.monotonic() - started,
    )


def attempt(setting: Setting, point: Parameters, terms: Terms = NO_PRUNING) -> Outcome:
    """As `measure`, but whatever goes wrong concerns this point alone, and no profile is kept."""
    try:
        return measure(setting, point, terms)._replace(profiles=(), completed=None)
    except _Stopped as stopped:
        return Outcome(Candidate({}, PRUNED), bound=stopped.bound)
    except (Exception, SystemExit) as error:
        return Outcome(Candidate({}, _status_after(error), reason(error)))
