"""layer_norm, and normalize, which is its second half."""

import math
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv import long_sums
from ascendsim.asc.adv.operands import FLOATS_AND_BFLOAT16, Call, per_block
from ascendsim.asc.adv.registers import (
    LANES,
    constant,
    load,
    load_float,
    load_repeated,
    power_of_two_from,
    registers,
    rows_in_pairs,
    store,
    store_first,
    stores_then_loads,
    where,
)

_FLOAT = (asc.float32,)
_PAIR = 2  # Registers in a partial sum.


class NormalizePara(NamedTuple):
    """a_length rows of r_length elements, which start r_length_with_padding apart."""

    a_length: int
    r_length: int
    r_length_with_padding: int


class LayerNormPara(NormalizePara):
    """Has the same fields as NormalizePara."""

    __slots__ = ()


def _inverse_root(v: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """1 / sqrt(v), refined by two steps of Newton's method."""
    inverse = reg.RegTensor(asc.float32)
    y = reg.RegTensor(asc.float32)
    term = reg.RegTensor(asc.float32)
    reg.div(inverse, constant(1.0), v, mask)
    reg.sqrt(y, inverse, mask)

    reg.muls(term, v, -0.5, mask)
    reg.mul(term, term, y, mask)
    reg.mul_dst_add(term, y, constant(1.5), mask)
    reg.mul(y, y, term, mask)

    error = constant(1.0)
    reg.muls(term, v, -1.0, mask)
    reg.mul_add_dst(error, term, inverse, mask)
    reg.muls(term, y, -1.0, mask)
    reg.mul_add_dst(inverse, term, y, mask)
    reg.mul_add_dst(error, v, inverse, mask)
    reg.mul(error, error, y, mask)
    reg.mul_add_dst(y, error, constant(0.5), mask)

    # Those steps make NaN of both ends of the range.
    reg.select(y, constant(0.0), y, where(v, asc.CMPMODE.EQ, math.inf, mask))
    reg.select(y, constant(math.inf), y, where(v, asc.CMPMODE.EQ, 0.0, mask))
    return y


@asc.vf
def normalize_rows(
    output: asc.LocalTensor,
    rstds: asc.LocalTensor,
    means: asc.LocalTensor,
    variances: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor | None,
    beta: asc.LocalTensor | None,
    epsilon: float,
    para: NormalizePara,
) -> None:
    for at, mask in registers(para.a_length):
        variance = load(variances[at:])
        reg.adds(variance, variance, epsilon, mask)
        reg.store_align(rstds[at:], _inverse_root(variance, mask), mask)
    stores_then_loads()

    for rows in rows_in_pairs(para.a_length):
        mean = [load_repeated(means[row:]) for row in rows]
        rstd = [load_repeated(rstds[row:]) for row in rows]
        for at, mask in registers(para.r_length):
            weight = None if gamma is None else load_float(gamma[at:], mask)
            bias = None if beta is None else load_float(beta[at:], mask)
            for k in range(len(rows)):
                start = rows[k] * para.r_length_with_padding + at
                y = load_float(x[start:], mask)
                reg.sub(y, y, mean[k], mask)
                reg.mul(y, y, rstd[k], mask)
                if weight is not None and bias is not None:
                    reg.mul_dst_add(y, weight, bias, mask)
                elif weight is not None:
                    reg.mul(y, y, weight, mask)
                elif bias is not None:
                    reg.add(y, y, bias, mask)
                store(output[start:], y, mask)


def _terms(row: asc.LocalTensor, mean: reg.RegTensor | None) -> long_sums.Terms:
    """The elements of a row; or with a mean, their squared distances from it."""

    def terms(at: int, mask: reg.MaskReg) -> reg.RegTensor:
        value = load_float(row[at:], mask)
        if mean is not None:
            reg.sub(value, value, mean, mask)
            reg.mul(value, value, value, mask)
        return value

    return terms


def _scales(length: int) -> tuple[float, float]:
    """The two factors whose product is 1 / length: for each term, and for the sum."""
    power = power_of_two_from(max(length, LANES))
    return 1 / power, power / length


def _short_average(terms: long_sums.Terms, length: int, every: reg.MaskReg) -> reg.RegTensor:
    before, after = _scales(length)
    total = long_sums.scaled(terms, 0, before, reg.update_mask(asc.float32, length))
    if length > LANES:
        mask = reg.update_mask(asc.float32, length - LANES)
        reg.add(total, total, long_sums.scaled(terms, LANES, before, mask), every)
    reg.reduce_sum(total, total, every)
    reg.muls(total, total, after, every)
    return total


@asc.vf
def layer_norm_of_short_rows(
    means: asc.LocalTensor, variances: asc.LocalTensor, x: asc.LocalTensor, para: NormalizePara
) -> None:
    """The statistics of rows of one or two registers."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(para.a_length):
        elements = x[row * para.r_length_with_padding :]
        mean = _short_average(_terms(elements, None), para.r_length, every)
        store_first(means[row:], mean)
        reg.duplicate(mean, mean, every)
        variance = _short_average(_terms(elements, mean), para.r_length, every)
        store_first(variances[row:], variance)


@asc.vf
def layer_norm_of_long_rows(
    means: asc.LocalTensor,
    variances: asc.LocalTensor,
    x: asc.LocalTensor,
    sums: asc.LocalTensor,
    para: NormalizePara,
) -> None:
    """The statistics of longer rows: two passes for the means, and two for the variances."""
    every = reg.create_mask(asc.float32)
    before, after = _scales(para.r_length)
    count = long_sums.partial_sums_of(para.r_length, _PAIR)
    sums_pitch = asc.align_up(count, per_block(asc.float32))

    for averages, is_variance in ((means, False), (variances, True)):
        for row in asc.range(para.a_length):
            mean = load_repeated(means[row:]) if is_variance else None
            elements = x[row * para.r_length_with_padding :]
            row_sums = sums[row * sums_pitch :]
            long_sums.store_partial_sums(
                row_sums, _terms(elements, mean), para.r_length, before, _PAIR
            )
        stores_then_loads()

        for row in asc.range(para.a_length):
            total = long_sums.total_of(sums[row * sums_pitch :], count)
            reg.muls(total, total, after, every)
            store_first(averages[row:], total)
        stores_then_loads()
        sums = sums[para.a_length * sums_pitch :]


def _checked_rows(
    call: Call,
    output: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor | None,
    beta: asc.LocalTensor | None,
    para: NormalizePara,
) -> NormalizePara:
    dtype = call.dtype("x", x, FLOATS_AND_BFLOAT16)
    call.of_type("para", para, NormalizePara)
    rows = call.whole("para.a_length", para.a_length)
    length = call.whole("para.r_length", para.r_length, least=1)
    pitch = call.whole("para.r_length_with_padding", para.r_length_with_padding)
    call.pitch("para.r_length_with_padding", pitch, length, dtype)
    call.tensor("x", x, (dtype,), rows * pitch)
    call.tensor("output", output, (dtype,), rows * pitch)
    for name, tensor in (("gamma", gamma), ("beta", beta)):
        if tensor is not None:
            call.tensor(name, tensor, (dtype, asc.float32), length)
            call.apart("output", name)
    return NormalizePara(rows, length, pitch)


def normalize(
    output: asc.LocalTensor,
    output_rstd: asc.LocalTensor,
    input_mean: asc.LocalTensor,
    input_variance: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor | None,
    beta: asc.LocalTensor | None,
    epsilon: float,
    para: NormalizePara,
) -> None:
    """(x - mean) * rstd * gamma + beta for each row, with rstd = 1 / sqrt(variance + epsilon).

    x is float32, half or bfloat16. gamma and beta have its type, or are float32 or None. The
    statistics are float32, one for each row, back to back.
    """
    call = Call("normalize")
    para = _checked_rows(call, output, x, gamma, beta, para)
    call.tensor("output_rstd", output_rstd, _FLOAT, para.a_length)
    call.tensor("input_mean", input_mean, _FLOAT, para.a_length)
    call.tensor("input_variance", input_variance, _FLOAT, para.a_length)
    call.apart("output", "x", may_be_same=True)
    call.apart("output", "output_rstd", "input_mean")
    call.apart("output_rstd", "input_variance", may_be_same=True)
    call.apart("output_rstd", "input_mean", "x", "gamma", "beta")
    epsilon = call.real("epsilon", epsilon)
    normalize_rows(output, output_rstd, input_mean, input_variance, x, gamma, beta, epsilon, para)


def layer_norm(
    output: asc.LocalTensor,
    output_mean: asc.LocalTensor,
    output_rstd: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor | None,
    beta: asc.LocalTensor | None,
    epsilon: float,
    para: LayerNormPara,
    is_output_rstd: bool = True,
    temp_buffer: asc.LocalTensor | None = None,
) -> None:
    """Works out the mean and the variance of each row, and then does as normalize.

    Partial sums are kept in output, which therefore cannot be x. If is_output_rstd is false, the
    third output is the variance, and the call needs 4 bytes of scratch for each row.
    """
    call = Call("layer_norm")
    shape = _checked_rows(call, output, x, gamma, beta, para)
    call.tensor("output_mean", output_mean, _FLOAT, shape.a_length)
    call.tensor("output_rstd", output_rstd, _FLOAT, shape.a_length)
    call.apart("output", "x", "output_mean", "output_rstd")
    call.apart("output_mean", "x", "gamma", "beta", "output_rstd")
    call.apart("output_rstd", "x", "gamma", "beta")
    epsilon = call.real("epsilon", epsilon)

    variances = output_rstd
    rstds = output_rstd
    if not call.flag("is_output_rstd", is_output_rstd):
        rstds = call.scratch(temp_buffer, asc.float32, shape.a_length)
    if shape.r_length <= _PAIR * LANES:
        layer_norm_of_short_rows(output_mean, variances, x, shape)
    else:
        sums = output.reinterpret_cast(asc.float32)
        layer_norm_of_long_rows(output_mean, variances, x, sums, shape)
    normalize_rows(output, rstds, output_mean, variances, x, gamma, beta, epsilon, shape)
