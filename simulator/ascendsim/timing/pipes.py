"""The four pipes of a core. Each is a coroutine with a clock of its own.

A pipe runs ahead as far as it can, and yields the instruction whose end it needs to know: a signal
on another pipe, or a copy of its own, which only the shared memory system can time.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any

from ascendsim.device import Device
from ascendsim_isa.dtypes import SCALAR_LINE_BYTES
from ascendsim_isa.instructions import (
    BARRIER,
    COPY,
    MTE2,
    MTE3,
    PIPES,
    RENDEZVOUS,
    SCALAR,
    SIGNAL,
    VECTOR,
    WAIT,
    Buffer,
    GmArray,
    S,
    V,
)


class _Never:
    end, kind, pipe = -1.0, -1, -1


NEVER: Any = _Never()


def issue_costs(device: Device) -> dict[int, float]:
    flag = device.scalar_flag_cycles
    return {
        **dict.fromkeys((SIGNAL, WAIT, BARRIER, RENDEZVOUS), flag),
        COPY: device.scalar_copy_cycles,
        VECTOR: device.scalar_vector_cycles,
        SCALAR: device.scalar_access_cycles,
    }


class CorePipes:
    """Records are typed Any here: telling them apart by `kind` is what keeps this loop fast."""

    def __init__(self, stream: list[Any], start: float, device: Device) -> None:
        self.start = self.end = start
        self.busy = [0.0] * len(PIPES)
        self.taken = [start] * len(PIPES)  # For a DMA pipe, when its last copy let go of it.
        self._device = device
        self._queues: list[deque[Any]] = [deque() for _ in PIPES]
        self._pipes = [
            self._scalar(stream),
            self._queued(MTE2),
            self._queued(V),
            self._queued(MTE3),
        ]
        self.blockers: list[Any] = [NEVER] * len(PIPES)
        for pipe in PIPES:
            self.blockers[pipe] = next(self._pipes[pipe], NEVER)

    def advance(self) -> None:
        blockers, pipes, moved = self.blockers, self._pipes, True
        while moved:
            moved = False
            for pipe in (MTE2, V, MTE3, S):
                if blockers[pipe].end >= 0:
                    blockers[pipe], moved = next(pipes[pipe], NEVER), True

    def _scalar(self, stream: list[Any]) -> Iterator[Any]:
        device, queues, now, waited = self._device, self._queues, self.start, 0.0
        costs, queue_cost = issue_costs(device), device.scalar_queue_cycles
        cached_lines: set[int] = set()
        for item in stream:
            kind, began = item.kind, now
            if kind <= WAIT and type(item.subject) is Buffer:
                now += queue_cost
            elif kind != VECTOR or item.timing.leads:
                now += costs[kind]
            item.issue = now
            if item.pipe != S:
                queues[item.pipe].append(item)
                continue
            item.start = began if kind == SCALAR else now
            issued = now
            if kind == WAIT:
                if item.signal.end < 0:
                    yield item.signal
                now = max(
                    now, item.signal.end + device.flag_latency_cycles * (item.signal.pipe != S)
                )
            elif kind == RENDEZVOUS:
                yield item
                now = item.end
            elif kind == SCALAR and type(item.place) is GmArray:
                line = (item.place.address + item.address) // SCALAR_LINE_BYTES
                now = issued = now + device.hbm_latency_cycles * (line not in cached_lines)
                cached_lines.add(line)
            waited += now - issued
            item.end = now
        self._finish(S, now, now - self.start - waited)

    def _queued(self, pipe: int) -> Iterator[Any]:
        """`now` is when the pipe can take more; `done`, when all that it has taken is complete."""
        queue, latency = self._queues[pipe], self._device.flag_latency_cycles
        now = done = self.start
        busy = 0.0
        while queue or self.blockers[S] is not NEVER:
            if not queue:
                yield self.blockers[S]
                continue
            item = queue.popleft()
            kind = item.kind
            if item.issue > now:
                now = item.issue
            item.start = now
            if kind == WAIT:
                if signal := item.signal:
                    if signal.end < 0:
                        yield signal
                    if signal.end + latency > now:
                        now = signal.end + latency
                item.end = now
            elif kind == SIGNAL:
                item.start = item.end = done if done > now else now
            elif kind == VECTOR:
                busy += item.timing.cycles
                now = done = item.end = now + item.timing.cycles
            elif kind == COPY:
                yield item
                if item.end > done:
                    busy += item.end - (done if done > now else now)
                    done = item.end
                item.end, now = done, self.taken[pipe]
            else:
                now = item.end = max(now, done)
        self._finish(pipe, max(now, done), busy)

    def _finish(self, pipe: int, end: float, busy: float) -> None:
        self.end, self.busy[pipe] = max(self.end, end), busy
