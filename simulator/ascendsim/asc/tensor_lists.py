"""Reading a tensor list.

The host knows the table's words, so they also serve a timing-only run. They are still read, for
the time that this takes.
"""

import math
from collections.abc import Iterable

from ascendsim.asc.arguments import UINT32_MAX, of_type, whole
from ascendsim.asc.list_arguments import WORD_BYTES, TensorList
from ascendsim.asc.run_time import as_the_kernel_sees
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, as_dtype, uint32, uint64
from ascendsim_isa.instructions import GmSide, ScalarAccess
from ascendsim_isa.machine import S
from ascendsim_isa.places import GmArray
from ascendsim_isa.source import Site, here


class _TableRead(ScalarAccess):
    __slots__ = ()

    @property
    def assumed_timing(self) -> str:
        return "tensor lists"


def _table_read(site: Site, table: GmArray) -> _TableRead:
    side = GmSide(table, 1, WORD_BYTES, 0, False)
    return _TableRead(current().seat.pipes[S], "ListTensorDesc", site, side, uint64, False, None)


class TensorDesc:
    """One entry of a tensor list, once ListTensorDesc.get_desc has filled it."""

    def __init__(self, dtype: DataType | None = None) -> None:
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._entry: GmArray | None = None
        self._index = 0

    def describe(self, entry: GmArray, index: int) -> None:
        self._entry = entry
        self._index = index

    def _filled(self) -> GmArray:
        if self._entry is None:
            raise KernelError(
                "argument", "this TensorDesc is empty", fix="fill it with ListTensorDesc.get_desc."
            )
        return self._entry

    def set_shape_addr(self, shape_ptr: object) -> None:
        """Does nothing: here a descriptor has room for any shape."""

    def get_dim(self) -> int:
        """The number of axes."""
        return as_the_kernel_sees(len(self._filled().shape), uint64)

    def get_index(self) -> int:
        """Its place in the list."""
        self._filled()
        return as_the_kernel_sees(self._index, uint64)

    def get_shape(self, offset: int) -> int:
        """The size of the axis with this number."""
        entry = self._filled()
        if whole(offset, "offset") >= len(entry.shape):
            raise KernelError(
                "bounds", f"{entry.name} has {len(entry.shape)} axes, and no {offset}"
            )
        return as_the_kernel_sees(entry.shape[offset], uint64)

    def get_data_ptr(self) -> GlobalAddress:
        """The address of the first element."""
        entry = self._filled()
        return GlobalAddress(entry, 0, self._dtype or entry.dtype)

    def get_data_obj(self) -> GlobalTensor:
        """A tensor with as many elements as the shape has."""
        return GlobalTensor(self.get_data_ptr(), math.prod(self._filled().shape))


class ListTensorDesc:
    """Opens an argument for which the host gave a list or tuple of arrays."""

    def __init__(
        self,
        data: GlobalAddress | None = None,
        length: int = UINT32_MAX,
        shape_size: int = UINT32_MAX,
    ) -> None:
        self._list: TensorList | None = None
        if data is not None:
            self.init(data, length, shape_size)

    def init(
        self, data: GlobalAddress, length: int = UINT32_MAX, shape_size: int = UINT32_MAX
    ) -> None:
        """Reads the head of the list. The two sizes have no effect."""
        if not isinstance(data, TensorList):
            raise KernelError(
                "argument",
                f"{data!r} is not a tensor list",
                fix="launch the kernel with a list of one or more arrays, and open that argument.",
            )
        whole(length, "length", UINT32_MAX)
        whole(shape_size, "shape_size", UINT32_MAX)
        self._list = data
        self._read(range(2))

    def get_size(self) -> int:
        """The number of tensors."""
        return as_the_kernel_sees(len(self._opened().entries), uint32)

    def get_data_ptr(self, index: int, dtype: DataType | None = None) -> GlobalAddress:
        """The address of one tensor; by default with the type of its array."""
        entry = self._entry(index)
        return GlobalAddress(entry, 0, entry.dtype if dtype is None else as_dtype(dtype))

    def get_desc(self, desc: TensorDesc, index: int) -> None:
        """Fills `desc` with the shape and the address of one tensor."""
        of_type(desc, TensorDesc, "desc")
        entry = self._entry(index)
        index = whole(index, "index")
        opened = self._opened()
        rank = len(opened.entries[0].shape)
        if index >= opened.entries_of_first_rank:
            other = opened.entries[opened.entries_of_first_rank]
            raise KernelError(
                "argument",
                f"{other.name} has {len(other.shape)} axes and the first tensor has {rank}, so "
                f"the shape of {entry.name} would be misread",
                rule="get_desc takes the first tensor's number of axes for all.",
                fix="reshape the arrays to one rank, or pass their sizes and use get_data_ptr.",
            )
        first_word = 1 + index * (1 + rank)
        self._read(range(first_word, first_word + 1 + rank))
        desc.describe(entry, index)

    def _opened(self) -> TensorList:
        if self._list is None:
            raise KernelError("argument", "this ListTensorDesc has no list", fix="call init on it.")
        return self._list

    def _entry(self, index: int) -> GmArray:
        """Reads its pointer."""
        opened = self._opened()
        count = len(opened.entries)
        index = whole(index, "index", low=-(1 << 62))
        if not 0 <= index < count:
            raise KernelError(
                "bounds", f"{opened.array.name} is a list of {count} tensors, and has no {index}"
            )
        self._read([opened.size - count + index])
        return opened.entries[index]

    def _read(self, words: Iterable[int]) -> None:
        core = current()
        access = core.interned[_table_read, here(), self._opened().array]
        for word in words:
            core.issue_work(access, word * WORD_BYTES)
