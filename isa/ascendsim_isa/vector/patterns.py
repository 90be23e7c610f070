"""Load and store patterns: which UB bytes each lane of a register maps to."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from ascendsim_isa.formats.dtypes import (
    BLOCK_BYTES,
    MASK,
    REGISTER_BYTES,
    Array,
    DataType,
    unsigned,
)
from ascendsim_isa.sizes import ceil_div
from ascendsim_isa.spelling import Listing
from ascendsim_isa.vector.lanes import Lanes, Meaning


class _Layout(Enum):
    """A distribution is a layout and the bytes of an element, or 0 for those of the register."""

    PLAIN = auto()
    EVERY_SECOND_LANE = auto()
    EVERY_FOURTH_LANE = auto()
    INTERLEAVED = auto()
    BROADCAST = auto()
    UPSAMPLED = auto()
    DOWNSAMPLED = auto()
    REPEATED_BLOCK = auto()
    ELEMENT_TO_BLOCK = auto()
    FIRST_LANE = auto()


_LANE_SPACING = {_Layout.PLAIN: 1, _Layout.EVERY_SECOND_LANE: 2, _Layout.EVERY_FOURTH_LANE: 4}


class LoadDist(Enum, metaclass=Listing):
    """How a load spreads UB bytes over a register. The suffix is the element width in bits."""

    NORM = (_Layout.PLAIN, 0)
    BRC_B8 = (_Layout.BROADCAST, 1)
    BRC_B16 = (_Layout.BROADCAST, 2)
    BRC_B32 = (_Layout.BROADCAST, 4)
    UNPACK_B8 = (_Layout.EVERY_SECOND_LANE, 1)
    UNPACK_B16 = (_Layout.EVERY_SECOND_LANE, 2)
    UNPACK_B32 = (_Layout.EVERY_SECOND_LANE, 4)
    UNPACK4_B8 = (_Layout.EVERY_FOURTH_LANE, 1)
    US_B8 = (_Layout.UPSAMPLED, 1)
    US_B16 = (_Layout.UPSAMPLED, 2)
    DS_B8 = (_Layout.DOWNSAMPLED, 1)
    DS_B16 = (_Layout.DOWNSAMPLED, 2)
    BLK = (_Layout.REPEATED_BLOCK, 0)
    E2B_B16 = (_Layout.ELEMENT_TO_BLOCK, 2)
    E2B_B32 = (_Layout.ELEMENT_TO_BLOCK, 4)
    DINTLV_B8 = (_Layout.INTERLEAVED, 1)
    DINTLV_B16 = (_Layout.INTERLEAVED, 2)
    DINTLV_B32 = (_Layout.INTERLEAVED, 4)


class StoreDist(Enum, metaclass=Listing):
    """How a store lays a register into UB. The suffix is the lane width in bits."""

    NORM = (_Layout.PLAIN, 0)
    NORM_B8 = (_Layout.PLAIN, 1)
    NORM_B16 = (_Layout.PLAIN, 2)
    NORM_B32 = (_Layout.PLAIN, 4)
    FIRST_ELEMENT_B8 = (_Layout.FIRST_LANE, 1)
    FIRST_ELEMENT_B16 = (_Layout.FIRST_LANE, 2)
    FIRST_ELEMENT_B32 = (_Layout.FIRST_LANE, 4)
    PACK_B16 = (_Layout.EVERY_SECOND_LANE, 1)
    PACK_B32 = (_Layout.EVERY_SECOND_LANE, 2)
    PACK_B64 = (_Layout.EVERY_SECOND_LANE, 4)
    PACK4_B32 = (_Layout.EVERY_FOURTH_LANE, 1)
    INTLV_B8 = (_Layout.INTERLEAVED, 1)
    INTLV_B16 = (_Layout.INTERLEAVED, 2)
    INTLV_B32 = (_Layout.INTERLEAVED, 4)


class MaskDist(Enum, metaclass=Listing):
    """How a mask register maps to bits in UB. US and DS are for loads, PACK for stores."""

    NORM = 0
    US = 1
    DS = 2
    PACK = 3


@dataclass(frozen=True)
class Pattern:
    """Lane k of `lanes` lies at start + (k // run) * run_stride + (k % run) * stride, in bytes.

    `run` is 0 where one stride serves all lanes. `gate` names each lane's mask bit, and `bits`
    converts between a mask register and the bytes that are moved.
    """

    lanes: Lanes
    stride_bytes: int
    start_bytes: int = 0
    run: int = 0
    run_stride_bytes: int = 0
    gate: Lanes | None = None
    bits: Meaning | None = None

    @cached_property
    def offsets(self) -> Array:
        runs, within = np.divmod(np.arange(self.lanes.count), self.run or self.lanes.count)
        offsets: Array = runs * self.run_stride_bytes + within * self.stride_bytes
        return offsets + self.start_bytes


@dataclass(frozen=True)
class Transfer:
    """A load or store: one pattern per register, and the instruction that it is timed as.

    `stream_bytes` is how far an unaligned access moves its stream on.
    """

    patterns: tuple[Pattern, ...]
    mnemonic: str | None
    alignment_bytes: int = BLOCK_BYTES
    block_stride: int = 1
    stream_bytes: int = 0

    @property
    def span_bytes(self) -> int:
        return max(int(p.offsets.max()) + p.lanes.dtype.itemsize for p in self.patterns)


@dataclass(frozen=True)
class ByteOffsets:
    """The mode of a gather or scatter that stands for a tensor call.

    Its last source holds the byte offsets that the kernel gave, from which the indices before it
    were computed. They count from `base_bytes`, and must lie below `limit_bytes`. With
    `whole_blocks`, each lane holds the offset of its block, and takes its own place in that block.
    """

    base_bytes: int
    limit_bytes: int
    whole_blocks: bool = False


def _element(dtype: DataType, size_bytes: int) -> np.dtype[Any]:
    return dtype.storage if size_bytes in (0, dtype.sizeof()) else unsigned(size_bytes)


@cache
def aligned_load(dist: LoadDist, dtype: DataType) -> Transfer:
    layout, size_bytes = dist.value
    element = _element(dtype, size_bytes)
    size = element.itemsize
    lanes = Lanes.of(element)
    per_block = BLOCK_BYTES // size
    match layout:
        case _Layout.INTERLEAVED:
            return Transfer((Pattern(lanes, 2 * size), Pattern(lanes, 2 * size, size)), "VLDSX2")
        case _Layout.DOWNSAMPLED:
            return Transfer((Pattern(lanes, 2 * size),), "VLDSX2")
        case _Layout.BROADCAST:
            return Transfer((Pattern(lanes, 0),), "VLDS", alignment_bytes=size)
        case _Layout.ELEMENT_TO_BLOCK:
            pattern = Pattern(lanes, 0, run=per_block, run_stride_bytes=size)
            return Transfer((pattern,), "VLDS", alignment_bytes=8 * size)
        case _Layout.UPSAMPLED:
            pattern = Pattern(lanes, 0, run=2, run_stride_bytes=size)
        case _Layout.REPEATED_BLOCK:
            pattern = Pattern(lanes, size, run=per_block)
        case _:
            pattern = Pattern(Lanes.of(element, 0, _LANE_SPACING[layout]), size)
    return Transfer((pattern,), "VLDS")


@cache
def aligned_store(dist: StoreDist, dtype: DataType) -> Transfer:
    layout, size_bytes = dist.value
    element = _element(dtype, size_bytes)
    size = element.itemsize
    lanes = Lanes.of(element)
    if layout is _Layout.INTERLEAVED:
        return Transfer((Pattern(lanes, 2 * size), Pattern(lanes, 2 * size, size)), "VSTSX2")
    if layout is _Layout.FIRST_LANE:
        first = Pattern(lanes.take(range(1)), size)
        return Transfer((first,), "VSTS" if size == 4 else "VSTS_FIRST", size)
    lanes = Lanes.of(element, 0, _LANE_SPACING[layout])
    return Transfer((Pattern(lanes, size, gate=lanes.mask_bits),), "VSTS")


@lru_cache(maxsize=1024)
def block_strided(
    dtype: DataType, block_stride: int, *, store: bool, spacing: int = 1, by_blocks: bool = False
) -> Transfer:
    """Every `spacing`-th lane, to or from 32-byte blocks that start `block_stride` blocks apart.

    A load reads only the blocks that have an active lane. With a stride of 1 it is a plain load,
    which has no mask, unless the kernel asked for one `by_blocks`.
    """
    lanes = Lanes.of(dtype, 0, spacing)
    size = dtype.sizeof()
    if block_stride == 1:
        gate = lanes.mask_bits if store or by_blocks else None
        return Transfer((Pattern(lanes, size, gate=gate),), "VSTS" if store else "VLDS")
    run = BLOCK_BYTES // size
    pitch = BLOCK_BYTES * block_stride
    pattern = Pattern(lanes, size, run=run, run_stride_bytes=pitch, gate=lanes.mask_bits)
    return Transfer((pattern,), "VSSTB" if store else "VSLDB", block_stride=block_stride)


@lru_cache(maxsize=1024)
def unaligned(
    dtype: DataType, count: int, mnemonic: str | None, stream_bytes: int | None = None
) -> Transfer:
    """The first `count` lanes. By default its stream moves on past them."""
    pattern = Pattern(Lanes.of(dtype).take(range(count)), dtype.sizeof())
    if stream_bytes is None:
        stream_bytes = count * dtype.sizeof()
    return Transfer((pattern,), mnemonic, dtype.sizeof(), stream_bytes=stream_bytes)


@cache
def mask_transfer(bits: Lanes, *, store: bool, repeat: int = 1, skip: int = 1) -> Transfer:
    """Mask `bits` to or from packed bytes. A load may `repeat` each bit, or `skip` through them."""
    size = ceil_div(bits.count * skip, 8 * repeat)
    packed = Lanes(np.dtype(np.uint8), 0, 1, size)
    flow = (np.arange(bits.count) * skip // repeat // 8)[:, None] == np.arange(size)

    def pack(active: Array) -> Array:
        return np.packbits(active, axis=-1, bitorder="little")

    def unpack(raw: Array) -> Array:
        active = np.unpackbits(raw, axis=-1, bitorder="little").view(np.bool_)
        return active[..., ::skip].repeat(repeat, axis=-1)[..., : bits.count]

    if store:
        meaning = Meaning(pack, ((0, bits),), packed, flow=(flow.T,), packs_bits=True)
    else:
        meaning = Meaning(unpack, ((0, packed),), bits, flow=(flow,), packs_bits=True)
    pattern = Pattern(packed, 1, bits=meaning)
    return Transfer((pattern,), "PSTS" if store else "PLDS", min(size, BLOCK_BYTES))


def mask_distribution(dist: MaskDist, *, store: bool) -> Transfer:
    bits = Lanes.of(MASK, 0, 2 if dist is MaskDist.PACK else 1)
    repeat = 2 if dist is MaskDist.US else 1
    skip = 2 if dist is MaskDist.DS else 1
    return mask_transfer(bits, store=store, repeat=repeat, skip=skip)


class MaskPattern(Enum, metaclass=Listing):
    """The lanes that create_mask turns on. H and Q are the low half and quarter."""

    ALL = "ALL"
    ALLF = "ALLF"
    H = "H"
    Q = "Q"
    M3 = "M3"
    M4 = "M4"
    VL1 = 1
    VL2 = 2
    VL3 = 3
    VL4 = 4
    VL8 = 8
    VL16 = 16
    VL32 = 32
    VL64 = 64
    VL128 = 128

    def lanes(self, dtype: DataType) -> tuple[bool, ...]:
        count = REGISTER_BYTES // dtype.sizeof()
        match self:
            case MaskPattern.ALL:
                active = range(count)
            case MaskPattern.ALLF:
                active = range(0)
            case MaskPattern.H:
                active = range(count // 2)
            case MaskPattern.Q:
                active = range(count // 4)
            case MaskPattern.M3:
                active = range(0, count, 3)
            case MaskPattern.M4:
                active = range(0, count, 4)
            case _:
                active = range(self.value)
        return tuple(lane in active for lane in range(count))
