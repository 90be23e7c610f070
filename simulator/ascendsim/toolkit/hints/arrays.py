"""The arrays of an exercise, and which of them a kernel's tensor lies in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascendsim import asc
from ascendsim_isa.formats.dtypes import Array


class Arrays(NamedTuple):
    output: Array
    inputs: Sequence[Array]

    def is_output(self, tensor: asc.GlobalTensor) -> bool:
        return _lies_in(tensor, self.output)

    def input_of(self, tensor: asc.GlobalTensor) -> int | None:
        """The number of the input that a tensor lies in."""
        for number, array in enumerate(self.inputs):
            if _lies_in(tensor, array):
                return number
        return None


def _lies_in(tensor: asc.GlobalTensor, array: Array) -> bool:
    """False also for a view of another shape or type, whose rows are not those of the array."""
    given = tensor.array
    if given.data is None or given.shape != array.shape or tensor.dtype is not given.dtype:
        return False
    return given.size_bytes == array.nbytes and np.may_share_memory(given.data, array)


def first_element(tensor: asc.GlobalTensor) -> int:
    """Where a tensor begins in its array."""
    return tensor.offset * 8 // tensor.dtype.bits
