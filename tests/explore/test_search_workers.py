"""Wherever a candidate runs, its time is the one that the caller would get."""

import enum
import importlib
import math
import os
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import ascendsim
from ascendsim import asc
from ascendsim.explore import dispatch, forks
from ascendsim_kernels import common

needs_fork = pytest.mark.skipif(not forks.CAN_FORK, reason="workers are forks on Linux alone")

# The state bears on the third point alone, so neither the default nor the winner can betray it.
MODULE = """
import functools, os, pathlib
from ascendsim import asc

EXTRA = 0

@asc.jit
def barriers(count):
    for _ in range(count):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)

def helper():
    return 0

@functools.cache
def cached():
    return EXTRA

def run(step, extra):
    barriers[1](step + (extra if step == 3 else 0))

def plain(step=1):
    run(step, EXTRA + helper())

def from_environment(step=1):
    run(step, int(os.environ.get("SEARCH_EXTRA", 0)))

def from_folder(step=1):
    run(step, len(list(pathlib.Path().glob("extra*"))))

def from_cache(step=1):
    run(step, cached())

def from_import(step=1):
    import searched
    run(step, searched.EXTRA)

def from_library(step=1):
    from ascendsim_kernels import common
    run(step, common.MOST_ROWS_PER_COPY % 5)
"""
STEPS = {"step": [2, 3, 4]}


@asc.jit
def barriers(count):
    for _ in range(count):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.fixture(autouse=True)
def spread_at_once(monkeypatch):
    monkeypatch.setattr(dispatch, "_ALONE_SECONDS", 0)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder


@pytest.fixture
def searched(home):
    (home / "searched.py").write_text(MODULE)
    importlib.invalidate_caches()
    yield importlib.import_module("searched")
    del sys.modules["searched"]


@pytest.fixture(scope="module")
def old_pool(home):
    """Its worker started before anything was changed."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(int).result()
        yield pool


def search(function, grid=STEPS, **how):
    return ascendsim.explore(function, grid, prune=False, **how)


def table(found):
    return [(candidate.tiling, candidate.cycles) for candidate in found.candidates]


@pytest.mark.parametrize("place", ["local", "executor"])
@pytest.mark.parametrize(
    ("name", "change", "travels"),
    [
        ("plain", "global", True),
        ("plain", "function", True),
        ("plain", "file", True),
        ("from_environment", "environment", False),
        ("from_folder", "folder", False),
        ("from_cache", "global", False),
        ("from_import", "global", False),
        ("from_library", "library", False),
    ],
)
def test_workers_see_what_has_changed(
    searched, old_pool, monkeypatch, tmp_path, home, place, name, change, travels
):
    function = getattr(searched, name)
    before = table(search(function, workers=1))
    searched.cached.cache_clear()
    if change == "global":
        searched.EXTRA = 7
    elif change == "function":
        searched.helper = lambda: 7
    elif change == "file":
        (home / "searched.py").write_text(MODULE.replace("EXTRA = 0", "EXTRA = 70"))
    elif change == "environment":
        monkeypatch.setenv("SEARCH_EXTRA", "7")
    elif change == "folder":
        (tmp_path / "extra").touch()
        monkeypatch.chdir(tmp_path)
    else:
        monkeypatch.setattr(common, "MOST_ROWS_PER_COPY", 4094)
    if place == "local":
        found = search(function, workers=2)
    else:
        found = search(function, executor=old_pool)
        assert (not found.notes) == travels, found.notes
    assert table(found) == table(search(function, workers=1))
    assert (table(found) == before) == (change == "file")


@pytest.mark.parametrize(
    ("source", "culprit"),
    [
        ("import sys\ndef extra(): return len(sys.argv)", "the module sys"),
        ("def extra():\n import os\n return len(os.environ)", "the module os"),
        ("from os import getenv\ndef extra(): return len(getenv('A' + 'B', ''))", "the module os"),
        ("from os import environ\ndef extra(): return len(environ)", "the module os"),
        ("def extra(): return len(__import__('sys').argv)", "__import__"),
        ("def extra(): return sum(eval(text) for text in '12')", "eval"),
        ("def extra(): return len(open(PATH, 'rb').read()) if PATH else 0", "open"),
        ("import numpy as n\ndef extra(): return n.load(PATH) if PATH else 0", "numpy.load"),
        ("from numpy import fromfile as f\ndef extra(): return f(PATH) if PATH else 0", "fromfile"),
        ("import decimal\ndef extra(): return decimal.getcontext().prec", "the module decimal"),
        ("import functools\n@functools.wraps(len)\ndef extra(): return eval('1')", "eval"),
        ("def extra(): return ADDED_TO_BUILTINS", "ADDED_TO_BUILTINS"),
    ],
)
def test_a_function_that_can_read_a_workers_own_state_stays_here(
    old_pool, monkeypatch, source, culprit
):
    monkeypatch.setattr("builtins.ADDED_TO_BUILTINS", 3, raising=False)
    scope = {"__name__": "a_notebook", "PATH": None}
    exec(source, scope)
    extra = scope["extra"]

    def launch(step=1):
        barriers[1](step + (extra() if step == 3 else 0))

    found = search(launch, executor=old_pool)
    assert f"{culprit}, which may differ on a worker" in found.notes[0]
    assert table(found) == table(search(launch, workers=1))


def test_ordinary_python_travels(old_pool):
    @dataclass(frozen=True)
    class Plan:
        rows: int

    class Pair(NamedTuple):
        plan: Plan
        kind: object

    class Kind(enum.Enum):
        WIDE = 2

    def launch(step=1):
        pair = Pair(Plan(math.ceil(step / 2)), Kind.WIDE)
        ones = np.ones(pair.plan.rows * pair.kind.value, ml_dtypes.bfloat16)
        barriers[1](max(len(ones), step))

    assert search(launch, executor=old_pool).notes == []


def test_a_worker_must_reproduce_the_default(old_pool):
    token = []
    address = id(token)  # A worker's copy lies elsewhere.

    def launch(step=1):
        barriers[1](step + 5 * (id(token) != address))

    found = search(launch, executor=old_pool, workers=1)
    assert "the default tiling gave" in found.notes[0]


def test_without_fork_the_work_is_sent(searched, monkeypatch):
    monkeypatch.setattr(forks, "CAN_FORK", False)
    searched.EXTRA = 7
    found = search(searched.plain, workers=2)
    assert not found.notes
    assert table(found) == table(search(searched.plain, workers=1))


def test_threads_do_not_mix_their_candidates():
    current = {}

    def launch(step=1):
        current["step"] = step
        time.sleep(0.01)
        barriers[1](current["step"])

    with ThreadPoolExecutor(3) as threads:
        assert table(search(launch, executor=threads)) == table(search(launch, workers=1))


@needs_fork
def test_the_work_does_leave_the_caller(tmp_path):
    def launch(step=1):
        (tmp_path / str(os.getpid())).touch()
        barriers[1](step)

    search(launch, workers=2)
    assert len(list(tmp_path.iterdir())) == 3


@needs_fork
def test_a_winner_that_is_fast_only_on_a_worker_is_timed_again():
    caller = os.getpid()

    def launch(step=3):
        barriers[1](10 * step if os.getpid() == caller else 1)

    found = search(launch, workers=2)
    assert table(found) == table(search(launch, workers=1))
    assert "done again in this process" in str(found)


@needs_fork
@pytest.mark.parametrize("on_executor", [False, True])
def test_a_crash_fails_its_own_candidate_alone(on_executor):
    def launch(step=1):
        if step == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        barriers[1](step)

    grid = {"step": range(2, 9)}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found = search(launch, grid, executor=pool if on_executor else None, workers=2)
    assert [(x.tiling, x.reason) for x in found.others] == [
        ({"step": 3}, "its process died (signal 9)")
    ]
    assert len(found.candidates) == 7


@pytest.mark.parametrize("place", ["local", "executor"])
def test_values_that_cannot_be_pickled_are_searched(old_pool, place):
    locks = [threading.Lock() for _ in range(3)]

    def launch(lock=locks[0]):
        barriers[1](3 - locks.index(lock))

    executor = old_pool if place == "executor" else None
    found = search(launch, {"lock": locks}, workers=2, executor=executor)
    assert [candidate.tiling["lock"] for candidate in found.candidates] == locks[::-1]
    assert "lock object" in found.json()


@needs_fork
def test_work_that_needs_a_thread_of_the_caller_stays_there(monkeypatch):
    monkeypatch.setattr(forks, "_LEAST_PATIENCE_SECONDS", 0.2)
    with ThreadPoolExecutor(1) as loader:

        def launch(step=1):
            barriers[1](loader.submit(int, step).result())

        found = search(launch, workers=2)
    assert len(found.candidates) == 4
    assert "went on in this process" in found.notes[0]


@needs_fork
def test_workers_do_not_move_each_other_in_an_open_file(tmp_path):
    np.arange(64, dtype=np.uint8).tofile(tmp_path / "counts")
    with open(tmp_path / "counts", "rb", buffering=0) as file:

        def launch(step=1):
            file.seek(10 * step)
            time.sleep(0.05)
            barriers[1](file.read(1)[0])

        assert table(search(launch, workers=3)) == table(search(launch, workers=1))
