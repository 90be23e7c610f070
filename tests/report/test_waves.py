"""The page of a launch that has more blocks than the part has cores."""

import re

import pytest

from ascendsim import asc
from ascendsim.report.page.sections import critical_path


@asc.jit
def fill():
    asc.duplicate(asc.LocalTensor(asc.float32, tile_size=4096), 1.0, 4096)


@pytest.mark.parametrize("blocks", [64, 65, 150])
def test_the_critical_path_adds_up_to_the_duration(blocks):
    profile = fill[blocks]()
    table = critical_path(profile)
    figures = re.findall(r"<tr[^>]*>\s*<td[^>]*>([\d,]+)<", table)
    cycles = sum(int(figure.replace(",", "")) for figure in figures)
    assert cycles == pytest.approx(profile.cycles, abs=2)
    assert ("earlier waves" in table) == (blocks > 64)


@pytest.mark.parametrize("blocks", [64, 150])
def test_the_summary_and_the_explanation_tell_of_waves(blocks):
    profile = fill[blocks]()
    for text in (str(profile), str(profile.explain()), profile.explain()._repr_html_()):
        assert ("150 blocks run in 3 waves, 64 at a time" in text) == (blocks > 64)


@pytest.mark.parametrize(
    ("blocks", "place", "noun"),
    [(64, "64 cores of", "core"), (150, "64 cores (150 blocks in waves) of", "block")],
)
def test_no_view_counts_more_cores_than_the_chip_has(blocks, place, noun, tmp_path):
    profile = fill[blocks]()
    profile.save_html(tmp_path / "page.html")
    for text in (str(profile), profile._repr_html_(), (tmp_path / "page.html").read_text("utf-8")):
        assert place in text and "150 cores" not in text
    for timeline in (profile.timeline(block=blocks - 1), profile.timeline(core=blocks - 1)):
        assert f"{noun} {blocks - 1}" in timeline


@asc.jit
def fill_often():
    tile = asc.LocalTensor(asc.float32, tile_size=32768)
    for _ in range(20):
        asc.duplicate(tile, 1.0, 32768)


@pytest.mark.parametrize("blocks", [64, 65])
def test_in_waves_a_pipe_is_the_bottleneck_only_within_a_block(blocks):
    profile = fill_often[blocks]()
    assert profile.bottleneck == "vector"
    for text in (str(profile), profile._repr_html_()):
        assert ("within a block" in text) == (blocks > 64)
