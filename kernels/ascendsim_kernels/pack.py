"""Pack (TransQuantParamV2): a float32 scale and offset become the cube unit's 64-bit word.

Bit 46 is set, bits 45..37 hold the offset as a 9-bit integer, and bits 31..13 the top of the scale.
The kernel builds the low and the high 32 bits in two registers, and interleaves them as it stores.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.common import (
    LONGEST_COPIED_ROW_BYTES,
    Buffers,
    HostArray,
    Positive,
    TensorLike,
    TilingFields,
    core_choices,
    cores_for,
    my_tiles,
    read_tiling,
    require,
    required_input,
    size_choices,
)
from ascendsim_kernels.tiles import (
    BLOCK_BYTES,
    FLOAT_BYTES,
    IN,
    LANES,
    OUT,
    chunks,
    constant,
    load_tile,
    make_queue,
    store_tile,
)

# The fields of a float32, and the 19 bits of it that the word keeps.
_SIGN_BIT = 0x80000000
_EXPONENT_BITS = 0x7F800000
_KEPT_BITS = 0xFFFFE000
_LOWEST_KEPT_BIT = 13

# The fields of the word's high half, which starts at its bit 32.
_MARKER = 1 << (46 - 32)
_OFFSET_SHIFT = 37 - 32
_OFFSET_BITS = 0x1FF

_WORD_BYTES = 8
# Fewer elements than this take less time than it costs to start one more core.
_FEWEST_ELEMENTS_PER_CORE = 1024


class PackTiling(ascendsim.Tiling):
    """`tile_length` counts elements, and rounds up to 64. None stands for the default."""

    cores: Positive | None = None
    tile_length: Positive | None = None
    buffers: Buffers = 2


@dataclass(frozen=True)
class PackResult:
    out: HostArray
    tiling: PackTiling
    profile: ascendsim.Profile


class PackPlan(NamedTuple):
    """What the host tells the kernel. An input with a single value serves every word."""

    size: int
    single_scale: bool
    single_offset: bool
    rounds_scale: bool
    cores: int
    tile_length: int
    buffers: int


def _load(source: asc.LocalTensor, at: int, single: bool) -> reg.RegTensor:
    value = reg.RegTensor(asc.float32)
    if single:
        reg.load_align(value, source, reg.LoadDist.BRC_B32)  # The one value, in every lane.
    else:
        reg.load_align(value, source[at:])
    return value


def _keep_bits(result: reg.RegTensor, bits: reg.RegTensor, wanted: int, mask: reg.MaskReg) -> None:
    """result = bits & wanted. Both operands of the instruction are registers."""
    pattern = constant(wanted, asc.uint32)
    reg.bitwise_and(result, bits, pattern, mask)


def _round_scale(bits: reg.RegTensor, every: reg.MaskReg) -> None:
    """In place, nearest-even. Subnormals keep only their sign; inf and NaN are not rounded."""
    # Adding just under half a step carries into the kept bits from everything above a tie. Adding
    # the lowest kept bit as well makes a tie carry only if that bit is odd.
    rounded = reg.RegTensor(asc.uint32)
    just_under_half = (1 << (_LOWEST_KEPT_BIT - 1)) - 1
    reg.shift_rights(rounded, bits, _LOWEST_KEPT_BIT, every)
    _keep_bits(rounded, rounded, 1, every)
    reg.adds(rounded, rounded, just_under_half, every)
    reg.add(rounded, rounded, bits, every)

    exponent = reg.RegTensor(asc.uint32)
    _keep_bits(exponent, bits, _EXPONENT_BITS, every)
    sign = reg.RegTensor(asc.uint32)
    _keep_bits(sign, bits, _SIGN_BIT, every)

    # A lane cannot branch. A compare makes a mask, and select takes its first source where the
    # mask is on, and its second elsewhere.
    special = reg.MaskReg()
    reg.compares(special, exponent, _EXPONENT_BITS, every, asc.CMPMODE.EQ)  # inf or NaN.
    reg.select(bits, bits, rounded, special)
    reg.compares(special, exponent, 0, every, asc.CMPMODE.EQ)  # Zero or subnormal.
    reg.select(bits, sign, bits, special)


def _offset_field(offset: reg.RegTensor, every: reg.MaskReg) -> reg.RegTensor:
    """The offset, rounded and clamped to 9 bits, at its place in the high half of the word."""
    whole = reg.RegTensor(asc.int32)
    reg.cast(whole, offset, every, asc.RoundMode.CAST_RINT)
    reg.maxs(whole, whole, -256, every)
    reg.mins(whole, whole, 255, every)
    field = whole.reinterpret_cast(asc.uint32)
    _keep_bits(field, field, _OFFSET_BITS, every)
    reg.shift_lefts(field, field, _OFFSET_SHIFT, every)
    return field


@asc.vf
def pack_words(
    out: asc.LocalTensor,
    scales: asc.LocalTensor,
    offsets: asc.LocalTensor | None,
    count: int,
    single_scale: bool,
    single_offset: bool,
    rounds_scale: bool,
) -> None:
    every = reg.create_mask(asc.uint32)
    halves = out.reinterpret_cast(asc.uint32)
    for at, mask in chunks(count):
        scale = _load(scales, at, single_scale)
        low = scale.reinterpret_cast(asc.uint32)
        high = constant(_MARKER, asc.uint32)
        if rounds_scale:
            _round_scale(low, every)
        _keep_bits(low, low, _KEPT_BITS, mask)

        if offsets is not None:
            offset = _load(offsets, at, single_offset)
            field = _offset_field(offset, every)
            reg.bitwise_or(high, high, field, mask)

        # This store writes low[0], high[0], low[1], high[1] and so on, and has no mask. Buffers
        # hold whole registers, and the surplus words of the last trip never leave UB.
        reg.store_align(halves[2 * at :], (low, high), dist=reg.StoreDist.INTLV_B32)


class _InputStream:
    """Brings one input into UB tile by tile. A single value is loaded once, and then stays."""

    def __init__(self, address: asc.GlobalAddress, single: bool, plan: PackPlan, name: str) -> None:
        self._gm = asc.GlobalTensor(address)
        self._kept: asc.LocalTensor | None = None
        if single:
            self._queue = make_queue(IN, 1, FLOAT_BYTES, name)
            self._kept = load_tile(self._queue, self._gm, 1, 1)
        else:
            self._queue = make_queue(IN, plan.buffers, plan.tile_length * FLOAT_BYTES, name)

    def load(self, first: int, count: int) -> asc.LocalTensor:
        if self._kept is not None:
            return self._kept
        return load_tile(self._queue, self._gm[first:], 1, count)

    def free(self, tile: asc.LocalTensor) -> None:
        if self._kept is None:
            self._queue.free_tensor(tile)

    def close(self) -> None:
        if self._kept is not None:
            self._queue.free_tensor(self._kept)


@asc.jit(name="trans_quant_param")
def pack_kernel(
    out: asc.GlobalAddress,
    scale: asc.GlobalAddress,
    offset: asc.GlobalAddress | None,
    plan: PackPlan,
) -> None:
    out_gm = asc.GlobalTensor(out)
    asc.TPipe()
    scale_stream = _InputStream(scale, plan.single_scale, plan, "scale")
    offset_stream = None
    if offset is not None:
        offset_stream = _InputStream(offset, plan.single_offset, plan, "offset")
    out_queue = make_queue(OUT, plan.buffers, plan.tile_length * _WORD_BYTES, "out")

    for first, count in my_tiles(plan.size, plan.tile_length):
        scales = scale_stream.load(first, count)
        offsets = None
        if offset_stream is not None:
            offsets = offset_stream.load(first, count)
        words = out_queue.alloc_tensor(asc.uint64)

        pack_words(
            words, scales, offsets, count, plan.single_scale, plan.single_offset, plan.rounds_scale
        )

        scale_stream.free(scales)
        if offset_stream is not None and offsets is not None:
            offset_stream.free(offsets)
        store_tile(out_queue, out_gm[first:], words, 1, count)

    scale_stream.close()
    if offset_stream is not None:
        offset_stream.close()


def _require_float32(tensor: HostArray, name: str) -> None:
    require(
        tensor.dtype == np.float32, "dtype", f"{name} is {tensor.dtype}; only float32 is allowed"
    )


def _output_shape(scale: HostArray, offset: HostArray | None) -> tuple[int, ...]:
    """Refuses the shapes that the vendor's operator refuses."""
    require(
        scale.ndim in (1, 2), "rank", f"scale has the shape {scale.shape}; its rank must be 1 or 2"
    )
    require(scale.size > 0, "empty", f"scale has the shape {scale.shape}, and no elements")
    if offset is None:
        return scale.shape

    is_flat = offset.shape in ((offset.size,), (1, offset.size))
    require(
        is_flat and offset.size > 0,
        "offset_shape",
        f"offset has the shape {offset.shape}; it must be (k,) or (1, k)",
    )
    if offset.size == 1:
        return scale.shape
    if scale.shape == (1,):
        return (offset.size,)

    first_axis_agrees = offset.ndim == 2 or scale.shape[0] in (1, offset.size)
    require(
        offset.size == scale.size and first_axis_agrees,
        "shape_mismatch",
        f"offset {offset.shape} does not pair with scale {scale.shape}: give one offset, or "
        "one for each scale",
    )
    return scale.shape


def _choose_cores(asked: PackTiling, size: int) -> int:
    if asked.cores is not None:
        return cores_for(size, asked.cores)
    available = ascendsim.active().device.vector_cores
    worthwhile = asc.ceildiv(size, _FEWEST_ELEMENTS_PER_CORE)
    return cores_for(size, min(available, worthwhile))


def _choose_tile_length(asked: PackTiling, share: int, streamed_inputs: int) -> int:
    """`share` is the number of words for each core. A streamed input has a value for each."""
    ub_bytes = ascendsim.active().device.ub_bytes
    fixed_bytes = 2 * BLOCK_BYTES  # Room for a single scale and a single offset.
    bytes_per_element = asked.buffers * (_WORD_BYTES + streamed_inputs * FLOAT_BYTES)
    most_in_ub = (ub_bytes - fixed_bytes) // bytes_per_element // LANES * LANES
    most_in_a_copy = LONGEST_COPIED_ROW_BYTES // _WORD_BYTES // LANES * LANES

    if asked.tile_length is None:
        # A core can load one tile while it computes another only if it has several: aim for four.
        quarter = max(share // 4, _FEWEST_ELEMENTS_PER_CORE)
        wanted = max(1, min(quarter, most_in_ub, most_in_a_copy))
    else:
        wanted = asked.tile_length
    length = asc.align_up(min(wanted, share), LANES)

    needed_bytes = fixed_bytes + length * bytes_per_element
    require(
        needed_bytes <= ub_bytes,
        "tiling",
        f"tiles of {length} in {asked.buffers} buffers need {needed_bytes} bytes of UB, "
        f"which has {ub_bytes}",
    )
    require(
        length <= most_in_a_copy,
        "tiling",
        f"tile_length is {length}, and a copy moves at most {most_in_a_copy} words",
    )
    return length


def _plan(
    scale: HostArray, offset: HostArray | None, size: int, round_mode: int, asked: PackTiling
) -> PackPlan:
    streamed_inputs = 0
    if scale.size > 1:
        streamed_inputs += 1
    if offset is not None and offset.size > 1:
        streamed_inputs += 1
    cores = _choose_cores(asked, size)
    return PackPlan(
        size=size,
        single_scale=scale.size == 1,
        single_offset=offset is not None and offset.size == 1,
        rounds_scale=bool(round_mode == 1),
        cores=cores,
        tile_length=_choose_tile_length(asked, asc.ceildiv(size, cores), streamed_inputs),
        buffers=asked.buffers,
    )


def trans_quant_param(
    scale: TensorLike,
    offset: TensorLike | None = None,
    round_mode: int = 0,
    tiling: PackTiling | TilingFields | None = None,
) -> PackResult:
    """Packs scales and offsets into uint64. round_mode 0 truncates the scale; 1 rounds it."""
    scale = required_input(scale, "scale")
    _require_float32(scale, "scale")
    if offset is not None:
        offset = required_input(offset, "offset")
        _require_float32(offset, "offset")
    shape = _output_shape(scale, offset)
    require(round_mode in (0, 1), "round_mode", f"round_mode is {round_mode!r}; it must be 0 or 1")
    plan = _plan(scale, offset, math.prod(shape), round_mode, read_tiling(PackTiling, tiling))

    out = ascendsim.empty(shape, np.uint64)
    profile = pack_kernel[plan.cores](out, scale, offset, plan)

    chosen = PackTiling(cores=plan.cores, tile_length=plan.tile_length, buffers=plan.buffers)
    with_or_without = "no" if offset is None else "with"
    profile.notes["call"] = f"round_mode={round_mode}, {with_or_without} offset"
    profile.notes["tiling"] = str(chosen)
    return PackResult(out, chosen, profile)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    offset_shape = (1, math.prod(shape)) if len(shape) > 1 else shape
    return {
        "scale": ascendsim.Input(shape, dtype, low=0.001, high=1),
        "offset": ascendsim.Input(offset_shape, "float32", low=-128, high=127, optional=True),
    }


def _grid(default: PackTiling) -> dict[str, list[int]]:
    assert default.cores is not None
    assert default.tile_length is not None
    # The default leaves cores idle on a small input, so the search also tries more of them.
    more_cores = min(2 * default.cores, ascendsim.active().device.vector_cores)
    return {
        "cores": sorted({*core_choices(default.cores), more_cores}),
        "tile_length": size_choices(default.tile_length, smallest=256, largest=1 << 14),
        "buffers": [1, 2, 3],
    }


OPERATOR = ascendsim.Operator(
    name="trans_quant_param",
    function=trans_quant_param,
    inputs=_inputs,
    outputs=("out",),
    grid=_grid,
    default_shape=(1 << 20,),
    default_dtype="float32",
)
