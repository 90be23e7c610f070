"""LocalTensorAuto: a tensor that places itself in UB, in a kernel whose syncs are inserted."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ascendsim.asc.arguments import whole
from ascendsim.asc.enums import TPosition
from ascendsim.asc.tensors import LocalTensor, size_in_bytes
from ascendsim.run.allocator import Lease
from ascendsim.run.core import current
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import DataType, as_dtype
from ascendsim_isa.machine import UB
from ascendsim_isa.places import Buffer
from ascendsim_isa.sizes import round_up
from ascendsim_isa.source import call_chain, here


class _ReplacedLease(Lease):
    """That of a tensor whose line may run again, and then hands the same bytes to another."""

    __slots__ = ("is_replaced",)

    def __init__(self) -> None:
        super().__init__()
        self.is_replaced = False

    def refusal(self, buffer: Buffer) -> KernelError:
        if not self.is_replaced:
            return super().refusal(buffer)
        return KernelError(
            "queue",
            f"an earlier {buffer.name} is used after its line has made a new one",
            places=[("used", here()), ("made again", buffer.site)],
            rule="a LocalTensorAuto has one place for each line, so the two are the same bytes.",
            fix="make tensors that live together on lines of their own, or slice one large tensor.",
        )


class _Room(NamedTuple):
    buffer: Buffer
    lease: _ReplacedLease


class LocalTensorAuto(LocalTensor):
    """A tensor of a length or a shape in UB. It turns `insert_sync` on.

    Its line gets one place, also inside a loop. A helper's line gets one for each call of it.
    """

    __slots__ = ()

    def __init__(self, dtype: DataType, shape: int | Iterable[int]) -> None:
        sizes = shape if isinstance(shape, Iterable) else [shape]
        length = math.prod(whole(size, "a size in shape") for size in sizes)
        self.dtype = as_dtype(dtype)
        size_bytes = size_in_bytes(length, self.dtype, "the length")
        self.buffer, self.lease = _room_for(size_bytes)
        self.address = self.buffer.address
        self.given_end = self.address + size_bytes
        self.end = self.address + round_up(size_bytes, UB.alignment_bytes)
        # Queues and vector functions know a tensor by its exact class.
        self.__class__ = LocalTensor  # type: ignore[assignment]


def _room_for(size_bytes: int) -> _Room:
    core = current()
    site = here()
    core.start_inserting_syncs(site)
    allocator = core.allocator
    chain = call_chain()
    buffer = None
    if chain in allocator.by_call_chain:
        earlier, earlier_lease = allocator.by_call_chain[chain]
        assert isinstance(earlier_lease, _ReplacedLease)
        earlier_lease.is_replaced = True
        earlier_lease.drop(site)
        if size_bytes <= earlier.size_bytes:
            buffer = earlier
    if buffer is None:
        (buffer,) = allocator.allocate(UB, size_bytes, None, None, site, TPosition.VECCALC)
    lease = _ReplacedLease()
    allocator.by_call_chain[chain] = buffer, lease
    return _Room(buffer, lease)
