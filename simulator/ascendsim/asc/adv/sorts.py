"""sort: of a whole tensor, by radix or by merging."""

from enum import Enum
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import FLOATS, FLOATS_AND_BFLOAT16, INTEGERS_TO_32_BITS, Call
from ascendsim.asc.adv.radix import radix_sort, scratch_bytes
from ascendsim.asc.adv.records import (
    INDEX_BYTES,
    INDEX_TYPES,
    MOST_RUNS,
    RECORD_BYTES,
    RUN,
    extract,
)
from ascendsim.asc.adv.registers import constant, load, registers

_WIDE_INTEGERS = (asc.int64, asc.uint64)
_SORTABLE = (*FLOATS_AND_BFLOAT16, *INTEGERS_TO_32_BITS, *_WIDE_INTEGERS)
_MOST_RADIX_SORTED = 0xFFFF  # A histogram counts in 16 bits.


class SortType(Enum):
    """MERGE_SORT is for float16 and float32, in multiples of 32."""

    RADIX_SORT = 0
    MERGE_SORT = 1


class SortConfig(NamedTuple):
    """How adv.sort sorts."""

    type: SortType = SortType.RADIX_SORT
    is_descend: bool = False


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
        if not merges:
            index_types += _WIDE_INTEGERS
        call.tensor("src_index", src_index, index_types, count)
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
        own_indices = count * INDEX_BYTES if dst_index is None else 0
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
    sign = constant(1 << (bits.dtype.bits - 1), bits.dtype)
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
