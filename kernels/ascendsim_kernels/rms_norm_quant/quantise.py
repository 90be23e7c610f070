"""Normalises a tile and quantises it. Everything stays in float32 until the last cast."""

from typing import Any

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import chunks, load_float, pitch, store_float


def _store_int4(target: Any, value: reg.RegTensor, mask: reg.MaskReg, remaining: Any) -> None:
    """int4 comes from pairs of neighbouring 16-bit lanes, so the lanes must close up first."""
    whole, pairs = reg.RegTensor(asc.int16), reg.RegTensor(asc.int4)
    reg.cast(whole, value, mask, asc.RoundMode.CAST_RINT)
    reg.pack(whole.reinterpret_cast(asc.uint16), whole.reinterpret_cast(asc.uint32))
    dense = reg.update_mask(asc.int16, remaining)
    reg.bitwise_and(dense, dense, dense, reg.create_mask(asc.int16, reg.MaskPattern.VL64))
    reg.cast(pairs, whole, dense)
    reg.store_align(target, pairs, dense, reg.StoreDist.PACK4_B32)


@asc.vf
def quantise(
    y1: Any,
    y2: Any,
    x: Any,
    rstd: Any,
    gamma: Any,
    beta: Any,
    scales1: Any,
    zero_points1: Any,
    scales2: Any,
    zero_points2: Any,
    rows: int,
    length: int,
    per_tensor: bool,
    div_mode: bool,
) -> None:
    """An absent tensor is None. Its addition is skipped, so that -0 survives."""
    every = reg.create_mask(asc.float32)
    given = [x for x in (scales1, zero_points1, scales2, zero_points2) if x is not None]
    single = {id(x): load_float(x, every, broadcast=True) for x in given if per_tensor}

    def parameter(tensor: Any, at: Any, mask: reg.MaskReg) -> reg.RegTensor:
        return single[id(tensor)] if per_tensor else load_float(tensor[at:], mask)

    for row in asc.range(rows):
        factor = load_float(rstd[row:], every, broadcast=True)
        for at, mask in chunks(length):
            normal = load_float(x[row * pitch(length, x.dtype) + at :], mask)
            reg.mul(normal, normal, factor, mask)
            reg.mul(normal, normal, load_float(gamma[at:], mask), mask)
            if beta is not None:
                reg.add(normal, normal, load_float(beta[at:], mask), mask)
            for y, scales, zero_points in (
                (y1, scales1, zero_points1),
                (y2, scales2, zero_points2),
            )[: 1 + (y2 is not None)]:
                scaled, target = reg.RegTensor(asc.float32), y[row * pitch(length, y.dtype) + at :]
                (reg.div if div_mode else reg.mul)(
                    scaled, normal, parameter(scales, at, mask), mask
                )
                if zero_points is not None:
                    reg.add(scaled, scaled, parameter(zero_points, at, mask), mask)
                if y.dtype is asc.int4:
                    _store_int4(target, scaled, mask, length - at)
                else:
                    store_float(target, scaled, mask)
