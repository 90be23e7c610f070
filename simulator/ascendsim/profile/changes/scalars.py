"""Work that the scalar pipe does, or waits for, and that the other pipes could do without it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ascendsim.profile.changes.bench import NEW, Bench, Draft, Trial, places
from ascendsim.profile.changes.ordering import can_reorder, ordered
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Job
from ascendsim.timing.vector import listing
from ascendsim.timing.vector.vector_time import VectorUnit, time_code
from ascendsim_isa import machine
from ascendsim_isa.formats.dtypes import REGISTER_BYTES
from ascendsim_isa.instructions import (
    Extent,
    GmSide,
    Instruction,
    Kind,
    Reason,
    ScalarAccess,
    Sync,
    VectorCall,
    Work,
)
from ascendsim_isa.records import shared_record
from ascendsim_isa.source import Site

_SHORTEST_LOOP = 16  # Accesses by one line, with no other work between them.
_SPARE_ADDRESS = 1 << 40  # Where the buffers that a change adds lie, apart from all others.


@shared_record
class _Pass(Work):
    """A vector call that a change adds."""

    kind = Kind.VECTOR
    parts: tuple[Extent, ...]

    @property
    def extents(self) -> Sequence[Extent]:
        return self.parts


class _Copy(_Pass):
    """A copy that a change adds."""

    kind = Kind.COPY


def _serves_scalars(instruction: Instruction, plan_cause: Instruction | None) -> bool:
    """A flag to or from the scalar pipe. Those that the data still needs are put back."""
    if not isinstance(instruction, Sync):
        return False
    if instruction.reason not in (Reason.AUTO_SYNC, Reason.FLAG):
        return False
    if instruction.reason is Reason.AUTO_SYNC or instruction.pipe.is_scalar:
        return True
    return plan_cause is not None and plan_cause.pipe.is_scalar


def _keep_the_rest(job: Job, new: dict[int, list[tuple[Work, int]]]) -> Draft:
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


def _runs(job: Job) -> Iterator[tuple[list[int], int]]:
    """The numbers of scalar accesses that follow one another, and that of the work after them."""
    works = job.plan.tape.works
    for is_scalar, group in groupby(range(len(works)), lambda n: type(works[n]) is ScalarAccess):
        if is_scalar:
            numbers = list(group)
            yield numbers, numbers[-1] + 1


def _access(job: Job, number: int) -> ScalarAccess:
    work = job.plan.tape.works[number]
    assert isinstance(work, ScalarAccess)
    return work


def _worth_trying(bench: Bench) -> bool:
    has_accesses = any(isinstance(instruction, ScalarAccess) for instruction in bench.spent)
    return has_accesses and not bench.result.cube_cores and can_reorder(bench)


def scalar_stalls(bench: Bench) -> Iterator[Trial]:
    if not _worth_trying(bench):
        return
    in_ub: Counter[Site] = Counter()
    in_gm: Counter[Site] = Counter()
    reads = {x.site: x for x in bench.spent if isinstance(x, ScalarAccess) and not x.writes}
    waited = 0.0
    for instruction, share in bench.spent.items():
        if instruction.pipe.is_scalar and instruction.kind is Kind.WAIT:
            waited += share
        if instruction.site in reads:
            shares = in_gm if reads[instruction.site].gm else in_ub
            shares[instruction.site] += share
    if in_ub and bench.could_gain(waited):
        yield from _left_in_ub(bench, in_ub, waited)
    if bench.could_gain(sum(in_gm.values())):
        yield from _fetched_at_once(bench, in_gm)


def _left_in_ub(bench: Bench, shares: Counter[Site], waited: float) -> Iterator[Trial]:
    dropped: Counter[Site] = Counter()

    def edit(job: Job) -> Draft:
        tape = job.plan.tape
        new: dict[int, list[tuple[Work, int]]] = {}
        for numbers, after in _runs(job):
            reads = [_access(job, number) for number in numbers]
            if len(reads) >= _SHORTEST_LOOP or any(read.writes or read.gm for read in reads):
                continue
            user = _scalar_user(job, after)
            if user is None:
                continue
            new.update((tape.work_positions[number], []) for number in numbers)
            dropped.update({read.site: 1 + shares[read.site] for read in reads})
            # The call now loads the elements itself, which takes it a cycle.
            parts = tuple(extent for read in reads for extent in read.extents)
            load = _Pass(tape.works[user].pipe, "load", reads[0].site, None, parts)
            bench.give_cycles(load, len(reads))
            new[tape.work_positions[numbers[-1]]] = [(load, NEW)]
        return _keep_the_rest(job, new)

    changed = bench.rewritten(edit)
    if dropped:
        jobs, needs = ordered(bench, changed)
        ((site, _),) = dropped.most_common(1)
        opening = (
            f"The scalar pipe stalls for {waited:.0%} of the time, and issues nothing until "
            f"get_value has its element; with the value of {places(dropped)} left in UB for the "
            "vector call (a tensor as its scalar, or a broadcast load), no flags with the scalar "
            f"pipe{needs},"
        )
        yield Trial(Change.NO_SCALAR_STALL, site, opening, bench.cycles(jobs))


def _scalar_user(job: Job, first: int) -> int | None:
    """The vector call that takes a scalar next. A copy in between may have used it as an index."""
    works = job.plan.tape.works
    for number in range(first, len(works)):
        if not isinstance(works[number], VectorCall):
            break
        if job.operands[number]:
            return number
    return None


def _fetched_at_once(bench: Bench, shares: Counter[Site]) -> Iterator[Trial]:
    ((site, share),) = shares.most_common(1)
    sides = [work.gm for work in bench.recording.calls() if work.gm]
    written = {side.array.region for side in sides if side.writes}
    spans = []

    def edit(job: Job) -> Draft:
        tape = job.plan.tape
        numbers = [n for n, x in enumerate(tape.works) if x.site is site and x.kind is Kind.SCALAR]
        arrays = {work.gm.array for work in (tape.works[n] for n in numbers) if work.gm}
        if len(numbers) < 2 or len(arrays) != 1 or next(iter(arrays)).region in written:
            return _keep_the_rest(job, {})
        first = _access(job, numbers[0])
        lengths = set()
        for plan, operands in bench.jobs:
            if plan is job.plan:
                offsets = [operands[number] for number in numbers]
                is_rising = min(offsets) == offsets[0]
                lengths.add(max(offsets) - offsets[0] + first.dtype.sizeof() if is_rising else 0)
        if len(lengths) > 1 or not 0 < max(lengths) <= bench.free_bytes(UB):
            return _keep_the_rest(job, {})
        spans.append(max(lengths))
        copy = _copy_for(job, first, spans[-1], _SPARE_ADDRESS)
        spare = Extent(_SPARE_ADDRESS, _SPARE_ADDRESS + spans[-1], writes=False)
        read = _Read(first.pipe, first.name, site, None, (spare,))
        new: dict[int, list[tuple[Work, int]]] = {}
        for number in numbers:
            new[tape.work_positions[number]] = [(read, NEW)]
        new[tape.work_positions[numbers[0]]].insert(0, (copy, tape.work_positions[numbers[0]]))
        return _keep_the_rest(job, new)

    changed = bench.rewritten(edit)
    if spans:
        jobs, _ = ordered(bench, changed)
        opening = (
            f"The scalar pipe stalls for {share:.0%} of the time while get_value fetches from GM; "
            f"with one copy of those {max(spans):,} bytes to UB first, and get_value on that,"
        )
        yield Trial(Change.NO_SCALAR_STALL, site, opening, bench.cycles(jobs))


class _Read(_Pass):
    """A scalar read of a buffer that a change adds."""

    kind = Kind.SCALAR


def _copy_for(job: Job, access: ScalarAccess, size_bytes: int, address: int) -> Work:
    assert access.gm is not None
    unit = machine.MTE3 if access.writes else machine.MTE2
    pipe = job.plan.tape.group.seats[0].pipes[unit]
    side = GmSide(access.gm.array, 1, size_bytes, size_bytes, access.writes)
    part = Extent(address, address + size_bytes, not access.writes)
    return _Copy(pipe, "data_copy", access.site, side, (part,))


def scalar_loops(bench: Bench) -> Iterator[Trial]:
    if not _worth_trying(bench):
        return
    accesses: Counter[Site] = Counter()

    def edit(job: Job) -> Draft:
        tape = job.plan.tape
        new: dict[int, list[tuple[Work, int]]] = {}
        for numbers, _ in _runs(job):
            works = _as_vector_work(bench, job, numbers) if len(numbers) >= _SHORTEST_LOOP else []
            if works:
                accesses.update(tape.works[number].site for number in numbers)
                new.update((tape.work_positions[number], []) for number in numbers)
                new[tape.work_positions[numbers[0]]] = works
        return _keep_the_rest(job, new)

    if not any(len(numbers) >= _SHORTEST_LOOP for numbers, _ in _runs(bench.slowest)):
        return
    changed = bench.rewritten(edit)
    if accesses:
        jobs, needs = ordered(bench, changed)
        ((site, _),) = accesses.most_common(1)
        opening = (
            "A scalar loop goes through the elements one at a time; with one vector call of one "
            f"operation in its place, on tiles in UB{needs},"
        )
        yield Trial(Change.VECTOR_CALL, site, opening, bench.cycles(jobs))


def _as_vector_work(bench: Bench, job: Job, numbers: list[int]) -> list[tuple[Work, int]]:
    """Nothing unless each line of the loop goes through neighbouring elements."""
    tape = job.plan.tape
    streams: dict[Site, list[int]] = {}
    for number in numbers:
        streams.setdefault(tape.works[number].site, []).append(number)
    parts = []
    copies: dict[bool, list[tuple[Work, int]]] = {False: [], True: []}  # By whether they store.
    spare_bytes = 0
    for stream in streams.values():
        first = _access(job, stream[0])
        size_bytes = len(stream) * first.dtype.sizeof()
        if first.gm:
            starts = [job.operands[number] for number in stream]
            address = _SPARE_ADDRESS + spare_bytes
            spare_bytes += size_bytes
            copy = _copy_for(job, first, size_bytes, address)
            copies[first.writes].append((copy, tape.work_positions[stream[0]]))
        else:
            starts = [tape.works[number].extents[0].start for number in stream]
            address = starts[0]
        if starts != list(range(starts[0], starts[0] + size_bytes, first.dtype.sizeof())):
            return []
        parts.append(Extent(address, address + size_bytes, first.writes))
    if spare_bytes > bench.free_bytes(UB) or not any(part.writes for part in parts):
        return []  # What only reads may be an index or a length, which the scalar pipe needs.
    pipe = tape.group.seats[0].pipes[machine.V]
    call = _Pass(pipe, "vector call", first.site, None, tuple(parts))
    bench.give_cycles(call, _pass_cycles(bench, parts))
    return [*copies[False], (call, NEW), *copies[True]]


def _pass_cycles(bench: Bench, parts: list[Extent]) -> float:
    loads: listing.Listing = []
    stores: listing.Listing = []
    for index, part in enumerate(parts):
        place: listing.Place = {"ub": str(index), "step": REGISTER_BYTES}
        if part.writes:
            stores.append(("VSTS", "f32", [place], ["result"]))
        else:
            loads.append(("VLDS", "f32", [f"v{len(loads)}"], [place]))
    operands: listing.Operands = [f"v{index}" for index in range(len(loads))]
    trips = -(-max(part.end - part.start for part in parts) // REGISTER_BYTES)
    body: listing.Listing = [*loads, ("VADD", "f32", ["result"], operands), *stores]
    code, addresses = listing.parse([{"trips": trips, "body": body}])
    return VectorUnit(bench.device).share(time_code("", code, addresses, bench.device))
