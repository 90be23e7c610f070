"""Finds where some copies put each element of a matrix, by running them on marked data.

An int8 cannot hold the index of an element. So the copies run several times, each time on one digit
of every index, and the digits that turn up at one place are put together again.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ascendsim import asc
from ascendsim.asc.peek import peek
from ascendsim.run.core import current
from ascendsim.run.simulator import Simulator, Supervisor, active, supervised_by
from ascendsim.toolkit.layouts.placement import PADDING, UNDEFINED, Placement
from ascendsim_isa.errors import KernelWarning
from ascendsim_isa.formats.dtypes import Array, DataType
from ascendsim_isa.machine import GM, Memory

Tensor = asc.LocalTensor | asc.GlobalTensor
# Takes the matrix in GM and perhaps a second array, and returns the tensor to look at.
Copies = Callable[..., Tensor]

MOST_PLACES = 32768
# A digit d is marked as the number d + 1. Every type holds the numbers 1 to 4 exactly.
_BASE = 4


class _Sighting(NamedTuple):
    memory: Memory
    dtype: DataType
    marks: Array  # As float64, with NaN where the tensor is undefined.


def trace(
    copies: Copies, shape: tuple[int, int], dtype: DataType, second: Array | None = None
) -> Placement:
    """`second` is another array in GM, for copies that take two."""
    indices = np.arange(shape[0] * shape[1])
    weights = [1]
    while weights[-1] * _BASE < indices.size:
        weights.append(weights[-1] * _BASE)
    markings = [indices // weight % _BASE + 1 for weight in weights]
    # Under this last marking no element keeps its first mark. So padding, which never changes,
    # cannot pass for an element, and neither can the result of arithmetic.
    markings.append(markings[0] % _BASE + 1)

    sightings = []
    # The options of `ascendsim run` are not meant for these launches, nor are its reports.
    with supervised_by(Supervisor()), Simulator(active().device), warnings.catch_warnings():
        for marking in markings:
            matrix = marking.reshape(shape).astype(dtype.storage)
            sightings.append(_run(copies, matrix, second))
            warnings.simplefilter("ignore", KernelWarning)  # Once is enough.
    seen = np.stack([sighting.marks for sighting in sightings])
    contents = _identify(seen, np.stack(markings), weights)
    return Placement(shape, sightings[0].memory, sightings[0].dtype, contents)


def _run(copies: Copies, matrix: Array, second: Array | None) -> _Sighting:
    sightings = []

    # Each core of a mixed kernel drops the calls of the other, so any copies can run in one.
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
    def layout_probe(x: asc.GlobalAddress, other: asc.GlobalAddress) -> None:
        arrays = [asc.GlobalTensor(x)]
        if second is not None:
            arrays.append(asc.GlobalTensor(other))
        tensor = copies(*arrays)
        memory = _memory_of(tensor)
        if memory is GM or memory in current().seat.kind.memories:
            sightings.append(_Sighting(memory, tensor.dtype, _marks_in(tensor)))

    layout_probe[1](matrix, matrix if second is None else second)
    return sightings[-1]


def _memory_of(tensor: object) -> Memory:
    if isinstance(tensor, asc.LocalTensor):
        return tensor.buffer.memory
    if isinstance(tensor, asc.GlobalTensor):
        return GM
    raise TypeError(f"the function must return the tensor to draw, not {type(tensor).__name__}")


def _marks_in(tensor: Tensor) -> Array:
    count = tensor.elements_within_reach()
    if not 0 < count <= MOST_PLACES:
        raise ValueError(
            f"the tensor to draw has {count} elements, and a picture shows 1 to {MOST_PLACES}: "
            "give it a tile_size in that range"
        )
    if tensor.dtype.bits not in (8, 16, 32):
        raise ValueError(f"the tensor to draw is {tensor.dtype}, which has not 8, 16 or 32 bits")
    stored, defined = peek(tensor, count)
    marks = np.full(count, np.nan)
    marks[defined] = stored[defined]
    return marks


def _identify(seen: Array, markings: Array, weights: list[int]) -> Array:
    """Both arrays have a row for each run."""
    is_undefined = np.isnan(seen).all(axis=0)
    is_padding = (seen == seen[0]).all(axis=0)
    digits = np.nan_to_num(seen[:-1] - 1).clip(0, _BASE - 1)
    elements = (np.array(weights) @ digits).astype(np.int64).clip(max=markings.shape[1] - 1)
    is_element = (markings[:, elements] == seen).all(axis=0)

    unexplained = np.flatnonzero(~(is_undefined | is_padding | is_element))
    if unexplained.size:
        raise ValueError(
            f"offset {unexplained[0]} of the tensor holds neither an element of the matrix nor "
            "padding: a picture follows copies, and this function also changes the values"
        )
    return np.select([is_undefined, is_padding], [UNDEFINED, PADDING], elements)
