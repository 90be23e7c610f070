"""The arithmetic of steps 3 to 5: one vector function, in which intermediates stay in registers.

A register holds 64 float32 lanes. `chunks` is a hardware loop over a row, 64 elements a trip.
`load_float` loads 64 elements, and widens them to float32 if they are halves.
"""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.tiles import chunks, constant, load_float, store_first, stores_then_loads


def load_squares(x: asc.LocalTensor, mask: reg.MaskReg) -> reg.RegTensor:
    value = load_float(x, mask)
    reg.mul(value, value, value, mask)
    return value


def quantise_and_store(
    y: asc.LocalTensor,
    value: reg.RegTensor,
    gamma: asc.LocalTensor,
    scale: float,
    offset: float,
    mask: reg.MaskReg,
) -> None:
    """Stores int8(value * gamma * scale + offset), for one register of normalised values."""
    weights = load_float(gamma, mask)
    reg.mul(value, value, weights, mask)
    reg.muls(value, value, scale, mask)
    reg.adds(value, value, offset, mask)

    # A cast leaves each result in its own 4-byte lane. PACK4_B32 stores one byte of every four.
    half = reg.RegTensor(asc.float16)
    narrow = reg.RegTensor(asc.int8)
    reg.cast(half, value, mask, asc.RoundMode.CAST_TRUNC)
    reg.cast(narrow, half, mask, asc.RoundMode.CAST_TRUNC)
    reg.store_align(y, narrow, mask, reg.StoreDist.PACK4_B32)


@asc.vf
def normalise_rows(
    y: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor,
    rms: asc.LocalTensor,
    rows: int,
    n: int,
    scale: float,
    offset: float,
    epsilon: float,
) -> None:
    """Turns rows of n halves into rows of n int8. `rms` is scratch: one float32 for each row."""
    # First pass: the root mean square of each row.
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        total = constant(0.0)
        for column, mask in chunks(n):
            squares = load_squares(x[row * n + column :], mask)
            reg.add(total, total, squares, mask)  # Each add has to wait for the one before.
        reg.reduce_sum(total, total, every)
        first_lane = reg.update_mask(asc.float32, 1)
        reg.muls(total, total, 1 / n, first_lane)
        reg.adds(total, total, epsilon, first_lane)
        reg.sqrt(total, total, first_lane)
        store_first(rms[row:], total)

    # Without this barrier, the loads of rms below could overtake the stores above.
    stores_then_loads()

    # Second pass: divide each row by it.
    for row in asc.range(rows):
        every = reg.create_mask(asc.float32)
        divisor = load_float(rms[row:], every, broadcast=True)
        for column, mask in chunks(n):
            value = load_float(x[row * n + column :], mask)
            reg.div(value, value, divisor, mask)
            quantise_and_store(y[row * n + column :], value, gamma[column:], scale, offset, mask)
