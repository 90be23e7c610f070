"""One launch: runs the kernel on each core for its values and checks, then times it."""

import contextvars
import gc
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any, NamedTuple

from greenlet import getcurrent, greenlet

from ascendsim.check.core_checker import CoreChecker, require_tidy
from ascendsim.check.global_memory import GlobalChecker
from ascendsim.check.scalar_cache import ScalarCaches
from ascendsim.execute.arrays import map_into_gm, mark_filled
from ascendsim.execute.core import RESERVED_UB_BYTES, RUNNING, Core
from ascendsim.execute.values import Crew
from ascendsim.profile.from_launch import result_of_launch
from ascendsim.profile.retime import Recording
from ascendsim.progress import LazyProgress
from ascendsim.report.profile import Profile
from ascendsim.simulator import Simulator, active
from ascendsim.timing.replay import replay
from ascendsim.timing.vector_time import VectorTimer
from ascendsim_isa.errors import KernelError, KernelWarning
from ascendsim_isa.instructions import Buffer, GmArray, Instruction
from ascendsim_isa.source import Site, file_and_line, is_users, short_location

Body = Callable[[dict[str, GmArray]], None]


class KernelOptions(NamedTuple):
    name: str
    auto_sync: bool
    vf_fusion: bool
    from_pyasc: bool = False  # The kernel was written against `import asc`.
    has_int32_arguments: bool = False


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """A launch makes many records and little garbage; the collector would only rescan them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_cycle_collection()
def launch(body: Body, cores: int, arguments: Mapping[str, Any], options: KernelOptions) -> Profile:
    if RUNNING.get() is not None:
        raise KernelError(
            "argument", "a kernel cannot launch another", fix="call it without [cores]."
        )
    simulator = active()
    device, arrays = simulator.device, map_into_gm(arguments, simulator.values)
    gm_bytes = max((array.address + array.size_bytes for array in arrays.values()), default=0)
    if gm_bytes > device.hbm_gib * 2**30:
        raise KernelError(
            "capacity",
            f"the arrays take {gm_bytes / 2**30:.1f} GiB, and {device.name} has {device.hbm_gib:g}",
        )
    try:
        with LazyProgress(options.name, simulator.progress) as progress:
            run = _Run(body, cores, arrays, options, simulator, progress)
            run.all_cores()
    except KernelError as error:
        raise _seen_from_the_kernel(error)  # noqa: B904  (the same error, with fewer frames)
    mark_filled(arguments.values(), simulator.values)
    for array in arrays.values():
        array.data = None  # A Profile must not keep the caller's arrays alive.
    recording = Recording(run.streams, gm_bytes, run.buffers, tuple(run.warnings.values()))
    timing = replay(run.streams, device, gm_bytes, simulator.warm)
    profile = Profile.of(result_of_launch(options.name, device, simulator.warm, timing, recording))
    simulator.launch_finished(profile)
    return profile


def _seen_from_the_kernel(error: KernelError) -> KernelError:
    """Drops the simulator's frames from the traceback, and names the kernel's line if none is."""
    frames, entry = [], error.__traceback__
    while entry:
        frames += [entry] if is_users(entry.tb_frame) else []
        entry = entry.tb_next
    if frames and not error.places:
        error.add_place("at", (frames[-1].tb_frame.f_code, frames[-1].tb_lasti))
    traceback = None
    for entry in reversed(frames):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(traceback)


class _Run:
    """Cores run one after another, each in a greenlet, so that it can pause at sync_all."""

    def __init__(
        self,
        body: Body,
        cores: int,
        arrays: dict[str, GmArray],
        options: KernelOptions,
        simulator: Simulator,
        progress: LazyProgress,
    ) -> None:
        self.cores, self.ub_bytes, self.auto_sync = (
            cores,
            simulator.device.ub_bytes,
            options.auto_sync,
        )
        self.values, self.checks = simulator.values, simulator.checks
        self.from_pyasc = options.from_pyasc
        self.has_int32_arguments = options.has_int32_arguments
        self.crew = Crew(self.ub_bytes + RESERVED_UB_BYTES)
        self.streams: list[list[Instruction]] = []
        self.buffers: list[Buffer] = []
        self.warnings: dict[tuple[str, int], str] = {}  # By file and line.
        self._body, self._arrays, self._simulator, self._progress = (
            body,
            arrays,
            simulator,
            progress,
        )
        self._gm, self._caches = GlobalChecker(list(arrays.values())), ScalarCaches()
        self._timer = VectorTimer(simulator.device, options.vf_fusion)
        self._instructions = self._finished = 0

    def all_cores(self) -> None:
        running = {index: greenlet(self._one_core) for index in range(self.cores)}
        for thread in running.values():
            thread.gr_context = contextvars.copy_context()
        while running:
            paused = self._one_epoch(running)
            if paused and len(paused) < self.cores:
                raise self._missed_rendezvous(paused)
            running = {index: running[index] for index in paused}
            self.crew.settle()
            self._end_epoch()
        if self.checks:
            self._gm.require_filled()

    def _one_epoch(self, running: dict[int, greenlet]) -> dict[int, Site]:
        """Runs each core to its next sync_all, or to its end. Returns those that wait."""
        turns = iter(running.items())
        try:
            return {index: site for index, thread in turns if (site := thread.switch(index))}
        except KernelError as error:
            if error.kind == "undefined" and self._gm.blank_was_read:
                # A core that has yet to run may write those bytes; then the fault is a race.
                for index, thread in turns:
                    with suppress(Exception):
                        thread.switch(index)
                try:
                    self._end_epoch()
                except KernelError as race:
                    raise race from None
            raise

    def _end_epoch(self) -> None:
        self._caches.end_epoch(self._gm.end_epoch())

    def _one_core(self, index: int) -> None:
        core = Core(index, self)
        self.streams.append(core.stream)
        if self.checks:
            core.checker = checker = CoreChecker(core, self._gm, self._caches)
            core.effects = checker.effects()
        RUNNING.set(core)
        try:
            self._body(self._arrays)
            core.finish()
            if self.checks:
                require_tidy(core)
        except KernelError as error:
            error.core = index if error.core is None else error.core
            raise
        except Exception as error:
            error.add_note(f"(raised on core {index} of the kernel)")
            raise
        finally:
            core.release()
        self._finished += 1
        core.checkpoint()
        if len(core.allocator.history) > len(self.buffers):
            self.buffers = list(core.allocator.history.values())
        self._timer.annotate(core.stream)
        self._simulator.core_finished(core)

    def count_instructions(self, added: int) -> int:
        """Returns how many more are allowed."""
        self._instructions += added
        self._progress(self._finished, self.cores)
        limit = self._simulator.max_instructions
        if self._instructions > limit:
            raise KernelError(
                "capacity",
                f"the launch has emitted more than {limit:,} instructions",
                fix="look for a loop that never ends; or raise the limit with "
                "Simulator(max_instructions=...), or --max-instructions.",
            )
        return limit - self._instructions

    def warn(self, text: str, site: Site) -> None:
        path, line = file_and_line(site)
        if (path, line) not in self.warnings:
            self.warnings[path, line] = f"{short_location(site)}: {text}"
            warnings.warn_explicit(text, KernelWarning, path, line)

    def rendezvous(self, core: Core, site: Site) -> None:
        physical = self._simulator.device.vector_cores
        if self.cores > physical:
            raise KernelError(
                "deadlock",
                f"sync_all waits for {self.cores} blocks, and only {physical} can run at once",
                fix=f"launch at most {physical}.",
            )
        if core.values:
            core.values.settled()
        parent = getcurrent().parent
        assert parent is not None
        parent.switch(site)

    def _missed_rendezvous(self, paused: dict[int, Site]) -> KernelError:
        gone = [index for index in range(self.cores) if index not in paused]
        return KernelError(
            "deadlock",
            f"cores {_few(list(paused))} wait at sync_all for cores {_few(gone)}, which have ended",
            places=[(f"core {min(paused)}", paused[min(paused)])],
            rule="every launched core calls sync_all the same number of times.",
            fix="keep sync_all out of branches and early returns that only some cores take.",
        )


def _few(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:6])) + (", ..." if len(numbers) > 6 else "")
