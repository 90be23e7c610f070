"""Each core has its own pipe times. This reduces them to one, as each family's source does."""

from collections.abc import Callable, Sequence
from statistics import fmean, median

import ascendsim

# From the cores' times on one pipe, and the times at which those cores end.
Statistic = Callable[[Sequence[float], Sequence[float]], float]


def of_first_core(cycles: Sequence[float], _: Sequence[float]) -> float:
    return cycles[0]


def of_last_to_end(cycles: Sequence[float], ends: Sequence[float]) -> float:
    return cycles[ends.index(max(ends))]


def mean_of_cores(cycles: Sequence[float], _: Sequence[float]) -> float:
    return fmean(cycles)


def median_of_cores(cycles: Sequence[float], _: Sequence[float]) -> float:
    return median(cycles)


STATISTICS: dict[str, Statistic] = {
    # The page of these two says so.
    "cv_datapath": median_of_cores,
    "relu": median_of_cores,
    # Their MTE2 times exceed the mean core's whole time, which their cycle totals give.
    "data_copy": of_last_to_end,
    "gm_to_l1": of_last_to_end,
    # Its V time is that of 64 tiles, which only the first eight cores have.
    "nd2nz": of_first_core,
    # The M time of small_n_buffer is too short for a core of two tiles, and too long for one.
    "matmul_features": mean_of_cores,
}


def statistic_of(name: str, has_cube: bool) -> Statistic:
    """The other sources do not say which core they report, and load their cores evenly.

    Cube workloads then take the mean, in which scaling from short runs magnifies less noise.
    """
    family = name.partition("/")[0]
    return STATISTICS.get(family, mean_of_cores if has_cube else of_first_core)


def pipe_cycles(name: str, profile: ascendsim.Profile) -> dict[tuple[str, str], float]:
    """For a launch of the named workload, by the kind of core and the pipe."""
    statistic = statistic_of(name, has_cube=profile.cube_cores > 0)
    found = {}
    for kind in profile.core_kinds:
        cores = profile.cores_of(kind)
        ends = [profile.core_spans[core][1] for core in cores]
        for index, pipe in enumerate(kind.pipes):
            cycles = [profile.busy_cycles[core][index] for core in cores]
            found[kind.name, pipe.name] = statistic(cycles, ends)
    return found
