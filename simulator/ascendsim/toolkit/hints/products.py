"""The marks that a faulty K loop leaves in `a @ b.T` or `a @ b`, where its sums are exact.

One fractal of the output is enough to tell, so this looks at the first that is wrong.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ascendsim.toolkit.hints.patterns import Wrong
from ascendsim_isa.cube.fractals import FRACTAL_ROWS
from ascendsim_isa.formats.dtypes import Array

_SIDE = FRACTAL_ROWS
# A fractal gives 256 equations, which leaves no doubt about half as many unknowns.
_MOST_SLICES = 128


class _Fractal(NamedTuple):
    """Its place, what it holds, and the rows of each operand that it should be made from."""

    row: int
    column: int
    found: Array
    a: Array
    b: Array


def cause(wrong: Wrong) -> str | None:
    fractal = _first_wrong_fractal(wrong)
    if fractal is None:
        return None
    return _miscounted(fractal) or _stale(fractal, wrong.output) or _out_of_step(fractal)


def _first_wrong_fractal(wrong: Wrong) -> _Fractal | None:
    """None unless the exercise asks for the product of its first two inputs."""
    if len(wrong.inputs) < 2 or not wrong.places.size:
        return None
    a, b = wrong.inputs[:2]
    if not a.ndim == b.ndim == 2:
        return None
    return _as_a_product(wrong, a, b) or _as_a_product(wrong, a, b.T)


def _as_a_product(wrong: Wrong, a: Array, b: Array) -> _Fractal | None:
    """None unless `a @ b.T` is what is wanted."""
    if a.shape[1] != b.shape[1] or wrong.output.shape != (len(a), len(b)):
        return None
    row, column = (index - index % _SIDE for index in wrong.index(wrong.places[0]))
    rows = slice(row, row + _SIDE)
    columns = slice(column, column + _SIDE)
    found = wrong.output[rows, columns].astype(np.float64)
    left = a[rows].astype(np.float64)
    right = b[columns].astype(np.float64)
    if found.shape != (_SIDE, _SIDE) or not np.isfinite(found).all():
        return None
    if not np.array_equal(left @ right.T, wrong.wanted[rows, columns]):
        return None
    return _Fractal(row, column, found, left, right)


def _times_counted(fractal: _Fractal) -> Array | None:
    """For each k, how often its product is in the sum, if the sum is made of nothing else."""
    k = fractal.a.shape[1]
    depth = _SIDE
    while depth * _MOST_SLICES < k:
        depth *= 2
    parts = []
    for start in range(0, k, depth):
        part = slice(start, start + depth)
        parts.append((fractal.a[:, part] @ fractal.b[:, part].T).ravel())
    equations = np.stack(parts, axis=1)
    counts = np.linalg.lstsq(equations, fractal.found.ravel())[0].round()
    if counts.min() < 0 or not np.array_equal(equations @ counts, fractal.found.ravel()):
        return None
    return np.repeat(np.asarray(counts, np.int64), depth)[:k]


def _miscounted(fractal: _Fractal) -> str | None:
    counts = _times_counted(fractal)
    if counts is None or not counts.any():
        return None
    k = len(counts)
    counted = np.flatnonzero(counts)
    is_one_stretch = counts.max() == 1 and counted[-1] - counted[0] + 1 == len(counted)
    if is_one_stretch and counts[-1]:
        return (
            f"Only the last part of K, from {counted[0]} to {k}, is in the sum: a later mmad "
            "replaced what the earlier ones had added up. Give cmatrix_init_val=True to the very "
            "first step of a tile, and False to all others."
        )
    if is_one_stretch and counts[0]:
        return (
            f"The sum stops at {len(counted)}, and K is {k}: no mmad multiplies the rest. If K "
            "is taken in slices, the last one may be shorter than the others."
        )
    if counts.min() == 0 and counts.max() > 1:
        return (
            f"Column {counts.argmax()} of the operands is in the sum {counts.max()} times, and "
            f"column {counts.argmin()} is missing: several steps multiply the same slice. Each "
            "fetch and each feed must begin where the last one ended."
        )
    first = int(np.flatnonzero(counts != 1)[0])
    return (
        f"Column {first} of the operands is in the sum {counts[first]} times, and not once. Check "
        "the bounds of the K loops, and the depth that each step multiplies."
    )


def _stale(fractal: _Fractal, output: Array) -> str | None:
    excess = fractal.found - fractal.a @ fractal.b.T
    corners = output[::_SIDE, ::_SIDE].astype(np.float64)
    for row, column in np.argwhere(corners == excess[0, 0]) * _SIDE:
        if np.array_equal(output[row : row + _SIDE, column : column + _SIDE], excess):
            return (
                f"The tile at [{fractal.row}, {fractal.column}] holds its own product plus the "
                f"tile at [{row}, {column}]: it was added to what that one had left in L0C. Give "
                "cmatrix_init_val=True to the first step of every tile."
            )
    return None


def _out_of_step(fractal: _Fractal) -> str | None:
    """One operand goes through K, while the other repeats the start of each chunk."""
    k = fractal.a.shape[1]
    columns = np.arange(k)
    sizes = [_SIDE << doublings for doublings in range(k.bit_length()) if _SIDE << doublings < k]
    for step, chunk in combinations([*sizes, k], 2):
        stuck = columns // chunk * chunk + columns % chunk % step
        products = {
            "left": fractal.a[:, stuck] @ fractal.b.T,
            "right": fractal.a @ fractal.b[:, stuck].T,
        }
        for side, product in products.items():
            if np.array_equal(product, fractal.found):
                return (
                    f"The {side} operand repeats the same {step} columns while the other moves on "
                    "through K. Give both operands the same offset, in each fetch and each feed."
                )
    return None
