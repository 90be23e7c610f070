"""The outcome of one launch, as data, and the figures that follow from it by arithmetic."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol

from ascendsim.device import Device
from ascendsim.profile.cores import CoreKind, Memory, Pipe, Role
from ascendsim.profile.cube_work import CubeWork, peak_operations_per_cycle
from ascendsim.profile.limits import (
    LAUNCH_BOUND,
    Block,
    Limit,
    Strain,
    of_vector_cores,
    path_of,
    with_cube_cores,
)
from ascendsim.profile.ranges import Amount, Count, Cycles
from ascendsim.profile.trace import Function, Line, Trace

UB = "UB"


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
    WEAKER_SYNC = "weaker_sync"
    NO_SCALAR_STALL = "no_scalar_stall"
    VECTOR_CALL = "vector_call"
    LARGER_COPIES = "larger_copies"
    LONGER_BURSTS = "longer_bursts"
    ALIGNED_BURSTS = "aligned_bursts"
    ONE_WAVE = "one_wave"
    EVEN_SHARES = "even_shares"
    OTHER_BANKS = "other_banks"
    NO_SPILLS = "no_spills"
    COUNT_FORM = "count_form"
    SHORTER_CHAINS = "shorter_chains"
    LARGER_CUBE_TILES = "larger_cube_tiles"
    TILE_ORDER = "tile_order"
    SPLIT_LAST_ROUND = "split_last_round"
    UNIT_FLAGS = "unit_flags"
    MORE_SLOTS = "more_slots"
    # Bounds, which no one change to a line gives.
    MORE_CORES = "more_cores"
    ONE_FUNCTION = "one_function"
    HALF_VECTOR_TIME = "half_vector_time"
    TWICE_THE_BANDWIDTH = "twice_the_bandwidth"
    HALF_THE_LATENCY = "half_the_latency"
    REPEATED_LAUNCH = "repeated_launch"


class Printer(Protocol):
    """What a notebook gives to an object that words itself."""

    def text(self, words: str, /) -> None: ...


class Advice(NamedTuple):
    """A change, and the launch's duration with it. `opening` is `text` up to that time."""

    text: str
    duration_us: Amount
    change: Change
    line: Line | None = None
    opening: str = ""

    def _repr_pretty_(self, printer: Printer, is_cycle: bool) -> None:
        printer.text(f"{self.line.location}: {self.text}" if self.line else self.text)


class PipeUse(NamedTuple):
    """How busy one pipe was, as a mean over the cores of its kind."""

    label: str  # The pipe's name; where cores of several kinds ran, with its kind's in front.
    kind: CoreKind
    pipe: Pipe
    cycles: float
    share: float


def used_bytes(memory_name: str, stretches: Iterable[tuple[int, int]]) -> int:
    """How much of a memory these buffers use. Each is an address and a size."""
    covered = 0
    reached = 0
    for address, size_bytes in sorted(stretches):
        covered += max(0, address + size_bytes - max(address, reached))
        reached = max(reached, address + size_bytes)
    # Cube kernels leave gaps on purpose, to keep their buffers in different banks of L1.
    return reached if memory_name == UB else covered


class Details(Protocol):
    """The parts of a result that take time to work out, and that most launches never need."""

    @property
    def recording(self) -> object: ...
    def trace(self) -> Trace: ...
    def trace_of_block(self, block: int) -> Trace | None:
        """As if it had run alone, with its cores numbered from 0; if that saves any time."""

    def memory_maps(self) -> dict[str, list[Buffer]]: ...
    def assumed_timings(self) -> list[str]: ...
    def caveats(self, result: "Result") -> list[str]: ...
    def cube_work(self) -> list[CubeWork]: ...
    def working_cycles(self) -> list[list[float]]: ...
    def advice(self, result: "Result") -> list[Advice]: ...
    def limits(self, result: "Result") -> list[Advice]: ...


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
        """The cores that were launched, of both kinds. A mixed block has two or three."""
        return len(self.core_spans)

    @property
    def blocks(self) -> int:
        """The number in the launch's brackets. Unless the kernel is mixed, a block is one core."""
        return self.cores // len(self.group)

    @property
    def cube_cores(self) -> int:
        """Those of `cores` that are cube cores."""
        return self.blocks * sum(kind.has(Role.CUBE) for kind in self.group)

    @property
    def vector_cores(self) -> int:
        """Those of `cores` that are vector cores."""
        return self.cores - self.cube_cores

    @property
    def core_kinds(self) -> list[CoreKind]:
        return list(dict.fromkeys(self.group))

    def kind_of(self, core: int) -> CoreKind:
        return self.group[core % len(self.group)]

    def block_of(self, core: int) -> int:
        return core // len(self.group)

    def cores_in(self, block: int) -> range:
        return range(block * len(self.group), (block + 1) * len(self.group))

    def block_span(self, block: int) -> tuple[float, float]:
        spans = [self.core_spans[core] for core in self.cores_in(block)]
        return min(start for start, _ in spans), max(end for _, end in spans)

    @cached_property
    def blocks_at_once(self) -> int:
        """The blocks that start with the launch. Any others run in later waves."""
        starting = sum(self.block_span(block)[0] == 0 for block in range(self.blocks))
        return starting or self.blocks

    def seat_label(self, core: int) -> str:
        # What tells a core from the others of its block: AIC, AIV0 or AIV1.
        kind = self.kind_of(core)
        if self.group.count(kind) == 1:
            return kind.name
        return f"{kind.name}{self.group[: core % len(self.group)].count(kind)}"

    def lane_label(self, core: int, pipe: int) -> str:
        # What tells a pipe from the others of its block.
        name = self.kind_of(core).pipes[pipe].name
        if len(self.group) == 1:
            return name
        return f"{self.seat_label(core)}.{name}"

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
    def _mean_block_cycles(self) -> float:
        spans = [self.block_span(block) for block in range(self.blocks)]
        return sum(end - start for start, end in spans) / self.blocks

    @property
    def pipe_uses(self) -> list[PipeUse]:
        ran_cycles = self._mean_block_cycles
        uses = []
        for kind in self.core_kinds:
            cores = self.cores_of(kind)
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
        """Each pipe's busy share of the time that its block ran, from 0 to 1."""
        return {use.label: use.share for use in self.pipe_uses}

    @property
    def hbm_tb_s(self) -> float:
        """HBM traffic over the duration. What L2 still holds at the end is not in it."""
        return self._tera_per_second(self.traffic.hbm_read_bytes + self.traffic.hbm_written_bytes)

    @property
    def l2_tb_s(self) -> float:
        """All traffic between the cores and memory, over the duration."""
        return self._tera_per_second(self.traffic.read_bytes + self.traffic.written_bytes)

    def _tera_per_second(self, count: int) -> float:
        if not self.cycles:  # An empty kernel, on a device whose launches are free.
            return 0.0
        return count / self.duration_us / 1e6

    @property
    def operations(self) -> int:
        """The cube's multiplications and additions: 2mnk, summed over all Mmads."""
        return sum(work.operations for work in self.cube_work)

    @property
    def tops(self) -> float:
        """`operations` over the duration, in 10¹² a second: TOPS, or for floats TFLOPS."""
        return self._tera_per_second(self.operations)

    @property
    def peak_tops(self) -> float:
        """What all the part's cube cores reach at most on these operand types; 0 without Mmads."""
        per_cycle = self.device.cube_cores * peak_operations_per_cycle(self.cube_work)
        return per_cycle * self.device.clock_mhz / 1e6

    @property
    def peak_share(self) -> float:
        """`tops` over `peak_tops`, from 0 to 1. Cube cores that were not launched count as idle."""
        peak_tops = self.peak_tops
        return self.tops / peak_tops if peak_tops else 0.0

    @property
    def memories(self) -> list[Memory]:
        """Those that the launch used. UB is the only one of a vector-only launch, so it counts."""
        memories = [memory for kind in self.core_kinds for memory in kind.memories]
        if not self.cube_cores:
            return memories
        return [memory for memory in memories if self.memory_maps.get(memory.name)]

    def used_bytes(self, memory_name: str) -> int:
        """For "L1", "L0A" and so on, the bytes in buffers; for "UB", `ub_used_bytes`."""
        buffers = self.memory_maps.get(memory_name, [])
        return used_bytes(memory_name, [(buffer.address, buffer.size_bytes) for buffer in buffers])

    @property
    def ub_used_bytes(self) -> int:
        """The end of the highest buffer in a vector core's UB; 0 for a cube-only launch."""
        return self.used_bytes(UB)

    @property
    def bottleneck(self) -> str:
        """One of launch, memory, scalar, load, store, vector, cube, feed (MTE1), drain (Fixpipe),
        or overlap (no pipe is kept busy).
        """
        return self.limit.name

    @cached_property
    def limit(self) -> Limit:
        if self.cube_cores:
            return self._limit_with_cube_cores()
        if self.core_cycles < self.cycles / 2:
            return Limit(LAUNCH_BOUND)
        strains = [Strain(use.label, use.pipe.role, use.share) for use in self.pipe_uses]
        return of_vector_cores(strains, self.traffic.busy_cycles / (self.core_cycles or 1))

    def _limit_with_cube_cores(self) -> Limit:
        block = self._slowest_block()
        translation_cycles = 0.0
        if not self.warm and block.span[0] == 0:  # Later waves find their addresses translated.
            translation_cycles = self.device.cold_translation_cycles
        path = path_of(block, translation_cycles, self.device)
        if self.core_cycles - path.cold_cycles < self.cycles / 2:
            return Limit(LAUNCH_BOUND)
        memory_share = self.traffic.busy_cycles / max(1, self.core_cycles - path.cold_cycles)
        return with_cube_cores(block, path, memory_share)

    def _slowest_block(self) -> Block:
        """A summary should not have to wait for the trace of every block."""
        block = self.block_of(self.slowest_core)
        cores = self.cores_in(block)
        working_cycles = [self.working_cycles[core] for core in cores]
        labels = [[self.pipe_label(x, pipe) for pipe in range(len(x.pipes))] for x in self.group]
        alone = self.details.trace_of_block(block)
        if alone is None:
            return Block(self.trace, self.core_spans, cores, self.group, labels, working_cycles)
        spans = [self.core_spans[core] for core in cores]
        return Block(alone, spans, range(len(cores)), self.group, labels, working_cycles)

    @property
    def recording(self) -> object:
        # The launch's own records, for tools that time it again. A saved profile has None.
        return self.details.recording

    @cached_property
    def memory_maps(self) -> dict[str, list[Buffer]]:
        """The buffers of one core in each of its memories, by the memory's name."""
        return self.details.memory_maps()

    @cached_property
    def cube_work(self) -> list[CubeWork]:
        """`operations`, by the type of the operands."""
        return self.details.cube_work()

    @cached_property
    def working_cycles(self) -> list[list[float]]:
        # As `busy_cycles`, but without latency and waits for memory.
        return self.details.working_cycles()

    @property
    def buffers(self) -> list[Buffer]:
        """The UB map."""
        return self.memory_maps.get(UB, [])

    @cached_property
    def assumed_timings(self) -> list[str]:
        """The instructions and features in this run whose timing has no published source."""
        return self.details.assumed_timings()

    @cached_property
    def caveats(self) -> list[str]:
        """Where this launch is unlike all those to which the timing model was fitted."""
        return self.details.caveats(self)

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
        """Changes to the kernel, the best first: each has `line`, `text` and `duration_us`."""
        return self.details.advice(self)

    @cached_property
    def limits(self) -> list[Advice]:
        """As `advice`, for what no one change to a line gives: how far it is from each bound."""
        return self.details.limits(self)
