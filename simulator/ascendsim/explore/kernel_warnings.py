"""Holds back the KernelWarnings of candidates, so that a search can show each of them once."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

from ascendsim_isa.errors import KernelWarning

_HELD_BACK = ContextVar("kernel warnings are held back", default=False)


@contextmanager
def held_back() -> Iterator[None]:
    """In this thread alone. The filters still apply, so a warning that is made an error raises."""
    show = warnings.showwarning

    def show_the_others(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if not (_HELD_BACK.get() and issubclass(category, KernelWarning)):
            show(message, category, filename, lineno, file, line)

    token = _HELD_BACK.set(True)
    warnings.showwarning = show_the_others
    try:
        yield
    finally:
        warnings.showwarning = show
        _HELD_BACK.reset(token)


def one_for_each_line(texts: Iterable[str]) -> list[str]:
    """A profile's warning starts with its file and line. The rest may vary with the tiling."""
    first: dict[str, str] = {}
    for text in texts:
        place = text.partition(": ")[0]
        first.setdefault(place, text)
    return list(first.values())


def show_once(texts: Iterable[str]) -> None:
    """Points at the caller of the function that calls this."""
    for text in one_for_each_line(texts):
        warnings.warn(text, KernelWarning, stacklevel=3)
