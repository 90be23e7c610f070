"""The syncs between the scalar pipe and the others that the vendor's compiler inserts.

Like the compiler, this looks only at whole operands, so it needs neither values nor the checks,
and gives the same cycles with or without them.
"""

from collections.abc import Iterator

from ascendsim.execute.dma import padded_rows
from ascendsim_isa.instructions import (
    MTE2,
    PIPES,
    Copy,
    GmArray,
    Instruction,
    S,
    ScalarAccess,
    VectorCall,
    Wait,
)

# A space (-1 for UB, else a GM region), a byte range in it, and whether it is written.
Operand = tuple[int, int, int, bool]
_UB = -1


def _operands(instruction: Instruction) -> Iterator[Operand]:
    if isinstance(instruction, Copy):
        number, length, pitch = padded_rows(instruction)
        start, loads = instruction.address, instruction.pipe == MTE2
        yield _UB, start, start + (number - 1) * pitch + length, loads
        yield instruction.array.region, 0, 1, not loads
    elif isinstance(instruction, VectorCall):
        program, spans = instruction.program, instruction.spans
        for pointer in program.reads | program.writes:
            yield _UB, spans[2 * pointer], spans[2 * pointer + 1], pointer in program.writes


def _operand(access: ScalarAccess) -> Operand:
    if isinstance(access.place, GmArray):
        return access.place.region, 0, 1, access.writes
    return _UB, access.address, access.address + access.dtype.sizeof(), access.writes


def _collide(a: Operand, b: Operand) -> bool:
    return a[0] == b[0] and a[1] < b[2] and b[1] < a[2] and (a[3] or b[3])


class ScalarSync:
    def __init__(self, stream: list[Instruction]) -> None:
        self._stream, self._seen = stream, 0
        # For each pipe, the operands of work that the scalar pipe has not waited for, and back.
        self._running: list[dict[Operand, tuple[int, Instruction]]] = [{} for _ in PIPES]
        self._unannounced: list[dict[object, Operand]] = [{} for _ in PIPES]

    def awaited_by(self, access: ScalarAccess) -> list[Instruction]:
        """The latest instruction on each pipe that must end before this access."""
        self._catch_up()
        mine, awaited = _operand(access), []
        for pipe, running in enumerate(self._running):
            if blocking := [work for operand, work in running.items() if _collide(operand, mine)]:
                position, instruction = max(blocking, key=lambda work: work[0])
                self._forget(pipe, position)
                awaited.append(instruction)
            if pipe != S:
                key = (access.place, access.writes)
                _, start, end, _ = self._unannounced[pipe].get(key, mine)
                self._unannounced[pipe][key] = (
                    mine[0],
                    min(start, mine[1]),
                    max(end, mine[2]),
                    mine[3],
                )
        return awaited

    def must_announce(self, work: Instruction) -> bool:
        """Whether `work` must first wait for the scalar pipe's accesses so far."""
        earlier = self._unannounced[work.pipe]
        if earlier and any(_collide(a, b) for a in _operands(work) for b in earlier.values()):
            earlier.clear()
            return True
        return False

    def _catch_up(self) -> None:
        for position in range(self._seen, len(self._stream)):
            instruction = self._stream[position]
            for operand in _operands(instruction):
                self._running[instruction.pipe][operand] = position, instruction
            if isinstance(instruction, Wait) and instruction.pipe == S and instruction.signal:
                signal = instruction.signal
                # A flag that the kernel waits for was nearly always set a moment before.
                recent = self._stream[max(0, position - 8) : position]
                if signal in recent:
                    self._forget(signal.pipe, position - len(recent) + recent.index(signal))
        self._seen = len(self._stream)

    def _forget(self, pipe: int, up_to: int) -> None:
        running = self._running[pipe]
        self._running[pipe] = {x: work for x, work in running.items() if work[0] > up_to}
