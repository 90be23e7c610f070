"""Races inside one vector function: UB accesses that no barrier or register orders."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from ascendsim.check.barriers import unfenced_accesses
from ascendsim.check.history import History
from ascendsim.check.overlap import require_legal_overlap
from ascendsim.execute.vector.binding import Layout
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.limits import stays_inside
from ascendsim.execute.vector.reach import Reach
from ascendsim.execute.vector.tasks import Visits
from ascendsim_isa.errors import KernelError, Warn, byte_range
from ascendsim_isa.footprint import Footprint
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.program import Body, Loop, Step, walk

_KINDS = {False: "load", True: "store"}
# The fewest bits that the sets of accesses grow to before the unused ones are taken out.
_LEAST_BITS = 4096


class _Watched(NamedTuple):
    """An access to follow. With `used`, its offsets on each trip are those that it really had."""

    reach: Reach
    used: Array | None = None
    clipped: bool = False  # Lanes outside its tensor do not count.


@dataclass(eq=False)
class _Event:
    """One run of an access, and the bit that stands for it."""

    step: Step
    bit: int


def require_ordered(
    call: VectorCall,
    layout: Layout,
    visits: dict[Access, Visits],
    warn: Warn,
) -> None:
    """Walks the function trip by trip: once for each layout, unless the data decides."""
    if call.program.library:
        layout.hazard_free = require_legal_overlap(call, layout, visits, warn)
        return
    if layout.unfenced is None:
        layout.unfenced = unfenced_accesses(layout)
        layout.hazard_free = _safe_with_any_data(call, layout.unfenced)
    if not layout.hazard_free:
        _Walk(call, _as_they_ran(call, layout.unfenced, visits)).run(call.program.body, ())


def _safe_with_any_data(call: VectorCall, reaches: list[Reach]) -> bool:
    if not reaches:
        return True
    if any(reach.indexed for reach in reaches):
        return False
    try:
        _Walk(call, [_Watched(reach) for reach in reaches]).run(call.program.body, ())
    except KernelError:
        return False
    return True


def _as_they_ran(
    call: VectorCall, reaches: list[Reach], visits: dict[Access, Visits]
) -> list[_Watched]:
    # A function that prints runs on a graph of its own, which shares only the steps.
    offsets = {id(node.step): visited.by_trip for node, visited in visits.items()}
    watched = []
    for reach in reaches:
        if reach.certain:
            watched.append(_Watched(reach, clipped=not stays_inside(call, reach)))
        elif offsets.get(id(reach.node.step)) is not None:
            watched.append(_Watched(reach, offsets[id(reach.node.step)]))
    return watched


class _Walk:
    """Sets of accesses are the bits of an integer."""

    def __init__(self, call: VectorCall, accesses: list[_Watched]) -> None:
        self._call = call
        self._watched: dict[int, list[_Watched]] = defaultdict(list)
        for access in accesses:
            self._watched[id(access.reach.node.step)].append(access)
        self._reads = {id(s): [r.number for r in s.reads] for s, _ in walk(call.program.body)}
        self._history: History[_Event] = History()
        self._remembered: WeakSet[_Event] = WeakSet()  # Those that the history still holds.
        self._bits = 0
        self._most_bits = _LEAST_BITS
        # For each register: what its value follows, and the accesses that went through it.
        self._after: dict[int, int] = defaultdict(int)
        self._through: dict[int, int] = defaultdict(int)
        self._issued = {False: 0, True: 0}  # The loads, and the stores, with all they follow.
        self._fenced = {False: 0, True: 0}  # What every later load, and store, follows.
        # For each stream of unaligned stores, the bytes that its register still holds.
        self._held: dict[int, tuple[Footprint, Reach]] = {}
        self._shapes: dict[bytes, Footprint | None] = {}

    def run(self, body: Body, trip: tuple[int, ...]) -> None:
        for step in body:
            if isinstance(step, Loop):
                for number in range(step.trips):
                    self.run(step.body, (*trip, number))
            elif step.op is ops.BARRIER:
                self._barrier(step)
            else:
                self._step(step, trip)

    def _barrier(self, step: Step) -> None:
        earlier, later = step.mode
        done = 0
        for writes in earlier:
            done |= self._issued[writes]
        for writes in later:
            self._fenced[writes] |= done

    def _step(self, step: Step, trip: tuple[int, ...]) -> None:
        if self._bits > self._most_bits:
            self._renumber()
        follows = 0
        for number in self._reads[id(step)]:
            follows |= self._after[number]
        if step.address is not None and step.op is not ops.PRIME_STREAM:
            follows = self._memory_step(step, trip, follows)
        for register in step.dsts:
            self._after[register.number] = follows

    def _renumber(self) -> None:
        """Drops the bits of forgotten accesses, or a long loop would take quadratic time."""
        events = list(self._remembered)
        old_bits = [event.bit for event in events]
        size_bytes = self._bits // 8 + 1

        def renumbered(accesses: int) -> int:
            raw = np.frombuffer(accesses.to_bytes(size_bytes, "little"), np.uint8)
            kept = np.unpackbits(raw, bitorder="little")[old_bits]
            return int.from_bytes(np.packbits(kept, bitorder="little").tobytes(), "little")

        for by_register in (self._after, self._through):
            by_register.update({key: renumbered(old) for key, old in by_register.items()})
        for by_kind in (self._issued, self._fenced):
            by_kind.update({key: renumbered(old) for key, old in by_kind.items()})
        for bit, event in enumerate(events):
            event.bit = bit
        self._bits = len(events)
        self._most_bits = max(_LEAST_BITS, 4 * len(events))

    def _memory_step(self, step: Step, trip: tuple[int, ...], follows: int) -> int:
        """Returns all that the access follows, itself included."""
        writes = not step.dsts
        registers = _data_registers(step)
        follows |= self._fenced[writes]
        if writes:
            # A store stays behind the earlier accesses that used its register.
            for number in registers:
                follows |= self._through[number]
        held = None
        if writes and step.stream is not None:
            held = self._held.pop(step.stream, None)
        event = _Event(step, self._bits)
        if held or id(step) in self._watched:
            self._remembered.add(event)
            self._bits += 1
            follows |= 1 << event.bit
        if held:
            self._access(event, follows, *held)
        for watched in self._watched.get(id(step), ()):
            footprint = self._footprint(watched, trip)
            if footprint is None:
                continue
            self._access(event, follows, footprint, watched.reach)
            if writes and step.stream is not None:
                start = held[0].start if held else footprint.start
                self._hold_tail(step.stream, start, footprint.end, watched.reach)
        self._issued[writes] |= follows
        for number in registers:
            self._through[number] |= follows
        return follows

    def _hold_tail(self, stream: int, start: int, end: int, reach: Reach) -> None:
        if end % BLOCK_BYTES:
            self._held[stream] = Footprint(max(start, end - end % BLOCK_BYTES), end), reach

    def _footprint(self, watched: _Watched, trip: tuple[int, ...]) -> Footprint | None:
        reach = watched.reach
        address, end = reach.span_in(self._call)
        if watched.used is None:
            starts = reach.offsets_on(trip)
        else:
            starts = watched.used[trip].reshape(-1)
            starts = starts[starts >= 0].astype(np.int64)
        if watched.clipped:
            starts = starts[(starts >= 0) & (starts < end - address)]
        if not starts.size:
            return None
        distances = starts - starts[0]
        key = distances.tobytes() + bytes([reach.element_bytes])
        if key not in self._shapes:
            self._shapes[key] = Footprint.of_elements(distances, reach.element_bytes)
        shape = self._shapes[key]
        assert shape is not None
        return shape.shifted(address + int(starts[0]))

    def _access(self, event: _Event, follows: int, mine: Footprint, reach: Reach) -> None:
        for tail, store in self._held.values():
            shared = mine.shared(tail)
            if shared:
                raise self._unflushed(store.node.step, event.step, reach, shared)
        for theirs, wrote, other in self._history.add(mine, reach.writes, event, event):
            if follows & (1 << other.bit):
                continue
            shared = mine.shared(theirs)
            if shared:
                raise self._hazard(other.step, wrote, event.step, reach, shared)

    def _name(self, reach: Reach, shared: Footprint) -> str:
        buffer = self._call.buffers[reach.pointer]
        span = byte_range(shared.start - buffer.address, shared.end - buffer.address)
        return f"{span} of {buffer.name}"

    def _hazard(
        self, earlier: Step, wrote: bool, later: Step, reach: Reach, shared: Footprint
    ) -> KernelError:
        first = _KINDS[wrote]
        second = _KINDS[reach.writes]
        assert earlier.site and later.site
        barrier = f"reg.local_mem_bar(reg.MemType.VEC_{first.upper()}, "
        barrier += f"reg.MemType.VEC_{second.upper()})"
        purpose = "overwrite those bytes" if reach.writes else "read what was stored"
        return KernelError(
            "race",
            f"{first}-to-{second} hazard inside {self._call.name}, on {self._name(reach, shared)}",
            places=[(first, earlier.site), (second, later.site), ("called from", self._call.site)],
            rule="the vector unit runs out of order, and does not compare UB addresses.",
            fix=f"if the {second} is meant to {purpose}, put {barrier} between the two. If not, "
            "correct the offset or the mask that makes them meet.",
        )

    def _unflushed(self, store: Step, later: Step, reach: Reach, shared: Footprint) -> KernelError:
        kind = _KINDS[reach.writes]
        assert store.site and later.site
        return KernelError(
            "race",
            f"a {kind} inside {self._call.name} touches {self._name(reach, shared)}, which an "
            "unaligned store has not yet written out",
            places=[("store", store.site), (kind, later.site), ("called from", self._call.site)],
            rule="what lies past the last 32-byte boundary stays in the unaligned register.",
            fix=f"call reg.store_unalign_post, and then reg.local_mem_bar, before the {kind}.",
        )


def _data_registers(step: Step) -> list[int]:
    """The registers that the bytes of an access come from, pass through, or go to."""
    if step.dsts:
        return [register.number for register in step.dsts]
    sources = 1 if step.op is ops.SCATTER else len(step.srcs)
    numbers = [register.number for register in step.reads[:sources]]
    return numbers if step.stream is None else [*numbers, step.stream]
