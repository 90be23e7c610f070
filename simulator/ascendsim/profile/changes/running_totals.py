"""Calls in the mask and repeat form whose repeats all add to one result in UB."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ascendsim.profile.changes.bench import Bench, Trial, places
from ascendsim.profile.changes.vector import is_lanewise_in_repeats
from ascendsim.profile.result import Change
from ascendsim_isa.instructions import Instruction, VectorCall
from ascendsim_isa.source import Site
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Loop, Program, Step


def totals_in_registers(bench: Bench) -> Iterator[Trial]:
    """Each repeat stores the total, and the next waits at a barrier to load it again."""
    rewritten = cache(_with_total_in_a_register)
    shares: Counter[Site] = Counter()
    substitutes: dict[Instruction, Instruction] = {}
    for call in bench.calls:
        if not isinstance(call, VectorCall) or not is_lanewise_in_repeats(call.program):
            continue
        load = _load_of_the_total(call)
        if load:
            shares[call.site] += bench.spent[call]
            substitutes[call] = replace(call, program=rewritten(call.program, load.pointer))
    if not shares or not bench.could_gain(sum(shares.values())):
        return
    ((site, _),) = shares.most_common(1)
    opening = (
        "In the mask and repeat form with a dst_rep_stride of 0, each repeat waits until the one "
        f"before has stored its result; with a vector function at {places(shares)} that keeps the "
        "result in a register, and stores it after the loop,"
    )
    yield Trial(Change.COUNT_FORM, site, opening, bench.cycles(bench.substituted(substitutes)))


def _repeat(program: Program) -> list[Step]:
    """Its loads, its one operation and its store, in that order; or nothing, if it has others."""
    loops = [node for node in program.body if isinstance(node, Loop)]
    if len(loops) != 1 or loops[0].trips < 2:
        return []
    steps = [x for x in loops[0].body if isinstance(x, Step) and x.op is not ops.BARRIER]
    if len(steps) < 3 or any(isinstance(node, Loop) for node in loops[0].body):
        return []
    *loads, operation, store = steps
    only_loads = all(step.address and len(step.dsts) == 1 for step in loads)
    stores_its_result = store.address and not operation.address and store.srcs == operation.dsts
    return steps if only_loads and stores_its_result else []


def _load_of_the_total(call: VectorCall) -> Step | None:
    """The only load that meets the result, if each repeat reads just what the last one stored."""
    steps = _repeat(call.program)
    if not steps:
        return None
    *loads, _, store = steps
    starts = call.spans[::2]
    ends = call.spans[1::2]

    def meets_the_result(load: Step) -> bool:
        own, result = load.pointer, store.pointer
        return starts[own] < ends[result] and starts[result] < ends[own]

    def place(step: Step) -> tuple[int, int, int] | None:
        """None if it moves from repeat to repeat, or if its blocks lie on one another."""
        assert step.address is not None
        offset_bytes = step.address.offset_bytes
        if offset_bytes.stride(0) or not step.mode.block_stride:
            return None
        start = starts[step.pointer] + offset_bytes.constant
        return start, step.mode.span_bytes, step.mode.block_stride

    meeting = list(filter(meets_the_result, loads))
    if len(meeting) != 1 or place(store) is None:
        return None
    (load,) = meeting
    is_alike = place(load) == place(store) and load.dsts[0].dtype == store.reads[0].dtype
    return load if is_alike else None


def _with_total_in_a_register(program: Program, pointer: int) -> Program:
    *loads, operation, store = _repeat(program)
    (load,) = [step for step in loads if step.pointer == pointer]
    (total,) = operation.dsts
    sources = tuple(total if source in load.dsts else source for source in operation.srcs)
    trip = (*(step for step in loads if step is not load), replace(operation, srcs=sources))
    body: list[Step | Loop] = []
    for node in program.body:
        if isinstance(node, Loop):
            body += [replace(load, dsts=(total,)), replace(node, body=trip), store]
        else:
            body.append(node)
    return replace(program, body=tuple(body), cache={})
