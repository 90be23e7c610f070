"""A search shows a kernel's warning once, wherever its candidates ran, and lists it."""

import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

import ascendsim
from ascendsim import asc
from ascendsim.explore import dispatch

GRID = {"event_id": [1, 6, 7], "cores": [1, 2]}  # The last two ids are the compiler's.


@asc.jit
def signal(event_id):
    for call in (asc.set_flag, asc.wait_flag):
        call(asc.HardEvent.V_S, event_id)


def launch(event_id=0, cores=1):
    signal[cores](event_id)


@pytest.mark.parametrize("place", ["here", "local", "threads", "processes"])
def test_a_warning_is_shown_once_and_listed(place, monkeypatch, capfd):
    monkeypatch.setattr(dispatch, "_ALONE_SECONDS", 0)
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        executor = {"threads": threads, "processes": pool}.get(place)
        workers = 1 if place == "here" else 2
        with pytest.warns(ascendsim.KernelWarning, match="event id 6") as shown:
            found = ascendsim.explore(launch, GRID, executor=executor, workers=workers, prune=False)
    assert len(shown) == 1
    assert "KernelWarning" not in capfd.readouterr().err
    [note] = found.as_dict()["notes"]
    assert "event_id=6" in note
    assert "test_search_warnings.py" in note


def test_a_sweep_shows_it_once():
    with pytest.warns(ascendsim.KernelWarning) as shown:
        found = ascendsim.sweep(launch, GRID, devices=[None, "950DT_9581"], workers=1)
    assert len(shown) == 1
    assert all(case.notes for case in found)


def test_other_warnings_and_later_launches_are_left_alone():
    def noisy(cores=1):
        warnings.warn("mine", stacklevel=1)
        launch(0, cores)

    with pytest.warns(UserWarning, match="mine"):
        ascendsim.explore(noisy, {"cores": [2]}, workers=1)
    with pytest.warns(ascendsim.KernelWarning):
        launch(6)


def test_a_warning_that_is_made_an_error_fails_its_candidates():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ascendsim.KernelWarning)
        found = ascendsim.explore(launch, GRID, workers=1)
    assert found.cautions == ["4 of 7 failed"]
