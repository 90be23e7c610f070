"""The SimPy model: the cores are processes that meet in the memory system and at sync_all."""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import simpy

from ascendsim.device import Device
from ascendsim.timing.memory import MemorySystem, Traffic
from ascendsim.timing.pipes import CorePipes
from ascendsim_isa.instructions import COPY, MTE2, MTE3, NOT_YET, RENDEZVOUS, Instruction, S

Streams = list[list[Instruction]]


class Timing(NamedTuple):
    """`spans` and `busy` are by block, in cycles from when the first core starts."""

    spans: list[tuple[float, float]]
    busy: list[list[float]]
    traffic: Traffic
    launch_cycles: float
    cold_code_cycles: float

    @property
    def cycles(self) -> int:
        return round(self.launch_cycles + self.cold_code_cycles + max(end for _, end in self.spans))


def launch_cycles(device: Device, blocks: int) -> float:
    return device.launch_cycles + device.launch_cycles_per_core * min(blocks, device.vector_cores)


def replay(
    streams: Streams, device: Device, gm_bytes: int, warm: bool, again: bool = False
) -> Timing:
    """Times a launch whose vector calls have their `timing`. `again`: it has been timed before."""
    memory = MemorySystem(device, gm_bytes)
    for repeated in (again, True)[: 1 + warm]:
        for stream in streams if repeated else ():
            for instruction in stream:
                instruction.end = NOT_YET
        memory.restart()
        cores = _Chip(streams, device, memory, 0 if warm else device.cold_translation_cycles).cores
    cold_code = 0 if warm else device.cold_code_cycles
    spans, busy = [(core.start, core.end) for core in cores], [core.busy for core in cores]
    return Timing(spans, busy, memory.traffic, launch_cycles(device, len(streams)), cold_code)


class _Chip:
    def __init__(
        self, streams: Streams, device: Device, memory: MemorySystem, translation_cycles: float
    ) -> None:
        self._env, self._device, self._memory = simpy.Environment(), device, memory
        self._blocks, self._arrived, self._all_here = len(streams), 0, self._env.event()
        self._translation_cycles = translation_cycles
        self.cores: list[CorePipes] = []
        waiting = iter(streams)
        for _ in range(min(len(streams), device.vector_cores)):
            self._env.process(self._core(waiting))
        self._env.run()

    def _core(self, waiting: Iterator[list[Instruction]]) -> Generator[simpy.Event, Any, None]:
        """Runs blocks until none is left. It sleeps only until its next copy starts."""
        env, device, memory = self._env, self._device, self._memory
        translated = None  # When this core's first address translation is done.
        for stream in waiting:
            core = CorePipes(stream, env.now, device)
            self.cores.append(core)
            blockers = core.blockers
            while True:
                core.advance()
                load, store = blockers[MTE2], blockers[MTE3]
                loads, stores = (
                    load.kind == COPY and load.pipe == MTE2,
                    store.kind == COPY and store.pipe == MTE3,
                )
                if loads or stores:
                    loads = loads and not (stores and store.start < load.start)
                    copy = load if loads else store
                    start = copy.start
                    if start > env.now:
                        yield env.timeout(start - env.now)
                    served, latency = (
                        memory.load(copy, start) if loads else memory.store(copy, start)
                    )
                    streaming = copy.bursts[0] * copy.bursts[1] / device.dma_bytes_per_cycle
                    core.taken[copy.pipe] = taken = max(
                        served, start + streaming, start + device.dma_issue_cycles
                    )
                    translated = translated or taken + self._translation_cycles
                    copy.end = max(taken, translated) + latency
                elif blockers[S].kind == RENDEZVOUS:
                    yield env.timeout(max(0, blockers[S].start - env.now))
                    yield self._meet()
                    blockers[S].end = env.now + device.sync_all_cycles
                else:
                    break
            yield env.timeout(max(0, core.end - env.now))

    def _meet(self) -> simpy.Event:
        self._arrived += 1
        event = self._all_here
        if self._arrived == self._blocks:
            self._arrived, self._all_here = 0, self._env.event()
            event.succeed()
        return event
