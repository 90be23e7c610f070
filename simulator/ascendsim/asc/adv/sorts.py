"""Sorting a whole tensor, and the k best of each row."""

from enum import Enum
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import (
    FLOATS,
    FLOATS_AND_BFLOAT16,
    INTEGERS_TO_32_BITS,
    Call,
    per_block,
)
from ascendsim.asc.adv.radix import radix_sort, scratch_bytes
from ascendsim.asc.adv.records import INDEX_TYPES, MOST_RUNS, RECORD_BYTES, RUN, extract
from ascendsim.asc.adv.registers import constant, load, load_repeated, registers, where

_WIDE_INTEGERS = (asc.int64, asc.uint64)
_SORTABLE = (*FLOATS_AND_BFLOAT16, *INTEGERS_TO_32_BITS, *_WIDE_INTEGERS)
_MOST_RADIX_SORTED = 0xFFFF  # A histogram counts in 16 bits.
_LONGEST_ROW = 4096
_INDEX_BYTES = 4
# The patterns with which gather_mask takes a field out of records.
_SCORES = {asc.float32: 1, asc.float16: 3}
_INDICES = 2


class SortType(Enum):
    """MERGE_SORT is for float16 and float32, in multiples of 32."""

    RADIX_SORT = 0
    MERGE_SORT = 1


class SortConfig(NamedTuple):
    """How adv.sort sorts."""

    type: SortType = SortType.RADIX_SORT
    is_descend: bool = False


class TopKMode(Enum):
    """TOPK_NSMALL is for rows of 32, and leaves no padding in its results."""

    TOPK_NORMAL = 0
    TOPK_NSMALL = 1


class TopKInfo(NamedTuple):
    """`outter` rows of `inner` elements, a multiple of 32, of which the first n are real."""

    outter: int
    inner: int
    n: int


def sort(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int,
    dst_index: asc.LocalTensor | None = None,
    src_index: asc.LocalTensor | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    config: SortConfig | None = None,
) -> None:
    """A stable sort, by default ascending. dst_index gets src_index, or else positions, in order.

    The radix sort puts a NaN beyond the infinity of its sign, and -0 before +0. The merge sort
    needs 8 bytes of dst for each element; to ascend it flips the signs of src, and leaves them so.
    """
    call = Call("sort")
    config = call.of_type("config", SortConfig() if config is None else config, SortConfig)
    merges = call.of_type("type", config.type, SortType) is SortType.MERGE_SORT
    descends = call.flag("is_descend", config.is_descend)
    reuses_source = call.flag("is_reuse_source", is_reuse_source)
    count = call.whole("count", count)
    dtype = call.dtype("src", src, FLOATS if merges else _SORTABLE)
    call.tensor("src", src, (dtype,), count)
    call.tensor("dst", dst, (dtype,), asc.get_sort_len(count, dtype) if merges else count)
    index_types: tuple[asc.DataType, ...] = INDEX_TYPES
    if src_index is not None:
        if dst_index is None:
            raise call.refusal("src_index is given without dst_index")
        call.tensor("src_index", src_index, INDEX_TYPES + (() if merges else _WIDE_INTEGERS), count)
        index_types = (src_index.dtype,)
    if dst_index is not None:
        call.tensor("dst_index", dst_index, index_types, count)
    call.apart("dst", "src", "src_index", "dst_index")
    call.apart("dst_index", "src", "src_index")
    if not count:
        return

    if merges:
        if count % RUN or count > MOST_RUNS * RUN:
            raise call.refusal(
                f"count is {count}; a merge sort takes a multiple of {RUN}, to {MOST_RUNS * RUN}"
            )
        own_indices = count * _INDEX_BYTES if dst_index is None else 0
        scratch = call.scratch(temp_buffer, asc.uint8, count * RECORD_BYTES + own_indices)
        _merge_sort(dst, src, count, dst_index, src_index, scratch, descends)
        return
    if count > _MOST_RADIX_SORTED:
        raise call.refusal(f"count is {count}; a radix sort takes up to {_MOST_RADIX_SORTED}")
    index_bytes = 0 if dst_index is None else dst_index.dtype.sizeof()
    needed_bytes = scratch_bytes(count, dtype.sizeof(), index_bytes, reuses_source)
    scratch = call.scratch(temp_buffer, asc.uint8, needed_bytes)
    radix_sort(dst, src, count, dst_index, src_index, scratch, reuses_source, descends)


@asc.vf
def _flip_signs(values: asc.LocalTensor, count: int) -> None:
    bits = values.reinterpret_cast(asc.uint16 if values.dtype.bits == 16 else asc.uint32)
    sign = constant(1 << bits.dtype.bits - 1, bits.dtype)
    for at, mask in registers(count, bits.dtype):
        value = load(bits[at:])
        reg.bitwise_xor(value, value, sign, mask)
        reg.store_align(bits[at:], value, mask)


def _merge_sort(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    count: int,
    dst_index: asc.LocalTensor | None,
    src_index: asc.LocalTensor | None,
    scratch: asc.LocalTensor,
    descends: bool,
) -> None:
    records = scratch.reinterpret_cast(src.dtype)
    if dst_index is None:
        dst_index = scratch[count * RECORD_BYTES :].reinterpret_cast(asc.uint32)
    if src_index is None:
        src_index = dst_index.reinterpret_cast(asc.int32)
        asc.create_vec_index(src_index, 0, count)
    if not descends:
        _flip_signs(src, count)
    asc.sort(dst, src, src_index, records, count // RUN, is_full_sort=True)
    extract(dst, dst_index, records, count // RUN)
    if not descends:
        _flip_signs(dst, count)


def top_k(
    dst_value: asc.LocalTensor,
    dst_index: asc.LocalTensor,
    src: asc.LocalTensor,
    src_index: asc.LocalTensor | None,
    k: int,
    info: TopKInfo,
    is_largest: bool = True,
    finish: asc.LocalTensor | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    mode: TopKMode = TopKMode.TOPK_NORMAL,
) -> None:
    """The k largest or smallest of each row, in order, with their int32 indices.

    A row's padding is sorted too, so fill it with the infinity that loses. Ties keep their order,
    and NaN comes first. Each row of a result is padded to 32 bytes. A row whose byte in `finish` is
    not 0 gets n for each index. temp_buffer takes 20 bytes for each element of a row; with
    TOPK_NSMALL, 12 for each of all rows, and src_index then has every row.
    """
    call = Call("top_k")
    is_small = call.of_type("mode", mode, TopKMode) is TopKMode.TOPK_NSMALL
    is_largest = call.flag("is_largest", is_largest)
    k = call.whole("k", k, least=1)
    rows, inner, real = _checked_info(call, call.of_type("info", info, TopKInfo), k, is_small)
    dtype = call.dtype("src", src, FLOATS)
    value_pitch = k if is_small else asc.align_up(k, per_block(dtype))
    index_pitch = k if is_small else asc.align_up(k, per_block(asc.int32))
    at_once = rows * inner if is_small else inner
    call.tensor("src", src, (dtype,), rows * inner)
    call.tensor("dst_value", dst_value, (dtype,), rows * value_pitch)
    call.tensor("dst_index", dst_index, (asc.int32,), rows * index_pitch)
    if src_index is not None:
        call.tensor("src_index", src_index, (asc.int32,), at_once)
    if finish is not None:
        if is_small:
            raise call.refusal("TOPK_NSMALL takes no finish")
        call.tensor("finish", finish, (asc.int8, asc.uint8), rows)
    call.apart("dst_value", "src", "src_index", "finish", "dst_index")
    call.apart("dst_index", "src", "src_index", "finish")
    if not rows:
        return

    records_bytes = at_once * RECORD_BYTES * (1 if is_small else 2)
    own_indices = at_once * _INDEX_BYTES if src_index is None else 0
    scratch = call.scratch(temp_buffer, asc.uint8, records_bytes + own_indices)
    records = scratch.reinterpret_cast(dtype)
    if src_index is None:
        src_index = scratch[records_bytes:].reinterpret_cast(asc.int32)
        _number_columns(src_index, at_once // inner, inner)
    if not is_largest:
        asc.muls(src, src, -1, rows * inner)
    if is_small:
        for row in range(0, rows, MOST_RUNS):
            first = row * RUN
            runs = min(MOST_RUNS, rows - row)
            target = records[asc.get_sort_offset(first, dtype) :]
            asc.sort32(target, src[first:], src_index[first:], runs)
        _take_first(dst_value, dst_index, records, k, rows)
    else:
        spare = records[asc.get_sort_len(inner, dtype) :]
        for row in range(rows):
            asc.sort(records, src[row * inner :], src_index, spare, inner // RUN, is_full_sort=True)
            _take_first(
                dst_value[row * value_pitch :], dst_index[row * index_pitch :], records, k, 1
            )
    if finish is not None:
        _mark_finished(dst_index, finish, rows, k, index_pitch, real)
    if not is_largest:
        asc.muls(dst_value, dst_value, -1, rows * value_pitch)
        asc.muls(src, src, -1, rows * inner)


def _checked_info(call: Call, info: TopKInfo, k: int, is_small: bool) -> TopKInfo:
    rows = call.whole("outter", info.outter)
    inner = call.whole("inner", info.inner, least=RUN)
    real = call.whole("n", info.n, least=1)
    longest = RUN if is_small else _LONGEST_ROW
    if inner % RUN or inner > longest:
        raise call.refusal(f"inner is {inner}; here it is a multiple of {RUN}, up to {longest}")
    if not k <= real <= inner:
        raise call.refusal(f"k is {k}, n is {real} and inner is {inner}", rule="k <= n <= inner.")
    return TopKInfo(rows, inner, real)


@asc.vf
def _number_columns(indices: asc.LocalTensor, rows: int, inner: int) -> None:
    for row in asc.range(rows):
        for at, mask in registers(inner):
            columns = reg.RegTensor(asc.int32)
            reg.arange(columns, at)
            reg.store_align(indices[row * inner + at :], columns, mask)


def _take_first(
    values: asc.LocalTensor, indices: asc.LocalTensor, records: asc.LocalTensor, k: int, runs: int
) -> None:
    """The fields of the first k records of each run."""
    params = asc.GatherMaskParams(repeat_times=runs, src0_repeat_stride=8)
    dtype = records.dtype
    asc.gather_mask(values, records, _SCORES[dtype], True, asc.get_sort_len(k, dtype), params)
    asc.gather_mask(indices, records.reinterpret_cast(asc.int32), _INDICES, True, 2 * k, params)


@asc.vf
def _mark_finished(
    indices: asc.LocalTensor, finish: asc.LocalTensor, rows: int, k: int, pitch: int, real: int
) -> None:
    past_the_end = constant(real, asc.int32)
    for row in asc.range(rows):
        flags = load_repeated(finish[row:]).reinterpret_cast(asc.int32)
        for at, mask in registers(k):
            index = load(indices[row * pitch + at :])
            reg.select(index, past_the_end, index, where(flags, asc.CMPMODE.NE, 0, mask))
            reg.store_align(indices[row * pitch + at :], index, mask)
