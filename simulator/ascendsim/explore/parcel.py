"""Packs a job for a worker that is no copy of the caller, with the means to check that worker.

Pickle names a module's functions, and a worker would import them as they are on its disk. So the
user's code travels by value, with its globals as they are now. The libraries that it may use are
compared.
"""

import hashlib
import importlib
import io
import marshal
import os
import pickle
import platform
import sys
from collections.abc import Collection
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from ascendsim.explore.board import UnfitWorkersError
from ascendsim.explore.reach import NUMERIC_PACKAGES, OUR_PACKAGES, state_in_reach
from ascendsim.explore.trial import Setting
from ascendsim.toolkit.operators import Parameters
from ascendsim_isa.source import is_library_file

_NOT_COMPARED = ("ascendsim.cli", "ascendsim.explore", "ascendsim.report")
_PLAIN = (bool, int, float, str, type(None))


class Contents(NamedTuple):
    """`points` has those that hold objects, which must stay the ones that the job refers to."""

    setting: Setting
    default: Parameters
    points: dict[int, Parameters]


def is_plain(point: Parameters) -> bool:
    return all(type(value) in _PLAIN for value in point.values())


@dataclass(frozen=True)
class Parcel:
    packed: bytes
    users_modules: frozenset[str]
    module_digests: dict[str, str]
    host: str
    folder: str

    @staticmethod
    def of(contents: Contents) -> "Parcel":
        modules = _users_modules()
        try:
            packed = _pack(contents, modules)
        except UnfitWorkersError:
            raise
        except Exception as error:
            raise UnfitWorkersError(f"the function cannot be sent ({error})") from None
        return Parcel(
            packed,
            frozenset(modules),
            {name: _module_digest(sys.modules[name]) for name in _compared_modules()},
            platform.node(),
            os.getcwd(),
        )

    def open(self) -> Contents:
        """In a worker: the contents, provided that nothing here differs from the caller."""
        if platform.node() == self.host and os.getcwd() != self.folder:
            raise UnfitWorkersError("a worker has another working folder")
        for name, digest in self.module_digests.items():
            if _module_digest(importlib.import_module(name)) != digest:
                raise UnfitWorkersError(f"a worker has another {name}")
        # These bytes were made by the caller a moment ago, and never read from a file.
        contents: Contents = _Unpacker(self.packed, self.users_modules).load()
        return contents


def _compared_modules() -> list[str]:
    """Those of the simulator and of the numeric libraries, as far as they bear on a time."""
    ours = [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in OUR_PACKAGES
        and not name.startswith(_NOT_COMPARED)
        and getattr(module, "__file__", None)
    ]
    return sorted([*ours, *NUMERIC_PACKAGES])


def _users_modules() -> dict[str, ModuleType]:
    found = {}
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType or name.partition(".")[0] in OUR_PACKAGES:
            continue
        path = vars(module).get("__file__")
        if name == "__main__" or (isinstance(path, str) and not is_library_file(path)):
            found[name] = module
    return found


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Sees every function, class, module and object of a job, and refuses what reaches out."""

    def __init__(self, file: io.BytesIO, users_modules: Collection[str]) -> None:
        super().__init__(file)
        self._users_modules = users_modules

    def reducer_override(self, value: object) -> object:
        name = state_in_reach(value, self._users_modules)
        if name:
            raise UnfitWorkersError(f"the function uses {name}, which may differ on a worker")
        if isinstance(value, CodeType):
            # cloudpickle may drop the name of its file, which a kernel's warnings are known by.
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    """Refuses what is only named, such as a cached function, if the user's module holds it."""

    def __init__(self, packed: bytes, users_modules: frozenset[str]) -> None:
        super().__init__(io.BytesIO(packed))
        self._users_modules = users_modules

    def find_class(self, module: str, name: str) -> Any:
        if module in self._users_modules:
            raise UnfitWorkersError(f"{module}.{name} cannot be sent")
        return super().find_class(module, name)


def _pack(contents: Contents, modules: dict[str, ModuleType]) -> bytes:
    registered = cloudpickle.list_registry_pickle_by_value()
    added = [
        module
        for name, module in modules.items()
        if name == module.__name__ and name not in registered
    ]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        file = io.BytesIO()
        _Packer(file, modules).dump(contents)
        return file.getvalue()
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _module_digest(module: ModuleType) -> str:
    """Of its functions, classes and constants: it changes with an edit or a monkeypatch."""
    if module.__name__.partition(".")[0] in OUR_PACKAGES:
        for name in dir(module):
            getattr(module, name)  # Some names are bound only on first use.
    return _digest(_marks(module, module.__name__))


def _marks(owner: ModuleType | type, module_name: str) -> list[tuple[str, object]]:
    marks: list[tuple[str, object]] = []
    for name, value in sorted(vars(owner).items()):
        if isinstance(value, FunctionType):
            marks.append((name, _mark(value.__code__)))
        elif name.startswith("__"):
            continue
        elif isinstance(value, type):
            if isinstance(owner, ModuleType) and value.__module__ == module_name:
                marks.append((name, _marks(value, module_name)))
        elif isinstance(value, (*_PLAIN, tuple)):
            marks.append((name, _mark(value)))
    return marks


def _mark(value: object) -> object:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _mark(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(_mark, value))
    return value if isinstance(value, _PLAIN) else None
