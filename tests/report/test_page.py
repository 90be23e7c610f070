"""The pages, as Chromium shows them."""

import re
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

import ascendsim
from ascendsim import asc
from ascendsim.cli import options
from ascendsim.explore.candidate import TIMED, Candidate
from ascendsim.explore.results import Exploration
from ascendsim.profile.trace import Kind
from ascendsim.report.tiling_text import restated_tiling
from ascendsim_kernels import trans_quant_param
from browser import chromium
from cube_launches import attention, product
from slow_products import multiplied
from vector_launches import SCRIPT, add, named, rms_norm, sum_with_a_barrier

add = cache(add)
rms_norm = cache(rms_norm)
attention = cache(attention)

# The share of some points along a lane that a path of it covers.
COVERED = """(path, [from, to]) => {
  const points = Array.from({ length: 1000 }, (_, n) =>
    new DOMPoint(from + ((to - from) * (n + 0.5)) / 1000, 0.25 + (n * 7.31) % 19.5));
  return points.filter((point) => path.isPointInFill(point)).length / points.length;
}"""
# Tables and cells whose content is wider than their place.
SPILLING = """() => [...document.querySelectorAll("html, section, .run, .card, .scrolls, td, th")]
  .filter((x) => x.scrollWidth > x.clientWidth + 1).map((x) => x.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("pages")) as opened:
        yield opened


@pytest.fixture
def visit(browser):
    browser.problems.clear()
    yield browser.visit
    assert not browser.problems


def numbers(text):
    return [float(x.replace(",", "")) for x in re.findall(r"(?<![\w.])\d[\d,]*(?:\.\d+)?", text)]


def rows_of(table):
    return table.evaluate("x => [...x.rows].map(row => [...row.cells].map(y => y.textContent))")


def lane(page, label):
    return page.locator(f'.timeline [data-lane="{label}"]').first


def time_us(profile, cycles):
    """From the dispatch, of a time in the trace."""
    return (profile.cycles - profile.core_cycles + cycles) / profile.device.clock_mhz


def point_at(page, label, at_us, window_us):
    track = lane(page, label).locator(".track")
    track.scroll_into_view_if_needed()
    box = track.bounding_box()
    share = (at_us - window_us[0]) / (window_us[1] - window_us[0])
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def zoom(page, label, window_us, end_us):
    """Drags over a window of a timeline that shows everything."""
    page.mouse.move(*point_at(page, label, window_us[0], (0, end_us)))
    page.mouse.down()
    page.mouse.move(*point_at(page, label, window_us[1], (0, end_us)))
    page.mouse.up()


def axis(timeline):
    return [numbers(x)[0] for x in timeline.locator(".plot > text").all_text_contents()[1:]]


def test_the_duration_the_bottleneck_and_the_best_advice_come_first(visit):
    profile = add(buffers=1)
    page = visit(profile.html())
    cards = page.locator(".card")
    duration, bottleneck, advice = cards.all_inner_texts()
    assert f"{profile.duration_us:.2f} µs" in duration
    assert profile.limit.pipe in bottleneck
    assert profile.advice[0].text in advice
    assert all(card.bounding_box()["y"] < 150 for card in cards.all())


@pytest.mark.parametrize("launch", [rms_norm, lambda: product(1024, 1024, 1024, warm=False)])
def test_a_launch_lies_under_each_roof_and_the_distance_is_stated(visit, launch):
    profile = launch()
    page = visit(profile.html())
    page.locator(".roofline").scroll_into_view_if_needed()
    rates = {"HBM": profile.hbm_tb_s, "L2": profile.l2_tb_s}
    peaks = {"HBM": profile.device.hbm_tb_s, "L2": profile.device.l2_tb_s}
    of_the_cores = numbers(page.locator(".distances p").first.inner_text())[1]
    for level in rates:
        stated = numbers(page.locator(f'p[data-level="{level}"] b').inner_text())[0]
        assert stated == pytest.approx(max(of_the_cores, 100 * rates[level] / peaks[level]), abs=1)
        assert stated < 100
        dot = page.locator(f'circle[data-level="{level}"]')
        x, y = (float(dot.get_attribute(name)) for name in ("cx", "cy"))
        roof = page.locator(f'.roof[data-level="{level}"]').get_attribute("d")
        left, low, knee, top, _ = map(float, re.findall(r"[\d.]+", roof))
        assert y > np.interp(x, [left, knee], [low, top])  # y grows downwards.
        dot.hover(position={"x": 2, "y": 6}, trial=True)  # It fails if anything covers the dot.


def test_a_copy_has_its_true_length_at_any_zoom(visit):
    profile = add()
    copies = profile.trace.work_on(profile.slowest_core, 1)
    earlier, copy = next(
        (one, other)
        for one, other in pairwise(copies)
        if other["start"] < one["end"] < other["end"] - 300  # The two overlap.
    )
    length = f"{(copy['end'] - copy['start']) / profile.device.clock_mhz:.3f} µs"
    at_us = time_us(profile, (earlier["end"] + copy["end"]) / 2)
    page = visit(profile.html())
    everything = (0, profile.duration_us)
    page.mouse.move(*point_at(page, "MTE2", at_us, everything))
    expect(page.locator("#tip")).to_contain_text(length)

    window_us = (at_us - 0.3, at_us + 0.3)
    zoom(page, "MTE2", window_us, profile.duration_us)
    assert all(abs(tick - at_us) < 0.32 for tick in axis(page.locator(".timeline")))
    page.mouse.move(*point_at(page, "MTE2", at_us, window_us))
    expect(page.locator("#tip")).to_contain_text(length)
    page.mouse.click(*point_at(page, "MTE2", at_us, window_us))
    line = profile.trace.tables.lines[copy["line"]]
    expect(page.locator(".source .chosen")).to_contain_text(line.location)


def test_a_comparison_names_its_runs_and_zooms_them_together(visit):
    single, double = add(buffers=1), add()
    page = visit(single.html(double))
    assert page.inner_text("h1") == f"B is {single.cycles / double.cycles:.2f}× faster than A"
    first, second = page.locator("#timeline h3").all_inner_texts()
    assert first.startswith("A add") and "1 × 16,384" in first
    assert second.startswith("B add") and "2 × 16,384" in second
    differences = rows_of(page.locator("#differences table"))
    assert ["x_queue in UB", "1 × 16,384 bytes", "2 × 16,384 bytes"] in differences
    assert not {"kernel", "cores", "device"} & {row[0] for row in differences}

    zoom(page, "V", (5.9, 8.1), single.duration_us)
    upper, lower = map(axis, page.locator(".timeline").all())
    assert upper == lower
    assert 5.8 < min(lower) < max(lower) < 8.2
    page.locator(".timeline").last.dblclick()
    assert max(axis(page.locator(".timeline").first)) == round(single.duration_us, 2)


def test_a_page_shows_the_tiling_as_the_command_line_takes_it():
    one, other = rms_norm(64, cores=4, buffers=1), rms_norm(64, cores=4, buffers=2)
    shown = re.findall(r"<td><code>(cores=.*?)</code>", one.html(other).replace("<wbr>", ""))
    first = "cores=4,rows_per_tile=1,buffers=1,strategy=full_load,tile_length=None"
    first = first.replace("tile=1", re.search(r"tile=\d+", one.notes["tiling"])[0])
    assert shown[0] == shown[2] == first
    assert options.values([shown[1]], "--tiling") == options.values([other.notes["tiling"]], "")


@pytest.mark.parametrize("note", ["six tiles for each core", "cores=two", "a={[]:1}"])
def test_a_tiling_in_the_users_own_words_stays_as_it_is(note):
    assert restated_tiling(note) == note


def test_waves_are_named_at_the_top_and_the_wait_for_a_core_is_drawn(visit):
    profile = multiplied((2048, 256, 2304), (256, 256), 72)
    page = visit(profile.html())
    expect(page.locator(".card.duration")).to_contain_text("72 blocks run in 3 waves")
    expect(page.locator("header")).not_to_contain_text("72 cube cores")
    start, _ = profile.block_span(profile.block_of(profile.slowest_core))
    text = page.locator(".timeline .earlier-waves-name").text_content()
    assert numbers(text) == [pytest.approx(start / profile.device.clock_mhz, abs=0.01)]


def test_runs_are_named_by_the_user_or_by_their_tilings():
    one, other = rms_norm(64, cores=4, buffers=1), rms_norm(64, cores=4, buffers=2)
    assert "(buffers=1) against rms_norm_quant_v3 (buffers=2)</title>" in one.html(other)
    assert "<title>old against new</title>" in one.html(other, names=["old", "new"])
    assert "<h1>A and B take the same time</h1>" in one.html(one)
    with pytest.raises(ValueError, match="names must be a list of 2"):
        one.html(other, names="ab")


@cache
def long_search():
    """The default is the last of 720. Neighbours differ by little."""
    candidates = []
    for number in range(720):
        tiling = {"cores": 1 + number % 12, "rows_per_tile": 1 + number // 12}
        tiling |= {f"another_parameter_{n}": number % 2 for n in range(6)}
        cycles = 1650 * (10 + number // 12) + number % 12
        size_bytes = 4096 * (1 + number % 12)
        candidates.append(Candidate(tiling, TIMED, "", cycles, cycles / 1650, "memory", size_bytes))
    default = candidates[-1]
    return Exploration(
        "made up", ascendsim.device(), default, candidates, [], str, is_of_an_operator=True
    )


def test_narrow_pages_are_stacked_and_do_not_scroll_sideways(visit):
    page = visit(attention().html(rms_norm()), width=700)
    assert page.evaluate(SPILLING) == []
    first, second = (run.bounding_box() for run in page.locator("#lines .run").all())
    assert second["y"] >= first["y"] + first["height"]
    page.set_viewport_size({"width": 1280, "height": 1000})
    first, second = (run.bounding_box() for run in page.locator("#lines .run").all())
    assert second["x"] >= first["x"] + first["width"]
    assert visit(long_search().html(), width=700).evaluate(SPILLING) == []


def test_the_scalar_lane_is_as_full_as_the_pipe_is_busy(visit):
    profile = add()
    page = visit(profile.html())
    start, end = profile.core_spans[profile.slowest_core]
    width = float(lane(page, "S").locator(".track").get_attribute("width"))
    span_px = [width * time_us(profile, cycles) / profile.duration_us for cycles in (start, end)]
    busy_cycles = profile.busy_cycles[profile.slowest_core]
    assert busy_cycles[0] > 0.3 * (end - start)
    for label, cycles in zip(profile.pipe_cycles, busy_cycles, strict=True):
        share = cycles / (end - start)
        drawn = lane(page, label).locator(".busy").evaluate(COVERED, span_px)
        assert drawn == pytest.approx(share, abs=0.03)
        assert lane(page, label).locator(".share").text_content() == f"{share:.0%}"


def test_busy_has_one_meaning(visit):
    profile = rms_norm()
    page = visit(profile.html())
    share = profile.busy_cycles[profile.slowest_core][1] / profile.core_cycles
    assert page.inner_text('[data-pipe="MTE2"]') == f"{profile.pipe_shares['MTE2']:.0%} busy"
    assert lane(page, "MTE2").locator(".share").text_content() == f"{share:.0%}"
    row = page.locator('.pipe-row[data-lane="MTE2"]')
    busy, moving, waiting = numbers(row.locator(".busy").inner_text())
    assert busy == round(100 * share) == pytest.approx(moving + waiting, abs=1)
    idle = [numbers(text)[0] for text in row.locator(".idle").all_inner_texts()]
    assert busy + sum(idle) == pytest.approx(100, abs=2)
    idle_cycles = sum(part.cycles for part in profile.explain().idle if part.where == "MTE2")
    assert idle_cycles / profile.core_cycles == pytest.approx(1 - share)


def test_the_stall_at_sync_all_is_drawn_and_named(visit):
    profile = sum_with_a_barrier()
    page = visit(profile.html())
    events = profile.trace.events
    stall = events[(events["kind"] == Kind.RENDEZVOUS) & (events["core"] == profile.slowest_core)][
        0
    ]
    assert page.locator(".meeting-name").all_text_contents() == ["sync_all"]
    width = float(lane(page, "S").locator(".track").get_attribute("width"))
    span_us = np.array([time_us(profile, stall[edge]) for edge in ("start", "end")])
    span_px = list(width * span_us / profile.duration_us)
    band = [float(page.get_attribute(".meeting", name)) for name in ("x", "width")]
    assert np.cumsum(band) == pytest.approx(span_px, abs=0.5)
    page.mouse.move(*point_at(page, "S", span_us.mean(), (0, profile.duration_us)))
    expect(page.locator("#tip")).to_contain_text(f"waits for sync_all{np.ptp(span_us):.3f} µs")
    assert "waits for sync_all" in page.inner_text('.pipe-row[data-lane="S"]')


def test_the_timeline_adds_up_to_the_duration(visit):
    profile = trans_quant_param(np.ones(1000, np.float32)).profile
    page = visit(profile.html())
    assert page.locator(".timeline .end").text_content() == f"{profile.duration_us:.2f} µs"
    track = lane(page, "MTE3").locator(".track").bounding_box()
    launch = page.locator(".timeline .launch").bounding_box()
    assert launch["x"] == track["x"]
    share = 1 - profile.core_cycles / profile.cycles
    assert launch["width"] / track["width"] == pytest.approx(share, abs=0.005)
    store = lane(page, "MTE3").locator(".busy").bounding_box()
    assert store["x"] + store["width"] == pytest.approx(track["x"] + track["width"], abs=3)


def test_the_tables_follow_the_chosen_core_and_the_slowest_is_marked(visit):
    profile = add(size=4096 * 11)  # Three of the eight cores get a second tile.
    page = visit(profile.html())
    options = page.locator(".core option").all_text_contents()
    assert [n for n, text in enumerate(options) if "slowest" in text] == [profile.slowest_core]
    assert page.input_value(".core") == str(profile.slowest_core)

    def shows(core, calls):
        start, end = profile.core_spans[core]
        for part in (".pipe-time", ".lines"):
            title = page.locator(f"{part} .title").first.inner_text()
            assert numbers(title)[:2] == [core, pytest.approx(end - start, abs=1)]
            assert ("slowest" in title) == (core == profile.slowest_core)
        _, *rows = rows_of(page.locator(".hot table"))
        assert {row[1] for row in rows} == {str(calls)}
        loads = sum(numbers(row[0])[0] for row in rows if row[3] == "MTE2")
        assert loads == pytest.approx(profile.busy_cycles[core][1], abs=2)

    shows(profile.slowest_core, calls=2)
    page.select_option(".core", "6")
    shows(6, calls=1)
    height = page.locator(".cores").bounding_box()["height"]
    page.locator(".cores").click(position={"x": 50, "y": height * 4.5 / 8})
    shows(4, calls=1)


def test_the_ub_map_is_legible_with_50_buffers(visit):
    @asc.jit
    def crowded():
        pipe = asc.TPipe()
        for number in range(50):
            pipe.init_buffer(asc.TBuf(), 32 * (1 + 3 * number), name=f"buffer_{number}")

    profile = crowded[1]()
    page = visit(profile.html(), width=700)
    sizes = [32 * (1 + 3 * number) for number in range(50)]
    free_bytes = profile.device.ub_bytes - sum(sizes)
    assert numbers(page.inner_text(".use"))[:3] == [sum(sizes), profile.device.ub_bytes, free_bytes]
    items = page.locator(".buffers li")
    for number, text in enumerate(items.all_text_contents()):
        assert text.split()[:3] == [f"buffer_{number}", f"{sizes[number]:,}", "B"]
    boxes = items.evaluate_all("xs => xs.map(x => x.getBoundingClientRect().toJSON())")
    assert len({(box["x"], box["y"]) for box in boxes}) == 50
    assert min(box["height"] for box in boxes) >= 16
    page.locator(".strip span").last.hover()
    expect(page.locator("#tip")).to_have_text(f"buffer_49: 4,736 bytes at {sum(sizes[:49]):,}")


def test_tables_of_lines_and_functions_state_their_units(visit):
    profile = add(size=4096 * 32)
    page = visit(profile.html())
    headings, *rows = rows_of(page.locator(".hot table"))
    assert headings[:3] == [
        "busy cycles on this core",
        "calls on this core",
        "busy cycles per call",
    ]
    for row in rows:
        total, calls, each = numbers(" ".join(row[:3]))
        assert (calls, total / calls) == (4, pytest.approx(each, abs=1))
    headings, row = rows_of(page.locator("#functions table"))
    assert headings[:3] == ["cycles per call", "calls, all cores", "cycles per core"]
    each, calls, per_core = numbers(" ".join(row[:3]))
    assert (calls, per_core) == (32, pytest.approx(4 * each, abs=4))


def test_the_page_of_a_search(visit):
    found = long_search()
    page = visit(found.html())

    def ranking():
        return rows_of(page.locator(".ranking tbody"))

    assert [ranking()[0][0], ranking()[-1][0]] == ["1 best", "720 default"]
    assert sorted(page.locator(".front .mark").all_text_contents()) == ["best", "default"]
    assert page.locator(".heat small").all_text_contents() == ["best", "default"]

    candidate = found.candidates[17]
    page.locator(".ranking tbody tr").nth(17).get_by_text("Copy").click()
    expect(page.get_by_text("Copied", exact=True)).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == candidate.tiling_text
    page.locator('.front [data-rank="18"]').hover()
    expect(page.locator("#tip")).to_have_text(f"11.00 µs: {candidate.tiling_text}")
    page.locator(".heat tr").nth(3).locator("td").nth(5).hover()
    expect(page.locator("#tip")).to_have_text(f"11.00 µs, rank 18{candidate.tiling_text}")

    for _ in range(2):
        page.click(".ranking th.parameter button")
    assert [row[4] for row in ranking()] == ["12"] * 51 + ["1"]
    for _ in range(2):
        page.click(".more")
    assert len(ranking()) == 720


def test_a_mixed_launch_shows_every_core_of_a_block(visit):
    profile = attention()
    page = visit(profile.html())
    lanes = page.locator(".timeline .lane .lane-name").all_text_contents()
    assert lanes == [line.split()[0] for line in profile.timeline().splitlines()[:-1]]
    assert page.input_value(".pipe") == "AIC.M"
    assert page.locator(".strip span").count() == sum(map(len, profile.memory_maps.values()))
    assert "(cross_core_wait_flag), from AIC.FIX" in page.inner_text(".pipe-time")
    page.select_option(".pipe", "AIV.V")
    assert page.get_attribute(".cores", "height") == "4"  # A row for each vector core.


def test_a_long_launch_draws_no_more_than_its_pixels(visit):
    profile = add(cores=1, tile=256, size=350_000)
    assert len(profile.trace.events) > 20_000
    html = profile.html()
    assert len(html) < 100_000 + 5 * len(profile.trace.events)
    assert len(visit(html).inner_html(".timeline")) < 300_000


def test_names_stay_text_in_every_page(visit):
    profile = named(SCRIPT)
    profile.notes[SCRIPT] = SCRIPT
    search = ascendsim.explore(lambda k, j: named(k), {"k": [SCRIPT, "b"], "j": [1, 2]})
    cells = "".join(x._repr_html_() for x in (profile, profile.explain(), search))
    pages = [profile.html(named("b")), search.html(), f"<body data-ready>{cells}"]
    for html in pages:
        page = visit(html)
        assert page.evaluate("window.hacked") is None
        assert page.locator("img").count() == 0
        assert SCRIPT in page.inner_text("body")


def test_the_winners_two_spellings_stand_on_lines_of_their_own(visit):
    found = ascendsim.explore("softmax", {"cores": [1]}, shape=(2, 64))
    lines = visit(found.html()).inner_text("#remarks").splitlines()
    assert f"--tiling {found.best.tiling_text}" in lines
