import csv
import json
import os
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import ascendsim
from ascendsim.profile.result import Change
from vector_launches import SCRIPT, add, named


def test_advice_matches_what_the_change_gives():
    single = add(buffers=1)
    (advice,) = [x for x in single.advice if x.change is Change.MORE_BUFFERS]
    assert advice.duration_us == pytest.approx(add(buffers=2).duration_us, rel=0.01)
    assert "overlap 0% of the time; with 2 buffers" in advice.text


def test_idle_and_busy_time_add_up_to_the_time_of_the_core():
    single = add(buffers=1)
    idle = [part for part in single.explain().idle if part.where == "V"]
    assert "queue x_queue" in idle[0].what
    idle_cycles = sum(part.cycles for part in idle)
    _, _, vector_cycles, _ = single.busy_cycles[single.slowest_core]
    assert idle_cycles + vector_cycles == pytest.approx(single.core_cycles)


def test_advice_leaves_the_trace_as_it_was():
    advised = add(buffers=1, size=100_000)
    assert advised.advice
    assert np.array_equal(advised.trace.events, add(buffers=1, size=100_000).trace.events)


def test_a_profile_saved_at_format_1_still_opens():
    profile = ascendsim.load_profile(Path(__file__).parents[1] / "data" / "format_1.profile")
    assert (profile.kernel, profile.cores, len(profile.trace.events)) == ("add", 2, 64)
    assert "Critical path" in str(profile.explain())


def test_the_perfetto_trace(tmp_path):
    profile = add()
    profile.save_perfetto(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    threads = defaultdict(list)
    for event in events:
        assert type(event["pid"]) is int
        assert type(event["tid"]) is int
        assert event["ph"] in ("X", "M")
        if event["ph"] == "X":
            start_ns = round(1000 * event["ts"])
            end_ns = start_ns + round(1000 * event["dur"])
            threads[event["tid"]].append((start_ns, end_ns))
    for spans in threads.values():
        for (_, end_ns), (next_start_ns, _) in pairwise(sorted(spans)):
            assert end_ns <= next_start_ns, "the slices of one thread must not overlap"
    assert threads.keys() == {x["tid"] for x in events if x["name"] == "thread_name"}
    assert sum(x["args"].get("bytes", 0) for x in events) == 3 * 4 * 1_000_003
    last_ns = max(end_ns for spans in threads.values() for _, end_ns in spans)
    assert last_ns == pytest.approx(profile.core_cycles / 1.65, abs=2)


def lines_of(path):
    return path.read_text().splitlines()


def test_the_msprof_files(tmp_path):
    profile = add()
    folder = profile.save_msprof(tmp_path)
    assert lines_of(folder / "OpBasicInfo.csv") == [
        "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Device Id,Pid,Current "
        "Freq,Rated Freq,",
        f"add,vector,{profile.duration_us:.6f},8,NA,0,{os.getpid()},1650,1650,",
    ]

    header, *rows = csv.reader(lines_of(folder / "PipeUtilization.csv"))
    assert ",".join(header) == (
        "block_id,sub_block_id,aic_time(us),aic_total_cycles,aic_cube_time(us),"
        "aic_cube_ratio,aic_scalar_time(us),aic_scalar_ratio,"
        "aic_mte1_time(us),aic_mte1_ratio,aic_mte1_active_bw(GB/s),"
        "aic_mte2_time(us),aic_mte2_ratio,aic_mte2_active_bw(GB/s),"
        "aic_mte3_time(us),aic_mte3_ratio,aic_mte3_active_bw(GB/s),"
        "aic_fixpipe_time(us),aic_fixpipe_ratio,aic_fixpipe_active_bw(GB/s),"
        "aic_icache_miss_rate,aiv_time(us),aiv_total_cycles,aiv_vec_time(us),aiv_vec_ratio,"
        "aiv_scalar_time(us),aiv_scalar_ratio,aiv_mte2_time(us),aiv_mte2_ratio,"
        "aiv_mte2_active_bw(GB/s),aiv_mte3_time(us),aiv_mte3_ratio,aiv_mte3_active_bw(GB/s),"
        "aiv_icache_miss_rate,"
    )
    assert [len(row) for row in rows] == [35] * 8
    assert rows[0][:3] == ["0", "vector0", "NA"]

    core = folder / "simulator" / "core3.veccore1"
    by_line = lines_of(core / "core3.veccore1_code_exe.csv")
    by_instruction = lines_of(core / "core3.veccore1_instr_exe.csv")
    assert by_line[0] == "code,call_count,cycles,running_time(us)"
    assert by_instruction[0] == "instr,addr,pipe,call_count,cycles,running_time(us),detail"

    trace = json.loads((folder / "simulator" / "trace.json").read_text())
    assert trace["schemaVersion"] == 2
    phases = Counter(event["ph"] for event in trace["traceEvents"])
    # An arrow (s to t) joins a set and a wait, each of which has a beginning and an end.
    assert phases["s"] == phases["t"] > 0
    assert phases["B"] == phases["E"] == 2 * phases["s"]


def test_names_stay_text_in_csv_svg_and_the_terminal(tmp_path):
    found = ascendsim.explore(lambda k: named("k"), {"k": ["=1+1"]})
    folder = named("=1+1").save_msprof(tmp_path)
    texts = [found.csv(), *(path.read_text() for path in folder.rglob("*.csv"))]
    cells = [cell for text in texts for row in csv.reader(text.splitlines()) for cell in row]
    assert cells.count("'=1+1") == 2
    assert not any(cell.startswith("=") for cell in cells)
    named(SCRIPT).save_svg(tmp_path / "picture.svg")
    assert SCRIPT in "".join(ElementTree.parse(tmp_path / "picture.svg").getroot().itertext())
    loud = named("\x1b[2J")
    assert "\x1b" not in f"{loud}{loud.explain()}{loud!r}"
