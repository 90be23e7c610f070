"""Loads and stores of many trips at once, as strided views of UB."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ascendsim.execute.vector.reach import Reach, as_slice
from ascendsim.execute.vector.tasks import Frame
from ascendsim_isa.formats.dtypes import Array

View = Callable[[Frame, Array], Array]

_WORTH_SPLITTING_TRIPS = 16


def lanes_moved(reach: Reach) -> range:
    """Only the lanes that matter; but patterns with two strides move whole runs, from the first."""
    pattern = reach.node.pattern
    if reach.indexed:
        return range(pattern.lanes.count)
    if not pattern.run:
        return reach.lanes
    runs = reach.lanes[-1] // pattern.run + 1
    return range(runs * pattern.run)


def is_contiguous(reach: Reach) -> bool:
    """Whether the lanes that it moves on one trip lie side by side in UB."""
    pattern = reach.node.pattern
    return not pattern.run and pattern.stride_bytes * reach.lanes.step == reach.element_bytes


def view_of(reach: Reach, stepped: set[int], *, one_lane: bool = False) -> View:
    """A view with an axis per loop, then the lanes: two axes for them if the pattern has runs."""
    pattern = reach.node.pattern
    trips = reach.node.trips
    part = lanes_moved(reach)
    shape = [1] * (reach.active.ndim - 1)
    strides = [0] * (reach.active.ndim - 1)
    for axis, count in enumerate(trips):
        if axis not in stepped and (reach.writes or reach.offset.stride(axis)):
            shape[axis] = count
            strides[axis] = reach.offset.stride(axis)
    if pattern.run:
        shape += [len(part) // pattern.run, pattern.run]
        strides += [pattern.run_stride_bytes, pattern.stride_bytes]
    else:
        shape.append(1 if one_lane else len(part))
        strides.append(pattern.stride_bytes * part.step)
    start = reach.offset.constant + int(pattern.offsets[part.start])
    moving = [(axis, reach.offset.stride(axis)) for axis in stepped]
    position = 2 * reach.pointer
    dtype = pattern.lanes.dtype
    view_shape = tuple(shape)
    view_strides = tuple(strides)

    def view(frame: Frame, memory: Array) -> Array:
        address = frame.call.spans[position] + start
        for axis, stride in moving:
            address += stride * frame.trips[axis]
        return np.ndarray(view_shape, dtype, memory, address, view_strides)

    return view


def as_lanes(reach: Reach, viewed: Array) -> Array:
    return viewed.reshape(*viewed.shape[:-2], -1) if reach.node.pattern.run else viewed


def write(reach: Reach, viewed: Array, values: Array, active: Array | None = None) -> None:
    if reach.node.pattern.run:
        values = values.reshape(*values.shape[:-1], *viewed.shape[-2:])
        active = None if active is None else active.reshape(*active.shape[:-1], *viewed.shape[-2:])
    if active is None:
        viewed[...] = values
    else:
        np.copyto(viewed, values, where=active)


def loader(reach: Reach, *, one_lane: bool) -> Callable[[set[int]], Callable[[Frame], Array]]:
    """Loads give a view of UB, unless the pattern has runs."""

    def make(stepped: set[int]) -> Callable[[Frame], Array]:
        view = view_of(reach, stepped, one_lane=one_lane)
        if reach.node.pattern.run:
            return lambda frame: as_lanes(reach, view(frame, frame.ub).copy())
        return lambda frame: view(frame, frame.ub)

    return make


def storer(reach: Reach) -> Callable[[set[int]], Callable[..., None]]:
    def make(stepped: set[int]) -> Callable[..., None]:
        view = view_of(reach, stepped)
        if _masks_only_its_last_trip(reach, stepped):
            return partial(_store_with_tail, view)
        return lambda frame, *values: write(reach, view(frame, frame.ub), *values)

    return make


def _masks_only_its_last_trip(reach: Reach, stepped: set[int]) -> bool:
    """Whether it takes a long innermost loop in bulk, and only the last trip has lanes off."""
    axis = reach.active.ndim - 2
    if not reach.certain or reach.node.pattern.run or axis < 0 or axis in stepped:
        return False
    active = reach.active[..., as_slice(reach.lanes)]
    is_long = active.shape[axis] >= _WORTH_SPLITTING_TRIPS
    return bool(is_long and active[..., :-1, :].all() and not active.all())


def _store_with_tail(view: View, frame: Frame, values: Array, active: Array) -> None:
    """A masked copy is several times slower than a plain one, so it is kept to the last trip."""
    viewed = view(frame, frame.ub)
    before_last = max(1, values.shape[-2] - 1)  # A value that all trips share has one row.
    viewed[..., :-1, :] = values[..., :before_last, :]
    np.copyto(viewed[..., -1, :], values[..., -1, :], where=active[..., -1, :])


def addresses_of(reach: Reach, viewed: Array, memory: Array) -> Array:
    """The address of each lane of a view of `memory`."""
    addresses = np.array(viewed.ctypes.data - memory.ctypes.data)
    indices: tuple[Array, ...] = np.indices(viewed.shape, sparse=True)
    for index, stride in zip(indices, viewed.strides, strict=True):
        addresses = addresses + index * stride
    return as_lanes(reach, addresses)


def marked(values: Array, marks: Array) -> Array:
    """The values that are marked, in a row. The two may broadcast against each other."""
    if values.shape != marks.shape:
        values, marks = np.broadcast_arrays(values, marks)
    picked: Array = values[marks]
    return picked


def scatter(memory: Array, where: Array, values: Array) -> None:
    """`where` numbers the elements of `memory`, with -1 for the lanes that are off."""
    if where.shape != values.shape:
        where, values = np.broadcast_arrays(where, values)
    on = where >= 0
    memory.view(values.dtype)[where[on]] = values[on]
