"""Loads and stores of registers: their modes, their streams, and the order among them."""

import itertools
import random

import numpy as np
import pytest

import ascendsim
from ascendsim import KernelError, asc
from ascendsim.asc import reg
from ascendsim.check import hazards
from harness import assert_same, fault, in_ub, loaded

F32 = asc.float32
X = np.arange(1, 1025, dtype=np.float32)
ZEROS = np.zeros(1024, np.float32)
LOAD, STORE, ALL = reg.MemType.VEC_LOAD, reg.MemType.VEC_STORE, reg.MemType.VEC_ALL


def in_function(body, *arrays):
    return in_ub(asc.vf(body), *arrays)


def put(target, value):
    reg.store_align(target, value, reg.create_mask(value.dtype))


@pytest.mark.parametrize("stride", [0, 1, 3])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_a_block_load_reads_whole_blocks_or_zeros(dtype, stride):
    x = (X % 100 + 1).astype(dtype)
    block = 32 // x.itemsize

    def body(y, x):
        value = reg.RegTensor(x.dtype)
        reg.load_align(value, x, block_stride=stride, mask=reg.update_mask(x.dtype, 2 * block + 1))
        put(y, value)

    expected = np.zeros((8, block), dtype)
    expected[:3] = x.reshape(-1, block)[[0, stride, 2 * stride]]
    assert_same(in_function(body, x[: 8 * block], x)[0], expected.ravel())


def test_post_update_counts_blocks_beside_a_block_stride():
    def body(y, x):
        value = reg.RegTensor(F32)
        every = reg.create_mask(F32)
        for _ in asc.range(2):
            reg.load_align(value, x, block_stride=1, post_update=8, mask=every)
            reg.store_align(y, value, every, block_stride=2, post_update=1)

    expected = X[:128].reshape(2, 8, 8).transpose(1, 0, 2)
    assert_same(in_function(body, ZEROS[:128], X)[0], expected.ravel())


def test_post_update_counts_bytes_for_a_mask():
    def body(y, x):
        mask = reg.MaskReg()
        for _ in asc.range(3):
            reg.load_align(mask, x, post_update=64)
            reg.store_align(y, mask, post_update=32)

    words = np.arange(48, dtype=np.uint32)
    assert_same(in_function(body, words[:24], words)[0], words.reshape(3, 16)[:, :8].ravel())


@pytest.mark.parametrize(
    "step",
    [
        lambda x, v, m: reg.load_align(v, x, mask=m),
        lambda x, v, m: reg.load_align(v, x, reg.LoadDist.BRC_B32, block_stride=2, mask=m),
        lambda x, v, m: reg.store_align(x, v, m, reg.StoreDist.PACK_B32, block_stride=2),
        lambda x, v, m: reg.load_align(m, x, block_stride=2, mask=m),
        lambda x, v, m: reg.load_align(m, x, reg.MaskDist.PACK),
        lambda x, v, m: reg.store_align(x, m, dist=reg.MaskDist.US),
        lambda x, v, m: reg.load_align(v, x, "NORM"),
        lambda x, v, m: reg.load_align((v, v), x, reg.LoadDist.DINTLV_B32),
        lambda x, v, m: reg.store_align(x, (v, m), m, reg.StoreDist.INTLV_B32),
        lambda x, v, m: reg.scatter(x, reg.RegTensor(asc.float16), reg.RegTensor(asc.uint16), m),
        lambda x, v, m: reg.gather(reg.RegTensor(asc.float16), x, reg.RegTensor(asc.uint32), m),
    ],
)
def test_modes_that_do_not_exist(step):
    fault("argument", in_function, lambda x: step(x, loaded(x), reg.create_mask(F32)), X)


@pytest.mark.parametrize("pair", list(itertools.product(reg.MemType, repeat=2)))
def test_there_are_four_barriers(pair):
    def body(x):
        reg.local_mem_bar(*pair)

    if pair in [(STORE, LOAD), (LOAD, STORE), (STORE, STORE), (ALL, ALL)]:
        assert_same(in_function(body, X)[0], X)
    else:
        fault("argument", in_function, body, X, match="no local_mem_bar")


@pytest.mark.parametrize(
    ("first", "pitch", "moves", "legal"),
    [
        (3, 64, False, True),
        (3, 50, True, True),
        (0, 72, False, True),  # Every row starts a block, and so needs no head.
        (3, 72, False, False),
        (0, 50, False, False),
        (3, 0, False, False),
        (3, 101, True, False),
    ],
)
@pytest.mark.parametrize("primes_each", [False, True])
def test_a_stream_of_loads_is_contiguous(first, pitch, moves, legal, primes_each):
    def body(y, x):
        value = reg.RegTensor(F32)
        stream = reg.UnalignReg()
        cursor = x[first:]
        reg.load_unalign_pre(stream, cursor)
        for row in asc.range(3):
            source = cursor if moves else cursor[row * pitch :]
            if primes_each:
                reg.load_unalign_pre(stream, source)
            reg.load_unalign(value, stream, source, pitch if moves else 0)
            put(y[row * 64 :], value)

    if legal or primes_each:
        rows = [X[first + row * pitch :][:64] for row in range(3)]
        assert_same(in_function(body, ZEROS[:192], X)[0], np.concatenate(rows))
    else:
        fault("undefined", in_function, body, ZEROS, X, match="load_unalign_pre")


def test_a_stream_primed_on_another_tensor():
    def body(y, x):
        value = reg.RegTensor(F32)
        stream = reg.UnalignReg()
        reg.load_unalign_pre(stream, y[1:])
        reg.load_unalign(value, stream, x[1:])

    fault("undefined", in_function, body, X, X, match="byte 4 of t0 to byte 4 of t1")


@pytest.mark.parametrize(
    ("count", "pitch", "flush_at", "legal"),
    [(5, 5, 15, True), (8, 24, 0, True), (5, 24, 53, False), (5, 5, 0, False)],
)
def test_a_stream_of_stores_is_contiguous(count, pitch, flush_at, legal):
    def body(y, x):
        value = loaded(x)
        stream = reg.UnalignReg()
        for row in asc.range(3):
            reg.store_unalign(y[row * pitch :], value, stream, count)
        reg.store_unalign_post(y[flush_at:], stream)

    if legal:
        rows = in_function(body, ZEROS, X)[0][: 3 * pitch].reshape(3, pitch)
        assert_same(rows[:, :count].copy(), [X[:count]] * 3)
    else:
        fault("undefined", in_function, body, ZEROS, X, match="store_unalign_post")


@pytest.mark.parametrize("order", ["flush bar load", "bar flush load", "bar load flush"])
def test_the_tail_of_an_unaligned_store_reaches_ub_at_its_flush(order):
    def body(y, x, spare):
        stream = reg.UnalignReg()
        cursor = spare[0]
        reg.store_unalign(cursor, loaded(x), stream, 12)
        for word in order.split():
            if word == "flush":
                reg.store_unalign_post(cursor, stream)
            elif word == "bar":
                reg.local_mem_bar(STORE, LOAD)
            else:
                put(y, loaded(spare))

    if order == "flush bar load":
        assert_same(in_function(body, ZEROS, X, ZEROS)[0][:13], [*X[:12], 0])
    else:
        fault("race", in_function, body, ZEROS, X, ZEROS, match=r"bytes \[32, 48\)")


@pytest.mark.parametrize("one_register", [True, False])
def test_stores_from_one_register_stay_in_order(one_register):
    def body(y, x):
        value = loaded(x)
        put(y, value)
        if not one_register:
            value = reg.RegTensor(F32)
        reg.load_align(value, x[512:])
        put(y[32:], value)

    if one_register:
        assert_same(in_function(body, ZEROS[:96], X)[0], [*X[:32], *X[512:576]])
    else:
        text = fault("race", in_function, body, ZEROS, X, match="store-to-store")
        assert "correct the offset" in text


def random_accesses(seed, x, counters=()):
    r = random.Random(seed)
    for _ in range(r.randint(2, 4)):
        place = x[64 * r.randint(0, 1) + sum(trip * r.choice([0, 64]) for trip in counters) :]
        roll = r.random()
        if roll < 0.2 and len(counters) < 2:
            inner = r.random()
            for trip in asc.range(r.randint(1, 3)):
                random_accesses(inner, x, (*counters, trip))
        elif roll < 0.6:
            reg.local_mem_bar(*r.choice([(STORE, LOAD), (LOAD, STORE), (STORE, STORE), (ALL, ALL)]))
        elif roll < 0.8:
            put(x[512 + 64 * r.randint(0, 7) :], loaded(place))
        else:
            value = reg.RegTensor(F32)
            reg.duplicate(value, 1.0)
            put(place, value)


def test_the_shortcuts_of_the_hazard_check_change_no_verdict(monkeypatch):
    def verdicts(function):
        found = []
        for seed in range(120):
            try:
                in_ub(lambda x, seed=seed: function(x, seed), X)
                found.append("")
            except KernelError as error:
                found.append(error.kind)
        return found

    with monkeypatch.context() as patch:
        patch.setattr(hazards, "_LEAST_BITS", 0)
        quick = verdicts(asc.vf(lambda x, seed: random_accesses(seed, x)))
    monkeypatch.setattr(hazards, "unfenced_accesses", lambda layout: layout.analysis.reaches)
    assert quick == verdicts(asc.vf(lambda x, seed: random_accesses(seed, x, ())))
    assert set(quick) == {"", "race"}


@pytest.mark.parametrize("live_blocks", [3, 4, 5])
def test_blocks_that_a_mask_turns_off_may_lie_beyond_ub(live_blocks):
    stride_blocks = 1024
    start = ascendsim.device().ub_bytes - 3 * 32 * stride_blocks - 32

    @asc.vf
    def spread(target, source):
        value = reg.RegTensor(asc.float32)
        mask = reg.update_mask(asc.float32, reg.counter(8 * live_blocks))
        reg.load_align(value, source)
        reg.store_align(target, value, mask, block_stride=stride_blocks)
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
        reg.load_align(value, target, mask=mask, block_stride=stride_blocks)
        reg.store_align(source[64:], value, mask)

    @asc.jit
    def kernel(y):
        source = asc.LocalTensor(asc.float32, addr=0, tile_size=128)
        asc.create_vec_index(source, 0.0, 64)
        spread(asc.LocalTensor(asc.float32, addr=start), source)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y), source[64:], 8 * live_blocks)

    y = ascendsim.empty(8 * live_blocks, np.float32)
    if live_blocks > 4:
        fault("bounds", kernel[1], y)
    else:
        kernel[1](y)
        assert y.tolist() == list(range(8 * live_blocks))
