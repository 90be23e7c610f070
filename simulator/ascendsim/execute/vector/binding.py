"""A program bound to UB addresses: validated, with its footprints and its plans. All cached."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ascendsim.execute.vector import tasks
from ascendsim.execute.vector.graph import Access, Graph
from ascendsim.execute.vector.limits import (
    require_aligned,
    require_inside_tensors,
    require_inside_ub,
    stays_inside,
)
from ascendsim.execute.vector.liveness import mark_live
from ascendsim.execute.vector.planner import Planner
from ascendsim.execute.vector.reach import Collisions, Distances, Reach, collisions, reaches_of
from ascendsim.execute.vector.shifts import shifts_by_lane
from ascendsim.execute.vector.streams import Seam, require_contiguous, seams_of
from ascendsim.execute.vector.tracking import TrackingPlanner
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import REGISTER_BYTES, Array
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.budget import PROGRAM_CACHES
from ascendsim_isa.vector.program import Loop, Program, inside_a_loop, walk

# A kernel that computes its addresses from data could otherwise fill memory with bindings.
_MOST_BINDINGS = 4096
# Roughly what the Python objects take that go with a node, a slot of a plan, or a pointer.
_OBJECT_BYTES = 700


class Touch(NamedTuple):
    pointer: int
    footprint: Footprint
    writes: bool


class Analysis:
    """What a program reaches, wherever its pointers point."""

    def __init__(self, program: Program, control_bits: int, *, printing: bool = False) -> None:
        self.program = program
        self.control_bits = control_bits
        self.graph = Graph(program, control_bits, printing=printing)
        mark_live(self.graph)
        self.reaches = reaches_of(self.graph)
        self.layouts: dict[tuple[tuple[tuple[int, int], int], ...], Layout] = {}
        self.bindings: dict[tuple[tuple[int, ...], range], Binding] = {}
        self.printing = printing
        self.shifts_by_lane = any(map(shifts_by_lane, self.graph.every_node()))
        self.widest_bytes = REGISTER_BYTES * max(
            (math.prod(trips) for _, trips in walk(program.body)), default=1
        )
        # Printing makes every lane live. That must change what runs, but not what is checked.
        prints = not printing and any(step.op is ops.PRINT for step, _ in walk(program.body))
        self.executed = Analysis(program, control_bits, printing=True) if prints else self
        self.charge(_graph_bytes(self.graph, self.reaches))

    def charge(self, size_bytes: int) -> None:
        PROGRAM_CACHES.charge(self.program.cache, size_bytes)

    @cached_property
    def sure_reaches(self) -> list[Reach]:
        """The accesses with only the lanes that matter whatever the data."""
        if self.program.library:
            return self.reaches  # A tensor call needs its whole count of every operand.
        graph = Graph(self.program, self.control_bits, printing=False)
        mark_live(graph, surely=True)
        reaches = [reach for reach in reaches_of(graph) if reach.certain]
        self.charge(_graph_bytes(graph, reaches))
        return reaches

    @cached_property
    def seams(self) -> list[Seam]:
        return [] if self.program.library else seams_of(self.program)

    def layout(self, spans: tuple[int, ...]) -> "Layout":
        extents: dict[int, tuple[int, int]] = {}
        for reach in self.reaches:
            address, end = spans[2 * reach.pointer : 2 * reach.pointer + 2]
            start = address  # An index may lead anywhere in its tensor.
            if not reach.indexed:
                low, high = reach.extent
                start = address + low
                end = address + high
            known_start, known_end = extents.get(reach.pointer, (start, end))
            extents[reach.pointer] = min(known_start, start), max(known_end, end)
        distances = {
            (p, q): spans[2 * q] - spans[2 * p]
            for p, q in permutations(extents, 2)
            if extents[p][0] < extents[q][1] and extents[q][0] < extents[p][1]
        }
        key = tuple(distances.items())
        if key not in self.layouts:
            if len(self.layouts) >= _MOST_BINDINGS:
                self.layouts.clear()
            self.layouts[key] = Layout(self, distances, collisions(self.reaches, distances))
            self.charge(_OBJECT_BYTES * len(extents))
        return self.layouts[key]


def _graph_bytes(graph: Graph, reaches: list[Reach]) -> int:
    nodes = list(graph.every_node())
    arrays = [node.live for node in nodes if node.live is not None]
    arrays += [mask.bits for mask in graph.masks]
    arrays += [reach.active for reach in reaches]
    return sum(array.nbytes for array in arrays) + _OBJECT_BYTES * len(nodes)


def _footprint_bytes(touches: list[Touch]) -> int:
    """One with gaps has a byte for each of its bytes, and so has the access that it came from."""
    return sum(2 * len(part.used) for _, part, _ in touches if part.used is not None)


class Layout:
    """A program with a given overlap among its pointers."""

    def __init__(self, analysis: Analysis, distances: Distances, met: Collisions) -> None:
        self.analysis = analysis
        self.distances = distances
        self.collisions = met
        # The checker's notes: the accesses that it must follow, and that no data makes them race.
        self.unfenced: list[Reach] | None = None
        self.hazard_free = False
        self.runs = 0
        self._lockstep: dict[tuple[int, int, frozenset[int]], Layout] = {}
        self._plans: dict[tuple[bool, bool], tuple[tasks.Compiled, list[tasks.Slot]]] = {}

    def on_cores(
        self, cores: int, pitch_bytes: int, common: frozenset[int] = frozenset()
    ) -> "Layout":
        """The same for several cores, whose UBs lie `pitch_bytes` apart: one more loop.

        The `common` pointers lead to the same data on all, so only the first core's is read.
        """
        self.runs += 1
        if cores == 1:
            return self
        key = (cores, pitch_bytes, common)
        if key not in self._lockstep:
            program = self.analysis.program
            body = inside_a_loop(program.body, pitch_bytes, common)
            around = replace(program, body=(Loop(cores, body),))
            analysis = Analysis(around, self.analysis.control_bits)
            met = self.collisions.on_cores(self.analysis.graph, analysis.graph)
            self._lockstep[key] = Layout(analysis, self.distances, met)
        return self._lockstep[key]

    def run(
        self,
        call: VectorCall,
        scalars: Sequence[object],
        ub: Array,
        watcher: tasks.Watcher | None = None,
        bulk: bool = True,
    ) -> dict[Access, tasks.Visits]:
        key = (watcher is not None, bulk)
        if key not in self._plans:
            self._plans[key] = self._plan(*key)
        compiled, constants = self._plans[key]
        slots = constants.copy()
        trips = [0] * self.analysis.graph.rank
        frame = tasks.Frame(call, scalars, ub, watcher, slots, trips, {})
        slots[tasks.FRAME] = frame
        tasks.run(compiled, slots)
        slots.clear()  # The frame and its slots refer to each other.
        return frame.visits

    def _plan(self, is_watched: bool, bulk: bool) -> tuple[tasks.Compiled, list[tasks.Slot]]:
        analysis = self.analysis
        kind = TrackingPlanner if is_watched else Planner
        bulk = bulk and not analysis.printing
        planner = kind(analysis.graph, analysis.reaches, self.collisions, bulk)
        planner.plan()
        constants = [slot for slot in planner.slots if slot is not None]
        analysis.charge(sum(x.nbytes for x in constants) + _OBJECT_BYTES * len(planner.slots))
        # Stepped loops return nothing, and put that in a spare slot at the end.
        return tasks.compile_items(planner.items, set()), [*planner.slots, None]

    @cached_property
    def touches(self) -> list[Touch]:
        """What it touches, but for the accesses whose bytes depend on data.

        What it reads of its own writes is left out: those bytes count as written.
        """
        stores = [reach for reach in self.analysis.reaches if reach.writes and reach.certain]
        touches = self.inputs + _merged([Touch(r.pointer, r.footprint, True) for r in stores])
        self.analysis.charge(_footprint_bytes(touches))
        return touches

    @cached_property
    def inputs(self) -> list[Touch]:
        """The bytes that it reads before it has written them itself."""
        inputs = []
        for load in self.analysis.reaches:
            if load.writes or load.indexed:
                continue
            left: Footprint | None = load.footprint
            for store in self.analysis.reaches:
                if left and self._feeds(store, load):
                    distance = self.distances.get((load.pointer, store.pointer), 0)
                    left = left.without(store.footprint.shifted(distance))
            if left:
                inputs.append(Touch(load.pointer, left, False))
        return _merged(inputs)

    def _feeds(self, store: Reach, load: Reach) -> bool:
        pair = (store.node, load.node)
        loops = set(store.node.loops) & set(load.node.loops)
        interleaved = any(load.node in self.collisions.across_trips.get(x, ()) for x in loops)
        return store.writes and store.certain and pair in self.collisions.pairs and not interleaved


def _merged(touches: list[Touch]) -> list[Touch]:
    groups: dict[tuple[bool, int], list[Footprint]] = {}
    for pointer, footprint, writes in touches:
        groups.setdefault((writes, pointer), []).append(footprint)
    merged = []
    for writes, pointer in sorted(groups):  # The reads come first.
        merged.append(Touch(pointer, Footprint.union(groups[writes, pointer]), writes))
    return merged


class Binding:
    """One set of addresses. Footprints here are addresses in UB."""

    def __init__(self, analysis: Analysis, call: VectorCall, ub: range) -> None:
        require_aligned(call)
        require_contiguous(call, analysis.seams)
        direct = [reach for reach in analysis.reaches if not reach.indexed]
        # Lanes outside a tensor are a fault now if they surely matter. If not, the data decides.
        may_overrun = not all(stays_inside(call, reach) for reach in direct)
        if may_overrun:
            require_inside_tensors(call, analysis.sure_reaches)
        require_inside_ub(call, analysis.executed.reaches, ub)
        self.spans = call.spans
        self.checked = analysis.layout(call.spans)
        self.executed = analysis.executed.layout(call.spans)
        # Whether running it can print, or can find an access out of bounds.
        has_index = len(direct) < len(analysis.reaches)
        self.observable = analysis.executed.printing or has_index or may_overrun
        # Whether definedness can be told from the footprints alone.
        self.plain = (
            not may_overrun
            and all(reach.certain for reach in analysis.reaches)
            and all(node.live is None for node in analysis.graph.unwritten)
            and not analysis.shifts_by_lane
        )

    @cached_property
    def touches(self) -> list[Touch]:
        return self._placed(self.checked.touches)

    @cached_property
    def possible_stores(self) -> list[Touch]:
        """All that its stores under masks from data could write, for a run that has no data."""
        stores = [r for r in self.checked.analysis.reaches if not (r.certain or r.indexed)]
        return self._placed([Touch(reach.pointer, reach.footprint, True) for reach in stores])

    def _placed(self, touches: list[Touch]) -> list[Touch]:
        placed = []
        for pointer, footprint, writes in touches:
            address, end = self.spans[2 * pointer : 2 * pointer + 2]
            part: Footprint | None = footprint.shifted(address)
            if footprint.start < 0 or address + footprint.end > end:
                part = footprint.shifted(address).shared(Footprint(address, end))
            if part is not None:
                placed.append(Touch(pointer, part, writes))
        return placed


def analysis_of(call: VectorCall) -> Analysis:
    cache = call.program.cache
    analysis: Analysis | None = cache.get(call.control)
    if analysis is None:
        with np.errstate(all="ignore"):
            analysis = Analysis(call.program, call.control)
        cache[call.control] = analysis
    return analysis


def bind(call: VectorCall, ub: range) -> Binding:
    # Every call comes this way, so the usual case is spared a function call.
    analysis: Analysis = call.program.cache.get(call.control) or analysis_of(call)
    key = (call.spans, ub)
    binding = analysis.bindings.get(key)
    if binding is None:
        if len(analysis.bindings) >= _MOST_BINDINGS:
            analysis.bindings.clear()
        binding = Binding(analysis, call, ub)
        analysis.bindings[key] = binding
        analysis.charge(_OBJECT_BYTES * len(call.buffers) // 2)
    return binding
