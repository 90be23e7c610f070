"""The outcome of one launch, as data, and the figures that follow from it by arithmetic."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol

from ascendsim.device import Device
from ascendsim.profile.cores import CoreKind, Memory, Pipe
from ascendsim.profile.ranges import Amount, Count, Cycles
from ascendsim.profile.trace import Function, Trace

UB = "UB"

# A resource that is busy for more of the run than this is its bottleneck.
_SATURATED = 0.7
# The values of `Result.bottleneck` that are not the role of a pipe.
LAUNCH_BOUND = "launch"
MEMORY_BOUND = "memory"
OVERLAP_BOUND = "overlap"


@dataclass
class Traffic:
    """Bytes asked for by the cores, and the bytes that L2 and HBM moved to serve them."""

    read_bytes: Count = 0
    written_bytes: Count = 0
    l2_hit_bytes: Count = 0
    hbm_read_bytes: Count = 0
    hbm_written_bytes: Count = 0
    busy_cycles: Cycles = 0.0


class Buffer(NamedTuple):
    name: str
    address: Count
    size_bytes: Count


class Change(StrEnum):
    """What a piece of advice tried. Saved profiles hold these values."""

    MORE_BUFFERS = "more_buffers"
    HALF_VECTOR_TIME = "half_vector_time"
    TWICE_THE_BANDWIDTH = "twice_the_bandwidth"
    HALF_THE_LATENCY = "half_the_latency"
    REPEATED_LAUNCH = "repeated_launch"


class Advice(NamedTuple):
    text: str
    duration_us: Amount
    change: Change


class PipeUse(NamedTuple):
    """How busy one pipe was, as a mean over the cores of its kind."""

    label: str  # The pipe's name; where cores of several kinds ran, with its kind's in front.
    kind: CoreKind
    pipe: Pipe
    cycles: float
    share: float


class Details(Protocol):
    """The parts of a result that take time to work out, and that most launches never need."""

    @property
    def recording(self) -> object: ...
    def trace(self) -> Trace: ...
    def memory_maps(self) -> dict[str, list[Buffer]]: ...
    def assumed_timings(self) -> list[str]: ...
    def advice(self, result: "Result") -> list[Advice]: ...


@dataclass(eq=False, repr=False)
class Result:
    """`group` lists the cores of one block. Cores are numbered block by block, in that order."""

    kernel: str
    device: Device
    warm: bool
    cycles: int
    launch_cycles: float
    first_launch_cycles: float
    group: tuple[CoreKind, ...]
    core_spans: list[tuple[float, float]]
    busy_cycles: list[list[float]]
    traffic: Traffic
    notes: dict[str, str]
    warnings: list[str]
    details: Details

    @property
    def duration_us(self) -> float:
        """From dispatch to completion, launch included."""
        return self.cycles / self.device.clock_mhz

    @property
    def cores(self) -> int:
        """The cores, or blocks, that were launched."""
        return len(self.core_spans)

    @property
    def blocks(self) -> int:
        return self.cores // len(self.group)

    @property
    def core_kinds(self) -> list[CoreKind]:
        return list(dict.fromkeys(self.group))

    def kind_of(self, core: int) -> CoreKind:
        return self.group[core % len(self.group)]

    def block_of(self, core: int) -> int:
        return core // len(self.group)

    def cores_of(self, kind: CoreKind) -> list[int]:
        places = {place for place, member in enumerate(self.group) if member == kind}
        return [core for core in range(self.cores) if core % len(self.group) in places]

    def pipe_label(self, kind: CoreKind, pipe: int) -> str:
        name = kind.pipes[pipe].name
        if all(member.name == kind.name for member in self.group):
            return name
        return f"{kind.name}.{name}"

    @property
    def core_cycles(self) -> float:
        """From the start of the first core to the end of the last."""
        return max(end for _, end in self.core_spans)

    @property
    def slowest_core(self) -> int:
        """The core that ends last."""
        return max(range(self.cores), key=lambda core: self.core_spans[core][1])

    @property
    def pipe_uses(self) -> list[PipeUse]:
        uses = []
        for kind in self.core_kinds:
            cores = self.cores_of(kind)
            spans = [self.core_spans[core] for core in cores]
            ran_cycles = sum(end - start for start, end in spans) / len(cores)
            for index, pipe in enumerate(kind.pipes):
                cycles = sum(self.busy_cycles[core][index] for core in cores) / len(cores)
                share = min(1, max(cycles, 0) / (ran_cycles or 1))
                uses.append(PipeUse(self.pipe_label(kind, index), kind, pipe, cycles, share))
        return uses

    @property
    def pipe_cycles(self) -> dict[str, float]:
        """Each pipe's busy cycles, as the mean over the cores. A copy is busy until it lands."""
        return {use.label: use.cycles for use in self.pipe_uses}

    @property
    def pipe_shares(self) -> dict[str, float]:
        """Each pipe's busy share of the time that its core ran, from 0 to 1."""
        return {use.label: use.share for use in self.pipe_uses}

    @property
    def hbm_tb_s(self) -> float:
        """HBM traffic over the duration. What L2 still holds at the end is not in it."""
        return self._tb_s(self.traffic.hbm_read_bytes + self.traffic.hbm_written_bytes)

    @property
    def l2_tb_s(self) -> float:
        """All traffic between the cores and memory, over the duration."""
        return self._tb_s(self.traffic.read_bytes + self.traffic.written_bytes)

    def _tb_s(self, size_bytes: int) -> float:
        if not self.cycles:  # An empty kernel, on a device whose launches are free.
            return 0.0
        return size_bytes / self.duration_us / 1e6

    @property
    def memories(self) -> list[Memory]:
        return [memory for kind in self.core_kinds for memory in kind.memories]

    def used_bytes(self, memory_name: str) -> int:
        buffers = self.memory_maps.get(memory_name, [])
        return max((buffer.address + buffer.size_bytes for buffer in buffers), default=0)

    @property
    def ub_used_bytes(self) -> int:
        """The end of the highest buffer."""
        return self.used_bytes(UB)

    @property
    def limiting_pipe(self) -> PipeUse:
        # A pipe that copies looks busy while it waits on memory, so a unit that computes comes
        # first.
        uses = self.pipe_uses
        saturated = [use for use in uses if use.pipe.role.computes and use.share > _SATURATED]
        return max(saturated or uses, key=lambda use: use.share)

    @property
    def bottleneck(self) -> str:
        """One of launch, memory, vector, scalar, load, store, or overlap (no pipe is kept busy)."""
        if self.core_cycles < self.cycles / 2:
            return LAUNCH_BOUND
        memory_share = self.traffic.busy_cycles / (self.core_cycles or 1)
        compute_shares = [use.share for use in self.pipe_uses if use.pipe.role.computes]
        if memory_share > max([_SATURATED, *compute_shares]):
            return MEMORY_BOUND
        limiting = self.limiting_pipe
        if limiting.share > _SATURATED:
            return limiting.pipe.role.value
        return OVERLAP_BOUND

    @property
    def recording(self) -> object:
        # The launch's own records, for tools that time it again. A saved profile has None.
        return self.details.recording

    @cached_property
    def memory_maps(self) -> dict[str, list[Buffer]]:
        return self.details.memory_maps()

    @property
    def buffers(self) -> list[Buffer]:
        """The UB map."""
        return self.memory_maps.get(UB, [])

    @cached_property
    def assumed_timings(self) -> list[str]:
        """The instructions in this run whose timing has no published source."""
        return self.details.assumed_timings()

    @cached_property
    def trace(self) -> Trace:
        """Every instruction with its pipe, line, issue, start and end."""
        return self.details.trace()

    @property
    def vector_functions(self) -> list[Function]:
        """Each vector function that ran. Its `cycles` are one call's, from start to end of drain.

        Calls that run back to back overlap, so the V pipe is busy for a little less than their sum.
        """
        return list(self.trace.tables.functions)

    @cached_property
    def advice(self) -> list[Advice]:
        """Changes worth making, each with the time that the model gives for it."""
        return self.details.advice(self)
