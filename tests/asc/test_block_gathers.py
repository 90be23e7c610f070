"""gatherb and bilinear_interpolation, which pick whole blocks by their byte offsets."""

import numpy as np
import pytest

from ascendsim import asc
from harness import assert_same, fault, in_ub, scratch

BLOCKS = np.arange(256, dtype=np.float16).reshape(16, 16)


def by_gatherb(y, x, offsets):
    asc.gatherb(y, x, offsets, 1, asc.GatherRepeatParams())


def by_bilinear(y, x, offsets, mask=128):
    weights = scratch(32, asc.float16)
    asc.duplicate(weights, 1.0, 16)
    asc.bilinear_interpolation(y, x, offsets, weights, mask, 1, False, 1, 128, 1, scratch(32))


either_call = pytest.mark.parametrize("call", [by_gatherb, by_bilinear])


def picked(call, last_offset, blocks=BLOCKS):
    offsets = np.uint32([0] * 7 + [last_offset])
    return in_ub(call, np.zeros(128, np.float16), blocks, offsets)[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.int64])
@pytest.mark.parametrize(("block_stride", "repeat_stride"), [(1, 8), (2, 17), (3, 1)])
def test_gatherb_agrees_with_a_plain_model(dtype, block_stride, repeat_stride):
    rng = np.random.default_rng(repeat_stride)
    src, dst = rng.integers(0, 256, (2, 64, 32), np.uint8).view(dtype)
    picks = rng.integers(0, 64, (3, 8))
    expected = dst.copy()
    for (repeat, block), pick in np.ndenumerate(picks):
        expected[repeat * repeat_stride + block * block_stride] = src[pick]
    params = asc.GatherRepeatParams(block_stride, repeat_stride)
    found = in_ub(lambda *t: asc.gatherb(*t, 3, params), dst, src, np.uint32(32 * picks))[0]
    assert_same(found, expected)


@either_call
@pytest.mark.parametrize("offset", [512, 1 << 17, (1 << 32) - 32])
def test_an_offset_outside_the_source_does_not_wrap(call, offset):
    fault("bounds", picked, call, offset, match=f"byte offset {offset}")


@either_call
@pytest.mark.parametrize("offset", [1, 2, 16])
def test_an_offset_names_a_whole_block(call, offset):
    fault("alignment", picked, call, offset, match="multiple of 32")


@either_call
def test_offsets_reach_all_of_ub(call):
    blocks = np.zeros((5000, 16), np.float16)
    blocks[-1] = np.arange(16)
    assert_same(picked(call, 32 * 4999, blocks)[-16:], blocks[-1])


def test_a_block_that_is_masked_off_is_not_read():
    found = picked(lambda *t: by_bilinear(*t, mask=17), 1 << 20)
    assert_same(found[:18], [*range(16), 0, 0])


@either_call
def test_a_picked_block_races_with_a_write_to_it(call):
    def body(y, x, offsets):
        x[32:].set_value(0, 1.0)
        call(y, x, offsets)

    def run(offset):
        offsets = np.uint32([0] * 7 + [offset])
        in_ub(body, np.zeros(128, np.float16), BLOCKS, offsets, auto_sync=False)

    run(32)
    fault("race", run, 64)
