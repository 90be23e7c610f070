"""Pack (TransQuantParamV2): a float32 scale and offset become the cube unit's 64-bit word.

Bit 46 is set, bits 45..37 hold the offset as a 9-bit integer, and bits 31..13 the top of the scale.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.common import (
    Buffers,
    Positive,
    core_choices,
    cores_for,
    my_tiles,
    require,
    size_choices,
)
from ascendsim_kernels.tiles import (
    IN,
    LANES,
    OUT,
    chunks,
    constant,
    load_tile,
    make_queue,
    store_tile,
)

_KEPT_BITS, _SIGN, _EXPONENT = 0xFFFFE000, 0x80000000, 0x7F800000
# Fewer elements than this take less time than it costs to start one more core.
_FEWEST_ELEMENTS_PER_CORE = 1024


class PackTiling(ascendsim.Tiling):
    """`tile_length` counts elements, and rounds up to 64. None stands for the default."""

    cores: Positive | None = None
    tile_length: Positive | None = None
    buffers: Buffers = 2


@dataclass(frozen=True)
class PackResult:
    out: Any
    tiling: PackTiling
    profile: ascendsim.Profile


def _constant(value: int) -> reg.RegTensor:
    return constant(value, asc.uint32)


def _load(source: Any, at: Any, repeated: bool) -> reg.RegTensor:
    value = reg.RegTensor(source.dtype)
    reg.load_align(
        value,
        source if repeated else source[at:],
        reg.LoadDist.BRC_B32 if repeated else reg.LoadDist.NORM,
    )
    return value


def _round_scale(bits: reg.RegTensor, every: reg.MaskReg) -> None:
    """Nearest-even at bit 13. Subnormals keep only their sign; inf and NaN are not rounded."""
    rounded, exponent, sign = (reg.RegTensor(asc.uint32) for _ in range(3))
    special = reg.MaskReg()
    reg.shift_rights(rounded, bits, 13, every)
    reg.bitwise_and(rounded, rounded, _constant(1), every)
    reg.adds(rounded, rounded, 0xFFF, every)
    reg.add(rounded, rounded, bits, every)
    reg.bitwise_and(exponent, bits, _constant(_EXPONENT), every)
    reg.bitwise_and(sign, bits, _constant(_SIGN), every)
    reg.compares(special, exponent, _EXPONENT, every, asc.CMPMODE.EQ)
    reg.select(bits, bits, rounded, special)
    reg.compares(special, exponent, 0, every, asc.CMPMODE.EQ)
    reg.select(bits, sign, bits, special)


def _offset_field(offset: reg.RegTensor, every: reg.MaskReg) -> reg.RegTensor:
    """The offset, rounded and clamped to 9 bits, at its place in the high word."""
    whole = reg.RegTensor(asc.int32)
    reg.cast(whole, offset, every, asc.RoundMode.CAST_RINT)
    reg.maxs(whole, whole, -256, every)
    reg.mins(whole, whole, 255, every)
    field = whole.reinterpret_cast(asc.uint32)
    reg.bitwise_and(field, field, _constant(0x1FF), every)
    reg.shift_lefts(field, field, 37 - 32, every)
    return field


@asc.vf
def pack_words(
    out: Any,
    scale: Any,
    offset: Any,
    count: int,
    one_scale: bool,
    one_offset: bool,
    round_mode: int,
) -> None:
    every, words = reg.create_mask(asc.uint32), out.reinterpret_cast(asc.uint32)
    for at, mask in chunks(count):
        low, high = (
            _load(scale, at, one_scale).reinterpret_cast(asc.uint32),
            _constant(1 << 46 - 32),
        )
        if round_mode == 1:
            _round_scale(low, every)
        reg.bitwise_and(low, low, _constant(_KEPT_BITS), mask)
        if offset is not None:
            reg.bitwise_or(high, high, _offset_field(_load(offset, at, one_offset), every), mask)
        # The interleaving store has no mask. Buffers hold whole registers, and the surplus words
        # of the last trip never leave UB.
        reg.store_align(words[2 * at :], (low, high), dist=reg.StoreDist.INTLV_B32)


@asc.jit(name="trans_quant_param")
def pack_kernel(
    out: asc.GlobalAddress,
    scale: asc.GlobalAddress,
    offset: asc.GlobalAddress | None,
    size: int,
    round_mode: int,
    tiling: Any,
) -> None:
    out_gm = asc.GlobalTensor(out)
    inputs = [asc.GlobalTensor(address) for address in (scale, offset) if address is not None]
    single = [address.size == 1 for address in (scale, offset) if address is not None]
    asc.TPipe()
    queues = [
        make_queue(IN, 1, 4, name)
        if one
        else make_queue(IN, tiling.buffers, 4 * tiling.tile_length, name)
        for name, one in zip(("scale", "offset"), single, strict=False)
    ]
    out_queue = make_queue(OUT, tiling.buffers, 8 * tiling.tile_length, "out")

    # An input of one element is loaded once, and serves every tile.
    tiles: list[Any] = [
        load_tile(q, gm, 1, 1) if one else None
        for q, gm, one in zip(queues, inputs, single, strict=True)
    ]
    moving = [k for k, one in enumerate(single) if not one]
    for first, count in my_tiles(size, tiling.tile_length):
        for k in moving:
            tiles[k] = load_tile(queues[k], inputs[k][first:], 1, count)
        words = out_queue.alloc_tensor(asc.uint64)
        pack_words(
            words,
            tiles[0],
            None if offset is None else tiles[1],
            count,
            single[0],
            single[-1],
            round_mode,
        )
        for k in moving:
            queues[k].free_tensor(tiles[k])
        store_tile(out_queue, out_gm[first:], words, 1, count)
    for queue, tile, one in zip(queues, tiles, single, strict=True):
        if one:
            queue.free_tensor(tile)


def _output_shape(scale: Any, offset: Any, round_mode: Any) -> tuple[int, ...]:
    require(scale is not None, "missing_input", "scale is required")
    for name, tensor in (("scale", scale), ("offset", offset)):
        require(
            tensor is None or tensor.dtype == np.float32,
            "dtype",
            f"{name} is {getattr(tensor, 'dtype', '')}; only float32 is allowed",
        )
    require(
        scale.ndim in (1, 2), "rank", f"scale has the shape {scale.shape}; its rank must be 1 or 2"
    )
    require(scale.size, "empty", f"scale has the shape {scale.shape}, and no elements")
    shape: tuple[int, ...] = scale.shape
    if offset is not None:
        flat = offset.size and offset.shape in ((offset.size,), (1, offset.size))
        require(
            flat, "offset_shape", f"offset has the shape {offset.shape}; it must be (k,) or (1, k)"
        )
        shape = (offset.size,) if scale.shape == (1,) else shape
        paired = offset.size == np.prod(shape) and (
            offset.ndim == 2 or shape[0] in (1, offset.size)
        )
        require(
            offset.size == 1 or paired,
            "shape_mismatch",
            f"offset {offset.shape} does not pair with scale {scale.shape}: give one offset, or "
            "one for each scale",
        )
    require(round_mode in (0, 1), "round_mode", f"round_mode is {round_mode!r}; it must be 0 or 1")
    return shape


def _complete(asked: PackTiling, size: int, moving_inputs: int) -> PackTiling:
    device = ascendsim.active().device
    cores = cores_for(
        size, asked.cores or min(device.vector_cores, asc.ceildiv(size, _FEWEST_ELEMENTS_PER_CORE))
    )
    element_bytes, share = asked.buffers * (8 + 4 * moving_inputs), asc.ceildiv(size, cores)
    fit = (device.ub_bytes - 64) // element_bytes // LANES * LANES
    length = asc.align_up(
        min(
            share, asked.tile_length or max(1, min(fit, max(share // 4, _FEWEST_ELEMENTS_PER_CORE)))
        ),
        LANES,
    )
    require(
        length <= fit,
        "tiling",
        f"tiles of {length} in {asked.buffers} buffers need {64 + length * element_bytes} bytes "
        f"of UB, which has {device.ub_bytes}",
    )
    return PackTiling(cores=cores, tile_length=length, buffers=asked.buffers)


def trans_quant_param(
    scale: Any,
    offset: Any = None,
    round_mode: int = 0,
    tiling: PackTiling | Mapping[str, Any] | None = None,
) -> PackResult:
    """Packs scales and offsets into uint64. round_mode 0 truncates the scale; 1 rounds it."""
    scale, offset = ascendsim.as_launchable(scale), ascendsim.as_launchable(offset)
    out = ascendsim.empty(_output_shape(scale, offset, round_mode), np.uint64)
    moving_inputs = sum(x is not None and x.size > 1 for x in (scale, offset))
    chosen = _complete(ascendsim.as_tiling(PackTiling, tiling), out.size, moving_inputs)
    profile = pack_kernel[chosen.cores or 1](out, scale, offset, out.size, int(round_mode), chosen)
    profile.notes.update(
        call=f"round_mode={round_mode}, {'no' if offset is None else 'with'} offset",
        tiling=str(chosen),
    )
    return PackResult(out, chosen, profile)


OPERATOR = ascendsim.Operator(
    name="trans_quant_param",
    function=trans_quant_param,
    inputs=lambda shape, dtype: {
        "scale": ascendsim.Input(shape, dtype, 0.001, 1),
        "offset": ascendsim.Input(
            (1, int(np.prod(shape))) if len(shape) > 1 else shape,
            "float32",
            -128,
            127,
            optional=True,
        ),
    },
    outputs=("out",),
    grid=lambda default: {
        "cores": sorted(
            {
                *core_choices(default.cores),
                min(2 * default.cores, ascendsim.active().device.vector_cores),
            }
        ),
        "tile_length": size_choices(default.tile_length, 256, 1 << 14),
        "buffers": (1, 2, 3),
    },
    default_shape=(1 << 20,),
    default_dtype="float32",
)
