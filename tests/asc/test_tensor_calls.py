"""Tensor calls and register accesses that are not rows of the element-wise table."""

from functools import partial

import numpy as np
import pytest

import ascendsim
import rms_reference
import sum_across_cores
from ascendsim import asc
from ascendsim.asc import reg
from harness import assert_same, fault, in_ub

X = ascendsim.sample(8192, "float32")
ZEROS = np.zeros_like(X)


def test_the_mask_and_repeat_form():
    params = asc.BinaryRepeatParams(2, 1, 0, 17, 8, 1)
    for mask, lanes in ((20, range(20)), ([0x5555555555555555, 0], range(0, 64, 2))):
        expected = ZEROS.copy()
        for repeat in range(3):
            for block, place in (divmod(lane, 8) for lane in lanes):
                expected[8 * (17 * repeat + 2 * block) + place] = (
                    X[8 * (8 * repeat + block) + place] + X[8 * repeat + place]
                )
        add = partial(asc.add, mask=mask, repeat_times=3, repeat_params=params)
        assert_same(in_ub(add, ZEROS, X, X)[0], expected)


@pytest.mark.parametrize("count", [1, 64, 100, 190, 256, 257, 4096, 8000])
def test_reduce_sum_keeps_the_vendors_order(count):
    v, tree = rms_reference.padded(X[:count], 8192).reshape(-1, 64), rms_reference.tree
    expected = tree((v[0] + v[1]) + (v[2] + v[3])) if count <= 256 else tree(tree(v))
    result = in_ub(lambda y, x, work: asc.reduce_sum(y, x, work, count), ZEROS, X, ZEROS)[0]
    assert_same(result[:2], [expected, 0])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_give_the_first_index(name, dtype):
    x = np.tile(X[:700].astype(dtype), 3)
    y = in_ub(lambda y, x: getattr(asc, f"reduce_{name}")(y, x, x, 2000, True), x * 0, x)[0]
    assert (y[0], y.view(f"u{y.itemsize}")[1]) == (getattr(x, name)(), getattr(x, f"arg{name}")())


def test_reductions_by_repeat():
    rows = X[:256].reshape(4, 64)[:, :40]
    order = asc.ReduceOrder.ORDER_INDEX_VALUE
    y = in_ub(lambda y, x: asc.whole_reduce_max(y, x, 40, 4, 1, 1, 8, order), ZEROS, X)[0][:8]
    assert_same(y[1::2], rows.max(1))
    assert_same(y[::2].view(np.int32), rows.argmax(1))
    assert_same(
        in_ub(lambda y, x: asc.block_reduce_min(y, x, 4, 64, 1, 1, 8), ZEROS, X)[0][:32],
        X[:256].reshape(-1, 8).min(1),
    )


def test_compare_then_select_on_a_ragged_count():
    def body(y, x, bits):
        asc.compare_scalar(bits, x, 0.5, asc.CMPMODE.GT, 320)
        asc.select(y, bits, x, -7.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 300)

    assert_same(
        in_ub(body, ZEROS, X, np.zeros(64, np.uint8))[0][:301],
        [*np.where(X[:300] > 0.5, X[:300], -7), 0],
    )


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_gather_scatter_and_brcb(dtype):
    x, order = X[:200].astype(dtype), np.random.default_rng(0).permutation(200)
    offsets = (order * x.itemsize).astype(np.uint32)
    assert_same(in_ub(lambda y, x, i: asc.gather(y, x, i, 0, 200), x * 0, x, offsets)[0], x[order])
    assert_same(in_ub(lambda y, x, i: asc.scatter(y, x, i, 0, 200), x * 0, x, offsets)[0][order], x)
    spread = x[:16].repeat(32 // x.itemsize)
    assert_same(
        in_ub(lambda y, x: asc.brcb(y, x, 2, asc.BrcbRepeatParams()), spread * 0, x)[0], spread
    )


WORDS = np.arange(256, dtype=np.uint16)
LOADS = {
    "BRC_B16": WORDS[:1].repeat(128),
    "US_B16": WORDS[:64].repeat(2),
    "DS_B16": WORDS[::2],
    "BLK": np.tile(WORDS[:16], 8),
    "E2B_B16": WORDS[:8].repeat(16),
    "UNPACK_B16": WORDS[:64].astype(np.uint32).view(np.uint16),
    "UNPACK4_B8": WORDS.view(np.uint8)[:64].astype(np.uint32).view(np.uint16),
}


@pytest.mark.parametrize("name", LOADS)
@pytest.mark.filterwarnings("ignore:.*UNPACK:ascendsim.KernelWarning")
def test_load_patterns(name):
    @asc.vf
    def move(y, x):
        reg.load_align(value := reg.RegTensor(asc.uint16), x, reg.LoadDist[name])
        reg.store_align(y, value, reg.create_mask(asc.uint16))

    assert_same(in_ub(move, WORDS[:128] * 0, WORDS)[0], LOADS[name])


@pytest.mark.parametrize("flush", [True, False])
def test_unaligned_streams(flush):
    @asc.vf
    def shift(y, x):
        value, loads, stores, x, y = (
            reg.RegTensor(asc.float32),
            reg.UnalignReg(),
            reg.UnalignReg(),
            x[3:],
            y[1:],
        )
        reg.load_unalign_pre(loads, x)
        for _ in asc.range(4):
            reg.load_unalign(value, loads, x, 50)
            reg.store_unalign(y, value, stores, 50)
        if flush:
            reg.store_unalign_post(y, stores)

    if flush:
        assert_same(in_ub(shift, ZEROS, X)[0][:202], [0, *X[3:203], 0])
    else:
        assert "store_unalign_post" in fault("undefined", in_ub, shift, ZEROS, X)


def test_squeezed_stores_append():
    @asc.vf
    def keep_positive(y, x):
        value, every, positive = (
            reg.RegTensor(asc.float32),
            reg.create_mask(asc.float32),
            reg.MaskReg(),
        )
        reg.clear_spr()
        for at in asc.range(0, 256, 64):
            reg.load_align(value, x[at:])
            reg.compares(positive, value, 0.0, every, asc.CMPMODE.GT)
            reg.store_squeezed(y, value, positive)

    sizes, kept = [], X[:256][X[:256] > 0]
    y = in_ub(lambda y, x: (keep_positive(y, x), sizes.append(asc.get_spr())), ZEROS, X)[0]
    assert sizes == [kept.nbytes]
    assert_same(y[: len(kept) + 1], [*kept, 0])


def test_printing_takes_no_time_and_hides_nothing(capsys):
    @asc.vf
    def show(x, printing):
        reg.load_align(value := reg.RegTensor(asc.int32), x)
        if printing:
            reg.print_register(value, "v")
        reg.store_align(x, value, reg.update_mask(asc.int32, 8))

    with ascendsim.Simulator() as simulator:
        for on in (True, False):
            in_ub(
                lambda x, on=on: (show(x, on), on and asc.dump_tensor(x, "after", 3)),
                np.arange(8, dtype=np.int32),
            )
    text = capsys.readouterr().out
    assert "v (int32): [" in text and "core 0 after t0 (int32): [0 1 2]" in text
    assert simulator.profiles[0].cycles == simulator.profiles[1].cycles


def test_sums_across_cores_and_a_fill():
    x, first, second = (
        np.arange(50_000, dtype=np.float32) % 7,
        np.zeros(1, np.float32),
        ascendsim.empty(1, np.float32),
    )
    sum_across_cores.with_atomics[5](first, x)
    sum_across_cores.with_a_barrier[5](second, ascendsim.empty(5, np.float32), x)
    assert first[0] == second[0] == x.sum()
    asc.jit(lambda y: asc.init_global_memory(asc.GlobalTensor(y), 3001, 7))[1](
        filled := ascendsim.empty(3001, np.int16)
    )
    assert (filled == 7).all()


@pytest.mark.parametrize(
    ("head", "index"), [([1, 2, 9, 9], 2), ([-0.0, -1, -1, 0.0], 3), ([1, np.inf, 2, 3], 1)]
)
def test_the_index_of_a_maximum_in_place_with_signed_zeros_and_saturation(head, index):
    def body(x, y):
        asc.set_ctrl_spr(0, 48, 48)
        asc.whole_reduce_max(y, x, 64, 1, 1, 1, 8, is_set_mask=True)
        asc.reduce_max(x, x, y, 64, True)

    x = np.float16(head + [-5] * 60)
    assert [y.view(np.uint16)[1] for y in in_ub(body, x, x)] == [index, index]


def test_a_copy_within_ub_may_not_overlap_itself():
    fault("race", in_ub, lambda x: asc.data_copy(x[8:], x, 512), np.zeros(1024, np.float32))
