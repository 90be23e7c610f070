"""Chooses how RmsNormQuantV3 divides its work.

The strategy and the tile length fix the order in which squares are added, and so the bits. Their
defaults follow the vendor's rules (hicann/ops-nn, norm/rms_norm_quant_v2/op_host).
"""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal, NamedTuple

import ascendsim
from ascendsim import asc
from ascendsim_kernels.common import (
    MOST_ROWS_PER_COPY,
    RowTiling,
    TilingFields,
    cores_for,
    read_tiling,
    require,
)
from ascendsim_kernels.rms_norm_quant.problem import Problem
from ascendsim_kernels.tiles import BLOCK_BYTES, FLOAT_BYTES, LANES, pitch, row_bytes

LONGEST_TILE = 16384
ROWS_PER_GROUP = 128  # Recompute finds the rstd of this many rows, then quantises them.
_MOST_QUEUE_BUFFERS = 28  # Each buffer of a queue takes one of the core's hardware mutexes.

Strategy = Literal["full_load", "recompute"]


class RmsNormQuantTiling(RowTiling):
    """`full_load` keeps whole rows in UB; `recompute` reads each twice, `tile_length` at a time."""

    strategy: Strategy | None = None
    tile_length: int | None = None


class Plan(NamedTuple):
    """A tiling with no field open. A tile of x has `rows_per_tile` rows of `columns` elements."""

    strategy: Strategy
    cores: int
    rows_per_tile: int
    columns: int
    buffers: int

    def tiling(self) -> RmsNormQuantTiling:
        return RmsNormQuantTiling(
            cores=self.cores,
            rows_per_tile=self.rows_per_tile,
            buffers=self.buffers,
            strategy=self.strategy,
            tile_length=self.columns if self.strategy == "recompute" else None,
        )


@dataclass(slots=True)
class Sizes:
    """The buffers that a plan needs. They are alike on all cores, so the host works them out."""

    x_tile_bytes: int
    y_tile_bytes: int
    parameter_tile_bytes: dict[str, int]  # By name.
    parameter_buffers: int  # In the queue of each parameter.
    rstd_rows: int  # The rows whose rstd is in UB at one time.


def power_below(n: int) -> int:
    """The largest power of two that is less than n, and at least 1."""
    if n <= 2:
        return 1
    return 1 << ((n - 1).bit_length() - 1)


def folded_tiles(length: int, tile_length: int) -> int:
    """Recompute folds a row onto its first so many tiles."""
    return power_below(asc.ceildiv(length, tile_length))


def tree_levels(length: int, tile_length: int) -> int:
    """The levels of the tree in which recompute adds the sums of a row's tiles."""
    return folded_tiles(length, tile_length).bit_length()


def partials_pitch(fold: int) -> int:
    """Room for a row's partial sums: one for each register below the fold."""
    return pitch(asc.ceildiv(fold, LANES), asc.float32)


def _parameter_buffers(problem: Problem, plan: Plan) -> int:
    if plan.strategy == "full_load":
        return 1  # They are loaded once.
    if plan.rows_per_tile > 1:
        return 1  # Many rows share a load, so the room is better spent on x.

    other_queues = 2 + problem.outputs  # Two for x, and one for each y.
    if problem.output_rstd:
        other_queues += 1
    buffers_left = _MOST_QUEUE_BUFFERS - other_queues * plan.buffers
    return min(plan.buffers, buffers_left // len(problem.parameter_bytes))


def _in_blocks(size_bytes: int) -> int:
    return asc.align_up(size_bytes, BLOCK_BYTES)


def buffer_sizes(problem: Problem, plan: Plan) -> Sizes:
    rows = plan.rows_per_tile
    parameter_tile_bytes = {}
    for name, element_bytes in problem.parameter_bytes.items():
        elements = 1 if problem.is_single(name) else plan.columns
        parameter_tile_bytes[name] = _in_blocks(elements * element_bytes)
    return Sizes(
        x_tile_bytes=rows * _in_blocks(plan.columns * problem.x_bytes),
        y_tile_bytes=rows * row_bytes(plan.columns, problem.output),
        parameter_tile_bytes=parameter_tile_bytes,
        parameter_buffers=_parameter_buffers(problem, plan),
        rstd_rows=ROWS_PER_GROUP if plan.strategy == "recompute" else rows,
    )


def ub_needed(problem: Problem, plan: Plan) -> int:
    """The bytes that the kernel allocates."""
    sizes = buffer_sizes(problem, plan)
    total = plan.buffers * (sizes.x_tile_bytes + problem.outputs * sizes.y_tile_bytes)
    total += sizes.parameter_buffers * sum(sizes.parameter_tile_bytes.values())

    rstd_buffers = plan.buffers if problem.output_rstd else 1
    total += rstd_buffers * _in_blocks(sizes.rstd_rows * FLOAT_BYTES)

    if plan.strategy == "recompute":
        partial_sums = plan.rows_per_tile * partials_pitch(plan.columns // 2)
        pending_sums = plan.rows_per_tile * tree_levels(problem.length, plan.columns)
        total += plan.buffers * sizes.x_tile_bytes  # The far tile.
        total += partial_sums * FLOAT_BYTES
        total += _in_blocks(pending_sums * FLOAT_BYTES)
    return total


def _vendor_rstd_buffers(problem: Problem) -> int:
    return 2 if problem.output_rstd else 1


def _vendor_rows(problem: Problem, ub_bytes: int) -> int:
    """How many whole rows the vendor reckons to fit. Its figures are for its own kernel."""
    padded_length = asc.align_up(problem.length, 32)
    parameter_bytes = padded_length * sum(problem.parameter_bytes.values())
    free_bytes = ub_bytes - 256 - parameter_bytes

    fold = power_below(asc.align_up(problem.length, BLOCK_BYTES // problem.x_bytes))
    partial_sum_bytes = asc.align_up(asc.ceildiv(fold, LANES), 32)
    rstd_bytes = FLOAT_BYTES * _vendor_rstd_buffers(problem)
    x_and_y_bytes = 2 * padded_length * (problem.x_bytes + problem.outputs)
    return free_bytes // (x_and_y_bytes + rstd_bytes + partial_sum_bytes)


def _vendor_tile_length(problem: Problem, ub_bytes: int) -> int:
    """The vendor doubles the tile while the row needs it, and while its own kernel would fit."""
    queued_bytes = 2 * problem.x_bytes + sum(problem.parameter_bytes.values()) + problem.outputs
    bytes_per_column = 2 * queued_bytes + FLOAT_BYTES
    rstd_bytes = ROWS_PER_GROUP * FLOAT_BYTES * _vendor_rstd_buffers(problem)

    length = LANES
    while length < LONGEST_TILE and folded_tiles(problem.length, length) > 1:
        tree_bytes = BLOCK_BYTES * tree_levels(problem.length, length)
        free_bytes = ub_bytes - 768 - rstd_bytes - tree_bytes
        if 2 * length * bytes_per_column > free_bytes:
            break
        length *= 2
    return length


def _choose_strategy(problem: Problem, asked: RmsNormQuantTiling, vendor_rows: int) -> Strategy:
    if asked.strategy is not None:
        return asked.strategy
    if asked.tile_length is not None:
        return "recompute"
    if problem.length <= LONGEST_TILE and vendor_rows >= 1:
        return "full_load"
    return "recompute"


def _full_load_columns(problem: Problem, asked: RmsNormQuantTiling) -> int:
    require(
        asked.tile_length is None, "tiling", "full_load keeps whole rows, and takes no tile_length"
    )
    require(
        problem.length <= LONGEST_TILE,
        "tiling",
        f"full_load takes rows of up to {LONGEST_TILE} elements, not {problem.length}",
    )
    return problem.length


def _recompute_columns(problem: Problem, asked: RmsNormQuantTiling, ub_bytes: int) -> int:
    length = asked.tile_length
    if length is None:
        return _vendor_tile_length(problem, ub_bytes)
    require(
        LANES <= length <= LONGEST_TILE and length.bit_count() == 1,
        "tiling",
        f"tile_length is {length}; it must be a power of two from {LANES} to {LONGEST_TILE}",
    )
    return length


def _lowered_to_fit(problem: Problem, plan: Plan, ub_bytes: int) -> Plan:
    """The plan with as many of its rows as fit in UB, and at least one."""

    def bytes_for(rows: int) -> int:
        return ub_needed(problem, plan._replace(rows_per_tile=rows))

    larger_tiles = range(2, plan.rows_per_tile + 1)
    larger_tiles_that_fit = bisect_right(larger_tiles, ub_bytes, key=bytes_for)
    return plan._replace(rows_per_tile=1 + larger_tiles_that_fit)


def make_plan(problem: Problem, tiling: RmsNormQuantTiling | TilingFields | None) -> Plan:
    """Fills in the fields that the caller left open, and refuses what the kernel cannot run."""
    asked = read_tiling(RmsNormQuantTiling, tiling)
    ub_bytes = ascendsim.active().device.ub_bytes
    cores = cores_for(problem.rows, asked.cores)
    rows_per_core = asc.ceildiv(problem.rows, cores)

    vendor_rows = _vendor_rows(problem, ub_bytes)
    strategy = _choose_strategy(problem, asked, vendor_rows)
    if strategy == "full_load":
        columns = _full_load_columns(problem, asked)
        most_rows = min(rows_per_core, MOST_ROWS_PER_COPY)
        default_rows = min(most_rows, max(1, vendor_rows))
    else:
        columns = _recompute_columns(problem, asked, ub_bytes)
        most_rows = min(rows_per_core, ROWS_PER_GROUP)
        default_rows = most_rows

    if asked.rows_per_tile is None:
        plan = Plan(strategy, cores, default_rows, columns, asked.buffers)
        plan = _lowered_to_fit(problem, plan, ub_bytes)
    else:
        plan = Plan(strategy, cores, min(asked.rows_per_tile, most_rows), columns, asked.buffers)

    needed_bytes = ub_needed(problem, plan)
    require(
        needed_bytes <= ub_bytes,
        "tiling",
        f"{strategy} of {plan.rows_per_tile} x {columns} elements in {plan.buffers} buffers needs "
        f"{needed_bytes} bytes of UB, which has {ub_bytes}",
    )
    return plan
