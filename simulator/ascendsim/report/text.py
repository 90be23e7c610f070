"""A Profile in the terminal."""

from collections.abc import Iterable, Sequence

import numpy as np

from ascendsim.report.profile import Profile
from ascendsim_isa.dtypes import Array
from ascendsim_isa.errors import printable
from ascendsim_isa.instructions import COPY, PIPE_NAMES, PIPES, SCALAR, VECTOR

BOTTLENECKS = {
    "launch": "launch: the kernel is shorter than the cost of starting it",
    "memory": "memory bandwidth, shared by all cores",
    "vector": "the vector unit",
    "scalar": "the scalar unit",
    "load": "loads: the latency and rate of each core's MTE2",
    "store": "stores: the latency and rate of each core's MTE3",
    "overlap": "too little overlap: the pipes take turns",
}
_ROLES = ("scalar", "GM to UB", "vector", "UB to GM")
_SHADES = "·░▒▓█"


def size_text(size_bytes: float) -> str:
    scale = min(3, (len(str(int(size_bytes))) - 1) // 3)
    return f"{size_bytes / 1000**scale:.{1 if scale else 0}f} {('B', 'kB', 'MB', 'GB')[scale]}"


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = (), indent: str = "") -> str:
    """Aligned columns of plain text; those in `right` are aligned to the right."""
    cells = [[printable(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        indent
        + "  ".join(
            (x.rjust if k in right else x.ljust)(widths[k]) for k, x in enumerate(row)
        ).rstrip()
        for row in cells
    )


def facts(profile: Profile) -> list[tuple[str, str]]:
    device, traffic, mhz = profile.device, profile.traffic, profile.device.clock_mhz
    first = f" + up to {profile.first_launch_cycles / mhz:.2f} µs on a first launch" * (
        not profile.warm
    )
    rows = [
        (
            "duration",
            f"{profile.duration_us:.2f} µs, {profile.cycles:,} cycles at {mhz:g} MHz (estimated)",
        ),
        ("launch", f"{profile.launch_cycles / mhz:.2f} µs{first}, included above"),
    ]
    for (name, share), role in zip(profile.pipe_shares.items(), _ROLES, strict=True):
        rows.append((name, f"{'█' * round(20 * share):·<20} {share:4.0%} busy, {role}"))
    rows += [
        ("moved", f"{size_text(traffic.read_bytes)} in, {size_text(traffic.written_bytes)} out"),
        *(
            (name, f"{rate:.2f} TB/s, {rate / peak:.0%} of {peak:g}")
            for name, rate, peak in (
                ("HBM", profile.hbm_tb_s, device.hbm_tb_s),
                ("L2", profile.l2_tb_s, device.l2_tb_s),
            )
        ),
        ("UB", f"{profile.ub_used_bytes:,} of {device.ub_bytes:,} bytes"),
        ("bottleneck", BOTTLENECKS[profile.bottleneck]),
        *profile.notes.items(),
    ]
    if profile.assumed_timings:
        rows.append(("assumed", f"no published timing for {', '.join(profile.assumed_timings)}"))
    return rows


def title(profile: Profile) -> str:
    cores = f"{profile.cores} core{'s' * (profile.cores > 1)}"
    return f"{profile.kernel} on {cores} of {profile.device.label}"


def summary(profile: Profile) -> str:
    return f"{printable(title(profile))}\n{table(facts(profile), indent='  ')}"


def is_work(events: Array) -> Array:
    return np.isin(events["kind"], (COPY, VECTOR, SCALAR))


def busy_before(events: Array, times: Array) -> Array:
    """The time before each of `times` that lies inside some event of one pipe of one core."""
    if not len(events):
        return np.zeros(len(times))
    ends = np.maximum.accumulate(events["end"])
    starts = np.maximum(events["start"], np.append(0, ends[:-1]))
    total = np.cumsum(ends - starts)
    edges, levels = (
        np.column_stack([starts, ends]),
        np.column_stack([total - (ends - starts), total]),
    )
    return np.asarray(np.interp(times, edges.ravel(), levels.ravel()))


def timeline(profile: Profile, core: int, width: int) -> str:
    if not 0 <= core < profile.cores:
        raise ValueError(f"there is no core {core}: the launch had {profile.cores}")
    events, (start, end) = (
        profile.trace.events[profile.trace.of_core(core)],
        profile.core_spans[core],
    )
    edges = np.linspace(start, max(end, start + 1), width + 1)
    lines = []
    for pipe in PIPES:
        busy = np.diff(busy_before(events[is_work(events) & (events["pipe"] == pipe)], edges))
        shades = np.ceil(busy / np.diff(edges) * (len(_SHADES) - 1) - 1e-6).astype(int)
        lines.append(f"{PIPE_NAMES[pipe]:>4} {''.join(_SHADES[k] for k in shades)}")
    scale = f"{(end - start) / profile.device.clock_mhz:.2f} µs"
    return "\n".join([*lines, f"     {f'core {core}':{max(0, width - len(scale))}}{scale}"])
