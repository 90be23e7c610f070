"""The timing row of each machine instruction."""

from functools import cache
from typing import NamedTuple

from ascendsim.device.tables import data_file

KIND_NAMES = ("alu", "math", "cross_lane", "load", "store")
# Plain integers, since the scheduler indexes lists by them for each instruction.
ALU, MATH, CROSS_LANE, LOAD, STORE = range(len(KIND_NAMES))
ANY_TYPE = "*"


class Row(NamedTuple):
    kind: int
    latency: int
    interval: int
    ports: int
    unit: str
    forwards: tuple[int, ...]  # Cycles from its issue to that of a dependent, by the latter's kind.
    is_routine: bool  # It stands for many instructions.
    assumed: bool


def _forwards(kind: int, latency: int, forward: int) -> tuple[int, ...]:
    """The rules of VfSimulator's docs/execution_resources.md, in the order of KIND_NAMES."""
    to_slow_unit = forward + 1 if kind == ALU else forward
    to_store = latency - 1 if kind == LOAD else latency - 2
    return forward, to_slow_unit, to_slow_unit, forward, to_store


@cache
def row_for(mnemonic: str, dtype: str) -> Row:
    for row in data_file("instructions")["rows"]:
        has_type = row["types"] == ANY_TYPE or dtype in row["types"].split()
        if has_type and mnemonic in row["ops"].split():
            kind = KIND_NAMES.index(row["kind"])
            return Row(
                kind=kind,
                latency=row["latency"],
                interval=row["interval"],
                ports=row["ports"],
                unit=row.get("unit", mnemonic),
                forwards=_forwards(kind, row["latency"], row["forward"]),
                is_routine="routine" in row,
                assumed="assumed" in row,
            )
    raise ValueError(f"there is no timing for {mnemonic} on {dtype}")


@cache
def routine_for(mnemonic: str, dtype: str, precision: str) -> tuple[str, ...]:
    """The instructions that the library runs in place of one; none if it runs just that one."""
    for routine in data_file("instructions")["routines"]:
        matches = routine["op"] == mnemonic and routine["precision"] == precision
        if matches and dtype in routine["types"].split():
            return tuple(routine["steps"].split())
    return ()
