"""A tape sorted into the queues of its pipes, with every duration that no other core can change.

A plan is made once for all the cores that share the tape.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing import units
from ascendsim.timing.vector.vector_time import Share, VectorTimer
from ascendsim_isa.instructions import GmSide, Kind, Operand, Work
from ascendsim_isa.machine import Pipe, S
from ascendsim_isa.tape import NO_CAUSE, Tape

# In a block's arrays of times, the last entry is when the block began, and the one before it is
# when it ended.
BEGINNING = NO_CAUSE
ENDING = -2


# An instruction as its pipe sees it. It is a plain tuple, because there can be millions:
#   its kind and its position;
#   the last instruction before it that the scalar pipe runs itself, and the cycles from the end of
#   that to its issue;
#   a link: for a wait the position of its signal, and for work the number of its operand;
#   cycles: for a wait those from the signal to its end, and for work the least that it takes;
#   and its side in GM, if it has one.
Step = tuple[Kind, int, int, float, int, float, GmSide | None]


class Plan:
    """`shares` has the time of each vector call, by position. Advice changes `causes`."""

    def __init__(
        self, tape: Tape, shares: dict[int, Share], causes: Sequence[int], device: Device
    ) -> None:
        self.tape = tape
        self.shares = shares
        self.causes = causes
        self.queues: dict[Pipe, list[Step]] = {pipe: [] for pipe in tape.kind.pipes}
        self.issuing_cycles = 0.0  # All that the scalar pipe spends on issuing.
        self.trailing_cycles = 0.0  # The part of that after its own last instruction.
        self._fill_queues(device)

    def _fill_queues(self, device: Device) -> None:
        instructions = self.tape.instructions
        distinct = dict.fromkeys(instructions)
        issue_costs = {x: units.issue_cycles(x, device) for x in distinct}
        least_cycles = {x: _least_cycles(x, device) for x in distinct if isinstance(x, Work)}
        shares = self.shares
        issued_after = BEGINNING
        since_then = 0.0
        number = 0
        for position, (instruction, link) in enumerate(zip(instructions, self.causes, strict=True)):
            cost = issue_costs[instruction]
            cycles = 0.0
            gm = None
            if link != NO_CAUSE:
                cycles = units.signal_cycles(instructions[link], instruction, device)
            elif isinstance(instruction, Work):
                gm = instruction.gm
                link = number
                number += 1
                cycles = least_cycles[instruction]
                if position in shares:
                    cycles = shares[position].cycles
                    cost = cost if shares[position].leads else 0  # Fused calls are issued as one.
            since_then += cost
            step = (instruction.kind, position, issued_after, since_then, link, cycles, gm)
            self.queues[instruction.pipe].append(step)
            if instruction.pipe is S:
                self.issuing_cycles += since_then
                issued_after = position
                since_then = 0.0
        self.issuing_cycles += since_then
        self.trailing_cycles = since_then


def _least_cycles(work: Work, device: Device) -> float:
    if work.gm and work.kind is Kind.COPY:
        return units.streaming_cycles(work.gm, device)
    return 0.0


class Block(NamedTuple):
    """What one launched core has to do."""

    plan: Plan
    operands: Sequence[Operand]


class Planner:
    def __init__(self, device: Device, fusion: bool) -> None:
        self._device = device
        self._timer = VectorTimer(device, fusion)
        self._plans: dict[Tape, Plan] = {}

    def knows(self, tape: Tape) -> bool:
        return tape in self._plans

    def plan(self, tape: Tape) -> Plan:
        if tape not in self._plans:
            shares = self._timer.shares(tape)
            self._plans[tape] = Plan(tape, shares, tape.causes, self._device)
        return self._plans[tape]
