"""softmax along the rows of a matrix."""

import math
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import FLOATS, Call, per_block
from ascendsim.asc.adv.registers import (
    LANES,
    constant,
    load,
    load_float,
    load_repeated,
    registers,
    rows_in_pairs,
    store,
    store_first,
    stores_then_loads,
    where,
)

_FLOATS_TO_A_BLOCK = 8


class SoftmaxTiling(asc.Struct):
    """src_m rows of src_k elements. The other fields are accepted, and not read."""

    src_m = asc.Field(asc.int32)
    src_k = asc.Field(asc.int32)
    src_size = asc.Field(asc.int32)
    out_max_m = asc.Field(asc.int32)
    out_max_k = asc.Field(asc.int32)
    out_max_size = asc.Field(asc.int32)
    split_m = asc.Field(asc.int32)
    split_k = asc.Field(asc.int32)
    split_size = asc.Field(asc.int32)
    reduce_m = asc.Field(asc.int32)
    reduce_k = asc.Field(asc.int32)
    reduce_size = asc.Field(asc.int32)
    range_m = asc.Field(asc.int32)
    tail_m = asc.Field(asc.int32)
    tail_split_size = asc.Field(asc.int32)
    tail_reduce_size = asc.Field(asc.int32)


class _Shape(NamedTuple):
    rows: int
    pitch: int
    length: int


def _store_block(target: asc.LocalTensor | None, row: int, value: reg.RegTensor) -> None:
    """Fills the row's block of the output `sum` or `max`, if that is wanted."""
    if target is not None:
        block = per_block(target.dtype)
        store(target[row * block :], value, reg.update_mask(asc.float32, block))


def _largest(row: asc.LocalTensor, length: int, every: reg.MaskReg) -> reg.RegTensor:
    """The largest element of a row, in every lane."""
    whole, rest = divmod(length, LANES)
    largest = constant(-math.inf)
    for number in asc.range(whole):
        x = load_float(row[number * LANES :], every)
        reg.max(largest, largest, x, every)
    if rest:
        mask = reg.update_mask(asc.float32, rest)
        x = load_float(row[whole * LANES :], mask)
        reg.max(largest, largest, x, mask, reg.MaskMergeMode.MERGING)
    reg.reduce_max(largest, largest, every)
    reg.duplicate(largest, largest, every)
    return largest


def _divide_rows(
    dst: asc.LocalTensor, exps: asc.LocalTensor, totals: asc.LocalTensor, shape: _Shape
) -> None:
    for row in asc.range(shape.rows):
        start = row * shape.pitch
        total = load_repeated(totals[row:])
        padded = reg.counter(shape.pitch)
        for at, mask in registers(shape.length):
            y = load(exps[start + at :])
            reg.div(y, y, total, mask)
            if shape.pitch > shape.length:
                mask = reg.update_mask(asc.float32, padded)
            store(dst[start + at :], y, mask)


@asc.vf
def softmax_of_long_rows(
    dst: asc.LocalTensor,
    sums: asc.LocalTensor | None,
    maxima: asc.LocalTensor | None,
    src: asc.LocalTensor,
    exps: asc.LocalTensor,
    shape: _Shape,
) -> None:
    totals = exps[shape.rows * shape.pitch :]
    every = reg.create_mask(asc.float32)
    for row in asc.range(shape.rows):
        start = row * shape.pitch
        largest = _largest(src[start:], shape.length, every)
        _store_block(maxima, row, largest)

        total = constant(0.0)
        for at, mask in registers(shape.length):
            x = load_float(src[start + at :], mask)
            reg.sub(x, x, largest, mask)
            reg.exp(x, x, mask)
            reg.store_align(exps[start + at :], x, mask)
            reg.add(total, total, x, every)
        reg.reduce_sum(total, total, every)
        reg.duplicate(total, total, every)
        _store_block(sums, row, total)
        store_first(totals[row:], total)
    stores_then_loads()
    _divide_rows(dst, exps, totals, shape)


@asc.vf
def softmax_of_row_pairs(
    dst: asc.LocalTensor, src: asc.LocalTensor, exps: asc.LocalTensor, shape: _Shape
) -> None:
    """For rows of whole registers, when neither sum nor max is wanted."""
    totals = exps[shape.rows * shape.pitch :]
    every = reg.create_mask(asc.float32)
    for rows in rows_in_pairs(shape.rows):
        maxima = [constant(-math.inf) for _ in rows]
        for at in asc.range(0, shape.length, LANES):
            for k in range(len(rows)):
                x = load_float(src[rows[k] * shape.pitch + at :], every)
                reg.max(maxima[k], maxima[k], x, every)
        for largest in maxima:
            reg.reduce_max(largest, largest, every)
            reg.duplicate(largest, largest, every)

        sums = [constant(0.0) for _ in rows]
        for at in asc.range(0, shape.length, LANES):
            for k in range(len(rows)):
                x = load_float(src[rows[k] * shape.pitch + at :], every)
                reg.exp_sub(x, x, maxima[k], every)
                reg.store_align(exps[rows[k] * shape.pitch + at :], x, every)
                reg.add(sums[k], sums[k], x, every)
        for k in range(len(rows)):
            reg.reduce_sum(sums[k], sums[k], every)
            store_first(totals[rows[k] :], sums[k])
    stores_then_loads()
    _divide_rows(dst, exps, totals, shape)


@asc.vf
def softmax_of_short_rows(
    dst: asc.LocalTensor,
    sums: asc.LocalTensor | None,
    maxima: asc.LocalTensor | None,
    src: asc.LocalTensor,
    shape: _Shape,
) -> None:
    """A row fits in a register, and stays there."""
    every = reg.create_mask(asc.float32)
    real = reg.update_mask(asc.float32, shape.length)
    padded = reg.update_mask(asc.float32, shape.pitch)
    largest = reg.RegTensor(asc.float32)
    total = reg.RegTensor(asc.float32)
    for row in asc.range(shape.rows):
        x = load_float(src[row * shape.pitch :], real)
        reg.reduce_max(largest, x, real)
        reg.duplicate(largest, largest, every)
        _store_block(maxima, row, largest)

        reg.sub(x, x, largest, real)
        reg.exp(x, x, real)
        reg.reduce_sum(total, x, real)
        reg.duplicate(total, total, every)
        _store_block(sums, row, total)

        reg.div(x, x, total, real)
        store(dst[row * shape.pitch :], x, padded)


def _runs_of(length: int, every: reg.MaskReg) -> reg.RegTensor:
    """Lane i holds i // length, for a power of two."""
    index = reg.RegTensor(asc.int32)
    reg.arange(index, 0)
    reg.shift_rights(index, index, length.bit_length() - 1, every)
    return index.reinterpret_cast(asc.uint32)


def _spread(values: reg.RegTensor, index: reg.RegTensor) -> reg.RegTensor:
    result = reg.RegTensor(asc.float32)
    reg.gather(result, values, index)
    return result


@asc.vf
def softmax_of_narrow_rows(
    dst: asc.LocalTensor,
    sums: asc.LocalTensor | None,
    maxima: asc.LocalTensor | None,
    src: asc.LocalTensor,
    shape: _Shape,
) -> None:
    """With a pitch of 8 or 16, a register holds several rows. Its blocks are reduced at once."""
    every = reg.create_mask(asc.float32)
    row_of_lane = _runs_of(shape.pitch, every)
    column = reg.RegTensor(asc.int32)
    reg.arange(column, 0)
    reg.bitwise_and(column, column, constant(shape.pitch - 1, asc.int32), every)

    outputs = [output for output in (maxima, sums) if output is not None]
    block = per_block(outputs[0].dtype) if outputs else _FLOATS_TO_A_BLOCK
    row_of_block = _runs_of(block, every)
    together = LANES // shape.pitch

    largest = reg.RegTensor(asc.float32)
    odd = reg.RegTensor(asc.float32)
    total = reg.RegTensor(asc.float32)
    for first_row in asc.range(0, shape.rows, together):
        at = first_row * shape.pitch
        mask = reg.update_mask(asc.float32, shape.rows * shape.pitch - at)
        real = where(column, asc.CMPMODE.LT, shape.length, mask)
        x = load_float(src[at:], real)
        reg.reduce_data_block(largest, x, real, "max")
        if shape.pitch > _FLOATS_TO_A_BLOCK:
            reg.de_interleave(largest, odd, largest, largest)
            reg.max(largest, largest, odd, every)

        reg.sub(x, x, _spread(largest, row_of_lane), real)
        reg.exp(x, x, real)
        reg.reduce_data_block(total, x, real, "sum")
        if shape.pitch > _FLOATS_TO_A_BLOCK:
            reg.pair_reduce_elem(total, total, every)
        reg.div(x, x, _spread(total, row_of_lane), real)
        store(dst[at:], x, mask)

        if outputs:
            blocks = reg.update_mask(asc.float32, (shape.rows - first_row) * block)
            reg.bitwise_and(blocks, blocks, reg.update_mask(asc.float32, together * block), every)
            for output, values in ((maxima, largest), (sums, total)):
                if output is not None:
                    store(output[first_row * block :], _spread(values, row_of_block), blocks)


def _shape_of(call: Call, src: asc.LocalTensor, tiling: SoftmaxTiling) -> _Shape:
    label = src.get_shape_info()
    if label.sizes:
        length = (label.original_sizes or label.sizes)[-1]
        shape = _Shape(math.prod(label.sizes[:-1]), label.sizes[-1], length)
    else:
        pitch = call.whole("tiling.src_k", tiling.src_k)
        shape = _Shape(call.whole("tiling.src_m", tiling.src_m), pitch, pitch)
    if shape.length == 0:
        raise call.refusal(
            "the rows of src have no length",
            fix="call src.set_shape_info, or give src_m and src_k in the tiling.",
        )
    call.pitch("the padded length of a row", shape.pitch, shape.length, src.dtype)
    return shape


def softmax(
    dst: asc.LocalTensor,
    sum: asc.LocalTensor | None,
    max: asc.LocalTensor | None,
    src: asc.LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: asc.LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """exp(x - max) / sum for each row, computed in float32.

    The ShapeInfo of src gives the rows, their padded length and their real one; without it, the
    tiling does. sum and max get a block for each row, filled with the value; they may be None, or
    float32 for halves. Rows of over 64 elements need 4 bytes of scratch for each element, and 4
    for each row. For padded lengths of 8 and 16 the order of sums is the vendor's, and the
    instructions are assumed.
    """
    call = Call("softmax")
    dtype = call.dtype("src", src, FLOATS)
    call.of_type("tiling", tiling, SoftmaxTiling)
    if call.flag("data_format_nz", data_format_nz):
        raise call.refusal("data_format_nz is not modelled", fix="keep the rows in ND format.")
    shape = _shape_of(call, src, tiling)
    elements = shape.rows * shape.pitch
    call.tensor("src", src, (dtype,), elements)
    call.tensor("dst", dst, (dtype,), elements)
    call.apart("dst", "src", may_be_same=True)
    types: tuple[asc.DataType, ...] = (dtype, asc.float32)
    for name, output in (("sum", sum), ("max", max)):
        if output is not None:
            types = (call.dtype(name, output, types),)  # The two have one type.
            call.tensor(name, output, types, shape.rows * per_block(output.dtype))
            call.apart(name, "src", "dst")
    call.apart("max", "sum")

    if shape.pitch in (_FLOATS_TO_A_BLOCK, 2 * _FLOATS_TO_A_BLOCK):
        softmax_of_narrow_rows(dst, sum, max, src, shape)
    elif shape.length <= LANES:
        softmax_of_short_rows(dst, sum, max, src, shape)
    else:
        exps = call.scratch(temp_buffer, asc.float32, elements + shape.rows)
        if sum is None and max is None and shape.length % LANES == 0:
            softmax_of_row_pairs(dst, src, exps, shape)
        else:
            softmax_of_long_rows(dst, sum, max, src, exps, shape)
