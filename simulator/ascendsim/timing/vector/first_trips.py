"""When each instruction of a vector function issues, over the first trips of its loops."""

from typing import NamedTuple

from ascendsim.device import Device
from ascendsim.timing.vector.instruction_table import LOAD, STORE
from ascendsim.timing.vector.machine_code import Code, Machine
from ascendsim.timing.vector.scheduler import Op, Scheduler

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


class _Note(NamedTuple):
    """What is known of an instruction when it is scheduled. A store's wait for UB comes later."""

    op: Op
    trip: int | None
    port: str
    dispatch: int
    earliest: int
    ready: int  # With its operands, and past any barrier.
    is_held: bool
    issue: int
    earlier_stores: int


class _Watched(Scheduler):
    def __init__(self, code: Code, addresses: tuple[int, ...], device: Device) -> None:
        self._notes: list[_Note] = []
        self._stores = 0
        super().__init__(code, addresses, device)

    def _issue(self, op: Op, earliest: int, ready: int) -> int:
        issue = super()._issue(op, earliest, ready)
        kind = op.row.kind
        if self._is_shown():
            ports = {LOAD: "load", STORE: "store"}
            note = _Note(
                op=op,
                trip=self._trips[-1] if self._trips else None,
                port=ports.get(kind, f"compute {self._ports.last_port}"),
                dispatch=self._dispatch,
                earliest=earliest,
                ready=max(ready, self._held[kind]),
                is_held=self._held[kind] >= ready,
                issue=issue,
                earlier_stores=self._stores,
            )
            self._notes.append(note)
        if kind == STORE:
            self._stores += 1
        return issue

    def _is_shown(self) -> bool:
        if self._skipped_cycles:  # What follows would lack the time of the trips left out.
            return False
        return len(self._notes) < _MOST_SHOWN and max(self._trips, default=0) < _SHOWN_TRIPS

    def issued(self) -> list[Issued]:
        return [self._issued(note) for note in self._notes]

    def _issued(self, note: _Note) -> Issued:
        row = note.op.row
        issue = note.issue
        if row.kind == STORE:
            issue = self._ub.store_issues[note.earlier_stores]
        if issue == note.earliest:
            cause = ""
        elif issue - note.ready > note.ready - note.earliest:
            cause = "a port or bank of UB" if row.kind >= LOAD else "its port"
        elif note.is_held:
            cause = "a barrier"
        else:
            cause = "an operand"
        return Issued(
            item=note.op.item,
            trip=note.trip,
            port=note.port,
            dispatch=note.dispatch,
            issue=issue,
            done=issue + row.latency,
            wait_cycles=issue - note.earliest,
            waits_for=cause,
        )


def first_trips(code: Code, addresses: tuple[int, ...], device: Device) -> list[Issued]:
    return _Watched(code, addresses, device).issued()
