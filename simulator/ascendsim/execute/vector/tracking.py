"""A planner that also follows undefined bytes, lane by lane, through the same loops."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ascendsim.execute.vector import graph as g
from ascendsim.execute.vector import memory
from ascendsim.execute.vector.planner import Held, Planner, on_any_trip
from ascendsim.execute.vector.reach import Collisions, Reach, as_slice
from ascendsim.execute.vector.tasks import FRAME, Frame, Watcher
from ascendsim_isa.dtypes import REGISTER_BYTES, Array, unsigned
from ascendsim_isa.lanes import Lanes, spread
from ascendsim_isa.program import Formula


def _watcher(frame: Frame) -> Watcher:
    assert frame.watcher is not None
    return frame.watcher


def _as_elements(codes: Array, lanes: Lanes) -> Array:
    """Each lane's code in every one of its bytes."""
    return codes.repeat(lanes.dtype.itemsize, axis=-1).view(lanes.dtype)


class TrackingPlanner(Planner):
    """Beside each value runs its shade: one mark per byte, zero where the byte is defined."""

    def __init__(self, graph: g.Graph, reaches: list[Reach], met: Collisions, bulk: bool) -> None:
        super().__init__(graph, reaches, met, bulk)
        self._shades: dict[g.Node | None, int] = {}
        self._located: dict[Reach, int] = {}
        self._clean = self.constant(np.zeros(REGISTER_BYTES, np.uint8))

    def _shade(self, node: g.Node | None) -> int:
        if isinstance(node, g.Uniform) and isinstance(formula := node.scalar.value, Formula):
            return self._filled(
                lambda f: _watcher(f).bit_for_scalar(formula.evaluate(f.call.scalars))
            )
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
            gate, marks = self.fetch(node.mask, node.gate).slot, self._marks(node.mask, node.gate)
            sides = self._marks(node.chosen, node.lanes), self._marks(node.other, node.lanes)
            picked = self.emit(np.bitwise_or, self.emit(np.where, gate, *sides), marks)
            self._shades[node] = self.emit(node.lanes.marks_to_bytes, picked)
        elif isinstance(node, g.Last):
            self._shades[node] = self.last_trip(node, self._shade(node.source))
        elif isinstance(node, g.Unwritten):
            self._shades[node] = self._filled(lambda f: _watcher(f).bit_for_register(node.step))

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
        return self.emit(
            meaning.output.marks_to_bytes, reduce(partial(self.emit, np.bitwise_or), parts)
        )

    def enter_loop(self, loop: g.Repeat) -> list[tuple[int, int, Callable[[], int]]]:
        carried = super().enter_loop(loop)
        for node in loop.carried:
            if node.live is not None:
                self._shades[node] = self.constant(None)
                later = partial(self._shade, node.later)
                carried.append((self._shades[node], self._shade(node.first), later))
        return carried

    def _mask_doubt(self, reach: Reach, part: range) -> int:
        assert reach.node.pattern.gate is not None
        marks = self._marks(reach.node.mask, reach.node.pattern.gate.take(part))
        return self.emit(np.multiply, marks, self.constant(reach.active[..., as_slice(part)]))

    def locate(self, reach: Reach) -> int:
        node = reach.node
        assert node.index is not None

        def guard(frame: Frame, marks: Array, on: Array, live: Array, doubt: Array) -> None:
            if bits := int((marks * (on & live) | doubt * reach.writes).max()):
                _watcher(frame).reached_address(node.step, bits)

        args = self._marks(*node.index), *self.store_gate(reach), self.constant(reach.active)
        doubt = self._mask_doubt(reach, memory.lanes_moved(reach))
        self.emit(on_any_trip(guard), FRAME, *args, doubt, access=node, effect=True)
        self._located[reach] = super().locate(reach)
        return self._located[reach]

    def access(self, reach: Reach) -> Held | None:
        held = super().access(reach)
        node, part = reach.node, memory.lanes_moved(reach)
        lanes = node.pattern.lanes.take(part)
        where = [self._located[reach]] if reach.indexed else []
        if reach.writes:
            marks = self._marks(node.source, lanes)
            args = where or self.store_gate(reach)
            if not (reach.certain or reach.indexed):
                # An undefined mask bit leaves its lane undefined, whether it stores or not.
                doubt = self._mask_doubt(reach, part)
                marks = self.emit(np.bitwise_or, marks, doubt)
                args = [self.emit(np.logical_or, *args, doubt)]
            self.emit(partial(_store, reach, lanes), FRAME, marks, *args, access=node, effect=True)
        else:
            live = self.constant(reach.active[..., as_slice(part)])
            marks = self.emit(partial(_load, reach), FRAME, live, *where, access=node)
            self._shades[node] = self.emit(lanes.marks_to_bytes, marks)
        return held


def _store(reach: Reach, lanes: Lanes, stepped: set[int]) -> Callable[..., None]:
    view = memory.view_of(reach, stepped)

    def store(frame: Frame, marks: Array, *where: Array) -> None:
        watcher = _watcher(frame)
        codes = _as_elements(watcher.codes_for(marks), lanes)
        if reach.indexed:
            memory.scatter(watcher.codes, where[0], codes)
        else:
            memory.write(reach, view(frame, watcher.codes), codes, *where)

    return store


def _load(reach: Reach, stepped: set[int]) -> Callable[..., Any]:
    view, size = memory.view_of(reach, stepped), reach.element_bytes

    def load(frame: Frame, live: Array, *where: Array) -> Any:
        watcher, bits = _watcher(frame), unsigned(size)
        if reach.indexed:
            addresses = where[0] * size
            undefined = (watcher.codes.view(bits).take(where[0]) != 0) & (addresses >= 0)
        else:
            viewed = view(frame, watcher.codes).view(bits)
            undefined = (memory.as_lanes(reach, viewed) != 0) & live
        if not undefined.any():
            return undefined.view(np.uint8)
        if not reach.indexed:
            grid: Any = zip(np.indices(viewed.shape, sparse=True), viewed.strides, strict=True)
            offsets = np.asarray(sum(index * stride for index, stride in grid))
            addresses = (
                memory.as_lanes(reach, offsets) + viewed.ctypes.data - watcher.codes.ctypes.data
            )
        first = int(np.broadcast_to(addresses, undefined.shape)[undefined].min())
        return undefined * np.uint8(watcher.bit_for_bytes(reach.node.step, first, size))

    return load
