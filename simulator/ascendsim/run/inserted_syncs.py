"""The syncs that `insert_sync` puts between the pipes of a core, other than the scalar one.

Work waits for the earlier work of its core that touches the same bytes, unless both only read.
Only the calls and their offsets decide that, so the cycles are the same with or without values and
checks. Nothing is inserted between two cores.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ascendsim.check.history import History
from ascendsim.execute.calls import RunnableCall
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.groups import Pipe, Seat
from ascendsim_isa.instructions import Barrier, Reason, Signal, Wait, Work
from ascendsim_isa.intervals import Intervals
from ascendsim_isa.machine import S
from ascendsim_isa.rearranging.work import OpenEnded
from ascendsim_isa.tape import NO_CAUSE, Tape

INSERT_SYNC = "insert_sync"
# Their waits do not vouch for all the earlier work of a pipe of this core.
_NOT_FOLLOWED = (Reason.CROSS_CORE_FLAG, Reason.UNIT_FLAG)

# For each pipe, the position up to which its instructions have ended. Never changed.
_Clock = dict[Pipe, int]


class StartOfInsertion(Barrier):
    """From here on, this core's syncs are inserted, though its launch did not ask for that."""

    __slots__ = ()


class _Access(NamedTuple):
    footprint: Footprint
    writes: bool


def _accesses_of(work: Work) -> list[_Access]:
    """Where data decides which bytes work touches, its whole operands count."""
    is_exact = not isinstance(work, OpenEnded)
    if isinstance(work, RunnableCall):
        is_exact = work.binding.plain and not work.binding.observable
    if not is_exact:
        extents = sorted(work.extents, key=lambda extent: extent.writes)
        return [_Access(Footprint(start, end), writes) for start, end, writes in extents]
    return [_Access(part, writes) for _, part, writes in work.touches]


def _latest(first: _Clock, second: _Clock) -> _Clock:
    return {pipe: max(position, second[pipe]) for pipe, position in first.items()}


class LocalSyncs:
    """For a core's own memories. It reads the tape, so that it repeats no sync of the kernel's."""

    def __init__(self, tape: Tape, seat: Seat, is_parked: Callable[[int], bool]) -> None:
        self._tape = tape
        self._is_parked = is_parked
        self._scalar = seat.pipes[S]
        self._seen = len(tape.instructions)
        self._history: History[int] = History()
        self._accesses: dict[Work, list[_Access]] = {}
        start = dict.fromkeys(seat.pipes.values(), NO_CAUSE)
        self._clocks = dict.fromkeys(start, start)
        self._known_at: dict[int, _Clock] = {}  # What each signal and piece of work comes after.

    def awaited_by(self, work: Work) -> Iterator[int]:
        """The positions of the work that must end first. The caller adds a sync for each."""
        latest: dict[Pipe, int] = {}
        self._catch_up()
        for position in self._rivals(work):
            pipe = self._tape.instructions[position].pipe
            if pipe is not work.pipe or work.overlaps:
                latest[pipe] = max(position, latest.get(pipe, NO_CAUSE))
        # A wait for the latest often orders the others too.
        for position in sorted(latest.values(), reverse=True):
            self._catch_up()
            if self._clocks[work.pipe][self._tape.instructions[position].pipe] < position:
                yield position

    def _rivals(self, work: Work) -> Iterator[int]:
        for footprint, writes in self._accesses_of(work):
            for theirs, _, position in self._history.near(footprint, writes):
                # Work behind a wait whose set comes later is in an order of the kernel's making.
                if footprint.shared(theirs) and not self._is_parked(position):
                    yield position

    def _accesses_of(self, work: Work) -> list[_Access]:
        if work not in self._accesses:
            self._accesses[work] = _accesses_of(work)
        return self._accesses[work]

    def _catch_up(self) -> None:
        instructions = self._tape.instructions
        for position in range(self._seen, len(instructions)):
            instruction = instructions[position]
            pipe = instruction.pipe
            if pipe not in self._clocks:
                continue
            if isinstance(instruction, Wait):
                self._hear(instruction, self._tape.causes[position])
            elif isinstance(instruction, Barrier):
                self._clocks[pipe] = self._clocks[pipe] | {pipe: position}
            elif isinstance(instruction, Signal) or pipe is not self._scalar:
                self._known_at[position] = self._clocks[pipe]
            if isinstance(instruction, Work) and pipe is not self._scalar:
                for footprint, writes in self._accesses_of(instruction):
                    self._history.add(footprint, writes, pipe.index, position)
        self._seen = len(instructions)

    def _hear(self, wait: Wait, cause: int) -> None:
        if wait.reason in _NOT_FOLLOWED or cause not in self._known_at:
            return
        heard = self._known_at[cause] | {self._tape.instructions[cause].pipe: cause}
        # What the scalar pipe has waited for precedes all that it issues afterwards.
        hearers = list(self._clocks) if wait.pipe is self._scalar else [wait.pipe]
        for pipe in hearers:
            self._clocks[pipe] = _latest(self._clocks[pipe], heard)


class GmSyncs:
    """For GM. Blocks that share a tape differ in their offsets, so each core decides for itself."""

    def __init__(self, seat: Seat) -> None:
        self._pipes = [pipe for pipe in seat.pipes.values() if not pipe.is_scalar]
        # By a pair of pipes: the bytes that the first has read, and written, since the second last
        # waited for it.
        self._read: defaultdict[tuple[Pipe, Pipe], Intervals] = defaultdict(Intervals)
        self._written: defaultdict[tuple[Pipe, Pipe], Intervals] = defaultdict(Intervals)

    def awaited_by(self, work: Work, offset: int) -> list[Pipe]:
        """The pipes whose earlier work must end first. The caller adds a sync for each."""
        assert work.gm is not None
        start = work.gm.array.address + offset
        end = start + work.gm.reach_bytes
        awaited = []
        for pipe in self._pipes:
            pair = (pipe, work.pipe)
            follows_write = self._written[pair].meets(start, end)
            if follows_write or (work.gm.writes and self._read[pair].meets(start, end)):
                awaited.append(pipe)
                self._read.pop(pair, None)
                self._written.pop(pair)
        touched = self._written if work.gm.writes else self._read
        for pipe in self._pipes:
            touched[work.pipe, pipe].add(start, end)
        return awaited
