"""Runs the command line, as a user does."""

import subprocess
import sys


def ascendsim_command(*arguments, code=0, cwd=None):
    done = subprocess.run(
        [sys.executable, "-m", "ascendsim", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
