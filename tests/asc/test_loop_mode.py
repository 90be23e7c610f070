"""Loop mode, against a model that makes each repetition byte by byte."""

import itertools

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from copy_bench import ALL, KERNEL_TYPES, around_ub, floats, launch, random_elements, tile
from harness import fault

LOADS = asc.DataCopyMVType.OUT_TO_UB
STORES = asc.DataCopyMVType.UB_TO_OUT


def looped(direction, fields, copy, *arguments):
    asc.set_loop_mode_para(asc.LoopModeParams(*fields), direction)
    copy(*arguments)
    asc.reset_loop_mode_para(direction)


def whole_blocks(elements, size):
    return asc.align_up(elements * size, 32) // size


@pytest.mark.parametrize("seed", range(60))
def test_loop_mode_agrees_with_a_model(seed):
    """The model counts in elements."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["int8", "int16", "float32"]))
    size = dtype.itemsize
    loads, compact, adds = (rng.random(3) < 0.5).tolist()
    inner, outer, bursts = rng.integers(1, 4, 3).tolist()
    length = int(rng.integers(1, 40))
    gm_gap = int(rng.integers(0, 9))
    ub_gap = 0 if compact else int(rng.integers(0, 2))
    left, right = rng.integers(0, 4, 2).tolist() if loads and not compact else (0, 0)
    row = length if compact else whole_blocks(left + length + right, size)
    pitch = row + ub_gap * 32 // size
    ub_span = whole_blocks(bursts * pitch, size)
    gm_span = bursts * (length + gm_gap) + int(rng.integers(0, 5))
    ub_steps = (ub_span, inner * ub_span) if seed % 3 else (outer * ub_span, ub_span)
    gm_steps = [gm_span, inner * gm_span] if seed % 4 else [outer * gm_span, gm_span]
    if loads and seed % 5 == 0:
        gm_steps = rng.integers(0, 3, 2).tolist()
    old_near = random_elements(rng, 9 * ub_span, dtype) // 2
    old_far = random_elements(rng, 9 * gm_span + 1, dtype) // 2

    near = old_near.copy()
    far = old_far.copy()
    for a, b in itertools.product(range(inner), range(outer)):
        base = a * ub_steps[0] + b * ub_steps[1]
        if loads and compact:
            near[base : base + ub_span] = 101
        for burst in range(bursts):
            in_ub = near[base + burst * pitch :][:row]
            in_gm = far[1 + a * gm_steps[0] + b * gm_steps[1] + burst * (length + gm_gap) :]
            if loads:
                in_ub[:] = 101
                in_ub[left : left + length] = in_gm[:length]
            elif adds:
                in_gm[:length] += in_ub[:length]
            else:
                in_gm[:length] = in_ub[:length]

    def body(local, gm):
        mode = asc.PaddingMode(compact)
        src, dst = (gm_steps, ub_steps) if loads else (ub_steps, gm_steps)
        fields = (inner, outer, src[0] * size, dst[0] * size, src[1] * size, dst[1] * size)
        if loads:
            params = asc.DataCopyExtParams(bursts, length * size, gm_gap * size, ub_gap)
            padding = asc.DataCopyPadExtParams(local.dtype, True, left, right, 101)
            looped(LOADS, fields, asc.data_copy_pad, local, gm[1:], params, padding, mode)
            return
        params = asc.DataCopyExtParams(bursts, length * size, ub_gap, gm_gap * size)
        if adds:
            asc.set_atomic_add(local.dtype)
        looped(STORES, fields, asc.data_copy_pad, gm[1:], local, params, None, mode)
        asc.set_atomic_none()

    found = around_ub(body, old_near, old_far, kernel_type=KERNEL_TYPES[seed % 2])
    np.testing.assert_array_equal(found[0], near)
    np.testing.assert_array_equal(found[1], far)


def test_each_direction_has_its_own_loops_and_nd_copies_have_none():
    def body(local, gm):
        asc.set_loop_mode_para(asc.LoopModeParams(2, 1, 64, 32), LOADS)
        asc.data_copy(local, gm, 8)
        asc.data_copy(local[32:], gm, asc.NdDmaParams(asc.NdDmaLoopInfo([1], [1], [8])))
        asc.pipe_barrier(ALL)
        asc.data_copy(gm[32:], local, 8)
        asc.reset_loop_mode_para(LOADS)

    near, far, profile = around_ub(body, np.zeros(64, np.float32), floats(64))
    assert near.tolist() == [*range(8), *range(16, 24), *[0] * 16, *range(8), *[0] * 24]
    assert far.tolist() == [*range(32), *range(8), *range(40, 64)]
    assert "copies in loop mode" in profile.assumed_timings


@pytest.mark.parametrize(
    ("kind", "direction", "fields", "words"),
    [
        ("bounds", LOADS, (2, 2, 32, 32, 4064, 64), "reads.* in GM"),
        ("bounds", LOADS, (2, 2, 32, 32, 64, 4064), "reset_loop_mode_para"),
        ("bounds", STORES, (2, 2, 32, 32, 64, 4064), "writes.* in GM"),
        ("argument", LOADS, (2, 2, 32, 32, 64, 32), "over each other"),
        ("argument", STORES, (2, 1, 32, 28), "over each other"),
        ("argument", LOADS, (2**21 - 1, 2**21 - 1), "over each other"),
        ("capacity", STORES, (2**21 - 1, 2**21 - 1, 0, 32, 0, 2**26), "bursts"),
        ("argument", LOADS, (2**21, 1), "loop1_size"),
        ("alignment", LOADS, (2, 1, 32, 48), "dst_stride"),
        ("alignment", STORES, (2, 1, 48, 32), "src_stride"),
    ],
)
def test_refusals(kind, direction, fields, words):
    def body(local, gm):
        tensors = (local, gm) if direction is LOADS else (gm, local)
        looped(direction, fields, asc.data_copy, *tensors, 8)

    fault(kind, around_ub, body, floats(), floats(), match=words)


def test_a_forgotten_reset_and_a_size_of_zero_are_named():
    def forgets():
        asc.set_loop_mode_para(asc.LoopModeParams(2, 1), STORES)

    with pytest.warns(ascendsim.KernelWarning, match="still on"):
        launch(forgets)
    with pytest.warns(ascendsim.KernelWarning, match="copies nothing"):
        near, _, _ = around_ub(
            lambda *t: looped(LOADS, (2,), asc.data_copy, *t, 8), floats(), floats() + 1
        )
    assert (near == floats()).all()


def test_the_last_repetition_races_in_ub_and_its_padding_is_undefined():
    def kernel(x, first, count):
        local = tile()
        short = asc.DataCopyExtParams(1, 28)
        looped(LOADS, (2, 2, 32, 64, 64, 128), asc.data_copy_pad, local, asc.GlobalTensor(x), short)
        if count:
            asc.pipe_barrier(ALL)
            params = asc.DataCopyExtParams(1, 4 * count)
            asc.data_copy_pad(asc.GlobalTensor(x), local[first:], params)
        else:
            asc.duplicate(local[first:], 0.0, 8)

    launch(kernel, floats(), 40, 0)
    fault("race", launch, kernel, floats(), 48, 0)
    launch(kernel, floats(), 48, 7)
    fault("undefined", launch, kernel, floats(), 48, 8, match="padding")


def test_cores_may_interleave_their_stores_and_must_fill_the_output():
    def kernel(y, distance, filled=8):
        local = tile()
        asc.duplicate(local, asc.get_block_idx(), filled)
        asc.pipe_barrier(ALL)
        mine = asc.GlobalTensor(y)[asc.get_block_idx() * distance :]
        looped(STORES, (2, 3, 0, 64, 0, 160), asc.data_copy, mine, local, 8)

    y = np.full((3, 5, 8), 9, np.float32)
    launch(kernel, y, 8, cores=2)
    assert (y == np.array([0, 1, 0, 1, 9])[:, None]).all()
    fault("race", launch, kernel, y, 7, cores=2)
    fault("undefined", launch, kernel, y, 8, 7, match="reaches y")
    blank = ascendsim.empty(120, np.float32)
    fault("undefined", launch, kernel, blank, 8, cores=2, match="24 of the 120")


@pytest.mark.parametrize("is_last_core_apart", [True, False])
def test_one_racing_byte_is_found_among_thousands_of_ordered_runs(is_last_core_apart):
    def kernel(y):
        local = asc.LocalTensor(asc.uint8, tile_size=512)
        y_gm = asc.GlobalTensor(y)
        asc.duplicate(local, 1, 512)
        if asc.get_block_idx() == 1:
            asc.pipe_barrier(ALL)
            first = 1999 if is_last_core_apart else 1998
            asc.data_copy_pad(local, y_gm[first:], asc.DataCopyExtParams(1, 1))
            return
        for _ in range(2):
            asc.pipe_barrier(ALL)
            bytes_apart = asc.DataCopyExtParams(10, 1, 0, 1)
            looped(STORES, (10, 10, 0, 20, 0, 200), asc.data_copy_pad, y_gm, local, bytes_apart)

    y = np.zeros(2000, np.uint8)
    if is_last_core_apart:
        launch(kernel, y, cores=2)
        assert y.tolist() == [1, 0] * 1000
    else:
        fault("race", launch, kernel, y, cores=2, match=r"\[1998, 1999\)")
