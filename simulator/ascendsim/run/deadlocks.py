"""The words for waits that can never pass."""

from collections.abc import Mapping, Sequence

from ascendsim.run.gates import Gate
from ascendsim.run.turns import few_cores
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Flag, Reason, Signal, Sync, Wait
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Tape


def deadlock(
    tape: Tape, positions: Sequence[int], gates: Mapping[Reason, Gate], at_barrier: dict[int, Site]
) -> KernelError:
    """`positions` are those of the first wait of each blocked pipe."""
    waits = [wait_at(tape, position) for position in positions]
    names = [tape.group.pipe_name(wait.pipe) for wait in waits]
    places = [(name, wait.site) for name, wait in zip(names, waits, strict=True)]
    details = [
        f"{name} waits for {_awaited(tape, position, gates)}"
        for name, position in zip(names, positions, strict=True)
    ]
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
