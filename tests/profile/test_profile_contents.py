"""What a profile tells (the launch's warnings) and what it keeps to itself (the user's folders)."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.profile.paths import shareable_paths
from ascendsim.run.core import current
from ascendsim_isa.source import here
from profile_views import page_words, views_of
from saved_files import pack, unpack

KERNEL = """
from ascendsim import asc

def fill(tile):
    asc.duplicate(tile, 1.0, 64)

@asc.jit
def kernel(other_fill):
    scratch = asc.TBuf()
    asc.TPipe().init_buffer(scratch, 256)
    fill(scratch.get(asc.float32))
    other_fill(scratch.get(asc.float32))
"""


def written_at(path):
    path.parent.mkdir(parents=True)
    path.write_text(KERNEL)
    return runpy.run_path(str(path))


def everything_written(profile, path):
    profile.save(path)
    return json.dumps([views_of(profile), unpack(path)[0], profile.html()])


def test_no_file_holds_an_absolute_path(tmp_path, monkeypatch):
    mine = written_at(tmp_path / "wang_li" / "work" / "src" / "kernel.py")
    theirs = written_at(tmp_path / "wang_li" / "library" / "kernel.py")
    monkeypatch.chdir(tmp_path / "wang_li" / "work")
    profile = mine["kernel"][1](theirs["fill"])
    assert {line.path for line in profile.trace.tables.lines} == {"src/kernel.py", "kernel.py"}
    written = everything_written(profile, tmp_path / "saved")
    assert "src/kernel.py:5" in written
    assert "wang_li" not in written


@pytest.mark.parametrize("path", ["/home/wang_li/record.py", r"C:\Users\wang_li\record.py"])
def test_the_absolute_paths_of_format_1_are_not_passed_on(path, tmp_path):
    header, events = unpack(Path(__file__).parents[1] / "data" / "format_1" / "flags.profile")
    for line in header["tables"]["lines"] + header["tables"]["listing"]:
        line[0] = path
    pack(tmp_path / "old", header, events)
    written = everything_written(ascendsim.load_profile(tmp_path / "old"), tmp_path / "saved")
    assert "record.py:" in written
    assert "wang_li" not in written


def test_shared_paths_stay_apart_and_never_climb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = ["/a/k.py", "/b/k.py", "/a/k.py", f"{tmp_path}/../wang_li/m.py", "<string>"]
    assert list(shareable_paths(paths).values()) == ["k.py", "(2)/k.py", "m.py", "<string>"]
    monkeypatch.chdir("/")
    assert shareable_paths(["/home/wang_li/k.py"]) == {"/home/wang_li/k.py": "k.py"}


@asc.jit
def doubtful():
    current().launch.warn("this <b>may</b> differ \x1b[2J", here(1))


def test_warnings_are_listed_once_and_saved(tmp_path):
    with pytest.warns(ascendsim.KernelWarning):
        profile = doubtful[3]()
    profile.save(tmp_path / "saved")
    for shown in (profile, ascendsim.load_profile(tmp_path / "saved")):
        (warning,) = shown.summary()["warnings"]
        place, text = warning.split(": ")
        assert place.startswith("test_profile_contents.py:")
        assert text == "this <b>may</b> differ \x1b[2J"
        last_row = str(shown).splitlines()[-1].split(maxsplit=1)
        assert last_row == ["warning", rf"{place}: this <b>may</b> differ \x1b[2J"]
        assert f"warning {place}: this &lt;b&gt;may" in " ".join(page_words(shown.html()))


def test_odd_notes_and_a_launch_of_no_cycles_are_saved(tmp_path):
    @asc.jit
    def nothing():
        pass

    free = ascendsim.device(launch_cycles=0, launch_cycles_per_core=0)
    with ascendsim.Simulator(free, warm=True):
        profile = nothing[1]()
    profile.notes["rows"] = np.int64(12)
    profile.notes["file"] = "caf\udce9.bin"  # As Python holds a file name that is not UTF-8.
    profile.save(tmp_path / "saved")
    profile.save_html(tmp_path / "page.html")
    again = ascendsim.load_profile(tmp_path / "saved")
    assert again.cycles == 0
    assert str(again) == str(profile)
    assert views_of(again)["summary"]["hbm_tb_s"] == 0
