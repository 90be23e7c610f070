"""The usual copies by which a matrix reaches each memory. The pictures run these."""

from dataclasses import dataclass

from ascendsim import asc
from ascendsim_isa.cube.fractals import FRACTAL_ROWS, strip_columns
from ascendsim_isa.sizes import round_up

Position = asc.TPosition


def _sync(event: asc.HardEvent) -> None:
    asc.set_flag(event)
    asc.wait_flag(event)


def to_ub(x: asc.GlobalTensor, rows: int, columns: int) -> asc.LocalTensor:
    pitch = round_up(columns, strip_columns(x.dtype))
    tile = asc.LocalTensor(x.dtype, Position.VECIN, 0, rows * pitch)
    asc.data_copy_pad(tile, x, asc.DataCopyExtParams(rows, columns * x.dtype.sizeof()))
    return tile


def to_l1_transposed(x: asc.GlobalTensor, rows: int, columns: int) -> asc.LocalTensor:
    """Dn2Nz takes the rows in GM for the columns of its matrix."""
    height = round_up(columns, FRACTAL_ROWS)
    width = round_up(rows, strip_columns(x.dtype))
    tile = asc.LocalTensor(x.dtype, Position.A1, 0, height * width)
    asc.data_copy(tile, x, asc.Dn2NzParams(1, columns, rows, 0, columns, height, 1))
    return tile


@dataclass(frozen=True)
class _Tile:
    """A matrix in L1, with the size that padding gives it."""

    tensor: asc.LocalTensor
    height: int
    width: int


def _fetch(
    x: asc.GlobalTensor, rows: int, columns: int, in_squares: bool = False, address: int = 0
) -> _Tile:
    height = round_up(rows, FRACTAL_ROWS)
    width = round_up(columns, strip_columns(x.dtype))
    if in_squares:  # A transposing load takes whole squares of fractals.
        side = max(FRACTAL_ROWS, strip_columns(x.dtype))
        height = round_up(rows, side)
        width = round_up(columns, side)
    tensor = asc.LocalTensor(x.dtype, Position.A1, address, height * width)
    asc.data_copy(tensor, x, asc.Nd2NzParams(1, rows, columns, 0, columns, height, 1))
    return _Tile(tensor, height, width)


def _feed(tile: _Tile, position: asc.TPosition, transpose: bool = False) -> asc.LocalTensor:
    dtype = tile.tensor.dtype
    operand = asc.LocalTensor(dtype, position, 0, tile.height * tile.width)
    params = asc.LoadData2DParamsV2(
        m_step=tile.height // FRACTAL_ROWS,
        k_step=tile.width // strip_columns(dtype),
        src_stride=tile.height // FRACTAL_ROWS,
        dst_stride=(tile.width if transpose else tile.height) // FRACTAL_ROWS,
        if_transpose=transpose,
    )
    _sync(asc.HardEvent.MTE2_MTE1)
    asc.load_data(operand, tile.tensor, params)
    return operand


def to_l1(x: asc.GlobalTensor, rows: int, columns: int) -> asc.LocalTensor:
    return _fetch(x, rows, columns).tensor


def to_l0(
    x: asc.GlobalTensor, rows: int, columns: int, position: asc.TPosition, transpose: bool
) -> asc.LocalTensor:
    return _feed(_fetch(x, rows, columns, in_squares=transpose), position, transpose)


def to_l0c(
    x: asc.GlobalTensor, identity: asc.GlobalTensor, rows: int, columns: int
) -> asc.LocalTensor:
    """Only a multiply writes to L0C, so this multiplies x by the identity matrix."""
    left = _fetch(x, rows, columns)
    left_bytes = left.height * left.width * x.dtype.sizeof()
    right = _fetch(identity, columns, columns, address=left_bytes)
    left_operand = _feed(left, Position.A2)
    right_operand = _feed(right, Position.B2)
    dtype = asc.int32 if x.dtype.is_int() else asc.float32
    sums = asc.LocalTensor(dtype, Position.CO1, 0, left.height * right.height)
    _sync(asc.HardEvent.MTE1_M)
    params = asc.MmadParams(rows, columns, columns, disable_gemv=True)
    asc.mmad(sums, left_operand, right_operand, params)
    return sums
