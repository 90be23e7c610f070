"""Works out from a wrong output what went wrong, by the marks that each mistake leaves."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ascendsim.host.comparison import compare
from ascendsim.toolkit.hints import patterns, products
from ascendsim_isa.formats.dtypes import Array

# Takes the inputs, and gives the output that some mistake leads to, or a list of such outputs.
WrongOutput = Callable[..., Array | list[Array]]


def cause_of(
    output: Array,
    wanted: Array,
    inputs: Sequence[Array],
    mistakes: Mapping[str, WrongOutput],
    wrong_call: str | None = None,
) -> str:
    """One of the exercise's own mistakes, a call that was seen to be wrong, or a common mark."""
    with np.errstate(all="ignore"):
        for hint, wrong_output in mistakes.items():
            if _is_among(output, wrong_output(*inputs)):
                return hint
        wrong = patterns.Wrong(output, wanted, inputs)
        return wrong_call or products.cause(wrong) or patterns.cause(wrong)


def _is_among(output: Array, candidates: Array | list[Array]) -> bool:
    if not isinstance(candidates, list):
        candidates = [candidates]
    for candidate in candidates:
        if compare(output, candidate.astype(output.dtype).reshape(output.shape)):
            return True
    return False
