"""A shortcut for copies of very many short runs: their order is asked once, not for each run."""

from collections.abc import Callable

import numpy as np

from ascendsim.support.ragged import flattened
from ascendsim_isa.formats.dtypes import Array

_LEAST_RUNS = 256
_MOST_PAIRS_TO_A_RUN = 8  # Beyond this, listing the pairs would cost more than it can save.
_LEAST_RUNS_TO_A_QUESTION = 4


def may_hold_a_race(
    cluster: Array, access: Array, writes: Array, are_ordered: Callable[[int, int], bool]
) -> Array:
    """For each run: False if, in its cluster, each write is ordered against every other access.

    The runs are sorted by cluster and then by access. `are_ordered` gets the earlier access first.
    """
    runs = len(cluster)
    all_may = np.ones(runs, bool)
    if runs < _LEAST_RUNS:
        return all_may
    is_first = np.append(True, (np.diff(cluster) != 0) | (np.diff(access) != 0))
    member_cluster = cluster[is_first]
    member_access = access[is_first]
    writers = np.flatnonzero(writes[is_first])
    first = member_cluster.searchsorted(member_cluster[writers])
    counts = member_cluster.searchsorted(member_cluster[writers], "right") - first
    if counts.sum() > _MOST_PAIRS_TO_A_RUN * runs:
        return all_may

    # Each writer, once with each member of its cluster.
    which, within = flattened(counts)
    writer = writers[which]
    other = first[which] + within
    earlier = np.minimum(member_access[writer], member_access[other])
    later = np.maximum(member_access[writer], member_access[other])
    base = int(access.max()) + 1
    pairs, pair_of = np.unique(earlier * base + later, return_inverse=True)
    if len(pairs) * _LEAST_RUNS_TO_A_QUESTION > runs:
        return all_may
    is_ordered = np.array([are_ordered(*divmod(pair, base)) for pair in pairs.tolist()], bool)
    return np.isin(cluster, member_cluster[writer[~is_ordered[pair_of]]])
