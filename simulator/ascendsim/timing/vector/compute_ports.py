"""The two ports through which arithmetic issues, and the units behind them."""

from collections import Counter
from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.instruction_table import CROSS_LANE, MATH, STORE, Row

_PORTS = 2
_NO_LIMIT = 1 << 30


class _Port(NamedTuple):
    """The cycles in which each of its parts is taken."""

    number: int
    issues: set[int]
    completions: set[int]
    mask_completions: set[int]  # Masks have a result bus of their own.
    in_flight: Counter[int]


class ComputePorts:
    def __init__(self, device: Device) -> None:
        self._most_in_flight = device.vf_in_flight
        self._ports = [_Port(number, set(), set(), set(), Counter()) for number in range(_PORTS)]
        # For each unit, its copy on each port: the cycles in which that is taken, and the port.
        self._units: dict[str, list[tuple[set[int], _Port]]] = {}
        self._routine_end = 0
        self.last_port = 0  # The one that the latest instruction went to.

    def issue(self, row: Row, makes_mask: bool, cycle: int) -> int:
        """The first cycle from `cycle` on in which the instruction can issue."""
        if row.is_routine:
            return self._issue_routine(row, cycle)
        copies = self._units.get(row.unit)
        if copies is None:
            copies = [(set(), port) for port in self._ports[: row.ports]]
            self._units[row.unit] = copies
        copies.reverse()  # A unit's instructions go to its ports in turn.
        unit, port = copies[0]
        self.last_port, issues, completions, mask_completions, in_flight = port
        if makes_mask:
            completions = mask_completions
        latency = row.latency
        interval = row.interval
        # The cross-lane unit has documented rates that the cap on a port would deny.
        limit = _NO_LIMIT if row.kind == CROSS_LANE else self._most_in_flight
        shares_result_bus = row.kind != MATH  # The math unit writes back by itself.
        while (
            cycle in issues
            or (shares_result_bus and cycle + latency in completions)
            or in_flight.get(cycle, 0) >= limit
            or (interval > 1 and not unit.isdisjoint(range(cycle, cycle + interval)))
            or cycle in unit
        ):
            cycle += 1
        issues.add(cycle)
        unit.update(range(cycle, cycle + interval))
        if shares_result_bus:
            completions.add(cycle + latency)
        in_flight.update(range(cycle, cycle + row.forwards[STORE]))
        return cycle

    def _issue_routine(self, row: Row, cycle: int) -> int:
        """Its many instructions follow those of the last routine, and fill both ports."""
        start = max(cycle, self._routine_end)
        for port in self._ports:
            cycle = start
            for _ in range(row.interval):
                while cycle in port.issues:
                    cycle += 1
                port.issues.add(cycle)
                cycle += 1
            self._routine_end = max(self._routine_end, cycle)
        self.last_port = 0
        return self._routine_end - row.interval
