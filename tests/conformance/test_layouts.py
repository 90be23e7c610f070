"""The vendor's worked layouts: where each element of a move lands, and whole multiplies."""

import warnings

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim_isa.formats.dtypes import as_dtype
from cube_bench import CAPACITY_BYTES, after, drain_pipes, elements_of, far, random_bytes, whole
from cube_model import ZERO, moved, word
from reference_data import one_test_per_record

T = asc.TPosition
Q = asc.QuantModes
MARGIN = 1024  # Elements beyond the last that a move writes, which must stay as they were.

RECORDS = {
    "nd2nz": asc.Nd2NzParams,
    "dn2nz": asc.Dn2NzParams,
    "load_2d_v2": asc.LoadData2DParamsV2,
    "load_2d": asc.LoadData2DParams,
    "load_with_transpose": asc.LoadData2dTransposeParamsV2,
    "fill": asc.InitConstValueParams,
    "init_const_value": asc.InitConstValueParams,
}
# How a float in L0C becomes each type.
MODES = {
    "float16": Q.F322F16,
    "bfloat16": Q.F322BF16,
    "int8": Q.QF322B8_PRE,
    "uint8": Q.QF322B8_PRE,
    "float8_e4m3fn": Q.QF322FP8_PRE,
    "hifloat8": Q.QF322HIF8_PRE,
}


def pytest_generate_tests(metafunc):
    for argument, key in (("move", "moves"), ("chain", "chains")):
        one_test_per_record(metafunc, argument, "layout_examples.json", key, lambda _, r: r["name"])


def fixpipe(dst, src, fields, is_to_ub=False):
    fields = dict(fields)
    fields.pop("sub_block", None)
    layout = asc.CO2Layout[fields.pop("layout", "ROW_MAJOR")]
    count = fields.pop("nd_num", 1)
    strides = (fields.pop("src_nd_stride", 0), fields.pop("dst_nd_stride", 0))
    row_step = fields.pop("src_nz_c0_stride", 1)
    matrices = asc.Nz2NdParams(count, *strides)
    if layout is asc.CO2Layout.COLUMN_MAJOR:
        matrices = asc.Nz2DnParams(count, *strides, row_step)
    mode = MODES.get(dst.dtype.name, Q.NoQuant)
    if "quant_pre" in fields:
        mode = Q[fields.pop("quant_pre")]
    fields.setdefault("deq_scalar", word(1.0, is_signed=dst.dtype is not asc.uint8))
    params = asc.FixpipeParamsArch3510(**fields, quant_pre=mode, params=matrices)
    asc.fixpipe(dst, src, params, asc.FixpipeConfig(layout, is_to_ub))


def call(op, dst, src, fields):
    if op == "fixpipe":
        fixpipe(dst, src, fields)
    elif op == "data_copy":
        asc.data_copy(dst, src, fields.get("count") or asc.DataCopyParams(**fields))
    elif op in ("nd2nz", "dn2nz"):
        asc.data_copy(dst, src, RECORDS[op](**fields))
    elif op == "load_with_transpose":
        asc.load_data_with_transpose(dst, src, RECORDS[op](**fields))
    elif op in ("fill", "init_const_value"):
        if dst.dtype.bits < 16:
            dst = dst.reinterpret_cast(asc.uint16)
        asc.fill(dst, RECORDS[op](**fields))
    else:
        asc.load_data(dst, src, RECORDS[op](**fields))


def places_of(move):
    places = {}
    for target, origin, count, step in move["copies"]:
        places.update({target + i: origin + i * step for i in range(count)})
    for target, count in move["zeros"]:
        places.update(dict.fromkeys(range(target, target + count), ZERO))
    return places


def room_for(places, dtype, position):
    elements = max(places, default=0) + MARGIN
    if position is T.GM:
        return elements
    return min(elements, CAPACITY_BYTES[position] * 8 // dtype.bits)


def check_copy(move, dtype, places, rng, origin, target):
    source = random_bytes(rng, room_for(places.values(), dtype, origin), dtype)
    before = random_bytes(rng, room_for(places, dtype, target), dtype)

    def body(gm):
        src = far(gm, dtype) if origin is T.GM else whole(origin, dtype)
        call(move["op"], whole(target, dtype), src, move["params"])

    found = after(body, {origin: source, target: before}, target)
    expected = moved(places, elements_of(before, dtype), elements_of(source, dtype))
    np.testing.assert_array_equal(elements_of(found, dtype), expected)


def check_fixpipe(move, dtype, places, rng):
    """L0C holds whole numbers from 1 to 15, which every type has."""
    fields = move["params"]
    mode = fields.get("quant_pre", "")
    is_integer = dtype is asc.int32 or mode in ("REQ8", "DEQF16", "QS322BF16_PRE")
    sums = asc.int32 if is_integer else asc.float32
    is_to_ub = "sub_block" in fields or "sub_block_id" in fields or bool(fields.get("dual_dst_ctl"))
    target = T.VECIN if is_to_ub else T.GM
    shown = fields.get("sub_block", fields.get("sub_block_id", 0))
    if is_to_ub and not fields.get("dual_dst_ctl"):
        fields = {"sub_block_id": shown} | fields
    source = rng.integers(1, 16, CAPACITY_BYTES[T.CO1] // 4).astype(sums.storage)
    before = random_bytes(rng, room_for(places, dtype, target), dtype)

    def body(gm):
        dst = whole(target, dtype) if is_to_ub else far(gm, dtype)
        fixpipe(dst, whole(T.CO1, sums), fields, is_to_ub)

    found = after(body, {T.CO1: source, target: before}, target)
    results = as_codes(source, dtype)
    expected = moved(places, elements_of(before, dtype), elements_of(results.view(np.uint8), dtype))
    np.testing.assert_array_equal(elements_of(found[shown] if is_to_ub else found, dtype), expected)


def as_codes(numbers, dtype):
    if dtype is not asc.hifloat8:
        return numbers.astype(dtype.storage)
    values = ascendsim.decode_hifloat8(np.arange(256, dtype=np.uint8))
    return (numbers[..., None] == values).argmax(axis=-1).astype(np.uint8)


def test_move(move):
    """Each round has other data, so that no misplaced element can be right by chance for long."""
    dtype = as_dtype(move["dtype"])
    places = places_of(move)
    op = move["op"]
    for seed in range(3):
        rng = np.random.default_rng(seed)
        if op == "fixpipe":
            check_fixpipe(move, dtype, places, rng)
        elif op.startswith("load"):
            check_copy(move, dtype, places, rng, T.A1, T.B2)
            if op == "load_2d_v2":
                check_copy(move, dtype, places, rng, T.A1, T.A2)
        else:
            check_copy(move, dtype, places, rng, T.GM, T.A1)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def run_chain(c, a, b, garbage, steps, dtype):
    sums = c.dtype
    half_of_l1 = CAPACITY_BYTES[T.A1] // 2
    tensors = {
        "a": far(a, dtype),
        "b": far(b, dtype),
        "c": asc.GlobalTensor(c),
        "A1": asc.LocalTensor(asc.uint8, T.A1, 0, half_of_l1).reinterpret_cast(dtype),
        "B1": asc.LocalTensor(asc.uint8, T.B1, half_of_l1, half_of_l1).reinterpret_cast(dtype),
        "A2": whole(T.A2, dtype),
        "B2": whole(T.B2, dtype),
        "CO1": whole(T.CO1, sums),
    }
    spread_garbage(garbage)
    for step in steps:
        drain_pipes()
        if step["op"] == "mmad":
            asc.mmad(tensors["CO1"], tensors["A2"], tensors["B2"], asc.MmadParams(**step["params"]))
            continue
        dst = tensors[step["dst"]][step.get("dst_offset", 0) :]
        src = tensors[step["src"]][step.get("src_offset", 0) :] if "src" in step else None
        call(step["op"], dst, src, step["params"])


def spread_garbage(garbage):
    """Fills L1, L0A, L0B and L0C with defined bytes, so that a wrong chain runs to its end."""
    l1 = whole(T.A1)
    asc.data_copy(l1, far(garbage), CAPACITY_BYTES[T.A1])
    drain_pipes()
    everything = asc.LoadData2DParamsV2(0, 0, 16, 8, 16, 16)
    asc.load_data(whole(T.A2), l1, everything)
    asc.load_data(whole(T.B2), l1, everything)
    drain_pipes()
    asc.mmad(whole(T.CO1, asc.int32), whole(T.A2), whole(T.B2), asc.MmadParams(256, 256, 32))


def test_chain(chain):
    dtype = as_dtype(chain["dtype"])
    m, n, k = chain["mnk"]
    rng = np.random.default_rng(0)
    a = rng.integers(-3, 4, (m, k))
    b = rng.integers(-3, 4, (k, n))
    stored_a = np.ascontiguousarray(as_codes(a.T if chain["a_transposed"] else a, dtype))
    stored_b = np.ascontiguousarray(as_codes(b.T if chain["b_transposed"] else b, dtype))
    garbage = rng.integers(0, 256, CAPACITY_BYTES[T.A1], dtype=np.uint8)
    c = np.full((m, n), 12345, np.int32 if dtype.is_int() else np.float32)
    is_right = chain["c_equals_a_times_b"]
    # The checks might stop a wrong chain before it has a result.
    with warnings.catch_warnings(), ascendsim.Simulator(checks=is_right):
        # A chain may be doubtful on purpose, and nothing reads the garbage in L0C.
        warnings.simplefilter("ignore", ascendsim.KernelWarning)
        run_chain[1](c, stored_a, stored_b, garbage, chain["steps"], dtype)
    assert np.array_equal(c, a @ b) == is_right
