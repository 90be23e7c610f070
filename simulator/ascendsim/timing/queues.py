"""The depth of the pipes' queues.

A queue is a ring of `pipe_queue_depth` places, and an instruction keeps its place until it ends. So
before the scalar pipe posts one, it waits for the end of the one that had that place before.
Meanwhile it posts nothing to any other pipe either.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ascendsim.device import Device
from ascendsim.timing import units
from ascendsim_isa.formats.dtypes import Array
from ascendsim_isa.instructions import Instruction, Kind, Reason, Sync
from ascendsim_isa.tape import NO_CAUSE, Tape

_ROUNDING_CYCLES = 1e-6
_CLOSE_CYCLES = 1000
_NO_QUEUE = -1
_WAITS = (Kind.WAIT, Kind.BARRIER)


class _Stream(NamedTuple):
    """What one scalar pipe issues, in order."""

    positions: Array
    previous_holders: Array
    cycles_before: Array  # All the time that it has spent on issuing, before each and after each.
    cycles_after: Array


def _queue_of(instruction: Instruction) -> int:
    is_a_field = isinstance(instruction, Sync) and instruction.reason is Reason.UNIT_FLAG
    if is_a_field or instruction.pipe.is_scalar:
        return _NO_QUEUE
    return instruction.pipe.index


class Queues:
    """`fused` has the positions of the calls that are issued as a part of an earlier one."""

    def __init__(
        self, tape: Tape, causes: Sequence[int], fused: Iterable[int], device: Device
    ) -> None:
        rows = {instruction: row for row, instruction in enumerate(set(tape.instructions))}
        row_at = np.fromiter(map(rows.__getitem__, tape.instructions), np.intp)
        queues = np.array([_queue_of(x) for x in rows])[row_at]
        seats = np.array([x.pipe.seat for x in rows])[row_at]
        costs = np.array([units.issue_cycles(x, device) for x in rows], float)[row_at]
        # A wait that is issued late holds up only what follows it, which is issued later still.
        self._only_wait = np.array([x.kind in _WAITS for x in rows])[row_at]
        awaited = np.asarray(causes)
        self._only_wait[awaited[awaited != NO_CAUSE]] = False
        not_issued = np.fromiter(fused, np.intp)
        queues[not_issued] = _NO_QUEUE
        costs[not_issued] = 0

        # For each position, the instruction whose place it takes; or NO_CAUSE.
        self.previous_holders = np.full(len(row_at), NO_CAUSE)
        depth = device.pipe_queue_depth
        for pipe in tape.group.pipes:
            posted = np.flatnonzero(queues == pipe.index)
            self.previous_holders[posted[depth:]] = posted[:-depth]

        self._streams = []
        for seat in range(tape.group.size):
            positions = np.flatnonzero(seats == seat)
            after = np.cumsum(costs[positions])
            before = after - costs[positions]
            self._streams.append(
                _Stream(positions, self.previous_holders[positions], before, after)
            )

    def earliest_issues(self, end: Array) -> Array:
        """When each instruction could be issued, if only full queues stalled the scalar pipe."""
        issues = np.empty(len(self.previous_holders))
        for stream in self._streams:
            stalled_cycles = end[stream.previous_holders] - stream.cycles_before
            issues[stream.positions] = np.maximum.accumulate(stalled_cycles) + stream.cycles_after
        return issues

    def _slack_cycles(self, start: Array, issues: Array) -> Array:
        """How much later each instruction could be issued, with no effect on any other."""
        slack_cycles: Array = start[: len(issues)] - issues
        slack_cycles[self._only_wait] = np.inf
        return slack_cycles

    def would_delay(self, start: Array, end: Array, finish: Sequence[float]) -> bool:
        """Whether times that were found without some waits for a place are too early."""
        issues = self.earliest_issues(end)
        for stream, core_end in zip(self._streams, finish, strict=True):
            if len(stream.positions) and issues[stream.positions[-1]] > core_end + _ROUNDING_CYCLES:
                return True
        return bool(self._slack_cycles(start, issues).min() < -_ROUNDING_CYCLES)

    def telling_stalls(self, start: Array, end: Array) -> Array:
        """The positions whose wait for a place delays some work, or comes close to that."""
        is_tight = self._slack_cycles(start, self.earliest_issues(end)) < _CLOSE_CYCLES
        found = []
        for stream in self._streams:
            stalled_cycles = end[stream.previous_holders] - stream.cycles_before
            stalls = stalled_cycles >= np.maximum.accumulate(stalled_cycles)
            last_stall = np.maximum.accumulate(np.where(stalls, stream.positions, 0))
            found.append(last_stall[is_tight[stream.positions]])
        return np.concatenate(found)
