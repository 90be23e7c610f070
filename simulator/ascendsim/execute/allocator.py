"""Hands out UB, and refuses what does not fit."""

from itertools import groupby

from ascendsim_isa.dtypes import BLOCK_BYTES
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Buffer, Signal
from ascendsim_isa.source import Site

_MOST_BUFFERS = 64
_MOST_QUEUE_BUFFERS = 28


class Allocator:
    """Buffers lie back to back in the order in which they are asked for."""

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.buffers: list[Buffer] = []
        self.history: dict[tuple[int, int, Site], Buffer] = {}  # All there have been, for the map.
        self.used_bytes = 0
        # Queue buffers take the hardware's mutexes in turn, from the first again after a reset. So
        # a new one waits for the release of the old one that had its mutex.
        self._last_releases: list[Signal | None] = []

    def drop_all(self, site: Site) -> None:
        queued = [buffer.freed for buffer in self.buffers if buffer.slot is not None]
        self._last_releases[: len(queued)] = queued
        for buffer in self.buffers:
            buffer.lease += 1
            buffer.dropped_at = site
        self.buffers = []
        self.used_bytes = 0

    def allocate(
        self, size_bytes: int, slots: int | None, name: str | None, site: Site
    ) -> list[Buffer]:
        """One scratch buffer, or `slots` buffers for a queue."""
        size = -(-size_bytes // BLOCK_BYTES) * BLOCK_BYTES
        queued = sum(buffer.slot is not None for buffer in self.buffers) + (slots or 0)
        if len(self.buffers) + (slots or 1) > _MOST_BUFFERS or queued > _MOST_QUEUE_BUFFERS:
            raise KernelError(
                "capacity",
                f"{len(self.buffers) + (slots or 1)} buffers, {queued} of them in queues",
                rule=f"a kernel has at most {_MOST_BUFFERS} buffers, and its queues at most "
                f"{_MOST_QUEUE_BUFFERS}, one for each hardware mutex.",
                fix="slice one large buffer instead of making many small ones.",
            )
        made = [
            Buffer(self.used_bytes + k * size, size, site, name, k if slots else None)
            for k in range(slots or 1)
        ]
        if slots:
            releases = self._last_releases[queued - slots : queued]
            for buffer, release in zip(made, releases, strict=False):
                buffer.freed = release
        self.buffers += made
        self.used_bytes += size * len(made)
        if self.used_bytes > self.capacity_bytes:
            raise self._overflow(self.buffers, self.used_bytes)
        self.history.update({(b.address, size, site): b for b in made})
        return made

    def place(self, address: int, size_bytes: int, site: Site) -> Buffer:
        """A buffer at an address of the kernel's choosing."""
        buffer = Buffer(address, size_bytes, site)
        if address + size_bytes > self.capacity_bytes:
            raise self._overflow([*self.history.values(), buffer], address + size_bytes)
        return self.history.setdefault((address, size_bytes, site), buffer)

    def _overflow(self, buffers: list[Buffer], needed_bytes: int) -> KernelError:
        table = []
        for (name, size), group in groupby(buffers, lambda b: (b.family, b.size_bytes)):
            alike = list(group)
            table.append(
                f"{name:20} {size:>8} B x {len(alike)} = {size * len(alike):>8} B"
                f"  at {alike[0].address}"
            )
        return KernelError(
            "capacity",
            f"the buffers need {needed_bytes} bytes of UB and it has {self.capacity_bytes}: "
            f"{needed_bytes - self.capacity_bytes} too many",
            details=table,
            rule="all buffers fit in UB at once; a queue of two buffers takes twice its size.",
            fix="use smaller tiles or fewer buffers.",
        )
