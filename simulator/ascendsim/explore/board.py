"""Keeps the score of a search: the points that wait, and what became of the others."""

import time
from collections import deque
from collections.abc import Callable

from ascendsim.explore.candidate import FAILED, TIMED, Candidate, Cost, front_of
from ascendsim.explore.trial import Outcome, Setting, attempt
from ascendsim.toolkit.operators import Parameters


class Board:
    """Points go by their index in `points`. One that is handed out comes back in one of four ways.

    It is recorded; or it waits again; or it is lost, as its process died; or it is kept for the
    caller, as what a worker made of it may be due to the worker.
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
        self.waiting = deque(range(len(points)))
        self.lost: dict[int, str] = {}  # How each one's process ended.
        self.for_the_caller: list[int] = []
        self.outcomes: dict[int, Outcome] = {}
        self.used_workers = False
        self.slowest_seconds = 0.0  # Of the points that were run in the caller.
        self.notes: list[str] = []
        self._front = [baseline.candidate]
        self._progress = progress

    def rivals(self) -> list[Cost]:
        """The costs that a point must be able to match, if it is not to be pruned."""
        if not self.prune:
            return []
        return [candidate.cost for candidate in self._front]

    def record(self, index: int, outcome: Outcome) -> None:
        outcome = outcome.at(self.points[index])
        if outcome.bits is not None:
            outcome.candidate.same_bits = outcome.bits == self.baseline.bits
        self.outcomes[index] = outcome
        if outcome.candidate.status == TIMED:
            self._front = front_of([*self._front, outcome.candidate])
        self._progress(len(self.outcomes), len(self.points))

    def record_failure(self, index: int, reason: str) -> None:
        self.record(index, Outcome(Candidate({}, FAILED, reason)))

    def receive(self, index: int, outcome: Outcome | None) -> None:
        """Takes a worker's answer, which is None if that could not be sent."""
        if outcome is None or outcome.candidate.status == FAILED:
            self.for_the_caller.append(index)
        else:
            self.used_workers = True
            self.record(index, outcome)

    def run_here(self, index: int) -> None:
        started = time.monotonic()
        outcome = attempt(self.setting, self.points[index], self.rivals())
        self.slowest_seconds = max(self.slowest_seconds, time.monotonic() - started)
        self.record(index, outcome)


class UnfitWorkersError(Exception):
    """These workers cannot stand in for the caller. The points that they held are waiting again."""
