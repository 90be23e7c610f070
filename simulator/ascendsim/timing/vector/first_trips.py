"""When each instruction of a vector function issues, over the first trips of its loops."""

from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.instruction_table import LOAD, STORE
from ascendsim.timing.vector.machine_code import Code, Machine
from ascendsim.timing.vector.scheduler import Scheduler, _Loop, _Op

_SHOWN_TRIPS = 4
_MOST_SHOWN = 200


class Issued(NamedTuple):
    """Cycles count from the start of the function."""

    item: Machine
    trip: int | None  # Of the innermost loop around it.
    port: str
    dispatch: int
    issue: int
    done: int
    wait_cycles: int
    waits_for: str


class _EnoughError(Exception):
    pass


class _Watched(Scheduler):
    """No instruction depends on a later one, so the schedule can be cut short anywhere."""

    def __init__(
        self, code: Code, addresses: tuple[int, ...], device: Device, issued: list[Issued]
    ) -> None:
        self._issued = issued
        self._items: dict[int, Machine] = {}
        super().__init__(code, addresses, device)

    def _op(self, item: Machine) -> _Op:
        op = super()._op(item)
        self._items[id(op)] = item
        return op

    def _run_trips(self, loop: _Loop) -> None:
        super()._run_trips(loop)
        if loop.sampled_trips < loop.trips:
            raise _EnoughError  # What follows would lack the time of the trips left out.

    def _issue_compute(self, op: _Op, cycle: int) -> tuple[int, int]:
        issue, done = super()._issue_compute(op, cycle)
        ports = [port.issues is op.units[0].issues for port in self._ports]
        self._note(op, f"compute {ports.index(True)}", cycle, issue, done)
        return issue, done

    def _issue_memory(self, op: _Op, cycle: int) -> tuple[int, int]:
        issue, done = super()._issue_memory(op, cycle)
        self._note(op, "store" if op.row.kind == STORE else "load", cycle, issue, done)
        return issue, done

    def _note(self, op: _Op, port: str, ready: int, issue: int, done: int) -> None:
        if any(trip >= _SHOWN_TRIPS for trip in self._trips):
            return
        kind = op.row.kind
        earliest = self._dispatch + self._device.vf_compute_delay_cycles
        if kind == LOAD:
            earliest = self._dispatch + self._device.vf_load_delay_cycles
        if issue == earliest:
            cause = ""
        elif issue - ready > ready - earliest:
            cause = "a port or bank of UB" if kind >= LOAD else "its port"
        elif ready == self._held[kind]:
            cause = "a barrier"
        else:
            cause = "an operand"
        trip = self._trips[-1] if self._trips else None
        times = (self._dispatch, issue, done, issue - earliest)
        self._issued.append(Issued(self._items[id(op)], trip, port, *times, cause))
        if len(self._issued) == _MOST_SHOWN:
            raise _EnoughError


def first_trips(code: Code, addresses: tuple[int, ...], device: Device) -> list[Issued]:
    issued: list[Issued] = []
    try:
        _Watched(code, addresses, device, issued)
    except _EnoughError:
        return issued
    return issued
