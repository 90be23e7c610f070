"""Files of format 2 as they were saved at several times. Never make them again."""

import gzip
import json
from pathlib import Path

import pytest

import ascendsim
from ascendsim.profile.trace import Kind, Reason
from command import ascendsim_command
from profile_views import lasting, views_of
from saved_files import unpack

DATA = Path(__file__).parents[1] / "data"


def test_a_file_from_before_the_cube_gives_the_views_that_it_gave():
    """It is of a small softmax. The other file holds what the code that saved it showed."""
    path = DATA / "format_2_vector.profile"
    assert not {"cube_work", "working_cycles"} & unpack(path)[0].keys()
    expected = json.loads(gzip.decompress((DATA / "format_2_vector.json.gz").read_bytes()))
    profile = ascendsim.load_profile(path)
    # A title lists where the device differs from today's part, whose constants may be refitted.
    expected["text"] = expected["text"].replace(profile.device.name, profile.device.label)
    assert lasting(views_of(profile)) == lasting(expected)
    assert profile.operations == 0


def test_views_take_the_order_of_pipes_from_the_file():
    """This one was written by hand, with pipes in an order that no launch has, and no cube work."""
    profile = ascendsim.load_profile(DATA / "format_2_mixed.profile")
    assert list(profile.pipe_cycles.items())[-3:] == [
        ("AIV.V", 500),
        ("AIV.MTE3", 350),
        ("AIV.S", 0),
    ]
    assert profile.warnings == ["mixed.py:3: a warning"]
    assert profile.used_bytes("L1") == 32768
    assert profile.explain().critical_path == [
        ("mixed.py:3", "mmad on AIC.M", 4000),
        ("mixed.py:7", "gelu on AIV.V", 600),
        ("mixed.py:1", "copy_in on AIC.MTE2", 500),
        ("mixed.py:8", "copy_out on AIV.MTE3", 350),
        ("mixed.py:4", "fixpipe on AIC.FIX", 300),
        ("mixed.py:2", "load_data on AIC.MTE1", 200),
        ("between cores", "flag latency", 100),
        ("between pipes", "flag latency", 40),
    ]


def test_a_mixed_launch_keeps_its_meaning():
    """It is of `handed_over` on two blocks. The file holds the numbers of the enums."""
    profile = ascendsim.load_profile(DATA / "format_2_cube.profile")
    assert profile.operations == 2 * 2 * 64**3
    assert profile.peak_tops == pytest.approx(432.5, abs=0.1)
    names = profile.trace.tables.names
    events = {(names[x["name"]], x["kind"], x["reason"]) for x in profile.trace.events}
    assert {
        ("mmad", Kind.CUBE, Reason.NONE),
        ("fixpipe", Kind.WAIT, Reason.UNIT_FLAG),
        ("cross_core_set_flag", Kind.SIGNAL, Reason.CROSS_CORE_FLAG),
    } < events


def test_the_command_sets_a_mixed_profile_beside_a_vector_one(tmp_path):
    files = [DATA / "format_2_cube.profile", DATA / "format_2_vector.profile"]
    page = tmp_path / "both.html"
    shown = ascendsim_command("report", *files, "--timeline", "--explain", "--html", page).stdout
    for words in ("of the peak of 433", "AIV1.MTE3", "Idle time on block 1", "Idle time on core"):
        assert words in shown
    assert page.read_text("utf-8").count('<svg class="timeline"') == 2
    assert "format_2_cube.profile against format_2_vector.profile" in page.read_text("utf-8")
