import runpy
from functools import cache, partial
from pathlib import Path

import jupytext
import pytest

import ascendsim
from ascendsim import asc
from ascendsim_kernels.tiles import on_one_tile
from course import solutions as s

LESSONS = dict(
    enumerate(sorted((Path(__file__).parents[1] / "examples" / "course").glob("[0-9]*.py")), 1)
)


def thrice(function):
    return partial(on_one_tile[1], compute=lambda y, x: [function(y, x) for _ in range(3)])


def row_by_row(y, x):
    for row in range(128):
        asc.reduce_max(x[256 * row :], x[256 * row :], x, 256)
        y.set_value(row, x.get_value(256 * row))


SLOW = {
    1: partial(s.ANSWERS[1], tile_size=512),
    2: partial(s.ANSWERS[2], tile_size=8192),
    3: partial(s.ANSWERS[3], tile_size=4096),
    4: partial(s.with_barriers[1], compute=s.square, tile_size=63488),
    5: partial(s.with_barriers[1], compute=asc.relu, tile_size=16384),
    6: partial(s.ANSWERS[6], buffers=1, tile_size=31744),
    7: partial(s.with_queues[8], compute=s.add_three, tile_size=8192, buffers=2),
    8: thrice(s.polynomial),
    9: partial(on_one_tile[1], compute=row_by_row),
    10: thrice(s.quantise),
    11: lambda y, x: on_one_tile[1](y, x, lesson(11)["one_at_a_time"]),
    12: partial(s.tuned, rows_per_tile=2),
}


@cache
def lesson(number):
    return runpy.run_path(str(LESSONS[number]), run_name="__main__")


@pytest.mark.parametrize("number", LESSONS)
def test_the_stub_fails_kindly_the_solution_passes_and_a_slow_answer_gets_a_hint(number, capsys):
    exercise, printed = lesson(number)["exercise"], capsys.readouterr().out
    assert f"{exercise.title}: not yet" in printed
    assert ("Fix:" if number == 5 else "Your turn") in printed.rpartition("not yet")[2]

    assert (grade := exercise.check(s.ANSWERS[number])), str(grade)

    slow = exercise.check(SLOW[number])
    assert (slow.safe, slow.correct, slow.fast) == (True, True, False), str(slow)
    assert "of the critical path is" in slow.text
    assert lesson(number)["picture"]._repr_svg_() == (
        LESSONS[number].parent / "pictures" / f"{number:02}.svg"
    ).read_text("utf-8")
    assert {cell.cell_type for cell in jupytext.read(LESSONS[number]).cells} == {"markdown", "code"}


def test_wrong_values_and_crashes_are_graded_not_raised():
    exercise = ascendsim.Exercise("Negate", [ascendsim.sample(64, "float32")], lambda x: -x, 10_000)
    wrong = exercise.check(s.ANSWERS[3])
    assert (wrong.safe, wrong.correct, bool(wrong)) == (True, False, False)
    assert "elements differ" in wrong.text
    assert "ZeroDivisionError" in exercise.check(lambda y, x: 1 / 0).text
    assert "no kernel" in exercise.check(lambda y, x: y.__setitem__(..., -x)).text
