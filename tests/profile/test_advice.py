"""Each cause has a slow kernel and its cured twin, which is written and run on its own."""

import re

import pytest

import ascendsim
import slow_kernels as slow
import slow_variants as variants
import sum_across_cores
from advice_cases import CASES, SIZE, pair, streamed, twins
from ascendsim import asc
from ascendsim.profile.result import Change
from ascendsim_kernels import softmax
from cube_launches import attention
from slow_kernels import in_ub, once, run, stream, thrice
from slow_products import (
    multiplied,
)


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
    assert {Change.MORE_SLOTS, Change.LARGER_CUBE_TILES}.isdisjoint(changes_for(profile))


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
