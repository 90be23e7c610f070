"""The lessons run, their solutions pass, and their exercises catch the likely wrong answers."""

import contextlib
import inspect
import io
import runpy
from functools import cache, partial
from pathlib import Path

import jupytext
import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim_kernels.rms_norm_steps import STEPS, Step, rms_norm_quant_step
from ascendsim_kernels.tiles import on_one_tile
from course import solutions

COURSE = Path(__file__).parents[2] / "examples" / "course"
LESSONS = dict(enumerate(sorted(COURSE.glob("[0-9]*.py")), 1))

# A grade's (safe, correct, fast).
UNSAFE = (False, None, None)
WRONG = (True, False, None)
SLOW = (True, True, False)
REFUSED = (None, None, None)

BARRIER = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)"
ROW_LOOP = "for row in asc.range(128):"
FIRST_MAX = "reg.max(largest, parts[0], parts[1], every)"
RUNNING_MAX = f"reg.max(parts[0], parts[0], largest, every); {FIRST_MAX}"

# For each lesson: its solution, and slips in it. A slip has a name, the grade that it deserves,
# and the pieces of the solution's text that it replaces.
SLIPS = {
    (1, solutions.negate): [
        ("no barrier after the load", UNSAFE, {f"{BARRIER}  # V waits": "# V waits"}),
        ("no barrier before the store", UNSAFE, {f"{BARRIER}  # The store": "# The store"}),
        ("negates a part", WRONG, {"neg(tile, tile, 2048)": "neg(tile, tile, 512)"}),
        ("abs for neg", WRONG, {"asc.neg": "asc.abs"}),
    ],
    (2, solutions.double): [
        ("always loads the first tile", WRONG, {"x_gm[start:]": "x_gm"}),
        ("adds for muls", WRONG, {"asc.muls": "asc.adds"}),
        ("buffer sized in elements", UNSAFE, {"4 * tile_size": "tile_size"}),
        ("no barrier after the store", UNSAFE, {f"{BARRIER}  # The next": "# The next"}),
        ("small tiles", SLOW, {"32768": "8192"}),
    ],
    (3, solutions.absolute): [
        ("skips the tail", UNSAFE, {"range(0, size,": "range(0, size - tile_size,"}),
        ("full tile on the tail", UNSAFE, {"min(tile_size, size - start)": "tile_size"}),
        ("computes whole blocks only", WRONG, {"tile, count)": "tile, count // 8 * 8)"}),
        ("small tiles", SLOW, {"16384": "4096"}),
    ],
    (4, solutions.square): [
        ("never frees", UNSAFE, {"x_queue.free_tensor(source)": "pass"}),
        ("x from a VECOUT queue", UNSAFE, {"VECIN": "VECOUT"}),
        ("add for mul", WRONG, {"asc.mul": "asc.add"}),
        ("small tiles", SLOW, {"30720": "4096"}),
    ],
    (5, solutions.relu): [
        ("guards only source", UNSAFE, {"sync(asc.HardEvent.MTE3_V)": "pass"}),
        ("guards only result", UNSAFE, {"sync(asc.HardEvent.V_MTE2)": "pass"}),
        ("a flag the wrong way round", UNSAFE, {"V_MTE2": "MTE2_V"}),
        ("a barrier", SLOW, {"sync(asc.HardEvent.MTE3_V)": BARRIER}),
    ],
    (6, solutions.reciprocal): [
        ("still the lesson's sqrt", WRONG, {"asc.reciprocal": "asc.sqrt"}),
        ("more than UB holds", UNSAFE, {"15360": "16384"}),
        ("forgets the tail", UNSAFE, {"min(tile_size, size - start)": "tile_size"}),
        ("one large buffer", SLOW, {"15360": "31744", "buffers = 2": "buffers = 1"}),
    ],
    (7, solutions.add_three): [
        ("one tile for each core", UNSAFE, {"first, size, stride": "first, first + 1"}),
        ("all cores start at 0", UNSAFE, {"asc.get_block_idx() * tile_size": "0"}),
        ("loads its first tile each time", WRONG, {"x_gm[start:]": "x_gm[first:]"}),
        ("small tiles", SLOW, {"8192": "1024"}),
    ],
    (8, solutions.polynomial): [
        ("overwrites x", WRONG, {"adds(total, value": "adds(value, value", "total": "value"}),
        ("always loads the first register", WRONG, {"x[start:]": "x"}),
        ("a mask of 16 lanes", UNSAFE, {"asc.float32, left": "asc.float32, 16"}),
        ("16 lanes a trip", SLOW, {"16384, 64": "16384, 16", "float32, left": "float32, 16"}),
    ],
    (9, solutions.row_maxima): [
        (
            "never resets the maximum",
            WRONG,
            {ROW_LOOP: f"reg.duplicate(largest, -1e30)\n    {ROW_LOOP}", FIRST_MAX: RUNNING_MAX},
        ),
        ("starts each row from 0", WRONG, {FIRST_MAX: f"reg.duplicate(largest, 0); {RUNNING_MAX}"}),
        ("skips the last register", WRONG, {"parts[3]": "parts[2]"}),
        ("skips the last lane", WRONG, {"create_mask(asc.float32": "update_mask(asc.float32, 63"}),
        ("never reduces", WRONG, {"reg.reduce_max(largest, largest, every)": "pass"}),
    ],
    (10, solutions.quantise): [
        ("rounds to nearest twice", WRONG, {"CAST_ODD": "CAST_RINT"}),
        ("multiplies by the inverse", WRONG, {"0.7": "1 / 0.7", "reg.div": "reg.mul"}),
        ("takes ties away from zero", WRONG, {"CAST_RINT": "CAST_ROUND"}),
        ("truncates", WRONG, {"CAST_RINT": "CAST_TRUNC"}),
    ],
    (11, solutions.pack): [
        ("drops the sign", WRONG, {"0xFFFFE000": "0x7FFFE000"}),
        ("keeps the low bits", WRONG, {"0xFFFFE000": "0xFFFFFFFF"}),
        ("swaps the words", WRONG, {"(low, high)": "(high, low)"}),
        ("steps y as it steps x", UNSAFE, {"2 * start :": "start:"}),
    ],
    (12, solutions.tuned): [
        ("small tiles", SLOW, {'tile": 8': 'tile": 4'}),
        ("one buffer", SLOW, {'"buffers": 2': '"buffers": 1'}),
        ("more than UB holds", REFUSED, {'tile": 8': 'tile": 64'}),
        ("swaps gamma and scales", WRONG, {"x, gamma, scales, tiling": "x, scales, gamma, tiling"}),
    ],
}


@cache
def lesson(number):
    """The lesson's variables, and under "printed" its output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        variables = runpy.run_path(str(LESSONS[number]), run_name="__main__")
    return variables | {"printed": output.getvalue()}


def verdict(grade):
    return grade.safe, grade.correct, grade.fast


def answer_with_a_slip(number, solution, replacements, folder):
    right = inspect.getsource(solution)
    slipped = right
    for old, new in replacements.items():
        assert old in slipped
        slipped = slipped.replace(old, new)
    path = folder / "slipped.py"
    path.write_text(inspect.getsource(solutions).replace(right, slipped), "utf-8")
    return runpy.run_path(str(path))["ANSWERS"][number]


@pytest.mark.parametrize("number", LESSONS)
def test_the_stub_fails_kindly_and_the_solution_passes(number):
    exercise = lesson(number)["exercise"]
    _, heading, unanswered = lesson(number)["printed"].rpartition(f"{exercise.title}: not yet")
    assert heading
    assert ("Fix:" if number == 5 else "Your turn") in unanswered

    grade = exercise.check(solutions.ANSWERS[number])
    assert grade, str(grade)


@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_is_a_notebook_and_its_picture_is_current(number):
    cells = jupytext.read(LESSONS[number]).cells
    assert {cell.cell_type for cell in cells} == {"markdown", "code"}
    saved = (COURSE / "pictures" / f"{number:02}.svg").read_text("utf-8")
    assert lesson(number)["picture"]._repr_svg_() == saved


@pytest.mark.parametrize(
    ("number", "solution", "deserved", "replacements"),
    [
        pytest.param(number, solution, deserved, replacements, id=f"{number}: {name}")
        for (number, solution), slips in SLIPS.items()
        for name, deserved, replacements in slips
    ],
)
def test_a_slip_in_the_solution_does_not_pass(number, solution, deserved, replacements, tmp_path):
    answer = answer_with_a_slip(number, solution, replacements, tmp_path)
    grade = lesson(number)["exercise"].check(answer)
    assert verdict(grade) == deserved, str(grade)
    assert ("of the critical path is" in grade.text) == (deserved == SLOW)


def capstone_grade(tiling):
    return lesson(12)["exercise"].check(partial(lesson(12)["answer"], tiling=tiling))


def test_the_capstone_is_solved_by_the_search_that_it_asks_for():
    grid = {"cores": (8,), "rows_per_tile": (2, 4, 8, 16), "buffers": (1, 2)}
    found = ascendsim.explore("rms_norm_quant_v3", grid, shape=(512, 2048), workers=1, verify=False)
    share_bytes = lesson(12)["UB_SHARE_BYTES"]
    fitting = [one for one in found.front if one.cores == 8 and one.ub_bytes <= share_bytes]
    assert capstone_grade(fitting[0].tiling)


@pytest.mark.parametrize("tiling", [{}, {"buffers": 1}, {"rows_per_tile": 16}])
def test_the_capstone_does_not_pass_untuned(tiling):
    grade = capstone_grade(tiling)
    assert not grade
    assert "your share is" in grade.text


def test_every_lesson_has_slips():
    assert [number for number, _ in SLIPS] == list(LESSONS)


@asc.jit
def with_barriers(y, x, compute, tile_size):
    tile = asc.LocalTensor(asc.float32, tile_size=tile_size)
    for start in range(0, x.size, tile_size):
        count = min(tile_size, x.size - start)
        asc.data_copy(tile, asc.GlobalTensor(x + start), count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        compute(tile, tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(asc.GlobalTensor(y + start), tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def square(y, x, count):
    asc.mul(y, x, x, count)


def row_by_row(y, x):
    for row in range(128):
        asc.reduce_max(x[256 * row :], x[256 * row :], x, 256)
        y.set_value(row, x.get_value(256 * row))


def quantise_three_times(y, x):
    for _ in range(3):
        solutions.quantise(y, x)


# Answers of another design than the solution's, which the budget is there to rule out.
SLOW_ANSWERS = {
    1: partial(with_barriers[1], compute=asc.neg, tile_size=512),
    4: partial(with_barriers[1], compute=square, tile_size=63488),
    7: solutions.add_three[8],
    9: partial(on_one_tile[1], compute=row_by_row),
    10: partial(on_one_tile[1], compute=quantise_three_times),
    11: lambda y, x: on_one_tile[1](y, x, lesson(11)["one_at_a_time"]),
}


@pytest.mark.parametrize("number", SLOW_ANSWERS)
def test_a_slow_answer_gets_a_hint(number):
    grade = lesson(number)["exercise"].check(SLOW_ANSWERS[number])
    assert verdict(grade) == SLOW, str(grade)
    assert "of the critical path is" in grade.text
    assert "first launch" not in grade.text  # Nothing in the answer can change that.


def test_wrong_values_and_crashes_are_graded_not_raised():
    x = ascendsim.sample(2048, "float32")
    exercise = ascendsim.Exercise("Keep", [x], lambda x: x, budget_cycles=10_000)

    def on_the_host(y, x):
        y[...] = x

    wrong = exercise.check(solutions.negate[1])
    assert verdict(wrong) == WRONG
    assert not wrong
    assert "elements differ" in wrong.text
    assert "ZeroDivisionError" in exercise.check(lambda y, x: 1 / 0).text
    assert "no kernel" in exercise.check(on_the_host).text


@pytest.mark.parametrize("number", range(len(STEPS)))
def test_a_step_of_your_own_handles_uneven_shares_and_a_short_last_tile(number):
    x = ascendsim.sample((17, 384), "float16") * np.arange(1, 18, dtype="float16")[:, None]
    gamma = ascendsim.sample(384, "float16", seed=1)
    cores = 1 if number < 2 else 3
    step = Step("mine", STEPS[number].kernel, cores)
    y, profile = rms_norm_quant_step(step, x, gamma, np.float16([20]), np.int8([-3]))

    wide = x.astype(float)
    rms = np.sqrt((wide * wide).mean(axis=1, keepdims=True) + 1e-6)
    exact = wide / rms * gamma * 20 - 3
    assert abs(y - exact).max() < (0.54 if number < 3 else 1.001)
    assert (profile.kernel, profile.cores) == ("rms_norm_quant/mine", cores)
