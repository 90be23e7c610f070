"""Flat, typed views of GM and UB."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import CacheMode, CacheRwMode, TPosition
from ascendsim.asc.integers import INT32_LIMIT, warn_of_offset
from ascendsim.execute.core import current
from ascendsim.execute.opaque import Opaque
from ascendsim_isa.dtypes import BLOCK_BYTES, DataType, as_dtype, to_element, uint8
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.instructions import Buffer, GmArray, ScalarAccess
from ascendsim_isa.source import here

# While a vector function is traced: gives the pointer that stands for a tensor it has captured.
AS_POINTER: ContextVar[Callable[[Any], Any] | None] = ContextVar("as pointer", default=None)


def first_element(key: Any) -> Any:
    if type(key) is not slice:
        return key
    if key.stop is not None or key.step is not None:
        raise KernelError(
            "argument",
            "a tensor slice takes a start only",
            fix="write t[k:], and give the length to the call that uses it.",
        )
    return 0 if key.start is None else key.start


def size_in_bytes(elements: Any, dtype: DataType, name: str = "an offset") -> int:
    if type(elements) is not int or elements < 0:
        elements = whole(elements, name, low=-(1 << 62))
        if elements < 0:
            raise KernelError("bounds", f"{name} is {elements}: nothing lies before a tensor")
    if dtype.bits == 4 and elements % 2:
        raise KernelError("alignment", f"{name} of {elements} splits a byte of {dtype}")
    size: int = elements * dtype.bits >> 3
    return size


def _gm_distance(elements: Any, dtype: DataType) -> int:
    distance_bytes = size_in_bytes(elements, dtype)
    if type(elements) is int and elements >= INT32_LIMIT:
        warn_of_offset(elements)
    return distance_bytes


def _not_a_sequence(tensor: object) -> Any:
    raise KernelError(
        "argument",
        f"a {type(tensor).__name__} is not a sequence: t[k] is a view from element k on",
        fix="use t.get_value(k) and t.set_value(k, v), or asc.dump_tensor(t) to look at it.",
    )


def _scalar(
    place: Buffer | GmArray, start: int, end: int, dtype: DataType, index: int, *value: Any
) -> Any:
    address, base = start + size_in_bytes(index, dtype, "the index"), _base(place)
    if address + dtype.sizeof() > end:
        raise KernelError(
            "bounds",
            f"element {index} is outside {place.name}: the tensor has "
            f"{max(0, end - start) // dtype.sizeof()} elements, "
            f"{byte_range(start - base, end - base)}",
        )
    if isinstance(place, GmArray):
        require_element_alignment(place, address, dtype)
    with np.errstate(all="ignore"):
        stored = [x if isinstance(x, Opaque) else to_element(x, dtype) for x in value]
    return current().issue_scalar(ScalarAccess(here(), place, address, dtype, *stored))


def require_element_alignment(array: GmArray, offset: int, dtype: DataType) -> None:
    if offset % dtype.sizeof():
        raise KernelError(
            "alignment",
            f"a {dtype} starts at byte {offset} of {array.name}, which is no multiple of its size",
            rule="only data_copy_pad takes a GM address that splits an element.",
            fix="look at the offset that was taken before reinterpret_cast, or use data_copy_pad.",
        )


def _base(place: Buffer | GmArray) -> int:
    return place.address if isinstance(place, Buffer) else 0


class GlobalAddress:
    """What a kernel receives for an array: a place in GM. `address + n` moves n elements on."""

    __slots__ = ("array", "dtype", "offset")

    def __init__(self, array: GmArray, offset: int, dtype: DataType) -> None:
        self.array, self.offset, self.dtype = array, offset, dtype

    def __add__(self, elements: int) -> "GlobalAddress":
        offset = self.offset + _gm_distance(elements, self.dtype)
        return GlobalAddress(self.array, offset, self.dtype)

    __radd__ = __add__

    @property
    def size(self) -> int:
        """The elements from here to the end of the array. A device's pointer cannot tell this."""
        return max(0, self.array.size_bytes - self.offset) * 8 // self.dtype.bits

    def reinterpret_cast(self, dtype: DataType) -> "GlobalAddress":
        """The same place, as another type: how a uint8 array becomes int4 or hifloat8."""
        return GlobalAddress(self.array, self.offset, as_dtype(dtype))

    def __repr__(self) -> str:
        return f"GlobalAddress({self.array.name} + {self.offset} bytes, {self.dtype})"


class GlobalTensor:
    """A view of GM. `GlobalTensor(x)` is short for `set_global_buffer(x)` on a new one."""

    __slots__ = ("array", "bypass_reads", "bypass_writes", "dtype", "end", "given_end", "offset")
    __iter__ = __setitem__ = lambda self, *_: _not_a_sequence(self)

    def __init__(self, buffer: GlobalAddress | None = None, buffer_size: int | None = None) -> None:
        self.bypass_reads = self.bypass_writes = False
        if buffer is not None:
            self.set_global_buffer(buffer, buffer_size)

    def __getattr__(self, name: str) -> Any:
        if name in GlobalTensor.__slots__:
            raise KernelError(
                "argument", "this GlobalTensor has no memory", fix="call set_global_buffer."
            )
        raise AttributeError(f"ascendsim's GlobalTensor has no {name}")

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        """Points the tensor at `buffer`. With a size in elements, accesses are held to it."""
        of_type(buffer, GlobalAddress, "buffer")
        self.array, self.offset, self.dtype = buffer.array, buffer.offset, buffer.dtype
        self.end = self.array.size_bytes
        self.given_end: int | None = None
        if buffer_size is not None:
            self.given_end = self.offset + size_in_bytes(buffer_size, self.dtype, "buffer_size")
            self.end = min(self.end, self.given_end)

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """CACHE_MODE_DISABLE sends this tensor's copies past L2, straight to HBM."""
        bypass = of_type(mode, CacheMode, "mode") is CacheMode.CACHE_MODE_DISABLE
        rw_mode = of_type(rw_mode, CacheRwMode, "rw_mode")
        self.bypass_reads = bypass and rw_mode is not CacheRwMode.WRITE
        self.bypass_writes = bypass and rw_mode is not CacheRwMode.READ

    def __getitem__(self, key: int | slice) -> "GlobalTensor":
        view = object.__new__(GlobalTensor)
        view.array = self.array
        view.dtype = self.dtype
        view.offset = self.offset + _gm_distance(first_element(key), self.dtype)
        view.end = self.end
        view.given_end = self.given_end
        view.bypass_reads = self.bypass_reads
        view.bypass_writes = self.bypass_writes
        return view

    def reinterpret_cast(self, dtype: DataType) -> "GlobalTensor":
        """The same bytes, as another type."""
        view = self[0]
        view.dtype = as_dtype(dtype)
        return view

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        """The address of element `offset`."""
        return GlobalAddress(self.array, self.offset, self.dtype) + offset

    def get_size(self) -> int:
        """The number of elements that it was given, less those before this view."""
        if self.given_end is None:
            raise KernelError(
                "argument",
                f"the GlobalTensor on {self.array.name} was given no size, so it has none to tell",
                rule="a kernel gets only an address; on the device, GetSize then gives 0.",
                fix="pass the length as an argument, and use GlobalTensor(x, length).",
            )
        return max(0, self.given_end - self.offset) * 8 // self.dtype.bits

    def elements_within_reach(self) -> int:
        return max(0, self.end - self.offset) * 8 // self.dtype.bits

    def get_value(self, offset: int) -> Any:
        """Reads one element on the scalar pipe, through its cache."""
        return _scalar(self.array, self.offset, self.end, self.dtype, offset)

    __call__ = get_value

    def set_value(self, offset: int, value: Any) -> None:
        """Writes one element on the scalar pipe, through its cache."""
        self.require_writable()
        _scalar(self.array, self.offset, self.end, self.dtype, offset, value)

    def require_writable(self) -> None:
        if not self.array.writable:
            raise KernelError(
                "argument", f"the array {self.array.name} is read-only", fix="pass a copy."
            )


class LocalTensor:
    """A view of UB. Queues and TBufs hand these out; the constructor places one at byte `addr`."""

    __slots__ = ("address", "buffer", "dtype", "end", "given_end", "lease")
    __iter__ = __setitem__ = lambda self, *_: _not_a_sequence(self)

    def __init__(
        self,
        dtype: DataType = uint8,
        pos: TPosition = TPosition.VECIN,
        addr: int = 0,
        tile_size: int = 0,
    ) -> None:
        allocator, self.dtype = current().allocator, as_dtype(dtype)
        self.address, self.lease = whole(addr, "addr"), 0
        if self.address % BLOCK_BYTES:
            raise KernelError("alignment", f"the UB address {addr} is not a multiple of 32")
        size = size_in_bytes(tile_size, self.dtype, "tile_size")
        self.given_end = self.address + size
        # The padding of a copy may fill the last block.
        size = -(-size // BLOCK_BYTES) * BLOCK_BYTES
        self.buffer = allocator.place(self.address, size, here())
        self.end = self.address + size if size else allocator.capacity_bytes

    def __getitem__(self, key: Any) -> "LocalTensor":
        if as_pointer := AS_POINTER.get():
            return as_pointer(self)[key]  # type: ignore[no-any-return]
        address = self.address + size_in_bytes(first_element(key), self.dtype)
        part = view(self.buffer, self.dtype, address, self.end, self.lease)
        part.given_end = self.given_end
        return part

    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        """The same bytes, as another type."""
        same = self[0]
        same.dtype = as_dtype(dtype)
        return same

    def get_phy_addr(self, offset: int = 0) -> "LocalTensor":
        """What a vector function takes as a pointer: here, simply the view from `offset`."""
        return self[offset]

    def get_size(self) -> int:
        """The number of elements."""
        return self.get_length() * 8 // self.dtype.bits

    def get_length(self) -> int:
        """The number of bytes."""
        return max(0, self.given_end - self.address)

    def elements_within_reach(self) -> int:
        end = min(self.given_end, self.end) if self.get_length() else self.end
        return max(0, end - self.address) * 8 // self.dtype.bits

    def set_size(self, size: int = 0) -> None:
        """Holds the view to its first `size` elements."""
        self.given_end = self.address + size_in_bytes(size, self.dtype, "size")
        last_block_end = self.given_end + -self.given_end % BLOCK_BYTES
        room_bytes = self.buffer.size_bytes or current().allocator.capacity_bytes - self.address
        self.end = min(last_block_end, self.buffer.address + room_bytes)

    def get_value(self, index: int) -> Any:
        """Reads one element on the scalar pipe, as a NumPy scalar of the tensor's type."""
        return _scalar(self.live_buffer(), self.address, self.end, self.dtype, index)

    __call__ = get_value

    def set_value(self, index: int, value: Any) -> None:
        """Writes one element on the scalar pipe."""
        _scalar(self.live_buffer(), self.address, self.end, self.dtype, index, value)

    def live_buffer(self) -> Buffer:
        buffer = self.buffer
        if self.lease != buffer.lease:
            require_not_dropped(buffer)
        if self.lease != buffer.lease and buffer.freed and current().checks:
            raise KernelError(
                "queue",
                f"{buffer.name} is used after free_tensor",
                places=[("used", here()), ("freed", buffer.freed.site)],
                rule="a freed buffer belongs to its queue, and may already be filling again.",
                fix="move free_tensor after the last use.",
            )
        return buffer

    def __repr__(self) -> str:
        start, base = self.address, self.buffer.address
        part = byte_range(start - base, self.end - base)
        return f"LocalTensor({self.dtype}, {part} of {self.buffer.name})"


def view(buffer: Buffer, dtype: DataType, address: int, end: int, lease: int) -> LocalTensor:
    tensor = object.__new__(LocalTensor)
    tensor.buffer = buffer
    tensor.dtype = dtype
    tensor.address = address
    tensor.end = tensor.given_end = end
    tensor.lease = lease
    return tensor


def require_not_dropped(buffer: Buffer) -> None:
    if buffer.dropped_at is not None:
        raise KernelError(
            "queue",
            f"{buffer.name} is used after its TPipe took back all of UB",
            places=[("used", here()), ("taken back", buffer.dropped_at)],
            rule="reset, destroy and init drop every buffer; init_buffer then reuses the bytes.",
            fix="move this before that call. Data that must outlive it goes through GM.",
        )
