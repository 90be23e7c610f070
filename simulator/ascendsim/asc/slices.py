"""The slice form of data_copy: evenly spaced pieces along each axis of two shaped tensors."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.params import DataCopyExtParams, Record
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES

_MOST_AXES = 8


class SliceInfo(Record):
    """Pieces of an axis of `shape_value` elements, from `start_index` up to `end_index` itself.

    `stride` is the gap between them, in elements. On the innermost axis, which comes first, a piece
    is `burst_len` blocks of 32 bytes; on the others it is one index.
    """

    start_index: int = 0
    end_index: int = BLOCK_BYTES - 1
    stride: int = 0
    burst_len: int = BLOCK_BYTES
    shape_value: int = 0


class _Side(NamedTuple):
    """In elements: where the pieces start along each axis, and their length on the innermost."""

    starts: list[range]
    length: int

    @property
    def counts(self) -> list[int]:
        return [len(starts) for starts in self.starts]

    def rows(self) -> Iterator[int]:
        for outer in itertools.product(*reversed(self.starts[1:])):
            yield self.starts[0][0] + sum(outer)


def rows_of_slices(
    dst: GlobalTensor | LocalTensor,
    src: GlobalTensor | LocalTensor,
    dst_slices: Sequence[SliceInfo],
    src_slices: Sequence[SliceInfo],
    dim_value: int,
) -> Iterator[tuple[int, int, DataCopyExtParams]]:
    """For each row: its first element in dst and in src, and its bursts."""
    rank = whole(dim_value, "dim_value", _MOST_AXES, 1)
    target = _side(dst, dst_slices, rank, "slice_list1")
    source = _side(src, src_slices, rank, "slice_list2")
    same_rows = math.prod(target.counts[1:]) == math.prod(source.counts[1:])
    if not same_rows or (target.length, target.counts[0]) != (source.length, source.counts[0]):
        raise KernelError(
            "argument",
            f"the slices of src have {source.counts} pieces of {source.length} elements, and those "
            f"of dst {target.counts} of {target.length}",
            rule="both sides have the same rows, each with the same pieces.",
        )
    src_stride = _gap(src, source)
    dst_stride = _gap(dst, target)
    piece_bytes = source.length * src.dtype.bits // 8
    bursts = DataCopyExtParams(source.counts[0], piece_bytes, src_stride, dst_stride)
    for dst_start, src_start in zip(target.rows(), source.rows(), strict=True):
        yield dst_start, src_start, bursts


def _side(
    tensor: GlobalTensor | LocalTensor, slices: Sequence[SliceInfo], rank: int, name: str
) -> _Side:
    if not isinstance(slices, list | tuple) or len(slices) < rank:
        raise KernelError("argument", f"{name} needs a SliceInfo for each of {rank} axes")
    first = of_type(slices[0], SliceInfo, f"an entry of {name}")
    length = whole(first.burst_len, "burst_len", low=1) * BLOCK_BYTES * 8 // tensor.dtype.bits
    starts = []
    pitch = 1
    for axis in range(rank):
        info = of_type(slices[axis], SliceInfo, f"an entry of {name}")
        piece = whole(info.burst_len, "burst_len of an outer axis", 1, 1) if axis else length
        size = info.shape_value if first.shape_value else tensor.get_shape_info().shape(axis)
        start = whole(info.start_index, "start_index")
        step = piece + whole(info.stride, "stride")
        if not start + piece <= info.end_index + 1 <= size:
            raise KernelError(
                "bounds",
                f"axis {axis} of {name} has {size} elements, and is to hold pieces of {piece} from "
                f"{start} to {info.end_index}",
                rule="end_index is the last element of the last piece.",
            )
        last = info.end_index + 1 - piece
        starts.append(range(start * pitch, last * pitch + 1, step * pitch))
        pitch *= size
    return _Side(starts, length)


def _gap(tensor: GlobalTensor | LocalTensor, side: _Side) -> int:
    """As data_copy_pad counts it: in bytes for GM, and in blocks for UB."""
    if side.counts[0] == 1:
        return 0
    gap_bytes = (side.starts[0].step - side.length) * tensor.dtype.bits // 8
    if isinstance(tensor, GlobalTensor):
        return gap_bytes
    if gap_bytes % BLOCK_BYTES:
        raise KernelError(
            "alignment", f"the pieces lie {gap_bytes} bytes apart in UB, which is no multiple of 32"
        )
    return gap_bytes // BLOCK_BYTES
