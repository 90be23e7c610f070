import csv
import json
import os
import shutil
import zipfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import ascendsim
import vector_add
from ascendsim import asc

SCRIPT = "</script><script>window.hacked=1</script><img src=x onerror='window.hacked=1'>"


def add(**tiling):
    with ascendsim.Simulator(values=False, checks=False) as simulator:
        vector_add.launch(**tiling)
    return simulator.profiles[0]


def named(name):
    @asc.jit(name=name)
    def kernel(x):
        asc.TPipe().init_buffer(queue := asc.TQue(), 1, 256, name=name)
        asc.data_copy(tile := queue.alloc_tensor(asc.float32), asc.GlobalTensor(x), 64)  # </script>
        queue.enque(tile)
        asc.abs(tile, queue.deque(asc.float32), 64)
        queue.free_tensor(tile)

    return kernel[1](np.ones(64, np.float32))


def test_advice_matches_what_the_change_gives():
    single = add(buffers=1)
    (advice,) = (x for x in single.advice if "with 2 buffers" in x.text)
    assert advice.duration_us == pytest.approx(add(buffers=2).duration_us, rel=0.01)
    assert "overlap 0%" in advice.text
    idle = [part for part in single.explain().idle if part.where == "V"]
    assert "queue x_queue" in idle[0].what
    assert sum(part.cycles for part in idle) + single.busy_cycles[single.slowest_core][
        2
    ] == pytest.approx(single.core_cycles)


def test_a_saved_profile_opens_whole(tmp_path):
    (profile := add()).save(tmp_path / "saved")
    again = ascendsim.load_profile(tmp_path / "saved")
    assert (str(again), str(again.explain()), again.html()) == (
        str(profile),
        str(profile.explain()),
        profile.html(),
    )


def test_a_profile_saved_at_format_1_still_opens():
    profile = ascendsim.load_profile(Path(__file__).parent / "data" / "format_1.profile")
    assert (profile.kernel, profile.cores, len(profile.trace.events)) == ("add", 2, 64)
    assert "Critical path" in str(profile.explain())


def test_damaged_and_newer_profiles_are_refused(tmp_path):
    add().save(path := tmp_path / "saved")
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match="damaged"):
        ascendsim.load_profile(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", '{"format": 3}')
    with pytest.raises(ValueError, match="upgrade"):
        ascendsim.load_profile(path)


def test_the_perfetto_trace(tmp_path):
    (profile := add()).save_perfetto(tmp_path / "trace.json")
    events, threads = (
        json.loads((tmp_path / "trace.json").read_text())["traceEvents"],
        defaultdict(list),
    )
    for event in events:
        assert type(event["pid"]) is type(event["tid"]) is int and event["ph"] in "XM"
        if event["ph"] == "X":
            threads[event["tid"]].append((round(1000 * event["ts"]), round(1000 * event["dur"])))
    # Slices of one thread must not overlap in part.
    assert all(
        a + length <= b
        for spans in threads.values()
        for (a, length), (b, _) in pairwise(sorted(spans))
    )
    assert threads.keys() == {x["tid"] for x in events if x["name"] == "thread_name"}
    assert sum(x["args"].get("bytes", 0) for x in events) == 3 * 4 * 1_000_003
    assert max(sum(spans[-1]) for spans in threads.values()) == pytest.approx(
        profile.core_cycles / 1.65, abs=2
    )


def test_the_msprof_files(tmp_path):
    folder = (profile := add()).save_msprof(tmp_path)
    assert (folder / "OpBasicInfo.csv").read_text().splitlines() == [
        "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Device Id,Pid,Current "
        "Freq,Rated Freq,",
        f"add,vector,{profile.duration_us:.6f},8,NA,0,{os.getpid()},1650,1650,",
    ]
    header, *rows = csv.reader((folder / "PipeUtilization.csv").read_text().splitlines())
    assert ",".join(header) == (
        "block_id,sub_block_id,aic_time(us),aic_total_cycles,aic_cube_time(us),"
        "aic_cube_ratio,aic_scalar_time(us),aic_scalar_ratio,"
        + "".join(
            f"aic_{x}_time(us),aic_{x}_ratio,aic_{x}_active_bw(GB/s),"
            for x in ("mte1", "mte2", "mte3", "fixpipe")
        )
        + "aic_icache_miss_rate,aiv_time(us),aiv_total_cycles,aiv_vec_time(us),aiv_vec_ratio,"
        + "aiv_scalar_time(us),aiv_scalar_ratio,aiv_mte2_time(us),aiv_mte2_ratio,"
        + "aiv_mte2_active_bw(GB/s),aiv_mte3_time(us),aiv_mte3_ratio,aiv_mte3_active_bw(GB/s),"
        + "aiv_icache_miss_rate,"
    )
    assert [len(row) for row in rows] == [35] * 8 and rows[0][:3] == ["0", "vector0", "NA"]
    core = folder / "simulator" / "core3.veccore1"
    assert (
        (core / "core3.veccore1_code_exe.csv")
        .read_text()
        .startswith("code,call_count,cycles,running_time(us)\n")
    )
    assert (
        (core / "core3.veccore1_instr_exe.csv")
        .read_text()
        .startswith("instr,addr,pipe,call_count,cycles,running_time(us),detail\n")
    )
    trace = json.loads((folder / "simulator" / "trace.json").read_text())
    phases = [event["ph"] for event in trace["traceEvents"]]
    assert (
        trace["schemaVersion"] == 2
        and phases.count("B")
        == phases.count("E")
        == 2 * phases.count("s")
        == 2 * phases.count("t")
        > 0
    )


def test_names_stay_text_in_csv_svg_and_the_terminal(tmp_path):
    found = ascendsim.explore(lambda k: named("k"), {"k": ["=1+1"]})
    texts = [
        found.csv(),
        *(path.read_text() for path in named("=1+1").save_msprof(tmp_path).rglob("*.csv")),
    ]
    cells = [cell for text in texts for row in csv.reader(text.splitlines()) for cell in row]
    assert cells.count("'=1+1") == 2 and not any(cell.startswith("=") for cell in cells)
    named(SCRIPT).save_svg(tmp_path / "picture.svg")
    assert SCRIPT in "".join(ElementTree.parse(tmp_path / "picture.svg").getroot().itertext())
    loud = named("\x1b[2J")
    assert "\x1b" not in f"{loud}{loud.explain()}{loud!r}"


@pytest.fixture
def visit(tmp_path):
    """Opens a page in Chromium, offline. Any console error or request fails the test."""
    chromium, problems = shutil.which("chromium") or shutil.which("chromium-browser"), []
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(
            offline=True, viewport={"width": 1500, "height": 1000}
        ).new_page()
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith("http") and problems.append(request.url),
        )

        def open_page(html):
            (tmp_path / "page.html").write_text(html, "utf-8")
            page.goto((tmp_path / "page.html").as_uri())
            page.frames[-1].wait_for_selector("body[data-ready]", state="attached")
            return page

        yield open_page
        browser.close()
    assert not problems


def test_the_report_zooms_and_links_to_the_source(visit):
    profile = add(cores=64, tile=256, size=1_700_000)
    assert len(profile.trace.events) > 100_000
    page = visit(profile.html(add(buffers=1)))
    assert page.locator(".run").count() == 2 and page.locator(".timeline .point").count() < 6000
    timeline = page.locator(".timeline").first
    timeline.scroll_into_view_if_needed()
    box = timeline.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 120, box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_function("document.querySelector('.cores').layout.xaxis.range[0] > 0")
    page.wait_for_timeout(400)  # Or the click would count as a double click.
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] * 3 / 8)
    assert "asc." in page.locator(".chosen").inner_text()


def test_names_stay_text_in_every_page(visit):
    profile, search = named(SCRIPT), ascendsim.explore(lambda k: named(k), {"k": [SCRIPT, "b"]})
    for html in (profile.html(), profile._repr_html_(), search.html()):
        frame = visit(html).frames[-1]
        assert frame.evaluate("window.hacked") is None
        assert SCRIPT in frame.locator("body").inner_text()
        assert SCRIPT in "".join(frame.locator(".xtick text, .ytick text").all_text_contents())
