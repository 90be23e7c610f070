"""Looks at what a tensor holds. That takes no time, and orders nothing."""

from typing import NamedTuple

import numpy as np

from ascendsim.asc.tensors import GlobalTensor, LocalTensor
from ascendsim.check.undefined import DEFINED, ZERO
from ascendsim.run.core import current
from ascendsim_isa.formats.dtypes import Array


class Contents(NamedTuple):
    """`stored` is a view of the memory, and `defined` has a bool for each of its entries."""

    stored: Array
    defined: Array


def peek(tensor: LocalTensor | GlobalTensor, count: int) -> Contents:
    """The first `count` elements, in a run with values. 4-bit elements come packed in pairs."""
    core = current()
    assert core.values is not None
    local_bytes = core.values.every_byte()  # This also brings GM up to date.
    dtype = tensor.dtype
    size_bytes = (count * dtype.bits + 7) // 8
    if isinstance(tensor, GlobalTensor):
        assert tensor.array.data is not None
        stored = tensor.array.data[tensor.offset : tensor.offset + size_bytes].view(dtype.storage)
        return Contents(stored, np.ones(len(stored), bool))

    place = slice(tensor.address, tensor.address + size_bytes)
    stored = local_bytes[place].view(dtype.storage)
    defined = np.ones(len(stored), bool)
    checker = core.block.own_recorder().checker
    if checker and checker.shadow:
        defined_bytes = np.isin(checker.shadow.codes[place], (DEFINED, ZERO))
        defined[:] = defined_bytes.reshape(-1, dtype.sizeof()).all(axis=1)
    return Contents(stored, defined)
