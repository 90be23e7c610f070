"""Values that follow from how the vendor's library is written, and not from arithmetic alone."""

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub, scratch

MODE = asc.RoundMode
X = ascendsim.sample(512, "float32")


def under(bits, body, *arrays, **options):
    """What the first array holds after body has run with some control bits changed."""

    def configured(*tensors):
        for bit, value in bits.items():
            asc.set_ctrl_spr(value, bit, bit)
        body(*tensors)

    return in_ub(configured, *arrays, **options)[0]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("call", "sign"), [(asc.reduce_max, -1), (asc.reduce_min, 1)])
@pytest.mark.parametrize("extent", [(200,), (40, 3, 8)])
def test_an_extreme_of_infinities_is_finite(dtype, call, sign, extent):
    x = np.full(512, sign * np.inf, dtype)
    y = in_ub(lambda y, x: call(y, x, x, *extent, cal_index=True), np.ones(16, dtype), x)[0]
    assert y[0] == sign * np.finfo(dtype).max
    assert y.view(f"u{y.itemsize}")[1] == 0


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
@pytest.mark.parametrize("stride", [1, 5, 11])
def test_an_index_is_the_position_in_the_source(dtype, stride):
    x = np.ones(1024, dtype)
    place = 3 * stride * 32 // x.itemsize + 6
    x[place] = -2
    y = in_ub(lambda y, x: asc.reduce_min(y, x, x, 8, 5, stride, True), x[:16], x)[0]
    assert y.view(f"u{y.itemsize}")[1] == place


def test_an_index_that_cannot_fit_is_refused():
    x = np.zeros(65600, np.float16)
    x[65535] = 1
    y = in_ub(lambda y, x: asc.reduce_max(y, x, x, 65536, True), x[:16], x)[0]
    assert y.view(np.uint16)[1] == 65535
    fault("argument", in_ub, lambda y, x: asc.reduce_max(y, x, x, 65537, True), x[:16], x)


@pytest.mark.parametrize("dtype", ["float16", "int16", "float32"])
def test_an_index_alone_takes_32_bits(dtype):
    rows = (100 * X).astype(dtype).reshape(-1, 256 // np.dtype(dtype).itemsize)[:3]
    order = asc.ReduceOrder.ORDER_ONLY_INDEX

    def body(y, x):
        asc.whole_reduce_min(y.reinterpret_cast(x.dtype), x, 50, 3, 2, 1, 8, order, True)

    expected = np.full(8, 77, np.uint32)
    y = in_ub(body, expected, rows)[0]
    expected[:6:2] = rows[:, :50].argmin(axis=1)
    assert_same(y, expected)


def test_reductions_of_many_repeats_and_of_64_bits():
    x = np.arange(400 * 8, dtype=np.float32) % 5
    x[3000] = 9
    assert in_ub(lambda y, x, z: asc.reduce_sum(y, x, z, 8, 400, 1), x, x, x)[0][0] == x.sum()
    y = in_ub(lambda y, x: asc.reduce_max(y, x, x, 8, 400, 1, True), x, x)[0]
    assert y.view(np.uint32)[1] == 3000
    wide = np.random.default_rng(0).integers(-(2**55), 2**55, 200)
    for count in (20, 100, 200):
        y = in_ub(lambda y, x, z, n=count: asc.reduce_sum(y, x, z, n), wide, wide, wide)[0]
        assert y[0] == wide[:count].sum()
    y = in_ub(lambda y, x: asc.reduce_min(y, x, x, 200, True), wide, wide)[0]
    assert y[:2].tolist() == [wide.min(), wide.argmin()]


def test_repeat_reduce_sum_has_pyascs_order_of_arguments():
    x = np.arange(512, dtype=np.float32)
    y = in_ub(lambda y, x: asc.repeat_reduce_sum(y, x, 3, 10, 99, 1, 2, 16), 0 * x, x)[0]
    assert_same(y[:6:2], x.reshape(4, 128)[:3, :10].sum(axis=1))


@pytest.mark.parametrize(("dtype", "first"), [("float16", 0.7), ("float32", 0.1), ("int8", 100)])
def test_an_index_ramp_adds_one_register_at_a_time(dtype, first):
    lanes = np.arange(256 // np.dtype(dtype).itemsize)
    rows = [np.array(first, dtype) + lanes.astype(dtype)]
    for _ in range(20):
        rows.append(rows[-1] + np.array(len(lanes)).astype(dtype))
    expected = np.concatenate(rows)[:-3]
    y = in_ub(lambda y: asc.create_vec_index(y, first, len(expected)), 0 * expected)[0]
    assert_same(y, expected)


@pytest.mark.parametrize("mode", [MODE.CAST_NONE, MODE.CAST_FLOOR, MODE.CAST_ROUND])
@pytest.mark.parametrize(("bits", "top"), [({}, np.inf), ({48: 0}, 65504), ({60: 0}, np.inf)])
def test_int32_to_half(mode, bits, top):
    def body(y, x):
        asc.set_deq_scale(0.3)
        asc.cast(y, x, mode, len(whole))

    whole = np.int32([10**7, *range(-5000, 5000, 37)])
    scaled = whole[1:].astype(np.float32) * np.float32(np.float16(0.3))
    assert_same(under(bits, body, np.zeros(len(whole), np.float16), whole), [top, *scaled])


def test_half_sources_accumulate_in_float32():
    a = (300 * X).astype(np.float16)
    b = a[::-1]
    y = in_ub(lambda y, a, b: asc.mul_add_dst(y, a, b, 512), X, a, b)[0]
    assert_same(y, X + a.astype(float) * b)
    expected = X + a.astype(np.float32) * np.float32(np.float16(0.1))
    assert_same(in_ub(lambda y, a: asc.axpy(y, a, 0.1, 512), X, a)[0], expected)
    params = asc.UnaryRepeatParams(1, 1, 8, 4)
    assert_same(in_ub(lambda y, a: asc.axpy(y, a, 0.1, 64, 8, params), X, a)[0], expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
@pytest.mark.parametrize("name", ["adds", "subs", "muls", "divs", "maxs", "mins"])
def test_a_scalar_in_a_tensor_acts_as_the_number(name, dtype):
    x = (50 * X).astype(dtype)
    scalars = np.array([1, 1, 1, 7], dtype)
    call = getattr(asc, name)

    def body(y, z, x, scalars):
        call(y, x, scalars[3], 300)
        call(z, x, 7, 300)

    y, z, _, _ = in_ub(body, x, x, x, scalars)
    assert_same(y, z)
    assert (y != x).any()


def test_compare_and_select_with_scalars_in_a_tensor():
    def body(y, x, bits):
        asc.compare_scalar(bits, x, x[5], asc.CMPMODE.GT, 512)
        asc.select(y, bits, x, x[9], asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 512)

    assert_same(in_ub(body, X, X, np.zeros(64, np.uint8))[0], np.where(X[5] < X, X, X[9]))
    fault("argument", in_ub, lambda x: asc.leaky_relu(x, x, x, 8), X, match="get_value")
    fault("argument", in_ub, lambda x: asc.shift_left(x, x, x, 8), X, match="shift_left_each")


def test_not_on_floats_flips_bits_and_never_saturates():
    x = np.arange(0, 1 << 16, 61, dtype=np.uint16)
    y = under({48: 0}, lambda x: asc.bitwise_not(x, x, 1075), x, dtypes=[asc.float16])
    assert_same(y, ~x)


def test_saturation_reaches_each_step_of_a_compound_call():
    x = np.int16([30000, -30000, 5])
    assert under({53: 1}, lambda x: asc.add_relu(x, x, x, 3), x).tolist() == [32767, 0, 10]
    assert under({53: 1}, lambda x, y: asc.sub_relu(x, x, y, 3), x, -x).tolist() == [32767, 0, 10]
    # The root of -1 saturates to 0 before the division.
    roots = under({48: 0}, lambda x: asc.rsqrt(x, x, 2), np.float16([-1, 4]))
    assert roots.tolist() == [65504, 0.5]
    ramp = under({48: 0}, lambda x: asc.create_vec_index(x, 65504.0, 128), np.zeros(128, "f2"))
    assert (ramp == 65504).all()


@pytest.mark.parametrize(
    ("dtype", "mode", "spared"),
    [(asc.float8_e5m2, MODE.CAST_RINT, True), (asc.hifloat8, MODE.CAST_ROUND, False)],
)
def test_bit_50_spares_nan_in_fp8_alone(dtype, mode, spared):
    def body(y, x):
        asc.cast(y.reinterpret_cast(dtype), x, mode, 1)

    assert bool(under({48: 0, 50: 1}, body, np.uint8([1]), np.float32([np.nan]))[0]) == spared


def test_e8m0_codes_become_the_exponent_field():
    @asc.vf
    def widen(y, x):
        codes = reg.RegTensor(asc.float8_e8m0)
        wide = reg.RegTensor(asc.bfloat16)
        every = reg.create_mask(asc.uint8)
        reg.load_align(codes, x, reg.LoadDist.UNPACK_B8)
        reg.cast(wide, codes, every)
        reg.store_align(y, wide, every)

    codes = np.arange(0, 255, 2, dtype=np.uint8)
    y = in_ub(widen, np.ones(128, ml_dtypes.bfloat16), codes)[0]
    assert_same(y.view(np.uint16), codes.astype(np.uint16) << 7)


def test_a_logarithm_keeps_half_subnormals_and_flushes_those_of_float32():
    @asc.vf
    def logarithm(x):
        value = reg.RegTensor(x.dtype)
        every = reg.create_mask(x.dtype)
        reg.load_align(value, x)
        reg.log2(value, value, every)
        reg.store_align(x, value, every)

    assert in_ub(logarithm, np.full(128, 2.0**-24, np.float16))[0][0] == -24
    assert in_ub(logarithm, np.full(64, 2.0**-130, np.float32))[0][0] == -np.inf


def test_a_masked_move_of_a_mask_clears_the_rest():
    @asc.vf
    def move(y):
        target = reg.create_mask(asc.uint8)
        low_half = reg.create_mask(asc.uint8, reg.MaskPattern.H)
        reg.move(target, reg.create_mask(asc.uint8, reg.MaskPattern.M4), low_half)
        reg.store_align(y, target)

    assert in_ub(move, np.ones(32, np.uint8))[0].tolist() == [0x11] * 16 + [0] * 16


@pytest.mark.parametrize("dtype", [asc.hifloat8, asc.float8_e8m0])
def test_a_number_is_not_taken_for_a_code(dtype):
    codes = np.zeros(32, np.uint8)
    fault("argument", in_ub, lambda y: asc.duplicate(y, 2.0, 32), codes, dtypes=[dtype])
    fault("argument", in_ub, lambda y: y.set_value(0, np.float32(2)), codes, dtypes=[dtype])
    assert (in_ub(lambda y: asc.duplicate(y, 0x2E, 32), codes, dtypes=[dtype])[0] == 0x2E).all()


def test_a_mode_equals_its_number_but_only_the_mode_is_an_argument():
    for modes in (MODE, asc.CMPMODE, asc.SelMode, asc.ReduceOrder, asc.CacheMode, asc.DcciDst):
        assert all(mode == mode.value for mode in modes)

    def body(x, impostor):
        asc.cast(x, x, MODE.CAST_RINT, 8)  # So that the trace is in the cache.
        asc.cast(x, x, impostor, 8)

    for impostor in (1, asc.CMPMODE.GT):
        fault("argument", in_ub, lambda x, mode=impostor: body(x, mode), X, match="RoundMode")


def test_a_count_rounded_up_for_compare_scalar_may_cover_undefined_elements():
    def body(y, x):
        ragged = scratch(512)
        bits = scratch(32, asc.uint8)
        asc.abs(ragged, x, 70)
        asc.compare_scalar(bits, ragged, 0.5, asc.CMPMODE.LT, 128)
        asc.select(y, bits, ragged, 0.5, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 70)

    assert_same(in_ub(body, X, X)[0][:70], np.minimum(abs(X[:70]), 0.5))
