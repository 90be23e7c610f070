"""rmsnorm: each row is divided by its root mean square."""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import FLOATS, Call, rounded
from ascendsim.asc.adv.registers import (
    constant,
    load_float,
    load_repeated,
    registers,
    store,
    store_first,
    stores_then_loads,
)


class RmsNormTiling(asc.Struct):
    """b_length * s_length rows, h_length apart, of original_h_length elements.

    reciprocal_of_h_length is 1 / original_h_length. The other fields are accepted, and not read.
    """

    b_length = asc.Field(asc.int32)
    s_length = asc.Field(asc.int32)
    h_length = asc.Field(asc.int32)
    original_h_length = asc.Field(asc.int32)
    reciprocal_of_h_length = asc.Field(asc.float32)
    main_bsh_length = asc.Field(asc.int32)
    main_bs_length = asc.Field(asc.int32)
    main_bs_length_align = asc.Field(asc.int32)
    loop_round = asc.Field(asc.int32)
    input_tail_pos = asc.Field(asc.int32)
    tail_bsh_length = asc.Field(asc.int32)
    tail_bs_length = asc.Field(asc.int32)


@asc.vf
def rmsnorm_of_rows(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    gamma: asc.LocalTensor,
    totals: asc.LocalTensor,
    shape: tuple[int, int, int],
    reciprocal: float,
    epsilon: float,
) -> None:
    rows, pitch, length = shape
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        total = constant(0.0)
        for at, mask in registers(length):
            x = load_float(src[row * pitch + at :], mask)
            reg.mul(x, x, x, mask)
            reg.add(total, total, x, every)
        reg.reduce_sum(total, total, every)
        store_first(totals[row:], total)
    stores_then_loads()

    for row in asc.range(rows):
        for at, mask in registers(length):
            x = load_float(src[row * pitch + at :], mask)
            weight = load_float(gamma[at:], mask)

            # The vendor's code works out the row's factor again for every register.
            factor = load_repeated(totals[row:])
            reg.muls(factor, factor, reciprocal, mask)
            reg.adds(factor, factor, epsilon, mask)
            reg.ln(factor, factor, mask)
            reg.muls(factor, factor, -0.5, mask)
            reg.exp(factor, factor, mask)

            reg.mul(x, x, factor, mask)
            reg.mul(x, x, weight, mask)
            store(dst[row * pitch + at :], x, mask)


def rmsnorm(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    gamma: asc.LocalTensor,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: asc.LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """x / sqrt(mean(x * x) + epsilon) * gamma for each row, computed in float32.

    epsilon is first rounded to the type of src. It needs 4 bytes of scratch for each row.
    """
    call = Call("rmsnorm")
    dtype = call.dtype("src", src, FLOATS)
    call.of_type("tiling", tiling, RmsNormTiling)
    batches = call.whole("tiling.b_length", tiling.b_length, least=1)
    rows = batches * call.whole("tiling.s_length", tiling.s_length, least=1)
    pitch = call.whole("tiling.h_length", tiling.h_length, least=1)
    length = call.whole("tiling.original_h_length", tiling.original_h_length, least=1)
    call.pitch("tiling.h_length", pitch, length, dtype)
    reciprocal = call.real("the reciprocal", tiling.reciprocal_of_h_length)
    if reciprocal == 0:
        raise call.refusal(
            "tiling.reciprocal_of_h_length is 0", fix="set it to 1 / original_h_length."
        )
    epsilon = rounded(call.real("epsilon", epsilon), dtype)

    call.tensor("src", src, (dtype,), rows * pitch)
    call.tensor("gamma", gamma, (dtype,), length)
    call.tensor("dst", dst, (dtype,), rows * pitch)
    call.apart("dst", "src", "gamma", may_be_same=True)
    totals = call.scratch(temp_buffer, asc.float32, rows)
    rmsnorm_of_rows(dst, src, gamma, totals, (rows, pitch, length), reciprocal, epsilon)
