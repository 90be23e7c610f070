"""The caller's arrays that timing-only launches would have written, and have left as they were."""

import weakref

import numpy as np

from ascendsim.host.arrays import Placeholder, as_numpy


def _owner(argument: object) -> object:
    """What lives as long as the memory of an array or a torch tensor does. A view may not."""
    while isinstance(argument, np.ndarray):
        base = argument.base
        if not (isinstance(base, np.ndarray) or hasattr(base, "untyped_storage")):
            return argument
        argument = base
    return argument.untyped_storage()  # type: ignore[attr-defined]


def _host_span(argument: object) -> tuple[int, int]:
    array = as_numpy(argument)
    start = array.ctypes.data
    return start, start + array.nbytes


class SkippedStores:
    """It keeps no array alive. Memory that has been freed is forgotten, as it will be reused."""

    def __init__(self) -> None:
        self._owners: weakref.WeakValueDictionary[tuple[int, int], object]
        self._owners = weakref.WeakValueDictionary()

    def add(self, argument: object) -> None:
        if isinstance(argument, Placeholder):
            argument.make_contents = None
        else:
            self._owners[_host_span(argument)] = _owner(argument)

    def __contains__(self, argument: object) -> bool:
        if isinstance(argument, Placeholder):
            return False
        start, end = _host_span(argument)
        return any(low < end and start < high for low, high in self._owners)
