"""Makes the instructions that take a result out of L0C, and checks their rules."""

from typing import NamedTuple

import numpy as np

from ascendsim.asc.arguments import UINT16_MAX, UINT32_MAX, whole
from ascendsim.asc.cube import drain_layouts
from ascendsim.asc.cube.copies import require_words
from ascendsim.asc.cube.drain_layouts import Layout
from ascendsim.asc.cube.operands import (
    NO_UNIT_FLAG,
    Local,
    LocalKey,
    require_apart,
    require_unit_flag,
    unit_flag_syncs,
    units_between,
)
from ascendsim.asc.cube.params import CO2Layout
from ascendsim.run.core import current
from ascendsim_isa.cube import quant
from ascendsim_isa.cube.fixpipe import WORD_BYTES, Fixpipe, Piece
from ascendsim_isa.cube.fractals import FRACTAL_ROWS, RESULT_ROW_BYTES, Strips, result_strips
from ascendsim_isa.cube.moves import OrderedMove, Pair
from ascendsim_isa.cube.quant import CONVERSIONS, QuantModes, Scaling
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, float32
from ascendsim_isa.grids import Grid
from ascendsim_isa.groups import Pipe
from ascendsim_isa.instructions import Atomic, GmSide, Signal, Wait
from ascendsim_isa.machine import FIXPIPE_BUFFER, GM, L0C, L1, ROUTES, UB
from ascendsim_isa.places import Buffer, GmArray
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import Site

_MOST_COLUMNS = 4095
_MOST_ROWS_BY_COLUMN = 32767


class Request(NamedTuple):
    """The fields of any of the three records, and of the registers that go with the third."""

    format: CO2Layout
    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    mode: QuantModes
    relu: bool
    unit_flag: int
    is_channel_split: bool
    matrices: int = 1
    src_matrix_stride: int = 0
    dst_matrix_stride: int = 0
    row_step: int = 1
    dual: int = 0
    sub_block: int = 0
    is_to_ub: bool = False


class Far(NamedTuple):
    """A destination in GM."""

    array: GmArray
    dtype: DataType
    bypass_l2: bool
    atomic: Atomic | None


class Drain(NamedTuple):
    """In the order of issue."""

    word_copy: OrderedMove | None
    wait: Wait | None
    fixpipe: Fixpipe
    signal: Signal | None


def drain(
    name: str,
    site: Site,
    control_bits: int,
    request: Request,
    destination: Far | LocalKey,
    source_key: LocalKey,
    word: int | None,
    table_key: LocalKey | None,
) -> Drain | None:
    """`word` is None if a run without values cannot know it. The table lies in L1 or in FB."""
    src = Local(*source_key)
    src.require_in(name, "the source", L0C)
    dst = destination if isinstance(destination, Far) else Local(*destination)
    if isinstance(dst, Local):
        dst.require_in(name, "a local destination", L1, UB)
    pipe = current().pipe_of(ROUTES[L0C, GM], name)
    if pipe is None:
        return None
    _require_in_range(request)
    scaling = _scaling(name, request.mode, src.dtype, dst.dtype, has_table=table_key is not None)
    if not (request.n_size and request.m_size and request.matrices):
        return None
    _require_legal_options(name, request, dst)

    matrices = _matrices(name, request, src)
    layout = Layout(
        format=request.format,
        dtype=dst.dtype,
        matrices=request.matrices,
        matrix_stride=request.dst_matrix_stride,
        stride=whole(request.dst_stride, "dst_stride", UINT32_MAX, 1),
        is_channel_split=request.is_channel_split,
    )
    side = None
    if isinstance(dst, Far):
        pieces, side = _into_gm(name, request, layout, dst)
    else:
        pieces = _into_the_block(name, request, layout, dst)
    word_copy = None
    table = None
    if table_key is not None:
        word_copy, table = _table(name, site, pipe, Local(*table_key), request.n_size)
    fixpipe = Fixpipe(
        pipe,
        name,
        site,
        side,
        buffer=src.buffer,
        matrices=matrices,
        source_dtype=src.dtype,
        target_dtype=dst.dtype,
        pieces=tuple(pieces),
        word=_word(word, dst.dtype, site) if scaling is Scaling.PER_TENSOR else None,
        table=table,
        relu=request.relu,
        control=control_bits,
        row_major=request.format is CO2Layout.ROW_MAJOR,
    )
    units = _units(matrices) if request.unit_flag else 0
    wait, signal = unit_flag_syncs(fixpipe, request.unit_flag, units, needs_full=True)
    return Drain(word_copy, wait, fixpipe, signal)


def _require_in_range(request: Request) -> None:
    by_column = request.format is CO2Layout.COLUMN_MAJOR
    whole(request.n_size, "n_size", _MOST_COLUMNS)
    whole(request.m_size, "m_size", _MOST_ROWS_BY_COLUMN if by_column else UINT16_MAX)
    whole(request.src_stride, "src_stride", UINT16_MAX)
    whole(request.matrices, "the number of matrices", UINT16_MAX)
    whole(request.src_matrix_stride, "the source's matrix stride", UINT16_MAX)
    whole(request.dst_matrix_stride, "the destination's matrix stride", UINT32_MAX)
    whole(request.row_step, "src_nz_c0_stride", UINT16_MAX, 1, "set it to 1, for every row.")
    whole(request.dual, "dual_dst_ctl", 2)
    whole(request.sub_block, "sub_block_id", 1)
    require_unit_flag(request.unit_flag)


def _scaling(
    name: str, mode: QuantModes, source: DataType, target: DataType, has_table: bool
) -> Scaling:
    if mode not in CONVERSIONS:
        raise KernelError(
            "argument",
            f"{mode.name} is not modelled: it rounds partly at random",
            fix="use QF322HIF8_PRE.",
        )
    scaling, pairs = CONVERSIONS[mode]
    if (source, target) not in pairs:
        fitting = [other.name for other, x in CONVERSIONS.items() if (source, target) in x.pairs]
        fix = f"use {' or '.join(fitting)}."
        if not fitting:
            fix = f"no mode does that; take {source} to UB, and convert it on a vector core."
        raise KernelError(
            "argument",
            f"{name} from {source} to {target} cannot use quant_pre {mode.name}",
            rule="the mode is never deduced from the types. This one is for "
            f"{' and '.join(f'{pair[0]} to {pair[1]}' for pair in pairs)}.",
            fix=fix,
        )
    if has_table != (scaling is Scaling.PER_CHANNEL):
        problem = "takes no table of quant words" if has_table else "needs a table of quant words"
        raise KernelError(
            "argument",
            f"quant_pre {mode.name} {problem}",
            rule="the modes that begin with V take a word for each column: "
            "fixpipe(dst, src, words_in_l1, params). The others take deq_scalar, or nothing.",
        )
    return scaling


def _require_legal_options(name: str, request: Request, dst: Far | Local) -> None:
    def refuse(problem: str, fix: str = "") -> KernelError:
        return KernelError("argument", f"{name}: {problem}", fix=fix)

    to_ub = isinstance(dst, Local) and dst.memory is UB
    if to_ub and not request.is_to_ub:
        raise refuse("a destination in UB needs is_to_ub", "give FixpipeConfig(layout, True).")
    if isinstance(dst, Local) and request.is_to_ub and not to_ub:
        raise refuse(f"is_to_ub is on, and {dst.buffer.name} lies in {dst.memory.name}")
    if request.dual and not to_ub:
        raise refuse("dual_dst_ctl is for a destination in UB")
    is_plain = request.mode is QuantModes.NoQuant and not request.relu
    if request.dual and (not is_plain or request.format is CO2Layout.COLUMN_MAJOR):
        raise refuse(
            "with dual_dst_ctl there is no conversion, no ReLU and no COLUMN_MAJOR",
            "send each vector core its part by a call of its own, with sub_block_id.",
        )
    if request.is_channel_split:
        is_legal = request.format is CO2Layout.NZ and dst.dtype is float32 and isinstance(dst, Far)
        if not is_legal:
            raise refuse("channel split is for float32 in fractals (NZ), to GM")
    if request.unit_flag != NO_UNIT_FLAG and (request.is_channel_split or request.row_step != 1):
        raise refuse("unit flags do not go with channel split, or with a src_nz_c0_stride above 1")


def _matrices(name: str, request: Request, src: Local) -> tuple[Strips, ...]:
    first = result_strips(src.address, request.m_size, request.n_size, request.src_stride)
    first = first._replace(row_step=request.row_step)
    step_bytes = request.src_matrix_stride * RESULT_ROW_BYTES
    last_start = src.address + (request.matrices - 1) * step_bytes
    src.require_aligned(name)
    src.require_holds(name, "reads", first._replace(start=last_start).exact_grids)
    return tuple(
        first._replace(start=src.address + x * step_bytes) for x in range(request.matrices)
    )


_WIDER_STRIDES = "dst_stride counts elements, and must step over a whole row, column or strip."


def _into_gm(name: str, request: Request, layout: Layout, dst: Far) -> tuple[list[Piece], GmSide]:
    rows = request.m_size
    columns = request.n_size
    drain_layouts.require_legal_sizes(layout, rows, columns, is_local=False)
    pieces = drain_layouts.pieces(layout, range(rows), range(columns), None, 0)
    require_apart(name, [piece.target for piece in pieces], _WIDER_STRIDES)
    dst.array.require_writable()
    number, length, pitch, planes = drain_layouts.runs_in_gm(layout, rows, columns)
    return pieces, GmSide(dst.array, number, length, pitch, True, dst.atomic, dst.bypass_l2, planes)


def _into_the_block(name: str, request: Request, layout: Layout, dst: Local) -> list[Piece]:
    shares = {request.sub_block: (range(request.m_size), range(request.n_size))}
    if request.dual:
        halves = drain_layouts.split_for_two(request.dual, request.m_size, request.n_size)
        shares = dict(enumerate(halves))
    dst.require_aligned(name)
    pieces = []
    for sub_block, (rows, columns) in shares.items():
        place = dst.on_vector_core(name, sub_block) if dst.memory is UB else dst
        drain_layouts.require_legal_sizes(layout, len(rows), len(columns), is_local=True)
        own = drain_layouts.pieces(layout, rows, columns, place.buffer, place.address)
        targets = [piece.target for piece in own]
        place.require_holds(name, "writes", targets)
        require_apart(name, targets, _WIDER_STRIDES)
        pieces += own
    return pieces


def _word(word: int | None, target: DataType, site: Site) -> int:
    if word is None:
        return 0
    doubt = quant.doubt_about(np.array([word], np.uint64), target)
    if doubt:
        current().launch.warn(doubt, site)
    return word


def _table(
    name: str, site: Site, pipe: Pipe, words: Local, columns: int
) -> tuple[OrderedMove | None, tuple[Buffer, int]]:
    """Words in L1 are first copied to the start of the fixpipe buffer."""
    words.require_in(name, "the table of quant words", L1, FIXPIPE_BUFFER)
    require_words(words.dtype)
    source = Grid(words.address, (), (), columns * WORD_BYTES)
    room = current().ranges[FIXPIPE_BUFFER]
    if source.size_bytes > len(room):
        raise KernelError(
            "capacity",
            f"the words of {columns} columns need {source.size_bytes} bytes of "
            f"{FIXPIPE_BUFFER.name}, the fixpipe buffer, and it has {len(room)}",
            fix=f"keep n_size to {len(room) // WORD_BYTES}.",
        )
    words.require_aligned(name)
    words.require_holds(name, "reads", [source])
    if words.memory is FIXPIPE_BUFFER:
        return None, (words.buffer, words.address)
    buffer = current().interned[Buffer, FIXPIPE_BUFFER, room.start, len(room), site, "quant words"]
    pair = Pair(buffer, source._replace(start=room.start), words.buffer, source)
    return OrderedMove(pipe, name, site, None, words.dtype, (pair,)), (buffer, room.start)


def _units(matrices: tuple[Strips, ...]) -> int:
    """Whole fractals count, as they do for the multiply."""
    fractal_bytes = FRACTAL_ROWS * RESULT_ROW_BYTES
    units = 0
    for matrix in matrices:
        _, strips = matrix.grid.shape
        for strip in range(strips):
            start = matrix.start + strip * matrix.strip_pitch_bytes
            end = round_up(start + matrix.rows * RESULT_ROW_BYTES, fractal_bytes)
            units |= units_between(start, end)
    return units
