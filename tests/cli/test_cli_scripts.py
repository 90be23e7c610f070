"""The command's options reach all that a script launches, and its errors name the user's lines."""

import json

import pytest

import ascendsim
from command import ascendsim_command

PRELUDE = """
import os, sys, threading, time
import ascendsim, asc
from asc.runtime import config

kernel = asc.jit(lambda: None)

def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
"""


@pytest.fixture
def command(tmp_path):
    def call(source, line, code=0):
        (tmp_path / "s.py").write_text(PRELUDE + source)
        return ascendsim_command(*line.split(), code=code, cwd=tmp_path)

    return call


def test_options_reach_every_simulator_and_thread(command, tmp_path):
    source = """
def launch():
    now = ascendsim.active()
    assert (now.values, now.checks, now.warm, now.max_instructions) == (False, False, True, 99)
    kernel[1]()

os.mkdir("elsewhere")
os.chdir("elsewhere")
with ascendsim.Simulator():
    launch()
with ascendsim.Simulator("950PR_9599"):
    launch()
in_a_thread(launch)
ascendsim.install_pyasc()
launch()
threading.Timer(0.1, lambda: print("late") or launch()).start()
"""
    options = "--timing-only --no-checks --warm --max-instructions 99 --json --timeline"
    done = command(source, f"run s.py --device 950DT_9581 --save p.profile {options}")
    launches = [json.loads(line) for line in done.stdout.splitlines()]
    assert [launch["device"] for launch in launches] == ["Ascend950DT_9581"] * 5
    assert "MTE2" in launches[0]["timeline"]
    assert "the script asks for Ascend950PR_9599" in done.stderr
    assert len(list(tmp_path.glob("p*.profile"))) == 5


def test_an_override_changes_the_part_that_the_script_picks(command, tmp_path):
    source = "config.set_platform('Model', 'Ascend950DT_9581')\nin_a_thread(kernel[1])"
    command(source, "run s.py --override ub_bytes=8192 --save p.profile")
    saved = ascendsim.load_profile(tmp_path / "p.profile")
    assert saved.device == ascendsim.device("950DT_9581", ub_bytes=8192)


def test_a_search_takes_the_part_that_the_script_picks(command):
    source = "config.set_platform('Model', 'Ascend950DT_9581')\nlaunch = lambda n=1: kernel[n]()"
    assert "Ascend950DT_9581" in command(source, "explore s.py:launch --grid n=2").stdout


def test_a_run_with_nothing_to_write_says_so(command):
    source = "ascendsim.explore(lambda n=1: kernel[n](), {'n': [2]})\nsys.exit(0)"
    assert "nothing was written to r.html" in command(source, "run s.py --html r.html", 2).stderr
    assert "launched no kernel" in command("", "run s.py").stderr


def test_a_fault_in_a_thread_fails_the_run(command):
    source = "in_a_thread(asc.jit(lambda: asc.set_flag(asc.HardEvent.V_S, 99))[1])"
    text = command(source, "run s.py", 1).stderr
    assert text.startswith("error: argument")
    assert "threading" not in text
    assert "contextlib" not in text


@pytest.mark.parametrize(
    "late",
    [
        "threading.Timer(0.1, bad).start()",
        "threading.Timer(0.1, lambda: threading.Timer(0.1, bad).start()).start()\nsys.exit(0)",
        "threading.Thread(target=lambda: threading.main_thread().join() or bad()).start()",
    ],
)
def test_a_fault_after_the_scripts_last_line_fails_the_run(command, late):
    source = f"bad = asc.jit(lambda: asc.set_flag(asc.HardEvent.V_S, 99))[1]\n{late}"
    assert command(source, "run s.py", 1).stderr.startswith("error: argument")


def test_a_pool_that_is_left_open_ends_with_the_script(command):
    source = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(2)
pool.submit(time.sleep, 0.1)
"""
    assert "nothing was written" in command(source, "run s.py --html r.html", 2).stderr
