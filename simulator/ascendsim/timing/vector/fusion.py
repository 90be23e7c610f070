"""The compiler's fusion of neighbouring tensor calls. It changes time, never values.

The calls become one function. Loops of equal shape merge: they share a mask, pass values in
registers, and store each destination once. Other loops follow one another behind a barrier.
"""

from collections.abc import Sequence
from itertools import product

from ascendsim.timing.vector.machine_code import (
    MASK_FROM_COUNT,
    Accesses,
    Code,
    Machine,
    Memory,
    Name,
    Repeat,
    memory_barrier,
)
from ascendsim_isa.vector.program import Affine


def _placed(item: Machine, call: int, addresses: Sequence[int]) -> Machine:
    """With registers of its own, and its address counted from pointer 0."""
    memory = item.memory
    if memory:
        offset = memory.offset_bytes + Affine(addresses[memory.pointer])
        memory = memory._replace(pointer=0, offset_bytes=offset)
    dsts = tuple((file, (call, register)) for file, register in item.dsts)
    srcs = tuple((file, (call, register)) for file, register in item.srcs)
    return item._replace(dsts=dsts, srcs=srcs, memory=memory)


def _extent(memory: Memory, trips: int) -> range:
    low, high = memory.offset_bytes.extremes([trips])
    return range(low, high + memory.span_bytes)


def _instructions(loop: Repeat) -> list[Machine]:
    return [item for item in loop.body if isinstance(item, Machine)]


def _can_merge(earlier: Repeat, later: Repeat) -> bool:
    """Equal loops, in which each trip depends on the same trip alone."""
    if earlier.trips != later.trips:
        return False
    for a, b in product(_instructions(earlier), _instructions(later)):
        both_load = a.dsts and b.dsts
        if a.memory is None or b.memory is None or a.memory == b.memory or both_load:
            continue
        first = _extent(a.memory, later.trips)
        second = _extent(b.memory, later.trips)
        if first.start < second.stop and second.start < first.stop:
            return False
    return True


def _content(item: Machine) -> Memory | str | None:
    """What the instruction's register holds, if another call can use it: a place, or the mask."""
    if item.mnemonic == MASK_FROM_COUNT:
        return MASK_FROM_COUNT
    return item.memory


def _merged(earlier: Repeat, later: Repeat) -> Repeat:
    body: list[Machine] = []
    held: dict[Memory | str, Name] = {}  # The register for each content.
    renamed: dict[Name, Name] = {}
    for item in (*earlier.body, *later.body):
        assert isinstance(item, Machine)
        item = item._replace(srcs=tuple(renamed.get(x, x) for x in item.srcs))
        renamed = {old: new for old, new in renamed.items() if old not in item.dsts}
        held = {content: name for content, name in held.items() if name not in item.dsts}
        content = _content(item)
        if content is None:
            body.append(item)
        elif not item.dsts:
            # A store makes earlier stores to its place needless.
            body = [x for x in body if x.dsts or x.memory != content]
            body.append(item)
            held[content] = item.srcs[0]
        elif content in held:
            renamed[item.dsts[0]] = held[content]
        else:
            body.append(item)
            held[content] = item.dsts[0]
    return Repeat(earlier.trips, tuple(body))


def fuse(calls: Sequence[tuple[Code, Sequence[int]]]) -> Code:
    """One function from the code and the pointer addresses of each call."""
    before: list[Machine] = []
    loops: list[Machine | Repeat] = []
    for call, (code, addresses) in enumerate(calls):
        for item in code:
            if isinstance(item, Machine):
                before.append(_placed(item, call, addresses))
                continue
            body = tuple(_placed(x, call, addresses) for x in _instructions(item))
            loop = Repeat(item.trips, body)
            last = loops[-1] if loops else None
            if not isinstance(last, Repeat):
                loops.append(loop)
            elif _can_merge(last, loop):
                loops[-1] = _merged(last, loop)
            else:
                loops.append(memory_barrier(Accesses.STORES, Accesses.LOADS))
                loops.append(loop)
    return (*before, *loops)
