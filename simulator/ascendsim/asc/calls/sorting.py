"""Sorting of records: 8 bytes each, with a score and then a uint32 index."""

from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass
from typing import Any

from ascendsim.asc.arguments import (
    flag,
    of_type,
    require_dtype,
    require_operand_dtype,
    require_same_dtype,
    whole,
)
from ascendsim.asc.calls.moves import copy_blocks
from ascendsim.asc.calls.places import place, vector_pipe
from ascendsim.asc.reg.function import reserved_tensor
from ascendsim.asc.run_time import as_the_kernel_sees
from ascendsim.asc.tensors import LocalTensor
from ascendsim.execute.opaque import Opaque
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.machine import S, V
from ascendsim_isa.rearranging.sorting import (
    INDEX_BYTES,
    MOST_LISTS,
    RECORD_BYTES,
    RUN,
    Lists,
    Merge,
    RunSort,
    SuspendedMerge,
)
from ascendsim_isa.rearranging.work import Cost, Place, require_apart
from ascendsim_isa.sizes import ceil_div
from ascendsim_isa.source import Site, here
from ascendsim_isa.vector.rules import F

_LISTS_BY_VALID_BIT = {0b11: 2, 0b111: 3, 0b1111: 4}
_LONGEST_LIST = 4095
_MOST_REPEATS = 255
_RECORDS_PER_BEAT = 2


@dataclass(slots=True)
class MrgSortSrcList:
    """Two to four tensors of records, each in descending order."""

    dtype: DataType
    src1: LocalTensor
    src2: LocalTensor
    src3: LocalTensor | None = None
    src4: LocalTensor | None = None


@dataclass(slots=True)
class MrgSort4Info:
    """The records in each list. valid_bit is 3, 7 or 15, for two, three or four lists."""

    element_lengths: Sequence[int]
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


def get_sort_len(elem_count: int, dtype: DataType = t.float32) -> int:
    """The elements of `dtype` that so many records take."""
    require_dtype("a record's score", t.as_dtype(dtype), F)
    return elem_count * (RECORD_BYTES // t.as_dtype(dtype).sizeof())


def get_sort_offset(elem_offset: int, dtype: DataType = t.float32) -> int:
    """The element of `dtype` at which that record starts."""
    return get_sort_len(elem_offset, dtype)


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: int) -> None:
    """Sorts each run of 32 scores (src0), with their indices (src1), into 32 records.

    The order is descending, with NaN first. Of equal scores the earlier stays first.
    """
    core = current()
    runs = whole(repeat_time, "repeat_time", _MOST_REPEATS)
    places = place("dst", dst), place("src0", src0), place("src1", src1)
    core.issue_work(core.interned[_run_sort, here(), runs, *places], ())


def _run_sort(site: Site, runs: int, dst: Place, scores: Place, indices: Place) -> RunSort | None:
    pipe = vector_pipe("sort32", dst, scores, indices)
    if pipe is None:
        return None
    dtype = scores.dtype
    require_dtype("sort32", dtype, F)
    require_same_dtype("sort32", (dst.dtype, dtype))
    require_operand_dtype("sort32", dtype, "the index", indices.dtype, (t.uint32, t.int32))
    if not runs:
        return None
    count = runs * RUN
    read = (
        scores.touch("sort32", site, count * dtype.sizeof(), writes=False),
        indices.touch("sort32", site, count * INDEX_BYTES, writes=False),
    )
    written = dst.touch("sort32", site, count * RECORD_BYTES, writes=True)
    require_apart("sort32", site, written, *read)
    cost = Cost("VBS32", instructions=1, beats=runs)
    return RunSort(pipe, "sort32", site, None, read, (written,), (), cost, dtype)


def mrg_sort(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    params: MrgSort4Info | Sequence[int] | None = None,
    sorted_num: MutableSequence[Any] | None = None,
    valid_bit: int | None = None,
    repeat_time: int | None = None,
    is_exhausted_suspension: bool = False,
    *,
    element_count_list: Sequence[int] | None = None,
) -> None:
    """Merges sorted lists of records. Of equal scores, that of the earlier list comes first.

    It takes a MrgSort4Info; or the lengths, and the arguments after them. With suspension it stops
    when a list runs out, and `sorted_num` gets what get_mrg_sort_result gives.
    """
    if isinstance(params, MrgSort4Info):
        if sorted_num is not None or valid_bit is not None or repeat_time is not None:
            raise KernelError("argument", "after a MrgSort4Info, mrg_sort takes no more arguments")
        _merge(dst, sort_list, params)
        return
    lengths = element_count_list if params is None else params
    if lengths is None or sorted_num is None or valid_bit is None or repeat_time is None:
        raise KernelError(
            "argument",
            "mrg_sort takes a MrgSort4Info; or the lengths, sorted_num, valid_bit and repeat_time",
        )
    _merge(dst, sort_list, MrgSort4Info(lengths, is_exhausted_suspension, valid_bit, repeat_time))
    if is_exhausted_suspension:
        whole(len(sorted_num), "the length of sorted_num", low=MOST_LISTS)
        for number, count in enumerate(get_mrg_sort_result()):
            sorted_num[number] = count


def _merge(dst: LocalTensor, sort_list: MrgSortSrcList, info: MrgSort4Info) -> None:
    core = current()
    given = of_type(sort_list, MrgSortSrcList, "sort_list")
    count = _LISTS_BY_VALID_BIT.get(whole(info.valid_bit, "valid_bit"))
    if count is None:
        raise KernelError(
            "argument", f"valid_bit is {info.valid_bit}; it is 3, 7 or 15 for 2, 3 or 4 lists"
        )
    if not hasattr(info.element_lengths, "__len__"):
        raise KernelError("argument", "element_lengths must be a list, with a length for each list")
    whole(len(info.element_lengths), "the number of element_lengths", MOST_LISTS, count)
    sources = []
    lengths = []
    for number, tensor in enumerate((given.src1, given.src2, given.src3, given.src4)[:count]):
        name = f"src{number + 1}"
        sources.append(place(name, of_type(tensor, LocalTensor, name)))
        lengths.append(whole(info.element_lengths[number], "the length of a list", _LONGEST_LIST))
    suspends = flag(info.if_exhausted_suspension, "if_exhausted_suspension")
    repeats = whole(info.repeat_times, "repeat_times", _MOST_REPEATS)
    key = place("dst", dst), tuple(sources), tuple(lengths), given.dtype, suspends, repeats
    core.issue_work(core.interned[_merging, here(), *key], ())


def _require_repeatable(sources: tuple[Place, ...], lists: Lists, suspends: bool) -> None:
    length = lists.lengths[0]
    adjacent = tuple(sources[0].address + k * length * RECORD_BYTES for k in range(MOST_LISTS))
    if suspends or lists.addresses != adjacent or set(lists.lengths) != {length}:
        raise KernelError(
            "argument",
            f"mrg_sort cannot repeat this merge {lists.repeats} times",
            rule="repeats need four lists of one length that follow each other, and no suspension.",
            fix="make one call for each merge.",
        )


def _merging(
    site: Site,
    dst: Place,
    sources: tuple[Place, ...],
    lengths: tuple[int, ...],
    dtype: DataType,
    suspends: bool,
    repeats: int,
) -> Merge | SuspendedMerge | None:
    pipe = vector_pipe("mrg_sort", dst)
    if pipe is None:
        return None
    vector_pipe("mrg_sort", *sources, grid_bytes=RECORD_BYTES)
    require_dtype("mrg_sort", dst.dtype, F)
    require_same_dtype("mrg_sort", (t.as_dtype(dtype), *(x.dtype for x in (dst, *sources))))
    lists = Lists(dst.dtype, tuple(source.address for source in sources), lengths, repeats)
    if repeats > 1:
        _require_repeatable(sources, lists, suspends)
    records = sum(lengths) * repeats
    if not records:
        return None
    earlier_records = records - sum(lengths)
    read = tuple(
        source.touch("mrg_sort", site, (earlier_records + length) * RECORD_BYTES, writes=False)
        for source, length in zip(sources, lengths, strict=True)
        if length
    )
    cost = Cost("VMS4", instructions=1, beats=ceil_div(records, _RECORDS_PER_BEAT))
    if not suspends:
        written = dst.touch("mrg_sort", site, records * RECORD_BYTES, writes=True)
        require_apart("mrg_sort", site, written, *read)
        return Merge(pipe, "mrg_sort", site, None, read, (written,), (), cost, lists)
    register = place("the counts", reserved_tensor("merge counts", t.uint32))
    counts = register.touch("mrg_sort", site, MOST_LISTS * t.uint32.sizeof(), writes=True)
    most_bytes = records * RECORD_BYTES
    merge = SuspendedMerge(
        pipe, "mrg_sort", site, None, read, (counts,), (), cost, dst, most_bytes, lists
    )
    require_apart("mrg_sort", site, merge.possible_write, *read)
    return merge


def get_mrg_sort_result() -> tuple[Any, ...]:
    """How many records the last suspended merge took from each list. It waits for the merge."""
    if vector_pipe("get_mrg_sort_result") is None:
        return (0,) * MOST_LISTS
    current().order(V, S, "get_mrg_sort_result", here())
    register = reserved_tensor("merge counts", t.uint32)
    counts = []
    for number in range(MOST_LISTS):
        count = register.get_value(number)
        if not isinstance(count, Opaque):
            count = as_the_kernel_sees(int(count), t.int32)
        counts.append(count)
    return tuple(counts)


def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: int,
    is_full_sort: bool = False,
) -> None:
    """sort32; and with is_full_sort, merges that leave all the records in order.

    Then tmp needs 8 bytes for each score, as dst does, and ends with the same records.
    """
    sort32(dst, concat, index, repeat_time)
    scratch = of_type(tmp, LocalTensor, "tmp").reinterpret_cast(dst.dtype)
    records = whole(repeat_time, "repeat_time") * RUN
    if not flag(is_full_sort, "is_full_sort") or not records:
        return
    if abs(tmp.address - dst.address) < records * RECORD_BYTES:
        raise KernelError("race", "tmp of sort overlaps dst", fix="give each its own UB.")
    _copy_records(scratch, dst, records)
    length = RUN
    while length < records:
        _merge_round(dst, scratch, records, length)
        _copy_records(scratch, dst, records)
        length *= MOST_LISTS


def _copy_records(dst: LocalTensor, src: LocalTensor, records: int) -> None:
    size_bytes = records * RECORD_BYTES
    copy_blocks(dst, src, 1, size_bytes, size_bytes, size_bytes)


def _merge_round(dst: LocalTensor, src: LocalTensor, records: int, length: int) -> None:
    """Merges each four lists of `length` records. The last list may be shorter."""
    per_record = RECORD_BYTES // dst.dtype.sizeof()

    def merge(first: int, lengths: list[int], repeats: int) -> None:
        lists = [src[(first + k * length) * per_record] for k in range(len(lengths))]
        valid_bit = (1 << len(lengths)) - 1
        info = MrgSort4Info(lengths, valid_bit=valid_bit, repeat_times=repeats)
        _merge(dst[first * per_record], MrgSortSrcList(dst.dtype, *lists), info)

    groups, rest = divmod(records, MOST_LISTS * length)
    if groups:
        merge(0, [length] * MOST_LISTS, groups)
    first = records - rest
    if rest > length:
        merge(first, [min(length, rest - start) for start in range(0, rest, length)], 1)
    elif rest:
        _copy_records(dst[first * per_record], src[first * per_record], rest)
