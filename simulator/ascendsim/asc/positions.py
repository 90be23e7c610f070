"""What a TPosition means on the machine: a memory, and the pipes that fill and empty it."""

from functools import cache
from typing import NamedTuple

from ascendsim.asc.enums import TPosition
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import (
    BIAS_TABLE,
    COMPUTES_ON,
    FIXPIPE_BUFFER,
    GM,
    L0A,
    L0B,
    L0C,
    L1,
    ROUTES,
    UB,
    Memory,
    Worker,
)


class _Position(NamedTuple):
    memory: Memory
    filled_from: Memory | None  # None: by the unit that computes on it.
    emptied_to: Memory | None  # None: likewise.


_POSITIONS = {
    TPosition.VECIN: _Position(UB, GM, None),
    TPosition.VECOUT: _Position(UB, None, GM),
    TPosition.VECCALC: _Position(UB, None, None),
    TPosition.A1: _Position(L1, GM, L0A),
    TPosition.B1: _Position(L1, GM, L0B),
    TPosition.C1: _Position(L1, GM, BIAS_TABLE),
    TPosition.TSCM: _Position(L1, GM, L0A),
    TPosition.A2: _Position(L0A, L1, None),
    TPosition.B2: _Position(L0B, L1, None),
    TPosition.C2: _Position(BIAS_TABLE, L1, None),
    TPosition.CO1: _Position(L0C, None, GM),
    TPosition.C2PIPE2GM: _Position(FIXPIPE_BUFFER, L1, None),
}


class Link(NamedTuple):
    """What a queue joins, and where its buffers lie."""

    producer: Worker
    consumer: Worker
    position: TPosition
    memory: Memory


def _links() -> dict[tuple[TPosition, TPosition], Link]:
    links = {}
    for position, meaning in _POSITIONS.items():
        memory = meaning.memory
        source = meaning.filled_from
        target = meaning.emptied_to
        producer = ROUTES[source, memory] if source else COMPUTES_ON[memory]
        consumer = ROUTES[memory, target] if target else COMPUTES_ON[memory]
        link = Link(producer, consumer, position, memory)
        links[position, position] = link
        if source is GM:
            links[TPosition.GM, position] = link
        if target is GM:
            links[position, TPosition.GM] = link
    # A queue can also pass data straight through a core, or in the other direction.
    loading = links[TPosition.VECIN, TPosition.VECIN]
    storing = links[TPosition.VECOUT, TPosition.VECOUT]
    links[TPosition.VECIN, TPosition.VECOUT] = loading._replace(consumer=storing.consumer)
    backwards = storing._replace(producer=storing.consumer, consumer=loading.producer)
    links[TPosition.VECOUT, TPosition.VECIN] = backwards
    return links


_LINKS = _links()


@cache
def link_between(src: TPosition, dst: TPosition) -> Link:
    link = _LINKS.get((src, dst))
    if link is None:
        raise KernelError("argument", f"no queue leads from {src!r} to {dst!r}")
    return link


def memory_at(position: TPosition | None) -> Memory:
    """pyasc lets a position be left out."""
    if position is None:
        return UB
    if position not in _POSITIONS:
        names = ", ".join(known.name for known in _POSITIONS)
        raise KernelError("argument", f"a core has no buffer at {position!r}; it has {names}")
    return _POSITIONS[position].memory


def positions_of(memory: Memory) -> str:
    return ", ".join(position.name for position, x in _POSITIONS.items() if x.memory is memory)
