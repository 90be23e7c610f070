"""Host-side helpers for the number formats that NumPy lacks."""

from typing import overload

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ascendsim.host.arrays import Placeholder, as_numpy
from ascendsim_isa.formats import hifloat8
from ascendsim_isa.formats.dtypes import Array


def pack_int4(values: ArrayLike) -> Array:
    """int4 values as bytes: two to a byte, the even element in the low nibble."""
    codes = as_numpy(values).astype(np.int8).view(np.uint8) & 15
    if not codes.ndim or codes.shape[-1] % 2:
        raise ValueError(f"int4 packs in pairs, and the last axis of {codes.shape} is odd")
    low = codes[..., 0::2]
    high = codes[..., 1::2]
    return np.asarray(low | (high << 4))


@overload
def unpack_int4(packed: Array) -> Array: ...
@overload
def unpack_int4(packed: Placeholder) -> Placeholder: ...
def unpack_int4(packed: Array | Placeholder) -> Array | Placeholder:
    """Packed bytes as an ml_dtypes.int4 array, with the last axis doubled."""
    shape = (*packed.shape[:-1], 2 * packed.shape[-1])
    if isinstance(packed, Placeholder):
        return Placeholder(shape, np.dtype(ml_dtypes.int4))
    # Each byte widens to two, and its high nibble moves to the second.
    pairs = as_numpy(packed).view(np.uint8).astype("<u2", order="C")
    pairs |= pairs << 4
    pairs &= 0x0F0F
    return np.asarray(pairs.view(ml_dtypes.int4))


def decode_hifloat8(codes: ArrayLike) -> Array:
    """The float32 values of hifloat8 codes."""
    values = hifloat8.VALUES.astype(np.float32)
    return np.asarray(values[as_numpy(codes).view(np.uint8)])
