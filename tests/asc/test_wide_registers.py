"""Operands of two registers, carries and histograms, against Python's integers."""

import operator

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub

TWO = reg.RegTraitNumTwo
ACTIVE = 59


def operands(dtype):
    """Random words, with some equal high words, equal values and long carries."""
    words = np.random.default_rng(0).integers(0, 1 << 32, (2, 64, 2), dtype=np.uint32)
    words[1, :20, 1] = words[0, :20, 1]
    words[1, :5, 0] = words[0, :5, 0]
    words[0, 20:24] = 0xFFFFFFFF
    return words.view(dtype).reshape(2, 64)


def on_pairs(compute, a, b):
    """compute(a, b, mask) changes a, all of which is returned."""

    @asc.vf
    def body(*tensors):
        dtype = tensors[0].dtype
        pairs = [reg.RegTensor(dtype, TWO) for _ in tensors]
        for pair, tensor in zip(pairs, tensors, strict=True):
            reg.load_align(pair, tensor)
        compute(*pairs, reg.update_mask(dtype, ACTIVE, TWO))
        reg.store_align(tensors[0], pairs[0], reg.create_mask(dtype, trait=TWO))

    return in_ub(body, a, b)[0]


def wrapped(numbers, dtype, length=64):
    bits = [int(number) % (1 << 64) for number in numbers]
    return np.array(bits + [0] * (length - len(bits)), np.uint64).view(dtype)


BINARY = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": max,
    "min": min,
    "bitwise_xor": operator.xor,
}


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("name", BINARY)
def test_arithmetic(name, dtype):
    a, b = operands(dtype)
    found = on_pairs(lambda x, y, mask: getattr(reg, name)(x, x, y, mask), a, b)
    assert_same(found, wrapped(map(BINARY[name], a[:ACTIVE].tolist(), b.tolist()), dtype))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("mode", list(asc.CMPMODE))
def test_compare_and_select(mode, dtype):
    def marked(x, y, mask):
        holds = reg.MaskReg()
        reg.compare(holds, x, y, mask, mode)
        reg.duplicate(y, 1 << 40)
        reg.select(x, y, x, holds)

    a, b = operands(dtype)
    holds = getattr(operator, mode.name.lower())(a, b) & (np.arange(64) < ACTIVE)
    assert_same(on_pairs(marked, a, b), np.where(holds, 1 << 40, a))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_reductions_scalars_and_merging(dtype):
    a, b = operands(dtype)
    values = a[:ACTIVE].tolist()
    cases = [
        (lambda x, _, m: reg.reduce_sum(x, x, m), [sum(values)]),
        (lambda x, _, m: reg.reduce_max(x, x, m), [max(values), values.index(max(values))]),
        (lambda x, _, m: reg.reduce_min(x, x, m), [min(values), values.index(min(values))]),
        (lambda x, _, m: reg.adds(x, x, 5 << 31, m), [v + (5 << 31) for v in values]),
        (lambda x, _, m: reg.shift_rights(x, x, 13, m), [v >> 13 for v in values]),
        (
            lambda x, y, m: reg.add(x, y, y, m, reg.MaskMergeMode.MERGING),
            [2 * v for v in b[:ACTIVE].tolist()] + a[ACTIVE:].tolist(),
        ),
    ]
    for compute, wanted in cases:
        assert_same(on_pairs(compute, a, b), wrapped(wanted, dtype))


def test_casts_and_ramps_keep_their_lanes():
    def there_and_back(x, _, mask):
        narrow = reg.RegTensor(asc.float32)
        reg.arange(x, -7)
        reg.cast(narrow, x, mask, asc.RoundMode.CAST_RINT)
        reg.muls(narrow, narrow, 2.0**33, mask)
        reg.cast(x, narrow, mask, asc.RoundMode.CAST_RINT)

    wanted = wrapped([k - 7 << 33 for k in range(ACTIVE)], "int64")
    assert_same(on_pairs(there_and_back, *operands("int64")), wanted)


def test_gather_and_a_tail_that_stays_inside():
    @asc.vf
    def backwards(y, x, index):
        places = reg.RegTensor(asc.uint32)
        values = reg.RegTensor(asc.int64, TWO)
        mask = reg.update_mask(asc.int64, 36, TWO)
        reg.load_align(places, index)
        reg.gather(values, x, places, mask)
        reg.store_align(y, values, mask)

    x = operands("int64")[0][:36]
    assert_same(in_ub(backwards, x * 0, x, np.arange(35, -1, -1, np.uint32))[0], x[::-1])
    fault("bounds", in_ub, backwards, x[:32], x, np.zeros(36, np.uint32))


def test_one_register_and_two_do_not_mix():
    def mixed(x, _, mask):
        reg.add(x, x, reg.RegTensor(asc.int64), mask)

    fault("argument", on_pairs, mixed, *operands("int64"), match="one register and of two")
    fault("argument", in_ub, asc.vf(lambda _: reg.RegTensor(asc.float32, TWO)), np.zeros(8))


def test_histograms_add_up_over_a_ragged_loop():
    data = np.random.default_rng(0).integers(0, 256, 700, dtype=np.uint8)

    @asc.vf
    def count(y, x):
        every = reg.create_mask(asc.uint16)
        for k, (kind, bins) in enumerate(
            (a, b) for a in reg.HistogramsType for b in reg.HistogramsBinType
        ):
            counts = reg.RegTensor(asc.uint16)
            reg.duplicate(counts, 0)
            left = reg.counter(data.size)
            for at in asc.range(0, data.size, 256):
                values = reg.RegTensor(asc.uint8)
                reg.load_align(values, x[at:])
                reg.histograms(counts, values, reg.update_mask(asc.uint8, left), bins, kind)
            reg.store_align(y[128 * k :], counts, every)

    equal = [data.tolist().count(value) for value in range(256)]
    assert_same(in_ub(count, np.zeros(512, np.uint16), data)[0], [*equal, *np.cumsum(equal)])


@pytest.mark.parametrize("subtracts", [False, True])
def test_a_carry_runs_through_three_words(subtracts):
    words = np.random.default_rng(0).choice([0, 1, 77, 0xFFFFFFFF], (2, 3, 64)).astype(np.uint32)
    first, following = (reg.sub, reg.sub_c) if subtracts else (reg.add, reg.add_c)

    @asc.vf
    def chain(x, y):
        every = reg.create_mask(asc.uint32)
        carry = reg.MaskReg()
        a, b = reg.RegTensor(asc.uint32), reg.RegTensor(asc.uint32)
        for at in (0, 64, 128):
            reg.load_align(a, x[at:])
            reg.load_align(b, y[at:])
            if at:
                following(carry, a, a, b, carry, every)
            else:
                first(a, a, b, every, carry=carry)
            reg.store_align(x[at:], a, every)

    def numbers(by_word):
        return [int.from_bytes(lane.tobytes(), "little") for lane in by_word.T]

    exact = map(operator.sub if subtracts else operator.add, *map(numbers, words))
    assert numbers(in_ub(chain, *words)[0]) == [number % (1 << 96) for number in exact]
