"""The lessons run and say what is so, and their solutions pass."""

import inspect
import re
import sys
from pathlib import Path

import jupytext
import pytest
from jupyter_client.manager import run_kernel

from course import solutions, solutions_part_two
from course_bench import COURSE, LESSONS, lesson

ANSWERS = solutions.ANSWERS | solutions_part_two.ANSWERS


@pytest.mark.parametrize("number", LESSONS)
def test_the_stub_fails_kindly_and_the_solution_passes(number):
    exercise = lesson(number)["exercise"]
    _, heading, unanswered = lesson(number)["printed"].rpartition(f"{exercise.title}: not yet")
    assert heading
    assert ("Fix:" if number == 5 else "Your turn") in unanswered

    grade = exercise.check(ANSWERS[number])
    assert grade, str(grade)
    assert "Warning" not in grade.text


@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_is_a_notebook_and_its_picture_is_current(number):
    cells = jupytext.read(LESSONS[number]).cells
    assert {cell.cell_type for cell in cells} == {"markdown", "code"}
    saved = (COURSE / "pictures" / f"{number:02}.svg").read_text("utf-8")
    assert lesson(number)["picture"]._repr_svg_() == saved


def test_a_lesson_draws_in_a_notebook_and_grades_an_answer_from_a_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    paths = [str(Path(folder).resolve()) for folder in sys.path]
    cells = [cell.source for cell in jupytext.read(LESSONS[14]).cells if cell.cell_type == "code"]
    setup = f"import sys; sys.path[:0] = {paths!r}"
    helpers = "from ascendsim_kernels.matmul_steps.moves import *"
    answer = inspect.getsource(solutions_part_two.transposing).replace("transposing", "answer")
    slipped = answer.replace("dst_stride=n)", "dst_stride=80)")
    profiled = "print(profile.explain().critical_path[0].where)"

    messages = []
    with run_kernel(kernel_name="python3", cwd=tmp_path) as client:
        for code in (setup, *cells, helpers, answer, cells[-1], slipped, cells[-1], profiled):
            client.execute_interactive(code, output_hook=messages.append, timeout=120)

    contents = [message["content"] for message in messages]
    assert not [content for content in contents if "traceback" in content]
    timeline, layout = [x["data"]["image/svg+xml"] for x in contents if "data" in x]
    assert "MTE1" in timeline
    assert "fractal 1" in layout
    printed = "".join(content.get("text", "") for content in contents)
    assert re.findall("on the way: (not yet|passed)", printed) == ["not yet", "passed", "not yet"]
    slipped_cell = len(cells) + 5
    last_line = len(slipped.splitlines())
    assert printed.count(f"Cell In[{slipped_cell}]:{last_line}") == 2  # The hint, and the error.
    assert re.fullmatch(r"Cell In\[2\]:\d+", printed.splitlines()[-1])


def test_the_folders_that_the_capstones_name_exist():
    for number in (12, 20):
        (folder,) = re.findall(r"`(\S*ascendsim_kernels/\w+)`", LESSONS[number].read_text("utf-8"))
        assert (COURSE.parents[1] / folder).is_dir()


def test_the_readme_lists_every_lesson_by_its_title():
    listed = re.findall(r"\| \[(.*?)\]\((\d.*?)\)", (COURSE / "README.md").read_text("utf-8"))
    titles = [re.search("# # (.*)", path.read_text("utf-8"))[1] for path in LESSONS.values()]
    assert listed == list(zip(titles, (path.name for path in LESSONS.values()), strict=True))


@pytest.mark.parametrize("number", [14, 15, 18, 19])
def test_a_cube_lessons_own_kernel_is_right(number):
    assert "differ" not in lesson(number)["printed"]
    assert "equal" in lesson(number)["printed"]


@pytest.mark.parametrize("number", [15, 16, 18, 20])
def test_each_run_of_a_picture_beats_the_one_before(number):
    cycles = [run.cycles for run in lesson(number)["picture"].runs.values()]
    assert cycles == sorted(set(cycles), reverse=True)


def test_a_small_l2_costs_time_and_traffic():
    large, small = lesson(17)["picture"].runs.values()
    assert large.traffic.hbm_read_bytes == 8 * 1024 * 1024  # Each operand, once.
    assert small.traffic.hbm_read_bytes > 4 * large.traffic.hbm_read_bytes
    assert small.cycles > 1.3 * large.cycles


def test_the_matmul_goes_from_naive_to_over_90_percent_of_peak_beside_the_vendors():
    rows = re.findall(r"^\d_\w+ +\S+ +(\S+)% +(\d+) ", lesson(20)["printed"], re.MULTILINE)
    simulated_percents = [float(percent) for percent, _ in rows]
    whole_us = [int(time_us) for _, time_us in rows]
    assert len(whole_us) == 6
    assert whole_us == sorted(set(whole_us), reverse=True)
    for number, published_us in lesson(20)["PUBLISHED_US"].items():
        assert whole_us[number] == pytest.approx(published_us, rel=0.15)
    assert simulated_percents[0] < 1
    assert simulated_percents[-1] > 90
