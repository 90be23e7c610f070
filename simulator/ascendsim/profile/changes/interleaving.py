"""Puts the tape of a mixed block in an order in which each wait comes after its signal.

A recording has the instructions of one core after those of another. Interleaved, the work of all
the cores on one tile lies together, and can be followed from the first instruction to the last.
"""

from collections import deque

from ascendsim.timing.plan import Plan
from ascendsim_isa.instructions import Reason, Signal
from ascendsim_isa.tape import NO_CAUSE


def causal_order(plan: Plan) -> list[int] | None:
    """Positions, or None if there is no such order. No wait may be for another block."""
    tape = plan.tape
    remaining: list[deque[int]] = [deque() for _ in tape.group.seats]
    for position, instruction in enumerate(tape.instructions):
        remaining[instruction.pipe.seat].append(position)
    order: dict[int, None] = {}

    def can_pass(position: int) -> bool:
        if position in tape.remote_causes:
            return all(place.position in order for place in tape.remote_causes[position])
        return plan.causes[position] == NO_CAUSE or plan.causes[position] in order

    while any(remaining):
        passed = len(order)
        for own in remaining:
            while own and can_pass(own[0]):
                position = own.popleft()
                order[position] = None
                instruction = tape.instructions[position]
                if isinstance(instruction, Signal) and instruction.reason is Reason.CROSS_CORE_FLAG:
                    break  # The others can go on now.
        if len(order) == passed:
            return None
    return list(order)
