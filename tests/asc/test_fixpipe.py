"""Results on their way out of L0C, against a model of each element."""

import dataclasses
import random

import numpy as np
import pytest

import ascendsim
import cube_model as model
from ascendsim import asc
from cube_bench import after, drain_pipes, elements_of, far, on_cube, random_bytes, silence, whole
from cube_model import up, word
from harness import assert_same

T = asc.TPosition
Q = asc.QuantModes
# By the type of the result, the mode that takes an int32 there.
FROM_INT32 = {asc.int32: Q.NoQuant, asc.float16: Q.DEQF16, asc.int8: Q.REQ8}


def random_drain(r, layout, dtype, target, dual=0, is_channel_split=False):
    """Legal parameters, and the matrices and row step that the model needs."""
    block = 1 if target is T.GM else 32 // dtype.sizeof()
    m, n = r.randint(1, 20), r.randint(1, 70)
    if layout == "NZ":
        n = up(n, 8 if is_channel_split else 16)
    elif layout == "ROW_MAJOR":
        n = up(n, block)
    else:
        m = up(m, block)
    m, n = up(m, 2 if dual == 1 else 1), up(n, 32 if dual == 2 else 1)
    row_step = r.randint(1, 2) if layout == "COLUMN_MAJOR" else 1
    src_stride = m * row_step + r.randrange(17)
    lines, length = {"ROW_MAJOR": (m, n), "COLUMN_MAJOR": (n, m), "NZ": (n // 8, 32 * m)}[layout]
    dst_stride = length + block * r.randrange(3)
    count = 1 if layout == "NZ" else r.randint(1, 3)
    matrices = (count, r.randrange(40), lines * dst_stride + block * r.randrange(3))
    params = asc.FixpipeParamsArch3510(
        n, m, src_stride, dst_stride, FROM_INT32.get(dtype, Q.NoQuant)
    )
    params.deq_scalar = word(1.0)
    params.dual_dst_ctl = dual
    params.is_channel_split = is_channel_split
    params.params = asc.Nz2NdParams(*matrices)
    if layout == "COLUMN_MAJOR":
        params.params = asc.Nz2DnParams(*matrices, row_step)
    return params, matrices, row_step


def check(call, layout, dtype, target, params, matrices, row_step, seed):
    rng = np.random.default_rng(seed)
    sums = asc.float32 if dtype is asc.float32 else asc.int32
    shares = [model.drain(params, layout, dtype.sizeof(), matrices, row_step, x) for x in (0, 1)]
    if not params.dual_dst_ctl and target is T.VECIN:
        shares[1 - params.sub_block_id] = {}
    size = max(max(share.values(), default=0) for share in shares) + 33
    source = rng.integers(-128, 128, size).astype(sums.storage)
    before = random_bytes(rng, max(max(share, default=0) for share in shares) + 256, dtype)

    def body(gm):
        dst = far(gm, dtype) if target is T.GM else whole(target, dtype)
        call(dst[32:], whole(T.CO1, sums)[32:])

    with silence():
        found = after(body, {T.CO1: source, target: before}, target)
    results = elements_of(source[32:].astype(dtype.storage).view(np.uint8), dtype)
    for raw, share in zip(np.atleast_2d(found), shares, strict=False):
        expected = elements_of(before, dtype).copy()
        expected[32:] = model.moved(share, expected[32:], results)
        np.testing.assert_array_equal(elements_of(raw, dtype), expected)


def check_fixpipe(seed, layout, dtype, target, **options):
    drain = random_drain(random.Random(f"{seed}{layout}{dtype}"), layout, dtype, target, **options)
    params = drain[0]
    params.sub_block_id = seed % 2 if target is T.VECIN else 0
    config = asc.FixpipeConfig(asc.CO2Layout[layout], is_to_ub=target is T.VECIN)
    check(
        lambda dst, src: asc.fixpipe(dst, src, params, config), layout, dtype, target, *drain, seed
    )


@pytest.mark.parametrize("target", [T.GM, T.A1, T.VECIN], ids=["GM", "L1", "UB"])
@pytest.mark.parametrize("dtype", FROM_INT32, ids=str)
@pytest.mark.parametrize("layout", ["ROW_MAJOR", "COLUMN_MAJOR", "NZ"])
@pytest.mark.parametrize("seed", range(3))
def test_every_layout_and_destination(seed, layout, dtype, target):
    check_fixpipe(seed, layout, dtype, target)


@pytest.mark.parametrize("dual", [1, 2])
@pytest.mark.parametrize("layout", ["ROW_MAJOR", "NZ"])
@pytest.mark.parametrize("seed", range(4))
def test_both_vector_cores_at_once(seed, layout, dual):
    check_fixpipe(seed, layout, (asc.int32, asc.float32)[seed % 2], T.VECIN, dual=dual)


@pytest.mark.parametrize("seed", range(4))
def test_channel_split(seed):
    check_fixpipe(seed, "NZ", asc.float32, T.GM, is_channel_split=True)


@pytest.mark.parametrize("target", [T.GM, T.A1, T.VECIN], ids=["GM", "L1", "UB"])
@pytest.mark.parametrize("layout", ["ROW_MAJOR", "NZ"])
@pytest.mark.parametrize("form", ["pyasc", "data_copy"])
def test_the_other_two_spellings(form, layout, target):
    drain = random_drain(random.Random(f"{form}{target}"), layout, asc.float16, target)
    p, matrices, _ = drain
    sizes = {name: getattr(p, name) for name in ("n_size", "m_size", "src_stride", "dst_stride")}

    def call(dst, src):
        if form == "pyasc":
            params = asc.FixpipeParamsV220(*sizes.values(), p.quant_pre, p.deq_scalar, *matrices)
            config = asc.FixpipeConfig(asc.CO2Layout[layout], target is T.VECIN)
            asc.fixpipe(dst, src, params, config)
        else:
            asc.set_fix_pipe_pre_quant_flag(p.deq_scalar)
            asc.set_fixpipe_nz2nd_flag(*matrices)
            options = {"quant_pre": p.quant_pre, "nz2nd_en": layout == "ROW_MAJOR"}
            asc.data_copy(dst, src, asc.DataCopyCO12DstParams(**sizes, **options))

    check(call, layout, asc.float16, target, *drain, 0)


def converted(sums, dtype, mode, words, relu=False, keeps_inf=True, by_hand=False):
    """One row of any numbers reaches L0C as the bias of a product of zeros."""
    n = len(sums)
    operand, total = (asc.int8, asc.int32) if sums.dtype == np.int32 else (asc.float16, asc.float32)
    is_per_channel = mode.name.startswith("V")

    def body(gm):
        dst, src = far(gm, dtype), whole(T.CO1, total)
        table = whole(T.C1)[sums.nbytes :].reinterpret_cast(asc.uint64)
        asc.data_copy(whole(T.C2, total), whole(T.C1, total), n)
        drain_pipes()
        factors = whole(T.A2, operand), whole(T.B2, operand)
        asc.mmad(src, *factors, whole(T.C2, total), asc.MmadParams(1, n, 1, cmatrix_init_val=False))
        drain_pipes()
        asc.set_ctrl_spr(int(keeps_inf), 48, 48)
        if by_hand:
            buffer = whole(T.C2PIPE2GM, asc.uint64)[16:]
            asc.data_copy(buffer, table, asc.DataCopyParams(1, n * 8 // 128))
            asc.pipe_barrier(asc.PipeID.PIPE_FIX)
            asc.set_fix_pipe_config(buffer)
            asc.set_fixpipe_nz2nd_flag(1, 0, 0)
            params = asc.DataCopyCO12DstParams(n, 1, n, 16, mode, int(relu), nz2nd_en=True)
            asc.data_copy(dst, src, params)
        else:
            params = asc.FixpipeParamsArch3510(n, 1, 16, n, mode, words[0] or 0, relu)
            asc.fixpipe(dst, src, table if is_per_channel else None, params)

    in_l1 = np.concatenate([sums.view(np.uint8), np.uint64([x or 0 for x in words]).view(np.uint8)])
    zeros = np.zeros(32 * n, np.int8)
    memories = {T.A2: zeros, T.B2: zeros, T.A1: in_l1, T.GM: np.zeros(n, dtype.storage)}
    raw = after(body, memories, T.GM)
    if dtype is asc.hifloat8:
        return ascendsim.decode_hifloat8(raw)
    return raw if dtype in (asc.int8, asc.uint8) else raw.view(dtype.storage).astype(float)


UNSCALED = [
    ("NoQuant", asc.int32, asc.int32),
    ("NoQuant", asc.float32, asc.float32),
    ("F322F16", asc.float32, asc.float16),
    ("F322BF16", asc.float32, asc.bfloat16),
]
SCALED = [
    ("REQ8", asc.int32, asc.int8),
    ("REQ8", asc.int32, asc.uint8),
    ("DEQF16", asc.int32, asc.float16),
    ("QS322BF16_PRE", asc.int32, asc.bfloat16),
    ("QF322B8_PRE", asc.float32, asc.int8),
    ("QF322B8_PRE", asc.float32, asc.uint8),
    ("QF322F16_PRE", asc.float32, asc.float16),
    ("QF322BF16_PRE", asc.float32, asc.bfloat16),
    ("QF322F32_PRE", asc.float32, asc.float32),
    ("QF322FP8_PRE", asc.float32, asc.float8_e4m3fn),
    ("QF322HIF8_PRE", asc.float32, asc.hifloat8),
]
PER_CHANNEL = [(f"V{name}", *types) for name, *types in SCALED]
IGNORED_BITS = 0xFFFF801F00001FFF


def random_word(r, dtype):
    scale = r.choice([1, 1, -1]) * 2.0 ** r.randint(-4, 1) * r.choice([1, r.uniform(1, 2)])
    is_signed = dtype is asc.int8 or (dtype is not asc.uint8 and r.random() < 0.5)
    return word(scale, r.randint(-256, 255), is_signed) | r.getrandbits(64) & IGNORED_BITS


@pytest.mark.parametrize(("relu", "keeps_inf"), [(False, True), (True, True), (False, False)])
@pytest.mark.parametrize(("name", "source", "dtype"), UNSCALED + SCALED + PER_CHANNEL, ids=str)
def test_every_conversion(name, source, dtype, relu, keeps_inf):
    r = random.Random(f"{name}{dtype}{relu}{keeps_inf}")
    sizes = [r.getrandbits(r.choice([3, 8, 8, 10, 12, 18, 30])) for _ in range(96)]
    sums = np.array([r.choice([1, -1]) * size for size in sizes]).astype(source.storage)
    if source is asc.float32:
        sums /= 8
    words = [random_word(r, dtype) for _ in sums]
    if (name, source, dtype) in UNSCALED:
        words = [None] * len(sums)
    elif not name.startswith("V"):
        words = words[:1] * len(sums)
    by_hand = name.startswith("V") and relu
    with silence():
        found = converted(sums, dtype, Q[name], words, relu, keeps_inf, by_hand)
    pairs = zip(sums.tolist(), words, strict=True)
    expected = np.array([model.convert(a, dtype.name, w, relu, not keeps_inf) for a, w in pairs])
    if dtype is asc.float8_e4m3fn:
        expected[np.isinf(expected)] = np.nan  # The type has no infinity.
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("a", "packed", "dtype", "expected"),
    [
        (5, 0x40203F000000, asc.int8, 3),
        (7, 0x40203F000000, asc.int8, 5),
        (300, 0x67003F800000, asc.int8, 55),
        (1000, 0x40003DCCC000, asc.float16, 100),
        (2049 * 2**14 + 1, 0x400035800000, asc.float16, 32),
    ],
)
def test_the_order_of_the_steps(a, packed, dtype, expected):
    assert model.convert(a, dtype.name, packed) == expected
    found = converted(np.full(16, a, np.int32), dtype, FROM_INT32[dtype], [packed])
    assert (found == expected).all()


@pytest.mark.parametrize("mode", [Q.REQ8, Q.VREQ8])
@pytest.mark.parametrize(
    ("packed", "phrase"),
    [
        (word(0.0), "is 0"),
        (word(float("inf")), "is inf"),
        (word(float("nan")), "is nan"),
        (word(1e-39), "subnormal"),
        (word(1.0, is_signed=False), "bit 46"),
    ],
)
def test_a_doubtful_word_gets_a_warning(packed, phrase, mode):
    with pytest.warns(ascendsim.KernelWarning, match=phrase):
        converted(np.arange(16, dtype=np.int32), asc.int8, mode, [packed] * 16)


@pytest.mark.parametrize("dtype", [asc.int32, asc.float16])
@pytest.mark.parametrize(
    ("switch", "combine"),
    [(asc.set_atomic_add, np.sum), (asc.set_atomic_max, np.max), (asc.set_atomic_min, np.min)],
)
def test_atomics_act_after_the_conversion(switch, combine, dtype):
    def body(c, a):
        mine = a[512 * asc.get_block_idx() :]
        asc.data_copy(whole(T.A1), mine, 512)
        drain_pipes()
        for position in (T.A2, T.B2):
            asc.load_data(whole(position), whole(T.A1), asc.LoadData2DParamsV2(0, 0, 1, 1, 1, 1))
        drain_pipes()
        asc.mmad(whole(T.CO1, asc.int32), whole(T.A2), whole(T.B2), asc.MmadParams(16, 16, 32))
        drain_pipes()
        switch(dtype)
        params = asc.FixpipeParamsArch3510(13, 9, 16, 13, FROM_INT32[dtype], word(0.5))
        asc.fixpipe(c, whole(T.CO1, asc.int32), params)
        asc.set_atomic_none()

    a = np.random.default_rng(0).integers(-3, 4, (5, 16, 32))
    c = np.ones((9, 13), dtype.storage)
    with silence():
        on_cube(body, c, a.astype(np.int8), blocks=5)
    products = (a @ a.swapaxes(1, 2))[:, :9, :13] * (1 if dtype is asc.int32 else 0.5)
    assert_same(c, combine([np.ones((9, 13)), *products], axis=0))


@pytest.mark.parametrize("field", ["n_size", "m_size"])
def test_a_size_of_zero_does_nothing(field):
    params = dataclasses.replace(asc.FixpipeParamsArch3510(16, 16, 16, 16), **{field: 0})
    c = np.ones(256, np.int32)
    on_cube(lambda c: asc.fixpipe(c, whole(T.CO1, asc.int32), params), c)
    assert (c == 1).all()
