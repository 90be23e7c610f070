"""The inside of vector calls: their form, their banks, their registers and their chains."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ascendsim.profile.changes import recoding
from ascendsim.profile.changes.bench import Bench, Trial, places, simplest
from ascendsim.profile.changes.ordering import exact_binding
from ascendsim.profile.result import UB, Change
from ascendsim.timing.vector.banks import PERIOD_BYTES
from ascendsim.timing.vector.vector_time import VectorUnit, time_code
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.instructions import Instruction, VectorCall
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import ELEMENTWISE
from ascendsim_isa.vector.program import Body, Loop, Program, Step, walk

_MOST_FUNCTIONS = 3
_FASTER = 0.9  # A function must take less of its time than this before the launch is timed again.
_HALF_BYTES = PERIOD_BYTES // 2
_Family = tuple[Site, str]
_LANEWISE_CALLS = {op.tensor.name for op in ELEMENTWISE.values() if op.tensor}


def _shares(bench: Bench) -> Counter[VectorCall]:
    return Counter({x: share for x, share in bench.spent.items() if isinstance(x, VectorCall)})


def _calls(bench: Bench) -> list[VectorCall]:
    return [work for work in bench.calls if isinstance(work, VectorCall)]


def count_form(bench: Bench) -> Iterator[Trial]:
    """The mask and repeat form has a barrier before each repeat, and is never fused."""
    shares: Counter[Site] = Counter()
    irregular: dict[Site, None] = {}
    for call, share in _shares(bench).items():
        if _has_independent_repeats(call):
            shares[call.site] += share
            if not _could_count(call.program):
                irregular[call.site] = None
    if not bench.could_gain(sum(shares.values())):
        return
    programs: dict[tuple[Program, bool], Program] = {}
    substitutes: dict[Instruction, Instruction] = {}
    for call in _calls(bench):
        if call.site in shares and _has_independent_repeats(call):
            key = (call.program, call.site not in irregular)
            if key not in programs:
                programs[key] = _without_barriers(*key)
            substitutes[call] = replace(call, program=programs[key])
    ((site, _),) = shares.most_common(1)
    regular = [other for other in shares if other not in irregular]
    cures = [f"a count of elements in its place at {places(regular)}"] if regular else []
    if irregular:
        cures.append(f"a vector function that loops over the repeats at {places(irregular)}")
    opening = (
        "The mask and repeat form waits for each repeat before it starts the next; with "
        f"{', and '.join(cures)},"
    )
    yield Trial(Change.COUNT_FORM, site, opening, bench.cycles(bench.substituted(substitutes)))


def is_lanewise_in_repeats(program: Program) -> bool:
    return program.library and not program.fusable and program.name in _LANEWISE_CALLS


def _has_independent_repeats(call: VectorCall) -> bool:
    return is_lanewise_in_repeats(call.program) and _has_needless_barriers(call)


def _has_needless_barriers(call: VectorCall) -> bool:
    """Whether it has some, and shares no byte among its accesses but to work in place."""
    if not any(step.op is ops.BARRIER for step, _ in walk(call.program.body)):
        return False
    binding = exact_binding(call)
    if binding is None:
        return False
    met = binding.checked.collisions
    steps_in_place = all(a.dsts and not b.dsts for a, b in ((x.step, y.step) for x, y in met.pairs))
    return not met.pairs or (call.program.library and steps_in_place and not met.across_trips)


def _could_count(program: Program) -> bool:
    """Whether its repeats cover whole stretches."""
    for step, trips in walk(program.body):
        if step.op is ops.CREATE_MASK and not all(step.mode[1]):
            return False
        if step.address and trips and trips[0] > 1:
            is_dense = step.address.offset_bytes.stride(0) == step.mode.span_bytes
            if not is_dense or step.mode.block_stride != 1:
                return False
    return True


def _without_barriers(program: Program, fusable: bool) -> Program:
    def kept(body: Body) -> tuple[Step | Loop, ...]:
        nodes = [node for node in body if isinstance(node, Loop) or node.op is not ops.BARRIER]
        return tuple(replace(x, body=kept(x.body)) if isinstance(x, Loop) else x for x in nodes)

    return replace(program, body=kept(program.body), fusable=fusable, cache={})


def needless_memory_barriers(bench: Bench) -> Iterator[Trial]:
    """A local_mem_bar in a vector function whose loads and stores never meet."""
    own = [call for call in _calls(bench) if not call.program.library]
    needed = {call.program for call in own if not _has_needless_barriers(call)}
    shares: Counter[Program] = Counter()
    for call in own:
        if call.program not in needed:
            shares[call.program] += bench.spent[call]
    if not bench.could_gain(sum(shares.values())):
        return
    programs = {program: _without_barriers(program, fusable=False) for program in shares}
    steps = [step for program, _ in shares.most_common() for step, _ in walk(program.body)]
    sites = [step.site for step in steps if step.op is ops.BARRIER and step.site]
    if not sites:
        return
    calls = [call for call in own if call.program in programs]
    jobs = bench.substituted(
        {call: replace(call, program=programs[call.program]) for call in calls}
    )
    opening = (
        "This barrier holds up more work than the data needs, since no load or store of its "
        f"function touches the bytes of another; without the local_mem_bar at {places(sites)},"
    )
    yield Trial(Change.WEAKER_SYNC, sites[0], opening, bench.cycles(jobs))


def better_code(bench: Bench) -> Iterator[Trial]:
    """Each rewrite is first timed on one call of a function that matters."""
    shares: Counter[Program] = Counter()
    examples: dict[Program, VectorCall] = {}
    for call, share in _shares(bench).items():
        shares[call.program] += share
        examples.setdefault(call.program, call)
    for program, share in shares.most_common(_MOST_FUNCTIONS):
        if not bench.could_gain(share) or program.fusable:
            continue
        for rewrites in recoding.REWRITES:
            yield from _recoded(bench, examples[program], share, rewrites)


def _recoded(
    bench: Bench, example: VectorCall, share: float, rewrites: recoding.Rewrites
) -> Iterator[Trial]:
    timing = bench.timer.alone(example).function
    assert timing.source is not None
    name = example.program.name
    alone = []
    for rewrite in rewrites(timing.source.code, example):
        cycles = time_code(name, rewrite.code, timing.source.addresses, bench.device).cycles
        site = rewrite.site or example.site
        alone.append((Trial(rewrite.change, site, rewrite.opening, round(cycles)), rewrite.code))
    for trial in simplest(trial for trial, _ in alone):
        kept_share = trial.cycles / timing.cycles
        if kept_share > _FASTER or not bench.could_gain(share * (1 - kept_share)):
            return
        code = next(code for other, code in alone if other is trial)
        unit = VectorUnit(bench.device)
        by_banks: dict[tuple[int, ...], float] = {}
        substitutes: dict[Instruction, Instruction] = {}
        for call in _calls(bench):
            source = bench.timer.alone(call).function.source
            if call.program is example.program and source is not None:
                banks = source.addresses
                if banks not in by_banks:
                    by_banks[banks] = unit.share(time_code(name, code, banks, bench.device))
                twin = replace(call)
                bench.give_cycles(twin, by_banks[banks])
                substitutes[call] = twin
        yield trial._replace(cycles=bench.cycles(bench.substituted(substitutes)))


def other_banks(bench: Bench) -> Iterator[Trial]:
    """Operands that start in the same bank are read one after the other."""
    shares = _shares(bench)
    if not bench.could_gain(sum(shares.values())) or bench.free_bytes(UB) < PERIOD_BYTES * 2:
        return
    hottest = [call for call, _ in shares.most_common(2 * _MOST_FUNCTIONS)]
    savings: dict[tuple[_Family, int], float] = {}
    for family, pad_bytes in dict.fromkeys(move for call in hottest for move in _moves(call)):
        saved = 0.0
        for call in hottest:
            before = bench.timer.alone(call).cycles
            after = bench.timer.alone(_shifted(call, family, pad_bytes)).cycles
            saved += shares[call] * (1 - after / before)
        savings[family, pad_bytes] = saved
    if not savings or not bench.could_gain(max(savings.values())):
        return
    family, pad_bytes = max(savings, key=savings.__getitem__)
    site, name = family
    opening = (
        f"The operands of a vector call have bank conflicts in UB; with {name} {pad_bytes} bytes "
        f"further on, and the other buffers where they are or a multiple of {PERIOD_BYTES} further,"
    )
    jobs = bench.substituted({call: _shifted(call, family, pad_bytes) for call in _calls(bench)})
    yield Trial(Change.OTHER_BANKS, site, opening, bench.cycles(jobs))


def _moves(call: VectorCall) -> Iterator[tuple[_Family, int]]:
    """Each operand to another's place among the groups of banks, or to the other half."""
    starts = call.spans[::2]
    for buffer, start in zip(call.buffers, starts, strict=True):
        for other in (starts[0], starts[-1]):
            pad_bytes = (other - start) % _HALF_BYTES // BLOCK_BYTES * BLOCK_BYTES
            yield _family(buffer), pad_bytes or _HALF_BYTES


def _family(buffer: Buffer) -> _Family:
    return buffer.site, buffer.family


def _shifted(call: VectorCall, family: _Family, pad_bytes: int) -> VectorCall:
    """It moves far, so that it overlaps no neighbour. Only its banks matter to the time."""
    distance = (1 << 30) + pad_bytes
    spans = list(call.spans)
    for pointer, buffer in enumerate(call.buffers):
        if _family(buffer) == family:
            spans[2 * pointer] += distance
            spans[2 * pointer + 1] += distance
    return replace(call, spans=tuple(spans))
