"""TPipe, which divides a core's memories."""

from typing import TYPE_CHECKING

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import HardEvent
from ascendsim.asc.queues import TQueBind
from ascendsim.asc.scratch import TBuf
from ascendsim.asc.sync import EVENT_IDS, flag_syncs
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import Core, current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import AIC, COMPUTES_ON, GM, ROUTES, UB
from ascendsim_isa.source import here

if TYPE_CHECKING:
    from ascendsim.asc.pools import TBufPool

# On a cube core, a TPipe holds these flags set for as long as it lives.
_HELD_EVENT = HardEvent.M_MTE1
_HELD_IDS = range(3)


def _is_scaled(core: Core) -> bool:
    return isinstance(core.deq_scale, Opaque) or core.deq_scale not in (None, 1.0)


def _destroyed() -> KernelError:
    return KernelError("argument", "this TPipe was destroyed", fix="call init() on it.")


class TPipe:
    """Hands out each memory, back to back in call order. A kernel has one at a time."""

    def __init__(self) -> None:
        self._reserved: set[tuple[HardEvent, int]] = set()
        core = current()
        before = (core.control, core.atomic, _is_scaled(core))
        self.init()
        if before != (core.control, core.atomic, False):
            core.launch.warn(
                "making a TPipe resets the control bits, the atomic mode and the dequantisation "
                "scale, so those that were set before this line are lost. Set them after it.",
                here(),
            )

    def init(self) -> None:
        """A fresh start, with no buffers. A new TPipe has had one; a destroyed one needs one."""
        core = current()
        if core.tpipe not in (None, self):
            raise KernelError(
                "argument", "a second TPipe", fix="use asc.get_tpipe_ptr(), or destroy() the first."
            )
        if core.tpipe is self:  # A new one leaves each LocalTensorAuto in its place.
            core.drop_buffers(here())
        core.tpipe = self
        core.reset_state()
        self._reserved.clear()
        if core.seat.kind is AIC:
            self._hold_flags(core)

    def _hold_flags(self, core: Core) -> None:
        core.issue_last()
        for event_id in _HELD_IDS:
            self._reserved.add((_HELD_EVENT, event_id))
            signal, wait = core.interned[flag_syncs, _HELD_EVENT, event_id, here(), "TPipe"]
            core.issue(signal)
            core.at_end.append(wait)

    def init_buffer(
        self,
        que: TQueBind | TBuf | None = None,
        num: int | None = None,
        len: int | None = None,
        *,
        buf: TBuf | None = None,
        name: str | None = None,
    ) -> None:
        """`(que, num, len)`: num buffers of len bytes. `(buf, len)`: one. Sizes round up to 32.

        Messages and reports call it `name`, by default the variable in the calling line.
        """
        target = que or buf
        core = current()
        if core.tpipe is not self:
            raise _destroyed()
        allocator = core.allocator
        if isinstance(target, TQueBind):
            size_bytes = len
            slots = num
            if type(size_bytes) is not int or type(slots) is not int or size_bytes < 0 or slots < 1:
                size_bytes = whole(len, "len")
                slots = whole(num, "num", low=1)
            buffers = allocator.allocate(
                target.memory, size_bytes, slots, name, here(), target.position
            )
            target.attach(buffers, allocator.lease)
        elif isinstance(target, TBuf) and (num is None or len is None):
            size_bytes = whole(num if len is None else len, "len")
            (target.buffer,) = allocator.allocate(
                target.memory, size_bytes, None, name, here(), target.position
            )
            target.lease = allocator.lease
        else:
            raise KernelError("argument", "init_buffer takes (que, num, len) or (buf, len)")

    def init_buf_pool(
        self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None
    ) -> None:
        """Gives a pool `len` bytes; or, with `share_buf`, the very bytes of that pool."""
        from ascendsim.asc.pools import TBufPool  # Few kernels need it.

        if current().tpipe is not self:
            raise _destroyed()
        of_type(buf_pool, TBufPool, "buf_pool").take_room(None, len, share_buf)

    def reset(self) -> None:
        """Takes back all of UB, and does as init_soc_state. It is no barrier on all pipes.

        MTE3 waits for V, and each of MTE2 and MTE3 for its own earlier copies. A cube core is
        assumed to wait for all its pipes.
        """
        core = current()
        site = here()
        if core.tpipe is not self:
            raise _destroyed()
        if core.seat.kind is AIC:
            core.drain("reset", site)
        else:
            core.order(COMPUTES_ON[UB].unit, ROUTES[UB, GM].unit, "reset", site)
            for unit in core.seat.pipes:
                if unit.overlaps:
                    core.barrier(unit, "reset", site)
        self.init()

    def destroy(self) -> None:
        """Waits for all pipes, and takes back all of UB. Then another TPipe may be made."""
        core = current()
        site = here()
        core.drain("destroy", site)
        if core.tpipe is self:
            core.issue_last()
            core.drop_buffers(site)
            core.tpipe = None

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """An id that is not reserved. It stays unreserved."""
        for event_id in range(EVENT_IDS):
            if (event, event_id) not in self._reserved:
                return event_id
        raise KernelError(
            "sync",
            f"all {EVENT_IDS} ids of {event.name} are reserved",
            fix="call release_event_id.",
        )

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """Reserves an id until release_event_id."""
        event_id = self.fetch_event_id(event)
        self._reserved.add((event, event_id))
        return event_id

    def release_event_id(self, id: int, event: HardEvent = HardEvent.V_S) -> None:
        """Gives a reserved id back."""
        if (event, id) not in self._reserved:
            raise KernelError("sync", f"id {id} of {event.name} was not reserved")
        self._reserved.remove((event, id))


def get_tpipe_ptr() -> TPipe:
    """The kernel's TPipe."""
    pipe: TPipe | None = current().tpipe
    if pipe is None:
        raise KernelError("argument", "this kernel has no TPipe yet")
    return pipe
