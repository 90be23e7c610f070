"""Keeps what L2 holds from one launch to the next.

An array is known again by the object that owns its memory, for as long as that lives. An address
would not do: the host gives a freed array's address to the next one.
"""

import bisect
import math
import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ascendsim.device import Device
from ascendsim.host.arrays import GM_ALIGNMENT_BYTES, Placeholder, as_numpy
from ascendsim.timing.l2 import Held
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.places import GmArray


class _Home(NamedTuple):
    """Where an array lies in the memory of its owner."""

    owner: object
    owner_bytes: int
    offset_bytes: int


def _viewed_by(array: Array) -> Array | None:
    base = array.base
    if isinstance(base, memoryview):
        base = base.obj
    elif hasattr(base, "__array_interface__") and not isinstance(base, np.ndarray):
        base = getattr(base, "base", None)  # as_strided puts an object of its own between.
    return base if isinstance(base, np.ndarray) else None


def _home_of(argument: object) -> _Home:
    if isinstance(argument, Placeholder):
        return _Home(argument, argument.nbytes, 0)
    array = as_numpy(argument)
    whole = array
    while (viewed := _viewed_by(whole)) is not None:
        whole = viewed
    torch = sys.modules.get("torch")
    if torch and torch.is_tensor(whole.base):  # Each launch sees it through a new NumPy array.
        storage = torch.Tensor.untyped_storage(whole.base)
        return _Home(storage, storage.nbytes(), array.ctypes.data - storage.data_ptr())
    low, high = np.lib.array_utils.byte_bounds(whole)
    return _Home(whole, high - low, array.ctypes.data - low)


@dataclass(eq=False)
class _Allocation:
    owner: "weakref.ref[object]"
    size_bytes: int
    held: list[Held] = field(default_factory=list)  # With sectors counted from its own start.
    first_sector: int = 0  # In the launch that is being timed.


def _moved(held: Held, sectors: int) -> Held:
    return Held(held.fill._replace(first=held.fill.first + sectors), held.states)


class Start(NamedTuple):
    gm_bytes: int
    held: list[Held]
    own_bytes: int  # How much of what is held belongs to the launch's arrays.


class KeptL2:
    """What a freed array left stays in L2 until it is evicted, as on the device."""

    def __init__(self) -> None:
        self._allocations: list[_Allocation] = []
        self._device: Device | None = None

    def start(
        self, arguments: Mapping[str, object], arrays: Mapping[str, GmArray], device: Device
    ) -> Start:
        """Moves the launch's arrays into one address space with all that L2 holds."""
        if device != self._device:
            self._allocations = []
            self._device = device
        self._allocations = [allocation for allocation in self._allocations if allocation.held]
        homes = {name: _home_of(argument) for name, argument in arguments.items()}
        allocations = {name: self._allocation_of(home) for name, home in homes.items()}
        alignment_bytes = math.lcm(GM_ALIGNMENT_BYTES, device.sector_bytes)
        gm_bytes = 0
        held = []
        for allocation in self._allocations:
            allocation.first_sector = gm_bytes // device.sector_bytes
            held += [_moved(x, allocation.first_sector) for x in allocation.held]
            gm_bytes += (allocation.size_bytes // alignment_bytes + 1) * alignment_bytes
        for name, array in arrays.items():
            base = allocations[name].first_sector * device.sector_bytes
            array.address = base + homes[name].offset_bytes
        own_sectors = sum(len(x.states) for own in set(allocations.values()) for x in own.held)
        return Start(gm_bytes, held, own_sectors * device.sector_bytes)

    def _allocation_of(self, home: _Home) -> _Allocation:
        for allocation in self._allocations:
            if allocation.owner() is home.owner and allocation.size_bytes == home.owner_bytes:
                return allocation
        self._allocations.append(_Allocation(weakref.ref(home.owner), home.owner_bytes))
        return self._allocations[-1]

    def finish(self, held: Sequence[Held]) -> None:
        """Takes what the launch left in L2."""
        first_sectors = [allocation.first_sector for allocation in self._allocations]
        for allocation in self._allocations:
            allocation.held = []
        for entry in held:
            allocation = self._allocations[bisect.bisect(first_sectors, entry.fill.first) - 1]
            allocation.held.append(_moved(entry, -allocation.first_sector))
