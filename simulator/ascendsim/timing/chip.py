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
from ascendsim.timing.plan import BEGINNING, Job
from ascendsim.timing.sleep import Turn
from ascendsim_isa.groups import Group, Pipe
from ascendsim_isa.instructions import GmSide, Kind
from ascendsim_isa.tape import OWN_BLOCK, Place

Process = Generator[simpy.Event, object, None]

NOT_YET = -1.0
_SIGNAL, _WAIT, _SCALAR = Kind.SIGNAL, Kind.WAIT, Kind.SCALAR
_BARRIER, _RENDEZVOUS = Kind.BARRIER, Kind.RENDEZVOUS


class Times(NamedTuple):
    """When each instruction of a block starts and ends, by position, in cycles."""

    job: Job
    start: "array[float]"
    end: "array[float]"
    busy: list[float]  # By the index of a pipe.
    finish: list[float]  # By seat.

    @property
    def spans(self) -> list[tuple[float, float]]:
        return [(self.end[BEGINNING], finish) for finish in self.finish]


class _Running:
    """A block while it is being timed."""

    def __init__(self, index: int, job: Job) -> None:
        plan = job.plan
        group = plan.tape.group
        self.job = job
        self.rank = index * len(group.pipes)
        self.start = array("d", [NOT_YET]) * (len(plan.tape.instructions) + 1)
        self.end = self.start[:]
        self.busy = [plan.issuing_cycles[x.seat] if x.is_scalar else 0.0 for x in group.pipes]
        self.finish = [0.0] * group.size
        # For an instruction that is not timed yet, the event on which others wait for that.
        self.awaited: dict[int, simpy.Event] = {}


class Chip:
    def __init__(
        self, jobs: Sequence[Job], device: Device, memory: MemorySystem, warm: bool
    ) -> None:
        self._env = simpy.Environment()
        self._device = device
        self._blocks = [_Running(index, job) for index, job in enumerate(jobs)]
        self._arrived = 0
        self._all_here = self._env.event()
        group = jobs[0].plan.tape.group
        self._at_once = group.blocks_at_once(device.vector_cores)
        waiting = iter(self._blocks)
        for _ in range(min(len(jobs), self._at_once)):
            ports = [units.port_of(seat.kind, device, memory, warm) for seat in group.seats]
            self._env.process(self._cores(waiting, ports))
        self._env.run()
        self.times = [Times(x.job, x.start, x.end, x.busy, x.finish) for x in self._blocks]

    def _cores(self, waiting: Iterator[_Running], ports: list[units.GmPort]) -> Process:
        """The cores of one group run one block after another, until none is left."""
        env = self._env
        for running in waiting:
            running.end[BEGINNING] = env.now
            first, *others = running.job.plan.queues
            processes = []
            for pipe in others:
                if pipe.is_scalar or running.job.plan.queues[pipe]:
                    processes.append(
                        simpy.Process(env, self._pipe(pipe, running, ports[pipe.seat]))
                    )
            yield from self._pipe(first, running, ports[first.seat])
            if len(self._blocks) <= self._at_once:
                return  # Every block has cores of its own.
            yield from processes
            yield env.timeout(max(0, max(running.finish) - env.now))

    def _pipe(self, pipe: Pipe, running: _Running, port: units.GmPort) -> Process:
        """`now` is when the pipe can take more; `done`, when all that it took is complete."""
        env = self._env
        plan, operands = running.job
        start, end, awaited = running.start, running.end, running.awaited
        remote_causes = plan.tape.remote_causes
        priority = EventPriority(NORMAL + running.rank + pipe.index)
        cached_lines: set[int] = set()
        now = done = end[BEGINNING]
        busy = 0.0
        for kind, position, issued_after, issue_cycles, link, cycles, outcome in plan.queues[pipe]:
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
                    now = yield from self._other_cores(running, remote_causes[position], now)
                end[position] = now
            elif kind is _SIGNAL:
                start[position] = end[position] = done if done > now else now
            elif kind is _SCALAR:
                stall = port.scalar_access(outcome, operands[link], cached_lines)
                busy += stall
                now = end[position] = now + stall
            elif kind is _BARRIER:
                now = end[position] = max(now, done)
            elif kind is _RENDEZVOUS:
                now = end[position] = yield from self._sync_all(now)
            else:
                if isinstance(outcome, GmSide):
                    yield Turn(env, now, priority)
                    free, complete = port.copy(outcome, operands[link], now, cycles)
                else:
                    free = now + cycles
                    complete = free + outcome
                if complete > done:
                    busy += complete - (done if done > now else now)
                    done = complete
                now = free
                end[position] = done

            if position in awaited:
                awaited.pop(position).succeed()
        running.busy[pipe.index] += busy
        if pipe.is_scalar:
            now += plan.trailing_cycles[pipe.seat]
        running.finish[pipe.seat] = max(running.finish[pipe.seat], now, done)

    def _other_cores(
        self, running: _Running, sets: Sequence[Place], now: float
    ) -> Generator[simpy.Event, object, float]:
        """A wait on a cross-core flag ends after the last of its sets."""
        for block, position in sets:
            theirs = running if block == OWN_BLOCK else self._blocks[block]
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
        return [span for times in self.blocks for span in times.spans]

    @property
    def cycles(self) -> int:
        finish = max(max(times.finish) for times in self.blocks)
        return round(self.launch_cycles + self.cold_code_cycles + finish)


def launch_cycles(device: Device, group: Group, blocks: int) -> float:
    at_once = min(blocks, group.blocks_at_once(device.vector_cores))
    return device.launch_cycles + device.launch_cycles_per_core * at_once


def replay(jobs: Sequence[Job], device: Device, gm_bytes: int, warm: bool) -> Timing:
    """Times a launch. A warm one is timed twice, and the first time only fills L2."""
    memory = MemorySystem(device, gm_bytes)
    if warm:
        Chip(jobs, device, memory, warm)
        memory.restart()
    chip = Chip(jobs, device, memory, warm)
    starting_cycles = launch_cycles(device, jobs[0].plan.tape.group, len(jobs))
    cold_code_cycles = 0 if warm else device.cold_code_cycles
    return Timing(chip.times, memory.traffic, starting_cycles, cold_code_cycles)
