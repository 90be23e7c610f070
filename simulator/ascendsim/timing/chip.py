"""The SimPy model: one process for each pipe of each core.

A pipe keeps its own time, and runs ahead as far as it can. It sleeps only until an instruction that
it depends on has been timed, and before it uses what all cores share: the memory system, or
sync_all. Those must be entered in the order of time.
"""

from array import array
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import simpy
from simpy.events import NORMAL, EventPriority

from ascendsim.device import Device
from ascendsim.timing import units
from ascendsim.timing.memory import MemorySystem, Traffic
from ascendsim.timing.plan import BEGINNING, ENDING, Block
from ascendsim.timing.sleep import Turn
from ascendsim_isa.instructions import Kind
from ascendsim_isa.machine import PIPES, Pipe, S
from ascendsim_isa.tape import Place

Process = Generator[simpy.Event, object, None]

NOT_YET = -1.0
_SIGNAL, _WAIT, _COPY, _VECTOR = Kind.SIGNAL, Kind.WAIT, Kind.COPY, Kind.VECTOR


class Times(NamedTuple):
    """When each instruction of a block starts and ends, by position, in cycles."""

    block: Block
    start: "array[float]"
    end: "array[float]"
    busy: list[float]  # By the index of a pipe.

    @property
    def span(self) -> tuple[float, float]:
        return self.end[BEGINNING], self.end[ENDING]


class _Running:
    """A block while it is being timed."""

    def __init__(self, index: int, block: Block) -> None:
        self.block = block
        self.rank = index * len(PIPES)
        self.start = [NOT_YET] * (len(block.plan.tape.instructions) + 2)
        self.end = self.start.copy()
        self.busy = [0.0] * len(PIPES)
        self.busy[S.index] = block.plan.issuing_cycles
        # For an instruction that is not timed yet, the event on which others wait for that.
        self.awaited: dict[int, simpy.Event] = {}
        self.cached_lines: set[int] = set()

    def times(self) -> Times:
        """Lists are quicker to fill, and arrays are a quarter of the size to keep."""
        return Times(self.block, array("d", self.start), array("d", self.end), self.busy)


class Chip:
    def __init__(
        self, blocks: Sequence[Block], device: Device, memory: MemorySystem, warm: bool
    ) -> None:
        self._env = simpy.Environment()
        self._device = device
        self._blocks = [_Running(index, block) for index, block in enumerate(blocks)]
        self._arrived = 0
        self._all_here = self._env.event()
        waiting = iter(self._blocks)
        for _ in range(min(len(blocks), device.vector_cores)):
            self._env.process(self._core(waiting, units.GmPort(device, memory, warm)))
        self._env.run()
        self.times = []
        while self._blocks:
            self.times.append(self._blocks.pop().times())
        self.times.reverse()

    def _core(self, waiting: Iterator[_Running], port: units.GmPort) -> Process:
        """Runs one block after another, until none is left."""
        env = self._env
        for running in waiting:
            end = running.end
            end[BEGINNING] = env.now
            processes = []
            for pipe, queue in running.block.plan.queues.items():
                if queue and pipe is not S:
                    processes.append(simpy.Process(env, self._pipe(pipe, running, port)))
            yield from self._pipe(S, running, port)
            if len(self._blocks) <= self._device.vector_cores:
                return  # Every block has a core of its own.
            yield from processes
            yield env.timeout(max(0, end[ENDING] - env.now))

    def _pipe(self, pipe: Pipe, running: _Running, port: units.GmPort) -> Process:
        """`now` is when the pipe can take more; `done`, when all that it took is complete."""
        env = self._env
        plan, operands = running.block
        start, end, awaited = running.start, running.end, running.awaited
        remote_causes = plan.tape.remote_causes
        priority = EventPriority(NORMAL + running.rank + pipe.index)
        now = done = end[BEGINNING]
        busy = 0.0
        for kind, position, issued_after, issue_cycles, link, cycles, gm in plan.queues[pipe]:
            if end[issued_after] < 0:
                yield awaited.setdefault(issued_after, simpy.Event(env))
            issue = end[issued_after] + issue_cycles
            if issue > now:
                now = issue
            start[position] = now

            if kind is _WAIT:
                if end[link] < 0:
                    yield awaited.setdefault(link, simpy.Event(env))
                heard = end[link] + cycles
                if heard > now:
                    now = heard
                if position in remote_causes:
                    now = yield from self._other_cores(remote_causes[position], now)
                end[position] = now
            elif kind is _SIGNAL:
                start[position] = end[position] = done if done > now else now
            elif kind is _COPY and gm:
                yield Turn(env, now, priority)
                free, complete = port.copy(gm, operands[link], now, cycles)
                if complete > done:
                    busy += complete - (done if done > now else now)
                    done = complete
                now = free
                end[position] = done
            elif kind is _VECTOR:
                busy += cycles
                now = done = end[position] = now + cycles
            elif kind is Kind.SCALAR:
                stall = port.scalar_access(gm, operands[link], running.cached_lines)
                busy += stall
                now = end[position] = now + stall
            elif kind is Kind.RENDEZVOUS:
                now = end[position] = yield from self._sync_all(now)
            else:
                now = end[position] = max(now, done)

            if position in awaited:
                awaited.pop(position).succeed()
        running.busy[pipe.index] += busy
        if pipe is S:
            now += plan.trailing_cycles
        end[ENDING] = max(end[ENDING], now, done)

    def _other_cores(
        self, sets: Sequence[Place], now: float
    ) -> Generator[simpy.Event, object, float]:
        """A wait on a cross-core flag ends after the last of its sets."""
        for core, position in sets:
            theirs = self._blocks[core]
            if theirs.end[position] < 0:
                yield theirs.awaited.setdefault(position, simpy.Event(self._env))
            now = max(now, theirs.end[position] + self._device.cross_core_flag_cycles)
        return now

    def _sync_all(self, now: float) -> Generator[simpy.Event, object, float]:
        env = self._env
        yield env.timeout(max(0, now - env.now))
        everybody = self._all_here
        self._arrived += 1
        if self._arrived == len(self._blocks):
            self._arrived = 0
            self._all_here = env.event()
            everybody.succeed()
        yield everybody
        return env.now + self._device.sync_all_cycles


class Timing(NamedTuple):
    """Times are in cycles from when the first core starts."""

    blocks: list[Times]
    traffic: Traffic
    launch_cycles: float
    cold_code_cycles: float

    @property
    def spans(self) -> list[tuple[float, float]]:
        return [times.span for times in self.blocks]

    @property
    def cycles(self) -> int:
        finish = max(times.end[ENDING] for times in self.blocks)
        return round(self.launch_cycles + self.cold_code_cycles + finish)


def launch_cycles(device: Device, blocks: int) -> float:
    return device.launch_cycles + device.launch_cycles_per_core * min(blocks, device.vector_cores)


def replay(blocks: Sequence[Block], device: Device, gm_bytes: int, warm: bool) -> Timing:
    """Times a launch. A warm one is timed twice, and the first time only fills L2."""
    memory = MemorySystem(device, gm_bytes)
    if warm:
        Chip(blocks, device, memory, warm)
        memory.restart()
    chip = Chip(blocks, device, memory, warm)
    cold_code_cycles = 0 if warm else device.cold_code_cycles
    return Timing(chip.times, memory.traffic, launch_cycles(device, len(blocks)), cold_code_cycles)
