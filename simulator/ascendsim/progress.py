"""A progress bar that costs nothing until a job has proved slow."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

_PATIENCE_SECONDS = 1.0


class LazyProgress:
    """Call it with (done, total). It draws on a terminal or in a notebook, or tells `listener`."""

    def __init__(self, label: str, listener: Callable[[int, int], None] | None = None) -> None:
        self._label, self._listener = label, listener
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __call__(self, done: int, total: int) -> None:
        if self._listener:
            self._listener(done, total)
        elif self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total)
        elif time.monotonic() > self._due:
            self._due = float("inf")
            self._open(done, total)

    def _open(self, done: int, total: int) -> None:
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(escape(repr(self._label)[1:-1]), completed=done, total=total)
            self._bar.start()

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
