"""Runs a ranked candidate again, with values and checks, and compares its bits."""

from typing import NamedTuple

import numpy as np

from ascendsim.comparison import compare
from ascendsim.execute.arrays import as_numpy
from ascendsim.explore.candidate import Candidate
from ascendsim.explore.trial import Setting, Trial
from ascendsim_isa.dtypes import Array, unsigned
from ascendsim_isa.errors import KernelError


class FullRun(NamedTuple):
    """`outputs` are the job's own arrays, which its next run may write again; `copies` stay."""

    has_values: bool
    outputs: list[Array]
    copies: list[Array]


def require_same_cycles(candidate: Candidate, cycles: int) -> None:
    if cycles != candidate.cycles:
        raise ValueError(
            f"it was ranked at {candidate.cycles} cycles, and took {cycles} when it ran again: "
            "its launches depend on more than its parameters"
        )


def run_in_full(setting: Setting, candidate: Candidate) -> FullRun:
    """Raises if the candidate fails its checks, or does not take the cycles that it was given."""
    try:
        return _run(setting, candidate, values=True)
    except KernelError as error:
        # A launch refuses a placeholder before any core runs. Other arguments fail again below.
        if error.kind != "argument" or error.core is not None:
            raise
    return _run(setting, candidate, values=False)


def _run(setting: Setting, candidate: Candidate, values: bool) -> FullRun:
    trial = Trial(setting, values, checks=True)
    with trial.running():
        returned = setting.job.run(candidate.tiling)
    require_same_cycles(candidate, trial.cycles)
    if not values:
        return FullRun(False, [], [])
    outputs = [as_numpy(output) for output in returned.outputs]
    return FullRun(True, outputs, [output.copy() for output in outputs])


def same_bits(setting: Setting, winner: Candidate, won: FullRun, default: Candidate) -> bool | None:
    """None if that cannot be told, as the default gives other bits each time. Raises as it does."""
    expected = run_in_full(setting, default)
    shared = [
        output
        for output in won.outputs
        if any(np.may_share_memory(output, other) for other in expected.outputs)
    ]
    if shared:
        return _same_bits_in_one_place(setting, winner, default, shared)
    if _equal(won, expected):
        return True
    if _equal(expected, run_in_full(setting, default)):
        return False
    return None


def _same_bits_in_one_place(
    setting: Setting, winner: Candidate, default: Candidate, shared: list[Array]
) -> bool | None:
    """Where every run returns the same array, one could pass on what another left in it.

    So each starts from the same contents, of which every element is off by one bit.
    """
    writable = [array for array in shared if array.flags.writeable]
    kept = [array.copy() for array in writable]

    def run_from_spoiled(candidate: Candidate) -> FullRun:
        for array, contents in zip(writable, kept, strict=True):
            bits = unsigned(array.itemsize)
            array.view(bits)[...] = contents.view(bits) ^ 1
        return run_in_full(setting, candidate)

    try:
        expected = run_from_spoiled(default)
        if _equal(run_from_spoiled(winner), expected):
            return True
        if _equal(run_from_spoiled(default), expected):
            return False
        return None
    finally:
        for array, contents in zip(writable, kept, strict=True):
            array[...] = contents


def _equal(first: FullRun, second: FullRun) -> bool:
    if len(first.copies) != len(second.copies):
        return False
    return all(
        one.shape == other.shape and one.dtype == other.dtype and compare(one, other)
        for one, other in zip(first.copies, second.copies, strict=True)
    )
