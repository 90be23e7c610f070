"""Loops in which the scalar pipe goes through elements that one vector call could do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from ascendsim.execute.opaque import Opaque
from ascendsim.profile.changes import python_flow
from ascendsim.profile.changes.bench import NEW, Bench, Draft, Trial
from ascendsim.profile.changes.ordering import ordered
from ascendsim.profile.changes.scalar_accesses import (
    SHORTEST_LOOP,
    SPARE_ADDRESS,
    NewCall,
    NewRead,
    access_at,
    can_rewrite_accesses,
    copy_for,
    runs_of_accesses,
    with_new_work,
)
from ascendsim.profile.result import UB, Change
from ascendsim.timing.plan import Job
from ascendsim.timing.vector import listing
from ascendsim.timing.vector.machine_code import MEMORY_BARRIER, Code
from ascendsim.timing.vector.vector_time import VectorUnit, time_code
from ascendsim_isa import machine
from ascendsim_isa.formats.dtypes import REGISTER_BYTES, float32
from ascendsim_isa.instructions import (
    Extent,
    ScalarAccess,
    Work,
)
from ascendsim_isa.source import Site

_FLOAT_BYTES = 4
_Replacement = list[tuple[Work, int]]  # New work, each with the position of its operand.
_Finder = Callable[[Bench, Job, list[int]], Iterator[tuple[list[int], _Replacement]]]


def scalar_loops(bench: Bench) -> Iterator[Trial]:
    if can_rewrite_accesses(bench) and _loops_of(bench.slowest):
        yield from _replaced(bench, _elementwise, "one vector call of one operation")
        yield from _replaced(bench, _reductions, "reduce_sum, reduce_max or reduce_min")
        yield from _replaced(bench, _dot_products, "mul into a spare buffer and then reduce_sum")
        yield from _replaced(bench, _sums_in_ub, "reduce_sum and one addition to the total")


def _loops_of(job: Job) -> list[list[int]]:
    return [numbers for numbers, _ in runs_of_accesses(job) if len(numbers) >= SHORTEST_LOOP]


def bound_without_them(bench: Bench) -> Iterator[Trial]:
    """For loops such as a reversal or a running sum, which are more than one plain vector call."""
    accesses: Counter[Site] = Counter()

    def edit(job: Job) -> Draft:
        tape = job.plan.tape
        numbers = [number for loop in _loops_of(job) for number in loop]
        accesses.update(tape.works[number].site for number in numbers)
        return with_new_work(job, {tape.work_positions[number]: [] for number in numbers})

    if not _loops_of(bench.slowest) or not bench.interleaved:
        return
    jobs, _ = ordered(bench, bench.rewritten(edit, bench.interleaved))
    ((site, _),) = accesses.most_common(1)
    opening = (
        "A scalar loop goes through the elements one at a time. Whether vector instructions could "
        "do its work, as a gather does for another order, was not tried; if it took no time at all,"
    )
    yield Trial(Change.VECTOR_CALL, site, opening, bench.cycles(jobs), is_limit=True)


def _replaced(bench: Bench, find: _Finder, cure: str) -> Iterator[Trial]:
    """`find` gives, for a run of accesses, those that go and the work that stands for them."""
    accesses: Counter[Site] = Counter()

    def edit(job: Job) -> Draft:
        tape = job.plan.tape
        new: dict[int, _Replacement] = {}
        for run in _loops_of(job):
            for numbers, works in find(bench, job, run):
                accesses.update(tape.works[number].site for number in numbers)
                new.update((tape.work_positions[number], []) for number in numbers)
                new[tape.work_positions[numbers[0]]] = works
        return with_new_work(job, new)

    changed = bench.rewritten(edit, bench.interleaved)
    if accesses:
        jobs, needs = ordered(bench, changed)
        ((site, _),) = accesses.most_common(1)
        opening = (
            f"A scalar loop goes through the elements one at a time; with {cure} in its place, on "
            f"tiles in UB{needs},"
        )
        yield Trial(Change.VECTOR_CALL, site, opening, bench.cycles(jobs))


class _Operands(NamedTuple):
    """Those of a vector call, with the copies that it needs if some lie in GM."""

    parts: list[Extent]
    loads: _Replacement
    stores: _Replacement


def _streams(job: Job, numbers: list[int]) -> dict[Site, list[int]]:
    streams: dict[Site, list[int]] = {}
    for number in numbers:
        streams.setdefault(job.plan.tape.works[number].site, []).append(number)
    return streams


def _operands(bench: Bench, job: Job, streams: Iterable[list[int]]) -> _Operands | None:
    """None unless each stream goes through neighbouring elements, and all fit in UB."""
    tape = job.plan.tape
    found = _Operands([], [], [])
    spare_bytes = 0
    for stream in streams:
        first = access_at(job, stream[0])
        size_bytes = len(stream) * first.dtype.sizeof()
        if first.gm:
            starts = [job.operands[number] for number in stream]
            address = SPARE_ADDRESS + spare_bytes
            spare_bytes += size_bytes
            copies = found.stores if first.writes else found.loads
            copies.append(
                (copy_for(job, first, size_bytes, address), tape.work_positions[stream[0]])
            )
        else:
            starts = [tape.works[number].extents[0].start for number in stream]
            address = starts[0]
        if starts != list(range(starts[0], starts[0] + size_bytes, first.dtype.sizeof())):
            return None
        found.parts.append(Extent(address, address + size_bytes, first.writes))
    return found if spare_bytes <= bench.free_bytes(UB) else None


def _elementwise(
    bench: Bench, job: Job, run: list[int]
) -> Iterator[tuple[list[int], _Replacement]]:
    """No trip may need the one before."""
    streams = _streams(job, run)
    stored = [len(stream) for stream in streams.values() if access_at(job, stream[0]).writes]
    if max(stored, default=0) < max(map(len, streams.values())):
        return  # It has fewer results than elements, as a sum or a filter has.
    if _reads_its_own_results(job, run):
        return
    if any(bench.source.carries_a_variable(site, streams) for site in streams):
        return
    operands = _operands(bench, job, streams.values())
    if operands is None:
        return
    only_writes = all(part.writes for part in operands.parts)
    if only_writes and not all(_is_a_fill_or_a_range(job, x) for x in streams.values()):
        return
    call = _call(bench, access_at(job, run[0]), operands.parts, _elementwise_code(operands.parts))
    yield run, [*operands.loads, (call, NEW), *operands.stores]


def _is_a_fill_or_a_range(job: Job, stream: list[int]) -> bool:
    """Other values that come from Python alone, such as a table, no vector call can make."""
    values = [job.operands[number] for number in stream]
    if access_at(job, stream[0]).gm or any(isinstance(value, Opaque) for value in values):
        return False  # The recording does not have the values.
    return len({float(later) - float(earlier) for earlier, later in pairwise(values)}) <= 1


def _reductions(bench: Bench, job: Job, run: list[int]) -> Iterator[tuple[list[int], _Replacement]]:
    """Each unbroken stretch of reads by one line, whose loop only adds them up or compares them."""
    for site, together in groupby(run, lambda number: job.plan.tape.works[number].site):
        numbers = list(together)
        first = access_at(job, numbers[0])
        if len(numbers) < SHORTEST_LOOP or first.writes or not bench.source.only_reduces(site):
            continue
        if bench.source.may_keep_several_totals(site):
            continue
        operands = _operands(bench, job, [numbers])
        if operands:
            (source,) = operands.parts
            yield numbers, [*operands.loads, *_reduced(bench, first, source)]


def _reduced(bench: Bench, like: ScalarAccess, source: Extent) -> _Replacement:
    """A reduction, and the scalar read of its result."""
    total = Extent(2 * SPARE_ADDRESS, 2 * SPARE_ADDRESS + 1, writes=True)
    call = _call(bench, like, [source, total], _reducing_code(source))
    read = NewRead(like.pipe, like.name, like.site, None, (total._replace(writes=False),))
    return [(call, NEW), (read, NEW)]


def _loops_that(
    is_wanted: Callable[[python_flow.Loop], bool], bench: Bench, job: Job, run: list[int]
) -> Iterator[tuple[list[int], list[list[int]]]]:
    """The accesses of each such loop, and its streams: all of float32, and equally long."""
    for loop, together in groupby(run, lambda x: bench.source.loop_around(access_at(job, x).site)):
        if loop is None or not is_wanted(loop):
            continue
        numbers = list(together)
        streams = list(_streams(job, numbers).values())
        are_floats = all(access_at(job, number).dtype == float32 for number in numbers)
        if are_floats and len(set(map(len, streams))) == 1 and len(streams[0]) >= SHORTEST_LOOP:
            yield numbers, streams


def _dot_products(
    bench: Bench, job: Job, run: list[int]
) -> Iterator[tuple[list[int], _Replacement]]:
    for numbers, streams in _loops_that(python_flow.sums_products, bench, job, run):
        operands = _operands(bench, job, streams) if len(streams) == 2 else None
        size_bytes = len(streams[0]) * _FLOAT_BYTES
        if operands is None or (1 + len(operands.loads)) * size_bytes > bench.free_bytes(UB):
            continue
        first = access_at(job, numbers[0])
        if bench.source.may_keep_several_totals(first.site):
            continue
        products = Extent(3 * SPARE_ADDRESS, 3 * SPARE_ADDRESS + size_bytes, writes=True)
        parts = [*operands.parts, products]
        multiply = _call(bench, first, parts, _elementwise_code(parts, "VMUL"))
        add_up = _reduced(bench, first, products._replace(writes=False))
        yield numbers, [*operands.loads, (multiply, NEW), *add_up]


def _sums_in_ub(bench: Bench, job: Job, run: list[int]) -> Iterator[tuple[list[int], _Replacement]]:
    """Each trip reads a total, adds the next element, and stores it in the same place."""
    tape = job.plan.tape

    def addresses(stream: list[int]) -> set[int]:
        accesses = [access_at(job, number) for number in stream]
        return {access.extents[0].start for access in accesses if not access.gm}

    for numbers, (*reads, stores) in _loops_that(python_flow.stores_a_sum, bench, job, run):
        total = addresses(stores)
        terms = [stream for stream in reads if addresses(stream).isdisjoint(total)]
        totals = [stream for stream in reads if addresses(stream) == total]
        if len(total) != 1 or (len(reads), len(terms), len(totals)) != (2, 1, 1):
            continue
        operands = _operands(bench, job, terms)
        if operands:
            add_up = _reduced(bench, access_at(job, terms[0][0]), operands.parts[0])
            kept = [(tape.works[x], tape.work_positions[x]) for x in (totals[0][0], stores[0])]
            yield numbers, [*operands.loads, *add_up, *kept]


def _call(bench: Bench, like: ScalarAccess, parts: list[Extent], lines: listing.Listing) -> Work:
    pipe = bench.recording.group.seats[like.pipe.seat].pipes[machine.V]
    call = NewCall(pipe, "vector call", like.site, None, tuple(parts))
    code, addresses = listing.parse(lines)
    bench.give_cycles(call, _cycles_of(code, addresses, VectorUnit(bench.device)))
    return call


@lru_cache(maxsize=64)
def _cycles_of(code: Code, addresses: tuple[int, ...], unit: VectorUnit) -> float:
    return unit.share(time_code("", code, addresses, unit.device))


def _reads_its_own_results(job: Job, numbers: list[int]) -> bool:
    written = set()
    for number in numbers:
        access = access_at(job, number)
        if access.gm:
            place = (True, access.gm.array.address + job.operands[number])
        else:
            place = (False, access.extents[0].start)
        if access.writes:
            written.add(place)
        elif place in written:
            return True
    return False


def _elementwise_code(parts: list[Extent], mnemonic: str = "VADD") -> listing.Listing:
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
    body: listing.Listing = [*loads, (mnemonic, "f32", ["result"], operands), *stores]
    return [{"trips": trips, "body": body}]


def _reducing_code(source: Extent) -> listing.Listing:
    """Each pass leaves one element for each register, until one is left."""
    lines: listing.Listing = []
    size_bytes = source.end - source.start
    while size_bytes > _FLOAT_BYTES:
        trips = -(-size_bytes // REGISTER_BYTES)
        body: listing.Listing = [
            ("VLDS", "f32", ["value"], [{"ub": "source", "step": REGISTER_BYTES}]),
            ("VCADD", "f32", ["total"], ["value"]),
            ("VSTS", "f32", [{"ub": "totals", "step": REGISTER_BYTES}], ["total"]),
        ]
        if lines:
            lines.append((MEMORY_BARRIER, "store_load", [], []))
        lines.append({"trips": trips, "body": body})
        size_bytes = trips * _FLOAT_BYTES
    return lines
