"""How loads and stores share UB's banks.

Loads come first (tilesim/VfSimulator, docs/lsu_model.md). They go in order, two at a time, and each
takes a bank as soon as that is free. Stores wait in a queue for the banks that the loads leave. So
a store's time depends on later loads, and is worked out only when something has to wait for it.
"""

from collections import deque
from functools import lru_cache

from ascendsim.device import Device
from ascendsim.timing.vector.banks import EVERY_BANK, Rounds, banks_used
from ascendsim.timing.vector.instruction_table import LOAD, STORE, Row

_NEVER = -1


@lru_cache(maxsize=1024)
def rounds_of(row: Row, span_bytes: int, block_stride: int) -> tuple[Rounds, ...]:
    """The rounds of an instruction, for each bank that it may start in."""
    use = banks_used(span_bytes, block_stride, row.kind == STORE)
    cycles = max(use.cycles, row.interval)
    has_ub_to_itself = row.kind == LOAD and row.ports == 1
    every_start = []
    for rounds in use.rounds:
        if has_ub_to_itself:
            every_start.append((EVERY_BANK,) * cycles)
        else:  # It keeps its last banks for the rest of its interval.
            every_start.append(rounds + rounds[-1:] * (cycles - use.cycles))
    return tuple(every_start)


class UbPorts:
    """An access that waits for its banks counts as issued that much later."""

    def __init__(self, device: Device) -> None:
        self._store_window = device.vf_store_window
        self._write_delay_cycles = device.vf_write_delay_cycles
        self._banks_read: dict[int, int] = {}  # By cycle.
        self._last_read = _NEVER  # The cycle in which the latest load had its last bank.
        self._read_before_last = _NEVER
        self._last_address = _NEVER
        self._queued: deque[tuple[int, Row, Rounds]] = deque()  # Each store, after its issue.
        self._last_write = _NEVER
        self.store_issues: list[int] = []  # Of the stores that have left the queue.
        self.stores_done = 0
        self.write_cycles = 0  # What all the stores so far take, if no load is in their way.

    def load(self, row: Row, rounds: Rounds, address: int, cycle: int) -> int:
        """The cycle in which it issues, from `cycle` on."""
        if cycle <= self._read_before_last:  # Both ports are taken until then.
            cycle = self._read_before_last + 1
        self._read_before_last = self._last_read
        joins_last_load = address == self._last_address and cycle <= self._last_read
        self._last_address = address
        if not joins_last_load or row.ports == 1:  # Two reads of one address merge.
            read = self._read(rounds, cycle)
            if read > self._last_read:
                self._last_read = read
        return self._last_read + 1 - row.interval

    def late_load(self, row: Row, rounds: Rounds, cycle: int) -> int:
        """As `load`, for one that had to wait for an operand, and so holds up no other."""
        return self._read(rounds, cycle) + 1 - row.interval

    def _read(self, rounds: Rounds, cycle: int) -> int:
        """Takes the banks, and returns the cycle in which it had the last."""
        banks_read = self._banks_read
        for needed in rounds:
            while needed:
                taken = banks_read.get(cycle, 0)
                banks_read[cycle] = taken | needed
                needed &= taken
                cycle += 1
        return cycle - 1

    def room_for_a_store(self, cycle: int) -> int:
        """No store is dispatched while too many have issued and still wait for their banks."""
        while len(self._queued) >= self._store_window:
            window_fills, _, _ = self._queued[self._store_window - 1]
            if window_fills > cycle:
                break
            self._write_oldest()
            if self._last_write > cycle:
                cycle = self._last_write
        return cycle

    def store(self, row: Row, rounds: Rounds, cycle: int) -> None:
        self._queued.append((cycle, row, rounds))
        self.write_cycles += len(rounds)

    def drain(self) -> None:
        """Writes every store, for a barrier or the end of the function."""
        while self._queued:
            self._write_oldest()

    def _write_oldest(self) -> None:
        issue, row, rounds = self._queued.popleft()
        cycle = issue + self._write_delay_cycles
        if cycle <= self._last_write:
            cycle = self._last_write + 1
        for needed in rounds:
            while needed:
                needed &= self._banks_read.get(cycle, 0)
                cycle += 1
        self._last_write = cycle - 1
        issue = cycle - row.interval - self._write_delay_cycles
        self.store_issues.append(issue)
        if issue + row.latency > self.stores_done:
            self.stores_done = issue + row.latency
