"""Normalises a tile and quantises it. Everything stays in float32 until the last cast."""

from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import chunks, load_float, pitch, store_float


class Output(NamedTuple):
    """A tile of y1 or y2, and the parameters that quantise it."""

    y: asc.LocalTensor
    scales: asc.LocalTensor
    zero_points: asc.LocalTensor | None


class _Parameter(NamedTuple):
    """Scales or zero points. A single value is held in a register from the start."""

    tensor: asc.LocalTensor
    held: reg.RegTensor | None


class _Quantiser(NamedTuple):
    """An Output, ready for the loop."""

    y: asc.LocalTensor
    scales: _Parameter
    zero_points: _Parameter | None


def _prepare_parameter(tensor: asc.LocalTensor, per_tensor: bool, every: reg.MaskReg) -> _Parameter:
    if per_tensor:
        held = load_float(tensor, every, broadcast=True)
        return _Parameter(tensor, held)
    return _Parameter(tensor, None)


def _prepare(output: Output, per_tensor: bool, every: reg.MaskReg) -> _Quantiser:
    scales = _prepare_parameter(output.scales, per_tensor, every)
    zero_points = None
    if output.zero_points is not None:
        zero_points = _prepare_parameter(output.zero_points, per_tensor, every)
    return _Quantiser(output.y, scales, zero_points)


def _values_at(parameter: _Parameter, at: int, mask: reg.MaskReg) -> reg.RegTensor:
    if parameter.held is not None:
        return parameter.held
    return load_float(parameter.tensor[at:], mask)


def _scaled(
    normal: reg.RegTensor, quantiser: _Quantiser, at: int, mask: reg.MaskReg, div_mode: bool
) -> reg.RegTensor:
    """normal / scales + zero_points, in a new register: the other output needs `normal` too."""
    scaled = reg.RegTensor(asc.float32)
    scale = _values_at(quantiser.scales, at, mask)
    if div_mode:
        reg.div(scaled, normal, scale, mask)
    else:
        reg.mul(scaled, normal, scale, mask)
    if quantiser.zero_points is not None:
        zero_point = _values_at(quantiser.zero_points, at, mask)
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
    outputs: tuple[Output, ...],
    x: asc.LocalTensor,
    rstds: asc.LocalTensor,
    gamma: asc.LocalTensor,
    beta: asc.LocalTensor | None,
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
    quantisers = []
    for output in outputs:
        quantisers.append(_prepare(output, per_tensor, every))

    for row in asc.range(rows):
        x_row = x[row * pitch(length, x.dtype) :]
        rstd = load_float(rstds[row:], every, broadcast=True)
        for at, mask in chunks(length):
            normal = load_float(x_row[at:], mask)
            reg.mul(normal, normal, rstd, mask)
            weight = load_float(gamma[at:], mask)
            reg.mul(normal, normal, weight, mask)
            if beta is not None:
                bias = load_float(beta[at:], mask)
                reg.add(normal, normal, bias, mask)

            for quantiser in quantisers:
                scaled = _scaled(normal, quantiser, at, mask, div_mode)
                y = quantiser.y
                target = y[row * pitch(length, y.dtype) + at :]
                if y.dtype is asc.int4:
                    _store_int4(target, scaled, mask, length - at)
                else:
                    store_float(target, scaled, mask)
