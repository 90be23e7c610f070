"""Runs a search: hands out the candidates, ranks them, and verifies the winner."""

import contextlib
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import replace
from itertools import product
from typing import Any

from ascendsim.comparison import compare
from ascendsim.device import Device
from ascendsim.device import device as find_device
from ascendsim.explore.jobs import FunctionJob, Job, OperatorJob, Parameters
from ascendsim.explore.results import Candidate, Exploration, Sweep, front_of
from ascendsim.explore.trial import Rival, Setting, attempt_packed, reason
from ascendsim.operators import Grid, Operator, find_operator, operator_names
from ascendsim.progress import LazyProgress
from ascendsim.simulator import Simulator, active
from ascendsim_isa.errors import KernelError

Target = str | Operator | Callable[..., Any]
Part = str | os.PathLike[str] | Device | None
Outcome = tuple[Candidate, Hashable]

MOST_CANDIDATES = 100_000
# A search that is over by then is not worth starting processes for.
_ALONE_SECONDS = 0.5
_QUEUED_ON_AN_EXECUTOR = 256


def _points(grid: Grid) -> list[Parameters]:
    points: list[Parameters] = []
    for part in [grid] if isinstance(grid, Mapping) else grid:
        axes = {
            name: list(x) if isinstance(x, Iterable) and not isinstance(x, str) else [x]
            for name, x in part.items()
        }
        size = math.prod(map(len, axes.values()))
        if not 0 < size <= MOST_CANDIDATES - len(points):
            raise ValueError(
                f"the grid has {len(points) + size} points; a search takes 1 to {MOST_CANDIDATES}"
            )
        points += [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    return points


def _job(
    target: Target,
    grid: Grid | None,
    shape: Any,
    dtype: Any,
    optional: Iterable[str],
    types: Mapping[str, str],
    options: Mapping[str, Any],
) -> Job:
    if callable(target) and (name := getattr(target, "__name__", "")) in operator_names():
        target = name if find_operator(name).function is target else target
    if callable(target):
        given = {"shape": shape, "dtype": dtype}
        return FunctionJob(
            target,
            {**{k: v for k, v in given.items() if v is not None}, **options},
            _points(grid)[0] if grid else {},
        )
    operator = find_operator(target) if isinstance(target, str) else target
    operator.require_options(options)
    return OperatorJob(operator, operator.inputs_for(shape, dtype, optional, types), options)


class _Search:
    def __init__(self, setting: Setting, prune: bool, progress: LazyProgress) -> None:
        self._setting, self._prune, self._progress = setting, prune, progress
        self.outcomes: list[Outcome] = []
        self._front: list[Candidate] = []
        self._total = 0

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        if outcome[0].status == "timed":
            self._front = front_of([*self._front, outcome[0]])
        self._progress(len(self.outcomes) - 1, self._total)

    def _rivals(self) -> list[Rival]:
        return [(x.cycles, x.ub_bytes, x.cores) for x in self._front if self._prune]

    def run(self, points: list[Parameters], executor: Executor | None, workers: int | None) -> None:
        self._total, waiting, started = len(points), iter(points), time.monotonic()
        if executor:
            return self._run_on(executor, waiting, workers or _QUEUED_ON_AN_EXECUTOR)
        for point in waiting:
            self.add(self._setting.attempt(point, self._rivals()))
            slow = time.monotonic() - started > _ALONE_SECONDS
            if slow and workers != 1 and self._total > len(self.outcomes):
                with _local_processes(workers) as (pool, size):
                    self._run_on(pool, waiting, 2 * size)
        return None

    def _run_on(self, executor: Executor, waiting: Iterator[Parameters], queued: int) -> None:
        import cloudpickle

        packed = cloudpickle.dumps(self._setting)
        running: dict[Future[Outcome], Parameters] = {}
        try:
            while True:
                while len(running) < queued and (point := next(waiting, None)) is not None:
                    running[executor.submit(attempt_packed, packed, point, self._rivals())] = point
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    point, error = running.pop(future), future.exception()
                    self.add(
                        (Candidate(point, "failed", f"its worker failed: {error!r}"), None)
                        if error
                        else future.result()
                    )
        finally:
            for future in running:
                future.cancel()


def _quieten_worker() -> None:
    """Ctrl-C reaches the whole process group, but it and the standard output are the parent's."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr


class _Respawning(Executor):
    """Local processes that need no main guard, and are started anew if one of them dies."""

    def __init__(self, workers: int) -> None:
        self._workers = workers

    def pool(self) -> Any:
        import loky

        return loky.get_reusable_executor(self._workers, initializer=_quieten_worker)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.pool().submit(function, *args, **kwargs)


@contextlib.contextmanager
def _local_processes(workers: int | None) -> Iterator[tuple[Executor, int]]:
    import loky

    size = workers or loky.cpu_count()
    executor = _Respawning(size)
    try:
        yield executor, size
    except KeyboardInterrupt:
        executor.pool().shutdown(wait=False, kill_workers=True)
        raise


def _run_in_full(setting: Setting, parameters: Parameters) -> list[Any] | None:
    """The outputs; or None if the kernel has no data, and so could only be checked."""
    settings = setting.warm, setting.max_instructions
    try:
        with Simulator(setting.device, True, True, *settings):
            return setting.job.run(parameters)[2]
    except KernelError as error:
        if not error.summary.endswith("is a placeholder"):
            raise
    with Simulator(setting.device, False, True, *settings):
        setting.job.run(parameters)
    return None


def _verify(setting: Setting, found: Exploration) -> None:
    """A candidate that fails its checks is no winner, and the next is tried."""
    while found.candidates:
        winner = found.best
        try:
            outputs = _run_in_full(setting, winner.tiling)
            break
        except Exception as error:
            found.others.insert(
                0, replace(found.candidates.pop(0), status="failed", reason=reason(error))
            )
    else:
        found.verification = "every candidate failed its checks"
        return
    found.verification = "passed the checks, with values"
    if outputs is None:
        found.verification = (
            "passed the checks, without values: make its inputs with ascendsim.sample"
        )
    elif outputs and winner.same_bits is None:
        with contextlib.suppress(
            Exception
        ):  # The default may be faulty itself; then nothing is claimed.
            expected = _run_in_full(setting, found.default.tiling) or []
            winner.same_bits = all(compare(*pair) for pair in zip(outputs, expected, strict=True))


def explore(
    target: Target,
    grid: Grid | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
    optional: Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    options: Mapping[str, Any] | None = None,
    default: Mapping[str, Any] | None = None,
    device: Part = None,
    executor: Executor | None = None,
    workers: int | None = None,
    prune: bool = True,
    verify: bool = True,
) -> Exploration:
    """Ranks the tilings in `grid` against the default one. Ctrl-C returns what is done.

    target: an operator or its name; or a function that takes the grid's parameters, launches a
        kernel, and may return its outputs.
    shape, dtype: of an operator's first input; a function receives them as arguments.
    optional, types: an operator's optional inputs to include, and input types to override.
    options: further arguments for the operator or function.
    default: the tiling to compare with; otherwise the operator's own, or the function's defaults.
    executor: any concurrent.futures executor; otherwise `workers` local processes, one per core.
    """
    simulator, job = (
        active(),
        _job(target, grid, shape, dtype, optional, types or {}, options or {}),
    )
    setting = Setting(
        job, find_device(device or simulator.device), simulator.warm, simulator.max_instructions
    )
    baseline, bits = setting.time(job.default() | dict(default or {}))
    if (
        unknown := {name for point in _points(grid or {}) for name in point}
        - baseline.tiling.keys()
    ):
        raise ValueError(
            f"{job.name} has no parameter {', '.join(sorted(unknown))}; it has "
            f"{', '.join(baseline.tiling)}"
        )
    with Simulator(setting.device, values=False, checks=False):
        points = _points(grid or job.grid())
    interrupted = False
    with LazyProgress(f"exploring {job.name}", simulator.progress) as progress:
        search = _Search(setting, prune, progress)
        search.add((baseline, bits))
        try:
            search.run(points, executor, workers)
        except KeyboardInterrupt:
            interrupted = True
    for candidate, its_bits in search.outcomes:
        candidate.same_bits = (
            True if candidate is baseline else None if its_bits is None else its_bits == bits
        )
    found = Exploration.ranking(
        job.name, setting.device, [candidate for candidate, _ in search.outcomes], job.spelled
    )
    try:
        if verify and not interrupted:
            _verify(setting, found)
    except KeyboardInterrupt:
        interrupted = True
    found.interrupted = interrupted
    return found


def sweep(
    target: Target,
    grid: Grid | None = None,
    *,
    shapes: Iterable[Sequence[int] | None] = (None,),
    devices: Iterable[Part] = (None,),
    **arguments: Any,
) -> Sweep:
    """`explore`, for each shape on each device."""
    found = Sweep()
    for shape, part in product(shapes, [find_device(part or active().device) for part in devices]):
        try:
            found.append(explore(target, grid, shape=shape, device=part, **arguments))
        except KeyboardInterrupt:
            found.interrupted = True
        except (ValueError, KernelError) as error:
            found.failures.append(f"{list(shape or ())} on {part.label}: {reason(error)}")
        found.interrupted |= bool(found and found[-1].interrupted)
        if found.interrupted:
            break
    return found
