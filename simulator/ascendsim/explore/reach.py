"""Tells whether a piece of a job can read state that would not travel with it to a worker.

Comparing a worker with the caller cannot cover all that a process holds: its arguments, its
environment, its files, and the settings of each library. So a job travels only if its code
cannot get at any of that.
"""

import builtins
import dis
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType

import numpy as np

OUR_PACKAGES = ("ascendsim", "ascendsim_isa", "ascendsim_kernels")
NUMERIC_PACKAGES = ("math", "ml_dtypes", "numpy")
# What these compute follows from their arguments. Of `time`, a job can only read the clock.
_SELF_CONTAINED = frozenset(
    {
        *OUR_PACKAGES,
        *NUMERIC_PACKAGES,
        *("abc", "bisect", "builtins", "collections", "contextlib", "copy", "dataclasses"),
        *("enum", "fractions", "functools", "heapq", "itertools", "operator"),
        *("reprlib", "struct", "time", "types", "typing"),
        *("_abc", "_collections", "_functools", "_operator", "_struct", "_thread"),
        *("cloudpickle", "copyreg", "marshal"),  # They rebuild what was packed.
    }
)
_OPEN_ENDED_BUILTINS = frozenset({"__import__", "eval", "exec", "globals", "input", "open"})
_NUMPY_FILE_READERS = frozenset(
    {"fromfile", "fromregex", "genfromtxt", "lib", "load", "loadtxt", "memmap"}
)


def state_in_reach(value: object, users_modules: Collection[str]) -> str | None:
    """The name through which `value` itself could read such state. Its parts are asked in turn."""
    if isinstance(value, ModuleType):
        # A copy of a user's module would not share its globals with its functions.
        return _unless_self_contained(value.__name__)
    home = getattr(value, "__module__", None) or type(value).__module__
    if isinstance(value, FunctionType):
        # Its globals tell who wrote it. `functools.wraps` may have given it another's module.
        author = value.__globals__.get("__name__", "")
        if author in users_modules or _unless_self_contained(author):
            for name in _names_that_reach_out(value):
                return name
    if home in users_modules or home not in sys.modules:
        return None  # It travels by value.
    if home == "inspect" and not isinstance(value, FunctionType):
        return None  # A kernel holds its signature.
    if callable(value):
        name = getattr(value, "__name__", "")
        if home == "builtins" and name in _OPEN_ENDED_BUILTINS:
            return name
        if home.partition(".")[0] == "numpy" and name in _NUMPY_FILE_READERS:
            return f"numpy.{name}"
    return _unless_self_contained(home)


def _unless_self_contained(module: str) -> str | None:
    if module.partition(".")[0] in _SELF_CONTAINED:
        return None
    return f"the module {module}"


def _names_that_reach_out(function: FunctionType) -> Iterator[str]:
    numpy_names = {"numpy", "np", *_names_for_numpy(function)}
    for code in _with_inner_code(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for before, step in pairwise(steps):
            name = step.argval
            if not isinstance(name, str):
                continue
            if step.opname == "IMPORT_NAME":
                module = _unless_self_contained(name)
                if module:
                    yield module
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                if name not in function.__globals__ and _is_unsafe_builtin(name):
                    yield name
            elif name in _NUMPY_FILE_READERS:
                from_numpy = isinstance(before.argval, str) and before.argval in numpy_names
                if from_numpy or step.opname == "IMPORT_FROM":
                    yield f"numpy.{name}"


def _names_for_numpy(function: FunctionType) -> list[str]:
    visible = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            visible[name] = cell.cell_contents
    return [name for name, value in visible.items() if value is np]


def _is_unsafe_builtin(name: str) -> bool:
    """One that reads from outside, or that somebody has added to Python's own."""
    if name in _OPEN_ENDED_BUILTINS:
        return True
    if (
        name.startswith("__")
        or name in ("Ellipsis", "NotImplemented")
        or name not in vars(builtins)
    ):
        return False
    return getattr(vars(builtins)[name], "__module__", None) != "builtins"


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
