"""N-D copies and the slice form, against NumPy's padding and indexing."""

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from copy_bench import ALL, KERNEL_TYPES, around_ub, floats, launch, random_elements, tile
from harness import fault


def nd(src_strides, dst_strides, sizes, *paddings, value=0):
    return asc.NdDmaParams(asc.NdDmaLoopInfo(src_strides, dst_strides, sizes, *paddings), value)


def places(sizes, strides):
    return np.tensordot(strides, np.indices(sizes), 1)


@pytest.mark.parametrize("seed", range(60))
def test_an_nd_copy_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["int8", "float16", "uint32", "int64"])
    rank = rng.integers(1, 6)
    sizes = rng.integers(1, 4 if rank > 2 else 20, rank)
    before, after = rng.integers(0, 2 if rank > 3 else 4, (2, rank)) * rng.integers(0, 2, (2, rank))
    padded = before + sizes + after
    src_strides = rng.choice([0, 1, 2, 3, 20, 67], rank)
    dst_strides = np.zeros(rank, int)
    reach = 1
    for axis in rng.permutation(rank):
        dst_strides[axis] = reach + rng.integers(0, 3)
        reach += (padded[axis] - 1) * dst_strides[axis]
    is_nearest = dtype != "int64" and rng.random() < 0.5
    value = 0 if dtype == "int64" else 111
    source = random_elements(rng, places(sizes, src_strides).max() + 4, dtype)
    old = random_elements(rng, asc.align_up(int(reach), 32), dtype)

    data = source[3:][places(sizes, src_strides)]
    widths = list(zip(before, after, strict=True))
    expected = old.copy()
    if is_nearest:
        expected[places(padded, dst_strides)] = np.pad(data, widths, "edge")
    else:
        expected[places(padded, dst_strides)] = np.pad(data, widths, constant_values=value)

    def body(near, far):
        params = nd(src_strides, dst_strides, sizes, before, after, value=value)
        asc.data_copy(near, far[3:], params, config=asc.NdDmaConfig(is_nearest))

    actual, _, _ = around_ub(body, old, source, kernel_type=KERNEL_TYPES[seed % 2])
    np.testing.assert_array_equal(actual, expected)


def load(params, config=None, first=0):
    launch(lambda x: asc.data_copy(tile()[first:], asc.GlobalTensor(x), params, config), floats())


@pytest.mark.parametrize(
    ("kind", "params", "words"),
    [
        ("bounds", nd([1, 33], [1, 32], [2, 32], [0, 0], [0, 0]), "reads"),
        ("bounds", nd([1, 32], [1, 32], [32, 32], [0, 0], [0, 1]), "writes"),
        ("argument", nd([1, 8], [1, 8], [8, 2], [1, 0], [0, 0]), "two elements to one place"),
        ("argument", nd([1, 8], [8, 0], [8, 2]), "two elements to one place"),
        ("argument", nd([1, 8], [2, 3], [3, 2]), "does not step over"),
        ("argument", nd([1] * 6, [1] * 6, [1] * 6), "number of axes"),
        ("argument", nd([1, 8], [1], [8, 2]), "lengths"),
        ("argument", nd([1], [1], [8], [256], [0]), "loop_lp_size"),
        ("argument", nd([-1], [1], [8]), "loop_src_stride"),
        ("argument", nd(1, 1, 8), "each axis"),
    ],
)
def test_refusals(kind, params, words):
    fault(kind, load, params, match=words)


def test_more_refusals():
    plain = nd([1], [1], [8])
    fault("alignment", load, plain, first=1)
    fault("argument", launch, lambda x: asc.data_copy(asc.GlobalTensor(x), tile(), plain), floats())
    fault("argument", launch, lambda x: asc.data_copy(tile(), asc.GlobalTensor(x), 8, 8), floats())
    words = np.zeros(8, np.int64)
    nearest = asc.NdDmaConfig(is_nearest_value_mode=True)
    fault("argument", around_ub, lambda *t: asc.data_copy(*t, plain, nearest), words, words)
    fault("argument", around_ub, lambda *t: asc.data_copy(*t, plain, cfg=nearest), words, words)


def test_only_the_written_elements_race_or_are_defined():
    def kernel(x, first, is_synced):
        local = tile()
        asc.data_copy(local, asc.GlobalTensor(x), nd([1, 8], [1, 16], [8, 4]))
        if is_synced:
            asc.pipe_barrier(ALL)
            asc.data_copy(asc.GlobalTensor(x), local[first:], 8)
        else:
            asc.duplicate(local[first:], 0.0, 8)

    launch(kernel, floats(), 8, False)
    fault("race", launch, kernel, floats(), 16, False)
    launch(kernel, floats(), 16, True)
    fault("undefined", launch, kernel, floats(), 8, True)


def test_only_the_elements_that_are_read_race_with_another_core():
    def kernel(x, written):
        x_gm = asc.GlobalTensor(x)
        local = tile()
        if asc.get_block_idx() == 0:
            asc.data_copy(local, x_gm, nd([2, 16, 100], [1, 3, 9], [3, 3, 2]))
        else:
            asc.duplicate(local, 0.0, 8)
            asc.pipe_barrier(ALL)
            asc.data_copy_pad(x_gm[written:], local, asc.DataCopyExtParams(1, 4))

    launch(kernel, floats(), 135, cores=2)
    fault("race", launch, kernel, floats(), 136, cores=2)


@pytest.mark.parametrize("is_nearest", [False, True])
def test_unwritten_gm_stays_undefined_and_spreads_to_its_padding(is_nearest):
    def kernel(y, work, used):
        local = tile()
        config = asc.NdDmaConfig(is_nearest, 0, 1)
        asc.data_copy(local, asc.GlobalTensor(work), nd([5000], [8], [2]), config)
        asc.pipe_barrier(ALL)
        asc.data_copy_pad(asc.GlobalTensor(y), local[8 * used :], asc.DataCopyExtParams(1, 4))

    def run(used):
        work = ascendsim.empty(5001, np.float32)
        work[:5000] = 1
        return fault("undefined", launch, kernel, floats(), work, used)

    assert "never written" in run(0)  # Only the end of the launch objects.
    assert "reaches y" in run(1)
    assert ("reaches y" in run(2)) == is_nearest


@pytest.mark.parametrize("writer", [0, 1])
def test_the_cache_must_be_emptied_before_changed_bytes_are_read_again(writer):
    def kernel(x, written, empties):
        x_gm = asc.GlobalTensor(x)
        local = tile()
        params = nd([1, 16], [1, 8], [8, 4])
        asc.data_copy(local, x_gm, params)
        asc.sync_all()
        if asc.get_block_idx() == writer:
            asc.data_copy(x_gm[written:], local, 8)
        asc.sync_all()
        if empties:
            asc.nd_dma_dci()
        if asc.get_block_idx() == 0:
            asc.data_copy(local, x_gm, params)

    launch(kernel, floats(), 16, True, cores=2)
    launch(kernel, floats(), 8, False, cores=2)
    fault("race", launch, kernel, floats(), 16, False, cores=2, match="nd_dma_dci")


def test_a_write_before_both_reads_leaves_the_cache_fresh():
    def kernel(x):
        local = tile()
        asc.duplicate(local, 1.0, 64)
        asc.pipe_barrier(ALL)
        asc.data_copy(asc.GlobalTensor(x), local, 64)
        for _ in range(2):
            asc.pipe_barrier(ALL)
            asc.data_copy(local, asc.GlobalTensor(x), nd([1], [1], [64]))

    assert launch(kernel, floats()).assumed_timings == ["N-D copies"]


def test_a_dense_copy_takes_the_usual_time_and_a_transpose_longer():
    def cycles(params):
        def kernel(x):
            asc.data_copy(tile(16384), asc.GlobalTensor(x), params)

        return launch(kernel, floats(16384)).cycles

    usual = cycles(16384)
    assert cycles(nd([1, 128], [1, 128], [128, 128])) == pytest.approx(usual + 8, abs=1)
    assert cycles(nd([128, 1], [1, 128], [128, 128])) > usual + 3000
    assert cycles(nd([0], [1], [16384])) >= usual


@pytest.mark.parametrize("seed", range(12))
def test_slices_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    pieces, rows, blocks, gap, skip, start = rng.integers(1, 4, 6).tolist()
    length = 8 * blocks
    columns = [start + k * (length + gap) + i for k in range(pieces) for i in range(length)]
    far_shape = (1 + rows * (skip + 1), columns[-1] + 3)
    chosen = np.ix_(range(1, far_shape[0], skip + 1), columns)
    far_slices = [
        asc.SliceInfo(start, columns[-1], gap, blocks, far_shape[1]),
        asc.SliceInfo(1, far_shape[0] - 1, skip, 1, far_shape[0]),
    ]
    near_slices = [asc.SliceInfo(0, len(columns) - 1, 0, blocks), asc.SliceInfo(0, rows - 1, 0, 1)]
    old_near = random_elements(rng, (rows, len(columns)), np.int32)
    old_far = random_elements(rng, far_shape, np.int32)

    def body(near, far):
        near.set_shape_info(asc.ShapeInfo(old_near.shape[::-1]))
        if seed % 2:
            asc.data_copy(near, far, near_slices, far_slices, 2)
        else:
            asc.data_copy(far, near, slice_list1=far_slices, slice_list2=near_slices, dim_value=2)

    near, far, _ = around_ub(body, old_near.reshape(-1), old_far)
    if seed % 2:
        old_near = old_far[chosen]
    else:
        old_far[chosen] = old_near
    np.testing.assert_array_equal(near, old_near.reshape(-1))
    np.testing.assert_array_equal(far, old_far)


def test_slices_have_bounds_and_races():
    def kernel(x, last, size):
        local = tile(32)
        slices = [asc.SliceInfo(0, last, 0, 1, size)]
        asc.data_copy(local, asc.GlobalTensor(x), slices, slices, 1)
        asc.duplicate(local, 0.0, 8)

    fault("race", launch, kernel, floats(), 31, 32)
    fault("bounds", launch, kernel, floats(), 39, 32, match="axis 0")
    fault("bounds", launch, kernel, floats(), 39, 40, match="writes")
