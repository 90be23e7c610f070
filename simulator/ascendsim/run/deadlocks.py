"""The words for waits that can never pass."""

from collections.abc import Mapping, Sequence

from ascendsim.run.gates import Gate
from ascendsim.run.turns import few_cores
from ascendsim_isa.errors import KernelError
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import Flag, Reason, Signal, Sync, Wait
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Tape

_MOST_SHOWN_IN_FULL = 4  # Of more blocked pipes, those that only follow others are just named.


def deadlock(
    tape: Tape, positions: Sequence[int], gates: Mapping[Reason, Gate], at_barrier: dict[int, Site]
) -> KernelError:
    """`positions` are those of the first wait of each blocked pipe."""
    followers = []
    if len(positions) > _MOST_SHOWN_IN_FULL:
        followers = _followers(tape, positions)
        positions = [position for position in positions if position not in followers]
    waits = [wait_at(tape, position) for position in positions]
    names = [tape.group.pipe_name(wait.pipe) for wait in waits]
    places = [(name, wait.site) for name, wait in zip(names, waits, strict=True)]
    details = [
        f"{name} waits for {_awaited(tape, position, gates)}"
        for name, position in zip(names, positions, strict=True)
    ]
    if followers:
        held_up = [tape.group.pipe_name(wait_at(tape, position).pipe) for position in followers]
        details.append(f"Held up behind these: {', '.join(held_up)}.")
    rule = "every wait_flag needs a set_flag of the same event and id that can run first."
    fix = "set the flags that free a buffer once before the loop, and wait for them after it."
    reasons = [wait.reason for wait in waits]
    for reason, gate in gates.items():
        if reason in reasons:
            rule = gate.rule
            fix = gate.fix
    if Reason.CROSS_CORE_FLAG in reasons and at_barrier:
        first = min(at_barrier)
        places.append((tape.group.core_name(first), at_barrier[first]))
        details.append(f"{few_cores(tape.group, list(at_barrier))} wait at sync_all")
        fix = "put sync_all at the same point among the flags on every core."
    return KernelError(
        "deadlock",
        f"{' and '.join(names)} can never go on",
        places=places,
        details=details,
        rule=rule,
        fix=fix,
    )


def _followers(tape: Tape, positions: Sequence[int]) -> list[int]:
    """The waits whose signal has been issued, on a pipe that does not wait for them in turn."""
    awaited: dict[Pipe, Pipe] = {}
    for position in positions:
        cause = tape.causes[position]
        if cause >= 0:
            awaited[tape.instructions[position].pipe] = tape.instructions[cause].pipe

    def is_in_a_ring(start: Pipe) -> bool:
        pipe = start
        for _ in awaited:
            if pipe not in awaited:
                return False
            pipe = awaited[pipe]
            if pipe is start:
                return True
        return False

    followers = []
    for position in positions:
        pipe = tape.instructions[position].pipe
        if pipe in awaited and not is_in_a_ring(pipe):
            followers.append(position)
    return followers


def wait_at(tape: Tape, position: int) -> Wait:
    wait = tape.instructions[position]
    assert isinstance(wait, Wait)
    return wait


def _awaited(tape: Tape, position: int, gates: Mapping[Reason, Gate]) -> str:
    wait = wait_at(tape, position)
    if wait.reason in gates:
        return gates[wait.reason].describe(wait)
    if isinstance(wait.subject, Flag):
        syncs = [x for x in tape.instructions if isinstance(x, Sync)]
        kinds = [type(sync) for sync in syncs if sync.channel == wait.channel]
        return f"flag {wait.subject.name}: {kinds.count(Signal)} sets, {kinds.count(Wait)} waits"
    cause = tape.instructions[tape.causes[position]]
    return f"{cause.pipe.name} ({wait.name}), which is blocked itself"
