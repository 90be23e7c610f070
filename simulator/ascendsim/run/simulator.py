"""The settings under which launches run."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import DTypeLike

from ascendsim.device import Device
from ascendsim.device import device as find_device
from ascendsim.host.arrays import Shape, blank
from ascendsim.host.skipped_stores import SkippedStores
from ascendsim.report.profile import Profile
from ascendsim.run.kept_l2 import KeptL2
from ascendsim.timing.plan import Plan
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.places import Buffer

MAX_INSTRUCTIONS = 10_000_000

Part = str | os.PathLike[str] | Device | None


class Simulator:
    """Launches inside `with Simulator(...)` use its settings, and add to its `profiles`.

    values: compute them; without, only time is simulated, with the same cycles. Scalars can still
        read indices and lengths from the arrays that have data.
    checks: look for races, undefined data and leaks.
    warm: time a repeated launch, with L2 as the same launch left it and the code at hand.
    max_instructions: a launch that emits more DSL calls than this is stopped.
    progress: called now and then with the cores done and the cores in all. By default a launch
        that takes over a second shows a bar, if standard error is a terminal.
    keep_l2: start each launch with L2 as the one before left it, to time a chain of operators.
        With it, `warm` only puts the code at hand.
    """

    def __init__(
        self,
        device: Part = None,
        values: bool = True,
        checks: bool = True,
        warm: bool = False,
        max_instructions: int = MAX_INSTRUCTIONS,
        progress: Callable[[int, int], None] | None = None,
        keep_l2: bool = False,
    ) -> None:
        self.device = find_device(device)
        self.values = values
        self.checks = checks
        self.warm = warm
        self.max_instructions = max_instructions
        self.progress = progress
        self.kept_l2 = KeptL2() if keep_l2 else None
        self.profiles: list[Profile] = []
        supervisor().adjust(self, names_device=device is not None)
        self.first_device = self.device  # set_platform changes `device`, and may come back to this.

    @functools.cached_property
    def _skipped_stores(self) -> SkippedStores:
        return SkippedStores()

    def __enter__(self) -> Self:
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        entered = list(_ENTERED.get())
        while entered and entered.pop() is not self:
            pass  # install_pyasc enters a Simulator and never leaves it.
        _ENTERED.set(tuple(entered))

    def core_finished(self, index: int, cores: int, plan: Plan, buffers: list[Buffer]) -> None:
        """A hook for subclasses: one block's instructions are known, and their vector times."""

    def launch_finished(self, profile: Profile) -> None:
        """A hook for subclasses."""
        self.profiles.append(profile)
        if not _ENTERED.get():
            PROCESS.launches_outside_a_simulator += 1
        supervisor().launch_finished(profile)


class Supervisor:
    """Stands over every Simulator that a user's code makes. This one changes nothing.

    `ascendsim run` has one to apply its options, and a search has one to see each launch.
    """

    @functools.cached_property
    def _skipped_stores(self) -> SkippedStores:
        return SkippedStores()

    def adjust(self, simulator: Simulator, names_device: bool) -> None:
        """May change the settings of a Simulator that has just been made."""

    def platform(self, asked: Device) -> Device:
        """The device to use where `set_platform` names `asked`."""
        return asked

    def launch_finished(self, profile: Profile) -> None:
        """Sees each launch, whichever Simulator it ran on."""


@dataclass
class _Process:
    """What holds in every thread. A new thread does not inherit context variables."""

    simulator: Simulator | None = None
    supervisor: Supervisor | None = None
    launches_outside_a_simulator: int = 0


PROCESS = _Process()
_NOBODY = Supervisor()
_ENTERED: ContextVar[tuple[Simulator, ...]] = ContextVar("simulators", default=())
_SUPERVISOR: ContextVar[Supervisor | None] = ContextVar("supervisor", default=None)


def active() -> Simulator:
    """The innermost open Simulator, or else one with the defaults."""
    entered = _ENTERED.get()
    if entered:
        return entered[-1]
    return PROCESS.simulator or Simulator()


def supervisor() -> Supervisor:
    return _SUPERVISOR.get() or PROCESS.supervisor or _NOBODY


def is_supervised() -> bool:
    return supervisor() is not _NOBODY


def skipped_stores() -> SkippedStores:
    """Those of the whole timing-only run that is under way, which may have several Simulators."""
    if is_supervised():
        return supervisor()._skipped_stores
    for simulator in (PROCESS.simulator, *_ENTERED.get()):
        if simulator and not simulator.values:
            return simulator._skipped_stores
    return SkippedStores()


@contextmanager
def supervised_by(chosen: Supervisor) -> Iterator[None]:
    """Within it, and in this thread alone, `chosen` takes the place of any other Supervisor."""
    token = _SUPERVISOR.set(chosen)
    try:
        yield
    finally:
        _SUPERVISOR.reset(token)


def empty(shape: Shape, dtype: DTypeLike | DataType) -> Any:
    """An output array that the kernel must fill; under `values=False`, a placeholder."""
    return blank(shape, dtype, values=active().values)
