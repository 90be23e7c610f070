"""The arithmetic of step 6: sums in the shape of a tree, and a multiplication for the division."""

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.rms_norm_steps.registers import load_squares, quantise_and_store
from ascendsim_kernels.tiles import LANES, chunks, load_float, store_first, stores_then_loads


@asc.vf
def sum_squares(
    sums: asc.LocalTensor, partials: asc.LocalTensor, x: asc.LocalTensor, rows: int, n: int
) -> None:
    """The sum of the squares of each row. `partials` is scratch: 64 float32 for each row."""
    # Each trip folds 128 elements, from both halves of the row, into one partial sum. No trip
    # needs the result of another, so the vector unit can overlap them.
    half_row = n // 2
    for row in asc.range(rows):
        for column, mask in chunks(half_row):
            total = load_squares(x[row * n + column :], mask)
            right = load_squares(x[row * n + half_row + column :], mask)
            reg.add(total, total, right, mask)
            reg.reduce_sum(total, total, mask)
            store_first(partials[row * LANES + column // LANES :], total)

    stores_then_loads()

    # A row of up to 8192 has left up to 64 partial sums, which fit in one register.
    for row in asc.range(rows):
        mask = reg.update_mask(asc.float32, half_row // LANES)
        total = load_float(partials[row * LANES :], mask)
        reg.reduce_sum(total, total, mask)
        store_first(sums[row:], total)


@asc.vf
def scale_rows(
    y: asc.LocalTensor,
    x: asc.LocalTensor,
    gamma: asc.LocalTensor,
    rstd: asc.LocalTensor,
    rows: int,
    n: int,
    scale: float,
    offset: float,
) -> None:
    """`rstd` is 1 / rms for each row. A port starts a mul every cycle, but a div every fourth."""
    for row in asc.range(rows):
        every = reg.create_mask(asc.float32)
        factor = load_float(rstd[row:], every, broadcast=True)
        for column, mask in chunks(n):
            value = load_float(x[row * n + column :], mask)
            reg.mul(value, value, factor, mask)
            quantise_and_store(y[row * n + column :], value, gamma[column:], scale, offset, mask)
