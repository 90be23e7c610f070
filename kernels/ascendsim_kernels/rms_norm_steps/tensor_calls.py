"""The arithmetic of steps 0 to 2: one tensor call for each operation, on one row.

Every intermediate makes a round trip through UB, unless the compiler fuses it away.
"""

from typing import NamedTuple

from ascendsim import asc


class Scratch(NamedTuple):
    """Float32 buffers for the intermediates: two rows, and one number."""

    x_wide: asc.LocalTensor
    work: asc.LocalTensor
    total: asc.LocalTensor


def normalise_row(
    y: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor,
    scratch: Scratch,
    n: int,
    scale: float,
    offset: float,
    epsilon: float,
) -> None:
    """Turns n halves of x into n int8 of y. gamma is float32. x is overwritten."""
    x_wide, work, total = scratch

    # The sum of the squares. x has been widened by then, so reduce_sum may work in its buffer.
    asc.cast(x_wide, x, asc.RoundMode.CAST_NONE, n)
    asc.mul(work, x_wide, x_wide, n)
    asc.reduce_sum(total, work, x, n)

    # The root mean square. It is one number, but it is worked out in all n elements.
    asc.duplicate(work, total, n)
    asc.muls(work, work, 1 / n, n)
    asc.adds(work, work, epsilon, n)
    asc.sqrt(work, work, n)

    asc.div(x_wide, x_wide, work, n)
    asc.mul(work, x_wide, gamma, n)
    asc.muls(work, work, scale, n)
    asc.adds(work, work, offset, n)

    # There is no cast from float32 to int8, so the row goes through half, in place.
    half = work.reinterpret_cast(asc.float16)
    asc.cast(half, work, asc.RoundMode.CAST_RINT, n)
    asc.cast(y, half, asc.RoundMode.CAST_RINT, n)
