"""What a TPosition means on the machine: a memory, and the pipes that fill and empty it."""

from typing import NamedTuple

from ascendsim.asc.enums import TPosition
from ascendsim_isa.errors import KernelError
from ascendsim_isa.machine import COMPUTES_ON, GM, ROUTES, UB, Memory, Pipe


class _Position(NamedTuple):
    memory: Memory
    filled_from: Memory | None  # None: by the unit that computes on it.
    emptied_to: Memory | None  # None: likewise.


_POSITIONS = {
    TPosition.VECIN: _Position(UB, GM, None),
    TPosition.VECOUT: _Position(UB, None, GM),
    TPosition.VECCALC: _Position(UB, None, None),
}


def _links() -> dict[tuple[TPosition, TPosition], tuple[Pipe, Pipe]]:
    links = {}
    for name, (memory, source, target) in _POSITIONS.items():
        producer = ROUTES[source, memory] if source else COMPUTES_ON[memory]
        consumer = ROUTES[memory, target] if target else COMPUTES_ON[memory]
        links[name, name] = producer, consumer
        if source is GM:
            links[TPosition.GM, name] = producer, consumer
        if target is GM:
            links[name, TPosition.GM] = producer, consumer
    # A queue can also pass data straight through a core, or in the other direction.
    loader, _ = links[TPosition.VECIN, TPosition.VECIN]
    _, storer = links[TPosition.VECOUT, TPosition.VECOUT]
    links[TPosition.VECIN, TPosition.VECOUT] = loader, storer
    links[TPosition.VECOUT, TPosition.VECIN] = storer, loader
    return links


_LINKS = _links()


def pipes_between(src: TPosition, dst: TPosition) -> tuple[Pipe, Pipe]:
    """The producer and the consumer of a queue."""
    if (src, dst) not in _LINKS:
        raise KernelError("argument", f"no queue leads from {src!r} to {dst!r}")
    return _LINKS[src, dst]


def memory_at(position: TPosition | None) -> Memory:
    """pyasc lets a position be left out."""
    if position is None:
        return UB
    if position not in _POSITIONS:
        names = ", ".join(known.name for known in _POSITIONS)
        raise KernelError("argument", f"a core has no buffer at {position!r}; it has {names}")
    return _POSITIONS[position].memory
