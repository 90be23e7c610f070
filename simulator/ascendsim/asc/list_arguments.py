"""A list of arrays as an argument of a kernel: the arrays, and a table in GM that names them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ascendsim.asc.tensors import GlobalAddress
from ascendsim.host.arrays import is_array
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import uint64
from ascendsim_isa.places import GmArray

WORD_BYTES = 8


def arrays_of_list(name: str, entries: Sequence[Any]) -> dict[str, object]:
    """What a launch must place in GM for this argument: nothing, unless it holds arrays."""
    if not any(map(is_array, entries)):
        return {}
    if not all(map(is_array, entries)):
        raise KernelError(
            "argument",
            f"{name} holds both arrays and other things",
            rule="a list of arrays is a tensor list.",
            fix="pass the other things as arguments of their own.",
        )
    # The table has the offset of its pointers; a header and a shape for each array; the pointers.
    words = [0]
    for index, entry in enumerate(entries):
        high_half = index if index > 0 else len(entries)  # The first header has their number.
        words += [(high_half << 32) | len(entry.shape), *entry.shape]
    words[0] = len(words) * WORD_BYTES
    pointers = [0] * len(entries)  # They are known once the arrays have their places.
    arrays: dict[str, object] = {name: np.array(words + pointers, np.uint64)}
    for index, entry in enumerate(entries):
        arrays[f"{name}[{index}]"] = entry
    return arrays


class TensorList(GlobalAddress):
    """What the kernel receives: the address of the table."""

    __slots__ = ("entries", "entries_of_first_rank")

    def __init__(self, name: str, count: int, arrays: Mapping[str, GmArray]) -> None:
        table = arrays[name]
        super().__init__(table, 0, uint64)
        self.entries = [arrays[f"{name}[{index}]"] for index in range(count)]
        ranks = [len(entry.shape) for entry in self.entries]
        others = [index for index, rank in enumerate(ranks) if rank != ranks[0]]
        self.entries_of_first_rank = min(others, default=count)  # Those at the head of the list.
        assert table.data is not None
        table.data.view(np.uint64)[-count:] = [entry.address for entry in self.entries]
        table.writable = False

    def __getitem__(self, index: int) -> GlobalAddress:
        raise KernelError(
            "argument",
            f"{self.array.name} is a tensor list, so the kernel gets only its address",
            fix=f"write asc.ListTensorDesc({self.array.name}).get_data_ptr(index, dtype).",
        )
