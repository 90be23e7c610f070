"""The words for a race."""

from ascendsim.check.gm_log import GmAccess
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.machine import GM, HANDOVERS, ROUTES, UB, S
from ascendsim_isa.tape import Tape

# One access of a core: its position, and whether it writes.
Side = tuple[int, bool]

_VERBS = {False: "read", True: "write"}


def hazard_name(earlier_writes: bool, later_writes: bool) -> str:
    return f"{_VERBS[later_writes]}-after-{_VERBS[earlier_writes]}"


def pipe_race(
    tape: Tape, earlier_side: Side, later_side: Side, name: str, span: tuple[int, int]
) -> KernelError:
    earlier_position, earlier_writes = earlier_side
    later_position, later_writes = later_side
    earlier = tape.instructions[earlier_position]
    later = tape.instructions[later_position]
    first, second = earlier.pipe.name, later.pipe.name
    rule = "pipes run at once; only a queue, a flag or a barrier on all pipes orders two of them."
    flag = f"set_flag and wait_flag on HardEvent.{first}_{second} between the two"
    if earlier.pipe == later.pipe:
        rule = "copies on one pipe start in order, but may overlap."
        fix = f"put asc.pipe_barrier(asc.PipeID.PIPE_{first}) between the two."
    elif S in (earlier.pipe, later.pipe):
        rule = "the scalar pipe runs ahead of the others; a barrier on one pipe orders no other."
        fix = f"put {flag}, or leave auto_sync on."
    elif earlier_writes and (earlier.pipe, later.pipe) in HANDOVERS:
        fix = f"pass the tensor through enque and deque, or put {flag}."
    elif not earlier_writes and (later.pipe, earlier.pipe) in HANDOVERS:
        fix = f"the backward sync is missing: free the tensor after its last use, or put {flag}."
    else:
        fix = f"put {flag}."
    return KernelError(
        "race",
        f"{hazard_name(earlier_writes, later_writes)}, {first} to {second}, on "
        f"{byte_range(*span)} of {name}",
        places=[
            (f"{first} {_VERBS[earlier_writes]}s{_round(tape, earlier_position)}", earlier.site),
            (f"{second} {_VERBS[later_writes]}s{_round(tape, later_position)}", later.site),
        ],
        rule=rule,
        fix=fix,
    )


def _round(tape: Tape, position: int) -> str:
    """Which pass through its line this is, if the line runs more than once."""
    mine = tape.instructions[position]
    same = [
        other_position
        for other_position, other in enumerate(tape.instructions)
        if other.site is mine.site and other.kind is mine.kind
    ]
    return f", round {same.index(position)}" if len(same) > 1 else ""


def _setting_after(access: GmAccess) -> str:
    pipe = access.instruction.pipe
    if pipe is not S:
        return f"set a flag on its PIPE_{pipe.name} after this access"
    carrier = ROUTES[UB, GM].name
    return (
        f"follow this access (and its flush, if it writes) by set_flag and wait_flag on HardEvent."
        f"S_{carrier}, then set a cross-core flag on PIPE_{carrier}"
    )


def core_race(
    earlier: GmAccess, later: GmAccess, name: str, span: tuple[int, int], uses_flags: bool
) -> KernelError:
    both = "both write" if earlier.writes and later.writes else "read and write"
    rule = "cores run at once; only sync_all orders them, and only like atomics may overlap."
    fix = (
        "keep each core to its own share (data_copy_pad writes an exact length), or put "
        "asc.sync_all() between the two."
    )
    if uses_flags:
        rule = (
            "a cross-core flag orders what came before the set, on the set's pipe, before what "
            "comes after the wait, on the wait's pipe."
        )
        fix = (
            f"if core {earlier.core} goes first, {_setting_after(earlier)}, and wait for it on "
            f"core {later.core}'s PIPE_{later.instruction.pipe.name} before that one. A place that "
            "is used again needs a flag in each direction."
        )
    return KernelError(
        "race",
        f"cores {earlier.core} and {later.core} {both} {byte_range(*span)} of {name} with no order "
        "between them",
        places=[
            (f"core {x.core} {_VERBS[x.writes]}s", x.instruction.site) for x in (earlier, later)
        ],
        rule=rule,
        fix=fix,
        core=later.core,
    )
