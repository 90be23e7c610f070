"""The N-D copy: from GM to UB, with a size, two strides and padding on each of up to five axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ascendsim.asc.arguments import flag, of_type, whole
from ascendsim.asc.bursts import issue_with_gm, outside, require_on_the_grid, route
from ascendsim.asc.padding import known_value
from ascendsim.asc.tensors import GlobalTensor, LocalTensor, require_element_alignment
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, to_element
from ascendsim_isa.grid_copies import Margin, NdCacheFlush, NdCopy, side_of
from ascendsim_isa.grids import Grid, any_overlap, is_nested
from ascendsim_isa.machine import GM, UB, S
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import Site, here

_NAME = "data_copy"
_MOST_AXES = 5
_WIDEST_SOURCE_STRIDE = (1 << 40) - 1
_LARGEST_FIELD = (1 << 20) - 1
_MOST_PADDING = 255


@dataclass(slots=True)
class NdDmaLoopInfo:
    """One entry for each axis, the innermost first. Strides count elements, start to start."""

    loop_src_stride: Sequence[int]
    loop_dst_stride: Sequence[int]
    loop_size: Sequence[int]
    loop_lp_size: Sequence[int] | None = None
    loop_rp_size: Sequence[int] | None = None


@dataclass(slots=True)
class NdDmaParams:
    """For data_copy from GM to UB. The padding holds `constant_value`."""

    loop_info: NdDmaLoopInfo
    constant_value: Any = 0


@dataclass(slots=True)
class NdDmaConfig:
    """Whether padding repeats the nearest element; and paddings that replace those of all axes."""

    is_nearest_value_mode: bool = False
    loop_lp_size: int | None = None
    loop_rp_size: int | None = None


MultiCopyLoopInfo = NdDmaLoopInfo
MultiCopyParams = NdDmaParams
MultiCopyConfig = NdDmaConfig


class _Axes(NamedTuple):
    """In elements, the innermost first."""

    src_strides: tuple[int, ...]
    dst_strides: tuple[int, ...]
    sizes: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]

    @property
    def padded_sizes(self) -> tuple[int, ...]:
        return tuple(map(sum, zip(self.before, self.sizes, self.after, strict=True)))


def nd_dma_dci() -> None:
    """Empties the cache of N-D copies. Call it before they read again what has since changed."""
    core = current()
    core.issue(core.interned[NdCacheFlush, core.seat.pipes[S], "nd_dma_dci", here()])


def nd_copy(
    dst: LocalTensor | GlobalTensor,
    src: LocalTensor | GlobalTensor,
    params: NdDmaParams,
    config: NdDmaConfig | None = None,
) -> None:
    if type(dst) is not LocalTensor or type(src) is not GlobalTensor or dst.buffer.memory is not UB:
        raise KernelError(
            "argument",
            "an N-D copy goes only from GM to UB",
            fix="for more strides on the way out, use set_loop_mode_para with data_copy_pad.",
        )
    config = NdDmaConfig() if config is None else of_type(config, NdDmaConfig, "config")
    axes = _axes(of_type(params.loop_info, NdDmaLoopInfo, "loop_info"), config)
    filler = _filler(params, config, dst.dtype)
    require_element_alignment(src.array, src.offset, src.dtype)
    if dst.lease.ended_at:
        dst.require_alive()
    core = current()
    made = core.interned[
        _instruction, here(), axes, dst.dtype.sizeof(), filler, src.array, src.bypass_reads,
        dst.buffer, dst.address, dst.end,
    ]  # fmt: skip
    issue_with_gm(core, made, src)


def _axes(info: NdDmaLoopInfo, config: NdDmaConfig) -> _Axes:
    sizes = _field(info.loop_size, "loop_size", _LARGEST_FIELD)
    rank = whole(len(sizes), "the number of axes", _MOST_AXES, 1, "loop over the outer axes.")
    axes = _Axes(
        _field(info.loop_src_stride, "loop_src_stride", _WIDEST_SOURCE_STRIDE),
        _field(info.loop_dst_stride, "loop_dst_stride", _LARGEST_FIELD),
        sizes,
        _paddings(info.loop_lp_size, config.loop_lp_size, "loop_lp_size", rank),
        _paddings(info.loop_rp_size, config.loop_rp_size, "loop_rp_size", rank),
    )
    lengths = [len(field) for field in axes]
    if lengths.count(rank) != len(lengths):
        raise KernelError(
            "argument",
            f"the fields of NdDmaLoopInfo have the lengths {lengths}",
            rule="each has one entry for each axis.",
        )
    return axes


def _field(values: Sequence[int], name: str, high: int) -> tuple[int, ...]:
    if not hasattr(values, "__iter__"):
        raise KernelError("argument", f"{name} takes one integer for each axis, not {values!r}")
    return tuple([whole(value, name, high) for value in values])


def _paddings(
    by_axis: Sequence[int] | None, for_all: int | None, name: str, rank: int
) -> tuple[int, ...]:
    if for_all is not None:
        return (whole(for_all, name, _MOST_PADDING),) * rank
    if by_axis is None:
        return (0,) * rank
    return _field(by_axis, name, _MOST_PADDING)


def _filler(params: NdDmaParams, config: NdDmaConfig, dtype: DataType) -> bytes | None:
    """None if the padding repeats the nearest element."""
    if dtype.bits < 8:
        raise KernelError(
            "argument",
            f"the 950 has no N-D copy for {dtype}",
            fix="reinterpret both tensors as uint8, and count pairs of elements.",
        )
    is_nearest = flag(config.is_nearest_value_mode, "is_nearest_value_mode")
    value = known_value(params.constant_value, "a padding value")
    with np.errstate(all="ignore"):
        filler = np.array(to_element(value, dtype)).tobytes()
    if dtype.sizeof() == 8 and (is_nearest or any(filler)):
        raise KernelError(
            "argument",
            f"an N-D copy of {dtype} can pad only with the constant 0",
            rule="8-byte elements are copied as pairs of 4-byte ones.",
        )
    return None if is_nearest else filler


def _instruction(
    site: Site,
    axes: _Axes,
    element_bytes: int,
    filler: bytes | None,
    array: GmArray,
    bypass_l2: bool,
    buffer: Buffer,
    address: int,
    limit: int,
) -> tuple[NdCopy, int] | None:
    """The instruction, and how far it reaches in GM from its offset."""
    core = current()
    pipe = core.pipe_of(route(GM, UB), "an N-D copy")
    if pipe is None or 0 in axes.sizes:
        return None
    require_on_the_grid(buffer, address)
    dst_strides = tuple(stride * element_bytes for stride in axes.dst_strides)
    src_strides = tuple(stride * element_bytes for stride in axes.src_strides)
    padded = Grid(address, axes.padded_sizes, dst_strides, element_bytes)
    if padded.end > limit:
        span = (address - buffer.address, padded.end - buffer.address, limit - buffer.address)
        fix = "strides count elements, the innermost axis comes first, and padding takes room too."
        raise outside(_NAME, True, buffer.name, span, fix)
    _require_apart(padded, axes)
    near = padded
    margins: list[Margin] = []
    for axis in reversed(range(len(axes.sizes))):
        # An outer axis repeats the padding of the inner ones, so it is padded after them.
        margins = _margins_along(near, axis, axes) + margins
        near = _part(near, axis, axes.before[axis], axes.sizes[axis])
    far = Grid(0, axes.sizes, src_strides, element_bytes)
    side = side_of(far, array, False, None, bypass_l2)
    equal_bytes = _equal_bytes(near, far) + padded.size_bytes - near.size_bytes
    copy = NdCopy(pipe, _NAME, site, side, buffer, near, far, tuple(margins), filler, equal_bytes)
    if core.launch.gm_checker:
        core.launch.gm_checker.nd_regions.add(array.region)
    return copy, far.end


def _require_apart(padded: Grid, axes: _Axes) -> None:
    used = [stride for count, stride in zip(padded.shape, padded.strides, strict=True) if count > 1]
    outermost_first = padded._replace(shape=padded.shape[::-1], strides=padded.strides[::-1])
    if any_overlap([padded]):
        summary = "this N-D copy writes two elements to one place"
    elif used == sorted(used) and not is_nested(outermost_first):
        summary = "an axis of this N-D copy does not step over the axes inside it"
    else:
        return
    raise KernelError(
        "argument",
        summary,
        details=[
            f"With their padding the axes have the sizes {list(padded.shape)}, and "
            f"loop_dst_stride is {list(axes.dst_strides)}."
        ],
        rule="an axis steps over all that the axes with smaller strides write, padding included.",
        fix="give the strides from start to start, not the gaps, with the innermost axis first.",
    )


def _part(grid: Grid, axis: int, first: int, count: int) -> Grid:
    """`count` of the indices of one axis."""
    shape = (*grid.shape[:axis], count, *grid.shape[axis + 1 :])
    return grid._replace(shape=shape).shifted(first * grid.strides[axis])


def _margins_along(grid: Grid, axis: int, axes: _Axes) -> list[Margin]:
    before = axes.before[axis]
    end = before + axes.sizes[axis]
    standing = (*grid.strides[:axis], 0, *grid.strides[axis + 1 :])
    margins = []
    for first, count, nearest in ((0, before, before), (end, axes.after[axis], end - 1)):
        if count:
            edge = _part(grid, axis, nearest, count)._replace(strides=standing)
            margins.append(Margin(_part(grid, axis, first, count), edge))
    return margins


def _equal_bytes(near: Grid, far: Grid) -> int:
    """It is assumed that each run which is contiguous on both sides takes whole blocks."""
    run_bytes = near.cell_bytes
    axes = zip(near.strides, far.strides, near.shape, strict=True)
    for near_stride, far_stride, count in sorted(axes):
        if near_stride == far_stride == run_bytes:
            run_bytes *= count
    runs = near.size_bytes // run_bytes
    return runs * round_up(run_bytes, BLOCK_BYTES)
