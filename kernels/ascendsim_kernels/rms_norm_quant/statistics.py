"""The sum of squares and rstd, in the vendor's order of operations.

The order of a float sum decides its bits, so none of it may change. A row is first folded at a
power of two: the squares beyond the fold are added to those before it, element by element. For a
row of 300, the fold is at 256:

    squares     0..63     64..127   128..191  192..255
              + 256..299
    partials    sum       sum       sum       sum         one for each register of 64 lanes
    total       the sum of the partials
"""

import math
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.rms_norm_quant.tiling import partials_pitch, power_below
from ascendsim_kernels.tiles import (
    LANES,
    chunks,
    constant,
    load_float,
    pitch,
    store_first,
    stores_then_loads,
)


class _Stretch(NamedTuple):
    """A part of a row: where it starts, and its number of elements. With 0 or less, it is empty."""

    start: asc.LocalTensor
    elements: int


class TileShape(NamedTuple):
    """Recompute: a tile, and the far tile that folds onto it. Either may end with the row."""

    rows: int
    full_length: int
    near_length: int
    far_length: int


def _beyond(stretch: _Stretch, fold: int) -> _Stretch:
    return _Stretch(stretch.start[fold:], stretch.elements - fold)


def _loop_ends(stretches: list[_Stretch], trips: int) -> list[int]:
    """The trips, in order, at which a stretch has run out. None comes later than `trips`."""
    ends = []
    for stretch in stretches:
        end = min(trips, asc.ceildiv(stretch.elements, LANES))
        if end > 0 and end not in ends:
            ends.append(end)
    return sorted(ends)


def _squares(
    stretches: list[_Stretch], trip: int, loop_end: int, every: reg.MaskReg
) -> list[reg.RegTensor]:
    """A register of squares from each stretch that lasts until the loop's last trip."""
    at = trip * LANES
    squares = []
    for stretch in stretches:
        if stretch.elements >= loop_end * LANES:
            mask = every
        elif stretch.elements > (loop_end - 1) * LANES:
            mask = reg.update_mask(asc.float32, stretch.elements - at)
        else:
            continue
        value = load_float(stretch.start[at:], mask)
        reg.mul(value, value, value, mask)  # Lanes past the end of the stretch become 0.
        squares.append(value)
    return squares


def _added(terms: list[reg.RegTensor], every: reg.MaskReg) -> reg.RegTensor:
    """Adds the other registers to the first."""
    total = terms[0]
    for term in terms[1:]:
        reg.add(total, total, term, every)
    return total


def _store_partials(partials: asc.LocalTensor, stretches: list[_Stretch], fold: int) -> None:
    """Folds the sum of the stretches' squares, and stores the sum of each register of the fold."""
    every = reg.create_mask(asc.float32)
    folded = []
    for stretch in stretches:
        folded.append(_beyond(stretch, fold))

    # A hardware loop cannot branch, so a new loop starts wherever a stretch has run out.
    loop_start = 0
    for loop_end in _loop_ends(stretches + folded, fold // LANES):
        for trip in asc.range(loop_start, loop_end):
            before_fold = _squares(stretches, trip, loop_end, every)
            beyond_fold = _squares(folded, trip, loop_end, every)
            total = _added(before_fold, every)
            if beyond_fold:
                rest = _added(beyond_fold, every)
                reg.add(total, total, rest, every)
            reg.reduce_sum(total, total, every)
            store_first(partials[trip:], total)
        loop_start = loop_end


def _sum_of_partials(partials: asc.LocalTensor, count: int) -> reg.RegTensor:
    """The sum of up to 128 partials, in lane 0."""
    mask = reg.update_mask(asc.float32, min(count, LANES))
    total = load_float(partials, mask)
    if count > LANES:
        # They take two registers. MERGING keeps the lanes to which the second adds nothing.
        rest_mask = reg.update_mask(asc.float32, count - LANES)
        rest = load_float(partials[LANES:], rest_mask)
        reg.add(total, total, rest, rest_mask, reg.MaskMergeMode.MERGING)
    reg.reduce_sum(total, total, mask)
    return total


def _product(a: reg.RegTensor, b: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    product = reg.RegTensor(asc.float32)
    reg.mul(product, a, b, mask)
    return product


def _multiple(a: reg.RegTensor, factor: float, mask: reg.MaskReg) -> reg.RegTensor:
    multiple = reg.RegTensor(asc.float32)
    reg.muls(multiple, a, factor, mask)
    return multiple


def _inverse_root(variance: reg.RegTensor, mask: reg.MaskReg) -> reg.RegTensor:
    """1 / sqrt(variance), to the last bit. mul_add_dst(d, a, b) is d += a * b, rounded once."""
    # The estimate, sqrt(1 / variance), has been rounded twice.
    inverse = reg.RegTensor(asc.float32)
    one = constant(1.0)
    reg.div(inverse, one, variance, mask)
    estimate = reg.RegTensor(asc.float32)
    reg.sqrt(estimate, inverse, mask)

    # A Newton step: rstd = estimate * (1.5 - 0.5 * variance * estimate * estimate).
    step = constant(1.5)
    minus_half_variance = _multiple(variance, -0.5, mask)
    slope = _product(minus_half_variance, estimate, mask)
    reg.mul_add_dst(step, slope, estimate, mask)
    rstd = _product(estimate, step, mask)

    # The residual, 1 - variance * rstd * rstd, is found in two parts that lose next to nothing:
    # (1 - variance * inverse) + variance * (inverse - rstd * rstd).
    residual = constant(1.0)
    minus_variance = _multiple(variance, -1.0, mask)
    reg.mul_add_dst(residual, minus_variance, inverse, mask)
    minus_rstd = _multiple(rstd, -1.0, mask)
    reg.mul_add_dst(inverse, minus_rstd, rstd, mask)
    reg.mul_add_dst(residual, variance, inverse, mask)

    # rstd += 0.5 * residual * rstd.
    correction = _product(residual, rstd, mask)
    reg.axpy(rstd, correction, 0.5, mask)
    return rstd


def _set_where(
    rstd: reg.RegTensor, variance: reg.RegTensor, special: float, result: float, mask: reg.MaskReg
) -> None:
    """rstd = result, in the lanes where variance == special."""
    found = reg.MaskReg()
    reg.compares(found, variance, special, mask, asc.CMPMODE.EQ)
    replacement = constant(result)
    reg.select(rstd, replacement, rstd, found)


@asc.vf
def sums_to_rstd(sums: asc.LocalTensor, rows: int, inverse_length: float, epsilon: float) -> None:
    """Turns each row's sum of squares into its rstd, in place. Here a lane holds a whole row."""
    for at, mask in chunks(rows):
        total = load_float(sums[at:], mask)
        variance = _multiple(total, inverse_length, mask)
        reg.adds(variance, variance, epsilon, mask)
        rstd = _inverse_root(variance, mask)
        # For these two, the Newton step multiplies 0 by inf, which gives NaN.
        _set_where(rstd, variance, math.inf, 0.0, mask)
        _set_where(rstd, variance, 0.0, math.inf, mask)
        reg.store_align(sums[at:], rstd, mask)


@asc.vf
def rstd_of_rows(
    rstds: asc.LocalTensor,
    x: asc.LocalTensor,
    partials: asc.LocalTensor,
    rows: int,
    length: int,
    inverse_length: float,
    epsilon: float,
) -> None:
    """Full-load: each row lies whole in UB. `partials` is scratch."""
    fold = max(LANES, power_below(length))
    partials_per_row = fold // LANES
    room = partials_pitch(fold)

    for row in asc.range(rows):
        whole_row = _Stretch(x[row * pitch(length, x.dtype) :], length)
        if partials_per_row == 1:
            _store_partials(rstds[row:], [whole_row], fold)  # The one partial is the row's sum.
        else:
            _store_partials(partials[row * room :], [whole_row], fold)

    if partials_per_row > 1:
        stores_then_loads()
        for row in asc.range(rows):
            total = _sum_of_partials(partials[row * room :], partials_per_row)
            store_first(rstds[row:], total)

    stores_then_loads()
    sums_to_rstd(rstds, rows, inverse_length, epsilon)


@asc.vf
def add_tile(
    sums: asc.LocalTensor | None,
    near: asc.LocalTensor,
    far: asc.LocalTensor | None,
    partials: asc.LocalTensor,
    pending: asc.LocalTensor,
    shape: TileShape,
    carries: int,
) -> None:
    """Recompute: sums the squares of a tile of each row, and of the far tile that folds onto it.

    The sums of the tiles are added as a tree, in the way that a binary counter carries. Level k of
    `pending` holds, for each row, the sum of 2**k tiles that still waits for its neighbour. This
    tile takes in the lowest `carries` levels, and the result waits at the next one. With the last
    tile, `sums` is given, and the result goes there.
    """
    rows = shape.rows
    fold = max(LANES, shape.full_length // 2)
    partials_per_row = asc.ceildiv(min(shape.near_length, fold), LANES)
    room = partials_pitch(fold)
    every = reg.create_mask(asc.float32)

    for row in asc.range(rows):
        near_row = near[row * pitch(shape.near_length, near.dtype) :]
        stretches = [_Stretch(near_row, shape.near_length)]
        if far is not None:
            far_row = far[row * pitch(shape.far_length, far.dtype) :]
            stretches.append(_Stretch(far_row, shape.far_length))
        _store_partials(partials[row * room :], stretches, fold)

    stores_then_loads()
    for row in asc.range(rows):
        total = _sum_of_partials(partials[row * room :], partials_per_row)
        for level in range(carries):
            waiting = load_float(pending[level * rows + row :], every, broadcast=True)
            reg.add(total, total, waiting, every)
        if sums is None:
            store_first(pending[carries * rows + row :], total)
        else:
            store_first(sums[row:], total)
