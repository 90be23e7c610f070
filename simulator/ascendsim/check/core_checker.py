"""The checks of one block. They read what each instruction touches, and compute no values."""

from collections.abc import Sequence

from ascendsim.check import rearranging
from ascendsim.check.claims import Claims
from ascendsim.check.clocks import Clock, Clocks
from ascendsim.check.cube_flow import CubeFlow
from ascendsim.check.cube_review import CubeReview
from ascendsim.check.flow import Flow
from ascendsim.check.global_memory import GlobalChecker
from ascendsim.check.hazards import require_ordered
from ascendsim.check.history import Entry, History
from ascendsim.check.messages import pipe_race
from ascendsim.check.review import review
from ascendsim.check.undefined import Shadow, UndefinedScalar
from ascendsim.check.watcher import CallWatcher
from ascendsim.execute.calls import RunnableCall, Scalars
from ascendsim.execute.vector.binding import Binding
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.tasks import Visits, Watcher
from ascendsim_isa.errors import KernelError
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.grid_copies import GridCopy
from ascendsim_isa.instructions import (
    CrossCoreFlag,
    Discard,
    Instruction,
    Operand,
    Reason,
    ScalarAccess,
    ScalarAtomic,
    Signal,
    Sync,
    Touch,
    UnitFlags,
    Wait,
    Work,
)
from ascendsim_isa.machine import AIC, L0C, L1
from ascendsim_isa.places import Buffer
from ascendsim_isa.rearranging.work import OpenEnded, Rearrangement
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK, Track
from ascendsim_isa.transfers import Copy

# An access in the history: the index of its pipe, and its position.
_Access = tuple[int, int]

# Named here, since looking up a member of an Enum is slow, and every wait comes this way.
_CROSS_CORE_FLAG = Reason.CROSS_CORE_FLAG
_FREE_BUFFER = Reason.FREE_BUFFER
_UNIT_FLAG = Reason.UNIT_FLAG
_HEARD_BY_MANY = (Reason.CROSS_CORE_FLAG, Reason.UNIT_FLAG)


class CoreChecker:
    """For each piece of work: `begin`, then `move`, or `watcher_for` and `end_vector`."""

    def __init__(
        self, track: Track, gm: GlobalChecker, local_bytes: int, follows_values: bool
    ) -> None:
        group = track.tape.group
        self.gm = gm
        self.clocks = Clocks(track.block, track.tape, gm.stamps_of(track.tape))
        self.shadow = None
        self.settled: rearranging.Settled | None = None  # Set where there are values.
        self.flow = None
        self._cube_flow = None
        if follows_values:
            self.shadow = Shadow(local_bytes, track.tape.instructions)
            self.flow = Flow(self.shadow, gm, track.tape)
            self._cube_flow = CubeFlow(self.flow, gm.warn)
        self._cube_review = None
        if group.seats_of(AIC):
            self._cube_review = CubeReview(self.clocks, local_bytes, gm.warn)
        self._track = track
        self._tape = track.tape
        self._history: History[_Access] = History()
        self._claims = Claims(track.tape, local_bytes, gm.warn)
        # For the sets of each cross-core flag, and for its waits: the position of the latest.
        self._last_across_cores: dict[object, int] = {}
        # For each piece of work that has run before: its `touches` and `overlaps`.
        self._known: dict[Work, tuple[Sequence[Touch], bool]] = {}
        self._written_by_others: list[Footprint] = []
        # The last Fixpipe with a unit flag. Its read of L0C is filed at the position of its wait,
        # so that a clock can cover that read and not yet its write.
        self._flagged_drain: Work | None = None
        self._drain_wait = NO_CAUSE
        # Of the work that has begun.
        self._touches: Sequence[Touch] = ()
        self._clock: Clock = []

    def signal(self, signal: Signal, position: int) -> None:
        if signal.reason not in _HEARD_BY_MANY:
            self.clocks.signal(signal.pipe, position)
            return
        if signal.reason is Reason.CROSS_CORE_FLAG:
            self._require_in_order(signal, position)
        # A Fixpipe empties a unit when it has read it. Its result lands later.
        subject = signal.subject
        is_early = isinstance(subject, UnitFlags) and subject.work and not subject.full
        ended = self._drain_wait if is_early else position
        self.clocks.signal_many(signal.pipe, position, ended)

    def wait(self, wait: Wait, position: int) -> None:
        reason = wait.reason
        if reason is _CROSS_CORE_FLAG:
            self._hear_of_other_cores(wait, position)
        elif reason is _FREE_BUFFER:
            assert isinstance(wait.subject, Buffer)
            self._renew(wait.subject)
        elif reason is _UNIT_FLAG:
            self._hear_of_unit_flags(wait, position)
            return
        self.clocks.wait(wait.pipe, position, self._tape.causes[position])

    def _hear_of_unit_flags(self, wait: Wait, position: int) -> None:
        assert isinstance(wait.subject, UnitFlags)
        cause = self._tape.causes[position]
        if cause != NO_CAUSE:
            self.clocks.hear_of_own_block(wait.pipe, cause)
        if wait.subject.full:
            self._flagged_drain = wait.subject.work
            self._drain_wait = position

    def barrier(self, barrier: Instruction, position: int) -> None:
        self.clocks.barrier(barrier.pipe, position)
        if type(barrier) is Discard:
            self._renew(barrier.buffer)

    def _renew(self, buffer: Buffer) -> None:
        """A queue hands out a buffer with nothing in it, unless another core may fill it early."""
        self._claims.renew(buffer)
        if self.shadow is None:
            return
        end = buffer.address + buffer.size_bytes
        for part in self._written_by_others:
            if part.start < end and buffer.address < part.end:
                return
        self.shadow.renew(buffer)

    def _hear_of_other_cores(self, wait: Wait, position: int) -> None:
        self._require_in_order(wait, position)
        sets = self._tape.remote_causes[position]
        if sets[0].block != OWN_BLOCK:
            self.clocks.hear_of_blocks(wait.pipe, self.gm.told_by(sets))
            return
        for place in sets:
            self.clocks.hear_of_own_block(wait.pipe, place.position)

    def _require_in_order(self, sync: Sync, position: int) -> None:
        """A counter cannot tell which set raised it, nor which wait it is meant for."""
        assert isinstance(sync.subject, CrossCoreFlag)
        key = (sync.kind, sync.channel)
        earlier_position = self._last_across_cores.get(key, position)
        earlier = self._tape.instructions[earlier_position]
        self._last_across_cores[key] = position
        if earlier.pipe is sync.pipe:
            return
        if earlier.pipe.is_scalar and earlier_position < position:
            return  # Nothing is issued until the scalar pipe's wait has passed.
        if not self.clocks.has_waited_for(sync.pipe, earlier.pipe, earlier_position):
            raise KernelError(
                "sync",
                f"{sync.name} uses {sync.subject.name} on {earlier.pipe.name} and on "
                f"{sync.pipe.name}, and the two may come in either order",
                places=[(earlier.pipe.name, earlier.site), (sync.pipe.name, sync.site)],
                rule="a cross-core flag is a counter: it does not tell one use from another.",
                fix="give each pipe an id of its own.",
            )

    def begin(self, work: Work, position: int) -> None:
        if work not in self._known:
            review(work, self.gm.warn)
            touches = work.touches
            self._known[work] = touches, work.overlaps
            self._claims.meet(work, touches)
            memories = self._tape.group.seats[work.pipe.seat].kind.memories
            for buffer, part, writes in touches:
                if writes and buffer.memory not in memories:
                    self._written_by_others.append(part)
        self._touches, overlaps = self._known[work]
        self._clock = self.clocks.begin(work.pipe, position, overlaps)
        for touch in self._touches:
            if work is self._flagged_drain and touch.buffer.memory is L0C:
                self._require_no_race(touch, work, self._drain_wait)
            else:
                self._require_no_race(touch, work, position)
        if self._claims.any_overlap:
            self._claims.follow(work, self._touches)

    def _require_no_race(self, touch: Touch, work: Work, position: int) -> None:
        clock = self._clock
        pipe = work.pipe.index
        _, footprint, writes = touch
        near = self._history.add(footprint, writes, pipe, (pipe, position))
        for _, _, (other_pipe, other) in near:
            if clock[other_pipe] < other and other != position:
                self._examine(touch, position, near)
                return

    def _examine(self, touch: Touch, position: int, near: list[Entry[_Access]]) -> None:
        """The latest access is the one to name: a sync with it often orders the others too."""
        clock = self._clock
        for theirs, wrote, (other_pipe, other) in reversed(near):
            if clock[other_pipe] >= other or other == position:
                continue
            shared = touch.footprint.shared(theirs)
            if shared:
                base = touch.buffer.address
                span = shared.start - base, shared.end - base
                sides = (other, wrote), (position, touch.writes)
                raise pipe_race(self._tape, *sides, touch.buffer, span)

    def move(self, work: Work, position: int, operand: Operand) -> UndefinedScalar | None:
        """Follows undefined bytes through any work but a vector call. Returns one that is read."""
        if self._cube_review:
            self._cube_review.see(work, position)
        if self.flow is None or self._cube_flow is None:
            if isinstance(work, OpenEnded):
                self._require_no_race(work.possible_write, work, position)
            return None
        if isinstance(work, ScalarAccess):
            return self.flow.scalar(work, operand)
        if not isinstance(work, Copy):
            if isinstance(work, GridCopy):
                self.flow.grid_copy(work, self._touches, position, operand)
            elif isinstance(work, ScalarAtomic):
                self.flow.require_written(work, position, operand)
            elif isinstance(work, Rearrangement):
                self._rearrange(work, position, self.flow)
            else:
                self._cube_flow.follow(work, self._touches, position, operand)
            return None
        if work.buffer.memory is L1:
            self._cube_flow.stale.wrote(work, self._touches[0].footprint)
        self.flow.copy(work, self._touches, position, operand)
        return None

    def _rearrange(self, work: Rearrangement, position: int, flow: Flow) -> None:
        assert self.settled is not None
        filled = None
        if isinstance(work, OpenEnded):
            filled = rearranging.filled_by(work, flow, self.settled)
        if filled:
            self._meet_late(filled, work, position)
        rearranging.follow(work, filled, flow, self.settled)

    def _meet_late(self, touch: Touch, work: Work, position: int) -> None:
        """For bytes that only the data could tell."""
        self._require_no_race(touch, work, position)
        self._claims.meet(work, [touch])
        self._claims.follow(work, [touch])

    def finish(self) -> None:
        if self._cube_review:
            self._cube_review.finish()

    def watcher_for(
        self, call: RunnableCall, binding: Binding, position: int, scalars: Scalars
    ) -> Watcher | None:
        """If the footprints cannot tell what the call leaves defined, it must run under this."""
        shadow = self.shadow
        if shadow is None:
            for pointer, part, writes in binding.possible_stores:
                self._require_no_race(Touch(call.buffers[pointer], part, writes), call, position)
            return None
        if not binding.plain or (scalars and UndefinedScalar in map(type, scalars)):
            return CallWatcher(shadow, call)
        for _, part, writes in self._touches:
            if writes:
                shadow.define(part)
            elif shadow.holds_undefined(part):
                return CallWatcher(shadow, call)
        return None

    def end_vector(
        self, call: RunnableCall, binding: Binding, position: int, visits: dict[Access, Visits]
    ) -> None:
        for visited in visits.values():
            used: Footprint | None = visited.footprint(call)
            if used:
                touch = Touch(call.buffers[visited.reach.pointer], used, visited.reach.writes)
                self._meet_late(touch, call, position)
        if self.shadow and call.program.scratch_pointers:
            for pointer, part, writes in binding.touches:
                if writes and pointer in call.program.scratch_pointers:
                    self.shadow.mark_scratch(part, call.site)
        layout = binding.checked
        if not layout.hazard_free:
            require_ordered(call, layout, visits, self.gm.warn)
