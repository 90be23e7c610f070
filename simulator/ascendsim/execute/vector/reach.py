"""The UB bytes that each load and store really touches, and which of them collide."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ascendsim.execute.vector import graph as g
from ascendsim.execute.vector.liveness import active_lanes
from ascendsim_isa.dtypes import Array
from ascendsim_isa.footprint import Footprint

# For pointers p and q whose accesses may meet: the address of q less the address of p.
Distances = Mapping[tuple[int, int], int]


class Reach:
    """One access, with offsets in bytes from its pointer."""

    def __init__(self, node: g.Access, active: Array) -> None:
        assert node.step.address is not None
        self.node, self.active = node, active
        self.pointer, self.offset = node.step.address
        self.writes = node.source is not None
        self.indexed = node.index is not None
        self.element_bytes = node.pattern.lanes.dtype.itemsize
        # Whether its bytes are known without running it.
        self.certain = not self.indexed and isinstance(node.mask, g.KnownMask | None)
        self.lanes = hull(active)

    def elements(self) -> tuple[Array, Array]:
        """The offset of each lane in `lanes` on each trip, and whether it is active."""
        part = as_slice(self.lanes)
        trip_starts = self.offset.values(self.node.trips, self.active.ndim)
        starts, active = trip_starts + self.node.pattern.offsets[part], self.active[..., part]
        starts, active = np.broadcast_arrays(starts, active)
        return starts, active

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first and last byte, without the cost of listing those between."""
        offsets, far = self.node.pattern.offsets, 1 << 60
        starts = self.offset.values(self.node.trips, self.active.ndim)[..., 0]
        first = starts + np.where(self.active, offsets, far).min(axis=-1)
        last = starts + np.where(self.active, offsets, -far).max(axis=-1)
        return int(first.min()), int(last.max()) + self.element_bytes

    @cached_property
    def footprint(self) -> Footprint:
        starts, active = self.elements()
        footprint = Footprint.of_elements(starts[active], self.element_bytes)
        assert footprint is not None
        return footprint

    def revisits(self) -> bool:
        """Whether it touches some byte more than once."""
        active, trips = self.elements()[1], self.node.trips
        repeats = math.prod(trips) // math.prod(active.shape[: len(trips)])
        return bool(active.sum() * repeats * self.element_bytes > self.footprint.size_bytes)

    def trips_at(self, axis: int, window: Footprint) -> tuple[Array, Array]:
        """For each byte of `window`, the first and last trip of a loop that touch it (or -1)."""
        starts, active = self.elements()
        count, size = self.node.trips[axis], window.end - window.start
        numbers: Array = np.indices(starts.shape, sparse=True)[axis]
        trip = np.broadcast_to(numbers, starts.shape)[active]
        final = trip if starts.shape[axis] == count else np.full_like(trip, count - 1)
        first, last = np.full(size + 2, count), np.full(size + 2, -1)
        for byte in range(self.element_bytes):
            # Bytes outside the window land in the two spare places.
            at = (starts[active] + (byte + 1 - window.start)).clip(0, size + 1)
            np.minimum.at(first, at, trip)
            np.maximum.at(last, at, final)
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
