"""Keeps the score of a search: the points that wait, and what became of the others."""

import heapq
import time
from collections.abc import Callable, Iterable

from ascendsim.explore.candidate import FAILED, PRUNED, TIMED, Candidate, front_of
from ascendsim.explore.pruning import NO_PRUNING, Bound, Terms, is_off_the_front
from ascendsim.explore.trial import Outcome, Setting, attempt
from ascendsim.toolkit.operators import Parameters


class Waiting:
    """Points that have no bound yet come first, in the grid's order. Then the lowest bound does."""

    def __init__(self, bounds: dict[int, Bound]) -> None:
        self._bounds = bounds
        self._heap: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, index: int) -> None:
        bound = self._bounds.get(index)
        heapq.heappush(self._heap, (bound.least.cycles if bound else 0, index))

    def extend(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.add(index)

    def first(self) -> int:
        return self._heap[0][1]

    def take(self) -> int:
        return heapq.heappop(self._heap)[1]


class Board:
    """Points go by their index in `points`. One that is handed out comes back in one of four ways.

    It is recorded; or it waits again, as it does when it has only been given a bound; or it is
    lost, as its process died; or it is kept for the caller, as what a worker made of it may be due
    to the worker.
    """

    def __init__(
        self,
        setting: Setting,
        points: list[Parameters],
        baseline: Outcome,
        prune: bool,
        progress: Callable[[int, int], None],
    ) -> None:
        self.setting = setting
        self.points = points
        self.baseline = baseline
        self.prune = prune
        self.whole_front = False
        self.bounds: dict[int, Bound] = {}
        self.waiting = Waiting(self.bounds)
        self.waiting.extend(range(len(points)))
        self.lost: dict[int, str] = {}  # How each one's process ended.
        self.for_the_caller: list[int] = []
        self.outcomes: dict[int, Outcome] = {}
        self.used_workers = False
        self.slowest_seconds = baseline.seconds  # Of the points that were run in the caller.
        self.notes: list[str] = []
        self._front = [baseline.candidate]
        self._progress = progress

    def terms(self, index: int) -> Terms:
        if not self.prune:
            return NO_PRUNING
        rivals = [candidate.cost for candidate in self._front]
        return Terms(rivals, self.whole_front, may_pause=index not in self.bounds)

    def pruned(self) -> list[int]:
        return [k for k, outcome in self.outcomes.items() if outcome.candidate.status == PRUNED]

    def may_reach_the_front(self) -> list[int]:
        """The pruned points that no timed one is known to beat on every count."""
        rivals = [candidate.cost for candidate in self._front]
        return [k for k in self.pruned() if not is_off_the_front(self.bounds[k].least, rivals)]

    def reopen(self, indices: list[int]) -> None:
        for index in indices:
            del self.outcomes[index]
        self.waiting.extend(indices)

    def record(self, index: int, outcome: Outcome) -> None:
        if outcome.bound:
            self.bounds[index] = outcome.bound
            self.waiting.add(index)
        else:
            self._settle(index, outcome)
        self._prune_the_next()

    def _prune_the_next(self) -> None:
        while self.waiting:
            index = self.waiting.first()
            bound = self.bounds.get(index)
            if bound is None or not self.terms(index).beat(bound.least):
                return
            self._settle(self.waiting.take(), Outcome(Candidate({}, PRUNED, bound.reason)))

    def _settle(self, index: int, outcome: Outcome) -> None:
        outcome = outcome.at(self.points[index])
        if outcome.bits is not None:
            outcome.candidate.same_bits = outcome.bits == self.baseline.bits
        self.outcomes[index] = outcome
        if outcome.candidate.status == TIMED:
            self._front = front_of([*self._front, outcome.candidate])
        self._progress(len(self.outcomes), len(self.points))

    def record_failure(self, index: int, reason: str) -> None:
        self._settle(index, Outcome(Candidate({}, FAILED, reason)))

    def receive(self, index: int, outcome: Outcome | None) -> None:
        """Takes a worker's answer, which is None if that could not be sent."""
        if outcome is None or outcome.candidate.status == FAILED:
            self.for_the_caller.append(index)
        else:
            self.used_workers = True
            self.record(index, outcome)

    def run_here(self, index: int) -> None:
        started = time.monotonic()
        outcome = attempt(self.setting, self.points[index], self.terms(index))
        self.slowest_seconds = max(self.slowest_seconds, time.monotonic() - started)
        self.record(index, outcome)


class UnfitWorkersError(Exception):
    """These workers cannot stand in for the caller. The points that they held are waiting again."""
