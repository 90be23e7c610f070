"""The plainest executor there could be: whole registers, one trip and one lane at a time.

It shares the op table with the real one, and nothing of its analysis or planning.
"""

import numpy as np

from ascendsim.execute.vector.planner import POISON_BYTE
from ascendsim_isa.formats.dtypes import to_element
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.lanes import Lanes
from ascendsim_isa.vector.program import Affine, Formula, Loop, Scalar

REGISTER_BYTES = 256
BLOCKS = 8  # In a register.


def register_with(values, lanes):
    register = np.zeros(REGISTER_BYTES, np.uint8)
    register.view(lanes.dtype)[lanes.index] = values
    return register


class Naive:
    """Runs a call on `ub` as it is made. Each kind of step returns a list of new registers."""

    def __init__(self, call, scalars, ub):
        self.call = call
        self.scalars = scalars
        self.ub = ub
        self.registers = {}
        self.trips = []
        self.run(call.program.body)

    def run(self, body):
        for step in body:
            if isinstance(step, Loop):
                for trip in range(step.trips):
                    self.trips.append(trip)
                    self.run(step.body)
                    self.trips.pop()
            else:
                for dst, register in zip(step.dsts, self.results(step), strict=True):
                    self.registers[dst.number] = register

    def number(self, value):
        if isinstance(value, Affine):
            pairs = zip(value.strides, self.trips, strict=False)
            return value.constant + sum(stride * trip for stride, trip in pairs)
        if isinstance(value, Formula):
            return value.evaluate(self.scalars)
        return value

    def read(self, operand, lanes):
        if isinstance(operand, Scalar):
            value = self.number(operand.value)
            if isinstance(operand.value, Affine):
                element = np.array(value).astype(lanes.dtype)
            else:
                element = to_element(value, operand.dtype)
            return np.full(lanes.count, element)
        unwritten = np.full(REGISTER_BYTES, POISON_BYTE, np.uint8)
        raw = self.registers.get(operand.number, unwritten)
        return raw.view(lanes.dtype)[lanes.start + lanes.step * np.arange(lanes.count)]

    def results(self, step):
        if step.op.meanings:
            pairs = zip(step.op.meanings(step, self.call.control), step.dsts, strict=True)
            return [self.compute(step, meaning, dst) for meaning, dst in pairs]
        if step.op is ops.CREATE_MASK:
            dtype, is_on = step.mode
            return [register_with(is_on, Lanes.of(dtype).mask_bits)]
        if step.op is ops.UPDATE_MASK:
            bits = Lanes.of(step.mode).mask_bits
            left = self.number(step.srcs[0].value)
            return [register_with(np.arange(bits.count) < left, bits)]
        if step.op is ops.SELECT:
            lanes = Lanes.of(step.dsts[0].dtype)
            first, second = (self.read(source, lanes) for source in step.srcs)
            takes_first = self.read(step.mask, lanes.mask_bits)
            return [register_with(np.where(takes_first, first, second), lanes)]
        if step.op is ops.LOAD:
            return [self.load(step, pattern) for pattern in step.mode.patterns]
        if step.op is ops.GATHER:
            return [self.gather(step)]
        if step.op is ops.STORE:
            for source, pattern in zip(step.srcs, step.mode.patterns, strict=True):
                self.store(step, source, pattern)
        if step.op is ops.SCATTER:
            self.scatter(step)
        return []

    def compute(self, step, meaning, dst):
        inputs = [self.read(step.srcs[position], lanes) for position, lanes in meaning.inputs]
        active = None
        if step.mask and meaning.gate:
            active = self.read(step.mask, meaning.gate)
        if active is not None and meaning.idle is not None:
            # A reduction masks its input, and not its result.
            inputs[0] = np.where(active, inputs[0], inputs[0].dtype.type(meaning.idle))
            active = None
        result = meaning.compute(*inputs) if meaning.compute else inputs[0]
        if active is not None:
            others = self.read(dst, meaning.output) if step.merging else np.zeros_like(result)
            result = np.where(active, result, others)
        return register_with(result, meaning.output)

    def load(self, step, pattern):
        lanes = pattern.lanes
        active = self.gated(step, pattern)
        if pattern.gate:  # A load takes each block that has an active lane.
            active = active.reshape(BLOCKS, -1).any(axis=1).repeat(lanes.count // BLOCKS)
        values = self.from_ub(step, lanes, pattern.offsets, active)
        if pattern.bits:
            return register_with(pattern.bits.compute(values), pattern.bits.output)
        return register_with(values, lanes)

    def store(self, step, source, pattern):
        if pattern.bits:
            _, lanes = pattern.bits.inputs[0]
            values = pattern.bits.compute(self.read(source, lanes))
        else:
            values = self.read(source, pattern.lanes)
        self.to_ub(step, values, pattern.offsets, self.gated(step, pattern))

    def gather(self, step):
        lanes = Lanes.of(step.dsts[0].dtype)
        active = self.read(step.mask, lanes.mask_bits)
        values = self.from_ub(step, lanes, self.indexed_offsets(step, lanes), active)
        return register_with(values, lanes)

    def scatter(self, step):
        lanes = Lanes.of(step.srcs[0].dtype)
        active = self.read(step.mask, lanes.mask_bits)
        self.to_ub(step, self.read(step.srcs[0], lanes), self.indexed_offsets(step, lanes), active)

    def gated(self, step, pattern):
        if pattern.gate:
            return self.read(step.mask, pattern.gate)
        return np.ones(pattern.lanes.count, bool)

    def indexed_offsets(self, step, lanes):
        index = step.srcs[-1]
        return self.read(index, Lanes.of(index.dtype)).astype(int) * lanes.dtype.itemsize

    def places(self, step, offsets, element_bytes):
        """The address of each byte of each element."""
        start = self.call.spans[2 * step.address.pointer] + self.number(step.address.offset_bytes)
        return (start + offsets)[:, None] + np.arange(element_bytes)

    def from_ub(self, step, lanes, offsets, active):
        values = np.zeros(lanes.count, lanes.dtype)
        raw = values.view(np.uint8).reshape(lanes.count, -1)
        raw[active] = self.ub[self.places(step, offsets[active], raw.shape[1])]
        return values

    def to_ub(self, step, values, offsets, active):
        raw = values.view(np.uint8).reshape(len(active), -1)
        self.ub[self.places(step, offsets[active], raw.shape[1])] = raw[active]
