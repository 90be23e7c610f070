"""Queues: buffers that pass from one pipe to another, with the syncs built in."""

from collections import deque
from typing import Any

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import TPosition
from ascendsim.asc.tensors import LocalTensor, require_not_dropped
from ascendsim.execute.core import Core, current
from ascendsim_isa.dtypes import DataType, as_dtype
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import MTE2, MTE3, Buffer, Signal, V, Wait
from ascendsim_isa.source import here

_MOST_HELD_AT_A_POSITION = 8

_IN, _OUT = TPosition.VECIN, TPosition.VECOUT
_PRODUCER_AND_CONSUMER = {
    (_IN, _IN): (MTE2, V),
    (TPosition.GM, _IN): (MTE2, V),
    (_OUT, _OUT): (V, MTE3),
    (_OUT, TPosition.GM): (V, MTE3),
    (_IN, _OUT): (MTE2, MTE3),
    (_OUT, _IN): (MTE3, MTE2),
    (TPosition.VECCALC, TPosition.VECCALC): (V, V),
}


class TQueBind:
    """A queue between two positions. VECIN to VECOUT links MTE2 straight to MTE3."""

    def __init__(
        self, src: TPosition = _IN, dst: TPosition = _IN, depth: int = 0, mask: int = 0
    ) -> None:
        if (src, dst) not in _PRODUCER_AND_CONSUMER:
            raise KernelError("argument", f"no queue leads from {src!r} to {dst!r}")
        self._producer, self._consumer = _PRODUCER_AND_CONSUMER[src, dst]
        self._position, self._depth = dst if src == TPosition.GM else src, whole(depth, "depth")
        self._buffers: list[Buffer] = []
        self._free: deque[Buffer] = deque()
        self._queued: deque[tuple[Buffer, tuple[int, int, int], Signal]] = deque()

    def attach(self, buffers: list[Buffer]) -> None:
        self._buffers, self._free, self._queued = buffers, deque(buffers), deque()

    def alloc_tensor(
        self, dtype: DataType | LocalTensor | None = None, *, tensor: LocalTensor | None = None
    ) -> LocalTensor:
        """The next free buffer. The producer pipe waits until its last user is done with it.

        Given a tensor in place of a dtype, this aims that tensor at the buffer.
        """
        core, site = current(), here()
        if not self._free or len(core.held) >= _MOST_HELD_AT_A_POSITION:
            self._require_room(core)
        buffer = self._free.popleft()
        if buffer.dropped_at:
            require_not_dropped(buffer)
        core.held[buffer] = self._position, site
        core.issue(Wait(self._producer, "alloc_tensor", site, buffer, buffer.freed))
        end = buffer.address + buffer.size_bytes
        return _handle(tensor or dtype, buffer, buffer.address, end, end)

    def enque(self, tensor: LocalTensor) -> None:
        """Hands the tensor on, once the producer pipe's earlier work is done."""
        buffer = self._own(tensor, "enque")
        if self._depth and len(self._queued) >= self._depth:
            raise KernelError(
                "queue",
                f"{buffer.family} already holds {len(self._queued)} tensors, which is its depth",
                rule="depth is the most enques without a deque; it is not the number of buffers.",
                fix="deque first, or make the queue deeper.",
            )
        signal = Signal(self._producer, "enque", here(), buffer)
        self._queued.append((buffer, (tensor.address, tensor.end, tensor.given_end), signal))
        current().issue(signal)

    def deque(
        self, dtype: DataType | LocalTensor | None = None, *, tensor: LocalTensor | None = None
    ) -> LocalTensor:
        """The oldest tensor in the queue. The consumer pipe waits until it is ready."""
        if not self._queued:
            raise KernelError(
                "queue",
                f"deque from {self._buffers[0].family if self._buffers else 'a queue'}, which is "
                "empty",
                rule="every deque follows an enque of its own.",
                fix="enque the tensor after filling it.",
            )
        buffer, span, signal = self._queued.popleft()
        if buffer.dropped_at:
            require_not_dropped(buffer)
        current().issue(Wait(self._consumer, "deque", here(), buffer, signal))
        return _handle(tensor or dtype, buffer, *span)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Returns the buffer, once the consumer pipe's earlier work is done."""
        core, buffer = current(), self._own(tensor, "free_tensor")
        buffer.lease += 1
        buffer.freed = Signal(self._consumer, "free_tensor", here(), buffer)
        del core.held[buffer]
        self._free.append(buffer)
        core.issue(buffer.freed)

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
        """Does nothing: on the 950, queues hold no event ids."""

    def _own(self, tensor: LocalTensor, call: str) -> Buffer:
        buffer = (
            tensor.buffer
            if type(tensor) is LocalTensor
            else of_type(tensor, LocalTensor, "tensor").buffer
        )
        if buffer.dropped_at:
            require_not_dropped(buffer)
        if buffer not in self._buffers:
            problem, fix = "belongs to another queue", "use the queue that allocated it."
        elif tensor.lease != buffer.lease:
            problem, fix = "was already freed", "free each tensor once, after its last use."
        elif self._queued and any(queued is buffer for queued, _, _ in self._queued):
            problem, fix = "is still in the queue", "deque it first."
        else:
            return buffer
        raise KernelError("queue", f"{call} of {buffer.name}, which {problem}", fix=fix)

    def _require_room(self, core: Core) -> None:
        if not self._buffers:
            raise KernelError(
                "queue", "this queue has no buffers", fix="call pipe.init_buffer on it."
            )
        held = [b for b, (position, _) in core.held.items() if position == self._position]
        if not self._free:
            held = self._buffers
            summary = f"no buffer of {held[0].family} can become free: all {len(held)} are held"
        elif len(held) >= _MOST_HELD_AT_A_POSITION:
            summary = f"{len(held)} tensors are already held at {self._position.name}, the limit"
        else:
            return
        raise KernelError(
            "queue",
            summary,
            places=[("at", here()), *((f"{b.name} allocated", core.held[b][1]) for b in held)],
            rule="a buffer is held from alloc_tensor until free_tensor.",
            fix="call free_tensor after the last use, on every path.",
        )


class TQue(TQueBind):
    """A queue: VECIN links MTE2 to V, and VECOUT links V to MTE3."""

    def __init__(self, pos: TPosition = _IN, depth: int = 1, mask: int = 0) -> None:
        super().__init__(pos, pos, depth)


def _handle(wanted: Any, buffer: Buffer, address: int, end: int, given_end: int) -> LocalTensor:
    """A new view of a dtype; or, in the in-place form of the calls, the caller's own, re-aimed."""
    if type(wanted) is LocalTensor:
        tensor = wanted
    else:
        tensor = object.__new__(LocalTensor)
        tensor.dtype = wanted if type(wanted) is DataType else _as_wanted_dtype(wanted)
    tensor.buffer = buffer
    tensor.address = address
    tensor.end = end
    tensor.given_end = given_end
    tensor.lease = buffer.lease
    return tensor


def _as_wanted_dtype(wanted: object) -> DataType:
    if wanted is None:
        raise KernelError("argument", "alloc_tensor and deque take a dtype, or a tensor")
    return as_dtype(wanted)
