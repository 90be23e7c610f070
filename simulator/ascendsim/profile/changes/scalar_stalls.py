"""Reads of one element, for which the scalar pipe waits and so issues nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise

from ascendsim.execute.opaque import Opaque
from ascendsim.profile.changes.bench import NEW, Bench, Draft, Trial, places
from ascendsim.profile.changes.ordering import Extents, local_extents, ordered
from ascendsim.profile.changes.scalar_accesses import (
    SHORTEST_LOOP,
    SPARE_ADDRESS,
    NewRead,
    access_at,
    can_rewrite_accesses,
    copy_for,
    runs_of_accesses,
    with_new_work,
)
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Job, Plan
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.instructions import (
    Extent,
    Kind,
    Operand,
    ScalarAccess,
    VectorCall,
    Work,
)
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.patterns import LoadDist, aligned_load
from ascendsim_isa.vector.program import Address, Affine, Loop, Program, Register, Step

_SPARE_REGISTER = 1 << 20


def scalar_stalls(bench: Bench) -> Iterator[Trial]:
    if not can_rewrite_accesses(bench):
        return
    in_ub: Counter[Site] = Counter()
    in_gm: Counter[Site] = Counter()
    reads = {x.site: x for x in bench.spent if isinstance(x, ScalarAccess) and not x.writes}
    if not reads:
        return
    scalar_pipe = next(iter(reads.values())).pipe  # A mixed block has one for each of its cores.
    waited = 0.0
    for instruction, share in bench.spent.items():
        if instruction.pipe is not scalar_pipe:
            continue
        if instruction.kind is Kind.WAIT:
            waited += share
        if instruction.site in reads:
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
        for numbers, after in runs_of_accesses(job):
            user = _scalar_user(job, after)
            reads = tuple(access_at(job, number) for number in numbers)
            if user is not None and sites.issuperset(read.site for read in reads):
                new.update((tape.work_positions[number], []) for number in numbers)
                position = tape.work_positions[user]
                new[position] = [(loading(tape.works[user], reads), position)]
        return with_new_work(job, new)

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
    for numbers, after in runs_of_accesses(job):
        user = _scalar_user(job, after)
        accesses = [access_at(job, number) for number in numbers]
        is_plain = len(accesses) < SHORTEST_LOOP and not any(x.writes or x.gm for x in accesses)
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
            return with_new_work(job, {})
        first = access_at(job, numbers[0])
        lengths = set()
        for plan, operands in bench.jobs:
            if plan is job.plan:
                offsets = [operands[number] for number in numbers]
                is_rising = min(offsets) == offsets[0]
                lengths.add(max(offsets) - offsets[0] + first.dtype.sizeof() if is_rising else 0)
        if len(lengths) > 1 or not 0 < max(lengths) <= bench.free_bytes(UB):
            return with_new_work(job, {})
        spans.append(max(lengths))
        copy = copy_for(job, first, spans[-1], SPARE_ADDRESS)
        spare = Extent(SPARE_ADDRESS, SPARE_ADDRESS + spans[-1], writes=False)
        read = NewRead(first.pipe, first.name, site, None, (spare,))
        new: dict[int, list[tuple[Work, int]]] = {}
        for number in numbers:
            new[tape.work_positions[number]] = [(read, NEW)]
        new[tape.work_positions[numbers[0]]].insert(0, (copy, tape.work_positions[numbers[0]]))
        return with_new_work(job, new)

    changed = bench.rewritten(edit)
    if spans:
        jobs, _ = ordered(bench, changed)
        opening = (
            f"The scalar pipe stalls for {share:.0%} of the time while get_value fetches from GM; "
            f"with one copy of those {max(spans):,} bytes to UB first, and get_value on that,"
        )
        yield Trial(Change.NO_SCALAR_STALL, site, opening, bench.cycles(jobs))
