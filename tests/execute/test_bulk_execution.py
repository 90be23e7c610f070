"""Bulk execution equals trip-by-trip execution, on random programs from the whole op table."""

import random

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.check.undefined import FRESH, Shadow
from ascendsim.check.watcher import CallWatcher
from ascendsim.execute.vector import liveness, memory, planner, reach
from ascendsim.execute.vector.binding import bind
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.cast_rules import REGISTER_CASTS
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.elementwise import ELEMENTWISE, Form
from naive_vector import Naive

UB_BYTES = 16384
PICKED_LONG_SEEDS = (486, 495, 786, 859)
TYPES = (t.float32, t.float16, t.bfloat16, t.int8, t.int16, t.uint16, t.int32, t.uint32, t.int64)


class Writer:
    """Writes a random function. A body is a function of its seed, so it traces the same twice."""

    def __init__(self, pointers, scalar, longest_inner_body):
        self.pointers, self.scalar = pointers, scalar
        self.longest_inner_body = longest_inner_body
        self.registers = [reg.RegTensor(t.uint8) for _ in range(4)]
        self.masks = [
            reg.create_mask(t.uint8),
            reg.update_mask(t.float32, 40),
            reg.create_mask(t.float16, reg.MaskPattern.M3),
        ]
        self.left = reg.counter(300)
        for k, register in enumerate(self.registers):
            reg.load_align(register, pointers[k % 3][256 * k :])

    def block(self, seed, counters=()):
        r = random.Random(seed)
        longest = self.longest_inner_body if len(counters) > 1 else 7
        for _ in range(r.randint(2, longest)):
            if len(counters) < 3 and r.random() < 0.3:
                inner = r.random()
                for trip in asc.range(r.randint(1, 4)):
                    self.block(inner, (*counters, trip))
            else:
                r.choice(
                    [self.elementwise] * 3
                    + [self.load, self.store] * 2
                    + [self.cast, self.mask, self.lanes, self.indexed, self.packed_mask]
                )(r, counters)

    def pick(self, r, dtype, count=1):
        picked = [r.choice(self.registers).reinterpret_cast(dtype) for _ in range(count)]
        while count == 4 and picked[0].number == picked[1].number:  # Two destinations differ.
            picked[1] = r.choice(self.registers).reinterpret_cast(dtype)
        return picked[0] if count == 1 else picked

    def place(self, r, counters, dtype):
        offset = 32 * r.randint(0, 8) + sum(
            trip * r.choice([0, 32, 128, 256, 256, 1024]) for trip in counters
        )
        return r.choice(self.pointers)[offset:].reinterpret_cast(dtype)

    def settle(self, register):
        """NaN payloads are not modelled, and may differ between a vector and a scalar loop."""
        if register.dtype in (t.float32, t.float16, t.bfloat16):
            every, ordered = reg.create_mask(t.uint8), reg.MaskReg()
            reg.compare(ordered, register, register, every, asc.CMPMODE.EQ)
            reg.duplicate(zero := reg.RegTensor(register.dtype), 0)
            reg.select(register, register, zero, ordered)

    def elementwise(self, r, counters):
        op = r.choice([op for op in ELEMENTWISE.values() if op.on_registers])
        dtype = r.choice([d for d in op.dtypes if d is not t.MASK])
        dst, *sources = self.pick(r, dtype, 2 if op.form is Form.UNARY else 3)
        if op.takes_scalar:
            sources[-1] = r.choice([3, self.scalar if dtype.is_float() else 1, *counters])
        if op.signed_src1:
            sources[-1] = sources[-1].reinterpret_cast(t.BY_NAME[f"int{dtype.bits}"])
        getattr(reg, op.name)(
            dst,
            *sources,
            r.choice(self.masks),
            reg.MaskMergeMode.MERGING if op.merges and r.random() < 0.5 else None,
        )
        self.settle(dst)

    def cast(self, r, _):
        (source, target), modes = r.choice(list(REGISTER_CASTS.items()))
        layout = r.randrange(max(source.bits, target.bits) // min(source.bits, target.bits))
        reg.cast(
            self.pick(r, target),
            self.pick(r, source),
            r.choice(self.masks),
            r.choice(modes),
            layout,
        )

    def mask(self, r, counters):
        dtype, (a, b, c) = r.choice(TYPES), (r.choice(self.masks) for _ in range(3))
        r.choice(
            [
                lambda: reg.compare(a, *self.pick(r, dtype, 2), b, r.choice(list(asc.CMPMODE))),
                lambda: reg.move(a, reg.update_mask(dtype, self.left)),
                lambda: reg.bitwise_and(a, b, c, self.masks[0]),
                lambda: reg.bitwise_not(a, b, c),
                lambda: reg.select(*self.pick(r, dtype, 3), a),
                lambda: reg.load_align(
                    a, self.place(r, counters, t.uint8), r.choice(list(reg.MaskDist)[:3])
                ),
                lambda: reg.store_align(self.place(r, counters, t.uint8), a),
            ]
        )()

    def packed_mask(self, r, counters):
        """A mask goes to UB, through a bitwise operation there, and back."""
        first, second = self.place(r, counters, t.uint8), self.place(r, counters, t.uint8)
        holds, words = r.choice(self.masks[1:]), self.pick(r, t.uint16)
        reg.compare(holds, *self.pick(r, t.int32, 2), self.masks[0], asc.CMPMODE.LT)
        reg.store_align(first, holds, dist=r.choice([reg.MaskDist.NORM, reg.MaskDist.PACK]))
        reg.load_align(words, first.reinterpret_cast(t.uint16))
        combine = r.choice([reg.bitwise_and, reg.bitwise_or, reg.bitwise_xor])
        combine(words, words, self.pick(r, t.uint16), r.choice(self.masks))
        reg.store_align(second.reinterpret_cast(t.uint16), words, r.choice(self.masks))
        reg.load_align(holds, r.choice([first, second]))
        r.choice([reg.bitwise_and, reg.bitwise_or])(holds, holds, *r.sample(self.masks, 2))

    def lanes(self, r, counters):
        dtype, mask = r.choice([t.int32, t.uint32, t.float32, t.float16]), r.choice(self.masks)
        a, b, c, d = self.pick(r, dtype, 4)
        r.choice(
            [
                lambda: r.choice(
                    [
                        reg.reduce_sum,
                        reg.reduce_max,
                        reg.reduce_min,
                        reg.squeeze,
                        reg.move,
                        reg.duplicate,
                    ]
                )(a, b, mask),
                lambda: reg.reduce_data_block(a, b, mask, r.choice(list(ops.REDUCE_BLOCKS))),
                lambda: r.choice([reg.interleave, reg.de_interleave])(a, b, c, d),
                lambda: reg.pack(self.pick(r, t.uint16), self.pick(r, t.int32), r.randrange(2)),
                lambda: reg.unpack(self.pick(r, t.int32), self.pick(r, t.int16), r.randrange(2)),
                lambda: reg.mull(*self.pick(r, t.int32, 4), mask),
                lambda: reg.gather(a, b, self.pick(r, t.as_dtype(t.unsigned(dtype.sizeof())))),
                lambda: reg.arange(self.pick(r, t.int16), r.choice([5, *counters])),
                lambda: reg.duplicate(a, 7, mask, r.choice(list(reg.MaskMergeMode))),
                lambda: reg.add(a, a, b, reg.create_mask(dtype)),
                lambda: reg.max(a, b, a, reg.create_mask(dtype)),
                lambda: reg.truncate(*self.pick(r, t.float32, 2), mask, asc.RoundMode.CAST_FLOOR),
                lambda: (
                    reg.pair_reduce_elem(
                        x := self.pick(r, t.float32), self.pick(r, t.float32), mask
                    ),
                    self.settle(x),
                ),
                lambda: (
                    reg.exp_sub(x := self.pick(r, t.float32), *self.pick(r, t.float16, 2), mask, 1),
                    self.settle(x),
                ),
                lambda: reg.muls_cast(
                    self.pick(r, t.float16), self.pick(r, t.float32), self.scalar, mask
                ),
            ]
        )()
        self.settle(a)

    def load(self, r, counters):
        dtype, dist = r.choice(TYPES), r.choice([reg.LoadDist.NORM] * 8 + list(reg.LoadDist))
        place = self.place(r, counters, dtype)
        filled = r.sample(self.registers, 2 if dist.name.startswith("DINTLV") else 1)
        filled = [register.reinterpret_cast(dtype) for register in filled]
        r.choice(
            [
                *[lambda: reg.load_align(filled, place, dist)] * 4,
                lambda: reg.load(self.pick(r, dtype), place[3:]),
                lambda: reg.load_align(
                    self.pick(r, dtype),
                    place,
                    block_stride=r.randint(0, 3),
                    mask=r.choice(self.masks),
                ),
            ]
        )()

    def store(self, r, counters):
        dtype, dist = r.choice(TYPES), r.choice([reg.StoreDist.NORM] * 8 + list(reg.StoreDist))
        place, mask = self.place(r, counters, dtype), r.choice(self.masks)
        r.choice(
            [
                *[
                    lambda: reg.store_align(
                        place, self.pick(r, dtype, 1 + dist.name.startswith("INTLV")), mask, dist
                    )
                ]
                * 4,
                lambda: reg.store(place[1:], self.pick(r, dtype), r.randint(1, 32)),
                lambda: reg.store_align(
                    place, self.pick(r, dtype), mask, block_stride=r.randint(1, 3)
                ),
            ]
        )()

    def indexed(self, r, counters):
        index, place = reg.RegTensor(t.uint32), self.place(r, counters, t.int32)
        reg.shift_rights(index, self.pick(r, t.uint32), 24, reg.create_mask(t.uint32))
        if r.random() < 0.5:
            reg.gather(self.pick(r, t.int32), place, index, r.choice(self.masks))
        else:
            reg.scatter(place, self.pick(r, t.int32), index, r.choice(self.masks))


@asc.vf
def random_function(a, b, c, scalar, seed):
    # Long bodies in inner loops take most of the time, so only some programs have them.
    has_long_bodies = seed in PICKED_LONG_SEEDS or seed % 7 == 0
    writer = Writer((a, b, c), scalar, 7 if has_long_bodies else 3)
    writer.block(seed)
    for k, register in enumerate(writer.registers[: seed % 4]):
        reg.store_align(c[256 * k :], register, writer.masks[seed % 3])


SCALARS = (1.5,)


def random_call(seed):
    @asc.jit
    def kernel():
        whole, r = asc.LocalTensor(t.uint8, tile_size=3 * UB_BYTES), random.Random(seed)
        random_function(
            *(whole[r.choice([0, 256, UB_BYTES, 2 * UB_BYTES]) :] for _ in range(3)), *SCALARS, seed
        )

    with ascendsim.Simulator(values=False, checks=False):
        return kernel[1]().recording.plans[0].tape.instructions[0]


# The seeds from 90 on are picked: their programs have cases that few do.
@pytest.mark.parametrize("seed", [*range(90), 103, 289, *PICKED_LONG_SEEDS])
def test_bulk_stepped_and_naive_execution_agree(seed, monkeypatch):
    if seed % 2:
        # What is meant for long loop nests, on these short ones.
        monkeypatch.setattr(liveness, "_MOST_TRIPS_APART", 0)
        monkeypatch.setattr(liveness, "_LAST_TRIPS", 2)
        monkeypatch.setattr(reach, "_FEW_TRIPS", 0)
    if seed % 3:
        # And what is meant for large arrays.
        monkeypatch.setattr(planner, "_WORTH_REUSING_ELEMENTS", 0)
        monkeypatch.setattr(memory, "_WORTH_SPLITTING_TRIPS", 2)
    call, random_bits = random_call(seed), np.random.default_rng(seed)
    start = (random_bits.standard_normal(2 * UB_BYTES) * 20).astype(np.float16).view(np.uint8)
    layout, expected = bind(call, range(len(start))).executed, start.copy()
    undefined = (random_bits.random(len(start) // 16) < 0.05).repeat(16)
    with np.errstate(all="ignore"):
        Naive(call, SCALARS, expected)
        for bulk in (True, False):
            layout.run(call, SCALARS, ub := start.copy(), bulk=bulk)
            np.testing.assert_array_equal(ub, expected)

        if bind(call, range(len(start))).plain:
            layout.on_cores(2, len(start)).run(call, SCALARS, both := np.append(start[::-1], start))
            np.testing.assert_array_equal(both[len(start) :], expected)

        # Whatever the undefined bytes hold, the bits that end up defined must not change.
        shadow, ub = Shadow(len(start)), np.where(undefined, ~start, start)
        shadow.codes[...] = undefined * FRESH
        try:
            layout.run(call, SCALARS, ub, CallWatcher(shadow, call))
        except ascendsim.KernelError as error:
            assert "index" in error.summary
        else:
            known = shadow.known_bits(shadow.codes)
            np.testing.assert_array_equal(ub & known, expected & known)
