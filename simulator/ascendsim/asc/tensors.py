"""Flat, typed views of GM and of a core's memories."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.enums import CacheMode, CacheRwMode, TPosition
from ascendsim.asc.integers import INT32_LIMIT, warn_of_offset
from ascendsim.asc.not_an_array import NotAnArray
from ascendsim.asc.positions import memory_at
from ascendsim.asc.shapes import ShapeInfo
from ascendsim.execute.opaque import Opaque
from ascendsim.run.allocator import Lease
from ascendsim.run.core import NO_CORE, current
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, as_dtype, to_element, uint8, uint64
from ascendsim_isa.instructions import GmSide, ScalarAccess, Touch
from ascendsim_isa.machine import AIV, UB, S
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.source import Site, here

# While a vector function is traced: gives the pointer that stands for a tensor it has captured.
AS_POINTER: ContextVar[Callable[[Any], Any] | None] = ContextVar("as pointer", default=None)


def first_element(key: object) -> Any:
    if type(key) is tuple:
        raise KernelError(
            "argument",
            "a tensor is flat, and takes one index",
            fix="for row r, write t[r * pitch :], where pitch counts the elements from row to row.",
        )
    if type(key) is not slice:
        return key
    if key.stop is not None or key.step is not None:
        raise KernelError(
            "argument",
            "a tensor slice takes a start only",
            fix="write t[k:], and give the length to the call that uses it.",
        )
    return 0 if key.start is None else key.start


def size_in_bytes(elements: object, dtype: DataType, name: str = "an offset") -> int:
    if type(elements) is not int or elements < 0:
        elements = whole(elements, name, low=-(1 << 62))
        if elements < 0:
            raise KernelError("bounds", f"{name} is {elements}: nothing lies before a tensor")
    if dtype.bits == 4 and elements % 2:
        raise KernelError("alignment", f"{name} of {elements} splits a byte of {dtype}")
    size: int = elements * dtype.bits >> 3
    return size


def _distance_bytes(key: object, dtype: DataType) -> int:
    """How far `tensor[key]` lies from `tensor`."""
    elements = key
    if type(key) is slice and key.stop is None and key.step is None:
        elements = key.start
    if type(elements) is int and 0 <= elements < INT32_LIMIT and dtype.bits >= 8:
        return elements * dtype.bits // 8
    elements = first_element(key)
    if type(elements) is int and elements >= INT32_LIMIT:
        warn_of_offset(elements)
    return size_in_bytes(elements, dtype)


def _not_a_sequence(tensor: object, *_: object) -> Any:
    raise KernelError(
        "argument",
        f"a {type(tensor).__name__} is not a sequence: t[k] is a view from element k on",
        fix="use t.get_value(k) and t.set_value(k, v), or asc.dump_tensor(t) to look at it.",
    )


def _element_address(
    place: Buffer | GmArray, span: tuple[int, int, int], dtype: DataType, index: int
) -> int:
    """`span` holds the start of the buffer or array, and the start and the end of the tensor."""
    base, start, end = span
    address = start + size_in_bytes(index, dtype, "the index")
    if address + dtype.sizeof() > end:
        raise KernelError(
            "bounds",
            f"element {index} is outside {place.name}: the tensor has "
            f"{max(0, end - start) // dtype.sizeof()} elements, "
            f"{byte_range(start - base, end - base)}",
        )
    return address


def _stored(value: object, dtype: DataType) -> Any:
    if isinstance(value, Opaque):
        return value
    with np.errstate(all="ignore"):
        return to_element(value, dtype)


_SCALAR_CALLS = {False: "get_value", True: "set_value"}


def _scalar_in_gm(site: Site, array: GmArray, dtype: DataType, writes: bool) -> ScalarAccess:
    side = GmSide(array, 1, dtype.sizeof(), 0, writes)
    pipe = current().seat.pipes[S]
    return ScalarAccess(pipe, _SCALAR_CALLS[writes], site, side, dtype, writes, None)


def _local_scalar(
    site: Site, buffer: Buffer, address: int, dtype: DataType, writes: bool
) -> ScalarAccess:
    seat = current().seat
    if buffer.memory is not UB or seat.kind is not AIV:
        raise KernelError(
            "argument",
            f"{_SCALAR_CALLS[writes]} on a {seat.kind.title} cannot reach {buffer.name} in "
            f"{buffer.memory.name}",
            rule="a scalar unit reaches GM; that of a vector core also reaches its own UB.",
            fix="keep UB under `if asc.ascend_is_aiv():`. To look at any tensor, use dump_tensor.",
        )
    require_element_alignment(buffer, address - buffer.address, dtype)
    touch = Touch(buffer, Footprint(address, address + dtype.sizeof()), writes)
    return ScalarAccess(seat.pipes[S], _SCALAR_CALLS[writes], site, None, dtype, writes, touch)


def require_element_alignment(place: GmArray | Buffer, offset: int, dtype: DataType) -> None:
    if offset % dtype.sizeof():
        raise KernelError(
            "alignment",
            f"a {dtype} starts at byte {offset} of {place.name}, which is no multiple of its size",
            rule="only the GM side of data_copy_pad may start inside an element.",
            fix="look at the offset that was taken before reinterpret_cast.",
        )


class GlobalAddress:
    """What a kernel receives for an array: a place in GM. `address + n` moves n elements on."""

    __slots__ = ("array", "dtype", "offset")

    def __init__(self, array: GmArray, offset: int, dtype: DataType) -> None:
        self.array = array
        self.offset = offset
        self.dtype = dtype

    def __add__(self, elements: int) -> "GlobalAddress":
        offset = self.offset + _distance_bytes(elements, self.dtype)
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


def _require_in_kernel(call: str) -> None:
    """The trace of a vector function is reused, whatever such a call would have given."""
    if current() is NO_CORE:
        raise KernelError(
            "argument",
            f"{call} belongs in the body of a kernel",
            fix="call it there, and pass the number to the vector function.",
        )


class _Labelled(NotAnArray):
    __slots__ = ("_shape_info",)

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        """Labels this tensor with a shape. Views of it, and a queue, do not pass the label on."""
        self._shape_info = of_type(shape_info, ShapeInfo, "shape_info")

    def get_shape_info(self) -> ShapeInfo:
        """Its label, which has no axes until one is set."""
        _require_in_kernel("get_shape_info")
        return getattr(self, "_shape_info", None) or ShapeInfo()


class GlobalTensor(_Labelled):
    """A view of GM. `GlobalTensor(x)` is short for `set_global_buffer(x)` on a new one."""

    INSTEAD = "to move on by k elements, write t[k:]. To compute, first copy the data to UB."
    __slots__ = ("array", "bypass_reads", "bypass_writes", "dtype", "end", "given_end", "offset")
    __iter__ = __setitem__ = _not_a_sequence

    def __init__(self, buffer: GlobalAddress | None = None, buffer_size: int | None = None) -> None:
        self.bypass_reads = self.bypass_writes = False
        if buffer is None:
            self.__class__ = _UnsetGlobalTensor
        else:
            self.set_global_buffer(buffer, buffer_size)

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        """Points the tensor at `buffer`. With a size in elements, accesses are held to it."""
        if type(buffer) is not GlobalAddress:
            of_type(buffer, GlobalAddress, "buffer")
        self.array = buffer.array
        self.offset = buffer.offset
        self.dtype = buffer.dtype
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
        of_type(rw_mode, CacheRwMode, "rw_mode")
        self.bypass_reads = bypass and rw_mode is not CacheRwMode.WRITE
        self.bypass_writes = bypass and rw_mode is not CacheRwMode.READ

    def __getitem__(self, key: int | slice) -> "GlobalTensor":
        view = object.__new__(GlobalTensor)
        view.array = self.array
        view.dtype = self.dtype
        view.offset = self.offset + _distance_bytes(key, self.dtype)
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
        return current().load_scalar(*self._scalar(offset, writes=False))

    __call__ = get_value

    def set_value(self, offset: int, value: object) -> None:
        """Writes one element on the scalar pipe, through its cache."""
        self.array.require_writable()
        access, address = self._scalar(offset, writes=True)
        current().store_scalar(access, address, _stored(value, self.dtype))

    def _scalar(self, index: int, writes: bool) -> tuple[ScalarAccess, int]:
        address = _element_address(self.array, (0, self.offset, self.end), self.dtype, index)
        require_element_alignment(self.array, address, self.dtype)
        return current().interned[_scalar_in_gm, here(), self.array, self.dtype, writes], address


class _UnsetGlobalTensor(GlobalTensor):
    """A class of its own, because a `__getattr__` slows every look at an attribute."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        if name in GlobalTensor.__slots__:
            raise KernelError(
                "argument", "this GlobalTensor has no memory", fix="call set_global_buffer."
            )
        raise AttributeError(f"ascendsim's GlobalTensor has no {name}")

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        super().set_global_buffer(buffer, buffer_size)
        self.__class__ = GlobalTensor  # type: ignore[assignment]


class LocalTensor(_Labelled):
    """A view of a core's memory. Queues and TBufs hand these out; or place one at byte `addr`."""

    INSTEAD = "use a call such as asc.muls(dst, src, 2.0, count) or asc.exp(dst, src, count)."
    # Only get_phy_addr sets is_bare_address, so that other views cost nothing more to make.
    __slots__ = ("address", "buffer", "dtype", "end", "given_end", "is_bare_address", "lease")
    is_bare_address: bool
    __iter__ = __setitem__ = _not_a_sequence

    def __init__(
        self,
        dtype: DataType = uint8,
        pos: TPosition = TPosition.VECIN,
        addr: int = 0,
        tile_size: int = 0,
        *,
        name: str | None = None,
    ) -> None:
        allocator = current().allocator
        memory = memory_at(pos)
        if whole(addr, "addr") % memory.alignment_bytes:
            raise KernelError(
                "alignment",
                f"the {memory.name} address {addr} is not a multiple of {memory.alignment_bytes}",
            )
        self.dtype = as_dtype(dtype)
        given_bytes = size_in_bytes(tile_size, self.dtype, "tile_size")
        # The padding of a copy may fill the last block.
        size_bytes = given_bytes + -given_bytes % memory.alignment_bytes
        self.buffer = allocator.place(memory, whole(addr, "addr"), size_bytes, here(), name, pos)
        self.lease = Lease()
        self.address = self.buffer.address
        self.given_end = self.address + given_bytes
        self.end = self.address + size_bytes if size_bytes else allocator.ranges[memory].stop

    def __getitem__(self, key: object) -> "LocalTensor":
        as_pointer = AS_POINTER.get()
        if as_pointer:
            return as_pointer(self)[key]  # type: ignore[no-any-return]
        address = self.address + _distance_bytes(key, self.dtype)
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
        part = self[offset]
        if isinstance(part, LocalTensor):  # In a vector function it is a pointer.
            part.is_bare_address = True
        return part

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
        self.end = self._last_block_end()

    def set_buffer_len(self, data_len: int) -> None:
        """Sets the bytes that get_length tells. Accesses are still held to the buffer."""
        self.given_end = self.address + whole(data_len, "data_len")
        self.end = max(self.end, self._last_block_end())

    def _last_block_end(self) -> int:
        last_block_end = self.given_end + -self.given_end % BLOCK_BYTES
        room_end = self.buffer.address + self.buffer.size_bytes
        if self.buffer.claim and not self.buffer.size_bytes:
            room_end = self.buffer.claim.end
        return min(last_block_end, room_end)

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        """Aims this tensor at element `offset` of src. It keeps its type, and has src's length."""
        _require_in_kernel("set_addr_with_offset")
        length = of_type(src, LocalTensor, "src").get_length()
        self.address = src.address + size_in_bytes(offset, src.dtype)
        self.given_end = self.address + length
        self.end = src.end
        self.buffer = src.buffer
        self.lease = src.lease

    def get_position(self) -> TPosition:
        """The position of its buffer."""
        _require_in_kernel("get_position")
        position = self.buffer.position
        return TPosition.VECCALC if position is None else TPosition(position)

    def set_user_tag(self, tag: int = 0) -> None:
        """Keeps an int32 with the buffer, so that it passes through a queue."""
        if not isinstance(tag, Opaque):
            tag = whole(tag, "tag", INT32_LIMIT - 1, -INT32_LIMIT)
        current().allocator.user_tags[self._whole_buffer()] = tag

    def get_user_tag(self) -> Any:
        """The buffer's tag, which is -1 at first."""
        return current().allocator.user_tags.get(self._whole_buffer(), -1)

    def _whole_buffer(self) -> Buffer:
        claim = self.buffer.claim
        return claim.whole if claim and claim.whole else self.buffer

    def print(self, data_len: int = 0) -> NoReturn:
        raise _only_when_debugging("print")

    def to_file(self, file_name: str) -> NoReturn:
        raise _only_when_debugging("to_file")

    def get_value(self, index: int) -> Any:
        """Reads one element on the scalar pipe, as a NumPy scalar of the tensor's type."""
        return current().load_scalar(self._scalar(index, writes=False), None)

    __call__ = get_value

    def set_value(self, index: int, value: object) -> None:
        """Writes one element on the scalar pipe."""
        access = self._scalar(index, writes=True)
        if type(value) is LocalTensor and self.dtype is uint64:  # What get_phy_addr gives.
            current().stored_addresses[access.touches[0].footprint.start] = value
            value = value.address - current().ranges[value.buffer.memory].start
        current().store_scalar(access, None, _stored(value, self.dtype))

    def _scalar(self, index: int, writes: bool) -> ScalarAccess:
        if self.lease.ended_at:
            self.require_alive()
        span = (self.buffer.address, self.address, self.end)
        address = _element_address(self.buffer, span, self.dtype, index)
        key = (_local_scalar, here(3), self.buffer, address, self.dtype, writes)
        access: ScalarAccess = current().interned[key]
        return access

    def require_alive(self) -> None:
        require_not_dropped(self.buffer, self.lease)
        if self.lease.ended_at and current().checks:
            raise KernelError(
                "queue",
                f"{self.buffer.name} is used after free_tensor",
                places=[("used", here()), ("freed", self.lease.ended_at)],
                rule="a freed buffer belongs to its queue, and may already be filling again.",
                fix="move free_tensor after the last use.",
            )

    def __repr__(self) -> str:
        start, base = self.address, self.buffer.address
        part = byte_range(start - base, self.end - base)
        return f"LocalTensor({self.dtype}, {part} of {self.buffer.name})"


def _only_when_debugging(call: str) -> KernelError:
    return KernelError(
        "argument",
        f"LocalTensor.{call} exists only in the vendor's CPU debugger, and not on the device",
        fix="look at the tensor with asc.dump_tensor, or copy it out to an array.",
    )


def view(buffer: Buffer, dtype: DataType, address: int, end: int, lease: Lease) -> LocalTensor:
    tensor = object.__new__(LocalTensor)
    tensor.buffer = buffer
    tensor.dtype = dtype
    tensor.address = address
    tensor.end = tensor.given_end = end
    tensor.lease = lease
    return tensor


def require_not_dropped(buffer: Buffer, lease: Lease) -> None:
    if lease.dropped and lease.ended_at:
        raise lease.refusal(buffer)
