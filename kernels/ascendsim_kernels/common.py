"""What the operators share on the host: refusals, memory budgets, and rows for each core.

The host is the CPU that launches a kernel. It checks the call, and chooses a tiling: how many
cores work, and how much data each of them holds at a time in its Unified Buffer (UB). A tiling
that the kernel could not run is refused here, before anything is launched.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

import ascendsim
from ascendsim import asc

# The limits of one copy between global memory (GM) and UB.
MOST_ROWS_PER_COPY = 4095
LONGEST_COPIED_ROW_BYTES = (1 << 21) - 1

FLOAT_TYPES = ("float32", "float16", "bfloat16")

# In a timing-only run, a placeholder stands for an array. It has a shape and a type, but no values.
HostArray = NDArray[Any] | ascendsim.Placeholder
# What a caller may pass for a tensor: also a torch tensor, or an array in any layout.
TensorLike = ArrayLike | ascendsim.Placeholder
# Some fields of a tiling, by name.
TilingFields = Mapping[str, object]

Positive = Annotated[int, Field(ge=1)]
Buffers = Annotated[int, Field(ge=1, le=4)]

TilingT = TypeVar("TilingT", bound=ascendsim.Tiling)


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


def required_input(tensor: TensorLike | None, name: str) -> HostArray:
    """The tensor in the layout that a launch needs."""
    require(tensor is not None, "missing_input", f"{name} is required")
    array: HostArray = ascendsim.as_launchable(tensor)
    return array


def as_epsilon(value: float) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise Refusal("attribute", f"epsilon is {value!r}; it must be a number") from None


def read_tiling(model: type[TilingT], tiling: TilingT | TilingFields | None) -> TilingT:
    """The `tiling=` of a call, as an instance of the operator's own tiling class."""
    try:
        return ascendsim.as_tiling(model, tiling)
    except ValueError as error:
        raise Refusal("tiling", str(error)) from None


class Need(NamedTuple):
    """Room for a number of buffers."""

    name: str
    size_bytes: int
    number: int


class Budget(NamedTuple):
    """One memory, and what a tiling wants of it."""

    memory: str
    capacity_bytes: int
    needs: list[Need]

    @property
    def needed_bytes(self) -> int:
        return sum(need.size_bytes * need.number for need in self.needs)

    def __str__(self) -> str:
        listed = [f"{x.name} {x.number} x {x.size_bytes} B" for x in self.needs if x.number]
        return (
            f"{self.needed_bytes} bytes of {self.memory}, which has {self.capacity_bytes}: "
            f"{', '.join(listed)}"
        )


class RowTiling(ascendsim.Tiling):
    """How rows go to cores and to tiles. A field left as None takes its default."""

    cores: Positive | None = None
    rows_per_tile: Annotated[int, Field(ge=1, le=MOST_ROWS_PER_COPY)] | None = None
    buffers: Buffers = 2


class RowPlan(NamedTuple):
    """What the host tells a row kernel: the size of the job, and a tiling with no field open."""

    rows: int
    length: int
    cores: int
    rows_per_tile: int
    buffers: int

    def tiling(self) -> RowTiling:
        return RowTiling(cores=self.cores, rows_per_tile=self.rows_per_tile, buffers=self.buffers)


class UbUse(NamedTuple):
    """The UB that a row kernel allocates."""

    queued_bytes: int  # For each row of a tile, in each buffer.
    scratch_bytes: int = 0  # For each row of a tile, once.
    fixed_bytes: int = 0  # Whatever the tile. This includes the rounding of buffers to 32 bytes.


def cores_for(units: int, wanted: int | None) -> int:
    """Each core takes an equal run of units, rounded up; this many cores are then needed."""
    available = ascendsim.active().device.vector_cores
    if wanted is None:
        wanted = available
    require(wanted <= available, "tiling", f"the tiling asks for {wanted} cores of {available}")
    share = asc.ceildiv(units, wanted)
    return int(asc.ceildiv(units, share))


def tiles_between(start: int, end: int, per_tile: int) -> Iterator[tuple[int, int]]:
    """The first unit and the size of each tile. Only the last tile can be short."""
    for first in range(start, end, per_tile):
        yield first, min(per_tile, end - first)


def my_tiles(units: int, per_tile: int) -> Iterator[tuple[int, int]]:
    """In a kernel: the first unit and the size of each tile of this core's share."""
    share = asc.ceildiv(units, asc.get_block_num())
    start = asc.get_block_idx() * share
    end = min(units, start + share)
    return tiles_between(start, end, per_tile)


@functools.lru_cache(maxsize=64)
def type_name(dtype: np.dtype[np.generic]) -> str:
    """NumPy works this out afresh each time, which shows in the time of a small call."""
    return dtype.name


def require_float_rows(x: HostArray, name: str) -> None:
    """Refuses a tensor that cannot be worked on along its last axis."""
    allowed = ", ".join(FLOAT_TYPES)
    require(x.dtype.name in FLOAT_TYPES, "dtype", f"{name} is {x.dtype}; allowed: {allowed}")
    require(x.ndim > 0 and x.size > 0, "empty", f"{name} has the shape {x.shape}, and so no rows")


def plan_whole_rows(x: HostArray, tiling: RowTiling | TilingFields | None, use: UbUse) -> RowPlan:
    """Completes the tiling of a kernel that holds whole rows of x in UB."""
    asked = read_tiling(RowTiling, tiling)
    length = x.shape[-1]
    rows = x.size // length
    cores = cores_for(rows, asked.cores)
    rows_per_core = asc.ceildiv(rows, cores)

    ub_bytes = ascendsim.active().device.ub_bytes
    bytes_per_row = asked.buffers * use.queued_bytes + use.scratch_bytes
    rows_that_fit = (ub_bytes - use.fixed_bytes) // bytes_per_row

    if asked.rows_per_tile is None:
        # A core can load one tile while it computes another only if it has several: aim for four.
        quarter = asc.ceildiv(rows_per_core, 4)
        rows_per_tile = max(1, min(quarter, rows_that_fit, MOST_ROWS_PER_COPY))
    else:
        rows_per_tile = min(asked.rows_per_tile, rows_per_core)

    needed_bytes = use.fixed_bytes + rows_per_tile * bytes_per_row
    require(
        needed_bytes <= ub_bytes,
        "tiling",
        f"{rows_per_tile} rows in {asked.buffers} buffers need {needed_bytes} bytes of UB, "
        f"which has {ub_bytes}",
    )
    row_size_bytes = length * x.dtype.itemsize
    require(
        row_size_bytes <= LONGEST_COPIED_ROW_BYTES,
        "tiling",
        f"a row has {row_size_bytes} bytes, and a copy moves at most {LONGEST_COPIED_ROW_BYTES}",
    )
    return RowPlan(rows, length, cores, rows_per_tile, asked.buffers)


def note_call(profile: ascendsim.Profile, x: HostArray, tiling: ascendsim.Tiling) -> None:
    """Says in the profile what was run."""
    profile.notes["call"] = f"{x.dtype} {list(x.shape)}"
    profile.notes["tiling"] = str(tiling)


def core_choices(default: int) -> list[int]:
    """The numbers of cores that a search tries: some eighths of the default."""
    choices = {max(1, default * eighths // 8) for eighths in (1, 2, 4, 6, 7, 8)}
    return sorted(choices)


def size_choices(default: int, smallest: int = 1, largest: int = MOST_ROWS_PER_COPY) -> list[int]:
    """The default, and the powers of two from a sixteenth of it to twice it."""
    choices = {default}
    highest_bit = default.bit_length()
    for bit in range(max(0, highest_bit - 5), highest_bit + 1):
        size = 1 << bit
        if smallest <= size <= largest:
            choices.add(size)
    return sorted(choices)


def row_grid(default: RowTiling) -> dict[str, list[int]]:
    """The tilings that a search tries, given the one that the operator chose by itself."""
    assert default.cores is not None
    assert default.rows_per_tile is not None
    return {
        "cores": core_choices(default.cores),
        "rows_per_tile": size_choices(default.rows_per_tile),
        "buffers": [1, 2, 3],
    }
