"""Other ways to write a vector function, as changes to its machine code."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ascendsim.profile.changes.source import SourceLine, hardware_loop
from ascendsim.profile.result import Change
from ascendsim.timing.vector.banks import banks_used
from ascendsim.timing.vector.machine_code import (
    VECTOR,
    Code,
    Machine,
    Name,
    Repeat,
    exposed,
    flatten,
)
from ascendsim.timing.vector.spills import compiled, one_name_a_value
from ascendsim.timing.vector.unrolling import copy_of
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.source import Site

_COPIES_TRIED = (2, 4, 8)
_ASSOCIATIVE = ("VADD", "VMUL", "VMAX", "VMIN", "VMULA", "VAXPY")


class Rewrite(NamedTuple):
    change: Change
    site: Site | SourceLine | None
    opening: str
    code: Code


Rewrites = Callable[[Code, VectorCall], Iterator[Rewrite]]


def _mapped(code: Code, change: Callable[[Machine], Machine]) -> Code:
    result: list[Machine | Repeat] = []
    for item in code:
        if isinstance(item, Repeat):
            result.append(item._replace(body=_mapped(item.body, change)))
        else:
            result.append(change(item))
    return tuple(result)


def _conflicts(item: Machine) -> bool:
    memory = item.memory
    if memory is None or memory.block_stride == 0 or memory.block_stride % 2:
        return False
    return banks_used(memory.span_bytes, memory.block_stride, not item.dsts).cycles > 1


def odd_strides(code: Code, call: VectorCall) -> Iterator[Rewrite]:
    def padded(item: Machine) -> Machine:
        if item.memory is None or not _conflicts(item):
            return item
        return item._replace(memory=item.memory._replace(block_stride=item.memory.block_stride + 1))

    conflicting = [item for item, _ in flatten(code) if _conflicts(item)]
    if conflicting and conflicting[0].memory:
        stride = conflicting[0].memory.block_stride
        opening = (
            f"A block stride of {stride} makes a bank conflict of each access to UB; with rows "
            f"padded by one block, to a stride of {stride + 1},"
        )
        yield Rewrite(Change.OTHER_BANKS, conflicting[0].site, opening, _mapped(code, padded))


def late_loads(code: Code, call: VectorCall) -> Iterator[Rewrite]:
    """Values that are loaded long before their use take registers that others need."""
    if not _is_users(code, call) or not compiled(code).spilled:
        return
    stored = {item.memory.pointer for item, _ in flatten(code) if item.memory and not item.dsts}
    starts = call.spans[::2]
    ends = call.spans[1::2]

    def is_unchanged(pointer: int) -> bool:
        return not any(starts[x] < ends[pointer] and starts[pointer] < ends[x] for x in stored)

    renamed = one_name_a_value(code)
    writes = Counter(name for item, _ in flatten(renamed) for name in item.dsts)
    loads: dict[Name, Machine] = {}

    def can_wait(item: Machine) -> bool:
        """A load of what nothing stores; or work on one such value alone."""
        if len(item.dsts) != 1 or item.dsts[0][0] != VECTOR or item.moved_pointer is not None:
            return False
        if any(writes[name] > 1 for name in (*item.dsts, *item.srcs)):
            return False
        if item.memory:
            return is_unchanged(item.memory.pointer)
        vectors = {name for name in item.srcs if name[0] == VECTOR}
        return len(vectors) == 1 and vectors <= loads.keys()

    def sunk(block: Code) -> Code:
        result: list[Machine | Repeat] = []
        made: set[Name] = set()

        def make_sources(item: Machine) -> None:
            for name in item.srcs:
                if name in loads and name not in made:
                    made.add(name)
                    make_sources(loads[name])
                    result.append(loads[name])

        for item in block:
            if isinstance(item, Repeat):
                result.append(item._replace(body=sunk(item.body)))
            elif can_wait(item):
                loads[item.dsts[0]] = item
            else:
                make_sources(item)
                result.append(item)
        return tuple(result)

    changed = sunk(renamed)
    if loads:
        opening = (
            f"{call.program.name} holds more values than there are registers, and spills them to "
            "UB; with each value loaded just before its first use,"
        )
        yield Rewrite(Change.NO_SPILLS, next(iter(loads.values())).site, opening, changed)


def _is_users(code: Code, call: VectorCall) -> bool:
    """Whether the user wrote it, and so can change it."""
    return not call.program.library and any(item.site for item, _ in flatten(code))


def _innermost(code: Code, change: Callable[[Repeat, int], Code], depth: int = 0) -> Code:
    result: list[Machine | Repeat] = []
    for item in code:
        if isinstance(item, Machine):
            result.append(item)
        elif any(isinstance(inner, Repeat) for inner in item.body):
            result.append(item._replace(body=_innermost(item.body, change, depth + 1)))
        else:
            result += change(item, depth)
    return tuple(result)


def _accumulations(loop: Repeat) -> list[Machine]:
    """The instructions that add to a register which nothing else in the loop touches."""
    body = [item for item, _ in flatten(loop.body)]
    users = Counter(name for item in body for name in {*item.srcs, *item.dsts})
    found = []
    for item in body:
        if item.mnemonic in _ASSOCIATIVE and item.dsts[0] in item.srcs and users[item.dsts[0]] == 1:
            found.append(item)
    return found


def several_accumulators(code: Code, call: VectorCall) -> Iterator[Rewrite]:
    for copies in _COPIES_TRIED if _is_users(code, call) else ():
        loops: list[list[Machine]] = []  # The accumulations of each that has any.
        changed = _innermost(code, partial(_with_accumulators, copies, loops))
        if not loops:
            continue
        sums = max(loops, key=len)
        cause = "result, in one dependent chain"
        cure = f"{copies} accumulators that take turns"
        if len(sums) > 1:
            cause = f"results, in {len(sums)} dependent chains"
            cure = f"{copies * len(sums)} accumulators, {copies} in place of each, that take turns"
        opening = (
            f"Each trip waits for the last one's {cause}; with {cure} and are combined after the "
            "loop (which may round differently),"
        )
        yield Rewrite(Change.SHORTER_CHAINS, sums[0].site, opening, changed)


def _with_accumulators(copies: int, loops: list[list[Machine]], loop: Repeat, depth: int) -> Code:
    sums = _accumulations(loop)
    trips, rest = divmod(loop.trips, copies)
    if not sums or not trips:
        return (loop,)
    loops.append(sums)
    shared = exposed(loop.body) - {item.dsts[0] for item in sums}
    body = [item for item, _ in flatten(loop.body)]
    wide = [copy_of(x, shared, depth, copy, copies, 0) for copy in range(copies) for x in body]
    before = []
    after = []
    for item in sums:
        for copy in range(1, copies):
            own = copy_of(item, shared, depth, copy, copies, 0).dsts
            before.append(Machine("VDUPS", item.dtype, own))
            after.append(item._replace(srcs=(*item.dsts, *own)))
    tail = [Repeat(rest, loop.body)] if rest else []
    return (*before, Repeat(trips, tuple(wide), counters=loop.counters), *tail, *after)


def unrolled_loops(code: Code, call: VectorCall) -> Iterator[Rewrite]:
    for copies in _COPIES_TRIED if _is_users(code, call) else ():
        loops: list[Repeat] = []
        changed = _innermost(code, partial(_unrolled, copies, loops))
        if loops:
            longest = max(loops, key=lambda loop: loop.trips * len(loop.body))
            line = hardware_loop(item.site for item, _ in flatten(longest.body) if item.site)
            opening = (
                f"Each trip of this loop in {call.program.name} is a long dependent chain; with "
                f"each innermost loop written as asc.range(trips, unroll={copies}), which "
                "interleaves that many,"
            )
            yield Rewrite(Change.SHORTER_CHAINS, line, opening, changed)


def _unrolled(copies: int, loops: list[Repeat], loop: Repeat, _depth: int) -> Code:
    """Trips with a barrier between them cannot be interleaved."""
    has_barrier = any(item.barrier for item, _ in flatten(loop.body))
    if has_barrier or loop.unroll >= copies or loop.trips < copies:
        return (loop,)
    loops.append(loop)
    return (loop._replace(unroll=copies),)


REWRITES: tuple[Rewrites, ...] = (odd_strides, late_loads, several_accumulators, unrolled_loops)
