"""Keeps what L2 holds from one launch to the next.

An array is known again by its addresses on the host, but only while an object that owns that memory
is alive: the host gives a freed array's addresses to the next one. Several objects may own the same
memory, as an array and `torch.from_numpy` of it do.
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
from ascendsim.host.arrays import GM_ALIGNMENT_BYTES, Placeholder, as_numpy, host_address
from ascendsim.timing.l2 import Held
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.places import GmArray
from ascendsim_isa.sizes import round_up

# A torch storage is kept alive while at least this share of it is in L2.
_LEAST_SHARE_PINNED = 1 / 16


def _viewed_by(array: Array) -> Array | None:
    base = array.base
    if isinstance(base, memoryview):
        base = base.obj
    elif hasattr(base, "__array_interface__") and not isinstance(base, np.ndarray):
        base = getattr(base, "base", None)  # as_strided puts an object of its own between.
    return base if isinstance(base, np.ndarray) else None


def _owner_of(argument: object) -> object:
    """A placeholder, a NumPy array that is no view, or the storage of a torch tensor."""
    if isinstance(argument, Placeholder):
        return argument
    whole = as_numpy(argument)
    while (viewed := _viewed_by(whole)) is not None:
        whole = viewed
    torch = sys.modules.get("torch")
    if torch and torch.is_tensor(whole.base):  # Each launch sees it through a new NumPy array.
        return torch.Tensor.untyped_storage(whole.base)
    return whole


def _is_a_storage(owner: object) -> bool:
    return not isinstance(owner, np.ndarray | Placeholder)


def _addresses_of(owner: object) -> range:
    """Where its memory lies on the host now. An empty one is given a byte."""
    if isinstance(owner, Placeholder):
        start = host_address(owner)
        stop = start + owner.nbytes
    elif isinstance(owner, np.ndarray):
        start, stop = np.lib.array_utils.byte_bounds(owner)
    else:
        storage = sys.modules["torch"].UntypedStorage
        start = storage.data_ptr(owner)
        stop = start + storage.nbytes(owner)
    return range(start, max(stop, start + 1))


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


@dataclass(eq=False)
class _Allocation:
    """Memory of the host. Owners that overlap share one block, which any of them keeps alive."""

    owner: "weakref.ref[object]"
    addresses: range
    held: list[Held] = field(default_factory=list)  # With sectors counted from its own start.
    first_sector: int = 0  # In the launch that is being timed.
    pinned: object = None  # Its owner, if we keep that alive.

    @property
    def held_sectors(self) -> int:
        return sum(len(held.states) for held in self.held)

    def is_alive(self) -> bool:
        """A storage can also move, as `share_memory_` makes it."""
        owner = self.owner()
        return owner is not None and _overlap(_addresses_of(owner), self.addresses)

    def pin_if_borrowed(self, sector_bytes: int) -> None:
        """The storage of `torch.from_numpy(a)` may die while `a` lives, and does not name `a`.

        So we keep torch's storages alive, but no more of them than a few times L2's size.
        """
        owner = self.owner()
        held_share = self.held_sectors * sector_bytes / len(self.addresses)
        if _is_a_storage(owner) and held_share >= _LEAST_SHARE_PINNED:
            self.pinned = owner
        else:
            self.pinned = None


def _moved(held: Held, sectors: int) -> Held:
    return Held(held.fill._replace(first=held.fill.first + sectors), held.states)


def _packed(held: Held, first: int) -> Held:
    """The same data in consecutive sectors."""
    return Held(held.fill._replace(first=first, sectors=slice(len(held.states))), held.states)


class Start(NamedTuple):
    gm_bytes: int
    held: list[Held]
    own_bytes: int  # How much of what is held belongs to the launch's arrays.


class KeptL2:
    """What a freed array left stays in L2 until it is evicted, as on the device."""

    def __init__(self) -> None:
        self._allocations: list[_Allocation] = []
        # Nothing can hit these again, so they need no more addresses than they have sectors.
        self._of_freed_arrays: list[Held] = []
        self._device: Device | None = None

    def start(
        self, arguments: Mapping[str, object], arrays: Mapping[str, GmArray], device: Device
    ) -> Start:
        """Moves the launch's arrays into one address space with all that L2 holds."""
        if device != self._device:
            self._allocations = []
            self._of_freed_arrays = []
            self._device = device
        self._retire_the_freed()
        for argument in arguments.values():
            self._admit(_owner_of(argument), device.sector_bytes)
        held, sectors = self._lay_out(device)

        own = set()
        for name, array in arrays.items():
            argument = arguments[name]
            allocation = self._overlapping(_addresses_of(_owner_of(argument)))[0]
            offset_bytes = host_address(argument) - allocation.addresses.start
            array.address = allocation.first_sector * device.sector_bytes + offset_bytes
            own.add(allocation)
        own_sectors = sum(allocation.held_sectors for allocation in own)
        return Start(sectors * device.sector_bytes, held, own_sectors * device.sector_bytes)

    def _retire_the_freed(self) -> None:
        kept = []
        for allocation in self._allocations:
            if not allocation.is_alive():
                self._of_freed_arrays += allocation.held
            elif allocation.held:
                kept.append(allocation)
        self._allocations = kept

    def _overlapping(self, addresses: range) -> list[_Allocation]:
        return [known for known in self._allocations if _overlap(known.addresses, addresses)]

    def _admit(self, owner: object, sector_bytes: int) -> None:
        """Joins its memory and all that overlaps it into one allocation."""
        addresses = _addresses_of(owner)
        parts = self._overlapping(addresses)
        parts.append(_Allocation(weakref.ref(owner), addresses))
        start = min(part.addresses.start for part in parts)
        stop = max(part.addresses.stop for part in parts)
        # An array outlives the tensors that borrow its memory.
        keeper = min(parts, key=lambda part: _is_a_storage(part.owner()))
        whole = _Allocation(keeper.owner, range(start, stop), pinned=keeper.owner())
        for part in parts:
            offset_sectors = (part.addresses.start - start) // sector_bytes
            whole.held += [_moved(held, offset_sectors) for held in part.held]
        self._allocations = [known for known in self._allocations if known not in parts]
        self._allocations.append(whole)

    def _lay_out(self, device: Device) -> tuple[list[Held], int]:
        """Gives all that is held a place. Returns it, and the size of the whole in sectors."""
        held = []
        sectors = 0
        for entry in self._of_freed_arrays:
            held.append(_packed(entry, sectors))
            sectors += len(entry.states)
        alignment_bytes = math.lcm(GM_ALIGNMENT_BYTES, device.sector_bytes)
        for allocation in self._allocations:
            allocation.first_sector = round_up(sectors, alignment_bytes // device.sector_bytes)
            held += [_moved(entry, allocation.first_sector) for entry in allocation.held]
            own_sectors = len(allocation.addresses) // device.sector_bytes + 1
            sectors = allocation.first_sector + own_sectors
        return held, sectors

    def finish(self, held: Sequence[Held]) -> None:
        """Takes what the launch left in L2."""
        assert self._device is not None
        first_sectors = [allocation.first_sector for allocation in self._allocations]
        self._of_freed_arrays = []
        for allocation in self._allocations:
            allocation.held = []
        for entry in held:
            place = bisect.bisect(first_sectors, entry.fill.first)
            if place == 0:
                self._of_freed_arrays.append(entry)
            else:
                allocation = self._allocations[place - 1]
                allocation.held.append(_moved(entry, -allocation.first_sector))
        for allocation in self._allocations:
            allocation.pin_if_borrowed(self._device.sector_bytes)
