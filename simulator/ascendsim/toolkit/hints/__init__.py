"""Works out from a wrong output what went wrong, by the marks that each mistake leaves."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ascendsim.host.comparison import compare
from ascendsim.toolkit.hints import patterns, products
from ascendsim_isa.formats.dtypes import Array

# Takes the inputs, and gives the output that some mistake leads to, or a list of such outputs.
WrongOutput = Callable[..., Array | list[Array]]


def cause_of(
    output: Array, wanted: Array, inputs: Sequence[Array], mistakes: Mapping[str, WrongOutput]
) -> str:
    """One of the exercise's own mistakes, or a common one, or else where the output is wrong."""
    with np.errstate(all="ignore"):
        for hint, wrong_output in mistakes.items():
            if _is_among(output, wrong_output(*inputs)):
                return hint
        wrong = patterns.Wrong(output, wanted, inputs)
        return products.cause(wrong) or patterns.cause(wrong)


def _is_among(output: Array, candidates: Array | list[Array]) -> bool:
    if not isinstance(candidates, list):
        candidates = [candidates]
    for candidate in candidates:
        if compare(output, candidate.astype(output.dtype).reshape(output.shape)):
            return True
    return False
