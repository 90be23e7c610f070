"""Workers that are copies of the caller, made by fork, so they see all that it sees.

They last for one search, and each holds one point at a time: a crash has one known cause.
"""

import gc
import multiprocessing
import os
import signal
import stat
import sys
import threading
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from ascendsim.explore.board import Board, UnfitWorkersError
from ascendsim.explore.trial import attempt

# Windows has no fork, and the system libraries of macOS do not survive one.
CAN_FORK = sys.platform == "linux"

_STALLED_EXIT_CODE = 86
_LEAST_PATIENCE_SECONDS = 2.0
_SIGN_OF_LIFE_CPU_SECONDS = 0.001


class _Worker:
    def __init__(self, board: Board) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, its_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(board, its_end), daemon=True)
        with its_end, warnings.catch_warnings():
            # Python warns that a fork may wait for a thread that it lacks; `_watch` sees to that.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._process.start()

    def stop(self) -> int:
        """Returns its exit code, which is minus the signal if one ended it."""
        self._process.kill()
        self._process.join()
        self.connection.close()
        return self._process.exitcode or 0

    def wait_for_its_end(self) -> int:
        self._process.join(_LEAST_PATIENCE_SECONDS)
        return self.stop()


def run_on_forks(board: Board, count: int) -> None:
    """Works until no point waits."""
    idle: list[_Worker] = []
    busy: dict[_Worker, int] = {}
    try:
        while board.waiting or busy:
            while board.waiting and len(busy) < count:
                worker = idle.pop() if idle else _start(board)
                busy[worker] = board.waiting.take()
                with suppress(OSError):  # If it has died, reading its answer will show that.
                    worker.connection.send((busy[worker], board.terms(busy[worker])))
            ready = wait([worker.connection for worker in busy])
            for worker in [worker for worker in busy if worker.connection in ready]:
                if _collect(board, worker, busy[worker]):
                    idle.append(worker)
                del busy[worker]
    finally:
        board.waiting.extend(busy.values())
        for worker in {*idle, *busy}:
            worker.stop()


def _start(board: Board) -> _Worker:
    try:
        return _Worker(board)
    except OSError as error:
        raise UnfitWorkersError(f"no process could be started ({error.strerror})") from None


def _collect(board: Board, worker: _Worker, index: int) -> bool:
    """Takes a worker's answer. Returns whether it is still alive."""
    try:
        outcome = worker.connection.recv()
    except (EOFError, OSError):
        code = worker.wait_for_its_end()
        if code == _STALLED_EXIT_CODE:
            raise UnfitWorkersError(
                "a worker waited for something that only the caller has"
            ) from None
        board.lost[index] = f"signal {-code}" if code < 0 else f"exit code {code}"
        return False
    except Exception:
        outcome = None  # It holds a value that cannot be rebuilt here.
    board.receive(index, outcome)
    return True


def _serve(board: Board, connection: Connection) -> None:
    """The life of a worker. Ctrl-C and the standard output belong to the caller."""
    gc.freeze()  # A collection would write to all that the caller made, and so copy its pages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    _take_own_file_positions()
    patience_seconds = _LEAST_PATIENCE_SECONDS + 4 * board.slowest_seconds
    threading.Thread(target=_watch, args=(patience_seconds,), daemon=True).start()
    while True:
        index, terms = connection.recv()
        try:
            connection.send(attempt(board.setting, board.points[index], terms))
        except BaseException:
            connection.send(None)


def _watch(patience_seconds: float) -> None:
    """Ends a worker that has stopped computing, as it also does once the caller has gone.

    A fork has none of the caller's other threads, so it would wait for their locks for ever.
    """
    while True:
        cpu_seconds = time.process_time()
        time.sleep(patience_seconds)
        if time.process_time() - cpu_seconds < _SIGN_OF_LIFE_CPU_SECONDS:
            os._exit(_STALLED_EXIT_CODE)


def _take_own_file_positions() -> None:
    """Forks share their place in an open file, such as a .npz, and would move it for each other."""
    import fcntl

    with suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                shared = int(name)
                read_only = fcntl.fcntl(shared, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
                if read_only and stat.S_ISREG(os.fstat(shared).st_mode):
                    own = os.open(f"/proc/self/fd/{shared}", os.O_RDONLY)
                    os.lseek(own, os.lseek(shared, 0, os.SEEK_CUR), os.SEEK_SET)
                    os.dup2(own, shared, inheritable=False)
                    os.close(own)
