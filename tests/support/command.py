"""Runs the command line or a script as a user does, each time in a process of its own.

Most of such a process's time would go to importing NumPy, pydantic and the package. So it is forked
from a server that has imported them, and has run nothing. A test of what Python itself does as it
starts needs `subprocess` instead.
"""

import functools
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
# multiprocessing imports the main module again in each process, and here that imports pytest.
_FORKS.set_forkserver_preload(["ascendsim.cli", "ascendsim_kernels", "jinja2", "loky", "pytest"])


@functools.cache
def _plain_import_path(python_path):
    """Without the folders that pytest adds, which a user's program does not have."""
    code = "import sys; print(*sys.path, sep='\\n')"
    environment = os.environ | {"PYTHONPATH": python_path}
    printed = subprocess.check_output(
        [sys.executable, "-P", "-c", code], env=environment, text=True
    )
    return printed.splitlines()


def _in_the_child(run, arguments, folder, environment, import_path, captured):
    for stream, name in ((sys.stdout, "stdout"), (sys.stderr, "stderr")):
        with open(captured / name, "wb") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = [str(folder), *import_path]
    sys.argv = arguments
    run(arguments[0], run_name="__main__")


def _finished(run, arguments, code, cwd):
    arguments = [str(argument) for argument in arguments]
    folder = Path(cwd or ".").resolve()
    import_path = _plain_import_path(os.environ.get("PYTHONPATH", ""))
    with tempfile.TemporaryDirectory() as name:
        captured = Path(name)
        process = _FORKS.Process(
            target=_in_the_child,
            args=(run, arguments, folder, dict(os.environ), import_path, captured),
        )
        process.start()
        process.join()
        stdout = (captured / "stdout").read_text("utf-8")
        stderr = (captured / "stderr").read_text("utf-8")
    assert process.exitcode == code, stdout + stderr
    return subprocess.CompletedProcess(arguments, code, stdout, stderr)


def ascendsim_command(*arguments, code=0, cwd=None):
    """As `python -m ascendsim ...`, which must exit with `code`."""
    done = _finished(runpy.run_module, ["ascendsim", *arguments], code, cwd)
    assert "Traceback" not in done.stderr
    return done


def python_script(path, *arguments, code=0):
    """As `python script.py ...` in the script's folder, which must exit with `code`."""
    return _finished(runpy.run_path, [path, *arguments], code, Path(path).parent)
