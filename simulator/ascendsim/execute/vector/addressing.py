"""Accesses whose bytes depend on data: gathers, scatters, and stores under a computed mask.

They are checked as they run, and leave a record of where they went.
"""

from collections.abc import Callable

import numpy as np

from ascendsim.execute.vector.limits import outside_tensor, places, stays_inside
from ascendsim.execute.vector.memory import lanes_moved
from ascendsim.execute.vector.reach import Reach, as_slice
from ascendsim.execute.vector.tasks import Frame, Visits
from ascendsim_isa.dtypes import Array
from ascendsim_isa.errors import KernelError
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.patterns import ByteOffsets

# An index this large is outside any tensor, and still leaves room to multiply it in 64 bits.
_HUGE_INDEX = 1 << 40


class Addressing:
    """Makes the tasks of one access. `by_trip` keeps its offsets on each trip, for hazards."""

    def __init__(self, reach: Reach, *, by_trip: bool) -> None:
        self._reach = reach
        self._by_trip = by_trip
        trips = reach.node.trips
        rank = reach.active.ndim
        self._starts = reach.offset.values(trips, rank)
        unused_axes = (1,) * (rank - 1 - len(trips))
        self._shape = (*trips, *unused_axes, reach.node.pattern.lanes.count)

    def locator(self, stepped: set[int]) -> Callable[[Frame, Array, Array], Array]:
        """Turns an index register into element numbers in UB, with -1 for inactive lanes."""
        reach = self._reach
        size = reach.element_bytes
        mode = reach.node.step.mode

        def locate(frame: Frame, index: Array, active: Array) -> Array:
            address, end = reach.span_in(frame.call)
            if isinstance(mode, ByteOffsets):
                _require_legal_offsets(frame.call, reach, mode, index, active)
                distances = index.astype(np.int64) + mode.base_bytes
            else:
                distances = np.minimum(index, np.uint64(_HUGE_INDEX)).astype(np.int64) * size
            offsets = self._starts[_this_trip(frame, stepped, self._starts.shape)] + distances
            outside = active & ((offsets < 0) | (address + offsets + size > end))
            if outside.any():
                raise _index_outside(frame.call, reach, _first(index, outside))
            self._record(frame, stepped, np.where(active, offsets, -1), slice(None))
            return np.where(active, (address + offsets) // size, -1)

        return locate

    def store_guard(self, stepped: set[int]) -> Callable[[Frame, Array], None]:
        """Keeps the active lanes of a store inside its tensor."""
        reach = self._reach
        part = as_slice(lanes_moved(reach))
        lane_offsets = reach.node.pattern.offsets[part]

        def guard(frame: Frame, active: Array) -> None:
            inside = stays_inside(frame.call, reach)
            if inside and frame.watcher is None:
                return
            starts = self._starts[_this_trip(frame, stepped, self._starts.shape)]
            offsets, active = np.broadcast_arrays(starts + lane_offsets, active)
            if not inside and active.any():
                address, end = reach.span_in(frame.call)
                low = int(offsets[active].min())
                high = int(offsets[active].max()) + reach.element_bytes
                if low < 0 or address + high > end:
                    raise outside_tensor(frame.call, reach, low, high)
            self._record(frame, stepped, np.where(active, offsets, -1), part)

        return guard

    def _record(self, frame: Frame, stepped: set[int], offsets: Array, lanes: slice) -> None:
        if frame.watcher is None:
            return
        reach = self._reach
        visits = frame.visits.get(reach.node)
        if visits is None:
            address, end = reach.span_in(frame.call)
            by_trip = np.full(self._shape, -1, np.int32) if self._by_trip else None
            visits = Visits(reach, np.zeros(max(0, end - address), bool), by_trip)
            frame.visits[reach.node] = visits
        visits.starts[offsets[offsets >= 0]] = True
        if visits.by_trip is not None:
            visits.by_trip[(*_this_trip(frame, stepped, self._shape), lanes)] = offsets


def _this_trip(frame: Frame, stepped: set[int], shape: tuple[int, ...]) -> tuple[slice, ...]:
    """Indexes an array over all trips down to those being run."""
    return tuple(
        slice(trip, trip + 1) if axis in stepped and shape[axis] > 1 else slice(None)
        for axis, trip in enumerate(frame.trips)
    )


def _first(values: Array, marked: Array) -> int:
    return int(np.broadcast_to(values, marked.shape)[marked][0])


def _require_legal_offsets(
    call: VectorCall, reach: Reach, mode: ByteOffsets, offsets: Array, active: Array
) -> None:
    size = reach.element_bytes
    off_grid = active & (offsets % size != 0)
    if off_grid.any():
        raise KernelError(
            "alignment",
            f"byte offset {_first(offsets, off_grid)} of {call.name} is not a multiple of {size}, "
            "the size of an element",
            places=places(call, reach.node.step),
            rule=f"the offsets of asc.{call.name} count bytes; only reg.{call.name} takes indices.",
            fix=f"multiply element indices by {size}.",
        )
    too_far = active & (offsets >= np.uint64(mode.limit_bytes))
    if too_far.any():
        raise KernelError(
            "bounds",
            f"byte offset {_first(offsets, too_far)} of {call.name} is too large: with elements "
            f"of {8 * size} bits, offsets lie below {mode.limit_bytes}",
            places=places(call, reach.node.step),
            rule="for 8- and 16-bit data, each offset is narrowed to a 16-bit element index.",
            fix="split the call, and move the common part of each piece's offsets into its base.",
        )


def _index_outside(call: VectorCall, reach: Reach, index: int) -> KernelError:
    address, end = reach.span_in(call)
    name = call.buffers[reach.pointer].name
    mode = reach.node.step.mode
    if isinstance(mode, ByteOffsets):
        summary = (
            f"byte offset {index}, from a base of {mode.base_bytes}, is outside {name}, which has "
            f"{end - address} bytes from this address"
        )
        fix = "correct the offset or the base: both count bytes, and neither may be negative."
    else:
        elements = (end - address) // reach.element_bytes
        summary = (
            f"index {index} is outside {name}, which has {elements} elements from this address"
        )
        fix = "correct the index, which counts elements. Mask off only lanes past the count."
    return KernelError(
        "bounds",
        summary,
        places=places(call, reach.node.step),
        rule="the index of every active lane lies inside the tensor.",
        fix=fix,
    )
