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
