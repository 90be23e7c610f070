"""One launch: runs the kernel on each core for its values and checks, then times it."""

import gc
from collections.abc import Callable, Mapping
from types import TracebackType

from ascendsim.check.global_memory import GlobalChecker
from ascendsim.execute.known import KnownGm
from ascendsim.execute.values import Crew
from ascendsim.host.arrays import map_into_gm, mark_filled
from ascendsim.profile.from_launch import result_of_launch
from ascendsim.profile.retime import Recording
from ascendsim.report.profile import Profile
from ascendsim.report.text import size_text
from ascendsim.run.allocator import Allocator
from ascendsim.run.block import Block
from ascendsim.run.context import Context, KernelOptions, Path, Warnings
from ascendsim.run.core import NO_CORE, RUNNING, Core, current
from ascendsim.run.cross_core import Counters
from ascendsim.run.interning import Interned
from ascendsim.run.service import EndOfService
from ascendsim.run.simulator import Simulator, active, skipped_stores
from ascendsim.run.turns import Turns
from ascendsim.support.blas import ONE_BLAS_THREAD
from ascendsim.support.progress import LazyProgress
from ascendsim.timing.plan import Job, Planner
from ascendsim.timing.replay import replay
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import AIC, CoreKind
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.source import Site, here, is_a_place, is_users
from ascendsim_isa.tape import Tape

Body = Callable[[dict[str, GmArray]], None]


def launch(
    body: Body, blocks: int, arguments: Mapping[str, object], options: KernelOptions
) -> Profile:
    # A launch makes many records and little garbage; the collector would only rescan them.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _run_and_time(body, blocks, arguments, options)
    finally:
        if was_collecting:
            gc.enable()


def _run_and_time(
    body: Body, blocks: int, arguments: Mapping[str, object], options: KernelOptions
) -> Profile:
    if current() is not NO_CORE:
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
    if not options.group.blocks_at_once(device.vector_cores):
        raise KernelError(
            "capacity",
            f"{device.label} has no cube core",
            rule="a part has one cube core for every two vector cores.",
        )
    try:
        with LazyProgress(options.name, simulator.progress) as progress:
            run = _Run(body, blocks, arrays, options, simulator, progress)
            if not simulator.values:
                run.all_cores_without_values(arguments)
            elif options.group.seats_of(AIC):
                with ONE_BLAS_THREAD:
                    run.all_cores()
            else:
                run.all_cores()
    except KernelError as error:
        if error.core is not None:
            error.core_name = options.group.core_name(error.core)
        raise _seen_from_the_kernel(error)  # noqa: B904  (the same error, with fewer frames)
    for name, array in arrays.items():
        mark_filled(arguments[name], array, simulator.values)
        array.data = None  # A Profile must not keep the caller's arrays alive.
    jobs = [run.jobs[index] for index in range(blocks)]
    warnings = tuple(run.warnings.by_line.values())
    recording = Recording(jobs, gm_bytes, run.buffers, warnings, options.vf_fusion, here())
    kept_l2 = simulator.kept_l2
    if kept_l2:
        start = kept_l2.start(arguments, arrays, device)
        recording = recording._replace(gm_bytes=start.gm_bytes, held=start.held)
    timing = replay(jobs, device, recording.gm_bytes, simulator.warm, recording.held)
    profile = Profile.of(result_of_launch(options.name, device, simulator.warm, timing, recording))
    if kept_l2:
        kept_l2.finish(timing.held or ())
        kept = size_text(start.own_bytes)
        profile.notes["kept in L2"] = f"{kept} of its arrays, from earlier launches"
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
    places = [entry for entry in entries if is_a_place(entry.tb_frame)]
    if places and not error.places:
        error.add_place("at", Site(places[-1].tb_frame.f_code, places[-1].tb_lasti))
    traceback = None
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(traceback)


class _Run:
    def __init__(
        self,
        body: Body,
        blocks: int,
        arrays: dict[str, GmArray],
        options: KernelOptions,
        simulator: Simulator,
        progress: LazyProgress,
    ) -> None:
        group = options.group
        device = simulator.device
        jobs: dict[int, Job] = {}
        self.jobs = jobs  # Of the blocks that have ended.
        self.warnings = Warnings()
        self._running: dict[int, Block] = {}
        # For each kind of core, those of the core that has the most.
        self.buffers: list[Buffer] = []
        self._buffers_by_kind: dict[CoreKind, list[Buffer]] = {}
        self._allocators: dict[int, list[Allocator]] = {}  # By running block, then by seat.
        self._body = body
        self._arrays = arrays
        self._simulator = simulator
        self._planner = Planner(device, options.vf_fusion)
        space = group.address_space(device)
        warn = self.warnings.warn
        self.context = Context(
            options=options,
            group=group,
            blocks=blocks,
            blocks_at_once=group.blocks_at_once(device.vector_cores),
            space=space,
            crew=Crew(space.size_bytes, simulator.checks, warn) if simulator.values else None,
            gm_checker=GlobalChecker(list(arrays.values()), warn) if simulator.checks else None,
            turns=Turns(group, blocks),
            counters=Counters(group, blocks),
            max_instructions=simulator.max_instructions,
            show_progress=lambda: progress(len(jobs), blocks),
            warn=warn,
            root=Path(Tape(group)),
            interned=[Interned() for _ in group.seats],
        )

    def all_cores(self) -> None:
        context = self.context
        checker = context.gm_checker
        try:
            context.turns.run(self._one_core, self._end_epoch)
        except KernelError as error:
            if error.kind == "undefined" and checker and checker.blank_was_read:
                # A core that has yet to run may write those bytes; then the fault is a race.
                context.turns.let_the_others_run()
                try:
                    self._end_epoch()
                except KernelError as race:
                    raise race from None
            raise
        finally:
            context.turns.close()
            for block in self._running.values():
                block.release()
        did_nothing = not any(job.operands for job in self.jobs.values())
        if context.asked_for_cube_at and did_nothing and not context.group.seats_of(AIC):
            context.warn(
                "this launch did nothing, and it has no cube core, so ascend_is_aic() was never "
                "true. Give asc.jit a kernel_type, such as asc.KernelType.AIC_ONLY.",
                context.asked_for_cube_at,
            )
        if checker:
            context.counters.require_clear()
            context.counters.require_orderly(checker)
            checker.require_fresh_nd_reads()
            checker.outputs.require_filled()

    def all_cores_without_values(self, arguments: Mapping[str, object]) -> None:
        skipped = skipped_stores()
        written_regions = self.context.written_regions
        self.context.known_gm = KnownGm(arguments, written_regions, skipped)
        self.all_cores()
        for name, array in self._arrays.items():
            if array.region in written_regions:
                skipped.add(arguments[name])

    def _end_epoch(self) -> None:
        if self.context.crew:
            self.context.crew.settle()
        if self.context.gm_checker:
            self.context.gm_checker.end_epoch(self.context.crew, self.context.matmuls_ids)

    def _one_core(self, number: int) -> None:
        context = self.context
        index, seat = divmod(number, context.group.size)
        if seat == 0:
            self._running[index] = Block(index, context)
            self._allocators[index] = []
        block = self._running[index]
        core = Core(block, context.group.seats[seat], context)
        self._allocators[index].append(core.allocator)
        RUNNING.set(core)
        try:
            self._run_kernel()
            if block.service:
                block.service.leave()
            is_last = len(block.ended) == context.group.size - 1
            core.finish()
        except KernelError as error:
            if error.core is None:
                error.core = number
            raise
        except Exception as error:
            error.add_note(f"(raised on {context.group.core_name(number)} of the kernel)")
            raise
        if is_last:
            self._retire(self._running.pop(index))

    def _run_kernel(self) -> None:
        try:
            self._body(self._arrays)
        except EndOfService:
            return  # A cube core that only served the others' Matmul has ended.

    def _retire(self, block: Block) -> None:
        index = block.index
        track = block.track
        block.release()
        allocators = self._allocators.pop(index)
        if not self._planner.knows(track.tape):
            self._note_buffers(allocators)
        job = Job(self._planner.plan(track.tape), track.operands)
        self.jobs[index] = job
        self._simulator.core_finished(index, self.context.blocks, job.plan, self.buffers)

    def _note_buffers(self, allocators: list[Allocator]) -> None:
        by_kind = self._buffers_by_kind
        for seat, allocator in zip(self.context.group.seats, allocators, strict=True):
            own = allocator.map_of(seat.kind.memories)
            most_so_far = by_kind.setdefault(seat.kind, [])
            if len(own) > len(most_so_far):
                by_kind[seat.kind] = own
        self.buffers = [buffer for buffers in by_kind.values() for buffer in buffers]
