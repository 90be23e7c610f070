"""The inside of vector calls: their form, their banks, their registers and their chains."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ascendsim.profile.changes import recoding
from ascendsim.profile.changes.bench import Bench, Trial, places, simplest
from ascendsim.profile.changes.ordering import local_extents
from ascendsim.profile.result import UB, Change
from ascendsim.timing.vector.banks import PERIOD_BYTES
from ascendsim.timing.vector.vector_time import VectorUnit, time_code
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.instructions import Instruction, VectorCall
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import ELEMENTWISE
from ascendsim_isa.vector.program import Loop, Program, Step, walk

_MOST_FUNCTIONS = 3
_FASTER = 0.9  # A function must take less of its time than this before the launch is timed again.
_HALF_BYTES = PERIOD_BYTES // 2
_Family = tuple[Site, str]
_LANEWISE_CALLS = {op.tensor.name for op in ELEMENTWISE.values() if op.tensor}


def _shares(bench: Bench) -> Counter[VectorCall]:
    return Counter({x: share for x, share in bench.spent.items() if isinstance(x, VectorCall)})


def _calls(bench: Bench) -> list[VectorCall]:
    return [work for work in bench.recording.calls() if isinstance(work, VectorCall)]


def count_form(bench: Bench) -> Iterator[Trial]:
    """The mask and repeat form has a barrier before each repeat, and is never fused."""
    shares: Counter[Site] = Counter()
    for call, share in _shares(bench).items():
        if _could_count(call):
            shares[call.site] += share
    if not bench.could_gain(sum(shares.values())):
        return
    programs: dict[Program, Program] = {}
    substitutes: dict[Instruction, Instruction] = {}
    for call in _calls(bench):
        if call.site in shares and _could_count(call):
            if call.program not in programs:
                programs[call.program] = _counted(call.program)
            substitutes[call] = replace(call, program=programs[call.program])
    ((site, _),) = shares.most_common(1)
    opening = (
        "The mask and repeat form waits for each repeat before it starts the next; with a count of "
        f"elements in its place at {places(shares)},"
    )
    yield Trial(Change.COUNT_FORM, site, opening, bench.cycles(bench.substituted(substitutes)))


def _could_count(call: VectorCall) -> bool:
    """Whether its repeats cover whole stretches, and none reads what another wrote."""
    program = call.program
    if not program.library or program.fusable or program.name not in _LANEWISE_CALLS:
        return False
    steps = list(walk(program.body))
    if not any(step.op is ops.BARRIER for step, _ in steps):
        return False
    for step, trips in steps:
        if step.op is ops.CREATE_MASK and not all(step.mode[1]):
            return False
        if step.address and trips and trips[0] > 1:
            is_dense = step.address.offset_bytes.stride(0) == step.mode.span_bytes
            if not is_dense or step.mode.block_stride != 1:
                return False
    extents = local_extents(call)
    for written in (x for x in extents if x.writes):
        for other in extents:
            overlaps = other.start < written.end and written.start < other.end
            if overlaps and other.start != written.start:
                return False
    return True


def _counted(program: Program) -> Program:
    body: list[Step | Loop] = []
    for node in program.body:
        if isinstance(node, Loop):
            kept = [x for x in node.body if isinstance(x, Loop) or x.op is not ops.BARRIER]
            body.append(replace(node, body=tuple(kept)))
        elif node.op is not ops.BARRIER:
            body.append(node)
    return replace(program, body=tuple(body), fusable=True, cache={})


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
