"""Follows each tile of a matrix product from GM through L1 and L0, and back to GM.

The first input is taken for the left operand, and the second for the right. A tile that comes by
another way than the course's is not known, and nothing is said of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ascendsim import asc
from ascendsim.run.core import current
from ascendsim.toolkit.hints.arrays import Arrays, first_element
from ascendsim_isa.cube.fractals import FRACTAL_ROWS
from ascendsim_isa.sizes import round_up

_STRIP_BITS = 256
_LEFT = 0
_RIGHT = 1


class _Tile(NamedTuple):
    """A part of an operand, or of the result. `strip_rows` is the height of its strips."""

    row: int
    column: int
    rows: int
    columns: int
    strip_rows: int
    operand: int | None = None
    name: str = ""
    width: int = 0  # Of the whole operand.


class CubeTiles:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._tiles: dict[tuple[int, int], _Tile] = {}

    def judge(self, name: str, arguments: Sequence[object], is_refused: bool) -> str | None:
        """What is wrong with a call, if it moves or multiplies a known tile."""
        if isinstance(arguments[0], asc.LocalTensor):
            self._tiles.pop(_key(arguments[0]), None)
        match name, arguments:
            case "data_copy", [
                asc.LocalTensor() as l1,
                asc.GlobalTensor() as gm,
                asc.Nd2NzParams(nd_num=1, dst_nz_n_stride=1) as fetch,
            ]:
                return self._fetch(l1, gm, fetch, is_refused)
            case "load_data", [
                asc.LocalTensor() as l0,
                asc.LocalTensor() as l1,
                asc.LoadData2DParamsV2() as feed,
            ]:
                return self._feed(l0, l1, feed)
            case "mmad", [
                asc.LocalTensor() as sums,
                asc.LocalTensor() as left,
                asc.LocalTensor() as right,
                asc.MmadParams() as sizes,
            ]:
                return self._multiply(sums, left, right, sizes)
            case "fixpipe", [target, asc.LocalTensor() as sums, *rest]:
                return self._drain(target, sums, rest)
        return None

    def _fetch(
        self, l1: asc.LocalTensor, gm: asc.GlobalTensor, params: asc.Nd2NzParams, is_refused: bool
    ) -> str | None:
        operand = self._arrays.input_of(gm)
        if operand not in (_LEFT, _RIGHT) or len(gm.array.shape) != 2:
            return None
        name = gm.array.name
        height, width = gm.array.shape
        if params.n_value > 1 and params.src_d_value != width:
            return _wrong_pitch("fetch", "src_d_value", params.src_d_value, gm)
        row, column = divmod(first_element(gm), width)
        rows = params.n_value
        columns = params.d_value
        tile = _Tile(row, column, rows, columns, params.dst_nz_c0_stride, operand, name, width)
        self._tiles[_key(l1)] = tile
        return _outside_the_operand(tile, height) if is_refused else None

    def _feed(
        self, l0: asc.LocalTensor, l1: asc.LocalTensor, params: asc.LoadData2DParamsV2
    ) -> str | None:
        tile = self._tiles.get(_key(l1))
        if tile is None:
            return None
        strip_columns = _STRIP_BITS // l1.dtype.bits
        first = params.k_start_position * strip_columns
        columns = params.k_step * strip_columns
        finding = _wrong_feed(tile, first, columns, params.src_stride, strip_columns)
        if finding:
            return finding

        row = tile.row + params.m_start_position * FRACTAL_ROWS
        column = tile.column + first
        rows = params.m_step * FRACTAL_ROWS
        if params.if_transpose:
            fed = tile._replace(row=column, column=row, rows=columns, columns=rows)
        else:
            fed = tile._replace(row=row, column=column, rows=rows, columns=columns)
        self._tiles[_key(l0)] = fed
        return None

    def _multiply(
        self,
        sums: asc.LocalTensor,
        l0a: asc.LocalTensor,
        l0b: asc.LocalTensor,
        sizes: asc.MmadParams,
    ) -> str | None:
        left = self._tiles.get(_key(l0a))
        right = self._tiles.get(_key(l0b))
        if left is None or right is None:
            return None
        strip_rows = round_up(sizes.m, FRACTAL_ROWS)
        self._tiles[_key(sums)] = _Tile(left.row, right.row, sizes.m, sizes.n, strip_rows)
        return _wrong_operands(left, right) or _wrong_sizes(left, right, sizes)

    def _drain(self, target: object, sums: asc.LocalTensor, rest: list[object]) -> str | None:
        tile = self._tiles.get(_key(sums))
        params = next((x for x in rest if isinstance(x, asc.FixpipeParamsArch3510)), None)
        if tile is None or params is None:
            return None
        finding = _wrong_source(tile, params)
        if finding:
            return finding
        configs = [x for x in rest if isinstance(x, asc.FixpipeConfig)]
        is_by_rows = all(config.layout is asc.CO2Layout.ROW_MAJOR for config in configs)
        if is_by_rows and isinstance(target, asc.GlobalTensor) and self._arrays.is_output(target):
            return _wrong_target(tile, target, params)
        return None


def _key(tensor: asc.LocalTensor) -> tuple[int, int]:
    return current().index, tensor.address


def _flat(name: str, width: int) -> str:
    return f"A GlobalTensor is flat: row r, column c of {name} is its element r * {width} + c."


def _wrong_pitch(move: str, field: str, pitch: int, gm: asc.GlobalTensor) -> str:
    height, width = gm.array.shape
    return (
        f"the {move} has a wrong pitch. Its pitch ({field}) is {pitch}, and must be the width of "
        f"{gm.array.name}, which has {height} rows of {width} elements."
    )


def _outside_the_operand(tile: _Tile, height: int) -> str | None:
    name = tile.name
    if tile.row >= height:
        return (
            f"the fetch begins at row {tile.row} of {name}, which has only {height} rows. So its "
            f"offset is wrong, or was meant for the other operand. {_flat(name, tile.width)}"
        )
    if tile.row + tile.rows > height:
        return (
            f"the fetch takes {tile.rows} rows of {name} from row {tile.row} on, and {name} has "
            f"only {height}. Check the number of rows, which comes before that of the columns."
        )
    if tile.column + tile.columns > tile.width:
        return (
            f"the fetch takes columns {tile.column} to {tile.column + tile.columns} of {name}, "
            f"which has only {tile.width}. In the last chunk, fetch only what is left."
        )
    return None


def _wrong_feed(
    tile: _Tile, first: int, columns: int, src_stride: int, strip_columns: int
) -> str | None:
    is_past_the_first_strip = first + columns > strip_columns
    if is_past_the_first_strip and src_stride * FRACTAL_ROWS != tile.strip_rows:
        return (
            f"the feed treats the tile in L1 as having {src_stride * FRACTAL_ROWS} rows, and it "
            f"was fetched with {tile.strip_rows}. Rows come before columns, and the src_stride "
            "of load_data is that number of rows divided by 16."
        )
    if first >= tile.columns:
        return (
            f"the feed begins at column {first} of a chunk that has only {tile.columns}. Its first "
            "column counts from the start of the chunk in L1, and not from the start of K."
        )
    if first + columns > round_up(tile.columns, strip_columns):
        return (
            f"the feed takes columns {first} to {first + columns} of a chunk that has only "
            f"{tile.columns}. In the last step, feed and multiply only what is left."
        )
    return None


def _wrong_operands(left: _Tile, right: _Tile) -> str | None:
    if left.operand == right.operand:
        return (
            f"both operands of the multiply come from {left.name}. Check which tensor each fetch "
            "and each feed reads."
        )
    if left.operand == _RIGHT:
        return (
            "the operands of the multiply have changed places. The exercise's first matrix goes to "
            "L0A, and its second to L0B."
        )
    if left.column != right.column:
        ahead = max(left, right, key=lambda tile: tile.column)
        return (
            f"column {left.column} of {left.name} is multiplied with column {right.column} of "
            f"{right.name}. The offsets of the fetches and the feeds must lead to the same column "
            f"of both. {_flat(ahead.name, ahead.width)}"
        )
    return None


def _wrong_sizes(left: _Tile, right: _Tile, sizes: asc.MmadParams) -> str | None:
    depth = min(left.columns, right.columns)
    if sizes.m <= left.rows and sizes.n <= right.rows and sizes.k <= depth:
        return None
    return (
        f"the multiply is larger than what was fed. MmadParams takes m, n and k. Yours are "
        f"{sizes.m}, {sizes.n} and {sizes.k}, and the feeds brought {left.rows}, {right.rows} and "
        f"{depth}."
    )


def _wrong_source(tile: _Tile, params: asc.FixpipeParamsArch3510) -> str | None:
    if params.m_size > tile.strip_rows or params.n_size > round_up(tile.columns, FRACTAL_ROWS):
        return (
            f"the drain takes {params.m_size} rows (m_size) by {params.n_size} columns (n_size), "
            f"and the multiply made {tile.rows} by {tile.columns}. Give both the same shape. In a "
            "KLoop and in MmadParams, the rows come first."
        )
    if params.n_size > FRACTAL_ROWS and params.src_stride != tile.strip_rows:
        return (
            f"the src_stride of the drain is {params.src_stride}, and must be {tile.strip_rows}. "
            "It is the height of a strip in L0C, which is the number of rows in the multiply."
        )
    return None


def _wrong_target(
    tile: _Tile, gm: asc.GlobalTensor, params: asc.FixpipeParamsArch3510
) -> str | None:
    if len(gm.array.shape) != 2:
        return None
    name = gm.array.name
    _, width = gm.array.shape
    if params.m_size > 1 and params.dst_stride != width:
        return _wrong_pitch("drain", "dst_stride", params.dst_stride, gm)
    start = first_element(gm)
    if start == tile.row * width + tile.column:
        return None
    return (
        f"the offset into {name} does not match the offsets into the operands. Those lead to row "
        f"{tile.row} of the left one and row {tile.column} of the right one, since an operand's "
        f"offset is its row times K. Such a tile belongs at element {tile.row} * {width} + "
        f"{tile.column} of {name}, and the drain puts it at element {start}."
    )
