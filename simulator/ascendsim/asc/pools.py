"""TBufPool: a part of a memory that the phases of a kernel divide, each in its own way."""

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import TPosition
from ascendsim.asc.positions import memory_at
from ascendsim.asc.queues import TQueBind
from ascendsim.asc.scratch import TBuf
from ascendsim.run.allocator import Lease
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Discard
from ascendsim_isa.machine import UB, S
from ascendsim_isa.places import Buffer
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import Site, here

_MOST_BUFFERS = 16


class _PoolLease(Lease):
    """Of a pool's buffers. It counts as dropped while a pool that shares their bytes has them."""

    __slots__ = ("is_waiting",)

    def __init__(self) -> None:
        super().__init__()
        self.is_waiting = False

    def wait(self, site: Site) -> None:
        super().drop(site)
        self.is_waiting = True

    def resume(self) -> None:
        self.ended_at = None
        self.dropped = False
        self.is_waiting = False

    def drop(self, site: Site) -> None:
        super().drop(site)
        self.is_waiting = False

    @property
    def is_open(self) -> bool:
        return self.is_waiting or not self.dropped

    def refusal(self, buffer: Buffer) -> KernelError:
        assert self.ended_at is not None
        if self.is_waiting:
            return KernelError(
                "queue",
                f"{buffer.name} is used while another pool has buffers in the same bytes",
                places=[("used", here()), ("the other pool's buffer", self.ended_at)],
                rule="pools that share their bytes take turns.",
                fix="call reset() on the other pool, after the last use of its buffers.",
            )
        return KernelError(
            "queue",
            f"{buffer.name} is used after its pool was reset",
            places=[("used", here()), ("reset", self.ended_at)],
            rule="a reset drops every buffer of a pool; init_buffer then reuses the bytes.",
            fix="move this before that call. Data that must outlive it goes in another pool.",
        )


def _buffers(
    room: Buffer,
    start: int,
    size_bytes: int,
    slots: int | None,
    mutexes: range,
    position: int | None,
    name: str | None,
    site: Site,
) -> tuple[Buffer, ...]:
    made = []
    for slot in range(slots or 1):
        address = start + slot * size_bytes
        number = slot if slots else None
        mutex = mutexes[slot] if mutexes else None
        buffer = Buffer(room.memory, address, size_bytes, site, name, number, mutex, None, position)
        made.append(buffer)
    return tuple(made)


class TBufPool:
    """Hands out the bytes that init_buf_pool gave it, as at most `buf_id_size` buffers."""

    def __init__(self, pos: TPosition | None = None, buf_id_size: int = 4) -> None:
        self._memory = memory_at(pos)
        self._most_buffers = whole(buf_id_size, "buf_id_size", _MOST_BUFFERS, 1)
        self._room: Buffer | None = None
        self._parents_lease = Lease()
        self._mutexes = range(0)
        self._sharers = [self]  # All that share its bytes hold this one list.
        self._children: list[TBufPool] = []
        self._rewind()

    def _rewind(self) -> None:
        self._lease = _PoolLease()
        self._buffers: list[Buffer] = []
        self._first_site: Site | None = None  # The first line that took some of its bytes.
        self._used_bytes = 0
        self._used_mutexes = 0

    def init_buf_pool(
        self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None
    ) -> None:
        """Gives a pool `len` bytes of this one; or, with `share_buf`, the bytes of that pool."""
        of_type(buf_pool, TBufPool, "buf_pool").take_room(self, len, share_buf)
        self._children.append(buf_pool)

    def take_room(
        self, parent: "TBufPool | None", size_bytes: int, shared: "TBufPool | None"
    ) -> None:
        core = current()
        site = here()
        size_bytes = self._rounded(size_bytes)
        self._drop(site)
        self._sharers.remove(self)
        if shared is not None:
            self._share(of_type(shared, TBufPool, "share_buf"), size_bytes)
            return
        self._sharers = [self]
        if parent is None:
            self._room = core.allocator.reserve(self._memory, size_bytes, site)
            self._parents_lease = core.allocator.lease
        else:
            start = parent._take(self, size_bytes, site)
            self._room = core.interned[Buffer, self._memory, start, size_bytes, site]
            self._parents_lease = parent._lease
            core.allocator.adopt((), parent._lease)
        if self._memory is UB:  # The queues of a cube core use flags.
            self._mutexes = core.allocator.reserve_mutexes(self._most_buffers)

    def _share(self, shared: "TBufPool", size_bytes: int) -> None:
        room = shared._room_for(self)
        whole(size_bytes, "len of a pool that shares another's bytes", room.size_bytes)
        whole(self._most_buffers, "buf_id_size of a pool that shares", shared._most_buffers)
        self._room = room
        self._parents_lease = shared._parents_lease
        # Equal mutexes make a queue of this pool wait for the queue that had its bytes before.
        self._mutexes = shared._mutexes[shared._used_mutexes :]
        self._sharers = shared._sharers
        self._sharers.append(self)

    def init_buffer(
        self,
        que: TQueBind | TBuf | None = None,
        num: int | None = None,
        len: int | None = None,
        *,
        buf: TBuf | None = None,
        name: str | None = None,
    ) -> None:
        """As on a TPipe: `(que, num, len)` or `(buf, len)`."""
        target = que or buf
        if isinstance(target, TQueBind):
            slots = whole(num, "num", low=1)
            target.attach(self._allocate(target, len, slots, name), self._lease)
        elif isinstance(target, TBuf) and (num is None or len is None):
            size_bytes = num if len is None else len
            (target.buffer,) = self._allocate(target, size_bytes, None, name)
            target.lease = self._lease
        else:
            raise KernelError("argument", "init_buffer takes (que, num, len) or (buf, len)")

    def _allocate(
        self, target: TQueBind | TBuf, size_bytes: int | None, slots: int | None, name: str | None
    ) -> tuple[Buffer, ...]:
        core = current()
        site = here()
        room = self._room_for(target)
        size_bytes = self._rounded(size_bytes)
        count = slots or 1
        mutexes = range(0)
        if slots and self._memory is UB:
            mutexes = self._mutexes[self._used_mutexes : self._used_mutexes + slots]
        lacks_mutexes = slots and self._memory is UB and len(mutexes) < slots
        if len(self._buffers) + count > self._most_buffers or lacks_mutexes:
            raise KernelError(
                "capacity",
                f"this pool cannot hold {len(self._buffers) + count} buffers",
                rule=f"it has at most buf_id_size = {self._most_buffers}. If it shares another's "
                "bytes, its queues get only the mutexes that the other had not used by then.",
                fix=f"raise buf_id_size, up to {_MOST_BUFFERS}, and share a pool before using it.",
            )
        start = self._take(target, count * size_bytes, site)
        key = (_buffers, room, start, size_bytes, slots, mutexes, target.position, name, site)
        made: tuple[Buffer, ...] = core.interned[key]
        self._buffers += made
        self._used_mutexes += len(mutexes)
        core.allocator.adopt(made, self._lease)
        return made

    def _rounded(self, size_bytes: int | None) -> int:
        return round_up(whole(size_bytes, "len"), self._memory.alignment_bytes)

    def _room_for(self, taker: "TQueBind | TBuf | TBufPool") -> Buffer:
        if self._room is None or not self._parents_lease.is_open:
            raise KernelError(
                "argument",
                "this pool has no memory",
                fix="call init_buf_pool with it, and again after each reset of its parent.",
            )
        memory = taker._memory if isinstance(taker, TBufPool) else taker.memory
        if memory is not self._memory:
            raise KernelError(
                "argument", f"a pool in {self._memory.name} has no room in {memory.name}"
            )
        return self._room

    def _take(self, taker: "TQueBind | TBuf | TBufPool", size_bytes: int, site: Site) -> int:
        """The address of its next `size_bytes` bytes."""
        room = self._room_for(taker)
        start = room.address + self._used_bytes
        self._used_bytes += size_bytes
        if self._used_bytes > room.size_bytes:
            raise KernelError(
                "capacity",
                f"the buffers of a pool need {self._used_bytes} bytes, and it has "
                f"{room.size_bytes}",
                places=[("at", site), ("the pool's size", room.site)],
                rule="each buffer is rounded up to 32 bytes; a queue of two takes twice its size.",
                fix="give the pool more bytes, or reset it between the phases.",
            )
        if self._first_site is None:
            self._first_site = site
            self._sharers.remove(self)
            self._sharers.append(self)  # They take their turns in this order.
        self._update_turn()
        return start

    def _update_turn(self) -> None:
        """Its buffers must wait if its parent's do, or if a sharer came first."""
        earlier = self._sharers[: self._sharers.index(self)]
        rivals = [pool._first_site for pool in earlier if pool._first_site]
        obstacle = rivals[0] if rivals else self._parents_lease.ended_at
        if obstacle and self._first_site:
            self._lease.wait(obstacle)
        elif self._lease.is_waiting:
            self._lease.resume()
        for child in self._children:
            child._update_turn()

    def reset(self) -> None:
        """Takes back its buffers, whose contents are lost. No pipe waits for another here."""
        core = current()
        site = here()
        room = self._room_for(self)
        for unit in core.seat.pipes:
            if unit.overlaps:
                core.barrier(unit, "reset", site)
        has_the_bytes = self._first_site and not self._lease.is_waiting
        if has_the_bytes and self._memory in core.seat.kind.memories:
            core.issue(core.interned[Discard, core.seat.pipes[S], "reset", site, room])
        self._drop(site)
        for pool in self._sharers:
            pool._update_turn()

    def _drop(self, site: Site) -> None:
        for child in self._children:
            child._drop(site)
        self._children = []
        self._lease.drop(site)
        for lease, (buffer, _, _) in current().held.items():
            if buffer in self._buffers:
                lease.drop(site)
        self._rewind()
