"""One bound, in bytes, on all that is derived from programs and kept for their next call.

What is derived from a program grows with its trips, and a process may see any number of programs.
So a bound on the number of entries would not do.
"""

import gc
import threading
from typing import Any

Cache = dict[Any, Any]


class Budget:
    """Empties the caches that grew longest ago, once together they pass the limit."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0
        self._caches: dict[int, tuple[Cache, int]] = {}  # By id, oldest first, with their sizes.
        self._lock = threading.Lock()

    def charge(self, cache: Cache, added_bytes: int) -> None:
        """Notes that a cache has grown. It may be emptied by any later charge for another."""
        with self._lock:
            _, size_bytes = self._caches.pop(id(cache), (cache, 0))
            self._caches[id(cache)] = cache, size_bytes + added_bytes
            self.used_bytes += added_bytes
            if self.used_bytes <= self.limit_bytes or len(self._caches) == 1:
                return
            # Making a quarter free at once keeps the collections below rare.
            while self.used_bytes > self.limit_bytes * 3 // 4 and len(self._caches) > 1:
                oldest, size_bytes = self._caches.pop(next(iter(self._caches)))
                oldest.clear()
                self.used_bytes -= size_bytes
        # What was dropped is full of cycles, and a launch pauses the collector.
        gc.collect()


PROGRAM_CACHES = Budget(64 << 20)
