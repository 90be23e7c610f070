"""Keeps NumPy's matrix products on one thread.

A launch makes thousands of small products. BLAS's threads meet at the end of each, so while another
program keeps a processor busy, every product waits for the scheduler: a launch then takes several
times as long as on one thread.
"""

import threading
from contextlib import ExitStack

from threadpoolctl import ThreadpoolController


class _OneThread:
    """The limit holds for the whole process, so it is lifted when the last launch has left."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._launches = 0
        self._limit = ExitStack()
        self._controller: ThreadpoolController | None = None

    def __enter__(self) -> None:
        with self._lock:
            if self._controller is None:
                self._controller = ThreadpoolController()  # It searches the loaded libraries.
            if self._launches == 0:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._launches += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._launches -= 1
            if self._launches == 0:
                self._limit.close()


ONE_BLAS_THREAD = _OneThread()
