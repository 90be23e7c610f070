"""Two cores that write one place: a warning if the bytes are equal, and otherwise a race."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import fault

MIXED = asc.KernelType.MIX_AIC_1_2
EQUAL = "The bytes are equal"


def store(out, start, value, count=16):
    tile = asc.LocalTensorAuto(out.dtype, count)
    asc.duplicate(tile, value, count)
    asc.data_copy(asc.GlobalTensor(out)[start:], tile, count)


@asc.jit
def each_copies_a_row(x, out, rows):
    tile = asc.LocalTensorAuto(x.dtype, 32)
    asc.data_copy(tile, asc.GlobalTensor(x)[asc.get_block_idx() % rows * 32 :], 32)
    tile.set_value(3, 7)
    asc.adds(tile, tile, 1, 32)
    asc.data_copy(asc.GlobalTensor(out), tile, asc.DataCopyParams(2, 2, 0, 1))


def test_the_data_decides():
    x = np.tile(np.arange(32, dtype=np.int32), (3, 1))
    x[1, 3] = -1  # It does not reach the result.
    out = np.zeros(40, np.int32)
    with pytest.warns(ascendsim.KernelWarning, match=EQUAL):
        each_copies_a_row[3](x, out, 3)
    assert out.tolist() == [1, 2, 3, 8, *range(5, 17), *[0] * 8, *range(17, 33)]
    x[1, 31] += 1
    with pytest.warns(ascendsim.KernelWarning, match=EQUAL):  # Of the first row.
        assert "both write" in fault("race", each_copies_a_row[3], x, out, 3)


def test_only_the_shared_bytes_count():
    @asc.jit
    def overlapping(x, out):
        start = asc.get_block_idx() * 8
        tile = asc.LocalTensorAuto(x.dtype, 16)
        asc.data_copy(tile, asc.GlobalTensor(x)[start:], 16)
        asc.data_copy(asc.GlobalTensor(out)[start:], tile, 16)

    x = np.arange(32, dtype=np.int32)
    out = np.zeros_like(x)
    with pytest.warns(ascendsim.KernelWarning, match=EQUAL):
        overlapping[3](x, out)
    assert (out == x).all()


def test_many_cores_take_no_time_for_each_pair():
    with pytest.warns(ascendsim.KernelWarning, match=EQUAL):
        asc.jit(lambda out: store(out, 0, 1))[2000](np.zeros(16, np.int32))


def test_unequal_bytes_that_are_overwritten_later_are_still_a_race():
    @asc.jit
    def kernel(out):
        store(out, 0, asc.get_block_idx())
        asc.sync_all()
        if asc.get_block_idx() == 0:
            store(out, 0, 9)

    fault("race", kernel[2], np.zeros(16, np.int32))


@pytest.mark.parametrize("third", ["reads", "writes"])
def test_a_third_access_that_follows_only_one_of_them_is_a_race(third):
    @asc.jit
    def kernel(out):
        store(out, 0, 1)
        if asc.get_block_idx() == 1 and third == "reads":
            asc.data_copy(asc.LocalTensorAuto(out.dtype, 8), asc.GlobalTensor(out)[8:], 8)
        if asc.get_block_idx() == 1 and third == "writes":
            store(out, 8, 2, count=8)

    fault("race", kernel[2], np.zeros(16, np.int32))


def test_a_race_within_one_of_the_cores_is_still_found():
    @asc.jit
    def kernel(out):
        tile = asc.LocalTensor(out.dtype, tile_size=16)
        asc.duplicate(tile, 1, 16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for _ in range(1 + asc.get_block_idx()):
            asc.data_copy(asc.GlobalTensor(out), tile, 16)

    fault("race", kernel[2], np.zeros(16, np.int32))


@pytest.mark.parametrize("kernel_type", [None, MIXED])
def test_all_cores_may_finish_one_result_from_what_they_shared(kernel_type):
    @asc.jit(kernel_type=kernel_type)
    def kernel(shares, out):
        store(shares, asc.get_block_idx() * 16, asc.get_block_idx())
        asc.sync_all()
        tile = asc.LocalTensorAuto(out.dtype, 32)
        asc.data_copy(tile, asc.GlobalTensor(shares), 32)
        asc.data_copy(asc.GlobalTensor(out), tile, 32)
        asc.sync_all()
        asc.data_copy(tile, asc.GlobalTensor(out), 32)

    out = np.zeros(32, np.int32)
    with pytest.warns(ascendsim.KernelWarning, match=EQUAL):
        kernel[2](np.zeros(64, np.int32), out)
    assert out.tolist() == [0] * 16 + [1] * 16


def test_inputs_that_were_overwritten_prove_nothing():
    @asc.jit
    def kernel(x, out):
        start = asc.get_block_idx() * 16
        tile = asc.LocalTensorAuto(x.dtype, 16)
        asc.data_copy(tile, asc.GlobalTensor(x)[start:], 16)
        asc.data_copy(asc.GlobalTensor(out), tile, 16)
        store(x, start, 0)

    x = np.arange(32, dtype=np.int32)
    assert "cannot be compared" in fault("race", kernel[2], x, np.zeros(16, np.int32))


def test_without_values_only_blocks_that_do_the_very_same_pass():
    @asc.jit
    def kernel(x, out, rows):
        tile = asc.LocalTensorAuto(x.dtype, 16)
        asc.data_copy(tile, asc.GlobalTensor(x)[asc.get_block_idx() % rows * 16 :], 16)
        asc.data_copy(asc.GlobalTensor(out), tile, 16)

    x = np.zeros(32, np.int32)
    with ascendsim.Simulator(values=False):
        with pytest.warns(ascendsim.KernelWarning, match=EQUAL):
            kernel[2](x, np.zeros(16, np.int32), 1)
        assert "cannot be compared" in fault("race", kernel[2], x, np.zeros(16, np.int32), 2)
        by_core = asc.jit(lambda out: store(out, 0, asc.get_block_idx()))
        fault("race", by_core[2], x)
