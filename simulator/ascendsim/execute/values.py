"""The contents of UB and GM, brought up to date in batches.

Copies and vector functions are noted as they take effect, and computed, in that order, when
something needs a value. Cores that never look at one, and that run the same functions, are computed
several at a time: in a kernel without races, the order among cores cannot matter.
"""

import numpy as np

from ascendsim.execute.dma import transfer
from ascendsim.execute.vector.binding import Binding
from ascendsim.execute.vector.graph import Access
from ascendsim.execute.vector.planner import POISON_BYTE
from ascendsim.execute.vector.tasks import Visits, Watcher
from ascendsim_isa.dtypes import Array
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import Copy, VectorCall
from ascendsim_isa.source import short_location

Batch = list[Copy | tuple[VectorCall, Binding]]

# Cores go together while each intermediate stays this small, and so in the host's cache.
_WIDEST_ARRAY_BYTES = 1 << 18
_MOST_CORES_TOGETHER = 8
# Planning for several cores takes about as long as this many calls for one.
CALLS_BEFORE_LOCKSTEP = 100


def _fresh_ub(cores: int, size_bytes: int) -> Array:
    ub = np.empty((cores, size_bytes), np.uint8)
    ub.fill(POISON_BYTE)
    return ub


def _compute(batches: list[Batch], ub: Array) -> None:
    """`ub` has a row for each batch."""
    rows, flat = list(ub), ub.reshape(-1)
    with np.errstate(all="ignore"):
        for items in zip(*batches, strict=True):
            if type(items[0]) is not tuple:
                for copy, row in zip(items, rows, strict=True):
                    transfer(copy, row)
                continue
            call, binding = items[0]
            try:
                binding.executed.on_cores(*ub.shape).run(call, flat)
            except KernelError as error:  # A scalar argument that does not fit its type.
                error.add_place("at", call.site)
                raise
            except ArithmeticError as error:
                error.add_note(f"(in {call.name}, called at {short_location(call.site)})")
                raise


class Crew:
    """Finished cores whose batches are alike, waiting to be computed together."""

    def __init__(self, size_bytes: int) -> None:
        self.size_bytes = size_bytes
        self._batches: list[Batch] = []
        self._outline: list[object] = []
        self._calls: list[Binding] = []

    def join(self, batch: Batch) -> None:
        outline: list[object] = [
            (x[1], x[0].scalars and repr(x[0].scalars)) if type(x) is tuple else None for x in batch
        ]
        if outline != self._outline:
            self.settle()
            self._outline, self._calls = outline, list({x[1] for x in batch if type(x) is tuple})
        self._batches.append(batch)
        widest = max((binding.executed.analysis.widest_bytes for binding in self._calls), default=1)
        if (
            2 * len(self._batches) > min(_MOST_CORES_TOGETHER, _WIDEST_ARRAY_BYTES // widest)
            and len(self._batches).bit_count() == 1
        ):
            self.settle()

    def settle(self) -> None:
        batches, self._batches = self._batches, []
        while batches:
            hot = all(x.plain and x.executed.runs >= CALLS_BEFORE_LOCKSTEP for x in self._calls)
            count = 1 << len(batches).bit_length() - 1 if hot else 1
            _compute(batches[:count], _fresh_ub(count, self.size_bytes))
            del batches[:count]


class Values:
    """One core's UB."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._ub: Array | None = None
        self._batch: Batch = []
        self._in_core_order = False

    def copy(self, copy: Copy) -> None:
        self._batch.append(copy)
        if copy.atomic:
            self._in_core_order = True

    def call(
        self, call: VectorCall, binding: Binding, watcher: Watcher | None = None
    ) -> dict[Access, Visits]:
        """With a watcher, returns where the accesses went whose bytes depend on data."""
        if watcher or binding.observable:
            with np.errstate(all="ignore"):
                return binding.executed.run(call, self.settled(), watcher)
        self._batch.append((call, binding))
        return {}

    def settled(self) -> Array:
        """UB, once it and GM hold the effect of everything so far."""
        if self._ub is None:
            self._crew.settle()
            self._ub = _fresh_ub(1, self._crew.size_bytes)
        if self._batch:
            batch, self._batch = self._batch, []
            _compute([batch], self._ub)
        return self._ub.reshape(-1)

    def finish(self) -> None:
        if self._ub is None and not self._in_core_order:
            self._crew.join(self._batch)
        else:
            self.settled()
