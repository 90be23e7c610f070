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
