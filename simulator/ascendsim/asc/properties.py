"""The vendor's compile-time constants, which `asc.property` reads."""

from ascendsim.asc.run_time import as_the_kernel_sees
from ascendsim.run.core import NO_CORE, current
from ascendsim.run.simulator import active
from ascendsim_isa.formats.dtypes import int32
from ascendsim_isa.machine import L0C, L1, Memory


class MemorySize(int):
    """The bytes of a memory on a 950. `asc.property` gives those of the part that is simulated."""

    memory: Memory


def _size_of(memory: Memory, size_bytes: int) -> MemorySize:
    size = MemorySize(size_bytes)
    size.memory = memory
    return size


TOTAL_L1_SIZE = _size_of(L1, 512 * 1024)
TOTAL_L0C_SIZE = _size_of(L0C, 256 * 1024)


def memory_bytes(memory: Memory) -> int:
    if current() is NO_CORE:
        return int(getattr(active().device, memory.size_field))
    return len(current().ranges[memory])


def constant(prop: int) -> int:
    """The value of a compile-time constant, such as ONE_BLK_SIZE or TOTAL_L1_SIZE."""
    value = memory_bytes(prop.memory) if isinstance(prop, MemorySize) else prop
    return as_the_kernel_sees(value, int32)
