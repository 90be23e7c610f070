"""The greenlets in which cores run. An idle one is used again, as in a pool of threads.

A new one must get its stack from the system, which takes as long as running a small core.
"""

import contextvars
import threading
from collections.abc import Callable

from greenlet import getcurrent, greenlet


class _Thread(greenlet):
    job: Callable[[], None]

    def run(self) -> None:
        while True:
            self.job()
            if _POOL.idle:
                return
            # While it is idle it must not keep the launch, or the caller's Simulator, alive.
            del self.job
            self.gr_context = None
            _POOL.idle.append(self)
            assert self.parent is not None
            self.parent.switch()


class _Pool(threading.local):
    """A greenlet belongs to one thread of the system."""

    def __init__(self) -> None:
        self.idle: list[_Thread] = []


_POOL = _Pool()


def start(job: Callable[[], None]) -> None:
    """Runs `job` until it ends, or switches back to its greenlet's parent, which is the caller."""
    thread = _POOL.idle.pop() if _POOL.idle else _Thread()
    thread.job = job
    thread.parent = getcurrent()
    thread.gr_context = contextvars.copy_context()
    thread.switch()
