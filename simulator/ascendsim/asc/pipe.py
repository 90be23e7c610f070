"""TPipe, which divides a core's memories, and TBuf, its plain scratch buffer."""

from dataclasses import replace

from ascendsim.asc.arguments import whole
from ascendsim.asc.enums import HardEvent, TPosition
from ascendsim.asc.positions import memory_at
from ascendsim.asc.queues import TQueBind
from ascendsim.asc.sync import EVENT_IDS, flag_syncs
from ascendsim.asc.tensors import LocalTensor, require_not_dropped, size_in_bytes, view
from ascendsim.execute.opaque import Opaque
from ascendsim.run.allocator import Lease
from ascendsim.run.core import NO_CORE, Core, current
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, as_dtype
from ascendsim_isa.machine import AIC, COMPUTES_ON, GM, ROUTES, UB
from ascendsim_isa.places import Buffer, Claim
from ascendsim_isa.source import Site, here

# On a cube core, a TPipe holds these flags set for as long as it lives.
_HELD_EVENT = HardEvent.M_MTE1
_HELD_IDS = range(3)


class TBuf:
    """Scratch space, with no synchronisation."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self.memory = memory_at(pos)
        self.buffer: Buffer | None = None
        self.lease = Lease()

    def get(self, dtype: DataType, len: int | None = None) -> LocalTensor:
        """The buffer as a tensor, or its first `len` elements."""
        return self._part(as_dtype(dtype), 0, len)

    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` elements, from byte `buf_offset`."""
        if whole(buf_offset, "buf_offset") % BLOCK_BYTES:
            raise KernelError("alignment", f"the byte offset {buf_offset} is not a multiple of 32")
        return self._part(as_dtype(dtype), buf_offset, size)

    def _part(self, dtype: DataType, start: int, elements: int | None) -> LocalTensor:
        buffer = self.buffer
        if buffer is None:
            raise KernelError(
                "argument", "this TBuf has no memory", fix="call pipe.init_buffer on it."
            )
        require_not_dropped(buffer, self.lease)
        end = buffer.size_bytes
        if elements is not None:
            end = start + size_in_bytes(elements, dtype, "len")
        if end > buffer.size_bytes:
            raise KernelError(
                "bounds",
                f"a tensor at {byte_range(start, end)} of {buffer.name}, which has "
                f"{buffer.size_bytes} bytes",
                rule="buffer sizes are in bytes, and lengths in elements.",
            )
        first = buffer.address + start
        last_block_end = buffer.address + end + -end % BLOCK_BYTES
        core = current()  # There is none while a vector function is traced.
        if elements is not None and core is not NO_CORE:
            buffer = core.interned[_part_of, buffer, first, last_block_end, here()]
        tensor = view(buffer, dtype, first, last_block_end, self.lease)
        tensor.given_end = buffer.address + end
        return tensor


def _part_of(buffer: Buffer, start: int, end: int, site: Site) -> Buffer:
    return replace(buffer, claim=Claim(start, end, site, buffer))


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
        core.tpipe = self
        core.drop_buffers(here())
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
            size_bytes, slots = len, num
            if type(size_bytes) is not int or type(slots) is not int or size_bytes < 0 or slots < 1:
                size_bytes, slots = whole(len, "len"), whole(num, "num", low=1)
            buffers = allocator.allocate(target.memory, size_bytes, slots, name, here())
            target.attach(buffers, allocator.lease)
        elif isinstance(target, TBuf) and (num is None or len is None):
            size_bytes = whole(num if len is None else len, "len")
            (target.buffer,) = allocator.allocate(target.memory, size_bytes, None, name, here())
            target.lease = allocator.lease
        else:
            raise KernelError("argument", "init_buffer takes (que, num, len) or (buf, len)")

    def reset(self) -> None:
        """Takes back all of UB, and does as init_soc_state. It is no barrier on all pipes.

        MTE3 waits for V, and each of MTE2 and MTE3 for its own earlier copies. A cube core is
        assumed to wait for all its pipes.
        """
        core, site = current(), here()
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
        core, site = current(), here()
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
