"""Runs a search: times the candidates, ranks them, and verifies the winner."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product
from typing import Any

from ascendsim.device import device as find_device
from ascendsim.explore import dispatch, kernel_warnings, verification
from ascendsim.explore.board import Board
from ascendsim.explore.candidate import FAILED, TIMED, Candidate
from ascendsim.explore.grid import as_lists, identity, points_of
from ascendsim.explore.jobs import FunctionJob, Job, OperatorJob
from ascendsim.explore.results import Exploration, Sweep
from ascendsim.explore.targets import Target, job_for
from ascendsim.explore.trial import Outcome, Setting, measure, reason
from ascendsim.run.simulator import Part, Simulator, active
from ascendsim.support.progress import LazyProgress
from ascendsim.toolkit.operators import Grid, Parameters
from ascendsim_isa.errors import KernelError

# Timing this many takes about a second, which is spent on the front without being asked.
_INSTRUCTIONS_FOR_THE_FRONT = 150_000
_TIMED_WITH_VALUES = (
    "Candidates were timed with values, which is slower, because a Simulator of the function's own "
    "computes them. If you do not need that, give it values=False."
)


def _baseline_and_points(
    setting: Setting, grid: Grid | None, default: Mapping[str, object]
) -> tuple[Outcome, list[Parameters]]:
    """Times the default tiling, which also shows early whether the job can run at all."""
    job = setting.job
    points = points_of(grid)
    baseline = None
    if not points:
        own, points = _operators_own(setting)
        baseline = None if default else own
    names = dict.fromkeys(name for point in [*points, default] for name in point)
    declared = job.defaults(names)
    tiling = declared | dict(default)
    if isinstance(job, FunctionJob):
        tiling = points[0] | tiling
    baseline = baseline or measure(setting, tiling).at(tiling)
    known = baseline.candidate.tiling
    unknown = [name for name in names if name not in known]
    if unknown and isinstance(job, OperatorJob):
        raise ValueError(
            f"{job.name} has no parameter {', '.join(unknown)}; it has {', '.join(known)}"
        )
    points = [declared | point for point in points]
    return baseline, [point for point in points if not _is_the_default(job, point, known)]


def _operators_own(setting: Setting) -> tuple[Outcome, list[Parameters]]:
    """Its default tiling, timed; and its grid, which depends on that."""
    if not isinstance(setting.job, OperatorJob):
        raise ValueError(
            "name the parameters to search: explore(function, {'tile': [256, 512]}), or "
            "--grid tile=256,512"
        )
    own = measure(setting, {})
    with Simulator(setting.device, values=False):  # A grid may depend on the device.
        return own, points_of(setting.job.operator.grid(own.completed))


def _is_the_default(job: Job, point: Parameters, default: Parameters) -> bool:
    """An operator's tiling has None in the fields that do not apply."""
    if isinstance(job, OperatorJob):
        point = dict.fromkeys(default) | point
    return identity(point) == identity(default)


class _Search:
    def __init__(self, board: Board, executor: Executor | None, workers: int | None) -> None:
        self._board = board
        self._setting = board.setting
        self._default = board.baseline.candidate
        self._default.same_bits = True
        self._default.profiles = list(board.baseline.profiles)
        self._executor = executor
        self._workers = workers
        self._rejected: list[Candidate] = []  # Winners that failed when they ran again.
        self._cautions: list[str] = []
        self._winners_warnings: dict[str, Parameters] = {}
        self._verification = "not run with values or checks"

    def time_all(self, front: bool) -> None:
        """Finds the winner and its ties; and then the rest of the front, if asked or if cheap."""
        board = self._board
        board.whole_front = front
        dispatch.run_all(board, self._executor, self._workers)
        unsettled = board.may_reach_the_front()
        instructions = sum(board.bounds[index].instructions for index in unsettled)
        if unsettled and instructions <= _INSTRUCTIONS_FOR_THE_FRONT:
            board.whole_front = True
            board.reopen(unsettled)
            dispatch.run_all(board, self._executor, self._workers)

    def _redo_if_workers_differ(self) -> bool:
        """Returns whether the winner took another time here, so that all was timed again."""
        board = self._board
        if not board.used_workers or self._takes_its_time_here(self.result().best):
            return False
        board.notes.append(
            "The search was done again in this process, because the winner's time on a worker "
            "was not its time here."
        )
        board.used_workers = False
        self._executor = None
        self._workers = 1
        self._time_again(list(board.outcomes))
        return True

    def _takes_its_time_here(self, candidate: Candidate) -> bool:
        """If so, it now has its profiles."""
        try:
            again = measure(self._setting, candidate.tiling)
        except (Exception, SystemExit):
            return False
        if again.candidate.cycles != candidate.cycles:
            return False
        candidate.profiles = list(again.profiles)
        return True

    def profile_the_winner(self) -> None:
        """For a search that does not verify it."""
        self._redo_if_workers_differ()
        best = self.result().best
        if not (best.profiles or self._takes_its_time_here(best)):
            self._cautions.append("the winner did not take the same time when it ran again")

    def _time_again(self, indices: list[int]) -> None:
        """Without pruning, since the times that it went by have proved unsound."""
        self._board.prune = False
        self._board.reopen(indices)
        dispatch.run_all(self._board, self._executor, self._workers)

    def verify(self) -> None:
        """A candidate that fails is no winner, and the next is tried."""
        ranked = self.result().candidates
        while ranked:
            winner = ranked.pop(0)
            try:
                run = verification.run_in_full(self._setting, winner)
            except (Exception, SystemExit) as error:
                if self._redo_if_workers_differ():
                    ranked = self.result().candidates
                    continue
                self._rejected.append(replace(winner, status=FAILED, reason=reason(error)))
                pruned = self._board.pruned()
                if pruned:
                    self._time_again(pruned)
                    ranked = self.result().candidates
            else:
                self._accept(winner, run)
                return
        self._verification = "every candidate failed its checks"

    def _accept(self, winner: Candidate, run: verification.FullRun) -> None:
        self._verification = run.verdict
        winner.profiles = run.trial.profiles
        self._winners_warnings = dict.fromkeys(run.trial.warnings, winner.tiling)
        if winner is self._default:
            return
        try:
            if run.outputs and winner.same_bits is not False:
                self._compare_bits(winner, run)
            else:
                again = measure(self._setting, self._default.tiling).candidate
                verification.require_same_cycles(self._default, again.cycles)
        except (Exception, SystemExit) as error:
            self._cautions.append("the default, which speed-ups go by, failed when it ran again")
            self._board.notes.append(f"The default failed: {reason(error)}")

    def _compare_bits(self, winner: Candidate, run: verification.FullRun) -> None:
        try:
            found, difference = verification.compare_bits(self._setting, winner, run, self._default)
            if difference:
                self._board.notes.append(f"The winner against the default: {difference}.")
        except verification.IncomparableError as doubt:
            found = None
            self._cautions.append("the winner's bits may differ from the default's")
            self._board.notes.append(f"Bits cannot be compared, as {doubt}.")
        if winner.same_bits and not found:
            # The operator's word on bits has proved wrong, so it is not taken for the others.
            for outcome in self._board.outcomes.values():
                outcome.candidate.same_bits = None
        winner.same_bits = found

    def result(self) -> Exploration:
        """The ranking so far. Points that came to the same tiling count once."""
        board = self._board
        outcomes = [board.baseline, *(board.outcomes[k] for k in sorted(board.outcomes))]
        seen = {identity(candidate.tiling) for candidate in self._rejected}
        timed = []
        others = list(self._rejected)
        for outcome in outcomes:
            candidate = outcome.candidate
            key = identity(candidate.tiling)
            if key in seen:
                continue
            seen.add(key)
            if candidate.status == TIMED:
                timed.append(candidate)
            else:
                others.append(candidate)
        timed.sort(
            key=lambda one: (one.cycles, one is not self._default, one.cost, repr(one.tiling))
        )
        cautions = sorted({caution for outcome in outcomes for caution in outcome.cautions})
        warned = self._warnings(outcomes)
        notes = list(dict.fromkeys(board.notes))
        if any(outcome.needed_values for outcome in outcomes):
            notes.append(_TIMED_WITH_VALUES)
        for text, tiling in warned.items():
            notes.append(f"KernelWarning, such as with {self._setting.job.spelled(tiling)}: {text}")
        return Exploration(
            self._setting.job.name,
            self._setting.device,
            self._default,
            timed,
            others,
            self._setting.job.spelled,
            self._verification,
            doubts=[*cautions, *self._cautions],
            notes=notes,
            warnings=list(warned),
            is_of_an_operator=isinstance(self._setting.job, OperatorJob),
            unsettled=[board.bounds[index].least for index in board.may_reach_the_front()],
        )

    def _warnings(self, outcomes: list[Outcome]) -> dict[str, Parameters]:
        """One for each line of a kernel, with the best tiling that gave it."""
        tilings = dict(self._winners_warnings)
        for outcome in sorted(outcomes, key=lambda outcome: outcome.candidate.cycles):
            for text in outcome.warnings:
                tilings.setdefault(text, outcome.candidate.tiling)
        return {text: tilings[text] for text in kernel_warnings.one_for_each_line(tilings)}


def explore(
    target: Target,
    grid: Grid | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
    optional: Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    options: Mapping[str, object] | None = None,
    inputs: Mapping[str, object] | None = None,
    default: Mapping[str, object] | None = None,
    device: Part = None,
    executor: Executor | None = None,
    workers: int | None = None,
    prune: bool = True,
    front: bool = False,
    values: bool = False,
    verify: bool = True,
) -> Exploration:
    """Ranks the tilings in `grid` against the default one. Ctrl-C returns what is done.

    target: an operator or its name; or a function that takes the grid's parameters, launches a
        kernel, and may return its outputs.
    shape, dtype: of an operator's first input, but (m, k, n) for a matrix product; a function
        receives them as arguments.
    optional, types: an operator's optional inputs to include, and input types to override.
    options: further arguments for the operator or function.
    inputs: arrays by name, in place of an operator's generated ones; a function receives them as
        arguments.
    default: the tiling to compare with; otherwise the operator's own, or the function's defaults.
    executor: any concurrent.futures executor; otherwise `workers` local processes, one per core.
    prune: pass over the tilings whose lower bound shows that they cannot win or tie.
    front: time those too that may be on the front, however long that takes.
    values: time with values, for a kernel whose calls depend on what it computes.
    """
    if workers is not None and workers < 1:
        raise ValueError(f"workers is {workers}; give 1 or more, or None for one per core")
    simulator = active()
    job = job_for(target, shape, dtype, list(optional), types or {}, options or {}, inputs or {})
    part = find_device(device or simulator.device)
    keep_l2 = simulator.kept_l2 is not None
    setting = Setting(job, part, simulator.warm, simulator.max_instructions, values, keep_l2)
    baseline, points = _baseline_and_points(setting, grid, default or {})
    interrupted = False
    with LazyProgress(f"exploring {job.name}", simulator.progress) as progress:
        search = _Search(Board(setting, points, baseline, prune, progress), executor, workers)
        try:
            search.time_all(front)
            if verify:
                search.verify()
            else:
                search.profile_the_winner()
        except KeyboardInterrupt:
            interrupted = True
    found = search.result()
    found.interrupted = interrupted
    kernel_warnings.show_once(found.warnings)
    return found


def sweep(
    target: Target,
    grid: Grid | None = None,
    *,
    shapes: Iterable[Sequence[int] | None] = (None,),
    devices: Iterable[Part] = (None,),
    optional: Iterable[str] = (),
    **arguments: Any,
) -> Sweep:
    """`explore`, for each shape on each device."""
    axes = as_lists(grid)
    included = list(optional)
    parts = [find_device(part or active().device) for part in devices]
    found = Sweep()
    for shape, part in product(shapes, parts):
        try:
            with kernel_warnings.held_back():
                case = explore(
                    target, axes, shape=shape, device=part, optional=included, **arguments
                )
        except KeyboardInterrupt:
            found.interrupted = True
        except (ValueError, KernelError) as error:
            found.failures.append(f"{list(shape or ())} on {part.label}: {reason(error)}")
        else:
            found.append(case)
            found.interrupted = case.interrupted
        if found.interrupted:
            break
    kernel_warnings.show_once(text for case in found for text in case.warnings)
    return found
