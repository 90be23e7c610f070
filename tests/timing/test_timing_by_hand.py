"""Small kernels whose cycles follow by hand, on a device of round numbers.

Only public names are used, so these tests hold however the timing model is built.
"""

import pytest
from pytest import approx

from ascendsim import asc
from ascendsim.asc import reg
from round_device import (
    COMPUTE,
    FLAG,
    HBM_LATENCY,
    HBM_STREAM,
    L2_LATENCY,
    L2_STREAM,
    LOAD,
    STORE,
    SYNC_ALL,
    TILE,
    TILE_BYTES,
    add_one,
    compute,
    ends,
    flag,
    load,
    run,
    store,
    ub_tile,
)

# Copies


def test_a_copy_in_streams_from_hbm_and_then_waits_out_its_latency():
    profile = run(lambda y, x: load(x, 0))
    assert profile.cycles == 12800 / 128 + 500 == LOAD
    assert profile.pipe_cycles == approx({"S": 0, "MTE2": LOAD, "V": 0, "MTE3": 0})


def test_a_copy_out_ends_in_l2():
    profile = run(lambda y, x: store(y, 0))
    assert profile.cycles == 12800 / 320 + 200 == STORE
    assert profile.pipe_cycles == approx({"S": 0, "MTE2": 0, "V": 0, "MTE3": STORE})
    assert profile.hbm_tb_s == 0


def test_a_narrow_pipe_limits_a_copy():
    assert run(lambda y, x: load(x, 0), dma_bytes_per_cycle=64).cycles == 12800 / 64 + HBM_LATENCY


def test_copies_on_one_pipe_overlap_their_latencies():
    def three_loads(y, x):
        for number in range(3):
            load(x, number)

    def three_stores(y, x):
        for number in range(3):
            store(y, number)

    loads = run(three_loads)
    assert loads.cycles == 3 * HBM_STREAM + HBM_LATENCY
    assert loads.pipe_cycles["MTE2"] == approx(loads.cycles)  # Overlapped time counts once.
    assert run(three_stores).cycles == 3 * L2_STREAM + L2_LATENCY


def test_a_short_copy_holds_its_pipe_for_the_issue_time():
    def four_sectors(y, x):
        for start in range(0, 128, 32):
            asc.data_copy(ub_tile(0)[start:], x[start:], 32)

    # Each streams in 1 cycle, but the pipe takes one only every 10.
    assert run(four_sectors).cycles == 4 * 10 + HBM_LATENCY


def test_pipes_that_nothing_orders_run_side_by_side():
    def body(y, x):
        load(x, 1)
        compute()
        store(y, 2)

    assert run(body).cycles == max(LOAD, COMPUTE, STORE)


# Flags and barriers


def test_a_flag_adds_its_latency_between_two_pipes():
    def body(y, x):
        load(x, 0)
        flag(asc.HardEvent.MTE2_V)
        compute()

    profile = run(body)
    assert profile.cycles == LOAD + FLAG + COMPUTE
    assert profile.pipe_cycles["V"] == COMPUTE  # Waiting is not work.


def test_a_flag_holds_neither_the_pipe_that_sets_it_nor_the_scalar_pipe():
    def body(y, x):
        load(x, 0)
        flag(asc.HardEvent.MTE2_V)
        load(x, 1)
        load(x, 2)

    assert run(body).cycles == 3 * HBM_STREAM + HBM_LATENCY


def test_a_flag_that_was_set_long_ago_costs_nothing():
    def body(y, x):
        asc.set_flag(asc.HardEvent.MTE2_V)
        compute()
        asc.wait_flag(asc.HardEvent.MTE2_V)
        compute()

    assert run(body).cycles == 2 * COMPUTE


def test_a_wait_may_be_issued_before_its_set():
    def body(y, x):
        asc.wait_flag(asc.HardEvent.MTE2_V)
        compute()
        load(x, 0)
        asc.set_flag(asc.HardEvent.MTE2_V)

    assert run(body).cycles == LOAD + FLAG + COMPUTE


def test_a_barrier_on_one_pipe_ends_the_overlap_on_that_pipe_alone():
    def body(y, x):
        load(x, 1)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
        load(x, 2)
        compute(times=7)

    assert run(body).cycles == max(2 * LOAD, 7 * COMPUTE)


def test_a_barrier_on_all_pipes_hears_from_each_in_turn():
    def body(y, x):
        load(x, 0)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        store(y, 0)

    # The scalar pipe waits for a signal from MTE2, then for one from V, then for one from MTE3.
    assert run(body).cycles == LOAD + 3 * FLAG + STORE


# Queues


def three_tiles_through_a_queue(buffers):
    def body(y, x):
        queue = asc.TQue(asc.TPosition.VECIN)
        asc.TPipe().init_buffer(queue, buffers, TILE_BYTES)
        for number in range(3):
            tile = queue.alloc_tensor(asc.float32)
            asc.data_copy(tile, x[number * TILE :], TILE)
            queue.enque(tile)
            tile = queue.deque(asc.float32)
            add_one(tile)
            queue.free_tensor(tile)

    return body


def test_with_one_buffer_each_load_waits_for_the_tile_before():
    one_tile = LOAD + FLAG + COMPUTE
    assert run(three_tiles_through_a_queue(1)).cycles == 3 * one_tile + 2 * FLAG


def test_with_two_buffers_the_second_tile_hides_behind_the_first():
    # Tile 1 lands at 700 and is done at 810. Tile 2 needs the buffer of tile 0, free at 710.
    one_tile = LOAD + FLAG + COMPUTE
    assert run(three_tiles_through_a_queue(2)).cycles == one_tile + FLAG + one_tile


def test_a_buffer_is_a_mutex_between_the_two_copy_pipes():
    def body(y, x):
        queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
        asc.TPipe().init_buffer(queue, 1, TILE_BYTES)
        for start in (0, TILE):
            tile = queue.alloc_tensor(asc.float32)
            asc.data_copy(tile, x[start:], TILE)
            queue.enque(tile)
            tile = queue.deque(asc.float32)
            asc.data_copy(y[start:], tile, TILE)
            queue.free_tensor(tile)

    # It changes hands three times: MTE2, MTE3, MTE2, MTE3.
    assert run(body).cycles == 2 * LOAD + 2 * STORE + 3 * FLAG


# The scalar pipe


def test_a_scalar_read_of_gm_misses_once_for_each_line_of_64_bytes():
    def body(y, x):
        x.get_value(0)
        x.get_value(15)
        x.get_value(16)

    # The two lines share a sector, which takes HBM a cycle and L2 less than half of one.
    profile = run(body, scalar_access_cycles=5)
    assert profile.cycles == 3 * 5 + (1 + HBM_LATENCY) + L2_LATENCY
    assert (profile.traffic.hbm_read_bytes, profile.traffic.l2_hit_bytes) == (128, 128)


def test_a_scalar_read_finds_what_a_copy_brought_into_l2_and_the_reverse():
    def copy_first(y, x):
        load(x, 0)
        flag(asc.HardEvent.MTE2_S)
        x.get_value(0)

    def scalar_first(y, x):
        x.get_value(0)
        load(x, 0)

    assert run(copy_first).cycles == LOAD + FLAG + L2_LATENCY
    assert run(scalar_first).traffic.hbm_read_bytes == TILE_BYTES


def test_what_the_scalar_unit_writes_beyond_the_size_of_l2_reaches_hbm():
    def body(y, x):
        for element in range(0, 100 * 32, 8):
            y.set_value(element, 1.0)

    traffic = run(body, l2_mib=10 * 128 / 2**20).traffic
    assert traffic.hbm_written_bytes >= 90 * 128


def test_a_scalar_read_of_ub_waits_for_its_writer_and_holds_up_what_follows():
    def body(y, x):
        compute()
        ub_tile(0).get_value(0)
        load(x, 1)

    assert run(body, scalar_access_cycles=5).cycles == COMPUTE + FLAG + 5 + LOAD


def test_the_scalar_pipe_pays_for_each_call_and_runs_ahead():
    def body(y, x):
        load(x, 0)
        flag(asc.HardEvent.MTE2_V)
        compute()

    profile = run(body, scalar_copy_cycles=7, scalar_flag_cycles=2, scalar_vector_cycles=20)
    assert profile.pipe_cycles["S"] == 7 + 2 * 2 + 20
    assert profile.cycles == 7 + LOAD + FLAG + COMPUTE  # The rest is issued during the load.


def test_each_of_the_four_queue_calls_costs_scalar_time():
    profile = run(three_tiles_through_a_queue(1), scalar_queue_cycles=30)
    assert profile.pipe_cycles["S"] == 3 * 4 * 30


# Many cores


def test_sync_all_holds_every_core_until_the_slowest_has_arrived():
    def body(y, x):
        if asc.get_block_idx() == 1:
            compute(times=3)
        asc.sync_all()
        if asc.get_block_idx() == 0:
            compute(times=2)

    # Core 1 drains its pipes first. MTE2 has long answered when V does; MTE3 follows.
    released = 3 * COMPUTE + 2 * FLAG + SYNC_ALL
    assert ends(run(body, blocks=2)) == approx([released + 2 * COMPUTE, released])


def test_each_sync_all_is_a_meeting_of_its_own():
    def body(y, x):
        for slow_core in (0, 1):
            if asc.get_block_idx() == slow_core:
                compute()
            asc.sync_all()

    one_round = COMPUTE + 2 * FLAG + SYNC_ALL
    assert ends(run(body, blocks=2)) == approx([2 * one_round, 2 * one_round])


def test_five_blocks_on_two_cores_take_three_waves():
    assert run(lambda y, x: compute(), blocks=5).cycles == 3 * COMPUTE


def test_a_waiting_block_goes_to_the_first_core_that_is_free():
    def body(y, x):
        compute(times=4 if asc.get_block_idx() == 0 else 1)

    assert run(body, blocks=4).core_spans == [(0, 400), (0, 100), (100, 200), (200, 300)]


def test_two_cores_take_turns_at_hbm():
    profile = run(lambda y, x: load(x, asc.get_block_idx()), blocks=2)
    assert ends(profile) == approx([HBM_STREAM + HBM_LATENCY, 2 * HBM_STREAM + HBM_LATENCY])


def test_hbm_serves_in_order_of_time_and_not_of_core_number():
    def body(y, x):
        if asc.get_block_idx() == 0:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)  # So core 0 asks 30 cycles later.
        load(x, asc.get_block_idx())

    assert ends(run(body, blocks=2)) == approx([HBM_STREAM + LOAD, LOAD])


def test_two_cores_take_turns_at_l2():
    profile = run(lambda y, x: store(y, asc.get_block_idx()), blocks=2)
    assert ends(profile) == approx([L2_STREAM + L2_LATENCY, 2 * L2_STREAM + L2_LATENCY])


@pytest.mark.parametrize(("blocks", "cores", "waves"), [(1, 1, 1), (2, 2, 1), (4, 2, 2)])
def test_a_launch_costs_a_fixed_time_and_some_for_each_core(blocks, cores, waves):
    profile = run(lambda y, x: compute(), blocks, launch_cycles=2000, launch_cycles_per_core=30)
    assert profile.core_cycles == waves * COMPUTE
    assert profile.cycles == 2000 + cores * 30 + waves * COMPUTE
    assert profile.duration_us == approx(profile.cycles / 1000)


# L2


def load_in_turn(*numbers):
    def body(y, x):
        for number in numbers:
            load(x, number)
            asc.pipe_barrier(asc.PipeID.PIPE_MTE2)

    return body


def test_a_second_read_of_a_tile_hits_l2():
    assert run(load_in_turn(0, 1)).cycles == 2 * LOAD
    assert run(load_in_turn(0, 0)).cycles == LOAD + L2_STREAM + L2_LATENCY


def test_a_full_l2_forgets_its_oldest_tile():
    two_tiles_mib = 2 * TILE_BYTES / 2**20
    hit = L2_STREAM + L2_LATENCY
    assert run(load_in_turn(0, 1, 2, 1), l2_mib=two_tiles_mib).cycles == 3 * LOAD + hit
    assert run(load_in_turn(0, 1, 2, 0), l2_mib=two_tiles_mib).cycles == 4 * LOAD


def test_a_store_pays_for_writing_back_the_store_that_it_evicts():
    def body(y, x):
        store(y, 0)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE3)
        store(y, 1)

    slow_writes = {"hbm_turnaround_cycles": 7, "hbm_write_overhead_share": 0.25}
    profile = run(body, l2_mib=TILE_BYTES / 2**20, **slow_writes)
    assert profile.cycles == STORE + 1.25 * HBM_STREAM + 7 + L2_LATENCY


def test_a_tensor_that_bypasses_l2_never_hits():
    def body(y, x):
        x.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        load_in_turn(0, 0)(y, x)

    assert run(body).cycles == 2 * LOAD


def test_scattered_bursts_each_pay_for_a_whole_sector_and_a_page():
    def body(y, x):
        bursts = asc.DataCopyExtParams(block_count=20, block_len=32, src_stride=2048 - 32)
        asc.data_copy_pad(ub_tile(0), x, bursts)

    assert run(body, burst_overhead_bytes=256).cycles == 20 * (128 + 256) / 128 + HBM_LATENCY


def test_only_a_first_launch_is_cold():
    cold = {"cold_code_cycles": 3000, "cold_translation_cycles": 2000}
    assert run(load_in_turn(0, 1), **cold).cycles == 3000 + 2000 + 2 * LOAD
    assert run(load_in_turn(0, 1), warm=True, **cold).cycles == 2 * (L2_STREAM + L2_LATENCY)


# The vector unit. These figures are the published ones in device/data/instructions.toml: a load
# feeds an add after 6 cycles; an add feeds another after 3, or a store after 5; a store takes 9.


def test_one_vector_function():
    start = 50
    drain = 30
    assert run(lambda y, x: compute()).cycles == start + 6 + 5 + 9 + drain == COMPUTE
    assert run(lambda y, x: compute(), vf_load_delay_cycles=2).cycles == COMPUTE + 2
    assert run(lambda y, x: compute(times=2), vf_hidden_cycles=15).cycles == 2 * (COMPUTE - 15)


@asc.vf
def add_again_and_again(tile, times):
    every = reg.create_mask(asc.float32)
    value = reg.RegTensor(asc.float32)
    reg.load_align(value, tile)
    for _ in asc.range(times):
        reg.adds(value, value, 1.0, every)
    reg.store_align(tile, value, every)


@pytest.mark.parametrize("times", [10, 5000])
def test_each_add_of_a_chain_waits_for_the_one_before(times):
    profile = run(lambda y, x: add_again_and_again(ub_tile(0), times))
    assert profile.cycles == COMPUTE + 3 * (times - 1)


@asc.vf
def add_two_registers(tile, distance):
    every = reg.create_mask(asc.float32)
    first = reg.RegTensor(asc.float32)
    second = reg.RegTensor(asc.float32)
    reg.load_align(first, tile)
    reg.load_align(second, tile[distance:])
    reg.add(first, first, second, every)
    reg.store_align(tile, first, every)


def test_two_loads_share_a_cycle_unless_they_need_the_same_banks():
    # A register covers 8 of the 16 banks, so the banks repeat every 128 floats.
    assert run(lambda y, x: add_two_registers(ub_tile(0), 64)).cycles == COMPUTE
    assert run(lambda y, x: add_two_registers(ub_tile(0), 128)).cycles == COMPUTE + 1


# Cross-core flags

ACROSS = 300


@pytest.mark.parametrize("mode", [0, 1])
def test_a_cross_core_wait_ends_after_the_last_set(mode):
    def body(y, x):
        near = asc.LocalTensor(asc.float32, tile_size=TILE)
        if asc.get_block_idx() == 0:
            asc.data_copy(y, near, TILE)
        asc.cross_core_set_flag(3, mode, asc.PipeID.PIPE_MTE3)
        asc.cross_core_wait_flag(3, mode, asc.PipeID.PIPE_MTE2)
        if asc.get_block_idx() == 1:
            asc.data_copy(near, y, TILE)

    # Core 0 stores, the flag crosses, and core 1 finds the tile in L2.
    profile = run(body, blocks=2, cross_core_flag_cycles=ACROSS)
    assert profile.cycles == STORE + ACROSS + L2_STREAM + L2_LATENCY


@pytest.mark.parametrize(("pipe", "held_up"), [("PIPE_V", 0), ("PIPE_S", ACROSS)])
def test_a_cross_core_wait_holds_only_its_own_pipe(pipe, held_up):
    def body(y, x):
        asc.cross_core_set_flag(0, 1, asc.PipeID.PIPE_V)
        asc.cross_core_wait_flag(0, 1, asc.PipeID[pipe])
        if asc.get_block_idx() == 0:
            asc.data_copy(asc.LocalTensor(asc.float32, tile_size=TILE), x, TILE)

    assert run(body, blocks=2, cross_core_flag_cycles=ACROSS).cycles == held_up + LOAD
