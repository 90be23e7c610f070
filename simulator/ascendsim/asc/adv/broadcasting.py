"""broadcast: repeats a tensor along the axes on which it has one element."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import Call, per_block
from ascendsim.asc.adv.registers import constant, load, load_repeated, loop, registers

_HIGHEST_RANK = 9
_BY_BITS = {8: asc.uint8, 16: asc.uint16, 32: asc.uint32, 64: asc.uint64}
# A gather serves elements of these widths, with indices as wide as they are.
_SIGNED = {16: asc.int16, 32: asc.int32}
_ONE_TO_A_BLOCK = {16: reg.LoadDist.E2B_B16, 32: reg.LoadDist.E2B_B32}


class _Axis(NamedTuple):
    """The steps are in elements. An axis that is repeated has no step in the source."""

    size: int
    dst_step: int
    src_step: int


class _Matrices(NamedTuple):
    """The result, as matrices of the last two axes."""

    rows: int
    length: int
    outer: tuple[_Axis, ...]  # The longest first.


def _merged_axes(dst_shape: tuple[int, ...], src_shape: tuple[int, ...]) -> list[_Axis]:
    """Innermost first. Neighbours are merged, so repeated and kept axes alternate."""
    axes: list[_Axis] = []
    dst_step = 1
    src_step = 1
    for size, src_size in zip(dst_shape[::-1], src_shape[::-1], strict=True):
        if size == 1:
            continue
        is_repeated = src_size == 1
        if axes and is_repeated == (axes[-1].src_step == 0):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * size)
        else:
            axes.append(_Axis(size, dst_step, 0 if is_repeated else src_step))
        dst_step *= size
        src_step *= src_size
    return axes


def _starts(outer: tuple[_Axis, ...]) -> Iterator[tuple[int, int]]:
    """Where each matrix starts, in dst and in src. The two longest axes get hardware loops."""
    if not outer:
        yield 0, 0
        return
    first = outer[0]
    second = outer[1] if len(outer) > 1 else _Axis(1, 0, 0)
    places = [(0, 0)]
    for axis in outer[2:]:  # These are unrolled.
        places = [
            (to + i * axis.dst_step, source + i * axis.src_step)
            for to, source in places
            for i in range(axis.size)
        ]
    for to, source in places:
        for i in asc.range(first.size):
            for j in loop(second.size):
                dst_start = to + i * first.dst_step + j * second.dst_step
                src_start = source + i * first.src_step + j * second.src_step
                yield dst_start, src_start


def _rows_and_lanes(bits: int, length: int) -> tuple[reg.RegTensor, reg.RegTensor]:
    """For a register that holds rows of `length` back to back: each lane's row, and its number."""
    dtype = _SIGNED[bits]
    lane = reg.RegTensor(dtype)
    row = reg.RegTensor(dtype)
    reg.arange(lane, 0)
    reg.div(row, lane, constant(length, dtype), reg.create_mask(dtype))
    return row, lane


def _gather(src: asc.LocalTensor, pattern: reg.RegTensor, start: int, lanes: int) -> reg.RegTensor:
    """The elements at start + pattern, in the first `lanes` lanes."""
    mask = reg.update_mask(src.dtype, lanes)
    index = reg.RegTensor(src.dtype)
    value = reg.RegTensor(src.dtype)
    reg.adds(index, pattern.reinterpret_cast(src.dtype), start, mask)
    reg.gather(value, src, index, mask)
    return value


@asc.vf
def broadcast_to_blocks(dst: asc.LocalTensor, src: asc.LocalTensor, rows: int) -> None:
    """Each element fills one block, which a load can do."""
    block = per_block(src.dtype)
    value = reg.RegTensor(src.dtype)
    for at, mask in registers(rows * block, src.dtype):
        reg.load_align(value, src[at // block :], _ONE_TO_A_BLOCK[src.dtype.bits])
        reg.store_align(dst[at:], value, mask)


@asc.vf
def broadcast_to_short_rows(dst: asc.LocalTensor, src: asc.LocalTensor, shape: _Matrices) -> None:
    """Each element fills a row, and a register holds several rows."""
    together = src.dtype.lanes // shape.length
    groups, rest = divmod(shape.rows, together)
    row_of_lane, _ = _rows_and_lanes(src.dtype.bits, shape.length)
    stream = reg.UnalignReg()
    for dst_start, src_start in _starts(shape.outer):
        cursor = dst[dst_start:]
        for group in loop(groups):
            lanes = together * shape.length
            value = _gather(src, row_of_lane, src_start + group * together, lanes)
            reg.store_unalign(cursor, value, stream, lanes)
        if rest:
            lanes = rest * shape.length
            value = _gather(src, row_of_lane, src_start + groups * together, lanes)
            reg.store_unalign(cursor, value, stream, lanes)
        reg.store_unalign_post(cursor, stream)


@asc.vf
def broadcast_to_aligned_rows(dst: asc.LocalTensor, src: asc.LocalTensor, shape: _Matrices) -> None:
    """Each element fills a row of whole blocks."""
    width = src.dtype.lanes
    whole, rest = divmod(shape.length, width)
    every = reg.create_mask(src.dtype)
    tail = reg.update_mask(src.dtype, rest)
    for dst_start, src_start in _starts(shape.outer):
        for row in asc.range(shape.rows):
            value = load_repeated(src[src_start + row :])
            target = dst[dst_start + row * shape.length :]
            for number in loop(whole):
                reg.store_align(target[number * width :], value, every)
            if rest:
                reg.store_align(target[whole * width :], value, tail)


@asc.vf
def broadcast_to_ragged_rows(dst: asc.LocalTensor, src: asc.LocalTensor, shape: _Matrices) -> None:
    """Each element fills a row, and the rows are one stream of unaligned stores."""
    width = src.dtype.lanes
    whole, rest = divmod(shape.length, width)
    stream = reg.UnalignReg()
    for dst_start, src_start in _starts(shape.outer):
        cursor = dst[dst_start:]
        for row in asc.range(shape.rows):
            value = load_repeated(src[src_start + row :])
            for _ in loop(whole):
                reg.store_unalign(cursor, value, stream, width)
            reg.store_unalign(cursor, value, stream, rest)
        reg.store_unalign_post(cursor, stream)


@asc.vf
def broadcast_short_row(dst: asc.LocalTensor, src: asc.LocalTensor, shape: _Matrices) -> None:
    """One row is repeated, and a register holds it several times."""
    together = src.dtype.lanes // shape.length
    groups, rest = divmod(shape.rows, together)
    row, column = _rows_and_lanes(src.dtype.bits, shape.length)
    every = reg.create_mask(src.dtype)
    reg.muls(row, row, shape.length, every)
    reg.sub(column, column, row, every)
    stream = reg.UnalignReg()
    for dst_start, src_start in _starts(shape.outer):
        cursor = dst[dst_start:]
        value = _gather(src, column, src_start, together * shape.length)
        for _ in loop(groups):
            reg.store_unalign(cursor, value, stream, together * shape.length)
        reg.store_unalign(cursor, value, stream, rest * shape.length)
        reg.store_unalign_post(cursor, stream)


def _repeat_aligned_row(dst: asc.LocalTensor, row: asc.LocalTensor, shape: _Matrices) -> None:
    width = row.dtype.lanes
    if shape.length <= width or shape.length % width == 0:
        for at, mask in registers(shape.length, row.dtype):
            value = load(row[at:])
            for copy in asc.range(shape.rows):
                reg.store_align(dst[copy * shape.length + at :], value, mask)
    else:
        for copy in asc.range(shape.rows):
            for at, mask in registers(shape.length, row.dtype):
                reg.store_align(dst[copy * shape.length + at :], load(row[at:]), mask)


def _repeat_ragged_row(dst: asc.LocalTensor, row: asc.LocalTensor, shape: _Matrices) -> None:
    width = row.dtype.lanes
    whole, rest = divmod(shape.length, width)
    is_aligned = not shape.outer
    stream = reg.UnalignReg()
    tail = load(row[whole * width :], is_aligned)
    for _ in asc.range(shape.rows):
        for number in loop(whole):
            value = load(row[number * width :], is_aligned)
            reg.store_unalign(dst, value, stream, width)
        reg.store_unalign(dst, tail, stream, rest)
    reg.store_unalign_post(dst, stream)


@asc.vf
def broadcast_long_row(dst: asc.LocalTensor, src: asc.LocalTensor, shape: _Matrices) -> None:
    """One row is repeated."""
    for dst_start, src_start in _starts(shape.outer):
        if shape.length % per_block(src.dtype) == 0:
            _repeat_aligned_row(dst[dst_start:], src[src_start:], shape)
        else:
            _repeat_ragged_row(dst[dst_start:], src[src_start:], shape)


def _require_broadcastable(call: Call, dst_shape: Sequence[int], src_shape: Sequence[int]) -> None:
    rule = f"the shapes have one rank, of 1 to {_HIGHEST_RANK}; each axis of src is 1, or as dst's."
    fits = len(src_shape) == len(dst_shape) and 1 <= len(dst_shape) <= _HIGHEST_RANK
    pairs = zip(src_shape, dst_shape, strict=False)
    if not fits or any(src_size not in (1, size) for src_size, size in pairs):
        raise call.refusal(f"the shape {src_shape} does not broadcast to {dst_shape}", rule=rule)


def broadcast(
    dst: asc.LocalTensor, src: asc.LocalTensor, dst_shape: Sequence[int], src_shape: Sequence[int]
) -> None:
    """NumPy's broadcast_to, for dense tensors of equal rank and any type of 8 bits or more.

    The vendor's instructions are known for (m, 1) and (1, k) to (m, k). Those of higher ranks are
    assumed, as are those for short rows of 8- and 64-bit elements, which go one row at a time.
    """
    call = Call("broadcast")
    dtype = call.of_type("src", src, asc.LocalTensor).dtype
    if dtype.bits not in _BY_BITS:
        raise call.refusal(f"src is {dtype}, and an element must have a byte or more")
    dst_shape = call.shape("dst_shape", dst_shape)
    src_shape = call.shape("src_shape", src_shape)
    _require_broadcastable(call, dst_shape, src_shape)
    call.tensor("src", src, (dtype,), math.prod(src_shape))
    call.tensor("dst", dst, (dtype,), math.prod(dst_shape))
    call.apart("dst", "src")
    if 0 in dst_shape:
        return

    axes = _merged_axes(dst_shape, src_shape)
    while len(axes) < 2:
        axes.append(_Axis(1, 0, 1))
    inner, middle, *outer = axes
    shape = _Matrices(middle.size, inner.size, tuple(sorted(outer, reverse=True)))

    dst = dst.reinterpret_cast(_BY_BITS[dtype.bits])
    src = src.reinterpret_cast(_BY_BITS[dtype.bits])
    is_short = dtype.bits in _SIGNED and shape.length < dtype.lanes // 2
    if inner.src_step and is_short:
        broadcast_short_row(dst, src, shape)
    elif inner.src_step:
        broadcast_long_row(dst, src, shape)
    elif is_short and shape.length == per_block(dtype) and not outer:
        broadcast_to_blocks(dst, src, shape.rows)
    elif is_short:
        broadcast_to_short_rows(dst, src, shape)
    elif shape.length % per_block(dtype) == 0:
        broadcast_to_aligned_rows(dst, src, shape)
    else:
        broadcast_to_ragged_rows(dst, src, shape)
