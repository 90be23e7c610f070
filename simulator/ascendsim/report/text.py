"""A Profile in the terminal."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ascendsim.profile.cores import Role
from ascendsim.profile.limits import LAUNCH_BOUND, MEMORY_BOUND, OVERLAP_BOUND
from ascendsim.profile.result import Result
from ascendsim.profile.trace import busy_before
from ascendsim.report.stretches import busy_parts
from ascendsim_isa.errors import printable

# By `Result.bottleneck`. {pipe} stands for the pipe that is busiest.
_BOTTLENECKS = {
    LAUNCH_BOUND: "launch: the kernel is shorter than the cost of starting it",
    MEMORY_BOUND: "memory bandwidth, shared by all cores",
    OVERLAP_BOUND: "too little overlap: the pipes take turns",
    Role.SCALAR: "the scalar unit",
    Role.VECTOR: "the vector unit",
    Role.CUBE: "the cube unit",
    Role.LOAD: "loads: the latency and rate of each core's {pipe}",
    Role.STORE: "stores: the latency and rate of each core's {pipe}",
    Role.FEED: "feeding the cube unit: the rate of each core's {pipe}",
    Role.DRAIN: "draining the cube unit: the rate of each core's {pipe}",
}
_SHADES = "·░▒▓█"
_BAR_CELLS = 20
_SIZE_UNITS = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


def size_text(size_bytes: float) -> str:
    for unit, unit_bytes in _SIZE_UNITS:
        if size_bytes >= unit_bytes:
            return f"{size_bytes / unit_bytes:.1f} {unit}"
    return f"{size_bytes:.0f} B"


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = (), indent: str = "") -> str:
    """Aligned columns of plain text; those in `right` are aligned to the right."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = []
        for column, cell in enumerate(row):
            if column in right:
                padded.append(cell.rjust(widths[column]))
            else:
                padded.append(cell.ljust(widths[column]))
        lines.append(indent + "  ".join(padded).rstrip())
    return "\n".join(lines)


def bottleneck_text(result: Result) -> str:
    limit = result.limit
    if limit.name == MEMORY_BOUND and result.cube_cores:
        return f"the bandwidth of {_busier_memory(result)}, shared by all cores"
    text = _BOTTLENECKS[limit.name].format(pipe=limit.pipe)
    if limit.runner_up:
        text += f"; {limit.runner_up} is close behind"
    if is_limit_of_one_wave(result):
        text = f"within a block, {text}; and the waves run one after another"
    return text


def is_limit_of_one_wave(result: Result) -> bool:
    """A pipe sets the pace of its own block, but not how many blocks a core has to run."""
    return runs_in_waves(result) and result.bottleneck not in (LAUNCH_BOUND, MEMORY_BOUND)


def _busier_memory(result: Result) -> str:
    """Operands are read many times, so hits alone can take up all of the memory system's time."""
    hit_cycles = result.traffic.l2_hit_bytes / result.device.bytes_per_cycle(result.device.l2_tb_s)
    return "L2" if hit_cycles > result.traffic.busy_cycles / 2 else "HBM"


def rate_unit(result: Result) -> str:
    return "TOPS" if any(work.is_integer for work in result.cube_work) else "TFLOPS"


def _compute_text(result: Result) -> str:
    operands = " and ".join(work.operands for work in result.cube_work)
    rate = f"{_three_digits(result.tops)} {rate_unit(result)}"
    share = f"{result.peak_share:.0%} of the peak of {_three_digits(result.peak_tops)}"
    return f"{rate}, {share} for {operands}"


def _three_digits(number: float) -> str:
    """Or all that come before the point."""
    if number >= 100:
        return f"{number:,.0f}"
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def facts(result: Result) -> list[tuple[str, str]]:
    device = result.device
    traffic = result.traffic
    clock = f"{result.cycles:,} cycles at {device.clock_mhz:g} MHz"
    rows = [
        ("duration", f"{result.duration_us:.2f} µs, {clock} (estimated)"),
        ("launch", _launch_text(result)),
    ]
    if waves_text(result):
        rows.append(("waves", waves_text(result)))
    if result.operations:
        rows.append(("operations", f"{result.operations:,} on the cube"))
        rows.append(("rate", _compute_text(result)))
    for use in result.pipe_uses:
        bar = ("█" * round(_BAR_CELLS * use.share)).ljust(_BAR_CELLS, "·")
        rows.append((use.label, f"{bar} {use.share:4.0%} busy, {use.pipe.purpose}"))
    rows += [
        ("moved", f"{size_text(traffic.read_bytes)} in, {size_text(traffic.written_bytes)} out"),
        ("HBM", _rate_text(result.hbm_tb_s, device.hbm_tb_s)),
        ("L2", _rate_text(result.l2_tb_s, device.l2_tb_s)),
    ]
    for memory in result.memories:
        used_bytes = result.used_bytes(memory.name)
        rows.append((memory.name, f"{used_bytes:,} of {memory.size_bytes:,} bytes"))
    rows.append(("bottleneck", bottleneck_text(result)))
    rows += result.notes.items()
    if result.assumed_timings:
        rows.append(
            (
                "assumed",
                f"not checked against a published timing: {', '.join(result.assumed_timings)}",
            )
        )
    if result.caveats:
        rows.append(("accuracy", "; ".join(result.caveats)))
    rows += [("warning", warning) for warning in result.warnings]
    return rows


def runs_in_waves(result: Result) -> bool:
    return result.blocks_at_once < result.blocks


def waves_text(result: Result) -> str:
    """Nothing if all the blocks run at once."""
    if not runs_in_waves(result):
        return ""
    at_once = result.blocks_at_once
    waves = -(-result.blocks // at_once)
    return f"{result.blocks:,} blocks run in {waves:,} waves, {at_once} at a time"


def _launch_text(result: Result) -> str:
    mhz = result.device.clock_mhz
    text = f"{result.launch_cycles / mhz:.2f} µs"
    if not result.warm:
        text += f" + up to {result.first_launch_cycles / mhz:.2f} µs on a first launch"
    return f"{text}, included above"


def _rate_text(tb_s: float, peak_tb_s: float) -> str:
    return f"{tb_s:.2f} TB/s, {tb_s / peak_tb_s:.0%} of {peak_tb_s:g}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def launched(result: Result) -> str:
    """In waves, the blocks outnumber the cores that run them."""
    at_once = result.blocks_at_once
    turns = f" ({result.blocks:,} blocks in waves)" if runs_in_waves(result) else ""
    if len(result.group) == 1:
        return counted(at_once, "cube core" if result.cube_cores else "core") + turns
    members = Counter(kind.name for kind in result.group)
    if turns:
        return " + ".join(f"{at_once * count} {name}" for name, count in members.items()) + turns
    group = " + ".join(f"{count} {name}" for name, count in members.items())
    return f"{counted(result.blocks, 'block')} ({group})"


def title(result: Result) -> str:
    return f"{result.kernel} on {launched(result)} of {result.device.label}"


def core_name(result: Result, core: int) -> str:
    """In waves it goes by its block alone, since its number is not that of a core of the chip."""
    if len(result.group) == 1:
        return f"{block_noun(result)} {core}"
    seat = f"{result.seat_label(core)} of block {result.block_of(core)}"
    return seat if runs_in_waves(result) else f"core {core} ({seat})"


def block_noun(result: Result) -> str:
    return "core" if len(result.group) == 1 and not runs_in_waves(result) else "block"


class Lane(NamedTuple):
    label: str
    core: int
    pipe: int


class Shown(NamedTuple):
    """What a timeline draws: the pipes of one core, or those of all the cores of a block."""

    caption: str
    among: int  # How many such cores, or blocks, there are.
    lanes: list[Lane]
    span: tuple[float, float]


def shown(result: Result, core: int | None, block: int | None) -> Shown:
    """By default it is the block that ends last."""
    if core is not None:
        if block is not None:
            raise ValueError("give a core or a block, not both")
        if not 0 <= core < result.cores:
            raise ValueError(f"there is no core {core}: the launch had {result.cores}")
        pipes = result.kind_of(core).pipes
        lanes = [Lane(pipe.name, core, index) for index, pipe in enumerate(pipes)]
        return Shown(core_name(result, core), result.cores, lanes, result.core_spans[core])
    if block is None:
        block = result.block_of(result.slowest_core)
    if not 0 <= block < result.blocks:
        raise ValueError(f"there is no block {block}: the launch had {result.blocks}")
    lanes = []
    for member in result.cores_in(block):
        for index in range(len(result.kind_of(member).pipes)):
            lanes.append(Lane(result.lane_label(member, index), member, index))
    return Shown(f"{block_noun(result)} {block}", result.blocks, lanes, result.block_span(block))


def summary(result: Result) -> str:
    return f"{printable(title(result))}\n{table(facts(result), indent='  ')}"


def timeline(result: Result, core: int | None, block: int | None, width: int) -> str:
    caption, _, lanes, (start, end) = shown(result, core, block)
    if width < 1:
        raise ValueError(f"a timeline needs a width of at least 1, not {width}")
    cell_cycles = max(1, end - start) / width
    edges = start + cell_cycles * np.arange(width + 1)
    margin = max(len(one_line(lane.label)) for lane in lanes)
    darkest = len(_SHADES) - 1
    lines = []
    for lane in lanes:
        busy_cycles = np.diff(busy_before(busy_parts(result, lane.core, lane.pipe), edges))
        # Any work at all shows, but an error of rounding does not.
        shades = np.ceil(busy_cycles / cell_cycles * darkest - 1e-6).clip(0, darkest)
        cells = "".join(_SHADES[int(shade)] for shade in shades)
        lines.append(f"{one_line(lane.label).rjust(margin)} {cells}")
    scale = f"{(end - start) / result.device.clock_mhz:.2f} µs"
    lines.append(f"{' ' * margin} {one_line(caption).ljust(width - len(scale))}{scale}")
    return "\n".join(lines)
