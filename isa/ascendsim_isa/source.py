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


_our_files: dict[str, bool] = {}


def here() -> Site:
    """The innermost place on the call stack that is outside the simulator."""
    frame = sys._getframe(2)
    while True:
        code = frame.f_code
        ours = _our_files.get(code.co_filename)
        if ours is None:
            ours = _our_files[code.co_filename] = is_ours(frame)
        if not ours or frame.f_back is None:
            return code, frame.f_lasti
        frame = frame.f_back


def file_and_line(site: Site) -> tuple[str, int]:
    code, offset = site
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line)
    return code.co_filename, next(lines, code.co_firstlineno)


def source_text(site: Site) -> str:
    return linecache.getline(*file_and_line(site)).strip()


def short_location(site: Site) -> str:
    path, line = file_and_line(site)
    return f"{os.path.basename(path)}:{line}"
