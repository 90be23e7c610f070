"""The UB bytes that each load and store really touches, and which of them collide."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ascendsim.execute.vector import graph as g
from ascendsim.execute.vector.liveness import active_lanes
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import VectorCall

# For pointers p and q whose accesses may meet: the address of q less the address of p.
Distances = Mapping[tuple[int, int], int]

# Up to this many trips, listing them all is quicker than finding those that are alike.
_FEW_TRIPS = 1024
_FAR = 1 << 60  # Beyond any address.


class Reach:
    """One access, with offsets in bytes from its pointer."""

    def __init__(self, node: g.Access, active: Array) -> None:
        assert node.step.address is not None
        self.node = node
        self.active = active
        self.pointer, self.offset = node.step.address
        self.writes = node.source is not None
        self.indexed = node.index is not None
        self.element_bytes = node.pattern.lanes.dtype.itemsize
        # Whether its bytes are known without running it.
        self.certain = not self.indexed and isinstance(node.mask, g.KnownMask | None)
        self.lanes = hull(active)

    def span_in(self, call: VectorCall) -> tuple[int, int]:
        """The start and end in UB of the tensor that it goes to."""
        return call.spans[2 * self.pointer], call.spans[2 * self.pointer + 1]

    def offsets_on(self, trip: tuple[int, ...]) -> Array:
        """The offsets of the lanes that are active on one trip."""
        index = tuple(min(n, size - 1) for n, size in zip(trip, self.active.shape, strict=False))
        start = self.offset.constant
        for number, stride in zip(trip, self.offset.strides, strict=False):
            start += number * stride
        return np.asarray(start + self.node.pattern.offsets[self.active[index].reshape(-1)])

    def _distinct_trips(self) -> tuple[Array, Array, Array]:
        """Trips with the same start and the same lanes count once, as a long nest has few kinds.

        For each kind: the offsets of the lanes in `lanes`, and which are active. Then, on the
        axes of the loops, the kind of each trip.
        """
        part = as_slice(self.lanes)
        rows = self.active.reshape(-1, self.active.shape[-1])[:, part]
        row_numbers = np.arange(len(rows))
        starts = self.offset.values(self.node.trips, self.active.ndim)[..., 0]
        many = math.prod(self.node.trips) > _FEW_TRIPS
        if many:
            is_new = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
            row_numbers = is_new.cumsum() - 1
            rows = rows[is_new]
        keys = np.asarray(starts * len(rows) + row_numbers.reshape(self.active.shape[:-1]))
        if many:
            distinct, kinds = np.unique(keys, return_inverse=True)
        else:
            distinct = keys.reshape(-1)
            kinds = np.arange(keys.size)
        distinct_starts, distinct_rows = np.divmod(distinct, len(rows))
        offsets = distinct_starts[:, None] + self.node.pattern.offsets[part]
        return offsets, rows[distinct_rows], kinds.reshape(keys.shape)

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first and last byte, without the cost of listing those between."""
        offsets = np.broadcast_to(self.node.pattern.offsets, self.active.shape)
        starts = self.offset.values(self.node.trips, self.active.ndim)[..., 0]
        first = starts + offsets.min(axis=-1, where=self.active, initial=_FAR)
        last = starts + offsets.max(axis=-1, where=self.active, initial=-_FAR)
        return int(first.min()), int(last.max()) + self.element_bytes

    @cached_property
    def footprint(self) -> Footprint:
        starts, active, _ = self._distinct_trips()
        footprint = Footprint.of_elements(starts[active], self.element_bytes)
        assert footprint is not None
        return footprint

    def revisits(self) -> bool:
        """Whether it touches some byte more than once."""
        trips = self.node.trips
        repeats = math.prod(trips) // math.prod(self.active.shape[: len(trips)])
        touched_bytes = np.count_nonzero(self.active) * repeats * self.element_bytes
        return bool(touched_bytes > self.footprint.size_bytes)

    def trips_at(self, axis: int, window: Footprint) -> tuple[Array, Array]:
        """For each byte of `window`, the first and last trip of a loop that touch it (or -1)."""
        starts, active, kinds = self._distinct_trips()
        count = self.node.trips[axis]
        numbers: Array = np.indices(kinds.shape, sparse=True)[axis]
        trips = np.broadcast_to(numbers, kinds.shape).reshape(-1)
        finals = trips if kinds.shape[axis] == count else np.full_like(trips, count - 1)
        earliest = np.full(len(starts), count)
        latest = np.full(len(starts), -1)
        np.minimum.at(earliest, kinds.reshape(-1), trips)
        np.maximum.at(latest, kinds.reshape(-1), finals)

        size = window.end - window.start
        first = np.full(size + 2, count)
        last = np.full(size + 2, -1)
        kind_of_element = np.nonzero(active)[0]
        for byte in range(self.element_bytes):
            # Bytes outside the window land in the two spare places.
            at = (starts[active] + (byte + 1 - window.start)).clip(0, size + 1)
            np.minimum.at(first, at, earliest[kind_of_element])
            np.maximum.at(last, at, latest[kind_of_element])
        return first[1:-1], last[1:-1]


def hull(marks: Array) -> range:
    """The fewest evenly spaced lanes that cover every lane marked on any trip."""
    lanes = np.flatnonzero(marks.reshape(-1, marks.shape[-1]).any(axis=0))
    if not lanes.size:
        return range(0)
    return range(int(lanes[0]), int(lanes[-1]) + 1, int(np.gcd.reduce(lanes - lanes[0])) or 1)


def as_slice(part: range) -> slice:
    return slice(part.start, part.stop, part.step)


def reaches_of(graph: g.Graph) -> list[Reach]:
    actives = ((node, active_lanes(node, graph.rank)) for node in graph.accesses)
    return [Reach(node, active) for node, active in actives if active is not None]


@dataclass
class Collisions:
    """Pairs of accesses, in source order, that share a byte and are not both loads."""

    pairs: set[tuple[g.Access, g.Access]] = field(default_factory=set)
    # Accesses that a loop interleaves, and that so must take its trips one at a time.
    across_trips: dict[g.Repeat, set[g.Access]] = field(default_factory=dict)

    def on_cores(self, alone: g.Graph, together: g.Graph) -> "Collisions":
        """The same for `together`, which is `alone` inside a loop whose trips share no byte."""
        twins = dict(zip(alone.accesses, together.accesses, strict=True))
        loops: dict[g.Repeat, g.Repeat] = {}
        for access, twin in twins.items():
            loops.update(zip(access.loops, twin.loops[1:], strict=True))
        moved = Collisions({(twins[a], twins[b]) for a, b in self.pairs})
        for loop, accesses in self.across_trips.items():
            moved.across_trips[loops[loop]] = {twins[access] for access in accesses}
        return moved


def collisions(reaches: list[Reach], distances: Distances) -> Collisions:
    found = Collisions()
    for a, b in combinations_with_replacement(reaches, 2):
        distance = 0 if a.pointer == b.pointer else distances.get((a.pointer, b.pointer))
        if distance is None or not (a.writes or b.writes):
            continue
        shared = None
        if not (a.indexed or b.indexed):
            if a.extent[0] >= b.extent[1] + distance or b.extent[0] + distance >= a.extent[1]:
                continue
            shared = a.footprint.shared(b.footprint.shifted(distance))
            if shared is None or (a is b and not a.revisits()):
                continue
        found.pairs.add((a.node, b.node))
        for axis, (loop, other) in enumerate(zip(a.node.loops, b.node.loops, strict=False)):
            if loop is other and (shared is None or _cross(a, b, axis, shared, distance)):
                found.across_trips.setdefault(loop, set()).update((a.node, b.node))
    return found


def _cross(a: Reach, b: Reach, axis: int, shared: Footprint, distance: int) -> bool:
    first_a, last_a = a.trips_at(axis, shared)
    first_b, last_b = b.trips_at(axis, shared.shifted(-distance))
    both = (last_a >= 0) & (last_b >= 0)
    # In bulk, all of a comes before all of b, which is wrong only if b ever came first. But an
    # inner loop around both may step, and then it interleaves them on all of these trips at once.
    out_of_order = first_b < last_a
    if set(a.node.loops[axis + 1 :]) & set(b.node.loops):
        out_of_order |= first_a < last_b
    return bool((both & out_of_order).any())
