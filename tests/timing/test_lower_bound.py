"""The bound by which a search prunes never exceeds the cycles, for any block of any launch."""

import random

import pytest

import ascendsim
import cube_launches
import vector_add
from ascendsim import asc
from ascendsim.explore.grid import points_of
from ascendsim.explore.targets import job_for
from ascendsim.timing.bound import lower_bound

SHAPES = {
    "rms_norm_quant_v3": [(37, 512), (200, 1024)],
    "softmax": [(90, 256)],
    "pack": [(70_000,)],
    "transpose": [(100, 300)],
    "matmul": [(200, 300, 260)],
    "quant_matmul": [(1, 1024, 512), (260, 512, 300)],
}


def random_simulator(chance):
    usual = ascendsim.device()
    changed = {}
    latencies = ("hbm_latency_cycles", "l2_latency_cycles", "store_latency_cycles")
    for name in ("hbm_tb_s", "l2_tb_s", *latencies):
        value = getattr(usual, name)
        changed[name] = type(value)(value * chance.choice([0.25, 1, 1, 8]))
    device = ascendsim.device(**changed)
    return ascendsim.Simulator(device, values=False, checks=False, warm=chance.random() < 0.5)


def bound_over_cycles(profile):
    blocks = profile.recording.blocks
    plans = {block.plan for block in blocks}
    bound = max(lower_bound(plan, profile.device, len(blocks))[0] for plan in plans)
    if not profile.warm:
        bound += profile.device.cold_code_cycles
    return int(bound) / profile.cycles


@pytest.mark.parametrize("name", SHAPES)
def test_operators_with_random_tilings_and_devices(name):
    chance = random.Random(name)
    ratios = []
    for _ in range(8):
        job = job_for(name, chance.choice(SHAPES[name]), None, [], {}, {}, {})
        with random_simulator(chance) as simulator:
            grid = job.operator.grid(job.run({}).tiling)
            point = chance.choice(points_of(grid))
            try:
                job.run(point)
            except ValueError:
                continue  # The tiling does not fit.
        ratios += map(bound_over_cycles, simulator.profiles)
    assert len(ratios) >= 6 and max(ratios) <= 1


@asc.jit
def scrambled(memory, seed, meets):
    chance = random.Random(seed)
    buffer = asc.TBuf()
    asc.TPipe().init_buffer(buffer, 1 << 16)
    ub = buffer.get(asc.float32)
    gm = asc.GlobalTensor(memory + 4096 * asc.get_block_idx())
    events = [asc.HardEvent.MTE2_V, asc.HardEvent.V_MTE3, asc.HardEvent.MTE3_MTE2]
    for _ in range(40):
        count = 8 << chance.randrange(10)
        kind = chance.randrange(8)
        if kind == 0:
            asc.data_copy(ub, gm, count)
        elif kind == 1:
            asc.data_copy(gm, ub, count)
        elif kind == 2:
            asc.adds(ub, ub, 1.0, count=2048)
        elif kind == 3:
            chance.choice([ub, gm]).get_value(count - 1)
        elif kind == 4:
            asc.pipe_barrier(chance.choice([asc.PipeID.PIPE_ALL, asc.PipeID.PIPE_MTE2]))
        elif kind == 5 and meets:
            asc.sync_all()
        else:
            event = chance.choice(events)
            calls = [asc.set_flag, asc.wait_flag]
            chance.shuffle(calls)
            for call in calls:
                call(event, 0)


def test_random_programs_on_one_core_many_cores_and_in_waves():
    ratios = []
    for seed in range(40):
        chance = random.Random(seed)
        blocks = chance.choice([1, 1, 1, 5, 5, 70])
        memory = ascendsim.placeholder(4096 * blocks, "float32")
        with random_simulator(chance):
            ratios.append(bound_over_cycles(scrambled[blocks](memory, seed, blocks == 5)))
    assert 0.85 < max(ratios) <= 1


def test_a_mixed_kernel():
    assert bound_over_cycles(cube_launches.attention()) <= 1


def test_the_bound_sees_that_one_buffer_makes_the_pipes_take_turns():
    with ascendsim.Simulator(values=False, checks=False, warm=True) as simulator:
        vector_add.launch(cores=1, buffers=1, size=1 << 17)
    assert 0.9 < bound_over_cycles(simulator.profiles[0]) <= 1
