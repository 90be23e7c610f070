"""A Matmul's own copy of its tiling, checked against the cube core's memories."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import index
from typing import NamedTuple

from ascendsim import KernelError, asc
from ascendsim.asc.adv.matmul.config import MatmulConfig
from ascendsim.asc.adv.matmul.engine import FRACTAL_ROWS, SUM_BYTES, Buffering, Capacities
from ascendsim.asc.adv.matmul.tiling import TCubeTiling


class Tile(NamedTuple):
    """A base block of a core's share of C."""

    first_row: int
    first_column: int
    rows: int
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns


@dataclass
class Shapes:
    # The whole matrices, which give the pitches.
    m: int
    n: int
    k_a: int
    k_b: int
    c_pitch: int
    single_m: int
    single_n: int
    single_k: int
    base_m: int
    base_n: int
    m_runs_fastest: bool
    has_bias: bool
    buffering: Buffering

    def tiles(self) -> Iterator[Tile]:
        row_starts = range(0, self.single_m, self.base_m)
        column_starts = range(0, self.single_n, self.base_n)
        if self.m_runs_fastest:
            corners = ((row, column) for column in column_starts for row in row_starts)
        else:
            corners = ((row, column) for row in row_starts for column in column_starts)
        for row, column in corners:
            rows = min(self.base_m, self.single_m - row)
            columns = min(self.base_n, self.single_n - column)
            yield Tile(row, column, rows, columns)


def size_of(value: int, name: str, least: int = 1) -> int:
    """As a plain int, whatever kind of number the kernel has."""
    try:
        size = int(index(value))
    except TypeError:
        raise KernelError("argument", f"{name} is {value!r}, and must be an integer") from None
    if size < least:
        raise KernelError("argument", f"{name} is {size}, and a Matmul needs at least {least}")
    return size


def shapes_of(
    tiling: TCubeTiling, config: MatmulConfig, operand_bytes: int, capacities: Capacities
) -> Shapes:
    if not isinstance(tiling, TCubeTiling):
        raise KernelError("argument", f"the tiling is a {type(tiling).__name__}, not a TCubeTiling")
    fields: dict[str, int] = {name: int(value) for name, value in vars(tiling).items()}

    def size(name: str, otherwise: int = 0) -> int:
        return size_of(fields[name] or otherwise, f"the tiling's {name}")

    base_m = size("base_m", config.basic_m)
    base_n = size("base_n", config.basic_n)
    base_k = size("base_k", config.basic_k)
    if base_m % FRACTAL_ROWS or base_n % FRACTAL_ROWS:
        raise KernelError(
            "alignment", f"a base block of {base_m} by {base_n} is not whole fractals of 16 by 16"
        )
    a_bytes = base_m * base_k * operand_bytes
    b_bytes = base_n * base_k * operand_bytes
    l1_bytes = a_bytes * size("depth_a1", 1) + b_bytes * size("depth_b1", 1)
    _require_fit("L1", l1_bytes, capacities.l1, "depth_a1 and depth_b1 base blocks")
    _require_fit("L0A", a_bytes * size("db_l0a", 1), capacities.l0a, "db_l0a base blocks of A")
    _require_fit("L0B", b_bytes * size("db_l0b", 1), capacities.l0b, "db_l0b base blocks of B")
    sums_bytes = base_m * base_n * SUM_BYTES * size("db_l0c", 1)
    _require_fit("L0C", sums_bytes, capacities.l0c, "db_l0c base blocks of C")
    a_buffers = size("depth_a1", 1) // size("step_k_a", 1)
    b_buffers = size("depth_b1", 1) // size("step_k_b", 1)
    buffering = Buffering(
        base_k=base_k,
        steps_in_chunk=min(size("step_k_a", 1), size("step_k_b", 1)),
        doubles_l1=min(a_buffers, b_buffers) > 1,
        doubles_l0a=fields["db_l0a"] > 1,
        doubles_l0b=fields["db_l0b"] > 1,
        doubles_l0c=fields["db_l0c"] > 1,
    )
    return Shapes(
        m=size("m"),
        n=size("n"),
        k_a=size("k_a"),
        k_b=size("k_b", fields["k_a"]),
        c_pitch=size("n"),
        single_m=size("single_core_m", config.single_core_m),
        single_n=size("single_core_n", config.single_core_n),
        single_k=size("single_core_k", config.single_core_k),
        base_m=base_m,
        base_n=base_n,
        m_runs_fastest=fields["iterate_order"] != asc.IterateOrder.ORDER_N,
        has_bias=bool(fields["is_bias"]),
        buffering=buffering,
    )


def _require_fit(memory: str, needed_bytes: int, capacity_bytes: int, what: str) -> None:
    if needed_bytes > capacity_bytes:
        raise KernelError(
            "capacity",
            f"the tiling's {what} need {needed_bytes} bytes of {memory}, and it has "
            f"{capacity_bytes}",
            fix="use smaller base blocks or fewer buffers, or let asc.lib.host choose them.",
        )
