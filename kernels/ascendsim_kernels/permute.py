"""Transpose: y = np.transpose(x, perm), for any order of the axes and any size of element.

The vector unit has no part in it. An N-D copy reads a tile of x and lays it down in UB in the order
of y. Then one copy in loop mode writes the tile's rows to their places in y.

GM is quick only in long runs. So a tile is long on two axes: on the last of y, for the store, and
on the last of x, for the load. In this file all axes are those of y, with the innermost first, as
an N-D copy takes them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

import ascendsim
from ascendsim import asc
from ascendsim_kernels.attributes import as_integer
from ascendsim_kernels.common import (
    MOST_ROWS_PER_COPY,
    Buffers,
    HostArray,
    Positive,
    Refusal,
    TensorLike,
    TilingFields,
    core_choices,
    cores_for,
    my_tiles,
    note_call,
    read_tiling,
    require,
    required_input,
    size_choices,
)
from ascendsim_kernels.tiles import BLOCK_BYTES

MOST_AXES = 5  # Of an N-D copy.
MOST_OUTER_AXES = 3  # Of a store: its bursts, and the two loops of loop mode.
WIDEST_WORD_BYTES = 8
LARGEST_TILE_BYTES = 1 << 19  # So that every stride in UB fits its field.
SMALLEST_DEFAULT_TILE_BYTES = 1 << 12
LARGEST_DEFAULT_TILE_BYTES = 1 << 15
TO_GM = asc.DataCopyMVType.UB_TO_OUT

TileBytes = Annotated[int, Field(ge=BLOCK_BYTES, le=LARGEST_TILE_BYTES, multiple_of=BLOCK_BYTES)]


class TransposeTiling(ascendsim.Tiling):
    """A tile has at most `tile_bytes`, and rows of y that are about `row_bytes` long."""

    cores: Positive | None = None
    tile_bytes: TileBytes | None = None
    row_bytes: TileBytes | None = None
    buffers: Buffers = 2


@dataclass(frozen=True)
class TransposeResult:
    y: HostArray
    tiling: TransposeTiling
    profile: ascendsim.Profile


class Axis(NamedTuple):
    """Strides count elements. `step` is the size of a full tile on this axis."""

    size: int
    x_stride: int
    y_stride: int
    step: int = 1


class Plan(NamedTuple):
    """A tile spans the axes of a row, which is contiguous in y, and the outer axes of its rows."""

    row_axes: list[Axis]
    outer_axes: list[Axis]
    other_axes: list[Axis]  # On these a tile has one index.

    @property
    def axes(self) -> list[Axis]:
        return [*self.row_axes, *self.outer_axes, *self.other_axes]

    @property
    def tiles(self) -> int:
        return math.prod(asc.ceildiv(axis.size, axis.step) for axis in self.axes)


class Tile(NamedTuple):
    x_start: int
    y_start: int
    row_sizes: list[int]
    outer_sizes: list[int]


def tile_at(number: int, plan: Plan) -> Tile:
    """The tile's number counts through the axes, as the digits of a number do."""
    x_start = 0
    y_start = 0
    sizes = []
    for axis in plan.axes:
        number, digit = divmod(number, asc.ceildiv(axis.size, axis.step))
        first = digit * axis.step
        x_start += first * axis.x_stride
        y_start += first * axis.y_stride
        sizes.append(min(axis.step, axis.size - first))  # The last tile may be short.
    first_outer = len(plan.row_axes)
    first_other = first_outer + len(plan.outer_axes)
    return Tile(x_start, y_start, sizes[:first_outer], sizes[first_outer:first_other])


def dense_strides(sizes: Sequence[int], first: int) -> list[int]:
    return [first * math.prod(sizes[:axis]) for axis in range(len(sizes))]


def row_pitch_bytes(row_sizes: Sequence[int], element_bytes: int) -> int:
    """A store takes each row from a 32-byte boundary in UB."""
    return asc.align_up(math.prod(row_sizes) * element_bytes, BLOCK_BYTES)


def load_tile(local: asc.LocalTensor, x_gm: asc.GlobalTensor, tile: Tile, plan: Plan) -> None:
    """The strides in GM are those of x, and those in UB are in the order of y."""
    element_bytes = local.dtype.sizeof()
    pitch = row_pitch_bytes(tile.row_sizes, element_bytes) // element_bytes
    loops = asc.NdDmaLoopInfo(
        loop_src_stride=[axis.x_stride for axis in plan.row_axes + plan.outer_axes],
        loop_dst_stride=dense_strides(tile.row_sizes, 1) + dense_strides(tile.outer_sizes, pitch),
        loop_size=tile.row_sizes + tile.outer_sizes,
    )
    asc.data_copy(local, x_gm[tile.x_start :], asc.NdDmaParams(loops))


def store_tile(y_gm: asc.GlobalTensor, local: asc.LocalTensor, tile: Tile, plan: Plan) -> None:
    """The first outer axis numbers the bursts. The next two, if it has them, are loops."""
    element_bytes = local.dtype.sizeof()
    row_bytes = math.prod(tile.row_sizes) * element_bytes
    unused = MOST_OUTER_AXES - len(plan.outer_axes)
    sizes = tile.outer_sizes + [1] * unused
    ub_strides = dense_strides(sizes, row_pitch_bytes(tile.row_sizes, element_bytes))
    gm_strides = [axis.y_stride * element_bytes for axis in plan.outer_axes] + [row_bytes] * unused

    # Between bursts a copy takes the gap, while the loops take strides from start to start.
    bursts = asc.DataCopyExtParams(sizes[0], row_bytes, dst_stride=gm_strides[0] - row_bytes)
    if len(plan.outer_axes) <= 1:
        asc.data_copy_pad(y_gm[tile.y_start :], local, bursts)
        return
    loops = asc.LoopModeParams(
        loop1_size=sizes[1],
        loop2_size=sizes[2],
        loop1_src_stride=ub_strides[1],
        loop1_dst_stride=gm_strides[1],
        loop2_src_stride=ub_strides[2],
        loop2_dst_stride=gm_strides[2],
    )
    asc.set_loop_mode_para(loops, TO_GM)
    asc.data_copy_pad(y_gm[tile.y_start :], local, bursts)
    asc.reset_loop_mode_para(TO_GM)  # Or every later store would be repeated too.


@asc.jit(name="transpose")
def transpose_kernel(
    y: asc.GlobalAddress, x: asc.GlobalAddress, plan: Plan, tiling: TransposeTiling
) -> None:
    x_gm = asc.GlobalTensor(x)
    y_gm = asc.GlobalTensor(y)

    # This queue leads from the loading pipe straight to the storing one.
    tiles = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT)
    pipe = asc.TPipe()
    pipe.init_buffer(tiles, tiling.buffers, tiling.tile_bytes)

    for number, _ in my_tiles(plan.tiles, 1):
        tile = tile_at(number, plan)
        local = tiles.alloc_tensor(x.dtype)
        load_tile(local, x_gm, tile, plan)
        tiles.enque(local)
        local = tiles.deque(x.dtype)
        store_tile(y_gm, local, tile, plan)
        tiles.free_tensor(local)


def _as_perm(perm: Sequence[int] | None, rank: int) -> list[int]:
    if perm is None:
        return list(reversed(range(rank)))
    problem = f"perm is {perm!r}; it must be a sequence that names each of the {rank} axes once"
    try:
        given = [as_integer(axis, "an axis") for axis in perm]
    except (TypeError, Refusal):
        raise Refusal("attribute", problem) from None
    order = [axis + rank if axis < 0 else axis for axis in given]
    require(sorted(order) == list(range(rank)), "attribute", problem)
    return order


def _merged_axes(shape: Sequence[int], order: Sequence[int]) -> list[Axis]:
    """Axes of size 1 are left out, and neighbours that stay neighbours become one."""
    axes: list[Axis] = []
    y_stride = 1
    for source in reversed(order):
        size = shape[source]
        x_stride = math.prod(shape[source + 1 :])
        if axes and x_stride == axes[-1].size * axes[-1].x_stride:
            axes[-1] = axes[-1]._replace(size=axes[-1].size * size)
        elif size > 1:
            axes.append(Axis(size, x_stride, y_stride))
        y_stride *= size
    return axes or [Axis(1, 1, 1)]


def _steps_of_a_row(axes: list[Axis], element_bytes: int, row_bytes: int) -> list[int]:
    """How much a row takes of each of the first axes: all of it, until one has to be cut."""
    steps: list[int] = []
    for axis in axes[: MOST_AXES - 1]:
        room = row_bytes // (element_bytes * math.prod(steps))
        if room < 2:
            break
        steps.append(min(axis.size, room))
        if axis.size > room:
            break
    return steps


def _plan(axes: list[Axis], element_bytes: int, tile_bytes: int, row_bytes: int) -> Plan:
    """A tile grows in the order of y until it has a row, and then in that of x until it is full."""
    steps = _steps_of_a_row(axes, element_bytes, row_bytes)
    in_row = len(steps)

    outer_axes: list[Axis] = []
    other_axes: list[Axis] = []
    for axis in sorted(axes[in_row - 1 :], key=lambda axis: axis.x_stride):
        rows = math.prod(outer.step for outer in outer_axes)
        if axis is axes[in_row - 1]:  # The row's last axis may be the one that x continues on.
            longest_bytes = tile_bytes // rows // BLOCK_BYTES * BLOCK_BYTES
            steps[-1] = min(axis.size, longest_bytes // (element_bytes * math.prod(steps[:-1])))
            continue
        room = tile_bytes // (rows * row_pitch_bytes(steps, element_bytes))
        if room > 1 and len(outer_axes) < min(MOST_OUTER_AXES, MOST_AXES - in_row):
            outer_axes.append(axis._replace(step=min(axis.size, room, MOST_ROWS_PER_COPY)))
        else:
            other_axes.append(axis)

    row_axes = [axis._replace(step=step) for axis, step in zip(axes, steps, strict=False)]
    return Plan(row_axes, outer_axes, other_axes)


def _power_of_two_within(size: int) -> int:
    return 1 << (max(size, 1).bit_length() - 1)


def _sizes(asked: TransposeTiling, total_bytes: int, element_bytes: int) -> tuple[int, int]:
    """The bytes of a tile and of a row."""
    device = ascendsim.active().device
    tile_bytes = asked.tile_bytes
    if tile_bytes is None:
        # A core can load one tile while it stores another only if it has several: aim for four.
        tile_bytes = total_bytes // (4 * (asked.cores or device.vector_cores))
        tile_bytes = max(tile_bytes, SMALLEST_DEFAULT_TILE_BYTES)
        tile_bytes = min(tile_bytes, LARGEST_DEFAULT_TILE_BYTES, device.ub_bytes // asked.buffers)
        tile_bytes = max(_power_of_two_within(tile_bytes), BLOCK_BYTES)
    require(
        asked.buffers * tile_bytes <= device.ub_bytes,
        "tiling",
        f"{asked.buffers} tiles of {tile_bytes} bytes do not fit in the {device.ub_bytes} of UB",
    )
    row_bytes = asked.row_bytes
    if row_bytes is None:  # A tile that is about square.
        side_bytes = math.isqrt(2 * tile_bytes * element_bytes)
        row_bytes = max(_power_of_two_within(side_bytes), BLOCK_BYTES)
    return tile_bytes, min(row_bytes, tile_bytes)


def transpose(
    x: TensorLike,
    perm: Sequence[int] | None = None,
    tiling: TransposeTiling | TilingFields | None = None,
) -> TransposeResult:
    """Axis k of y is axis perm[k] of x. By default the axes are reversed."""
    x = required_input(x, "x")
    require(not x.dtype.hasobject, "dtype", "x holds Python objects")
    require(x.nbytes > 0, "empty", f"x has the shape {x.shape}, and so no bytes")
    order = _as_perm(perm, x.ndim)
    asked = read_tiling(TransposeTiling, tiling)

    # The kernel moves words of 1, 2, 4 or 8 bytes. An element of another size is an axis of words.
    word_bytes = math.gcd(x.dtype.itemsize, WIDEST_WORD_BYTES)
    word = np.dtype(f"u{word_bytes}")
    axes = _merged_axes([*x.shape, x.dtype.itemsize // word_bytes], [*order, x.ndim])
    tile_bytes, row_bytes = _sizes(asked, x.nbytes, word_bytes)
    plan = _plan(axes, word_bytes, tile_bytes, row_bytes)
    cores = cores_for(plan.tiles, asked.cores)
    chosen = TransposeTiling(
        cores=cores, tile_bytes=tile_bytes, row_bytes=row_bytes, buffers=asked.buffers
    )

    words = x.nbytes // word_bytes
    y_words = ascendsim.empty(words, word)
    profile = transpose_kernel[cores](y_words, _seen_as(x, (words,), word), plan, chosen)

    note_call(profile, x, chosen)
    y = _seen_as(y_words, tuple(x.shape[axis] for axis in order), x.dtype)
    return TransposeResult(y, chosen, profile)


def _seen_as(array: HostArray, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> HostArray:
    """The same bytes, in the same order."""
    if isinstance(array, ascendsim.Placeholder):
        return ascendsim.placeholder(shape, dtype)
    return array.reshape(-1).view(dtype).reshape(shape)


def _inputs(shape: tuple[int, ...], dtype: str) -> dict[str, ascendsim.Input]:
    return {"x": ascendsim.Input(shape, dtype, low=0, high=100)}


def _grid(default: TransposeTiling) -> dict[str, list[int]]:
    assert default.cores is not None
    assert default.tile_bytes is not None
    assert default.row_bytes is not None
    smallest_tile = max(default.tile_bytes // 4, BLOCK_BYTES)
    shortest_row = max(default.row_bytes // 2, BLOCK_BYTES)
    return {
        "cores": core_choices(default.cores)[-3:],
        "tile_bytes": size_choices(default.tile_bytes, smallest_tile, LARGEST_TILE_BYTES),
        "row_bytes": size_choices(default.row_bytes, shortest_row, LARGEST_TILE_BYTES),
        "buffers": [2, 3],
    }


OPERATOR = ascendsim.Operator(
    name="transpose", function=transpose, inputs=_inputs, outputs=("y",), grid=_grid
)
