"""What a launch returns. The views are imported when they are first used."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ascendsim.device import Device
from ascendsim.timing.memory import Traffic
from ascendsim.timing.replay import Timing
from ascendsim_isa.instructions import PIPE_NAMES, PIPES, VECTOR, Buffer, Instruction

if TYPE_CHECKING:
    from ascendsim.report.advice import Advice
    from ascendsim.report.explain import Explanation
    from ascendsim.report.trace import Trace

FilePath = str | os.PathLike[str]

# A resource that is busy for more of the run than this is its bottleneck.
_SATURATED = 0.7


class Recording(NamedTuple):
    """The instructions of a launch: what it takes to time it again."""

    streams: list[list[Instruction]]
    gm_bytes: int
    buffers: list[Buffer]
    warnings: tuple[str, ...]  # Each with its file name and line.


class UbBuffer(NamedTuple):
    name: str
    address: int
    size_bytes: int


@dataclass(eq=False, repr=False)
class Profile:
    """The time of one launch, and where it went. Print it for a summary.

    `core_spans` and `busy_cycles` have one entry for each core; the latter by pipe, in the order
    S, MTE2, V, MTE3. `first_launch_cycles` is what cold caches and address translation add; copies
    that queue behind one another can hide part of it. `notes` holds an operator's remarks.
    """

    kernel: str
    device: Device
    warm: bool
    cycles: int
    launch_cycles: float
    first_launch_cycles: float
    core_spans: list[tuple[float, float]]
    busy_cycles: list[list[float]]
    traffic: Traffic
    notes: dict[str, str] = field(default_factory=dict)
    recording: Recording | None = None

    @staticmethod
    def of_launch(
        kernel: str, device: Device, warm: bool, timing: Timing, recording: Recording
    ) -> "Profile":
        translation = device.cold_translation_cycles * (not warm and timing.traffic != Traffic())
        overheads = timing.launch_cycles, timing.cold_code_cycles + translation
        return Profile(
            kernel,
            device,
            warm,
            timing.cycles,
            *overheads,
            timing.spans,
            timing.busy,
            timing.traffic,
            {},
            recording,
        )

    @property
    def duration_us(self) -> float:
        """From dispatch to completion, launch included."""
        return self.cycles / self.device.clock_mhz

    @property
    def cores(self) -> int:
        """The cores, or blocks, that were launched."""
        return len(self.core_spans)

    @property
    def core_cycles(self) -> float:
        """From the start of the first core to the end of the last."""
        return max(end for _, end in self.core_spans)

    @property
    def slowest_core(self) -> int:
        """The core that ends last."""
        return max(range(self.cores), key=lambda core: self.core_spans[core][1])

    @property
    def pipe_cycles(self) -> dict[str, float]:
        """Each pipe's busy cycles, as the mean over the cores. A copy is busy until it lands."""
        return {
            PIPE_NAMES[p]: sum(busy[p] for busy in self.busy_cycles) / self.cores for p in PIPES
        }

    @property
    def pipe_shares(self) -> dict[str, float]:
        """Each pipe's busy share of the time that its core ran, from 0 to 1."""
        ran = sum(end - start for start, end in self.core_spans) / self.cores
        return {name: min(1, busy / (ran or 1)) for name, busy in self.pipe_cycles.items()}

    @property
    def hbm_tb_s(self) -> float:
        """HBM traffic over the duration. What L2 still holds at the end is not in it."""
        return (
            (self.traffic.hbm_read_bytes + self.traffic.hbm_written_bytes) / self.duration_us / 1e6
        )

    @property
    def l2_tb_s(self) -> float:
        """All traffic between the cores and memory, over the duration."""
        return (self.traffic.read_bytes + self.traffic.written_bytes) / self.duration_us / 1e6

    @property
    def ub_used_bytes(self) -> int:
        """The end of the highest buffer."""
        return max((address + size for _, address, size in self.buffers), default=0)

    @property
    def bottleneck(self) -> str:
        """One of launch, memory, vector, scalar, load, store, or overlap (no pipe is kept busy)."""
        if self.core_cycles < self.cycles / 2:
            return "launch"
        shares = dict(
            zip(("scalar", "load", "vector", "store"), self.pipe_shares.values(), strict=True)
        )
        memory = self.traffic.busy_cycles / (self.core_cycles or 1)
        if memory > max(_SATURATED, shares["vector"]):
            return "memory"
        # A DMA pipe that waits on memory looks busy, so the vector unit comes first.
        busiest = "vector" if shares["vector"] > _SATURATED else max(shares, key=shares.__getitem__)
        return busiest if shares[busiest] > _SATURATED else "overlap"

    @cached_property
    def buffers(self) -> list[UbBuffer]:
        """The UB map."""
        return [UbBuffer(b.name, b.address, b.size_bytes) for b in self._recorded().buffers]

    @cached_property
    def assumed_timings(self) -> list[str]:
        """The instructions in this run whose timing has no published source."""
        calls: list[Any] = [
            x for stream in self._recorded().streams for x in stream if x.kind == VECTOR
        ]
        return sorted({name for call in calls for name in call.timing.function.assumed})

    @cached_property
    def trace(self) -> "Trace":
        """Every instruction with its pipe, line, issue, start and end."""
        from ascendsim.report.trace import record

        return record(self._recorded().streams)

    @cached_property
    def advice(self) -> "list[Advice]":
        """Changes worth making, each with the time that the model gives for it."""
        from ascendsim.report.advice import advise

        return advise(self, self._recorded())

    def _recorded(self) -> Recording:
        assert self.recording is not None  # A loaded Profile has all of these already.
        return self.recording

    def explain(self) -> "Explanation":
        """Idle time by cause, the critical path, hot lines, vector functions, and advice."""
        from ascendsim.report.explain import explain

        return explain(self)

    def timeline(self, core: int | None = None, width: int = 72) -> str:
        """The four pipes of one core (by default the slowest), as text."""
        from ascendsim.report.text import timeline

        return timeline(self, self.slowest_core if core is None else core, width)

    def html(self, other: "Profile | None" = None) -> str:
        """A self-contained report; with `other`, of two runs side by side."""
        from ascendsim.report.html import page

        return page([self, other] if other else [self])

    def save_html(self, path: FilePath, other: "Profile | None" = None) -> None:
        """Writes `html`."""
        from ascendsim.files import write_text

        write_text(path, self.html(other))

    def save_svg(self, path: FilePath, core: int | None = None) -> None:
        """Writes the timeline of one core as a picture."""
        from ascendsim.files import write_text
        from ascendsim.report.picture import svg

        write_text(path, svg([(self.kernel, self)], core))

    def save_perfetto(self, path: FilePath) -> None:
        """Writes a JSON trace that ui.perfetto.dev opens."""
        from ascendsim.report.chrome_trace import save_perfetto

        save_perfetto(self, path)

    def save_msprof(self, folder: FilePath) -> Path:
        """Writes the CSV and trace files of the vendor's profiler, in a new OPPROF folder."""
        from ascendsim.report.msprof import save

        return save(self, Path(folder))

    def save(self, path: FilePath) -> None:
        """Writes a file that `ascendsim.load_profile` opens."""
        from ascendsim.report.storage import save

        save(self, path)

    def summary(self) -> dict[str, Any]:
        """The headline figures, ready for JSON."""
        names = "kernel cores cycles duration_us launch_cycles first_launch_cycles pipe_cycles"
        names += " pipe_shares hbm_tb_s l2_tb_s ub_used_bytes bottleneck assumed_timings notes"
        figures = {name: getattr(self, name) for name in names.split()}
        return figures | {"device": self.device.name, "traffic": vars(self.traffic).copy()}

    def __str__(self) -> str:
        from ascendsim.report.text import summary

        return summary(self)

    def __repr__(self) -> str:
        return f"<Profile of {self.kernel!r}: {self.duration_us:.2f} µs, {self.cycles} cycles>"

    def _repr_html_(self) -> str:
        from ascendsim.report.html import inline

        return inline(self)
