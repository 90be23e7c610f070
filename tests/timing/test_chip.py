"""The timing model runs ahead of SimPy's clock. One that never does must give the same times."""

import functools

import numpy as np
import pytest
import simpy

import ascendsim
import ascendsim_kernels as kernels
import sum_across_cores
import vector_add
from ascendsim.timing import units
from ascendsim.timing.memory import MemorySystem
from ascendsim_isa.instructions import Kind, Work
from ascendsim_isa.machine import AIV
from ascendsim_isa.tape import NO_CAUSE


class EventByEvent:
    """The scalar pipe posts each instruction to a simpy.Store, and every delay is a timeout."""

    def __init__(self, recording, device):
        self.env, self.device, self.blocks = simpy.Environment(), device, recording.blocks
        memory = MemorySystem(device, recording.gm_bytes)
        self.ends = [[self.env.event() for _ in x.plan.tape.instructions] for x in self.blocks]
        self.arrivals = []
        for core in range(len(self.blocks)):
            self.env.process(self.scalar(core, units.GmPort(device, memory, warm=False)))
        self.env.run()

    def scalar(self, core, port):
        plan, operands = self.blocks[core]
        queues = {pipe: simpy.Store(self.env) for pipe in plan.tape.group.pipes[1:]}
        for pipe, queue in queues.items():
            self.env.process(self.pipe(core, pipe, queue, port))
        operands, lines = iter(operands), set()
        for position, instruction in enumerate(plan.tape.instructions):
            operand = next(operands) if isinstance(instruction, Work) else None
            if position not in plan.shares or plan.shares[position].leads:
                yield self.env.timeout(units.issue_cycles(instruction, self.device))
            if not instruction.pipe.is_scalar:
                queues[instruction.pipe].put((position, instruction, operand))
                continue
            yield from self.wait(core, position)
            if instruction.kind is Kind.RENDEZVOUS:
                yield from self.sync_all()
            if instruction.kind is Kind.SCALAR:
                stall = port.scalar_access(instruction.gm, operand, lines)
                yield self.env.timeout(stall)
            self.ends[core][position].succeed(self.env.now)

    def sync_all(self):
        if len(self.arrivals) % len(self.blocks) == 0:
            self.everybody = self.env.event()
        self.arrivals.append(self.env.now)
        if len(self.arrivals) % len(self.blocks) == 0:
            self.everybody.succeed()
        yield self.everybody
        yield self.env.timeout(self.device.sync_all_cycles)

    def wait(self, core, position):
        tape = self.blocks[core].plan.tape
        cause = tape.causes[position]
        if cause != NO_CAUSE:
            fired = yield self.ends[core][cause]
            pair = tape.instructions[cause], tape.instructions[position]
            yield self.until(fired + units.signal_cycles(*pair, self.device))

    def until(self, time):
        return self.env.timeout(max(0, time - self.env.now))

    def end_at(self, time, event):
        yield self.until(time)
        event.succeed(self.env.now)

    def pipe(self, core, pipe, queue, port):
        done = 0
        while True:
            position, instruction, operand = yield queue.get()
            yield from self.wait(core, position)
            if instruction.kind is Kind.COPY:
                for _ in range(8 * pipe.index):  # Of two at once, a load goes first.
                    yield self.env.timeout(0)
                streaming, _ = units.work_cycles(instruction, AIV, self.device)
                free, complete = port.copy(instruction.gm, operand, self.env.now, streaming)
                done = max(done, complete)
                yield self.until(free)
            elif instruction.kind is Kind.VECTOR:
                yield self.env.timeout(self.blocks[core].plan.shares[position].cycles)
            elif instruction.kind is Kind.BARRIER:
                yield self.until(done)
            ends_at = self.env.now if instruction.kind is Kind.WAIT else max(done, self.env.now)
            self.env.process(self.end_at(ends_at, self.ends[core][position]))


def ones(*shape):
    return np.ones(shape, np.float16)


LAUNCHES = {
    "one buffer": functools.partial(vector_add.launch, 3, 1024, 1, 20_000),
    "two buffers": functools.partial(vector_add.launch, 5, 2048, 2, 100_000),
    "softmax": lambda: kernels.softmax(ones(40, 700), {"cores": 3, "rows_per_tile": 2}),
    "recompute": lambda: kernels.rms_norm_quant_v3(
        ones(9, 3000), ones(3000), ones(1), tiling={"cores": 4, "tile_length": 512}
    ),
    "sync_all": lambda: sum_across_cores.with_a_barrier[3](
        *(np.ones(size, np.float32) for size in (1, 3, 50_000))
    ),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_running_ahead_changes_no_time(name):
    with ascendsim.Simulator() as simulator:
        LAUNCHES[name]()
    for profile in simulator.profiles:
        slow = EventByEvent(profile.recording, profile.device)
        ends = [event.value for events in slow.ends for event in events]
        np.testing.assert_allclose(profile.trace.events["end"], ends, rtol=1e-9)
