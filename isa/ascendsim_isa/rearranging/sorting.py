"""Sort32 and MrgSort. A record is 8 bytes: a score, and from byte 4 an index."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ascendsim_isa.formats.dtypes import Array, DataType, unsigned
from ascendsim_isa.instructions import Operand
from ascendsim_isa.memories import Memories
from ascendsim_isa.places import Buffer
from ascendsim_isa.rearranging.work import OpenEnded, Rearrangement
from ascendsim_isa.records import shared_record

RECORD_BYTES = 8
INDEX_BYTES = 4
RUN = 32  # The records that Sort32 sorts at a time.
MOST_LISTS = 4

_UNSORTED = (
    "a list that mrg_sort merges is not in descending order, so the result is not either. Sort "
    "each list first, and check the offsets and lengths, which count records of 8 bytes."
)


def ranks(scores: Array) -> Array:
    """Integers that ascend as the scores descend. Any NaN is first, and the two zeros are equal."""
    wide = scores.astype(np.float32) + np.float32(0)  # The sum turns -0 into +0.
    bits = wide.view(np.int32)
    # A negative float grows as its magnitude shrinks, so all its bits but the sign flip.
    ascending = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    ascending[np.isnan(wide)] = np.iinfo(np.int32).max
    return ~ascending


def _spoil(records: Array, score_marks: Array) -> None:
    """One undefined score leaves the order of its whole group open. Groups are the second axis."""
    worst = score_marks.reshape(*score_marks.shape[:2], -1).max(axis=-1, keepdims=True)
    by_group = records.reshape(*worst.shape[:2], -1)
    by_group[...] = np.where(worst, worst, by_group)


@shared_record
class RunSort(Rearrangement):
    """It reads the scores, and then the indices. The spare bytes of a record become 0."""

    depends_on_values = True
    dtype: DataType

    def _runs(self, memory: Array, operand: int, element: np.dtype[np.generic]) -> Array:
        part = self.read[operand].footprint
        return memory[:, part.start : part.end].view(element).reshape(len(memory), -1, RUN)

    def _records(self, memory: Array) -> Array:
        part = self.written[0].footprint
        return memory[:, part.start : part.end]

    def move(self, target: Array, source: Array, values: Array) -> None:
        order = ranks(self._runs(values, 0, self.dtype.storage)).argsort(axis=-1, kind="stable")
        scores = self._runs(source, 0, unsigned(self.dtype.sizeof()))
        indices = self._runs(source, 1, unsigned(INDEX_BYTES))
        records = (indices.astype(np.uint64) << np.uint64(32)) | scores
        in_order = np.take_along_axis(records, order, axis=-1)
        self._records(target).view(np.uint64)[...] = in_order.reshape(len(target), -1)

    def carry(self, target: Array, source: Array, values: Array) -> None:
        self.move(target, source, values)
        score_marks = self._runs(source, 0, unsigned(self.dtype.sizeof())).view(np.uint8)
        _spoil(self._records(target), score_marks)


class Lists(NamedTuple):
    """The sources of a merge. Each repeat starts where the last one's lists end."""

    dtype: DataType
    addresses: tuple[int, ...]
    lengths: tuple[int, ...]
    repeats: int

    @property
    def numbers(self) -> Array:
        """Of each record in the core's memories: a row for each repeat, list after list."""
        pairs = zip(self.addresses, self.lengths, strict=True)
        first = np.concatenate([at // RECORD_BYTES + np.arange(length) for at, length in pairs])
        numbers: Array = first + first.size * np.arange(self.repeats)[:, None]
        return numbers

    @property
    def score_bytes(self) -> Array:
        addresses: Array = self.numbers[..., None] * RECORD_BYTES + np.arange(self.dtype.sizeof())
        return addresses

    def order(self, values: Array) -> tuple[Array, bool]:
        """Which record is taken when, and whether every list is sorted.

        A record waits behind those before it in its list, so it ranks as the worst of them.
        """
        per_record = RECORD_BYTES // self.dtype.sizeof()
        own = ranks(values.view(self.dtype.storage).take(self.numbers * per_record, axis=1))
        waiting = np.empty_like(own)
        for start, end in pairwise(accumulate(self.lengths, initial=0)):
            np.maximum.accumulate(own[..., start:end], axis=-1, out=waiting[..., start:end])
        return waiting.argsort(axis=-1, kind="stable"), np.array_equal(own, waiting)

    def merge(self, target: Array, source: Array, order: Array, address: int) -> None:
        records = source.view(np.uint64).take(self.numbers, axis=1)
        merged = np.take_along_axis(records, order, axis=-1).reshape(len(source), -1)
        first = address // RECORD_BYTES
        target.view(np.uint64)[:, first : first + merged.shape[1]] = merged


@shared_record
class Merge(Rearrangement):
    depends_on_values = True
    lists: Lists

    def carry(self, target: Array, source: Array, values: Array) -> None:
        part = self.written[0].footprint
        order, _ = self.lists.order(values)
        self.lists.merge(target, source, order, part.start)
        _spoil(target[:, part.start : part.end], source.take(self.lists.score_bytes, axis=1))

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        local = memories.local
        order, is_sorted = self.lists.order(local)
        if not is_sorted:
            memories.warn(_UNSORTED, self.site)
        self.lists.merge(local, local, order, self.written[0].footprint.start)


@shared_record
class SuspendedMerge(OpenEnded):
    """It stops right after the record that empties a list."""

    lists: Lists

    def deciding_bits(self) -> tuple[Buffer, Array, Array]:
        return self.read[0].buffer, self.lists.score_bytes, np.array(0xFF, np.uint8)

    def _taken(self, values: Array) -> Array:
        order, _ = self.lists.order(values)
        lasts = np.cumsum([length for length in self.lists.lengths if length]) - 1
        stop = int(np.isin(order[0, 0], lasts).argmax()) + 1
        return order[..., :stop]

    def counts(self, values: Array) -> tuple[int, Array]:
        taken = self._taken(values[None]).ravel()
        filled_bytes = taken.size * RECORD_BYTES
        self.dst.require_inside(self.name, self.site, self.dst.address + filled_bytes, writes=True)
        owners = np.searchsorted(np.cumsum(self.lists.lengths), taken, side="right")
        return filled_bytes, np.bincount(owners, minlength=MOST_LISTS).astype(np.uint32)

    def move(self, target: Array, source: Array, values: Array) -> None:
        self.lists.merge(target, source, self._taken(values), self.dst.address)

    def apply(self, memories: Memories, operands: Sequence[Operand]) -> None:
        _, is_sorted = self.lists.order(memories.local)
        if not is_sorted:
            memories.warn(_UNSORTED, self.site)
        OpenEnded.apply(self, memories, operands)
