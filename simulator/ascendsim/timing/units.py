"""The law of each unit: how long it takes over one instruction. docs/accuracy.md explains them."""

from ascendsim.device import Device
from ascendsim.timing.memory import MemorySystem
from ascendsim_isa.formats.dtypes import SCALAR_LINE_BYTES
from ascendsim_isa.instructions import GmSide, Instruction, Kind, Reason, Sync
from ascendsim_isa.machine import S

_QUEUE_REASONS = (Reason.FREE_BUFFER, Reason.FILLED_BUFFER)


def issue_cycles(instruction: Instruction, device: Device) -> float:
    """The scalar unit's time to issue an instruction, to whichever pipe."""
    if instruction.kind is Kind.COPY:
        return device.scalar_copy_cycles
    if instruction.kind is Kind.VECTOR:
        return device.scalar_vector_cycles
    if instruction.kind is Kind.SCALAR:
        return device.scalar_access_cycles
    if isinstance(instruction, Sync) and instruction.reason in _QUEUE_REASONS:
        return device.scalar_queue_cycles
    return device.scalar_flag_cycles


def signal_cycles(signal: Instruction, wait: Instruction, device: Device) -> float:
    """From the firing of a signal to the end of its wait, on one core."""
    if signal.pipe is S and wait.pipe is S:
        return 0.0
    return device.flag_latency_cycles


def streaming_cycles(side: GmSide, device: Device) -> float:
    """The least time for which a copy occupies its pipe."""
    return max(device.dma_issue_cycles, side.number * side.length / device.dma_bytes_per_cycle)


class GmPort:
    """A core's way to GM. It stays with the core from one block to the next."""

    def __init__(self, device: Device, memory: MemorySystem, warm: bool) -> None:
        self._device = device
        self._memory = memory
        self._translation_cycles = 0 if warm else device.cold_translation_cycles
        self._translated = 0.0

    def copy(self, side: GmSide, offset: int, now: float, streaming: float) -> tuple[float, float]:
        """When the pipe can take the next copy, and when this one is complete."""
        if side.writes:
            free, latency = self._memory.store(side, offset, now)
        else:
            free, latency = self._memory.load(side, offset, now)
        if free < now + streaming:
            free = now + streaming
        if free > self._translated > 0:
            return free, free + latency
        # No copy of a core completes before the addresses of its first are translated.
        self._translated = self._translated or free + self._translation_cycles
        return free, self._translated + latency

    def scalar_access(self, side: GmSide | None, offset: int, cached_lines: set[int]) -> float:
        """For how long the scalar pipe stalls: the first access to a line of GM fetches it."""
        if side is None:
            return 0.0
        line = (side.array.address + offset) // SCALAR_LINE_BYTES
        if line in cached_lines:
            return 0.0
        cached_lines.add(line)
        return self._device.hbm_latency_cycles
