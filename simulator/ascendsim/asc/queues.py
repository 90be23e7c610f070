"""Queues: buffers that pass from one pipe to another, with the syncs built in."""

import functools
from collections.abc import Sequence
from typing import NoReturn

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import TPosition
from ascendsim.asc.positions import Link, link_between
from ascendsim.asc.tensors import LocalTensor, require_not_dropped
from ascendsim.run.allocator import Lease
from ascendsim.run.core import Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, as_dtype
from ascendsim_isa.instructions import MutexId, Reason, Signal, Sync, Wait
from ascendsim_isa.machine import Worker
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site, here

_MOST_HELD_AT_A_POSITION = 8
_UNATTACHED = Lease()
_new = object.__new__


def _sync(
    kind: type[Sync], name: str, reason: Reason, worker: Worker, buffer: Buffer, site: Site
) -> Sync | None:
    """None on the other kind of core, which has the queue only to work out addresses."""
    core = current()
    seat = core.seat
    if worker.kind is not seat.kind:
        return None
    if buffer.mutex is not None and reason is Reason.FREE_BUFFER:
        channel = core.channel(MutexId(buffer.mutex))
    else:
        channel = core.channel(reason, buffer)
    return kind(seat.pipes[worker.unit], name, site, reason, channel, buffer)


_await_free = functools.partial(_sync, Wait, "alloc_tensor", Reason.FREE_BUFFER)
_signal_filled = functools.partial(_sync, Signal, "enque", Reason.FILLED_BUFFER)
_await_filled = functools.partial(_sync, Wait, "deque", Reason.FILLED_BUFFER)
_signal_free = functools.partial(_sync, Signal, "free_tensor", Reason.FREE_BUFFER)


class TQueBind:
    """A queue between two positions. VECIN to VECOUT links MTE2 straight to MTE3."""

    def __init__(
        self,
        src: TPosition = TPosition.VECIN,
        dst: TPosition = TPosition.VECIN,
        depth: int = 0,
        mask: int = 0,
    ) -> None:
        self._producer, self._consumer, self.position, self.memory = link_between(src, dst)
        if type(depth) is not int or depth < 0:
            depth = whole(depth, "depth")
        self._depth = depth
        self._buffers: Sequence[Buffer] = ()
        self._lease = _UNATTACHED
        self._free: list[Buffer] = []  # The one that has been free the longest comes first.
        # Each tensor's fields as they were at enque: buffer, lease, address, end and given end.
        self._queued: list[tuple[Buffer, Lease, int, int, int]] = []

    def attach(self, buffers: Sequence[Buffer], lease: Lease) -> None:
        self._buffers = buffers
        self._lease = lease
        self._free = list(buffers)
        self._queued = []

    def alloc_tensor(
        self, dtype: DataType | LocalTensor | None = None, *, tensor: LocalTensor | None = None
    ) -> LocalTensor:
        """The next free buffer. The producer pipe waits until its last user is done with it.

        Given a tensor in place of a dtype, this aims that tensor at the buffer.
        """
        core = current()
        site = here()
        if not self._free or len(core.held) >= _MOST_HELD_AT_A_POSITION or self._lease.dropped:
            self._require_room(core)
        if type(dtype) is DataType and tensor is None:
            handle = _new(LocalTensor)
            handle.dtype = dtype
        else:
            handle = _handle(tensor or dtype)
        handle.buffer = buffer = self._free.pop(0)
        handle.lease = Lease(self)
        handle.address = buffer.address
        handle.end = handle.given_end = buffer.address + buffer.size_bytes
        core.held[handle.lease] = buffer, self.position, site
        sync = core.interned[_await_free, self._producer, buffer, site]
        if sync:
            core.issue(sync)
        return handle

    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
    ) -> None:
        """Hands the tensor on, once the producer pipe's earlier work is done.

        Given two positions, that pipe is the producer of a queue between those.
        """
        producer = self._producer
        if src_user_pos is not None:
            producer = _users_link(src_user_pos, dst_user_pos).producer
        if type(tensor) is not LocalTensor or tensor.lease.holder is not self:
            self._refuse(tensor, "enque")
        buffer = tensor.buffer
        if self._depth and len(self._queued) >= self._depth:
            raise KernelError(
                "queue",
                f"{buffer.family} already holds {len(self._queued)} tensors, which is its depth",
                rule="depth is the most enques without a deque; it is not the number of buffers.",
                fix="deque first, or make the queue deeper.",
            )
        core = current()
        tensor.lease.holder = None
        self._queued.append((buffer, tensor.lease, tensor.address, tensor.end, tensor.given_end))
        sync = core.interned[_signal_filled, producer, buffer, here()]
        if sync:
            core.issue(sync)

    def deque(
        self,
        dtype: DataType | LocalTensor | None = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> LocalTensor:
        """The oldest tensor in the queue. The consumer pipe waits until it is ready.

        Given two positions, the pipe that waits is the consumer of a queue between those.
        """
        consumer = self._consumer
        if src_user_pos is not None:
            consumer = _users_link(src_user_pos, dst_user_pos).consumer
        if not self._queued or self._lease.dropped:
            self._refuse_deque()
        core = current()
        if type(dtype) is DataType and tensor is None:
            handle = _new(LocalTensor)
            handle.dtype = dtype
        else:
            handle = _handle(tensor or dtype)
        fields = self._queued.pop(0)
        handle.buffer, handle.lease, handle.address, handle.end, handle.given_end = fields
        handle.lease.holder = self
        sync = core.interned[_await_filled, consumer, handle.buffer, here()]
        if sync:
            core.issue(sync)
        return handle

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Returns the buffer, once the consumer pipe's earlier work is done."""
        if type(tensor) is not LocalTensor or tensor.lease.holder is not self:
            self._refuse(tensor, "free_tensor")
        core = current()
        lease = tensor.lease
        lease.holder = None
        lease.ended_at = site = here()
        del core.held[lease]
        self._free.append(tensor.buffer)
        sync = core.interned[_signal_free, self._consumer, tensor.buffer, site]
        if sync:
            core.issue(sync)

    def has_tensor_in_que(self) -> bool:
        """Whether a deque would succeed."""
        return bool(self._queued)

    def get_tensor_count_in_que(self) -> int:
        """How many tensors wait to be dequeued."""
        return len(self._queued)

    def has_idle_buffer(self) -> bool:
        """Whether an alloc_tensor would succeed."""
        return bool(self._free)

    def vacant_in_que(self) -> bool:
        """Whether an enque would succeed."""
        return not self._depth or len(self._queued) < self._depth

    def free_all_event(self) -> None:
        """Does nothing: here, queues hold no event ids."""

    def _refuse(self, tensor: LocalTensor, call: str) -> NoReturn:
        """For a tensor that this queue has not lent to the kernel."""
        buffer = of_type(tensor, LocalTensor, "tensor").buffer
        require_not_dropped(buffer, tensor.lease)
        if buffer not in self._buffers:
            problem = "belongs to another queue"
            fix = "use the queue that allocated it."
        elif tensor.lease.ended_at:
            problem = "was already freed"
            fix = "free each tensor once, after its last use."
        else:
            problem = "is still in the queue"
            fix = "deque it first."
        raise KernelError("queue", f"{call} of {buffer.name}, which {problem}", fix=fix)

    def _refuse_deque(self) -> NoReturn:
        name = "a queue"
        if self._buffers:
            require_not_dropped(self._buffers[0], self._lease)
            name = self._buffers[0].family
        raise KernelError(
            "queue",
            f"deque from {name}, which is empty",
            rule="every deque follows an enque of its own.",
            fix="enque the tensor after filling it.",
        )

    def _require_room(self, core: Core) -> None:
        if not self._buffers:
            raise KernelError(
                "queue", "this queue has no buffers", fix="call pipe.init_buffer on it."
            )
        require_not_dropped(self._buffers[0], self._lease)
        sites = {buffer: site for buffer, _, site in core.held.values()}
        held = [buffer for buffer, position, _ in core.held.values() if position == self.position]
        if not self._free:
            held = list(self._buffers)
            summary = f"no buffer of {held[0].family} can become free: all {len(held)} are held"
        elif len(held) >= _MOST_HELD_AT_A_POSITION:
            summary = f"{len(held)} tensors are already held at {self.position.name}, the limit"
        else:
            return
        raise KernelError(
            "queue",
            summary,
            places=[("at", here()), *((f"{b.name} allocated", sites[b]) for b in held)],
            rule="a buffer is held from alloc_tensor until free_tensor.",
            fix="call free_tensor after the last use, on every path.",
        )


class TQue(TQueBind):
    """A queue: VECIN links MTE2 to V, and VECOUT links V to MTE3.

    A1, B1 and C1 link MTE2 to MTE1; A2, B2 and C2 link MTE1 to M; and CO1 links M to FIX.
    """

    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        super().__init__(pos, pos, depth)


def _users_link(src: TPosition, dst: TPosition | None) -> Link:
    return link_between(src, of_type(dst, TPosition, "dst_user_pos"))


def _handle(wanted: DataType | LocalTensor | None) -> LocalTensor:
    """A tensor to aim at a buffer: a new one of a dtype, or the caller's own."""
    if isinstance(wanted, LocalTensor):
        return wanted
    if wanted is None:
        raise KernelError("argument", "alloc_tensor and deque take a dtype, or a tensor")
    handle = _new(LocalTensor)
    handle.dtype = as_dtype(wanted)
    return handle
