"""The vector functions of attention: a softmax that meets its row one block of keys at a time.

A plain softmax needs the row's top score before it can take any exp. The online softmax uses the
top score so far. When a later block brings a higher one, all that has been summed is too large by
one factor, the decay, and is multiplied by it. For each query and each block of keys:

    new top = max(top, scores)
    decay   = exp((top - new top) * scale)
    weights = exp((scores - new top) * scale)
    total   = total * decay + sum(weights)
    sums    = sums * decay + weights @ values

After the last block, y = sums / total. The scale is applied to differences, which have the sign
that makes every exp at most 1, so no scale and no score makes one overflow. With a negative scale
the lowest score has the most weight, and is the top.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ascendsim import asc
from ascendsim.asc import reg
from ascendsim_kernels.attention.plan import FRACTAL
from ascendsim_kernels.tiles import (
    LANES,
    chunks,
    constant,
    load_float,
    store_first,
    store_float,
    stores_then_loads,
)

LARGEST_FLOAT32 = 3.4028234663852886e38
LARGEST_FLOAT16 = 65504.0


class Band(NamedTuple):
    """Neighbouring rows of a tile of scores. Each row uses the keys at its start."""

    first_row: int
    rows: int
    keys: int  # How many the band's first row uses.
    is_diagonal: bool  # Whether each row uses one more than the row before it.


class ScoreTile(NamedTuple):
    """One vector core's part of a block of scores: a row for each query, a column for each key."""

    rows: int
    keys: int
    bands: tuple[Band, ...]
    score_pitch: int  # Elements from one row of scores to the next.
    weight_pitch: int  # Rows from one strip of weights to the next.
    is_first: bool  # Whether these are the first keys that the queries meet.
    lowest_is_top: bool


def bands_of(rows: int, keys: int, first_row_keys: int) -> tuple[Band, ...]:
    """Row r uses `first_row_keys + r` keys, but at least none and at most all.

    A hardware loop has no branch, so each of these three cases gets a loop of its own.
    """
    diagonal_start = min(max(-first_row_keys, 0), rows)
    diagonal_end = min(max(keys - first_row_keys, 0), rows)
    above = Band(0, diagonal_start, 0, is_diagonal=False)
    diagonal_rows = diagonal_end - diagonal_start
    diagonal = Band(diagonal_start, diagonal_rows, max(first_row_keys, 0), is_diagonal=True)
    below = Band(diagonal_end, rows - diagonal_end, keys, is_diagonal=False)
    return tuple(band for band in (above, diagonal, below) if band.rows)


def _masks(keys_used: int, keys: int) -> list[reg.MaskReg]:
    """A mask for each register of a row of `keys` scores, of which the first `keys_used` count."""
    left = reg.counter(keys_used)
    return [reg.update_mask(asc.float32, left) for _ in range(0, keys, LANES)]


def _rows(tile: ScoreTile) -> Iterator[tuple[int, list[reg.MaskReg]]]:
    """Hardware loops over all rows of the tile: each row's number, and its masks."""
    for band in tile.bands:
        if band.is_diagonal:
            for row in asc.range(band.rows):
                yield band.first_row + row, _masks(band.keys + row, tile.keys)
        else:
            masks = _masks(band.keys, tile.keys)
            for row in asc.range(band.rows):
                yield band.first_row + row, masks


def _find_tops(
    new_tops: asc.LocalTensor, tops: asc.LocalTensor, scores: asc.LocalTensor, tile: ScoreTile
) -> None:
    every = reg.create_mask(asc.float32)
    # With MERGING, keys that a row does not use leave its top as it is. That costs an instruction.
    mode = reg.MaskMergeMode.MERGING
    if tile.keys % LANES == 0 and tile.bands[0].keys == tile.keys:
        mode = reg.MaskMergeMode.ZEROING

    for row, masks in _rows(tile):
        # The start is finite, so that a score of -inf gets the weight 0, and not exp(-inf + inf).
        if not tile.is_first:
            top = load_float(tops[row:], every, broadcast=True)
        elif tile.lowest_is_top:
            top = constant(LARGEST_FLOAT32)
        else:
            top = constant(-LARGEST_FLOAT32)

        for chunk, mask in enumerate(masks):
            score = load_float(scores[row * tile.score_pitch + chunk * LANES :], mask)
            if tile.lowest_is_top:
                reg.min(top, top, score, mask, mode)
            else:
                reg.max(top, top, score, mask, mode)

        if tile.lowest_is_top:
            reg.reduce_min(top, top, every)
        else:
            reg.reduce_max(top, top, every)
        store_first(new_tops[row:], top)


def _weight_of(
    score: reg.RegTensor, top: reg.RegTensor, scale: float, mask: reg.MaskReg
) -> reg.RegTensor:
    """exp((score - top) * scale), and 0 in the lanes that the mask leaves out."""
    weight = reg.RegTensor(asc.float32)
    reg.sub(weight, score, top, mask)
    reg.muls(weight, weight, scale, mask)
    reg.exp(weight, weight, mask)
    return weight


def _store_for_the_cube(
    target: asc.LocalTensor, weights: list[reg.RegTensor], pitch: int, mask: reg.MaskReg
) -> None:
    """Rounds one or two registers of a row to the type of `target`, and stores them as NZ.

    NZ cuts a matrix into strips of 16 columns, and lays one strip after another. So 128 weights go
    to eight strips, as one 32-byte block in each.
    """
    every = reg.create_mask(asc.float32)
    rounded = []
    for weight in weights:
        narrow = reg.RegTensor(target.dtype)
        reg.cast(narrow, weight, every, asc.RoundMode.CAST_RINT)
        rounded.append(narrow)

    # A cast leaves its results in the even lanes. This gathers those of both registers. If there is
    # only one, it also stands in for the second, whose lanes the mask then leaves out.
    even = reg.RegTensor(target.dtype)
    odd = reg.RegTensor(target.dtype)
    reg.de_interleave(even, odd, rounded[0], rounded[-1])
    reg.store_align(target, even, mask, block_stride=pitch)


@asc.vf
def weigh_scores(
    weights: asc.LocalTensor,
    block_totals: asc.LocalTensor,
    decays: asc.LocalTensor,
    new_tops: asc.LocalTensor,
    tops: asc.LocalTensor,
    scores: asc.LocalTensor,
    scale: float,
    tile: ScoreTile,
) -> None:
    """Turns scores into weights. The other four tensors have one float32 for each row.

    For a first tile, `tops` is not read and `decays` is not written.
    """
    _find_tops(new_tops, tops, scores, tile)
    stores_then_loads()

    every = reg.create_mask(asc.float32)
    left = reg.counter(tile.keys)
    pair_masks = [reg.update_mask(weights.dtype, left) for _ in range(0, tile.keys, 2 * LANES)]
    for row, masks in _rows(tile):
        top = load_float(new_tops[row:], every, broadcast=True)
        row_weights = []
        for chunk, mask in enumerate(masks):
            score = load_float(scores[row * tile.score_pitch + chunk * LANES :], mask)
            row_weights.append(_weight_of(score, top, scale, mask))

        for pair, mask in enumerate(pair_masks):
            first_key = pair * 2 * LANES
            target = weights[first_key * tile.weight_pitch + row * FRACTAL :]
            two_registers = row_weights[2 * pair : 2 * pair + 2]
            _store_for_the_cube(target, two_registers, tile.weight_pitch, mask)

        total = row_weights[0]
        for weight in row_weights[1:]:
            reg.add(total, total, weight, every)
        reg.reduce_sum(total, total, every)
        store_first(block_totals[row:], total)

    if not tile.is_first:
        for at, mask in chunks(tile.rows):  # Here each lane is a row.
            top = load_float(tops[at:], mask)
            new_top = load_float(new_tops[at:], mask)
            decay = _weight_of(top, new_top, scale, mask)
            reg.store_align(decays[at:], decay, mask)


@asc.vf
def restart(
    sums: asc.LocalTensor,
    totals: asc.LocalTensor,
    block_sums: asc.LocalTensor,
    block_totals: asc.LocalTensor,
    rows: int,
    head_size: int,
) -> None:
    """Starts the running sums and totals with those of the first block of keys."""
    for at, mask in chunks(rows * head_size):
        value = load_float(block_sums[at:], mask)
        reg.store_align(sums[at:], value, mask)
    for at, mask in chunks(rows):
        value = load_float(block_totals[at:], mask)
        reg.store_align(totals[at:], value, mask)


def _decay_and_add(
    running: asc.LocalTensor, decay: reg.RegTensor, addend: asc.LocalTensor, mask: reg.MaskReg
) -> None:
    value = load_float(running, mask)
    more = load_float(addend, mask)
    reg.mul(value, value, decay, mask)
    reg.add(value, value, more, mask)
    reg.store_align(running, value, mask)


@asc.vf
def accumulate(
    sums: asc.LocalTensor,
    totals: asc.LocalTensor,
    block_sums: asc.LocalTensor,
    block_totals: asc.LocalTensor,
    decays: asc.LocalTensor,
    rows: int,
    head_size: int,
) -> None:
    """Adds one block of keys to the running sums and totals."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        decay = load_float(decays[row:], every, broadcast=True)
        for column in range(0, head_size, LANES):
            at = row * head_size + column
            _decay_and_add(sums[at:], decay, block_sums[at:], every)

    for at, mask in chunks(rows):
        decay = load_float(decays[at:], mask)
        _decay_and_add(totals[at:], decay, block_totals[at:], mask)


def _keep_within_float16(mean: reg.RegTensor, every: reg.MaskReg) -> None:
    """Rounded weights can add up to a little over their total, and carry 65504 up to inf."""
    size = reg.RegTensor(asc.float32)
    reg.abs(size, mean, every)
    is_finite = reg.MaskReg()
    reg.compares(is_finite, size, math.inf, every, asc.CMPMODE.LT)
    clamped = reg.RegTensor(asc.float32)
    reg.mins(clamped, mean, LARGEST_FLOAT16, every)
    reg.maxs(clamped, clamped, -LARGEST_FLOAT16, every)
    reg.select(mean, clamped, mean, is_finite)


@asc.vf
def normalise(
    y: asc.LocalTensor, sums: asc.LocalTensor, totals: asc.LocalTensor, rows: int, head_size: int
) -> None:
    """y = sums / totals, in the type of y."""
    every = reg.create_mask(asc.float32)
    for row in asc.range(rows):
        total = load_float(totals[row:], every, broadcast=True)
        for column in range(0, head_size, LANES):
            at = row * head_size + column
            mean = load_float(sums[at:], every)
            reg.div(mean, mean, total, every)
            if y.dtype is asc.float16:
                _keep_within_float16(mean, every)
            store_float(y[at:], mean, every)
