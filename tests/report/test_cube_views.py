"""The timelines, explanation and files of launches with cube cores."""

import csv
import json
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.report.causes import memory_waits
from ascendsim.report.page.roofline import roofline_of
from ascendsim.report.picture import _would_hide_idle_time
from cube_launches import attention, handed_over, launched, product
from profile_views import views_of

CUBE_PIPES = ["S", "MTE2", "MTE1", "M", "FIX"]
VECTOR_PIPES = ["S", "MTE2", "V", "MTE3"]
SEATS = {"AIC": CUBE_PIPES, "AIV0": VECTOR_PIPES, "AIV1": VECTOR_PIPES}
LANES = [f"{seat}.{pipe}" for seat, pipes in SEATS.items() for pipe in pipes]


@pytest.fixture(scope="module")
def mixed():
    """Its last core, the second vector core of block 1, has one more store than the others."""
    return launched(handed_over, blocks=2)


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
def after_the_other_block(y, x):
    if asc.ascend_is_aic() and asc.get_block_idx() == 0:
        asc.data_copy(
            asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, 4096), asc.GlobalTensor(x), 4096
        )
    asc.sync_all(is_aiv_only=False)
    if asc.ascend_is_aiv() and asc.get_block_idx() == 1:
        asc.data_copy(
            asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 0, 64), asc.GlobalTensor(x), 64
        )


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def nothing(y, x):
    pass


LAUNCHES = {
    "unit flags": lambda: product(512, 64, 512, cores=2, l0c_buffers=1, warm=False),
    "mutexes": lambda: product(200, 300, 100, cores=2, unit_flag=False),
    "attention": attention,
    "across blocks": lambda: launched(after_the_other_block, blocks=2),
    "nothing": lambda: launched(nothing, blocks=2),
}


def lanes_of(timeline):
    return [line.split()[0] for line in timeline.splitlines()[:-1]]


def test_a_timeline_shows_a_block_unless_a_core_is_asked_for(mixed, tmp_path):
    assert lanes_of(mixed.timeline()) == LANES
    assert "block 1" in mixed.timeline()
    assert "block 0" in mixed.timeline(block=0)
    assert lanes_of(mixed.timeline(3)) == CUBE_PIPES
    assert "core 5 (AIV1 of block 1)" in mixed.timeline(5)
    with pytest.raises(ValueError, match="no block 2"):
        mixed.timeline(block=2)
    with pytest.raises(ValueError, match="not both"):
        mixed.timeline(0, block=0)

    mixed.save_svg(tmp_path / "block.svg")
    picture = ElementTree.parse(tmp_path / "block.svg")
    assert [text.text for text in picture.findall("{*}text")][1:14] == LANES
    bars = [path.get("d").count("M") for path in picture.findall("{*}path")]
    assert bars == [1, 1, 2, 1, 1, 1, 0, 0, 1, 1, 0, 0, 2]


def test_a_dense_lane_is_drawn_as_high_as_it_is_busy(tmp_path):
    profile = product(1024, 4096, 512, cores=1)
    profile.save_svg(tmp_path / "dense.svg")
    paths = ElementTree.parse(tmp_path / "dense.svg").findall("{*}path")
    heights = re.findall(r"v-([\d.]+)", paths[CUBE_PIPES.index("MTE1")].get("d"))
    share = sum(map(float, heights)) / (170 * 14)
    assert share == pytest.approx(profile.pipe_shares["MTE1"], abs=0.01)
    assert share < 0.5


def test_the_explanation_follows_unit_flags_and_crosses_cores(mixed):
    explanation = mixed.explain()
    assert {part.where for part in explanation.idle} == set(LANES)
    idle = {(part.where, part.what) for part in explanation.idle}
    assert ("AIC.FIX", "unit flags (fixpipe), from AIC.M") in idle
    assert ("AIV0.MTE3", "cross-core id 4 (cross_core_wait_flag), from AIC.FIX") in idle
    path = {part.what: part.cycles for part in explanation.critical_path}
    steps = ["data_copy on AIC.MTE2", "load_data on AIC.MTE1", "fixpipe on AIC.FIX"]
    assert {*steps, "data_copy on AIV.MTE3"} < path.keys()
    # The Fixpipe does not wait for the Mmad's latency.
    assert path["mmad on AIC.M"] == pytest.approx(64 + mixed.device.cube_issue_cycles)
    crossing = ("between cores", "flag latency", mixed.device.cross_core_flag_cycles)
    assert pytest.approx(crossing) in explanation.critical_path


def test_a_wait_names_the_block_that_it_is_for():
    explanation = LAUNCHES["across blocks"]().explain()
    assert any(part.what.endswith("of block 0") for part in explanation.idle)
    assert "data_copy on AIC.MTE2" in [part.what for part in explanation.critical_path]


def test_a_copy_from_ub_to_l1_does_not_wait_for_memory():
    profile = attention()
    tables = profile.trace.tables
    explanation = profile.explain()
    core = profile.cores_in(profile.block_of(explanation.core))[1]
    copies = profile.trace.work_on(core, VECTOR_PIPES.index("MTE3"))
    stores = [x for x in copies if not tables.subjects[x["subject"]].startswith("weights")]
    assert 0 < len(stores) < len(copies)
    parts = memory_waits(profile, profile.block_of(core))
    (waiting,) = [part.cycles for part in parts if part.where == "AIV0.MTE3"]
    assert waiting < sum(store["end"] - store["start"] for store in stores)


@pytest.mark.parametrize("name", LAUNCHES)
def test_the_critical_path_accounts_for_every_cycle(name):
    profile = LAUNCHES[name]()
    path = profile.explain().critical_path
    assert sum(part.cycles for part in path) == pytest.approx(profile.core_cycles)


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_launch_is_saved_whole(name, tmp_path):
    profile = LAUNCHES[name]()
    profile.save(tmp_path / "saved")
    assert views_of(ascendsim.load_profile(tmp_path / "saved")) == views_of(profile)


def test_the_page_maps_the_memories_in_use_and_its_roofline_holds():
    profile = product(1024, 1024, 1024, warm=False)
    assert re.findall(r'class="memory">\n<div class="title">(\w+)', profile.html()) == [
        "L1",
        "L0A",
        "L0B",
        "L0C",
    ]
    roofline = roofline_of(profile)
    hbm, l2 = roofline.levels
    assert hbm.size_bytes == 2 * 2 * 1024**2
    assert l2.size_bytes > 3 * hbm.size_bytes
    for level in (hbm, l2):
        roof = min(roofline.peak, level.slope * 2 * 1024**3 / level.size_bytes)
        assert roof / 4 < roofline.rate < roof


def test_perfetto_has_every_pipe_and_an_arrow_to_each_vector_core(mixed, tmp_path):
    mixed.save_perfetto(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    threads = [event for event in events if event["name"] == "thread_name"]
    names = {thread["tid"]: thread["args"]["name"] for thread in threads}
    assert len(names) == len(threads)
    for core, pipes in enumerate([*SEATS.values()] * 2):
        assert set(pipes) <= {x["args"]["name"] for x in threads if x["pid"] == core + 1}

    def slice_around(point):
        own = [x for x in events if x["ph"] == "X" and x["tid"] == point["tid"]]
        (found,) = [x for x in own if x["ts"] < point["ts"] < x["ts"] + x["dur"]]
        return found["name"]

    starts = {event["id"]: event for event in events if event["ph"] == "s"}
    ends = [event for event in events if event["ph"] == "f"]
    assert [(starts[end["id"]]["pid"], end["pid"]) for end in ends] == [
        (1, 2),
        (1, 3),
        (4, 5),
        (4, 6),
    ]
    for end in ends:
        start = starts[end["id"]]
        assert (slice_around(start), names[start["tid"]]) == ("cross_core_set_flag", "FIX flags")
        assert (slice_around(end), names[end["tid"]]) == ("cross_core_wait_flag", "MTE3 flags")
        flag_us = mixed.device.cross_core_flag_cycles / 1650
        assert end["ts"] - start["ts"] == pytest.approx(flag_us, abs=0.002)


def records(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_msprof_fills_the_columns_of_each_kind_of_core(mixed, tmp_path):
    folder = mixed.save_msprof(tmp_path)
    (basic,) = records(folder / "OpBasicInfo.csv")
    assert (basic["Op Type"], basic["Block Dim"], basic["Mix Block Dim"]) == ("mix", "2", "4")
    rows = records(folder / "PipeUtilization.csv")
    assert [row["block_id"] for row in rows] == list("000111")
    assert [row["sub_block_id"] for row in rows] == ["cube0", "vector0", "vector1"] * 2
    cube = rows[3]
    assert cube["aic_cube_time(us)"] == f"{(64 + 2 + 90) / 1650:.6f}"
    mte1_seconds = (2 * 8192 / 256 + 27) / 1650e6
    assert cube["aic_mte1_active_bw(GB/s)"] == f"{2 * 8192 / 2**30 / mte1_seconds:.6f}"
    assert cube["aiv_vec_ratio"] == cube["aic_mte3_ratio"] == rows[5]["aic_cube_ratio"] == "NA"

    events = json.loads((folder / "simulator" / "trace.json").read_text())["traceEvents"]
    waits = {(x["pid"], x["tid"]) for x in events if x["name"] == "WAIT_FLAG"}
    assert {("core1.cubecore0", "CUBE"), ("core1.veccore1", "MTE3")} <= waits
    # Its unit flags are no instructions of their own.
    spots = records(folder / "simulator" / "core1.cubecore0" / "core1.cubecore0_instr_exe.csv")
    calls = Counter({(spot["instr"], spot["pipe"]): int(spot["call_count"]) for spot in spots})
    assert calls["mmad", "CUBE"] == calls["fixpipe", "FIXP"] == 1


def test_msprof_knows_a_cube_only_launch(tmp_path):
    folder = product(256, 64, 256, cores=2).save_msprof(tmp_path)
    (basic,) = records(folder / "OpBasicInfo.csv")
    assert (basic["Op Type"], basic["Block Dim"], basic["Mix Block Dim"]) == ("cube", "2", "NA")
    homes = sorted(path.name for path in (folder / "simulator").iterdir())
    assert homes == ["core0.cubecore0", "core1.cubecore0", "trace.json"]


def test_a_few_hundred_steps_with_narrow_gaps_are_not_drawn_as_a_full_bar():
    work = np.zeros(300, [("start", float), ("end", float)])
    work["start"] = 3 * np.arange(300)
    work["end"] = work["start"] + 2
    assert _would_hide_idle_time(work, px_per_cycle=0.5)
    assert not _would_hide_idle_time(work, px_per_cycle=2)
