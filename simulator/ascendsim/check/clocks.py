"""Vector clocks: what is known to have ended before an instruction starts, whatever the timing."""

from collections.abc import Iterable

from ascendsim_isa.groups import Pipe
from ascendsim_isa.tape import NO_CAUSE, Place, Tape

# For each pipe of a block, the position up to which its instructions have ended. Never changed.
Clock = list[int]

# A block's own clock; and by block, what cross-core flags have told of the others. Never changed.
Stamp = tuple[Clock, dict[int, Clock]]
Stamps = dict[int, Stamp]  # By position.


def covers(stamp: Stamp, own_block: int, place: Place, pipe: Pipe) -> bool:
    """Whether the instruction at `place`, on `pipe`, is known to have ended."""
    own, others = stamp
    clock = own if place.block == own_block else others.get(place.block)
    return clock is not None and clock[pipe.index] >= place.position


def _latest(first: Clock, second: Clock) -> Clock:
    latest = first.copy()
    for index, position in enumerate(second):
        if position > latest[index]:
            latest[index] = position
    return latest


def _merged(first: dict[int, Clock], second: dict[int, Clock]) -> dict[int, Clock]:
    merged = dict(first)
    for block, clock in second.items():
        known = merged.get(block, clock)
        merged[block] = clock if known is clock else _latest(known, clock)
    return merged


def pooled(stamps: Iterable[tuple[int, Stamp]]) -> dict[int, Clock]:
    """All that some cores know together, each given with its block, as a clock for each block."""
    clocks: dict[int, Clock] = {}
    for block, (own, others) in stamps:
        clocks = _merged(clocks, others | {block: own})
    return clocks


def _through(stamp: Stamp, pipe: Pipe, position: int) -> Stamp:
    own = stamp[0].copy()
    own[pipe.index] = position
    return own, stamp[1]


class Clocks:
    """The clocks of one block's pipes. `stamps` keeps that of each piece of work at its start."""

    def __init__(self, block: int, tape: Tape, stamps: Stamps) -> None:
        group = tape.group
        self._instructions = tape.instructions
        self.stamps = stamps
        self._block = block
        self._start = [NO_CAUSE] * len(group.pipes)
        self._now: list[Stamp] = [(self._start, {})] * len(group.pipes)
        self._signals: Stamps = {}  # What their pipe knew, until something waits for them.
        self._scalar_waits: Stamps = {}
        self._inherited = [NO_CAUSE] * len(group.pipes)

    def inherit(self, pipe: Pipe, scalar_wait: int) -> None:
        """Whatever the scalar pipe has waited for precedes all that it issues afterwards."""
        if self._inherited[pipe.index] != scalar_wait:
            self._inherited[pipe.index] = scalar_wait
            self._hear(pipe, self._scalar_waits[scalar_wait])

    def has_waited_for(self, pipe: Pipe, earlier_pipe: Pipe, position: int) -> bool:
        """Whether some sync puts what `pipe` does next after the end of that instruction."""
        own, _ = self._now[pipe.index]
        return own[earlier_pipe.index] >= position

    def begin(self, pipe: Pipe, position: int, overlaps: bool) -> Clock:
        stamp = self._now[pipe.index]
        if not overlaps:
            stamp = _through(stamp, pipe, position - 1)
        self.stamps[position] = stamp
        return stamp[0]

    def barrier(self, pipe: Pipe, position: int) -> None:
        self._now[pipe.index] = _through(self._now[pipe.index], pipe, position)

    def signal(self, pipe: Pipe, position: int) -> None:
        self._signals[position] = self._now[pipe.index]

    def signal_many(self, pipe: Pipe, position: int, ended: int) -> None:
        """For a signal that several waits may hear. It vouches for its pipe up to `ended`."""
        self.stamps[position] = _through(self._now[pipe.index], pipe, ended)

    def wait(self, pipe: Pipe, position: int, cause: int) -> None:
        """`cause` is a signal; or, for a sync of the compiler's, the work itself."""
        if cause != NO_CAUSE:
            stamp = self._signals.pop(cause, None)
            theirs, their_others = stamp or self.stamps[cause]
            own, others = self._now[pipe.index]
            if their_others and their_others is not others:
                others = _merged(others, their_others)
            clock = _latest(own, theirs)
            source = self._instructions[cause].pipe.index
            if cause > clock[source]:
                clock[source] = cause
            self._now[pipe.index] = clock, others
        if pipe.is_scalar:
            self._scalar_waits[position] = self._now[pipe.index]

    def hear_of_own_block(self, pipe: Pipe, signal: int) -> None:
        self._hear(pipe, self.stamps[signal])

    def hear_of_blocks(self, pipe: Pipe, clocks: dict[int, Clock]) -> None:
        others = dict(clocks)
        own = others.pop(self._block, self._start)
        self._hear(pipe, (own, others))

    def _hear(self, pipe: Pipe, stamp: Stamp) -> None:
        own, others = self._now[pipe.index]
        if stamp[1] and stamp[1] is not others:
            others = _merged(others, stamp[1])
        self._now[pipe.index] = _latest(own, stamp[0]), others
