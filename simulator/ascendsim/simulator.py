"""The settings under which launches run."""

import os
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any, Self

from ascendsim.device import Device
from ascendsim.device import device as find_device
from ascendsim.execute.arrays import Shape, blank
from ascendsim.execute.core import Core
from ascendsim.report.profile import Profile

MAX_INSTRUCTIONS = 5_000_000

_ACTIVE: ContextVar["Simulator | None"] = ContextVar("simulator", default=None)


class Simulator:
    """Launches inside `with Simulator(...)` use its settings, and add to its `profiles`.

    values: compute them; without, only time is simulated, with the same cycles.
    checks: look for races, undefined data and leaks.
    warm: time a repeated launch, with L2 as the same launch left it and the code at hand.
    max_instructions: a launch that emits more DSL calls than this is stopped.
    progress: called now and then with the cores done and the cores in all. By default a launch
        that takes over a second shows a bar, if standard error is a terminal.
    """

    def __init__(
        self,
        device: str | os.PathLike[str] | Device | None = None,
        values: bool = True,
        checks: bool = True,
        warm: bool = False,
        max_instructions: int = MAX_INSTRUCTIONS,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.device = find_device(device)
        self.values, self.checks, self.warm = values, checks, warm
        self.max_instructions, self.progress = max_instructions, progress
        self.profiles: list[Profile] = []
        self._tokens: list[Token[Simulator | None]] = []

    def __enter__(self) -> Self:
        self._tokens.append(_ACTIVE.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        _ACTIVE.reset(self._tokens.pop())

    def core_finished(self, core: Core) -> None:
        """A hook for subclasses: one core's instructions are known, and their vector times."""

    def launch_finished(self, profile: Profile) -> None:
        """A hook for subclasses."""
        self.profiles.append(profile)


def active() -> Simulator:
    """The innermost open Simulator, or else one with the defaults."""
    return _ACTIVE.get() or Simulator()


def empty(shape: Shape, dtype: Any) -> Any:
    """An output array that the kernel must fill; under `values=False`, a placeholder."""
    return blank(shape, dtype, values=active().values)
