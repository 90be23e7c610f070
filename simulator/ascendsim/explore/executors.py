"""Runs points on a `concurrent.futures` executor, whose workers have a past of their own."""

import os
import platform
import secrets
import threading
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import lru_cache
from typing import NamedTuple

from ascendsim.explore.board import Board, UnfitWorkersError
from ascendsim.explore.parcel import Contents, Parcel, is_plain
from ascendsim.explore.pruning import Terms
from ascendsim.explore.trial import Outcome, attempt, reason
from ascendsim.toolkit.operators import Parameters

# The searches that are running, by ticket, for workers that are threads of the caller.
_AT_HOME: dict[str, Contents] = {}
# Threads of one process share a job's globals, which a candidate may set. They gain no speed.
_ONE_AT_A_TIME = threading.Lock()


class _Order(NamedTuple):
    """A search, as each task carries it. The ticket is new each time, so no old parcel is used."""

    ticket: str
    parcel: Parcel
    default_cycles: int
    caller: tuple[str, int]

    def __hash__(self) -> int:
        return hash(self.ticket)


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def run_on_executor(board: Board, executor: Executor, queued: int) -> None:
    """Works until no point waits, or until the executor breaks."""
    with_objects = {k: point for k, point in enumerate(board.points) if not is_plain(point)}
    default = board.baseline.candidate
    contents = Contents(board.setting, default.tiling, with_objects)
    order = _Order(secrets.token_hex(), Parcel.of(contents), default.cycles, _this_process())
    _AT_HOME[order.ticket] = contents
    running: dict[Future[Outcome | str], int] = {}
    try:
        while running or (board.waiting and not board.lost):
            while board.waiting and not board.lost and len(running) < queued:
                index = board.waiting.take()
                point = None if index in with_objects else board.points[index]
                terms = board.terms(index)
                try:
                    running[executor.submit(_work, order, index, point, terms)] = index
                except RuntimeError as error:  # It is broken, or has been shut down.
                    board.lost[index] = reason(error)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                _collect(board, future, running[future])
                del running[future]
    finally:
        board.waiting.extend(running.values())
        for future in running:
            future.cancel()
        with _ONE_AT_A_TIME:
            del _AT_HOME[order.ticket]


def _collect(board: Board, future: Future[Outcome | str], index: int) -> None:
    try:
        answer = future.result()
    except Exception as error:
        board.lost[index] = type(error).__name__
        return
    if isinstance(answer, str):
        raise UnfitWorkersError(answer)
    board.receive(index, answer)


def _work(order: _Order, index: int, point: Parameters | None, terms: Terms) -> Outcome | str:
    """In a worker: the outcome, or else why this worker cannot stand in for the caller."""
    with _ONE_AT_A_TIME:
        try:
            contents = _opened(order)
        except Exception as error:
            return str(error)
        if point is None:
            point = contents.points[index]
        return attempt(contents.setting, point, terms)


def _opened(order: _Order) -> Contents:
    if order.caller == _this_process():
        return _AT_HOME[order.ticket]
    return _opened_elsewhere(order)


@lru_cache(maxsize=2)
def _opened_elsewhere(order: _Order) -> Contents:
    """The last proof is the default tiling, which must take the cycles that it took the caller."""
    contents = order.parcel.open()
    default = attempt(contents.setting, contents.default).candidate
    if default.cycles != order.default_cycles:
        found = default.reason or f"{default.cycles} cycles, not {order.default_cycles}"
        raise UnfitWorkersError(f"on a worker, the default tiling gave {found}")
    return contents
