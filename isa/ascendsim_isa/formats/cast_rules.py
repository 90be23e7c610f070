"""Which casts the 950 has, and in which round modes: on registers, and on UB tensors."""

from collections.abc import Mapping
from typing import NamedTuple

from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats import dtypes as t
from ascendsim_isa.formats.dtypes import DataType
from ascendsim_isa.formats.rounding import RoundMode
from ascendsim_isa.vector.rules import Types

Modes = tuple[RoundMode, ...]
CastTable = Mapping[tuple[DataType, DataType], Modes]

_NONE = (RoundMode.CAST_NONE,)
_RINT = (RoundMode.CAST_RINT,)
FIVE_MODES = (
    RoundMode.CAST_RINT,
    RoundMode.CAST_FLOOR,
    RoundMode.CAST_CEIL,
    RoundMode.CAST_ROUND,
    RoundMode.CAST_TRUNC,
)
_SIX = _NONE + FIVE_MODES
_SEVEN = (*_SIX, RoundMode.CAST_ODD)
_HIF8 = (RoundMode.CAST_ROUND, RoundMode.CAST_HYBRID)


class _Row(NamedTuple):
    sources: Types
    targets: Types
    on_registers: Modes
    on_tensors: Modes


_ROWS = (
    # Casts that round.
    _Row((t.float32,), (t.float16,), _SEVEN, _SEVEN),
    _Row((t.float32,), (t.bfloat16,), FIVE_MODES, FIVE_MODES),
    _Row((t.float32,), (t.int16, t.int32, t.int64), _SIX, FIVE_MODES),
    _Row((t.float32,), t.FP8_TYPES, _NONE + _RINT, _RINT),
    _Row((t.float32, t.float16), (t.hifloat8,), _HIF8, _HIF8),
    _Row((t.float16,), (t.int4, t.int8, t.uint8), _SIX, _SIX),
    _Row((t.float16,), (t.int16, t.int32, t.bfloat16), _SIX, FIVE_MODES),
    _Row((t.bfloat16,), (t.float16, t.int32, *t.FP4_TYPES), _SIX, FIVE_MODES),
    _Row((t.int64,), (t.float32,), _SIX, FIVE_MODES),
    _Row((t.int32,), (t.float32,), _SIX, _SIX),
    _Row((t.int16,), (t.float16,), _SIX, _SIX),
    # Casts that have nothing to round. A register cast ignores its mode; a tensor cast does not.
    _Row((t.float16, t.bfloat16, *t.FP8_TYPES), (t.float32,), _SIX, _NONE),
    _Row((t.hifloat8,), (t.float16, t.float32), _SIX, _NONE),
    _Row(t.FP4_TYPES, (t.bfloat16,), _SIX, _NONE),
    _Row((t.int64,), (t.int32,), _SIX, _NONE),
    _Row((t.int32,), (t.uint8, t.int16, t.uint16, t.int64), _SIX, _NONE),
    _Row((t.uint32,), (t.uint8, t.int16, t.uint16), _SIX, _NONE),
    _Row((t.int16,), (t.int4, t.uint8, t.int32, t.uint32, t.float32), _SIX, _NONE),
    _Row((t.uint16,), (t.uint8, t.uint32), _SIX, _NONE),
    _Row((t.int8,), (t.int16, t.int32, t.float16), _SIX, _NONE),
    _Row((t.uint8,), (t.uint16, t.uint32, t.float16), _SIX, _NONE),
    _Row((t.int4,), (t.int16, t.float16, t.bfloat16), _SIX, _NONE),
    # Casts that only one level has.
    _Row((t.bfloat16,), (t.float8_e8m0,), _SIX, ()),
    _Row((t.float8_e8m0,), (t.bfloat16,), _SIX, ()),
    _Row((t.float32,), (t.float32,), (), FIVE_MODES),
    _Row((t.int32,), (t.float16,), (), _SIX),
)
_PAIRS = {(source, to): row for row in _ROWS for source in row.sources for to in row.targets}

REGISTER_CASTS = {pair: row.on_registers for pair, row in _PAIRS.items() if row.on_registers}
TENSOR_CASTS = {pair: row.on_tensors for pair, row in _PAIRS.items() if row.on_tensors}

# Steps on the way from one type to another, with those that hold the most first.
_WAYS = (t.float32, t.float16, t.int32, t.int16, t.uint32, t.bfloat16, t.uint16)


def require_cast(table: CastTable, source: DataType, target: DataType, mode: RoundMode) -> None:
    if t.float64 in (source, target):
        raise KernelError("argument", "casts to and from float64 are not modelled")
    if (source, target) not in table:
        level = "tensor" if table is TENSOR_CASTS else "register"
        raise KernelError(
            "argument",
            f"the 950 has no {level} cast from {source} to {target}",
            fix=_way_round(table, source, target),
        )
    _require_mode(f"cast {source} to {target}", mode, table[source, target])


def require_truncation(mode: RoundMode) -> None:
    _require_mode("truncate", mode, _SIX)


def _holds(way: DataType, dtype: DataType) -> bool:
    """Whether `way` has room for the values of `dtype`, so that a step through it loses none."""
    if way.is_float():
        return way.bits > dtype.bits
    if dtype.is_float():
        return False
    least, most = t.integer_range(way)
    low, high = t.integer_range(dtype)
    return least <= low and high <= most


def _way_round(table: CastTable, source: DataType, target: DataType) -> str:
    if source is target:
        return "to round floats to whole numbers, use truncate."
    if table is TENSOR_CASTS and (source, target) in REGISTER_CASTS:
        return "use reg.cast, in a vector function."
    for way in _WAYS:
        exists = (source, way) in table and (way, target) in table
        if exists and (_holds(way, source) or _holds(way, target)):
            if (source, way) == (t.float32, t.float16):
                return "cast to float16 first, with CAST_ODD so that two roundings act as one."
            return f"cast to {way} first."
    direct = [to.name for start, to in table if start is source]
    return f"{source} casts to {', '.join(direct) or 'nothing'}."


def _require_mode(action: str, mode: RoundMode, legal: Modes) -> None:
    # A plain number would equal a member, yet not be it.
    if not isinstance(mode, RoundMode) or mode not in legal:
        names = ", ".join(f"RoundMode.{member.name}" for member in legal)
        raise KernelError(
            "argument",
            f"the 950 cannot {action} with {getattr(mode, 'name', repr(mode))}",
            fix=f"use {names}." if len(legal) == 1 else f"use one of {names}.",
        )
