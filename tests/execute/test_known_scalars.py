"""A timing-only run knows the scalars that come from real arrays, and no others."""

import gc
import random

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.execute.opaque import Opaque
from harness import fault

WORDS = 8  # In a block of 32 bytes.


def settle():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def local_words(count):
    buffer = asc.TBuf()
    asc.TPipe().init_buffer(buffer, 4 * count)
    return buffer.get(asc.int32)


def timing_only():
    return ascendsim.Simulator(values=False)


@asc.jit
def ragged_copy(y, x, lengths, through_ub):
    """Each core copies as many blocks of 32 bytes as its entry says."""
    tile = local_words(4096)
    table = asc.GlobalTensor(lengths)
    if through_ub:
        asc.data_copy(tile[2048:], table, WORDS)
        settle()
        table = tile[2048:]
    start = 2048 * asc.get_block_idx()
    for block in range(int(table.get_value(asc.get_block_idx()))):
        asc.data_copy(tile, asc.GlobalTensor(x + start + WORDS * block), WORDS)
        settle()
        asc.adds(tile, tile, 1, count=WORDS)
        settle()
        asc.data_copy(asc.GlobalTensor(y + start + WORDS * block), tile, WORDS)
        settle()


def ragged(lengths, through_ub=True):
    y = np.zeros(8 * 2048, np.int32)
    x = ascendsim.sample(8 * 2048, "int32")
    return ragged_copy[8](y, x, lengths, through_ub), y


@pytest.mark.parametrize("through_ub", [False, True])
@pytest.mark.parametrize("checks", [False, True])
def test_lengths_give_the_cycles_of_a_run_with_values(through_ub, checks):
    lengths = np.array([3, 1, 9, 0, 3, 3, 7, 2], np.int32)
    expected, _ = ragged(lengths, through_ub)
    with ascendsim.Simulator(values=False, checks=checks):
        profile, y = ragged(lengths, through_ub)
        shorter, _ = ragged(lengths // 2, through_ub)
    assert shorter.cycles < profile.cycles == expected.cycles
    assert not y.any()


def test_a_sample_of_integers_is_drawn_when_a_scalar_reads_it():
    expected, _ = ragged(ascendsim.sample(8, "int32", 1, 12, seed=3))
    with timing_only():
        profile, _ = ragged(ascendsim.sample(8, "int32", 1, 12, seed=3))
    assert profile.cycles == expected.cycles


def test_the_refusal_of_a_placeholder_names_remedies():
    with timing_only():
        message = fault("argument", ragged, ascendsim.placeholder(8, "int32"))
    assert "placeholder" in message and "--input" in message and "values=True" in message


def test_an_empty_array_is_known_once_the_host_has_filled_it():
    lengths = ascendsim.empty(8, "int32")
    with ascendsim.Simulator(values=False, checks=False):
        assert "nothing has written it" in fault("argument", ragged, lengths)
        lengths[:] = 2
        assert ragged(lengths)[0].cycles == ragged(np.full(8, 2, np.int32))[0].cycles


@asc.jit
def overwrite(table):
    asc.GlobalTensor(table).set_value(0, 5)


def test_what_an_earlier_launch_would_have_stored_is_not_known():
    whole = np.ones(16, np.int32)
    with timing_only():
        overwrite[1](whole[:8])
        with timing_only():
            assert "an earlier launch" in fault("argument", ragged, whole[:8])
        ragged(whole[8:])
        sampled = ascendsim.sample(8, "int32", 1, 3)
        overwrite[1](sampled)
        fault("argument", ragged, sampled)
    assert (whole == 1).all()
    with timing_only():
        ragged(whole[:8])


def test_a_new_array_in_freed_memory_is_known():
    with timing_only():
        for _ in range(3):
            lengths = np.ones(8, np.int32)
            ragged(lengths)
            overwrite[1](lengths)
            del lengths
            gc.collect(0)


def random_steps(chance):
    kinds = ["load", "load", "strided load", "store", "compute", "set", "set in GM", "pass on"]
    kinds += ["meet", "read", "read", "read", "read GM"]
    steps = []
    for _ in range(24):
        places = [WORDS * chance.randrange(4) for _ in range(2)]
        steps.append((chance.choice(kinds), *places, chance.randrange(WORDS)))
    return steps


@asc.jit
def follow(memory, steps, seen):
    """Each core works on a part of its own, and the parts change hands at each meeting."""
    ub = local_words(8 * WORDS)
    asc.duplicate(ub, 0, count=8 * WORDS)
    part = asc.get_block_idx()
    for kind, near, far, word in steps():
        settle()
        gm = asc.GlobalTensor(memory + 8 * WORDS * part)
        if kind == "load":
            asc.data_copy(ub[near:], gm[far:], WORDS)
        elif kind == "strided load":
            asc.data_copy(ub[near:], gm[far:], asc.DataCopyParams(2, 1, 0, 1))
        elif kind == "store":
            asc.data_copy(gm[far:], ub[near:], WORDS)
        elif kind == "compute":
            asc.adds(ub[near:], ub[near:], 1000, count=word + 1)
        elif kind == "set":
            ub.set_value(near + word, -word)
        elif kind == "set in GM":
            gm.set_value(far + word, -7)
        elif kind == "pass on":
            ub.set_value(near + word, ub.get_value(far + word) + 1)
        elif kind == "meet":
            asc.sync_all()
            part = (part + 1) % 3
        elif kind == "read":
            seen(ub.get_value(near + word))
        else:
            seen(gm.get_value(far + word))


def scalars_read(steps, values):
    memory = np.arange(3 * 8 * WORDS, dtype=np.int32)
    memory_before = memory.copy()
    seen = []
    with ascendsim.Simulator(values=values, checks=False):
        follow[3](memory, lambda: steps, seen.append)
    assert values or (memory == memory_before).all()
    return seen


def test_a_known_scalar_is_the_one_that_a_run_with_values_reads():
    known = 0
    opaque = 0
    for seed in range(80):
        steps = random_steps(random.Random(seed))
        pairs = zip(scalars_read(steps, False), scalars_read(steps, True), strict=True)
        for value, expected in pairs:
            if isinstance(value, Opaque):
                opaque += 1
            else:
                known += 1
                assert (type(value), value) == (type(expected), expected), seed
    assert min(known, opaque) > 400


def test_only_the_bytes_that_skipped_work_writes_are_lost():
    steps = [("load", 0, 0, 0), ("load", 8, 8, 0), ("compute", 0, 0, 2), ("store", 0, 8, 0)]
    steps += [("read", 0, 0, 2), ("read", 0, 0, 3), ("read", 8, 0, 1)]
    steps += [("read GM", 0, 8, 0), ("read GM", 0, 16, 0)]
    computed, beside, loaded_before, stored, untouched = scalars_read(steps, False)[:5]
    assert (beside, loaded_before, untouched) == (3, 9, 16)
    assert "the vector unit" in fault("argument", int, computed)
    assert "may have stored to it" in fault("argument", int, stored)


def test_a_padded_copy_gives_its_data_and_not_its_padding():
    seen = []

    @asc.jit
    def kernel(x, unknown):
        ub = local_words(WORDS)
        filler = asc.GlobalTensor(unknown).get_value(0)
        padding = asc.DataCopyPadExtParams(asc.int32, True, 1, 2, filler)
        asc.data_copy_pad(ub, asc.GlobalTensor(x), asc.DataCopyExtParams(1, 12), padding)
        settle()
        seen.extend(ub.get_value(word) for word in range(5))

    with timing_only():
        kernel[1](np.array([4, 5, 6], np.int32), ascendsim.placeholder(1, "int32"))
    assert seen[1:4] == [4, 5, 6]
    assert isinstance(seen[0], Opaque) and isinstance(seen[4], Opaque)


@pytest.mark.parametrize("given", [3, 8])
def test_a_copy_within_ub_keeps_what_is_known_and_what_is_not(given):
    read = []

    @asc.jit
    def kernel(lengths):
        tile = local_words(4 * WORDS)
        bursts = asc.DataCopyExtParams(1, 4 * given)
        asc.data_copy_pad(tile, asc.GlobalTensor(lengths), bursts)
        settle()
        asc.data_copy(tile[WORDS:], tile, WORDS)
        asc.adds(tile[2 * WORDS :], tile, 0, count=WORDS)
        settle()
        asc.data_copy(tile[3 * WORDS :], tile[2 * WORDS :], WORDS)
        settle()
        read.extend(tile.get_value(index) for index in range(WORDS, 4 * WORDS))

    lengths = np.arange(10, 10 + given, dtype=np.int32)
    with ascendsim.Simulator(values=False, checks=False):
        kernel[1](lengths)
    assert read[:given] == lengths.tolist()
    assert all(isinstance(value, Opaque) for value in read[given:])
