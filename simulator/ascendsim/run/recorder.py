"""Writes a block's tape. As each instruction takes effect, it asks the checker, then the values."""

from bisect import bisect_left
from collections.abc import Container

from ascendsim.check.core_checker import CoreChecker
from ascendsim.check.undefined import UndefinedScalar
from ascendsim.execute.calls import RunnableCall
from ascendsim.execute.values import Values
from ascendsim.run.context import Context, Path
from ascendsim.run.inserted_syncs import INSERT_SYNC, LocalSyncs, StartOfInsertion
from ascendsim.run.scalar_sync import ScalarSync
from ascendsim.run.sequencer import Effects, Sequencer
from ascendsim.run.syncs import ordering
from ascendsim_isa.groups import Seat
from ascendsim_isa.instructions import Barrier, Instruction, Reason, ScalarAccess, Wait, Work
from ascendsim_isa.machine import S
from ascendsim_isa.tape import Tape, Track

_CHECKPOINT_INSTRUCTIONS = 10_000
_AUTO_SYNC = "auto_sync"
_STARTERS_OF_SYNCS = frozenset({ScalarAccess, StartOfInsertion})


def _nothing(_subject: object, _position: int) -> None:
    """Without the checks, a sync has no effect but on time."""


class Recorder:
    """Its `path` grows as long as the verdict of the checks depends on the calls alone.

    That ends at a call for which the checks must see values, or other blocks.
    """

    def __init__(
        self, track: Track, values: Values | None, context: Context, ended: Container[int]
    ) -> None:
        track.tape = Tape(context.group)
        self.path = Path(track.tape)
        self.is_shareable = True
        self.undefined_result: UndefinedScalar | None = None  # Of the last scalar read.
        self.checker = None
        if context.gm_checker:
            follows_values = values is not None
            local_bytes = context.space.size_bytes
            self.checker = CoreChecker(track, context.gm_checker, local_bytes, follows_values)
            self.checker.settled = values.settled if values else None
        self._track = track
        self._tape = track.tape
        self._values = values
        self._context = context
        self._sequencer = Sequencer(track.block, track.tape, context, ended, self._effects())
        self._scalar_syncs: dict[int, ScalarSync] = {}  # By seat, from its first scalar access on.
        self._local_syncs: dict[int, LocalSyncs] = {}  # By seat, under insert_sync.
        self._may_insert = False
        if context.options.insert_sync:
            for seat in context.group.seats:
                self._start_inserting(seat)
        self._catching_up = False
        self._counted = 0
        self._checkpoint = 0

    def _effects(self) -> Effects:
        checker = self.checker
        if checker is None:
            return Effects(_nothing, self._work, _nothing, _nothing, _nothing, self._leave_block)
        return Effects(
            after_scalar_wait=checker.clocks.inherit,
            work=self._work,
            signal=checker.signal,
            wait=checker.wait,
            barrier=checker.barrier,
            signal_to_other_blocks=self._leave_block,
        )

    def catch_up(self, calls: list[Instruction | None]) -> None:
        """Records the calls that the block made while it was following another's path."""
        self._catching_up = True
        for call in calls:
            assert call is not None
            self.record(call)
        self._catching_up = False

    def record(self, call: Instruction) -> None:
        if self._may_insert or type(call) in _STARTERS_OF_SYNCS:
            self._insert_syncs(call)
        self._sequencer.add(call)
        if self.is_shareable and not self._sequencer.has_parked:
            self.path.calls.append(call)
        if len(self._tape.instructions) > self._checkpoint:
            self._count_instructions()

    def finish(self) -> None:
        self._sequencer.finish()
        if self.checker:
            self.checker.finish()
        self._count_instructions()
        if self.is_shareable and not self._sequencer.has_parked:
            self.path.calls.append(None)

    def _count_instructions(self) -> None:
        issued = len(self._tape.instructions)
        allowed = self._context.count_instructions(issued - self._counted)
        self._counted = issued
        self._checkpoint = issued + min(allowed, _CHECKPOINT_INSTRUCTIONS)

    def _start_inserting(self, seat: Seat) -> None:
        self._may_insert = True
        self._local_syncs[seat.index] = LocalSyncs(self._tape, seat, self._sequencer.is_parked)

    def _insert_syncs(self, call: Instruction) -> None:
        seat = self._context.group.seats[call.pipe.seat]
        if type(call) is StartOfInsertion:
            self._start_inserting(seat)
        if not isinstance(call, Work):
            return
        local_syncs = self._local_syncs.get(seat.index)
        if local_syncs or self._context.options.auto_sync:
            self._sync_with_the_scalar_pipe(call, seat)
        if local_syncs and not call.pipe.is_scalar:
            self._sync_with_other_work(call, local_syncs)

    def _sync_with_other_work(self, work: Work, syncs: LocalSyncs) -> None:
        interned = self._context.interned[work.pipe.seat]
        for position in syncs.awaited_by(work):
            if self._tape.instructions[position].pipe is work.pipe:
                self._sequencer.add(interned[Barrier, work.pipe, INSERT_SYNC, work.site])
            else:
                wait = interned[Wait, work.pipe, INSERT_SYNC, work.site, Reason.AUTO_SYNC, None]
                self._wait_before_work(wait, position)

    def _sync_with_the_scalar_pipe(self, call: Work, seat: Seat) -> None:
        interned = self._context.interned[seat.index]
        if isinstance(call, ScalarAccess):
            if seat.index not in self._scalar_syncs:
                self._may_insert = True
                self._scalar_syncs[seat.index] = ScalarSync(self._tape, seat)
            for position in self._scalar_syncs[seat.index].awaited_by(call):
                wait = interned[Wait, call.pipe, _AUTO_SYNC, call.site, Reason.AUTO_SYNC, None]
                self._wait_before_work(wait, position)
            return
        scalar_sync = self._scalar_syncs.get(seat.index)
        if scalar_sync and scalar_sync.must_announce(call):
            key = (ordering, seat.pipes[S], call.pipe, _AUTO_SYNC, Reason.AUTO_SYNC, call.site)
            for sync in interned[key]:
                self._sequencer.add(sync)

    def _wait_before_work(self, wait: Wait, cause: int) -> None:
        """Another core may take a turn meanwhile, and its operands then come first."""
        if self._catching_up:
            self._sequencer.add(wait, cause)
            return
        operand = self._track.operands.pop()
        self._sequencer.add(wait, cause)
        self._track.operands.append(operand)

    def _leave_block(self) -> None:
        """A cross-core flag lets other blocks come after what this one has done."""
        self.is_shareable = False
        if self._values:
            self._values.settled()
        if self.checker:
            self.checker.gm.publish(self._track)

    def _work(self, work: Work, position: int) -> None:
        tape = self._tape
        number = len(tape.works) - 1
        if tape.work_positions[number] != position:  # It was parked.
            number = bisect_left(tape.work_positions, position)
        operand = self._track.operands[number]
        checker = self.checker
        if checker:
            checker.begin(work, position)
        if type(work) is RunnableCall:
            self._vector(work, position, operand)
        elif checker:
            self.undefined_result = checker.move(work, position, operand)
        tape.effects.append(number)
        if checker and checker.flow and checker.flow.has_seen_values:
            self.is_shareable = False
        gm = work.gm
        if gm and gm.writes:
            self._context.written_regions.add(gm.array.region)
        if gm and checker and checker.gm.caches.regions and not self._catching_up:
            checker.gm.note(self._track, number)

    def _vector(self, call: RunnableCall, position: int, scalars: tuple[object, ...]) -> None:
        checker = self.checker
        values = self._values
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
