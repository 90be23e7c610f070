"""The rows of the op table for additions with a carry, and for histograms."""

import math
from functools import partial

import numpy as np

from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.vector.lanes import Lanes, Meaning
from ascendsim_isa.vector.program import Op, Step

_WORDS = (t.int32, t.uint32)
_BYTE_VALUES = 256


def _carrying(subtracts: bool, step: Step, _: int) -> tuple[Meaning, ...]:
    """The sum, and its bit 32. Without a carry in, an addition takes 0 and a subtraction 1."""
    words = Lanes.of(t.uint32)
    inputs: tuple[tuple[int, Lanes], ...] = ((0, words), (1, words))
    if len(step.srcs) == 3:  # The carry in is a mask.
        inputs += ((2, words.mask_bits),)

    def total(a: Array, b: Array, carry_in: Array | bool = subtracts) -> Array:
        addend = ~b if subtracts else b
        wide: Array = a.astype(np.uint64) + addend + carry_in
        return wide

    def low_word(*operands: Array) -> Array:
        return total(*operands).astype(np.uint32)

    def carry_out(*operands: Array) -> Array:
        return (total(*operands) >> 32).astype(bool)

    return (
        Meaning(low_word, inputs, words, words.mask_bits),
        Meaning(carry_out, inputs, words.mask_bits, words.mask_bits),
    )


ADD_CARRY = Op("add", ("VADDC",), _WORDS, partial(_carrying, False))
SUB_CARRY = Op("sub", ("VSUBC",), _WORDS, partial(_carrying, True))
ADD_CARRIES = Op("add_c", ("VADDCS",), _WORDS, partial(_carrying, False))
SUB_CARRIES = Op("sub_c", ("VSUBCS",), _WORDS, partial(_carrying, True))


def _counts(values: Array, active: Array) -> Array:
    """For each register, how many of its active lanes hold each value."""
    values, active = np.broadcast_arrays(values, active)
    registers = math.prod(values.shape[:-1])
    firsts = np.arange(registers).reshape(*values.shape[:-1], 1) * _BYTE_VALUES
    counts = np.bincount((firsts + values)[active], minlength=registers * _BYTE_VALUES)
    return counts.reshape(*values.shape[:-1], _BYTE_VALUES)


def _histogram(is_running: bool, step: Step, _: int) -> tuple[Meaning, ...]:
    read = Lanes.of(t.uint8)
    bins = Lanes.of(t.uint16)
    half = slice(step.mode * bins.count, (step.mode + 1) * bins.count)

    def count(values: Array, active: Array, before: Array) -> Array:
        counts = _counts(values, active)
        if is_running:
            counts = counts.cumsum(axis=-1)
        after: Array = before + counts[..., half].astype(np.uint16)
        return after

    from_all = np.ones((bins.count, read.count), bool)
    flow = (from_all, from_all, np.eye(bins.count, dtype=bool))
    inputs = ((0, read), (1, read.mask_bits), (2, bins))
    return (Meaning(count, inputs, bins, read.mask_bits, flow, idle=0),)


FREQUENCIES = Op("histograms", ("DHISTV2",), (t.uint8,), partial(_histogram, False))
RUNNING_FREQUENCIES = Op("histograms", ("CHISTV2",), (t.uint8,), partial(_histogram, True))
