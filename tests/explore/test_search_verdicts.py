"""What a search counts, whom it lets win, and what its headline admits."""

import itertools
import json
import sys
import threading
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.toolkit.operators import find_operator
from ascendsim.toolkit.pyasc import set_platform
from ascendsim_kernels import softmax

X = np.arange(1, 1025, dtype=np.float32)
OTHER_PART = "Ascend950DT_9581"


@asc.jit
def copy(y, x, count, pauses=0):
    tile = asc.LocalTensor(asc.float32, tile_size=1024)
    asc.data_copy(tile, asc.GlobalTensor(x), count)
    for _ in range(1 + pauses):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(asc.GlobalTensor(y), tile, count)


def launch(count=1024, pauses=9):
    y = np.zeros_like(X)
    copy[1](y, X, count, pauses)
    return y


def search(function, grid, **how):
    return ascendsim.explore(function, grid, workers=1, **how)


def assert_in_every_headline(found, phrase):
    assert phrase in str(found).splitlines()[0]
    assert phrase in json.loads(found.json())["headline"]
    assert phrase in unescape(found.html()).partition("<h1>")[2].partition("</h1>")[0]
    assert phrase in str(ascendsim.Sweep([found])).splitlines()[0]


def test_a_sound_search_has_no_cautions():
    found = search(launch, {"pauses": [0, 5]})
    assert found.best.same_bits is True
    assert found.cautions == []


@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: (None, y), lambda y: {"y": y}])
def test_other_bits_are_in_the_headline(wrap):
    found = search(lambda tiling=(1024, 9): wrap(launch(*tiling)), {"tiling": [(64, 0)]})
    assert_in_every_headline(found, "the winner's bits differ from the default's")


def test_failures_are_in_the_headline():
    def picky(pauses=9):
        if pauses == 1:
            sys.exit("no")
        assert pauses != 2
        launch(pauses=pauses)

    assert_in_every_headline(search(picky, {"pauses": [0, 1, 2]}), "2 of 4 failed")


def test_a_failure_shows_no_folder_of_the_users(tmp_path):
    def from_a_file(pauses=9):
        if pauses == 1:
            (tmp_path / "missing.npy").read_bytes()
        launch(pauses=pauses)

    text = search(from_a_file, {"pauses": [1]}).json()
    assert "missing.npy" in text
    assert tmp_path.name not in text


def test_a_function_without_data_is_checked_without_values():
    def on_placeholders(pauses=9):
        x = ascendsim.placeholder(1024, "float32")
        copy[1](ascendsim.empty(1024, "float32"), x, 1024, pauses)

    assert "without values" in search(on_placeholders, {"pauses": [0]}).verification


@pytest.mark.parametrize(("count", "same"), [(1024, True), (64, False)])
def test_a_winner_gets_no_credit_for_what_was_in_a_shared_output(count, same):
    y = X.copy()  # It holds the right answer before anything runs.

    def into_one_array(tiling=(1024, 9)):
        copy[1](y, X, *tiling)
        return y

    assert search(into_one_array, {"tiling": [(count, 0)]}).best.same_bits is same
    assert (y == X).all()


def test_random_inputs_are_not_blamed_on_the_winner():
    random = np.random.default_rng(0)

    def on_new_data(pauses=9):
        y = np.zeros_like(X)
        copy[1](y, random.random(1024, np.float32), 1024, pauses)
        return y

    found = search(on_new_data, {"pauses": [0]})
    assert found.best.same_bits is None
    assert "other bits each time" in str(found)


def test_an_operators_word_on_bits_is_checked():
    def careless(x, tiling=None):
        result = softmax(x, tiling={"cores": tiling.get("cores", 1)})
        if isinstance(result.y, np.ndarray):
            result.y[0, 0] = result.tiling.cores
        return result

    operator = replace(find_operator("softmax"), function=careless)
    assert search(operator, {"cores": [8]}, shape=(64, 2048)).best.same_bits is False


def test_a_winner_must_take_its_cycles_again_and_those_it_pruned_come_back():
    def two_faced(copies=300):
        if copies == 1 and ascendsim.active().values:
            copies = 400
        for _ in range(min(copies, 3)):
            launch(pauses=copies)

    found = search(two_faced, {"copies": [1, 100]})
    assert found.best.tiling == {"copies": 100}
    assert [x.status for x in found.others] == ["failed"]
    assert "when it ran again" in found.others[0].reason


def test_a_default_that_was_slow_only_once_is_pointed_out():
    first_time = iter([True])

    def with_warm_up(pauses=9):
        if next(first_time, False):
            launch()
        launch(pauses=pauses)

    assert_in_every_headline(search(with_warm_up, {"pauses": [0]}), "the default, which speed-ups")


def test_launches_in_the_functions_own_simulator_count_on_the_searchs_device():
    def twice(pauses=9):
        launch(pauses=pauses)
        with ascendsim.Simulator():
            launch(pauses=pauses)

    once = search(launch, {"pauses": [0]}, device=OTHER_PART).best.cycles
    assert search(twice, {"pauses": [0]}, device=OTHER_PART).best.cycles == 2 * once


def test_a_launch_on_another_device_is_refused():
    def elsewhere(pauses=9):
        with ascendsim.Simulator(OTHER_PART):
            launch(pauses=pauses)

    with pytest.raises(ValueError, match=f"launched on {OTHER_PART}"):
        search(elsewhere, {"pauses": [0]})


@pytest.mark.parametrize("asked", [None, "Ascend910B1", "Ascend950PR_9599"])
def test_set_platform_leaves_the_searchs_device(asked):
    def as_pyasc(pauses=9):
        set_platform("Model", asked)
        launch(pauses=pauses)

    device = ascendsim.device(OTHER_PART, hbm_latency_cycles=5000)
    found = search(as_pyasc, {"pauses": [0]}, device=device)
    assert found.best.cycles == search(launch, {"pauses": [0]}, device=device).best.cycles
    assert ("overruled" in found.title) == (asked == "Ascend950PR_9599")


def test_launches_on_other_threads_are_admitted_to():
    def with_a_thread(pauses=9):
        thread = threading.Thread(target=launch)
        thread.start()
        thread.join()
        launch(pauses=pauses)

    assert "other threads are not counted" in search(with_a_thread, {"pauses": [0]}).title


def test_generators_serve_as_grids_also_in_a_sweep():
    parts = ({"pauses": iter(values)} for values in ([0, 1], [2]))
    found = ascendsim.sweep(launch, parts, devices=[None, OTHER_PART], prune=False)
    assert [len(case.candidates) for case in found] == [4, 4]


def test_grids_may_name_different_parameters():
    found = search(launch, [{"pauses": [0, 9]}, {"count": [64]}], prune=False)
    tilings = {(x.tiling["count"], x.tiling["pauses"]) for x in found.candidates}
    assert tilings == {(1024, 0), (1024, 9), (64, 9)}
    assert len(found.candidates) == 3


def test_values_that_print_alike_stay_apart():
    tables = [np.zeros(2000, int), np.zeros(2000, int)]
    tables[1][1000] = 5
    found = search(lambda table: launch(pauses=table[1000]), {"table": tables}, prune=False)
    assert len({candidate.cycles for candidate in found.candidates}) == 2


@pytest.mark.parametrize(
    ("grid", "how", "phrase"),
    [
        ({"pauses": itertools.count()}, {}, "at most 100,000"),
        ({"pauses": []}, {}, "no values for pauses"),
        ({"pauses": [1]}, {"options": {"pauses": 2}}, "both searched and set"),
        ({"pauses": [1]}, {"optional": ["beta"]}, "are for operators"),
        ({"pauses": [1]}, {"default": {"pause": 2}}, "it has count, pauses"),
        ({"pauses": [1]}, {"workers": 0}, "workers is 0"),
    ],
)
def test_no_argument_is_dropped(grid, how, phrase):
    with pytest.raises(ValueError, match=phrase):
        ascendsim.explore(launch, grid, **how)
