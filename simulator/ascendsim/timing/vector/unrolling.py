"""What the compiler makes of a loop's `unroll`."""

from collections.abc import Sequence
from itertools import chain

from ascendsim.timing.vector.machine_code import Code, Machine, Name, Repeat, exposed
from ascendsim_isa.vector.program import Affine


def copy_of(
    item: Machine, shared: set[Name], depth: int, copy: int, copies: int, first: int
) -> Machine:
    """Copy number `copy` of `copies`, in a loop that begins at trip `first` of the original."""

    def rename(names: Sequence[Name]) -> tuple[Name, ...]:
        renamed = []
        for file, register in names:
            if copy == 0 or (file, register) in shared:
                renamed.append((file, register))
            else:
                renamed.append((file, (register, depth, copy)))
        return tuple(renamed)

    memory = item.memory
    if memory:
        stride = memory.offset_bytes.stride(depth)
        outer_strides = (0,) * depth
        moved = Affine(stride * (first + copy), (*outer_strides, stride * (copies - 1)))
        memory = memory._replace(offset_bytes=memory.offset_bytes + moved)
    return item._replace(dsts=rename(item.dsts), srcs=rename(item.srcs), memory=memory)


def unrolled(code: Code, interleave: bool = True, depth: int = 0) -> Code:
    """Applies `unroll` to innermost loops.

    The copies are interleaved instruction by instruction, or else follow one another.
    """
    result: list[Machine | Repeat] = []
    for item in code:
        if isinstance(item, Machine):
            result.append(item)
            continue
        body = [x for x in item.body if isinstance(x, Machine)]
        if item.unroll == 1 or len(body) < len(item.body):
            result.append(item._replace(body=unrolled(item.body, interleave, depth + 1)))
            continue
        shared = exposed(item.body)
        trips, rest = divmod(item.trips, item.unroll)
        if trips:
            copies = []
            for copy in range(item.unroll):
                copies.append([copy_of(x, shared, depth, copy, item.unroll, 0) for x in body])
            groups = zip(*copies, strict=True) if interleave else copies
            wide = tuple(chain.from_iterable(groups))
            result.append(Repeat(trips, wide, counters=item.counters))
        if rest:
            first = item.trips - rest
            tail = [copy_of(x, shared, depth, copy=0, copies=1, first=first) for x in body]
            result.append(Repeat(rest, tuple(tail)))
    return tuple(result)
