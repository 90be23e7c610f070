"""Runs a user's file, and shows its failures."""

import runpy
import sys
import traceback
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from ascendsim_isa.errors import KernelError, printable
from ascendsim_isa.source import is_ours


def prints_aside(as_json: bool) -> AbstractContextManager[Any]:
    """Under --json, what the user's code prints goes to stderr."""
    return redirect_stdout(sys.stderr if as_json else sys.stdout)


def load_script(path: Path, arguments: list[str], name: str) -> dict[str, Any]:
    """Runs a user's file as Python would."""
    path.stat()
    sys.argv[:] = [str(path), *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        return runpy.run_path(str(path), run_name=name)
    except Exception as error:
        exit_with(error)


def exit_with(error: Exception) -> NoReturn:
    """Shows the user's frames, and none of ours."""
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_ours(frame) and frame.f_globals is not vars(runpy)
    ]
    if isinstance(error, KernelError):
        callers = [
            f"  called from {Path(frame.f_code.co_filename).name}:{line}"
            for frame, line in reversed(frames[:-1])
        ]
        text = "\n".join([f"error: {error}", *callers])
    else:
        text = "".join(
            [
                *traceback.StackSummary.extract(iter(frames)).format(),
                *traceback.format_exception_only(error),
            ]
        )
    sys.exit(printable(text.rstrip()))
