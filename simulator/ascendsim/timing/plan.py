"""A tape sorted into the queues of its pipes, with every duration that no other block can change.

A plan is made once for all the blocks that share the tape.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing import cube, units
from ascendsim.timing.vector.vector_time import Share, VectorTimer
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import GmSide, Instruction, Kind, Operand, Work
from ascendsim_isa.tape import NO_CAUSE, Tape

# In a block's arrays of times, the last entry is when the block began.
BEGINNING = NO_CAUSE

# An instruction as its pipe sees it. It is a plain tuple, because there can be millions:
#   its kind and its position;
#   the last instruction before it that its scalar pipe runs itself, and the cycles from the end of
#   that to its issue;
#   a link: for a wait the position of its signal, and for work the number of its operand;
#   cycles: for a wait those from the signal to its end, and for work the least that it takes;
#   and its side in GM if it has one, or else the latency that follows it.
Step = tuple[Kind, int, int, float, int, float, GmSide | float]


class _Fixed(NamedTuple):
    """What is the same wherever an instruction stands on the tape."""

    kind: Kind
    queue: list[Step]
    pipe: Pipe
    issue_cycles: float
    is_work: bool
    cycles: float
    outcome: GmSide | float


class Plan:
    """`shares` has the time of each vector call, by position. Advice changes `causes`."""

    def __init__(
        self, tape: Tape, shares: dict[int, Share], causes: Sequence[int], device: Device
    ) -> None:
        self.tape = tape
        self.shares = shares
        self.causes = causes
        self.queues: dict[Pipe, list[Step]] = {pipe: [] for pipe in tape.group.pipes}
        # By seat: all that the scalar pipe spends on issuing, and the part of that which comes
        # after its own last instruction.
        self.issuing_cycles = [0.0] * tape.group.size
        self.trailing_cycles = [0.0] * tape.group.size
        self._fill_queues(device)

    def _fixed_parts(self, device: Device) -> dict[Instruction, _Fixed]:
        distinct = dict.fromkeys(self.tape.instructions)
        slowed = cube.slowed_by_l1_banks((x for x in distinct if isinstance(x, Work)), device)
        parts = {}
        for instruction in distinct:
            pipe = instruction.pipe
            cycles = 0.0
            outcome: GmSide | float = 0.0
            if isinstance(instruction, Work):
                kind = self.tape.group.seats[pipe.seat].kind
                cycles, latency = units.work_cycles(instruction, kind, device)
                outcome = instruction.gm or latency
            if instruction in slowed:
                cycles *= 1 + device.l1_conflict_share
            cost = units.issue_cycles(instruction, device)
            is_work = isinstance(instruction, Work)
            queue = self.queues[pipe]
            parts[instruction] = _Fixed(
                instruction.kind, queue, pipe, cost, is_work, cycles, outcome
            )
        return parts

    def _fill_queues(self, device: Device) -> None:
        instructions = self.tape.instructions
        fixed = self._fixed_parts(device)
        shares = self.shares
        issued_after = [BEGINNING] * self.tape.group.size
        since_then = self.trailing_cycles
        heard_after: dict[tuple[Instruction, Instruction], float] = {}
        number = 0
        for position, (instruction, link) in enumerate(zip(instructions, self.causes, strict=True)):
            kind, queue, pipe, cost, is_work, cycles, outcome = fixed[instruction]
            if link != NO_CAUSE:
                pair = instructions[link], instruction
                if pair not in heard_after:
                    heard_after[pair] = units.signal_cycles(*pair, device)
                cycles = heard_after[pair]
            elif is_work:
                link = number
                number += 1
                if position in shares:
                    cycles = shares[position].cycles
                    cost = cost if shares[position].leads else 0  # Fused calls are issued as one.
            seat = pipe.seat
            issue = since_then[seat] + cost
            since_then[seat] = issue
            queue.append((kind, position, issued_after[seat], issue, link, cycles, outcome))
            if pipe.is_scalar:
                self.issuing_cycles[seat] += issue
                issued_after[seat] = position
                since_then[seat] = 0.0
        for seat, cycles in enumerate(since_then):
            self.issuing_cycles[seat] += cycles


class Job(NamedTuple):
    """What one launched block has to do."""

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
