"""The compiler's fusion of neighbouring tensor calls. It changes time, never values.

The calls become one function. Loops of equal shape merge: they share a mask, pass values in
registers, and store each destination once. Other loops follow one another behind a barrier.
"""

from collections.abc import Sequence

from ascendsim.timing.vector.machine_code import Code, Machine, Memory, Name, Repeat
from ascendsim_isa.vector.program import Affine


def _placed(item: Machine, call: int, addresses: Sequence[int]) -> Machine:
    """With registers of its own, and its address counted from pointer 0."""
    memory = item.memory
    if memory:
        offset = memory.offset_bytes + Affine(addresses[memory.pointer])
        memory = memory._replace(pointer=0, offset_bytes=offset)
    dsts, srcs = (tuple((file, (call, x)) for file, x in names) for names in (item.dsts, item.srcs))
    return item._replace(dsts=dsts, srcs=srcs, memory=memory)


def _extent(memory: Memory, trips: int) -> range:
    low, high = memory.offset_bytes.extremes([trips])
    return range(low, high + memory.span_bytes)


def _can_merge(earlier: Repeat, later: Repeat) -> bool:
    """Equal loops, in which each trip depends on the same trip alone."""
    if earlier.trips != later.trips:
        return False
    pairs = [
        (a, b)
        for a in earlier.body
        for b in later.body
        if isinstance(a, Machine) and isinstance(b, Machine)
    ]
    for a, b in pairs:
        if a.memory and b.memory and a.memory != b.memory and not (a.dsts and b.dsts):
            first, second = _extent(a.memory, later.trips), _extent(b.memory, later.trips)
            if first.start < second.stop and second.start < first.stop:
                return False
    return True


def _merged(earlier: Repeat, later: Repeat) -> Repeat:
    body: list[Machine] = []
    held: dict[object, Name] = {}  # The register that holds the mask, or the value at an address.
    renamed: dict[Name, Name] = {}
    for item in (*earlier.body, *later.body):
        assert isinstance(item, Machine)
        item = item._replace(srcs=tuple(renamed.get(x, x) for x in item.srcs))
        renamed = {old: new for old, new in renamed.items() if old not in item.dsts}
        held = {key: name for key, name in held.items() if name not in item.dsts}
        key = item.memory or (item.mnemonic == "PLT" and "mask")
        if key and item.dsts and key in held:
            renamed[item.dsts[0]] = held[key]
            continue
        if key and not item.dsts:
            body = [x for x in body if x.dsts or x.memory != key]
        if key:
            held[key] = (*item.dsts, *item.srcs)[0]
        body.append(item)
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
            body = tuple(_placed(x, call, addresses) for x in item.body if isinstance(x, Machine))
            loop = Repeat(item.trips, body)
            if loops and isinstance(last := loops[-1], Repeat) and _can_merge(last, loop):
                loops[-1] = _merged(last, loop)
            else:
                loops += [Machine("MEMBAR", "store_load"), loop] if loops else [loop]
    return (*before, *loops)
