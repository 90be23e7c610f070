"""Sorts and merges, against Python's own stable sort and a merge by hand."""

import math

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from harness import assert_same, fault, in_ub, scratch

SPECIAL = [math.inf, -math.inf, math.nan, 6e-8]


def scores(rng, count, dtype):
    """With many ties."""
    values = rng.integers(-20, 20, count).astype(dtype)
    values[rng.integers(0, count, 4)] = SPECIAL
    return values


def best_first(values, largest=True):
    sign = -1 if largest else 1
    numbers = [float(value) for value in values]
    keys = [(0, 0) if math.isnan(x) else (1, sign * x) for x in numbers]
    return sorted(range(len(keys)), key=keys.__getitem__)


def as_records(values, indices):
    records = np.zeros(len(values) * 8 // values.itemsize, values.dtype)
    records[:: 8 // values.itemsize] = values
    records.view(np.uint32)[1::2] = indices
    return records


@pytest.mark.parametrize("runs", [1, 2, 5, 7, 17, 22, 255])
def test_sort(runs):
    rng = np.random.default_rng(runs)
    values = scores(rng, 32 * runs, ("float32", "float16")[runs % 2])
    indices = rng.integers(0, 1 << 32, values.size, dtype=np.uint32)

    def body(full, partial, x, index):
        asc.sort(full, x, index, partial, runs, is_full_sort=True)
        asc.sort32(partial, x, index, runs)

    room = as_records(values, 0)
    full, partial, _, _ = in_ub(body, room, room, values, indices)
    order = best_first(values)
    assert full.tobytes() == as_records(values[order], indices[order]).tobytes()
    order = [at + k for at in range(0, values.size, 32) for k in best_first(values[at : at + 32])]
    assert partial.tobytes() == as_records(values[order], indices[order]).tobytes()


def merged(lists, suspends):
    """The index of each record in the order taken, and how many each list gave."""
    taken = [0] * 4
    order = []
    while open_lists := [k for k, x in enumerate(lists) if taken[k] < len(x)]:
        k = open_lists[best_first([lists[k][taken[k]] for k in open_lists])[0]]
        order.append(sum(map(len, lists[:k])) + taken[k])
        taken[k] += 1
        if suspends and taken[k] == len(lists[k]):
            break
    return order, taken


def merge_in_ub(lists, suspends):
    values = np.concatenate(lists)
    records = as_records(values, np.arange(values.size))
    lengths = [len(x) for x in lists]
    counts = [0] * 4

    def body(dst, src):
        starts = [asc.get_sort_offset(sum(lengths[:k]), src.dtype) for k in range(len(lists))]
        sources = asc.MrgSortSrcList(src.dtype, *(src[start] for start in starts))
        asc.mrg_sort(dst, sources, lengths, counts, (1 << len(lists)) - 1, 1, suspends)

    return in_ub(body, np.zeros_like(records), records)[0].view(np.uint32)[1::2].tolist(), counts


@pytest.mark.parametrize("seed", range(12))
def test_mrg_sort(seed):
    rng = np.random.default_rng(seed)
    dtype = ("float32", "float16")[seed // 6]
    unsorted = [scores(rng, int(rng.integers(1, 60)), dtype) for _ in range(2 + seed % 3)]
    lists = [values[best_first(values)] for values in unsorted]
    suspends = seed % 2 == 1
    order, taken = merged(lists, suspends)
    found, counts = merge_in_ub(lists, suspends)
    assert found == order + [0] * (len(found) - len(order))
    assert counts == (taken if suspends else [0] * 4)


def test_a_merge_does_not_sort_its_lists():
    lists = [np.float32([1, 9, 3]), np.float32([5, 0, 7])]
    with pytest.warns(ascendsim.KernelWarning, match="not in descending order"):
        assert merge_in_ub(lists, False)[0] == merged(lists, False)[0]


def test_an_undefined_score_spoils_its_own_run_alone():
    def body(dst, x, index, run):
        ragged = scratch(256)
        records = scratch(512)
        asc.copy(ragged, x, 63)
        asc.sort32(records, ragged, index, 2)
        asc.copy(dst, records[64 * run :], 2)

    arrays = np.zeros(8, np.float32), np.arange(64, dtype=np.float32), np.zeros(64, np.uint32)
    assert in_ub(lambda *t: body(*t, 0), *arrays)[0][0] == 31
    fault("undefined", in_ub, lambda *t: body(*t, 1), *arrays)


@pytest.mark.parametrize(
    ("dtype", "count", "index_type", "descends", "reuses"),
    [
        ("uint8", 700, None, False, False),
        ("int8", 300, "int64", True, True),
        ("uint16", 257, "int32", False, True),
        ("bfloat16", 90, None, True, False),
        ("float32", 290, None, False, False),
    ],
)
def test_radix_sort(dtype, count, index_type, descends, reuses):
    rng = np.random.default_rng(count)
    values = rng.choice(rng.integers(-30000, 30000, count // 2) | 1, count).astype(dtype)
    given = rng.integers(0, 1 << 30, count).astype(index_type or "uint32")
    config = asc.adv.SortConfig(is_descend=descends)

    def body(dst, dst_index, src, src_index):
        asc.adv.sort(dst, src, count, dst_index, index_type and src_index, None, reuses, config)

    found, indices, after, _ = in_ub(body, values * 0, given * 0, values, given)
    order = best_first(values, largest=descends)
    assert_same(found, values[order])
    assert_same(indices, given[order] if index_type else order)
    assert reuses or after.tobytes() == values.tobytes()


@pytest.mark.parametrize("descends", [False, True])
def test_merge_sort(descends):
    values = np.random.default_rng(0).integers(1, 40, 160).astype(np.float16)
    config = asc.adv.SortConfig(asc.adv.SortType.MERGE_SORT, descends)

    def body(dst, index, src):
        asc.adv.sort(dst, src, 160, index, config=config)

    found, indices, after = in_ub(body, np.zeros(640, np.float16), np.zeros(160, np.uint32), values)
    order = best_first(values, largest=descends)
    assert_same(found[:160], values[order])
    assert_same(indices, order)
    assert_same(after, values if descends else -values)


@pytest.mark.parametrize("seed", range(6))
def test_top_k(seed):
    rng = np.random.default_rng(seed)
    is_small = seed % 3 == 0
    largest = seed < 3
    rows = 260 if is_small else 3
    inner = 32 if is_small else 32 * int(rng.integers(1, 8))
    k = int(rng.integers(1, min(inner, 12 if is_small else 90)))
    values = scores(rng, rows * inner, ("float32", "float16")[seed % 2]).reshape(rows, inner)
    mode = asc.adv.TopKMode.TOPK_NSMALL if is_small else asc.adv.TopKMode.TOPK_NORMAL
    pitches = [k if is_small else asc.align_up(k, 32 // size) for size in (values.itemsize, 4)]

    def body(best, index, x):
        asc.adv.top_k(
            best, index, x, None, k, asc.adv.TopKInfo(rows, inner, inner), largest, mode=mode
        )

    outputs = np.zeros((rows, pitches[0]), values.dtype), np.zeros((rows, pitches[1]), np.int32)
    best, indices, after = in_ub(body, *outputs, values)
    order = np.array([best_first(row, largest)[:k] for row in values])
    assert_same(indices[:, :k], order)
    assert_same(best[:, :k], np.take_along_axis(values, order, axis=1))
    assert_same(after, values)


def test_a_record_takes_eight_bytes():
    assert asc.get_sort_len(5) == 10
    assert asc.get_sort_len(5, asc.float16) == 20


def test_no_counts_come_without_a_suspended_merge():
    def body(x):
        x.set_value(0, asc.get_mrg_sort_result()[0])

    fault("undefined", in_ub, body, np.zeros(8, np.uint32))
