"""Vector clocks: what is known to have ended before an instruction starts, whatever the timing."""

from ascendsim_isa.machine import PIPES, Pipe, S
from ascendsim_isa.tape import NO_CAUSE, Place

# For each pipe of a core, the position up to which its instructions have ended. Never changed.
Clock = list[int]
_START: Clock = [NO_CAUSE] * len(PIPES)
_INDEXES = tuple(pipe.index for pipe in PIPES)


# A core's own clock; and by core, what cross-core flags have told of the others. Never changed.
Stamp = tuple[Clock, dict[int, Clock]]
Stamps = dict[int, Stamp]  # By position.


def covers(stamp: Stamp, own_core: int, place: Place, pipe: Pipe) -> bool:
    """Whether the instruction at `place`, on `pipe`, is known to have ended."""
    own, others = stamp
    clock = own if place.core == own_core else others.get(place.core, _START)
    return clock[pipe.index] >= place.position


def _latest(first: Clock, second: Clock) -> Clock:
    latest = first.copy()
    for index in _INDEXES:
        if second[index] > latest[index]:
            latest[index] = second[index]
    return latest


def _merged(first: dict[int, Clock], second: dict[int, Clock]) -> dict[int, Clock]:
    merged = dict(first)
    for core, clock in second.items():
        known = merged.get(core, clock)
        merged[core] = clock if known is clock else _latest(known, clock)
    return merged


def pooled(stamps: dict[int, Stamp]) -> dict[int, Clock]:
    """All that some cores know together, as a clock for each core."""
    clocks = {core: own for core, (own, _) in stamps.items()}
    for _, others in stamps.values():
        clocks = _merged(clocks, others)
    return clocks


def _through(stamp: Stamp, pipe: Pipe, position: int) -> Stamp:
    own = stamp[0].copy()
    own[pipe.index] = position
    return own, stamp[1]


class Clocks:
    """The clocks of one core's pipes. `stamps` keeps that of each piece of work at its start."""

    def __init__(self, core: int, stamps: Stamps) -> None:
        self.stamps = stamps
        self._core = core
        self._now: list[Stamp] = [(_START, {})] * len(PIPES)
        self._signals: Stamps = {}  # Those that nothing has waited for yet.
        self._scalar_waits: Stamps = {}
        self._inherited = [NO_CAUSE] * len(PIPES)

    def inherit(self, pipe: Pipe, scalar_wait: int) -> None:
        """Whatever the scalar pipe has waited for precedes all that it issues afterwards."""
        if self._inherited[pipe.index] != scalar_wait:
            self._inherited[pipe.index] = scalar_wait
            self._hear(pipe, self._scalar_waits[scalar_wait])

    def comes_after(self, pipe: Pipe, earlier_pipe: Pipe, position: int) -> bool:
        """Whether what `pipe` does next follows a signal or a wait that has taken effect."""
        if earlier_pipe is pipe:
            return True
        own, _ = self._now[pipe.index]
        return own[earlier_pipe.index] >= position

    def begin(self, pipe: Pipe, position: int) -> Clock:
        stamp = self._now[pipe.index]
        if not pipe.overlaps:
            stamp = _through(stamp, pipe, position - 1)
        self.stamps[position] = stamp
        return stamp[0]

    def barrier(self, pipe: Pipe, position: int) -> None:
        self._now[pipe.index] = _through(self._now[pipe.index], pipe, position)

    def signal(self, pipe: Pipe, position: int) -> None:
        self._signals[position] = _through(self._now[pipe.index], pipe, position)

    def signal_other_cores(self, pipe: Pipe, position: int) -> None:
        self.stamps[position] = _through(self._now[pipe.index], pipe, position)

    def wait(self, pipe: Pipe, position: int, cause: int, cause_pipe: Pipe) -> None:
        """`cause` is a signal; or, for a sync of the compiler's, the work itself."""
        if cause in self._signals:
            self._hear(pipe, self._signals.pop(cause))
        elif cause != NO_CAUSE:
            self._hear(pipe, _through(self.stamps[cause], cause_pipe, cause))
        if pipe is S:
            self._scalar_waits[position] = self._now[pipe.index]

    def hear_of_cores(self, pipe: Pipe, clocks: dict[int, Clock]) -> None:
        others = dict(clocks)
        own = others.pop(self._core, _START)
        self._hear(pipe, (own, others))

    def _hear(self, pipe: Pipe, stamp: Stamp) -> None:
        own, others = self._now[pipe.index]
        if stamp[1] and stamp[1] is not others:
            others = _merged(others, stamp[1])
        self._now[pipe.index] = _latest(own, stamp[0]), others
