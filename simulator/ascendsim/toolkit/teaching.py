"""Exercises that grade values, safety and cycles, and pictures for lessons."""

import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from ascendsim.device import Device
from ascendsim.host.comparison import compare
from ascendsim.profile.limits import LAUNCH_BOUND
from ascendsim.profile.result import Advice, Change
from ascendsim.report.picture import svg
from ascendsim.report.profile import Profile
from ascendsim.report.text import bottleneck_text
from ascendsim.run.simulator import Simulator, empty
from ascendsim.toolkit import notebooks
from ascendsim.toolkit.hints import WrongOutput, cause_of, faults
from ascendsim.toolkit.hints.arrays import Arrays
from ascendsim.toolkit.hints.calls import Watcher
from ascendsim_isa.errors import KernelError, KernelWarning, printable
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.source import file_name, is_users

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
    the launch. `most_cores` limits the number in a launch's brackets.

    Three mappings give hints of your own. Their keys are the hints, and their values say when. In
    `faults`, a value is a regular expression to look for in the error of an unsafe answer. In
    `mistakes`, it is a function like `expected`, which gives that wrong output, or a list of them.
    In `slow_causes`, it is a test of the Profile of an answer that is over the budget.
    """

    title: str
    inputs: Sequence[Array]
    expected: Callable[..., Array]
    budget_cycles: int
    _: KW_ONLY
    faults: Mapping[str, str] = field(default_factory=dict)
    mistakes: Mapping[str, WrongOutput] = field(default_factory=dict)
    slow_causes: Mapping[str, Callable[[Profile], bool]] = field(default_factory=dict)
    most_cores: int | None = None
    device: Device | None = None

    def check(self, answer: Callable[..., object]) -> Grade:
        """Runs the answer and grades it. A fault in the answer is reported, not raised."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", KernelWarning)
            grade = self._grade(answer)
        lines = [grade.text]
        for warning in caught:
            line = f"Warning: {file_name(warning.filename)}:{warning.lineno}: {warning.message}"
            if line not in lines:
                lines.append(line)
        return replace(grade, text="\n".join(lines))

    def _grade(self, answer: Callable[..., object]) -> Grade:
        wanted = self.expected(*self.inputs)
        inputs = [x.copy() for x in self.inputs]  # The answer may overwrite them.
        with Simulator(self.device) as simulator:
            output = empty(wanted.shape, wanted.dtype)
            watcher = Watcher(Arrays(output, inputs))
            try:
                with watcher.watching():
                    answer(output, *inputs)
            except NotImplementedError:
                return self._ungraded("Your turn: fill in the stub, and run this again.")
            except KernelError as error:
                return self._grade_unsafe(error, watcher, wanted)
            except Exception as error:
                return self._ungraded(_describe_crash(error))
        if not simulator.profiles:
            return self._ungraded("The answer launched no kernel.")
        cores = max(profile.blocks for profile in simulator.profiles)
        if self.most_cores is not None and cores > self.most_cores:
            return self._ungraded(
                f"The answer runs on {cores} cores, and this exercise allows {self.most_cores}."
            )

        comparison = compare(output, wanted)
        if not comparison:
            wrong_call = self._wrong_cube_call(watcher, wanted)
            cause = cause_of(output, wanted, self.inputs, self.mistakes, wrong_call)
            text = f"{comparison}.\nHint: {cause}"
            return Grade(self.title, safe=True, correct=False, fast=None, text=text)
        return self._grade_cycles(simulator.profiles)

    def _ungraded(self, text: str) -> Grade:
        return Grade(self.title, safe=None, correct=None, fast=None, text=text)

    def _grade_unsafe(self, error: KernelError, watcher: Watcher, wanted: Array) -> Grade:
        """The exercise knows what the kernel is for, so its hint replaces the general fix."""
        faults.make_plain(error)
        hint = None
        if faults.may_come_from_a_wrong_place(error):
            hint = self._wrong_cube_call(watcher, wanted) or watcher.of_copies
        hint = hint or faults.first_that_matches(error, self.faults)
        text = str(error)
        if hint:
            error.fix = ""
            text = f"Hint: {hint}\n{error}"  # It comes first, since an error can be long.
        return Grade(self.title, safe=False, correct=None, fast=None, text=text)

    def _wrong_cube_call(self, watcher: Watcher, wanted: Array) -> str | None:
        """The watcher takes the first input for the left operand. This makes sure that it is."""
        if watcher.of_cube is None or wanted.ndim != 2:
            return None
        first, *others = self.inputs
        changed = first.copy()
        changed[0] = first[-1]
        changed_rows = (self.expected(changed, *others) != wanted).any(axis=1)
        only_row_0_follows = changed_rows[0] and not changed_rows[1:].any()
        return watcher.of_cube if only_row_0_follows else None

    def _grade_cycles(self, profiles: list[Profile]) -> Grade:
        cycles = sum(profile.core_cycles for profile in profiles)
        fast = cycles <= self.budget_cycles
        text = f"{cycles:,.0f} cycles, of a budget of {self.budget_cycles:,}."
        if not fast:
            slowest = max(profiles, key=lambda profile: profile.core_cycles)
            for hint, applies in self.slow_causes.items():
                if applies(slowest):
                    text += f"\nHint: {hint}"
            may_add_cores = self.most_cores is None or slowest.blocks < self.most_cores
            text += f"\nHint: {_where_time_went(slowest, cycles, may_add_cores)}"
        return Grade(self.title, safe=True, correct=True, fast=fast, text=text)


def _describe_crash(error: Exception) -> str:
    """The error, and the innermost line that is the student's own."""
    text = f"{type(error).__name__}: {error}"
    own_places = []
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        is_shipped = frame.f_globals.get("__name__", "").startswith("ascendsim_kernels")
        if is_users(frame) and not is_shipped:
            own_places.append((frame, line_number))
    for place in traceback.StackSummary.extract(own_places[-1:]):
        text += f"\n  in {place.name}, line {place.lineno}: {place.line}"
    return text


def _where_time_went(profile: Profile, total_cycles: float, may_add_cores: bool) -> str:
    """Where the time went, what limits the kernel, and the best change that a student can make."""
    sentences = []
    explanation = profile.explain()
    if explanation.critical_path:
        longest = explanation.critical_path[0]
        share = longest.cycles / explanation.cycles
        sentences.append(f"{share:.0%} of the critical path is {longest.what} ({longest.where}).")
    if profile.bottleneck != LAUNCH_BOUND:
        sentences.append(f"The limit is {bottleneck_text(profile)}.")
    best = _best_change(profile, may_add_cores)
    if best:
        saved_cycles = profile.cycles - best.duration_us * profile.device.clock_mhz
        place = f"At {best.line.location}: " if best.line else ""
        after_cycles = total_cycles - saved_cycles
        sentences.append(f"{place}{best.opening} this takes {after_cycles:,.0f} cycles.")
    return " ".join(sentences)


def _best_change(profile: Profile, may_add_cores: bool) -> Advice | None:
    """One to the kernel's lines if there is any, since those are what a lesson is about."""
    if profile.advice:
        return profile.advice[0]
    for limit in profile.limits:
        if limit.change is Change.MORE_CORES and may_add_cores:
            return limit
        # These buffers do not fit as they are, but a student can make them smaller.
        if limit.change is Change.MORE_BUFFERS:
            return limit
    return None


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
        notebooks.show(self)
