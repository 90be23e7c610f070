"""Copy, transposes, gather_mask, interleave and the fused casts, against plain models."""

import itertools

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault, in_ub, scratch

BY_SIZE = {1: np.uint8, 2: np.int16, 4: np.uint32, 8: np.int64}


def noise(rng, count, size):
    return rng.integers(0, 256, count * size, dtype=np.uint8).view(BY_SIZE[size])


def element(per_block, repeat_start, block_stride, number):
    return per_block * (repeat_start + number // per_block * block_stride) + number % per_block


@pytest.mark.parametrize("seed", range(9))
def test_copy_under_each_kind_of_mask(seed):
    rng = np.random.default_rng(seed)
    size = (2, 4)[seed % 2]
    lanes, per_block = 256 // size, 32 // size
    dst, src = noise(rng, 16384, size), noise(rng, 16384, size)
    repeats, dst_stride, src_stride, src_repeat = map(
        int, rng.integers([1, 1, 0, 0], [5, 3, 3, 20])
    )
    params = asc.CopyRepeatParams(dst_stride, src_stride, 80, src_repeat)
    bits = rng.integers(0, 2, 128)
    low, high = (int(word) for word in np.packbits(bits, bitorder="little").view(np.uint64))
    count = int(rng.integers(1, 300))

    def body(y, x):
        if seed % 3 == 0:
            asc.copy(y, x, [low, high * (size == 2)], repeats, params)
        elif seed % 3 == 1:
            asc.set_vector_mask(high, low, dtype=x.dtype, mode=asc.MaskMode.NORMAL)
            asc.copy(y, x, asc.MASK_PLACEHOLDER, repeats, params, is_set_mask=False)
        else:
            asc.set_mask_count()
            asc.copy(y, x, count, repeats, params)

    wanted = dst.copy()
    for repeat in range(repeats):
        for k in range(count) if seed % 3 == 2 else np.flatnonzero(bits[:lanes]):
            value = src[element(per_block, repeat * src_repeat, src_stride, k)]
            wanted[element(per_block, repeat * 80, dst_stride, k)] = value
    assert_same(in_ub(body, dst, src)[0], wanted)


@pytest.mark.parametrize("seed", range(9))
def test_trans_data_to_5hd(seed):
    rng = np.random.default_rng(seed)
    size = (1, 2, 4)[seed % 3]
    per_block = 32 // size
    dst, src = (noise(rng, 128 * per_block, size).reshape(128, -1) for _ in range(2))
    targets, sources = rng.permutation(20)[:16], rng.integers(0, 40, 16)
    dst_half, src_half, repeats, src_stride = map(int, rng.integers([0, 0, 2, 0], [2, 2, 5, 9]))
    params = asc.TransDataTo5HDParams(dst_half, src_half, repeats, 20, src_stride)

    def body(y, x):
        lists = [[t[int(k) * per_block] for k in ks] for t, ks in ((y, targets), (x, sources))]
        if seed < 3:  # By way of addresses in UB.
            tables = [scratch(128, asc.uint64) for _ in lists]
            for (table, entries), k in itertools.product(
                zip(tables, lists, strict=True), range(16)
            ):
                table.set_value(k, entries[k].get_phy_addr())
            lists = tables
        asc.trans_data_to_5hd(*lists, params, dtype=x.dtype)

    wanted = dst.copy()
    for r, k, j in itertools.product(range(repeats), range(16), range(min(16, per_block))):
        block = src[sources[k] + r * src_stride]
        if size == 1:
            wanted[targets[j] + 20 * r, 16 * dst_half + k] = block[16 * src_half + j]
        elif size == 2:
            wanted[targets[j] + 20 * r, k] = block[j]
        else:
            wanted[targets[2 * j + k // 8] + 20 * r, k % 8] = block[j]
    assert_same(in_ub(body, dst, src)[0], wanted)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_list_of_addresses_carries_no_type(dtype):
    halves = np.arange(256, dtype=np.int16).reshape(16, 16)
    src = halves.ravel().view(dtype)
    per_block = src.size // 16

    def body(y, x):
        lists = ([t.get_phy_addr(per_block * k) for k in range(16)] for t in (y, x))
        asc.trans_data_to_5hd(*lists, asc.TransDataTo5HDParams())

    assert in_ub(body, np.zeros_like(src), src)[0].tobytes() == halves.T.tobytes()


def test_a_single_repeat_starts_one_stride_on():
    src = np.arange(512, dtype=np.int16)

    def body(y, x):
        params = asc.TransDataTo5HDParams(repeat_times=1, src_rep_stride=16)
        asc.trans_data_to_5hd(*([t[16 * k] for k in range(16)] for t in (y, x)), params)

    with pytest.warns(ascendsim.KernelWarning, match="one stride past"):
        assert_same(in_ub(body, src[:256], src)[0], src[256:].reshape(16, 16).T.ravel())


@pytest.mark.parametrize("seed", range(6))
def test_transpose_of_four_axes(seed):
    rng = np.random.default_rng(seed)
    size = (1, 2, 4)[seed % 3]
    n, c, h = map(int, rng.integers(1, 6, 3))
    w = 32 // size
    src = noise(rng, n * c * h * w, size)
    if seed < 3:
        kind = asc.TransposeType.TRANSPOSE_NCHW2NHWC
        wanted = src.reshape(n, c, h, w).transpose(0, 2, 3, 1)
    else:
        kind = asc.TransposeType.TRANSPOSE_NHWC2NCHW
        wanted = src.reshape(n, h, w, c).transpose(0, 3, 1, 2)
    params = asc.TransposeParamsExt(n, c, h, w, kind)
    found = in_ub(lambda y, x: asc.transpose(y, x, scratch(12 << 10), params), src * 0, src)[0]
    assert_same(found, wanted.ravel())


def test_transpose_in_place_carries_undefined_rows_into_columns():
    square = np.arange(256, dtype=np.int16)

    def body(y, x, column):
        rows = scratch(512, asc.int16)
        asc.copy(rows, x, 48)
        asc.transpose(rows, rows)
        params = asc.CopyRepeatParams(1, 1, 1, 1)
        asc.copy(y, rows, [1 << column, 0], 16, params)

    assert_same(in_ub(lambda *t: body(*t, 2), square * 0, square)[0][2::16], square[32:48])
    fault("undefined", in_ub, lambda *t: body(*t, 3), square * 0, square)


@pytest.mark.parametrize("seed", range(24))
def test_gather_mask(seed):
    rng = np.random.default_rng(seed)
    size = (1, 2, 4)[seed % 3]
    pattern = seed % 8  # 0 stands for a tensor.
    reduces = bool(rng.integers(2))
    elements = int(rng.integers(1, 300)) if reduces else 256 // size
    params = asc.GatherMaskParams(*map(int, rng.integers([0, 1, 0, 0], [3, 5, 12, 3])))
    dst, src = noise(rng, 2048, size), noise(rng, 4096, size)
    packed = noise(rng, 512, 1)
    bits = np.unpackbits(packed, bitorder="little")
    counts = []

    def body(y, x, words):
        counts.append(asc.gather_mask(y, x, pattern or words, reduces, elements, params))

    kept = []
    for r, k in itertools.product(range(params.repeat_times), range(elements)):
        choices = [bits[256 * r * params.src1_repeat_stride + k], k % 2 == 0, k % 2 == 1]
        choices += [k % 4 == 0, k % 4 == 1, k % 4 == 2, k % 4 == 3, True]
        if choices[pattern]:
            start = r * params.src0_repeat_stride
            kept.append(src[element(32 // size, start, params.src0_block_stride, k)])
    assert_same(in_ub(body, dst, src, packed.view(f"u{size}"))[0], [*kept, *dst[len(kept) :]])
    assert counts == [len(kept)]


def keep_positive(y, x, count=50):
    bits = scratch(32, asc.uint32)
    asc.compare_scalar(bits, x, 0, asc.CMPMODE.GT, 64)
    return asc.gather_mask(y, x, bits, True, count, asc.GatherMaskParams())


def test_gather_mask_needs_room_and_bits_only_for_what_it_keeps():
    x = np.where(np.arange(64) % 8 == 3, np.arange(64), -1).astype(np.float32)

    def from_ragged(y, whole, count):
        ragged = scratch(256)
        asc.copy(ragged, whole, 50)
        keep_positive(y, ragged, count)

    room = np.zeros(8, np.float32)
    assert in_ub(lambda *t: from_ragged(*t, 50), room, x)[0].tolist()[:7] == [*range(3, 50, 8), 0]
    fault("undefined", in_ub, lambda *t: from_ragged(*t, 51), room, x, match="the count of")
    fault("bounds", in_ub, keep_positive, room, abs(x))
    assert in_ub(lambda t: keep_positive(t, t), x)[0].tolist()[:6] == list(range(3, 50, 8))


@pytest.mark.parametrize("seed", range(12))
def test_interleave_and_de_interleave(seed):
    rng = np.random.default_rng(seed)
    size = (1, 2, 4, 8)[seed % 4]
    count = 2 * int(rng.integers(1, 400)) if seed > 3 else 512
    y0, y1, a, b = (noise(rng, count + 3, size) for _ in range(4))
    both = np.concatenate([a[:count], b[:count]])
    woven = np.stack([a[:count], b[:count]], axis=1).ravel()
    for call, wanted in (
        (lambda *t: asc.interleave(*t, count), (woven[:count], woven[count:])),
        (lambda *t: asc.de_interleave(*t, count), (both[::2], both[1::2])),
        (lambda *t: asc.de_interleave(*t[:3], count), (a[:count:2], a[1:count:2])),
    ):
        found = in_ub(call, y0, y1, a, b)
        for result, start, before in zip(found, wanted, (y0, y1), strict=False):
            assert_same(result, np.concatenate([start, before[len(start) :]]))


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("mul_cast", "float16", "uint8"),
        ("mul_cast", "int64", "int32"),
        ("mul_cast", "int64", "float32"),
        ("add_relu_cast", "int16", "int8"),
        ("add_relu_cast", "float32", "float16"),
        ("sub_relu_cast", "float16", "int8"),
        ("sub_relu_cast", "int64", "int32"),
    ],
)
def test_fused_casts(name, source, target):
    rng = np.random.default_rng(0)
    limit = 25 if name == "mul_cast" else 150
    if source == "int64":
        limit = 1 << (17 if name == "mul_cast" else 32)
    a, b = rng.uniform(-limit, limit, (2, 384)).astype(source)
    exact = {"m": a * b, "a": np.maximum(a + b, 0), "s": np.maximum(a - b, 0)}[name[0]]
    if "int" in target:
        whole = exact if "int" in source else np.rint(exact).astype(int)
        exact = whole.clip(np.iinfo(target).min, np.iinfo(target).max)
    call = getattr(asc, name)
    dst = np.zeros(384, target)
    assert_same(in_ub(lambda *t: call(*t, 301), dst, a, b)[0], np.append(exact[:301], dst[301:]))
    if source != "int64":
        lanes = 256 // a.itemsize
        params = asc.BinaryRepeatParams(1, 1, 1, 4, 8, 8)
        assert_same(in_ub(lambda *t: call(*t, lanes, 384 // lanes, params), dst, a, b)[0], exact)


def test_muls_cast_rounds_ties_away():
    x = np.float32([2049, -2049, 3, 2051])
    found = in_ub(lambda y, x: asc.muls_cast(y, x, 2.0, 4), np.zeros(4, np.float16), x)[0]
    assert found.tolist() == [4100, -4100, 6, 4104]


@pytest.mark.parametrize("weighs_blocks", [False, True])
def test_bilinear_interpolation(weighs_blocks):
    rng = np.random.default_rng(0)
    blocks = rng.normal(size=(40, 16)).astype(np.float16)
    picks = rng.integers(0, 40, (2, 3, 8))
    weights = rng.normal(size=48).astype(np.float16)

    def body(y, *sources):
        asc.bilinear_interpolation(y, *sources, 128, 3, weighs_blocks, 1, 128, 2, scratch(32))

    by_term = weights.reshape(2, 3, 8, 1) if weighs_blocks else weights[:6].reshape(2, 3, 1, 1)
    terms = blocks[picks] * by_term
    found = in_ub(body, np.zeros(256, np.float16), blocks, np.uint32(32 * picks), weights)[0]
    assert_same(found, (terms[:, 0] + terms[:, 1] + terms[:, 2]).ravel())


def test_sub_relu_cast_refuses_a_pair_of_types_that_the_950_lacks():
    x = np.zeros(64, np.float32)
    fault("argument", in_ub, lambda y, x: asc.sub_relu_cast(y, x, x, 64), x.astype(np.int8), x)
