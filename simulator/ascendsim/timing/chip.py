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
from ascendsim.timing.plan import BEGINNING, Block
from ascendsim.timing.sleep import Turn
from ascendsim_isa.instructions import Kind
from ascendsim_isa.machine import PIPES, Pipe, S
from ascendsim_isa.tape import Place

Process = Generator[simpy.Event, object, None]

NOT_YET = -1.0
_SIGNAL, _WAIT, _COPY, _VECTOR = Kind.SIGNAL, Kind.WAIT, Kind.COPY, Kind.VECTOR


class Times:
    """When each instruction of a block starts and ends, by position, in cycles."""

    def __init__(self, index: int, block: Block, env: simpy.Environment) -> None:
        self.block = block
        self.rank = index * len(PIPES)
        size = len(block.plan.tape.instructions) + 2
        self.start = array("d", [NOT_YET]) * size
        self.end = array("d", [NOT_YET]) * size
        self.finish = 0.0
        self.busy = dict.fromkeys(block.plan.queues, 0.0)
        self.busy[S] = block.plan.issuing_cycles
        self.sleepers: dict[int, simpy.Event] = {}
        self.cached_lines: set[int] = set()
        self._env = env

    def until_timed(self, position: int) -> simpy.Event:
        return self.sleepers.setdefault(position, simpy.Event(self._env))


class Chip:
    def __init__(
        self, blocks: Sequence[Block], device: Device, memory: MemorySystem, warm: bool
    ) -> None:
        self._env = simpy.Environment()
        self._device = device
        self.times = [Times(index, block, self._env) for index, block in enumerate(blocks)]
        self._arrived = 0
        self._all_here = self._env.event()
        waiting = iter(self.times)
        translation_cycles = 0 if warm else device.cold_translation_cycles
        for _ in range(min(len(blocks), device.vector_cores)):
            self._env.process(self._core(waiting, units.Dma(memory, translation_cycles)))
        self._env.run()

    def _core(self, waiting: Iterator[Times], dma: units.Dma) -> Process:
        """Runs one block after another, until none is left."""
        env = self._env
        for times in waiting:
            times.end[BEGINNING] = env.now
            queues = times.block.plan.queues
            others = [pipe for pipe in queues if pipe is not S and queues[pipe]]
            processes = [env.process(self._pipe(pipe, times, dma)) for pipe in others]
            yield from self._pipe(S, times, dma)
            if len(self.times) <= self._device.vector_cores:
                return  # Every block has a core of its own.
            yield from processes
            yield env.timeout(max(0, times.finish - env.now))

    def _pipe(self, pipe: Pipe, times: Times, dma: units.Dma) -> Process:
        """`now` is when the pipe can take more; `done`, when all that it took is complete."""
        env = self._env
        start, end, sleepers = times.start, times.end, times.sleepers
        plan, operands = times.block
        remote_causes = plan.tape.remote_causes
        priority = EventPriority(NORMAL + times.rank + pipe.index)
        now = done = end[BEGINNING]
        busy = 0.0
        for kind, position, issued_after, issue_cycles, link, cycles, gm in plan.queues[pipe]:
            if end[issued_after] < 0:
                yield times.until_timed(issued_after)
            issue = end[issued_after] + issue_cycles
            if issue > now:
                now = issue
            start[position] = now

            if kind is _WAIT:
                if end[link] < 0:
                    yield times.until_timed(link)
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
                free, complete = dma.copy(gm, operands[link], now, cycles)
                if complete > done:
                    busy += complete - (done if done > now else now)
                    done = complete
                now = free
                end[position] = done
            elif kind is _VECTOR:
                busy += cycles
                now = done = end[position] = now + cycles
            elif kind is Kind.SCALAR:
                stall = units.scalar_stall_cycles(
                    gm, operands[link], times.cached_lines, self._device
                )
                busy += stall
                now = end[position] = now + stall
            elif kind is Kind.RENDEZVOUS:
                now = end[position] = yield from self._sync_all(now)
            else:
                now = end[position] = max(now, done)

            if position in sleepers:
                sleepers.pop(position).succeed()
        times.busy[pipe] += busy
        times.finish = max(times.finish, now, done)

    def _other_cores(
        self, sets: Sequence[Place], now: float
    ) -> Generator[simpy.Event, object, float]:
        """A wait on a cross-core flag ends after the last of its sets."""
        for core, position in sets:
            theirs = self.times[core]
            if theirs.end[position] < 0:
                yield theirs.until_timed(position)
            now = max(now, theirs.end[position] + self._device.cross_core_flag_cycles)
        return now

    def _sync_all(self, now: float) -> Generator[simpy.Event, object, float]:
        env = self._env
        yield env.timeout(max(0, now - env.now))
        everybody = self._all_here
        self._arrived += 1
        if self._arrived == len(self.times):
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
        return [(times.end[BEGINNING], times.finish) for times in self.blocks]

    @property
    def cycles(self) -> int:
        finish = max(times.finish for times in self.blocks)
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
