"""LocalMemAllocator: tensors one after another, for kernels that have no TPipe."""

from enum import IntEnum

from ascendsim.asc.arguments import of_type
from ascendsim.asc.enums import TPosition
from ascendsim.asc.positions import memory_at, positions_of
from ascendsim.asc.tensors import LocalTensor, size_in_bytes, view
from ascendsim.run.allocator import Lease
from ascendsim.run.core import current
from ascendsim_isa import machine
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, as_dtype
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import here
from ascendsim_isa.spelling import Listing


class Hardware(IntEnum, metaclass=Listing):
    """A memory, for a LocalMemAllocator."""

    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BIAS = 6
    FIXBUF = 7


_MEMORIES = {
    Hardware.UB: machine.UB,
    Hardware.L1: machine.L1,
    Hardware.L0A: machine.L0A,
    Hardware.L0B: machine.L0B,
    Hardware.L0C: machine.L0C,
    Hardware.BIAS: machine.BIAS_TABLE,
    Hardware.FIXBUF: machine.FIXPIPE_BUFFER,
}


class LocalMemAllocator:
    """Places tensors from byte 0 of a memory. It rounds no size, frees nothing and never syncs."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        if of_type(hard, Hardware, "hard") not in _MEMORIES:
            raise KernelError("argument", f"a LocalMemAllocator cannot divide {hard.name}")
        self._memory = _MEMORIES[hard]
        self._next_byte = 0

    def get_cur_addr(self) -> int:
        """The byte at which the next tensor starts."""
        return self._next_byte

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: int) -> LocalTensor:
        """The next `tile_size` elements."""
        core = current()
        site = here()
        memory = self._memory
        if memory_at(pos) is not memory:
            raise KernelError(
                "argument",
                f"this allocator divides {memory.name}, and {TPosition(pos).name} is not in it",
                fix=f"give one of {positions_of(memory)}, or make another LocalMemAllocator.",
            )
        dtype = as_dtype(data_type)
        start = self._next_byte
        given_bytes = size_in_bytes(tile_size, dtype, "tile_size")
        self._next_byte += given_bytes
        if core.allocator.has_pipe_buffers:
            core.launch.warn(
                "a LocalMemAllocator starts at byte 0, and knows nothing of the TPipe's buffers. "
                "Use only one of the two.",
                site,
            )
        if start % memory.alignment_bytes:
            core.launch.warn(
                f"this tensor starts at byte {start} of {memory.name}, where no copy or vector "
                f"call can use it. Round the sizes before it up to {memory.alignment_bytes} bytes.",
                site,
            )
        # The padding of a copy may fill the last block.
        size_bytes = round_up(self._next_byte, memory.alignment_bytes) - start
        buffer = core.allocator.place(memory, start, size_bytes, site, None, pos)
        tensor = view(buffer, dtype, buffer.address, buffer.address + size_bytes, Lease())
        tensor.given_end = buffer.address + given_bytes
        return tensor
