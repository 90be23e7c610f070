"""HiFloat8: an 8-bit float whose mantissa narrows as the exponent grows."""

import numpy as np

from ascendsim_isa.formats.dtypes import Array

NAN_CODE = 0x80
INF_CODE = 0x6F
LARGEST_CODE = 0x6E

# The prefix of bits 6..0, the exponent bits that follow its sign, and the mantissa bits.
_TAPER = (("001", 0, 3), ("01", 1, 3), ("10", 2, 2), ("11", 3, 1))


def _magnitude(code: int) -> float:
    if code < 8:  # Zero, and the powers of two below all that have a mantissa.
        return 2.0 ** (code - 23) if code else 0.0
    if code < 16:  # The exponent 0, which needs no bits.
        return 1 + (code & 7) / 8
    bits = f"{code:07b}"
    _, exponent_bits, mantissa_bits = next(row for row in _TAPER if bits.startswith(row[0]))
    upper, mantissa = divmod(code, 1 << mantissa_bits)
    upper, stored_exponent = divmod(upper, 1 << exponent_bits)
    exponent = (1 << exponent_bits) + stored_exponent  # Its leading one is not stored.
    if upper & 1:
        exponent = -exponent
    return 2.0**exponent * (1 + mantissa / (1 << mantissa_bits))


# INF_CODE stands here at 49152, the step that an overflowing value rounds to.
_MAGNITUDES = np.array([_magnitude(code) for code in range(128)])
_CODES_BY_SIZE = np.argsort(_MAGNITUDES).astype(np.uint8)
_LADDER = _MAGNITUDES[_CODES_BY_SIZE]

VALUES = np.concatenate([_MAGNITUDES, -_MAGNITUDES])
VALUES[[INF_CODE, 0x80 | INF_CODE, NAN_CODE]] = np.inf, -np.inf, np.nan


def encode(x: Array, *, hybrid: bool, saturate: bool, keep_nan: bool) -> Array:
    """Codes for float16 or float32 values: ties away from zero, or the hybrid rule."""
    size = np.minimum(np.abs(np.nan_to_num(x.astype(np.float64))), _LADDER[-1])
    below = np.minimum(np.searchsorted(_LADDER, size, side="right") - 1, len(_LADDER) - 2)
    fraction = (size - _LADDER[below]) / (_LADDER[below + 1] - _LADDER[below])
    up = fraction >= 0.5
    if hybrid:
        # Far from 1, the value's own lowest bits stand in for a random threshold.
        if x.dtype == np.float32:
            passes = np.floor(fraction * 2**14) >= x.view(np.uint32) & 0x3FFF
        else:
            passes = np.floor(fraction * 4) >= 2 * (x.view(np.uint16) & 1) + 1
        up = np.where((size >= 2.0**-3) & (size < 2.0**4), up, passes & (size >= 2.0**-23))
    code = _CODES_BY_SIZE[below + up]
    if saturate:
        code = np.where(code == INF_CODE, LARGEST_CODE, code)
    code = np.where((x < 0) & (code != 0), code | 0x80, code)
    return np.where(np.isnan(x), NAN_CODE if keep_nan else 0, code).astype(np.uint8)
