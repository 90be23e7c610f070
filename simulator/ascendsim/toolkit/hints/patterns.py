"""The marks that common mistakes leave in any kind of output."""

from collections.abc import Sequence

import numpy as np

from ascendsim.host.comparison import compare
from ascendsim_isa.formats.dtypes import Array

# This many neighbours, of which half are different, do not turn up elsewhere by chance.
_TELLING_RUN = 16
# Of wrongly made whole numbers, up to this share may still equal the right ones.
_RIGHT_BY_CHANCE = 0.1


class Wrong:
    """An output that is not the wanted one. `places` are the flat indices at which they differ."""

    def __init__(self, output: Array, wanted: Array, inputs: Sequence[Array]) -> None:
        self.output = output
        self.wanted = wanted
        self.inputs = inputs
        both_nan = (output != output) & (wanted != wanted)
        self.places = np.flatnonzero((output != wanted) & ~both_nan)

    def index(self, place: int) -> list[int]:
        return [int(index) for index in np.unravel_index(place, self.output.shape)]

    def extent(self) -> str:
        """The smallest slice that holds every wrong element."""
        axes = np.unravel_index(self.places, self.output.shape or (1,))
        return f"[{', '.join(f'{axis.min()}:{axis.max() + 1}' for axis in axes)}]"


def cause(wrong: Wrong) -> str:
    if not wrong.places.size:
        return "Only the signs of zeros differ, and the comparison is bit for bit."
    tests = (_zeros, _transposed, _uncomputed, _shuffled, _displaced, _rounded, _scaled, _pitched)
    for test in tests:
        hint = test(wrong)
        if hint:
            return hint
    if wrong.places.size > wrong.output.size * 0.9:
        return "Nearly every element is wrong, so look at the computation and at its operands."
    return f"All wrong elements lie in {wrong.extent()} of the output. What is special there?"


def _zeros(wrong: Wrong) -> str | None:
    if wrong.output.any():
        return None
    return "Every element is zero. Look for a factor or a scale that is zero."


def _transposed(wrong: Wrong) -> str | None:
    if wrong.wanted.ndim != 2 or not compare(wrong.output.ravel(), wrong.wanted.T.ravel()):
        return None
    return "The output is the transpose of the right one: rows and columns have changed places."


def _uncomputed(wrong: Wrong) -> str | None:
    stretch = slice(wrong.places[0], wrong.places[-1] + 1)
    for given in wrong.inputs:
        is_alike = given.shape == wrong.output.shape and given.dtype == wrong.output.dtype
        if is_alike and compare(wrong.output.ravel()[stretch], given.ravel()[stretch]):
            return (
                f"In {wrong.extent()}, the output is a plain copy of the input: no computation "
                "reached those elements. Check its count, and which tensor you store."
            )
    return None


def _shuffled(wrong: Wrong) -> str | None:
    found = np.sort(wrong.output.ravel()[wrong.places])
    missed = np.sort(wrong.wanted.ravel()[wrong.places])
    if not np.array_equal(found, missed):
        return None
    return (
        "All the right values are there, but in the wrong places: the layout is wrong. Check the "
        "offsets and strides of your copies."
    )


def _displaced(wrong: Wrong) -> str | None:
    first = int(wrong.places[0])
    run = wrong.output.ravel()[first : first + _TELLING_RUN]
    if len(run) < _TELLING_RUN or len(np.unique(run)) < _TELLING_RUN // 2:
        return None
    wanted = wrong.wanted.ravel()
    starts = np.arange(wanted.size - _TELLING_RUN + 1)
    for distance, value in enumerate(run):
        starts = starts[wanted[starts + distance] == value]
    if not starts.size:
        return None
    return (
        f"The values from {wrong.index(first)} on are those that belong at "
        f"{wrong.index(starts[0])}. So they were made from the wrong part of the input: check that "
        "the offset of each load moves on as that of the store does."
    )


def _rounded(wrong: Wrong) -> str | None:
    if compare(wrong.output, wrong.wanted).max_difference > 1:
        return None
    return (
        "No element is off by more than its last bit, so the cause is rounding. Check the round "
        "modes, and do the operations in the order that the exercise gives."
    )


def _scaled(wrong: Wrong) -> str | None:
    if wrong.places.size < _TELLING_RUN:
        return None
    found = wrong.output.ravel()[wrong.places].astype(np.float64)
    missed = wrong.wanted.ravel()[wrong.places].astype(np.float64)
    ratios = found / missed
    if np.isfinite(ratios[0]) and np.allclose(ratios, ratios[0], rtol=1e-3, atol=0):
        return f"The wrong elements, in {wrong.extent()}, are {ratios[0]:.4g} times the right ones."
    excess = found - missed
    if np.isfinite(excess[0]) and np.allclose(excess, excess[0], rtol=1e-3, atol=0):
        return f"The wrong elements, in {wrong.extent()}, are all off by {excess[0]:+.4g}."
    return None


def _pitched(wrong: Wrong) -> str | None:
    """A copy with a wrong pitch still gets its first row right."""
    if wrong.output.ndim != 2 or min(wrong.output.shape) < _TELLING_RUN:
        return None
    corner = np.s_[:_TELLING_RUN, :_TELLING_RUN]
    is_right = wrong.output[corner] == wrong.wanted[corner]
    if not is_right[0, 0] or is_right[1:, 1:].mean() > _RIGHT_BY_CHANCE:
        return None
    if is_right[0].all():
        part = "row"
    elif is_right[:, 0].all():
        part = "column"
    else:
        part = "element"
    return (
        f"The first {part} is right, and its neighbours are wrong. That is the mark of a copy with "
        "a wrong pitch, which is the distance from one row to the next. In GM, the pitch is the "
        "width of the whole matrix, and not that of the tile."
    )
