"""Lists of lists of different lengths, held flat."""

import numpy as np

from ascendsim_isa.formats.dtypes import Array


def flattened(lengths: Array) -> tuple[Array, Array]:
    """For each item of lists with these lengths: the number of its list, and its place there.

    The lengths [2, 0, 3] give the lists [0, 0, 2, 2, 2] and the places [0, 1, 0, 1, 2].
    """
    lists = np.arange(len(lengths)).repeat(lengths)
    first_items = lengths.cumsum() - lengths
    return lists, np.arange(len(lists)) - first_items[lists]
