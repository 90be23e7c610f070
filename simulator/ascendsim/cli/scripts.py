"""Runs a user's file, and shows its failures."""

import runpy
import sys
import traceback
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TextIO

from ascendsim_isa.errors import KernelError, printable
from ascendsim_isa.source import is_a_place, is_users


def is_script(name: str) -> bool:
    return name.lower().endswith(".py")


def prints_aside(as_json: bool) -> AbstractContextManager[TextIO]:
    """Under --json, what the user's code prints goes to stderr."""
    return redirect_stdout(sys.stderr if as_json else sys.stdout)


def load_script(path: Path, arguments: list[str], name: str) -> dict[str, object]:
    """Runs a user's file as Python would."""
    path.stat()  # A missing file is bad input, and is no failure of the script.
    sys.argv[:] = [str(path), *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        return runpy.run_path(str(path), run_name=name)
    except Exception as error:
        sys.exit(failure_text(error))


def failure_text(error: BaseException) -> str:
    """The error with the user's frames, and none of ours, Python's or another library's."""
    frames = [
        (frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if is_users(frame)
    ]
    if isinstance(error, KernelError):
        lines = [f"error: {error}\n"]
        places = [(frame, line) for frame, line in frames if is_a_place(frame)]
        for frame, line in reversed(places[:-1]):  # The error names the innermost place itself.
            lines.append(f"  called from {Path(frame.f_code.co_filename).name}:{line}\n")
    else:
        lines = traceback.StackSummary.extract(iter(frames)).format()
        lines += traceback.format_exception_only(error)
    return printable("".join(lines).rstrip())
