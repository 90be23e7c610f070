"""Tensor calls that copy under a mask, and those with two destinations."""

from ascendsim.asc import reg
from ascendsim.asc.arguments import of_type, whole
from ascendsim.asc.calls.extents import (
    Extent,
    Mask,
    Repeats,
    element_count,
    extent,
    given_mask,
    repeats,
)
from ascendsim.asc.calls.library import Trip, counter_of, ordered_trips, run, trips
from ascendsim.asc.params import Record
from ascendsim.asc.reg.loops import hardware_range
from ascendsim.asc.reg.registers import Counter
from ascendsim.asc.reg.tracer import Pointer
from ascendsim.asc.tensors import LocalTensor
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, BLOCKS_PER_REGISTER
from ascendsim_isa.sizes import ceil_div


class CopyRepeatParams(Record):
    """The blocks of 32 bytes from one block to the next, and from one repeat to the next."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


def _copy(span: Extent, dst: Pointer, src: Pointer) -> None:
    if isinstance(span, Repeats) and span.total is not None:
        _copy_counted(span, dst, src)
        return
    for trip in ordered_trips(span, dst.dtype):
        trip.store(dst, trip.load(src, 1))


def _copy_counted(span: Repeats, dst: Pointer, src: Pointer) -> None:
    """The count holds for each repeat, whose blocks run on past the eighth."""
    assert span.total is not None
    dtype = dst.dtype
    (dst_stride, dst_repeat), (src_stride, src_repeat) = span.strides
    along = span._replace(
        strides=tuple((x, BLOCKS_PER_REGISTER * x) for x in (dst_stride, src_stride))
    )

    def move(index: int, left: Counter, target: Pointer, source: Pointer) -> None:
        trip = Trip(index, reg.update_mask(dtype, left), dtype, along)
        reg.local_mem_bar(reg.MemType.VEC_STORE, reg.MemType.VEC_LOAD)
        trip.store(target, trip.load(source, 1))

    counter_of(span)  # For its barrier. Each repeat starts a counter of its own.
    for repeat in hardware_range(whole(span.times, "repeat_time", 255)):
        target = dst.plus_bytes(repeat * dst_repeat * BLOCK_BYTES)
        source = src.plus_bytes(repeat * src_repeat * BLOCK_BYTES)
        left = reg.counter(span.total)
        for index in hardware_range(span.number(dtype)):
            move(index, left, target, source)
        move(0, left, target, source)  # The library makes one more trip, with nothing left.


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    count: Mask | None = None,
    repeat_time: int | None = None,
    repeat_params: CopyRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """Copies exactly `count` elements within UB; or under a mask, with strides that may be 0.

    In counter mode the mask counts the elements of each repeat, and repeat_time still holds.
    """
    span: Extent
    if repeat_params is None:
        span = extent(count, repeat_time, None, mask, is_set_mask)
    else:
        given = of_type(repeat_params, CopyRepeatParams, "repeat_params")
        dst_strides = given.dst_stride, given.dst_repeat_size
        src_strides = given.src_stride, given.src_repeat_size
        lanes = given_mask(count, mask)
        span = repeats(lanes, repeat_time, dst_strides, src_strides, is_set_mask=is_set_mask)
    run("copy", _copy, (span,), [dst, src])


def _even_count(name: str, count: object) -> int:
    number = element_count(count)
    if number % 2:
        raise KernelError("argument", f"count is {number}; {name} works on pairs of elements")
    return number


def _require_two_places(name: str, dst0: LocalTensor, dst1: LocalTensor, count: int) -> None:
    first = of_type(dst0, LocalTensor, "dst0")
    second = of_type(dst1, LocalTensor, "dst1")
    if abs(first.address - second.address) < count * first.dtype.sizeof():
        raise KernelError(
            "race",
            f"the two destinations of {name} overlap, in {first.buffer.name}",
            fix="give each its own UB, even for a result that is not used.",
        )


def _interleave(count: int, dst0: Pointer, dst1: Pointer, src0: Pointer, src1: Pointer) -> None:
    dtype = dst0.dtype
    half = count // 2
    for dst, start in ((dst0, 0), (dst1, half)):
        is_aligned = start * dtype.sizeof() % BLOCK_BYTES == 0
        sources = [(src[start], reg.UnalignReg()) for src in (src0, src1)]
        if not is_aligned:
            for cursor, stream in sources:
                reg.load_unalign_pre(stream, cursor)
        left = reg.counter(count)
        for _ in hardware_range(ceil_div(half, dtype.lanes)):
            values = [reg.RegTensor(dtype), reg.RegTensor(dtype)]
            for value, (cursor, stream) in zip(values, sources, strict=True):
                if is_aligned:
                    reg.load_align(value, cursor, post_update=dtype.lanes)
                else:
                    reg.load_unalign(value, stream, cursor, post_update=dtype.lanes)
            reg.interleave(values[0], values[1], values[0], values[1])
            for value in values:
                reg.store_align(dst, value, reg.update_mask(dtype, left), post_update=dtype.lanes)


def interleave(
    dst0: LocalTensor, dst1: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int
) -> None:
    """dst0 then dst1 hold src0[0], src1[0], src0[1], ... Each has an even `count` of them."""
    number = _even_count("interleave", count)
    _require_two_places("interleave", dst0, dst1, number)
    run("interleave", _interleave, (number,), [dst0, dst1, src0, src1])


def _next_evens_and_odds(src: Pointer) -> list[reg.RegTensor]:
    """Of the next two registers of src, which moves on."""
    values = [reg.RegTensor(src.dtype), reg.RegTensor(src.dtype)]
    for value in values:
        reg.load_align(value, src, post_update=src.dtype.lanes)
    reg.de_interleave(values[0], values[1], values[0], values[1])
    return values


def _split(half: int, targets: list[Pointer], src: Pointer) -> None:
    dtype = src.dtype
    left = reg.counter(half)
    for _ in hardware_range(ceil_div(half, dtype.lanes)):
        mask = reg.update_mask(dtype, left)
        for target, value in zip(targets, _next_evens_and_odds(src), strict=True):
            reg.store_align(target, value, mask, post_update=dtype.lanes)


def _split_unaligned(half: int, targets: list[Pointer], src: Pointer) -> None:
    streams = [reg.UnalignReg(), reg.UnalignReg()]

    def append(count: int) -> None:
        for target, value, stream in zip(targets, _next_evens_and_odds(src), streams, strict=True):
            reg.store_unalign(target, value, stream, count)

    full_trips, rest = divmod(half, src.dtype.lanes)
    for _ in hardware_range(full_trips):
        append(src.dtype.lanes)
    if rest:
        append(rest)
    for target, stream in zip(targets, streams, strict=True):
        reg.store_unalign_post(target, stream)


def _de_interleave(count: int, dst0: Pointer, dst1: Pointer, *sources: Pointer) -> None:
    half = count // 2
    for number, src in enumerate(sources):
        start = number * half
        if start * src.dtype.sizeof() % BLOCK_BYTES:
            _split_unaligned(half, [dst0[start], dst1[start]], src)
        else:
            _split(half, [dst0[start], dst1[start]], src)


def de_interleave(
    dst0: LocalTensor,
    dst1: LocalTensor,
    src0: LocalTensor | None = None,
    src1: LocalTensor | int | None = None,
    count: int | None = None,
    *,
    src: LocalTensor | None = None,
) -> None:
    """dst0 gets the even elements of src0 then src1, and dst1 the odd ones. src1 may be left out.

    Each source has `count` elements, an even number.
    """
    if count is None and not isinstance(src1, LocalTensor):
        count = src1
        src1 = None
    sources = [source for source in (src, src0, src1) if source is not None]
    whole(len(sources), "the number of sources of de_interleave", 2, 1)
    number = _even_count("de_interleave", count)
    _require_two_places("de_interleave", dst0, dst1, number // 2 * len(sources))
    run("de_interleave", _de_interleave, (number,), [dst0, dst1, *sources])


def _mull(count: int, dst0: Pointer, dst1: Pointer, src0: Pointer, src1: Pointer) -> None:
    for trip in trips(count, dst0.dtype):
        low = reg.RegTensor(dst0.dtype)
        high = reg.RegTensor(dst0.dtype)
        reg.mull(low, high, trip.load(src0, 1), trip.load(src1, 2), trip.mask)
        trip.store(dst0, low)
        trip.store(dst1, high)


def mull(
    dst0: LocalTensor, dst1: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int
) -> None:
    """dst0 gets the low word of each 64-bit product, and dst1 the high word."""
    number = element_count(count)
    _require_two_places("mull", dst0, dst1, number)
    run("mull", _mull, (number,), [dst0, dst1, src0, src1])
