"""What the changes to scalar accesses share: finding them, and putting other work there."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ascendsim.profile.changes.bench import Bench, Draft
from ascendsim.profile.changes.ordering import can_reorder
from ascendsim.timing.plan import Job
from ascendsim_isa import machine
from ascendsim_isa.instructions import (
    Extent,
    GmSide,
    Instruction,
    Kind,
    Reason,
    ScalarAccess,
    Sync,
    Work,
)
from ascendsim_isa.records import shared_record

SHORTEST_LOOP = 16  # Accesses by one line, with no other work between them.
SPARE_ADDRESS = 1 << 40  # Where the buffers that a change adds lie, apart from all others.


@shared_record
class NewCall(Work):
    """A vector call that a change adds."""

    kind = Kind.VECTOR
    parts: tuple[Extent, ...]

    @property
    def extents(self) -> Sequence[Extent]:
        return self.parts


class NewCopy(NewCall):
    """A copy that a change adds."""

    kind = Kind.COPY


class NewRead(NewCall):
    """A scalar read of a buffer that a change adds."""

    kind = Kind.SCALAR


def _serves_scalars(instruction: Instruction, plan_cause: Instruction | None) -> bool:
    """A flag to or from the scalar pipe. Those that the data still needs are put back."""
    if not isinstance(instruction, Sync):
        return False
    if instruction.reason not in (Reason.AUTO_SYNC, Reason.FLAG):
        return False
    if instruction.reason is Reason.AUTO_SYNC or instruction.pipe.is_scalar:
        return True
    return plan_cause is not None and plan_cause.pipe.is_scalar


def with_new_work(job: Job, new: dict[int, list[tuple[Work, int]]]) -> Draft:
    """`new` has, for a position, the work that takes its place, each with its operand's origin."""
    instructions = job.plan.tape.instructions
    draft = Draft(job.plan)
    for position, instruction in enumerate(instructions):
        cause = job.plan.causes[position]
        if position in new:
            for work, origin in new[position]:
                draft.add(work, origin=origin)
        elif not _serves_scalars(instruction, instructions[cause] if cause >= 0 else None):
            draft.keep(position)
    return draft


def runs_of_accesses(job: Job) -> Iterator[tuple[list[int], int]]:
    """The numbers of scalar accesses that follow one another, and that of the work after them."""
    works = job.plan.tape.works

    def seat_of_access(number: int) -> int | None:
        return works[number].pipe.seat if type(works[number]) is ScalarAccess else None

    for seat, group in groupby(range(len(works)), seat_of_access):
        if seat is not None:
            numbers = list(group)
            yield numbers, numbers[-1] + 1


def access_at(job: Job, number: int) -> ScalarAccess:
    work = job.plan.tape.works[number]
    assert isinstance(work, ScalarAccess)
    return work


def can_rewrite_accesses(bench: Bench) -> bool:
    accesses = [work for work in bench.calls if isinstance(work, ScalarAccess)]
    on_vector_cores = all(map(bench.is_on_a_vector_core, accesses))
    return bool(accesses) and on_vector_cores and can_reorder(bench)


def copy_for(job: Job, access: ScalarAccess, size_bytes: int, address: int) -> Work:
    assert access.gm is not None
    unit = machine.MTE3 if access.writes else machine.MTE2
    pipe = job.plan.tape.group.seats[access.pipe.seat].pipes[unit]
    side = GmSide(access.gm.array, 1, size_bytes, size_bytes, access.writes)
    part = Extent(address, address + size_bytes, not access.writes)
    return NewCopy(pipe, "data_copy", access.site, side, (part,))
