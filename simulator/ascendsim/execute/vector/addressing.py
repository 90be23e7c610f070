"""Accesses whose bytes depend on data: gathers, scatters, and stores under a computed mask.

They are checked as they run, and leave a record of where they went.
"""

from collections.abc import Callable

import numpy as np

from ascendsim.execute.vector.limits import outside_tensor, places, stays_inside
from ascendsim.execute.vector.memory import lanes_moved, marked
from ascendsim.execute.vector.reach import Reach, as_slice
from ascendsim.execute.vector.tasks import Frame, Visits
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import BLOCK_BYTES, Array
from ascendsim_isa.instructions import VectorCall
from ascendsim_isa.vector.patterns import ByteOffsets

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
        this_trip = _trip_picker(stepped, self._starts.shape)
        record = self._recorder(stepped, slice(None))

        def locate(frame: Frame, index: Array, active: Array) -> Array:
            address, end = reach.span_in(frame.call)
            if isinstance(mode, ByteOffsets):
                _require_legal_offsets(frame.call, reach, mode, index, active)
                distances = index.astype(np.int64) + mode.base_bytes
                if mode.whole_blocks:
                    distances += np.arange(self._shape[-1]) * size % BLOCK_BYTES
            else:
                bounded = index
                if index.itemsize == 8:  # Narrower indices are never huge.
                    bounded = np.minimum(index, np.uint64(_HUGE_INDEX))
                distances = bounded.astype(np.int64) * size
            offsets = self._starts[this_trip(frame)] + distances
            last = end - address - size
            # On arrays this small, argmin and item take less time than min.
            if offsets.item(offsets.argmin()) < 0 or offsets.item(offsets.argmax()) > last:
                outside = active & ((offsets < 0) | (offsets > last))
                if outside.any():
                    raise _index_outside(frame.call, reach, _first(index, outside))
            if frame.watcher is not None:
                record(frame, offsets, active)
            return np.where(active, (address + offsets) // size, -1)

        return locate

    def store_guard(self, stepped: set[int]) -> Callable[[Frame, Array], None]:
        """Keeps the active lanes of a store inside its tensor."""
        reach = self._reach
        part = as_slice(lanes_moved(reach))
        lane_offsets = reach.node.pattern.offsets[part]
        this_trip = _trip_picker(stepped, self._starts.shape)
        record = self._recorder(stepped, part)

        def guard(frame: Frame, active: Array) -> None:
            inside = stays_inside(frame.call, reach)
            if inside and frame.watcher is None:
                return
            offsets = self._starts[this_trip(frame)] + lane_offsets
            if not inside and active.any():
                used = marked(offsets, active)
                address, end = reach.span_in(frame.call)
                low = int(used.min())
                high = int(used.max()) + reach.element_bytes
                if low < 0 or address + high > end:
                    raise outside_tensor(frame.call, reach, low, high)
            if frame.watcher is not None:
                record(frame, offsets, active)

        return guard

    def _recorder(self, stepped: set[int], lanes: slice) -> Callable[[Frame, Array, Array], None]:
        reach = self._reach
        this_trip = _trip_picker(stepped, self._shape)

        def record(frame: Frame, offsets: Array, active: Array) -> None:
            visits = frame.visits.get(reach.node)
            if visits is None:
                address, end = reach.span_in(frame.call)
                by_trip = np.full(self._shape, -1, np.int32) if self._by_trip else None
                visits = Visits(reach, np.zeros(max(0, end - address), bool), by_trip)
                frame.visits[reach.node] = visits
            visits.starts[marked(offsets, active)] = True
            if visits.by_trip is not None:
                visits.by_trip[(*this_trip(frame), lanes)] = np.where(active, offsets, -1)

        return record


def _trip_picker(stepped: set[int], shape: tuple[int, ...]) -> Callable[[Frame], tuple[slice, ...]]:
    """Makes the index that takes an array over all trips down to those being run."""
    every_trip = [slice(None)] * (len(shape) - 1)
    moving = [axis for axis in stepped if shape[axis] > 1]

    def this_trip(frame: Frame) -> tuple[slice, ...]:
        index = every_trip.copy()
        for axis in moving:
            trip = frame.trips[axis]
            index[axis] = slice(trip, trip + 1)
        return tuple(index)

    return this_trip


def _first(values: Array, marks: Array) -> int:
    return int(marked(values, marks)[0])


def _require_legal_offsets(
    call: VectorCall, reach: Reach, mode: ByteOffsets, offsets: Array, active: Array
) -> None:
    size = BLOCK_BYTES if mode.whole_blocks else reach.element_bytes
    every_bit = int(np.bitwise_or.reduce(offsets, axis=None))
    if every_bit % size == 0 and 0 <= every_bit < mode.limit_bytes:
        return
    off_grid = active & (offsets % size != 0)
    if off_grid.any() and mode.whole_blocks:
        raise KernelError(
            "alignment",
            f"byte offset {_first(offsets, off_grid)} of {call.name} is not a multiple of {size}",
            places=places(call, reach.node.step),
            rule=f"each offset of asc.{call.name} counts bytes, and names a whole block.",
            fix=f"multiply block numbers by {size}. asc.gather picks single elements.",
        )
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
