"""quant, from floats to 8 bits; and dequant, from int32 to floats."""

from typing import NamedTuple

import numpy as np

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim.asc.adv.operands import FLOATS_AND_BFLOAT16, Call, per_block, rounded
from ascendsim.asc.adv.registers import converted, load, load_float, registers, store

Factor = asc.LocalTensor | float

# For each type of result, the type in which the arithmetic is done, and how the result is rounded.
_QUANTISED = {
    asc.int8: (asc.float16, asc.RoundMode.CAST_RINT),
    asc.hifloat8: (asc.float16, asc.RoundMode.CAST_ROUND),
    asc.float8_e4m3fn: (asc.float32, asc.RoundMode.CAST_RINT),
    asc.float8_e5m2: (asc.float32, asc.RoundMode.CAST_RINT),
}


class QuantConfig(NamedTuple):
    """Unless they are 0, calc_count replaces count, and scale_count the size of a scale tensor."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


class DequantParams(NamedTuple):
    """m rows of n elements, of which the first cal_count are converted."""

    m: int
    n: int
    cal_count: int


def _load(dtype: asc.DataType, source: asc.LocalTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """Loads as `dtype`. A cast from float32 to half leaves a result in every other lane."""
    if dtype is asc.float32:
        return load_float(source, mask)
    return converted(load(source), dtype, mask)


@asc.vf
def quant_rows(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    scale: Factor,
    offset: Factor,
    rows: int,
    length: int,
) -> None:
    working_type, rounding = _QUANTISED[dst.dtype]
    if asc.float32 in (working_type, src.dtype):
        widest = asc.float32
        packing = reg.StoreDist.PACK4_B32
    else:
        widest = asc.float16
        packing = reg.StoreDist.PACK_B16

    y = reg.RegTensor(dst.dtype)
    for row in asc.range(rows):
        for at, mask in registers(length, widest):
            x = _load(working_type, src[row * length + at :], mask)
            if isinstance(scale, asc.LocalTensor):
                reg.mul(x, x, _load(working_type, scale[at:], mask), mask)
            else:
                reg.muls(x, x, scale, mask)
            if isinstance(offset, asc.LocalTensor):
                reg.add(x, x, _load(working_type, offset[at:], mask), mask)
            else:
                reg.adds(x, x, offset, mask)
            reg.cast(y, x, mask, rounding, sat_mode=reg.SatMode.SAT)
            reg.store_align(dst[row * length + at :], y, mask, packing)


def _row_length(call: Call, scale: asc.LocalTensor, count: int, config: QuantConfig) -> int:
    length = call.whole("config.scale_count", config.scale_count) or scale.get_size()
    if length == 0 or count % length:
        raise call.refusal(
            f"{count} elements are no whole number of rows of {length}, the size of scale",
            fix="give scale its size with set_size, or in config.scale_count.",
        )
    if count > length:
        call.pitch("the size of scale", length, length, asc.int8)
    return length


def _checked_factor(
    call: Call, name: str, factor: Factor, dtype: asc.DataType, length: int
) -> Factor:
    if isinstance(factor, asc.LocalTensor):
        call.tensor(name, factor, (dtype,), length)
        return factor
    return rounded(call.real(name, factor), asc.float32)


def quant(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    scale: Factor,
    offset: Factor,
    count: int | None = None,
    temp_buffer: asc.LocalTensor | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """x * scale + offset, rounded to int8, hifloat8 or an fp8 type.

    For int8 and hifloat8 the arithmetic is in half, even if src is float32 or bfloat16. scale, and
    then offset too, may be a tensor of the type of src, with a value for each column. The last cast
    asks to saturate (assumed, for the float types), which the control bits may override.
    """
    call = Call("quant")
    dtype = call.dtype("src", src, FLOATS_AND_BFLOAT16)
    config = QuantConfig() if config is None else call.of_type("config", config, QuantConfig)
    count = call.whole("config.calc_count", config.calc_count) or call.count(count, src)
    call.tensor("src", src, (dtype,), count)
    call.tensor("dst", dst, tuple(_QUANTISED), count)
    if count == 0:
        return

    length = count
    if isinstance(scale, asc.LocalTensor):
        length = _row_length(call, scale, count, config)
    elif isinstance(offset, asc.LocalTensor):
        raise call.refusal("offset is a tensor, so scale must be one too")
    scale = _checked_factor(call, "scale", scale, dtype, length)
    offset = _checked_factor(call, "offset", offset, dtype, length)
    call.apart("dst", "src", "scale", "offset")
    quant_rows(dst, src, scale, offset, count // length, length)


def _load_scales(scales: asc.LocalTensor, mask: reg.MaskReg) -> reg.RegTensor:
    if scales.dtype is not asc.uint64:
        return load_float(scales, mask)
    low_words = reg.RegTensor(asc.float32)
    high_words = reg.RegTensor(asc.float32)
    words = scales.reinterpret_cast(asc.float32)
    reg.load_align((low_words, high_words), words, reg.LoadDist.DINTLV_B32)
    return low_words


@asc.vf
def dequant_rows(
    dst: asc.LocalTensor, src: asc.LocalTensor, scale: Factor, params: DequantParams, pitch: int
) -> None:
    for row in asc.range(params.m):
        for at, mask in registers(params.cal_count):
            sums = load(src[row * params.n + at :])
            y = converted(sums, asc.float32, mask, asc.RoundMode.CAST_ROUND)
            if isinstance(scale, asc.LocalTensor):
                reg.mul(y, y, _load_scales(scale[at:], mask), mask)
            else:
                reg.muls(y, y, scale, mask)
            store(dst[row * pitch + at :], y, mask)


def dequant(
    dst: asc.LocalTensor, src: asc.LocalTensor, deq_scale: Factor, params: DequantParams
) -> None:
    """int32 times deq_scale, as float32, half or bfloat16. The rows of dst are padded to blocks.

    deq_scale is a number, or a tensor with a value for each column: float32, bfloat16, or uint64
    with a float32 in its low word.
    """
    call = Call("dequant")
    call.of_type("params", params, DequantParams)
    rows = call.whole("params.m", params.m)
    length = call.whole("params.n", params.n)
    count = call.whole("params.cal_count", params.cal_count)
    call.pitch("params.n", length, count, asc.int32)
    dtype = call.dtype("dst", dst, FLOATS_AND_BFLOAT16)
    pitch = asc.align_up(length, per_block(dtype))
    call.tensor("src", src, (asc.int32,), rows * length)
    call.tensor("dst", dst, (dtype,), rows * pitch)

    if isinstance(deq_scale, asc.LocalTensor):
        call.tensor("deq_scale", deq_scale, (asc.float32, asc.bfloat16, asc.uint64), count)
    elif isinstance(deq_scale, np.uint64):
        deq_scale = float(deq_scale.astype(np.uint32).view(np.float32))
    else:
        deq_scale = call.real("deq_scale", deq_scale)
    call.apart("dst", "src", may_be_same=dtype is asc.float32)
    call.apart("dst", "deq_scale")
    dequant_rows(dst, src, deq_scale, DequantParams(rows, length, count), pitch)
