"""The checks of one core. They read what each instruction touches, and compute no values."""

from collections.abc import Sequence

from ascendsim.check.claims import Claims
from ascendsim.check.clocks import Clock, Clocks
from ascendsim.check.global_memory import GlobalChecker
from ascendsim.check.hazards import require_ordered
from ascendsim.check.history import Entry, History
from ascendsim.check.messages import pipe_race
from ascendsim.check.review import review
from ascendsim.check.undefined import DEFINED, Origin, Shadow, UndefinedScalar
from ascendsim.execute.calls import RunnableCall, Scalars
from ascendsim.execute.vector.binding import Binding
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.tasks import Visits, Watcher
from ascendsim_isa.errors import KernelError
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.instructions import (
    CrossCoreFlag,
    Instruction,
    Kind,
    Operand,
    Reason,
    ScalarAccess,
    Signal,
    Sync,
    Touch,
    Wait,
    Work,
)
from ascendsim_isa.machine import S
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.tape import Track
from ascendsim_isa.transfers import Copy

# An access in the history: the index of its pipe, and its position.
_Access = tuple[int, int]


class CoreChecker:
    """For each piece of work: `begin`, then `move`, or `watcher_for` and `end_vector`."""

    def __init__(
        self, track: Track, gm: GlobalChecker, local_bytes: int, follows_values: bool
    ) -> None:
        self.gm = gm
        self.clocks = Clocks(track.core, gm.stamps_of(track.tape))
        self.shadow = Shadow(local_bytes, track.tape.instructions) if follows_values else None
        # Whether a verdict so far has depended on more than the instructions.
        self.has_seen_values = False
        self._track = track
        self._tape = track.tape
        self._history: History[_Access] = History()
        self._claims = Claims(track.tape, local_bytes, gm.warn)
        self._last_across_cores: dict[tuple[Kind, int], int] = {}  # Positions, by id.
        self._touches_of: dict[Work, Sequence[Touch]] = {}
        # Of the work that has begun.
        self._touches: Sequence[Touch] = ()
        self._clock: Clock = []

    def sync(self, instruction: Instruction, position: int) -> None:
        pipe = instruction.pipe
        if isinstance(instruction, Wait):
            self._wait(instruction, position)
        elif not isinstance(instruction, Signal):
            self.clocks.barrier(pipe, position)
        elif instruction.reason is Reason.CROSS_CORE_FLAG:
            self._require_in_order(instruction, position)
            self.clocks.signal_other_cores(pipe, position)
            self.gm.publish(self._track)
        else:
            self.clocks.signal(pipe, position)

    def _wait(self, wait: Wait, position: int) -> None:
        if wait.reason is Reason.CROSS_CORE_FLAG:
            self._require_in_order(wait, position)
            self.clocks.hear_of_cores(
                wait.pipe, self.gm.told_by(self._tape.remote_causes[position])
            )
        cause = self._tape.causes[position]
        self.clocks.wait(wait.pipe, position, cause, self._tape.instructions[cause].pipe)
        if wait.reason is Reason.FREE_BUFFER:
            assert isinstance(wait.subject, Buffer)
            self._claims.renew(wait.subject)
            if self.shadow:
                self.shadow.renew(wait.subject)

    def _require_in_order(self, sync: Sync, position: int) -> None:
        """A counter cannot tell which set raised it, nor which wait it is meant for."""
        assert isinstance(sync.subject, CrossCoreFlag)
        key = (sync.kind, sync.subject.event_id)
        earlier_position = self._last_across_cores.get(key, position)
        earlier = self._tape.instructions[earlier_position]
        self._last_across_cores[key] = position
        if earlier.pipe is S and earlier_position < position:
            return  # Nothing is issued until the scalar pipe's wait has passed.
        if not self.clocks.comes_after(sync.pipe, earlier.pipe, earlier_position):
            raise KernelError(
                "sync",
                f"{sync.name} uses {sync.subject.name} on {earlier.pipe.name} and on "
                f"{sync.pipe.name}, and the two may come in either order",
                places=[(earlier.pipe.name, earlier.site), (sync.pipe.name, sync.site)],
                rule="a cross-core flag is a counter: it does not tell one use from another.",
                fix="give each pipe an id of its own.",
            )

    def begin(self, work: Work, position: int) -> None:
        self._clock = self.clocks.begin(work.pipe, position)
        if work not in self._touches_of:
            review(work, self.gm.warn)
            self._touches_of[work] = work.touches
            self._claims.meet(self._touches_of[work])
        self._touches = self._touches_of[work]
        for touch in self._touches:
            self._require_no_race(touch, work, position)
        if self._claims.any_overlap:
            self._claims.follow(work, self._touches)

    def _require_no_race(self, touch: Touch, work: Work, position: int) -> None:
        clock = self._clock
        pipe = work.pipe.index
        near = self._history.add(touch.footprint, touch.writes, pipe, (pipe, position))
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
                raise pipe_race(self._tape, *sides, touch.buffer.name, span)

    def move(self, work: Work, position: int, operand: Operand) -> UndefinedScalar | None:
        """Follows undefined bytes through a copy or a scalar access. Returns one that is read."""
        if self.shadow is None:
            return None
        if isinstance(work, ScalarAccess):
            return self._scalar(self.shadow, work, operand)
        assert isinstance(work, Copy)
        self._copy(self.shadow, work, position, operand)
        return None

    def _copy(self, shadow: Shadow, copy: Copy, position: int, offset: int) -> None:
        gm = copy.gm
        for buffer, part, writes in self._touches:
            if writes:
                shadow.define(part)
            elif shadow.holds_undefined(part):
                raise shadow.error(part, buffer, copy, f"{gm.array.name} in GM")
        if copy.padding and copy.padding.value is None:
            shadow.mark_padding(copy)
        if gm.array.blank and (gm.atomic or not gm.writes):
            self._read_blank(shadow, copy, position, offset)

    def _read_blank(self, shadow: Shadow, copy: Copy, position: int, offset: int) -> None:
        self.has_seen_values = True
        gm = copy.gm
        first = copy.address + (copy.padding.left_bytes if copy.padding else 0)
        for burst in range(gm.number):
            far = offset + burst * gm.pitch
            for start, untouched in self.gm.unwritten(gm.array, far, far + gm.length):
                origin = _blank_origin(gm.array, copy)
                if gm.atomic:
                    # It counts as done, so that a race with whoever fills those bytes is found.
                    self._tape.effects.append(self._tape.work_positions.index(position))
                    raise UndefinedScalar(origin).reaching("an atomic", copy.site, "undefined GM")
                near = first + burst * copy.pitch + start - far
                shadow.codes[near : near + len(untouched)][untouched] = shadow.code_of(origin)
                shadow.doubt(near, near + len(untouched))

    def _scalar(
        self, shadow: Shadow, access: ScalarAccess, operand: Operand
    ) -> UndefinedScalar | None:
        if access.gm:
            array = access.gm.array
            if access.writes or not array.blank:
                return None
            self.has_seen_values = True
            if any(self.gm.unwritten(array, operand, operand + access.gm.length)):
                return UndefinedScalar(_blank_origin(array, access))
            return None
        ((buffer, part, writes),) = self._touches
        if writes:
            is_undefined = isinstance(operand, UndefinedScalar)
            code = shadow.code_of(operand.origin) if is_undefined else DEFINED
            shadow.fill(part.start, part.end, code)
        elif shadow.holds_undefined(part):
            self.has_seen_values = True
            size_bytes = part.end - part.start
            return UndefinedScalar(shadow.on_reading(part.start, size_bytes, buffer, access.site))
        return None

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
            return shadow.watching(call)
        for _, part, writes in self._touches:
            if writes:
                shadow.define(part)
            elif shadow.holds_undefined(part):
                return shadow.watching(call)
        return None

    def end_vector(
        self, call: RunnableCall, binding: Binding, position: int, visits: dict[Access, Visits]
    ) -> None:
        for visited in visits.values():
            used: Footprint | None = visited.footprint(call)
            if used:
                touch = Touch(call.buffers[visited.reach.pointer], used, visited.reach.writes)
                self._require_no_race(touch, call, position)
                self._claims.meet([touch])
                self._claims.follow(call, [touch])
        layout = binding.checked
        if not layout.hazard_free:
            require_ordered(call, layout, visits, self.gm.warn)


def _blank_origin(array: GmArray, read: Instruction) -> Origin:
    cause = f"{array.name} came from ascendsim.empty, and nothing has written that part of it"
    fix = (
        "check the offset and length of this read, and that the kernel or the host writes that "
        "part first. Pass np.zeros only for a sum that is meant to start from zero."
    )
    return Origin(cause, fix, (("loaded", read.site),))
