"""What the operators share on the host: refusals, and the division of rows among cores."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

import ascendsim
from ascendsim import asc

MOST_ROWS_PER_COPY = 4095
FLOAT_TYPES = ("float32", "float16", "bfloat16")

Positive = Annotated[int, Field(ge=1)]
Buffers = Annotated[int, Field(ge=1, le=4)]


class Refusal(ValueError):
    """A call that an operator refuses. `reason` is a short code for the rule that it breaks."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[1]} ({self.reason})"


def require(holds: object, reason: str, message: str) -> None:
    if not holds:
        raise Refusal(reason, message)


def as_epsilon(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise Refusal("attribute", f"epsilon is {value!r}; it must be a number") from None


class RowTiling(ascendsim.Tiling):
    """How rows go to cores and to tiles. A field left as None takes its default."""

    cores: Positive | None = None
    rows_per_tile: Annotated[int, Field(ge=1, le=MOST_ROWS_PER_COPY)] | None = None
    buffers: Buffers = 2


def cores_for(units: int, wanted: int | None) -> int:
    """Each core takes an equal run of units, rounded up; this many cores are then needed."""
    available = ascendsim.active().device.vector_cores
    require(
        (wanted or 1) <= available, "tiling", f"the tiling asks for {wanted} cores of {available}"
    )
    return int(asc.ceildiv(units, asc.ceildiv(units, wanted or available)))


def my_tiles(units: int, per_tile: int) -> Iterator[tuple[int, int]]:
    """In a kernel: the first unit and the size of each tile of this core's share."""
    share = asc.ceildiv(units, asc.get_block_num())
    start = asc.get_block_idx() * share
    end = min(units, start + share)
    return ((first, min(per_tile, end - first)) for first in range(start, end, per_tile))


def rows_of(x: Any, name: str = "x") -> tuple[int, int]:
    """The rows, and their length, of a float tensor that is worked on along its last axis."""
    require(x is not None, "missing_input", f"{name} is required")
    require(
        x.dtype.name in FLOAT_TYPES,
        "dtype",
        f"{name} is {x.dtype}; allowed: {', '.join(FLOAT_TYPES)}",
    )
    require(x.ndim and x.size, "empty", f"{name} has the shape {x.shape}, and so no rows")
    return x.size // x.shape[-1], x.shape[-1]


def whole_row_tiling(
    tiling: RowTiling | Mapping[str, Any] | None,
    rows: int,
    queued_bytes: int,
    scratch_bytes: int = 0,
    fixed_bytes: int = 0,
) -> RowTiling:
    """Completes a tiling in which each row takes `queued_bytes` per buffer, and `scratch_bytes`.

    By default a tile is as large as fits, but leaves each core four, so that the pipes overlap.
    """
    asked, ub_bytes = ascendsim.as_tiling(RowTiling, tiling), ascendsim.active().device.ub_bytes
    cores, row_bytes = cores_for(rows, asked.cores), asked.buffers * queued_bytes + scratch_bytes
    fit, share = (ub_bytes - fixed_bytes) // row_bytes, asc.ceildiv(rows, cores)
    per_tile = min(
        asked.rows_per_tile or max(1, min(fit, asc.ceildiv(share, 4), MOST_ROWS_PER_COPY)), share
    )
    needed = fixed_bytes + per_tile * row_bytes
    require(
        per_tile <= fit,
        "tiling",
        f"{per_tile} rows in {asked.buffers} buffers need {needed} bytes of UB, which has "
        f"{ub_bytes}",
    )
    return RowTiling(cores=cores, rows_per_tile=per_tile, buffers=asked.buffers)


def core_choices(default: int) -> list[int]:
    return sorted({max(1, default * eighths // 8) for eighths in (1, 2, 4, 6, 7, 8)})


def size_choices(default: int, smallest: int = 1, largest: int = MOST_ROWS_PER_COPY) -> list[int]:
    """The default, and the powers of two from a sixteenth of it to twice it."""
    powers = (1 << bit for bit in range(max(0, default.bit_length() - 5), default.bit_length() + 1))
    return sorted({default, *(size for size in powers if smallest <= size <= largest)})


def row_grid(default: Any) -> dict[str, Sequence[Any]]:
    return {
        "cores": core_choices(default.cores),
        "rows_per_tile": size_choices(default.rows_per_tile),
        "buffers": (1, 2, 3),
    }


def noted(profile: ascendsim.Profile, x: Any, tiling: ascendsim.Tiling) -> ascendsim.Profile:
    profile.notes.update(call=f"{x.dtype} {list(x.shape)}", tiling=str(tiling))
    return profile
