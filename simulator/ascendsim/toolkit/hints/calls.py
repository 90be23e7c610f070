"""Watches the copies and multiplies of an answer, for the first that does not suit the exercise.

One wrong pitch can end as an overrun, a race, a gap or wrong values, and so can one wrong offset.
The simulator cannot tell which it was. An exercise can, since it knows what each array is for.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ascendsim import asc
from ascendsim.toolkit.hints.arrays import Arrays
from ascendsim.toolkit.hints.copies import Copies
from ascendsim.toolkit.hints.cube_tiles import CubeTiles
from ascendsim.toolkit.hints.faults import is_a_refusal, may_come_from_a_wrong_place
from ascendsim_isa.errors import KernelError
from ascendsim_isa.source import here, short_location

_WATCHED = ("data_copy", "data_copy_pad", "load_data", "mmad", "fixpipe")


class Watcher:
    """Its findings only explain a failure. An unusual answer that is right still passes."""

    def __init__(self, arrays: Arrays) -> None:
        self._copies = Copies(arrays)
        self._cube_tiles = CubeTiles(arrays)
        self.of_copies: str | None = None
        self.of_cube: str | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Meanwhile, the watched calls of `asc` run as ever, and are then judged."""
        originals = {name: getattr(asc, name) for name in _WATCHED}
        try:
            for name, function in originals.items():
                setattr(asc, name, self._watched(name, function))
            yield
        finally:
            for name, function in originals.items():
                setattr(asc, name, function)

    def _watched(self, name: str, function: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(function)

        def watched(*args: object, **kwargs: object) -> None:
            try:
                function(*args, **kwargs)
            except KernelError as error:
                # After any other error, the arguments may be anything.
                if may_come_from_a_wrong_place(error):
                    self._judge(name, signature.bind(*args, **kwargs), is_a_refusal(error))
                raise
            self._judge(name, signature.bind(*args, **kwargs), is_refused=False)

        return watched

    def _judge(self, name: str, bound: inspect.BoundArguments, is_refused: bool) -> None:
        arguments = (*bound.args, *bound.kwargs.values())
        if self.of_copies is None:
            self.of_copies = _with_its_line(self._copies.judge(name, arguments, is_refused))
        if self.of_cube is None:
            self.of_cube = _with_its_line(self._cube_tiles.judge(name, arguments, is_refused))


def _with_its_line(finding: str | None) -> str | None:
    return f"At {short_location(here())}, {finding}" if finding else None
