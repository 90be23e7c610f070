"""Generated input data."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ascendsim.host.arrays import Placeholder, Shape, placeholder
from ascendsim.host.room import require_room
from ascendsim.run.simulator import active
from ascendsim_isa.formats.casts import Cast
from ascendsim_isa.formats.dtypes import Array, DataType, float16, float32
from ascendsim_isa.formats.fast_casts import converter

_CHUNK_ELEMENTS = 1 << 16
_MOST_INDICES = 1 << 20


def sample(
    shape: Shape, dtype: DTypeLike | DataType, low: float = -2.0, high: float = 2.0, seed: int = 0
) -> Any:
    """Seeded uniform data; under `values=False`, a placeholder."""
    spec = placeholder(shape, dtype)
    return data_or_placeholder(spec, partial(draw, spec.shape, spec.dtype, low, high, seed))


def data_or_placeholder(spec: Placeholder, make: Callable[[], Array]) -> Array | Placeholder:
    """A timing-only run makes the data only if a scalar comes to read from it."""
    if active().values:
        return make()
    if _may_steer_a_kernel(spec):
        spec.make_contents = make
    return spec


def _may_steer_a_kernel(spec: Placeholder) -> bool:
    """Whether it looks like indices or lengths, whose values a timing-only run may need."""
    return spec.dtype.kind in "iu" and spec.size <= _MOST_INDICES


def draw(
    shape: tuple[int, ...], dtype: np.dtype[np.generic], low: float, high: float, seed: int
) -> Array:
    size = math.prod(shape)
    require_room(size * dtype.itemsize)
    random = np.random.default_rng(seed)
    flat = np.empty(size, dtype)
    for start in range(0, size, _CHUNK_ELEMENTS):
        part = flat[start : start + _CHUNK_ELEMENTS]
        drawn = low + (high - low) * random.random(len(part), np.float32)
        if dtype == np.float16 and drawn.dtype == np.float32:
            drawn = converter(Cast(float32, float16))(drawn)  # NumPy's own cast is slow.
        part[...] = drawn
    return flat.reshape(shape)
