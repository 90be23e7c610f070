"""Finds the bytes of each value that can reach a store. Only those are computed or checked."""

import math

import numpy as np

from ascendsim.execute.vector import graph as g
from ascendsim_isa.formats.dtypes import REGISTER_BYTES, Array
from ascendsim_isa.vector.lanes import spread

# Trips through which a carried value is followed exactly, before all trips are treated alike.
_EXACT_ROUNDS = 2
# In a nest of more trips than this, only the last few of each loop are told apart where the masks
# allow. The marks would otherwise take 256 bytes for each trip of the nest.
_MOST_TRIPS_APART = 1 << 12
_LAST_TRIPS = 8


def mark_live(graph: g.Graph, *, surely: bool = False) -> None:
    """With `surely`, only the bytes that reach a store whatever the data are marked."""
    shortened = _shortened_loops(graph)
    _Liveness(graph.rank, surely, shortened).visit(graph.nodes)
    if shortened:
        _merge_trips(graph, shortened)


def _shortened_loops(graph: g.Graph) -> set[tuple[int, ...]]:
    """Loops whose early trips are all alike, each named by the trip counts down to its own."""
    long: set[tuple[int, ...]] = set()
    for node in graph.every_node():
        if math.prod(node.trips) > _MOST_TRIPS_APART and len(node.trips) > 1:
            long.update(_loops_around(node))
    for mask in graph.masks:
        long -= {loop for loop in _loops_around(mask) if mask.bits.shape[len(loop) - 1] > 1}
    return {loop for loop in long if loop[-1] > _LAST_TRIPS}


def _loops_around(node: g.Node) -> list[tuple[int, ...]]:
    return [node.trips[: axis + 1] for axis in range(len(node.trips))]


def _merge_trips(graph: g.Graph, shortened: set[tuple[int, ...]]) -> None:
    """Only a load must know its trips apart. Other values have the same lanes on each."""
    for node in graph.every_node():
        for axis, loop in enumerate(_loops_around(node)):
            if loop in shortened and node.live is not None and not isinstance(node, g.Access):
                node.live = np.asarray(node.live.any(axis, keepdims=True))


def _on_every_trip(marks: Array, trips: tuple[int, ...]) -> Array:
    """Gives each early trip of a shortened loop the marks that stood for them all."""
    for axis, count in enumerate(trips):
        marked_trips = marks.shape[axis]
        if 1 < marked_trips < count:
            standing_for = (np.arange(count) - (count - marked_trips)).clip(0)
            marks = marks.take(standing_for, axis)
    return marks


def active_lanes(access: g.Access, rank: int) -> Array | None:
    """The lanes of an access that matter, on each trip."""
    marked = _marked_lanes(access, rank)
    return None if marked is None else _on_every_trip(marked, access.trips)


def _marked_lanes(access: g.Access, rank: int) -> Array | None:
    """The same, with only the last few trips of a shortened loop."""
    lanes = access.pattern.lanes
    gate = access.pattern.gate
    if access.source is None:
        if access.live is None:
            return None
        active = lanes.marks_from_bytes(access.live)
    elif gate:
        active = g.possible(access.mask)[..., gate.index]
    else:
        active = np.ones(lanes.count, bool)
    if not active.any():
        return None
    return active[(None,) * (rank + 1 - active.ndim)]


def _collapsed(marks: Array) -> Array:
    for axis in range(marks.ndim - 1):
        if marks.shape[axis] > 1:
            first = marks.take([0], axis)
            if (marks == first).all():
                marks = first
    return marks


class _Liveness:
    def __init__(self, rank: int, surely: bool, shortened: set[tuple[int, ...]]) -> None:
        self._rank = rank
        self._surely = surely
        self._shortened = shortened

    def _need(self, node: g.Node | None, marks: Array) -> bool:
        """Adds to the live bytes of a node, and says whether they grew."""
        if node is None or isinstance(node, g.KnownMask | g.Uniform):
            return False
        inner_loops = tuple(range(len(node.trips), self._rank))
        marks = np.asarray(marks.any(inner_loops, keepdims=True))
        new = marks
        if node.live is not None:
            new = marks & ~node.live
            marks = marks | node.live
        if not new.any():
            return False
        node.live = _collapsed(marks)
        return True

    def _on_last_trip(self, trips: tuple[int, ...]) -> Array:
        count = _LAST_TRIPS if trips in self._shortened else trips[-1]
        numbers = np.arange(count).reshape(-1, *(1,) * (self._rank + 1 - len(trips)))
        return np.asarray(numbers == count - 1)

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
                self._apply(node, node.live)
            elif isinstance(node, g.Select):
                self._select(node, node.live)
            elif isinstance(node, g.Last) and len(node.source.trips) > len(node.trips):
                self._need(node.source, node.live & self._on_last_trip(node.source.trips))
            elif isinstance(node, g.Last):
                self._need(node.source, node.live)

    def _apply(self, node: g.Apply, live: Array) -> None:
        meaning = node.meaning
        wanted = meaning.output.marks_from_bytes(live)
        for k, (_, lanes) in enumerate(meaning.inputs):
            if self._surely and meaning.permutes and k == 0:
                continue
            read = spread(wanted, meaning.flow[k].T) if meaning.flow else wanted
            self._need(node.sources[k], lanes.marks_to_bytes(read))

    def _select(self, node: g.Select, live: Array) -> None:
        wanted = node.lanes.marks_from_bytes(live)
        known = isinstance(node.mask, g.KnownMask)
        self._need(node.mask, node.gate.marks_to_bytes(wanted))
        if self._surely and not known:
            return
        on = g.possible(node.mask)[..., node.gate.index]
        off = wanted & ~on if known else wanted
        self._need(node.chosen, node.lanes.marks_to_bytes(wanted & on))
        self._need(node.other, node.lanes.marks_to_bytes(off))

    def _access(self, node: g.Access) -> None:
        active = _marked_lanes(node, self._rank)
        pattern = node.pattern
        if active is None:
            return
        if self._surely and not isinstance(node.mask, g.KnownMask | None):
            return
        self._need(node.source, pattern.lanes.marks_to_bytes(active))
        if pattern.gate:
            self._need(node.mask, pattern.gate.marks_to_bytes(active))
        if node.index:
            index, index_lanes = node.index
            self._need(index, index_lanes.marks_to_bytes(active))

    def _repeat(self, loop: g.Repeat) -> None:
        axis = len(loop.trips)
        rounds = 0
        grew = True
        while grew:
            self.visit(loop.body)
            grew = False
            for node in loop.carried:
                if node.live is None:
                    continue
                self._need(node.first, node.live.take([0], axis))
                if rounds < _EXACT_ROUNDS:
                    ahead = np.roll(node.live, -1, axis)
                    if node.trips in self._shortened:
                        # The first trip stands for many, so it also follows itself.
                        ahead.swapaxes(0, axis)[0] |= node.live.swapaxes(0, axis)[0]
                else:
                    ahead = np.asarray(node.live.any(axis, keepdims=True))
                grew |= self._need(node.later, ahead & ~self._on_last_trip(node.trips))
            rounds += 1
