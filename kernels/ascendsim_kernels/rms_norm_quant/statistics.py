"""The sum of squares and rstd, in the vendor's order of operations.

A row is folded onto itself at a power of two, each register of the fold is summed as a tree, and
then so are those sums. The order of a float sum decides its bits, so none of it may change.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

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

# Where a stretch of a row starts, and how many of its elements exist.
Stretch = tuple[Any, int]


def _added(terms: list[reg.RegTensor], every: reg.MaskReg) -> reg.RegTensor:
    for term in terms[1:]:
        reg.add(terms[0], terms[0], term, every)
    return terms[0]


def _squares(stretch: Stretch, at: Any, whole: bool, every: reg.MaskReg) -> reg.RegTensor:
    source, count = stretch
    mask = every if whole else reg.update_mask(asc.float32, count - at)
    value = load_float(source[at:], mask)
    reg.mul(value, value, value, mask)
    return value


def _register_sums(out: Any, halves: Sequence[Sequence[Stretch]], trips: int) -> None:
    """out[j] = the sum of register j, after adding the squares in each half, then the halves."""
    every = reg.create_mask(asc.float32)
    # A hardware loop cannot branch, so a new one starts wherever a stretch has run out.
    ends = {min(trips, max(0, asc.ceildiv(count, LANES))) for half in halves for _, count in half}
    for first, last in pairwise(sorted({0, *ends})):
        present = [[s for s in half if s[1] > first * LANES] for half in halves]
        for trip in asc.range(first, last):
            squares = [
                [_squares(s, trip * LANES, s[1] >= last * LANES, every) for s in half]
                for half in present
                if half
            ]
            total = _added([_added(half, every) for half in squares], every)
            reg.reduce_sum(total, total, every)
            store_first(out[trip:], total)


def _sum_of_partials(partials: Any, count: int) -> reg.RegTensor:
    """Up to 128 of them: a second register is added to the first lane by lane."""
    mask, total = reg.update_mask(asc.float32, min(count, LANES)), reg.RegTensor(asc.float32)
    reg.load_align(total, partials)
    if count > LANES:
        rest = reg.update_mask(asc.float32, count - LANES)
        reg.add(total, total, load_float(partials[LANES:], rest), rest, reg.MaskMergeMode.MERGING)
    reg.reduce_sum(total, total, mask)
    return total


def _times(a: reg.RegTensor, b: reg.RegTensor | float, mask: reg.MaskReg) -> reg.RegTensor:
    product = reg.RegTensor(asc.float32)
    (reg.mul if isinstance(b, reg.RegTensor) else reg.muls)(product, a, b, mask)  # type: ignore[arg-type]
    return product


@asc.vf
def sums_to_rstd(sums: Any, rows: int, inverse_length: float, epsilon: float) -> None:
    """In place, one row to a lane: an estimate, a Newton step, and a residual correction."""
    for at, mask in chunks(rows):
        variance = _times(load_float(sums[at:], mask), inverse_length, mask)
        reg.adds(variance, variance, epsilon, mask)
        inverse, root = reg.RegTensor(asc.float32), reg.RegTensor(asc.float32)
        reg.div(inverse, constant(1.0), variance, mask)
        reg.sqrt(root, inverse, mask)

        reg.mul_add_dst(
            step := constant(1.5), _times(_times(variance, -0.5, mask), root, mask), root, mask
        )
        rstd = _times(root, step, mask)

        reg.mul_add_dst(residual := constant(1.0), _times(variance, -1.0, mask), inverse, mask)
        reg.mul_add_dst(inverse, _times(rstd, -1.0, mask), rstd, mask)
        reg.mul_add_dst(residual, variance, inverse, mask)
        reg.axpy(rstd, _times(residual, rstd, mask), 0.5, mask)

        for special, result in ((float("inf"), 0.0), (0.0, float("inf"))):
            reg.compares(found := reg.MaskReg(), variance, special, mask, asc.CMPMODE.EQ)
            reg.select(rstd, constant(result), rstd, found)
        reg.store_align(sums[at:], rstd, mask)


@asc.vf
def rstd_of_rows(
    rstd: Any, x: Any, partials: Any, rows: int, length: int, inverse_length: float, epsilon: float
) -> None:
    """Full-load: each row lies whole in UB."""
    fold = max(LANES, power_below(length))
    trips, room = fold // LANES, partials_pitch(fold)
    for row in asc.range(rows):
        line = x[row * pitch(length, x.dtype) :]
        _register_sums(
            partials[row * room :] if trips > 1 else rstd[row:],
            [[(line, length)], [(line[fold:], length - fold)]],
            trips,
        )
    if trips > 1:
        stores_then_loads()
        for row in asc.range(rows):
            store_first(rstd[row:], _sum_of_partials(partials[row * room :], trips))
    stores_then_loads()
    sums_to_rstd(rstd, rows, inverse_length, epsilon)


@asc.vf
def add_tile(
    out: Any,
    near: Any,
    far: Any,
    partials: Any,
    pending: Any,
    rows: int,
    near_length: int,
    far_length: int,
    tile_length: int,
    levels: int,
) -> None:
    """Recompute: sums a tile of each row, with the `far` tile that folds onto it.

    Tile sums are added as a tree, the way a binary counter carries: `pending` holds a finished
    subtree for each level, and this tile completes the lowest `levels` of them.
    """
    fold = max(LANES, tile_length // 2)
    room, every = partials_pitch(fold), reg.create_mask(asc.float32)
    for row in asc.range(rows):
        lines = [
            (tile[row * pitch(n, tile.dtype) :], n)
            for tile, n in ((near, near_length), (far, far_length))
            if n
        ]
        _register_sums(
            partials[row * room :],
            [lines, [(line[fold:], n - fold) for line, n in lines]],
            fold // LANES,
        )
    stores_then_loads()
    for row in asc.range(rows):
        total = _sum_of_partials(partials[row * room :], asc.ceildiv(min(near_length, fold), LANES))
        for level in range(levels):
            reg.add(
                total,
                total,
                load_float(pending[level * rows + row :], every, broadcast=True),
                every,
            )
        store_first(pending[levels * rows + row :] if out is None else out[row:], total)
