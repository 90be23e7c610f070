"""The syncs between the scalar pipe and the others that the vendor's compiler inserts.

Like the compiler, this looks only at whole operands, so it needs neither values nor the checks,
and gives the same cycles with or without them.
"""

from typing import NamedTuple

from ascendsim_isa.groups import Pipe, Seat
from ascendsim_isa.instructions import ScalarAccess, Wait, Work
from ascendsim_isa.machine import S
from ascendsim_isa.tape import Tape

_LOCAL = -1
# A flag that the kernel waits for was nearly always set a moment before.
_RECENT_INSTRUCTIONS = 8


class _Operand(NamedTuple):
    space: int  # A region of GM, or _LOCAL for the core's own memories.
    start: int
    end: int
    writes: bool

    def collides(self, other: "_Operand") -> bool:
        overlap = self.space == other.space and self.start < other.end and other.start < self.end
        return overlap and (self.writes or other.writes)


class ScalarSync:
    def __init__(self, tape: Tape, seat: Seat) -> None:
        self._tape = tape
        self._scalar = seat.pipes[S]
        self._seen = 0
        self._operands: dict[Work, list[_Operand]] = {}
        pipes = [pipe for pipe in seat.pipes.values() if not pipe.is_scalar]
        # For each pipe: the operands of its work that the scalar pipe has not waited for, with
        # their last position; and the scalar accesses that it has not waited for.
        self._running: dict[Pipe, dict[_Operand, int]] = {pipe: {} for pipe in pipes}
        self._unannounced: dict[Pipe, dict[object, _Operand]] = {pipe: {} for pipe in pipes}

    def awaited_by(self, access: ScalarAccess) -> list[int]:
        """The position of the latest work on each pipe that must end before this access."""
        self._catch_up()
        (mine,) = self._operands_of(access)
        place = access.local.buffer.address if access.local else None
        key = (mine.space, place, mine.writes)
        awaited = []
        for pipe, running in self._running.items():
            blocking = [position for operand, position in running.items() if operand.collides(mine)]
            if blocking:
                awaited.append(max(blocking))
                self._forget(pipe, awaited[-1])
            earlier = self._unannounced[pipe].get(key, mine)
            start = min(earlier.start, mine.start)
            end = max(earlier.end, mine.end)
            self._unannounced[pipe][key] = _Operand(mine.space, start, end, mine.writes)
        return awaited

    def must_announce(self, work: Work) -> bool:
        """Whether `work` must first wait for the scalar pipe's accesses so far."""
        earlier = self._unannounced.get(work.pipe)  # A scalar atomic has no entry.
        if not earlier:
            return False
        for operand in self._operands_of(work):
            if any(map(operand.collides, earlier.values())):
                earlier.clear()
                return True
        return False

    def _operands_of(self, work: Work) -> list[_Operand]:
        if work not in self._operands:
            operands = [_Operand(_LOCAL, *extent) for extent in work.extents]
            if work.gm:
                operands.append(_Operand(work.gm.array.region, 0, 1, work.gm.writes))
            self._operands[work] = operands
        return self._operands[work]

    def _catch_up(self) -> None:
        instructions = self._tape.instructions
        for position in range(self._seen, len(instructions)):
            instruction = instructions[position]
            if instruction.pipe in self._running and isinstance(instruction, Work):
                for operand in self._operands_of(instruction):
                    self._running[instruction.pipe][operand] = position
            elif instruction.pipe is self._scalar and isinstance(instruction, Wait):
                cause = self._tape.causes[position]
                is_recent = cause >= max(0, position - _RECENT_INSTRUCTIONS)
                if is_recent and instructions[cause].pipe in self._running:
                    self._forget(instructions[cause].pipe, cause)
        self._seen = len(instructions)

    def _forget(self, pipe: Pipe, up_to: int) -> None:
        running = self._running[pipe].items()
        self._running[pipe] = {operand: at for operand, at in running if at > up_to}
