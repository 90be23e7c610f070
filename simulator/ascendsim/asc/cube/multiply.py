"""The matrix multiply, and the switches that govern it."""

from typing import Any, NamedTuple

from ascendsim.asc.arguments import flag, whole
from ascendsim.asc.cube.loads import MX_FP8_ALIGNMENT_BYTES, scales_of
from ascendsim.asc.cube.operands import (
    Local,
    LocalKey,
    key_of,
    require_unit_flag,
    unit_flag_syncs,
    units_between,
)
from ascendsim.asc.cube.params import MmadParams
from ascendsim.asc.tensors import LocalTensor
from ascendsim.run.core import CubeSwitches, current
from ascendsim_isa.cube.fractals import FRACTAL_ROWS, RESULT_ELEMENT_BYTES, Strips
from ascendsim_isa.cube.mmad import (
    ELEMENTS_PER_SCALE_PAIR,
    FAMILIES,
    MX_FAMILIES,
    Factor,
    Hf32,
    Mmad,
)
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import control
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, DataType, float32, int32
from ascendsim_isa.grids import Grid
from ascendsim_isa.instructions import Signal, Wait
from ascendsim_isa.machine import BIAS_TABLE, COMPUTES_ON, L0A, L0B, L0C
from ascendsim_isa.places import Buffer
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import Site, here

_LARGEST_SIZE = 4095
_RESULT_FRACTAL_BYTES = 1024


class _Multiply(NamedTuple):
    mmad: Mmad
    units: int
    wait: Wait | None
    signal: Signal | None


def mmad(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, *rest: object, **named: object
) -> None:
    """`(dst, fm, filter, [bias,] params)`: dst in L0C gets fm in L0A times filter in L0B, on M.

    Both operands lie in fractals with k along their strips. m and n fix their pitches.
    """
    _multiply(False, dst, fm, filter, _in_order(rest, named) if named else rest)


def mmad_mx(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, *rest: object, **named: object
) -> None:
    """As mmad, with every 32 elements of an operand's row multiplied by their MX scale first."""
    _multiply(True, dst, fm, filter, _in_order(rest, named) if named else rest)


def _in_order(rest: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    given = [named.pop(name) for name in ("bias", "params") if name in named]
    if named:
        raise KernelError("argument", f"mmad has no argument {', '.join(named)}")
    return (*rest, *given)


def _multiply(
    is_mx: bool, dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, rest: tuple[Any, ...]
) -> None:
    core = current()
    if not 1 <= len(rest) <= 2 or type(rest[-1]) is not MmadParams:
        raise KernelError("argument", "mmad takes (dst, fm, filter, [bias,] MmadParams)")
    bias = key_of(rest[0], "bias") if len(rest) == 2 and rest[0] is not None else None
    registers = core.cube
    made: _Multiply | None = core.interned[
        _instructions, here(3), is_mx, core.control, registers.switches,
        key_of(dst, "dst"), key_of(fm, "fm"), key_of(filter, "filter"), bias,
        *vars(rest[-1]).values(),
    ]  # fmt: skip
    if made is None:
        return
    work, units, wait, signal = made
    if wait and units & ~registers.open_units:
        registers.open_units |= units
        core.issue(wait)
    core.issue_work(work, None)
    if signal:
        registers.open_units &= ~units
        core.issue(signal)


def _instructions(
    site: Site,
    is_mx: bool,
    control_bits: int,
    switches: CubeSwitches,
    dst_key: LocalKey,
    left_key: LocalKey,
    right_key: LocalKey,
    bias_key: LocalKey | None,
    *fields: Any,
) -> _Multiply | None:
    name = "mmad_mx" if is_mx else "mmad"
    dst = Local(*dst_key)
    left = Local(*left_key)
    right = Local(*right_key)
    dst.require_in(name, "the result", L0C)
    left.require_in(name, "the left operand", L0A)
    right.require_in(name, "the right operand", L0B)
    pipe = current().pipe_of(COMPUTES_ON[L0C], name)
    if pipe is None:
        return None
    params = MmadParams(*fields)
    if params.fm_offset or params.en_ssparse or params.en_winograd_a or params.en_winograd_b:
        raise KernelError(
            "argument",
            "the 950 has no fm_offset, sparsity or Winograd mode",
            fix="give unit_flag, cmatrix_source and cmatrix_init_val by name.",
        )
    m = whole(params.m, "m", _LARGEST_SIZE)
    n = whole(params.n, "n", _LARGEST_SIZE)
    k = whole(params.k, "k", _LARGEST_SIZE)
    require_unit_flag(params.unit_flag)
    _require_types(name, is_mx, dst.dtype, left.dtype, right.dtype)
    if not (m and n and k):
        return None
    if is_mx and k % ELEMENTS_PER_SCALE_PAIR:
        raise KernelError(
            "argument",
            f"k of mmad_mx is {k}, and must be a multiple of {ELEMENTS_PER_SCALE_PAIR}",
            fix="round it up, and fill the tail of both operands with zeros in L1.",
        )
    is_gemv = m == 1 and not params.disable_gemv
    continues = params.is_bias or not params.cmatrix_init_val
    bias = _bias(name, site, bias_key, params, dst.dtype, continues)
    hf32 = _hf32(switches, site) if left.dtype is float32 else Hf32.OFF
    work = Mmad(
        pipe,
        name,
        site,
        None,
        m=m,
        n=n,
        k=k,
        left=_factor(name, left, m, k, 1 if is_gemv else round_up(m, FRACTAL_ROWS), is_mx),
        right=_factor(name, right, n, k, round_up(n, FRACTAL_ROWS), is_mx),
        buffer=dst.buffer,
        address=dst.address,
        accumulates=continues and bias is None,
        bias=bias,
        hf32=hf32,
        keeps_inf=bool(control_bits & control.FLOAT_KEEPS_INF),
        row_major=switches.row_major,
    )
    written = work.written
    dst.require_aligned(name, _RESULT_FRACTAL_BYTES)
    dst.require_holds(name, "writes", [Grid(written.start, (), (), written.size_bytes)])
    units = units_between(written.start, written.end)
    wait, signal = unit_flag_syncs(work, params.unit_flag, units, needs_full=False)
    return _Multiply(work, units, wait, signal)


def _require_types(name: str, is_mx: bool, dst: DataType, left: DataType, right: DataType) -> None:
    families = MX_FAMILIES if is_mx else FAMILIES
    if not any(left in family and right in family for family in families):
        listed = "; ".join(" or ".join(map(str, family)) for family in families)
        raise KernelError(
            "argument",
            f"the 950 has no {name} of {left} by {right}",
            rule=f"both operands come from one of these: {listed}.",
        )
    wanted = int32 if left.is_int() else float32
    if dst is not wanted:
        raise KernelError(
            "argument",
            f"{name} of {left} sums in {wanted}, but the tensor that takes the sums is {dst}",
            fix=f"make the tensor in L0C {wanted}; fixpipe converts it on the way out.",
        )


def _factor(
    name: str, tensor: Local, rows: int, depth: int, pitch_rows: int, is_mx: bool
) -> Factor:
    row_bytes = depth * tensor.dtype.bits // 8
    place = Strips(tensor.address, rows, row_bytes, pitch_rows * BLOCK_BYTES)
    is_mx_fp8 = is_mx and tensor.dtype.bits == 8
    tensor.require_aligned(name, MX_FP8_ALIGNMENT_BYTES if is_mx_fp8 else 0)
    tensor.require_holds(name, "reads", [place.grid])
    if not is_mx:
        return Factor(tensor.buffer, tensor.dtype, place, None)
    scales = scales_of(tensor)
    pairs = depth // ELEMENTS_PER_SCALE_PAIR
    shape = (round_up(rows, FRACTAL_ROWS) // FRACTAL_ROWS, FRACTAL_ROWS, pairs)
    grid = Grid(scales.address, shape, (pairs * BLOCK_BYTES, 2, BLOCK_BYTES), 2)
    scales.require_holds(name, "reads", [grid])
    return Factor(tensor.buffer, tensor.dtype, place, (scales.buffer, grid))


def _bias(
    name: str, site: Site, key: LocalKey | None, params: MmadParams, dtype: DataType, is_used: bool
) -> tuple[Buffer, int] | None:
    if key is not None:
        bias = Local(*key)
        bias.require_in(name, "the bias", BIAS_TABLE)
    elif params.cmatrix_source:
        table = current().ranges[BIAS_TABLE]
        buffer = Buffer(BIAS_TABLE, table.start, len(table), site, "the bias table")
        bias = Local(buffer, table.start, table.stop, dtype)
    else:
        return None
    if not is_used:
        current().launch.warn(
            "the bias is ignored, because cmatrix_init_val is on: the sum starts from zero. Give "
            "cmatrix_init_val=False to start from the bias.",
            site,
        )
        return None
    if bias.dtype is not dtype:
        raise KernelError("argument", f"the bias is {bias.dtype}, and {name} sums in {dtype}")
    bias.require_aligned(name)
    bias.require_holds(name, "reads", [Grid(bias.address, (), (), params.n * RESULT_ELEMENT_BYTES)])
    return bias.buffer, bias.address


def _hf32(switches: CubeSwitches, site: Site) -> Hf32:
    if not switches.hf32:
        return Hf32.OFF
    if not switches.hf32_ties_away:
        return Hf32.TIES_TO_EVEN
    current().launch.warn(
        "after set_hf32_trans_mode(True), ties are taken to round away from zero, as in pto-isa's "
        "reference for the 950. The vendor's page says towards zero.",
        site,
    )
    return Hf32.TIES_AWAY


def _switch(**changes: bool) -> None:
    registers = current().cube
    registers.switches = registers.switches._replace(**changes)


def set_hf32_mode(hf32_mode: bool) -> None:
    """While on, mmad rounds float32 operands to 10 bits of mantissa, and is 8 times as fast."""
    _switch(hf32=flag(hf32_mode, "hf32_mode"))


def set_hf32_trans_mode(trans_mode: bool) -> None:
    """How HF32 breaks ties: to even, or with True away from zero."""
    _switch(hf32_ties_away=flag(trans_mode, "trans_mode"))


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """With True, mmad produces its fractals row by row. No value changes.

    Under unit flags, fixpipe overlaps the multiply only if it reads in the same order: row by row
    for a ROW_MAJOR result, and column by column for the others.
    """
    _switch(row_major=flag(mm_layout_mode, "mm_layout_mode"))


def set_mm_row_major() -> None:
    """The same as set_mm_layout_transform(True)."""
    _switch(row_major=True)


def set_mm_column_major() -> None:
    """The same as set_mm_layout_transform(False), which is how a kernel starts."""
    _switch(row_major=False)
