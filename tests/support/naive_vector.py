"""The plainest executor there could be: whole registers, one trip and one lane at a time.

It shares the op table with the real one, and nothing of its analysis or planning.
"""

import numpy as np

from ascendsim.execute.vector.planner import POISON_BYTE
from ascendsim_isa.formats.dtypes import to_element
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.lanes import Lanes
from ascendsim_isa.vector.program import Affine, Formula, Loop, Scalar


class Naive:
    def __init__(self, call, scalars, ub):
        self.scalars = scalars
        self.call, self.ub, self.registers, self.trips = call, ub, {}, []
        self.run(call.program.body)

    def number(self, value):
        if isinstance(value, Affine):
            return value.constant + sum(
                s * k for s, k in zip(value.strides, self.trips, strict=False)
            )
        return value.evaluate(self.scalars) if isinstance(value, Formula) else value

    def read(self, operand, lanes):
        if isinstance(operand, Scalar):
            value = self.number(operand.value)
            element = (
                np.array(value).astype(lanes.dtype)
                if isinstance(operand.value, Affine)
                else to_element(value, operand.dtype)
            )
            return np.full(lanes.count, element)
        raw = self.registers.get(operand.number, np.full(256, POISON_BYTE, np.uint8))
        return raw.view(lanes.dtype)[lanes.start + lanes.step * np.arange(lanes.count)]

    @staticmethod
    def laid(values, lanes):
        register = np.zeros(256, np.uint8)
        register.view(lanes.dtype)[lanes.index] = values
        return register

    def run(self, body):
        for step in body:
            if isinstance(step, Loop):
                for trip in range(step.trips):
                    self.trips.append(trip)
                    self.run(step.body)
                    self.trips.pop()
            else:
                results = list(self.results(step))
                self.registers.update(
                    (r.number, x) for r, x in zip(step.dsts, results, strict=True)
                )

    def results(self, step):
        if step.op.meanings:
            for meaning, dst in zip(
                step.op.meanings(step, self.call.control), step.dsts, strict=True
            ):
                yield self.apply(step, meaning, dst)
        elif step.op is ops.CREATE_MASK:
            yield self.laid(step.mode[1], Lanes.of(step.mode[0]).mask_bits)
        elif step.op is ops.UPDATE_MASK:
            bits = Lanes.of(step.mode).mask_bits
            yield self.laid(np.arange(bits.count) < self.number(step.srcs[0].value), bits)
        elif step.op is ops.SELECT:
            lanes = Lanes.of(step.dsts[0].dtype)
            yield self.laid(
                np.where(
                    self.read(step.mask, lanes.mask_bits), *(self.read(x, lanes) for x in step.srcs)
                ),
                lanes,
            )
        elif step.op in (ops.LOAD, ops.STORE, ops.GATHER, ops.SCATTER):
            yield from self.access(
                step,
                self.call.spans[2 * step.address.pointer] + self.number(step.address.offset_bytes),
            )

    def apply(self, step, meaning, dst):
        inputs = [self.read(step.srcs[position], lanes) for position, lanes in meaning.inputs]
        active = self.read(step.mask, meaning.gate) if step.mask and meaning.gate else None
        if active is not None and meaning.idle is not None:
            inputs[0], active = (
                np.where(active, inputs[0], inputs[0].dtype.type(meaning.idle)),
                None,
            )
        result = meaning.compute(*inputs) if meaning.compute else inputs[0]
        if active is not None:
            result = np.where(
                active,
                result,
                self.read(dst, meaning.output) if step.merging else np.zeros_like(result),
            )
        return self.laid(result, meaning.output)

    def access(self, step, address):
        loads = bool(step.dsts)
        for k, register in enumerate(
            step.dsts or step.srcs[: 1 if step.op is ops.SCATTER else None]
        ):
            if step.op in (ops.GATHER, ops.SCATTER):
                lanes, bits = Lanes.of(register.dtype), None
                offsets = (
                    self.read(step.srcs[-1], Lanes.of(step.srcs[-1].dtype)).astype(int)
                    * lanes.dtype.itemsize
                )
                active = self.read(step.mask, lanes.mask_bits)
            else:
                pattern = step.mode.patterns[k]
                lanes, offsets, bits = pattern.lanes, pattern.offsets, pattern.bits
                active = (
                    self.read(step.mask, pattern.gate)
                    if pattern.gate
                    else np.ones(lanes.count, bool)
                )
                if loads and pattern.gate:
                    active = active.reshape(8, -1).any(axis=1).repeat(lanes.count // 8)
            values = np.zeros(lanes.count, lanes.dtype)
            if not loads:
                values = (
                    bits.compute(self.read(register, bits.inputs[0][1]))
                    if bits
                    else self.read(register, lanes)
                )
            raw = values.view(np.uint8).reshape(lanes.count, -1)
            places = (address + offsets[active])[:, None] + np.arange(raw.shape[1])
            if loads:
                raw[active] = self.ub[places]
                yield (
                    self.laid(bits.compute(values), bits.output)
                    if bits
                    else self.laid(values, lanes)
                )
            else:
                self.ub[places] = raw[active]
