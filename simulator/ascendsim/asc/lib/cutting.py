"""Chooses how a Matmul is cut: among the cores, and into base blocks.

It is not the vendor's search. Many programs handle no tails, so a cut without any comes first,
whatever it costs.
"""

import math
from typing import NamedTuple

from ascendsim.asc.adv.matmul.engine import FRACTAL_ROWS, SUM_BYTES, Capacities
from ascendsim.asc.system import align_up, ceildiv

FREE = -1
# Two tiles of this size fit in UB, and leave room for the kernel's own buffers.
_LARGEST_FREE_BASE = 128
_LARGEST_FREE_BASE_K = 256
_MOST_STEPS_IN_L1 = 4
# Fetching a row of A or a column of B takes about as long as computing this many elements of C.
_ELEMENTS_PER_FETCHED_LINE = 64


class Wishes(NamedTuple):
    """What the program has fixed for one axis. FREE leaves a size to the search."""

    single: int = FREE
    least_single: int = FREE
    most_single: int = FREE
    single_multiple: int = FREE
    base: int = FREE
    least_base: int = FREE
    most_base: int = FREE


class Cut(NamedTuple):
    """Of one axis."""

    single: int
    base: int
    cores: int
    has_ragged_core: bool
    has_ragged_tile: bool


class Depths(NamedTuple):
    base_k: int
    step_k: int
    l1_buffers: int
    l0a_buffers: int
    l0b_buffers: int
    l0c_buffers: int


def _is_within(size: int, least: int, most: int) -> bool:
    return size >= least and (most == FREE or size <= most)


def _base_for(single: int, wishes: Wishes, largest: int, unit: int = FRACTAL_ROWS) -> int | None:
    """The largest that divides `single`, if any does."""
    if wishes.base != FREE:
        return wishes.base
    largest = max(min(largest, align_up(single, unit)), align_up(wishes.least_base, unit))
    bases = [
        base
        for base in range(unit, largest + 1, unit)
        if _is_within(base, wishes.least_base, wishes.most_base)
    ]
    dividing = [base for base in bases if single % base == 0]
    return max(dividing or bases, default=None)


def _cuts(size: int, most_cores: int, wishes: Wishes, largest_base: int) -> list[Cut]:
    singles = {wishes.single} if wishes.single > 0 else set()
    if wishes.single == FREE:
        unit = math.lcm(max(wishes.base, FRACTAL_ROWS), max(wishes.single_multiple, 1))
        for cores in range(1, min(most_cores, ceildiv(size, FRACTAL_ROWS)) + 1):
            singles.add(min(size, align_up(ceildiv(size, cores), unit)))
            if size % cores == 0 and wishes.single_multiple == FREE:
                singles.add(size // cores)
    cuts = []
    for single in sorted(singles):
        base = _base_for(single, wishes, largest_base)
        if base is not None and _is_within(single, wishes.least_single, wishes.most_single):
            cut = Cut(
                single=single,
                base=base,
                cores=ceildiv(size, single),
                has_ragged_core=size % single > 0,
                has_ragged_tile=single % base > 0,
            )
            cuts.append(cut)
    return cuts


def _cost(pair: tuple[Cut, Cut]) -> tuple[int, int, int, int]:
    rows, columns = pair
    height = align_up(rows.single, FRACTAL_ROWS)
    width = align_up(columns.single, FRACTAL_ROWS)
    fetched = height * ceildiv(width, columns.base) + width * ceildiv(height, rows.base)
    return (
        rows.has_ragged_core + columns.has_ragged_core,
        rows.has_ragged_tile + columns.has_ragged_tile,
        height * width + _ELEMENTS_PER_FETCHED_LINE * fetched,
        columns.cores,  # A cut along m keeps the rows of C whole.
    )


def cut_result(
    m: int, n: int, cores: int, m_wishes: Wishes, n_wishes: Wishes, l0c_bytes: int
) -> tuple[Cut, Cut] | None:
    """Along m and along n. None if the wishes cannot be met."""
    for largest_base in range(_LARGEST_FREE_BASE, 0, -FRACTAL_ROWS):
        column_cuts = _cuts(n, cores, n_wishes, largest_base)
        pairs = [
            (rows, columns)
            for rows in _cuts(m, cores, m_wishes, largest_base)
            for columns in column_cuts
            if rows.cores * columns.cores <= cores
            and rows.base * columns.base * SUM_BYTES <= l0c_bytes
        ]
        if pairs:
            return min(pairs, key=_cost)
    return None


def cut_depth(
    k: int, base_m: int, base_n: int, operand_bytes: int, wishes: Wishes, room: Capacities
) -> Depths | None:
    """Everything is double-buffered where it fits. None if not even one buffer does."""
    unit = max(FRACTAL_ROWS, 32 // operand_bytes)
    a_bytes_per_k = base_m * operand_bytes
    b_bytes_per_k = base_n * operand_bytes
    most_k = min(
        room.l0a // a_bytes_per_k,
        room.l0b // b_bytes_per_k,
        room.l1 // (a_bytes_per_k + b_bytes_per_k),
    )
    largest = max(unit, min(most_k // 2, _LARGEST_FREE_BASE_K))
    # A short last step harms nobody, so the largest is taken, whether or not it divides k.
    padded_k = align_up(k, largest - largest % unit) if k > largest else k
    base_k = _base_for(padded_k, wishes, largest, unit)
    if base_k is None or base_k > most_k:
        return None
    steps_in_l1 = room.l1 // (base_k * (a_bytes_per_k + b_bytes_per_k))
    return Depths(
        base_k=base_k,
        step_k=max(1, min(steps_in_l1 // 2, ceildiv(k, base_k) // 2, _MOST_STEPS_IN_L1)),
        l1_buffers=min(2, steps_in_l1),
        l0a_buffers=min(2, room.l0a // (base_k * a_bytes_per_k)),
        l0b_buffers=min(2, room.l0b // (base_k * b_bytes_per_k)),
        l0c_buffers=min(2, room.l0c // (base_m * base_n * SUM_BYTES)),
    )
