"""Runs the course's lessons, and puts slips into their solutions."""

import contextlib
import inspect
import io
import re
import runpy
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

COURSE = Path(__file__).parents[2] / "examples" / "course"
LESSONS = dict(enumerate(sorted(COURSE.glob("[0-9]*.py")), 1))

# A grade's (safe, correct, fast).
PASSED = (True, True, True)
UNSAFE = (False, None, None)
WRONG = (True, False, None)
SLOW = (True, True, False)
REFUSED = (None, None, None)


class Slip(NamedTuple):
    """The grade that it deserves, words that name its cause, and the text that it replaces."""

    name: str
    deserved: tuple
    cause: str
    replacements: dict


@cache
def lesson(number):
    """The lesson's variables, and under "printed" its output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        variables = runpy.run_path(str(LESSONS[number]), run_name="__main__")
    return variables | {"printed": output.getvalue()}


def verdict(grade):
    return grade.safe, grade.correct, grade.fast


def each_slip(slips):
    """Parametrises a test over {(a lesson's number, its solution): slips in that solution}."""
    cases = [
        pytest.param(number, solution, slip, id=f"{number}: {slip.name}")
        for (number, solution), its_slips in slips.items()
        for slip in its_slips
    ]
    return pytest.mark.parametrize(("number", "solution", "slip"), cases)


def grade_with_a_slip(number, solution, slip, folder):
    right = inspect.getsource(solution)
    slipped = right
    for old, new in slip.replacements.items():
        assert old in slipped
        slipped = slipped.replace(old, new)
    module = Path(inspect.getsourcefile(inspect.unwrap(solution))).read_text("utf-8")
    path = folder / "slipped.py"
    path.write_text(module.replace(right, slipped), "utf-8")
    answer = runpy.run_path(str(path))["ANSWERS"][number]
    return lesson(number)["exercise"].check(answer)


def assert_names_the_cause(grade, slip):
    assert verdict(grade) == slip.deserved, str(grade)
    assert slip.cause in grade.text
    assert "What is special there" not in grade.text
    # An error that names lines names one of the student's, and not only shipped ones.
    files = re.findall(r"  (\w+\.py):\d+  ", grade.text)
    assert not files or "slipped.py" in files
    # A slow answer also hears what its profile says, and always in the budget's unit.
    assert ("of the critical path is" in grade.text) == (slip.deserved == SLOW)
    assert "µs" not in grade.text
