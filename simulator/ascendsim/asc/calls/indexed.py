"""Gather and scatter on UB tensors."""

from collections.abc import Iterator

from ascendsim.asc import reg
from ascendsim.asc.arguments import UINT32_MAX, of_type, whole
from ascendsim.asc.calls.extents import (
    DENSE_REPEATS,
    Extent,
    Mask,
    Repeats,
    extent,
    given_mask,
    repeats,
    unused_stride,
)
from ascendsim.asc.calls.library import Trip, run, trips
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.registers import mask_of, predicate, vector
from ascendsim.asc.reg.tracer import Pointer, tracing
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.vector import ops
from ascendsim_isa.vector.patterns import ByteOffsets
from ascendsim_isa.vector.program import Register

_OFFSET_BYTES = 4
# For 8- and 16-bit data the device narrows each offset to a 16-bit element index.
_NARROW_INDICES = 1 << 16


def _trips(span: Extent, dtype: t.DataType) -> Iterator[tuple[Trip, int]]:
    """Each register of offsets, with the element of its repeat that it starts at."""
    if not isinstance(span, Repeats) or dtype.bits >= 32:
        for trip in trips(span, t.uint64 if dtype.bits == 64 else t.uint32):
            yield trip, 0
        return
    # A repeat of narrow elements needs several registers of offsets.
    if span.total is not None:
        left = reg.counter(span.total)
        for index in hardware_range(span.number(dtype)):
            for first in range(0, dtype.lanes, t.uint32.lanes):
                yield Trip(index, reg.update_mask(t.uint32, left), t.uint32, span), first
        return
    lanes = span.lanes(dtype)
    masks = {}
    for first in range(0, dtype.lanes, t.uint32.lanes):
        masks[first] = mask_of(t.uint32, lanes[first : first + t.uint32.lanes])
    for index in hardware_range(span.times):
        for first, mask in masks.items():
            yield Trip(index, mask, t.uint32, span), first


def _indices(trip: Trip, offsets: Pointer, base: int, size_bytes: int) -> list[Register]:
    """The element indices of one trip, and the byte offsets that they come from."""
    given = trip.load(offsets.reinterpret_cast(t.uint32), 1)
    index = reg.RegTensor(t.uint32)
    reg.adds(index, given, base, trip.mask)
    reg.shift_rights(index, index, size_bytes.bit_length() - 1, trip.mask)
    return [vector(register.reinterpret_cast(trip.widest)) for register in (index, given)]


def _mode(name: str, base: int, dst: Pointer) -> ByteOffsets:
    size_bytes = dst.dtype.sizeof()
    if base % size_bytes:
        raise KernelError(
            "alignment",
            f"the base of {name} is {base}, which is not a multiple of {size_bytes}, the size of "
            "an element",
            rule="the base counts bytes, as the offsets do.",
            fix=f"multiply the element index by {size_bytes}.",
        )
    return ByteOffsets(base, _NARROW_INDICES * size_bytes if size_bytes <= 2 else UINT32_MAX + 1)


def _gather(span: Extent, base: int, dst: Pointer, src: Pointer, offsets: Pointer) -> None:
    mode = _mode("gather", base, dst)
    for trip, first in _trips(span, dst.dtype):
        indices = _indices(trip, offsets[first], base, dst.dtype.sizeof())
        picked = reg.RegTensor(dst.dtype)
        tracing().step(ops.GATHER, [vector(picked)], indices, predicate(trip.mask), mode, at=src)
        trip.store(dst[first], picked)


def _scatter(span: Extent, base: int, dst: Pointer, src: Pointer, offsets: Pointer) -> None:
    mode = _mode("scatter", base, dst)
    for trip, first in _trips(span, dst.dtype):
        indices = _indices(trip, offsets[first], base, dst.dtype.sizeof())
        values = vector(trip.load(src[first], 0))
        tracing().step(ops.SCATTER, [], [values, *indices], predicate(trip.mask), mode, at=dst)


def _extent(
    dst: LocalTensor, count: Mask | None, times: int | None, stride: int, mask: Mask | None
) -> Extent:
    if times is None:
        if stride != DENSE_REPEATS:
            raise unused_stride("a repeat stride")
        return extent(count, None, None, mask)
    # The offsets of one repeat follow those of the last, whatever the mask.
    offset_blocks = of_type(dst, LocalTensor, "dst").dtype.lanes * _OFFSET_BYTES // t.BLOCK_BYTES
    return repeats(given_mask(count, mask), times, (1, stride), (1, offset_blocks))


def gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """dst[i] is the element of src at byte src_base + src_offset[i].

    Both are multiples of the element size. For 8- and 16-bit data, an offset reaches at most
    65,536 elements past the base.
    """
    span = _extent(dst, count, repeat_times, dst_rep_stride, mask)
    base = whole(src_base, "src_base", UINT32_MAX)
    run("gather", _gather, (span, base), [dst, src, src_offset])


def scatter(
    dst: LocalTensor,
    src: LocalTensor,
    dst_offset: LocalTensor,
    dst_base: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    src_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """src[i] goes to byte dst_base + dst_offset[i] of dst, under the rules of gather.

    An element that is given several different values is undefined.
    """
    span = _extent(dst, count, repeat_times, src_rep_stride, mask)
    base = whole(dst_base, "dst_base", UINT32_MAX)
    run("scatter", _scatter, (span, base), [dst, src, dst_offset])
