"""Races inside one vector function: UB accesses that no barrier or register orders."""

from collections import defaultdict

import numpy as np

from ascendsim.check.history import History
from ascendsim.check.overlap import require_legal_overlap
from ascendsim.execute.vector.binding import Layout
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.reach import Reach
from ascendsim_isa import ops
from ascendsim_isa.dtypes import Array
from ascendsim_isa.errors import KernelError, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.program import Body, Loop, Step, walk

_KINDS = {False: "load", True: "store"}


def require_ordered(call: VectorCall, layout: Layout, indexed: dict[Access, Array]) -> None:
    """Walks the function trip by trip, once per layout unless its addresses come from data."""
    special = call.program.special_pointer
    colliding = {node for pair in layout.collisions.pairs for node in pair}
    reaches = [r for r in layout.analysis.reaches if r.node in colliding and r.pointer != special]
    if call.program.library:
        require_legal_overlap(call, layout)
    elif reaches:
        _Walk(call, reaches, indexed).run(call.program.body, ())
    layout.hazard_free = call.program.library or not any(reach.indexed for reach in reaches)


class _Walk:
    """Sets of accesses are the bits of an integer. `_after` holds what each register follows."""

    def __init__(
        self, call: VectorCall, reaches: list[Reach], indexed: dict[Access, Array]
    ) -> None:
        self._call = call
        self._watched: dict[int, list[tuple[Reach, Array, Array]]] = defaultdict(list)
        for reach in reaches:
            offsets = indexed.get(reach.node)
            if offsets is not None:
                self._watched[id(reach.node.step)].append((reach, offsets, offsets >= 0))
            elif not reach.indexed:
                self._watched[id(reach.node.step)].append((reach, *reach.elements()))
        self._reads = {id(s): [r.number for r in s.reads] for s, _ in walk(call.program.body)}
        self._history: History[tuple[int, Step]] = History()
        self._after: dict[int, int] = defaultdict(int)
        self._issued = {False: 0, True: 0}  # The loads, and the stores, with all they follow.
        self._fenced = {False: 0, True: 0}  # What every later load, and store, follows.
        self._count = 0
        self._shapes: dict[bytes, Footprint | None] = {}

    def run(self, body: Body, trip: tuple[int, ...]) -> None:
        for step in body:
            if isinstance(step, Loop):
                for number in range(step.trips):
                    self.run(step.body, (*trip, number))
            elif step.op is ops.BARRIER:
                earlier, later = step.mode
                done = 0
                for writes in earlier:
                    done |= self._issued[writes]
                for writes in later:
                    self._fenced[writes] |= done
            else:
                self._step(step, trip)

    def _step(self, step: Step, trip: tuple[int, ...]) -> None:
        follows = 0
        for number in self._reads[id(step)]:
            follows |= self._after[number]
        if step.op in (ops.LOAD, ops.GATHER, ops.STORE, ops.SCATTER):
            writes = not step.dsts
            follows |= self._fenced[writes]
            if id(step) in self._watched:
                self._count += 1
                follows |= 1 << self._count
                for watched in self._watched[id(step)]:
                    self._access(step, trip, follows, *watched)
            self._issued[writes] |= follows
        for register in step.dsts:
            self._after[register.number] = follows

    def _access(
        self, step: Step, trip: tuple[int, ...], follows: int, reach: Reach, at: Array, on: Array
    ) -> None:
        index = tuple(min(n, size - 1) for n, size in zip(trip, at.shape, strict=False))
        starts = at[index][on[index]]
        if not starts.size:
            return
        key = np.append(starts - starts[0], reach.element_bytes).tobytes()
        if key not in self._shapes:
            self._shapes[key] = Footprint.of_elements(starts - starts[0], reach.element_bytes)
        shape = self._shapes[key]
        assert shape is not None
        mine = shape.shifted(self._call.spans[2 * reach.pointer] + int(starts[0]))
        near = self._history.add(mine, reach.writes, self._count, (self._count, step))
        for theirs, wrote, (number, other) in near:
            if not follows >> number & 1 and (shared := mine.shared(theirs)):
                raise self._error(other, wrote, reach, shared)

    def _error(self, earlier: Step, wrote: bool, reach: Reach, shared: Footprint) -> KernelError:
        buffer, later = self._call.buffers[reach.pointer], reach.node.step
        first, second = _KINDS[wrote], _KINDS[reach.writes]
        assert earlier.site and later.site
        return KernelError(
            "race",
            f"{first}-to-{second} hazard inside {self._call.name}, on "
            f"{byte_range(shared.start - buffer.address, shared.end - buffer.address)} of "
            f"{buffer.name}",
            places=[(first, earlier.site), (second, later.site), ("called from", self._call.site)],
            rule="the vector unit runs out of order, and does not compare UB addresses.",
            fix=f"put reg.local_mem_bar(reg.MemType.VEC_{first.upper()}, "
            f"reg.MemType.VEC_{second.upper()}) between the two.",
        )
