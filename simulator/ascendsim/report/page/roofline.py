"""How far a launch is from what its units, and each memory, could do at most."""

from typing import NamedTuple

from markupsafe import Markup

from ascendsim.profile.result import Result
from ascendsim.report.page.markup import render
from ascendsim.report.page.scales import Scale
from ascendsim.report.text import counted, rate_unit

_COMPUTE_PORTS = 2  # Of a vector core.
_MARGIN = 5  # The axes reach this factor beyond all that they show.


class Level(NamedTuple):
    """A memory. `slope` is the rate that it allows for each unit of work per byte."""

    name: str
    colour: str
    size_bytes: int
    slope: float


class Roofline(NamedTuple):
    work: float
    work_name: str
    rate: float
    unit: str
    peak: float
    cores: str
    levels: list[Level]

    def intensity(self, level: Level) -> float:
        return self.work / level.size_bytes

    def roof(self, level: Level) -> float:
        return min(self.peak, level.slope * self.intensity(level))


def _levels(result: Result, hbm_slope: float, l2_slope: float) -> list[Level]:
    """Each is judged by its own bytes: hits, and stores that stay in L2, never reach HBM."""
    traffic = result.traffic
    levels = [
        Level("HBM", "#0072b2", traffic.hbm_read_bytes + traffic.hbm_written_bytes, hbm_slope),
        Level("L2", "#009e73", traffic.read_bytes + traffic.written_bytes, l2_slope),
    ]
    return [level for level in levels if level.size_bytes]


def roofline_of(result: Result) -> Roofline:
    device = result.device
    if result.operations:
        cores = min(result.cube_cores, device.cube_cores)
        return Roofline(
            work=result.operations,
            work_name="cube operations",
            rate=result.tops,
            unit=rate_unit(result),
            peak=result.peak_tops * cores / (device.cube_cores or 1),
            cores=counted(cores, "cube core"),
            levels=_levels(result, device.hbm_tb_s, device.l2_tb_s),
        )
    cores = min(result.vector_cores, device.vector_cores)
    instructions = sum(x.ipc * x.total_cycles for x in result.trace.tables.functions)
    hbm_slope = device.bytes_per_cycle(device.hbm_tb_s)
    l2_slope = device.bytes_per_cycle(device.l2_tb_s)
    return Roofline(
        work=instructions,
        work_name="vector instructions",
        rate=instructions / (result.cycles or 1),
        unit="instructions a cycle",
        peak=_COMPUTE_PORTS * cores,
        cores=counted(cores, "vector core"),
        levels=_levels(result, hbm_slope, l2_slope),
    )


def roofline(result: Result) -> Markup:
    chart = roofline_of(result)
    across = [chart.intensity(level) for level in chart.levels]
    across += [chart.peak / level.slope for level in chart.levels]
    if not chart.levels or min(chart.rate, *across) < 1e-12 or max(across) > 1e12:
        return Markup('<p class="note">A roofline needs both computing and copies.</p>')
    x = Scale(min(across) / _MARGIN, max(across) * _MARGIN, 58, 510, logarithmic=True)
    lowest = min(chart.rate / 2, *(x.low * level.slope for level in chart.levels))
    y = Scale(lowest, max(chart.peak, chart.rate) * 2, 236, 10, logarithmic=True)
    return render("roofline.html", chart=chart, x=x, y=y)
