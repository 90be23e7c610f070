"""The UB above the last buffer, where the high-level library works if it is given no other."""

from ascendsim.asc.tensors import LocalTensor, view
from ascendsim.run.core import current
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, as_dtype
from ascendsim_isa.machine import UB
from ascendsim_isa.places import Buffer
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import here


def pop_stack_buffer(dtype: DataType) -> LocalTensor:
    """All of UB above the last buffer. It stays free: the next such call gives the same bytes."""
    core = current()
    start = round_up(core.allocator.end_of_buffers(UB), BLOCK_BYTES)
    end = core.ranges[UB].stop
    buffer = core.interned[Buffer, UB, start, end - start, here(), "the UB above the last buffer"]
    return view(buffer, as_dtype(dtype), start, end, core.allocator.lease)
