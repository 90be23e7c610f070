"""Normalises a tile and quantises it. Everything stays in float32 until the last cast."""

from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import chunks, load_float, pitch, store_float


class Parameters(NamedTuple):
    """The tiles that every row shares. An input that the call left out is None."""

    gamma: asc.LocalTensor
    scales1: asc.LocalTensor
    beta: asc.LocalTensor | None = None
    zero_points1: asc.LocalTensor | None = None
    scales2: asc.LocalTensor | None = None
    zero_points2: asc.LocalTensor | None = None


class _Operand(NamedTuple):
    """Scales or zero points. A single value is held in a register from the start."""

    tensor: asc.LocalTensor
    held: reg.RegTensor | None


class _Output(NamedTuple):
    """A tile of y1 or y2, and what quantises it."""

    y: asc.LocalTensor
    scales: _Operand
    zero_points: _Operand | None


def _operand(tensor: asc.LocalTensor, per_tensor: bool, every: reg.MaskReg) -> _Operand:
    if per_tensor:
        held = load_float(tensor, every, broadcast=True)
        return _Operand(tensor, held)
    return _Operand(tensor, None)


def _output(
    y: asc.LocalTensor,
    scales: asc.LocalTensor,
    zero_points: asc.LocalTensor | None,
    per_tensor: bool,
    every: reg.MaskReg,
) -> _Output:
    scale_operand = _operand(scales, per_tensor, every)
    zero_point_operand = None
    if zero_points is not None:
        zero_point_operand = _operand(zero_points, per_tensor, every)
    return _Output(y, scale_operand, zero_point_operand)


def _values_at(operand: _Operand, at: int, mask: reg.MaskReg) -> reg.RegTensor:
    if operand.held is not None:
        return operand.held
    return load_float(operand.tensor[at:], mask)


def _scaled(
    normal: reg.RegTensor, output: _Output, at: int, mask: reg.MaskReg, div_mode: bool
) -> reg.RegTensor:
    """normal / scales + zero_points, in a new register: the other output needs `normal` too."""
    scaled = reg.RegTensor(asc.float32)
    scale = _values_at(output.scales, at, mask)
    if div_mode:
        reg.div(scaled, normal, scale, mask)
    else:
        reg.mul(scaled, normal, scale, mask)
    if output.zero_points is not None:
        zero_point = _values_at(output.zero_points, at, mask)
        reg.add(scaled, scaled, zero_point, mask)
    return scaled


def _store_int4(
    target: asc.LocalTensor, value: reg.RegTensor, mask: reg.MaskReg, remaining: int
) -> None:
    """Stores up to 64 lanes as int4. The row has `remaining` elements from here on."""
    # This cast leaves an int16 in the low half of each 32-bit lane. The cast to int4 makes a byte
    # from two neighbouring int16, so `pack` first moves the 64 values side by side.
    whole = reg.RegTensor(asc.int16)
    reg.cast(whole, value, mask, asc.RoundMode.CAST_RINT)
    reg.pack(whole.reinterpret_cast(asc.uint16), whole.reinterpret_cast(asc.uint32))

    # A register has 128 lanes of int16. Those in use are in the row, and among the first 64.
    in_use = reg.update_mask(asc.int16, remaining)
    first_64 = reg.create_mask(asc.int16, reg.MaskPattern.VL64)
    reg.bitwise_and(in_use, in_use, in_use, first_64)

    pairs = reg.RegTensor(asc.int4)
    reg.cast(pairs, whole, in_use)
    reg.store_align(target, pairs, in_use, reg.StoreDist.PACK4_B32)


@asc.vf
def quantise(
    y1: asc.LocalTensor,
    y2: asc.LocalTensor | None,
    x: asc.LocalTensor,
    rstds: asc.LocalTensor,
    parameters: Parameters,
    rows: int,
    length: int,
    per_tensor: bool,
    div_mode: bool,
) -> None:
    """An absent beta or zero point is skipped. Adding 0 instead would turn -0 into +0.

    Python's `if` and its loop over the outputs run while the function is traced. They decide which
    instructions it has, as templates do in C++, and take no time on the core.
    """
    every = reg.create_mask(asc.float32)
    first = _output(y1, parameters.scales1, parameters.zero_points1, per_tensor, every)
    outputs = [first]
    if y2 is not None and parameters.scales2 is not None:
        second = _output(y2, parameters.scales2, parameters.zero_points2, per_tensor, every)
        outputs.append(second)

    for row in asc.range(rows):
        x_row = x[row * pitch(length, x.dtype) :]
        rstd = load_float(rstds[row:], every, broadcast=True)
        for at, mask in chunks(length):
            normal = load_float(x_row[at:], mask)
            reg.mul(normal, normal, rstd, mask)
            weight = load_float(parameters.gamma[at:], mask)
            reg.mul(normal, normal, weight, mask)
            if parameters.beta is not None:
                bias = load_float(parameters.beta[at:], mask)
                reg.add(normal, normal, bias, mask)

            for output in outputs:
                scaled = _scaled(normal, output, at, mask, div_mode)
                y = output.y
                target = y[row * pitch(length, y.dtype) + at :]
                if y.dtype is asc.int4:
                    _store_int4(target, scaled, mask, length - at)
                else:
                    store_float(target, scaled, mask)
