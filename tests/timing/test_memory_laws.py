"""The laws of the memory system, on seeded streams of requests and on a kernel that copies."""

import dataclasses
import random

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.timing.memory import MemorySystem
from ascendsim_isa.instructions import GmSide
from ascendsim_isa.places import GmArray

MIB = 1 << 20
SECTOR = 128
GM_BYTES = 4 * MIB
GM = GmArray("gm", asc.uint8, (GM_BYTES,), GM_BYTES, None, True, ())


def random_request(draw, may_bypass):
    length = draw.choice([draw.randint(1, 200), draw.randint(1, 4000), 128 * draw.randint(1, 32)])
    writes = draw.random() < 0.5
    gap = draw.choice([0, 128, draw.randint(0, 3000)])
    pitch = length + gap if writes else draw.choice([length + gap, length // 2])
    number = draw.choice([1, draw.randint(1, 40)])
    planes = draw.choice([(0,), (0,), (0, number * (length + gap) + draw.randint(0, 300))])
    bypass = may_bypass and draw.random() < 0.1
    reshapes = not writes and draw.random() < 0.3
    side = GmSide(GM, number, length, pitch, writes, None, bypass, planes, reshapes)
    return side, draw.randint(0, GM_BYTES - side.reach_bytes)


def sectors_of(side, offset):
    found = set()
    for plane in side.planes:
        for burst in range(side.number):
            start = offset + plane + burst * side.pitch
            found.update(range(start // SECTOR, (start + side.length - 1) // SECTOR + 1))
    return found


def sectors_held(held):
    every = np.arange(GM_BYTES // SECTOR)
    return set().union(*(every[x.fill.first :][x.fill.sectors].tolist() for x in held))


def request(memory, side, offset, now=0.0):
    """When a store is in L2, or the data of a load has arrived."""
    if side.writes:
        served, _ = memory.store(side, offset, now)
        return served
    served, latency = memory.load(side, offset, now)
    return served + latency


def random_device(draw):
    return ascendsim.device(
        l2_mib=draw.choice([0.01, 0.25, 1, 3]),
        l2_tb_s=draw.choice([0.3, 5.4]),
        hbm_tb_s=draw.choice([0.2, 1.6, 8]),
        l2_ways=draw.choice([1, 8]),
    )


@pytest.mark.parametrize("seed", range(12))
def test_no_traffic_is_above_a_peak(seed):
    draw = random.Random(seed)
    device = random_device(draw)
    memory = MemorySystem(device, GM_BYTES)
    now = end = 0.0
    for _ in range(200):
        now += draw.choice([0, 0, 5])
        end = max(end, request(memory, *random_request(draw, may_bypass=True), now))
        traffic = memory.traffic()
        through_l2 = traffic.read_bytes + traffic.written_bytes
        through_hbm = traffic.hbm_read_bytes + traffic.hbm_written_bytes
        assert through_l2 <= end * device.bytes_per_cycle(device.l2_tb_s) + 1e-3
        assert through_hbm <= end * device.bytes_per_cycle(device.hbm_tb_s) + 1e-3
        assert traffic.busy_cycles <= end + 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_what_l2_cannot_hold_goes_through_hbm(seed):
    draw = random.Random(seed)
    device = random_device(draw)
    memory = MemorySystem(device, GM_BYTES)
    stored, seen = set(), set()
    sectors_stored = fetched_sectors = 0
    requests = [random_request(draw, may_bypass=False) for _ in range(100)]
    for side, offset in draw.choices(requests, k=200):
        held = memory.l2.held() if len(stored) % 8 == 0 else None
        read_before = memory.traffic().hbm_read_bytes
        request(memory, side, offset)
        if held and not side.writes:
            absent = sectors_of(side, offset) - sectors_held(held)
            assert memory.traffic().hbm_read_bytes - read_before == len(absent) * SECTOR
        sectors = sectors_of(side, offset)
        if side.writes:
            stored |= sectors
            sectors_stored += len(sectors)
        else:
            fetched_sectors += len(sectors - seen)
        seen |= sectors
        traffic = memory.traffic()
        assert traffic.hbm_written_bytes >= len(stored) * SECTOR - device.l2_mib * MIB
        assert traffic.hbm_written_bytes <= sectors_stored * SECTOR
        assert traffic.hbm_read_bytes >= fetched_sectors * SECTOR
    assert sum(len(held.states) for held in memory.l2.held()) * SECTOR <= device.l2_mib * MIB


def test_an_l2_that_holds_everything_fetches_each_sector_once():
    draw = random.Random(0)
    memory = MemorySystem(ascendsim.device(), GM_BYTES)
    seen = set()
    fetched_sectors = 0
    for _ in range(300):
        side, offset = random_request(draw, may_bypass=False)
        request(memory, side, offset)
        sectors = sectors_of(side, offset)
        if not side.writes:
            fetched_sectors += len(sectors - seen)
        seen |= sectors
    assert memory.traffic().hbm_read_bytes == fetched_sectors * SECTOR
    assert memory.traffic().hbm_written_bytes == 0


@pytest.mark.parametrize("seed", range(8))
def test_a_store_past_l2_leaves_none_of_its_sectors_there(seed):
    draw = random.Random(seed)
    device = random_device(draw)
    memory = MemorySystem(device, GM_BYTES, held=[])
    outdated = set()
    for _ in range(150):
        side, offset = random_request(draw, may_bypass=False)
        offset %= MIB // 4
        if side.writes and draw.random() < 0.5:
            side = dataclasses.replace(side, bypass_l2=True)
            outdated |= sectors_of(side, offset)
        else:
            outdated -= sectors_of(side, offset)
        request(memory, side, offset)
    held = memory.l2.held()
    assert outdated and outdated.isdisjoint(sectors_held(held))
    # No sector is in two fills, and all the others' room is free.
    held_sectors = sum(len(x.states) for x in held)
    assert held_sectors == len(sectors_held(held))
    assert held_sectors + memory.l2.room == int(device.l2_mib * MIB) // SECTOR


@pytest.mark.parametrize("l2_mib", [1, 128])
def test_dirty_data_that_a_store_past_l2_outdates_is_neither_hit_nor_written_back(l2_mib):
    memory = MemorySystem(ascendsim.device(l2_mib=l2_mib), GM_BYTES)
    store = run_of(MIB // 2, writes=True)
    request(memory, store, 0)
    request(memory, dataclasses.replace(store, bypass_l2=True), 0)
    for offset in range(0, GM_BYTES, MIB // 2):
        request(memory, run_of(MIB // 2, writes=False), offset)
    assert memory.traffic().l2_hit_bytes == 0
    assert memory.traffic().hbm_written_bytes == MIB // 2


def run_of(size_bytes, writes):
    return GmSide(GM, 1, size_bytes, size_bytes, writes)


def test_write_backs_hold_up_misses_but_not_hits():
    device = ascendsim.device(l2_mib=1, hbm_tb_s=0.1)
    memory = MemorySystem(device, GM_BYTES)
    for offset in range(0, 2 * MIB, 4096):
        last_store = request(memory, run_of(4096, writes=True), offset)
    hit = request(memory, run_of(4096, writes=False), offset)
    miss = request(memory, run_of(4096, writes=False), 3 * MIB)
    assert hit == pytest.approx((2 * MIB + 4096) / device.bytes_per_cycle(device.l2_tb_s))
    assert miss > last_store > 20 * hit


@pytest.mark.parametrize("stored_kib", [256, 3072])
def test_a_load_passes_waiting_stores_but_not_the_peak_of_l2(stored_kib):
    device = ascendsim.device()
    rate = device.bytes_per_cycle(device.l2_tb_s)
    memory = MemorySystem(device, GM_BYTES)
    request(memory, run_of(stored_kib * 1024, writes=True), 0)
    alone = 4096 / rate + device.l2_latency_cycles
    at_the_peak = (stored_kib * 1024 + 4096) / rate
    assert request(memory, run_of(4096, writes=False), 0) == pytest.approx(max(alone, at_the_peak))


def test_a_store_waits_for_the_one_before_it_that_needs_room():
    memory = MemorySystem(ascendsim.device(l2_mib=1, hbm_tb_s=0.1), GM_BYTES)
    for offset in range(0, 2 * MIB, 4096):
        needs_room = request(memory, run_of(4096, writes=True), offset)
    assert request(memory, run_of(4096, writes=True), offset) == needs_room


def test_data_in_use_stays_while_a_stream_passes():
    memory = MemorySystem(ascendsim.device(l2_mib=0.5), GM_BYTES)
    tile = run_of(1024, writes=False)
    for offset in range(16 * 1024, GM_BYTES, 1024):
        request(memory, tile, offset)
        request(memory, tile, offset % (16 * 1024))
    assert memory.traffic().hbm_read_bytes == GM_BYTES


@asc.jit
def copy(y, x, tile):
    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT)
    pipe.init_buffer(queue, 2, 4 * tile)
    for start in range(asc.get_block_idx() * tile, x.size, asc.get_block_num() * tile):
        local = queue.alloc_tensor(x.dtype)
        asc.data_copy(local, asc.GlobalTensor(x + start), tile)
        queue.enque(local)
        asc.data_copy(asc.GlobalTensor(y + start), queue.deque(x.dtype), tile)
        queue.free_tensor(local)


def copied(mib, in_place=False, warm=False):
    x = ascendsim.placeholder(int(mib * MIB) // 4, np.float32)
    y = x if in_place else ascendsim.placeholder(x.shape, np.float32)
    with ascendsim.Simulator(ascendsim.device(l2_mib=16), values=False, checks=False, warm=warm):
        return copy[64](y, x, 8192)


def test_work_in_place_writes_back():
    in_place = copied(96, in_place=True)
    assert in_place.traffic.hbm_written_bytes == 80 * MIB
    assert in_place.cycles == pytest.approx(copied(96).cycles, rel=0.1)


def test_a_repeated_launch_slows_gradually_as_it_outgrows_l2():
    sizes_mib = np.arange(7.5, 12, 0.5)
    cycles = np.array([copied(mib, warm=True).cycles for mib in sizes_mib])
    growth = cycles[1:] / cycles[:-1]
    assert growth.min() > 1 and growth.max() < 1.7


def test_reading_far_more_than_l2_again_finds_next_to_nothing():
    """The vendor measured 0.35% hits at 2.25 times L2's size."""
    traffic = copied(36, in_place=True, warm=True).traffic
    assert traffic.l2_hit_bytes < 0.01 * traffic.read_bytes
