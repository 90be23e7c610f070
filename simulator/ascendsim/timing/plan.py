"""A tape sorted into the queues of its pipes, with every duration that no other block can change.

A plan is made once for all the blocks that share the tape.
"""

import functools
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ascendsim.device import Device
from ascendsim.timing import l1_banks, units
from ascendsim.timing.queues import Queues
from ascendsim.timing.vector.rearranging import rearrangement_shares
from ascendsim.timing.vector.vector_time import Share, VectorTimer
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import GmSide, Instruction, Kind, Operand, Reason, Wait, Work
from ascendsim_isa.machine import S
from ascendsim_isa.tape import NO_CAUSE, Tape

# In a block's arrays of times, the last entry is when the block began.
BEGINNING = NO_CAUSE


class Action(Enum):
    """What a pipe does with a step."""

    SIGNAL = auto()
    WAIT = auto()
    COPY_WITH_GM = auto()
    WORK = auto()
    WAIT_FOR_CORES = auto()
    SCALAR_ACCESS = auto()
    BARRIER = auto()
    RENDEZVOUS = auto()
    # No instruction: those that follow are issued after one that the scalar pipe runs itself.
    FOLLOW_SCALAR = auto()


_ACTIONS = {
    Kind.SIGNAL: Action.SIGNAL,
    Kind.WAIT: Action.WAIT,
    Kind.SCALAR: Action.SCALAR_ACCESS,
    Kind.BARRIER: Action.BARRIER,
    Kind.RENDEZVOUS: Action.RENDEZVOUS,
}

# An instruction as its pipe sees it. It is a plain tuple, because there can be millions:
#   the action and the position;
#   the cycles to its issue, from the end of the last instruction that its scalar pipe ran itself;
#   a link: for a wait the position of its signal, and for work the number of its operand;
#   cycles: for a wait those from the signal to its end, and for work the least that it takes;
#   and its side in GM if it has one, or else the latency that follows it.
Step = tuple[Action, int, float, int, float, Any]


def _action(instruction: Instruction) -> Action:
    if isinstance(instruction, Wait) and instruction.reason is Reason.CROSS_CORE_FLAG:
        return Action.WAIT_FOR_CORES
    if isinstance(instruction, Work) and instruction.kind is not Kind.SCALAR:
        return Action.COPY_WITH_GM if instruction.gm else Action.WORK
    return _ACTIONS[instruction.kind]


# What is the same wherever an instruction stands on the tape: its action, queue and pipe, the cost
# of its issue, whether it is work, and the last two fields of its Step.
_Fixed = tuple[Action, list[Step], Pipe, float, bool, float, GmSide | float]


class Plan:
    """`shares` has the time of each vector call, by position. Advice changes `causes`.

    `previous_holders` has, by position, the instruction that must leave a pipe's queue before this
    one can enter it. Without it, the queues have no end.
    """

    def __init__(
        self,
        tape: Tape,
        shares: dict[int, Share],
        causes: Sequence[int],
        device: Device,
        previous_holders: Sequence[int] = (),
    ) -> None:
        self._device = device
        self.tape = tape
        self.shares = shares
        self.causes = causes
        self.queues: dict[Pipe, list[Step]] = {pipe: [] for pipe in tape.group.pipes}
        # By the index of a pipe, what it spends on issuing. Only scalar pipes do that.
        self.issuing_cycles = [0.0] * len(tape.group.pipes)
        # By seat, the part of that which comes after the scalar pipe's own last instruction.
        self.trailing_cycles = [0.0] * tape.group.size
        # The scalar pipe's waits for a place in a queue have positions after those of the tape.
        self.positions = len(tape.instructions)
        self._fill_queues(device, previous_holders)
        self.used_pipes = [pipe for pipe, queue in self.queues.items() if queue]
        self.may_fill_a_queue = max(map(len, self.queues.values())) > device.pipe_queue_depth

    @functools.cached_property
    def real_queues(self) -> Queues:
        fused = [position for position, share in self.shares.items() if not share.leads]
        return Queues(self.tape, self.causes, fused, self._device)

    def stalling_at(self, positions: Array | slice) -> "Plan":
        """The same plan, in which the scalar pipe waits for a place before it posts those."""
        every_holder = self.real_queues.previous_holders
        holders = np.full_like(every_holder, NO_CAUSE)
        holders[positions] = every_holder[positions]
        return Plan(self.tape, self.shares, self.causes, self._device, holders.tolist())

    def _fixed_parts(self, device: Device) -> dict[Instruction, _Fixed]:
        disturbed = l1_banks.disturbed_shares(self.tape, device)
        parts: dict[Instruction, _Fixed] = {}
        for instruction in set(self.tape.instructions):
            pipe = instruction.pipe
            cost = units.issue_cycles(instruction, device)
            common = (_action(instruction), self.queues[pipe], pipe, cost)
            if not isinstance(instruction, Work):
                parts[instruction] = (*common, False, 0.0, 0.0)
                continue
            kind = self.tape.group.seats[pipe.seat].kind
            cycles, latency = units.work_cycles(instruction, kind, device)
            if instruction in disturbed:
                cycles *= 1 + disturbed[instruction] * device.l1_conflict_share
            parts[instruction] = (*common, True, cycles, instruction.gm or latency)
        return parts

    def _fill_queues(self, device: Device, previous_holders: Sequence[int]) -> None:
        instructions = self.tape.instructions
        fixed = self._fixed_parts(device)
        shares = self.shares
        since_then = self.trailing_cycles
        signal_cycles: dict[tuple[Instruction, Instruction], float] = {}
        number = 0
        for position, (instruction, link) in enumerate(zip(instructions, self.causes, strict=True)):
            action, queue, pipe, cost, is_work, cycles, outcome = fixed[instruction]
            if link != NO_CAUSE:
                pair = (instructions[link], instruction)
                if pair not in signal_cycles:
                    signal_cycles[pair] = units.signal_cycles(*pair, device)
                cycles = signal_cycles[pair]
            elif is_work:
                link = number
                number += 1
                if position in shares:
                    cycles, _, leads = shares[position]
                    cost = cost if leads else 0  # Fused calls are issued as one.
            if previous_holders and previous_holders[position] != NO_CAUSE:
                self._wait_for_a_place(previous_holders[position], pipe.seat)
            issue = since_then[pipe.seat] + cost
            since_then[pipe.seat] = issue
            queue.append((action, position, issue, link, cycles, outcome))
            if pipe.is_scalar:
                self._issue_the_rest_after(position, pipe.seat)
        for seat in self.tape.group.seats:
            self.issuing_cycles[seat.pipes[S].index] += since_then[seat.index]
        for queue in self.queues.values():
            if queue and queue[-1][0] is Action.FOLLOW_SCALAR:
                queue.pop()

    def _wait_for_a_place(self, holder: int, seat: int) -> None:
        position = self.positions
        self.positions += 1
        scalar_pipe = self.tape.group.seats[seat].pipes[S]
        step = (Action.WAIT, position, self.trailing_cycles[seat], holder, 0.0, 0.0)
        self.queues[scalar_pipe].append(step)
        self._issue_the_rest_after(position, seat)

    def _issue_the_rest_after(self, position: int, seat: int) -> None:
        pipes = self.tape.group.seats[seat].pipes
        self.issuing_cycles[pipes[S].index] += self.trailing_cycles[seat]
        self.trailing_cycles[seat] = 0.0
        step = (Action.FOLLOW_SCALAR, position, 0.0, position, 0.0, 0.0)
        for pipe in pipes.values():
            queue = self.queues[pipe]
            if queue and queue[-1][0] is Action.FOLLOW_SCALAR:
                queue.pop()
            queue.append(step)

    def issues(self) -> tuple[list[int], list[float]]:
        """For each position, the instruction after which it is issued, and how long after."""
        after = [BEGINNING] * len(self.tape.instructions)
        cycles = [0.0] * len(after)
        for queue in self.queues.values():
            last = BEGINNING
            for action, position, issue_cycles, _, _, _ in queue:
                if action is Action.FOLLOW_SCALAR:
                    last = position
                else:
                    after[position] = last
                    cycles[position] = issue_cycles
        return after, cycles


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
            shares |= rearrangement_shares(tape, self._timer.alone, self._device)
            self._plans[tape] = Plan(tape, shares, tape.causes, self._device)
        return self._plans[tape]
