"""top_k: sorts each row, and takes the first of its records."""

from enum import Enum
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import FLOATS, Call, per_block
from ascendsim.asc.adv.records import INDEX_BYTES, MOST_RUNS, RECORD_BYTES, RUN
from ascendsim.asc.adv.registers import constant, load, load_repeated, registers, where

_LONGEST_ROW = 4096
# The patterns with which gather_mask takes a field out of records.
_SCORES = {asc.float32: 1, asc.float16: 3}
_INDICES = 2


class TopKMode(Enum):
    """TOPK_NSMALL is for rows of 32, and leaves no padding in its results."""

    TOPK_NORMAL = 0
    TOPK_NSMALL = 1


class TopKInfo(NamedTuple):
    """`outter` rows of `inner` elements, a multiple of 32, of which the first n are real."""

    outter: int
    inner: int
    n: int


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

    copies = 1 if is_small else 2  # A full sort merges back and forth between two.
    records_bytes = copies * at_once * RECORD_BYTES
    own_indices = at_once * INDEX_BYTES if src_index is None else 0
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
            values = dst_value[row * value_pitch :]
            indices = dst_index[row * index_pitch :]
            _take_first(values, indices, records, k, runs=1)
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
