"""A progress bar that costs nothing until a job has proved slow."""

import math
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


def _can_draw() -> bool:
    if sys.stderr.isatty():
        return True
    # In a notebook rich draws through ipywidgets, and without that it only warns.
    return "ipykernel" in sys.modules and find_spec("ipywidgets") is not None


class LazyProgress:
    """Call it with (done, total). It draws on a terminal or in a notebook, or tells `listener`."""

    def __init__(self, label: str, listener: Callable[[int, int], None] | None = None) -> None:
        self._label = label
        self._listener = listener
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __call__(self, done: int, total: int) -> None:
        if self._listener:
            self._listener(done, total)
        elif time.monotonic() > self._due:
            self._draw(done, total)

    def _draw(self, done: int, total: int) -> None:
        if self._bar is None and not _can_draw():
            self._due = math.inf
            return
        if self._bar is None:
            self._bar = self._open()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, refresh=True)
        self._due = time.monotonic() + _REDRAW_SECONDS

    def _open(self) -> "Progress":
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        # A thread that redraws could hold the console's lock just as a search forks its workers.
        bar = Progress(
            console=Console(stderr=True), transient=True, redirect_stdout=False, auto_refresh=False
        )
        label = repr(self._label)[1:-1]  # With its control characters spelled out.
        bar.add_task(escape(label))
        bar.start()
        return bar

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
