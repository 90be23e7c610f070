"""A program bound to UB addresses: validated, with its footprints and its plans. All cached."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from ascendsim.execute.vector import tasks
from ascendsim.execute.vector.graph import Access, Graph
from ascendsim.execute.vector.limits import require_aligned, require_in_bounds
from ascendsim.execute.vector.liveness import mark_live
from ascendsim.execute.vector.planner import Planner
from ascendsim.execute.vector.reach import Distances, Reach, collisions, reaches_of
from ascendsim.execute.vector.tracking import TrackingPlanner
from ascendsim_isa import ops
from ascendsim_isa.dtypes import REGISTER_BYTES, Array
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.program import Loop, Program, inside_a_loop, walk

# A kernel that computes its addresses from data could otherwise fill memory with bindings.
_MOST_BINDINGS = 4096


class Touch(NamedTuple):
    pointer: int
    footprint: Footprint
    writes: bool


class Analysis:
    """What a program reaches, wherever its pointers point."""

    def __init__(self, program: Program, control_bits: int, *, printing: bool = False) -> None:
        self.program, self.control_bits = program, control_bits
        self.graph = Graph(program, control_bits, printing=printing)
        mark_live(self.graph)
        self.reaches = reaches_of(self.graph)
        self.layouts: dict[Any, Layout] = {}
        self.bindings: dict[Any, Binding] = {}
        self.printing = printing
        self.widest_bytes = REGISTER_BYTES * max(
            (math.prod(trips) for _, trips in walk(program.body)), default=1
        )
        # Printing makes every lane live. That must change what runs, but not what is checked.
        prints = not printing and any(step.op is ops.PRINT for step, _ in walk(program.body))
        self.executed = Analysis(program, control_bits, printing=True) if prints else self

    def layout(self, spans: tuple[int, ...]) -> "Layout":
        extents: dict[int, tuple[int, int]] = {}
        for reach in self.reaches:
            address, end = spans[2 * reach.pointer : 2 * reach.pointer + 2]
            low, high = (0, end - address) if reach.indexed else reach.extent
            known_low, known_high = extents.get(reach.pointer, (address + low, address + high))
            extents[reach.pointer] = min(known_low, address + low), max(known_high, address + high)
        distances = {
            (p, q): spans[2 * q] - spans[2 * p]
            for p, q in permutations(extents, 2)
            if extents[p][0] < extents[q][1] and extents[q][0] < extents[p][1]
        }
        key = tuple(distances.items())
        if key not in self.layouts:
            self.layouts[key] = Layout(self, distances)
        return self.layouts[key]


class Layout:
    """A program with a given overlap among its pointers."""

    def __init__(self, analysis: Analysis, distances: Distances) -> None:
        self.analysis, self.distances = analysis, distances
        self.collisions = collisions(analysis.reaches, distances)
        self.hazard_free = False  # The checker's note that it has been here.
        self.runs = 0
        self._lockstep: dict[tuple[int, int], Layout] = {}
        self._plans: dict[tuple[bool, bool], tuple[tasks.Compiled, list[Any]]] = {}

    def on_cores(self, cores: int, pitch_bytes: int) -> "Layout":
        """The same for several cores, whose UBs lie `pitch_bytes` apart: one more loop."""
        self.runs += 1
        if cores == 1:
            return self
        if (cores, pitch_bytes) not in self._lockstep:
            program = self.analysis.program
            around = replace(program, body=(Loop(cores, inside_a_loop(program.body, pitch_bytes)),))
            self._lockstep[cores, pitch_bytes] = Layout(
                Analysis(around, self.analysis.control_bits), self.distances
            )
        return self._lockstep[cores, pitch_bytes]

    def run(
        self, call: VectorCall, ub: Array, watcher: tasks.Watcher | None = None, bulk: bool = True
    ) -> dict[Access, Array]:
        key = (watcher is not None, bulk)
        if key not in self._plans:
            make, analysis = TrackingPlanner if watcher else Planner, self.analysis
            bulk = bulk and not analysis.printing
            planner = make(analysis.graph, analysis.reaches, self.collisions, bulk)
            planner.plan()
            self._plans[key] = tasks.compile_items(planner.items, set()), [*planner.slots, None]
        compiled, constants = self._plans[key]
        slots, trips = constants.copy(), [0] * self.analysis.graph.rank
        frame = slots[tasks.FRAME] = tasks.Frame(call, ub, watcher, slots, trips, {})
        tasks.run(compiled, slots)
        slots.clear()  # The frame and its slots refer to each other.
        return frame.indexed

    @cached_property
    def touches(self) -> list[Touch]:
        """What it reads of its own writes is left out: those bytes count as written."""
        stores = [reach for reach in self.analysis.reaches if reach.writes and not reach.indexed]
        return self.inputs + _merged([Touch(r.pointer, r.footprint, True) for r in stores])

    @cached_property
    def inputs(self) -> list[Touch]:
        """The bytes that it reads before it has written them itself."""
        inputs = []
        for load in self.analysis.reaches:
            left: Footprint | None = None if load.writes or load.indexed else load.footprint
            for store in self.analysis.reaches:
                if left and self._feeds(store, load):
                    distance = self.distances.get((load.pointer, store.pointer), 0)
                    left = left.without(store.footprint.shifted(distance))
            if left:
                inputs.append(Touch(load.pointer, left, False))
        return _merged(inputs)

    def _feeds(self, store: Reach, load: Reach) -> bool:
        pair, loops = (store.node, load.node), set(store.node.loops) & set(load.node.loops)
        interleaved = any(load.node in self.collisions.across_trips.get(x, ()) for x in loops)
        return store.writes and store.certain and pair in self.collisions.pairs and not interleaved


def _merged(touches: list[Touch]) -> list[Touch]:
    groups: dict[tuple[bool, int], list[Footprint]] = {}
    for pointer, footprint, writes in touches:
        groups.setdefault((writes, pointer), []).append(footprint)
    return [Touch(p, Footprint.union(groups[w, p]), w) for w, p in sorted(groups)]


class Binding:
    """One set of addresses. Footprints here are addresses in UB."""

    def __init__(self, analysis: Analysis, call: VectorCall, physical_bytes: int) -> None:
        require_aligned(call)
        require_in_bounds(call, analysis.reaches, analysis.executed.reaches, physical_bytes)
        self.spans = call.spans
        self.checked = analysis.layout(call.spans)
        self.executed = analysis.executed.layout(call.spans)
        # Whether running it can print, or can find an index out of bounds.
        self.observable = analysis.executed.printing or any(r.indexed for r in analysis.reaches)
        # Whether definedness can be told from the footprints alone.
        self.plain = all(reach.certain for reach in analysis.reaches) and all(
            node.live is None for node in analysis.graph.unwritten
        )

    @cached_property
    def touches(self) -> list[Touch]:
        return [
            Touch(p, x.shifted(self.spans[2 * p]), writes) for p, x, writes in self.checked.touches
        ]


def bind(call: VectorCall, physical_bytes: int) -> Binding:
    cache = call.program.cache
    analysis: Analysis | None = cache.get(call.control)
    if analysis is None:
        with np.errstate(all="ignore"):
            analysis = cache[call.control] = Analysis(call.program, call.control)
    key = (call.spans, physical_bytes)
    binding = analysis.bindings.get(key)
    if binding is None:
        if len(analysis.bindings) >= _MOST_BINDINGS:
            analysis.bindings.clear()
        binding = analysis.bindings[key] = Binding(analysis, call, physical_bytes)
    return binding
