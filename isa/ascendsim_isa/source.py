"""Where in the user's code an instruction came from."""

import linecache
import os
import sys
from types import CodeType, FrameType

# A code object and a bytecode offset: cheap to take, and turned into a line only on demand.
Site = tuple[CodeType, int]

_OUR_PACKAGES = ("ascendsim", "ascendsim_isa")


def is_ours(frame: FrameType) -> bool:
    """Whether a frame belongs to the simulator. Shipped kernels count as user code."""
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _OUR_PACKAGES


# By the id of a code object: the object, which keeps that id its own, and its sites. Ours have
# none.
_known: dict[int, tuple[CodeType, dict[int, Site] | None]] = {}
_MOST_KNOWN = 10_000


def here(known_ours: int = 1) -> Site:
    """The innermost place on the call stack that is outside the simulator.

    `known_ours` frames are skipped unseen. That only saves time: fewer gives the same place.
    """
    frame = sys._getframe(1 + known_ours)
    while True:
        try:
            sites = _known[id(frame.f_code)][1]
            if sites is not None:
                return sites[frame.f_lasti]
            frame = frame.f_back  # type: ignore[assignment]
        except KeyError:
            _learn(frame)


def _learn(frame: FrameType) -> None:
    if len(_known) > _MOST_KNOWN:
        _known.clear()
    ours = is_ours(frame) and frame.f_back is not None
    code, sites = _known.setdefault(id(frame.f_code), (frame.f_code, None if ours else {}))
    if sites is not None:
        sites[frame.f_lasti] = code, frame.f_lasti


def file_and_line(site: Site) -> tuple[str, int]:
    code, offset = site
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line)
    return code.co_filename, next(lines, code.co_firstlineno)


def source_text(site: Site) -> str:
    return linecache.getline(*file_and_line(site)).strip()


def short_location(site: Site) -> str:
    path, line = file_and_line(site)
    return f"{os.path.basename(path)}:{line}"
