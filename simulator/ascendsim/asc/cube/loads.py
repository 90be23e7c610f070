"""Loads from L1 to L0A and L0B. They move whole fractals, on MTE1."""

from typing import Any

from ascendsim.asc.arguments import UINT16_MAX, of_type, require_dtype, require_same_dtype, whole
from ascendsim.asc.cube.operands import Local, LocalKey, key_of, require_apart
from ascendsim.asc.cube.params import (
    LoadData2DMxParams,
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData2dTransposeParamsV2,
)
from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim.run.core import current
from ascendsim_isa.cube.fractals import FRACTAL_BYTES, FRACTAL_ROWS, fractal_shape, strip_columns
from ascendsim_isa.cube.moves import Move, NibbleTransposingMove, Pair, SquareTransposingMove
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import BLOCK_BYTES
from ascendsim_isa.grids import Grid
from ascendsim_isa.groups import Pipe
from ascendsim_isa.machine import L0A, L0B, L1, OPERAND_BYTES_PER_SCALE_BYTE, ROUTES, SCALES_OF
from ascendsim_isa.places import Buffer
from ascendsim_isa.source import Site, here

_LOAD = "load_data"
_TRANSPOSE = "load_data_with_transpose"
_MOST_STEPS = 255
MX_FP8_ALIGNMENT_BYTES = 1024
_SCALE_TYPES = (t.float8_e8m0, t.uint8)
_MX_TYPES = (*t.FP8_TYPES, *t.FP4_TYPES)


def load_data(
    dst: LocalTensor,
    src: LocalTensor,
    *rest: object,
    params: LoadData2DParamsV2 | LoadData2DParams | None = None,
) -> None:
    """`(dst, src, params)` loads fractals from L1 to L0A or L0B, and can transpose them.

    `(dst, src, src_mx, params, mx_params)` also loads their MX scales.
    """
    core = current()
    given: tuple[Any, ...] = rest if params is None else (*rest, params)
    if isinstance(src, GlobalTensor):
        raise KernelError(
            "argument",
            "on the 950, load_data cannot read GM",
            fix="copy to L1 with data_copy and Nd2NzParams, and load from there.",
        )
    tensors = (here(), key_of(dst, "dst"), key_of(src, "src"))
    if len(given) == 1 and type(given[0]) is LoadData2DParamsV2:
        key: tuple[object, ...] = (_load, *tensors, *vars(given[0]).values())
    elif len(given) == 1 and type(given[0]) is LoadData2DParams:
        key = (_load_of_earlier_chips, *tensors, *vars(given[0]).values())
    elif len(given) == 3:
        window = tuple(vars(of_type(given[1], LoadData2DParamsV2, "params")).values())
        scales = tuple(vars(of_type(given[2], LoadData2DMxParams, "mx_params")).values())
        key = (_load_with_scales, *tensors, key_of(given[0], "src_mx"), window, scales)
    else:
        raise KernelError(
            "argument",
            "load_data takes (dst, src, LoadData2DParamsV2 or LoadData2DParams), or (dst, src, "
            "src_mx, LoadData2DParamsV2, LoadData2DMxParams)",
        )
    core.issue_work(core.interned[key], None)


def _pipe_for(call: str, dst: Local, src: Local) -> Pipe | None:
    dst.require_in(call, "the destination", L0A, L0B)
    src.require_in(call, "the source", L1)
    pipe = current().pipe_of(ROUTES[L1, dst.memory], call)
    if pipe is not None:
        require_same_dtype(call, (dst.dtype, src.dtype))
        if dst.dtype.bits == 64 or dst.dtype is t.int4:
            raise KernelError("argument", f"the 950's cube has no operands of {dst.dtype}")
    return pipe


def _pair(call: str, dst: Local, target: Grid, src: Local, source: Grid) -> Pair:
    for tensor, verb, grid in ((src, "reads", source), (dst, "writes", target)):
        tensor.require_aligned(call)
        tensor.require_holds(call, verb, [grid])
    require_apart(call, [target], "let the destination's stride step over a whole strip.")
    return Pair(dst.buffer, target, src.buffer, source)


def _load(site: Site, dst_key: LocalKey, src_key: LocalKey, *fields: int) -> Move | None:
    dst = Local(*dst_key)
    src = Local(*src_key)
    pipe = _pipe_for(_LOAD, dst, src)
    if pipe is None:
        return None
    params = LoadData2DParamsV2(*fields)  # type: ignore[arg-type]
    pairs = _window(dst, src, params)
    return _move(pipe, site, dst.dtype, params, pairs)


def _move(
    pipe: Pipe, site: Site, dtype: t.DataType, params: LoadData2DParamsV2, pairs: tuple[Pair, ...]
) -> Move | None:
    if not pairs:
        return None
    if params.if_transpose and dtype.bits == 4:
        return NibbleTransposingMove(pipe, _LOAD, site, None, dtype, pairs)
    return Move(pipe, _LOAD, site, None, dtype, pairs)


def _window(dst: Local, src: Local, params: LoadData2DParamsV2) -> tuple[Pair, ...]:
    first_row = whole(params.m_start_position, "m_start_position", UINT16_MAX)
    first_strip = whole(params.k_start_position, "k_start_position", UINT16_MAX)
    fractals = whole(params.m_step, "m_step", _MOST_STEPS)
    strips = whole(params.k_step, "k_step", _MOST_STEPS)
    source_pitch = whole(params.src_stride, "src_stride", UINT16_MAX) * FRACTAL_BYTES
    target_pitch = whole(params.dst_stride, "dst_stride", UINT16_MAX) * FRACTAL_BYTES
    if not (fractals and strips):
        return ()
    start = src.address + first_strip * source_pitch + first_row * FRACTAL_BYTES
    if not params.if_transpose:
        source = Grid(start, (strips,), (source_pitch,), fractals * FRACTAL_BYTES)
        target = source._replace(start=dst.address, strides=(target_pitch,))
        return (_pair(_LOAD, dst, target, src, source),)

    # Squares of C0 by C0 elements swap places, and each is transposed in itself.
    side = strip_columns(dst.dtype)
    _require_whole_squares(dst, fractals, strips)
    squares = (fractals * FRACTAL_ROWS // side, strips)
    square_bytes = side * BLOCK_BYTES
    size = dst.dtype.sizeof()
    shape = (*squares, side, BLOCK_BYTES // size)
    target = Grid(dst.address, shape, (target_pitch, square_bytes, BLOCK_BYTES, size), size)
    within_a_square = (BLOCK_BYTES, size) if dst.dtype.bits == 4 else (size, BLOCK_BYTES)
    source = Grid(start, shape, (square_bytes, source_pitch, *within_a_square), size)
    return (_pair(_LOAD, dst, target, src, source),)


def _require_whole_squares(dst: Local, fractals: int, strips: int) -> None:
    side = strip_columns(dst.dtype)
    steps = (
        ("m_step", fractals, max(1, side // FRACTAL_ROWS)),
        ("k_step", strips, max(1, FRACTAL_ROWS // side)),
    )
    for name, step, multiple in steps:
        if step % multiple:
            raise KernelError(
                "argument",
                f"{name} is {step}, and must be a multiple of {multiple} to transpose {dst.dtype}",
                rule=f"a transpose works on squares, and {fractal_shape(dst.dtype)}.",
                fix=f"round both sides of the tile up to {max(side, FRACTAL_ROWS)} elements.",
            )


def _load_of_earlier_chips(
    site: Site, dst_key: LocalKey, src_key: LocalKey, *fields: int
) -> Move | None:
    """It follows the vendor's source for the 950, which is not what the vendor's page says."""
    dst = Local(*dst_key)
    src = Local(*src_key)
    pipe = _pipe_for(_LOAD, dst, src)
    if pipe is None:
        return None
    params = LoadData2DParams(*fields)  # type: ignore[arg-type]
    _require_counting_up(params.addr_mode)
    repeats = whole(params.repeat_times, "repeat_times", _MOST_STEPS)
    stride = whole(params.src_stride, "src_stride", UINT16_MAX)
    first = whole(params.start_index, "start_index", UINT16_MAX) * stride
    step = whole(params.dst_gap, "dst_gap", UINT16_MAX) + 1
    if not repeats:
        return None
    if params.if_transpose and dst.dtype.bits != 16:
        raise KernelError(
            "argument",
            f"LoadData2DParams transposes only 16-bit types, not {dst.dtype}",
            fix="use LoadData2DParamsV2.",
        )
    if params.if_transpose and dst.memory is L0A:
        step = 1
    elif params.if_transpose:
        first = 0
    if first != params.start_index or (params.dst_gap and repeats > 1):
        current().launch.warn(
            f"on the 950 this load reads fractal {first} first, and writes its fractals {step} "
            "apart. That follows the vendor's source; its page on LoadData2DParams says otherwise. "
            "LoadData2DParamsV2 leaves no doubt.",
            site,
        )
    start = src.address + first * FRACTAL_BYTES
    source = Grid(start, (repeats,), (stride * FRACTAL_BYTES,), FRACTAL_BYTES)
    target = Grid(dst.address, (repeats,), (step * FRACTAL_BYTES,), FRACTAL_BYTES)
    if params.if_transpose:
        shape = (repeats, FRACTAL_ROWS, FRACTAL_ROWS)
        source = Grid(source.start, shape, (*source.strides, 2, BLOCK_BYTES), 2)
        target = Grid(target.start, shape, (*target.strides, BLOCK_BYTES, 2), 2)
    return Move(pipe, _LOAD, site, None, dst.dtype, (_pair(_LOAD, dst, target, src, source),))


def _require_counting_up(addr_mode: int) -> None:
    if addr_mode:
        raise KernelError("argument", "addr_mode is reserved, and must be 0")


def scales_of(operand: Local) -> Local:
    """The place in L0A_MX or L0B_MX that goes with an operand's. It may run on to the end."""
    core = current()
    memory = SCALES_OF[operand.memory]
    addresses = core.ranges[memory]
    buffer = core.interned[_scale_buffer, operand.buffer]
    address = addresses.start + operand.offset // OPERAND_BYTES_PER_SCALE_BYTE
    return Local(buffer, address, addresses.stop, t.float8_e8m0)


def _scale_buffer(operands: Buffer) -> Buffer:
    ranges = current().ranges
    memory = SCALES_OF[operands.memory]
    offset = (operands.address - ranges[operands.memory].start) // OPERAND_BYTES_PER_SCALE_BYTE
    size_bytes = operands.size_bytes // OPERAND_BYTES_PER_SCALE_BYTE
    name = f"the scales of {operands.name}"
    return Buffer(memory, ranges[memory].start + offset, size_bytes, operands.site, name)


def _load_with_scales(
    site: Site,
    dst_key: LocalKey,
    src_key: LocalKey,
    scales_key: LocalKey,
    window: tuple[int, ...],
    scale_window: tuple[int, ...],
) -> Move | None:
    dst = Local(*dst_key)
    src = Local(*src_key)
    src_mx = Local(*scales_key)
    pipe = _pipe_for(_LOAD, dst, src)
    if pipe is None:
        return None
    src_mx.require_in(_LOAD, "the source of the scales", L1)
    require_dtype("load_data with MX scales", dst.dtype, _MX_TYPES)
    require_dtype("MX scale", src_mx.dtype, _SCALE_TYPES, fix="reinterpret it as float8_e8m0.")
    if dst.dtype.bits == 8:
        dst.require_aligned(_LOAD, MX_FP8_ALIGNMENT_BYTES)
    params = LoadData2DParamsV2(*window)  # type: ignore[arg-type]
    pairs = _window(dst, src, params)
    pairs += _scale_window(scales_of(dst), src_mx, LoadData2DMxParams(*scale_window))
    return _move(pipe, site, dst.dtype, params, pairs)


def _scale_window(dst: Local, src: Local, params: LoadData2DMxParams) -> tuple[Pair, ...]:
    first_row = whole(params.x_start_position, "x_start_position", UINT16_MAX)
    first_unit = whole(params.y_start_position, "y_start_position", UINT16_MAX)
    rows = whole(params.x_step, "x_step", _MOST_STEPS)
    units = whole(params.y_step, "y_step", _MOST_STEPS)
    source_pitch = whole(params.src_stride, "src_stride", UINT16_MAX) * BLOCK_BYTES
    target_pitch = whole(params.dst_stride, "dst_stride", UINT16_MAX) * BLOCK_BYTES
    if not (rows and units):
        return ()
    start = src.address + first_row * source_pitch + first_unit * BLOCK_BYTES
    source = Grid(start, (rows,), (source_pitch,), units * BLOCK_BYTES)
    target = source._replace(start=dst.address, strides=(target_pitch,))
    return (_pair(_LOAD, dst, target, src, source),)


def load_data_with_transpose(
    dst: LocalTensor,
    src: LocalTensor,
    params: LoadData2dTransposeParamsV2 | LoadData2dTransposeParams,
) -> None:
    """Loads squares of fractals from L1 to L0B, and transposes each."""
    core = current()
    tensors = (key_of(dst, "dst"), key_of(src, "src"))
    if isinstance(params, LoadData2dTransposeParams):
        fields = dict(vars(params))
        fractals_per_square = 1 if dst.dtype.bits == 16 else 2
        fields["start_index"] *= fractals_per_square
        fields["src_stride"] *= fractals_per_square
        params = LoadData2dTransposeParamsV2(**fields)
    values = vars(of_type(params, LoadData2dTransposeParamsV2, "params")).values()
    core.issue_work(core.interned[_load_squares, here(), *tensors, *values], None)


def _load_squares(site: Site, dst_key: LocalKey, src_key: LocalKey, *fields: int) -> Move | None:
    dst = Local(*dst_key)
    src = Local(*src_key)
    dst.require_in(_TRANSPOSE, "on the 950, the destination", L0B)
    pipe = _pipe_for(_TRANSPOSE, dst, src)
    if pipe is None:
        return None
    params = LoadData2dTransposeParamsV2(*fields)
    _require_counting_up(params.addr_mode)
    repeats = whole(params.repeat_times, "repeat_times", _MOST_STEPS)
    first = whole(params.start_index, "start_index", UINT16_MAX) * FRACTAL_BYTES
    source_pitch = whole(params.src_stride, "src_stride", UINT16_MAX) * FRACTAL_BYTES
    target_pitch = (whole(params.dst_gap, "dst_gap", UINT16_MAX) + 1) * FRACTAL_BYTES
    next_source = (whole(params.src_frac_gap, "src_frac_gap", UINT16_MAX) + 1) * FRACTAL_BYTES
    next_target = (whole(params.dst_frac_gap, "dst_frac_gap", UINT16_MAX) + 1) * FRACTAL_BYTES
    if not repeats:
        return None
    # The axes after the first are the source's half of the rows, row, half of the columns, column.
    size = dst.dtype.sizeof()
    if dst.dtype.bits == 8:
        shape = (repeats, 2, 16, 2, 16)
        source_strides = (source_pitch, next_source, BLOCK_BYTES, 16, size)
        target_strides = (target_pitch, 16, size, next_target, BLOCK_BYTES)
    elif dst.dtype.bits == 16:
        shape = (repeats, 1, 16, 1, 16)
        source_strides = (source_pitch, 0, BLOCK_BYTES, 0, size)
        target_strides = (target_pitch, 0, size, 0, BLOCK_BYTES)
    elif dst.dtype.bits == 32:
        shape = (repeats, 2, 8, 2, 8)
        source_strides = (source_pitch, 8 * BLOCK_BYTES, BLOCK_BYTES, next_source, size)
        target_strides = (target_pitch, next_target, size, 8 * BLOCK_BYTES, BLOCK_BYTES)
        current().launch.warn(
            "a square of 32-bit data is taken to be two fractals side by side. The vendor's page "
            "says both two and four; load_data with LoadData2DParamsV2 leaves no doubt.",
            site,
        )
    else:
        raise KernelError(
            "argument",
            f"{_TRANSPOSE} is not modelled for {dst.dtype}",
            fix="use load_data with LoadData2DParamsV2.",
        )
    source = Grid(src.address + first, shape, source_strides, size)
    target = Grid(dst.address, shape, target_strides, size)
    pair = _pair(_TRANSPOSE, dst, target, src, source)
    return SquareTransposingMove(pipe, _TRANSPOSE, site, None, dst.dtype, (pair,))
