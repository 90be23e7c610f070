"""The SimPy model: one process for each pipe of each core.

A pipe keeps its own time, and runs ahead as far as it can. It sleeps only until an instruction that
it depends on has been timed, and before it uses what all cores share: the memory system, or
sync_all. Those must be entered in the order of time.

Where a pipe's queue is full, the plan has a wait on the scalar pipe, like any other wait.
"""

from array import array
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import simpy
from simpy.events import NORMAL, EventPriority

from ascendsim.device import Device
from ascendsim.timing import units
from ascendsim.timing.memory import MemorySystem
from ascendsim.timing.plan import BEGINNING, Action, Job
from ascendsim.timing.sleep import Turn
from ascendsim.timing.units import ScalarCache
from ascendsim_isa.groups import Pipe
from ascendsim_isa.tape import OWN_BLOCK

Process = Generator[simpy.Event, object, None]
Sleep = Generator[simpy.Event, object, float]  # It returns a time.

NOT_YET = -1.0
# Looking up a member of an enumeration takes as long as the rest of a step.
_SIGNAL = Action.SIGNAL
_WAIT = Action.WAIT
_COPY_WITH_GM = Action.COPY_WITH_GM
_WORK = Action.WORK
_FOLLOW_SCALAR = Action.FOLLOW_SCALAR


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
        self.rank = NORMAL + index * len(group.pipes)
        self.start = array("d", [NOT_YET]) * (plan.positions + 1)
        self.end = self.start[:]
        self.busy = plan.issuing_cycles.copy()
        self.finish = plan.trailing_cycles.copy()
        self.caches: defaultdict[int, ScalarCache] = defaultdict(ScalarCache)  # By seat.
        # For an instruction that is not timed yet, the event on which others wait for that.
        self.awaited: dict[int, simpy.Event] = {}

    def begin(self, now: float) -> None:
        self.end[BEGINNING] = now
        for seat in range(len(self.finish)):
            self.finish[seat] += now  # All that a core does may be to issue instructions.


class _Environment(simpy.Environment):
    """SimPy binds its methods to each instance of its own class: slow, and a reference cycle."""


class Chip:
    def __init__(
        self, jobs: Sequence[Job], device: Device, memory: MemorySystem, warm: bool
    ) -> None:
        self._env = _Environment()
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
            running.begin(env.now)
            pipes = running.job.plan.used_pipes
            processes = []
            for pipe in pipes[1:]:
                processes.append(simpy.Process(env, self._pipe(pipe, running, ports[pipe.seat])))
            if pipes:  # This process has nothing else to do meanwhile, so it runs the first.
                yield from self._pipe(pipes[0], running, ports[pipes[0].seat])
            if len(self._blocks) <= self._at_once:
                return  # Every block has cores of its own.
            yield from processes
            yield env.timeout(max(0, max(running.finish) - env.now))

    def _pipe(self, pipe: Pipe, running: _Running, port: units.GmPort) -> Process:
        """`now` is when the pipe can take more; `done`, when all that it took is complete."""
        env = self._env
        plan, operands = running.job
        start = running.start
        end = running.end
        awaited = running.awaited
        priority = EventPriority(running.rank + pipe.index)
        now = done = last_scalar_end = end[BEGINNING]
        busy = 0.0
        for action, position, issue_cycles, link, cycles, outcome in plan.queues[pipe]:
            if last_scalar_end + issue_cycles > now:
                now = last_scalar_end + issue_cycles
            if action is _SIGNAL:
                start[position] = end[position] = done if done > now else now
            elif action is _WAIT:
                start[position] = now
                if end[link] < 0:
                    yield awaited.setdefault(link, simpy.Event(env))
                heard = end[link] + cycles
                if heard > now:
                    now = heard
                end[position] = now
            elif action is _COPY_WITH_GM or action is _WORK:
                start[position] = now
                if action is _WORK:
                    free = now + cycles
                    complete = free + outcome
                else:
                    yield Turn(env, now, priority)
                    free, complete = port.copy(outcome, operands[link], now, cycles)
                if complete > done:
                    busy += complete - (done if done > now else now)
                    done = complete
                now = free
                end[position] = done
            elif action is _FOLLOW_SCALAR:
                if end[position] < 0:
                    yield awaited.setdefault(position, simpy.Event(env))
                last_scalar_end = end[position]
            else:
                start[position] = now
                if action is Action.SCALAR_ACCESS:
                    cache = running.caches[pipe.seat]
                    if outcome and not cache.serves(outcome, operands[link]):  # It is one of GM.
                        yield Turn(env, now, priority)
                        stall = port.scalar_access(outcome, operands[link], now, cache)
                        busy += stall
                        now += stall
                else:
                    now = yield from self._hold(action, running, position, now, done)
                end[position] = now
            if position in awaited:
                awaited.pop(position).succeed()
        running.busy[pipe.index] += busy
        if pipe.is_scalar:
            now += plan.trailing_cycles[pipe.seat]
        running.finish[pipe.seat] = max(running.finish[pipe.seat], now, done)

    def _hold(
        self, action: Action, running: _Running, position: int, now: float, done: float
    ) -> Sleep:
        """When a barrier, sync_all or a wait on a cross-core flag lets its pipe go on."""
        if action is Action.BARRIER:
            return max(now, done)
        if action is Action.RENDEZVOUS:
            return (yield from self._sync_all(now))
        for block, their_position in running.job.plan.tape.remote_causes[position]:
            theirs = running if block == OWN_BLOCK else self._blocks[block]
            if theirs.end[their_position] < 0:
                yield theirs.awaited.setdefault(their_position, simpy.Event(self._env))
            now = max(now, theirs.end[their_position] + self._device.cross_core_flag_cycles)
        return now

    def _sync_all(self, now: float) -> Sleep:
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
