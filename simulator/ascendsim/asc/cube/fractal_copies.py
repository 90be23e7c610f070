"""The copies to L1 that cut matrices into strips of fractals: ND to NZ, and DN to NZ."""

from typing import NamedTuple

from ascendsim.asc.arguments import require_same_dtype, whole
from ascendsim.asc.bursts import issue_with_gm
from ascendsim.asc.cube.operands import Local, LocalKey, key_of, require_apart
from ascendsim.asc.cube.params import Dn2NzParams, Nd2NzParams
from ascendsim.asc.tensors import GlobalTensor, LocalTensor, size_in_bytes
from ascendsim.run.core import current
from ascendsim_isa.cube.moves import Move, Pair
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType
from ascendsim_isa.grids import Grid
from ascendsim_isa.instructions import GmSide
from ascendsim_isa.machine import GM, L1, ROUTES, UB
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.source import Site, here

_NAME = "data_copy"
_MOST_MATRICES = 4095
_MOST_ROWS = 16384
_WIDEST_L1_STRIDE = 16384
_MOST_COLUMNS = (1 << 21) - 1
_WIDEST_GM_STRIDE = (1 << 40) - 1


class _Matrices(NamedTuple):
    """The source of a copy to fractals, and where it goes. All strides are in bytes."""

    number: int
    rows: int
    row_bytes: int
    source_matrix_stride: int
    source_stride: int
    strip_stride: int
    row_stride: int
    matrix_stride: int
    by_columns: bool


def copy_to_fractals(
    dst: LocalTensor, src: GlobalTensor | LocalTensor, params: Nd2NzParams | Dn2NzParams
) -> None:
    core = current()
    described = (here(3), key_of(dst, "dst"), type(params), *vars(params).values())
    if isinstance(src, GlobalTensor):
        made = core.interned[_from_gm, src.array, src.dtype, src.bypass_reads, described]
        issue_with_gm(core, made, src)
    else:
        core.issue_work(core.interned[_from_ub, key_of(src, "src"), described], None)


_Described = tuple[Site, LocalKey, type, *tuple[int, ...]]


def _from_gm(
    array: GmArray, dtype: DataType, bypass_l2: bool, described: _Described
) -> tuple[Move, int] | None:
    site, key, record, *fields = described
    dst = Local(*key)
    dst.require_in(f"{_NAME} with {record.__name__}", "the destination", L1)
    pipe = current().pipe_of(ROUTES[GM, L1], f"{_NAME} to L1")
    if pipe is None:
        return None
    matrices = _matrices(dst, dtype, record, fields)
    if matrices is None:
        return None
    # A burst is what is contiguous in GM: a row, or a column.
    if matrices.by_columns:
        number = matrices.row_bytes // dtype.sizeof()
        length = matrices.rows * dtype.sizeof()
    else:
        number = matrices.rows
        length = matrices.row_bytes
    planes = tuple(index * matrices.source_matrix_stride for index in range(matrices.number))
    pitch = matrices.source_stride
    side = GmSide(array, number, length, pitch, False, None, bypass_l2, planes, reshapes=True)
    pairs, zeros = _fractal_pairs(dst, None, 0, matrices)
    move = Move(pipe, _NAME, site, side, dtype, pairs, zeros)
    return move, side.reach_bytes


def _from_ub(source_key: LocalKey, described: _Described) -> Move | None:
    site, key, record, *fields = described
    src = Local(*source_key)
    dst = Local(*key)
    call = f"{_NAME} with {record.__name__}"
    dst.require_in(call, "the destination", L1)
    src.require_in(call, "a local source", UB)
    pipe = current().pipe_of(ROUTES[UB, L1], call)
    if pipe is None:
        return None
    matrices = _matrices(dst, src.dtype, record, fields)
    if matrices is None:
        return None
    if matrices.by_columns or matrices.number > 1:
        raise KernelError("argument", "from UB, data_copy takes Nd2NzParams with nd_num = 1 only")
    src.require_aligned(_NAME)
    pairs, zeros = _fractal_pairs(dst, src.buffer, src.address, matrices)
    src.require_holds(_NAME, "reads", [pair.source for pair in pairs])
    return Move(pipe, _NAME, site, None, src.dtype, pairs, zeros)


def _matrices(dst: Local, dtype: DataType, record: type, fields: list[int]) -> _Matrices | None:
    """None if there is nothing to copy."""
    require_same_dtype(_NAME, (dst.dtype, dtype))
    by_columns = issubclass(record, Dn2NzParams)
    if by_columns and dtype.bits == 4:
        raise KernelError("argument", "4-bit data moves as bytes", fix="reinterpret it as uint8.")
    count, rows, columns, source_matrix_stride, source_stride, strips, step, matrix_stride = fields
    count = whole(count, "the number of matrices", _MOST_MATRICES)
    rows = whole(rows, "n_value", _MOST_ROWS)
    columns = whole(columns, "d_value", _MOST_COLUMNS)
    if not (count and rows and columns):
        return None
    source_matrix_stride = whole(
        source_matrix_stride, "the source's matrix stride", _WIDEST_GM_STRIDE
    )
    matrix_stride = whole(matrix_stride, "dst_nz_matrix_stride", _WIDEST_L1_STRIDE)
    matrix_stride_bytes = size_in_bytes(matrix_stride, dtype, "dst_nz_matrix_stride")
    if count > 1 and matrix_stride_bytes % BLOCK_BYTES:
        raise KernelError(
            "alignment",
            f"dst_nz_matrix_stride is {matrix_stride_bytes} bytes, which is no multiple of 32",
            rule="it counts elements, and every matrix starts on the 32-byte grid of L1.",
        )
    return _Matrices(
        number=count,
        rows=rows,
        row_bytes=size_in_bytes(columns, dtype, "d_value"),
        source_matrix_stride=size_in_bytes(
            source_matrix_stride, dtype, "the source's matrix stride"
        ),
        source_stride=size_in_bytes(
            whole(source_stride, "src_d_value", _WIDEST_GM_STRIDE), dtype, "src_d_value"
        ),
        strip_stride=whole(strips, "dst_nz_c0_stride", _WIDEST_L1_STRIDE, 1) * BLOCK_BYTES,
        row_stride=whole(step, "dst_nz_n_stride", _WIDEST_L1_STRIDE, 1) * BLOCK_BYTES,
        matrix_stride=matrix_stride_bytes,
        by_columns=by_columns,
    )


def _fractal_pairs(
    dst: Local, source_buffer: Buffer | None, source_start: int, x: _Matrices
) -> tuple[tuple[Pair, ...], tuple[Grid, ...]]:
    """The full strips, then a narrower last one; and the zeros that fill that up."""
    dst.require_aligned(_NAME)
    size = dst.dtype.sizeof()
    target_strides = (x.matrix_stride, x.row_stride, x.strip_stride)
    full_strips, rest_bytes = divmod(x.row_bytes, BLOCK_BYTES)
    pairs = []
    for first, strips, width_bytes in ((0, full_strips, BLOCK_BYTES), (full_strips, 1, rest_bytes)):
        if not (strips and width_bytes):
            continue
        shape = (x.number, x.rows, strips)
        target = Grid(dst.address + first * x.strip_stride, shape, target_strides, width_bytes)
        strides: tuple[int, ...] = (x.source_matrix_stride, x.source_stride, BLOCK_BYTES)
        if x.by_columns:
            by_element = (*shape, width_bytes // size)
            target = Grid(target.start, by_element, (*target_strides, size), size)
            strip_stride = BLOCK_BYTES // size * x.source_stride
            strides = (x.source_matrix_stride, size, strip_stride, x.source_stride)
        source = target._replace(start=source_start + first * strides[2], strides=strides)
        pairs.append(Pair(dst.buffer, target, source_buffer, source))
    zeros = []
    if rest_bytes:
        start = dst.address + full_strips * x.strip_stride + rest_bytes
        zeros.append(Grid(start, (x.number, x.rows, 1), target_strides, BLOCK_BYTES - rest_bytes))
    all_strips = (x.number, x.rows, full_strips + len(zeros))
    covered = [Grid(dst.address, all_strips, target_strides, BLOCK_BYTES)]
    dst.require_holds(_NAME, "writes", covered)
    require_apart(_NAME, covered, "make dst_nz_c0_stride at least n_value, rounded up to 16.")
    return tuple(pairs), tuple(zeros)
