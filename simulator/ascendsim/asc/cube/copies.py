"""Copies into and out of L1, other than plain bursts from GM and the loads to L0."""

from typing import NamedTuple

import numpy as np

from ascendsim.asc.arguments import of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.bursts import Bursts, bursts_of, issue_with_gm, route
from ascendsim.asc.cube.operands import Local, LocalKey, key_of, require_apart
from ascendsim.asc.cube.params import Dn2NzParams, InitConstValueParams, Nd2NzParams
from ascendsim.asc.padding import known_value
from ascendsim.asc.params import DataCopyParams
from ascendsim.asc.tensors import GlobalTensor, LocalTensor, size_in_bytes
from ascendsim.run.core import current
from ascendsim_isa.cube.moves import Fill, Move, OrderedMove, OverlappingMove, Pair, WideningMove
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, to_element, unsigned
from ascendsim_isa.grids import Grid
from ascendsim_isa.instructions import GmSide
from ascendsim_isa.machine import BIAS_TABLE, FIXPIPE_BUFFER, GM, L1, ROUTES, UB
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.source import Site, here

_NAME = "data_copy"
_MOST_MATRICES = 4095
_MOST_ROWS = 16384
_WIDEST_L1_STRIDE = 16384
_MOST_COLUMNS = (1 << 21) - 1
_WIDEST_GM_STRIDE = (1 << 40) - 1
_MOST_FILLED = 32767
_FILLED_TYPES = (t.float16, t.bfloat16, t.int16, t.uint16, t.float32, t.int32, t.uint32)
_BIAS_TYPES = {t.int32: t.int32, t.float32: t.float32, t.float16: t.float32, t.bfloat16: t.float32}


class _Matrices(NamedTuple):
    """The source of a copy to fractals, and where it goes. All strides are in bytes."""

    count_: int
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
    matrices = _matrices(dst, dtype, record, fields) if pipe else None
    if pipe is None or matrices is None:
        return None
    number, length = matrices.rows, matrices.row_bytes
    if matrices.by_columns:
        number, length = matrices.row_bytes // dtype.sizeof(), matrices.rows * dtype.sizeof()
    planes = tuple(index * matrices.source_matrix_stride for index in range(matrices.count_))
    pitch = matrices.source_stride
    side = GmSide(array, number, length, pitch, False, None, bypass_l2, planes, reshapes=True)
    move = Move(pipe, _NAME, site, side, dtype, *_fractal_pairs(dst, None, 0, matrices))
    return move, side.reach_bytes


def _from_ub(source_key: LocalKey, described: _Described) -> Move | None:
    site, key, record, *fields = described
    src, dst = Local(*source_key), Local(*key)
    call = f"{_NAME} with {record.__name__}"
    dst.require_in(call, "the destination", L1)
    src.require_in(call, "a local source", UB)
    pipe = current().pipe_of(ROUTES[UB, L1], call)
    matrices = _matrices(dst, src.dtype, record, fields) if pipe else None
    if pipe is None or matrices is None:
        return None
    if matrices.by_columns or matrices.count_ > 1:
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
        count,
        rows,
        size_in_bytes(columns, dtype, "d_value"),
        size_in_bytes(source_matrix_stride, dtype, "the source's matrix stride"),
        size_in_bytes(whole(source_stride, "src_d_value", _WIDEST_GM_STRIDE), dtype, "src_d_value"),
        whole(strips, "dst_nz_c0_stride", _WIDEST_L1_STRIDE, 1) * BLOCK_BYTES,
        whole(step, "dst_nz_n_stride", _WIDEST_L1_STRIDE, 1) * BLOCK_BYTES,
        matrix_stride_bytes,
        by_columns,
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
        shape = (x.count_, x.rows, strips)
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
        zeros.append(Grid(start, (x.count_, x.rows, 1), target_strides, BLOCK_BYTES - rest_bytes))
    all_strips = (x.count_, x.rows, full_strips + len(zeros))
    covered = [Grid(dst.address, all_strips, target_strides, BLOCK_BYTES)]
    dst.require_holds(_NAME, "writes", covered)
    require_apart(_NAME, covered, "make dst_nz_c0_stride at least n_value, rounded up to 16.")
    return tuple(pairs), tuple(zeros)


def copy_between_memories(
    dst: LocalTensor, src: LocalTensor, sizes: int | tuple[int, ...], sub_block: int = 0
) -> None:
    core = current()
    key = (_between, here(3), key_of(dst, "dst"), key_of(src, "src"), sizes, sub_block)
    core.issue_work(core.interned[key], None)


def data_copy_l1_to_ub(
    dst: LocalTensor, src: LocalTensor, count: int | DataCopyParams, sub_block_id: int = 0
) -> None:
    """Copies from L1 to the UB of one vector core, on the cube core's MTE1."""
    Local(*key_of(dst, "dst")).require_in("data_copy_l1_to_ub", "the destination", UB)
    Local(*key_of(src, "src")).require_in("data_copy_l1_to_ub", "the source", L1)
    sizes: int | tuple[int, ...]
    if isinstance(count, DataCopyParams):
        sizes = tuple(vars(count).values())
    else:
        sizes = whole(count, "count")
    copy_between_memories(dst, src, sizes, whole(sub_block_id, "sub_block_id", 1))


def _between(
    site: Site, dst_key: LocalKey, src_key: LocalKey, sizes: int | tuple[int, ...], sub_block: int
) -> Move | None:
    dst, src = Local(*dst_key), Local(*src_key)
    pipe = current().pipe_of(route(src.memory, dst.memory), f"{_NAME} to {dst.memory.name}")
    if pipe is None:
        return None
    bursts = bursts_of(sizes, src.dtype)
    kind = Move
    if dst.memory is BIAS_TABLE:
        bursts = _bias_bursts(bursts, dst.dtype, src.dtype)
        kind = Move if dst.dtype is src.dtype else WideningMove
    else:
        require_same_dtype(_NAME, (dst.dtype, src.dtype))
    if dst.memory is FIXPIPE_BUFFER:
        bursts = _word_bursts(bursts, src.dtype, counts_blocks=not isinstance(sizes, int))
        kind = OrderedMove
    if dst.memory is UB:
        dst.on_vector_core("a copy from L1, which needs a 1:2 kernel,", 1)
        dst = dst.on_vector_core(_NAME, sub_block)
        kind = OverlappingMove
    if not (bursts.number and bursts.length):
        return None
    source = Grid(src.address, (bursts.number,), (bursts.src_pitch,), bursts.length)
    target = Grid(dst.address, (bursts.number,), (bursts.dst_pitch,), bursts.length)
    if kind is WideningMove:
        count = bursts.length // src.dtype.sizeof()
        source = Grid(src.address, (count,), (src.dtype.sizeof(),), src.dtype.sizeof())
        target = Grid(dst.address, (count,), (dst.dtype.sizeof(),), dst.dtype.sizeof())
    for tensor, verb, grid in ((src, "reads", source), (dst, "writes", target)):
        tensor.require_aligned(_NAME)
        tensor.require_holds(_NAME, verb, [grid])
    return kind(pipe, _NAME, site, None, src.dtype, (Pair(dst.buffer, target, src.buffer, source),))


def _one_burst(bursts: Bursts, length: int, where: str) -> Bursts:
    if bursts.number > 1 and (bursts.src_pitch, bursts.dst_pitch) != (bursts.length, bursts.length):
        raise KernelError(
            "argument",
            f"gaps in a copy to {where} are not modelled: the vendor's pages disagree on them",
            fix="copy one burst at a time.",
        )
    return Bursts(1, bursts.number * length, 0, 0)


def _bias_bursts(bursts: Bursts, target: DataType, source: DataType) -> Bursts:
    require_dtype("copy to the bias table", source, tuple(_BIAS_TYPES))
    if target is not _BIAS_TYPES[source]:
        raise KernelError(
            "argument",
            f"a bias of {source} is held as {_BIAS_TYPES[source]} in the bias table, not {target}",
        )
    if source.bits == 32 and bursts.length % BIAS_TABLE.alignment_bytes:
        raise KernelError(
            "alignment",
            f"a copy of {bursts.length} bytes to the bias table",
            rule="for 32-bit data, block_len is even: the table is written 64 bytes at a time.",
            fix="round the number of elements up to 16.",
        )
    return _one_burst(bursts, bursts.length, "the bias table")


def _word_bursts(bursts: Bursts, dtype: DataType, counts_blocks: bool) -> Bursts:
    require_words(dtype)
    block_bytes = FIXPIPE_BUFFER.alignment_bytes
    length = bursts.length // BLOCK_BYTES * block_bytes if counts_blocks else bursts.length
    if length % block_bytes:
        raise KernelError(
            "alignment",
            f"a copy of {length} bytes to the fixpipe buffer, which takes {block_bytes} at a time",
            fix="round the number of words up to 16.",
        )
    return _one_burst(bursts, length, "the fixpipe buffer")


def require_words(dtype: DataType) -> None:
    if dtype not in (t.uint64, t.int64):
        raise KernelError(
            "argument",
            f"the table of scales is {dtype}, and fixpipe takes packed words of uint64",
            rule="a word holds the top 19 bits of a float32 scale, an offset and a sign bit.",
            fix="pack the scales with trans_quant_param.",
        )


def fill(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fills blocks of L1 with a value, on MTE2. The tensor has a 16- or 32-bit type."""
    core = current()
    params = of_type(init_const_value_params, InitConstValueParams, "the parameters")
    key = key_of(dst, "dst")
    require_dtype("fill", dst.dtype, _FILLED_TYPES, fix="reinterpret the tensor as uint16.")
    with np.errstate(all="ignore"):
        element = to_element(known_value(params.init_value, "the value of a fill"), dst.dtype)
    pattern = int(np.array(element).view(unsigned(dst.dtype.sizeof())))
    sizes = (params.repeat_times, params.block_num, params.dst_gap)
    core.issue_work(core.interned[_fill, here(), key, sizes, pattern], None)


init_const_value = fill


def _fill(site: Site, key: LocalKey, sizes: tuple[int, int, int], pattern: int) -> Fill | None:
    dst = Local(*key)
    dst.require_in("fill", "on the 950, the destination", L1)
    pipe = current().pipe_of(ROUTES[GM, L1], "fill")
    if pipe is None:
        return None
    names = ("repeat_times", "block_num", "dst_gap")
    repeats, blocks, gap = (
        whole(x, name, _MOST_FILLED) for x, name in zip(sizes, names, strict=True)
    )
    if not (repeats and blocks):
        return None
    size = dst.dtype.sizeof()
    shape = (repeats, blocks * BLOCK_BYTES // size)
    target = Grid(dst.address, shape, ((blocks + gap) * BLOCK_BYTES, size), size)
    dst.require_aligned("fill")
    dst.require_holds("fill", "writes", [target])
    return Fill(pipe, "fill", site, None, dst.buffer, target, pattern)
