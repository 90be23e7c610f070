"""Decides where each point runs: on the caller's executor, in local processes, or in the caller."""

import multiprocessing
import signal
import sys
import time
from concurrent.futures import Executor

from ascendsim.explore import forks
from ascendsim.explore.board import Board, UnfitWorkersError

# A search that is over by then is not worth starting processes for.
_ALONE_SECONDS = 0.5
# One that seems to need this long, going by its default tiling, starts them at once.
_SURELY_LONG_SECONDS = 3.0
_QUEUED_ON_AN_EXECUTOR = 256


def run_all(board: Board, executor: Executor | None, workers: int | None) -> None:
    """Gives every waiting point an outcome. What one place cannot do, the next gets."""
    if executor is not None:
        _try_executor(board, executor, workers or _QUEUED_ON_AN_EXECUTOR)
        _try_local_processes(board, None)
    elif workers != 1:
        deadline = time.monotonic()
        if len(board.waiting) * board.baseline.seconds < _SURELY_LONG_SECONDS:
            deadline += _ALONE_SECONDS
        while board.waiting and time.monotonic() < deadline:
            board.run_here(board.waiting.take())
        _try_local_processes(board, workers)
    board.waiting.extend(board.for_the_caller)
    board.for_the_caller.clear()
    while board.waiting:
        board.run_here(board.waiting.take())


def _try_executor(board: Board, executor: Executor, queued: int) -> None:
    from ascendsim.explore.executors import run_on_executor

    try:
        run_on_executor(board, executor, queued)
    except UnfitWorkersError as doubt:
        board.notes.append(f"The search left the executor, because {doubt}.")
    if board.lost:
        error = next(iter(board.lost.values()))
        board.notes.append(f"The search left the executor, because that failed ({error}).")
        board.waiting.extend(board.lost)
        board.lost.clear()


def _try_local_processes(board: Board, workers: int | None) -> None:
    if not board.waiting or multiprocessing.current_process().daemon:
        return  # A daemon, such as a pool's worker, may have no children.
    import loky

    count = workers or loky.cpu_count()
    suspects: dict[int, str] = {}
    try:
        while board.waiting:
            _run_locally(board, count)
            suspects |= board.lost
            board.lost.clear()
        # A process can die of what its neighbour did, so each of these has another try, alone.
        for index in list(suspects):
            del suspects[index]
            board.waiting.add(index)
            _run_locally(board, 1)
            if index in board.lost:
                suspects[index] = board.lost.pop(index)
    except UnfitWorkersError as doubt:
        board.notes.append(f"The search went on in this process, because {doubt}.")
        suspects |= board.lost
        board.lost.clear()
    for index, ending in suspects.items():
        board.record_failure(index, f"its process died ({ending})")


def _run_locally(board: Board, count: int) -> None:
    if forks.CAN_FORK:
        forks.run_on_forks(board, count)
        return
    import loky

    from ascendsim.explore.executors import run_on_executor

    pool = loky.ProcessPoolExecutor(count, initializer=_quieten_worker)  # It needs no main guard.
    try:
        run_on_executor(board, pool, count)
    finally:
        pool.shutdown(kill_workers=True)


def _quieten_worker() -> None:
    """Ctrl-C reaches the whole process group, but it and the standard output are the caller's."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
