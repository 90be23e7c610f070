"""A vector function as a graph of values. Masking of every kind becomes a Select or a Store."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ascendsim_isa.formats.dtypes import BLOCK_BYTES, MASK, REGISTER_BYTES, Array
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.lanes import Lanes, Meaning
from ascendsim_isa.vector.patterns import Pattern
from ascendsim_isa.vector.program import Affine, Body, Loop, Program, Register, Scalar, Step, walk


@dataclass(eq=False)
class Node:
    """A register's value on every trip of the loops around it.

    Arrays have one axis per level of loops, of length 1 where nothing varies, and lanes last.
    `live` marks the bytes that can reach a store.
    """

    trips: tuple[int, ...]
    live: Array | None = field(default=None, init=False)


@dataclass(eq=False)
class KnownMask(Node):
    bits: Array


@dataclass(eq=False)
class Uniform(Node):
    scalar: Scalar


@dataclass(eq=False)
class Unwritten(Node):
    """A register that `step` reads before anything has written it."""

    step: Step
    is_mask: bool


@dataclass(eq=False)
class Apply(Node):
    meaning: Meaning
    sources: list[Node]


@dataclass(eq=False)
class Select(Node):
    """`chosen` where the mask is on, `other` (None: zero) elsewhere."""

    lanes: Lanes
    gate: Lanes
    mask: Node
    chosen: Node
    other: Node | None


@dataclass(eq=False)
class Access(Node):
    """A load, or with `source` a store. With `index`, the addresses come from a register."""

    step: Step
    pattern: Pattern
    loops: tuple["Repeat", ...]
    source: Node | None = None
    mask: Node | None = None
    index: tuple[Node, Lanes] | None = None


@dataclass(eq=False)
class Print(Node):
    step: Step
    source: Node


@dataclass(eq=False)
class Carried(Node):
    """A register at the top of a loop: `first` on trip 0, then the previous trip's `later`."""

    first: Node
    later: Node = field(init=False)


@dataclass(eq=False)
class Last(Node):
    """A value as the last trip of its loop left it."""

    source: Node


@dataclass(eq=False)
class Repeat(Node):
    count: int
    carried: list[Carried] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)


def possible(mask: Node | None) -> Array:
    """The bits of a mask that can be on, whatever the data."""
    if isinstance(mask, KnownMask):
        return mask.bits
    if isinstance(mask, Select) and mask.other is None and mask.lanes == mask.gate:
        return np.asarray(possible(mask.mask) & possible(mask.chosen))
    if isinstance(mask, Apply) and mask.meaning.compute is np.bitwise_and:
        return np.asarray(possible(mask.sources[0]) & possible(mask.sources[1]))
    return np.ones(REGISTER_BYTES, bool)


def _read_before_written(body: Body) -> dict[int, tuple[Register, Step]]:
    exposed: dict[int, tuple[Register, Step]] = {}
    written: set[int] = set()
    for step, _ in walk(body):
        for register in step.reads:
            if register.number not in written:
                exposed.setdefault(register.number, (register, step))
        written.update(register.number for register in step.dsts)
    return {number: use for number, use in exposed.items() if number in written}


def _whole_blocks(gate: Lanes, element_bytes: int) -> Meaning:
    """A block-strided load reads each block that has any active lane."""
    run = BLOCK_BYTES // element_bytes
    block = np.arange(gate.count) // run

    def widen(active: Array) -> Array:
        by_block = active.reshape(*active.shape[:-1], -1, run)
        return np.asarray(by_block.any(axis=-1)).repeat(run, axis=-1)

    return Meaning(widen, ((0, gate),), gate, flow=(block[:, None] == block,))


class Graph:
    def __init__(self, program: Program, control_bits: int, *, printing: bool) -> None:
        self.rank = max((len(trips) for _, trips in walk(program.body)), default=0)
        self.nodes: list[Node] = []
        self.accesses: list[Access] = []
        self.unwritten: list[Unwritten] = []
        self.masks: list[KnownMask] = []
        self._control_bits = control_bits
        self._printing = printing
        self._registers: dict[int, Node] = {}
        self._loops: tuple[Repeat, ...] = ()
        self._trips: tuple[int, ...] = ()
        self._lower(program.body)

    def every_node(self) -> Iterator[Node]:
        """Loops and all that is in them. Known masks and unwritten registers are listed apart."""
        waiting = list(self.nodes)
        while waiting:
            node = waiting.pop()
            yield node
            if isinstance(node, Repeat):
                waiting += [*node.carried, *node.body]

    def _add(self, node: Node) -> Node:
        if self._loops:
            self._loops[-1].body.append(node)
        else:
            self.nodes.append(node)
        if isinstance(node, Access):
            self.accesses.append(node)
        return node

    def _read(self, operand: Register | Scalar, step: Step) -> Node:
        if isinstance(operand, Scalar):
            return self._add(Uniform(self._trips, operand))
        if operand.number not in self._registers:
            self.unwritten.append(Unwritten((), step, operand.dtype is MASK))
            self._registers[operand.number] = self.unwritten[-1]
        return self._registers[operand.number]

    def _lower(self, body: Body) -> None:
        for item in body:
            if isinstance(item, Loop):
                self._lower_loop(item)
            else:
                results = self._lower_step(item)
                self._registers.update(zip((r.number for r in item.dsts), results, strict=True))

    def _lower_loop(self, loop: Loop) -> None:
        outside = self._loops, self._trips
        repeat = Repeat(self._trips, loop.trips)
        inside = (*self._trips, loop.trips)
        self._add(repeat)
        uses = _read_before_written(loop.body)
        carried = {number: Carried(inside, self._read(*use)) for number, use in uses.items()}
        self._registers.update(carried)
        self._loops = (*self._loops, repeat)
        self._trips = inside
        self._lower(loop.body)
        self._loops, self._trips = outside
        for number, node in carried.items():
            node.later = self._registers[number]
            repeat.carried.append(node)
        for number in sorted({r.number for step, _ in walk(loop.body) for r in step.dsts}):
            value = self._registers[number]
            if isinstance(value, KnownMask):
                bits = value.bits.take([-1], axis=len(self._trips))
                self._registers[number] = KnownMask(self._trips, bits)
            else:
                self._registers[number] = self._add(Last(self._trips, value))

    def _lower_step(self, step: Step) -> list[Node]:
        op = step.op
        trips = self._trips
        if op is ops.CREATE_MASK:
            dtype, pattern = step.mode
            return [self._known(Lanes.of(dtype).mask_bits, np.array(pattern))]
        if op is ops.UPDATE_MASK:
            return [self._tail_mask(step)]
        sources = [self._read(operand, step) for operand in step.srcs]
        mask = None if step.mask is None else self._read(step.mask, step)
        if op.meanings is not None:
            meanings = op.meanings(step, self._control_bits)
            pairs = zip(meanings, step.dsts, strict=True)
            return [self._masked(step, meaning, dst, sources, mask) for meaning, dst in pairs]
        if op is ops.SELECT:
            assert mask is not None
            lanes = Lanes.of(step.dsts[0].dtype)
            return [self._select(lanes, lanes.mask_bits, mask, sources[0], sources[1])]
        if op is ops.LOAD:
            return [self._load(step, pattern, mask) for pattern in step.mode.patterns]
        if op is ops.STORE:
            for pattern, source in zip(step.mode.patterns, sources, strict=True):
                value = self._apply(pattern.bits, [source]) if pattern.bits else source
                gated = mask if pattern.gate else None
                self._add(Access(trips, step, pattern, self._loops, value, gated))
        elif op in (ops.GATHER, ops.SCATTER):
            return self._indexed(step, sources, mask)
        elif op is ops.PRINT and self._printing:
            self._add(Print(trips, step, sources[0]))
        return []

    def _tail_mask(self, step: Step) -> KnownMask:
        """On each trip, it has a lane on for each element that is left."""
        count = step.srcs[0]
        assert isinstance(count, Scalar) and isinstance(count.value, Affine)
        bits = Lanes.of(count.dtype).mask_bits
        fewest_left, _ = count.value.extremes(self._trips)
        if fewest_left >= bits.count:
            return self._known(bits, np.ones(bits.count, bool))
        left = count.value.values(self._trips, self.rank + 1)
        return self._known(bits, np.arange(bits.count) < left)

    def _known(self, bits: Lanes, active: Array) -> KnownMask:
        every = bits.marks_to_bytes(active)
        mask = KnownMask(self._trips, every[(None,) * (self.rank + 1 - every.ndim)])
        self.masks.append(mask)
        return mask

    def _apply(self, meaning: Meaning, sources: list[Node]) -> Node:
        inputs = [sources[position] for position, _ in meaning.inputs]
        known = [node.bits for node in inputs if isinstance(node, KnownMask)]
        if len(known) == len(inputs) and meaning.output.dtype == bool:
            reads = zip(known, meaning.inputs, strict=True)
            operands = [bits[..., lanes.index] for bits, (_, lanes) in reads]
            result = meaning.compute(*operands) if meaning.compute else operands[0]
            return self._known(meaning.output, result)
        return self._add(Apply(self._trips, meaning, inputs))

    def _select(self, lanes: Lanes, gate: Lanes, mask: Node, on: Node, off: Node | None) -> Node:
        if isinstance(mask, KnownMask):
            active = mask.bits[..., gate.index]
            if active.all():
                return on
            if isinstance(on, KnownMask) and (off is None or isinstance(off, KnownMask)):
                rest = False if off is None else off.bits[..., lanes.index]
                return self._known(lanes, np.where(active, on.bits[..., lanes.index], rest))
        return self._add(Select(self._trips, lanes, gate, mask, on, off))

    def _masked(
        self, step: Step, meaning: Meaning, dst: Register, sources: list[Node], mask: Node | None
    ) -> Node:
        if mask is None or meaning.gate is None:
            return self._apply(meaning, sources)
        if meaning.idle is None:
            kept = self._read(dst, step) if step.merging else None
            result = self._apply(meaning, sources)
            return self._select(meaning.output, meaning.gate, mask, result, kept)
        idle = None  # This stands for zero.
        if meaning.idle != 0:
            idle = self._read(Scalar(meaning.idle, step.srcs[0].dtype), step)
        _, read = meaning.inputs[0]
        active = self._select(read, meaning.gate, mask, sources[0], idle)
        return self._apply(meaning, [active, *sources[1:]])

    def _load(self, step: Step, pattern: Pattern, mask: Node | None) -> Node:
        value = self._add(Access(self._trips, step, pattern, self._loops))
        if pattern.bits:
            return self._apply(pattern.bits, [value])
        if mask is None or pattern.gate is None:
            return value
        blocks = self._apply(_whole_blocks(pattern.gate, pattern.lanes.dtype.itemsize), [mask])
        return self._select(pattern.lanes, pattern.gate, blocks, value, None)

    def _indexed(self, step: Step, sources: list[Node], mask: Node | None) -> list[Node]:
        is_scatter = step.op is ops.SCATTER
        data = step.srcs[0].dtype if is_scatter else step.dsts[0].dtype
        index = step.srcs[-1].dtype
        lanes = Lanes.of(data, 0, max(1, index.sizeof() // data.sizeof()))
        pattern = Pattern(lanes, 0, gate=lanes.mask_bits)
        chooser = sources[-1], Lanes.of(index).take(range(lanes.count))
        stored = sources[0] if is_scatter else None
        access = self._add(Access(self._trips, step, pattern, self._loops, stored, mask, chooser))
        if is_scatter:
            return []
        assert mask is not None
        return [self._select(lanes, lanes.mask_bits, mask, access, None)]
