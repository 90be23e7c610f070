"""Advice that is computed: the launch is timed again with one thing changed."""

import gc
import linecache
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from ascendsim.profile.changes import (
    blocks,
    bounds,
    buffers,
    copies,
    cube,
    halves,
    k_steps,
    rings,
    running_totals,
    scalar_loops,
    scalar_stalls,
    syncs,
    tiles,
    turns,
    vector,
)
from ascendsim.profile.changes.bench import WORTH_SAYING, Bench, Trial
from ascendsim.profile.changes.source import SourceLine, line_of
from ascendsim.profile.paths import shareable_paths
from ascendsim.profile.result import Advice, Change, Result
from ascendsim.profile.retime import Recording
from ascendsim.profile.trace import Line
from ascendsim.timing.replay import Timing
from ascendsim_isa.source import Site

# Each looks for cheap evidence first, since a large launch takes seconds to time.
_TRIALS = (
    buffers.more_buffers_in_queues,
    rings.larger_rings,
    buffers.more_buffers_for_the_cube,
    turns.taking_turns,
    syncs.weaker_syncs,
    syncs.unit_flags,
    scalar_stalls.scalar_stalls,
    scalar_loops.scalar_loops,
    copies.joined_copies,
    tiles.larger_tiles,
    copies.whole_sectors,
    blocks.one_wave,
    blocks.even_shares,
    vector.count_form,
    running_totals.totals_in_registers,
    vector.needless_memory_barriers,
    vector.better_code,
    vector.other_banks,
    cube.other_tiles,
    k_steps.longer_k_steps,
)
_WAYS_TO_DIVIDE = (Change.MORE_CORES, Change.EVEN_SHARES, Change.SPLIT_LAST_ROUND)
_GAINS_LITTLE = 0.9  # Of the time before the change.


@contextmanager
def _paused_collector() -> Iterator[None]:
    """Trials make many records and little garbage, and the collector would only rescan them."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


class Adviser:
    """The bounds of the chip take long to time, so they wait until `limits` is asked for."""

    def __init__(self, result: Result, recording: Recording, timing: Timing) -> None:
        self._result = result
        self._recording = recording
        self._timing = timing

    def advice(self) -> list[Advice]:
        return self._items(trial for trial in self._changes if not trial.is_limit)

    def limits(self) -> list[Advice]:
        trials = [trial for trial in self._changes if trial.is_limit]
        bench = self._bench()
        if {trial.change for trial in self._changes}.isdisjoint(_WAYS_TO_DIVIDE):
            trials += bounds.of_an_even_division(bench)
        with _paused_collector():
            if all(trial.change is not Change.VECTOR_CALL for trial in self._changes):
                trials += scalar_loops.bound_without_them(bench)
            trials += bounds.of_one_function(bench)
            trials += bounds.of_the_chip(bench)
        return self._items(trials)

    def _bench(self) -> Bench:
        """It is not kept, since it holds much that only the trials need."""
        return Bench(self._result, self._recording, self._timing)

    @cached_property
    def _changes(self) -> list[Trial]:
        bench = self._bench()
        cycles = self._result.cycles
        with _paused_collector():
            trials = [trial for make in _TRIALS for trial in make(bench)]
            syncs_alone = [trial.cycles for trial in trials if trial.change is Change.WEAKER_SYNC]
            if min(syncs_alone, default=cycles) > _GAINS_LITTLE * cycles:
                trials += rings.larger_rings_without_barriers(bench)
            buffered = [trial for trial in trials if trial.change is Change.MORE_BUFFERS]
            if any(trial.is_limit and bench.gains(trial.cycles) for trial in buffered):
                trials += halves.two_buffers_of_half_the_size(bench)
        return trials

    def _items(self, trials: Iterable[Trial]) -> list[Advice]:
        gaining = [trial for trial in trials if trial.cycles < WORTH_SAYING * self._result.cycles]
        gaining.sort(key=lambda trial: trial.cycles)
        return [_advice(self._result, trial) for trial in gaining]


def _advice(result: Result, trial: Trial) -> Advice:
    after_us = trial.cycles / result.device.clock_mhz
    text = f"{trial.opening} this takes {after_us:.2f} µs, not {result.duration_us:.2f}."
    text += trial.postscript
    line = _line(trial.site) if trial.site else None
    return Advice(text, after_us, trial.change, line, trial.opening)


def _line(site: Site | SourceLine) -> Line:
    path, number = line_of(site)
    return Line(shareable_paths([path])[path], number, linecache.getline(path, number).rstrip())
