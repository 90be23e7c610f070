"""What to say about a name that the DSL lacks.

A hint is another spelling of the very same thing. Names that only look alike, such as mula and mul,
mostly compute different things, so nothing is suggested for its looks.
"""

import importlib
import re
import sys
from collections.abc import Iterator
from enum import EnumType
from importlib.util import find_spec
from types import ModuleType

from ascendsim.asc.vendor_names import NOT_MODELLED, RENAMED, RENAMED_ON_REGISTERS
from ascendsim_isa.spelling import letters, member_meant, no_such_name

# By the names under which users know them.
_MODULES = {
    "asc": "ascendsim.asc",
    "asc.adv": "ascendsim.asc.adv",
    "reg": "ascendsim.asc.reg",
    "asc.lib.host": "ascendsim.asc.lib.host",
}
_WHERE = {
    ("reg", "asc"): " It is not a call on registers.",
    ("reg", "asc.adv"): " It is not a call on registers.",
    ("asc", "reg"): " It belongs in a vector function.",
    ("asc.adv", "reg"): " It belongs in a vector function.",
}
_SHORTEST_WITH_A_SLIP = 6


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def lacking(module: str, name: str) -> AttributeError:
    # Python itself asks for these: the second kind just before it imports one.
    if name.startswith("_") or (name.isidentifier() and find_spec(f"{_MODULES[module]}.{name}")):
        return no_such_name(f"ascendsim has no {module}.{name}.")
    reason = _look_up(NOT_MODELLED, name)
    if reason:
        return no_such_name(f"ascendsim does not offer {module}.{name}: it {reason}.")
    meant = None
    if module == "reg":
        meant = _look_up(RENAMED_ON_REGISTERS, name)
    meant = meant or _respelled(module, name) or _look_up(RENAMED, name)
    hint = f" Did you mean {meant}?" if meant else next(_hints_from_elsewhere(module, name), "")
    return no_such_name(f"ascendsim has no {module}.{name}; docs/api.md lists what it has.{hint}")


def add_right_spelling(error: AttributeError) -> None:
    """Completes the error about `queue.EnQue` and the like, on its way out of a kernel.

    The classes cannot do that themselves, as a `__getattr__` would slow every use of them.
    """
    owner = error.obj
    kind = owner if type(owner) is type else type(owner)
    is_ours = any(base.__module__.startswith(f"{_MODULES['asc']}.") for base in kind.__mro__)
    if not (is_ours and error.name):
        return
    offered = [*dir(kind), *getattr(owner, "__dict__", ())]
    for name in offered:
        if letters(name) == letters(error.name) and name != error.name and name[0] != "_":
            error.args = (f"{kind.__name__} has no {error.name}. Did you mean {name}?",)
            error.name = ""  # Or Python would add a guess of its own.
            return


def _look_up(table: dict[str, str], name: str) -> str | None:
    for answer, names in table.items():
        if letters(name) in map(letters, names.split()):
            return answer
    return None


def _offered(module: str) -> list[str]:
    """Python also lists the modules that a package is made of, and what it has imported."""
    package = importlib.import_module(_MODULES[module])
    public_modules = [sys.modules.get(path) for path in _MODULES.values()]
    names = []
    for name in vars(package).get("__all__") or dir(package):
        value = vars(package).get(name)
        is_inner = isinstance(value, ModuleType) and value not in public_modules
        if not (is_inner or name.startswith("_") or value is lacking):
            names.append(name)
    return names


def _respelled(module: str, name: str) -> str | None:
    spellings = {letters(name), letters(name.removesuffix("_t"))}  # The second is for C++ types.
    for offered in _offered(module):
        if letters(offered) in spellings:
            return f"{module}.{offered}"
    return None


def _hints_from_elsewhere(module: str, name: str) -> Iterator[str]:
    modules = [module, *(other for other in _MODULES if other != module)]
    for other in modules[1:]:
        meant = _respelled(other, name)
        if meant:
            yield f" Did you mean {meant}?{_WHERE.get((module, other), '')}"
    for other in modules:
        members = list(_members_called(other, name))
        if members:
            yield f" Did you mean {' or '.join(members)}?"
    on_registers = _look_up(RENAMED_ON_REGISTERS, name)
    if on_registers:
        yield f" Did you mean {on_registers}?{_WHERE[module, 'reg']}"
    for offered in _offered(module):
        if len(offered) >= _SHORTEST_WITH_A_SLIP and name in _slips(offered):
            yield f" Did you mean {module}.{offered}?"


def _members_called(module: str, name: str) -> Iterator[str]:
    package = importlib.import_module(_MODULES[module])
    for owner in _offered(module):
        kind = getattr(package, owner)
        members = []
        if isinstance(kind, EnumType) and (name.isupper() or name in kind.__members__):
            meant = member_meant(name, list(kind.__members__))
            members = [meant] if meant else []
        elif isinstance(kind, type) and not issubclass(kind, tuple | int):
            methods = [x for x in dir(kind) if x[0] != "_" and callable(getattr(kind, x, None))]
            members = [method for method in methods if letters(method) == letters(name)]
        for member in members:
            yield f"{module}.{owner}.{member}"


def _slips(name: str) -> Iterator[str]:
    """A letter that is dropped, doubled, or swapped with the next.

    Not at the ends of its words, where one letter tells adds from add, and rsqrt from sqrt.
    """
    for at in range(1, len(name) - 1):
        if name[at - 1 : at + 2].isalpha():
            yield name[:at] + name[at + 1 :]
            yield name[:at] + name[at] + name[at:]
            yield name[:at] + name[at + 1] + name[at] + name[at + 2 :]
