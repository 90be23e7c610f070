"""Turns a graph into tasks: one NumPy call per instruction per loop nest, on live lanes only."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ascendsim.execute.opaque import Opaque
from ascendsim.execute.vector import graph as g
from ascendsim.execute.vector import memory
from ascendsim.execute.vector.addressing import Addressing
from ascendsim.execute.vector.reach import Collisions, Reach, as_slice, hull
from ascendsim.execute.vector.tasks import FRAME, Frame, Item, Slot, SteppedLoop, Task, leaves, outs
from ascendsim.execute.vector.thrift import snapshot, thrifty
from ascendsim_isa.formats.casts import Cast, decode
from ascendsim_isa.formats.dtypes import MASK, Array, DataType, to_element, uint8, unsigned
from ascendsim_isa.formats.fast_casts import converter, drops_a_quarter, merged
from ascendsim_isa.vector.arithmetic import divide_for_rounding, flushing_divide
from ascendsim_isa.vector.lanes import Lanes
from ascendsim_isa.vector.program import Affine, Formula

# What unwritten registers and UB hold: a large finite number in every float type.
POISON_BYTE = 0x7B
# A loop nest of more trips than this takes its outer loop one trip at a time, to bound memory.
_MOST_BULK_TRIPS = 1 << 14
_WORTH_REUSING_ELEMENTS = 4096


class Held(NamedTuple):
    """A value in a slot. Bytes outside `lanes` are zero or dead. `uniform`: one lane for all."""

    slot: int
    lanes: Lanes
    uniform: bool = False


class Entered(NamedTuple):
    """A value that a loop carries from trip to trip. All three are, or give, numbers of slots."""

    slot: int
    first: int
    fetch_later: Callable[[], int]  # To be called once the loop's body has been planned.


def _most_trips(loop: g.Repeat) -> int:
    """The most times that any step inside it runs."""
    inner = (_most_trips(node) for node in loop.body if isinstance(node, g.Repeat))
    return loop.count * max(inner, default=1)


def _natural_type(node: g.Node) -> np.dtype[np.generic]:
    """The type of the lanes in which a value is made."""
    if isinstance(node, g.Apply):
        return node.meaning.output.dtype
    if isinstance(node, g.Select):
        return node.lanes.dtype
    if isinstance(node, g.Access):
        return node.pattern.lanes.dtype
    if isinstance(node, g.Last):
        return _natural_type(node.source)
    if isinstance(node, g.Carried):
        return _natural_type(node.first)
    if isinstance(node, g.KnownMask) or (isinstance(node, g.Unwritten) and node.is_mask):
        return MASK.storage
    return uint8.storage


def _part_of(have: Lanes, want: Lanes) -> range | None:
    """Which of the lanes held are the lanes wanted, if all of them are held."""
    first, off_start = divmod(want.start - have.start, have.step)
    step, off_step = divmod(want.step if want.count > 1 else 0, have.step)
    last = first + step * (want.count - 1)
    same_size = have.dtype.itemsize == want.dtype.itemsize
    if off_start or off_step or first < 0 or last >= have.count or not same_size:
        return None
    return range(first, last + 1, step or 1)


class Planner:
    def __init__(self, graph: g.Graph, reaches: list[Reach], met: Collisions, bulk: bool) -> None:
        self.rank = graph.rank
        self.slots: list[Slot] = [None]
        self.items: list[Item] = []
        self._graph = graph
        self._met = met
        self._bulk = bulk
        self._reaches = {reach.node: reach for reach in reaches}
        self._held: dict[g.Node, Held] = {}
        self._casts: dict[int, tuple[Cast, int]] = {}
        self._quotients: dict[int, list[int]] = {}
        # For each access, those that share bytes with it and do not stand before it.
        self._met_later: defaultdict[g.Access, set[g.Access]] = defaultdict(set)
        self._meets_another: set[g.Access] = set()
        for earlier, later in met.pairs:
            self._met_later[earlier].add(later)
            if earlier is not later:
                self._meets_another.update((earlier, later))

    def plan(self) -> None:
        self._block([*self._graph.unwritten, *self._graph.nodes])
        self.items = thrifty(self.items, set())

    def constant(self, value: ArrayLike | None) -> int:
        """A new slot that holds `value`, with an axis for each loop. None leaves it to a task."""
        if value is not None:
            value = np.array(value, copy=None, ndmin=self.rank + 1)
        self.slots.append(value)
        return len(self.slots) - 1

    def emit(
        self,
        function: Callable[..., Slot],
        *args: int,
        access: g.Access | None = None,
        effect: bool = False,
        fresh: bool = False,
        takes_out: bool = False,
        destination: Callable[[set[int]], memory.View] | None = None,
    ) -> int:
        """Adds a task, or computes it now if its arguments are constants. Returns its slot."""
        if all(self.slots[arg] is not None for arg in args):
            return self.constant(function(*(self.slots[arg] for arg in args)))
        out = self.constant(None)
        self.items.append(Task(function, args, out, access, effect, fresh, takes_out, destination))
        return out

    def fetch(self, node: g.Node | None, want: Lanes) -> Held:
        """The wanted lanes of a value, re-laid only if they are held in another form."""
        if isinstance(node, g.KnownMask):
            return Held(self.constant(node.bits[..., want.index]), want, not want.step)
        if isinstance(node, g.Uniform) and node not in self._held:
            self._held[node] = self._uniform(node)
        if node not in self._held:
            return Held(self.constant(np.zeros(1, want.dtype)), want, True)
        slot, have, uniform = self._held[node]
        part = _part_of(have, want)
        if part is None:
            return Held(self.emit(_relay(have, want), slot), want, not want.step)
        if not uniform and len(part) < have.count:
            slot = self.emit(lambda x, lanes=as_slice(part): x[..., lanes], slot)
        if have.dtype != want.dtype:
            slot = self.emit(lambda x: x.view(want.dtype), slot)
        return Held(slot, want, uniform or not want.step)

    def fetch_all(self, node: g.Node | None, want: Lanes) -> int:
        slot, _, uniform = self.fetch(node, want)
        return self.emit(lambda x: x.repeat(want.count, axis=-1), slot) if uniform else slot

    def _block(self, nodes: list[g.Node]) -> None:
        for node in nodes:
            if isinstance(node, g.Repeat):
                self._repeat(node)
            elif isinstance(node, g.Print):
                self._print(node)
            elif node.live is not None or node in self._reaches:
                self.visit(node)

    def visit(self, node: g.Node) -> None:
        held = None
        if isinstance(node, g.Access):
            held = self.access(self._reaches[node]) if node in self._reaches else None
        elif isinstance(node, g.Apply):
            held = self._apply(node)
        elif isinstance(node, g.Select):
            held = self._select(node)
        elif isinstance(node, g.Unwritten):
            lanes = Lanes.of(MASK if node.is_mask else uint8)
            held = Held(self.constant(np.full(1, POISON_BYTE, lanes.dtype)), lanes, True)
        elif isinstance(node, g.Last) and node.source in self._held:
            held = self._held[node.source]
            held = held._replace(slot=self.last_trip(node, held.slot))
        if held:
            self._held[node] = held

    def last_trip(self, node: g.Last, slot: int) -> int:
        last = (*(slice(None),) * len(node.trips), slice(-1, None))
        return self.emit(lambda x: x[last], slot)

    def _uniform(self, node: g.Uniform) -> Held:
        value, dtype = node.scalar
        rank = self.rank + 1
        if isinstance(value, Affine):
            slot = self.constant(value.values(node.trips, rank).astype(dtype.storage))
        elif isinstance(value, Formula):

            def evaluate(frame: Frame) -> Array:
                number = value.evaluate(frame.scalars)
                element = to_element(0 if isinstance(number, Opaque) else number, dtype)
                return np.array(element, ndmin=rank)

            slot = self.emit(evaluate, FRAME)
        else:
            slot = self.constant(to_element(value, dtype))
        return Held(slot, Lanes.of(dtype), True)

    def _apply(self, node: g.Apply) -> Held | None:
        assert node.live is not None
        meaning = node.meaning
        compute = meaning.compute
        reads = list(zip(node.sources, (lanes for _, lanes in meaning.inputs), strict=True))
        part = hull(meaning.output.marks_from_bytes(node.live))
        if not part:
            return None
        if meaning.flow and compute:
            whole = [self.fetch_all(*read) for read in reads]
            return Held(self.emit(compute, *whole, fresh=True), meaning.output)
        operands = [self.fetch(source, lanes.take(part)) for source, lanes in reads]
        args = [operand.slot for operand in operands]
        is_uniform = all(operand.uniform for operand in operands)
        is_large = not is_uniform and len(part) * math.prod(node.trips) >= _WORTH_REUSING_ELEMENTS
        if meaning.cast:
            slot = self._cast(meaning.cast, args[0], is_large)
        elif isinstance(compute, np.ufunc):
            one_type = all(lanes.dtype == meaning.output.dtype for _, lanes in reads)
            if any(self.slots[arg] is None for arg in args):
                args = [self._bare(arg) for arg in args]
            slot = self.emit(compute, *args, fresh=True, takes_out=is_large and one_type)
        elif compute:
            slot = self.emit(compute, *args, fresh=True)
        else:
            slot = args[0]
        if compute is flushing_divide:
            self._quotients[slot] = args
        return Held(slot, meaning.output.take(part), is_uniform)

    def _cast(self, cast: Cast, source: int, is_large: bool) -> int:
        """Starts from an earlier value where that is quicker. Tasks left unused are dropped."""
        if source in self._casts:
            earlier, original = self._casts[source]
            both = merged(earlier, cast)
            if both:
                cast = both
                source = original
        if source in self._quotients and drops_a_quarter(cast):
            operands = self._quotients[source]
            source = self.emit(divide_for_rounding, *operands, fresh=True, takes_out=is_large)
        slot = self.emit(converter(cast), source, fresh=True)
        self._casts[slot] = cast, source
        return slot

    def _bare(self, slot: int) -> int:
        """A constant of one element without its axes, which spares a ufunc its broadcasting."""
        value = self.slots[slot]
        if value is None or value.size > 1:
            return slot
        self.slots.append(value.reshape(()))
        return len(self.slots) - 1

    def _select(self, node: g.Select) -> Held | None:
        assert node.live is not None
        wanted = node.lanes.marks_from_bytes(node.live)
        known = None
        if isinstance(node.mask, g.KnownMask):
            known = node.mask.bits[..., node.gate.index]
        needed = wanted
        if known is not None and node.other is None:
            needed = wanted & known  # The other lanes are zero, which needs no holding.
        part = hull(needed)
        if not part:
            return None
        lanes = node.lanes.take(part)
        chosen = self.fetch(node.chosen, lanes)
        if known is not None and not (wanted & ~known)[..., as_slice(part)].any():
            return chosen
        gate = self.fetch(node.mask, node.gate.take(part))
        if known is not None and node.other is None:
            bits = unsigned(lanes.dtype.itemsize)
            keep = self.emit(lambda on: on * ~bits.type(0), gate.slot)
            return Held(self.emit(_only_bits, chosen.slot, keep, fresh=True), lanes)
        other = self.fetch(node.other, lanes)
        slot = self.emit(np.where, gate.slot, chosen.slot, other.slot, fresh=True)
        return Held(slot, lanes, gate.uniform and chosen.uniform and other.uniform)

    def store_gate(self, reach: Reach) -> list[int]:
        """The slot that says which lanes to write, unless that is all of them."""
        node = reach.node
        part = memory.lanes_moved(reach)
        if reach.certain and reach.active[..., as_slice(part)].all():
            return []
        assert node.pattern.gate is not None
        return [self.fetch_all(node.mask, node.pattern.gate.take(part))]

    def locate(self, reach: Reach) -> int:
        node = reach.node
        assert node.index is not None
        active = self.emit(np.logical_and, *self.store_gate(reach), self.constant(reach.active))
        index = self.fetch_all(*node.index)
        locator = self._addressing(reach).locator
        return self.emit(locator, FRAME, index, active, access=node)

    def _addressing(self, reach: Reach) -> Addressing:
        return Addressing(reach, by_trip=reach.node in self._meets_another)

    def guard_store(self, reach: Reach, gate: int) -> None:
        """Checks a store whose mask comes from data, before it writes."""
        guard = self._addressing(reach).store_guard
        self.emit(guard, FRAME, gate, access=reach.node, effect=True)

    def access(self, reach: Reach) -> Held | None:
        node = reach.node
        lanes = node.pattern.lanes.take(memory.lanes_moved(reach))
        if reach.indexed and reach.writes:
            scatter = on_any_trip(lambda frame, at, values: memory.scatter(frame.ub, at, values))
            args = self.locate(reach), self.fetch(node.source, lanes).slot
            self.emit(scatter, FRAME, *args, access=node, effect=True)
        elif reach.indexed:
            gather = on_any_trip(lambda frame, at: frame.ub.view(lanes.dtype).take(at))
            return Held(self.emit(gather, FRAME, self.locate(reach), access=node), lanes)
        elif reach.writes:
            self._store(reach, lanes)
        else:
            return self._load(reach, lanes)
        return None

    def _store(self, reach: Reach, lanes: Lanes) -> None:
        node = reach.node
        if node.pattern.run:
            data = self.fetch_all(node.source, lanes)
        else:
            data = self.fetch(node.source, lanes).slot
        gate = self.store_gate(reach)
        if not reach.certain:
            self.guard_store(reach, *gate)
        destination = None
        if not gate and memory.is_contiguous(reach) and (node, node) not in self._met.pairs:
            destination = partial(memory.view_of, reach)
        store = memory.storer(reach)
        self.emit(store, FRAME, data, *gate, access=node, effect=True, destination=destination)

    def _load(self, reach: Reach, lanes: Lanes) -> Held:
        node = reach.node
        is_uniform = not (node.pattern.stride_bytes or node.pattern.run)
        slot = self.emit(memory.loader(reach, one_lane=is_uniform), FRAME, access=node)
        if not node.pattern.run and node in self._meets_another:
            slot = self.emit(snapshot, slot, fresh=True)
        return Held(slot, lanes, is_uniform)

    def _print(self, node: g.Print) -> None:
        dtype: DataType = node.step.srcs[0].dtype
        label = node.step.mode
        depth = len(node.trips)

        def show(frame: Frame, lanes: Array) -> None:
            trip = f" trip {', '.join(map(str, frame.trips[:depth]))}" if depth else ""
            values = lanes.reshape(-1)
            coded = dtype.is_float() and values.dtype.kind != "f" and dtype.bits > 4
            if coded:
                values = decode(values, dtype)
            elif dtype is MASK:
                values = values.view(np.uint8)
            print(f"{label}{trip} ({dtype}): {values}")

        self.emit(show, FRAME, self.fetch_all(node.source, Lanes.of(dtype)), effect=True)

    def enter_loop(self, loop: g.Repeat) -> list[Entered]:
        carried: list[Entered] = []
        for node in loop.carried:
            if node.live is not None:
                every = Lanes.of(_natural_type(node.later))
                lanes = every.take(hull(every.marks_from_bytes(node.live)))
                first = self.fetch_all(node.first, lanes)
                slot = self.constant(None)
                self._held[node] = Held(slot, lanes)
                carried.append(Entered(slot, first, partial(self.fetch_all, node.later, lanes)))
        return carried

    def _repeat(self, loop: g.Repeat) -> None:
        """Runs in bulk all that it can, then steps through what depends on earlier trips."""
        entered = self.enter_loop(loop)
        outer = self.items
        self.items = []
        self._block(loop.body)
        carried = [(value.slot, value.first, value.fetch_later()) for value in entered]
        inner = self.items
        self.items = outer
        everything = not self._bulk or _most_trips(loop) > max(loop.count, _MOST_BULK_TRIPS)
        ordered = set(self._met.across_trips.get(loop, ()))
        varying = {slot for slot, _, _ in carried}
        stepped = SteppedLoop(len(loop.trips), loop.count, carried, [])
        for item in inner:
            accesses = {task.access for task in leaves(item) if task.access}
            if everything or accesses & ordered or not varying.isdisjoint(item.args):
                stepped.body.append(item)
                varying |= outs(item)
                for access in accesses:
                    ordered.add(access)
                    ordered |= self._met_later[access]
                for task in leaves(item):
                    task.stepped.add(stepped.axis)
            else:
                self.items.append(item)
        if stepped.body or carried:
            self.items.append(stepped)


def on_any_trip(function: Callable[..., Slot]) -> Callable[..., Slot]:
    """A memory task that is the same whichever loops it steps through."""
    return lambda _stepped: function


def _only_bits(x: Array, keep: Array) -> Array:
    kept: Array = x.view(keep.dtype) & keep
    return kept.view(x.dtype)


def _relay(have: Lanes, want: Lanes) -> Callable[[Array], Array]:
    whole = Lanes.of(have.dtype).count

    def relay(x: Array) -> Array:
        if x.shape[-1] < whole or x.strides[-1] != x.itemsize:
            register = np.zeros((*x.shape[:-1], whole), x.dtype)
            register[..., have.index] = x
            x = register
        return x.view(want.dtype)[..., want.index]

    return relay
