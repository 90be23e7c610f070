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
    """Memory that has been freed is forgotten, as it will be reused.

    An array that borrows its memory, as from a bytearray, may die before that memory does. Only
    such arrays are kept alive, since nothing tells when their memory is freed.
    """

    def __init__(self) -> None:
        self._owners: weakref.WeakValueDictionary[tuple[int, int], object]
        self._owners = weakref.WeakValueDictionary()
        self._borrowers: dict[tuple[int, int], object] = {}

    def add(self, argument: object) -> None:
        if isinstance(argument, Placeholder):
            argument.make_contents = None
            return
        span = _host_span(argument)
        owner = _owner(argument)
        self._owners[span] = owner
        if isinstance(owner, np.ndarray) and not owner.flags.owndata:
            self._borrowers[span] = owner

    def __contains__(self, argument: object) -> bool:
        if isinstance(argument, Placeholder):
            return False
        start, end = _host_span(argument)
        return any(low < end and start < high for low, high in self._owners)
