"""Generated input data."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ascendsim.host.arrays import Shape, placeholder
from ascendsim.run.simulator import active
from ascendsim_isa.formats.dtypes import DataType

_CHUNK_ELEMENTS = 1 << 18


def require_room(size_bytes: int) -> None:
    """Refuses at once what would only fail, or swap, after a long wait."""
    if not hasattr(os, "sysconf"):
        return
    limit_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
    if size_bytes > limit_bytes:
        raise ValueError(
            f"a tensor of {size_bytes / 2**30:.1f} GiB is over the limit of "
            f"{limit_bytes / 2**30:.1f} GiB, a quarter of this machine's memory; a timing-only run "
            "needs no data"
        )


def sample(
    shape: Shape, dtype: DTypeLike | DataType, low: float = -2.0, high: float = 2.0, seed: int = 0
) -> Any:
    """Seeded uniform data; under `values=False`, a placeholder."""
    spec = placeholder(shape, dtype)
    if not active().values:
        return spec
    require_room(spec.nbytes)
    random = np.random.default_rng(seed)
    flat = np.empty(spec.size, spec.dtype)
    for start in range(0, spec.size, _CHUNK_ELEMENTS):
        part = flat[start : start + _CHUNK_ELEMENTS]
        part[...] = low + (high - low) * random.random(len(part), np.float32)
    return flat.reshape(spec.shape)
