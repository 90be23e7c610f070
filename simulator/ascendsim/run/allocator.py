"""Hands out a core's memory, and refuses what does not fit."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby

from ascendsim.run.interning import Interned
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import UB, Memory
from ascendsim_isa.places import Buffer, Claim
from ascendsim_isa.source import Site

_MOST_BUFFERS = 64
MUTEXES = 28


class Lease:
    """The right to use a tensor. It ends at free_tensor, or when the TPipe takes all back."""

    __slots__ = ("dropped", "ended_at", "holder")

    def __init__(self, holder: object = None) -> None:
        self.holder = holder  # The queue that has lent the buffer to the kernel, while it has.
        self.ended_at: Site | None = None
        self.dropped = False

    def drop(self, site: Site) -> None:
        self.ended_at = site
        self.dropped = True
        self.holder = None


def _placed(
    memory: Memory, address: int, size_bytes: int, end: int, site: Site, name: str | None
) -> Buffer:
    return Buffer(memory, address, size_bytes, site, name, claim=Claim(address, end, site, None))


@dataclass(frozen=True, eq=False, slots=True)
class _Layout:
    """What a TPipe has handed out. Cores that allocate alike share these."""

    buffers: tuple[Buffer, ...] = ()
    latest: tuple[Buffer, ...] = ()  # Those of the last call.
    # Queue buffers take the mutexes in turn, from the first again after a reset. So a new one
    # waits for the release of the old one that had its mutex.
    mutexes: int = 0


_EMPTY = _Layout()


def _extended(
    layout: _Layout,
    memory: Memory,
    addresses: range,
    size_bytes: int,
    slots: int | None,
    name: str | None,
    site: Site,
) -> _Layout:
    count = len(layout.buffers) + (slots or 1)
    uses_mutexes = slots is not None and memory is UB  # The queues of a cube core use flags.
    mutexes = layout.mutexes + (slots or 0) if uses_mutexes else layout.mutexes
    if count > _MOST_BUFFERS or mutexes > MUTEXES:
        raise _too_many(count, mutexes)
    size_bytes += -size_bytes % memory.alignment_bytes
    end = addresses.start
    for buffer in layout.buffers:
        if buffer.memory is memory:
            end = buffer.address + buffer.size_bytes
    made = []
    for slot in range(slots or 1):
        mutex = layout.mutexes + slot if uses_mutexes else None
        made.append(Buffer(memory, end, size_bytes, site, name, slot if slots else None, mutex))
        end += size_bytes
    buffers = (*layout.buffers, *made)
    if end > addresses.stop:
        raise _overflow(memory, addresses, buffers, end)
    return _Layout(buffers, tuple(made), mutexes)


def _with_one_more_mutex(layout: _Layout) -> _Layout:
    return replace(layout, mutexes=layout.mutexes + 1)


def _too_many(buffers: int, queued: int) -> KernelError:
    return KernelError(
        "capacity",
        f"{buffers} buffers, {queued} of them in queues",
        rule=f"a kernel has at most {_MOST_BUFFERS} buffers, and its queues at most {MUTEXES}, "
        "one for each hardware mutex.",
        fix="slice one large buffer instead of making many small ones.",
    )


class Allocator:
    """In each memory, buffers lie back to back in the order in which they are asked for."""

    def __init__(self, ranges: dict[Memory, range], interned: Interned) -> None:
        self.ranges = ranges
        self._allocations: dict[tuple[Buffer, ...], None] = {}  # A set that keeps its order.
        self._interned = interned
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.lease = Lease()  # Of all the buffers, together.
        self._layout = _EMPTY
        self._lent_mutexes: dict[int, bool] = {}  # Those without a queue: whether each is in use.

    def is_queues_mutex(self, mutex_id: int) -> bool:
        return mutex_id < self._layout.mutexes and mutex_id not in self._lent_mutexes

    def lend_mutex(self) -> int:
        returned = [mutex_id for mutex_id, in_use in self._lent_mutexes.items() if not in_use]
        mutex_id = min(returned, default=self._layout.mutexes)
        if mutex_id >= MUTEXES:
            raise KernelError("capacity", f"all {MUTEXES} mutexes are taken, by queues or by hand")
        if not returned:
            self._layout = self._interned[_with_one_more_mutex, self._layout]
        self._lent_mutexes[mutex_id] = True
        return mutex_id

    def take_back_mutex(self, mutex_id: int) -> None:
        if not self._lent_mutexes.get(mutex_id):
            raise KernelError("sync", f"mutex {mutex_id} did not come from alloc_mutex_id")
        self._lent_mutexes[mutex_id] = False

    def drop_all(self, site: Site) -> None:
        if self._layout is not _EMPTY:
            self.lease.drop(site)
            self._start_afresh()

    def allocate(
        self, memory: Memory, size_bytes: int, slots: int | None, name: str | None, site: Site
    ) -> tuple[Buffer, ...]:
        """One scratch buffer, or `slots` buffers for a queue."""
        key = (_extended, self._layout, memory, self.ranges[memory], size_bytes, slots, name, site)
        layout: _Layout = self._interned[key]
        self._layout = layout
        self._allocations[layout.latest] = None
        return layout.latest

    def place(
        self, memory: Memory, offset: int, size_bytes: int, site: Site, name: str | None
    ) -> Buffer:
        """A buffer at a place of the kernel's choosing. Without a size, it may reach to the end."""
        addresses = self.ranges[memory]
        address = addresses.start + offset
        end = address + size_bytes if size_bytes else addresses.stop
        buffer: Buffer = self._interned[_placed, memory, address, size_bytes, end, site, name]
        if address + size_bytes > addresses.stop:
            raise _overflow(memory, addresses, [*self.all_buffers(), buffer], address + size_bytes)
        self._allocations[buffer,] = None
        return buffer

    def all_buffers(self) -> list[Buffer]:
        """All that there have been, for the map. Those that one line makes alike count once."""
        made = chain.from_iterable(self._allocations)
        return list({(x.address, x.size_bytes, x.site): x for x in made}.values())

    def map_of(self, memories: Container[Memory]) -> list[Buffer]:
        """Those in `memories`, each with its offset there for an address."""
        mapped = []
        for buffer in self.all_buffers():
            if buffer.memory in memories:
                start = self.ranges[buffer.memory].start
                mapped.append(replace(buffer, address=buffer.address - start) if start else buffer)
        return mapped


def _overflow(memory: Memory, addresses: range, buffers: Sequence[Buffer], end: int) -> KernelError:
    inside = [buffer for buffer in buffers if buffer.memory is memory]
    table = []
    for (name, size), group in groupby(inside, lambda b: (b.family, b.size_bytes)):
        alike = list(group)
        table.append(
            f"{name:20} {size:>8} B x {len(alike)} = {size * len(alike):>8} B"
            f"  at {alike[0].address - addresses.start}"
        )
    return KernelError(
        "capacity",
        f"the buffers need {end - addresses.start} bytes of {memory.name} and it has "
        f"{len(addresses)}: {end - addresses.stop} too many",
        details=table,
        rule=f"all buffers fit in {memory.name} at once; a queue of two buffers takes twice "
        "its size.",
        fix="use smaller tiles or fewer buffers.",
    )
