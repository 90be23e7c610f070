"""The sections of a profile's page. Each is a function of one run."""

from collections.abc import Callable
from typing import NamedTuple

from markupsafe import Markup

from ascendsim.profile.limits import MEMORY_BOUND
from ascendsim.profile.result import Result
from ascendsim.report.causes import critical_parts
from ascendsim.report.explain import NO_ADVICE
from ascendsim.report.inside import Inside
from ascendsim.report.page import words
from ascendsim.report.page.lanes import launch_cycles
from ascendsim.report.page.markup import percent, render, table, whole
from ascendsim.report.page.memory_map import memory_maps
from ascendsim.report.page.roofline import roofline
from ascendsim.report.text import (
    block_noun,
    bottleneck_text,
    facts,
    is_limit_of_one_wave,
    launched,
    waves_text,
)
from ascendsim.report.tiling_text import restated_tiling

_MOST_ROWS = 12
_SMALLEST_SHOWN_SHARE = 0.005


def place(result: Result) -> str:
    return f"{launched(result)} of {result.device.label}"


def headline(result: Result) -> Markup:
    """The duration, the bottleneck and the best advice; then the other advice."""
    limit = result.limit
    bottleneck, meaning = words.BOTTLENECKS[limit.name]
    meaning = meaning.format(pipe=limit.pipe)
    if limit.name == MEMORY_BOUND and result.cube_cores:
        meaning += f" The limit is {bottleneck_text(result)}."
    if limit.runner_up:
        meaning += f" {limit.runner_up} is close behind."
    if is_limit_of_one_wave(result):
        meaning += f" {words.WITHIN_A_BLOCK}"
    return render(
        "headline.html",
        result=result,
        launch_us=launch_cycles(result) / result.device.clock_mhz,
        waves=waves_text(result),
        bottleneck=bottleneck,
        meaning=meaning,
        no_advice=NO_ADVICE,
    )


def pipes(result: Result) -> Markup:
    return render("pipes.html", uses=result.pipe_uses, purposes=words.PIPES, group=result.group)


def timeline(result: Result) -> Markup:
    return render("timeline.html", noun=block_noun(result))


def filled_by_script(name: str) -> Callable[[Result], Markup]:
    """A part that follows the chosen core, so that the browser has to work it out."""
    return lambda result: Markup('<div class="{}"></div>').format(name)


def critical_path(result: Result) -> Markup:
    parts = critical_parts(result)
    least_cycles = _SMALLEST_SHOWN_SHARE * result.cycles
    shown = [part for part in parts if part.cycles >= least_cycles][:_MOST_ROWS]
    rows = [(part.cycles, part.where, part.what) for part in shown]
    rest_cycles = sum(part.cycles for part in parts[len(shown) :])
    if rest_cycles >= 1:
        rows.append((rest_cycles, "", "all the rest"))
    # The path ends where its block starts, which in a later wave is after the first block's start.
    earlier_cycles = result.core_cycles - sum(part.cycles for part in parts)
    has_waves = any(start > 0 for start, _ in result.core_spans)
    if has_waves and earlier_cycles >= 1:
        rows.append((earlier_cycles, "", "earlier waves of blocks, until a core was free"))
    rows.append((launch_cycles(result), "", "the launch"))
    cells = [(whole(cycles), percent(cycles / (result.cycles or 1)), *x) for cycles, *x in rows]
    return table(("cycles", "of the duration", "where", "what"), cells, figures=2)


def vector_functions(result: Result) -> Markup:
    functions = sorted(result.trace.tables.functions, key=lambda x: -x.total_cycles)
    if not functions:
        return Markup()
    vector_cores = result.vector_cores // result.blocks * result.blocks_at_once
    headings = ("cycles per call", "calls, all cores", "cycles per core", "IPC of 2")
    rows = []
    for x in functions[:_MOST_ROWS]:
        per_core = x.total_cycles / (vector_cores or 1)
        figures = (whole(x.cycles), whole(x.calls), whole(per_core), f"{x.ipc:.2f}")
        rows.append((*figures, x.name, x.limit))
    return table((*headings, "function", "limited by"), rows, figures=len(headings))


def inside_functions(result: Result) -> Markup:
    tables = result.trace.tables
    pairs = zip(tables.functions, tables.schedules, strict=False)
    views = [Inside(function, slots) for function, slots in pairs if slots]
    views.sort(key=lambda view: -view.function.total_cycles)
    return Markup(render("inside.html", views=views[:_MOST_ROWS]).strip())


def details(result: Result) -> Markup:
    """The rows of the summary that no other section shows."""
    shown = {"duration", "bottleneck", "warning"}
    shown |= {use.label for use in result.pipe_uses} | {x.name for x in result.memories}
    notes = list(result.notes.items())
    rows = [row for row in facts(result) if row[0] not in shown or row in notes]
    rows = [(name, _launch_text(result) if name == "launch" else x) for name, x in rows]
    rows = [(name, restated_tiling(str(x)) if name == "tiling" else x) for name, x in rows]
    return render("details.html", rows=rows, meanings=words.FACTS)


def _launch_text(result: Result) -> str:
    """With the figure that the timeline draws, and the parts that it consists of."""
    mhz = result.device.clock_mhz
    before_cycles = launch_cycles(result)
    text = f"{before_cycles / mhz:.2f} µs before any core starts"
    if result.warm:
        return text
    code_cycles = max(0, before_cycles - result.launch_cycles)
    text += f", of which a first launch takes {code_cycles / mhz:.2f} µs to load its code"
    translation_cycles = result.first_launch_cycles - code_cycles
    if translation_cycles >= 1:
        text += f"; then up to {translation_cycles / mhz:.2f} µs for the cores' first copies"
    return text


class Section(NamedTuple):
    name: str  # Its id in the page.
    title: str
    meaning: str
    body: Callable[[Result], Markup]  # If it is empty for every run, the section is left out.
    wide: bool = False  # Two runs then stand one above the other.


BUSY = (
    "A pipe is a unit of a core that works through its own queue of instructions. It is busy from "
    "when it starts one until that is complete, so a copy is busy until its data lands."
)

SECTIONS = [
    Section(
        "pipes",
        "How busy the pipes are",
        f"{BUSY} Shares are of the time that a core, or the block of cores that it is in, "
        "runs. These are means over all cores.",
        pipes,
    ),
    Section(
        "timeline",
        "Timeline",
        "Drag to zoom, and double-click to see it all. Point at a bar for its length, and click it "
        "for its line. Where steps are too short to draw, a bar is as high as its pipe is busy.",
        timeline,
        wide=True,
    ),
    Section(
        "time",
        "Where each pipe's time goes",
        "Busy and idle add up to 100% of the time of the core that is chosen above. Pipes hand "
        "buffers to one another through queues, flags, mutexes and barriers, and each wait names "
        "the pipe that it waits on.",
        filled_by_script("pipe-time"),
    ),
    Section(
        "lines",
        "Lines of the kernel",
        "The cycles for which each line keeps a pipe busy, or waiting. Click one to find it in "
        "the timeline.",
        filled_by_script("lines"),
    ),
    Section(
        "path",
        "Critical path",
        "The chain of steps, through any pipe of any core, that the end of the whole launch "
        "waited for. Only shortening one of these shortens the launch.",
        critical_path,
    ),
    Section(
        "functions",
        "Vector functions",
        "A vector function is a small program that the vector unit runs on its registers. IPC is "
        "its compute instructions per cycle. Cycles per core are a mean over the vector cores.",
        vector_functions,
    ),
    Section(
        "inside",
        "Inside the vector functions",
        "Each instruction of a few trips of the loop, in cycles from the start of the function. It "
        "waits (sand) until its operands and a port, the part that executes it, are "
        "ready. Then it issues and runs (orange).",
        inside_functions,
    ),
    Section(
        "roofline",
        "Roofline",
        "A roof is the highest rate that a memory (the slope) and the cores (the flat part) allow. "
        "The launch has a dot for each memory, placed by the bytes that this memory moved. "
        "HBM is the device's main memory, and L2 is the cache in front of it.",
        roofline,
    ),
    Section("memory", "On-chip memory", "The buffers of one core, by address.", memory_maps),
    Section("details", "Details", "", details),
]
