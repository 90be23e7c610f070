"""TBuf, a plain scratch buffer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ascendsim.asc.arguments import whole
from ascendsim.asc.enums import TPosition
from ascendsim.asc.positions import memory_at
from ascendsim.asc.tensors import LocalTensor, require_not_dropped, size_in_bytes, view
from ascendsim.run.allocator import Lease
from ascendsim.run.core import NO_CORE, current
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, as_dtype
from ascendsim_isa.places import Buffer, Claim
from ascendsim_isa.source import Site, here


class TBuf:
    """Scratch space, with no synchronisation."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self.position = pos
        self.memory = memory_at(pos)
        self.buffer: Buffer | None = None
        self.lease = Lease()

    def get(
        self, dtype: DataType, len: int | None = None, shape: Sequence[int] | int | None = None
    ) -> LocalTensor:
        """The buffer as a tensor, or its first `len` elements. A `shape` must fit in those."""
        tensor = self._part(as_dtype(dtype), 0, len)
        if shape is not None and np.prod(shape) > tensor.get_size():
            raise KernelError(
                "bounds", f"the shape {shape} does not fit in {tensor.get_size()} elements"
            )
        return tensor

    def alloc_tensor(self, dtype: DataType) -> LocalTensor:
        """As get. Unlike that of a queue, it waits for nothing."""
        return self.get(dtype)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Does nothing, and so orders nothing."""

    def enque(self, tensor: LocalTensor) -> None:
        """Does nothing, and so orders nothing."""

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
