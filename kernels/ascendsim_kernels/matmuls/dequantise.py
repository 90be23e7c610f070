"""The work of a vector core in the mixed kernel: y = sums * scale * pertoken_scale + bias."""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.common import tiles_between
from ascendsim_kernels.matmuls.blocks import Block
from ascendsim_kernels.matmuls.memory import VECTOR_BUFFERS, rows_per_piece
from ascendsim_kernels.matmuls.plan import Plan
from ascendsim_kernels.matmuls.problem import broadcast_index
from ascendsim_kernels.tiles import (
    FLOAT_BYTES,
    IN,
    OUT,
    chunks,
    load_float,
    load_tile,
    make_queue,
    pitch,
    store_float,
    store_tile,
)


def _load_sums(sums: asc.LocalTensor, mask: reg.MaskReg) -> reg.RegTensor:
    loaded = reg.RegTensor(sums.dtype)
    reg.load_align(loaded, sums)
    if sums.dtype is asc.float32:
        return loaded
    converted = reg.RegTensor(asc.float32)
    reg.cast(converted, loaded, mask, asc.RoundMode.CAST_RINT)
    return converted


@asc.vf
def dequantise_rows(
    y: asc.LocalTensor,
    sums: asc.LocalTensor,
    column_scales: asc.LocalTensor,
    row_scales: asc.LocalTensor | None,
    biases: asc.LocalTensor | None,
    rows: int,
    columns: int,
    single_column_scale: bool,
    single_row_scale: bool,
) -> None:
    """Goes down 64 columns at a time, so that their scales and biases stay in registers."""
    for at, mask in chunks(columns):
        if single_column_scale:
            column_scale = load_float(column_scales, mask, broadcast=True)
        else:
            column_scale = load_float(column_scales[at:], mask)
        bias = None
        if biases is not None:
            bias = load_float(biases[at:], mask)

        for row in asc.range(rows):
            value = _load_sums(sums[row * pitch(columns, sums.dtype) + at :], mask)
            reg.mul(value, value, column_scale, mask)
            if row_scales is not None:
                own_scale = row_scales if single_row_scale else row_scales[row:]
                row_scale = load_float(own_scale, mask, broadcast=True)
                reg.mul(value, value, row_scale, mask)
            if bias is not None:
                reg.add(value, value, bias, mask)
            store_float(y[row * pitch(columns, y.dtype) + at :], value, mask)


class _Factors:
    """Brings a block's part of one small input into UB. A single value serves every place."""

    _tile: asc.LocalTensor  # The one that was loaded last.

    def __init__(self, address: asc.GlobalAddress, most: int, name: str) -> None:
        self.is_single = address.size == 1
        self._gm = asc.GlobalTensor(address)
        self._queue = make_queue(IN, VECTOR_BUFFERS, most * FLOAT_BYTES, name)

    def load(self, first: int, count: int) -> asc.LocalTensor:
        if self.is_single:
            self._tile = load_tile(self._queue, self._gm, 1, 1)
        else:
            self._tile = load_tile(self._queue, self._gm[first:], 1, count)
        return self._tile

    def free(self) -> None:
        self._queue.free_tensor(self._tile)


class Dequantiser:
    """Turns the sums that the cube core has put into UB into rows of y."""

    def __init__(
        self,
        y: asc.GlobalAddress,
        scale: asc.GlobalAddress,
        pertoken_scale: asc.GlobalAddress | None,
        bias: asc.GlobalAddress | None,
        plan: Plan,
    ) -> None:
        tiles = plan.tiles
        self._plan = plan
        self._y_gm = asc.GlobalTensor(y)
        self._piece_rows = rows_per_piece(tiles)
        piece_bytes = self._piece_rows * tiles.base_n * y.dtype.sizeof()
        self._y_queue = make_queue(OUT, VECTOR_BUFFERS, piece_bytes, "y")

        self._column_scales = _Factors(scale, tiles.base_n, "scale")
        self._row_scales = None
        if pertoken_scale is not None:
            self._row_scales = _Factors(pertoken_scale, tiles.base_m // 2, "pertoken_scale")
        self._biases = None
        if bias is not None:
            self._biases = _Factors(bias, tiles.base_n, "bias")

    def store(self, block: Block, sums: asc.LocalTensor) -> None:
        """`block` is this core's half of a block."""
        plan = self._plan
        column_scales = self._column_scales.load(block.first_column, block.columns)
        row_scales = None
        if self._row_scales is not None:
            row_scales = self._row_scales.load(block.first_row, block.rows)
        biases = None
        if self._biases is not None:
            row = broadcast_index(
                block.batch, plan.problem.batch_shape, plan.extras.bias_batch_shape
            )
            biases = self._biases.load(row * plan.problem.n + block.first_column, block.columns)

        self._store_pieces(block, sums, column_scales, row_scales, biases)

        for factors in (self._column_scales, self._row_scales, self._biases):
            if factors is not None:
                factors.free()

    def _store_pieces(
        self,
        block: Block,
        sums: asc.LocalTensor,
        column_scales: asc.LocalTensor,
        row_scales: asc.LocalTensor | None,
        biases: asc.LocalTensor | None,
    ) -> None:
        """In pieces, V converts one while MTE3 stores the one before it."""
        n = self._plan.problem.n
        y_block = self._y_gm[block.start_in_y(self._plan) :]
        single_row_scale = self._row_scales is not None and self._row_scales.is_single

        for first_row, rows in tiles_between(0, block.rows, self._piece_rows):
            own_scales = row_scales
            if row_scales is not None and not single_row_scale:
                own_scales = row_scales[first_row:]
            piece = self._y_queue.alloc_tensor(y_block.dtype)
            dequantise_rows(
                piece,
                sums[first_row * pitch(block.columns, sums.dtype) :],
                column_scales,
                own_scales,
                biases,
                rows,
                block.columns,
                self._column_scales.is_single,
                single_row_scale,
            )
            target = y_block[first_row * n :]
            store_tile(self._y_queue, target, piece, rows, block.columns, gap=n - block.columns)
