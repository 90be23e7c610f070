"""Work that the scalar pipe does, or waits for, and that the other pipes could do without it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise

from ascendsim.execute.opaque import Opaque
from ascendsim.profile.changes.bench import NEW, Bench, Draft, Trial, places
from ascendsim.profile.changes.ordering import Extents, can_reorder, local_extents, ordered
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Job, Plan
from ascendsim.timing.vector import listing
from ascendsim.timing.vector.vector_time import VectorUnit, time_code
from ascendsim_isa import machine
from ascendsim_isa.formats.dtypes import REGISTER_BYTES, DataType
from ascendsim_isa.instructions import (
    Extent,
    GmSide,
    Instruction,
    Kind,
    Operand,
    Reason,
    ScalarAccess,
    Sync,
    VectorCall,
    Work,
)
from ascendsim_isa.records import shared_record
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.patterns import LoadDist, aligned_load
from ascendsim_isa.vector.program import Address, Affine, Loop, Program, Register, Step

_SHORTEST_LOOP = 16  # Accesses by one line, with no other work between them.
_SPARE_ADDRESS = 1 << 40  # Where the buffers that a change adds lie, apart from all others.
_SPARE_REGISTER = 1 << 20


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

    def seat_of_access(number: int) -> int | None:
        return works[number].pipe.seat if type(works[number]) is ScalarAccess else None

    for seat, group in groupby(range(len(works)), seat_of_access):
        if seat is not None:
            numbers = list(group)
            yield numbers, numbers[-1] + 1


def _access(job: Job, number: int) -> ScalarAccess:
    work = job.plan.tape.works[number]
    assert isinstance(work, ScalarAccess)
    return work


def _worth_trying(bench: Bench) -> bool:
    accesses = [work for work in bench.calls if isinstance(work, ScalarAccess)]
    on_vector_cores = all(map(bench.is_on_a_vector_core, accesses))
    return bool(accesses) and on_vector_cores and can_reorder(bench)


def scalar_stalls(bench: Bench) -> Iterator[Trial]:
    if not _worth_trying(bench):
        return
    in_ub: Counter[Site] = Counter()
    in_gm: Counter[Site] = Counter()
    reads = {x.site: x for x in bench.spent if isinstance(x, ScalarAccess) and not x.writes}
    reading_pipes = [read.pipe for read in reads.values()]
    waited = 0.0
    for instruction, share in bench.spent.items():
        if instruction.pipe in reading_pipes[:1] and instruction.kind is Kind.WAIT:
            waited += share
        if instruction.site in reads and instruction.pipe in reading_pipes[:1]:
            shares = in_gm if reads[instruction.site].gm else in_ub
            shares[instruction.site] += share
    if in_ub and bench.could_gain(waited):
        yield from _left_in_ub(bench, in_ub, waited)
    if bench.could_gain(sum(in_gm.values())):
        yield from _fetched_at_once(bench, in_gm)


def _left_in_ub(bench: Bench, shares: Counter[Site], waited: float) -> Iterator[Trial]:
    sites = _read_for_a_vector_call(bench.interleaved[bench.slowest_block], shares)
    if not sites:
        return
    loaded: dict[Work, tuple[Extent, ...]] = {}  # The extents of each call that has changed.
    programs = cache(_program_with_loads)

    @cache
    def loading(call: Work, reads: tuple[ScalarAccess, ...]) -> Work:
        assert isinstance(call, VectorCall)
        touches = [touch for read in reads for touch in read.touches]
        twin = replace(
            call,
            program=programs(call.program, len(call.buffers), tuple(x.dtype for x in reads)),
            spans=(*call.spans, *(x for _, part, _ in touches for x in (part.start, part.end))),
            buffers=(*call.buffers, *(touch.buffer for touch in touches)),
        )
        loaded[twin] = (*local_extents(call), *(x for read in reads for x in read.extents))
        return twin

    def edit(job: Job) -> Draft:
        tape = job.plan.tape
        new: dict[int, list[tuple[Work, int]]] = {}
        for numbers, after in _runs(job):
            user = _scalar_user(job, after)
            reads = tuple(_access(job, number) for number in numbers)
            if user is not None and sites.issuperset(read.site for read in reads):
                new.update((tape.work_positions[number], []) for number in numbers)
                position = tape.work_positions[user]
                new[position] = [(loading(tape.works[user], reads), position)]
        return _keep_the_rest(job, new)

    def in_core(plan: Plan) -> Extents:
        extents_of = cache(lambda work: loaded.get(work) or local_extents(work))
        return dict(zip(plan.tape.work_positions, map(extents_of, plan.tape.works), strict=True))

    changed = bench.rewritten(edit, bench.interleaved)
    if not loaded:
        return
    jobs, needs = ordered(bench, changed, in_core)
    ranked = [site for site, _ in shares.most_common() if site in sites]
    how = "a tensor as its scalar, or a broadcast load"
    if any(map(bench.source.computes_with, ranked)):
        how += "; the arithmetic on it must move to the vector unit too, and will add a little"
    opening = (
        f"The scalar pipe stalls for {waited:.0%} of the time, and issues nothing until "
        f"get_value has its element; with the value of {places(ranked)} left in UB for the "
        f"vector call ({how}), no flags with the scalar pipe{needs},"
    )
    yield Trial(Change.NO_SCALAR_STALL, ranked[0], opening, bench.cycles(jobs))


def _program_with_loads(program: Program, pointers: int, dtypes: tuple[DataType, ...]) -> Program:
    """It loads each element itself. A tensor call does so in every trip, and a function once."""
    loads = []
    for pointer, dtype in enumerate(dtypes, pointers):
        transfer = aligned_load(LoadDist[f"BRC_B{min(dtype.bits, 32)}"], dtype)
        register = Register(_SPARE_REGISTER + pointer, dtype)
        loads.append(
            Step(ops.LOAD, (register,), (), mode=transfer, address=Address(pointer, Affine()))
        )
    first, *rest = program.body
    if program.library and isinstance(first, Loop):
        return replace(program, body=(replace(first, body=(*loads, *first.body)), *rest), cache={})
    return replace(program, body=(*loads, *program.body), cache={})


def _read_for_a_vector_call(job: Job, candidates: Iterable[Site]) -> set[Site]:
    """The lines whose value is the scalar of the next vector call that takes one, every time.

    The sign of that is a scalar that keeps changing. One that is constant, or takes one of two
    values, shows that the value steers the kernel, which only the scalar pipe can do.
    """
    scalars: dict[Site, list[Operand]] = {site: [] for site in candidates}
    for numbers, after in _runs(job):
        user = _scalar_user(job, after)
        accesses = [_access(job, number) for number in numbers]
        is_plain = len(accesses) < _SHORTEST_LOOP and not any(x.writes or x.gm for x in accesses)
        for access in accesses:
            if user is None or not is_plain:
                scalars.pop(access.site, None)
            elif access.site in scalars:
                scalars[access.site].append(job.operands[user])
    return {site for site, seen in scalars.items() if seen and _keep_changing(seen)}


def _keep_changing(scalars: list[Operand]) -> bool:
    if any(isinstance(scalar, Opaque) for scalar in scalars[0]):
        return True  # A run without values could not have branched on it.
    texts = list(map(repr, scalars))
    changes = sum(earlier != later for earlier, later in pairwise(texts))
    return 2 * changes >= len(texts) - 1 and len(set(texts)) >= min(3, len(texts))


def _scalar_user(job: Job, first: int) -> int | None:
    """The vector call that takes a scalar next. A copy in between may have used it as an index."""
    works = job.plan.tape.works
    for number in range(first, len(works)):
        is_same_core = works[number].pipe.seat == works[first - 1].pipe.seat
        if not isinstance(works[number], VectorCall) or not is_same_core:
            break
        if job.operands[number]:
            return number
    return None


def _fetched_at_once(bench: Bench, shares: Counter[Site]) -> Iterator[Trial]:
    ((site, share),) = shares.most_common(1)
    if bench.result.cube_cores:
        return
    written = bench.stored_regions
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
    pipe = job.plan.tape.group.seats[access.pipe.seat].pipes[unit]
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
    changed = bench.rewritten(edit, bench.interleaved)
    if accesses:
        jobs, needs = ordered(bench, changed)
        ((site, _),) = accesses.most_common(1)
        opening = (
            "A scalar loop goes through the elements one at a time; with one vector call of one "
            f"operation in its place, on tiles in UB{needs},"
        )
        yield Trial(Change.VECTOR_CALL, site, opening, bench.cycles(jobs))


def _as_vector_work(bench: Bench, job: Job, numbers: list[int]) -> list[tuple[Work, int]]:
    """Nothing unless each line goes through neighbouring elements, and no trip needs the last."""
    tape = job.plan.tape
    if _reads_its_own_results(job, numbers):
        return []
    streams: dict[Site, list[int]] = {}
    for number in numbers:
        streams.setdefault(tape.works[number].site, []).append(number)
    if any(bench.source.carries_a_variable(site, streams) for site in streams):
        return []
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
    pipe = tape.group.seats[first.pipe.seat].pipes[machine.V]
    call = _Pass(pipe, "vector call", first.site, None, tuple(parts))
    bench.give_cycles(call, _pass_cycles(bench, parts))
    return [*copies[False], (call, NEW), *copies[True]]


def _reads_its_own_results(job: Job, numbers: list[int]) -> bool:
    written = set()
    for number in numbers:
        access = _access(job, number)
        if access.gm:
            place = (True, access.gm.array.address + job.operands[number])
        else:
            place = (False, access.extents[0].start)
        if access.writes:
            written.add(place)
        elif place in written:
            return True
    return False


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
