"""Hands out a core's memory, and refuses what does not fit."""

from itertools import chain, groupby

from ascendsim.run.interning import Interned
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import Memory
from ascendsim_isa.places import Buffer, Claim
from ascendsim_isa.source import Site

_MOST_BUFFERS = 64
_MUTEXES = 28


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


def _placed(memory: Memory, address: int, size_bytes: int, end: int, site: Site) -> Buffer:
    return Buffer(memory, address, size_bytes, site, claim=Claim(address, end, site, None))


def _in_a_row(
    memory: Memory,
    start: int,
    size_bytes: int,
    site: Site,
    name: str | None,
    slots: int | None,
    first_mutex: int,
) -> tuple[Buffer, ...]:
    size_bytes += -size_bytes % memory.alignment_bytes
    if slots is None:
        return (Buffer(memory, start, size_bytes, site, name),)
    return tuple(
        Buffer(memory, start + slot * size_bytes, size_bytes, site, name, slot, first_mutex + slot)
        for slot in range(slots)
    )


def _too_many(buffers: int, queued: int) -> KernelError:
    return KernelError(
        "capacity",
        f"{buffers} buffers, {queued} of them in queues",
        rule=f"a kernel has at most {_MOST_BUFFERS} buffers, and its queues at most {_MUTEXES}, "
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
        self._buffers: list[Buffer] = []
        self._ends = {memory: addresses.start for memory, addresses in self.ranges.items()}
        # Queue buffers take the mutexes in turn, from the first again after a reset. So a new one
        # waits for the release of the old one that had its mutex.
        self._mutexes = 0

    def drop_all(self, site: Site) -> None:
        if self._buffers:
            self.lease.drop(site)
            self._start_afresh()

    def allocate(
        self, memory: Memory, size_bytes: int, slots: int | None, name: str | None, site: Site
    ) -> tuple[Buffer, ...]:
        """One scratch buffer, or `slots` buffers for a queue."""
        count = len(self._buffers) + (slots or 1)
        mutexes = self._mutexes + (slots or 0)
        if count > _MOST_BUFFERS or mutexes > _MUTEXES:
            raise _too_many(count, mutexes)
        start = self._ends[memory]
        key = (_in_a_row, memory, start, size_bytes, site, name, slots, self._mutexes)
        made: tuple[Buffer, ...] = self._interned[key]
        end = start + len(made) * made[0].size_bytes
        self._buffers += made
        self._mutexes = mutexes
        self._ends[memory] = end
        self._allocations[made] = None
        if end > self.ranges[memory].stop:
            raise self._overflow(memory, self._buffers, end)
        return made

    def place(self, memory: Memory, offset: int, size_bytes: int, site: Site) -> Buffer:
        """A buffer at a place of the kernel's choosing. Without a size, it may reach to the end."""
        addresses = self.ranges[memory]
        address = addresses.start + offset
        end = address + size_bytes if size_bytes else addresses.stop
        buffer: Buffer = self._interned[_placed, memory, address, size_bytes, end, site]
        if address + size_bytes > addresses.stop:
            raise self._overflow(memory, [*self.all_buffers(), buffer], address + size_bytes)
        self._allocations[buffer,] = None
        return buffer

    def all_buffers(self) -> list[Buffer]:
        """All that there have been, for the map. Those that one line makes alike count once."""
        made = chain.from_iterable(self._allocations)
        return list({(x.address, x.size_bytes, x.site): x for x in made}.values())

    def _overflow(self, memory: Memory, buffers: list[Buffer], end: int) -> KernelError:
        addresses = self.ranges[memory]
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
