"""Where in the user's code an instruction came from."""

import linecache
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import TypeVar
from weakref import WeakValueDictionary


@dataclass(frozen=True, eq=False, slots=True)
class Site:
    """A place in code: cheap to take and to look up, and turned into a line only on demand.

    `here` gives the same object each time for one place.
    """

    code: CodeType
    offset: int


_OUR_PACKAGES = ("ascendsim", "ascendsim_isa")
_STANDARD_LIBRARY = (os.path.dirname(linecache.__file__) + os.sep, "<frozen ")
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})


def _is_our_module(name: object) -> bool:
    return str(name).partition(".")[0] in _OUR_PACKAGES


def is_ours(frame: FrameType) -> bool:
    """Whether a frame belongs to the simulator. Shipped kernels count as user code."""
    return _is_our_module(frame.f_globals.get("__name__"))


def is_library_file(path: str) -> bool:
    """Whether a file is part of Python, or of an installed package."""
    return path.startswith(_STANDARD_LIBRARY) or _is_installed(path)


def _is_installed(path: str) -> bool:
    return not _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep))


def _comes_from_us(value: object) -> bool:
    kind = type(value)
    if kind is ModuleType:
        name = vars(value).get("__name__")
        return name == "asc" or _is_our_module(name)  # `asc` is pyasc's name for the DSL.
    if kind is FunctionType or issubclass(kind, type):
        return _is_our_module(getattr(value, "__module__", None))
    return _is_our_module(kind.__module__)


def is_users(frame: FrameType) -> bool:
    """Whether a frame is a place to show: it is not ours, Python's or another library's.

    An installed module that imports from the simulator is somebody's kernel, and so is shown.
    """
    if is_ours(frame):
        return False
    path = frame.f_code.co_filename
    if _is_installed(path):
        return any(map(_comes_from_us, list(frame.f_globals.values())))
    return not path.startswith(_STANDARD_LIBRARY)


# By the id of a code object, its sites by their offset. Code that is not the user's has none.
_sites: dict[int, dict[int, Site] | None] = {}
_codes: list[CodeType] = []  # Kept, so that those ids stay their own.
_MOST_KNOWN = 10_000


_helpers: WeakValueDictionary[int, CodeType] = WeakValueDictionary()  # By id.
_frame_at = sys._getframe
_Function = TypeVar("_Function", bound=Callable[..., object])


def helper(function: _Function) -> _Function:
    """Marks a small wrapper, so that profiles, advice and errors name the line that calls it."""
    if not isinstance(function, FunctionType):
        raise TypeError(f"helper marks a plain function, not {type(function).__name__}")
    _helpers[id(function.__code__)] = function.__code__
    _sites.pop(id(function.__code__), None)
    return function


def is_a_place(frame: FrameType) -> bool:
    """Whether profiles and errors may name a frame: it is the user's, and is no helper."""
    return is_users(frame) and id(frame.f_code) not in _helpers


def here(depth: int = 2) -> Site:
    """The innermost place on the call stack that is the user's; or else its outermost frame.

    The search begins `depth` frames up, past frames that are known to be ours. That only saves
    time: a smaller depth gives the same place.
    """
    frame = _frame_at(depth)
    try:
        while (sites := _sites[id(frame.f_code)]) is None:
            frame = frame.f_back  # type: ignore[assignment]
        return sites[frame.f_lasti]
    except KeyError:
        return _new_site(frame)
    except AttributeError:  # The stack has ended, so `frame` is None.
        return _outermost_place()


def _new_site(innermost: FrameType) -> Site:
    frame: FrameType | None = innermost
    while frame is not None:
        _learn(frame)
        sites = _sites[id(frame.f_code)]
        if sites is not None:
            return sites[frame.f_lasti]
        frame = frame.f_back
    return _outermost_place()


def call_chain() -> tuple[tuple[CodeType, int], ...]:
    """The places of all the running calls. Those of the simulator itself are left out."""
    chain = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_ours(frame):
            chain.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(chain)


def _learn(frame: FrameType) -> None:
    if len(_sites) > _MOST_KNOWN:
        _sites.clear()
        _codes.clear()
    code = frame.f_code
    if id(code) not in _sites:
        _codes.append(code)
        _sites[id(code)] = {} if is_a_place(frame) else None
    sites = _sites[id(code)]
    if sites is not None and frame.f_lasti not in sites:
        sites[frame.f_lasti] = Site(code, frame.f_lasti)


def _outermost_place() -> Site:
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    return Site(frame.f_code, frame.f_lasti)


def file_and_line(site: Site) -> tuple[str, int]:
    code, offset = site.code, site.offset
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line)
    return code.co_filename, next(lines, code.co_firstlineno)


def source_text(site: Site) -> str:
    return linecache.getline(*file_and_line(site)).strip()


def file_name(path: str) -> str:
    """A file's bare name. A notebook's cell has a made-up one, and is called as in a traceback."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    cell = shell.compile.format_code_name(path) if shell else None
    return " ".join(cell) if cell else os.path.basename(path)


def short_location(site: Site) -> str:
    path, line = file_and_line(site)
    return f"{file_name(path)}:{line}"
