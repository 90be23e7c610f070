"""The timing model runs ahead of SimPy's clock. One that never does must give the same times."""

import collections
import functools

import numpy as np
import pytest
import simpy

import ascendsim
import ascendsim_kernels as kernels
import sum_across_cores
import vector_add
from ascendsim.timing import l1_banks, units
from ascendsim.timing.memory import MemorySystem
from ascendsim_isa.instructions import Kind, Reason, Work
from ascendsim_isa.tape import NO_CAUSE, OWN_BLOCK


class EventByEvent:
    """Each scalar pipe posts its instructions to simpy.Stores, and every delay is a timeout."""

    def __init__(self, recording, device):
        self.env, self.device, self.blocks = simpy.Environment(), device, recording.blocks
        self.group = self.blocks[0].plan.tape.group
        memory = MemorySystem(device, recording.gm_bytes)
        self.ends = [[self.env.event() for _ in x.plan.tape.instructions] for x in self.blocks]
        self.issues = [np.zeros(len(ends)) for ends in self.ends]
        self.arrivals = []
        for block in range(len(self.blocks)):
            for seat in self.group.seats:
                port = units.port_of(seat.kind, device, memory, warm=False)
                self.env.process(self.scalar(block, seat, port))
        self.env.run()

    def by_core(self, values):
        for block, own in zip(self.blocks, values, strict=True):
            seats = [instruction.pipe.seat for instruction in block.plan.tape.instructions]
            yield from (own[position] for position in np.argsort(seats, kind="stable"))

    def scalar(self, block, seat, port):
        plan, operands = self.blocks[block]
        queues = {pipe: simpy.Store(self.env) for pipe in seat.pipes.values() if not pipe.is_scalar}
        for pipe, queue in queues.items():
            self.env.process(self.pipe(block, pipe, queue, port))
        operands, cache = iter(operands), units.ScalarCache()
        places = {pipe: collections.deque() for pipe in queues}
        for position, instruction in enumerate(plan.tape.instructions):
            operand = next(operands) if isinstance(instruction, Work) else None
            if instruction.pipe.seat != seat.index:
                continue
            if position not in plan.shares or plan.shares[position].leads:
                is_a_field = getattr(instruction, "reason", None) is Reason.UNIT_FLAG
                if instruction.pipe in places and not is_a_field:
                    yield from self.take_a_place(places[instruction.pipe], block, position)
                yield self.env.timeout(units.issue_cycles(instruction, self.device))
            self.issues[block][position] = self.env.now
            if not instruction.pipe.is_scalar:
                queues[instruction.pipe].put((position, instruction, operand))
                continue
            yield from self.wait(block, position)
            if instruction.kind is Kind.RENDEZVOUS:
                yield from self.sync_all()
            is_of_gm = instruction.kind is Kind.SCALAR and instruction.gm
            if is_of_gm and not cache.serves(instruction.gm, operand):
                yield from self.turn(block, instruction.pipe)
                stall = port.scalar_access(instruction.gm, operand, self.env.now, cache)
                yield self.env.timeout(stall)
            self.ends[block][position].succeed(self.env.now)

    def take_a_place(self, holders, block, position):
        holders.append(self.ends[block][position])
        if len(holders) > self.device.pipe_queue_depth:
            ended = yield holders.popleft()
            yield self.until(ended)

    def sync_all(self):
        if len(self.arrivals) % len(self.blocks) == 0:
            self.everybody = self.env.event()
        self.arrivals.append(self.env.now)
        if len(self.arrivals) % len(self.blocks) == 0:
            self.everybody.succeed()
        yield self.everybody
        yield self.env.timeout(self.device.sync_all_cycles)

    def wait(self, block, position):
        tape = self.blocks[block].plan.tape
        cause = tape.causes[position]
        if cause != NO_CAUSE:
            fired = yield self.ends[block][cause]
            pair = tape.instructions[cause], tape.instructions[position]
            yield self.until(fired + units.signal_cycles(*pair, self.device))
        for setter, place in tape.remote_causes.get(position, ()):
            fired = yield self.ends[block if setter == OWN_BLOCK else setter][place]
            yield self.until(fired + self.device.cross_core_flag_cycles)

    def until(self, time):
        return self.env.timeout(max(0, time - self.env.now))

    def end_at(self, time, event):
        yield self.until(time)
        if not event.triggered:
            event.succeed(self.env.now)

    def turn(self, block, pipe):
        """Of several at once, the lower block goes first, and then the lower pipe."""
        for _ in range(8 * (block * len(self.group.pipes) + pipe.index)):
            yield self.env.timeout(0)

    def work(self, block, position, work, operand, port):
        """When its pipe is free again, and when it is complete."""
        plan = self.blocks[block].plan
        kind = self.group.seats[work.pipe.seat].kind
        cycles, latency = units.work_cycles(work, kind, self.device)
        if work.gm:
            yield from self.turn(block, work.pipe)
            return port.copy(work.gm, operand, self.env.now, cycles)
        if work.kind is Kind.VECTOR:
            cycles = plan.shares[position].cycles
        else:
            disturbed = l1_banks.disturbed_shares(plan.tape, self.device).get(work, 0)
            cycles *= 1 + disturbed * self.device.l1_conflict_share
        return self.env.now + cycles, self.env.now + cycles + latency

    def announce_unit_flags(self, block, position, done):
        """What follows a unit flag starts before it fires, so it is told the time beforehand."""
        for later in self.blocks[block].plan.tape.instructions[position + 1 : position + 2]:
            if later.kind is Kind.SIGNAL and later.reason is Reason.UNIT_FLAG:
                self.ends[block][position + 1].succeed(done)

    def pipe(self, block, pipe, queue, port):
        done = 0
        while True:
            position, instruction, operand = yield queue.get()
            yield from self.wait(block, position)
            if isinstance(instruction, Work):
                free, complete = yield from self.work(block, position, instruction, operand, port)
                done = max(done, complete)
                self.announce_unit_flags(block, position, done)
                yield self.until(free)
            elif instruction.kind is Kind.BARRIER:
                yield self.until(done)
            ends_at = self.env.now if instruction.kind is Kind.WAIT else max(done, self.env.now)
            self.env.process(self.end_at(ends_at, self.ends[block][position]))


def ones(*shape):
    return np.ones(shape, np.float16)


SMALL_TILES = {"cores": 3, "base_m": 64, "base_n": 64, "base_k": 64}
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
    "cube": lambda: kernels.matmul(ones(200, 700), ones(700, 150), tiling=SMALL_TILES),
    "mixed": lambda: kernels.quant_matmul(
        *(np.ones(shape, np.int8) for shape in ((200, 700), (700, 150))),
        np.ones(150, np.float32),
        pertoken_scale=np.ones(200, np.float32),
        tiling=SMALL_TILES,
    ),
    "attention": lambda: kernels.flash_attention(*ones(3, 2, 300, 64), tiling={"cores": 2}),
}


@pytest.mark.parametrize("depth", [32, 9, 2])
@pytest.mark.parametrize("name", LAUNCHES)
def test_running_ahead_changes_no_time(name, depth):
    device = ascendsim.device(pipe_queue_depth=depth)
    with ascendsim.Simulator(device, values=False, checks=False) as simulator:
        LAUNCHES[name]()
    for profile in simulator.profiles:
        slow = EventByEvent(profile.recording, profile.device)
        ends = [event.value for event in slow.by_core(slow.ends)]
        np.testing.assert_allclose(profile.trace.events["end"], ends, rtol=1e-9)
        issues = list(slow.by_core(slow.issues))
        np.testing.assert_allclose(profile.trace.events["issue"], issues, rtol=1e-9)
