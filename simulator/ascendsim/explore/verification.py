"""Runs a ranked candidate again, with values and checks, and compares its bits."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, ParamSpec

import numpy as np

from ascendsim.explore.candidate import Candidate
from ascendsim.explore.jobs import FunctionJob
from ascendsim.explore.outputs import Outputs
from ascendsim.explore.trial import Setting, Trial, refuses_an_argument
from ascendsim.host.blank import blank_owner
from ascendsim_isa.errors import KernelError
from ascendsim_isa.formats.dtypes import Array

_Arguments = ParamSpec("_Arguments")
_STALE_BYTE = 0xA5


class FullRun(NamedTuple):
    """`outputs` is empty unless every launch computed values."""

    trial: Trial
    outputs: Outputs

    @property
    def verdict(self) -> str:
        if not self.trial.all_checked:
            return "not fully checked: make its Simulators inside the function"
        if not self.trial.all_computed:
            return "passed the checks, without values: make its inputs with ascendsim.sample"
        return "passed the checks, with values"


class IncomparableError(Exception):
    """Says why it cannot be told whether the winner has the default's bits."""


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
        if not refuses_an_argument(error):
            raise
    return _run(setting, candidate, values=False)


def _run(setting: Setting, candidate: Candidate, values: bool) -> FullRun:
    trial = Trial(setting, values, checks=True)
    with _new_arrays_filled(), _new_torch_tensors_filled(), trial.running():
        returned = setting.job.run(candidate.tiling)
    require_same_cycles(candidate, trial.cycles)
    return FullRun(trial, Outputs(returned.outputs if trial.all_computed else None))


@contextmanager
def _new_arrays_filled() -> Iterator[None]:
    """`np.empty` often hands out memory in which an earlier run has left the right answer.

    It promises nothing about the contents, so a fixed pattern is as good to any correct program.
    """
    originals = {"empty": np.empty, "empty_like": np.empty_like}
    vars(np).update(empty=_filling(np.empty), empty_like=_filling(np.empty_like))
    try:
        yield
    finally:
        vars(np).update(originals)


@contextmanager
def _new_torch_tensors_filled() -> Iterator[None]:
    """The same for `torch.empty` and its kin, which fill their tensors in deterministic mode."""
    torch = sys.modules.get("torch")
    if torch is None or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def _filling(make: Callable[_Arguments, Array]) -> Callable[_Arguments, Array]:
    @functools.wraps(make)
    def make_and_fill(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Array:
        array = make(*arguments, **keywords)
        if isinstance(array, np.ndarray) and array.nbytes and not array.dtype.hasobject:
            np.asarray(array).ravel("K").view(np.uint8).fill(_STALE_BYTE)
        return array

    return make_and_fill


class Bits(NamedTuple):
    are_same: bool | None  # None if no array is returned.
    difference: str = ""


def compare_bits(setting: Setting, winner: Candidate, won: FullRun, default: Candidate) -> Bits:
    """Raises IncomparableError, or what the default raises."""
    expected = run_in_full(setting, default)
    if not expected.trial.all_computed:
        raise IncomparableError("the default ran without values")
    shared = {
        place: array
        for place, array in won.outputs.arrays.items()
        if any(np.may_share_memory(array, other) for other in expected.outputs.arrays.values())
    }
    with _fair_runs(setting, list(shared.values())) as run:
        if shared:
            expected = run(default)
            won = run(winner)
        if not won.outputs.same_arrays(expected.outputs):
            if run(default).outputs.same_arrays(expected.outputs):
                return Bits(False, won.outputs.difference_from(expected.outputs))
            raise IncomparableError("the default gives other bits each time")
    doubt = won.outputs.doubt_beside(expected.outputs)
    if doubt:
        raise IncomparableError(doubt)
    if isinstance(setting.job, FunctionJob):
        _require_no_luck(won, expected, shared)
    return Bits(True if won.outputs.arrays else None)


def _require_no_luck(won: FullRun, expected: FullRun, spoiled: dict[str, Array]) -> None:
    """A winner that stores less may owe its bits to old contents that we had no way to spoil."""
    if won.trial.written_bytes >= expected.trial.written_bytes:
        return
    for place, array in won.outputs.arrays.items():
        if place not in spoiled and blank_owner(array) is None:
            raise IncomparableError(
                f"the winner stores fewer bytes than the default, so {place} may be right only "
                "by what its memory held before; make outputs with ascendsim.empty"
            )


@contextmanager
def _fair_runs(setting: Setting, shared: list[Array]) -> Iterator[Callable[[Candidate], FullRun]]:
    """Where every run returns the same array, one could pass on what another left in it.

    So each starts from the same contents, of which every element is off by one bit.
    """
    writable = [array for array in shared if array.flags.writeable]
    kept = [array.copy() for array in writable]

    def run_from_spoiled(candidate: Candidate) -> FullRun:
        for array, contents in zip(writable, kept, strict=True):
            spoiled = contents.copy()
            spoiled.reshape(-1).view(np.uint8)[:: array.itemsize] ^= 1
            array[...] = spoiled
        return run_in_full(setting, candidate)

    try:
        yield run_from_spoiled
    finally:
        for array, contents in zip(writable, kept, strict=True):
            array[...] = contents
