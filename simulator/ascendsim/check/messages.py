"""The words for a race."""

from ascendsim.check.gm_log import GmAccess
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.groups import VECTOR_ONLY, Group, Pipe
from ascendsim_isa.instructions import Flag, Instruction, Reason, ScalarAtomic, Wait, Work
from ascendsim_isa.machine import FIX, HANDOVERS, L0C, MTE3, UB
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.source import Site
from ascendsim_isa.tape import Tape

# One access of a core: its position, and whether it writes.
Side = tuple[int, bool]

_VERBS = {False: "read", True: "write"}
_CROSS_CORE_RULE = (
    "a cross-core flag orders what came before the set, on the set's pipe, before what comes "
    "after the wait, on the wait's pipe."
)


def hazard_name(earlier_writes: bool, later_writes: bool) -> str:
    return f"{_VERBS[later_writes]}-after-{_VERBS[earlier_writes]}"


def pipe_race(
    tape: Tape, earlier_side: Side, later_side: Side, place: Buffer | GmArray, span: tuple[int, int]
) -> KernelError:
    """For two accesses of one block."""
    earlier_position, earlier_writes = earlier_side
    later_position, later_writes = later_side
    earlier = tape.instructions[earlier_position]
    later = tape.instructions[later_position]
    first, second = earlier.pipe.name, later.pipe.name
    if earlier.pipe.seat == later.pipe.seat:
        rule, fix = _within_a_core(earlier.pipe, later.pipe, earlier_writes)
        if ScalarAtomic in (type(earlier), type(later)):
            rule = "auto_sync does not order a scalar atomic against copies."
            fix = f"put set_flag and wait_flag on HardEvent.{first}_{second} between the two."
    else:
        first = tape.group.pipe_name(earlier.pipe)
        second = tape.group.pipe_name(later.pipe)
        rule = _CROSS_CORE_RULE
        fix = _between_seats(tape.group, earlier.pipe, later.pipe, earlier_writes)
    details = _flags_between(tape, earlier_position, later_position)
    if isinstance(place, Buffer):
        details += _overlap_by_address(earlier, place, span)
        wrong_queue = _queue_between(tape, earlier_position, later_position, place)
        if wrong_queue and earlier_writes:
            details.append(wrong_queue)
            fix = (
                f"give the queue the position that leads from {earlier.pipe.name} to "
                f"{later.pipe.name}, or put {_flag_between(earlier.pipe, later.pipe)}."
            )
    name = place.name
    if isinstance(place, Buffer) and (place.memory is not UB or tape.group.size > 1):
        name += f" in {place.memory.name}"
    if isinstance(place, Buffer) and place.memory is L0C:
        fix += " Or give unit flags to both the mmad and the fixpipe."
    return KernelError(
        "race",
        f"{hazard_name(earlier_writes, later_writes)}, {first} to {second}, on "
        f"{byte_range(*span)} of {name}",
        places=[
            (f"{first} {_VERBS[earlier_writes]}s{_round(tape, earlier_position)}", earlier.site),
            (f"{second} {_VERBS[later_writes]}s{_round(tape, later_position)}", later.site),
        ],
        details=details,
        rule=rule,
        fix=fix,
    )


def _flag_between(earlier: Pipe, later: Pipe) -> str:
    return f"set_flag and wait_flag on HardEvent.{earlier.name}_{later.name} between the two"


def _overlap_by_address(earlier: Instruction, buffer: Buffer, span: tuple[int, int]) -> list[str]:
    """Two tensors that were meant to lie apart need new places, and no sync."""
    if not isinstance(earlier, Work):
        return []  # A wait on unit flags stands for its work's access.
    address = buffer.address + span[0]
    for other, part, _ in earlier.touches:
        is_placed = other.claim is not None or buffer.claim is not None
        if is_placed and other.name != buffer.name and part.start <= address < part.end:
            return [
                f"The first access is to {other.name}, which {buffer.name} overlaps. If they are "
                "meant to lie apart, place one after the end of the other."
            ]
    return []


def _queue_between(tape: Tape, earlier: int, later: int, buffer: Buffer) -> str:
    """Says so if the buffer did go through its queue, but that one joins other pipes."""
    source = tape.instructions[earlier].pipe
    target = tape.instructions[later].pipe
    if (source.unit, target.unit) not in HANDOVERS:
        return ""
    for position in reversed(range(earlier, later)):
        wait = tape.instructions[position]
        if not isinstance(wait, Wait) or wait.subject is not buffer:
            continue
        if wait.reason is Reason.FILLED_BUFFER:
            signal = tape.instructions[tape.causes[position]]
            if signal.pipe is source and wait.pipe is target:
                return ""
            return (
                f"{buffer.name} goes through enque and deque between them, but its queue orders "
                f"only {signal.pipe.name} before {wait.pipe.name}."
            )
    return ""


def _within_a_core(earlier: Pipe, later: Pipe, earlier_writes: bool) -> tuple[str, str]:
    """The rule and the fix."""
    rule = "pipes run at once; only a queue, a flag or a barrier on all pipes orders two of them."
    flag = _flag_between(earlier, later)
    if earlier is later:
        rule = "copies on one pipe start in order, but may overlap."
        fix = f"put asc.pipe_barrier(asc.PipeID.PIPE_{earlier.name}) between the two."
    elif earlier.is_scalar or later.is_scalar:
        rule = "the scalar pipe runs ahead of the others; a barrier on one pipe orders no other."
        fix = f"put {flag}, or leave auto_sync on."
    elif earlier_writes and (earlier.unit, later.unit) in HANDOVERS:
        fix = f"pass the tensor through enque and deque, or put {flag}."
    elif not earlier_writes and (later.unit, earlier.unit) in HANDOVERS:
        fix = f"the backward sync is missing: free the tensor after its last use, or put {flag}."
    else:
        fix = f"put {flag}."
    return rule, fix


def _between_seats(group: Group, earlier: Pipe, later: Pipe, earlier_writes: bool) -> str:
    steps = (
        f"on {group.seat_name(earlier.seat)}, {_setting_after(group, earlier)}; and wait for it on "
        f"PIPE_{later.name} of {group.seat_name(later.seat)} before the other."
    )
    if earlier_writes:
        return f"{steps} A place that is used again needs a flag in each direction."
    return f'the "free" signal is missing, or is set or awaited on the wrong pipe: {steps}'


def _flags_between(tape: Tape, earlier: int, later: int) -> list[str]:
    """A flag that looks like the cure, but joins other pipes."""
    source = tape.instructions[earlier].pipe
    target = tape.instructions[later].pipe
    if tape.group is VECTOR_ONLY or source.seat != target.seat:
        return []
    for wait in reversed(tape.instructions[earlier:later]):
        flag = wait.subject if isinstance(wait, Wait) else None
        if isinstance(flag, Flag) and wait.pipe is target and flag.source is not source.unit:
            return [
                f"The flag {flag.name} lies between them, but it orders only {flag.source.name} "
                f"before {flag.target.name}."
            ]
    return []


def _round(tape: Tape, position: int) -> str:
    """Which pass through its line this is, if the line runs more than once."""
    mine = tape.instructions[position]
    same = [
        other_position
        for other_position, other in enumerate(tape.instructions)
        if other.site is mine.site and other.kind is mine.kind and other.pipe is mine.pipe
    ]
    return f", round {same.index(position)}" if len(same) > 1 else ""


def _setting_after(group: Group, pipe: Pipe) -> str:
    if not pipe.is_scalar:
        return f"set a flag on its PIPE_{pipe.name} after this access"
    carrier = MTE3.name if MTE3 in group.seats[pipe.seat].pipes else FIX.name
    return (
        f"follow this access (and its flush, if it writes) by set_flag and wait_flag on HardEvent."
        f"S_{carrier}, then set a cross-core flag on PIPE_{carrier}"
    )


def two_cores(first: GmAccess, second: GmAccess) -> str:
    if first.is_for_another_client(second):
        return f"{_client_name(first)} and {_client_name(second)}"
    if first.group is VECTOR_ONLY:
        return f"cores {first.core} and {second.core}"
    return f"{first.core_name} and {second.core_name}"


def _client_name(access: GmAccess) -> str:
    assert access.client is not None
    return access.group.core_name(access.group.core_number(access.place.block, access.client.seat))


def client_race(earlier: GmAccess, later: GmAccess, span: tuple[int, int]) -> KernelError:
    """For the two vector cores of a block, one or both of which have asked for a Matmul."""
    both = "both write" if earlier.writes and later.writes else "read and write"
    places = []
    for access in (earlier, later):
        assert access.client is not None
        places.append((f"{_client_name(access)} {_VERBS[access.writes]}s", access.client.site))
    return KernelError(
        "race",
        f"{two_cores(earlier, later)} {both} {byte_range(*span)} of {later.array.name} with no "
        "order between them",
        places=places,
        rule="a cube core serves the Matmul calls of its two vector cores as they come, so it puts "
        "them in no order.",
        fix="give each vector core a share of its own, by asc.get_block_idx(); or put "
        "asc.sync_all() between the two.",
        core=later.core,
    )


def places_of(*accesses: GmAccess) -> list[tuple[str, Site]]:
    return [(f"{x.core_name} {_VERBS[x.writes]}s", x.instruction.site) for x in accesses]


def core_race(
    earlier: GmAccess, later: GmAccess, name: str, span: tuple[int, int], uses_flags: bool
) -> KernelError:
    group = later.group
    pipes = earlier.instruction.pipe, later.instruction.pipe
    both = "both write" if earlier.writes and later.writes else "read and write"
    summary = (
        f"{two_cores(earlier, later)} {both} {byte_range(*span)} of {name} with no order between "
        "them"
    )
    rule = "cores run at once; only sync_all orders them, and only like atomics may overlap."
    fix = (
        "keep each core to its own share (data_copy_pad writes an exact length), or put "
        "asc.sync_all() between the two."
    )
    kinds = {group.seats[pipe.seat].kind for pipe in pipes}
    if earlier.place.block == later.place.block and len(kinds) == 1:
        rule = "the two vector cores of a block run the same code, and each must take its own part."
        fix = (
            "tell them apart by asc.get_sub_block_idx(), which is 0 or 1. If both take the first "
            "part, nothing writes the second."
        )
    elif earlier.place.block == later.place.block:
        summary = f"{hazard_name(earlier.writes, later.writes)}: {summary}"
        rule = _CROSS_CORE_RULE
        fix = _between_seats(group, *pipes, earlier.writes)
    elif uses_flags:
        rule = _CROSS_CORE_RULE
        fix = (
            f"if {earlier.core_name} goes first, {_setting_after(group, pipes[0])}, and wait for "
            f"it on {later.core_name}'s PIPE_{pipes[1].name} before that one. A place that is used "
            "again needs a flag in each direction."
        )
    elif group is not VECTOR_ONLY:
        fix = (
            "keep each block to its own share, or put asc.sync_all(is_aiv_only=False) between the "
            "two."
        )
    return KernelError(
        "race",
        summary,
        places=places_of(earlier, later),
        rule=rule,
        fix=fix,
        core=later.core,
    )
