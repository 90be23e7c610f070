"""Undefined data: single bits of packed masks, and messages that name the real cause."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import on_one_tile
from harness import assert_same, fault, in_ub, scratch

F32 = asc.float32
X = np.random.default_rng(2).standard_normal(128).astype(np.float32)
EVERY_PIPE = asc.PipeID.PIPE_ALL


def compared(x, count, limit, mode):
    """The bits for the first `count` elements, and undefined ones up to 128."""
    part, limits, bits = scratch(512), scratch(512), scratch(32, asc.uint8)
    asc.adds(part, x, 0.0, count)
    asc.duplicate(limits, limit, 128)
    asc.compare(bits, part, limits, mode, 128)
    return bits


@pytest.mark.parametrize("count", [1, 63, 100, 104])
@pytest.mark.parametrize("via", ["nothing", "copy", "and"])
def test_a_mask_byte_may_be_defined_in_part(count, via):
    def body(y, x, used):
        bits = compared(x, count, 0.5, asc.CMPMODE.LT)
        if via == "copy":
            first, bits = bits, scratch(32, asc.uint8)
            asc.data_copy(bits, first, 32)
        elif via == "and":
            words = bits.reinterpret_cast(asc.uint16)
            other = compared(x, count, -0.5, asc.CMPMODE.GT).reinterpret_cast(asc.uint16)
            asc.bitwise_and(words, words, other, 8)
        asc.select(y, bits, x, 9.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, used)

    kept = abs(X) < 0.5 if via == "and" else X < 0.5
    result = in_ub(lambda y, x: body(y, x, count), X, X)[0]
    assert_same(result[:count], np.where(kept, X, 9)[:count])
    fault("undefined", in_ub, lambda y, x: body(y, x, count + 1), X, X)


def test_arithmetic_spreads_an_undefined_bit():
    def body(y, x):
        bits = compared(x, 4, 0.5, asc.CMPMODE.LT)
        asc.adds(bits, bits, 1, 1)
        asc.select(y, bits, x, 9.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 4)

    fault("undefined", in_ub, body, X, X)


def test_a_tail_mask_settles_an_undefined_comparison():
    @asc.vf
    def sum_positive(y, x):
        value, mask = reg.RegTensor(F32), reg.MaskReg()
        every = reg.create_mask(F32)
        reg.load_align(value, x)
        reg.compares(mask, value, 0.0, every, asc.CMPMODE.GT)
        reg.bitwise_and(mask, mask, reg.update_mask(F32, 10), every)
        reg.reduce_sum(value, value, mask)
        reg.store(y, value, 1)

    def body(y):
        part = scratch(256)
        asc.create_vec_index(part, -4.0, 10)
        sum_positive(y, part)

    assert in_ub(body, X)[0][0] == 15


def error_of(body):
    """Runs body(y, x, tile) on two tensors in GM and a fresh one in UB."""

    @asc.jit
    def kernel(y, x):
        asc.TPipe()
        body(asc.GlobalTensor(y), asc.GlobalTensor(x), scratch(1024))

    with pytest.raises(ascendsim.KernelError) as caught:
        kernel[1](np.zeros(256, np.float32), np.ones(256, np.float32))
    assert caught.value.kind == "undefined"
    return caught.value


def send(y, tile, params, computes):
    asc.pipe_barrier(EVERY_PIPE)
    if computes:
        result = scratch(1024)
        asc.adds(result, tile, 1.0, 256)
        tile = result
        asc.pipe_barrier(EVERY_PIPE)
    asc.data_copy_pad(y, tile, params)


def assert_names(error, *phrases):
    for phrase in phrases:
        assert phrase in " ".join(error.details), str(error)
    for cover_up in ("clear", "duplicate", "padding value"):
        assert cover_up not in error.fix


@pytest.mark.parametrize("computes", [False, True])
@pytest.mark.parametrize(("stored", "made_for"), [("float16", "float32"), ("float32", "float16")])
def test_a_mask_of_the_wrong_width_is_named(stored, made_for, computes):
    dtype = getattr(asc, stored)

    @asc.vf
    def fill(target):
        value = reg.RegTensor(dtype)
        reg.duplicate(value, 1.0)
        reg.store_align(target, value, reg.update_mask(getattr(asc, made_for), dtype.lanes))

    def body(y, x, tile):
        fill(tile.reinterpret_cast(dtype))
        send(y, tile, asc.DataCopyExtParams(1, 256), computes)

    assert_names(error_of(body), f"mask was made for {made_for}")


@pytest.mark.parametrize("computes", [False, True])
@pytest.mark.parametrize(
    ("into_ub", "out_of_ub", "phrase"),
    [
        ((1, 3 * 36), (3, 36), "64 bytes apart"),
        ((4, 32, 0, 1), (1, 128), "64 bytes apart"),
        ((3, 36), (1, 3 * 36), "64 bytes apart"),
        ((1, 128), (4, 32, 2, 0), "96 bytes apart"),
    ],
)
def test_a_pitch_is_named(into_ub, out_of_ub, phrase, computes):
    def body(y, x, tile):
        asc.data_copy_pad(tile, x, asc.DataCopyExtParams(*into_ub))
        send(y, tile, asc.DataCopyExtParams(*out_of_ub), computes)

    assert_names(error_of(body), phrase)


@pytest.mark.parametrize("computes", [False, True])
def test_a_short_count_is_named(computes):
    def body(y, x, tile):
        asc.duplicate(tile, 1.0, 40)
        send(y, tile, asc.DataCopyExtParams(1, 256), computes)

    error = error_of(body)
    assert_names(error, "covers bytes [0, 160)")
    assert "asc.duplicate(tile, 1.0, 40)" in str(error)


def test_writes_before_an_allocation_explain_nothing():
    def body(y, x, _):
        queue = asc.TQue(asc.TPosition.VECOUT, 1)
        asc.get_tpipe_ptr().init_buffer(queue, 1, 256)
        tile = queue.alloc_tensor(F32)
        asc.duplicate(tile, 1.0, 8)
        queue.free_tensor(tile)
        tile = queue.alloc_tensor(F32)
        send(y, tile[8:], asc.DataCopyExtParams(1, 32), False)

    error = error_of(body)
    assert "fresh buffers are not zero" in error.details[0]
    assert "is missing" in error.fix


@pytest.mark.parametrize(("missing", "advice"), [("mask", "create_mask"), ("value", "load or")])
def test_an_unwritten_register_is_told_from_an_unwritten_mask(missing, advice):
    @asc.vf
    def double(x):
        value, every = reg.RegTensor(F32), reg.create_mask(F32)
        if missing != "value":
            reg.load_align(value, x)
        reg.add(value, value, value, reg.MaskReg() if missing == "mask" else every)
        reg.store_align(x, value, every)

    fault("undefined", in_ub, double, X, match=advice)


def test_a_store_that_falls_short_is_named_within_its_vector_function():
    @asc.vf
    def fill_one_register(y, x):
        ones = asc.reg.RegTensor(asc.float32)
        asc.reg.duplicate(ones, 1.0)
        asc.reg.store_align(y, ones, asc.reg.create_mask(asc.float32))

    x = np.zeros(128, np.float32)
    with pytest.raises(ascendsim.KernelError, match=r"written .* asc.reg.store_align"):
        on_one_tile[1](x.copy(), x, fill_one_register)
