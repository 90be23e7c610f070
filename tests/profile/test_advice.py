"""Each cause has a slow kernel and its cured twin, which is written and run on its own."""

import re
from functools import cache

import pytest

import ascendsim
import slow_kernels as slow
import slow_variants as variants
import sum_across_cores
from ascendsim import asc
from ascendsim.profile.result import Change
from ascendsim_kernels import softmax
from cube_launches import attention, launched, product
from slow_kernels import in_ub, once, run, stream, thrice
from slow_products import (
    after_the_cube,
    in_bands,
    in_place_after_the_cube,
    in_turns,
    last_in_strips,
    multiplied,
    multiplied_and_biased,
)

SIZE = 1 << 18


def pair(launch, slow_value, cured_value):
    return lambda: launch(slow_value), lambda: launch(cured_value)


def streamed(tile, compute, **options):
    return run(
        stream, 1, SIZE, tile, compute, options.get("buffers", 2), None, options.get("after")
    )


def function_pair(function, slow_value, cured_value):
    return pair(lambda value: run(in_ub, 1, 64, function, value), slow_value, cured_value)


# By case: the change, words of the advice, the comment on its line, and the two launches.
CASES = {
    "buffers": (
        Change.MORE_BUFFERS,
        "2 buffers in x",
        "buffers",
        *pair(lambda n: streamed(8192, thrice, buffers=n), 1, 2),
    ),
    "barrier": (
        Change.WEAKER_SYNC,
        "barrier",
        "barrier",
        *pair(lambda x: streamed(8192, thrice, after=x), slow.barrier, None),
    ),
    "barriers for flags": (
        Change.WEAKER_SYNC,
        "MTE3_MTE2 from",
        "barrier",
        *pair(lambda x: run(slow.by_hand, 1, SIZE, x), True, False),
    ),
    "flag": (
        Change.WEAKER_SYNC,
        "flag",
        "flag",
        *pair(lambda x: streamed(12288, thrice, after=x), slow.needless_flag, None),
    ),
    "scalar stall": (
        Change.NO_SCALAR_STALL,
        "get_value",
        "get_value",
        *pair(lambda x: streamed(12288, x), slow.by_get_value, slow.by_tensor),
    ),
    "scalars from GM": (
        Change.NO_SCALAR_STALL,
        "from GM",
        "from GM",
        *pair(lambda x: run(slow.scaled_rows, 1, SIZE, x), True, False),
    ),
    "scalar loop": (
        Change.VECTOR_CALL,
        "scalar loop",
        "scalar loop",
        *pair(lambda x: run(stream, 1, 2048, 512, x), slow.one_at_a_time, once),
    ),
    "small tiles": (
        Change.LARGER_COPIES,
        "small",
        "load",
        *pair(lambda tile: streamed(tile, once), 256, 8192),
    ),
    "small tiles of a vector function": (
        Change.LARGER_COPIES,
        "small",
        "load",
        *pair(lambda tile: streamed(tile, slow.in_registers), 256, 8192),
    ),
    "a copy for each row": (
        Change.LARGER_COPIES,
        "small",
        "rows",
        *pair(lambda x: run(slow.rows_of_a_tile, 1, SIZE // 2, x), False, True),
    ),
    "short bursts": (
        Change.LONGER_BURSTS,
        "short bursts",
        "bursts",
        *pair(
            lambda x: run(slow.bursts, 64, 1 << 23, *x), (1024, 8, 128, 8), (1, 8192, 8192, 8192)
        ),
    ),
    "misaligned bursts": (
        Change.ALIGNED_BURSTS,
        "misaligned",
        "bursts",
        *pair(lambda x: run(slow.bursts, 64, 1024 * 256 * x, 256, 32, x, 256 * x), 65, 96),
    ),
    "waves": (
        Change.ONE_WAVE,
        "waves",
        "launch",
        *pair(lambda blocks: run(stream, blocks, 1 << 20, 2048, once), 512, 64),
    ),
    "waves of unequal blocks": (
        Change.ONE_WAVE,
        "take all the tiles in turn",
        "launch",
        *pair(lambda blocks: multiplied((2048, 256, 2304), (256, 256), blocks), 70, 32),
    ),
    "uneven cores": (
        Change.EVEN_SHARES,
        "uneven",
        "tiles",
        *pair(lambda x: run(stream, 64, 192 * 8192, 8192, thrice, 2, x), slow.lopsided, None),
    ),
    "banks of a stride": (
        Change.OTHER_BANKS,
        "bank conflict",
        "stride",
        *function_pair(slow.columns, 16, 17),
    ),
    "banks of two buffers": (
        Change.OTHER_BANKS,
        "bank conflicts",
        "banks",
        *pair(lambda x: run(slow.two_operands, 1, 64, x), 32, 256),
    ),
    "spills": (Change.NO_SPILLS, "spills", "spills", *function_pair(slow.many_values, 1, 0)),
    "mask and repeat": (
        Change.COUNT_FORM,
        "mask and repeat",
        "repeats",
        *pair(lambda x: streamed(8192, x), slow.by_repeats, once),
    ),
    "one accumulator": (
        Change.SHORTER_CHAINS,
        "8 accumulators",
        "chain",
        *function_pair(slow.summed, 1, 8),
    ),
    "a long chain": (
        Change.SHORTER_CHAINS,
        "unroll=",
        "unroll",
        *function_pair(slow.long_chain, 1, 8),
    ),
    "tile shape": (
        Change.LARGER_CUBE_TILES,
        "256 by 256",
        "tiles",
        *pair(lambda x: multiplied((512, 512, 512), x, 2), (64, 64), (256, 256)),
    ),
    "short steps along K": (
        Change.LARGER_CUBE_TILES,
        "with steps of 64",
        "steps",
        *pair(lambda x: multiplied((512, 512, 512), (256, 256), 2, k_step=x), 16, 64),
    ),
    "L2 reuse": (
        Change.TILE_ORDER,
        "L2",
        "tiles",
        *pair(
            lambda x: multiplied((2048, 1024, 8192), (256, 256), 32, x, l2_mib=8, hbm_tb_s=0.6),
            list,
            in_bands,
        ),
    ),
    "last round": (
        Change.SPLIT_LAST_ROUND,
        "last round",
        "tiles",
        *pair(lambda x: multiplied((768, 2048, 768), (256, 256), 8, x), list, last_in_strips),
    ),
    "unit flags": (
        Change.UNIT_FLAGS,
        "unit flags",
        "fixpipe",
        *pair(lambda x: multiplied((1024, 256, 1024), (256, 256), 1, unit_flags=x), False, True),
    ),
    "unit flags under a mutex": (
        Change.UNIT_FLAGS,
        "set_mm_row_major()",
        None,
        *pair(
            lambda x: product(
                1024, 512, 1024, cores=4, base_m=256, base_n=256, base_k=64, unit_flag=x
            ),
            False,
            True,
        ),
    ),
    "taking turns": (
        Change.MORE_SLOTS,
        "take turns",
        "turns",
        *pair(lambda slots: launched(in_turns, slots), 1, 2),
    ),
    "buffers from a wrapper": (
        Change.MORE_BUFFERS,
        "with 2 buffers in inputs this",
        "wrapper",
        *pair(lambda n: run(variants.through_a_wrapper, 1, SIZE, n), 1, 2),
    ),
    "buffers under a mutex": (
        Change.MORE_BUFFERS,
        "with 2 buffers for whole",
        "ring",
        *pair(lambda n: run(variants.guarded_in_place, 1, SIZE, n, variants.mutex), 1, 2),
    ),
    "buffers under inserted syncs": (
        Change.MORE_BUFFERS,
        "with 3 buffers for whole",
        "ring",
        *pair(
            lambda n: run(
                variants.in_place_with_inserted_syncs, 1, 2 * SIZE, n, variants.no_guard, 16384
            ),
            2,
            3,
        ),
    ),
    "one buffer that fills UB": (
        Change.MORE_BUFFERS,
        "of half the size, and 2 buffers for whole",
        "ring",
        *pair(
            lambda x: run(variants.guarded_in_place, 1, 15 * 49152, x[0], variants.mutex, x[1]),
            (1, 49152),
            (2, 24576),
        ),
    ),
    "one buffer under barriers": (
        Change.MORE_BUFFERS,
        "no barriers",
        "ring",
        *pair(
            lambda x: run(variants.guarded_in_place, 1, SIZE, *x),
            (1, variants.then_a_barrier),
            (2, variants.mutex),
        ),
    ),
    "a barrier in a mixed launch": (
        Change.WEAKER_SYNC,
        "barrier",
        "barrier",
        *pair(lambda x: run(after_the_cube, 1, SIZE, x), slow.barrier, None),
    ),
    "a barrier in a vector function": (
        Change.WEAKER_SYNC,
        "local_mem_bar",
        "fence",
        *function_pair(variants.fenced, True, False),
    ),
    "small tiles of a running sum": (
        Change.LARGER_COPIES,
        "each needs the last",
        "row load",
        *pair(lambda x: run(variants.by_rows, 1, 300 * 64, 64, x, variants.running_sum), 1, 128),
    ),
    "small tiles with a scalar for each": (
        Change.LARGER_COPIES,
        "same calls as now",
        "row load",
        *pair(lambda x: run(variants.by_rows, 1, 100 * 256, 256, x, variants.by_its_sum), 1, 32),
    ),
    "small tiles, dealt in turn and ragged": (
        Change.LARGER_COPIES,
        "32 times as large",
        "row load",
        *pair(
            lambda x: run(variants.by_rows, 4, SIZE - 77, x, 1, variants.exponentials), 256, 8192
        ),
    ),
    "small tiles in two passes": (
        Change.LARGER_COPIES,
        "32 times as large",
        "pass",
        *pair(lambda tile: run(variants.two_passes, 1, 1 << 16, 1 << 15, tile), 256, 8192),
    ),
    "tiles of 16 kB": (
        Change.LARGER_COPIES,
        "3 times as large",
        "load",
        *pair(lambda tile: run(stream, 1, 48 * 12288, tile, once), 4096, 12288),
    ),
    "small tiles with an inner loop over rows": (
        Change.LARGER_COPIES,
        "32 times as large",
        "columns",
        *pair(lambda tile: run(variants.columns_outside, 1, 1 << 17, tile), 256, 8192),
    ),
    "too few accumulators": (
        Change.SHORTER_CHAINS,
        "with 8 accumulators, 4 in place of each",
        "chain",
        *function_pair(slow.summed, 2, 8),
    ),
    "uneven cores and a ragged end": (
        Change.EVEN_SHARES,
        "uneven",
        "rows of tiles",
        *pair(
            lambda x: run(
                variants.by_rows, 64, 192 * 8192 - 5000, 2048, 4, variants.exponentials, x
            ),
            slow.lopsided,
            None,
        ),
    ),
    "a scalar sum": (
        Change.VECTOR_CALL,
        "reduce_sum",
        "scalar sum",
        *pair(
            lambda x: run(stream, 1, 8192, 2048, x),
            variants.summed_in_python,
            variants.summed_by_a_call,
        ),
    ),
    "a sum by Python's builtin": (
        Change.VECTOR_CALL,
        "V_S from the vector call to the next get_value at",
        "builtin",
        *pair(
            lambda x: run(stream, 1, 8192, 2048, x),
            variants.summed_by_a_builtin,
            variants.summed_by_a_call,
        ),
    ),
    "uneven parts of a sum": (
        Change.EVEN_SHARES,
        "partial result",
        "totals",
        *pair(lambda x: run(variants.partial_totals, 2, 1 << 19, x), (0, 4, 64), (0, 32, 64)),
    ),
    "mask and repeat with a stride of 0": (
        Change.COUNT_FORM,
        "a vector function",
        "one row",
        *pair(lambda x: streamed(8192, x), variants.by_repeats_of_one_row, variants.plus_one_row),
    ),
    "tile shape in a mixed launch": (
        Change.LARGER_CUBE_TILES,
        "as 8 pieces of the present size, through 7 more buffers",
        "mixed tiles",
        *pair(lambda x: multiplied_and_biased(*x), ((64, 64), 1), ((128, 256), 8)),
    ),
    "buffers under a mutex in a mixed launch": (
        Change.MORE_BUFFERS,
        "with 2 buffers for whole",
        "ring",
        *pair(lambda n: run(in_place_after_the_cube, 1, 2 * SIZE, n), 1, 2),
    ),
    "ragged tile shape": (
        Change.LARGER_CUBE_TILES,
        "256 by 256",
        "tiles",
        *pair(lambda x: multiplied((496, 512, 512), x, 2), (64, 64), (256, 256)),
    ),
}


@cache
def twins(case):
    *_, launch_slow, launch_cured = CASES[case]
    return launch_slow(), launch_cured()


@pytest.mark.parametrize("case", CASES)
def test_the_first_advice_names_the_cause_and_the_line_and_comes_true(case):
    change, words, comment, _, _ = CASES[case]
    before, after = twins(case)
    first = before.advice[0]
    assert (first.change, words in first.text) == (change, True), before.advice
    assert first.line.text.endswith(f"# {comment}") if comment else "fixpipe" in first.line.text
    assert first.duration_us == pytest.approx(after.duration_us, rel=0.1)
    assert abs(first.duration_us - after.duration_us) < (before.duration_us - after.duration_us) / 2
    assert not [x for x in after.advice if x.change is change and words in x.text]
    times = [item.duration_us for item in before.advice]
    assert times == sorted(times)


def changes_for(profile):
    return [item.change for item in profile.advice]


@pytest.mark.parametrize("state", ["GM", "the result", "two tiles back"])
def test_tiles_stay_small_where_a_copy_touches_what_the_next_tile_needs(state):
    assert Change.LARGER_COPIES not in changes_for(run(variants.from_the_last_tile, 1, 4096, state))


def test_a_tile_that_a_loop_of_copies_fills_gets_one_copy_and_no_larger_tiles():
    profile, _ = twins("a copy for each row")
    assert changes_for(profile).count(Change.LARGER_COPIES) == 1


@pytest.mark.parametrize(
    "compute", [variants.filtered_in_python, variants.filtered_in_ub, variants.table_from_python]
)
def test_a_scalar_loop_that_no_vector_call_can_do_is_promised_none(compute):
    assert Change.VECTOR_CALL not in changes_for(run(stream, 1, 2048, 512, compute))


@pytest.mark.parametrize("compute", [variants.value_as_a_count, variants.value_as_a_switch])
def test_a_value_that_steers_the_kernel_is_not_left_in_ub(compute):
    def launch(compute):
        x = ascendsim.sample(16 * 12288, "float32")
        return stream[1](ascendsim.empty(x.shape, "float32"), x, 12288, compute)

    assert Change.NO_SCALAR_STALL in changes_for(launch(variants.value_as_a_scalar))
    assert Change.NO_SCALAR_STALL not in changes_for(launch(compute))


def test_a_scalar_loop_that_is_promised_no_call_is_named_in_the_limits():
    profile = run(stream, 1, 2048, 512, variants.reversed_in_python)
    (limit,) = [item for item in profile.limits if item.change is Change.VECTOR_CALL]
    assert limit.line.text.endswith("# reversal") and "not tried" in limit.text
    assert limit.duration_us <= run(stream, 1, 2048, 512, once).duration_us
    assert Change.VECTOR_CALL not in [item.change for item in twins("scalar loop")[0].limits]


@pytest.mark.parametrize(
    ("launch", "many", "few"),
    [
        (lambda blocks: multiplied((2048, 256, 2048), (256, 256), blocks), 64, 32),
        (lambda blocks: multiplied((2048, 256, 2304), (256, 256), blocks), 72, 32),
        (lambda blocks: run(variants.a_tile_at_a_time, blocks, 256 * 64), 256, 64),
    ],
)
def test_unit_flags_and_mutexes_serve_on_in_one_wave(launch, many, few):
    (item,) = [x for x in launch(many).advice if x.change is Change.ONE_WAVE]
    assert "flags" not in item.text
    assert item.duration_us == pytest.approx(launch(few).duration_us, rel=0.03)


def test_advice_on_larger_tiles_says_what_it_left_as_it_is():
    assert "Not tried" in twins("small tiles of a running sum")[0].advice[0].text
    assert "Not tried" not in twins("small tiles")[0].advice[0].text


def test_a_sum_is_not_taken_for_an_operation_on_each_element():
    (item,) = [x for x in twins("a sum by Python's builtin")[0].advice if "scalar loop" in x.text]
    assert "reduce_sum" in item.text


def test_bursts_of_a_sector_and_a_quarter_are_short():
    scattered = run(slow.bursts, 64, 1920 * 4096, 128, 40, 480, 40)
    dense = run(slow.bursts, 64, 1920 * 4096, 1, 5120, 5120, 5120)
    (item,) = [x for x in scattered.advice if x.change is Change.LONGER_BURSTS]
    assert item.duration_us == pytest.approx(dense.duration_us, rel=0.1)


def test_single_queues_that_fill_ub_get_two_buffers_of_fewer_rows():
    x = ascendsim.placeholder((512, 2048), "float32")
    with ascendsim.Simulator(values=False):
        single = softmax(x, {"cores": 8, "buffers": 1, "rows_per_tile": 9}).profile
        double = softmax(x, {"cores": 8, "buffers": 2, "rows_per_tile": 4}).profile
    assert "of 4/9 the size" in single.advice[0].text
    assert single.advice[0].duration_us == pytest.approx(double.duration_us, rel=0.05)


def larger_copies_for(order):
    profile = run(stream, 1, 128 * 256, 256, once, 2, lambda block: map(order, range(128)))
    return [item for item in profile.advice if item.change is Change.LARGER_COPIES]


def test_tiles_that_are_no_neighbours_are_joined_only_as_far_as_one_stride_goes():
    (item,) = larger_copies_for(lambda row: row % 8 * 16 + row // 8)
    assert "8 times as large" in item.text and "16,384 bytes from start to start" in item.text
    assert not larger_copies_for(lambda row: row * 37 % 128)
    assert "from start to start" not in larger_copies_for(lambda row: row)[0].text


def test_trips_whose_order_matters_are_not_dealt_out():
    assert Change.EVEN_SHARES not in changes_for(
        run(variants.partial_totals, 2, 1 << 19, (0, 4, 64), 0.5)
    )


def test_a_barrier_in_a_vector_function_stays_if_a_load_needs_it():
    assert Change.WEAKER_SYNC not in changes_for(run(in_ub, 1, 64, variants.fenced, True, True))


def test_the_advice_on_buffers_says_how_far_more_would_go():
    profile, _ = twins("buffers under a mutex")
    buffers, duration_us = re.search(
        r"With (\d+) .* takes ([\d.]+) µs", profile.advice[0].text
    ).groups()
    many = run(variants.guarded_in_place, 1, SIZE, int(buffers), variants.mutex)
    assert float(duration_us) == pytest.approx(many.duration_us, rel=0.02)


def test_a_barrier_that_the_data_needs_is_not_advised_away():
    _, needed = pair(lambda x: run(slow.by_hand, 1, SIZE, x), False, True)
    text = needed().advice[0].text
    assert all(f"{flag} from" in text for flag in ("MTE2_V", "V_MTE3", "MTE3_MTE2"))


def test_trips_that_add_to_one_sum_are_not_dealt_out_and_queues_are_counted_once():
    x = ascendsim.placeholder(1_000_000, "float32")
    outputs = [ascendsim.placeholder(size, "float32") for size in (1, 8)]
    with ascendsim.Simulator(values=False):
        advice = sum_across_cores.with_a_barrier[8](*outputs, x).advice
    assert Change.EVEN_SHARES not in [item.change for item in advice]
    (more,) = [item for item in advice if item.change is Change.MORE_BUFFERS]
    assert "with 3 buffers in queue this" in more.text


def test_what_no_line_changes_stands_apart_and_all_is_saved(tmp_path):
    profile = run(stream, 64, 1 << 23, 8192, once, 1, warm=False)
    assert {x.change for x in profile.limits} == {
        Change.REPEATED_LAUNCH,
        Change.TWICE_THE_BANDWIDTH,
    }
    assert all(item.line for item in profile.advice)
    profile.save(tmp_path / "saved")
    again = ascendsim.load_profile(tmp_path / "saved")
    assert (again.advice, again.limits) == (profile.advice, profile.limits)
    assert str(again.inside()) == str(profile.inside())


def test_the_cores_that_a_launch_leaves_unused_are_a_limit():
    few = run(stream, 4, 1 << 20, 8192, thrice)
    (limit,) = [item for item in few.limits if item.change is Change.MORE_CORES]
    assert limit.duration_us == pytest.approx(run(stream, 64, 1 << 20, 8192, thrice).duration_us)


def test_idle_cores_are_a_limit_even_where_the_tiles_cannot_be_dealt():
    few = run(variants.partial_totals, 2, 1 << 20, (0, 64, 128), 0.5)
    (limit,) = [item for item in few.limits if item.change is Change.MORE_CORES]
    spread = run(variants.partial_totals, 64, 1 << 20, range(0, 130, 2), 0.5)
    assert "uses 2 of the 64" in limit.text and "at the very best" in limit.text
    assert limit.duration_us <= spread.duration_us < few.duration_us / 2


def test_a_chain_of_tensor_calls_has_one_vector_function_for_its_limit():
    calls = streamed(8192, variants.by_short_calls)
    (limit,) = [item for item in calls.limits if item.change is Change.ONE_FUNCTION]
    function = streamed(8192, slow.in_registers)
    assert limit.line.text.endswith("# short calls")
    assert limit.duration_us == pytest.approx(function.duration_us, rel=0.1)
    assert Change.ONE_FUNCTION not in [item.change for item in function.limits]


def test_cores_that_need_each_others_results_get_a_bound_and_no_more_buffers():
    profile = attention(512, buffers=1)
    (limit,) = [item for item in profile.limits if item.change is Change.MORE_SLOTS]
    assert limit.duration_us <= attention(512, buffers=2).duration_us < profile.duration_us
    assert Change.MORE_SLOTS not in [item.change for item in profile.advice]


@pytest.mark.parametrize("with_barriers", [False, True])
def test_a_load_stays_behind_the_store_of_what_it_reads(with_barriers):
    advice = run(slow.round_trips, 1, 8192, with_barriers).advice
    assert Change.MORE_BUFFERS not in [item.change for item in advice]
    assert all("MTE3_MTE2 from" in x.text for x in advice if x.change is Change.WEAKER_SYNC)


def test_a_hint_gives_the_advice_in_the_cycles_of_the_budget():
    x = ascendsim.sample(65536, "float32")
    exercise = ascendsim.Exercise("Double", [x], lambda x: 2 * x, budget_cycles=1)
    hint = exercise.check(lambda y, x: stream[1](y, x, 8192, once, 2, None, slow.barrier)).text
    cured = exercise.check(lambda y, x: stream[1](y, x, 8192, once)).text
    assert f"without it, this takes {cured.split()[0][:-2]}" in hint
    assert "µs" not in hint


def test_time_goes_to_the_line_that_calls_a_helper():
    profile, _ = twins("buffers")
    assert {line.path.rpartition("/")[2] for line in profile.trace.tables.lines} == {
        "slow_kernels.py"
    }


def test_a_wrapper_of_ones_own_can_be_marked():
    @asc.helper
    def doubled(y, x, count):
        asc.muls(y, x, 2.0, 64, count // 64, asc.UnaryRepeatParams())

    assert streamed(8192, doubled).advice[0].line.text.strip() == "compute(result, source, tile)"
    with pytest.raises(TypeError, match="plain function"):
        asc.helper(stream)


def test_an_error_in_a_helper_shows_its_frame_and_its_callers():
    with pytest.raises(ascendsim.KernelError) as caught:
        run(slow.bursts, 1, 64, 1, 8192, 8192, 8192)
    assert [entry.name for entry in caught.traceback][-2:] == ["bursts", "load_tile"]


def test_the_inside_of_a_function_shows_the_chain():
    profile, _ = twins("one accumulator")
    view = profile.inside("summed")
    adds = [slot for slot in view.slots if slot.name == "VADD"]
    assert [slot.trip for slot in adds] == [0, 1, 2, 3]
    assert all(x.waits_for == "an operand" and x.line.text.endswith("# chain") for x in adds)
    assert {slot.port for slot in adds} == {"compute 0", "compute 1"}
    cycles_per_trip = (adds[3].issue - adds[1].issue) / 2
    assert 512 * cycles_per_trip == pytest.approx(view.function.cycles, rel=0.1)
    assert "reg.add(total" in str(view)
    with pytest.raises(ValueError, match="there are summed"):
        profile.inside("other")
