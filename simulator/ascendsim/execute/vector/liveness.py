"""Finds the bytes of each value that can reach a store. Only those are computed or checked."""

import numpy as np

from ascendsim.execute.vector import graph as g
from ascendsim_isa.dtypes import REGISTER_BYTES, Array
from ascendsim_isa.lanes import spread

# Trips through which a carried value is followed exactly, before all trips are treated alike.
_EXACT_ROUNDS = 2


def mark_live(graph: g.Graph) -> None:
    _Liveness(graph.rank).visit(graph.nodes)


def active_lanes(access: g.Access, rank: int) -> Array | None:
    """The lanes of an access that matter, on each trip."""
    lanes, gate = access.pattern.lanes, access.pattern.gate
    if access.source is None:
        active = np.zeros(1, bool) if access.live is None else lanes.marks_from_bytes(access.live)
    else:
        active = g.possible(access.mask)[..., gate.index] if gate else np.ones(lanes.count, bool)
    return active[(None,) * (rank + 1 - active.ndim)] if active.any() else None


def _collapsed(marks: Array) -> Array:
    for axis in range(marks.ndim - 1):
        if marks.shape[axis] > 1 and (marks == (first := marks.take([0], axis))).all():
            marks = first
    return marks


class _Liveness:
    def __init__(self, rank: int) -> None:
        self._rank = rank

    def _need(self, node: g.Node | None, marks: Array) -> bool:
        """Adds to the live bytes of a node, and says whether they grew."""
        if node is None or isinstance(node, g.KnownMask | g.Uniform):
            return False
        marks = np.asarray(marks.any(tuple(range(len(node.trips), self._rank)), keepdims=True))
        if not (marks if node.live is None else marks & ~node.live).any():
            return False
        node.live = _collapsed(marks if node.live is None else marks | node.live)
        return True

    def _trip_numbers(self, trips: tuple[int, ...]) -> Array:
        return np.arange(trips[-1]).reshape(-1, *(1,) * (self._rank + 1 - len(trips)))

    def visit(self, nodes: list[g.Node]) -> None:
        for node in reversed(nodes):
            if isinstance(node, g.Repeat):
                self._repeat(node)
            elif isinstance(node, g.Access):
                self._access(node)
            elif isinstance(node, g.Print):
                self._need(node.source, np.ones((*(1,) * self._rank, REGISTER_BYTES), bool))
            elif node.live is None:
                continue
            elif isinstance(node, g.Apply):
                wanted = node.meaning.output.marks_from_bytes(node.live)
                for k, (_, lanes) in enumerate(node.meaning.inputs):
                    read = spread(wanted, node.meaning.flow[k].T) if node.meaning.flow else wanted
                    self._need(node.sources[k], lanes.marks_to_bytes(read))
            elif isinstance(node, g.Select):
                wanted = node.lanes.marks_from_bytes(node.live)
                on = g.possible(node.mask)[..., node.gate.index]
                off = wanted & ~on if isinstance(node.mask, g.KnownMask) else wanted
                self._need(node.chosen, node.lanes.marks_to_bytes(wanted & on))
                self._need(node.other, node.lanes.marks_to_bytes(off))
                self._need(node.mask, node.gate.marks_to_bytes(wanted))
            elif isinstance(node, g.Last) and len(trips := node.source.trips) > len(node.trips):
                self._need(node.source, node.live & (self._trip_numbers(trips) == trips[-1] - 1))
            elif isinstance(node, g.Last):
                self._need(node.source, node.live)

    def _access(self, node: g.Access) -> None:
        active, pattern = active_lanes(node, self._rank), node.pattern
        if active is None:
            return
        self._need(node.source, pattern.lanes.marks_to_bytes(active))
        if pattern.gate:
            self._need(node.mask, pattern.gate.marks_to_bytes(active))
        if node.index:
            self._need(node.index[0], node.index[1].marks_to_bytes(active))

    def _repeat(self, loop: g.Repeat) -> None:
        axis, rounds, grew = len(loop.trips), 0, True
        while grew:
            self.visit(loop.body)
            grew = False
            for node in loop.carried:
                if node.live is None:
                    continue
                self._need(node.first, node.live.take([0], axis))
                exact = rounds < _EXACT_ROUNDS
                ahead = (
                    np.roll(node.live, -1, axis) if exact else node.live.any(axis, keepdims=True)
                )
                has_next = self._trip_numbers(node.trips) < loop.count - 1
                grew |= self._need(node.later, ahead & has_next)
            rounds += 1
