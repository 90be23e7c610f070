"""Writes a core's tape. As each instruction takes effect, it asks the checker, then the values."""

from bisect import bisect_left

from ascendsim.check.core_checker import CoreChecker
from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.calls import RunnableCall
from ascendsim.execute.values import Values
from ascendsim.run.context import Context, Path
from ascendsim.run.scalar_sync import ScalarSync
from ascendsim.run.sequencer import Sequencer
from ascendsim.run.syncs import ordering
from ascendsim_isa.instructions import (
    CrossCoreFlag,
    Instruction,
    Reason,
    ScalarAccess,
    Signal,
    Wait,
    Work,
)
from ascendsim_isa.machine import S
from ascendsim_isa.tape import NO_CAUSE, Place, Tape, Track

_CHECKPOINT_INSTRUCTIONS = 10_000
_AUTO_SYNC = "auto_sync"


class Recorder:
    """Its `path` grows as long as the verdict of the checks depends on the calls alone.

    That ends at a call for which the checks must see values, or other cores.
    """

    def __init__(self, track: Track, values: Values | None, context: Context) -> None:
        track.tape = Tape(context.kind)
        self.path = Path(track.tape)
        self.is_shareable = True
        self.undefined_result: UndefinedScalar | None = None  # Of the last scalar read.
        self.checker = None
        if context.gm_checker:
            follows_values = values is not None
            self.checker = CoreChecker(
                track, context.gm_checker, context.local_bytes, follows_values
            )
        self._track = track
        self._tape = track.tape
        self._values = values
        self._context = context
        self._sequencer = Sequencer(track.core, track.tape, context, self._take_effect)
        self._scalar_sync: ScalarSync | None = None
        self._catching_up = False
        self._counted = 0
        self._checkpoint = 0

    def catch_up(self, calls: list[Instruction | None]) -> None:
        """Records the calls that the core made while it was following another's path."""
        self._catching_up = True
        for call in calls:
            assert call is not None
            self.record(call)
        self._catching_up = False

    def record(self, call: Instruction) -> None:
        if self._scalar_sync or type(call) is ScalarAccess:
            self._insert_syncs(call)
        self._sequencer.add(call)
        if self.is_shareable and not self._sequencer.has_parked:
            self.path.calls.append(call)
        if len(self._tape.instructions) > self._checkpoint:
            self._count_instructions()

    def finish(self) -> None:
        self._sequencer.finish()
        self._count_instructions()
        if self.is_shareable and not self._sequencer.has_parked:
            self.path.calls.append(None)

    def _count_instructions(self) -> None:
        issued = len(self._tape.instructions)
        allowed = self._context.count_instructions(issued - self._counted)
        self._counted = issued
        self._checkpoint = issued + min(allowed, _CHECKPOINT_INSTRUCTIONS)

    def _insert_syncs(self, call: Instruction) -> None:
        if not (self._context.options.auto_sync and isinstance(call, Work)):
            return
        interned = self._context.interned
        self._scalar_sync = self._scalar_sync or ScalarSync(self._tape)
        if isinstance(call, ScalarAccess):
            for position in self._scalar_sync.awaited_by(call):
                wait = interned[Wait, S, _AUTO_SYNC, call.site, Reason.AUTO_SYNC, None]
                self._sequencer.add(wait, position)
        elif self._scalar_sync.must_announce(call):
            for sync in interned[ordering, S, call.pipe, _AUTO_SYNC, Reason.AUTO_SYNC, call.site]:
                self._sequencer.add(sync)

    def _take_effect(self, instruction: Instruction, position: int, last_scalar_wait: int) -> None:
        checker = self.checker
        if checker and last_scalar_wait != NO_CAUSE:
            checker.clocks.inherit(instruction.pipe, last_scalar_wait)
        if isinstance(instruction, Work):
            self._work(instruction, position)
            return
        if checker:
            checker.sync(instruction, position)
        if type(instruction) is Signal and type(instruction.subject) is CrossCoreFlag:
            self._signal_other_cores(instruction, instruction.subject, position)

    def _signal_other_cores(self, signal: Signal, flag: CrossCoreFlag, position: int) -> None:
        self.is_shareable = False
        if self._values:
            self._values.settled()
        self._context.counters.set(flag, Place(self._track.core, position), signal.site)

    def _work(self, work: Work, position: int) -> None:
        number = len(self._tape.work_positions) - 1
        if self._tape.work_positions[number] != position:  # It was parked.
            number = bisect_left(self._tape.work_positions, position)
        operand = self._track.operands[number]
        checker = self.checker
        if checker:
            checker.begin(work, position)
        if isinstance(work, RunnableCall):
            self._vector(work, position, operand)
        elif checker:
            self.undefined_result = checker.move(work, position, operand)
        self._tape.effects.append(number)
        if checker and checker.has_seen_values:
            self.is_shareable = False
        if work.gm and work.gm.writes:
            self._context.written_regions.add(work.gm.array.region)
        if checker and work.gm and checker.gm.caches.regions and not self._catching_up:
            checker.gm.note(self._track, number)

    def _vector(self, call: RunnableCall, position: int, scalars: tuple[object, ...]) -> None:
        checker, values = self.checker, self._values
        if checker is None and values is None:
            return
        binding = call.binding
        watcher = checker.watcher_for(call, binding, position, scalars) if checker else None
        visits = {}
        if values and (watcher or binding.observable):
            self.is_shareable = False
            visits = values.run_now(call, scalars, watcher)
        if checker:
            checker.end_vector(call, binding, position, visits)
