"""Pack, unpack and interleave of mask registers, against lists of bits."""

import numpy as np
import pytest

from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub


def on_masks(body, *bits):
    """Loads the masks, calls body(result0, result1, *masks), and returns the bits of both."""

    @asc.vf
    def function(out, *sources):
        masks = [reg.MaskReg() for _ in sources]
        for mask, source in zip(masks, sources, strict=True):
            reg.load_align(mask, source)
        results = [reg.create_mask(asc.uint8, reg.MaskPattern.ALLF) for _ in range(2)]
        body(*results, *masks)
        reg.store_align(out, results[0])
        reg.store_align(out[32:], results[1])

    packed = [np.packbits(x, bitorder="little") for x in bits]
    out = in_ub(function, np.zeros(64, np.uint8), *packed)[0]
    return np.unpackbits(out, bitorder="little").reshape(2, 256).tolist()


def random_bits(seed):
    return np.random.default_rng(seed).integers(0, 2, 256).tolist()


@pytest.mark.parametrize("part", list(reg.HighLowPart))
def test_pack_and_unpack(part):
    bits = random_bits(part)

    def both(packed, unpacked, mask):
        reg.pack(packed, mask, part)
        reg.unpack(unpacked, mask, part)

    packed, unpacked = on_masks(both, bits)
    zeros = [0] * 128
    assert packed == (zeros + bits[::2] if part else bits[::2] + zeros)
    assert unpacked[::2] == bits[128 * part :][:128]
    assert unpacked[1::2] == zeros


@pytest.mark.parametrize("dtype", [asc.int8, asc.float16, asc.float32])
def test_interleave_and_back(dtype):
    a, b = random_bits(1), random_bits(2)
    size = dtype.sizeof()
    woven = [bit for k in range(0, 256, size) for bit in a[k : k + size] + b[k : k + size]]
    assert on_masks(lambda *m: reg.interleave(*m, dtype), a, b) == [woven[:256], woven[256:]]
    assert on_masks(lambda *m: reg.de_interleave(*m, dtype), woven[:256], woven[256:]) == [a, b]


def test_a_packed_tail_mask_keeps_a_store_inside_its_tensor():
    @asc.vf
    def fill(out):
        narrow = reg.MaskReg()
        ones = reg.RegTensor(asc.int16)
        reg.pack(narrow, reg.update_mask(asc.int32, 11))
        reg.duplicate(ones, 1)
        reg.store_align(out, ones, narrow)

    assert_same(in_ub(fill, np.zeros(16, np.int16))[0], np.arange(16) < 11)


def test_masks_are_interleaved_by_a_stated_type():
    bits = random_bits(3)
    fault("argument", on_masks, reg.interleave, bits, bits, match="needs a dtype")
    fault("argument", on_masks, lambda *m: reg.interleave(*m, asc.int64), bits, bits)
