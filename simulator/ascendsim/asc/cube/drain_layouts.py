"""Where each element of a Fixpipe's result goes, for every layout."""

from typing import NamedTuple

from ascendsim.asc.cube.params import CO2Layout
from ascendsim_isa.cube.fixpipe import Piece
from ascendsim_isa.cube.fractals import RESULT_COLUMNS
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.grids import Grid
from ascendsim_isa.places import Buffer

_SPLIT_COLUMNS = 8


class Layout(NamedTuple):
    """The strides count elements of the result."""

    format: CO2Layout
    dtype: DataType
    matrices: int
    matrix_stride: int
    stride: int
    is_channel_split: bool

    @property
    def strip_columns(self) -> int:
        """Of a result in fractals. Two strips of 8-bit elements are merged into one."""
        if self.is_channel_split:
            return _SPLIT_COLUMNS
        return max(RESULT_COLUMNS, BLOCK_BYTES // self.dtype.sizeof())


def pieces(
    layout: Layout, rows: range, columns: range, buffer: Buffer | None, start: int
) -> list[Piece]:
    """Those rows and columns of the result, numbered from 0 in their destination."""
    size = layout.dtype.sizeof()
    stride_bytes = layout.stride * size
    matrix_bytes = layout.matrix_stride * size
    all_rows = slice(rows.start, rows.stop)
    if layout.format is not CO2Layout.NZ:
        shape = (layout.matrices, len(rows), 1, len(columns))
        strides = (matrix_bytes, stride_bytes, 0, size)
        if layout.format is CO2Layout.COLUMN_MAJOR:
            strides = (matrix_bytes, size, 0, stride_bytes)
        target = Grid(start, shape, strides, size)
        return [Piece(all_rows, slice(columns.start, columns.stop), buffer, target)]
    found = []
    full_strips, rest = divmod(len(columns), layout.strip_columns)
    for first, strips, width in ((0, full_strips, layout.strip_columns), (full_strips, 1, rest)):
        if strips and width:
            first_column = columns.start + first * layout.strip_columns
            strides = (0, width * size, stride_bytes, size)
            target = Grid(
                start + first * stride_bytes, (1, len(rows), strips, width), strides, size
            )
            own_columns = slice(first_column, first_column + strips * width)
            found.append(Piece(all_rows, own_columns, buffer, target))
    return found


def runs_in_gm(layout: Layout, rows: int, columns: int) -> tuple[int, int, int, tuple[int, ...]]:
    """The number, length and pitch of the runs, and their planes, as a GmSide has them."""
    size = layout.dtype.sizeof()
    pitch = layout.stride * size
    planes = tuple(matrix * layout.matrix_stride * size for matrix in range(layout.matrices))
    if layout.format is CO2Layout.ROW_MAJOR:
        return rows, columns * size, pitch, planes
    if layout.format is CO2Layout.COLUMN_MAJOR:
        return columns, rows * size, pitch, planes
    full_strips, rest = divmod(columns, layout.strip_columns)
    if not rest:
        return full_strips, rows * layout.strip_columns * size, pitch, planes
    # The last strip is half as wide, so every half strip is a plane.
    length = rows * rest * size
    halves = tuple(half // 2 * pitch + half % 2 * length for half in range(2 * full_strips + 1))
    return 1, length, length, halves


def require_legal_sizes(layout: Layout, rows: int, columns: int, is_local: bool) -> None:
    if layout.format is CO2Layout.NZ:
        multiple = _SPLIT_COLUMNS if layout.is_channel_split else RESULT_COLUMNS
        _require_multiple("n_size", columns, multiple, "for a result in fractals")
    elif is_local:
        multiple = BLOCK_BYTES // layout.dtype.sizeof()
        why = "to fill whole blocks of 32 bytes in L1 or UB"
        if layout.format is CO2Layout.ROW_MAJOR:
            _require_multiple("n_size", columns, multiple, why)
        else:
            _require_multiple("m_size", rows, multiple, why)


def _require_multiple(name: str, value: int, multiple: int, why: str) -> None:
    if value % multiple:
        raise KernelError(
            "alignment",
            f"{name} of fixpipe is {value}, and must be a multiple of {multiple} {why}",
            fix="round it up; what lies beyond the real size is padding.",
        )


def split_for_two(mode: int, rows: int, columns: int) -> list[tuple[range, range]]:
    """The rows and columns of each vector core, for dual_dst_ctl 1 or 2."""
    if mode == 1:
        _require_multiple("m_size", rows, 2, "to split the rows between two vector cores")
        return [(range(rows // 2), range(columns)), (range(rows // 2, rows), range(columns))]
    why = "to split the columns between two vector cores"
    _require_multiple("n_size", columns, 2 * RESULT_COLUMNS, why)
    return [(range(rows), range(columns // 2)), (range(rows), range(columns // 2, columns))]
