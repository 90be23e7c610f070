"""One launch: runs the kernel on each core for its values and checks, then times it."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType

from ascendsim.check.global_memory import GlobalChecker
from ascendsim.execute.values import Crew
from ascendsim.host.arrays import map_into_gm, mark_filled
from ascendsim.profile.from_launch import result_of_launch
from ascendsim.profile.retime import Recording
from ascendsim.report.profile import Profile
from ascendsim.run.context import Context, KernelOptions, Path, Warnings
from ascendsim.run.core import RUNNING, Core
from ascendsim.run.cross_core import Counters
from ascendsim.run.simulator import Simulator, active
from ascendsim.run.turns import Turns
from ascendsim.support.progress import LazyProgress
from ascendsim.timing.chip import replay
from ascendsim.timing.plan import Block, Planner
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import AIV, address_space
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.source import Site, is_users
from ascendsim_isa.tape import Tape

Body = Callable[[dict[str, GmArray]], None]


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
def launch(
    body: Body, cores: int, arguments: Mapping[str, object], options: KernelOptions
) -> Profile:
    if RUNNING.get() is not None:
        raise KernelError(
            "argument", "a kernel cannot launch another", fix="call it without [cores]."
        )
    simulator = active()
    device = simulator.device
    arrays = map_into_gm(arguments, simulator.values)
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
    blocks = [run.blocks[index] for index in range(cores)]
    warnings = tuple(run.warnings.by_line.values())
    recording = Recording(blocks, gm_bytes, run.buffers, warnings, options.vf_fusion)
    timing = replay(blocks, device, gm_bytes, simulator.warm)
    profile = Profile.of(result_of_launch(options.name, device, simulator.warm, timing, recording))
    simulator.launch_finished(profile)
    return profile


def _seen_from_the_kernel(error: KernelError) -> KernelError:
    """Drops the simulator's frames from the traceback, and names the kernel's line if none is."""
    entries = []
    entry = error.__traceback__
    while entry:
        if is_users(entry.tb_frame):
            entries.append(entry)
        entry = entry.tb_next
    if entries and not error.places:
        error.add_place("at", Site(entries[-1].tb_frame.f_code, entries[-1].tb_lasti))
    traceback = None
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(traceback)


class _Run:
    def __init__(
        self,
        body: Body,
        cores: int,
        arrays: dict[str, GmArray],
        options: KernelOptions,
        simulator: Simulator,
        progress: LazyProgress,
    ) -> None:
        blocks: dict[int, Block] = {}
        self.blocks = blocks  # Of the cores that have ended.
        self.buffers: list[Buffer] = []
        self._body = body
        self._arrays = arrays
        self._simulator = simulator
        self._planner = Planner(simulator.device, options.vf_fusion)
        ranges = address_space(AIV, simulator.device)
        last = AIV.memories[-1]
        local_bytes = ranges[last].stop + last.reserved_bytes
        self.warnings = Warnings()
        self.context = Context(
            options=options,
            kind=AIV,
            cores=cores,
            physical_cores=simulator.device.vector_cores,
            ranges=ranges,
            local_bytes=local_bytes,
            crew=Crew(local_bytes, simulator.checks) if simulator.values else None,
            gm_checker=GlobalChecker(list(arrays.values()), self.warnings.warn)
            if simulator.checks
            else None,
            turns=Turns(cores),
            counters=Counters(AIV, cores),
            max_instructions=simulator.max_instructions,
            show_progress=lambda: progress(len(blocks), cores),
            warn=self.warnings.warn,
            root=Path(Tape(AIV)),
        )

    def all_cores(self) -> None:
        context, checker = self.context, self.context.gm_checker
        try:
            context.turns.run(self._one_core, self._end_epoch)
        except KernelError as error:
            if error.kind == "undefined" and checker and checker.blank_was_read:
                # A core that has yet to run may write those bytes; then the fault is a race.
                context.turns.let_the_others_run()
                try:
                    checker.end_epoch()
                except KernelError as race:
                    raise race from None
            raise
        finally:
            context.turns.close()
        if checker:
            context.counters.require_clear()
            context.counters.require_no_overflow(checker)
            checker.outputs.require_filled()

    def _end_epoch(self) -> None:
        if self.context.crew:
            self.context.crew.settle()
        if self.context.gm_checker:
            self.context.gm_checker.end_epoch()

    def _one_core(self, index: int) -> None:
        core = Core(index, self.context)
        RUNNING.set(core)
        try:
            self._body(self._arrays)
            core.finish()
            allocator, track = core.allocator, core.track
        except KernelError as error:
            if error.core is None:
                error.core = index
            raise
        except Exception as error:
            error.add_note(f"(raised on core {index} of the kernel)")
            raise
        finally:
            core.release()
        if not self._planner.knows(track.tape):
            self.buffers = max(self.buffers, allocator.all_buffers(), key=len)
        block = Block(self._planner.plan(track.tape), track.operands)
        self.blocks[index] = block
        self._simulator.core_finished(index, self.context.cores, block.plan, self.buffers)
