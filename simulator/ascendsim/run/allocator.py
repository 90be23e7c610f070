"""Hands out a core's memory, and refuses what does not fit."""

import functools
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby

from ascendsim.run.interning import Interned
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import UB, Memory
from ascendsim_isa.places import Buffer, Claim
from ascendsim_isa.records import shared_record
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import Site, here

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

    @property
    def is_open(self) -> bool:
        """Whether it may yet be used."""
        return not self.dropped

    def refusal(self, buffer: Buffer) -> KernelError:
        """For a use after it was dropped."""
        assert self.ended_at is not None
        return KernelError(
            "queue",
            f"{buffer.name} is used after its TPipe took back all of {buffer.memory.name}",
            places=[("used", here()), ("taken back", self.ended_at)],
            rule="reset, destroy and init drop every buffer; init_buffer then reuses the bytes.",
            fix="move this before that call. Data that must outlive it goes through GM.",
        )


def _placed(
    memory: Memory,
    address: int,
    size_bytes: int,
    end: int,
    site: Site,
    name: str | None,
    position: int | None,
) -> Buffer:
    claim = Claim(address, end, site, None)
    return Buffer(memory, address, size_bytes, site, name, claim=claim, position=position)


@shared_record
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
    position: int | None,
) -> _Layout:
    """`slots` is the number of a queue's buffers, and None for one scratch buffer."""
    new_buffers = slots or 1
    count = len(layout.buffers) + new_buffers
    uses_mutexes = slots is not None and memory is UB  # The queues of a cube core use flags.
    mutexes = layout.mutexes
    if uses_mutexes:
        mutexes += new_buffers
    if count > _MOST_BUFFERS or mutexes > MUTEXES:
        raise _too_many(count, mutexes)
    size_bytes = round_up(size_bytes, memory.alignment_bytes)
    end = addresses.start
    for buffer in layout.buffers:
        if buffer.memory is memory:
            end = buffer.address + buffer.size_bytes
    made = []
    for slot in range(new_buffers):
        mutex = layout.mutexes + slot if uses_mutexes else None
        number = slot if slots else None
        made.append(Buffer(memory, end, size_bytes, site, name, number, mutex, None, position))
        end += size_bytes
    buffers = (*layout.buffers, *made)
    if end > addresses.stop:
        raise _overflow(memory, addresses, buffers, end)
    return _Layout(buffers, tuple(made), mutexes)


def _with_more_mutexes(layout: _Layout, count: int) -> _Layout:
    return replace(layout, mutexes=layout.mutexes + count)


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

    _pool_leases: tuple[Lease, ...] = ()

    def __init__(self, ranges: Mapping[Memory, range], interned: Interned) -> None:
        self.ranges = ranges
        self._allocations: dict[tuple[Buffer, ...], None] = {}  # A set that keeps its order.
        self._interned = interned
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.lease = Lease()  # Of all the buffers, together.
        self._layout = _EMPTY
        self._lent_mutexes: dict[int, bool] = {}  # Those without a queue: whether each is in use.
        self.by_call_chain: dict[object, tuple[Buffer, Lease]] = {}  # Those that place themselves.

    @functools.cached_property
    def user_tags(self) -> dict[Buffer, object]:
        return {}

    @property
    def has_pipe_buffers(self) -> bool:
        return bool(self._layout.buffers)

    def is_queues_mutex(self, mutex_id: int) -> bool:
        return mutex_id < self._layout.mutexes and mutex_id not in self._lent_mutexes

    def lend_mutex(self) -> int:
        returned = [mutex_id for mutex_id, in_use in self._lent_mutexes.items() if not in_use]
        mutex_id = min(returned, default=self._layout.mutexes)
        if mutex_id >= MUTEXES:
            raise KernelError("capacity", f"all {MUTEXES} mutexes are taken, by queues or by hand")
        if not returned:
            self._layout = self._interned[_with_more_mutexes, self._layout, 1]
        self._lent_mutexes[mutex_id] = True
        return mutex_id

    def take_back_mutex(self, mutex_id: int) -> None:
        if not self._lent_mutexes.get(mutex_id):
            raise KernelError("sync", f"mutex {mutex_id} did not come from alloc_mutex_id")
        self._lent_mutexes[mutex_id] = False

    def drop_all(self, site: Site) -> None:
        if self._layout is not _EMPTY:
            self_placed = [lease for _, lease in self.by_call_chain.values()]
            for lease in (self.lease, *self._pool_leases, *self_placed):
                lease.drop(site)
            self._pool_leases = ()
            self._start_afresh()

    def allocate(
        self,
        memory: Memory,
        size_bytes: int,
        slots: int | None,
        name: str | None,
        site: Site,
        position: int | None = None,
    ) -> tuple[Buffer, ...]:
        """One scratch buffer, or `slots` buffers for a queue."""
        addresses = self.ranges[memory]
        key = (_extended, self._layout, memory, addresses, size_bytes, slots, name, site, position)
        layout: _Layout = self._interned[key]
        self._layout = layout
        self._allocations[layout.latest] = None
        return layout.latest

    def reserve(self, memory: Memory, size_bytes: int, site: Site) -> Buffer:
        """Room for a pool. The map shows only the buffers that the pool makes of it."""
        made = self.allocate(memory, size_bytes, None, None, site)
        del self._allocations[made]
        return made[0]

    def reserve_mutexes(self, count: int) -> range:
        """For the queues of a pool."""
        first = self._layout.mutexes
        if first + count > MUTEXES:
            raise _too_many(len(self._layout.buffers), first + count)
        self._layout = self._interned[_with_more_mutexes, self._layout, count]
        return range(first, first + count)

    def adopt(self, buffers: tuple[Buffer, ...], lease: Lease) -> None:
        """Buffers of a pool. They show in the map, and are dropped with all the others."""
        self._allocations[buffers] = None
        others = [other for other in self._pool_leases if other is not lease and other.is_open]
        self._pool_leases = (*others, lease)

    def place(
        self,
        memory: Memory,
        offset: int,
        size_bytes: int,
        site: Site,
        name: str | None,
        position: int | None = None,
    ) -> Buffer:
        """A buffer at a place of the kernel's choosing. Without a size, it may reach to the end."""
        addresses = self.ranges[memory]
        address = addresses.start + offset
        end = address + size_bytes if size_bytes else addresses.stop
        key = (_placed, memory, address, size_bytes, end, site, name, position)
        buffer: Buffer = self._interned[key]
        if address + size_bytes > addresses.stop:
            raise _overflow(memory, addresses, [*self.all_buffers(), buffer], address + size_bytes)
        self._allocations[(buffer,)] = None
        return buffer

    def end_of_buffers(self, memory: Memory) -> int:
        """The address past the TPipe's buffers, and past all that were placed by address."""
        placed = [made[0] for made in self._allocations if made[0].claim]
        buffers = [x for x in (*self._layout.buffers, *placed) if x.memory is memory]
        return max((x.address + x.size_bytes for x in buffers), default=self.ranges[memory].start)

    def all_buffers(self) -> list[Buffer]:
        """All that there have been, for the map. Those that one line makes alike count once."""
        distinct = {}
        for buffer in chain.from_iterable(self._allocations):
            distinct[buffer.address, buffer.size_bytes, buffer.site] = buffer
        return list(distinct.values())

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
