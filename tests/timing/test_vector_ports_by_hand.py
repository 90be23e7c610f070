"""How instructions share dispatch, the compute ports and UB's banks, with cycles by hand."""

import statistics

import pytest

import ascendsim
import predict
from ascendsim import asc
from ascendsim.asc import reg
from round_device import run, ub_tile

F32 = asc.float32
START = 50
DRAIN = 30
ACCESS = 9  # The latency of a load or a store.
EXP = 16
EXP_FORWARD = 13


def cycles(function, *args, **changes):
    """Between start and drain. The function is given two tiles that start in the same bank."""

    def body(y, x):
        function(ub_tile(8), ub_tile(0), *args)

    (timed,) = run(body, **changes).vector_functions
    return timed.cycles - START - DRAIN


# The functions read registers and masks that were never written, so that nothing waits for them.


@asc.vf
def load_and_store(y, x, load_offsets, store_offset):
    """Ten trips. Each moves on by two registers, and so stays in the same banks."""
    for at in asc.range(0, 1280, 128):
        for offset in load_offsets:
            reg.load_align(reg.RegTensor(F32), x, offset=at + offset)
        if store_offset is not None:
            reg.store_align(y, reg.RegTensor(F32), reg.MaskReg(), offset=at + store_offset)


@pytest.mark.parametrize(
    ("load_offsets", "last_issue"),
    [
        ((0, 64), 9),  # The other bank of each group.
        ((0, 0), 9),  # Two reads of one address merge.
        ((0, 1280), 19),  # The same banks.
    ],
)
def test_two_loads_share_a_cycle_unless_they_need_one_bank(load_offsets, last_issue):
    assert cycles(load_and_store, load_offsets, None) == last_issue + ACCESS


def test_a_store_takes_the_banks_that_the_loads_leave():
    assert cycles(load_and_store, (0,), 64) == 9 + ACCESS
    # The loads have these banks for ten cycles, and all the stores follow.
    assert cycles(load_and_store, (0,), 0) == 19 + ACCESS


def test_a_store_needs_its_banks_later_after_its_issue_than_a_load():
    # The stores still write in cycles 10 to 19, but count as issued 4 before that.
    assert cycles(load_and_store, (0,), 0, vf_write_delay_cycles=4) == 15 + ACCESS


@asc.vf
def slow_stores_then_exps(y, x):
    every = reg.MaskReg()
    for k in range(10):  # All eight blocks fall in one bank: eight cycles for each store.
        reg.store_align(y, reg.RegTensor(F32), every, offset=8 * k, block_stride=16)
    value = reg.RegTensor(F32)
    for _ in range(3):
        reg.exp(value, value, every)


def test_a_full_window_of_stores_holds_up_what_follows():
    # With room for all, the last store ends the function: it writes its last block in cycle 79.
    assert cycles(slow_stores_then_exps, vf_store_window=10) == 79 + ACCESS
    # With room for 2, it is dispatched as the eighth writes its last block, and the exps with it.
    assert cycles(slow_stores_then_exps, vf_store_window=2) == 63 + 2 * EXP_FORWARD + EXP


@asc.vf
def sums_and_a_slow_store(y, x, trips):
    every = reg.MaskReg()
    for _ in asc.range(trips):
        value = reg.RegTensor(F32)
        reg.load_align(value, x)
        for _ in range(14):
            reg.adds(reg.RegTensor(F32), value, 1.0, every)
        reg.store_align(y, value, every, block_stride=16)


def test_a_long_loop_is_no_faster_than_its_stores():
    # The sums take 7 cycles a trip and the store 8, so the stores fall behind only slowly.
    assert cycles(sums_and_a_slow_store, 2000) >= 2000 * 8


@asc.vf
def collect_blocks(y, x, trips, stride):
    for trip in asc.range(trips):
        value = reg.RegTensor(F32)
        reg.load_align(value, x, offset=8 * trip, block_stride=stride, mask=reg.MaskReg())


@pytest.mark.parametrize(
    ("stride", "load_cycles"), [(0, 1), (3, 1), (33, 1), (2, 2), (34, 2), (36, 4), (32, 8), (40, 8)]
)
def test_a_strided_load_takes_a_cycle_for_each_block_in_one_bank_group(stride, load_cycles):
    more = cycles(collect_blocks, 20, stride)
    fewer = cycles(collect_blocks, 10, stride)
    assert more - fewer == 10 * load_cycles


@asc.vf
def masks_then_exp(y, x):
    masks = [reg.update_mask(F32, reg.counter(64)) for _ in range(8)]
    reg.exp(reg.RegTensor(F32), reg.RegTensor(F32), masks[0])


def test_one_mask_from_a_counter_is_dispatched_in_a_cycle():
    # The exp is dispatched with the eighth mask, and takes the other port.
    assert cycles(masks_then_exp) == 7 + EXP


@asc.vf
def four_steps(y, x, rows, trips):
    """Two loads and two sums, which UB and the ports could take in one cycle."""
    for _ in asc.range(rows):
        for at in asc.range(0, 128 * trips, 128):
            for half in range(2):
                value = reg.RegTensor(F32)
                reg.load_align(value, x, offset=at + 64 * half)
                reg.adds(value, value, 1.0, reg.MaskReg())


def test_the_trips_of_an_inner_loop_share_no_cycle_of_dispatch():
    narrow = {"vf_dispatch_width": 3, "vf_loop_gap_cycles": 3}
    # A loop of one row is no inner loop: its twelve trips of four instructions take 48 / 3 cycles.
    assert cycles(four_steps, 1, 24, **narrow) - cycles(four_steps, 1, 12, **narrow) == 16
    # Here each trip takes two, and the gap counts from the last of a row's 24.
    assert cycles(four_steps, 4, 12, **narrow) - cycles(four_steps, 2, 12, **narrow) == 2 * (23 + 3)


@asc.vf
def divide_integers(y, x, trips, others):
    every = reg.MaskReg()
    for at in asc.range(0, 64 * trips, 64):
        value = reg.RegTensor(asc.int32)
        reg.load_align(value, x.reinterpret_cast(asc.int32), offset=at)
        for _ in range(others):
            reg.maxs(reg.RegTensor(asc.int32), value, 0, every)
        reg.div(value, value, value, every)


@pytest.mark.parametrize(("others", "trip_cycles"), [(0, 44), (8, 44 + 8 / 2)])
def test_an_integer_division_leaves_no_room_on_the_ports(others, trip_cycles):
    more = cycles(divide_integers, 20, others)
    fewer = cycles(divide_integers, 10, others)
    assert more - fewer == 10 * trip_cycles


@asc.vf
def wide_integers(y, x, trips, operation, trait, mode):
    every = reg.create_mask(asc.int64, trait=trait)
    value = reg.RegTensor(asc.int64, trait)
    for _ in asc.range(trips):  # Each trip waits for the one before.
        sources = {reg.neg: [value], reg.shift_lefts: [value, 3]}.get(operation, [value, value])
        operation(value, *sources, every, mode)


@pytest.mark.parametrize("trait", [reg.RegTraitNumOne, reg.RegTraitNumTwo])
@pytest.mark.parametrize(
    ("operation", "mode", "trip_cycles"),
    [
        (reg.div, reg.MaskMergeMode.ZEROING, 280),
        (reg.neg, reg.MaskMergeMode.ZEROING, 20),
        (reg.shift_lefts, reg.MaskMergeMode.ZEROING, 20),
        (reg.add, reg.MaskMergeMode.MERGING, 20 + 2),  # A move merges the result.
    ],
)
def test_a_64_bit_routine_runs_once_for_one_register_or_two(operation, mode, trip_cycles, trait):
    more = cycles(wide_integers, 10, operation, trait, mode)
    fewer = cycles(wide_integers, 5, operation, trait, mode)
    assert more - fewer == 5 * trip_cycles


@asc.vf
def divide_each_half(y, x, trips):
    """The steps of a divide on two registers, but written as calls of their own."""
    words = [reg.RegTensor(asc.uint32) for _ in range(2)]
    halves = [word.reinterpret_cast(asc.int64) for word in words]
    masks = [reg.MaskReg(), reg.MaskReg()]
    for _ in asc.range(trips):
        for mask in masks:
            reg.unpack(mask, mask)
        for half, mask in zip(halves, masks, strict=True):
            reg.div(half, half, half, mask)
        reg.de_interleave(*words, *words)


def test_two_divides_of_one_register_each_run_the_routine():
    assert cycles(divide_each_half, 10) - cycles(divide_each_half, 5) >= 5 * 2 * 280


# From cannmirror/asc-devkit, 05_best_practices/04_memory_access/bank_conflict_3510. The unit of its
# counter is not known, so only ratios count.
BANK_CONFLICT_TICKS = {
    1: 1332802,
    2: 1470520,
    3: 1470753,
    6: 1420560,
    8: 1810355431,
    9: 650670,
    11: 443135,
    12: 1510497,
    13: 440911,
}


def test_the_vendors_bank_conflicts_come_out_in_proportion():
    ticks_per_cycle = {}
    for case, ticks in BANK_CONFLICT_TICKS.items():
        profile = predict.run(f"bank_conflict/case{case}", ascendsim.device())
        ticks_per_cycle[case] = ticks / profile.pipe_cycles["V"]
    unit = statistics.median(ticks_per_cycle.values())
    assert ticks_per_cycle == pytest.approx(dict.fromkeys(ticks_per_cycle, unit), rel=0.1)
