"""The timing row of each machine instruction."""

from functools import cache
from typing import NamedTuple

from ascendsim.device.tables import data_file

KIND_NAMES = ("alu", "math", "cross_lane", "load", "store")
ALU, MATH, CROSS_LANE, LOAD, STORE = range(len(KIND_NAMES))


class Row(NamedTuple):
    kind: int
    latency: int
    interval: int
    ports: int
    unit: str
    forwards: tuple[int, ...]  # Cycles from its issue to that of a dependent, by the latter's kind.
    assumed: bool


@cache
def row_for(mnemonic: str, dtype: str) -> Row:
    for row in data_file("instructions")["rows"]:
        if mnemonic in row["ops"].split() and (
            row["types"] == "*" or dtype in row["types"].split()
        ):
            kind, latency, forward = KIND_NAMES.index(row["kind"]), row["latency"], row["forward"]
            # The rules of VfSimulator's docs/execution_resources.md.
            to_slow, to_store = forward + (kind == ALU), latency - (1 if kind == LOAD else 2)
            forwards = (forward, to_slow, to_slow, forward, to_store)
            unit = row.get("unit", mnemonic)
            return Row(
                kind, latency, row["interval"], row["ports"], unit, forwards, "assumed" in row
            )
    raise ValueError(f"there is no timing for {mnemonic} on {dtype}")
