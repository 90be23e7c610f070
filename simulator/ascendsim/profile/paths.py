"""Source paths that can be shared: they tell nothing of the machine that a launch ran on."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from ascendsim_isa.source import file_name


def shareable_paths(paths: Iterable[str]) -> dict[str, str]:
    """For each path, one relative to the working folder if it lies there, or else its bare name.

    Different files stay apart: a second `kernel.py` from elsewhere becomes `(2)/kernel.py`.
    """
    shared = {}
    uses: Counter[str] = Counter()
    for path in dict.fromkeys(paths):
        short = _shortened(path)
        uses[short] += 1
        if uses[short] > 1:
            short = f"({uses[short]})/{short}"
        shared[path] = short
    return shared


def _shortened(path: str) -> str:
    # The file may lie outside the working folder, and that folder may have been deleted.
    with suppress(ValueError, OSError):
        folder = Path.cwd()
        relative = Path(path).relative_to(folder)
        # Seen from the root, a relative path tells as much as an absolute one.
        if folder != folder.parent and ".." not in relative.parts:
            return relative.as_posix()
    # This splits at both kinds of slash, since a saved profile may come from any system.
    return PureWindowsPath(file_name(path)).name
