"""The words for a race."""

from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.instructions import MTE2, MTE3, PIPE_NAMES, Instruction, S, V

_VERBS = {False: "read", True: "write"}


def hazard_name(earlier_writes: bool, later_writes: bool) -> str:
    return f"{_VERBS[later_writes]}-after-{_VERBS[earlier_writes]}"


def pipe_race(
    earlier: Instruction,
    earlier_writes: bool,
    later: Instruction,
    later_writes: bool,
    name: str,
    span: tuple[int, int],
    stream: list[Instruction],
) -> KernelError:
    first, second = PIPE_NAMES[earlier.pipe], PIPE_NAMES[later.pipe]
    rule = "pipes run at once; only a queue, a flag or a barrier on all pipes orders two of them."
    flag = f"set_flag and wait_flag on HardEvent.{first}_{second} between the two"
    if earlier.pipe == later.pipe:
        rule = "copies on one pipe start in order, but may overlap."
        fix = f"put asc.pipe_barrier(asc.PipeID.PIPE_{first}) between the two."
    elif S in (earlier.pipe, later.pipe):
        rule = "the scalar pipe runs ahead of the others; a barrier on one pipe orders no other."
        fix = f"put {flag}, or leave auto_sync on."
    elif earlier_writes and (earlier.pipe, later.pipe) in ((MTE2, V), (V, MTE3)):
        fix = f"pass the tensor through enque and deque, or put {flag}."
    elif not earlier_writes and (earlier.pipe, later.pipe) in ((V, MTE2), (MTE3, V)):
        fix = f"the backward sync is missing: free the tensor after its last use, or put {flag}."
    else:
        fix = f"put {flag}."
    return KernelError(
        "race",
        f"{hazard_name(earlier_writes, later_writes)}, {first} to {second}, on "
        f"{byte_range(*span)} of {name}",
        places=[
            (f"{first} {_VERBS[earlier_writes]}s{_round(earlier, stream)}", earlier.site),
            (f"{second} {_VERBS[later_writes]}s{_round(later, stream)}", later.site),
        ],
        rule=rule,
        fix=fix,
    )


def _round(instruction: Instruction, stream: list[Instruction]) -> str:
    """Which pass through its line this is, if the line has run before."""
    same = [x for x in stream if x.site == instruction.site and x.kind == instruction.kind]
    return f", round {same.index(instruction)}" if len(same) > 1 else ""


def core_race(
    earlier: tuple[int, Instruction, bool],
    later: tuple[int, Instruction, bool],
    name: str,
    span: tuple[int, int],
) -> KernelError:
    both = "both write" if earlier[2] and later[2] else "read and write"
    return KernelError(
        "race",
        f"cores {earlier[0]} and {later[0]} {both} {byte_range(*span)} of {name} with no order "
        "between them",
        places=[(f"core {core} {_VERBS[w]}s", x.site) for core, x, w in (earlier, later)],
        rule="cores run at once; only sync_all orders them, and only like atomics may overlap.",
        fix="keep each core to its own share (data_copy_pad writes an exact length), or put "
        "asc.sync_all() between the two.",
        core=later[0],
    )
