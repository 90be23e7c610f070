"""The views of a profile whose pipes, memories and cores are not those of a vector-only launch."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import ascendsim
from mixed_profile import AIC, mixed_profile
from profile_views import page_data, page_words, views_of


def test_the_summary_takes_pipes_and_memories_from_the_profile():
    profile = mixed_profile()
    assert (profile.cores, profile.blocks) == (6, 2)
    assert profile.pipe_cycles == {
        "AIC.S": 0,
        "AIC.MTE2": 500,
        "AIC.MTE1": 200,
        "AIC.M": 3500,
        "AIC.FIX": 300,
        "AIV.V": 500,
        "AIV.MTE3": 350,
        "AIV.S": 0,
    }
    assert profile.pipe_shares["AIC.M"] == pytest.approx(3500 / 4530)
    assert profile.bottleneck == "cube"
    title, *lines = str(profile).splitlines()
    rows = dict(line.split(maxsplit=1) for line in lines)
    assert title == "mixed on 2 blocks (1 AIC + 2 AIV) of Ascend950PR_9589"
    assert rows["AIC.MTE1"].endswith("4% busy, L1 to L0")
    assert rows["L1"] == "32,768 of 524,288 bytes"
    assert rows["L0B"] == "0 of 65,536 bytes"
    assert rows["bottleneck"] == "the cube unit"
    assert profile.ub_used_bytes == 8192


def test_the_critical_path_follows_a_flag_to_another_core():
    explanation = mixed_profile().explain()
    assert explanation.core == 5
    assert explanation.critical_path == [
        ("mixed.py:3", "mmad on AIC.M", 4000),
        ("mixed.py:7", "gelu on AIV.V", 600),
        ("mixed.py:1", "copy_in on AIC.MTE2", 500),
        ("mixed.py:8", "copy_out on AIV.MTE3", 350),
        ("mixed.py:4", "fixpipe on AIC.FIX", 300),
        ("mixed.py:2", "load_data on AIC.MTE1", 200),
        ("between cores", "flag latency", 100),
        ("between pipes", "flag latency", 40),
    ]
    assert explanation.idle[0] == (
        "AIV.V",
        "cross-core flag 4 (wait), from AIC.FIX of core 3",
        5130,
    )
    hot = [(line.pipe, line.calls, line.cycles) for line in explanation.hot_lines[:3]]
    assert hot == [("AIC.M", 1, 3500), ("AIC.MTE2", 1, 500), ("AIV.V", 1, 500)]


def test_each_core_is_drawn_with_its_own_pipes(tmp_path):
    profile = mixed_profile()
    *lanes, scale = profile.timeline(3, width=40).splitlines()
    assert [lane.split()[0] for lane in lanes] == ["S", "MTE2", "MTE1", "M", "FIX"]
    assert lanes[3].count("█") > 30
    assert "core 3 (AIC of block 1)" in scale
    assert [lane.split()[0] for lane in profile.timeline().splitlines()[:-1]] == ["V", "MTE3", "S"]

    profile.save_svg(tmp_path / "cube.svg", core=0)
    bars = ElementTree.parse(tmp_path / "cube.svg").findall("{*}path")
    assert [bar.get("fill") for bar in bars] == [pipe.colour for pipe in AIC.pipes]
    assert [bar.get("d").count("M") for bar in bars] == [0, 1, 1, 1, 1]
    with pytest.raises(ValueError, match="no core 6"):
        profile.save_svg(tmp_path / "none.svg", core=6)

    html = profile.html()
    assert "L1 map L0A map L0B map L0C map UB map" in " ".join(page_words(html))
    assert page_data(html)["runs"][0]["roofline"]["peak"] == 2 * 4


def test_the_perfetto_trace_gives_each_pipe_of_each_core_a_thread(tmp_path):
    mixed_profile().save_perfetto(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    threads = [event for event in events if event["name"] == "thread_name"]
    names = {thread["tid"]: thread["args"]["name"] for thread in threads}
    assert len(names) == len(threads) == 2 * (4 + 2 + 2)
    assert {names[event["tid"]] for event in events if event["name"] == "mmad"} == {"M"}
    assert {names[event["tid"]] for event in events if event["name"] == "gelu"} == {"V"}


def records(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_msprof_files_fill_the_cube_columns(tmp_path):
    folder = mixed_profile().save_msprof(tmp_path)
    (basic,) = records(folder / "OpBasicInfo.csv")
    assert (basic["Op Type"], basic["Block Dim"]) == ("mix", "2")
    rows = records(folder / "PipeUtilization.csv")
    assert [row["block_id"] for row in rows] == list("000111")
    assert [row["sub_block_id"] for row in rows] == ["cube0", "vector0", "vector1"] * 2
    assert rows[3]["aic_cube_time(us)"] == f"{4000 / 1650:.6f}"
    assert rows[3]["aic_fixpipe_ratio"] == f"{300 / 5030:.6f}"
    assert rows[3]["aiv_vec_ratio"] == rows[3]["aic_mte3_ratio"] == "NA"
    assert rows[5]["aiv_vec_time(us)"] == f"{600 / 1650:.6f}"
    assert rows[5]["aic_cube_ratio"] == "NA"
    events = json.loads((folder / "simulator" / "trace.json").read_text())["traceEvents"]
    waits = {(x["pid"], x["tid"]) for x in events if x["name"] == "WAIT_FLAG"}
    assert {("core1.cubecore0", "CUBE"), ("core1.veccore1", "VECTOR")} <= waits


def test_it_is_saved_whole(tmp_path):
    profile = mixed_profile()
    profile.save(tmp_path / "saved")
    again = ascendsim.load_profile(tmp_path / "saved")
    assert again.group == profile.group
    assert views_of(again) == views_of(profile)


def test_a_pinned_file_of_format_2_keeps_its_meaning():
    """The file holds the numbers and names of the enums, so this fails if one of them changes."""
    pinned = ascendsim.load_profile(Path(__file__).parents[1] / "data" / "format_2_mixed.profile")
    profile = mixed_profile()
    assert pinned.group == profile.group
    assert pinned.trace.events.tolist() == profile.trace.events.tolist()
    assert pinned.explain().critical_path == profile.explain().critical_path
    assert pinned.memory_maps == profile.memory_maps
    assert pinned.warnings == profile.warnings
