"""The RmsNormQuantV3 kernel: what moves between GM and UB, and when."""

from typing import Any

import numpy as np

from ascendsim import asc
from ascendsim_kernels.common import my_tiles
from ascendsim_kernels.rms_norm_quant.problem import PARAMETERS, Problem
from ascendsim_kernels.rms_norm_quant.quantise import quantise
from ascendsim_kernels.rms_norm_quant.statistics import add_tile, rstd_of_rows, sums_to_rstd
from ascendsim_kernels.rms_norm_quant.tiling import (
    ROWS_PER_GROUP,
    folded_tiles,
    parameter_buffers,
    partials_pitch,
)
from ascendsim_kernels.tiles import (
    IN,
    OUT,
    load_tile,
    make_queue,
    make_scratch,
    row_bytes,
    store_tile,
)

_SATURATION_BIT = 60  # While it is clear, each cast decides for itself whether to saturate.


class _Core:
    """One core's tensors and queues, and the steps that both strategies take."""

    def __init__(self, addresses: dict[str, Any], problem: Problem, tiling: Any) -> None:
        self.problem, self.tiling = problem, tiling
        self.gm = {
            name: asc.GlobalTensor(address) for name, address in addresses.items() if address
        }
        self.inverse_length = float(np.float32(1) / np.float32(problem.length))
        length, rows, buffers = (
            tiling.tile_length or problem.length,
            tiling.rows_per_tile,
            tiling.buffers,
        )
        asc.TPipe()
        self.x_queue = make_queue(IN, buffers, rows * row_bytes(length, self.gm["x"].dtype), "x")
        self.y_queues = [
            (
                self.gm[name].reinterpret_cast(problem.output),
                make_queue(OUT, buffers, rows * row_bytes(length, problem.output), name),
            )
            for name in ("y1", "y2")[: problem.outputs]
        ]
        spare = parameter_buffers(rows, buffers) if tiling.tile_length else 1
        self.parameter_queues = {
            name: make_queue(IN, spare, size * (1 if problem.is_single(name) else length), name)
            for name, size in problem.parameter_bytes.items()
        }
        statistics = ROWS_PER_GROUP if tiling.tile_length else rows
        if problem.output_rstd:
            self.rstd_queue = make_queue(OUT, buffers, 4 * statistics, "rstd")
        else:
            self.rstd_scratch = make_scratch(statistics, "rstd")

    def load_parameters(self, column: int, length: int) -> list[Any]:
        tiles = dict.fromkeys(PARAMETERS)
        for name, queue in self.parameter_queues.items():
            first, count = (0, 1) if self.problem.is_single(name) else (column, length)
            tiles[name] = load_tile(queue, self.gm[name][first:], 1, count)
        return list(tiles.values())

    def free_parameters(self, tiles: list[Any]) -> None:
        for name, tile in zip(PARAMETERS, tiles, strict=True):
            if tile is not None:
                self.parameter_queues[name].free_tensor(tile)

    def load_x(
        self, queue: asc.TQue, row: int, rows: int, column: int, length: int
    ) -> asc.LocalTensor:
        width = self.problem.length
        return load_tile(queue, self.gm["x"][row * width + column :], rows, length, width - length)

    def new_rstd(self) -> asc.LocalTensor:
        return (
            self.rstd_queue.alloc_tensor(asc.float32)
            if self.problem.output_rstd
            else self.rstd_scratch
        )

    def send_rstd(self, rstd: asc.LocalTensor, row: int, rows: int) -> None:
        if self.problem.output_rstd:
            store_tile(self.rstd_queue, self.gm["rstd"][row:], rstd, 1, rows)

    def new_outputs(self) -> list[asc.LocalTensor]:
        return [queue.alloc_tensor(y.dtype) for y, queue in self.y_queues]

    def finish_tile(
        self,
        ys: list[Any],
        x: Any,
        rstd: Any,
        parameters: list[Any],
        row: int,
        rows: int,
        column: int,
        length: int,
    ) -> None:
        p = self.problem
        quantise(
            ys[0],
            ys[1] if ys[1:] else None,
            x,
            rstd,
            *parameters,
            rows,
            length,
            p.per_tensor,
            p.div_mode,
        )
        self.x_queue.free_tensor(x)
        for (y, queue), tile in zip(self.y_queues, ys, strict=True):
            store_tile(queue, y[row * p.length + column :], tile, rows, length, p.length - length)


def _full_load(core: _Core) -> None:
    length, epsilon = core.problem.length, core.problem.epsilon
    parameters = core.load_parameters(0, length)
    for row, rows in my_tiles(core.problem.rows, core.tiling.rows_per_tile):
        x, ys, rstd = (
            core.load_x(core.x_queue, row, rows, 0, length),
            core.new_outputs(),
            core.new_rstd(),
        )
        # The output tile is idle until quantisation, so it holds the partial sums meanwhile.
        partials = ys[0].reinterpret_cast(asc.float32)
        rstd_of_rows(rstd, x, partials, rows, length, core.inverse_length, epsilon)
        core.finish_tile(ys, x, rstd, parameters, row, rows, 0, length)
        core.send_rstd(rstd, row, rows)
    core.free_parameters(parameters)


def _recompute(core: _Core) -> None:
    width, step, per_tile = core.problem.length, core.tiling.tile_length, core.tiling.rows_per_tile
    tiles = folded_tiles(width, step)
    far_queue = make_queue(
        IN, core.tiling.buffers, per_tile * row_bytes(step, core.gm["x"].dtype), "x_far"
    )
    partials = make_scratch(per_tile * partials_pitch(step // 2), "partial_sums")
    pending = make_scratch(per_tile * tiles.bit_length(), "pending_sums")

    def sum_squares(sums: asc.LocalTensor, row: int, rows: int) -> None:
        for tile in range(tiles):
            near_length, far_column = min(step, width), (tiles + tile) * step
            far_length = max(0, min(step, width - far_column))
            near = core.load_x(core.x_queue, row, rows, tile * step, near_length)
            far = core.load_x(far_queue, row, rows, far_column, far_length) if far_length else None
            carries = (tile ^ (tile + 1)).bit_length() - 1
            add_tile(
                sums if tile == tiles - 1 else None,
                near,
                far,
                partials,
                pending,
                rows,
                near_length,
                far_length,
                step,
                carries,
            )
            core.x_queue.free_tensor(near)
            if far is not None:
                far_queue.free_tensor(far)

    for group, size in my_tiles(core.problem.rows, ROWS_PER_GROUP):
        rstd, steps = (
            core.new_rstd(),
            [(k, min(per_tile, size - k)) for k in range(0, size, per_tile)],
        )
        for first, rows in steps:
            sum_squares(rstd[first:], group + first, rows)
        sums_to_rstd(rstd, size, core.inverse_length, core.problem.epsilon)
        for column in range(0, width, step):
            length = min(step, width - column)
            parameters = core.load_parameters(column, length)
            for first, rows in steps:
                x = core.load_x(core.x_queue, group + first, rows, column, length)
                core.finish_tile(
                    core.new_outputs(),
                    x,
                    rstd[first:],
                    parameters,
                    group + first,
                    rows,
                    column,
                    length,
                )
            core.free_parameters(parameters)
        core.send_rstd(rstd, group, size)


@asc.jit(name="rms_norm_quant_v3")
def rms_norm_quant_kernel(
    problem: Problem, tiling: Any, **addresses: asc.GlobalAddress | None
) -> None:
    before = asc.get_ctrl_spr(_SATURATION_BIT, _SATURATION_BIT)
    if problem.output.is_float():
        asc.set_ctrl_spr(0, _SATURATION_BIT, _SATURATION_BIT)
    (_recompute if tiling.strategy == "recompute" else _full_load)(
        _Core(addresses, problem, tiling)
    )
    asc.set_ctrl_spr(before, _SATURATION_BIT, _SATURATION_BIT)
