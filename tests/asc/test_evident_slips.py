"""Kernels that the device runs but that evidently mean something else, and their correct twins."""

import warnings

import numpy as np
import pytest

from ascendsim import KernelWarning, asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub

pytestmark = pytest.mark.filterwarnings("error::ascendsim.KernelWarning")

F = asc.float32
H = asc.float16
RINT = asc.RoundMode.CAST_RINT
Load = reg.LoadDist
Store = reg.StoreDist
X = np.arange(1, 257, dtype=np.float32)
HALVES = X.astype(np.float16)


def loaded(x, dist=Load.NORM):
    value = reg.RegTensor(x.dtype)
    reg.load_align(value, x, dist)
    return value


def converted(value, dtype, mask_type=F, **modes):
    result = reg.RegTensor(dtype)
    reg.cast(result, value, reg.create_mask(mask_type), **modes)
    return result


@asc.vf
def narrow(y, x, dist, mask_type, count):
    value = converted(loaded(x), H, round_mode=RINT)
    if y.dtype is asc.int8:
        value = converted(value, asc.int8, round_mode=RINT)
    reg.store_align(y, value, reg.update_mask(mask_type, count), dist)


def test_a_store_without_pack_is_named_whatever_its_mask():
    y = HALVES[:64]
    with warnings.catch_warnings(action="ignore"):
        text = fault("bounds", in_ub, lambda y, x: narrow(y, x, Store.NORM, H, 128), y, X)
    assert "PACK_B32" in text and "mask the tail" not in text
    with pytest.warns(KernelWarning, match="PACK_B32"):
        in_ub(lambda y, x: narrow(y, x, Store.NORM, H, 64), y, X)
    assert_same(in_ub(lambda y, x: narrow(y, x, Store.PACK_B32, F, 64), 0 * y, X)[0], y)
    assert in_ub(lambda y, x: narrow(y, x, Store.NORM, H, 1), 0 * y, X)[0][0] == 1


@pytest.mark.parametrize("dist", [Store.NORM, Store.PACK_B16, Store.PACK_B32])
def test_bytes_from_floats_need_pack4(dist):
    y = np.zeros(256, np.int8)
    with pytest.warns(KernelWarning, match="PACK4_B32"):
        in_ub(lambda y, x: narrow(y, x, dist, asc.int8, 256), y, X)
    assert_same(in_ub(lambda y, x: narrow(y, x, Store.PACK4_B32, F, 64), y, X)[0][:64], X[:64])


@asc.vf
def widen(y, x, dist, layouts):
    for layout in range(layouts):
        wide = converted(loaded(x, dist), F, H, layout=layout)
        reg.store_align(y[64 * layout], wide, reg.create_mask(F))


def test_a_load_without_unpack_is_named():
    with warnings.catch_warnings(action="ignore"):
        short = HALVES[:64]
        fault("bounds", in_ub, lambda y, x: widen(y, x, Load.NORM, 1), X, short, match="UNPACK_B16")
    with pytest.warns(KernelWarning, match="UNPACK_B16"):
        in_ub(lambda y, x: widen(y, x, Load.NORM, 1), X, HALVES)
    assert_same(in_ub(lambda y, x: widen(y, x, Load.UNPACK_B16, 1), 0 * X, short)[0][:64], short)
    y, _ = in_ub(lambda y, x: widen(y, x, Load.NORM, 2), X, HALVES)
    assert_same(y[:128], [*X[0:128:2], *X[1:128:2]])


@asc.vf
def doubled(y, x, load, mask_type, store):
    value = loaded(x, load)
    reg.muls(value, value, 2.0, reg.create_mask(mask_type))
    reg.abs(value, value, reg.create_mask(H))
    reg.store_align(y, value, reg.create_mask(H), store)


@asc.vf
def summed(y, x, load, count):
    value = loaded(x, load)
    reg.reduce_sum(value, value, reg.update_mask(F, count))
    reg.store(y, value, 1)


@asc.vf
def odd_lanes(y, x):
    wide = converted(loaded(x), F, F, layout=reg.RegLayout.ONE)
    reg.store_align(y.reinterpret_cast(F), wide, reg.create_mask(F))


@asc.vf
def under_a_comparison_of_floats(y, x):
    positive = reg.MaskReg()
    reg.compares(positive, loaded(y.reinterpret_cast(F)), 0.0, reg.create_mask(F), asc.CMPMODE.GT)
    value = loaded(x)
    reg.abs(value, value, positive)
    reg.store_align(y, value, reg.create_mask(H))


@pytest.mark.parametrize(
    ("words", "body"),
    [
        ("made for float32", odd_lanes),
        ("made for float32", under_a_comparison_of_floats),
        ("made for float32", lambda y, x: doubled(y, x, Load.NORM, F, Store.NORM)),
        ("made for float32", lambda y, x: summed(y, x, Load.NORM, 64)),
        ("PACK_B32", lambda y, x: doubled(y, x, Load.UNPACK_B16, F, Store.NORM)),
    ],
)
def test_masks_and_stores_must_suit_the_spacing(words, body):
    for _ in range(2):
        with pytest.warns(KernelWarning, match=words):
            in_ub(body, HALVES, HALVES)


@asc.vf
def even_lanes_doubled(y, x):
    value = loaded(x)
    reg.add(value, value, value, reg.create_mask(F), reg.MaskMergeMode.MERGING)
    reg.store_align(y, value, reg.create_mask(H))


@pytest.mark.parametrize(
    ("expected", "body"),
    [
        ([2, 4], lambda y, x: doubled(y, x, Load.NORM, H, Store.NORM)),
        ([2, 4], lambda y, x: doubled(y, x, Load.UNPACK_B16, F, Store.PACK_B32)),
        ([2, 6], lambda y, x: doubled(y, x, Load.NORM, F, Store.PACK_B32)),
        ([10, 0], lambda y, x: summed(y, x, Load.UNPACK_B16, 4)),
        ([1, 0], lambda y, x: summed(y, x, Load.NORM, 1)),
        ([2, 2], even_lanes_doubled),
    ],
)
def test_a_wide_mask_is_silent_where_it_has_a_purpose(expected, body):
    assert_same(in_ub(body, 0 * HALVES, HALVES)[0][:2], expected)


def test_a_store_that_ignores_its_mask_is_not_told_to_shorten_it():
    @asc.vf
    def body(y):
        value = loaded(y)
        reg.store_align(y, (value, value), reg.create_mask(F), Store.INTLV_B32)

    fault("bounds", in_ub, body, X[:64], match="no mask shortens")


@asc.vf
def piled(y, x, dist, count):
    reg.store_align(y, loaded(x, dist), reg.update_mask(F, count), block_stride=0)


def test_different_blocks_stored_to_one_place_warn():
    onto_one = asc.UnaryRepeatParams(0, 1)
    for body in (
        lambda y, x: piled(y, x, Load.NORM, 9),
        lambda y, x: asc.abs(y, x, 64, 1, onto_one),
    ):
        with pytest.warns(KernelWarning, match="block stride of 0"):
            in_ub(body, X, X)
    for body in (
        lambda y, x: piled(y, x, Load.NORM, 8),
        lambda y, x: piled(y, x, Load.BLK, 64),
        lambda y, x: asc.duplicate(y, 1.0, 64, 1, 0),
        lambda y, x: asc.adds(y, x, 0.0, 64, 1, asc.UnaryRepeatParams(0, 0)),
    ):
        assert in_ub(body, 0 * X, X)[0][0] == 1


def test_overwriting_the_shared_row_warns_in_every_launch():
    def minus_row(x, row):
        asc.sub(x, x, x[64 * row :], 64, 4, asc.BinaryRepeatParams(src1_rep_stride=0))

    for _ in range(2):
        with pytest.warns(KernelWarning, match="later repeats"):
            in_ub(lambda x: minus_row(x, 0), X)
    rows = X.reshape(4, 64)
    assert_same(in_ub(lambda x: minus_row(x, 3), rows)[0], rows - rows[3])


@asc.vf
def streams(y, x, readers, writers, together):
    value = reg.RegTensor(F)
    sources = [(reg.UnalignReg(), x[k]) for k in range(readers)]
    targets = [(reg.UnalignReg(), y[8 * k]) for k in range(writers)]
    for stream, source in sources if together else ():
        reg.load_unalign_pre(stream, source)
    for _ in asc.range(2):
        for stream, source in sources:
            if not together:
                reg.load_unalign_pre(stream, source)
            reg.load_unalign(value, stream, source, 1)
        for stream, target in targets:
            reg.store_unalign(target, value, stream, 1)
            if not together:
                reg.store_unalign_post(target, stream)
    for stream, target in targets if together else ():
        reg.store_unalign_post(target, stream)


def test_four_unaligned_streams_of_each_kind_may_be_open():
    assert_same(in_ub(lambda y, x: streams(y, x, 4, 4, True), X, X)[0][24:26], [4, 5])
    assert_same(in_ub(lambda y, x: streams(y, x, 6, 6, False), X, X)[0][40:42], [6, 7])
    fault("capacity", in_ub, lambda y, x: streams(y, x, 5, 1, True), X, X, match="5 .* loads")
    fault("capacity", in_ub, lambda y, x: streams(y, x, 1, 5, True), X, X, match="5 .* stores")


@asc.jit
def rows_of_ten(y, x, size, computed, mode):
    bursts = asc.DataCopyExtParams(4, 40)
    near = asc.LocalTensor(F, tile_size=size)
    result = asc.LocalTensor(F, addr=1024, tile_size=size)
    asc.data_copy_pad(near, asc.GlobalTensor(x), bursts, mode=mode)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.abs(result, near, computed)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy_pad(asc.GlobalTensor(y), result, bursts, mode=mode)


def test_the_pitch_is_named_and_both_of_its_fixes_work():
    normal = asc.PaddingMode.Normal
    fault("bounds", rows_of_ten[1], 0 * X, X, 40, 40, normal, match="64 bytes apart")
    fault("undefined", rows_of_ten[1], 0 * X, X, 64, 40, normal, match="64 bytes apart")
    for size, mode in ((64, normal), (40, asc.PaddingMode.Compact)):
        y = np.zeros(40, np.float32)
        rows_of_ten[1](y, X, size, size, mode)
        assert_same(y, X[:40])
