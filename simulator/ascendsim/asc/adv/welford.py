"""Welford's method: the mean and the variance of a row that comes in pieces.

Each column keeps a running mean, and M2, the sum of its squared distances from that mean.
welford_update takes in one more piece, and welford_finalize merges the columns.
"""

from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv import long_sums
from ascendsim.asc.adv.operands import FLOATS_AND_BFLOAT16, Call, per_block
from ascendsim.asc.adv.registers import (
    LANES,
    constant,
    converted,
    load,
    load_repeated,
    power_of_two_from,
    registers,
    store_first,
    stores_then_loads,
)

_FLOAT = (asc.float32,)


class WelfordUpdateParam(NamedTuple):
    """One piece (rn_length is 1) of ab_length columns, of which ab_compute_length count.

    n_rec is 1 / the number of pieces so far, with this one.
    """

    rn_length: int
    ab_length: int
    ab_compute_length: int
    n_rec: float


class WelfordFinalizePara(NamedTuple):
    """ab_length columns. The first head_count_length saw head_count elements each, and the other
    tail_count_length saw tail_count; without such a tail, all saw rn_length.

    ab_rec is 1 / ab_length, r_rec is 1 / all elements, and r_rec_with_correction 1 / (those - 1).
    """

    rn_length: int
    ab_length: int
    head_count: int
    head_count_length: int
    tail_count: int
    tail_count_length: int
    ab_rec: float
    r_rec: float
    r_rec_with_correction: float = 0.0


@asc.vf
def welford_step(
    new_means: asc.LocalTensor,
    new_m2s: asc.LocalTensor,
    means: asc.LocalTensor,
    m2s: asc.LocalTensor,
    x: asc.LocalTensor,
    count: int,
    n_rec: float,
) -> None:
    left = reg.counter(count)
    before = reg.RegTensor(asc.float32)
    step = reg.RegTensor(asc.float32)
    zero = constant(0.0, x.dtype)
    for start in asc.range(0, count, x.dtype.lanes):
        parts = [load(x[start:])]
        if x.dtype is not asc.float32:
            # 128 elements are loaded at once, and spread over the lanes of two registers.
            parts.append(reg.RegTensor(x.dtype))
            reg.interleave(parts[0], parts[1], parts[0], zero)
        for number in range(len(parts)):
            at = start + number * LANES
            mask = reg.update_mask(asc.float32, left)
            value = converted(parts[number], asc.float32, mask)
            mean = load(means[at:])
            m2 = load(m2s[at:])

            reg.sub(before, value, mean, mask)
            reg.muls(step, before, n_rec, mask)
            reg.add(mean, step, mean, mask)
            reg.sub(step, value, mean, mask)
            reg.mul(step, before, step, mask)
            reg.add(m2, step, m2, mask)
            reg.store_align(new_means[at:], mean, mask)
            reg.store_align(new_m2s[at:], m2, mask)


@asc.vf
def welford_copy(dst: asc.LocalTensor, src: asc.LocalTensor, start: int, end: int) -> None:
    whole, rest = divmod(end - start, LANES)
    for at in asc.range(start, start + whole * LANES, LANES):
        reg.store(dst[at:], load(src[at:], is_aligned=False))
    if rest:
        reg.store(dst[end - rest :], load(src[end - rest :], is_aligned=False), rest)


def welford_update(
    output_mean: asc.LocalTensor,
    output_variance: asc.LocalTensor,
    input_mean: asc.LocalTensor,
    input_variance: asc.LocalTensor,
    x: asc.LocalTensor,
    para: WelfordUpdateParam,
    is_inplace: bool = False,
) -> None:
    """Takes x into each column's running mean and M2, which the "variance" tensors hold.

    x is float32, half or bfloat16, and the others are float32. The outputs may be the inputs.
    The columns that do not count are copied from the inputs if is_inplace, and else not written.
    """
    call = Call("welford_update")
    call.of_type("para", para, WelfordUpdateParam)
    if call.whole("para.rn_length", para.rn_length) != 1:
        raise call.refusal(f"para.rn_length is {para.rn_length}; it must be 1")
    count = call.whole("para.ab_compute_length", para.ab_compute_length)
    columns = call.whole("para.ab_length", para.ab_length, least=count)
    written = columns if call.flag("is_inplace", is_inplace) else count
    n_rec = call.real("para.n_rec", para.n_rec)

    call.tensor("x", x, FLOATS_AND_BFLOAT16, count)
    call.tensor("input_mean", input_mean, _FLOAT, written)
    call.tensor("input_variance", input_variance, _FLOAT, written)
    call.tensor("output_mean", output_mean, _FLOAT, written)
    call.tensor("output_variance", output_variance, _FLOAT, written)
    call.apart("output_mean", "input_mean", "x", may_be_same=True)
    call.apart("output_variance", "input_variance", "x", may_be_same=True)
    call.apart("output_mean", "input_variance", "output_variance")
    call.apart("output_variance", "input_mean")

    welford_step(output_mean, output_variance, input_mean, input_variance, x, count, n_rec)
    if written > count:
        welford_copy(output_mean, input_mean, count, written)
        welford_copy(output_variance, input_variance, count, written)


@asc.vf
def welford_weigh(
    weighted: asc.LocalTensor,
    means: asc.LocalTensor,
    m2s: asc.LocalTensor | None,
    overall_mean: asc.LocalTensor | None,
    counts: asc.LocalTensor | None,
    columns: int,
    head_columns: int,
    weight: float,
    head_ratio: float,
) -> None:
    """Each column's mean, times the elements that it saw.

    With an overall mean: the squared distance from that, times the elements, plus M2.
    """
    centre = None if overall_mean is None else load_repeated(overall_mean)
    head_left = reg.counter(head_columns)
    for at, mask in registers(columns):
        value = load(means[at:])
        if centre is not None:
            reg.sub(value, value, centre, mask)
            reg.mul(value, value, value, mask)
        if counts is None:
            reg.muls(value, value, weight, mask)
        else:
            reg.mul(value, value, converted(load(counts[at:]), asc.float32, mask), mask)
        if head_columns:
            in_head = reg.update_mask(asc.float32, head_left)
            heavier = reg.RegTensor(asc.float32)
            reg.muls(heavier, value, head_ratio, in_head)
            reg.select(value, heavier, value, in_head)
        if m2s is not None:
            reg.add(value, value, load(m2s[at:]), mask)
        reg.store_align(weighted[at:], value, mask)


@asc.vf
def welford_sum(
    dst: asc.LocalTensor, src: asc.LocalTensor, sums: asc.LocalTensor, columns: int, factor: float
) -> None:
    """dst[0] = sum(src) * factor."""

    def terms(at: int, mask: reg.MaskReg) -> reg.RegTensor:
        return load(src[at:])

    power = power_of_two_from(columns)
    mask = reg.update_mask(asc.float32, columns)
    if columns < LANES:
        total = long_sums.scaled(terms, 0, 1 / power, mask)
        reg.reduce_sum(total, total, mask)
    else:
        long_sums.store_partial_sums(sums, terms, columns, 1 / power, together=1)
        stores_then_loads()
        total = long_sums.total_of(sums, long_sums.partial_sums_of(columns, together=1))
    reg.muls(total, total, factor * power, mask)
    store_first(dst, total)


class _Weights(NamedTuple):
    """Every column has the `weight`. The first `head_columns` have it times `head_ratio`."""

    head_columns: int = 0
    weight: float = 1.0
    head_ratio: float = 1.0


def _weights(call: Call, para: WelfordFinalizePara, columns: int) -> _Weights:
    head_columns = call.whole("para.head_count_length", para.head_count_length)
    tail_columns = call.whole("para.tail_count_length", para.tail_count_length)
    tail_count = call.whole("para.tail_count", para.tail_count)
    if head_columns + tail_columns != columns:
        raise call.refusal(
            f"the head and the tail have {head_columns} and {tail_columns} columns, and "
            f"para.ab_length is {columns}"
        )
    if tail_count == 0 or tail_columns == 0:
        return _Weights(weight=float(call.whole("para.rn_length", para.rn_length)))
    head_count = call.whole("para.head_count", para.head_count)
    return _Weights(head_columns, float(tail_count), head_count / tail_count)


def welford_finalize(
    output_mean: asc.LocalTensor,
    output_variance: asc.LocalTensor,
    input_mean: asc.LocalTensor,
    input_variance: asc.LocalTensor,
    para: WelfordFinalizePara,
    counts: asc.LocalTensor | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    is_correction: bool = False,
) -> None:
    """Merges the columns of welford_update into one mean and one variance, all float32.

    counts, as int32, may say how many elements each column saw. ab_length is a multiple of 8. The
    call needs a float of scratch for each column, and one more for every 64 columns.
    """
    call = Call("welford_finalize")
    call.of_type("para", para, WelfordFinalizePara)
    columns = call.whole("para.ab_length", para.ab_length, least=1)
    if columns % per_block(asc.float32):
        raise call.refusal(f"para.ab_length is {columns}; it must be a multiple of 8")
    call.tensor("input_mean", input_mean, _FLOAT, columns)
    call.tensor("input_variance", input_variance, _FLOAT, columns)
    if counts is None:
        weights = _weights(call, para, columns)
    else:
        call.tensor("counts", counts, (asc.int32,), columns)
        weights = _Weights()
    call.tensor("output_mean", output_mean, _FLOAT, 1)
    call.tensor("output_variance", output_variance, _FLOAT, 1)
    call.apart("output_mean", "input_mean", "input_variance", "counts", "output_variance")

    per_element = call.real("para.r_rec", para.r_rec)
    for_variance = per_element
    if call.flag("is_correction", is_correction):
        for_variance = call.real("para.r_rec_with_correction", para.r_rec_with_correction)
        if isinstance(for_variance, float) and for_variance == 0:
            raise call.refusal("is_correction needs para.r_rec_with_correction, which is 0")
    weighted = call.scratch(temp_buffer, asc.float32, columns + columns // LANES)
    sums = weighted[columns:]

    if counts is None and 0 in (para.tail_count, para.tail_count_length):
        welford_sum(output_mean, input_mean, sums, columns, call.real("para.ab_rec", para.ab_rec))
    else:
        welford_weigh(weighted, input_mean, None, None, counts, columns, *weights)
        welford_sum(output_mean, weighted, sums, columns, per_element)
    welford_weigh(weighted, input_mean, input_variance, output_mean, counts, columns, *weights)
    welford_sum(output_variance, weighted, sums, columns, for_variance)
