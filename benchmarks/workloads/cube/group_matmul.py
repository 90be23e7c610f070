"""quant_group_matmul: y = gelu(x times its group's weights, times a column and a row scale).

A cube core drains int32 tiles into a ring of slots in GM. Its vector cores scale them piece by
piece, and tell it when a slot is free again.
"""

from functools import partial
from typing import NamedTuple

import ascendsim
from ascendsim import asc, placeholder
from ascendsim.asc import reg
from ascendsim_kernels.tiles import IN, LANES, OUT, load_float, load_tile, make_queue, make_scratch
from workloads.cube.design import SEPARATE, A, B, Design, Handover, Storage
from workloads.cube.fractals import BOTH_SIDES
from workloads.cube.main_loop import MainLoop
from workloads.cube.orders import Tile, by_rows, cut, my_core
from workloads.cube.scaling import CubeWorkload

Pipe = asc.PipeID
SLOT_FULL = 0
SLOT_FREE = 1
TILE_SIDE = 256
TILE_SIZE = TILE_SIDE * TILE_SIDE
PIECE_ROWS = 24
PIECE_SIZE = PIECE_ROWS * TILE_SIDE
STEEPNESS = -1.702


class Problem(NamedTuple):
    """A group's output is cut into one block for each core, a tile high."""

    ring_slots: int
    groups: int = 8
    group_rows: int = 1024
    k: int = 1024
    n: int = 8192
    block_columns: int = 1024

    @property
    def cores(self) -> int:
        return (self.group_rows // TILE_SIDE) * (self.n // self.block_columns)

    @property
    def design(self) -> Design:
        return Design(
            m=self.groups * self.group_rows,
            k=self.k,
            n=self.n,
            dtype=asc.int8,
            out_dtype=asc.int32,
            b_storage=Storage.NZ,
            step_k=128,
            chunk_k=512,
            fetches=SEPARATE,
            handover=Handover.UNIT_FLAG_ROW_MAJOR,
        )

    def my_tiles(self, group: int) -> list[Tile]:
        output = Tile(group * self.group_rows, 0, self.group_rows, self.n, group)
        block = by_rows(cut(output, TILE_SIDE, self.block_columns))[my_core()]
        return by_rows(cut(block, TILE_SIDE, TILE_SIDE))

    def my_slot_start(self, tile_number: int) -> int:
        return (my_core() + self.cores * (tile_number % self.ring_slots)) * TILE_SIZE


@asc.vf
def _spread(spread: asc.LocalTensor, row_scales: asc.LocalTensor, rows: int) -> None:
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        scale = load_float(row_scales[row:], every, broadcast=True)
        left = reg.counter(TILE_SIDE)
        for trip in asc.range(TILE_SIDE // LANES):
            mask = reg.update_mask(asc.float32, left)
            reg.store_align(spread[row * TILE_SIDE + trip * LANES :], scale, mask)


@asc.vf
def _scale_columns(
    scaled: asc.LocalTensor, products: asc.LocalTensor, scales: asc.LocalTensor, rows: int
) -> None:
    product = reg.RegTensor(asc.int32)
    value = reg.RegTensor(asc.float32)
    for row in asc.range(rows):
        left = reg.counter(TILE_SIDE)
        for trip in asc.range(TILE_SIDE // LANES):
            at = row * TILE_SIDE + trip * LANES
            mask = reg.update_mask(asc.float32, left)
            reg.load_align(product, products[at:])
            reg.cast(value, product, mask, asc.RoundMode.CAST_RINT)
            scale = load_float(scales[trip * LANES :], mask)
            reg.mul(value, value, scale, mask)
            reg.store_align(scaled[at:], value, mask)


@asc.vf
def _fast_gelu(y: asc.LocalTensor, x: asc.LocalTensor, count: int) -> None:
    gate = reg.RegTensor(asc.float32)
    left = reg.counter(count)
    for trip in asc.range(count // LANES):
        mask = reg.update_mask(asc.float32, left)
        value = load_float(x[trip * LANES :], mask)
        reg.muls(gate, value, STEEPNESS, mask)
        reg.exp(gate, gate, mask)
        reg.adds(gate, gate, 1.0, mask)
        reg.div(gate, value, gate, mask)
        reg.store_align(y[trip * LANES :], gate, mask)


class VectorSide:
    def __init__(
        self,
        y: asc.GlobalAddress,
        column_scales: asc.GlobalAddress,
        row_scales: asc.GlobalAddress,
        ring: asc.GlobalAddress,
        problem: Problem,
    ) -> None:
        self._problem = problem
        self._y_gm = asc.GlobalTensor(y)
        self._column_scales_gm = asc.GlobalTensor(column_scales)
        self._row_scales_gm = asc.GlobalTensor(row_scales)
        self._ring_gm = asc.GlobalTensor(ring)
        asc.TPipe()
        self._products = make_queue(IN, 2, 4 * PIECE_SIZE, "products")
        self._row_scales = make_queue(IN, 2, 4 * TILE_SIDE, "row scales")
        self._column_scales = make_queue(IN, 2, 4 * TILE_SIDE, "column scales")
        self._output = make_queue(OUT, 2, 2 * PIECE_SIZE, "y")
        self._spread = make_scratch(PIECE_SIZE, "spread row scales")
        self._by_column = make_scratch(PIECE_SIZE, "scaled by column")
        self._by_both = make_scratch(PIECE_SIZE, "scaled by both")
        self._activated = make_scratch(PIECE_SIZE, "activated")
        self._tiles_done = 0

    def finish_block(self, tiles: list[Tile]) -> None:
        """The pieces of a block are dealt round the vector cores, starting with the second."""
        count = 0
        for tile in tiles:
            scales_start = tile.group * self._problem.n + tile.column
            scales_in_gm = self._column_scales_gm[scales_start:]
            scales = load_tile(self._column_scales, scales_in_gm, 1, TILE_SIDE)
            slot_start = self._problem.my_slot_start(self._tiles_done)
            asc.cross_core_wait_flag(SLOT_FULL, BOTH_SIDES, Pipe.PIPE_S)
            for piece in by_rows(cut(tile, PIECE_ROWS, TILE_SIDE)):
                count += 1
                if count % asc.get_task_ratio() == asc.get_sub_block_idx():
                    start = slot_start + (piece.row - tile.row) * TILE_SIDE
                    self._finish_piece(piece, self._ring_gm[start:], scales)
            self._column_scales.free_tensor(scales)
            asc.cross_core_set_flag(SLOT_FREE, BOTH_SIDES, Pipe.PIPE_MTE2)
            self._tiles_done += 1

    def _finish_piece(
        self, piece: Tile, source: asc.GlobalTensor, column_scales: asc.LocalTensor
    ) -> None:
        size = piece.rows * TILE_SIDE
        products = load_tile(self._products, source, piece.rows, TILE_SIDE)
        row_scales = load_tile(self._row_scales, self._row_scales_gm[piece.row :], 1, piece.rows)

        _spread(self._spread, row_scales, piece.rows)
        self._row_scales.free_tensor(row_scales)
        _scale_columns(self._by_column, products, column_scales, piece.rows)
        asc.pipe_barrier(Pipe.PIPE_V)
        self._products.free_tensor(products)
        asc.mul(self._by_both, self._by_column, self._spread, size)
        asc.pipe_barrier(Pipe.PIPE_V)
        _fast_gelu(self._activated, self._by_both, size)
        asc.pipe_barrier(Pipe.PIPE_V)
        result = self._output.alloc_tensor(asc.float16)
        asc.cast(result, self._activated, asc.RoundMode.CAST_RINT, size)
        asc.pipe_barrier(Pipe.PIPE_V)
        self._output.enque(result)

        result = self._output.deque(asc.float16)
        n = self._problem.n
        rows = asc.DataCopyExtParams(piece.rows, 2 * TILE_SIDE, 0, 2 * (n - TILE_SIDE))
        asc.data_copy_pad(self._y_gm[piece.row * n + piece.column :], result, rows)
        self._output.free_tensor(result)


def _cube_side(
    loop: MainLoop, ring: asc.GlobalAddress, tiles: list[Tile], problem: Problem
) -> None:
    ring_gm = asc.GlobalTensor(ring)

    def drain(number: int, tile: Tile) -> None:
        if number >= problem.ring_slots:
            asc.cross_core_wait_flag(SLOT_FREE, BOTH_SIDES, Pipe.PIPE_S)
        slot = ring_gm[problem.my_slot_start(number) :]
        asc.fixpipe(slot, loop.sums, loop.drain_params(tile, TILE_SIDE))
        asc.cross_core_set_flag(SLOT_FULL, BOTH_SIDES, Pipe.PIPE_FIX)

    loop.run(tiles, drain)
    for _ in range(min(problem.ring_slots, len(tiles))):
        asc.cross_core_wait_flag(SLOT_FREE, BOTH_SIDES, Pipe.PIPE_S)


def group_matmul(
    y: asc.GlobalAddress,
    x: asc.GlobalAddress,
    weights: asc.GlobalAddress,
    column_scales: asc.GlobalAddress,
    row_scales: asc.GlobalAddress,
    row_counts: asc.GlobalAddress,
    ring: asc.GlobalAddress,
    problem: Problem,
) -> None:
    row_counts_gm = asc.GlobalTensor(row_counts)
    blocks = []
    for group in range(problem.groups):
        # The read takes its time, but a run without values cannot steer by what it gives.
        row_counts_gm.get_value(group)
        blocks.append(problem.my_tiles(group))
    if asc.ascend_is_aic():
        loop = MainLoop(problem.design, {A: x, B: weights})
        _cube_side(loop, ring, by_rows(blocks), problem)
    else:
        side = VectorSide(y, column_scales, row_scales, ring, problem)
        for tiles in blocks:
            side.finish_block(tiles)


# By the number of vector cores to a cube core.
KERNELS = {
    1: asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1, auto_sync=False)(group_matmul),
    2: asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2, auto_sync=False)(group_matmul),
}


def _launch(vector_cores: int, problem: Problem) -> ascendsim.Profile:
    m = problem.groups * problem.group_rows
    y = placeholder((m, problem.n), "float16")
    x = placeholder((m, problem.k), "int8")
    weights = placeholder((problem.groups, problem.k, problem.n), "int8")
    column_scales = placeholder((problem.groups, problem.n), "float32")
    row_scales = placeholder(m, "float32")
    row_counts = placeholder(problem.groups, "int64")
    ring = placeholder((problem.ring_slots, problem.cores, TILE_SIZE), "int32")
    kernel = KERNELS[vector_cores][problem.cores]
    return kernel(y, x, weights, column_scales, row_scales, row_counts, ring, problem)


WORKLOADS = {
    "quant_group_matmul/case0": CubeWorkload(partial(_launch, 1, Problem(ring_slots=1))),
    "quant_group_matmul/case1": CubeWorkload(partial(_launch, 2, Problem(ring_slots=1))),
    "quant_group_matmul/case2": CubeWorkload(partial(_launch, 2, Problem(ring_slots=4))),
}
