"""Exercises that grade values, safety and cycles, and pictures for lessons."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ascendsim.comparison import compare
from ascendsim.report.picture import svg
from ascendsim.report.profile import Profile
from ascendsim.report.text import bottleneck_text
from ascendsim.simulator import Simulator, empty
from ascendsim_isa.errors import KernelError, printable


@dataclass(frozen=True)
class Grade:
    """True if all three hold. Each is None until the ones before it do."""

    title: str
    safe: bool | None
    correct: bool | None
    fast: bool | None
    text: str

    def __bool__(self) -> bool:
        return bool(self.safe and self.correct and self.fast)

    def __str__(self) -> str:
        marks = {True: "yes", False: "no", None: "-"}
        asked = {"safe": self.safe, "right values": self.correct, "in budget": self.fast}
        verdicts = ", ".join(f"{name}: {marks[held]}" for name, held in asked.items())
        return printable(
            f"{self.title}: {'passed' if self else 'not yet'} ({verdicts})\n{self.text}"
        )


@dataclass(frozen=True)
class Exercise:
    """An answer is called as `answer(output, *inputs)`, so `kernel[cores]` is one.

    `expected` gives the output from the inputs. The budget counts cycles on the cores, without
    the launch, on the default device.
    """

    title: str
    inputs: Sequence[Any]
    expected: Callable[..., Any]
    budget_cycles: int

    def check(self, answer: Callable[..., Any]) -> Grade:
        """Runs the answer and grades it. A fault in the answer is reported, not raised."""
        wanted = self.expected(*self.inputs)
        with Simulator() as simulator:
            output = empty(wanted.shape, wanted.dtype)
            try:
                answer(output, *(x.copy() for x in self.inputs))
            except NotImplementedError:
                return Grade(
                    self.title, None, None, None, "Your turn: fill in the stub, and run this again."
                )
            except KernelError as error:
                return Grade(self.title, False, None, None, str(error))
            except Exception as error:
                return Grade(self.title, None, None, None, _crash(error))
        if not simulator.profiles:
            return Grade(self.title, None, None, None, "The answer launched no kernel.")
        if not (values := compare(output, wanted)):
            return Grade(self.title, True, False, None, f"{values}.")
        cycles = sum(profile.core_cycles for profile in simulator.profiles)
        text, fast = (
            f"{cycles:,.0f} cycles, of a budget of {self.budget_cycles:,}.",
            cycles <= self.budget_cycles,
        )
        slowest = max(simulator.profiles, key=lambda profile: profile.core_cycles)
        return Grade(self.title, True, True, fast, text if fast else f"{text}\n{_hint(slowest)}")


def _crash(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error}\n  in {frame.name}, line {frame.lineno}: {frame.line}"


def _hint(profile: Profile) -> str:
    explanation, hints = profile.explain(), []
    for part in explanation.critical_path[:1]:
        hints.append(
            f"{part.cycles / explanation.cycles:.0%} of the critical path is {part.what} "
            f"({part.where})."
        )
    if profile.bottleneck != "launch":
        hints.append(f"The limit is {bottleneck_text(profile)}.")
    hints += [advice.text for advice in profile.advice if "first launch" not in advice.text][:1]
    return f"Hint: {' '.join(hints)}"


@dataclass(frozen=True)
class Picture:
    """The timelines of some runs, by label, on one time axis."""

    runs: Mapping[str, Profile]

    def _repr_svg_(self) -> str:
        return svg(list(self.runs.items()))

    def __str__(self) -> str:
        longest = max(run.core_cycles for run in self.runs.values()) or 1
        return "\n\n".join(
            f"{printable(label)}: {run.duration_us:.2f} µs with the "
            f"launch\n{run.timeline(width=max(20, round(72 * run.core_cycles / longest)))}"
            for label, run in self.runs.items()
        )

    def show(self) -> None:
        """Draws in a notebook, and prints elsewhere."""
        (sys.modules["IPython.display"].display if "ipykernel" in sys.modules else print)(self)
