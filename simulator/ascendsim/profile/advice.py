"""Advice that is computed: the launch is timed again with one thing changed."""

import linecache
from typing import NamedTuple

from ascendsim.profile.changes import (
    blocks,
    bounds,
    buffers,
    copies,
    cube,
    scalars,
    syncs,
    turns,
    vector,
)
from ascendsim.profile.changes.bench import Bench, Trial
from ascendsim.profile.paths import shareable_paths
from ascendsim.profile.result import Advice, Result
from ascendsim.profile.retime import Recording
from ascendsim.profile.trace import Line
from ascendsim.timing.replay import Timing
from ascendsim_isa.source import Site, file_and_line

# Each looks for cheap evidence first, since a large launch takes seconds to time.
_TRIALS = (
    buffers.more_buffers_in_ub,
    buffers.more_buffers_for_the_cube,
    turns.taking_turns,
    syncs.weaker_syncs,
    syncs.unit_flags,
    scalars.scalar_stalls,
    scalars.scalar_loops,
    copies.joined_copies,
    copies.larger_tiles,
    copies.whole_sectors,
    blocks.one_wave,
    blocks.even_shares,
    vector.count_form,
    vector.better_code,
    vector.other_banks,
    cube.other_tiles,
    bounds.of_the_chip,
)


class Findings(NamedTuple):
    advice: list[Advice]
    limits: list[Advice]


def advise(result: Result, recording: Recording, timing: Timing) -> Findings:
    bench = Bench(result, recording, timing)
    trials = [trial for make in _TRIALS for trial in make(bench) if bench.gains(trial.cycles)]
    trials.sort(key=lambda trial: trial.cycles)
    advice = [_advice(result, trial) for trial in trials if not trial.is_limit]
    limits = [_advice(result, trial) for trial in trials if trial.is_limit]
    return Findings(advice, limits)


def _advice(result: Result, trial: Trial) -> Advice:
    after_us = trial.cycles / result.device.clock_mhz
    text = f"{trial.opening} this takes {after_us:.2f} µs, not {result.duration_us:.2f}."
    line = _line(trial.site) if trial.site else None
    return Advice(text, after_us, trial.change, line, trial.opening)


def _line(site: Site) -> Line:
    path, number = file_and_line(site)
    return Line(shareable_paths([path])[path], number, linecache.getline(path, number).rstrip())
