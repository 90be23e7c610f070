"""A planner that also follows undefined bytes, lane by lane, through the same loops."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ascendsim.execute.vector import graph as g
from ascendsim.execute.vector import memory
from ascendsim.execute.vector.limits import stays_inside
from ascendsim.execute.vector.planner import Entered, Held, Planner, on_any_trip
from ascendsim.execute.vector.reach import Collisions, Reach, as_slice
from ascendsim.execute.vector.shifts import negative_amounts, shifts_by_lane
from ascendsim.execute.vector.tasks import FRAME, Frame, Watcher
from ascendsim_isa.formats.dtypes import REGISTER_BYTES, Array, unsigned
from ascendsim_isa.vector.lanes import Lanes, spread
from ascendsim_isa.vector.patterns import ByteOffsets
from ascendsim_isa.vector.program import Formula

# Each bit of their result follows from the same bit of the operands. None is a move.
_BIT_FOR_BIT = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, None)


def _watcher(frame: Frame) -> Watcher:
    assert frame.watcher is not None
    return frame.watcher


def _bit_sources(node: g.Node | None) -> list[g.Node] | None:
    """The values that a value's bits are made of, bit for bit; None if there is more to it."""
    if isinstance(node, g.Access) and node.index is None:
        return []
    if isinstance(node, g.Select) and isinstance(node.mask, g.KnownMask) and node.other is None:
        return [node.chosen]
    if not isinstance(node, g.Apply) or node.meaning.output.dtype == bool:
        return None
    meaning = node.meaning
    if meaning.packs_bits:
        return []
    same_lanes = all(lanes == meaning.output for _, lanes in meaning.inputs)
    return node.sources if same_lanes and meaning.compute in _BIT_FOR_BIT else None


def _followed_by_bit(graph: g.Graph) -> set[g.Node]:
    """The values that may be packed masks on their way from or to UB.

    A comparison whose count was rounded up leaves a byte with only some bits defined. Bitwise
    operations and copies keep them apart, and a mask that is loaded from there has them still.
    """
    ends = [node.source for node in graph.accesses if node.source is not None]
    for node in graph.every_node():
        if isinstance(node, g.Apply) and node.meaning.packs_bits:
            ends += node.sources
    followed: set[g.Node] = set()
    while ends:
        node = ends.pop()
        sources = _bit_sources(node)
        if sources is not None and node not in followed:
            followed.add(node)
            ends += sources
    return followed


class TrackingPlanner(Planner):
    """Beside each value runs its shade: one mark per byte, zero where the byte is defined.

    Some values also have, for each byte, the bits that are known to be defined all the same.
    """

    def __init__(self, graph: g.Graph, reaches: list[Reach], met: Collisions, bulk: bool) -> None:
        super().__init__(graph, reaches, met, bulk)
        self._shades: dict[g.Node | None, int] = {}
        self._by_bit = _followed_by_bit(graph)
        self._known_bits: dict[g.Node | None, int] = {}
        self._located: dict[Reach, int] = {}
        self._clean = self.constant(np.zeros(REGISTER_BYTES, np.uint8))

    def _shade(self, node: g.Node | None) -> int:
        if isinstance(node, g.Uniform) and isinstance(node.scalar.value, Formula):
            formula = node.scalar.value
            return self._filled(lambda f: _watcher(f).bit_for_scalar(formula.evaluate(f.scalars)))
        return self._shades.get(node, self._clean)

    def _filled(self, bit: Callable[[Frame], int]) -> int:
        shape = (*(1,) * self.rank, REGISTER_BYTES)
        return self.emit(lambda frame: np.full(shape, bit(frame), np.uint8), FRAME)

    def _marks(self, node: g.Node | None, lanes: Lanes) -> int:
        return self.emit(lanes.marks_from_bytes, self._shade(node))

    def visit(self, node: g.Node) -> None:
        super().visit(node)
        if isinstance(node, g.Apply):
            self._shades[node] = self._apply_shade(node)
        elif isinstance(node, g.Select):
            gate = self.fetch(node.mask, node.gate).slot
            marks = self._marks(node.mask, node.gate)
            sides = self._marks(node.chosen, node.lanes), self._marks(node.other, node.lanes)
            picked = self.emit(np.bitwise_or, self.emit(np.where, gate, *sides), marks)
            self._shades[node] = self.emit(node.lanes.marks_to_bytes, picked)
        elif isinstance(node, g.Last):
            self._shades[node] = self.last_trip(node, self._shade(node.source))
        elif isinstance(node, g.Unwritten):
            self._shades[node] = self._filled(
                lambda f: _watcher(f).bit_for_register(node.step, node.is_mask)
            )
        if node in self._by_bit and not isinstance(node, g.Access):
            self._follow_bits(node)

    def _follow_bits(self, node: g.Node) -> None:
        if isinstance(node, g.Apply) and node.meaning.packs_bits:
            _, bits = node.meaning.inputs[0]
            assert node.meaning.compute is not None
            defined = self.emit(np.logical_not, self._marks(node.sources[0], bits))
            packed = self.emit(node.meaning.compute, defined)
            self._known_bits[node] = self.emit(node.meaning.output.marks_to_bytes, packed)
            return
        sources = _bit_sources(node)
        if sources and all(source in self._known_bits for source in sources):
            known = [self._known_bits[source] for source in sources]
            self._known_bits[node] = self._folded(np.bitwise_and, known)

    def _apply_shade(self, node: g.Apply) -> int:
        meaning = node.meaning
        reads = [(x, lanes) for x, (_, lanes) in zip(node.sources, meaning.inputs, strict=True)]
        parts = []
        for k, read in enumerate(reads):
            marks = self._marks(*read)
            if meaning.permutes and meaning.compute and k == 0:
                marks = self.emit(meaning.compute, marks, self.fetch_all(*reads[1]))
            elif meaning.flow:
                marks = self.emit(partial(spread, flow=meaning.flow[k]), marks)
            parts.append(marks)
        if shifts_by_lane(node):
            parts.append(self.emit(negative_amounts, FRAME, self.fetch_all(*reads[1])))
        if meaning.packs_bits and meaning.compute and node.sources[0] in self._known_bits:
            _, packed = reads[0]
            known = self.emit(packed.marks_from_bytes, self._known_bits[node.sources[0]])
            unknown = self.emit(np.logical_not, self.emit(meaning.compute, known))
            parts[0] = self.emit(np.multiply, parts[0], unknown)
        if meaning.output.dtype == bool and meaning.compute in (np.bitwise_and, np.bitwise_or):
            # A defined 0 settles an AND of masks, and a defined 1 an OR, whatever the other bit.
            leaves_open = meaning.compute is np.bitwise_and
            bits = [self.fetch_all(*read) for read in reads]
            parts = [self.emit(partial(_unsettled, leaves_open), *bits, *parts)]
        return self.emit(meaning.output.marks_to_bytes, self._folded(np.bitwise_or, parts))

    def _folded(self, operation: np.ufunc, slots: list[int]) -> int:
        result = slots[0]
        for slot in slots[1:]:
            result = self.emit(operation, result, slot)
        return result

    def enter_loop(self, loop: g.Repeat) -> list[Entered]:
        carried = super().enter_loop(loop)
        for node in loop.carried:
            if node.live is not None:
                self._shades[node] = self.constant(None)
                later = partial(self._shade, node.later)
                carried.append(Entered(self._shades[node], self._shade(node.first), later))
        return carried

    def _mask_doubt(self, reach: Reach, part: range) -> int:
        assert reach.node.pattern.gate is not None
        marks = self._marks(reach.node.mask, reach.node.pattern.gate.take(part))
        return self.emit(np.multiply, marks, self.constant(reach.active[..., as_slice(part)]))

    def guard_store(self, reach: Reach, gate: int) -> None:
        """A lane whose mask bit is undefined may be written, so it counts as written."""
        doubt = self._mask_doubt(reach, memory.lanes_moved(reach))
        super().guard_store(reach, self.emit(np.logical_or, gate, doubt))

    def locate(self, reach: Reach) -> int:
        node = reach.node
        assert node.index is not None

        def guard(frame: Frame, marks: Array, on: Array, live: Array, doubt: Array) -> None:
            used = marks * (on & live)
            if reach.writes:
                used = used | doubt
            bits = int(used.max())
            if bits:
                _watcher(frame).reached_address(node.step, bits)

        args = self._marks(*node.index), *self.store_gate(reach), self.constant(reach.active)
        doubt = self._mask_doubt(reach, memory.lanes_moved(reach))
        self.emit(on_any_trip(guard), FRAME, *args, doubt, access=node, effect=True)
        where = super().locate(reach)
        self._located[reach] = where
        if reach.writes:
            # This looks at UB as it was, so it comes before the values are written.
            lanes = node.pattern.lanes
            values = self.fetch(node.source, lanes).slot
            marks = self._marks(node.source, lanes)
            clashes = on_any_trip(partial(_with_clashes, reach))
            marks = self.emit(clashes, FRAME, where, values, marks, access=node)
            scatter = on_any_trip(partial(_scatter_codes, lanes))
            self.emit(scatter, FRAME, where, marks, access=node, effect=True)
        return where

    def access(self, reach: Reach) -> Held | None:
        held = super().access(reach)
        if not reach.writes:
            self._track_load(reach)
        elif not reach.indexed:
            self._track_store(reach)
        return held

    def _track_load(self, reach: Reach) -> None:
        node = reach.node
        part = memory.lanes_moved(reach)
        lanes = node.pattern.lanes.take(part)
        if reach.indexed:
            gather = on_any_trip(partial(_gather_marks, reach))
            marks = self.emit(gather, FRAME, self._located[reach], access=node)
        else:
            live = self.constant(reach.active[..., as_slice(part)])
            marks = self.emit(partial(_load_marks, reach), FRAME, live, access=node)
        self._shades[node] = self.emit(lanes.marks_to_bytes, marks)
        if node in self._by_bit:
            load = partial(_load_known_bits, reach, lanes)
            self._known_bits[node] = self.emit(load, FRAME, access=node)

    def _track_store(self, reach: Reach) -> None:
        node = reach.node
        part = memory.lanes_moved(reach)
        lanes = node.pattern.lanes.take(part)
        marks = self._marks(node.source, lanes)
        gate = self.store_gate(reach)
        known = []
        if not reach.certain:
            # An undefined mask bit leaves its lane undefined, whether it stores or not.
            doubt = self._mask_doubt(reach, part)
            marks = self.emit(np.bitwise_or, marks, doubt)
            gate = [self.emit(np.logical_or, *gate, doubt)]
        elif node.source in self._known_bits:
            known = [self._known_bits[node.source]]
        codes = self.emit(partial(_codes, lanes), FRAME, marks, *known)
        self.emit(partial(_store_codes, reach), FRAME, codes, *gate, access=node, effect=True)


def _unsettled(leaves_open: bool, a: Array, b: Array, a_marks: Array, b_marks: Array) -> Array:
    """The marks of an AND or an OR of masks, whose bits settle it unless they are `leaves_open`."""
    a_open = (a == leaves_open) | (a_marks != 0)
    b_open = (b == leaves_open) | (b_marks != 0)
    return np.asarray((a_marks | b_marks) * (a_open & b_open))


def _codes(lanes: Lanes, frame: Frame, marks: Array, known_bits: Array | None = None) -> Array:
    """The code of each byte of the lanes, held as elements like theirs."""
    watcher = _watcher(frame)
    size = lanes.dtype.itemsize
    codes = watcher.codes_for(marks).repeat(size, axis=-1)
    if known_bits is not None and codes.any():
        of_lanes = np.ascontiguousarray(known_bits).view(unsigned(size))[..., lanes.index]
        codes = watcher.partly_known(codes, np.ascontiguousarray(of_lanes).view(np.uint8))
    return np.ascontiguousarray(codes).view(lanes.dtype)


def _store_codes(reach: Reach, stepped: set[int]) -> Callable[..., None]:
    view = memory.view_of(reach, stepped)

    def store(frame: Frame, codes: Array, *gate: Array) -> None:
        memory.write(reach, view(frame, _watcher(frame).codes), codes, *gate)

    return store


def _scatter_codes(lanes: Lanes, frame: Frame, where: Array, marks: Array) -> None:
    memory.scatter(_watcher(frame).codes, where, _codes(lanes, frame, marks))


def _with_clashes(reach: Reach, frame: Frame, where: Array, values: Array, marks: Array) -> Array:
    """Marks the lanes that scatter different values to one element, where any of them may win.

    That is among the lanes of one instruction, or among all the elements of a tensor call. A
    scatter may meet itself on any trip, so it always runs one trip at a time.
    """
    size = reach.element_bytes
    values = values.view(unsigned(size))
    if not where.shape == values.shape == marks.shape:
        where, values, marks = np.broadcast_arrays(where, values, marks)
    on = where >= 0
    targets = where[on]
    order = targets.argsort()
    targets = targets[order]
    bits = values[on][order]
    is_repeat = targets[1:] == targets[:-1]
    clashing = targets[:0]
    if np.count_nonzero(is_repeat):
        defined = marks[on][order] == 0
        differ = (bits[1:] != bits[:-1]) | (defined[1:] != defined[:-1])
        clashing = targets[1:][differ & is_repeat]
    if isinstance(reach.node.step.mode, ByteOffsets):
        if frame.scattered is None:
            frame.scattered = np.zeros(len(frame.ub) // size, np.uint8)
        before = frame.scattered[targets]
        if np.count_nonzero(before):
            changed = frame.ub.view(bits.dtype)[targets] != bits
            clashing = np.append(clashing, targets[(before > 1) | ((before == 1) & changed)])
        frame.scattered[targets] = 1
        frame.scattered[clashing] = 2
    if not clashing.size:
        return marks
    bit = _watcher(frame).bit_for_clash(reach.node.step, int(clashing.min()) * size)
    return np.where(np.isin(where, clashing), np.uint8(bit), marks)


def _gather_marks(reach: Reach, frame: Frame, where: Array) -> Array:
    size = reach.element_bytes
    codes = _watcher(frame).codes.view(unsigned(size)).take(where)
    return _marks_of(reach, frame, (codes != 0) & (where >= 0), where * size)


def _load_marks(reach: Reach, stepped: set[int]) -> Callable[[Frame, Array], Array]:
    view = memory.view_of(reach, stepped)
    size = reach.element_bytes

    def load(frame: Frame, live: Array) -> Array:
        watcher = _watcher(frame)
        viewed = view(frame, watcher.codes).view(unsigned(size))
        undefined: Array = (memory.as_lanes(reach, viewed) != 0) & live
        inside = stays_inside(frame.call, reach)
        if inside and not undefined.any():
            return undefined.view(np.uint8)
        addresses = memory.addresses_of(reach, viewed, watcher.codes)
        if inside:
            return _marks_of(reach, frame, undefined, addresses)
        # Lanes outside the tensor hold nothing that the function may use.
        start, end = reach.span_in(frame.call)
        outside = ((addresses < start) | (addresses + size > end)) & live
        marks = _marks_of(reach, frame, undefined & ~outside, addresses)
        if not outside.any():
            return marks
        bit = watcher.bit_for_overrun(reach.node.step, _lowest(addresses, outside))
        return np.where(outside, np.uint8(bit), marks)

    return load


def _marks_of(reach: Reach, frame: Frame, undefined: Array, addresses: Array) -> Array:
    if not undefined.any():
        return undefined.view(np.uint8)
    first = _lowest(addresses, undefined)
    bit = _watcher(frame).bit_for_bytes(reach.node.step, first, reach.element_bytes)
    return undefined * np.uint8(bit)


def _lowest(addresses: Array, marks: Array) -> int:
    return int(memory.marked(addresses, marks).min())


def _load_known_bits(reach: Reach, lanes: Lanes, stepped: set[int]) -> Callable[[Frame], Array]:
    view = memory.view_of(reach, stepped)
    bits = unsigned(reach.element_bytes)

    def load(frame: Frame) -> Array:
        watcher = _watcher(frame)
        codes = memory.as_lanes(reach, view(frame, watcher.codes).view(bits))
        register = np.zeros((*codes.shape[:-1], REGISTER_BYTES), np.uint8)
        if stays_inside(frame.call, reach):
            known = watcher.known_bits(np.ascontiguousarray(codes).view(np.uint8))
            register.view(bits)[..., lanes.index] = known.view(bits)
        return register

    return load
