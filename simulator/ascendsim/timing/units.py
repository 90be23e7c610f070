"""The law of each unit: how long it takes over one instruction. docs/accuracy.md explains them."""

from ascendsim.device import Device
from ascendsim.timing import cube
from ascendsim.timing.memory import MemorySystem
from ascendsim_isa.formats.dtypes import SCALAR_LINE_BYTES
from ascendsim_isa.instructions import GmSide, Instruction, Kind, Reason, Sync, UnitFlags, Work
from ascendsim_isa.machine import AIC, CoreKind, Role

_QUEUE_REASONS = (Reason.FREE_BUFFER, Reason.FILLED_BUFFER)
_CUBE_ROLES = (Role.FEED, Role.CUBE, Role.DRAIN)


def issue_cycles(instruction: Instruction, device: Device) -> float:
    """The scalar unit's time to issue an instruction, to whichever pipe."""
    if isinstance(instruction, Sync):
        if instruction.reason is Reason.UNIT_FLAG:
            return 0.0  # It is a field of its Mmad or Fixpipe.
        if instruction.reason in _QUEUE_REASONS:
            return device.scalar_queue_cycles
    if not isinstance(instruction, Work):
        return device.scalar_flag_cycles
    if instruction.pipe.unit.role in _CUBE_ROLES:
        return device.scalar_cube_cycles
    if instruction.kind is Kind.COPY:
        return device.scalar_copy_cycles + instruction.register_writes
    if instruction.kind is Kind.VECTOR:
        return device.scalar_vector_cycles
    return device.scalar_access_cycles


def signal_cycles(signal: Instruction, wait: Instruction, device: Device) -> float:
    """From the firing of a signal to the end of its wait, on one core."""
    if signal.pipe.is_scalar and wait.pipe.is_scalar:
        return 0.0
    if isinstance(wait, Sync) and isinstance(wait.subject, UnitFlags):
        assert isinstance(signal, Sync) and isinstance(signal.subject, UnitFlags)
        return -cube.head_start_cycles(signal.subject.work, wait.subject.work, device)
    return device.flag_latency_cycles


def work_cycles(work: Work, kind: CoreKind, device: Device) -> tuple[float, float]:
    """The least time for which work occupies its pipe, and the latency that follows in the core.

    The memory system gives the latency of a copy to or from GM, and the scheduler the time of a
    vector call.
    """
    if work.kind in (Kind.SCALAR, Kind.VECTOR):
        return 0.0, 0.0
    if work.gm and kind is not AIC:
        return max(device.dma_issue_cycles, work.streamed_bytes / device.dma_bytes_per_cycle), 0.0
    return cube.work_cycles(work, device)


class ScalarCache:
    """The lines of GM that a scalar unit has fetched, and whether it has written to each."""

    def __init__(self) -> None:
        self._is_written: dict[int, bool] = {}

    def holds(self, side: GmSide, offset: int) -> bool:
        return _line_of(side, offset) in self._is_written

    def serves(self, side: GmSide, offset: int) -> bool:
        """Whether the access leaves the memory system alone. An atomic one goes past the cache."""
        is_written = self._is_written.get(_line_of(side, offset))
        if side.atomic or is_written is None:
            return False
        return is_written or not side.writes

    def admit(self, side: GmSide, offset: int) -> None:
        self._is_written[_line_of(side, offset)] = side.writes


def _line_of(side: GmSide, offset: int) -> int:
    return (side.array.address + offset) // SCALAR_LINE_BYTES


class GmPort:
    """A core's way to GM. It stays with the core from one block to the next."""

    def __init__(self, device: Device, memory: MemorySystem, warm: bool) -> None:
        self._device = device
        self._memory = memory
        self._translation_cycles = 0 if warm else device.cold_translation_cycles
        self._translated: float | None = None
        self._last_load_complete = 0.0

    def copy(self, side: GmSide, offset: int, now: float, streaming: float) -> tuple[float, float]:
        """When the pipe can take the next copy, and when this one is complete."""
        if side.writes:
            free, latency = self._memory.store(side, offset, now)
        else:
            free, latency = self._memory.load(side, offset, now)
        if free < now + streaming:
            free = now + streaming
        complete = free + latency
        if self._translated is None:
            self._translated = free + self._translation_cycles
        if free < self._translated:
            # No copy of a core completes before the addresses of its first are translated.
            complete = self._translated + latency
        if not side.writes:
            # A core takes in its loads in order, so a hit behind a miss gains nothing.
            if complete < self._last_load_complete + streaming:
                complete = self._last_load_complete + streaming
            self._last_load_complete = complete
        return free, complete

    def scalar_access(self, side: GmSide, offset: int, now: float, cache: ScalarCache) -> float:
        """For how long the scalar pipe stalls on an access that its cache cannot serve alone."""
        if side.atomic:
            served, latency = self._memory.store(side, offset, now)
            return max(served + latency - now, self._device.hbm_latency_cycles)
        stall = 0.0
        if not cache.holds(side, offset):
            served, latency = self._memory.load(side, offset, now)
            stall = served + latency - now
        if side.writes:  # The line goes back to L2 at some time, and nothing waits for that.
            self._memory.store(side, offset, now)
        cache.admit(side, offset)
        return stall


class CubePort(GmPort):
    """A cube core's. It has two copies into fractals in flight, and its stores land late."""

    def copy(self, side: GmSide, offset: int, now: float, streaming: float) -> tuple[float, float]:
        previous_complete = self._last_load_complete
        free, complete = super().copy(side, offset, now, streaming)
        if side.writes:
            # That latency is the core's own, so a wait for the memory system passes within it.
            drained = now + streaming
            return free, max(complete, drained + self._device.fixpipe_store_latency_cycles)
        if side.reshapes and free < previous_complete:
            free = previous_complete
        return free, complete


def port_of(kind: CoreKind, device: Device, memory: MemorySystem, warm: bool) -> GmPort:
    if kind is AIC:
        return CubePort(device, memory, warm)
    return GmPort(device, memory, warm)
