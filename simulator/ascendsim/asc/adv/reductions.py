"""Reductions along one axis of a dense matrix."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc.adv import reduction_loops as loops
from ascendsim.asc.adv.operands import (
    FLOATS_AND_BFLOAT16,
    INTEGERS_TO_32_BITS,
    Call,
    Types,
    per_block,
)
from ascendsim.asc.adv.reducers import Reducer

_SUMMED = (asc.float32, asc.int32, asc.uint32, asc.int64, asc.uint64)
_ORDERED = (*FLOATS_AND_BFLOAT16, *INTEGERS_TO_32_BITS, asc.int64, asc.uint64)
_TRUTH_VALUES = (asc.uint8, asc.float32)


class _Kind(NamedTuple):
    reducer: Reducer
    types: Types
    is_mean: bool = False


_CALLS = {
    "reduce_sum": _Kind(Reducer.SUM, _SUMMED),
    "reduce_mean": _Kind(Reducer.SUM, (asc.float32,), is_mean=True),
    "reduce_prod": _Kind(Reducer.PROD, (asc.float32,)),
    "reduce_max": _Kind(Reducer.MAX, _ORDERED),
    "reduce_min": _Kind(Reducer.MIN, _ORDERED),
    "reduce_any": _Kind(Reducer.MAX, _TRUTH_VALUES),
    "reduce_all": _Kind(Reducer.MIN, _TRUTH_VALUES),
}


class ReducePattern(Enum):
    """AR reduces the last axis of the shape (A, R). RA reduces the first axis of (R, A)."""

    AR = 0
    RA = 1


def _reduce(
    name: str,
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None,
    is_reuse_source: bool,
) -> None:
    call = Call(name)
    reducer, types, is_mean = _CALLS[name]
    dtype = call.dtype("src", src, types)
    shape = call.shape("src_shape", src_shape)
    if len(shape) != 2 or 0 in shape:
        raise call.refusal(f"src_shape is {shape}; it must be two numbers, each 1 or more")
    along_rows = call.of_type("pattern", pattern, ReducePattern) is ReducePattern.AR
    kept, reduced = shape if along_rows else shape[::-1]
    call.tensor("src", src, (dtype,), kept * reduced)
    call.tensor("dst", dst, (dtype,), kept)
    call.apart("dst", "src")

    is_ragged = shape[1] % per_block(dtype) != 0
    may_reuse_source = call.flag("is_reuse_source", is_reuse_source)
    is_in_place = may_reuse_source or is_ragged
    job = loops.Job(reducer, kept, reduced, is_mean, is_in_place, may_reuse_source)

    if reduced == 1:
        loops.reduce_single_elements(dst, src, kept)
    elif along_rows and reduced <= dtype.lanes:
        by_blocks = dtype.bits == 32 and reducer.has_instruction(dtype)
        if by_blocks and not is_ragged and reduced < dtype.lanes // 2:
            loops.reduce_rows_of_blocks(dst, src, job)
        else:
            loops.reduce_short_rows(dst, src, job)
    else:
        scratch = src if is_in_place else call.scratch(temp_buffer, dtype, job.folded * kept)
        if along_rows:
            loops.reduce_long_rows(dst, src, scratch, job)
        elif not is_ragged and kept <= dtype.lanes // 2:
            loops.reduce_narrow_columns(dst, src, scratch, job)
        else:
            loops.reduce_columns(dst, src, scratch, job)


def reduce_sum(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    src_inner_pad: bool = True,
) -> None:
    """The sums along one axis. For float32, and integers of 32 and 64 bits.

    src is dense, whatever src_inner_pad says. It is overwritten with is_reuse_source, and also if
    its rows are not whole blocks. Otherwise the call needs scratch, at most as large as src. AR
    with rows of 8, 16 or 24 elements writes dst up to a multiple of 8.
    """
    _reduce("reduce_sum", dst, src, src_shape, pattern, temp_buffer, is_reuse_source)


def reduce_mean(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    src_inner_pad: bool = True,
) -> None:
    """reduce_sum, times 1 / R. For float32."""
    _reduce("reduce_mean", dst, src, src_shape, pattern, temp_buffer, is_reuse_source)


def reduce_prod(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    src_inner_pad: bool = True,
) -> None:
    """As reduce_sum, for products of float32. Within a register, the order is assumed."""
    _reduce("reduce_prod", dst, src, src_shape, pattern, temp_buffer, is_reuse_source)


def reduce_max(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    src_inner_pad: bool = True,
) -> None:
    """As reduce_sum, for the largest element of integers, halves, bfloat16 or float32.

    For the types that have no reduce instruction (bfloat16 and bytes), the steps are assumed.
    """
    _reduce("reduce_max", dst, src, src_shape, pattern, temp_buffer, is_reuse_source)


def reduce_min(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    src_inner_pad: bool = True,
) -> None:
    """As reduce_max, for the smallest element."""
    _reduce("reduce_min", dst, src, src_shape, pattern, temp_buffer, is_reuse_source)


def reduce_any(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    src_inner_pad: bool = True,
) -> None:
    """reduce_max of zeros and ones, as uint8 or float32."""
    _reduce("reduce_any", dst, src, src_shape, pattern, temp_buffer, is_reuse_source)


def reduce_all(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    src_shape: Sequence[int],
    pattern: ReducePattern,
    temp_buffer: asc.LocalTensor | None = None,
    is_reuse_source: bool = False,
    src_inner_pad: bool = True,
) -> None:
    """reduce_min of zeros and ones, as uint8 or float32."""
    _reduce("reduce_all", dst, src, src_shape, pattern, temp_buffer, is_reuse_source)
