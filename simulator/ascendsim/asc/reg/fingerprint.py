"""Everything outside its arguments that a vector function could read, as a comparable value."""

import functools
import gc
import operator
import sys
from collections import deque
from collections.abc import Hashable, Iterator
from enum import Enum
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ascendsim.asc.pipe import TBuf, TPipe
from ascendsim.asc.queues import TQueBind
from ascendsim.asc.reg.symbols import Index, Symbol
from ascendsim.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from ascendsim_isa.dtypes import DataType
from ascendsim_isa.errors import KernelError
from ascendsim_isa.source import is_ours

_PLAIN = (
    type(None),
    int,
    str,
    bytes,
    range,
    Enum,
    DataType,
    np.dtype,
    BuiltinFunctionType,
    np.ufunc,
)
# Code in these does not change under a running kernel.
_TRUSTED = {"ascendsim", "ascendsim_isa", "asc", "ml_dtypes", "numpy"} | sys.stdlib_module_names
_BEYOND_REACH = (GlobalAddress, GlobalTensor, TBuf, TPipe, TQueBind)  # Of a vector function.
_COMPUTED_ACCESS = frozenset({"getattr", "vars", "__dict__"})  # With these, code can read any name.
_ABSENT = object()


@functools.cache
def _names_in(code: CodeType) -> tuple[str, ...]:
    nested = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names_in(c))
    strings = (c for c in code.co_consts if isinstance(c, str) and c.isidentifier())
    return tuple(dict.fromkeys([*code.co_names, *strings, *nested]))


def _trusted(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _TRUSTED


class Fingerprint:
    """Walks functions, their globals and closures, and the attributes that their code names.

    `stable` stays true while nothing mutable has been met; then it is enough to see that the
    `bindings` and `cells` still hold the same objects.
    """

    def __init__(self, *values: Any, code: CodeType | None = None) -> None:
        self.tensors: list[LocalTensor] = []
        self.bindings: list[tuple[dict[str, Any], str, Any]] = []
        self.cells: list[tuple[CellType, Any]] = []
        self.stable = True
        self._names = dict.fromkeys(_names_in(code) if code else ())
        self._seen: dict[int, int] = {}
        self._objects: list[tuple[Any, set[str]]] = []
        parts = [self._of(value) for value in values]
        # An attribute can be a method, whose code names more attributes.
        while any(len(done) < len(self._names) for _, done in self._objects):
            for number, (owner, done) in enumerate(self._objects):
                if not _COMPUTED_ACCESS.isdisjoint(self._names):
                    self._names.update(dict.fromkeys(x for x in dir(owner) if x[:2] != "__"))
                for name in [name for name in self._names if name not in done]:
                    done.add(name)
                    if (found := _attribute(owner, name)) is not _ABSENT:
                        parts.append((number, name, self._of(found)))
        self.key = tuple(parts)

    def _of(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return type(value), value
        if isinstance(value, Index | Symbol):
            return (
                (value.constant, *value.strides.items())
                if isinstance(value, Index)
                else value.formula
            )
        if isinstance(value, float | np.generic):
            return type(value), np.array(value).tobytes()
        if type(value) in (tuple, frozenset):
            return tuple(map(self._of, value))
        if hasattr(type(value), "traced_as"):
            return value.traced_as()
        home = (
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        )
        if isinstance(value, ModuleType | FunctionType | type) and _trusted(home):
            return value
        if id(value) in self._seen:
            return "seen", self._seen[id(value)]
        self._seen[id(value)] = len(self._seen)
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(getattr(value, "__wrapped__", None), FunctionType):
            return self._of(value.__wrapped__)
        self.stable = False
        return self._of_mutable(value)

    def _of_mutable(self, value: Any) -> Any:
        if isinstance(value, LocalTensor):
            self.tensors.append(value)
            return value.dtype, value.get_length()
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype, hash(value.tobytes())
        if isinstance(value, dict):
            return tuple((self._of(k), self._of(v)) for k, v in value.items())
        if isinstance(value, list | set | tuple | deque | bytearray):
            return type(value), *map(self._of, value)
        if isinstance(value, MethodType):
            return self._of(value.__func__), self._of(value.__self__)
        if isinstance(value, functools.partial):
            return self._of(value.func), self._of(value.args), self._of(value.keywords)
        if isinstance(value, property | staticmethod | classmethod):
            return self._of(value.fget if isinstance(value, property) else value.__func__)
        if isinstance(value, _BEYOND_REACH):
            return type(value), _element_type(value)
        if isinstance(value, Iterator) and _trusted(type(value).__module__):
            # Its place shows in what is left, in its text (count), or in what it holds.
            frame = getattr(value, "gi_frame", None)
            if frame and is_ours(frame):
                return None  # A hardware loop.
            held = [frame.f_lasti, dict(frame.f_locals)] if frame else gc.get_referents(value)
            return operator.length_hint(value), repr(value), *map(self._of, held)
        if _trusted(type(value).__module__) and not isinstance(value, ModuleType | type):
            # A library's own code may read any of its attributes.
            return (
                value
                if isinstance(value, Hashable)
                else (type(value), self._of(getattr(value, "__dict__", id(value))))
            )
        self._objects.append((value, set()))
        return type(value)

    def _of_function(self, function: FunctionType) -> Any:
        names, space = _names_in(function.__code__), function.__globals__
        self._names.update(dict.fromkeys(names))
        bindings = [(space, name, space[name]) for name in names if name in space]
        cells = [(cell, cell.cell_contents) for cell in function.__closure__ or () if _filled(cell)]
        known = {name for other, name, _ in self.bindings if other is space}
        # Nobody rebinds `reg` or `asc` to change what a function does.
        self.bindings += [
            x
            for x in bindings
            if x[1] not in known and not (isinstance(x[2], ModuleType) and _trusted(x[2].__name__))
        ]
        self.cells += cells
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        held = [*(entry[-1] for entry in (*bindings, *cells)), *defaults]
        return function.__code__, *map(self._of, held)


def _element_type(value: Any) -> DataType | None:
    try:
        return value.dtype if isinstance(value, GlobalAddress | GlobalTensor) else None
    except KernelError:  # A GlobalTensor that has no memory yet.
        return None


def _filled(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not _ABSENT
    except ValueError:
        return False


def _attribute(owner: Any, name: str) -> Any:
    """An attribute, found without running any of the user's code."""
    found = getattr(owner, "__dict__", {}).get(name, _ABSENT)
    if found is _ABSENT and not name.startswith("__"):
        found = getattr(owner if isinstance(owner, type) else type(owner), name, _ABSENT)
        if type(found).__name__ == "member_descriptor":
            found = getattr(owner, name, _ABSENT)
    return found
