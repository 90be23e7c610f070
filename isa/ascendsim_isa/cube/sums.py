"""A matrix in L0C while Mmads add to it. It is turned into fractals only when that is needed."""

import numpy as np

from ascendsim_isa.cube.fractals import Strips
from ascendsim_isa.formats.dtypes import Array

_LARGEST_PRODUCT = 128 * 128
# float32 holds every whole number up to 2^24, so so many int8 products add up exactly in it.
_EXACT_DEPTH = 2**24 // _LARGEST_PRODUCT
_INT32 = np.iinfo(np.int32)


class FloatSum:
    """Each Mmad is summed in float64 and rounded once, so the host's BLAS hardly matters."""

    def __init__(self, place: Strips, start: Array | None) -> None:
        self.place = place
        self.end = place.grid.end
        self._total = start

    def add(self, left: Array, right: Array) -> None:
        product = left @ right.swapaxes(-1, -2)
        if self._total is not None:
            product += self._total
        self._total = product.astype(np.float32)

    def saturate(self) -> None:
        assert self._total is not None
        self._total = np.nan_to_num(self._total)

    def write(self, local: Array) -> None:
        assert self._total is not None
        self.place.write(local, self._total)


class IntegerSum:
    """Exact. The latest products are kept in float32, whose BLAS is twice as quick as float64's."""

    def __init__(self, place: Strips, start: Array | None) -> None:
        self.place = place
        self.end = place.grid.end
        self._earlier = None if start is None else start.astype(np.float64)
        self._latest: Array | None = None
        self._latest_depth = 0
        self._bound = 0 if self._earlier is None else int(np.abs(self._earlier).max())

    def add(self, left: Array, right: Array) -> None:
        depth = left.shape[-1]
        for first in range(0, depth, _EXACT_DEPTH):
            part = slice(first, first + _EXACT_DEPTH)
            self._add_exactly(left[..., part], right[..., part])
        self._bound += depth * _LARGEST_PRODUCT
        if self._bound > _INT32.max:
            self._earlier = self._total().clip(_INT32.min, _INT32.max)
            self._bound = int(np.abs(self._earlier).max())

    def _add_exactly(self, left: Array, right: Array) -> None:
        depth = left.shape[-1]
        if self._latest_depth + depth > _EXACT_DEPTH:
            self._total()  # Moves the latest products to float64, while they are still exact.
        product = left @ right.swapaxes(-1, -2)
        if self._latest is None:
            self._latest = product
        else:
            self._latest += product
        self._latest_depth += depth

    def _total(self) -> Array:
        if self._latest is not None:
            latest = self._latest.astype(np.float64)
            if self._earlier is not None:
                latest += self._earlier
            self._earlier = latest
        self._latest = None
        self._latest_depth = 0
        assert self._earlier is not None
        return self._earlier

    def write(self, local: Array) -> None:
        self.place.write(local, self._total().astype(np.int32))
