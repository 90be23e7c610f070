"""Chooses how RmsNormQuantV3 divides its work.

The strategy and the tile length fix the order in which squares are added, and so the bits. Their
defaults follow the vendor's rules (hicann/ops-nn, norm/rms_norm_quant_v2/op_host).
"""

from bisect import bisect_right
from typing import Any, Literal

import ascendsim
from ascendsim import asc
from ascendsim_kernels.common import MOST_ROWS_PER_COPY, RowTiling, cores_for, require
from ascendsim_kernels.rms_norm_quant.problem import Problem
from ascendsim_kernels.tiles import BLOCK_BYTES, LANES, row_bytes

LONGEST_TILE = 16384
ROWS_PER_GROUP = 128  # Recompute finds the rstd of this many rows, then quantises them.


class RmsNormQuantTiling(RowTiling):
    """`full_load` keeps whole rows in UB; `recompute` reads each twice, `tile_length` at a time."""

    strategy: Literal["full_load", "recompute"] | None = None
    tile_length: int | None = None


def power_below(n: int) -> int:
    """The largest power of two that is less than n, and at least 1."""
    return 1 << max(0, (n - 1).bit_length() - 1)


def folded_tiles(length: int, tile_length: int) -> int:
    """Recompute folds a row onto its first so many tiles."""
    return power_below(asc.ceildiv(length, tile_length))


def partials_pitch(fold: int) -> int:
    """Room for a row's partial sums: one for each register below the fold."""
    return asc.align_up(asc.ceildiv(fold, LANES), BLOCK_BYTES // 4)


def _vendor_rows(p: Problem, ub_bytes: int) -> int:
    """How many whole rows the vendor reckons to fit."""
    padded = asc.align_up(p.length, 32)
    fold = power_below(asc.align_up(p.length, BLOCK_BYTES // p.x_bytes))
    statistics = 4 * (1 + p.output_rstd) + asc.align_up(asc.ceildiv(fold, LANES), 32)
    free = ub_bytes - 256 - padded * sum(p.parameter_bytes.values())
    return free // (2 * padded * (p.x_bytes + p.outputs) + statistics)


def _vendor_tile_length(p: Problem, ub_bytes: int) -> int:
    element_bytes = 2 * (2 * p.x_bytes + sum(p.parameter_bytes.values()) + p.outputs) + 4
    length = LANES
    while (tiles := folded_tiles(p.length, length)) > 1 and 2 * length <= LONGEST_TILE:
        if (
            2 * length * element_bytes
            > ub_bytes - 768 - 512 * (1 + p.output_rstd) - 32 * tiles.bit_length()
        ):
            break
        length *= 2
    return length


def parameter_buffers(rows_per_tile: int, buffers: int) -> int:
    """In recompute. Parameters are worth double buffering only while few rows share them."""
    return buffers if rows_per_tile == 1 else 1


def ub_needed(p: Problem, rows: int, buffers: int, tile_length: int | None) -> int:
    """The bytes that the kernel allocates."""

    def blocks(size_bytes: int) -> int:
        return asc.align_up(size_bytes, BLOCK_BYTES)

    length = tile_length or p.length
    x, y = rows * blocks(length * p.x_bytes), rows * p.outputs * row_bytes(length, p.output)
    parameters = sum(
        blocks(size * (1 if p.is_single(name) else length))
        for name, size in p.parameter_bytes.items()
    )
    rstd = blocks(4 * (ROWS_PER_GROUP if tile_length else rows)) * (buffers if p.output_rstd else 1)
    if not tile_length:
        return parameters + buffers * (x + y) + rstd
    scratch = 4 * rows * partials_pitch(length // 2) + blocks(
        4 * rows * folded_tiles(p.length, length).bit_length()
    )
    return parameter_buffers(rows, buffers) * parameters + buffers * (2 * x + y) + rstd + scratch


def complete(p: Problem, tiling: Any) -> RmsNormQuantTiling:
    asked, ub_bytes = (
        ascendsim.as_tiling(RmsNormQuantTiling, tiling),
        ascendsim.active().device.ub_bytes,
    )
    cores, vendor_rows = cores_for(p.rows, asked.cores), _vendor_rows(p, ub_bytes)
    whole_rows = p.length <= LONGEST_TILE and vendor_rows >= 1 and asked.tile_length is None
    strategy, length = (
        asked.strategy or ("full_load" if whole_rows else "recompute"),
        asked.tile_length,
    )
    most_rows = min(asc.ceildiv(p.rows, cores), MOST_ROWS_PER_COPY)
    if strategy == "full_load":
        require(length is None, "tiling", "full_load keeps whole rows, and takes no tile_length")
        require(
            p.length <= LONGEST_TILE,
            "tiling",
            f"full_load takes rows of up to {LONGEST_TILE} elements, not {p.length}",
        )
        default_rows = min(most_rows, max(1, vendor_rows))
    else:
        length = _vendor_tile_length(p, ub_bytes) if length is None else length
        legal = LANES <= length <= LONGEST_TILE and length.bit_count() == 1
        require(
            legal,
            "tiling",
            f"tile_length is {length}; it must be a power of two from {LANES} to {LONGEST_TILE}",
        )
        default_rows = most_rows = min(most_rows, ROWS_PER_GROUP)

    def needed(rows: int) -> int:
        return ub_needed(p, rows, asked.buffers, length)

    rows = min(
        asked.rows_per_tile or 1 + bisect_right(range(2, default_rows + 1), ub_bytes, key=needed),
        most_rows,
    )
    require(
        needed(rows) <= ub_bytes,
        "tiling",
        f"{strategy} of {rows} x {length or p.length} elements in {asked.buffers} buffers needs "
        f"{needed(rows)} bytes of UB, which has {ub_bytes}",
    )
    return RmsNormQuantTiling(
        cores=cores,
        rows_per_tile=rows,
        buffers=asked.buffers,
        strategy=strategy,
        tile_length=length,
    )
