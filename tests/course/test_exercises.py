"""What an Exercise says of any answer, with and without hints of its own."""

import re
from functools import partial

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.toolkit.hints import cause_of
from ascendsim_kernels.tiles import on_one_tile
from course import solutions, solutions_part_two
from course_bench import REFUSED, SLOW, UNSAFE, WRONG, lesson, verdict

X = ascendsim.sample(2048, "float32")


@asc.jit
def racing(y, x):
    tile = asc.LocalTensor(asc.float32, addr=0, tile_size=2048)
    asc.data_copy(tile, asc.GlobalTensor(x), 2048)
    asc.data_copy(asc.GlobalTensor(y), tile, 2048)


def test_wrong_values_and_crashes_are_graded_not_raised():
    exercise = ascendsim.Exercise("Keep", [X], lambda x: x, budget_cycles=10_000)

    def on_the_host(y, x):
        y[...] = x

    wrong = exercise.check(solutions.negate[1])
    assert verdict(wrong) == WRONG
    assert not wrong
    assert "elements differ" in wrong.text
    assert "-1 times the right ones" in wrong.text
    assert "ZeroDivisionError" in exercise.check(lambda y, x: 1 / 0).text
    assert "no kernel" in exercise.check(on_the_host).text


def test_a_crash_in_a_library_shows_the_students_line():
    def answer(y, x):
        np.linalg.inv(x)

    grade = ascendsim.Exercise("Keep", [X], lambda x: x, 10_000).check(answer)
    assert grade.text.endswith("np.linalg.inv(x)")


def test_the_first_fault_that_matches_replaces_the_general_fix():
    faults = {"Not this.": "^deadlock", "This.": "^race", "Nor this.": "MTE3"}
    hinted = ascendsim.Exercise("Keep", [X], np.copy, 10_000, faults=faults).check(racing[1])
    plain = ascendsim.Exercise("Keep", [X], np.copy, 10_000).check(racing[1])
    assert verdict(hinted) == verdict(plain) == UNSAFE
    assert hinted.text == "Hint: This.\n" + plain.text.partition("\nFix:")[0]


@pytest.mark.parametrize("is_helper", [False, True])
def test_a_fault_in_a_called_function_names_the_calling_line(is_helper):
    def overrun(tile, x):
        asc.data_copy(tile, asc.GlobalTensor(x), 4096)

    def overrun_in_a_helper(tile, x):
        asc.data_copy(tile, asc.GlobalTensor(x), 4096)

    called = asc.helper(overrun_in_a_helper) if is_helper else overrun

    @asc.jit
    def answer(y, x):
        called(asc.LocalTensor(asc.float32, tile_size=4096), x)

    text = ascendsim.Exercise("Keep", [X], np.copy, 10_000).check(answer[1]).text
    places = re.findall(r"  (at|called from) +test_exercises.py:\d+  ([\w.]+)", text)
    inner_first = [("at", "asc.data_copy"), ("called from", "called")]
    assert places == ([("at", "called")] if is_helper else inner_first)


def test_a_queues_buffer_does_not_read_as_an_element():
    def one_block(y, x):
        asc.abs(y, x, 8)

    exercise = ascendsim.Exercise("Abs", [X], np.abs, 10_000)
    text = exercise.check(partial(on_one_tile[1], compute=one_block)).text
    assert "of buffer 0 of the queue y" in text
    assert "y[0]" not in text


def test_the_calls_that_were_watched_are_put_back():
    before = (asc.data_copy, asc.mmad)
    ascendsim.Exercise("Keep", [X], np.copy, 10_000).check(racing[1])
    assert (asc.data_copy, asc.mmad) == before


def test_a_copy_is_judged_whatever_the_order_of_its_keywords():
    @asc.jit
    def answer(y, x):
        tile = asc.LocalTensor(asc.float32, tile_size=2048)
        asc.data_copy(count=2048, src=asc.GlobalTensor(y), dst=tile)

    grade = ascendsim.Exercise("Keep", [X], np.copy, 10_000).check(answer[1])
    assert "you copy from the output y" in grade.text


def test_operands_are_not_called_swapped_where_the_exercise_wants_them_so():
    a, b = lesson(14)["exercise"].inputs

    def answer(c, b, a):
        solutions_part_two.transposing[1](c, a, b)

    def expected(b, a):
        return 2 * lesson(14)["product"](a, b)

    grade = ascendsim.Exercise("Twice", [b, a], expected, 10_000).check(answer)
    assert "0.5 times the right ones" in grade.text


def test_more_cores_are_advised_only_where_they_are_allowed():
    x = ascendsim.sample((512, 2048), "float16")
    gamma = np.ones(2048, "float16")
    expected = lesson(12)["with_the_default_tiling"]
    grades = {}
    for most_cores in (4, 8, 64):
        exercise = ascendsim.Exercise("Tune", [x, gamma, gamma], expected, 1, most_cores=most_cores)
        grades[most_cores] = exercise.check(solutions.tuned)
    assert [verdict(grade) for grade in grades.values()] == [REFUSED, SLOW, SLOW]
    assert "runs on 8 cores, and this exercise allows 4" in grades[4].text
    assert "uses 8 of the 64" not in grades[8].text
    assert "uses 8 of the 64" in grades[64].text


def test_an_answer_cannot_spoil_the_inputs_for_the_next():
    def spoiling(y, x):
        x[...] = 0

    lesson(1)["exercise"].check(spoiling)
    assert lesson(1)["exercise"].inputs[0].any()


def with_noise_in(x, region):
    changed = x.copy()
    changed[region] = ascendsim.sample(x.shape, "float32", seed=9)[region]
    return changed


MATRIX = ascendsim.sample((32, 48), "float32")
MARKS = {
    "Every element is zero": np.zeros_like,
    "the transpose of the right one": lambda x: x.T.reshape(x.shape),
    "in the wrong places": lambda x: x[::-1],
    "those that belong at [0, 0]": lambda x: np.resize(x[:16], x.shape),
    "the cause is rounding": lambda x: np.nextafter(x, np.inf),
    "are 3 times the right ones": lambda x: 3 * x,
    "are all off by +7": lambda x: x + 7,
    "The first row is right": lambda x: with_noise_in(x, np.s_[1:]),
    "The first column is right": lambda x: with_noise_in(x, np.s_[:, 1:]),
    "lie in [20:32, 8:16]": lambda x: with_noise_in(x, np.s_[20:, 8:16]),
    "Nearly every element": lambda x: with_noise_in(x, np.s_[:]),
}


@pytest.mark.parametrize("phrase", MARKS)
def test_a_common_mistake_is_known_by_its_mark(phrase):
    assert phrase in cause_of(MARKS[phrase](MATRIX), MATRIX, [], {})


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "uint64", "bool"])
@pytest.mark.parametrize("shape", [(), (1,), (5,), (40,), (16, 16), (17, 33), (2, 3, 4)])
def test_any_wrong_output_gets_some_hint(shape, dtype):
    random = np.random.default_rng(0)
    wanted = np.array(random.integers(0, 3, shape), dtype)
    operands = [random.integers(0, 3, (side, 16)) for side in shape]
    for output in (np.array(wanted == 0, dtype), np.array(np.full(shape, 0.5), dtype)):
        assert cause_of(output, wanted, operands, {})


def test_nans_and_the_signs_of_zeros_are_told_apart():
    wanted = np.float32([0, np.nan, 1, 2])
    assert "signs of zeros" in cause_of(np.float32([-0.0, np.nan, 1, 2]), wanted, [], {})
    assert "[3:4]" in cause_of(np.float32([0, np.nan, 1, np.nan]), wanted, [], {})
