"""Exercises that grade values, safety and cycles, and pictures for lessons."""

import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ascendsim.host.comparison import compare
from ascendsim.profile.limits import LAUNCH_BOUND
from ascendsim.profile.result import Change
from ascendsim.report.picture import svg
from ascendsim.report.profile import Profile
from ascendsim.report.text import bottleneck_text
from ascendsim.run.simulator import Simulator, empty
from ascendsim_isa.errors import KernelError, printable
from ascendsim_isa.formats.dtypes import Array

# The width in characters of the longest timeline of a Picture, and the least that any other gets.
_FULL_WIDTH = 72
_LEAST_WIDTH = 20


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
        verdict = "passed" if self else "not yet"
        safe = f"safe: {marks[self.safe]}"
        correct = f"right values: {marks[self.correct]}"
        fast = f"in budget: {marks[self.fast]}"
        return printable(f"{self.title}: {verdict} ({safe}, {correct}, {fast})\n{self.text}")


@dataclass(frozen=True)
class Exercise:
    """An answer is called as `answer(output, *inputs)`, so `kernel[cores]` is one.

    `expected` gives the output from the inputs. The budget counts cycles on the cores, without
    the launch, on the default device.
    """

    title: str
    inputs: Sequence[Array]
    expected: Callable[..., Array]
    budget_cycles: int

    def check(self, answer: Callable[..., object]) -> Grade:
        """Runs the answer and grades it. A fault in the answer is reported, not raised."""
        wanted = self.expected(*self.inputs)
        inputs = [x.copy() for x in self.inputs]  # The answer may overwrite them.
        with Simulator() as simulator:
            output = empty(wanted.shape, wanted.dtype)
            try:
                answer(output, *inputs)
            except NotImplementedError:
                return self._ungraded("Your turn: fill in the stub, and run this again.")
            except KernelError as error:
                return Grade(self.title, safe=False, correct=None, fast=None, text=str(error))
            except Exception as error:
                return self._ungraded(_describe_crash(error))
        if not simulator.profiles:
            return self._ungraded("The answer launched no kernel.")

        comparison = compare(output, wanted)
        if not comparison:
            return Grade(self.title, safe=True, correct=False, fast=None, text=f"{comparison}.")
        return self._grade_cycles(simulator.profiles)

    def _ungraded(self, text: str) -> Grade:
        return Grade(self.title, safe=None, correct=None, fast=None, text=text)

    def _grade_cycles(self, profiles: list[Profile]) -> Grade:
        cycles = sum(profile.core_cycles for profile in profiles)
        fast = cycles <= self.budget_cycles
        text = f"{cycles:,.0f} cycles, of a budget of {self.budget_cycles:,}."
        if not fast:
            slowest = max(profiles, key=lambda profile: profile.core_cycles)
            text += f"\nHint: {_hint(slowest, cycles)}"
        return Grade(self.title, safe=True, correct=True, fast=fast, text=text)


def _describe_crash(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error}\n  in {frame.name}, line {frame.lineno}: {frame.line}"


def _hint(profile: Profile, total_cycles: float) -> str:
    """Where the time went, what limits the kernel, and the best change that a student can make."""
    sentences = []
    explanation = profile.explain()
    if explanation.critical_path:
        longest = explanation.critical_path[0]
        share = longest.cycles / explanation.cycles
        sentences.append(f"{share:.0%} of the critical path is {longest.what} ({longest.where}).")
    if profile.bottleneck != LAUNCH_BOUND:
        sentences.append(f"The limit is {bottleneck_text(profile)}.")
    more_cores = [item for item in profile.limits if item.change is Change.MORE_CORES]
    for best in (profile.advice or more_cores)[:1]:
        saved_cycles = profile.cycles - best.duration_us * profile.device.clock_mhz
        place = f"At {best.line.location}: " if best.line else ""
        after_cycles = total_cycles - saved_cycles
        sentences.append(f"{place}{best.opening} this takes {after_cycles:,.0f} cycles.")
    return " ".join(sentences)


@dataclass(frozen=True)
class Picture:
    """The timelines of some runs, by label, on one time axis."""

    runs: Mapping[str, Profile]

    def _repr_svg_(self) -> str:
        return svg(list(self.runs.items()))

    def __str__(self) -> str:
        longest_cycles = max(run.core_cycles for run in self.runs.values()) or 1
        timelines = []
        for label, run in self.runs.items():
            width = max(_LEAST_WIDTH, round(_FULL_WIDTH * run.core_cycles / longest_cycles))
            heading = f"{printable(label)}: {run.duration_us:.2f} µs with the launch"
            timelines.append(f"{heading}\n{run.timeline(width=width)}")
        return "\n\n".join(timelines)

    def show(self) -> None:
        """Draws in a notebook, and prints elsewhere."""
        if "ipykernel" in sys.modules:
            sys.modules["IPython.display"].display(self)
        else:
            print(self)
